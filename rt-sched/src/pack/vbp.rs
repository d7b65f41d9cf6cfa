//! The `.vbp` format of VPSolver and of the benchmarks of vector packing.

use super::Problem;
use crate::input::{Error, quoted};

const FORM: &str = "a .vbp file holds the number of resources, their capacities, the number of \
    rows, and then for each row its needs and how many jobs have them";

impl Problem {
    /// Reads the text of a `.vbp` file. A row with a multiplicity is that many jobs.
    pub(super) fn parse_vbp(text: &str) -> Result<Self, Error> {
        let lines = (1..).zip(text.lines().map(|line| line.split('#').next().unwrap_or(line)));
        let lines = lines.filter(|(_, line)| !line.starts_with("```"));
        let mut words = lines.flat_map(|(at, line)| line.split_whitespace().map(move |w| (at, w)));
        let mut next = |what: &str| {
            let ended = || Error::new(format!("the file ends where {what} is due"), FORM);
            let (line, word) = words.next().ok_or_else(ended)?;
            let cause = || format!("{what} must be a whole number, and is {}", quoted(word));
            let number = word.parse().map_err(|_| Error::new(cause(), FORM).at_line(line))?;
            Ok::<(usize, u64), Error>((line, number))
        };
        let (line, width) = next("the number of resources")?;
        Self::check_resources(width).map_err(|error| error.at_line(line))?;
        let capacity = (0..width).map(|_| Ok(next("a capacity")?.1));
        let capacity = capacity.collect::<Result<_, Error>>()?;
        let mut problem = Self::new(capacity).map_err(|error| error.at_line(line))?;
        let (_, rows) = next("the number of rows")?;
        for _ in 0..rows {
            let need = (0..width).map(|_| Ok(next("a need")?.1));
            let need: Vec<u64> = need.collect::<Result<_, Error>>()?;
            let (line, count) = next("a multiplicity")?;
            let count = usize::try_from(count).unwrap_or(usize::MAX);
            problem.add(&need, count).map_err(|error| error.at_line(line))?;
        }
        match words.next() {
            Some((line, _)) => {
                let cause = format!("the file goes on after its {rows} rows");
                Err(Error::new(cause, FORM).at_line(line))
            }
            None => Ok(problem),
        }
    }
}
