//! [`Phase`]: the pace since the last lasting change of rate, and the test for the next one.
//!
//! The work is cut into blocks that last at least a window and end on a step. A phase ends when
//! the rates of the latest blocks differ from those before by a two-sample t-test, so a noisy
//! program needs a larger or longer change than a steady one. The test is on logarithms, which
//! makes halving and doubling alike.

use std::ops::Add;
use std::time::Duration;

use super::{Event, Point};

/// The blocks that are remembered. They are also the horizon of the ETA.
const MAX_BLOCKS: usize = 64;

/// The fewest blocks on either side of a change, so that one slow step is not a phase.
const MIN_BLOCKS: usize = 3;

/// The least change of rate that is a new phase, however steady the program.
const MIN_FACTOR: f64 = 1.5;

/// The t statistic that proves a change. A week holds millions of tests, none of which should
/// pass by chance, and Student's tails grow as the degrees of freedom fall.
fn critical_t(freedom: f64) -> f64 {
    6.5 * (1.0 + 8.0 / freedom)
}

#[derive(Clone, Copy, Debug, Default)]
struct Block {
    seconds: f64,
    work: f64,
    /// The samples that showed more work.
    steps: f64,
    has_stall: bool,
}

impl Block {
    fn rate(&self) -> f64 {
        self.work / self.seconds
    }

    fn join<'a>(blocks: impl IntoIterator<Item = &'a Self>) -> Self {
        blocks.into_iter().copied().fold(Self::default(), Self::add)
    }
}

impl Add for Block {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            seconds: self.seconds + other.seconds,
            work: self.work + other.work,
            steps: self.steps + other.steps,
            has_stall: self.has_stall || other.has_stall,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Phase {
    /// Up to the first step. It includes the program's set-up, so it serves only until a proper
    /// block is complete.
    lead_in: Option<Block>,
    blocks: Vec<Block>,
    open: Block,
    latest: Point,
}

impl Phase {
    /// Takes in a sample, which must be later than the one before.
    pub(super) fn record(
        &mut self,
        point: Point,
        window: Duration,
        stalled: bool,
    ) -> Option<Event> {
        if point.amount <= self.latest.amount {
            return None;
        }
        let step = Block {
            seconds: (point.time - self.latest.time).as_secs_f64(),
            work: point.amount - self.latest.amount,
            steps: 1.0,
            has_stall: stalled,
        };
        self.latest = point;
        if self.lead_in.is_none() {
            self.lead_in = Some(step);
            return None;
        }
        self.open = self.open + step;
        if self.open.seconds < window.as_secs_f64() {
            return None;
        }
        if self.blocks.len() == MAX_BLOCKS {
            self.blocks.remove(0);
        }
        self.blocks.push(std::mem::take(&mut self.open));
        self.detect_change()
    }

    /// Tries each block as the one in which the rate changed. That block has some of both rates,
    /// and belongs to neither side.
    fn detect_change(&mut self) -> Option<Event> {
        let levels: Vec<f64> = self.blocks.iter().map(|block| block.rate().ln()).collect();
        let (border, _) = (MIN_BLOCKS..levels.len().saturating_sub(MIN_BLOCKS - 1))
            .filter_map(|border| {
                Some((border, evidence(&levels[..border], &levels[border + 1..])?))
            })
            .max_by(|(_, one), (_, other)| one.total_cmp(other))?;
        // The search goes one block too far, or a sharp change would be proved a block early, with
        // the mixed block in the new phase.
        if self.blocks[border + 1..].len() < MIN_BLOCKS {
            return None;
        }
        let from = pace(&self.blocks[..border]).rate();
        let to = pace(&self.blocks[border + 1..]).rate();
        if (to / from).max(from / to) < MIN_FACTOR {
            return None;
        }
        self.blocks.drain(..=border);
        Some(Event::PhaseChange { from, to })
    }

    pub(super) fn eta(&self, now: Duration, remaining: f64, stalled: bool) -> Option<Duration> {
        let closed = if self.blocks.is_empty() { self.lead_in? } else { pace(&self.blocks) };
        let recent = closed + self.open;
        let usual_wait = recent.seconds / recent.steps;
        let idle = (now - self.latest.time).as_secs_f64();
        if stalled && idle > 2.0 * usual_wait {
            return None;
        }
        // The step under way is partly done. Any wait beyond the usual lowers the rate instead.
        let under_way = idle.min(usual_wait);
        let rate = recent.work / (recent.seconds + idle - under_way);
        Duration::try_from_secs_f64((remaining / rate - under_way).max(0.0)).ok()
    }
}

/// The blocks as one. A single stall among them is taken for an accident and left out, while
/// several are how the program works.
fn pace(blocks: &[Block]) -> Block {
    let stalls = blocks.iter().filter(|block| block.has_stall).count();
    let is_accident = stalls == 1 && blocks.len() > 1;
    Block::join(blocks.iter().filter(|block| !(is_accident && block.has_stall)))
}

/// The t statistic of a change in level from `before` to `after`, if it proves one that still holds.
fn evidence(before: &[f64], after: &[f64]) -> Option<f64> {
    let (old, new) = (mean(before), mean(after));
    let is_new = |level: &f64| (level - new).abs() < (level - old).abs();
    if !after.iter().rev().take(MIN_BLOCKS).all(is_new) {
        return None;
    }
    let (earlier, later) = (before.len() as f64, after.len() as f64);
    let freedom = earlier + later - 2.0;
    let variance = (squares(before, old) + squares(after, new)) / freedom;
    let t = (new - old).abs() / (variance * (1.0 / earlier + 1.0 / later)).sqrt();
    (t > critical_t(freedom)).then_some(t)
}

fn mean(levels: &[f64]) -> f64 {
    levels.iter().sum::<f64>() / levels.len() as f64
}

fn squares(levels: &[f64], mean: f64) -> f64 {
    levels.iter().map(|level| (level - mean).powi(2)).sum()
}
