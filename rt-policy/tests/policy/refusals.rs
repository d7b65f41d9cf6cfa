use rt_policy::Policy;

use crate::{policy, refusal};

fn rule(when: &str, actions: &str) -> String {
    format!("rules: [{{ when: {{ {when} }}, do: {actions} }}]")
}

#[test]
fn an_error_shows_the_place_the_cause_and_the_remedy() {
    let expected = "\
policy.yaml:3:13: unknown key `limt` in `memory`
  line 3 |   memory: { limt: 2GiB }
         |             ^
  help: did you mean `limit`?";
    let text = "# Größe\nresources:\n  memory: { limt: 2GiB }\n";
    for text in [text.to_owned(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
        assert_eq!(refusal(&text, &[]).to_string(), expected);
    }
    let error = refusal("domains: { größe: { limit: x } }", &["`x`"]);
    assert_eq!((error.file(), error.line(), error.column()), ("policy.yaml", Some(1), Some(28)));
}

#[test]
fn a_wrong_name_gets_the_nearest() {
    refusal("chekpoint: {}", &["did you mean `checkpoint`"]);
    refusal("Resources: {}", &["did you mean `resources`"]);
    refusal("resources: { mem: {} }", &["did you mean `memory`"]);
    refusal("resources: { gpu: {} }", &["unknown key `gpu`", "`cpu_time`"]);
    refusal("resources: { memory: { rate: 1G/s } }", &["unknown key `rate`"]);
    refusal("resources: { cpu_time: { on_limit: wait } }", &["unknown key `on_limit`"]);
    refusal("domains: { a: { on-limit: deny } }", &["did you mean `on_limit`"]);
    refusal("checkpoint: { mode: frok }", &["did you mean `fork`"]);
    refusal("checkpoint: { every: nevr }", &["did you mean `never`"]);
    refusal(&rule("resource: licences, above: 1", "log"), &["`domain`"]);
    refusal(&rule("resource: cpu, above: 1%", "checkpiont"), &["did you mean `checkpoint`"]);
}

#[test]
fn slips_of_yaml_are_named() {
    let error = refusal("checkpoint:\n  keep: 1\n  keep: 2\n", &["duplicate key `keep`"]);
    assert_eq!(error.line(), Some(3));
    refusal("domains: { 1: {}, '1': {} }", &["duplicate key"]);
    refusal("checkpoint:\n\tkeep: 1\n", &["tabs", "spaces"]);
    refusal("checkpoint:\n\u{a0}\u{a0}keep: 1\n", &["plain spaces"]);
    refusal("checkpoint: { keep:1 }", &["space after the colon"]);
    refusal("checkpoint: { keep: }", &["`keep`", "nothing"]);
    refusal("```yaml\ncheckpoint: {}\n```\n", &["Markdown"]);
    refusal("rules: []\n---\nrules: []\n", &["more than one"]);
    refusal("resources: { memory: 2G }", &["`memory`", "`limit`"]);
    refusal("rules: { when: {} }", &["a list"]);
    refusal("domains: [a]", &["licences"]);
    refusal("domains: !include more.yaml", &["tag"]);
    refusal("domains: &all { a: *all }", &["alias"]);
}

#[test]
fn migrate_takes_no_node() {
    let text = rule("resource: cpu, above: 1%", "{ migrate: n2 }");
    assert!(refusal(&text, &[]).cause().contains("`migrate`"));
    rt_policy::Policy::parse("p", &text.replace("{ migrate: n2 }", "migrate")).unwrap();
}

#[test]
fn what_could_have_no_effect_is_refused() {
    for (text, needs) in [
        ("domains: { a: { limit: 1, burst: 2 } }", "`rate`"),
        ("domains: { a: { limit: 1, timeout: 2s } }", "`on_limit: wait`"),
        ("domains: { a: { rate: 1/s, on_limit: deny, timeout: 2s } }", "`on_limit: wait`"),
        ("resources: { threads: { on_limit: wait } }", "`limit`"),
        ("checkpoint: { mean_time_between_failures: 1h }", "`every: auto`"),
    ] {
        refusal(text, &["no effect", needs]);
    }
    refusal("domains: { a: { rate: 1/s, burst: 0 } }", &["above zero"]);
    refusal("checkpoint: { keep: 0 }", &["at least 1"]);
    refusal("checkpoint: { every: 100% }", &["below `100%`"]);
    refusal(&rule("resource: memory, above: 90%", "log"), &["`resources.memory.limit`"]);
    refusal(&rule("domain: memory, above: 90%", "log"), &["`resources.memory.limit`"]);
    refusal(&rule("resource: threads, below: 0", "log"), &["never below"]);

    // The program's code may give these a limit.
    policy("domains: { a: { on_limit: wait, timeout: 1s } }");
    policy(&rule("domain: licences, above: 90%", "log"));
    policy(&rule("domain: memory/cache, above: 90%", "log"));
}

#[test]
fn a_tree_has_one_unit() {
    refusal("domains: { a: { limit: 4, rate: 1MiB/s } }", &["one unit"]);
    refusal("domains: { a: { limit: 1G, domains: { b: { limit: 4 } } } }", &["no unit"]);
    let watch = rule("domain: a/b, above: 1G", "log");
    refusal(&format!("{watch}\ndomains: {{ a: {{ limit: 4 }} }}"), &["one unit"]);
    policy(&format!("{watch}\ndomains: {{ ab: {{ limit: 4 }} }}"));
}

#[test]
fn incomplete_and_ambiguous_entries_are_refused() {
    let when = "resource: cpu, above: 1%";
    refusal("rules: [{ do: log }]", &["no `when`"]);
    refusal("domains: { a: { mean: { limit: 1 } } }", &["no `samples`"]);
    refusal(&rule("above: 1", "log"), &["neither `resource` nor `domain`"]);
    refusal(&rule("domain: a, above: 1, below: 2", "log"), &["both `above` and `below`"]);
    refusal(&rule("domain: a, above: 101%", "log"), &["more than the whole"]);
    refusal(&rule("domain: a, above: 1, average_over: 5", "log"), &["no unit", "samples"]);
    refusal(&rule("resource: cpu_time, above: 1s/s", "log"), &["`resource: cpu`"]);
    refusal(&rule(when, "[]"), &["0 actions"]);
    refusal(&rule(when, "suspend"), &["{ suspend: 500ms }"]);
    refusal(&rule(when, "{ suspend: 1s, call: f }"), &["exactly one"]);
    refusal(&rule(when, "[{ suspend: 1s }, { suspend: 2s }]"), &["already"]);
    refusal("domains: { memory: {} }", &["built-in"]);
    refusal("domains: { a/b: {} }", &["`/`"]);
    refusal("domains: { 'a ': {} }", &["space"]);
    let latin1 = Policy::read("p", &b"domains: { gr\xf6\xdfe: {} }"[..]).unwrap_err();
    assert!(latin1.remedy().contains("UTF-8"), "{latin1}");
}

#[test]
fn an_error_is_short_and_safe_for_a_terminal() {
    let long = format!("{{ {} {}: 1 }}", " ".repeat(500), "x".repeat(500));
    for text in ["\u{1b}[2J: 1", "\"\\e[2J\\n\": 1", "domains: { \"a\u{202e}\": {} }", &long] {
        let message = Policy::parse("\u{1b}.yaml", text).unwrap_err().to_string();
        assert!(message.len() < 600 && message.lines().count() == 4, "{message}");
        assert!(!message.contains(['\u{1b}', '\u{202e}']), "{message:?}");
    }
}
