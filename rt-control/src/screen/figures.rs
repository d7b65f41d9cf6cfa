//! Work, rates and times as people read them. Pure.

use std::time::Duration;

use rt_core::Fraction;

/// As in "43.2% (432 of 1000)", or "432 done".
pub fn share(done: f64, total: Option<f64>) -> String {
    match total {
        Some(total) => {
            let percent = (Fraction::clamped(done / total).get() * 1000.0).floor() / 10.0;
            format!("{percent:.1}% ({} of {})", count(done), count(total))
        }
        None => format!("{} done", count(done)),
    }
}

/// A rate, by the second, minute or hour.
pub fn rate(per_second: f64) -> String {
    let (amount, unit) = match per_second {
        1.0.. | 0.0 => (per_second, "s"),
        _ if per_second * 60.0 >= 1.0 => (per_second * 60.0, "min"),
        _ => (per_second * 3600.0, "h"),
    };
    match amount {
        0.0 | 0.1..100.0 => format!("{amount:.1}/{unit}"),
        _ => format!("{}/{unit}", count(amount)),
    }
}

/// An amount of work, as in "0.0002", "432" or "2.50G".
pub fn count(amount: f64) -> String {
    if amount > 0.0 && !(1e-4..1e15).contains(&amount) {
        return format!("{amount:.2e}");
    }
    if amount < 10.0 {
        let three_digits: f64 = format!("{amount:.2e}").parse().unwrap_or(amount);
        return three_digits.to_string();
    }
    let large = [(1e12, 'T'), (1e9, 'G'), (1e6, 'M')].into_iter().find(|&(unit, _)| amount >= unit);
    large.map_or_else(
        || format!("{:.0}", amount.floor()),
        |(unit, name)| format!("{:.2}{name}", amount / unit),
    )
}

/// A time to its two largest units.
pub fn roughly(time: Duration) -> String {
    let seconds = time.as_secs();
    match seconds {
        ..60 => format!("{seconds}s"),
        60..3600 => format!("{}min {}s", seconds / 60, seconds % 60),
        3600..86_400 => format!("{}h {}min", seconds / 3600, seconds % 3600 / 60),
        _ => format!("{}d {}h", seconds / 86_400, seconds % 86_400 / 3600),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_read_well_at_any_scale() {
        assert_eq!(share(9999.0, Some(10_000.0)), "99.9% (9999 of 10000)");
        assert_eq!(share(2.5e9, None), "2.50G done");
        assert_eq!(
            [rate(0.0), rate(0.001), rate(0.5), rate(3e7)],
            ["0.0/s", "3.6/h", "30.0/min", "30.00M/s"]
        );
        assert_eq!(
            [0.0, 3e-7, 2e-4, 5.123, 7.0, 3e25].map(count),
            ["0", "3.00e-7", "0.0002", "5.12", "7", "3.00e25"]
        );
        assert_eq!(rate(1e-6), "0.0036/h");
        assert_eq!(roughly(Duration::from_secs(200_000)), "2d 7h");
    }
}
