use std::io;

use rt_policy::Policy;

use crate::{policy, refusal};

#[test]
fn a_mebibyte_is_the_most_that_is_read() {
    policy(&"#".repeat(1 << 20));
    refusal(&"#".repeat((1 << 20) + 1), &["over 1 MiB"]);
    let endless = Policy::read("endless", io::repeat(b' ')).unwrap_err();
    assert_eq!((endless.cause(), endless.line()), ("the policy is over 1 MiB", None));
}

#[test]
fn nesting_ends_at_64() {
    let tree = |levels, innermost: &str| {
        format!("{}{innermost}{}", "{ domains: { a: ".repeat(levels), " } }".repeat(levels))
    };
    assert_eq!(policy(&tree(31, "{ domains: {} }")).domains.len(), 31);
    refusal(&tree(32, "{}"), &["deeper than 64"]);
    refusal(&"[".repeat(100_000), &["deeper than 64"]);
    refusal(&"- ".repeat(100_000), &["deeper than 64"]);

    // Each alias wraps the one before, so no line is deep by itself.
    let chain: String = (1..100).map(|n| format!("k{n}: &a{n} [*a{}]\n", n - 1)).collect();
    refusal(&format!("k0: &a0 []\n{chain}"), &["deeper than 64"]);
}

#[test]
fn aliases_cannot_swell_a_file() {
    let level = |n: usize| format!("k{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(10));
    let tenfold: String = (1..12).map(level).collect();
    refusal(&format!("k0: &a0 x\n{tenfold}"), &["aliases"]);
    refusal(&format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(1000)), &["aliases"]);
}

#[test]
fn domains_and_rules_are_bounded() {
    let domains: String = (0..10_001).map(|n| format!("\n  d{n}:")).collect();
    assert_eq!(refusal(&format!("domains:{domains}"), &["10000 domains"]).line(), Some(10_002));
    let rules = "\n- { when: { domain: a, above: 1 }, do: log }".repeat(1001);
    refusal(&format!("rules:{rules}"), &["1000 rules"]);
}
