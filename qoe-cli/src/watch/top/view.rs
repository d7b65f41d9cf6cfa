//! What the screen shows, and how keys change that: [`View`]. Pure.

use ratatui::crossterm::event::KeyCode;
use rt_control::{State, Status};

use crate::watch::{fold, words};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    /// Jobs that are stuck first, then those that run, wait and have ended.
    State,
    Name,
    Cpu,
    Memory,
}

impl Order {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::State => "state",
            Self::Name => "name",
            Self::Cpu => "cpu",
            Self::Memory => "memory",
        }
    }

    fn next(self) -> Self {
        match self {
            Self::State => Self::Name,
            Self::Name => Self::Cpu,
            Self::Cpu => Self::Memory,
            Self::Memory => Self::State,
        }
    }

    fn sort(self, jobs: &mut [Status]) {
        let rank = |job: &Status| match (self, job.state) {
            (Self::Name, _) => 0.0,
            (Self::Cpu, _) => -words::cpu(job).0.unwrap_or(-1.0),
            (Self::Memory, _) => -words::memory(job).0.map_or(-1.0, |bytes| bytes as f64),
            (Self::State, _) if job.stalled => 0.0,
            (Self::State, State::Silent) => 0.0,
            (Self::State, _) => 1.0 + f64::from(fold::rank(job)),
        };
        // A queue keeps its own order.
        let name =
            |job: &Status| (self != Self::State || fold::rank(job) < 2).then(|| job.name.clone());
        jobs.sort_by(|a, b| rank(a).total_cmp(&rank(b)).then_with(|| name(a).cmp(&name(b))));
    }
}

/// A job's place: among all, and perhaps among a supervisor's.
type Place = (usize, Option<usize>);

pub(super) struct View {
    pub(super) host: Option<String>,
    /// `None` until the first look.
    pub(super) all: Option<Vec<Status>>,
    /// The same as it is shown, and whether that is with a row for each job.
    shown: Vec<Status>,
    pub(super) shows_all: bool,
    places: Vec<Place>,
    pub(super) selected: usize,
    /// The first row on the screen, and how many fitted when it was last drawn.
    pub(super) first: usize,
    pub(super) page: usize,
    pub(super) order: Order,
    pub(super) has_details: bool,
}

impl View {
    pub(super) fn new(host: Option<String>) -> Self {
        let (all, places, order) = (None, Vec::new(), Order::State);
        Self {
            host,
            all,
            shown: Vec::new(),
            shows_all: false,
            places,
            selected: 0,
            first: 0,
            page: 1,
            order,
            has_details: true,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.places.len()
    }

    /// A row, and whether it is a supervisor's job.
    pub(super) fn row(&self, index: usize) -> Option<(&Status, bool)> {
        let (top, within) = *self.places.get(index)?;
        let top = self.shown.get(top)?;
        Some((within.map_or(top, |within| &top.jobs[within]), within.is_some()))
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = (&Status, bool)> {
        (0..self.len()).filter_map(|index| self.row(index))
    }

    /// The selected row, with all its jobs if it has any.
    pub(super) fn chosen(&self) -> Option<&Status> {
        let (row, _) = self.row(self.selected)?;
        let is_same = |it: &&Status| it.name == row.name && it.identity.dir == row.identity.dir;
        self.all.iter().flatten().find(is_same).or(Some(row))
    }

    /// Every job, also those that have no row of their own.
    pub(super) fn jobs(&self) -> impl Iterator<Item = &Status> {
        self.all.iter().flatten().flat_map(|status| [status].into_iter().chain(&status.jobs))
    }

    /// The selection stays with its job.
    pub(super) fn update(&mut self, all: Vec<Status>) {
        let chosen =
            self.row(self.selected).map(|(job, _)| (job.name.clone(), job.identity.dir.clone()));
        self.shown.clone_from(&all);
        self.order.sort(&mut self.shown);
        for status in &mut self.shown {
            if !self.shows_all {
                status.jobs = fold::fold(&status.jobs);
            }
            self.order.sort(&mut status.jobs);
        }
        let family = |(top, status): (usize, &Status)| {
            [None].into_iter().chain((0..status.jobs.len()).map(Some)).map(move |it| (top, it))
        };
        self.places = self.shown.iter().enumerate().flat_map(family).collect();
        self.all = Some(all);
        let place = chosen.and_then(|(name, dir)| {
            self.rows().position(|(job, _)| job.name == name && job.identity.dir == dir)
        });
        self.select(place.unwrap_or(self.selected));
    }

    pub(super) fn press(&mut self, key: KeyCode) {
        match key {
            KeyCode::Up | KeyCode::Char('k') => self.select(self.selected.saturating_sub(1)),
            KeyCode::Down | KeyCode::Char('j') => self.select(self.selected + 1),
            KeyCode::PageUp => self.select(self.selected.saturating_sub(self.page)),
            KeyCode::PageDown | KeyCode::Char(' ') => self.select(self.selected + self.page),
            KeyCode::Home | KeyCode::Char('g') => self.select(0),
            KeyCode::End | KeyCode::Char('G') => self.select(usize::MAX),
            KeyCode::Enter | KeyCode::Char('d') => self.has_details = !self.has_details,
            KeyCode::Char(key @ ('s' | 'a')) => {
                match key {
                    's' => self.order = self.order.next(),
                    _ => self.shows_all = !self.shows_all,
                }
                // With no row to stay with, the selection goes to the top.
                self.selected = 0;
                if let Some(all) = self.all.take() {
                    self.update(all);
                }
            }
            _ => {}
        }
    }

    fn select(&mut self, index: usize) {
        self.selected = index.min(self.len().saturating_sub(1));
    }

    /// Scrolls so that the selection is among `page` rows, and no room is wasted.
    pub(super) fn fit(&mut self, page: usize) {
        self.page = page.max(1);
        let lowest = (self.selected + 1).saturating_sub(self.page);
        self.first =
            self.first.min(self.len().saturating_sub(self.page)).clamp(lowest, self.selected);
    }
}
