//! The indices of an array of jobs, as Slurm writes them: [`Array`].

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::quoted;
use crate::share::Refusal;

/// Slurm's default is 1,001.
const MOST: usize = 100_000;

/// It stands between the name of an array and the index of a task. No other name has it.
const SEPARATOR: char = ':';

/// A list such as `0-15:4,20%2`, of which at most two tasks run at once.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Array {
    /// One for each task.
    pub indices: BTreeSet<u32>,
    /// How many of them may run at a time.
    pub at_once: Option<u32>,
}

impl Array {
    /// The name of one task of the array `name`, as in `sweep:3`.
    pub fn task(name: &str, index: u32) -> String {
        format!("{name}{SEPARATOR}{index}")
    }

    /// The name that a job has in its file and, if it is a task of an array, its index.
    pub fn split(job: &str) -> (&str, Option<&str>) {
        job.split_once(SEPARATOR).map_or((job, None), |(name, index)| (name, Some(index)))
    }

    /// Whether `name` is that of `job`, or of the array that it is a task of.
    pub fn covers(name: &str, job: &str) -> bool {
        name == job || name == Self::split(job).0
    }
}

impl FromStr for Array {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let refuse = |part: &str| {
            let cause = format!("{} is no part of an array", quoted(part));
            Refusal::new(cause, "write it as in 1-30, 1,3,7 or 0-99:10%4")
        };
        let number = |text: &str| text.trim().parse::<u32>().ok();
        let (list, at_once) = match text.split_once('%') {
            Some((list, most)) => (list, Some(number(most).ok_or_else(|| refuse(most))?)),
            None => (text, None),
        };
        let mut indices = BTreeSet::new();
        for part in list.trim_matches(['[', ']']).split(',') {
            let (range, step) = part.split_once(':').unwrap_or((part, "1"));
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            match [first, last, step].map(number) {
                [Some(first), Some(last), Some(step @ 1..)] if first <= last => {
                    indices.extend((first..=last).step_by(step as usize).take(MOST + 1));
                }
                _ => return Err(refuse(part)),
            }
            if indices.len() > MOST {
                let cause = format!("the array has over {MOST} tasks");
                return Err(Refusal::new(cause, "submit it in parts"));
            }
        }
        // As on Slurm, `%0` sets no limit.
        Ok(Self { indices, at_once: at_once.filter(|most| *most > 0) })
    }
}

impl fmt::Display for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let indices = Vec::from_iter(self.indices.iter().copied());
        let ranges = indices.chunk_by(|a, b| b - a == 1).map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
        f.write_str(&Vec::from_iter(ranges).join(","))?;
        self.at_once.map_or(Ok(()), |most| write!(f, "%{most}"))
    }
}

impl TryFrom<String> for Array {
    type Error = Refusal;

    fn try_from(text: String) -> Result<Self, Refusal> {
        text.parse()
    }
}

impl From<Array> for String {
    fn from(array: Array) -> Self {
        array.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_steps_and_lists_are_read_and_nonsense_refused() {
        let array: Array = "0-15:4,20,2-3%2".parse().unwrap();
        assert_eq!(array.to_string(), "0,2-4,8,12,20%2");
        for bad in ["", "3-1", "1-5:0", "a", "0-4000000000", "1-3%x"] {
            assert!(bad.parse::<Array>().is_err(), "{bad}");
        }
    }
}
