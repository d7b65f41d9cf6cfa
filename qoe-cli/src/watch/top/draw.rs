//! Draws a [`View`] at any size. Pure.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders, Paragraph, Row, Table, Wrap};
use rt_control::{Kind, State, Status, Time};

use super::view::View;
use crate::output::printable;
use crate::watch::words::{self, UNKNOWN};

const GAP: u16 = 2;
const BAR: u16 = 10;
const LONGEST_NAME: u16 = 28;
const LEAST_COMMAND: u16 = 14;
/// A decision needs this much room to be worth a column.
const LEAST_REMARK: u16 = 18;
/// The details come with this many lines for the rest, or not at all.
const LEAST_TABLE: u16 = 8;
const MOST_DETAILS: u16 = 13;
/// Use above this share of its limit is marked.
const NEAR_LIMIT: f64 = 0.9;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Column {
    Name,
    State,
    Bar,
    Progress,
    Rate,
    Left,
    Cpu,
    Memory,
    Saved,
    Command,
    Remark,
}

impl Column {
    /// From left to right.
    const ALL: [Self; 11] = {
        use Column::*;
        [Name, State, Bar, Progress, Rate, Left, Cpu, Memory, Saved, Command, Remark]
    };

    /// Which get the room first.
    const BY_WORTH: [Self; 11] = {
        use Column::*;
        [Name, State, Progress, Command, Left, Cpu, Memory, Saved, Rate, Bar, Remark]
    };

    fn heading(self) -> Line<'static> {
        self.align(Line::from(match self {
            Self::Name => "NAME",
            Self::State => "STATE",
            Self::Bar => "",
            Self::Progress => "DONE",
            Self::Rate => "RATE",
            Self::Left => "LEFT",
            Self::Cpu => "CPU",
            Self::Memory => "MEMORY",
            Self::Saved => "SAVED",
            Self::Command => "COMMAND",
            Self::Remark => "LAST DECISION",
        }))
    }

    fn align(self, line: Line<'static>) -> Line<'static> {
        match self {
            Self::Name | Self::State | Self::Bar | Self::Command | Self::Remark => line,
            _ => line.right_aligned(),
        }
    }

    fn cell(self, job: &Status, is_within: bool, now: Time) -> Line<'static> {
        let is_supervisor = job.kind == Kind::Supervisor;
        let figure = |text: Option<String>| match text {
            Some(text) => Line::from(text),
            None => Line::from(if is_supervisor { "" } else { UNKNOWN }.dim()),
        };
        self.align(match self {
            Self::Name if is_supervisor => printable(&job.name).bold().into(),
            Self::Name => {
                format!("{}{}", if is_within { "  " } else { "" }, printable(&job.name)).into()
            }
            Self::State => Span::styled(words::state(job), mood(job)).into(),
            Self::Bar => words::fraction(job).map(|done| bar(done, mood(job))).unwrap_or_default(),
            Self::Progress => figure(words::progress(job)),
            Self::Rate => figure(words::rate_of(job)),
            Self::Left => figure(words::eta(job)),
            Self::Cpu => gauge(words::cpu(job), words::cores, false).unwrap_or(figure(None)),
            Self::Memory => {
                let (used, limit) = words::memory(job);
                let is_near =
                    used.zip(limit).is_some_and(|(a, b)| a as f64 > b as f64 * NEAR_LIMIT);
                gauge((used, limit), short_size, is_near).unwrap_or(figure(None))
            }
            Self::Saved if job.checkpoints.failure.is_some() => "failed".red().bold().into(),
            Self::Saved => figure(job.checkpoints.newest.map(|newest| short_age(newest.time, now))),
            Self::Command => printable(job.identity.command.as_deref().unwrap_or_default()).into(),
            Self::Remark => printable(words::short_remark(job)).into(),
        })
    }
}

fn mood(job: &Status) -> Style {
    match job.state {
        State::Running if job.stalled => Style::new().red().bold(),
        State::Running => Style::new().green(),
        State::Failed | State::Killed | State::Silent => Style::new().red().bold(),
        State::Suspended | State::Stopping => Style::new().yellow(),
        State::Finished => Style::new().blue(),
        _ => Style::new().dim(),
    }
}

fn bar(done: f64, style: Style) -> Line<'static> {
    let halves = (done * f64::from(2 * BAR)) as usize;
    let filled = "━".repeat(halves / 2) + &"╸".repeat(halves % 2);
    let rest = "─".repeat(usize::from(BAR) - halves.div_ceil(2));
    Line::from(vec![Span::styled(filled, style), rest.dim()])
}

/// As in "49%/50%".
fn gauge<T>(
    (used, limit): (Option<T>, Option<T>),
    show: fn(T) -> String,
    is_near: bool,
) -> Option<Line<'static>> {
    let used = Span::from(show(used?));
    let mut line = Line::from(if is_near { used.yellow().bold() } else { used });
    line.extend(limit.map(|limit| format!("/{}", show(limit)).dim()));
    Some(line)
}

/// As in "124M" or "1.5G", in the binary units that a policy reads them in.
fn short_size(bytes: u64) -> String {
    let power = bytes.checked_ilog(1024).unwrap_or(0);
    let (amount, unit) = (bytes as f64 / 1024_f64.powi(power as i32), b"BKMGTPE"[power as usize]);
    let decimals = usize::from(amount < 9.95 && power > 0);
    format!("{amount:.decimals$}{}", char::from(unit))
}

/// In its largest unit only.
fn short_age(then: Time, now: Time) -> String {
    format!("{} ago", words::ago(then, now).split(' ').next().unwrap_or_default())
}

pub(super) fn draw(frame: &mut Frame<'_>, view: &mut View, now: Time) {
    let area = frame.area();
    let wanted = view.row(view.selected).filter(|_| view.has_details).map(|_| MOST_DETAILS);
    let details =
        wanted.unwrap_or(0).min(area.height.saturating_sub(LEAST_TABLE)).min(area.height / 2);
    let details = if details < 5 { 0 } else { details };
    let margin = u16::from(area.height >= 4);
    let heights = [margin, area.height - details - 2 * margin, details, margin];
    let [top, middle, below, bottom] = Layout::vertical(heights).areas(area);
    summary(frame, view, top);
    table(frame, view, middle, now);
    if let Some(job) = view.chosen() {
        detail(frame, job, below, now);
    }
    keys(frame, view, bottom);
}

/// Draws `left`, and `right` too if both fit.
fn ends(frame: &mut Frame<'_>, left: Line<'_>, right: Line<'_>, area: Rect) {
    if left.width() + right.width() + 2 <= area.width.into() {
        frame.render_widget(right.right_aligned(), area);
    }
    frame.render_widget(left, area);
}

fn summary(frame: &mut Frame<'_>, view: &View, area: Rect) {
    let jobs = || view.jobs().filter(|job| job.kind != Kind::Supervisor);
    let mut left = Line::from(vec!["qoe".bold(), "  ".into()]);
    for (index, (count, example)) in words::count_states(jobs()).into_iter().enumerate() {
        left.extend((index > 0).then(|| Span::from(", ")));
        left.push_span(Span::styled(format!("{count} {}", words::state(example)), mood(example)));
    }
    let cpu = jobs().filter_map(|job| words::cpu(job).0).fold(0.0, |sum, it| sum + it);
    let memory = jobs().filter_map(|job| words::memory(job).0).fold(0, u64::saturating_add);
    let host = view.host.as_deref().filter(|host| {
        jobs().all(|job| job.identity.host.as_deref().is_none_or(|own| own == *host))
    });
    let right = Line::from(vec![
        "cpu ".dim(),
        words::cores(cpu).into(),
        "  memory ".dim(),
        words::bytes(memory).into(),
        host.map(|host| format!("  on {}", printable(host))).unwrap_or_default().dim(),
    ]);
    ends(frame, left, right, area);
}

fn table(frame: &mut Frame<'_>, view: &mut View, area: Rect, now: Time) {
    if view.len() == 0 {
        let text = match view.all {
            None => "",
            Some(_) => {
                "No job is running. A program that links qoe shows here, and any that `qoe run` starts."
            }
        };
        return frame.render_widget(Paragraph::new(text).dim().wrap(Wrap { trim: true }), area);
    }
    let has_heading = area.height > 1;
    view.fit((area.height - u16::from(has_heading)).into());
    let shown = Vec::from_iter(view.rows().skip(view.first).take(view.page));
    let cells = |column: Column| {
        shown.iter().map(move |&(job, is_within)| column.cell(job, is_within, now))
    };
    let has_commands = view.jobs().any(|job| job.identity.command.is_some());
    let columns = lay_out(area.width, has_commands, |column| {
        let widths = cells(column).chain([column.heading()]).map(|cell| cell.width());
        widths.max().unwrap_or(0).try_into().unwrap_or(u16::MAX)
    });
    let rows = shown.iter().zip(view.first..).map(|(&(job, is_within), index)| {
        let cell = |&(column, width): &(Column, u16)| match column.cell(job, is_within, now) {
            cell if cell.width() > width.into() && column != Column::Bar => cut(&cell, width),
            cell => cell,
        };
        let mut cells = Vec::from_iter(columns.iter().map(cell));
        if index == view.selected
            && let Some(name) = cells.first_mut()
        {
            name.spans.iter_mut().for_each(|span| span.style = span.style.reversed());
        }
        Row::new(cells)
    });
    let mut table = Table::new(rows, columns.iter().map(|&(_, width)| Constraint::Length(width)));
    if has_heading {
        let heading = Row::new(columns.iter().map(|(column, _)| column.heading()));
        table = table.header(heading.fg(Color::Cyan).bold());
    }
    frame.render_widget(table.column_spacing(GAP), area);
}

/// The columns that fit in `width`, from left to right, with their widths.
fn lay_out(width: u16, has_commands: bool, needs: impl Fn(Column) -> u16) -> Vec<(Column, u16)> {
    let (mut left, mut chosen) = (width.saturating_add(GAP), Vec::new());
    for column in Column::BY_WORTH {
        // The least widths keep the columns still as the figures change.
        let wanted = match column {
            Column::Name => needs(column).min(LONGEST_NAME).min((width / 4).max(8)).min(width),
            Column::Remark => left.saturating_sub(GAP).max(LEAST_REMARK),
            Column::Command if !has_commands => continue,
            Column::Command => needs(column).min((width / 5).max(LEAST_COMMAND)),
            Column::Bar => BAR,
            Column::State | Column::Rate | Column::Saved => needs(column).max(7),
            Column::Left | Column::Cpu | Column::Memory => needs(column).max(9),
            Column::Progress => needs(column).max(6),
        };
        if let Some(rest) = left.checked_sub(wanted.saturating_add(GAP)) {
            left = rest;
            chosen.push((column, wanted));
        }
    }
    chosen.sort_by_key(|(column, _)| Column::ALL.iter().position(|known| known == column));
    chosen
}

/// Text that is too wide, with a mark where it ends.
fn cut(line: &Line<'_>, width: u16) -> Line<'static> {
    let (text, mut left) = (line.to_string(), usize::from(width).saturating_sub(1));
    let kept = text.split_inclusive(|_| true).take_while(|character| {
        left.checked_sub(Span::from(*character).width()).inspect(|rest| left = *rest).is_some()
    });
    let style = line.spans.first().map(|span| span.style).unwrap_or_default();
    Span::styled(String::from_iter(kept) + "…", style).into()
}

fn detail(frame: &mut Frame<'_>, job: &Status, area: Rect, now: Time) {
    let title = format!(" {} ", printable(&job.name)).bold().not_dim();
    let block = Block::new().borders(Borders::TOP).border_style(Style::new().dim()).title(title);
    let mut room = block.inner(area);
    frame.render_widget(block, area);
    let mut all = words::details(job, now);
    // What the table has no room for comes first.
    all.sort_by_key(|(label, _)| !["why", "decision", "warning"].contains(label));
    let labels = all.iter().map(|(label, _)| label.len()).max().unwrap_or(0).clamp(10, 20) as u16;
    for (label, text) in all {
        let [left, right] = Layout::horizontal([Constraint::Length(labels), Constraint::Fill(1)])
            .spacing(GAP)
            .areas(room);
        let text = Line::from(printable(&text));
        // Wrapping at words leaves some of each line empty.
        let lines = match text.width() <= right.width.into() {
            true => 1,
            false => (text.width() + 12).div_ceil(right.width.max(1).into()).min(3) as u16,
        };
        let height = lines.min(room.height);
        let style = if label == "warning" { Style::new().yellow() } else { Style::new().dim() };
        frame.render_widget(Line::styled(printable(label), style), Rect { height, ..left });
        frame.render_widget(
            Paragraph::new(text).wrap(Wrap { trim: true }),
            Rect { height, ..right },
        );
        room.y += height;
        room.height -= height;
    }
}

fn keys(frame: &mut Frame<'_>, view: &View, area: Rect) {
    let sort = format!("sorted by {}", view.order.name());
    let keys = [("q", "quit"), ("↑↓", "select"), ("d", "details"), ("s", sort.as_str())];
    let has_jobs = view.rows().any(|(_, is_within)| is_within);
    let folding = has_jobs.then_some(("a", if view.shows_all { "fold" } else { "all jobs" }));
    let spans = keys
        .into_iter()
        .chain(folding)
        .flat_map(|(key, does)| [key.cyan().bold(), format!(" {does}  ").dim()]);
    let last = (view.first + view.page).min(view.len());
    let place =
        (view.len() > view.page).then(|| format!("{}-{last} of {}", view.first + 1, view.len()));
    ends(frame, Line::from_iter(spans), place.unwrap_or_default().dim().into(), area);
}
