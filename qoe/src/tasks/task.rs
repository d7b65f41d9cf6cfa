//! A named function, and the call that makes it known: [`Task`], [`serve`].

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::function::{Function, register, served};
use super::worker;
use crate::environment;

/// A function from a shared context `C` and an input `I` to a result `R`, with the name by which
/// workers and checkpoints know it.
pub struct Task<C, I, R> {
    function: Arc<Function>,
    types: PhantomData<fn(&C, I) -> R>,
}

impl<C, I, R> Task<C, I, R>
where
    C: DeserializeOwned + Send + Sync + 'static,
    I: DeserializeOwned + 'static,
    R: Serialize + 'static,
{
    /// Names `function`. It may be run more than once for an input, and on any node.
    pub fn new(name: &'static str, function: fn(&C, I) -> R) -> Self {
        Self { function: Arc::new(Function::new(name, function)), types: PhantomData }
    }
}

impl<C, I, R> Task<C, I, R> {
    pub(super) fn name(&self) -> &'static str {
        self.function.name
    }

    pub(super) fn is_served(&self) -> bool {
        served(self.name()).is_some_and(|served| Arc::ptr_eq(&served, &self.function))
    }
}

impl<C, I, R> std::fmt::Debug for Task<C, I, R> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Task").field(&self.name()).finish()
    }
}

/// A [`Task`] of any types.
#[expect(private_bounds, reason = "only `Task` can be one")]
pub trait AnyTask: Erased {}

trait Erased {
    fn function(&self) -> &Arc<Function>;
}

impl<C, I, R> AnyTask for Task<C, I, R> {}

impl<C, I, R> Erased for Task<C, I, R> {
    fn function(&self) -> &Arc<Function> {
        &self.function
    }
}

/// Makes all of the program's tasks known. Call it first in `main`, before the arguments are read.
///
/// A worker is this same program. There the call runs tasks until the master is gone, and never
/// returns. Anywhere else it returns at once.
///
/// # Panics
/// If two tasks have the same name.
pub fn serve(tasks: &[&dyn AnyTask]) {
    let mut named = BTreeMap::new();
    for function in tasks.iter().map(|task| task.function()) {
        let is_new = named.insert(function.name, Arc::clone(function)).is_none();
        assert!(is_new, "two tasks are named {:?}; give each its own name", function.name);
    }
    register(named);
    if environment::is_task_worker() {
        worker::work();
    }
}
