//! Safe points for async code: [`Runtime::awaiting`].

use std::future::poll_fn;
use std::pin::pin;
use std::task::Waker;

use parking_lot::Mutex;
use serde::Serialize;

use crate::{Runtime, Saver, Stopped};

impl Runtime {
    /// Awaits `future`, and passes a safe point with `state` at each poll and ten times a second. It is
    /// [`Saver::blocking`] for async code, under any executor.
    ///
    /// A checkpoint taken meanwhile resumes *before* the wait, so `future` must be something that can be
    /// done again. A safe point holds its thread until every saver has come to one, so give an executor
    /// one saver, in the future that collects the results of its tasks.
    ///
    /// ```no_run
    /// # async fn fetch(page: u64) -> usize { 0 }
    /// async fn crawl(rt: &qoe::Runtime) -> Result<usize, qoe::checkpoint::Error> {
    ///     let (mut sizes, mut saver) = rt.resume("sizes", Vec::new)?;
    ///     for page in sizes.len() as u64..1000 {
    ///         let size = rt.awaiting(&mut saver, &sizes, fetch(page)).await?;
    ///         sizes.push(size);
    ///     }
    ///     Ok(sizes.iter().sum())
    /// }
    /// ```
    ///
    /// # Errors
    /// [`Stopped`] if the job must stop. `future` is then dropped.
    pub async fn awaiting<T: Serialize + Sync, F: IntoFuture>(
        &self,
        saver: &mut Saver<T>,
        state: &T,
        future: F,
    ) -> Result<F::Output, Stopped> {
        let mut future = pin!(future.into_future());
        poll_fn(|context| {
            // Polls differ from rank to rank, and unlike `safepoint` this is not counted among them.
            saver.blocking(state, || ())?;
            let polled = future.as_mut().poll(context);
            if polled.is_pending() {
                self.services.sleepers.add(context.waker());
            }
            polled.map(Ok)
        })
        .await
    }
}

/// The tasks that are pending in [`Runtime::awaiting`]. The monitor wakes them at each tick.
#[derive(Default)]
pub(crate) struct Sleepers(Mutex<Vec<Waker>>);

impl Sleepers {
    fn add(&self, waker: &Waker) {
        let mut wakers = self.0.lock();
        if !wakers.iter().any(|known| known.will_wake(waker)) {
            wakers.push(waker.clone());
        }
    }

    pub(crate) fn wake(&self) {
        let wakers = std::mem::take(&mut *self.0.lock());
        wakers.into_iter().for_each(Waker::wake);
    }
}
