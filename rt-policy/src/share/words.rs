//! Amounts and times as the reasons give them.

use std::time::Duration;

use rt_core::Bytes;

use super::needs::{Kind, Room};

pub(super) fn cpu(hundredths: u64) -> String {
    match hundredths {
        100 => "1 core".to_owned(),
        _ => format!("{} cores", hundredths as f64 / 100.0),
    }
}

pub(super) fn memory(mib: u64) -> String {
    Bytes::mib(mib).to_string()
}

pub(super) fn room(room: Room) -> String {
    match room {
        Room { cpu: 0, memory: mib } => memory(mib),
        Room { cpu: hundredths, memory: 0 } => cpu(hundredths),
        _ => format!("{} and {}", cpu(room.cpu), memory(room.memory)),
    }
}

pub(super) fn noun(kind: Kind) -> &'static str {
    if kind == Kind::Cpu { "CPU" } else { "heap" }
}

pub(super) fn amount(kind: Kind, amount: u64) -> String {
    if kind == Kind::Cpu { cpu(amount) } else { memory(amount) }
}

/// As in `CPU down to 0.4 cores`.
pub(super) fn change(kind: Kind, from: u64, to: u64) -> String {
    format!("{} {} to {}", noun(kind), if to > from { "up" } else { "down" }, amount(kind, to))
}

/// As in `12% faster`, for a rate that changes by this `share`, unless that is next to nothing.
pub(super) fn speed(share: f64) -> Option<String> {
    let (percent, way) =
        ((100.0 * share).abs().round(), if share > 0.0 { "faster" } else { "slower" });
    (percent > 0.0).then(|| format!("{percent}% {way}"))
}

pub(super) fn time(time: Duration) -> String {
    match time.as_secs_f64() {
        seconds if seconds < 9.95 => format!("{}s", (seconds * 10.0).round() / 10.0),
        seconds if seconds < 120.0 => format!("{seconds:.0}s"),
        seconds if seconds < 7200.0 => format!("{:.0}min", seconds / 60.0),
        seconds => format!("{:.1}h", seconds / 3600.0),
    }
}

/// The first few of `names`, quoted.
pub(super) fn names<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let names: Vec<String> = names.map(|name| format!("`{name}`")).collect();
    match names.split_last() {
        _ if names.len() > 4 => format!("{} and {} more", names[..3].join(", "), names.len() - 3),
        Some((last, others)) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => names.concat(),
    }
}
