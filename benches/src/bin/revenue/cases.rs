//! The scenarios that are measured, as text.

use std::fmt::Write;

use fastrand::Rng;

pub(crate) const HEURISTICS: [&str; 4] = ["min", "max", "min-class", "max-class"];

const DATA_CENTRES: [&str; 3] = [
    include_str!("../../../../examples/scenarios/size-1.yaml"),
    include_str!("../../../../examples/scenarios/size-2.yaml"),
    include_str!("../../../../examples/scenarios/size-3.yaml"),
];

/// The example of the thesis's data centre of this `size`.
pub(crate) fn data_centre(size: u8, seed: u64) -> String {
    format!("seed: {seed}\n{}", DATA_CENTRES[usize::from(size) - 1])
}

/// The same `example` with its types shuffled, so that they are not in step with the hosts.
pub(crate) fn with_shuffled_types(example: String, seed: u64) -> String {
    let listed = example.split_once("type: [").and_then(|(_, rest)| rest.split_once(']'));
    let listed = listed.expect("the example lists its types").0;
    let (mut rng, mut types) =
        (Rng::with_seed(seed), Vec::from_iter(listed.split(", ")).repeat(110));
    types.chunks_mut(40).for_each(|stretch| rng.shuffle(stretch));
    example.replace(listed, &types.join(", ")).replace("random, optimal, margin-all, ", "")
}

/// Size-3 at its highest load, so many `times` over.
pub(crate) fn scaled(times: usize, scheduler: &str) -> String {
    let (rest, _) = DATA_CENTRES[2].split_once("schedulers:").expect("the example has schedulers");
    let rest = rest.replace("count: 40", &format!("count: {}", 40 * times));
    format!("{}schedulers: {scheduler}", rest.replace("$vms", &(405 * times).to_string()))
}

#[derive(Clone, Copy)]
pub(crate) enum Arrivals {
    /// All at one instant, each for an hour.
    Together,
    /// Five times as many, over ten hours, each for a fixed time of two hours on average.
    Terms,
    /// The same, each until its work is done.
    Work,
}

/// Hosts and requests of any size, class and price, under the heuristics, ours and `another` scheduler.
pub(crate) fn random(
    rng: &mut Rng,
    hosts: usize,
    requests: usize,
    arrivals: Arrivals,
    another: &str,
) -> String {
    let mut text = format!(
        "enforce_memory: {}\nutility: {{ max_degradation: {}% }}\n\
         schedulers: [{}, optimal, margin, {another}]\nhosts:\n",
        rng.bool(),
        rng.u32(20..=70),
        HEURISTICS.join(", ")
    );
    for _ in 0..hosts {
        let (cores, power, memory) = (rng.u32(1..=4), 20 * rng.u32(75..=150), rng.u32(6..=16));
        _ = writeln!(text, "- {{ cores: {cores}, power: {power} MIPS, memory: {memory}GB }}");
    }
    text += "requests:\n";
    for _ in 0..requests * if matches!(arrivals, Arrivals::Together) { 1 } else { 5 } {
        let (cores, power, memory) = (rng.u32(1..=2), 100 * rng.u32(5..=26), rng.u32(1..=4));
        let class = ["high", "medium", "low"][rng.usize(..3)];
        let price = f64::from(power) / 1000.0 * (0.6 + 0.6 * rng.f64());
        let (at, length) = (rng.u32(..36_000), rng.u32(600..13_800));
        let when = match arrivals {
            Arrivals::Together => "term: 1h".to_owned(),
            Arrivals::Terms => format!("at: {at}s, term: {length}s"),
            Arrivals::Work => format!("at: {at}s, duration: {length}s"),
        };
        _ = writeln!(
            text,
            "- {{ cores: {cores}, power: {power} MIPS, memory: {memory}GB, class: {class}, \
             price_per_core_hour: {price:.2}, {when} }}"
        );
    }
    text
}
