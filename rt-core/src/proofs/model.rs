//! Real threads take turns at random steps, and every answer must be that of a model which has no
//! credit at all: plain sums, such as one lock would guard.

use std::any::Any;
use std::sync::mpsc;
use std::thread::JoinHandle;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::{notify, operator};

/// The parent of each domain: a root, two children and a grandchild.
const PARENTS: [Option<usize>; 4] = [None, Some(0), Some(0), Some(1)];
const THREADS: usize = 3;

pub(super) fn seeded(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(284);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

fn lineage(domain: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(domain), |&domain| PARENTS[domain])
}

#[derive(Clone, Default)]
struct Model {
    own: [u64; 4],
    reserved: [u64; 4],
    limit: [Option<u64>; 4],
    /// What a closure allows, which is a limit by other means.
    closure: [Option<u64>; 4],
}

impl Model {
    fn used(&self, domain: usize) -> u64 {
        let children = (0..4).filter(|&child| PARENTS[child] == Some(domain));
        self.own[domain] + children.map(|child| self.claim(child)).sum::<u64>()
    }

    fn claim(&self, domain: usize) -> u64 {
        self.used(domain).max(self.reserved[domain])
    }

    /// Makes `change`, unless it would raise any domain above a limit.
    fn attempt(&mut self, change: impl Fn(&mut Self)) -> bool {
        let mut next = self.clone();
        change(&mut next);
        let allowed = (0..4).all(|domain| {
            let mut limits = self.limit[domain].into_iter().chain(self.closure[domain]);
            limits.all(|limit| next.claim(domain) <= limit.max(self.claim(domain)))
        });
        if allowed {
            *self = next;
        }
        allowed
    }

    fn overrun(&self, domain: usize) -> bool {
        self.limit[domain].is_some_and(|limit| self.used(domain) > limit.max(self.reserved[domain]))
    }
}

#[derive(Clone, Debug)]
enum Step {
    Consume { wanted: u64, least: u64 },
    Allocate(u64),
    Reserve(u64),
    Drop(usize),
    Limit(Option<u64>),
    Exit { panic: bool },
}

fn steps() -> impl Strategy<Value = Vec<(usize, usize, Step)>> {
    let step = prop_oneof![
        8 => (1..12_u64, 1..12_u64).prop_map(|(a, b)| Step::Consume { wanted: a, least: a.min(b) }),
        4 => (1..12_u64).prop_map(Step::Allocate),
        1 => (1..12_u64).prop_map(Step::Reserve),
        10 => (0..8_usize).prop_map(Step::Drop),
        1 => limits().prop_map(Step::Limit),
        1 => any::<bool>().prop_map(|panic| Step::Exit { panic }),
    ];
    prop::collection::vec((0..THREADS, 0..4_usize, step), 1..120)
}

fn limits() -> impl Strategy<Value = Option<u64>> {
    prop::option::weighted(0.7, 0..60_u64)
}

type Job = Box<dyn FnOnce() + Send>;

struct Worker(mpsc::Sender<Job>, JoinHandle<()>);

impl Worker {
    fn start() -> Self {
        let (sender, jobs) = mpsc::channel::<Job>();
        Self(sender, std::thread::spawn(|| jobs.into_iter().for_each(|job| job())))
    }

    fn run<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> T {
        let (sender, answer) = mpsc::channel();
        self.0.send(Box::new(move || sender.send(job()).unwrap())).unwrap();
        answer.recv().unwrap()
    }

    fn end(self, panic: bool) {
        if panic {
            self.0.send(Box::new(|| std::panic::resume_unwind(Box::new(())))).unwrap();
        }
        drop(self.0);
        assert_eq!(self.1.join().is_err(), panic);
    }
}

/// Something that holds units, and what the model loses when it is dropped.
struct Holding {
    thing: Box<dyn Any + Send>,
    domain: usize,
    own: u64,
    reserved: u64,
}

struct World {
    domains: [Domain; 4],
    workers: Vec<Worker>,
    holdings: Vec<Holding>,
    model: Model,
}

static OVERRUNS: Mutex<Vec<Domain>> = Mutex::new(Vec::new());

impl World {
    fn step(&mut self, thread: usize, at: usize, step: Step) {
        let (domain, worker, model) = (self.domains[at], &self.workers[thread], &mut self.model);
        let mut hold = |thing, own, reserved| {
            self.holdings.push(Holding { thing, domain: at, own, reserved });
        };
        match step {
            Step::Consume { wanted, least } => {
                let guard = worker.run(move || match least == wanted {
                    true => domain.try_consume(wanted),
                    false => domain.request(wanted).at_least(least).consume().ok(),
                });
                let due = (least..=wanted).rev().find(|&n| model.attempt(|m| m.own[at] += n));
                assert_eq!(guard.as_ref().map(crate::Guard::amount), due);
                hold(Box::new(guard), due.unwrap_or(0), 0);
            }
            Step::Allocate(size) if domain.0.tree.resource == Some(Resource::Memory) => {
                let before = model.clone();
                model.own[at] += size;
                hold(Box::new(worker.run(move || allocate(domain, size))), size, 0);
                let told = std::mem::take(&mut *OVERRUNS.lock().unwrap());
                for above in lineage(at) {
                    let (told, over) = (told.contains(&self.domains[above]), model.overrun(above));
                    assert!(over || !told, "a false alarm");
                    assert!(told || !over || before.overrun(above), "a missed overrun");
                }
            }
            Step::Allocate(_) => {}
            Step::Reserve(amount) => {
                let reservation = worker.run(move || domain.reserve(amount).ok());
                let rise = model.claim(at) + amount - model.reserved[at];
                let granted = model.attempt(|m| m.reserved[at] += rise);
                assert_eq!(reservation.is_some(), granted);
                hold(Box::new(reservation), 0, if granted { rise } else { 0 });
            }
            Step::Drop(age) => {
                let Some(newest) = self.holdings.len().checked_sub(1) else { return };
                let Holding { thing, domain, own, reserved } =
                    self.holdings.remove(newest.saturating_sub(age / 2));
                worker.run(move || drop(thing));
                model.own[domain] -= own;
                model.reserved[domain] -= reserved;
            }
            Step::Limit(limit) => {
                model.limit[at] = limit;
                impose(domain, limit);
            }
            Step::Exit { panic } => {
                std::mem::replace(&mut self.workers[thread], Worker::start()).end(panic);
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn credit_never_changes_an_answer(
        resource in prop::sample::select(&[None, Some(Resource::Memory), Some(Resource::Threads)][..]),
        limit in prop::array::uniform4(limits()),
        closure in prop::array::uniform4(prop::option::weighted(0.15, 0..60_u64)),
        (watched, level, gap) in (0..4_usize, 0..50_u64, 0..20_u64),
        steps in steps(),
    ) {
        operator::set_overrun_hook(|overrun| OVERRUNS.lock().unwrap().push(overrun.domain));
        let top = root(resource);
        let left = child(top);
        let domains = [top, left, child(top), child(left)];
        for (at, &domain) in domains.iter().enumerate() {
            impose(domain, limit[at]);
            if let Some(most) = closure[at] {
                constrain(domain, Box::new(move |_, proposed| proposed.min(most)));
            }
        }
        let clear = level.saturating_sub(gap);
        let log = watch(domains[watched], level, clear);
        let mut events = Vec::new();
        let workers = (0..THREADS).map(|_| Worker::start()).collect();
        let model = Model { limit, closure, ..Model::default() };
        let mut world = World { domains, workers, holdings: Vec::new(), model };

        for (thread, at, step) in steps {
            world.step(thread, at, step);
            let used = [0, 1, 2, 3].map(|at| world.model.used(at));
            prop_assert_eq!(domains.map(Domain::used), used);
            match events.last() {
                Some(Event::Above) => events.extend((used[watched] <= clear).then_some(Event::Cleared)),
                _ => events.extend((used[watched] > level).then_some(Event::Above)),
            }
            notify::deliver(top.0.tree);
            prop_assert_eq!(&*log.lock().unwrap(), &events);
        }
        world.workers.into_iter().for_each(|worker| worker.end(false));
        drop(world.holdings);
        prop_assert_eq!(domains.map(Domain::used), [0; 4]);
    }
}
