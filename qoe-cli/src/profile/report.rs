//! What `qoe profile` prints, for scripts and for people: [`Report`].

use std::path::Path;

use rt_core::{Bytes, Fraction};
use rt_node::profile::{self, Analysis, HeapSize, Setting};
use rt_policy::{Estimate, YieldKind};
use serde::Serialize;

use crate::output::{columns, printable};

#[derive(Serialize)]
pub(super) struct Report {
    runs: usize,
    earlier_runs: usize,
    heap: Vec<Row>,
    heap_sizes: Vec<HeapSize>,
    cpu: Vec<Row>,
    max_slowdown: f64,
    recommended: Vec<Setting>,
    policy_file: Option<String>,
    profile_file: String,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct Row {
    setting: Setting,
    #[serde(flatten)]
    used: Used,
    elapsed_s: Estimate,
    savings: Option<Estimate>,
    degradation: Option<Estimate>,
    r#yield: Option<Estimate>,
    verdict: Option<YieldKind>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum Used {
    /// The peak.
    HeapBytes(Estimate),
    /// The mean.
    CpuCores(Estimate),
}

impl Row {
    fn of(row: &profile::Row, used: fn(Estimate) -> Used) -> Self {
        let compared = row.against_baseline;
        Self {
            setting: row.setting.clone(),
            used: used(row.used),
            elapsed_s: row.time,
            savings: compared.map(|it| it.savings),
            degradation: compared.map(|it| it.degradation),
            r#yield: compared.and_then(|it| {
                // The relative errors of a quotient add in quadrature.
                let [a, b] = [it.savings, it.degradation].map(|part| part.noise / part.mean);
                row.merit()?.ratio().map(|mean| Estimate { mean, noise: mean * a.hypot(b) })
            }),
            verdict: row.merit().map(|it| it.kind()),
        }
    }

    fn cells(&self) -> Vec<String> {
        let percent = |figure: Option<Estimate>| {
            let show = |it: Estimate| format!("{:.1}% ± {:.1}", it.mean * 100.0, it.noise * 100.0);
            figure.map(show).unwrap_or_default()
        };
        let name = match &self.setting {
            Setting::Heap { rule } => rule.clone(),
            Setting::Cpu { share, cores } => {
                format!("{} ({:.0}% of its use)", of_a_core(*cores), share * 100.0)
            }
            Setting::Baseline => self.setting.to_string(),
        };
        let merit = match (self.r#yield, self.verdict) {
            (Some(Estimate { mean, noise }), _) => format!("{mean:.2} ± {noise:.2}"),
            (None, Some(YieldKind::Free)) => "no clear cost".to_owned(),
            (None, Some(_)) => "no clear savings".to_owned(),
            (None, None) => String::new(),
        };
        let time = format!("{:.2}s ± {:.2}", self.elapsed_s.mean, self.elapsed_s.noise);
        let used = match self.used {
            Used::HeapBytes(peak) => Bytes::new(peak.mean as u64).to_string(),
            Used::CpuCores(cores) => of_a_core(cores.mean),
        };
        vec![name, used, time, percent(self.savings), percent(self.degradation), merit]
    }
}

impl Report {
    pub(super) fn new(
        analysis: &Analysis,
        max_slowdown: Fraction,
        policy: Option<&Path>,
        profile: &Path,
    ) -> Self {
        Self {
            runs: analysis.runs,
            earlier_runs: analysis.earlier_runs,
            heap: analysis.heap.iter().map(|row| Row::of(row, Used::HeapBytes)).collect(),
            heap_sizes: analysis.sizes.clone(),
            cpu: analysis.cpu.iter().map(|row| Row::of(row, Used::CpuCores)).collect(),
            max_slowdown: max_slowdown.get(),
            recommended: analysis.choose(max_slowdown),
            policy_file: policy.map(|path| path.display().to_string()),
            profile_file: profile.display().to_string(),
            notes: analysis.notes.clone(),
        }
    }

    pub(super) fn render(&self) -> String {
        let earlier = match self.earlier_runs {
            0 => String::new(),
            count => format!(", {count} of them from the kept profile"),
        };
        let chosen = match &Vec::from_iter(self.recommended.iter().map(Setting::to_string))[..] {
            [] => "no cut, since none clearly saves at that price".to_owned(),
            settings => settings.join(" and "),
        };
        let slowdown = Fraction::clamped(self.max_slowdown);
        let mut lines = Vec::new();
        if !self.heap_sizes.is_empty() {
            lines.push("The heap sizes are computed from one run.".to_owned());
        }
        if !self.heap.is_empty() || !self.cpu.is_empty() {
            let runs = self.runs;
            lines.push(format!(
                "The best come first. ± is 95% confidence, from {runs} runs each{earlier}."
            ));
        }
        lines.push(format!("recommended for a slowdown of at most {slowdown}: {chosen}"));
        lines.extend(self.policy_file.iter().map(|path| format!("policy: {path}")));
        lines.push(format!("profile: {}", self.profile_file));
        lines.extend(self.notes.iter().map(|note| format!("note: {note}")));
        let sections = [
            table(["heap rule", "peak"], &self.heap),
            sizes(&self.heap_sizes),
            table(["CPU limit", "used"], &self.cpu),
            Some(Vec::from_iter(lines.iter().map(printable)).join("\n")),
        ];
        Vec::from_iter(sections.into_iter().flatten()).join("\n\n")
    }
}

fn table(titles: [&str; 2], rows: &[Row]) -> Option<String> {
    let heading = titles.into_iter().chain(["time", "savings", "degradation", "yield"]);
    let heading = std::iter::once(heading.map(str::to_owned).collect());
    let cells = rows.iter().map(Row::cells);
    (!rows.is_empty()).then(|| columns(heading.chain(cells), &[1, 2, 3, 4]))
}

fn sizes(sizes: &[HeapSize]) -> Option<String> {
    let heading = ["heap size", "savings", "degradation", "yield"].map(str::to_owned).into();
    let row = |&HeapSize { heap_bytes, savings, degradation }: &HeapSize| {
        let percent = |share: f64| format!("{:.1}%", share * 100.0);
        let merit = (degradation > 0.0).then(|| format!("{:.2}", savings / degradation));
        let size = Bytes::new(heap_bytes).to_string();
        vec![size, percent(savings), percent(degradation), merit.unwrap_or_default()]
    };
    let rows = std::iter::once(heading).chain(sizes.iter().map(row));
    (!sizes.is_empty()).then(|| columns(rows, &[0, 1, 2, 3]))
}

fn of_a_core(cores: f64) -> String {
    format!("{:.0}%", cores * 100.0)
}
