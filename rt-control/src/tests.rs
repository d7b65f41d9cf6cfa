//! Real sockets, with clients and servers that behave and that do not; and folders of logs.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::Duration;
use std::{fs, thread};

use serde_json::json;
use tempfile::{TempDir, tempdir};

use crate::server::CONNECTIONS;
use crate::*;

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

fn answer(request: Request) -> Result<Status, String> {
    match request {
        Request::Status => Ok(Status { name: "x".repeat(10_000), ..Status::default() }),
        _ => Err("no".to_owned()),
    }
}

fn socket_address(address: Address) -> SocketAddr {
    SocketAddr::from_abstract_name(address.to_string()).unwrap()
}

fn raw(server: &Server) -> UnixStream {
    UnixStream::connect_addr(&socket_address(server.address())).unwrap()
}

fn ask(server: &mut Server, client: &mut Client, request: &Request) -> Result<Status, Error> {
    client.send(request)?;
    loop {
        server.serve(Duration::ZERO, answer);
        if let Some(status) = client.receive(Duration::ZERO)? {
            return Ok(status);
        }
    }
}

#[test]
fn no_status_is_made_for_a_client_that_has_left() {
    let dir = tempdir().unwrap();
    let mut server = Server::bind(dir.path()).unwrap();
    let [left, half_closed] = [(); 2].map(|()| {
        let mut stream = raw(&server);
        stream.write_all(b"{\"version\":1,\"request\":\"status\"}\n").unwrap();
        stream
    });
    left.shutdown(Shutdown::Both).unwrap();
    half_closed.shutdown(Shutdown::Write).unwrap();
    let mut made = 0;
    while made == 0 {
        server.serve(Duration::ZERO, |request| {
            made += 1;
            answer(request)
        });
    }
    assert_eq!(made, 1);
    assert!(BufReader::new(half_closed).lines().next().unwrap().unwrap().contains("xxx"));
}

#[test]
fn a_job_is_found_by_any_path_to_its_folder_and_only_while_it_runs() {
    let top = tempdir().unwrap();
    let (dir, link) = (top.path().join("long/".repeat(50)), top.path().join("link"));
    fs::create_dir_all(&dir).unwrap();
    std::os::unix::fs::symlink(&dir, &link).unwrap();
    let mut server = Server::bind(&dir).unwrap();
    assert!(listening().unwrap().contains(&server.address()));
    assert!(Client::of_folder(top.path()).unwrap().is_none());

    let mut client = Client::of_folder(&link).unwrap().unwrap();
    assert_eq!(client.process(), Some(std::process::id()));
    let refused = ask(&mut server, &mut client, &Request::Checkpoint { job: None });
    assert!(matches!(refused, Err(Error::Refused(cause)) if cause == "no"));
    assert!(ask(&mut server, &mut client, &Request::Status).is_ok());
    assert!(matches!(client.ask(&Request::Status, Duration::ZERO), Err(Error::Silent)));

    drop(server);
    assert!(matches!(client.ask(&Request::Status, PATIENCE), Err(Error::Gone)));
    assert!(Client::of_folder(&dir).unwrap().is_none());
}

#[test]
fn version_1_stays_as_it_is_and_rubbish_gets_an_answer() {
    let dir = tempdir().unwrap();
    let mut server = Server::bind(dir.path()).unwrap();
    let (mut stream, mut heard) = (raw(&server), Vec::new());
    let lines: [&[u8]; 6] = [
        br#"{"version":1,"request":"set","settings":["cpu=50%"],"later":0}"#,
        br#"{"version":1,"request":"allot","allocation":{"cpu_cores":0.5}}"#,
        br#"{"version":2,"request":"status"}"#,
        br#"{"version":1,"request":"dance"}"#,
        b"\xff\0",
        &[b'['; 50_000],
    ];
    stream.write_all(&[&lines.join(&b'\n')[..], b"\n"].concat()).unwrap();
    stream.shutdown(std::net::Shutdown::Write).unwrap();
    let mut hear = |request| {
        heard.push(request);
        Ok(Status::default())
    };
    server.serve(Duration::ZERO, &mut hear);
    while server.sockets() > 1 {
        server.serve(Duration::ZERO, &mut hear);
    }
    let allocation = Allocation { cpu_cores: Some(0.5), ..Allocation::default() };
    let set = Request::Set { job: None, settings: vec!["cpu=50%".to_owned()] };
    assert_eq!(heard, [set, Request::Allot { allocation, supervisor: None, why: None }]);
    let replies = Vec::from_iter(BufReader::new(stream).lines().map(Result::unwrap));
    assert!(replies[0].starts_with(r#"{"version":1,"status":{"name":"","kind":"linked","#));
    assert!(replies[2].contains("speaks version 1"), "{}", replies[2]);
    assert_eq!(replies.iter().filter(|it| it.contains("does not understand")).count(), 3);
}

#[test]
fn clients_that_hang_flood_or_never_read_keep_no_other_out() {
    let dir = tempdir().unwrap();
    let mut server = Server::bind(dir.path()).unwrap();
    let idle = Vec::from_iter((0..3 * CONNECTIONS).map(|_| raw(&server)));
    let (mut deaf, mut endless) = (raw(&server), raw(&server));
    deaf.write_all(&Request::Status.encode().repeat(2000)).unwrap();
    let flood = thread::spawn(move || while endless.write_all(&[b'x'; 4096]).is_ok() {});
    let mut answered = 0;
    while !flood.is_finished() {
        server.serve(Duration::from_millis(1), |request| {
            answered += 1;
            answer(request)
        });
        assert!(server.sockets() <= 1 + CONNECTIONS);
    }
    assert!(answered < 1000, "{answered} replies wait for a client that does not read");
    let mut client = Client::connect(&server.address()).unwrap();
    assert!(ask(&mut server, &mut client, &Request::Status).is_ok());
    assert_eq!((&idle[0]).read(&mut [0]).unwrap(), 0, "the longest idle was dropped");
}

#[test]
fn a_closer_ends_the_wait() {
    let dir = tempdir().unwrap();
    let mut server = Server::bind(dir.path()).unwrap();
    let (closer, address) = (server.closer(), server.address());
    let serving = thread::spawn(move || server.serve(Duration::MAX, answer));
    Client::connect(&address).unwrap().ask(&Request::Status, PATIENCE).unwrap();
    drop(closer);
    serving.join().unwrap();
}

#[test]
fn a_server_that_lies_or_babbles_is_not_believed() {
    let dir = tempdir().unwrap();
    let honest = Address::new(dir.path()).unwrap();
    let mut claim = honest;
    claim.user += 1;
    let _impostor = UnixListener::bind_addr(&socket_address(claim)).unwrap();
    assert!(matches!(Client::connect(&claim), Err(Error::Gone)));

    let babbler = UnixListener::bind_addr(&socket_address(honest)).unwrap();
    let mut client = Client::connect(&honest).unwrap();
    let mut stream = babbler.accept().unwrap().0;
    stream.write_all(b"hello\n").unwrap();
    assert!(matches!(client.ask(&Request::Status, PATIENCE), Err(Error::Garbled(_))));
}

/// A folder whose run began a day ago in `process` on `host`, and was last heard of `ago` seconds ago.
fn folder(host: Option<String>, process: u32, ago: f64) -> TempDir {
    let dir = tempdir().unwrap();
    let write = |name: &str, lines: Vec<(f64, serde_json::Value)>| {
        let lines = lines.into_iter().map(|(ago, mut line)| {
            line["time"] = json!(Time::at(Time::now().seconds() - ago));
            format!("{line}\n{{\"torn\n")
        });
        fs::write(dir.path().join(name), String::from_iter(lines)).unwrap();
    };
    let started = json!({"event": "started", "process": process, "host": host});
    write("events.old.jsonl", vec![(86_400.0, started)]);
    write("events.jsonl", vec![(900.0, json!({"event": "checkpoint", "generation": 7}))]);
    let sample = |at: f64| json!({"elapsed_s": at, "done": at * 3.0, "cpu_s": at / 2.0});
    write("samples.jsonl", vec![(ago + 60.0, sample(100.0)), (ago, sample(160.0))]);
    dir
}

#[test]
fn a_run_on_another_host_is_judged_by_its_samples() {
    let elsewhere = || Some("node 7".to_owned());
    let status = read_status(folder(elsewhere(), 1, 70.0).path()).unwrap();
    assert_eq!((status.state, status.progress.done), (State::Running, Some(480.0)));
    assert_eq!((status.progress.rate_per_s, status.usage.cpu_cores), (Some(3.0), Some(0.5)));
    assert_eq!(status.checkpoints.newest.unwrap().generation, 7);
    let status = read_status(folder(elsewhere(), 1, 600.0).path()).unwrap();
    assert_eq!((status.state, status.progress.rate_per_s), (State::Silent, None));
}

#[test]
fn a_run_whose_start_has_left_the_logs_is_not_taken_for_dead() {
    let dir = folder(host(), 1, 70.0);
    fs::remove_file(dir.path().join("events.old.jsonl")).unwrap();
    assert_eq!(read_status(dir.path()).unwrap().state, State::Running);
}

#[test]
fn a_process_that_was_only_given_the_id_is_not_the_run() {
    let dir = folder(host(), std::process::id(), 1.0);
    assert_eq!(read_status(dir.path()).unwrap().state, State::Killed);
    fs::write(dir.path().join("events.jsonl"), r#"{"version":2}"#).unwrap();
    assert!(read_status(dir.path()).unwrap_err().to_string().contains("version 2"));
    assert!(matches!(read_status(&dir.path().join("none")), Err(Error::NoRun(_))));
}

#[test]
fn a_checkpoint_that_was_under_way_is_not_the_one_asked_for() {
    let mut status = Status::default();
    let saved = event::Saved { generation: 1, durable_after_s: Some(30.0), ..Default::default() };
    status.absorb(&Entry { time: Time::at(100.0), event: Event::Checkpoint(saved) });
    assert!(status.checkpoints.has_one_since(Time::at(70.0)));
    assert!(!status.checkpoints.has_one_since(Time::at(71.0)));
}

#[test]
fn a_failed_checkpoint_is_known_by_its_field_and_in_an_older_log_by_its_words() {
    let has_failed = |line: serde_json::Value| {
        let mut status = Status::default();
        status.absorb(&Entry::parse(line.to_string().as_bytes()).unwrap());
        status.checkpoints.failure.is_some()
    };
    assert!(has_failed(json!({"event": "warning", "message": "no", "checkpoint_failed": true})));
    assert!(has_failed(json!({"event": "warning", "message": "a checkpoint was not saved: no"})));
    assert!(!has_failed(json!({"event": "warning", "message": "no"})));
    assert!(!has_failed(json!({"event": "of_a_later_release", "message": 7})));
}

#[test]
fn an_outcome_is_stated_and_in_an_older_log_follows_from_the_rest() {
    let ended = |fields: &str| {
        let line = format!(r#"{{"event":"ended",{fields}}}"#);
        match Entry::parse(line.as_bytes()).unwrap().event {
            Event::Ended(ended) => (ended.outcome, ended.cause),
            other => panic!("{other:?}"),
        }
    };
    assert_eq!(ended(r#""status":0,"message":"hi","outcome":"finished""#).0, Outcome::Finished);
    assert_eq!(ended(r#""status":0,"message":"hi""#).0, Outcome::FinishedBefore);
    assert_eq!(ended(r#""status":0,"message":"hi","stopped":false"#).0, Outcome::Finished);
    assert_eq!(ended(r#""status":0,"stopped":true"#).0, Outcome::Stopped);
    assert_eq!(
        ended(r#""status":75,"message":"stopped because a; b; checkpoint 2 is saved""#),
        (Outcome::Stopped, Some("a; b".to_owned()))
    );
}

#[test]
fn the_gauge_shows_the_last_two_seconds() {
    let (mut gauge, tenths) = (CpuGauge::default(), |n: u64| Duration::from_millis(n * 100));
    let used = |n: u64| tenths(n.min(50)) + tenths(n.saturating_sub(50)) / 4;
    assert_eq!(gauge.cores(tenths(1), used(1)), None);
    (0..=80).for_each(|n| gauge.tick(tenths(n), || used(n)));
    assert_eq!(gauge.cores(tenths(80), used(80)), rt_core::Cores::new(0.25));
}
