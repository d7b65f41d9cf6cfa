//! The indices of a job array, as `--array` takes them. Pure.

use std::collections::BTreeSet;

/// Slurm's default is 1,001.
const MOST: usize = 100_000;

/// Reads a list such as `0-15:4,20%2`. The error is a message for the user.
pub(super) fn parse(text: &str) -> Result<BTreeSet<u32>, String> {
    let mut all = BTreeSet::new();
    let list = text.split('%').next().unwrap_or_default().trim_matches(['[', ']']);
    for part in list.split(',') {
        let (range, step) = part.split_once(':').unwrap_or((part, "1"));
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        match [first, last, step].map(|number| number.trim().parse::<u32>().ok()) {
            [Some(first), Some(last), Some(step @ 1..)] if first <= last => {
                all.extend((first..=last).step_by(step as usize).take(MOST + 1));
            }
            _ => {
                return Err(format!(
                    "{part:?} is no part of an array\n  help: write it as in 0-15, 1,3,7 or 0-99:10%4"
                ));
            }
        }
        if all.len() > MOST {
            return Err(format!("the array has over {MOST} tasks\n  help: submit it in parts"));
        }
    }
    Ok(all)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_steps_and_lists_are_read_and_nonsense_refused() {
        assert_eq!(parse("0-15:4,20,2-3%2"), Ok([0, 2, 3, 4, 8, 12, 20].into()));
        for bad in ["", "3-1", "1-5:0", "a", "0-4000000000"] {
            assert!(parse(bad).unwrap_err().contains("help:"), "{bad}");
        }
    }
}
