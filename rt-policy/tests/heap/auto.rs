//! `auto` and the division between a program's heaps, in simulated time.

use std::time::Duration;

use rt_core::{Bytes, Moment};
use rt_heap::Curve;
use rt_policy::{HeapGroup, HeapReading, Resizer};

use crate::heap;
use crate::program::{Program, Trace, looping, recurring, scrolling, skewed, time_with};

const MAX: Bytes = Bytes::mib(350);

fn mib(size: Bytes) -> f64 {
    size.get() as f64 / f64::from(1 << 20)
}

/// The least fixed size in MiB that keeps `trace` within `bound`, by bisection.
fn least_fixed(trace: &Trace, bound: f64) -> f64 {
    let (allowed, mut range) = (time_with(MAX, trace).mul_f64(1.0 + bound), (20, 350));
    while range.1 - range.0 > 2 {
        let middle = u64::midpoint(range.0, range.1);
        let is_within = time_with(Bytes::mib(middle), trace) <= allowed;
        range = if is_within { (range.0, middle) } else { (middle, range.1) };
    }
    range.1 as f64
}

#[test]
fn a_cache_keeps_the_bound_from_the_start_whatever_its_keys() {
    let phases = [skewed(1000, 40_000), looping(3000, 40_000), skewed(1000, 40_000)].concat();
    let traces = [
        ("skewed", skewed(4500, 70_000), 1.2),
        // Its curve is so flat that a few points of slowdown are worth half the memory.
        ("skewed, over the maximum", skewed(20_000, 50_000), 2.3),
        // At first these two look alike, so the caution that the second needs is wasted on the first.
        ("scrolling", scrolling(80_000), 1.5),
        ("recurring", recurring(50_000), 3.1),
        ("looping", looping(3000, 60_000), 1.05),
        ("in phases", phases, 1.05),
    ];
    for (name, trace, excess) in &traces {
        for bound in [0.03, 0.1, 0.3] {
            let (best, least) = (time_with(MAX, trace), least_fixed(trace, bound));
            for knows_total in [true, false] {
                let section = format!("{{ min: 20MiB, max_slowdown: {}% }}", bound * 100.0);
                let run = Program { knows_total, ..Program::new(&section, 1) }.run(&[trace]);
                let slowdown = run.time.div_duration_f64(best) - 1.0;
                let memory = mib(run.peak) / least;
                assert!(
                    slowdown <= bound && memory <= *excess,
                    "{name}, {bound}, {knows_total}: {slowdown:.3} with {memory:.2} of {least} MiB"
                );
            }
        }
    }
}

#[test]
fn a_cache_gives_back_what_a_later_phase_does_not_need() {
    let trace = [looping(3000, 20_000), skewed(500, 400_000)].concat();
    let run = Program::new("{ min: 20MiB, max_slowdown: 20% }", 1).run(&[&trace]);
    assert!(mib(run.peak) > 180.0 && mib(run.sizes()[0]) < 40.0, "{:?}", run.sizes());
}

#[test]
fn a_ceiling_goes_to_the_heap_whose_cliff_it_can_cross() {
    let traces = [&looping(2000, 100_000), &skewed(40_000, 100_000)];
    let program = Program::new("{ resize: fixed }", 2);
    let run = Program { ceiling: Some(Bytes::mib(160)), ..program }.run(&traces);
    let even: Duration = traces.iter().map(|trace| time_with(Bytes::mib(80), trace)).sum();
    let best = time_with(Bytes::mib(126), traces[0]) + time_with(Bytes::mib(34), traces[1]);
    assert!(
        run.time < best.mul_f64(1.05) && run.time < even.mul_f64(0.9),
        "{:?}",
        (run.time, best, even)
    );
    assert!(run.peak <= Bytes::mib(160), "{}", run.peak);
}

#[test]
fn the_slowdown_goes_to_the_heap_that_saves_most_with_it() {
    let traces = [&looping(1000, 150_000), &skewed(4500, 150_000)];
    let run = Program::new("{ min: 20MiB, max_slowdown: 30% }", 2).run(&traces);
    let best: Duration = traces.iter().map(|trace| time_with(MAX, trace)).sum();
    let slowdown = run.time.div_duration_f64(best) - 1.0;
    assert!((0.18..=0.3).contains(&slowdown), "{slowdown} with {:?}", run.sizes());
}

#[test]
fn thrashing_is_told_once_with_the_size_that_would_do() {
    let run = |max: &str| {
        Program::new(&format!("{{ resize: fixed, max: {max} }}"), 1).run(&[&looping(2000, 40_000)])
    };
    let (tight, ample) = (run("50MiB"), run("130MiB"));
    assert!(matches!(&tight.warnings[..], [it] if it.contains("with 12")), "{:?}", tight.warnings);
    assert_eq!(ample.warnings, [""; 0]);

    let curve = HeapGroup::curve_so_far(&[&tight.parts[0].resizer]).unwrap();
    let (told, real) = (curve.time(Bytes::mib(50)), tight.time.div_duration_f64(ample.time));
    assert!((told / real - 1.0).abs() < 0.1, "{told} against {real}");
}

/// A collected heap with 40 MiB live, of which each second of work allocates 400 MiB.
struct Collected {
    resizer: Resizer,
    reading: HeapReading,
    /// The seconds of work so far, if it gives a curve.
    worked: Option<f64>,
}

impl Collected {
    fn new(gives_curve: bool) -> Self {
        let reading = HeapReading::default();
        let resizer = Resizer::new(&heap("{ max_slowdown: 10% }"), Bytes::mib(4000), &reading);
        Self { resizer, reading, worked: gives_curve.then_some(0.0) }
    }

    /// The seconds that a second of work loses, where a collection takes 40 ms.
    fn loss(limit: f64) -> f64 {
        16.0 / (limit - 40.0).max(2.5)
    }

    /// Works for so many tenths of a second, and gives the highest limit in MiB.
    fn run(&mut self, tenths: usize, stall: f64) -> f64 {
        let step = |_| {
            let (limit, reading) = (self.resizer.limit(), &mut self.reading);
            let lost = Duration::from_secs_f64(0.1 * Self::loss(mib(limit)) + stall);
            reading.at = reading.at + Duration::from_millis(100) + lost;
            reading.usage.collecting += lost;
            reading.usage.collections += 1;
            (reading.usage.size, reading.usage.live) = (limit, Bytes::mib(40));
            self.worked = self.worked.map(|seconds| seconds + 0.1);
            let curve = self.worked.map(|seconds| {
                let lost = |size| Duration::from_secs_f64(seconds * Self::loss(size as f64));
                Curve::new((8..800).map(|step| (Bytes::mib(5 * step), lost(5 * step))))
            });
            self.resizer.observe(reading, curve);
            self.resizer.decide(reading, None);
            mib(self.resizer.limit())
        };
        (0..tenths).map(step).fold(0.0, f64::max)
    }
}

#[test]
fn a_collected_heap_finds_its_size_at_once_with_a_curve_or_without() {
    for gives_curve in [true, false] {
        let mut job = Collected::new(gives_curve);
        job.run(300, 0.0);
        let slowdown = job.reading.at.saturating_since(Moment::ORIGIN).as_secs_f64() / 30.0 - 1.0;
        // 194 MiB keep the bound.
        let limit = job.run(100, 0.0);
        assert!(slowdown < 0.104 && (194.0..250.0).contains(&limit), "{slowdown}, {limit}");
    }
}

#[test]
fn neither_a_stalled_collection_nor_a_freeze_moves_the_limit_far() {
    for stall in [2.0, 3600.0] {
        let mut job = Collected::new(true);
        job.run(300, 0.0);
        let settled = job.run(1, 0.0);
        let peak = job.run(1, stall).max(job.run(300, 0.0));
        assert!(peak <= 1.1 * settled && job.run(1, 0.0) >= 0.89 * settled, "{peak}, {settled}");
    }
}

#[test]
fn an_arena_whose_cycles_last_many_readings_holds_its_limit() {
    let mut job = Collected::new(true);
    let (mut limits, mut worked) = (Vec::new(), 0.0);
    // It allocates for four seconds, and collects for three. All but a little of that is freeing garbage.
    for tenth in 1..=2100 {
        let (limit, reading) = (job.resizer.limit(), &mut job.reading);
        reading.at = reading.at + Duration::from_millis(100);
        (reading.usage.size, reading.usage.live) = (limit, Bytes::mib(40));
        worked += if (1..=40).contains(&(tenth % 70)) { 7.0 / 40.0 } else { 0.0 };
        if tenth % 70 == 0 {
            reading.usage.collections += 1;
            reading.usage.collecting += Duration::from_millis(3000);
            reading.usage.unavoidable += Duration::from_millis(2500);
        }
        let lost = |size| Duration::from_secs_f64(worked * Collected::loss(size as f64));
        let curve = Curve::new((8..800).map(|step| (Bytes::mib(5 * step), lost(5 * step))));
        job.resizer.observe(reading, (tenth >= 70).then_some(curve));
        job.resizer.decide(reading, None);
        limits.push(mib(job.resizer.limit()));
    }
    let settled = &limits[700..];
    let (least, most) = (
        settled.iter().copied().fold(f64::MAX, f64::min),
        settled.iter().copied().fold(0.0, f64::max),
    );
    assert!(most <= 1.15 * least && (194.0..300.0).contains(&most), "{least} to {most}");
}
