use rt_core::Bytes;
use rt_policy::{Action, HeapPolicy, HeapRule, Policy};

use crate::heap;

fn matrix(first_row: &str) -> String {
    format!("{{ resize: [{first_row}{}] }}", ", [0, 0, 0, 0, 0, 0]".repeat(6))
}

#[test]
fn defaults_give_way_to_what_is_written() {
    assert_eq!(Policy::default().heap, None);
    assert_eq!(heap(""), HeapPolicy::default());
    let small = heap("{ resize: M1, max: 20 m }");
    assert_eq!((small.resize.name(), small.min), ("m1", Bytes::mib(20)));
    let rules = "rules: [{ when: { resource: memory, above: 1G }, do: shrink_heap }]";
    assert_eq!(Policy::parse("p", rules).unwrap().rules[0].actions(), [Action::ShrinkHeap]);
}

#[test]
fn a_row_is_a_list_or_a_line_of_a_table() {
    let listed = heap(&matrix("[-10, -2.5, 0, 0, 0, +30]"));
    assert_eq!(heap(&matrix("\u{2212}10  -2.5% 0 0 0 30")), listed);
    let HeapRule::Matrix(matrix) = listed.resize else { panic!("{listed:?}") };
    assert_eq!((matrix.norms().growth, matrix.norms().shrink), (0.3, 0.125));
}

#[test]
fn what_is_printed_reads_back() {
    let named = HeapRule::all().map(|rule| format!("{{ resize: {} }}", rule.name()));
    let others = [
        "{ max_slowdown: 2.5%, min: 1MB, max: 1TiB }".to_owned(),
        "{ resize: balancer, time_price: 300K }".to_owned(),
        matrix("[-10, -2.5, 0.1, 0, 0, 30]"),
    ];
    for section in named.chain(others) {
        let policy = Policy::parse("written", &format!("heap: {section}")).unwrap();
        assert_eq!(Policy::parse("printed", &policy.to_string()).unwrap(), policy);
    }
}

#[test]
fn a_fault_is_named() {
    for (section, said) in [
        ("{ resize: m4 }", "`m0`"),
        ("{ resize: }", "one value"),
        ("{ min: 2G, max: 1G }", "above the `max`"),
        ("{ max: 350 }", "no unit"),
        ("{ min: 0B }", "above zero"),
        ("{ max_slowdown: 0% }", "`resize: fixed`"),
        ("{ resize: m1, max_slowdown: 5% }", "no effect"),
        ("{ time_price: 1M }", "no effect"),
        ("{ resize: [[0, 0, 0, 0, 0, 0]] }", "1 rows"),
        (&matrix("[0, 0, 0, 0, 0]"), "5 entries"),
        (&matrix("[0, 0, 0, 0, 0, -100]"), "above -100"),
        (&matrix("0 0 0 0 0 nan"), "`nan`"),
        (&matrix("[0, 0, 0, 0, 0, [0]]"), "a list"),
        (&matrix("{ a: 1 }"), "a mapping"),
    ] {
        let error = Policy::parse("p", &format!("heap: {section}")).unwrap_err();
        assert!(error.to_string().contains(said) && error.line() == Some(1), "{error}");
    }
}
