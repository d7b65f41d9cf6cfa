//! A file, the user's settings and a supervisor's ceilings together.

use rt_core::{Bytes, Cores};
use rt_policy::{Ceilings, Layers, Policy};

fn policy(yaml: &str) -> Policy {
    Policy::parse("p.yaml", yaml).unwrap()
}

fn layers(yaml: &str, settings: &str) -> Layers {
    let mut layers = Layers::new(policy(yaml));
    settings.split_whitespace().for_each(|it| layers.set(it, |_| Ok(None)).unwrap());
    layers
}

#[test]
fn a_setting_is_the_same_as_the_edit_that_it_stands_for() {
    let balloon = |cpu: &str| format!("resources: {{ cpu: {cpu} }}");
    for (file, settings, edited) in [
        ("", "CPU=50% Memory=2g", "resources: { cpu: { limit: 50% }, memory: { limit: 2GiB } }"),
        ("", "heap=10MiB", "heap: { max: 10MiB }"),
        ("", "cpu_time=2h", "resources: { cpu_time: { limit: 2h } }"),
        (
            "domains: { a: { limit: 1G, on_limit: wait } }",
            "a=2G b=3",
            "domains: { a: { limit: 2G, on_limit: wait }, b: { limit: 3 } }",
        ),
        (&balloon("{ limit: 50% }"), "cpu=none", ""),
        (&balloon("{ limit: 50% }"), "cpu=10% cpu=policy", &balloon("{ limit: 50% }")),
        (
            &balloon("{ limit: 50%, balloon: {} }"),
            "cpu=2cores",
            &balloon("{ limit: 200%, balloon: {} }"),
        ),
        (&balloon("{ balloon: { max: 80% } }"), "cpu=5%", &balloon("{ limit: 5%, balloon: {} }")),
        (
            &balloon("{ balloon: { max: 80% } }"),
            "cpu=90%",
            &balloon("{ limit: 90%, balloon: { max: 80% } }"),
        ),
    ] {
        let set = layers(file, settings);
        assert_eq!(set.in_force(), policy(edited), "{settings}");
        assert_eq!(layers(file, &set.settings().join(" ")).in_force(), policy(edited));
    }
}

#[test]
fn a_setting_outlasts_every_edit_but_one_of_its_own_limit() {
    let mut layers = layers("resources: { memory: { limit: 1G } }", "cpu=50% memory=2G");
    layers.reload(policy("resources: { memory: { limit: 1G }, threads: { limit: 4 } }"));
    assert_eq!(layers.settings(), ["cpu=50%", "memory=2GiB"]);
    layers.reload(policy("resources: { memory: { limit: 3G } }"));
    assert_eq!(
        layers.in_force(),
        policy("resources: { cpu: { limit: 50% }, memory: { limit: 3G } }")
    );
}

#[test]
fn a_ceiling_only_lowers() {
    let mut layers = layers("resources: { cpu: { balloon: {} } }", "cpu=50% memory=2G");
    let (memory, heap) = (Some(Bytes::mib(1024)), Some(Bytes::mib(20)));
    layers.ceilings = Ceilings { cpu: Cores::new(0.8), memory, heap };
    let under_ceiling = |text| {
        let mut policy = policy(text);
        policy.heap.as_mut().unwrap().ceiling = heap;
        policy
    };
    let expected = "{ resources: { cpu: { limit: 50% }, memory: { limit: 1G } }, \
                    heap: { resize: fixed } }";
    assert_eq!(layers.in_force(), under_ceiling(expected));
    layers.reload(policy("heap: { resize: m1, max: 10M }"));
    assert_eq!(layers.in_force().heap, under_ceiling("heap: { resize: m1, max: 10M }").heap);
}

#[test]
fn a_bad_setting_is_named_and_changes_nothing() {
    let mut layers = layers("", "cpu=50%");
    for (setting, cause) in [
        ("cpu=2", "has no unit"),
        ("cpu=0%", "too little CPU"),
        ("memory=100", "has no unit"),
        ("threads=1G", "not a whole number"),
        ("cpu", "no setting"),
        ("cpu=", "no setting"),
        ("cpu=\x1b[2J", "\\u{1b}"),
    ] {
        let error = layers.set(setting, |_| Ok(None)).unwrap_err().to_string();
        assert!(error.contains(cause) && !error.contains('\x1b'), "{error}");
    }
    assert_eq!(layers.settings(), ["cpu=50%"]);
}

#[test]
fn an_allocation_lowers_limits_and_leaves_the_balloon_beneath_it() {
    let within = |yaml| {
        let mut layers = layers(yaml, "");
        layers.allocated =
            Ceilings { cpu: Cores::new(2.0), memory: Some(Bytes::mib(100)), heap: None };
        layers.in_force()
    };
    let all = "resources: { cpu: { limit: 2 cores }, memory: { limit: 100MiB } }";
    let less = "resources: { cpu: { limit: 50% }, memory: { limit: 10MiB } }";
    assert_eq!((within(""), within(less)), (policy(all), policy(less)));
    let ballooned = within("resources: { cpu: { limit: 8 cores, balloon: {} } }");
    assert_eq!((ballooned.cpu.most(), ballooned.cpu.balloon.is_some()), (Cores::new(2.0), true));
}
