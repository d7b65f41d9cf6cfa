use std::io::ErrorKind;
use std::panic::catch_unwind;
use std::sync::mpsc;

use rayon::ThreadPoolBuilder;
use rt_core::{Bindings, Domain, Refusal, Resource, operator, thread};

use crate::waits::block_on;

#[test]
fn scopes_nest_by_resource_and_unwind() {
    let [a, b, files] =
        ["bound/a", "bound/b", "files/bound"].map(|name| Domain::builder(name).build());
    let now = || (a.current(), Resource::Files.current());
    a.scope(|| {
        files.scope(|| b.scope(|| assert_eq!(now(), (b, files))));
        assert!(catch_unwind(|| b.scope(|| panic!("in a scope"))).is_err());
        assert_eq!(now(), (a, Resource::Files.root()));
        files.bind_thread();
        assert_eq!(now(), (a, files));
    });
    assert_eq!(now(), (a.parent().unwrap(), Resource::Files.root()));
}

#[test]
fn threads_inherit_are_limited_and_count_until_they_end() {
    let workers = Domain::builder("threads/inherit").limit(1).build();
    let own = Domain::builder("inherit/own").build();
    let (go, wait) = mpsc::channel::<()>();
    let work = move || {
        let refused = thread::spawn(|| ()).unwrap_err();
        assert_eq!(refused.kind(), ErrorKind::QuotaExceeded);
        assert_eq!(refused.downcast::<Refusal>().unwrap().refused_by(), workers);
        assert!(operator::unaccounted(|| thread::spawn(|| ())).is_ok());
        assert_eq!(own.current(), own);
        wait.recv().unwrap();
    };
    let worker = own.scope(|| workers.scope(|| thread::spawn(work))).unwrap();
    assert_eq!(workers.used(), 1);
    go.send(()).unwrap();
    worker.join().unwrap();
    std::thread::scope(|scope| {
        let spawn = || thread::Builder::new().spawn_scoped(scope, || panic!("in a thread"));
        assert!(workers.scope(spawn).unwrap().join().is_err());
    });
    assert!(workers.scope(|| thread::Builder::new().stack_size(1 << 60).spawn(|| ())).is_err());
    assert_eq!(workers.used(), 0);
}

#[test]
fn rayon_pools_are_bound_and_counted() {
    let memory = Domain::builder("memory/rayon").build();
    let hook = Bindings::current().with(memory).start_handler();
    let pool = ThreadPoolBuilder::new().num_threads(2).start_handler(hook).build().unwrap();
    assert_eq!(pool.broadcast(|_| Resource::Memory.current()), [memory; 2]);

    let threads = Domain::builder("threads/rayon").limit(3).build();
    let build = || {
        let builder = ThreadPoolBuilder::new().num_threads(2);
        builder.spawn_handler(|worker| thread::spawn(|| worker.run()).map(drop)).build()
    };
    let pool = threads.scope(build).unwrap();
    assert!(threads.scope(build).is_err());
    drop(pool);
    crate::until(|| threads.used() == 0);
}

#[test]
fn a_future_is_bound_only_while_it_is_polled() {
    let domain = Domain::builder("memory/future").build();
    let mut polls = 0;
    let inner = std::future::poll_fn(|context| {
        assert_eq!(Resource::Memory.current(), domain);
        polls += 1;
        context.waker().wake_by_ref();
        if polls < 3 { std::task::Poll::Pending } else { std::task::Poll::Ready(vec![0_u8; 64]) }
    });
    let block = block_on(Bindings::current().with(domain).wrap(inner));
    assert_eq!(
        (domain.used(), Resource::Memory.current()),
        (block.len() as u64, Resource::Memory.root())
    );
}
