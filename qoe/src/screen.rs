//! Standard error: a progress bar on a terminal, and plain lines anywhere. See [`Screen`].

use std::io::{self, Write};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use parking_lot::Mutex;
use rt_core::Fraction;
use rt_progress::Report;

/// Without a terminal, a line comes after this time, and then at doubling intervals up to the longest.
const FIRST_LINE: Duration = Duration::from_secs(10);
const LONGEST_SILENCE: Duration = Duration::from_secs(600);

const BAR_STEPS: u64 = 1000;

pub(crate) struct Screen {
    bar: Mutex<Option<ProgressBar>>,
    next_line: Mutex<Duration>,
}

impl Screen {
    pub(crate) fn new() -> Self {
        Self { bar: Mutex::new(None), next_line: Mutex::new(FIRST_LINE) }
    }

    /// Writes a line above the bar. Control characters in it are shown, not obeyed.
    pub(crate) fn line(&self, text: &str) {
        let mut line = String::from("qoe: ");
        for c in text.chars() {
            if c.is_control() && c != '\n' { line.extend(c.escape_default()) } else { line.push(c) }
        }
        line.push('\n');
        // A closed standard error is no reason to end the job.
        let write = || drop(io::stderr().write_all(line.as_bytes()));
        let bar = self.bar.lock().clone();
        bar.map_or_else(write, |bar| bar.suspend(write));
    }

    pub(crate) fn progress(&self, elapsed: Duration, report: &Report) {
        if report.total.is_none() && report.meters.is_empty() {
            return;
        }
        if is_watched() {
            return self.draw(report);
        }
        let mut next_line = self.next_line.lock();
        if elapsed >= *next_line {
            *next_line = elapsed + elapsed.min(LONGEST_SILENCE);
            self.line(&describe(report));
        }
    }

    fn draw(&self, report: &Report) {
        let template = match report.fraction {
            Some(_) => "qoe: [{bar:24.cyan/blue}] {wide_msg}",
            None => "qoe: {spinner} {wide_msg}",
        };
        let new = || ProgressBar::with_draw_target(Some(BAR_STEPS), ProgressDrawTarget::stderr());
        let bar = self.bar.lock().get_or_insert_with(new).clone();
        let style = ProgressStyle::with_template(template).expect("both templates are valid");
        bar.set_style(style.progress_chars("=> "));
        bar.set_message(describe(report));
        bar.update(|state| {
            state.set_pos((report.fraction.unwrap_or(0.0) * BAR_STEPS as f64) as u64)
        });
    }

    /// Takes the bar away, until progress is shown again.
    pub(crate) fn clear(&self) {
        if let Some(bar) = self.bar.lock().take() {
            bar.finish_and_clear();
        }
    }
}

/// Whether standard error is a terminal that can show a bar, and the job is not in its background.
fn is_watched() -> bool {
    let in_background =
        nix::unistd::tcgetpgrp(io::stderr()).is_ok_and(|group| group != nix::unistd::getpgrp());
    !ProgressDrawTarget::stderr().is_hidden() && !in_background
}

fn describe(report: &Report) -> String {
    let mut text = format!("{}, {}", share(report.done, report.total), rate(report.window_rate));
    match report.eta {
        _ if report.stalled => text += ", stalled",
        Some(eta) => text += &format!(", {} left", roughly(eta)),
        None => {}
    }
    text
}

/// As in "43.2% (432 of 1000)", or "432 done".
pub(crate) fn share(done: f64, total: Option<f64>) -> String {
    match total {
        Some(total) => {
            let percent = (Fraction::clamped(done / total).get() * 1000.0).floor() / 10.0;
            format!("{percent:.1}% ({} of {})", count(done), count(total))
        }
        None => format!("{} done", count(done)),
    }
}

pub(crate) fn rate(per_second: f64) -> String {
    let (amount, unit) = match per_second {
        1.0.. | 0.0 => (per_second, "s"),
        _ if per_second * 60.0 >= 1.0 => (per_second * 60.0, "min"),
        _ => (per_second * 3600.0, "h"),
    };
    if amount < 100.0 { format!("{amount:.1}/{unit}") } else { format!("{}/{unit}", count(amount)) }
}

fn count(amount: f64) -> String {
    let large = [(1e12, 'T'), (1e9, 'G'), (1e6, 'M')].into_iter().find(|&(unit, _)| amount >= unit);
    large.map_or_else(
        || format!("{:.0}", amount.floor()),
        |(unit, name)| format!("{:.2}{name}", amount / unit),
    )
}

/// A time to its two largest units.
pub(crate) fn roughly(time: Duration) -> String {
    let seconds = time.as_secs();
    match seconds {
        ..60 => format!("{seconds}s"),
        60..3600 => format!("{}min {}s", seconds / 60, seconds % 60),
        3600..86_400 => format!("{}h {}min", seconds / 3600, seconds % 3600 / 60),
        _ => format!("{}d {}h", seconds / 86_400, seconds % 86_400 / 3600),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_read_well_at_any_scale() {
        assert_eq!(share(9999.0, Some(10_000.0)), "99.9% (9999 of 10000)");
        assert_eq!(share(2.5e9, None), "2.50G done");
        assert_eq!(
            [rate(0.0), rate(0.001), rate(0.5), rate(3e7)],
            ["0.0/s", "3.6/h", "30.0/min", "30.00M/s"]
        );
        assert_eq!(roughly(Duration::from_secs(200_000)), "2d 7h");
    }
}
