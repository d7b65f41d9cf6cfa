use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use tempfile::TempDir;

use super::*;

/// Makes the results of jobs.
struct Shelf(TempDir);

impl Shelf {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn keep(&self, bytes: impl AsRef<[u8]>) -> PathBuf {
        let (mut file, path) = tempfile::NamedTempFile::new_in(&self.0).unwrap().keep().unwrap();
        file.write_all(bytes.as_ref()).unwrap();
        path
    }

    fn file(&self, name: &str, bytes: impl AsRef<[u8]>) -> Results {
        Results { files: [(name.into(), self.keep(bytes))].into(), ..self.printed(&[], "") }
    }

    fn printed(&self, earlier: &[&str], last: &str) -> Results {
        let printed_earlier = earlier.iter().map(|text| self.keep(text)).collect();
        Results { printed: self.keep(last), printed_earlier, ..Results::default() }
    }
}

/// The symptom and the line or byte of the difference, in a file called `name`.
fn in_file<T: AsRef<[u8]>>(name: &str, undisturbed: [T; 2], found: T) -> Option<(Symptom, u64)> {
    let shelf = Shelf::new();
    let mut baseline = Baseline::learn(&undisturbed.map(|it| shelf.file(name, it)), false).unwrap();
    let difference = baseline.difference(&shelf.file(name, found), Interruption::Kill).unwrap()?;
    Some((difference.symptom, difference.line.or(difference.byte).unwrap_or(0)))
}

/// What the undisturbed and the resumed run have printed, where they differ.
fn in_output(undisturbed: [&str; 2], earlier: &[&str], last: &str) -> Option<[Option<String>; 2]> {
    let shelf = Shelf::new();
    let mut baseline =
        Baseline::learn(&undisturbed.map(|it| shelf.printed(&[], it)), false).unwrap();
    let difference =
        baseline.difference(&shelf.printed(earlier, last), Interruption::Stop).unwrap()?;
    Some([difference.undisturbed, difference.resumed])
}

#[test]
fn a_difference_is_named_by_what_it_looks_like() {
    let right = "step,x\n1,0.5\n2,0.123456789\n";
    for (found, expected) in [
        (right, None),
        ("step,x\n1,0.6\n2,0.123456789\n", Some((Symptom::Value, 2))),
        ("step,x\n1,0.5\n2,0.123456788\n", Some((Symptom::LastDigits, 3))),
        ("step,x\n1,0.5\nstep,x\n2,0.123456789\n", Some((Symptom::HeaderAgain, 3))),
        ("step,x\n1,0.5\n1,0.5\n2,0.123456789\n", Some((Symptom::Longer, 3))),
        ("step,x\n1,0.5\n", Some((Symptom::Shorter, 3))),
        ("step,x\n2,0.123456789\n1,0.5\n", Some((Symptom::Order, 2))),
    ] {
        assert_eq!(in_file("a.csv", [right; 2], found), expected, "{found}");
    }
}

#[test]
fn a_timing_hides_nothing_beside_it_and_is_left_out_where_it_agreed_by_chance() {
    let undisturbed = ["x,ms\n5,1\n6,1\n7,  9\n", "x,ms\n5,2\n6,1\n7, 10\n"];
    assert_eq!(in_file("a", undisturbed, "x,ms\n5,3\n6,44\n7,100\n"), None);
    assert_eq!(in_file("a", undisturbed, "x,ms\n5,3\n6,1\n8,9\n"), Some((Symptom::Value, 4)));
    assert_eq!(in_file("a", ["5, CPU time: 0.3\n"; 2], "5, CPU time: 0.1\n"), None);
    let bare = ["12345\n0.31\n", "12345\n0.32\n"];
    assert_eq!(in_file("a", bare, "12345\n0.1\n"), None);
    assert_eq!(in_file("a", bare, "12346\n0.1\n"), Some((Symptom::Value, 1)));
}

#[test]
fn rows_in_any_order_must_each_come_once_with_their_own_values() {
    let undisturbed = ["1 10 3ms\n2 20 4ms\n3 30 5ms\n", "3 30 6ms\n1 10 7ms\n2 20 8ms\n"];
    for (found, expected) in [
        ("2 20 1ms\n3 30 1ms\n1 10 1ms\n", None),
        ("2 20 1ms\n3 10 1ms\n1 30 1ms\n", Some((Symptom::Value, 2))),
        ("2 20 1ms\n3 30 1ms\n2 20 1ms\n1 10 1ms\n", Some((Symptom::Longer, 3))),
        ("3 30 1ms\n1 10 1ms\n", Some((Symptom::Shorter, 2))),
    ] {
        assert_eq!(in_file("a", undisturbed, found), expected, "{found}");
    }
}

#[test]
fn gzip_is_compared_by_what_its_members_hold() {
    let gzip = |text: &str| {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    };
    let compare = |found| in_file("a.gz", [gzip("1\n2\n"), gzip("1\n2\n")], found);
    assert_eq!(compare([gzip("1\n"), gzip("2\n")].concat()), None);
    assert_eq!(compare([gzip("1\n"), gzip("3\n")].concat()), Some((Symptom::Value, 2)));
    assert_eq!(compare(gzip("1\n2\n")[..14].to_vec()), Some((Symptom::Damaged, 0)));
}

#[test]
fn a_date_in_a_binary_file_hides_no_other_byte() {
    let with = |date, last| [vec![0, date], vec![0; 300_000], vec![last]].concat();
    let compare = |found| in_file("a.bin", [with(1, 9), with(2, 9)], found);
    assert_eq!(compare(with(3, 9)), None);
    assert_eq!(compare(with(3, 8)), Some((Symptom::Value, 300_002)));
    assert_eq!(compare(with(3, 9)[..9].to_vec()), Some((Symptom::Shorter, 9)));
}

#[test]
fn a_log_may_repeat_lines_but_must_come_to_the_same_end() {
    let right = "started at 0\nstep 1: 5\nstep 2: 7\n";
    let resumed = "started at 0\nstep 1: 5\nstarted at 1\nstep 1: 5\nstep 2: 7\n";
    assert_eq!(in_file("run.log", [right; 2], resumed), None);
    assert_eq!(in_file("geology.txt", [right; 2], resumed), Some((Symptom::Longer, 3)));
    let wrong = resumed.replace('7', "8");
    assert_eq!(in_file("run.log", [right; 2], &wrong), Some((Symptom::Value, 3)));
}

#[test]
fn only_the_end_of_standard_output_counts() {
    let right = "from 0\nstep 1: 5\nstep 2: 7\nstep 3: 9\nx 1 = 4\nx 2 = 6\nconverged\n";
    let earlier = ["from 0\nstep 1: 5\nstep 2: 7\n"];
    let resumed = "resuming\nfrom 1\nstep 2: 7\nstep 3: 9\nx 1 = 4\nx 2 = 6\nconverged\n";
    assert_eq!(in_output([right; 2], &earlier, resumed), None);
    for (line, wrong) in
        [("step 3: 9", "step 3: 8"), ("x 1 = 4", "x 1 = 5"), ("converged", "diverged")]
    {
        let found = in_output([right; 2], &earlier, &resumed.replace(line, wrong));
        assert_eq!(found, Some([Some(line.into()), Some(wrong.into())]));
    }
    let found = in_output([right; 2], &earlier, &resumed.replace("x 1 = 4\n", ""));
    assert_eq!(found, Some([Some("x 1 = 4".into()), None]));
}

#[test]
fn settings_and_counters_beside_random_numbers_are_no_evidence() {
    for (undisturbed, doubt) in [
        (["n=4000 mean=0.5012", "n=4000 mean=0.4987"], Some(Doubt::DoesNotRepeat)),
        (["done in 0.31 s", "done in 310 ms"], Some(Doubt::NoResults)),
        (["done", "done"], Some(Doubt::NoResults)),
        (["count=42 elapsed=0.31", "count=42 elapsed=0.32"], None),
        (["0.57721566 0.31", "0.57721566 0.32"], None),
    ] {
        let shelf = Shelf::new();
        let baseline = Baseline::learn(&undisturbed.map(|it| shelf.printed(&[], it)), false);
        assert_eq!(baseline.unwrap().doubt(), doubt, "{undisturbed:?}");
    }
}

#[test]
fn a_result_counts_although_a_run_was_interrupted_after_printing_it() {
    let line = "mean: 0.4987\n";
    for (earlier, doubt) in [(["", line, line], None), ([line; 3], Some(Doubt::NoResults))] {
        let shelf = Shelf::new();
        let mut baseline =
            Baseline::learn(&[line; 2].map(|it| shelf.printed(&[], it)), false).unwrap();
        let found = Results { first_saver: Some(0), ..shelf.printed(&earlier, line) };
        assert!(baseline.difference(&found, Interruption::Kill).unwrap().is_none());
        assert_eq!(baseline.doubt(), doubt);
    }
}
