//! The command line and the output of one suite.

use std::{env, process};

use crate::{Row, table};

/// Selects a suite's cases, and prints their results.
#[derive(Debug)]
pub struct Suite {
    filters: Vec<String>,
    json: bool,
    rows: Vec<Row>,
}

impl Suite {
    /// Reads `[CASE…] [--json]` from the command line. Any other option ends the program.
    pub fn from_args() -> Self {
        let (options, filters): (Vec<String>, _) =
            env::args().skip(1).partition(|argument| argument.starts_with('-'));
        if let Some(unknown) = options.iter().find(|option| *option != "--json") {
            eprintln!("unknown option {unknown:?}; a suite takes [CASE…] [--json]");
            process::exit(2);
        }
        if cfg!(debug_assertions) {
            eprintln!("warning: this build is not optimised; measure with --release");
        }
        Self { filters, json: !options.is_empty(), rows: Vec::new() }
    }

    /// Whether to run `case`: it contains one of the arguments, or there are none.
    pub fn wants(&self, case: &str) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|filter| case.contains(filter))
    }

    /// Adds a result, and prints it at once unless the output is JSON.
    pub fn report(&mut self, row: Row) {
        if self.json {
            eprintln!("measured: {}", row.case);
        } else {
            if self.rows.is_empty() {
                print!("{}", table(&[]));
            }
            println!("{}", table::line(&row));
        }
        self.rows.push(row);
    }

    /// Completes the output. Ends the program with status 2 if the arguments selected nothing.
    pub fn finish(self) {
        if self.rows.is_empty() && !self.filters.is_empty() {
            eprintln!("no case contains any of {:?}; give none to run them all", self.filters);
            process::exit(2);
        }
        if self.json {
            println!("{}", serde_json::to_string(&self.rows).expect("rows are plain data"));
        }
    }
}
