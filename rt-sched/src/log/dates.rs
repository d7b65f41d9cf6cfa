//! Dates as Slurm, spreadsheets and people write them, and the instants that they are in a time zone.

use jiff::Timestamp;
use jiff::civil::{self, DateTime};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use rt_core::text::counted;

use crate::input::{Error, quoted};
use crate::model::{Span, Time};

/// The spellings of a day that can be read in only one way.
const DAYS: &str = "%d.%m.%Y|%d.%m.%y|%Y-%m-%d|%Y/%m/%d|%Y.%m.%d|%d %B %Y|%d %b %Y|%d. %b %Y|\
    %d-%b-%Y|%d-%b-%y|%B %d, %Y|%b %d, %Y|%B %d %Y|%b %d %Y";
const DAY_FIRST: &str = "%d/%m/%Y|%d/%m/%y|%d-%m-%Y";
const MONTH_FIRST: &str = "%m/%d/%Y|%m/%d/%y|%m-%d-%Y";
const CLOCKS: &str = "%H:%M:%S%.f|%H:%M|%I:%M:%S %p|%I:%M %p|%H:%M:%S%.f %z|%H:%M:%S%.f %:z";
/// As C's `ctime` writes it.
const WITH_WEEKDAY: &str = "%a %b %d %H:%M:%S %Y";
/// Instants count from a day before 1970, so that its first hour exists in every zone.
const BEFORE_1970: Span = Span::secs(86_400);

/// The instants that a date may be. They differ in the hour that repeats when the clocks go back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Reading([Time; 2]);

impl Reading {
    pub(super) fn exactly(time: Time) -> Self {
        Self([time; 2])
    }

    pub(super) fn since_1970(seconds: u64) -> Self {
        Self::exactly(Time::secs(seconds) + BEFORE_1970)
    }

    pub(super) fn earliest(self) -> Time {
        self.0[0]
    }
}

/// The zone in which local times are read.
pub(super) struct Zone {
    pub(super) rules: TimeZone,
    /// Whether it is merely this machine's, and the user has not named it.
    pub(super) is_assumed: bool,
}

impl From<TimeZone> for Zone {
    fn from(rules: TimeZone) -> Self {
        Self { rules, is_assumed: false }
    }
}

/// Reads the dates of one log.
pub(super) struct Dates {
    zone: Zone,
    has_local_times: bool,
    /// Whether `03/04/2026` is in April, once some date has shown it.
    is_day_first: Option<bool>,
    /// The offset of the first local time, and whether some other had another.
    first_offset: Option<Offset>,
    clocks_change: bool,
    last_submission: Time,
    /// The jobs whose times fit more than one reading.
    doubtful: usize,
}

/// The zone of `TZ`, or else of this machine.
pub(super) fn local_zone() -> Result<Zone, Error> {
    let rules = TimeZone::try_system().or_else(|_| match std::env::var("TZ") {
        Ok(name) if !name.is_empty() && name != "UTC" => Err(Error::new(
            format!("TZ is {}, which is no time zone that this machine knows", quoted(&name)),
            "give the zone of the cluster, as in TZ=Europe/Berlin",
        )),
        _ => Ok(TimeZone::UTC),
    })?;
    Ok(Zone { rules, is_assumed: std::env::var_os("TZ").is_none() })
}

impl Dates {
    pub(super) fn new(zone: Zone) -> Self {
        Self {
            zone,
            has_local_times: false,
            is_day_first: None,
            first_offset: None,
            clocks_change: false,
            last_submission: Time::ZERO,
            doubtful: 0,
        }
    }

    /// Learns whether the day or the month comes first, from the first of `texts` that shows it.
    pub(super) fn learn_order<'a>(&mut self, texts: impl Iterator<Item = &'a str>) {
        self.is_day_first = texts.filter(|text| has_open_order(text)).find_map(|text| {
            let [day, month] = [DAY_FIRST, MONTH_FIRST].map(|days| spelled(text, days).is_some());
            (day != month).then_some(day)
        });
    }

    /// `None` if `text` is no date. One without an offset is a local time.
    pub(super) fn read(&mut self, text: &str) -> Result<Option<Reading>, Error> {
        let universal = text.strip_suffix(" UTC").or(text.strip_suffix(" GMT"));
        let Some((local, offset)) = self.parse(universal.unwrap_or(text))? else { return Ok(None) };
        let offsets = match offset.or(universal.map(|_| Offset::UTC)) {
            Some(offset) => [offset; 2],
            None => self.offsets(local, text)?,
        };
        let [early, late] = offsets.map(|offset| {
            let since = local.duration_since(civil::date(1969, 12, 31).into()).as_millis();
            let millis = since - i128::from(offset.seconds()) * 1000;
            Some(Time::at(Span::millis(millis.try_into().ok()?)))
        });
        Ok(early.zip(late).map(|times| Reading(times.into())))
    }

    fn parse(&self, text: &str) -> Result<Option<(DateTime, Option<Offset>)>, Error> {
        if !has_open_order(text) {
            return Ok(iso(text)
                .or_else(|| spelled(text, DAYS))
                .or_else(|| Some((DateTime::strptime(WITH_WEEKDAY, text).ok()?, None))));
        }
        if let Some(is_day_first) = self.is_day_first {
            return Ok(spelled(text, if is_day_first { DAY_FIRST } else { MONTH_FIRST }));
        }
        match [DAY_FIRST, MONTH_FIRST].map(|days| spelled(text, days)) {
            [one, other] if one == other => Ok(one),
            _ => Err(Error::new(
                format!("{} could have the day or the month first", quoted(text)),
                "write dates as in 2026-03-02 or 02.03.2026",
            )),
        }
    }

    fn offsets(&mut self, local: DateTime, text: &str) -> Result<[Offset; 2], Error> {
        self.has_local_times = true;
        match self.zone.rules.to_ambiguous_timestamp(local).offset() {
            AmbiguousOffset::Unambiguous { offset } => {
                self.clocks_change |= *self.first_offset.get_or_insert(offset) != offset;
                Ok([offset; 2])
            }
            AmbiguousOffset::Fold { before, after } => Ok([before, after]),
            AmbiguousOffset::Gap { .. } => Err(Error::new(
                format!("the clocks of {} skipped {}", self.zone_name(), quoted(text)),
                "give the zone that the log was written in, as in TZ=UTC or TZ=America/Chicago",
            )),
        }
    }

    /// The instants at which a job was submitted, became eligible, started and ended.
    ///
    /// Where the clocks repeat an hour, the reading is taken that keeps these in order and agrees with
    /// the job's `length`, or else makes it shortest. After that, it follows the job before it.
    pub(super) fn settle(
        &mut self,
        readings: [Option<Reading>; 4],
        length: Option<Span>,
    ) -> [Option<Time>; 4] {
        let choice = |bits: usize| -> [Option<Time>; 4] {
            std::array::from_fn(|at| readings[at].map(|it| it.0[bits >> (3 - at) & 1]))
        };
        let mut times = choice(0);
        if times != choice(0b1111) {
            let run = |times: &[Option<Time>; 4]| times[2].zip(times[3]).map(|it| it.1 - it.0);
            let faults = |times: &[Option<Time>; 4]| {
                let misfit = run(times).zip(length).map(|(a, b)| a.max(b) - a.min(b));
                (!times.iter().flatten().is_sorted(), misfit)
            };
            let goes_back = |times: &[Option<Time>; 4]| times[0] < Some(self.last_submission);
            let all = (0..16).map(choice);
            let best = all.clone().min_by_key(|it| (faults(it), run(it), goes_back(it)));
            times = best.unwrap_or(times);
            let is_as_good = |other: &[_; 4]| *other != times && faults(other) == faults(&times);
            self.doubtful += usize::from(all.into_iter().any(|it| is_as_good(&it)));
        }
        self.last_submission = times[0].unwrap_or(self.last_submission);
        times
    }

    /// What the time zone has changed, in sentences.
    pub(super) fn notes(&self) -> Vec<String> {
        let zone = self.zone_name();
        let change = self.clocks_change.then(|| {
            format!(
                "Times are those of {zone}, whose clocks change in the log. TZ names another zone."
            )
        });
        let assumed = (self.has_local_times && self.zone.is_assumed).then(|| {
            format!(
                "Times are taken for those of {zone}, as on this machine. TZ names another zone."
            )
        });
        let doubt = (self.doubtful > 0).then(|| {
            let jobs = counted(self.doubtful, "job");
            format!(
                "The clocks of {zone} repeat an hour, so the times of {jobs} may be off by that."
            )
        });
        change.or(assumed).into_iter().chain(doubt).collect()
    }

    fn zone_name(&self) -> &str {
        self.zone.rules.iana_name().unwrap_or("the local zone")
    }
}

/// Whether `text` starts as `03/04/2026` does.
fn has_open_order(text: &str) -> bool {
    let digits = text.bytes().take_while(u8::is_ascii_digit).count();
    matches!((digits, &text.as_bytes()[digits..]), (1..=2, [b'/' | b'-', b'0'..=b'9', ..]))
}

fn iso(text: &str) -> Option<(DateTime, Option<Offset>)> {
    if text.as_bytes().get(4) != Some(&b'-') {
        None
    } else if text.bytes().skip(10).any(|byte| b"Zz+-".contains(&byte)) {
        Some((Offset::UTC.to_datetime(text.parse::<Timestamp>().ok()?), Some(Offset::UTC)))
    } else {
        Some((text.parse().ok()?, None))
    }
}

/// A day in one of the forms in `days`, and perhaps a time of that day.
fn spelled(text: &str, days: &str) -> Option<(DateTime, Option<Offset>)> {
    days.split('|').find_map(|form| {
        let (parsed, length) = BrokenDownTime::parse_prefix(form, text).ok()?;
        let day = parsed.to_date().ok().filter(|day| day.year() >= 1970)?;
        if length == text.len() {
            return Some((day.into(), None));
        }
        let rest = text.get(length..)?.strip_prefix([' ', ',', 'T', '-'])?.trim_start();
        let clock = CLOCKS.split('|').find_map(|form| BrokenDownTime::parse(form, rest).ok())?;
        Some((day.to_datetime(clock.to_time().ok()?), clock.offset()))
    })
}
