//! Results as Markdown.

use crate::row::Bound;
use crate::{Row, Unit};

/// The rows as a Markdown table.
pub fn table(rows: &[Row]) -> String {
    let head = "| case | ours | peer | peer's | ratio (quartiles) | target | result |\n\
                |---|--:|---|--:|--:|--:|---|\n";
    rows.iter().fold(head.to_owned(), |table, row| table + &line(row) + "\n")
}

pub(crate) fn line(row: &Row) -> String {
    let [peer, theirs, ratio] = row.peer.as_ref().map_or_else(Default::default, |peer| {
        let ratio = peer.ratio.map_or("undefined".to_owned(), |ratio| {
            let [lower, median, upper] =
                [ratio.lower, ratio.median, ratio.upper].map(|value| Unit::Plain.show(value));
            if lower == upper { median } else { format!("{median} ({lower} to {upper})") }
        });
        [peer.name.clone(), row.unit.show(peer.figure), ratio]
    });
    let [target, result] = row.target.map_or_else(Default::default, |target| {
        let (sign, bound) = match target.bound {
            Bound::AtMost(bound) => ('≤', bound),
            Bound::AtLeast(bound) => ('≥', bound),
        };
        let unit = if row.peer.is_some() { Unit::Plain } else { row.unit };
        let result = if target.met { "met" } else { "**missed**" };
        [format!("{sign} {}", unit.show(bound)), result.to_owned()]
    });
    let cells = [row.case.clone(), row.unit.show(row.ours), peer, theirs, ratio, target, result];
    format!("| {} |", cells.map(|cell| cell.replace('|', "\\|")).join(" | "))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use rt_core::Bytes;

    use super::*;
    use crate::{Nanos, Percent, Series};

    #[test]
    fn every_kind_of_row_is_shown_also_after_json() {
        let ticks = Series::new("qoe", [1.2, 2.0, 2.8].map(Nanos));
        let seconds = |name, millis| Series::new(name, [Duration::from_millis(millis)]);
        let bytes = |name, count| Series::new(name, [Bytes::new(count)]);
        let rows = [
            Row::ratio("tick", &ticks, &Series::new("lock", [Nanos(8.0); 3])).at_most(0.3),
            Row::ratio("run", &seconds("qoe", 60_720), &seconds("bare", 60_000)).at_most(1.01),
            Row::ratio("header", &bytes("qoe", 16), &bytes("system", 0)).at_most(2.0),
            Row::figure("saved", Percent(39.5)).at_least(40.0),
            Row::figure("a|b", Nanos(-2500.0)),
        ];
        let rows: Vec<Row> = serde_json::from_str(&serde_json::to_string(&rows).unwrap()).unwrap();
        assert_eq!(
            table(&rows),
            "| case | ours | peer | peer's | ratio (quartiles) | target | result |\n\
             |---|--:|---|--:|--:|--:|---|\n\
             | tick | 2.00 ns | lock | 8.00 ns | 0.250 (0.200 to 0.300) | ≤ 0.300 | met |\n\
             | run | 60.7 s | bare | 60.0 s | 1.012 | ≤ 1.010 | **missed** |\n\
             | header | 16 B | system | 0 B | undefined | ≤ 2.00 | **missed** |\n\
             | saved | 39.5% |  |  |  | ≥ 40.0% | **missed** |\n\
             | a\\|b | -2.50 µs |  |  |  |  |  |\n"
        );
    }
}
