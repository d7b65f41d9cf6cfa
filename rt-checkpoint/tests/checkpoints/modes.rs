//! The ways of saving, the triggers, and stops.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::rc::Rc;
use std::time::Duration;

use rt_checkpoint::{Array, Error, Every, Mode, Reason, inspect};
use rt_core::{Bytes, Fraction};
use serde::{Deserialize, Serialize};
use tempfile::tempdir;

use crate::support::{MODES, Run, config, saved, until};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct State {
    step: u64,
    grid: Array<u32>,
    small: Array<f64>,
    text: String,
    index: HashMap<u32, Option<Option<i128>>>,
    /// A state need be neither `Send` nor `Sync`.
    #[serde(skip)]
    local: Rc<()>,
}

fn state() -> State {
    State {
        step: 1,
        grid: Array::from_fn(700_001, |index| index as u32),
        small: vec![0.5, -0.0].into(),
        text: "0123456789".repeat(250_000),
        index: [(1, Some(None)), (2, Some(Some(-1 << 100)))].into(),
        local: Rc::new(()),
    }
}

#[test]
fn every_mode_saves_the_state_of_the_safe_point_and_not_what_came_after() {
    for (mode, compress) in MODES.into_iter().flat_map(|mode| [(mode, false), (mode, true)]) {
        let (dir, mut config) = (tempdir().unwrap(), config(mode));
        config.compress = compress;
        let run = Run::with(&dir, config);
        let (mut live, mut saver) = run.resume("main", state).unwrap();
        // The second copy goes into the buffers of the first.
        saver.checkpoint(&live).unwrap();
        live.grid[5] = 0;
        let expected = live.clone();
        run.alarm().checkpoint(Reason::Signal);
        saver.safepoint(&live).unwrap();
        live.grid.fill(0);
        live.text.clear();
        until(|| run.saves().len() == 2);
        let save = run.last_save();
        assert_eq!((save.mode, save.reason, save.generation), (mode, Reason::Signal, 2));
        assert_eq!(save.written < save.size.scale(0.6), compress, "{save:?}");
        drop((saver, run));

        assert!(Run::start(&dir, mode).resume::<State>("main", saved).unwrap().0 == expected);
    }
}

#[test]
fn a_snapshot_that_memory_cannot_hold_is_written_serially() {
    for mode in [Mode::Auto, Mode::Copy, Mode::Fork] {
        let dir = tempdir().unwrap();
        let run = Run::start(&dir, mode);
        *run.host.headroom.lock().unwrap() = Some(Bytes::mib(2));
        let (state, mut saver) = run.resume("main", || Array::<u8>::zeroed(8 << 20)).unwrap();
        // The survey from before the limit may still say that a fork fits, and then it is watched.
        until(|| saver.checkpoint(&state).is_ok() && run.last_save().mode == Mode::Serial);
        assert!(run.last_save().why.contains("spare"), "{}", run.last_save().why);
        assert!(run.warnings("saving serially") >= 1);
        assert_eq!(run.overhead(), Bytes::ZERO);
    }
}

#[test]
fn the_buffers_of_a_copy_are_counted_and_given_up_on_request() {
    let dir = tempdir().unwrap();
    let run = Run::start(&dir, Mode::Copy);
    let (state, mut saver) = run.resume("main", || Array::<u8>::zeroed(8 << 20)).unwrap();
    saver.checkpoint(&state).unwrap();
    assert!((Bytes::mib(8)..Bytes::mib(9)).contains(&run.overhead()));
    run.release_memory();
    assert_eq!(run.overhead(), Bytes::ZERO);
    saver.checkpoint(&state).unwrap();
    assert_eq!(run.last_save().mode, Mode::Copy);
}

#[test]
fn a_stop_supersedes_a_save_in_flight_and_is_durable_before_the_program_unwinds() {
    for mode in MODES {
        let dir = tempdir().unwrap();
        let run = Run::start(&dir, mode);
        let (mut live, mut saver) = run.resume("main", state).unwrap();
        run.alarm().checkpoint(Reason::Time);
        saver.safepoint(&live).unwrap();
        live.step = 2;
        assert!(run.stopped().is_none());
        run.alarm().stop(Reason::Signal);
        saver.safepoint(&live).unwrap_err();

        let newest = inspect::verify(dir.path()).unwrap().pop().unwrap();
        assert_eq!((newest.number, newest.damage), (run.stopped().unwrap().unwrap(), None));
        assert_eq!((run.last_save().mode, run.warnings("serially")), (Mode::Serial, 0));
        assert!(matches!(saver.checkpoint(&live), Err(Error::Stopped(_))));
        drop((saver, run));
        assert_eq!(Run::start(&dir, mode).resume::<State>("main", saved).unwrap().0.step, 2);
    }
}

#[test]
fn time_and_the_auto_interval_trigger_checkpoints_of_which_some_are_kept() {
    for every in [Every::Time(Duration::from_millis(5)), Every::Auto(Duration::from_millis(50))] {
        let (dir, mut config) = (tempdir().unwrap(), config(Mode::Auto));
        (config.every, config.keep) = (every, NonZeroUsize::new(3).unwrap());
        let run = Run::with(&dir, config);
        let (state, mut saver) = run.resume("main", || 7_u8).unwrap();
        until(|| saver.safepoint(&state).is_ok() && run.saves().len() >= 5);
        assert_eq!(run.last_save().reason, Reason::Time);
        drop(run);
        assert_eq!(inspect::verify(dir.path()).unwrap().len(), 3);
    }
}

#[test]
fn a_share_of_the_work_triggers_a_checkpoint() {
    let (dir, mut config) = (tempdir().unwrap(), config(Mode::Auto));
    config.every = Every::Work(Fraction::clamped(0.25));
    let run = Run::with(&dir, config);
    let (state, mut saver) = run.resume("main", || 7_u8).unwrap();
    let mut shares = [0.1, 0.3, 0.3].into_iter().cycle();
    until(|| {
        *run.host.done.lock().unwrap() = shares.next().and_then(Fraction::new);
        saver.safepoint(&state).is_ok() && !run.saves().is_empty()
    });
    assert_eq!(run.last_save().reason, Reason::Work);
}

#[test]
fn a_value_that_would_come_back_changed_is_refused_and_the_older_checkpoint_stays() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Number {
        Small(u32),
        Large(u64),
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Ambiguous {
        count: Number,
        ballast: Array<u8>,
    }

    for mode in MODES {
        let dir = tempdir().unwrap();
        let run = Run::start(&dir, mode);
        let init = || Ambiguous { count: Number::Small(1), ballast: Array::zeroed(2 << 20) };
        let (mut state, mut saver) = run.resume("main", init).unwrap();
        saver.checkpoint(&state).unwrap();
        state.count = Number::Large(2);
        let error = saver.checkpoint(&state).unwrap_err().to_string();
        assert!(error.contains("count") && error.contains("would not come back"), "{error}");
        run.alarm().stop(Reason::Call);
        saver.safepoint(&state).unwrap_err();
        assert!(run.stopped().unwrap().is_err());
        drop((saver, run));
        assert!(Run::start(&dir, mode).resume::<Ambiguous>("main", saved).unwrap().0 == init());
    }
}

#[test]
fn a_type_that_checks_its_array_when_it_is_read_is_not_refused() {
    #[derive(Deserialize)]
    #[serde(try_from = "Array<u8>")]
    struct Ones(Array<u8>);
    impl TryFrom<Array<u8>> for Ones {
        type Error = &'static str;
        fn try_from(array: Array<u8>) -> Result<Self, Self::Error> {
            if array[0] == 1 { Ok(Self(array)) } else { Err("it starts with a one") }
        }
    }
    #[derive(Serialize, Deserialize)]
    struct Holder(#[serde(serialize_with = "bare")] Ones);
    fn bare<S: serde::Serializer>(ones: &Ones, serializer: S) -> Result<S::Ok, S::Error> {
        ones.0.serialize(serializer)
    }

    let dir = tempdir().unwrap();
    let run = Run::start(&dir, Mode::Copy);
    let (state, mut saver) = run.resume("main", || Holder(Ones(vec![1; 2 << 20].into()))).unwrap();
    assert_eq!(saver.checkpoint(&state).unwrap(), 1);
}
