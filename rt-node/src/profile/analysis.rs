//! From runs to yields and a recommendation: [`Analysis`]. Pure.

use std::fmt;

use rt_core::{Bytes, Cores, Fraction};
use rt_policy::{CostCurve, Estimate, HeapPolicy, HeapRule, Policy, Yield, YieldKind};
use serde::{Deserialize, Serialize};

use super::HeapSize;
use super::record::{Record, Run, Series};
use crate::Error;

/// A quota is handed out ten times a second, so it barely binds a shorter run than this.
const SHORTEST_RUN_S: f64 = 1.0;

/// A larger degradation counts as a cost even if the noise is larger still.
const NEGLIGIBLE: f64 = 0.05;

/// Heaps with a curve get `auto` if that saves this share of their peak.
const WORTH_SAVING: f64 = 0.05;

/// What a run is under, besides the given policy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Setting {
    /// All the CPU, and heaps at their maximum.
    Baseline,
    /// A rule for the heaps.
    Heap {
        /// Its name in a policy.
        rule: String,
    },
    /// A CPU limit.
    Cpu {
        /// Its share of what the program used in the first run.
        share: f64,
        /// The limit.
        cores: f64,
    },
}

impl Setting {
    fn apply(&self, base: &Policy, policy: &mut Policy) {
        match self {
            Self::Baseline => {}
            Self::Heap { rule } => {
                // The given policy's own rule keeps its settings.
                let own = base.heap.as_ref().map(|heap| heap.resize.clone());
                let named = own.into_iter().chain(HeapRule::all()).find(|it| it.name() == rule);
                policy.heap.get_or_insert_default().resize = named.unwrap_or(HeapRule::Fixed);
            }
            Self::Cpu { cores, .. } => {
                policy.cpu.limit = Cores::new(*cores);
                policy.cpu.balloon = None;
            }
        }
    }

    pub(super) fn trial_policy(&self, base: &Policy) -> Policy {
        let mut policy = base.clone();
        policy.cpu.limit = base.cpu.most();
        policy.cpu.balloon = None;
        policy.heap.get_or_insert_default().resize = HeapRule::Fixed;
        self.apply(base, &mut policy);
        policy
    }
}

/// As in `baseline`, `heap m1` and `cpu 50%`.
impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Baseline => f.write_str("baseline"),
            Self::Heap { rule } => write!(f, "heap {rule}"),
            Self::Cpu { cores, .. } => write!(f, "cpu {:.0}%", cores * 100.0),
        }
    }
}

/// What the runs of one setting have shown of one resource.
#[derive(Clone, Debug)]
pub struct Row {
    /// What they were under.
    pub setting: Setting,
    /// The use: the heaps' peak in bytes, or the mean number of cores.
    pub used: Estimate,
    /// The time of a run, in seconds.
    pub time: Estimate,
    /// The comparison with the baseline, which itself has none.
    pub against_baseline: Option<Yield>,
}

impl Row {
    /// The comparison by which it is ranked. Noise alone must not make a setting look free.
    pub fn merit(&self) -> Option<Yield> {
        self.against_baseline.map(|it| match it.degradation.mean {
            cost @ NEGLIGIBLE.. => Yield { degradation: Estimate::new(cost, 0.0), ..it },
            _ => it,
        })
    }
}

/// The outcome of a profile.
#[derive(Clone, Debug)]
pub struct Analysis {
    /// The baseline and then each heap rule, the best first. It is empty if there are no heaps, or if they give a curve.
    pub heap: Vec<Row>,
    /// What smaller heaps would save and cost, by their curve.
    pub sizes: Vec<HeapSize>,
    /// The same for the CPU limits.
    pub cpu: Vec<Row>,
    /// How many runs of each setting it rests on.
    pub runs: usize,
    /// How many of those are from the profile that was kept.
    pub earlier_runs: usize,
    /// What a reader should know before trusting it.
    pub notes: Vec<String>,
    base: Policy,
    curve_and_peak: Option<(CostCurve, Bytes)>,
    was_machine_busy: bool,
}

impl Analysis {
    pub(super) fn of(
        record: &Record,
        base: &Policy,
        earlier_runs: usize,
        mut notes: Vec<String>,
    ) -> Result<Self, Error> {
        let (series, was_machine_busy) = (&record.series, record.was_machine_busy());
        if was_machine_busy && series.len() > 1 {
            notes.push(
                "other programs kept this one waiting for the CPU, which makes limits look cheap, so \
                 none is recommended; profile with --fresh on a quiet machine".to_owned(),
            );
        }
        let heap = rank(
            series,
            |it| matches!(it, Setting::Heap { .. }),
            |run| run.heap_peak_bytes.map(|bytes| bytes as f64),
        )?;
        let cpu = rank(series, |it| matches!(it, Setting::Cpu { .. }), |run| Some(run.cores()))?;
        if cpu.first().is_some_and(|baseline| baseline.time.mean < SHORTEST_RUN_S) {
            notes.push("a run takes under a second, too short for a CPU limit to show".to_owned());
        }
        let yields = || heap.iter().chain(&cpu).filter_map(|row| row.against_baseline);
        if yields().any(|it| it.kind() == YieldKind::Free && it.degradation.noise > 0.1) {
            notes.push("noise may hide a cost of over 10%; profile again to add runs".to_owned());
        }
        let runs = series.first().map_or(0, |baseline| baseline.runs.len());
        let curve_and_peak = record.curve_and_peak().map(|(curve, peak)| (curve.clone(), peak));
        let sizes = curve_and_peak
            .iter()
            .flat_map(|(curve, peak)| HeapSize::ladder(curve, *peak))
            .collect();
        let base = base.clone();
        Ok(Self {
            heap,
            sizes,
            cpu,
            runs,
            earlier_runs,
            notes,
            base,
            curve_and_peak,
            was_machine_busy,
        })
    }

    /// The best heap rule within `max_slowdown`, and the best CPU limit within what that leaves.
    /// Either is left out if none saves anything at that price.
    pub fn choose(&self, max_slowdown: Fraction) -> Vec<Setting> {
        self.plan(max_slowdown).0
    }

    /// The same, with the slowdown that is for `auto`, if the heaps give a curve.
    fn plan(&self, max_slowdown: Fraction) -> (Vec<Setting>, Option<Fraction>) {
        let mut budget = max_slowdown.get();
        let saves = |slowdown| {
            let size =
                self.curve_and_peak.as_ref().map(|it| HeapSize::within(&it.0, it.1, slowdown));
            size.is_some_and(|size| size.savings >= WORTH_SAVING)
        };
        // `auto` spends all that it is given, so only a CPU limit with no clear cost comes before it.
        let is_for_auto = saves(budget);
        let cpu = if self.was_machine_busy { &[] } else { &self.cpu[..] };
        let mut chosen = Vec::new();
        for rows in [&self.heap, cpu] {
            let fits = |row: &&Row| match (row.against_baseline, row.merit().map(|it| it.kind())) {
                (None, _) | (_, Some(YieldKind::NoSavings)) => false,
                (_, Some(YieldKind::Trade)) if is_for_auto => false,
                (Some(compared), _) => compared.degradation.mean <= budget,
            };
            if let Some(row) = rows.iter().find(fits) {
                let cost = row.against_baseline.map_or(0.0, |it| it.degradation.mean.max(0.0));
                budget = (1.0 + budget) / (1.0 + cost) - 1.0;
                chosen.push(row.setting.clone());
            }
        }
        // In whole tenths of a percent, as a policy is written.
        let left = (1000.0 * budget + 1e-6).floor() / 1000.0;
        let for_auto = (left > 0.0 && saves(left)).then(|| Fraction::clamped(left));
        chosen.splice(..0, for_auto.map(|_| Setting::Heap { rule: "auto".to_owned() }));
        (chosen, for_auto)
    }

    /// The given policy, with what [`Self::choose`] gives. Heaps for which it gives no rule are fixed.
    pub fn recommend(&self, max_slowdown: Fraction) -> Policy {
        let (mut policy, (settings, for_auto)) = (self.base.clone(), self.plan(max_slowdown));
        if !self.heap.is_empty() || !self.sizes.is_empty() {
            policy.heap.get_or_insert_default().resize = HeapRule::Fixed;
        }
        settings.iter().for_each(|setting| setting.apply(&self.base, &mut policy));
        if let Some((max_slowdown, (curve, peak))) = for_auto.zip(self.curve_and_peak.as_ref()) {
            let heap = policy.heap.get_or_insert_default();
            heap.resize = HeapRule::Auto { max_slowdown };
            // The default minimum must not keep a small heap from saving.
            if heap.min == HeapPolicy::default().min {
                let size = HeapSize::within(curve, *peak, max_slowdown.get()).heap_bytes;
                heap.min = heap.min.min(Bytes::mib((size >> 21).max(1)));
            }
        }
        policy
    }
}

fn rank(
    series: &[Series],
    is_wanted: fn(&Setting) -> bool,
    used: fn(&Run) -> Option<f64>,
) -> Result<Vec<Row>, Error> {
    let wanted = Vec::from_iter(series.iter().filter(|it| is_wanted(&it.setting)));
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    let row = |Series { setting, runs }: &Series| {
        let figures = Estimate::of(runs.iter().filter_map(used))
            .zip(Estimate::of(runs.iter().map(|run| run.elapsed_s)));
        let missing =
            || Error::Profile(format!("the runs of \"{setting}\" show no use to compare"));
        let (used, time) = figures.ok_or_else(missing)?;
        Ok(Row { setting: setting.clone(), used, time, against_baseline: None })
    };
    let baseline = row(&series[0])?;
    let mut rows = wanted.into_iter().map(row).collect::<Result<Vec<Row>, Error>>()?;
    for row in &mut rows {
        row.against_baseline = Yield::between((baseline.used, baseline.time), (row.used, row.time));
    }
    // A baseline that used nothing leaves every row without a yield.
    rows.sort_by(|a, b| match (a.merit(), b.merit()) {
        (Some(a), Some(b)) => a.best_first(&b),
        _ => std::cmp::Ordering::Equal,
    });
    rows.insert(0, baseline);
    Ok(rows)
}

#[cfg(test)]
mod tests {
    use super::super::record::tests::sample;
    use super::*;

    fn analysis(base: &str) -> Analysis {
        Analysis::of(&sample(), &Policy::parse("base", base).unwrap(), 0, vec![]).unwrap()
    }

    fn names<'a>(rows: impl IntoIterator<Item = &'a Row>) -> String {
        Vec::from_iter(rows.into_iter().map(|row| row.setting.to_string())).join(", ")
    }

    fn chosen(analysis: &Analysis, slowdown: f64) -> String {
        let settings = analysis.choose(Fraction::clamped(slowdown));
        Vec::from_iter(settings.iter().map(Setting::to_string)).join(", ")
    }

    #[test]
    fn a_curve_takes_the_place_of_the_rules() {
        let mut record = sample();
        record.series.retain(|series| !matches!(series.setting, Setting::Heap { .. }));
        record.heap_curve = Some(vec![(0, 1.5), (250 << 20, 1.0)].into());
        let analysis = Analysis::of(&record, &Policy::default(), 0, vec![]).unwrap();
        let sizes = analysis.sizes.iter().map(|it| (it.heap_bytes as f64 / 1_048_576.0).round());
        assert_eq!(Vec::from_iter(sizes), [334.0, 245.0, 235.0, 200.0, 100.0, 0.0]);
        let expected = Policy::parse("a", "heap: { max_slowdown: 5% }").unwrap();
        assert_eq!(analysis.recommend(Fraction::clamped(0.05)).heap, expected.heap);
    }

    #[test]
    fn a_busy_machine_gets_a_note_and_no_cpu_limit() {
        let mut record = sample();
        record.series[0].runs.iter_mut().for_each(|run| run.cpu_denied_s = run.cpu_s / 2.0);
        let analysis = Analysis::of(&record, &Policy::default(), 0, vec![]).unwrap();
        assert_eq!(chosen(&analysis, 0.1), "heap m1");
        assert!(analysis.notes[0].contains("kept this one waiting"), "{:?}", analysis.notes);
    }

    #[test]
    fn what_saves_at_no_cost_ranks_first_and_what_saves_nothing_last() {
        // m1 is smaller and faster, m3 takes the same time, m2 trades, and m0 saves nothing.
        assert_eq!(names(&analysis("").heap), "baseline, heap m1, heap m3, heap m2, heap m0");
        assert_eq!(names(&analysis("").cpu), "baseline, cpu 150%, cpu 100%");
    }

    #[test]
    fn a_large_cost_is_one_however_noisy() {
        let verdict = |cost| {
            let (savings, degradation) = (Estimate::new(0.4, 0.1), Estimate::new(cost, 1.0));
            let against_baseline = Some(Yield { savings, degradation });
            Row { against_baseline, ..analysis("").cpu.remove(1) }.merit().unwrap().kind()
        };
        assert_eq!([-0.3, 0.0, 0.04].map(verdict), [YieldKind::Free; 3]);
        assert_eq!(verdict(0.75), YieldKind::Trade);
    }

    #[test]
    fn the_recommendation_keeps_to_the_slowdown_and_to_the_given_policy() {
        let analysis =
            analysis("{ heap: { max: 1G }, resources: { cpu: { balloon: { min: 2 cores } } } }");
        assert_eq!(chosen(&analysis, 0.01), "heap m1");
        assert_eq!(chosen(&analysis, 0.1), "heap m1, cpu 150%");
        let expected = "{ heap: { max: 1G, resize: m1 }, resources: { cpu: { limit: 150% } } }";
        let written = analysis.recommend(Fraction::clamped(0.1)).to_string();
        assert_eq!(Policy::parse("a", &written).unwrap(), Policy::parse("b", expected).unwrap());
    }
}
