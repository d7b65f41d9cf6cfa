//! The terms that a policy sets for one domain.

use rt_core::{OnLimit, Unit};

use crate::Rate;
use crate::error::{Fault, Parsed, quoted};
use crate::file::{Fields, Key, Node, Printed, Shape, choose, word_for};
use crate::resource::Kind;
use crate::units::{Written, as_limit, parse_count_up_to, parse_period, print_time, unit_of};

pub(crate) const ON_LIMIT: [(&str, OnLimit); 3] =
    [("deny", OnLimit::Deny), ("wait", OnLimit::Wait(None)), ("stop", OnLimit::Stop)];

pub(crate) const MEAN_KEYS: &[Key] = &[
    Key::new("limit", Shape::CountOrText("2GiB"), "The highest mean that is allowed.").required(),
    Key::new("samples", Shape::Count(1), "How many samples the mean is of.").required(),
];

/// The most samples in a mean.
pub(crate) const MAX_SAMPLES: u32 = 1_000_000;

/// What a policy allows one domain. Amounts are in the base [`Unit`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Terms {
    /// The unit of the amounts. It is `None` for a domain of the program's own if the policy
    /// gives no amount for it or for a domain above it.
    pub unit: Option<Unit>,
    /// The most that may be in use; for what is never given back, a quota.
    pub limit: Option<u64>,
    /// The most that may be used in a time.
    pub rate: Option<Rate>,
    /// The most that may be used at once under `rate`. It is set exactly when `rate` is.
    pub burst: Option<u64>,
    /// A limit on the mean of the last samples.
    pub mean: Option<Mean>,
    /// What happens to a request that these terms do not allow. `None` leaves it to a domain above,
    /// or else to the program: it fails unless it asks to wait.
    pub on_limit: Option<OnLimit>,
}

/// Requests are refused while the mean of the last `samples` is above `limit`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mean {
    /// The highest mean that is allowed, in base units.
    pub limit: u64,
    /// How many samples the mean is of: at least 1.
    pub samples: usize,
}

/// The unit of a domain, which the first amount settles if nothing else has.
pub(crate) struct DomainUnit(pub(crate) Option<Unit>);

impl DomainUnit {
    /// The unit in which to read the amount or rate `text`.
    pub(crate) fn settle(&mut self, text: &str) -> Parsed<Unit> {
        let written = unit_of(text);
        match *self.0.get_or_insert(written) {
            Unit::Count if written == Unit::Bytes => Err(Fault::new(
                format!("{} has a unit, but this is a count of things", quoted(text)),
                "write a plain number: a domain and those beneath it count in one unit",
            )),
            unit => Ok(unit),
        }
    }

    fn amount(&mut self, text: &str) -> Parsed<u64> {
        self.settle(text)?.parse(text)
    }
}

impl Terms {
    /// Reads the terms of a domain of `kind`, whose parent counts in `unit`.
    pub(crate) fn read(fields: &Fields<'_>, kind: &Kind, unit: Option<Unit>) -> Parsed<Self> {
        let mut unit = DomainUnit(unit);
        let limit = fields.parse("limit", |text| unit.amount(as_limit(text)?))?;
        let rate = fields.parse("rate", |text| Rate::parse(text, unit.settle(text)?))?;
        fields.only_if("burst", rate.is_some(), "`rate`")?;
        let burst = fields.parse("burst", |text| match unit.amount(text)? {
            0 => Err(Fault::new(
                format!("a burst of {} lets nothing through", quoted(text)),
                "write an amount above zero",
            )),
            burst => Ok(burst),
        })?;
        let mean = fields.section("mean", |node| Mean::read(node, &mut unit).map(Some))?;

        let only_a_rate = rate.is_some() && limit.is_none() && mean.is_none();
        let on_limit = fields
            .parse("on_limit", |text| choose(text, "`on_limit` value", &ON_LIMIT))?
            .or(if only_a_rate { Some(OnLimit::Wait(None)) } else { kind.on_limit });
        fields.only_if("timeout", on_limit == Some(OnLimit::Wait(None)), "`on_limit: wait`")?;
        let timeout = fields.parse("timeout", parse_period)?;
        let on_limit = timeout.map(|timeout| OnLimit::Wait(Some(timeout))).or(on_limit);
        let burst = burst.or(rate.map(|rate| rate.amount));
        Ok(Self { unit: unit.0, limit, rate, burst, mean, on_limit })
    }

    /// Whether these terms themselves can refuse a request.
    pub(crate) fn constrain(&self) -> bool {
        self.limit.is_some() || self.rate.is_some() || self.mean.is_some()
    }

    /// These terms and the `children` of their domain, as the file has them.
    pub(crate) fn print(&self, kind: &Kind, children: Printed) -> Printed {
        let unit = self.unit.unwrap_or(Unit::Count);
        let mean = self.mean.map(|mean| {
            let samples = Printed::Count(mean.samples as u64);
            Printed::map([("limit", Some(unit.print(mean.limit))), ("samples", Some(samples))])
        });
        let is_choice = kind.keys.iter().any(|key| key.name == "on_limit");
        let matters = is_choice && (self.constrain() || self.on_limit != kind.on_limit);
        let (on_limit, timeout) = match self.on_limit.filter(|_| matters) {
            Some(OnLimit::Wait(timeout)) => (Some(OnLimit::Wait(None)), timeout),
            other => (other, None),
        };
        Printed::map([
            ("limit", self.limit.map(|limit| unit.print(limit))),
            ("rate", self.rate.map(|rate| Printed::Text(rate.print(unit)))),
            ("burst", self.burst.map(|burst| unit.print(burst))),
            ("mean", mean),
            ("on_limit", on_limit.map(|it| Printed::text(word_for(&it, &ON_LIMIT)))),
            ("timeout", timeout.map(|timeout| Printed::Text(print_time(timeout)))),
            ("domains", children.unless_empty()),
        ])
    }
}

impl Mean {
    fn read(node: &Node, unit: &mut DomainUnit) -> Parsed<Self> {
        let fields = Fields::new(node, "`mean`", MEAN_KEYS)?;
        let limit = fields.required("limit").parse(|text| unit.amount(text))?;
        let samples =
            fields.required("samples").parse(|text| parse_count_up_to(text, MAX_SAMPLES))?;
        Ok(Self { limit, samples: samples as usize })
    }
}
