//! The half of a save that runs beside the program: writing, checking, committing and learning.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rt_core::Bytes;
use rt_host::RewriteProbe;

use super::child::Child;
use super::choice::Size;
use super::divergence::Divergence;
use super::rehearse::{Circumstances, TrialResult};
use super::{InProcess, Order, Pending, Snapshots, Work, cancelled, surroundings};
use crate::codec::Sample;
use crate::error::Failure;
use crate::mapping::{HUGE_PAGE, Mapping, has_huge_pages, mend_huge_pages};
use crate::part::{Captured, Label, Rehearsal};
use crate::registry::Extras;
use crate::store::manifest::{Manifest, blob_len};
use crate::store::read::Packs;
use crate::store::scratch::{self, Staged};
use crate::store::write::{Draft, PackWriter, Written};
use crate::{CheckpointEvent, Mode, Saved};

/// With less state than this, any mode is cheap, and the program's writes are not worth measuring.
const WORTH_PROBING: Bytes = Bytes::mib(4);

/// A save that is committed.
pub(crate) struct Finished {
    pub(crate) generation: u64,
    /// The time that it took from the program.
    pub(crate) cost: Duration,
}

/// What is left to do once a generation is durable, or has failed.
#[derive(Default)]
struct Aftermath {
    /// The buffers to keep for the next copy.
    copies: Vec<Captured>,
    /// The arrays whose huge pages the program may have split.
    split: Vec<(usize, usize)>,
}

impl Snapshots {
    pub(crate) fn finish(&self, pending: Pending) -> Result<Finished, Failure> {
        let mut aftermath = Aftermath::default();
        let finished = self.make_durable(pending, &mut aftermath);
        self.buffers.keep_only(aftermath.copies);
        if self.cancel.load(Ordering::Relaxed) {
            self.buffers.release();
        }
        self.mend(&aftermath.split);
        self.sweep();
        finished
    }

    pub(crate) fn sweep(&self) {
        let swept = self.store.lock().sweep();
        self.fence
            .take_news()
            .into_iter()
            .for_each(|it| self.host.report(&CheckpointEvent::Fallback(it)));
        if let Err(error) = swept
            && !self.fence.was_lost()
        {
            self.host.report(&CheckpointEvent::Fallback(format!(
                "old checkpoints could not be removed: {error}"
            )));
        }
    }

    fn make_durable(
        &self,
        pending: Pending,
        aftermath: &mut Aftermath,
    ) -> Result<Finished, Failure> {
        let Pending { order, draft, occasion, mut why, work, extras, .. } = pending;
        let (mode, mut cost) = (occasion.mode, pending.pause);
        let probe = self.start_probe(&order, draft.pack.generation);
        let mut written = match work {
            Work::Written(written) => written,
            Work::Copied(parts) => {
                aftermath.copies = parts;
                self.write_copies(&draft, &aftermath.copies, &extras)?
            }
            Work::Forked(child) => {
                let (written, divergence) = self.await_child(child, order.config.stuck_after)?;
                cost += divergence.kernel_time();
                aftermath.split.clone_from(&written.arrays);
                written
            }
        };
        // A serial save held the program still, so it is watched for as long again.
        let longer = if mode == Mode::Serial { pending.usual_pause } else { Duration::ZERO };
        *self.probe.lock() = probe.map(|probe| (probe, Instant::now() + longer));
        self.read_probe();
        if !written.direct {
            let text =
                "this file system has no direct I/O, so checkpoints pass through the page cache";
            self.report_once(&self.told_of_page_cache, text.to_owned());
        }

        if draft.scratch.is_some() {
            self.deliver(&draft, &written.staged)?;
            why += &format!("; {} went by way of scratch", Bytes::new(written.staged.len));
        }

        extras.sync()?;
        self.host.vouch().map_err(Failure::Final)?;
        let samples = std::mem::take(&mut written.samples);
        let (manifest, packs) = self.store.lock().describe(&draft, written, occasion)?;
        self.rehearse(&manifest, &packs, &pending.rehearsals, &samples, order.stopping)?;
        let body: Bytes = manifest.parts.iter().map(|part| Bytes::from(blob_len(&part.body))).sum();
        let (generation, size, written) =
            (manifest.generation, manifest.size(), manifest.written());
        let spread = self.store.lock().changed_arrays(&manifest);
        self.history.lock().spread = spread;
        self.store.lock().commit(&draft, manifest, order.config.keep)?;

        let sizes = Size { arrays: size.saturating_sub(body), body };
        self.history.lock().learn_pause(mode, sizes, pending.usual_pause);
        let (reason, pause, durable_after) =
            (order.reason, pending.pause, pending.cut_at.elapsed());
        let saved = Saved { generation, reason, mode, why, size, written, pause, durable_after };
        match order.generation {
            Some(_) => *self.unconfirmed.lock() = Some((saved, pending.cut_at)),
            None => self.host.report(&CheckpointEvent::Saved(saved)),
        }
        Ok(Finished { generation, cost })
    }

    /// The size of the part that this rank has last committed, and how much of it was written.
    pub(crate) fn unconfirmed(&self) -> Option<(Bytes, Bytes)> {
        self.unconfirmed.lock().as_ref().map(|(saved, _)| (saved.size, saved.written))
    }

    /// Every rank has committed its part. The figures are those of the whole.
    pub(crate) fn confirm(&self, keep: NonZeroUsize, size: Bytes, written: Bytes) {
        let Some((saved, cut_at)) = self.unconfirmed.lock().take() else { return };
        self.store.lock().confirm(keep);
        let durable_after = cut_at.elapsed();
        self.host.report(&CheckpointEvent::Saved(Saved { size, written, durable_after, ..saved }));
    }

    pub(crate) fn abandon(&self, generation: u64) {
        *self.unconfirmed.lock() = None;
        self.store.lock().abandon(generation);
    }

    fn deliver(&self, draft: &Draft, staged: &Staged) -> Result<(), Failure> {
        if let Some(cause) = &staged.overflow {
            self.host.report(&CheckpointEvent::Fallback(format!(
                "after {}, a checkpoint went straight to the run's folder, because the scratch folder \
                 took no more: {cause}",
                Bytes::new(staged.len)
            )));
        }
        // Either disk may be at fault, and a save that is done again uses only one.
        scratch::deliver(draft, staged, &mut InProcess(Some(Arc::clone(&self.cancel))))
            .map_err(|error| Failure::Redo(format!("the copy from scratch failed: {error}")))
    }

    fn start_probe(&self, order: &Order, seed: u64) -> Option<RewriteProbe> {
        let large = self.history.lock().size.is_none_or(|size| size.total() >= WORTH_PROBING);
        let may_fork = matches!(order.config.mode, Mode::Auto | Mode::Fork) && !order.stopping;
        (large && may_fork).then(|| RewriteProbe::start(seed)).flatten()
    }

    fn write_copies(
        &self,
        draft: &Draft,
        parts: &[Captured],
        extras: &Extras,
    ) -> Result<Written, Failure> {
        let mut pack =
            PackWriter::create(draft, Box::new(InProcess(Some(Arc::clone(&self.cancel)))))?;
        parts.iter().try_for_each(|part| pack.add(&part.label, part))?;
        extras.add_to(&mut pack)?;
        Ok(pack.finish()?)
    }

    fn await_child(
        &self,
        child: Child,
        stuck_after: Duration,
    ) -> Result<(Written, Divergence), Failure> {
        let mut divergence = Divergence::start();
        let mut given_up = false;
        let written = child.wait(stuck_after, || {
            let result = match self.cancel.load(Ordering::Relaxed) {
                true => Err(cancelled().into()),
                false => divergence.check(&*self.host),
            };
            given_up = result.is_err();
            result
        });
        let mut history = self.history.lock();
        history.learn_faults(divergence.copied(), divergence.kernel_time());
        match written {
            // How much the program would have rewritten in the end is not known.
            Err(_) if given_up => history.rewritten = None,
            Err(Failure::Redo(_)) => history.child_failed = true,
            _ => {}
        }
        Ok((written?, divergence))
    }

    fn rehearse(
        &self,
        manifest: &Manifest,
        packs: &Packs,
        rehearsals: &[(Label, Rehearsal)],
        samples: &[(Label, Sample)],
        stopping: bool,
    ) -> Result<(), Failure> {
        let holding = &|bytes: Bytes| self.rehearsing.store(bytes.get(), Ordering::Relaxed);
        let circumstances = Circumstances {
            packs,
            room: surroundings::room(&*self.host),
            stopping,
            cancel: &self.cancel,
            holding,
        };
        let find =
            |label: &Label| manifest.parts.binary_search_by(|part| part.label.cmp(label)).ok();
        self.rehearsals.lock().retain(|label| find(label).is_some());
        for (label, rehearsal) in rehearsals {
            let Some(part) = find(label).map(|index| &manifest.parts[index]) else { continue };
            let sample = samples.iter().find(|(of, _)| of == label).map(|(_, sample)| sample);
            let result = self.rehearsals.lock().check(part, sample, *rehearsal, &circumstances);
            if result? == Some(TrialResult::Untried) {
                self.host.report(&CheckpointEvent::Fallback(format!(
                    "{:?} is saved without a trial restore, for which there is not the memory",
                    label.name
                )));
            }
        }
        Ok(())
    }

    /// Copy-on-write splits a huge page for good, and sweeps over split pages are slower.
    fn mend(&self, arrays: &[(usize, usize)]) {
        const STRETCH: usize = 32 << 20;
        if arrays.is_empty() || !has_huge_pages() {
            return;
        }
        let stretches = arrays.iter().flat_map(|&(start, len)| {
            (0..len).step_by(STRETCH).map(move |offset| (start + offset, STRETCH.min(len - offset)))
        });
        for (start, len) in stretches.take_while(|_| !self.cancel.load(Ordering::Relaxed)) {
            // Other errors concern one stretch: it is untouched, freed or in use just now.
            let refused = mend_huge_pages(start, len)
                .err()
                .filter(|e| e.raw_os_error() == Some(libc::EINVAL));
            if refused.is_some() && !kernel_mends() {
                let text = "this kernel cannot mend huge pages after a fork (Linux 6.1 can), so arrays \
                            may be slower until it does so by itself";
                return self.report_once(&self.told_of_split_pages, text.to_owned());
            }
        }
    }

    fn report_once(&self, told: &AtomicBool, text: String) {
        if !told.swap(true, Ordering::Relaxed) {
            self.host.report(&CheckpointEvent::Fallback(text));
        }
    }
}

/// Tries it on one page that certainly qualifies.
fn kernel_mends() -> bool {
    Mapping::zeroed(HUGE_PAGE).is_ok_and(|mut page| {
        page.populate();
        mend_huge_pages(page.as_ptr().addr(), page.len()).is_ok()
    })
}
