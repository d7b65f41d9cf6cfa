//! States that would not come back as they are, and show it at their first safe point.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, RwLock};
use std::thread;

use rt_checkpoint::Mode;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::tempdir;

use crate::support::{MODES, Run};

/// Why the first safe point refuses the state, if it does.
fn refusal<T: Serialize + DeserializeOwned>(state: T) -> Option<String> {
    let dir = tempdir().unwrap();
    let run = Run::start(&dir, Mode::Copy);
    let (state, mut saver) = run.resume("main", || state).unwrap();
    if saver.safepoint(&state).is_ok() {
        saver.checkpoint(&state).unwrap();
    }
    run.stopped().map(|stopped| stopped.unwrap_err().to_string())
}

#[derive(Default, Serialize, Deserialize)]
struct Node {
    visits: Cell<u32>,
}

#[test]
fn two_pointers_to_one_mutable_value_are_refused_by_field() {
    #[derive(Serialize, Deserialize)]
    struct State<P> {
        all: P,
        chains: Vec<Option<P>>,
    }
    fn twice<P: Clone + Serialize + DeserializeOwned>(pointer: P) -> bool {
        let refusal = refusal(State { all: pointer.clone(), chains: vec![None, Some(pointer)] });
        refusal.inspect(|it| assert!(it.contains("`chains[1]`: it shares"), "{it}")).is_some()
    }
    assert!(twice(Arc::new(Mutex::new(1))) && twice(Arc::new(RwLock::new(vec![1]))));
    assert!(twice(Rc::new(RefCell::new(1))) && twice(Arc::new(AtomicU64::new(1))));
    assert!(twice(Rc::new(Node::default())) && twice(Arc::<[AtomicU64]>::from([1.into()])));
    assert!(!twice(Arc::new(vec![1.0])) && !twice(Rc::<str>::from("name")));

    let node = Rc::new(Node::default());
    assert!(refusal(vec![Rc::clone(&node); 2]).is_some());
    assert!(refusal(HashMap::from([(1, Rc::clone(&node)), (2, Rc::clone(&node))])).is_some());
    assert_eq!(refusal(vec![Rc::clone(&node), Rc::default()]), None);
}

#[test]
fn sharing_that_begins_later_fails_the_checkpoint() {
    for mode in MODES {
        let dir = tempdir().unwrap();
        let run = Run::start(&dir, mode);
        let (mut nodes, mut saver) = run.resume("main", Vec::<Rc<Node>>::new).unwrap();
        saver.safepoint(&nodes).unwrap();
        nodes.resize(2, Rc::default());
        assert!(saver.checkpoint(&nodes).unwrap_err().to_string().contains("`[1]`: it shares"));
    }
}

#[test]
fn the_states_of_two_threads_may_not_share_one() {
    let dir = tempdir().unwrap();
    let (run, sum) = (Run::start(&dir, Mode::Copy), Arc::new(Mutex::new(0)));
    let pass = |name| {
        let (state, mut saver) = run.resume(name, || Arc::clone(&sum)).unwrap();
        saver.safepoint(&state).map(|()| saver)
    };
    let _first = pass("a").unwrap();
    thread::scope(|scope| scope.spawn(|| pass("b").unwrap_err()).join().unwrap());
    assert!(run.stopped().unwrap().unwrap_err().to_string().contains(r#""a" and "b" share"#));
}

#[test]
fn the_trial_at_the_first_safe_point_takes_no_lock() {
    let dir = tempdir().unwrap();
    let run = Run::start(&dir, Mode::Copy);
    let (state, mut saver) = run.resume("main", || (1, Arc::new(Mutex::new(0)))).unwrap();
    let _held = state.1.lock().unwrap();
    saver.safepoint(&state).unwrap();
}

#[test]
fn a_state_that_would_come_back_changed_is_refused_at_its_first_safe_point() {
    #[derive(Serialize, Deserialize)]
    #[serde(untagged)]
    enum Either {
        Float(f64),
        Whole(u32),
    }
    assert!(refusal((0, Either::Whole(1))).unwrap().contains("`[1]`: would not come back"));
    assert_eq!(refusal((0, Either::Float(1.0))), None);
}
