//! Traces of use, in the form of the PlanetLab and Google sets: one file for each machine or job.

use std::path::Path;
use std::time::Duration;

use super::{Error, for_each_file, out_of_memory, quoted, why_useless};

/// What one job or virtual machine used, as shares of its own size. A share may be above 1.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Usage {
    /// The name of its file.
    pub(crate) name: String,
    /// CPU at each step. Never empty.
    pub(crate) cpu: Vec<f64>,
    /// Memory at each step, or empty if the trace has none.
    pub(crate) memory: Vec<f64>,
}

impl Usage {
    /// The time between the samples of the public traces.
    pub(crate) const STEP: Duration = Duration::from_secs(300);

    /// Reads a trace whose lines each hold a percentage of CPU, and perhaps one of memory.
    pub(crate) fn parse(name: &str, text: &str) -> Result<Self, Error> {
        const REMEDY: &str = "give each line a percentage of CPU, then perhaps a space and one of \
            memory, as in `12.5 40`";
        if let Some(cause) = why_useless(text) {
            return Err(Error::new(cause, REMEDY));
        }
        let mut usage = Self { name: name.to_owned(), cpu: Vec::new(), memory: Vec::new() };
        for (index, line) in text.lines().enumerate() {
            let refuse = |cause: String| Error::new(cause, REMEDY).at_line(index + 1);
            let share = |word: &str| match word.parse::<f64>() {
                Ok(percent) if (0.0..=1e6).contains(&percent) => Ok(percent / 100.0),
                _ => Err(refuse(format!("{} is not a percentage", quoted(word)))),
            };
            let mut words = line.split_whitespace();
            let Some(cpu) = words.next().filter(|word| !word.starts_with('#')) else { continue };
            for (samples, word) in [(&mut usage.cpu, Some(cpu)), (&mut usage.memory, words.next())]
            {
                let Some(word) = word else { continue };
                samples.try_reserve(1).map_err(out_of_memory)?;
                samples.push(share(word)?);
            }
            if words.next().is_some() {
                return Err(refuse("this line has more than two values".to_owned()));
            }
            if !usage.memory.is_empty() && usage.memory.len() != usage.cpu.len() {
                return Err(refuse("some lines have memory and others do not".to_owned()));
            }
        }
        if usage.cpu.is_empty() {
            return Err(Error::new("the trace is empty", REMEDY));
        }
        Ok(usage)
    }
}

/// The traces in a folder, a tar archive or one file, in the order of their names. Never empty.
pub(crate) fn read_usage(path: &Path) -> Result<Vec<Usage>, Error> {
    let mut traces = Vec::new();
    for_each_file(path, |name, text| {
        traces.push(Usage::parse(name, text)?);
        Ok(())
    })?;
    if traces.is_empty() {
        let remedy = "name the folder that holds a file for each job";
        return Err(Error::new("it holds no traces", remedy).in_file(path.display()));
    }
    traces.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(traces)
}
