//! Schedulers' results side by side, as a table, JSON, CSV or a page: [`Output::write`].

mod cells;
mod page;

use std::path::PathBuf;

use maud::Markup;
use rt_sched::Summary;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

pub(crate) use self::cells::{amount, percent, time};
pub(crate) use self::page::{line, wait_chart};
use super::words::{lines, remark};
use crate::failure::Failure;
use crate::output::{self, columns, printable};

#[derive(clap::Args)]
pub(crate) struct Output {
    /// Print the results as JSON: an array with one object for each scheduler
    #[arg(long, conflicts_with = "csv")]
    json: bool,
    /// Print the results as CSV
    #[arg(long)]
    csv: bool,
    /// Also write a page with plots, which needs no network
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

#[derive(Default)]
pub(crate) struct Results {
    pub(crate) title: String,
    /// Sentences. They go to standard error beside JSON and CSV.
    pub(crate) notes: Vec<String>,
    pub(crate) rows: Vec<Row>,
    /// What to put before the page's own plots.
    pub(crate) plots: Markup,
    /// Fields that each object of the JSON gets as well.
    pub(crate) details: Map<String, Value>,
}

#[derive(Serialize)]
pub(crate) struct Row {
    /// What sets it apart besides its scheduler, such as the values of a sweep.
    #[serde(flatten, serialize_with = "in_order")]
    pub(crate) labels: Vec<(String, Value)>,
    #[serde(flatten)]
    pub(crate) summary: Summary,
}

fn in_order<S: Serializer>(labels: &[(String, Value)], to: S) -> Result<S::Ok, S::Error> {
    to.collect_map(labels.iter().map(|(name, value)| (name, value)))
}

impl Output {
    pub(crate) fn write(&self, results: &Results) -> Result<(), Failure> {
        #[derive(Serialize)]
        struct Object<'a> {
            #[serde(flatten)]
            row: &'a Row,
            #[serde(flatten)]
            details: &'a Map<String, Value>,
        }

        if self.json || self.csv {
            remark(&results.notes);
        }
        if self.json {
            let details = &results.details;
            output::json(&Vec::from_iter(results.rows.iter().map(|row| Object { row, details })))?;
        } else if self.csv {
            output::text(&cells::csv(&results.rows))?;
        } else {
            let (cells, words) = cells::for_people(&results.rows);
            let numeric = Vec::from_iter(words..cells[0].len());
            let (table, notes) = (columns(cells.into_iter(), &numeric), lines(&results.notes));
            output::text(&format!("{}\n\n{table}\n\n{notes}", printable(&results.title)))?;
        }
        // Last, so that a path that cannot be written does not cost the results.
        let Some(path) = &self.html else { return Ok(()) };
        std::fs::write(path, page::render(results)).map_err(|error| {
            Failure::other(format!(
                "cannot write {path:?}: {error}\n  help: name another file with --html"
            ))
        })
    }

    /// Fails if the page would be written over `input`.
    pub(crate) fn spare(&self, input: &std::path::Path) -> Result<(), Failure> {
        let page = self.html.as_ref().and_then(|path| path.canonicalize().ok());
        if page.is_some() && page == input.canonicalize().ok() {
            return Err(Failure::usage(format!(
                "--html would overwrite {input:?}\n  help: name another file"
            )));
        }
        Ok(())
    }
}
