//! A task with its types erased, and the tasks that this process knows by name: [`Function`], [`served`].

use std::any::Any;
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use parking_lot::Mutex;
use rt_checkpoint::value;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::wire::{self, MAX_VALUE};

static SERVED: Mutex<BTreeMap<&str, Arc<Function>>> = Mutex::new(BTreeMap::new());

pub(super) fn register(functions: BTreeMap<&'static str, Arc<Function>>) {
    SERVED.lock().extend(functions);
}

pub(super) fn served(name: &str) -> Option<Arc<Function>> {
    SERVED.lock().get(name).cloned()
}

type Bind = dyn Fn(&[u8]) -> Result<Arc<dyn Runner>, String> + Send + Sync;

pub(super) struct Function {
    pub(super) name: &'static str,
    /// Takes an encoded context.
    pub(super) bind: Box<Bind>,
}

impl Function {
    pub(super) fn new<C, I, R>(name: &'static str, function: fn(&C, I) -> R) -> Self
    where
        C: DeserializeOwned + Send + Sync + 'static,
        I: DeserializeOwned + 'static,
        R: Serialize + 'static,
    {
        let bind = move |context: &[u8]| {
            let context = unless_it_panics(|| value::from_bytes(context))
                .and_then(|read| read.map_err(|error| error.to_string()))
                .map_err(|cause| format!("the context cannot be read back: {cause}"))?;
            Ok(Arc::new(WithContext { context, function }) as Arc<dyn Runner>)
        };
        Self { name, bind: Box::new(bind) }
    }
}

/// The encoded results of the first `count` tasks of a batch.
#[derive(Default)]
pub(super) struct Outcome {
    pub(super) count: usize,
    pub(super) results: Vec<u8>,
    /// Why the next task has no result, unless it just was not run.
    pub(super) failure: Option<String>,
}

impl Outcome {
    pub(super) fn failed(cause: String) -> Self {
        Self { failure: Some(cause), ..Self::default() }
    }
}

/// A function with its context.
pub(super) trait Runner: Send + Sync {
    /// Runs encoded inputs for as long as `begin`, which is given the position of each, allows.
    fn run(&self, inputs: &[u8], begin: &mut dyn FnMut(usize) -> bool) -> Outcome;
}

struct WithContext<C, I, R> {
    context: C,
    function: fn(&C, I) -> R,
}

impl<C: Send + Sync, I: DeserializeOwned, R: Serialize> Runner for WithContext<C, I, R> {
    fn run(&self, inputs: &[u8], begin: &mut dyn FnMut(usize) -> bool) -> Outcome {
        let run = || {
            let inputs: Vec<I> = value::from_bytes(inputs).map_err(|cause| {
                format!("the inputs that start with it cannot be read back: {cause}")
            })?;
            let mut results = Vec::with_capacity(inputs.len());
            let ran = unless_it_panics(|| {
                for (_, input) in inputs.into_iter().enumerate().take_while(|(at, _)| begin(*at)) {
                    results.push((self.function)(&self.context, input));
                }
            });
            let (count, bytes) = wire::encode_some(&results, MAX_VALUE).map_err(|cause| {
                format!("the results that start with it cannot be sent: {cause}")
            })?;
            let failure = ran.err().filter(|_| count == results.len());
            Ok(Outcome { count, results: bytes, failure })
        };
        unless_it_panics(run).flatten().unwrap_or_else(Outcome::failed)
    }
}

fn unless_it_panics<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    let describe = |panic: Box<dyn Any + Send>| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default();
        format!("it panicked with {:?}", &text[..text.floor_char_boundary(1000)])
    };
    catch_unwind(AssertUnwindSafe(work)).map_err(describe)
}
