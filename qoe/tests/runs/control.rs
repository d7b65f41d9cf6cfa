//! A program's control socket, as a supervisor uses it.

use std::process::ExitCode;
use std::time::Duration;

use nix::sys::signal::Signal;
use rt_control::{Allocation, Client, Error, Request, State, Status};
use rt_core::{Bytes, Cores};

use crate::rig::subject::{next_order, work, worker};
use crate::rig::{Lab, cases, eventually, skip};

const PATIENCE: Duration = Duration::from_secs(60);

fn connect(lab: &Lab) -> Client {
    eventually(|| Client::of_folder(&lab.path("run")).unwrap()).unwrap()
}

fn set(client: &mut Client, settings: &str) -> Result<Status, Error> {
    let settings = settings.split(' ').map(str::to_owned).collect();
    client.ask(&Request::Set { job: None, settings }, PATIENCE)
}

fn until(client: &mut Client, holds: impl Fn(&Status) -> bool) -> Status {
    eventually(|| Some(client.ask(&Request::Status, PATIENCE).unwrap()).filter(&holds)).unwrap()
}

fn with_licences() -> ExitCode {
    qoe::run(|rt| {
        let licences = qoe::Domain::builder("licences").limit(8).build();
        work(rt, |_, number, _| Ok(licences.consume(number).is_ok().to_string()))
    })
}

fn with_two_heaps() -> ExitCode {
    qoe::run(|rt| {
        let _heaps =
            ["a", "b"].map(|name| rt.cache::<u64, u64>(name, |_, _| qoe::heap::Bytes::new(16)));
        work(rt, |_, _, _| unreachable!())
    })
}

fn without_a_saver() -> ExitCode {
    qoe::run(|_| {
        next_order();
        Ok(())
    })
}

/// Its child has its descriptors, and outlives it.
#[allow(unsafe_code)]
fn forking() -> ExitCode {
    qoe::run(|rt| {
        // SAFETY: the child only reads a descriptor and exits, which is async-signal-safe.
        unsafe {
            if libc::fork() == 0 {
                libc::poll(&mut libc::pollfd { fd: 0, events: 0, revents: 0 }, 1, 60_000);
                libc::_exit(0);
            }
        }
        work(rt, |_, _, _| unreachable!())
    })
}

/// Calls the socket that it is told of as the user `nobody`, past the client's own check.
fn stranger() -> ExitCode {
    use std::io::{Read, Write};
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net::{SocketAddr, UnixStream};

    let name = next_order().unwrap();
    let address = rt_control::listening().unwrap().into_iter().find(|it| it.to_string() == name);
    nix::unistd::setuid(65_534.into()).unwrap();
    assert!(matches!(Client::connect(&address.unwrap()), Err(Error::Foreign { user: 0 })));
    let mut stream =
        UnixStream::connect_addr(&SocketAddr::from_abstract_name(name).unwrap()).unwrap();
    _ = stream.write_all(b"{\"version\":1,\"request\":\"stop\"}\n");
    assert_eq!(stream.read(&mut [0]).unwrap_or(0), 0);
    ExitCode::SUCCESS
}

fn another_user_gets_no_answer() {
    if !nix::unistd::geteuid().is_root() {
        return skip("only root can act as another user");
    }
    let lab = Lab::new();
    let _run = lab.subject(worker).working();
    let mut client = connect(&lab);
    let all = rt_control::listening().unwrap();
    let address = all.iter().find(|address| Some(address.process) == client.process()).unwrap();
    let mut other = lab.subject(stranger).start();
    other.tell(&address.to_string());
    other.wait().exited(0);
    assert_eq!(client.ask(&Request::Status, PATIENCE).unwrap().state, State::Running);
}

fn a_set_limit_holds_until_the_file_changes_that_limit() {
    let lab = Lab::with_policy("domains: { licences: { limit: 4 } }");
    let mut run = lab.subject(with_licences).working();
    let mut client = connect(&lab);
    assert_eq!(
        set(&mut client, "licences=20").unwrap().usage.domains[0].limit,
        Some(8),
        "the code's"
    );
    assert_eq!([run.ask("take 8"), run.ask("take 9")], ["true", "false"]);
    for bad in ["licences=2 seats=1", "licences=2 heap=1G", "licences=2 cpu=2"] {
        assert!(matches!(set(&mut client, bad), Err(Error::Refused(_))), "{bad}");
    }
    lab.set_policy("{ domains: { licences: { limit: 4 } }, checkpoint: { keep: 3 } }");
    run.event("policy_reloaded", 1);
    assert_eq!(run.ask("take 8"), "true");
    lab.set_policy("domains: { licences: { limit: 5 } }");
    run.event("policy_reloaded", 2);
    assert_eq!([run.ask("take 5"), run.ask("take 6")], ["true", "false"]);
    assert_eq!(lab.events("set").len(), 1);
}

fn an_allotment_caps_the_job_and_outlasts_its_supervisor() {
    let lab = Lab::new();
    let run = lab.subject(with_two_heaps).working();
    let mut client = connect(&lab);
    let allocation = Allocation::new(Cores::new(0.5), Some(Bytes::mib(1024)), Some(Bytes::mib(1)));
    let why = Some("another job gains more".to_owned());
    client
        .ask(&Request::Allot { allocation, supervisor: None, why: why.clone() }, PATIENCE)
        .unwrap();
    let mut client = connect(&lab);
    let status = set(&mut client, "cpu=90% memory=512M").unwrap();
    assert_eq!(
        (status.usage.cpu_limit_cores, status.usage.memory_limit_bytes),
        (Some(0.5), Some(512 << 20))
    );
    assert_eq!((status.usage.heap_max_bytes, status.allocation), (Some(1 << 20), Some(allocation)));
    assert_eq!(lab.events("allotted")[0]["reason"].as_str(), why.as_deref());

    let allocation = Allocation::new(Cores::new(0.0), None, None);
    assert!(client.ask(&Request::Allot { allocation, supervisor: None, why }, PATIENCE).is_err());
    set(&mut client, "memory=1K").unwrap();
    run.wait().exited(75).said("over its limit of 1 KiB");
}

fn our_sockets_do_not_count_against_the_program() {
    let lab = Lab::with_policy("resources: { sockets: { limit: 0 } }");
    let mut run = lab.subject(worker).working();
    let mut clients = Vec::from_iter((0..4).map(|_| connect(&lab)));
    let start = until(&mut clients[0], |_| true).elapsed_s.unwrap();
    until(&mut clients[1], |status| status.elapsed_s > Some(start + 0.8));
    run.ask("step");
    run.finish().exited(0);
}

fn a_stop_without_a_saver_is_a_sigterm() {
    let lab = Lab::new();
    let run = lab.subject(without_a_saver).start();
    let mut client = connect(&lab);
    assert!(client.ask(&Request::Checkpoint { job: None }, PATIENCE).is_err());
    client.ask(&Request::Stop { job: None, why: None }, PATIENCE).unwrap();
    run.wait().died_of(Signal::SIGTERM).said("has no saver");
}

fn a_child_that_holds_the_socket_is_not_taken_for_the_job() {
    let lab = Lab::new();
    let run = lab.subject(forking).working();
    let process = connect(&lab).process().unwrap();
    run.signal(Signal::SIGKILL);
    let dir = lab.path("run");
    eventually(|| matches!(Client::of_folder(&dir), Ok(None)).then_some(())).unwrap();
    assert!(rt_control::listening().unwrap().iter().any(|address| address.process == process));
    eventually(|| (rt_control::read_status(&dir).unwrap().state == State::Killed).then_some(()))
        .unwrap();
}

cases! {
    subjects: [with_licences, with_two_heaps, without_a_saver, forking, stranger],
    tests: [
        another_user_gets_no_answer,
        a_set_limit_holds_until_the_file_changes_that_limit,
        an_allotment_caps_the_job_and_outlasts_its_supervisor,
        our_sockets_do_not_count_against_the_program,
        a_stop_without_a_saver_is_a_sigterm,
        a_child_that_holds_the_socket_is_not_taken_for_the_job,
    ],
}
