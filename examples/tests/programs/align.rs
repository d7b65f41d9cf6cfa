use crate::job::{ALIGN, Ended, Job};
use crate::real_input;

fn align(a: &str, b: &str) -> Ended {
    Job::new(ALIGN).with_file("a.fa", a).with_file("b.fa", b).run(&["a.fa", "b.fa"])
}

#[test]
fn two_genomes_survive_kills() {
    let (Some(human), Some(orangutan)) = (real_input("MT-human.fa"), real_input("MT-orang.fa"))
    else {
        return;
    };
    assert_eq!(Job::new(ALIGN).verify(&[&human, &orangutan]).answer("distance"), "3315");
}

#[test]
fn known_distances_hold_both_ways() {
    for (a, b, distance) in [
        ("kitten", "SITTING", "3"),
        ("intention", "execution", "5"),
        ("GATTACA", "gattaca", "0"),
        ("A", "CCCAC", "4"),
        ("ACGT", "CGTA", "2"),
    ] {
        let (a, b) = (format!(">a\n{a}\n"), format!(">b\n{b}\n"));
        assert_eq!(
            [align(&a, &b).answer("distance"), align(&b, &a).answer("distance")],
            [distance; 2]
        );
    }
}

#[test]
fn only_the_letters_of_the_first_record_count() {
    for text in [
        ">a\nGATT\nACA",
        ">a\rGATT\rACA\r",
        ">a one\nGATTACA\n>another\nCCCC\n",
        "\u{feff}>a\r\nGATT\r\nACA\r\n",
        "\n\n>a\n\nGAT TAC \n\n\tA\n\n",
    ] {
        assert_eq!(align(text, ">b\nGATTACAT\n").answer("distance"), "1", "{text:?}");
    }
}

#[test]
fn what_is_no_sequence_is_explained() {
    for (text, message) in [
        ("", "does not start with a `>` line"),
        ("GATTACA\n", "does not start with a `>` line"),
        (">a\n", "has no sequence"),
        (">a\n>b\nACGT\n", "has no sequence"),
        (">a\nACGT\n5 ACGT\n", "'5' at 5"),
    ] {
        align(">a\nA\n", text).assert_failed(1, message);
    }
    Job::new(ALIGN).run(&["missing.fa", "b.fa"]).assert_failed(1, "missing.fa");
}
