//! A program's stages as a table.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use rt_core::Bytes;

use super::{MOST_STAGES, Program, Stage};
use crate::input::{Error, Limit, Row, Table, quoted};

const STAGE: [&str; 4] = ["stage", "name", "step", "method"];
const LOCAL: [&str; 2] = ["local", "local time"];
const REMOTE: [&str; 2] = ["remote", "remote time"];
const CALLER: [&str; 3] = ["caller", "parent", "called by"];
const INPUT: [&str; 3] = ["input", "in", "input size"];
const OUTPUT: [&str; 3] = ["output", "out", "output size"];
const CORES: [&str; 2] = ["cores", "max cores"];
const PINNED: [&str; 1] = ["pinned"];
const NOTES: [&str; 5] = ["note", "notes", "comment", "comments", "description"];
const COLUMNS: [&[&str]; 9] =
    [&STAGE, &LOCAL, &REMOTE, &CALLER, &INPUT, &OUTPUT, &CORES, &PINNED, &NOTES];

/// The stages of a table.
#[derive(Clone, Debug)]
pub struct Listed {
    /// The stages, in the order of their rows.
    pub program: Program,
    /// Their names.
    pub names: Vec<String>,
    /// The columns that mean nothing here. One may be a misspelling.
    pub ignored: Vec<String>,
}

impl Listed {
    /// Reads the table at `path`. A transfer takes its size over the `bandwidth`, which is the bytes of
    /// one second, and half of the `round_trip`.
    ///
    /// # Errors
    /// If the table is faulty, or a stage has data to send and there is no bandwidth.
    pub fn read(
        path: &Path,
        bandwidth: Option<Bytes>,
        round_trip: Duration,
    ) -> Result<Self, Error> {
        let sending = |size: Bytes| {
            let seconds =
                if size == Bytes::ZERO { 0.0 } else { size.get() as f64 / bandwidth?.get() as f64 };
            let time = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
            Some(time.saturating_add(round_trip / 2))
        };
        let firsts = COLUMNS.iter().map(|names| names[0]);
        let known = Vec::from_iter(firsts.chain(COLUMNS.concat()));
        let table = Table::read(path, &known, Limit::SMALL)?;
        if table.rows().len() > MOST_STAGES {
            let cause = format!("it has more than {MOST_STAGES} stages");
            return Err(table.error(cause, "join the small ones with their callers"));
        }
        let (name, local) = (table.require(&STAGE)?, table.require(&LOCAL)?);
        let (remote, caller) = (table.require(&REMOTE)?, table.column(&CALLER)?);
        let (input, output) = (table.column(&INPUT)?, table.column(&OUTPUT)?);
        let (cores, pinned) = (table.column(&CORES)?, table.column(&PINNED)?);
        let read = [Some(name), Some(local), Some(remote), caller, input, output, cores, pinned];
        let ignored = table.ignored(&[&read[..], &[table.column(&NOTES)?]].concat());

        let rows = Vec::from_iter(table.rows());
        let mut index_of = HashMap::new();
        for (index, row) in rows.iter().enumerate() {
            if row.text(name).is_empty() {
                return Err(row.error("this stage has no name", "name it, or remove the row"));
            }
            if let Some(first) = index_of.insert(row.text(name).to_lowercase(), index) {
                let (name, line) = (quoted(row.text(name)), rows[first].line());
                return Err(row.error(format!("{name} is also on line {line}"), "rename one"));
            }
        }
        let find = |row: Row<'_>, column| {
            index_of.get(&row.text(column).to_lowercase()).copied().ok_or_else(|| {
                let remedy = "name another row's stage, or leave the cell empty";
                row.error(format!("the caller {} is not a stage", quoted(row.text(column))), remedy)
            })
        };
        let stage = |row: &Row<'_>| {
            let transfer = |column| {
                sending(row.optional(column, Row::size)?.unwrap_or_default()).ok_or_else(|| {
                    row.error("this stage has data to send", "give the link's bandwidth")
                })
            };
            let stays = row.optional(pinned, Row::flag)?.unwrap_or(false);
            let remote = row.optional(Some(remote).filter(|_| !stays), Row::time)?;
            let stage = Stage::new(row.optional(caller, find)?, row.time(local)?, remote);
            let most_cores = match row.optional(cores, Row::count)? {
                Some(0) if remote.is_some() => {
                    return Err(row.error("a stage cannot run on 0 cores", "write 1 or more"));
                }
                most => most.and_then(|it| it.try_into().ok()).unwrap_or(u32::MAX),
            };
            Ok(Stage { most_cores, ..stage.transfers(transfer(input)?, transfer(output)?) })
        };
        let stages = rows.iter().map(stage).collect::<Result<_, _>>()?;
        let program = Program::checked(stages, |index| {
            let cause = "the callers of this stage call each other in a circle";
            rows[index].error(cause, "leave the caller of the first stage empty")
        });
        let program = program.map_err(|error| error.in_file(path.display()))?;
        Ok(Self { program, names: rows.iter().map(|row| row.text(name).into()).collect(), ignored })
    }
}
