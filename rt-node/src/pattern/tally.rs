//! Turns the counts that a job prints into its work: [`Tally`]. Pure.
//!
//! A count may step back, start again with a new stage, or be that of an inner loop which the same pattern
//! matches. Only its total tells an inner count from the outer one.

use super::amount::Amount;

/// After so many counts in a row with one total, another total cannot be an inner loop's: that would have
/// shown between them.
const UNBROKEN: u64 = 3;

/// An estimate of the total changes by less than this factor at a time.
const REVISION: f64 = 1.5;

/// What the lines have told so far.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Tally {
    pub(crate) matches: u64,
    /// The lines whose count differs from the last. Each is a sign of life.
    pub(crate) changes: u64,
    last: Option<(f64, Option<f64>)>,
    /// The first unit that was printed, in which all is counted.
    unit: Option<f64>,
    stage: Stage,
    /// The work of the stages before it, and the last of those.
    earlier: f64,
    previous: Option<Stage>,
    has_inner_loop: bool,
    /// The first work that was told of, and the step that followed it.
    first: Option<(f64, Option<f64>)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Stage {
    /// The highest count.
    count: f64,
    total: Option<f64>,
    lines: u64,
}

impl Tally {
    pub(crate) fn done(&self) -> f64 {
        self.earlier + self.stage.count
    }

    pub(crate) fn total(&self) -> Option<f64> {
        self.stage.total.map(|total| self.earlier + total)
    }

    /// How much of the work was done before this run: all of the first count but for one step.
    pub(crate) fn done_before(&self) -> f64 {
        self.first.map_or(0.0, |(first, step)| (first - step.unwrap_or(first.min(1.0))).max(0.0))
    }

    /// Takes a line that is one unit of work.
    pub(super) fn count_line(&mut self) {
        self.take(self.stage.count + 1.0, None);
    }

    pub(super) fn read(&mut self, count: Amount, total: Option<Amount>) {
        let of_percent = count.is_percent.then_some(100.0);
        let count = self.in_first_unit(count);
        let total = total.map(|total| self.in_first_unit(total));
        self.take(count, total.or(of_percent));
    }

    fn in_first_unit(&mut self, Amount { number, unit, .. }: Amount) -> f64 {
        unit.map_or(number, |unit| number * (unit / *self.unit.get_or_insert(unit)))
    }

    fn take(&mut self, count: f64, total: Option<f64>) {
        self.matches += 1;
        self.changes += u64::from(self.last.replace((count, total)) != Some((count, total)));
        let (stage, total) = (self.stage, total.or(self.stage.total));
        match stage.total.zip(total).filter(|(old, new)| old != new) {
            // A smaller fall is a step that is made again.
            None if count <= stage.count / 2.0 && stage.count > 0.0 => self.begin_stage(),
            None => {}
            Some(_) if self.has_inner_loop => return,
            Some((old, _)) if stage.count >= old => self.begin_stage(),
            Some((_, new))
                if let Some(inner) = self.previous.filter(|it| it.total == Some(new)) =>
            {
                // What was taken for the first stage was an inner loop, which has come round again.
                (self.earlier, self.has_inner_loop) = (self.earlier - inner.count, true);
                self.first = Some((self.done(), None));
                return;
            }
            Some((old, new)) => {
                let is_near = (old / new).max(new / old) < REVISION;
                match (count > stage.count, stage.lines >= UNBROKEN) {
                    (true, is_unbroken) if is_unbroken || is_near => {}
                    (_, true) => self.begin_stage(),
                    (_, false) => return self.has_inner_loop = true,
                }
            }
        }
        self.stage =
            Stage { count: self.stage.count.max(count), total, lines: self.stage.lines + 1 };
        let done = self.done();
        if let (first, step @ None) = self.first.get_or_insert((done, None)) {
            *step = Some(done - *first).filter(|&step| step > 0.0);
        }
    }

    fn begin_stage(&mut self) {
        self.earlier += self.stage.count;
        self.previous = Some(std::mem::take(&mut self.stage));
    }
}
