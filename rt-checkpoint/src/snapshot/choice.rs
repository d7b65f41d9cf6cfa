//! Decides how the next checkpoint is taken, and says why: [`choose`]. Pure.

use std::time::Duration;

use rt_core::Bytes;

use crate::Mode;

// What is assumed until it has been measured, in nanoseconds per byte.
const COPYING_AN_ARRAY: f64 = 0.08;
const ENCODING: f64 = 0.7;
const WRITING: f64 = 1.0;
/// Forking copies the page tables of memory that is not in huge pages.
const FORKING: f64 = 0.01;
const COPY_ON_WRITE: f64 = 0.6;
/// One write splits a whole huge page, and joining it again stalls the program.
const MENDING: f64 = 0.3;

const PAGES_IN_A_HUGE_ONE: f64 = 512.0;
const SHORTEST_FORK: Duration = Duration::from_micros(500);
/// A fork has risks that the other ways have not, so it must win clearly, and by enough to matter.
const FORK_MUST_SAVE: f64 = 0.2;
const NEGLIGIBLE: Duration = Duration::from_millis(2);
/// The rest is for the program to grow into while its child lives.
const ALLOCATION_SHARE: f64 = 0.9;
/// The child's own buffers.
const CHILD: Bytes = Bytes::mib(16);

/// The encoded size of a checkpoint.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Size {
    pub(crate) arrays: Bytes,
    pub(crate) body: Bytes,
}

impl Size {
    pub(crate) fn total(self) -> Bytes {
        self.arrays + self.body
    }
}

/// What earlier checkpoints of this process showed.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct History {
    pub(crate) size: Option<Size>,
    /// What the program rewrites in the time that a checkpoint takes to write.
    pub(crate) rewritten: Option<Bytes>,
    /// How much of the arrays lay in chunks that changed between the last two checkpoints. It is far
    /// more than `rewritten` when the writes are scattered.
    pub(crate) spread: Option<Bytes>,
    /// Nanoseconds per byte of state, or for `copy_on_write` per byte rewritten.
    copy: Option<f64>,
    serial: Option<f64>,
    copy_on_write: Option<f64>,
    fork_pause: Option<Duration>,
    pub(crate) child_failed: bool,
}

impl History {
    pub(crate) fn learn_pause(&mut self, mode: Mode, size: Size, pause: Duration) {
        self.size = Some(size);
        let per_byte = Some(pause.as_nanos() as f64 / size.total().get().max(1) as f64);
        match mode {
            Mode::Fork => self.fork_pause = Some(pause),
            Mode::Copy => self.copy = per_byte,
            Mode::Serial | Mode::Auto => self.serial = per_byte,
        }
    }

    /// Learns from the kernel time that the program spent while a child lived.
    pub(crate) fn learn_faults(&mut self, copied: Bytes, time: Duration) {
        // Kernel time comes in ticks and has other causes too, so small samples say nothing.
        if copied >= Bytes::mib(16) {
            let per_byte = time.as_nanos() as f64 / copied.get() as f64;
            self.copy_on_write = Some(per_byte.clamp(COPY_ON_WRITE / 3.0, COPY_ON_WRITE * 10.0));
        }
    }
}

/// Why a forked child might hang, or do harm.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Hazard {
    ForeignAllocator,
    /// A network card writes to memory that was registered with it, and knows nothing of copy-on-write.
    Mpi,
    BusyThread(String),
    /// A child would see the program's later writes. This alone stands against a fork that the user has asked for.
    SharedMemory,
}

#[derive(Clone, Debug)]
pub(crate) struct Conditions {
    /// The memory that a snapshot may take.
    pub(crate) room: Bytes,
    pub(crate) resident: Bytes,
    pub(crate) hazard: Option<Hazard>,
    /// What Slurm allows. It may add up the resident sizes of the job and its child, which share most of it.
    pub(crate) allocated: Option<Bytes>,
    /// Whether the job fails if any of its processes is killed for want of memory.
    pub(crate) fails_as_one: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Choice {
    pub(crate) mode: Mode,
    pub(crate) why: String,
}

pub(crate) fn choose(wanted: Mode, history: &History, now: &Conditions) -> Choice {
    let choice = |mode: Mode, why: String| Choice { mode, why };
    let lacks = |way: &str, need: Bytes| {
        (need > now.room)
            .then(|| format!("{way} may need {need} of memory, and {} is spare", now.room))
    };
    // A copy of unknown size is tried, and given up when it outgrows the room.
    let no_copy = lacks("a copy", history.size.map_or(Bytes::new(1), Size::total));
    let rewritten = history.rewritten.filter(|_| !now.fails_as_one);
    let may_diverge = rewritten.map_or(now.resident, |bytes| now.resident.min(bytes + bytes));
    let counted = now.resident + now.resident + CHILD;
    let over = now.allocated.filter(|allocated| counted > allocated.scale(ALLOCATION_SHARE));
    let is_shared = now.hazard == Some(Hazard::SharedMemory);
    let no_fork = is_shared
        .then(|| "a fork would not copy the shared memory in which a region lies".to_owned())
        .or(over.map(|allocated| {
            format!("Slurm may count a fork as {counted}, and has allocated {allocated}")
        }))
        .or_else(|| lacks("a fork", may_diverge + now.resident.scale(1.0 / 256.0) + CHILD));
    let as_set = |obstacle: Option<String>| match obstacle {
        Some(why) => choice(Mode::Serial, why),
        None => choice(wanted, "it is the mode that was set".to_owned()),
    };
    match wanted {
        Mode::Serial => return as_set(None),
        Mode::Copy => return as_set(no_copy),
        Mode::Fork => return as_set(no_fork),
        Mode::Auto => {}
    }

    let (plain, lack) = match no_copy {
        None => (Mode::Copy, String::new()),
        Some(lack) => (Mode::Serial, format!("{lack}; ")),
    };
    let Some(size) = history.size else {
        return choice(plain, format!("{lack}nothing has been measured yet"));
    };
    let plain_cost = match (plain, history.copy, history.serial) {
        (Mode::Copy, Some(rate), _) | (Mode::Serial, _, Some(rate)) => time_for(size.total(), rate),
        (Mode::Copy, ..) => time_for(size.arrays, COPYING_AN_ARRAY) + time_for(size.body, ENCODING),
        _ => time_for(size.total(), WRITING) + time_for(size.body, ENCODING),
    };
    let plain_why = format!("{lack}{plain} costs about {plain_cost:.1?}");
    let Some(rewritten) = history.rewritten.filter(|_| plain_cost > NEGLIGIBLE) else {
        return choice(plain, plain_why);
    };
    let split = history.spread.unwrap_or(size.arrays).min(rewritten.scale(PAGES_IN_A_HUGE_ONE));
    let small_pages = now.resident.saturating_sub(size.arrays);
    let fork_cost = history.fork_pause.unwrap_or(SHORTEST_FORK + time_for(small_pages, FORKING))
        + time_for(rewritten, history.copy_on_write.unwrap_or(COPY_ON_WRITE))
        + time_for(split, MENDING);
    let costs = format!(
        "{plain_why} and fork about {fork_cost:.1?}, as {rewritten} is rewritten during a save, \
         within {split} of huge pages"
    );
    if fork_cost > plain_cost.mul_f64(1.0 - FORK_MUST_SAVE) {
        return choice(plain, costs);
    }
    let obstacle = match &now.hazard {
        _ if history.child_failed => Some("an earlier forked child failed".to_owned()),
        Some(Hazard::ForeignAllocator) => {
            Some("a child could hang in a foreign allocator".to_owned())
        }
        Some(Hazard::Mpi) => Some("a fork is not safe under MPI".to_owned()),
        Some(Hazard::BusyThread(name)) => {
            Some(format!("the thread {name:?} is busy, and may hold a lock that a child needs"))
        }
        Some(Hazard::SharedMemory) | None => no_fork,
    };
    match obstacle {
        Some(obstacle) => choice(plain, format!("{costs}, but {obstacle}")),
        None => choice(Mode::Fork, costs),
    }
}

fn time_for(bytes: Bytes, nanoseconds_per_byte: f64) -> Duration {
    Duration::from_nanos((bytes.get() as f64 * nanoseconds_per_byte) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    const GIB: Bytes = Bytes::mib(1024);
    const ARRAY: Size = Size { arrays: GIB, body: Bytes::ZERO };

    fn after_a_copy(size: Size, milliseconds: u64, rewritten: Bytes) -> History {
        let mut history = History {
            rewritten: Some(rewritten),
            spread: Some(rewritten.min(size.arrays)),
            ..History::default()
        };
        history.learn_pause(Mode::Copy, size, Duration::from_millis(milliseconds));
        history
    }

    fn with_room(mib: u64) -> Conditions {
        Conditions {
            room: Bytes::mib(mib),
            resident: GIB,
            hazard: None,
            allocated: None,
            fails_as_one: false,
        }
    }

    fn auto(history: &History, now: &Conditions) -> Mode {
        choose(Mode::Auto, history, now).mode
    }

    #[test]
    fn dense_writes_are_copied_and_sparse_ones_forked() {
        assert_eq!(auto(&History::default(), &with_room(4096)), Mode::Copy);
        assert_eq!(auto(&after_a_copy(ARRAY, 80, GIB), &with_room(4096)), Mode::Copy);
        assert_eq!(auto(&after_a_copy(ARRAY, 80, Bytes::mib(50)), &with_room(4096)), Mode::Fork);
    }

    #[test]
    fn sparse_writes_that_may_split_every_huge_page_are_copied() {
        for spread in [None, Some(GIB)] {
            let scattered = History { spread, ..after_a_copy(ARRAY, 80, Bytes::mib(50)) };
            assert_eq!(auto(&scattered, &with_room(4096)), Mode::Copy);
        }
    }

    #[test]
    fn a_state_that_is_slow_to_encode_is_forked_even_when_all_of_it_changes() {
        let map = Size { arrays: Bytes::ZERO, body: GIB };
        assert_eq!(auto(&after_a_copy(map, 1500, GIB), &with_room(4096)), Mode::Fork);
    }

    #[test]
    fn faults_that_proved_dear_end_the_forking() {
        let mut history = after_a_copy(ARRAY, 80, Bytes::mib(50));
        history.learn_faults(Bytes::mib(50), Duration::from_millis(150));
        assert_eq!(auto(&history, &with_room(4096)), Mode::Copy);
    }

    #[test]
    fn no_mode_takes_more_memory_than_is_spare() {
        let dense = after_a_copy(ARRAY, 80, GIB);
        for wanted in [Mode::Auto, Mode::Copy, Mode::Fork] {
            let choice = choose(wanted, &dense, &with_room(512));
            assert_eq!(choice.mode, Mode::Serial);
            assert!(choice.why.contains("512 MiB is spare"), "{}", choice.why);
        }
        assert_eq!(auto(&after_a_copy(ARRAY, 80, Bytes::mib(200)), &with_room(512)), Mode::Fork);
        assert_eq!(choose(Mode::Fork, &History::default(), &with_room(512)).mode, Mode::Serial);
    }

    #[test]
    fn no_fork_is_risked_where_it_could_get_the_job_killed() {
        let sparse = after_a_copy(ARRAY, 80, Bytes::mib(10));
        let under_slurm = |mib| Conditions { allocated: Some(Bytes::mib(mib)), ..with_room(4096) };
        let as_one = |mib| Conditions { fails_as_one: true, ..with_room(mib) };
        for wanted in [Mode::Auto, Mode::Fork] {
            let forks = |now: Conditions| choose(wanted, &sparse, &now).mode == Mode::Fork;
            assert_eq!([under_slurm(2100), under_slurm(2400)].map(forks), [false, true]);
            assert_eq!([as_one(512), with_room(512), as_one(1100)].map(forks), [false, true, true]);
        }
    }

    #[test]
    fn auto_is_wary_where_a_child_could_hang_and_a_set_mode_is_obeyed() {
        let sparse = after_a_copy(ARRAY, 80, Bytes::mib(10));
        for hazard in
            [Hazard::ForeignAllocator, Hazard::Mpi, Hazard::BusyThread("rayon".to_owned())]
        {
            let now = Conditions { hazard: Some(hazard), ..with_room(4096) };
            assert_eq!(auto(&sparse, &now), Mode::Copy);
            assert_eq!(choose(Mode::Fork, &sparse, &now).mode, Mode::Fork);
        }
        assert_eq!(auto(&History { child_failed: true, ..sparse }, &with_room(4096)), Mode::Copy);
    }
}
