//! Programs in C++.

use crate::rig::{self, Subject};

#[test]
#[ignore = "needs a C++ compiler"]
fn vectors_follow_their_growth_and_an_exception_fails_the_run() {
    let subject =
        Subject::build("cpp", "c++", &["-std=c++20", "-O1"], &["tests/subjects/cases.cpp"]);
    for (arguments, message) in
        [(&[][..], "the sum is too large"), (&["scope"], "an exception has left")]
    {
        let lab = subject.lab(arguments);
        lab.run("QOE_TEST_STOP=12", 75);
        lab.run("QOE_TEST_THROW=1", 1).says(message);
        lab.run("QOE_RESUME=perhaps", 2);
        lab.run("", 0).says("resumed").ends_with("41 1 (40,0) 1");
        let rows = rig::rows(|_, sum| sum.to_string());
        assert_eq!(lab.read("early.txt"), format!("before the resume\n{rows}"));
    }
}
