use std::io::{ErrorKind, Read, Write};
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use rt_core::fs::File;
use rt_core::net::{TcpListener, TcpStream, UdpSocket};
use rt_core::{Bindings, Cause, Domain, Pool, Rate, cpu};

fn limited(name: &str, limit: u64) -> Domain {
    Domain::builder(name).limit(limit).build()
}

#[test]
fn a_refused_file_is_left_untouched_and_a_failed_open_costs_nothing() {
    let (folder, files) = (tempfile::tempdir().unwrap(), limited("files/one", 1));
    let path = folder.path().join("results");
    files.bind_thread();
    assert_eq!(File::open(&path).unwrap_err().kind(), ErrorKind::NotFound);
    let mut file = File::create(&path).unwrap();
    file.write_all(b"precious").unwrap();
    assert_eq!(File::create(&path).unwrap_err().kind(), ErrorKind::QuotaExceeded);
    drop(file);
    assert_eq!((std::fs::read(&path).unwrap(), files.used()), (b"precious".into(), 0));
}

#[test]
fn disk_quotas_hold_to_the_byte() {
    let (written, read) = (limited("disk_write/quota", 10), limited("disk_read/quota", 10));
    Bindings::current().with(written).with(read).bind_thread();
    let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    assert!(File::open(&path).unwrap().write(b"read only").is_err());
    let refused = File::create(&path).unwrap().write_all(b"0123456789abc").unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::QuotaExceeded);
    let (mut file, mut text) = (File::open(&path).unwrap(), String::new());
    file.read_to_string(&mut text).unwrap();
    assert_eq!((&text[..], written.used(), read.used()), ("0123456789", 10, 10));
    assert_eq!(file.read_at(&mut [0], 9).unwrap_err().kind(), ErrorKind::QuotaExceeded);
}

#[test]
fn a_rate_slows_a_write_that_is_larger_than_its_burst() {
    let domain =
        Domain::builder("disk_write/slow").rate(Rate::per_second(1_000_000).burst(8000)).build();
    let (mut file, start) = (domain.scope(|| File::create("/dev/null")).unwrap(), Instant::now());
    let (mut left, mut calls) = (58_000, 0);
    while left > 0 {
        left -= file.write(&vec![0; left]).unwrap();
        calls += 1;
    }
    assert!(start.elapsed() >= Duration::from_millis(50));
    assert!(calls <= 58, "{calls} writes are too many small ones");
}

#[test]
fn sockets_and_their_bytes_are_limited() {
    let (sockets, read) = (limited("sockets/tcp", 3), limited("net_read/tcp", 4));
    Bindings::current().with(sockets).with(read).with(limited("net_write/tcp", 6)).bind_thread();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.get_ref().local_addr().unwrap();
    let mut client = TcpStream::connect(address).unwrap();
    let (mut server, _) = listener.accept().unwrap();
    assert_eq!(TcpStream::connect(address).unwrap_err().kind(), ErrorKind::QuotaExceeded);
    assert_eq!(client.write(b"abcdefgh").unwrap(), 6);
    let mut received = Vec::new();
    assert_eq!(server.read_to_end(&mut received).unwrap_err().kind(), ErrorKind::QuotaExceeded);
    assert_eq!(received, b"abcd");
    drop((listener, client, server));
    assert_eq!((sockets.used(), read.used()), (0, 4));
}

#[test]
fn a_datagram_passes_whole_or_not_at_all() {
    Bindings::current()
        .with(limited("net_write/udp", 8))
        .with(limited("net_read/udp", 5))
        .bind_thread();
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = socket.get_ref().local_addr().unwrap();
    assert_eq!(
        [b"one", b"two", b"six"].map(|word| socket.send_to(word, address).is_ok()),
        [true, true, false]
    );
    let mut buffer = [0; 100];
    assert_eq!(socket.recv_from(&mut buffer).unwrap(), (3, address));
    assert_eq!(socket.recv_from(&mut buffer).unwrap_err().kind(), ErrorKind::QuotaExceeded);
    assert_eq!(socket.get_ref().recv(&mut buffer).unwrap(), 3);
}

#[test]
fn a_pool_keeps_its_least_size_against_a_greedy_one() {
    let parent = limited("connections", 3);
    let [safe, greedy] = [("safe", 1), ("greedy", 0)]
        .map(|(name, least)| Pool::new(parent.child(name).build(), least, Vec::<u8>::new).unwrap());
    let hoard = Vec::from_iter(std::iter::from_fn(|| greedy.get().ok()));
    safe.get().unwrap().push(7);
    assert_eq!((hoard.len(), &safe.get().unwrap()[..]), (2, &[7][..]));
    drop(hoard);
    assert_eq!((safe.size(), greedy.size(), parent.used()), (1, 0, 1));
}

#[test]
fn cpu_time_runs_out_no_faster_than_its_rate() {
    let domain = Domain::builder("cpu_time/quarter")
        .limit(20_000)
        .rate(Rate::per_second(250_000).burst(1000))
        .build();
    let start = Instant::now();
    let (refusal, paid) = domain.scope(|| {
        let mut paid = 0;
        loop {
            match cpu::pace() {
                Ok(()) => paid = domain.used(),
                Err(refusal) => return (refusal, paid),
            }
        }
    });
    assert!(matches!(refusal.cause(), Cause::Limit { limit: 20_000, .. }));
    assert!(start.elapsed() >= 4 * Duration::from_micros(paid.saturating_sub(1000)));
}

#[test]
fn a_threads_cpu_time_is_charged_when_it_ends() {
    let domain = Domain::builder("cpu_time/ended").build();
    let work = move || {
        domain.bind_thread();
        (0..100_000_u64).map(std::hint::black_box).sum::<u64>()
    };
    std::thread::spawn(work).join().unwrap();
    assert!(domain.used() > 0);
}
