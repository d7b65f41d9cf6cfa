//! Shows a job on standard error: a progress bar on a terminal, and an occasional plain line anywhere
//! else. A reader that pauses or leaves neither holds the job up nor ends it.
//!
//! A linked program and a supervisor both write through a [`Screen`], so all jobs look alike.

mod figures;
mod stderr;

use std::time::Duration;

use parking_lot::Mutex;
use rt_progress::Report;

pub use self::figures::{count, rate, roughly, share};
use self::stderr::Stderr;
use crate::Event;

/// Without a terminal, a line comes after this time, and then at doubling intervals up to the longest.
const FIRST_LINE: Duration = Duration::from_secs(10);
const LONGEST_SILENCE: Duration = Duration::from_secs(600);

/// The bar goes this long before the end, so that it does not stay above the program's results.
const NEARLY_DONE: Duration = Duration::from_millis(400);

/// How long the last line of a run waits for a reader that has paused.
const LAST_WAIT: Duration = Duration::from_secs(2);

const BAR_WIDTH: usize = 24;
const ERASE_LINE: &str = "\r\x1b[K";

/// Standard error, which threads may share. It never waits for a reader, except to [flush](Self::flush).
pub struct Screen(Mutex<Display>);

struct Display {
    stream: Stderr,
    can_redraw: bool,
    has_bar: bool,
    /// Whether the cursor's line is a supervised program's.
    is_lent: bool,
    next_line: Duration,
}

impl Default for Screen {
    fn default() -> Self {
        Self(Mutex::new(Display {
            stream: Stderr::default(),
            can_redraw: std::env::var_os("TERM").is_some_and(|term| term != "dumb"),
            has_bar: false,
            is_lent: false,
            next_line: FIRST_LINE,
        }))
    }
}

impl Screen {
    /// Writes a line in the place of the bar. Control characters in it are shown, not obeyed.
    pub fn line(&self, text: &str) {
        self.0.lock().line(text);
    }

    /// Writes the [line](Event::line) of `event`, if it has one.
    pub fn event(&self, event: &Event) {
        if let Some(line) = event.line() {
            self.line(&line);
        }
    }

    /// Draws the bar, or writes a plain line if one is due.
    pub fn progress(&self, elapsed: Duration, report: &Report) {
        let mut state = self.0.lock();
        let is_read = state.stream.flush(Duration::ZERO);
        if !is_read || (report.total.is_none() && report.meters.is_empty()) {
            return;
        }
        match state.can_redraw.then(stderr::columns).flatten() {
            Some(_) if state.is_lent => {}
            Some(_) if report.eta.is_some_and(|eta| eta < NEARLY_DONE) => state.clear(),
            Some(columns) => {
                state.has_bar = true;
                state.stream.write(&format!("\r{}", bar(report, columns)));
            }
            None if elapsed >= state.next_line => {
                state.next_line = elapsed + elapsed.min(LONGEST_SILENCE);
                state.line(&describe(report));
            }
            None => state.has_bar = false,
        }
    }

    /// Takes the bar away, until progress is shown again.
    pub fn clear(&self) {
        self.0.lock().clear();
    }

    /// Takes the bar away, and draws none while the line `is_lent`.
    pub fn lend(&self, is_lent: bool) {
        let mut state = self.0.lock();
        state.clear();
        state.is_lent = is_lent;
    }

    /// Waits briefly until all is written.
    pub fn flush(&self) {
        self.0.lock().stream.flush(LAST_WAIT);
    }
}

impl Display {
    fn line(&mut self, text: &str) {
        let lines = Vec::from_iter(text.split('\n').map(rt_core::text::printable));
        let line = format!("qoe: {}", lines.join("\n"));
        self.clear();
        self.stream.write(&(line + "\n"));
    }

    fn clear(&mut self) {
        // Once the job is in the background, the cursor's line is the shell's.
        if std::mem::take(&mut self.has_bar) && stderr::columns().is_some() {
            self.stream.write(ERASE_LINE);
        }
    }
}

/// It fills the line, so that whatever the program prints next begins on a line of its own.
fn bar(report: &Report, columns: usize) -> String {
    let text = describe(report);
    let width = BAR_WIDTH.min(columns.saturating_sub("qoe: [] ".len() + text.len()));
    let line = match report.fraction.filter(|_| width >= BAR_WIDTH / 4) {
        Some(done) => {
            let filled = "=".repeat((done * width as f64) as usize) + ">";
            format!("qoe: [{filled:width$.width$}] {text}")
        }
        None => format!("qoe: {text}"),
    };
    format!("{line:columns$.columns$}")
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bar_fills_its_line_and_gives_way_to_the_figures() {
        let mut report = Report::default();
        (report.done, report.total, report.fraction) = (5.0, Some(10.0), Some(0.5));
        assert_eq!(bar(&report, 40), "qoe: [=====>    ] 50.0% (5 of 10), 0.0/s");
        assert_eq!(bar(&report, 30), "qoe: 50.0% (5 of 10), 0.0/s   ");
        assert!((1..200).all(|columns| bar(&report, columns).len() == columns));
    }
}
