//! `qoe plan replay` as a user runs it, reading included.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use benches::{Contest, Row, Suite, build, time};
use nix::sys::resource::{UsageWho, getrusage};
use rt_core::Bytes;
use serde_json::Value;

const HOSTS: u64 = 10_000;
const CORES_PER_HOST: u64 = 16;
/// The share of the cores that the made-up jobs ask for.
const LOAD: f64 = 0.95;

fn main() {
    let mut suite = Suite::from_args();
    let qoe = build(&["--bin", "qoe"]);
    let beside = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/data");
    let data = std::env::var_os("QOE_TEST_DATA").map_or_else(beside, PathBuf::from);
    let dir = tempfile::tempdir().unwrap();
    let replay = |log: &Path, options: &str| -> Duration {
        let mut command = Command::new(&qoe);
        command.args(["plan", "replay", "--json"]).arg(log).args(options.split(' '));
        let mut output = None;
        let took = time(|| output = command.output().ok());
        let output = output.expect("qoe starts");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let results: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(results[0]["finished"], results[0]["jobs"]);
        took
    };
    let real = |name: &str| {
        let path = Some(data.join(name)).filter(|path| path.exists());
        path.is_none().then(|| eprintln!("skipped: {name} is not in {data:?}; set QOE_TEST_DATA"));
        path
    };

    let case = "EASY on KTH";
    if let Some(log) = suite.wants(case).then(|| real("KTH-SP2-1996-2.1-cln.swf.gz")).flatten() {
        let unpack = || Command::new("gzip").arg("-dc").arg(&log).stdout(Stdio::null()).status();
        let times = Contest::new()
            .enter("qoe", || replay(&log, "--cores 100 --scheduler easy"))
            .enter("gzip -dc", || time(|| assert!(unpack().unwrap().success())))
            .warm_up()
            .run(21);
        suite.report(Row::ratio(case, &times["qoe"], &times["gzip -dc"]).at_most(5.0));
    }

    for scheduler in ["fcfs", "easy", "conservative", "lease-suspend", "rank-pack"] {
        let case = format!("LCG overloaded 16 times, {scheduler}");
        let Some(log) = suite.wants(&case).then(|| real("LCG.swf.gz")).flatten() else { continue };
        let on = |cores| replay(&log, &format!("--cores {cores} --scheduler {scheduler}"));
        let times =
            Contest::new().enter("100 cores", || on(100)).enter("no queue", || on(24_515)).run(1);
        suite.report(Row::ratio(case, &times["100 cores"], &times["no queue"]));
    }

    let case = "ten million jobs on 10,000 hosts";
    if suite.wants(case) {
        let [few, many] = [1_000_000, 10_000_000].map(|jobs| made_up(dir.path(), jobs));
        let cores = HOSTS * CORES_PER_HOST;
        let options = format!("--cores {cores} --machine-cores {CORES_PER_HOST} --scheduler easy");
        let times = Contest::new()
            .enter("ten million", || replay(&many, &options))
            .enter("one million", || replay(&few, &options))
            .run(1);
        suite.report(Row::ratio(case, &times["ten million"], &times["one million"]).at_most(12.0));
        // Of all the children, this one was the largest.
        let peak =
            Bytes::new(getrusage(UsageWho::RUSAGE_CHILDREN).unwrap().max_rss() as u64 * 1024);
        suite.report(
            Row::figure(format!("{case}: memory"), peak).at_most(Bytes::mib(2048).get() as f64),
        );
    }
    suite.finish();
}

/// A log with Poisson arrivals. Run times are log-uniform from 10 s to 6 h, and limits up to five
/// times as long. Widths are powers of two up to 128, and for one job in 2,000 up to 16,384.
fn made_up(dir: &Path, jobs: u64) -> PathBuf {
    let draw = |rng: &mut fastrand::Rng| {
        let widest = if rng.u32(0..2000) == 0 { 14 } else { 7 };
        let run = (10.0 * 2160_f64.powf(rng.f64())) as u64;
        (1_u64 << rng.u32(0..=widest), run, (run * rng.u64(1..=5)).next_multiple_of(900))
    };
    let mut rng = fastrand::Rng::with_seed(1);
    let work = (0..1_000_000).map(|_| draw(&mut rng)).map(|(cores, run, _)| cores * run);
    let gap = work.sum::<u64>() as f64 / 1e6 / (LOAD * (HOSTS * CORES_PER_HOST) as f64);
    let path = dir.join(format!("{jobs}.swf"));
    let (mut file, mut now) = (BufWriter::new(File::create(&path).unwrap()), 0.0);
    for id in 1..=jobs {
        now -= gap * (1.0 - rng.f64()).ln();
        let ((cores, run, limit), submit) = (draw(&mut rng), now as u64);
        writeln!(
            file,
            "{id} {submit} -1 {run} {cores} -1 -1 {cores} {limit} -1 1 1 1 -1 -1 -1 -1 -1"
        )
        .unwrap();
    }
    file.flush().unwrap();
    path
}
