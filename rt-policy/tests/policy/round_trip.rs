use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use proptest::{collection, option};
use rt_policy::Policy;
use serde_json::{Value, json};

use crate::{THESIS, policy};

type Text = BoxedStrategy<String>;

fn with_unit(units: &'static [&'static str]) -> Text {
    (1..5000_u32, select(&["", ".5", ".25", ".123456789012"][..]), select(units))
        .prop_map(|(whole, decimals, unit)| format!("{whole}{decimals}{unit}"))
        .boxed()
}

fn size() -> Text {
    with_unit(&["B", "k", " KB", "MiB", "mb", "G", "TB", "PiB"])
}

fn time() -> Text {
    with_unit(&["ns", "us", " ms", "s", "MIN", "h", "d"])
}

fn count() -> Text {
    (1..u64::MAX).prop_map(|count| count.to_string()).boxed()
}

fn percent() -> Text {
    (1..99_u32, any::<u64>()).prop_map(|(whole, rest)| format!("{whole}.{rest}%")).boxed()
}

fn rate(amount: Text) -> Text {
    (amount, select(&["s", "min", "10s", "1.5h", "d"][..]))
        .prop_map(|(amount, per)| format!("{amount}/{per}"))
        .boxed()
}

/// Names, among them ones that YAML would take for something else.
fn name() -> impl Strategy<Value = String> {
    let awkward = ["null", "~", "no", "1", "01", "1.0", "1e3", "<<", "a: b", "#a", "*a", "'", "é"];
    prop_oneof!["[a-b!-.:-@]{1,4}", select(awkward.to_vec()).prop_map(String::from)]
}

/// `object` without the keys that are null.
fn present(mut object: Value) -> Value {
    object.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    object
}

fn tree(terms: impl Strategy<Value = Value> + Clone + 'static) -> impl Strategy<Value = Value> {
    terms.clone().prop_recursive(2, 6, 2, move |child| {
        (terms.clone(), collection::btree_map(name(), child, 0..3)).prop_map(|(mut terms, all)| {
            terms["domains"] = json!(all);
            terms
        })
    })
}

fn terms(amount: Text, takes_rate: bool, takes_mean: bool) -> BoxedStrategy<Value> {
    let rate = option::of((rate(amount.clone()), option::of(amount.clone())));
    let mean = option::of((amount.clone(), 1..100));
    let on_limit = option::of(select(&["deny", "wait", "stop"][..]));
    (option::of(amount), rate, mean, on_limit, option::of(time()))
        .prop_map(move |(limit, rate, mean, on_limit, timeout)| {
            let (rate, burst) = rate.filter(|_| takes_rate).unzip();
            let mean = mean.filter(|_| takes_mean);
            let on_limit = on_limit.filter(|_| takes_mean || limit.is_some() || rate.is_some());
            present(json!({
                "limit": limit, "rate": rate, "burst": burst, "on_limit": on_limit,
                "mean": mean.map(|(limit, samples)| json!({ "limit": limit, "samples": samples })),
                "timeout": timeout.filter(|_| on_limit == Some("wait")),
            }))
        })
        .boxed()
}

fn checkpoint() -> impl Strategy<Value = Value> {
    let every = prop_oneof![time(), percent(), Just("auto".into()), Just("never".into())];
    let mode = select(&["auto", "fork", "copy", "serial"][..]);
    (every, mode, 1..9, any::<bool>(), [time(), time(), time()]).prop_map(
        |(every, mode, keep, compress, [failures, wait, stuck])| {
            present(json!({
                "every": every, "mode": mode, "keep": keep, "compress": compress,
                "scratch": (keep > 6).then_some("${TMPDIR}/a b/$USER"),
                "mean_time_between_failures": (every == "auto").then_some(failures),
                "wait_for_threads": wait, "stuck_after": (mode == "fork").then_some(stuck),
            }))
        },
    )
}

fn rule() -> impl Strategy<Value = Value> {
    let own = prop_oneof![count(), size(), percent(), rate(with_unit(&[""]))];
    let subject = prop_oneof![
        (Just(("resource", "cpu")), with_unit(&["%", " cores"])),
        (Just(("resource", "cpu_time")), time()),
        (Just(("domain", "disk_read/logs")), prop_oneof![size(), rate(size()), percent()]),
        (Just(("domain", "solver/scratch")), own),
    ];
    let window = prop_oneof![time(), (1..9).prop_map(|count| format!("{count} samples"))];
    (subject, select(&["above", "below"][..]), option::of(window), time(), name(), 1..6_usize)
        .prop_filter_map(
            "the rule is valid",
            |(((key, path), level), side, over, time, name, n)| {
                let all =
                    json!([{ "call": name }, "log", { "suspend": time }, "checkpoint", "stop"]);
                let when = present(json!({ key: path, side: level, "average_over": over }));
                let rule = json!({ "when": when, "do": all.as_array().unwrap()[..n] });
                // Twelve decimals in a count can stretch its period past any time.
                let is_too_long = level.contains(".123456789012/");
                (!is_too_long).then_some(rule)
            },
        )
}

fn file() -> impl Strategy<Value = String> {
    let resources = (
        tree(terms(size(), false, false)),
        tree(terms(count(), false, false)),
        tree(terms(size(), true, false)),
        tree(time().prop_map(|limit| json!({ "limit": limit })).boxed()),
    );
    let own = prop_oneof![tree(terms(size(), true, true)), tree(terms(count(), true, true))];
    let domains = collection::btree_map(name(), own, 0..3);
    let progress = (time(), prop_oneof![time(), Just("never".into())]);
    (resources, domains, checkpoint(), progress, collection::vec(rule(), 0..4)).prop_map(
        |((memory, files, net, cpu), domains, checkpoint, (window, stall), rules)| {
            json!({
                "resources": { "memory": memory, "files": files, "net_read": net, "cpu_time": cpu },
                "domains": domains, "checkpoint": checkpoint, "rules": rules,
                "progress": { "window": window, "stall_after": stall },
            })
            .to_string()
        },
    )
}

proptest! {
    #![proptest_config(Config {
        cases: 128,
        rng_seed: RngSeed::Fixed(284),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn printing_and_parsing_changes_nothing(text in file()) {
        let first = policy(&text);
        prop_assert_eq!(&policy(&first.to_string()), &first);
        prop_assert_eq!(&policy(&serde_json::to_string(&first).unwrap()), &first);
    }

    #[test]
    fn a_damaged_file_is_read_or_refused_at_a_line(
        at in 0..THESIS.len(),
        cut in 0..8_usize,
        inserted in collection::vec(select(&b"\n\r\t :-{}[]&*!#'\"%/.0m\xc3\xff"[..]), 0..4),
    ) {
        let mut bytes = THESIS.as_bytes().to_vec();
        bytes.splice(at..(at + cut).min(THESIS.len()), inserted);
        match Policy::read("damaged", &bytes[..]) {
            Ok(read) => prop_assert_eq!(policy(&read.to_string()), read),
            Err(error) => prop_assert!(error.line().is_some(), "{}", error),
        }
    }
}
