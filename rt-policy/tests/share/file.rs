//! The jobs file.

use std::time::Duration;

use rt_core::{Bytes, Moment};
use rt_policy::share::{Class, JobPolicy, JobSpec, JobsFile, ReservationSpec, TimeZone, When};

use crate::world::{cores, jobs_file};

const FULL: &str = include_str!("../samples/jobs-v1.yaml");

#[test]
fn every_key_takes_effect_and_words_stay_as_they_are_spelt() {
    let file = jobs_file(FULL);
    assert_eq!((file.budget.cpu, file.budget.window.as_secs()), (Some(cores(8.0)), 10));
    let [a, b] = &file.jobs[..] else { panic!() };
    assert_eq!(a.name, "007");
    let words = ["1.0", "0x10", "1e3", "+5", "", " a ", "True", "null", "it's: #1", "1.50", "1.50"];
    assert_eq!(a.command[2..], words);
    assert_eq!(a.env, [("A", "1"), ("B", "03"), ("C", "")].map(|(k, v)| (k.into(), v.into())));
    assert_eq!((a.needs.class, a.needs.is_linked, a.needs.tries), (Class::High, true, 5));
    assert_eq!(
        (a.needs.memory.min, a.needs.memory.max),
        (Bytes::mib(1024), Some(Bytes::mib(4096)))
    );
    assert_eq!(a.needs.stall_after, None);
    assert_eq!(b.command, ["/bin/sh", "-c", "make &&\n./b > out\n"]);
    assert_eq!(
        (b.needs.class, b.needs.cpu.min, b.needs.cpu.max),
        (Class::Low, cores(0.05), Some(cores(0.05)))
    );
    assert_eq!(b.policy, Some(JobPolicy::File("b.yaml".into())));
}

#[test]
fn it_reads_back_however_it_is_printed_or_saved() {
    let file = jobs_file(FULL);
    assert_eq!(jobs_file(&file.to_string()), file);
    assert_eq!(jobs_file(&serde_json::to_string(&file).unwrap()), file);
    assert_eq!(jobs_file(&format!("\u{feff}# é\n{}", FULL.replace('\n', "\r\n"))), file);
    let stored = serde_json::to_string(&file.jobs).unwrap();
    assert_eq!(serde_json::from_str::<Vec<JobSpec>>(&stored).unwrap(), file.jobs);
    assert_eq!(jobs_file(""), JobsFile::default());
    assert!(JobsFile::is_meant(FULL.as_bytes()) && JobsFile::is_meant(br#"{"jobs": []}"#));
    assert!(!JobsFile::is_meant(b"version: 1\nheap: {}"));
    assert!(!JobsFile::is_meant(b"domains:\n  jobs: { limit: 1 }"));
}

#[test]
fn a_fault_is_placed_and_has_a_remedy() {
    let job = |keys: &str| {
        format!("budget: {{ cpu: 2 cores }}\njobs:\n- {{ name: a, command: a, {keys} }}")
    };
    let reservation = |keys: &str| format!("\n\nreservations: [{{ name: a, {keys} }}]");
    for (text, words) in [
        (job("clas: low"), "did you mean `class`?"),
        (job("class: urgent"), "use `high`, `medium` or `low`"),
        (job("cpu: 2"), "has no unit"),
        (job("cpu: 3 cores"), "more than the budget, which is 2 cores"),
        (job("cpu: 0%"), "too little"),
        (job("memory: { min: 2G, max: 1G }"), "more than `max`, which is 1GiB"),
        (job("deadline: 2026-03-02"), "has no time of day"),
        (job("deadline: 2pm"), "`14:00`"),
        (job("deadline: 25:00"), "is not a time"),
        (job("env: [A=1]"), "OMP_NUM_THREADS: 4"),
        (job("env: { QOE_DIR: x }"), "set by the supervisor"),
        (job("policy: { chekpoint: {} }"), "did you mean `checkpoint`?"),
        (job("tries: 0"), "at least 1"),
        (job("}\n- { name: a, command: b"), "used twice"),
        ("\n\njobs: [{ name: ../a, command: a }]".to_owned(), "cannot be used"),
        ("\n\njobs: [{ name: a, command: [] }]".to_owned(), "the command is empty"),
        ("\n\njobs: [{ name: a, command: \"a\\0\" }]".to_owned(), "NUL"),
        ("\n\njobs: [{ name: a }]".to_owned(), "has no `command`"),
        ("\n\njobs: { a: { command: a } }".to_owned(), "start each with `- name: `"),
        ("\n\ndefaults: { cpu: much }".to_owned(), "does not start with a number"),
        ("\n\nbudget: { window: 1ms }".to_owned(), "from `500ms` to `1h`"),
        ("jobs: []\n---\nbudget: {}".to_owned(), "one jobs file in each file"),
        (reservation("from: 14:00"), "is of nothing"),
        (reservation("cpu: 1%, from: 2026-03-02 14:00, until: 2026-03-02 13:00"), "end later"),
    ] {
        let error = JobsFile::read("jobs.yaml", text.as_bytes(), &()).unwrap_err();
        assert!(error.to_string().contains(words) && error.line() >= Some(2), "{text}\n{error}");
    }
}

#[test]
fn what_is_pasted_from_a_document_is_read_or_named() {
    let read = |keys: &str| {
        JobsFile::read("jobs.yaml", format!("jobs:\n- name: a\n  {keys}").as_bytes(), &())
    };
    for keys in ["command: “echo hi”", "command: a\n  progress: ‘step (\\d+)’"] {
        assert!(read(keys).unwrap_err().cause().contains("typographic quotes"), "{keys}");
    }
    assert!(read("command: echo “hi”").is_ok());
    let deadline = |text| read(&format!("command: a\n  deadline: {text}"));
    assert_eq!(deadline("2026/03/02 14:00").unwrap(), deadline("2026-03-02 14:00").unwrap());
    assert!(deadline("02/03/2026 14:00").is_err());
}

#[test]
fn ten_thousand_jobs_are_read_and_no_more() {
    let file = |jobs: usize| {
        let jobs: String =
            (0..jobs).map(|it| format!("- {{ name: j{it}, command: a }}\n")).collect();
        JobsFile::read("jobs.yaml", format!("jobs:\n{jobs}").as_bytes(), &())
    };
    assert_eq!(file(10_000).unwrap().jobs.len(), 10_000);
    assert_eq!(file(10_001).unwrap_err().cause(), "there are more than 10000 jobs");
}

#[test]
fn a_time_that_is_skipped_or_comes_twice_is_read_as_jiff_reads_it() {
    for (rules, days) in [
        ("CET-1CEST,M3.5.0,M10.5.0/3", ["2026-03-29", "2026-10-25"]),
        ("NZST-12NZDT,M9.5.0,M4.1.0/3", ["2026-04-05", "2026-09-27"]),
        ("AKST9AKDT,M3.2.0,M11.1.0", ["2026-03-08", "2026-11-01"]),
    ] {
        let zone = TimeZone::posix(rules).unwrap();
        for (day, half) in days.into_iter().flat_map(|day| (0..48).map(move |half| (day, half))) {
            let text = format!("{day} {:02}:{:02}", half / 2, half % 2 * 30);
            let expected = zone.to_timestamp(text.parse().unwrap()).unwrap().as_second();
            let found = text.parse::<When>().unwrap().after(Moment::ORIGIN, &zone);
            assert_eq!(found, Moment::ORIGIN + Duration::from_secs(expected as u64), "{text}");
        }
    }
}

#[test]
fn times_are_local_and_follow_a_change_of_the_clocks() {
    let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
    let after = |text: &str, now| text.parse::<When>().unwrap().after(now, &zone);
    // The clocks go forward in the night after this.
    let now = after("2026-03-28T14:00:20Z", Moment::ORIGIN);
    let minutes = |text| (after(text, now).saturating_since(now).as_secs() + 20) / 60;
    let times = [
        "16:00",
        "15:00",
        "9:00",
        "24:00",
        "90min",
        "NOW",
        "2026-03-29 15:00",
        "2026-03-28 17:00+02:00",
    ];
    assert_eq!(times.map(minutes), [60, 0, 17 * 60, 9 * 60, 90, 0, 23 * 60, 60]);

    let flags = [("name", "night"), ("cpu", "1 core"), ("from", "22:00"), ("until", "6:00")];
    let night = ReservationSpec::parse_flags(&flags).unwrap().at(now, &zone);
    assert_eq!(night.until.unwrap().saturating_since(night.from.unwrap()), Duration::from_hours(7));
}

#[test]
fn options_read_as_the_file_does() {
    let command = ["sor", "1.0", "a: b", "~", "two\nlines", " "].map(String::from);
    let flags = [("name", "a"), ("cpu.min", "50%"), ("cpu.max", "2 cores"), ("memory", "2G")];
    let job = JobSpec::parse_flags(&flags, &command, &()).unwrap();
    assert_eq!((&job.command[..], job.needs.cpu.max), (&command[..], Some(cores(2.0))));
    let error = JobSpec::parse_flags(&[("name", "a"), ("memory", "2")], &command, &()).unwrap_err();
    assert!(error.to_string().starts_with("the options: `2` has no unit"), "{error}");
}
