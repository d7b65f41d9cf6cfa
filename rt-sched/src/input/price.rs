//! Prices in a table. The title, a column of units or the cell itself may say what one is for.

use super::number::{CURRENCIES, split};
use super::{Column, Error, Row, Table, key, quoted};

/// Words that make a title that of a price.
const NAMES: [&str; 7] = ["price", "prices", "pricing", "cost", "costs", "fee", "charge"];
/// Words that change nothing.
const FILLERS: &str = "a an as per in for of the each v on demand ondemand pay you go payg rate \
    linux unix list retail unit total net gross approx est estimated excl incl ex vat tax us \
    instance vm server machine job";
/// Words for prices on special terms, which count only if a table has no others.
const SPECIAL: [&str; 5] = ["spot", "preemptible", "reserved", "windows", "minimum"];
/// Each period's names, and its hours. Providers bill a month as a twelfth of 365 days.
const PERIODS: [(&str, f64); 7] = [
    ("s sec secs second seconds", 1.0 / 3600.0),
    ("min mins minute minutes", 1.0 / 60.0),
    ("h hr hrs hour hours hourly", 1.0),
    ("d day days daily", 24.0),
    ("wk week weeks weekly", 168.0),
    ("mo mon mth month months monthly", 730.0),
    ("y yr year years yearly annum annual annually", 8760.0),
];
/// The names of each currency.
const MONEY: &str = "$ usd dollar dollars,€ eur euro euros,£ gbp,¥ jpy cny rmb,₹ inr,₩ krw,\
    chf,cad,aud,nzd,sgd,sek,nok,dkk,pln,czk,brl,su credit credits";
const CENTS: [&str; 5] = ["¢", "ct", "cent", "cents", "pence"];
const UNIT_COLUMN: [&str; 5] =
    ["unit", "unit of measure", "price unit", "billing period", "period"];
const REMEDY: &str = "give prices by the hour, day, month or year, of the whole or of a core, \
    as in `price ($/month)` or `price per core-hour`";

/// A part of a job or of an instance, for which a price is paid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Each {
    Core,
    Node,
}

/// A price, and what it is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Price {
    pub(crate) amount: f64,
    /// The time that it pays for, if that is stated.
    pub(crate) hours: Option<f64>,
    /// `None` if it is for the whole.
    pub(crate) each: Option<Each>,
}

/// What some words say of a price.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Unit {
    currency: Option<&'static str>,
    is_cents: bool,
    hours: Option<f64>,
    each: Option<Each>,
}

impl Unit {
    /// Fails with the first word that is not understood.
    fn parse(words: &[String]) -> Result<Self, &str> {
        let is_in = |list: &str, word: &str| list.split(' ').any(|it| it == word);
        let period = |word: &str| PERIODS.iter().find(|it| is_in(it.0, word)).map(|it| it.1);
        let (mut unit, mut count) = (Self::default(), 1.0);
        for (at, word) in words.iter().map(String::as_str).enumerate() {
            // `per 3 years` is a period. A bare `3 years` may be the term of an hourly price.
            let counts_periods = words[..at].last().is_some_and(|it| it == "per")
                && words.get(at + 1).is_some_and(|it| period(it).is_some());
            if let Some(hours) = period(word).filter(|_| unit.hours.is_none()) {
                unit.hours = Some(count * hours);
            } else if let Some(number) = word.parse::<u16>().ok().filter(|_| counts_periods) {
                count = f64::from(number.max(1));
            } else if let Some(names) = MONEY.split(',').find(|names| is_in(names, word)) {
                unit.currency = Some(names);
            } else if CENTS.contains(&word) {
                unit.is_cents = true;
            } else if is_in("core cores cpu cpus vcpu vcpus", word) {
                unit.each = Some(Each::Core);
            } else if word == "node" {
                unit.each = Some(Each::Node);
            } else if !(is_in(FILLERS, word) || NAMES.contains(&word) || SPECIAL.contains(&word)) {
                return Err(word);
            }
        }
        Ok(unit)
    }

    /// This, with what it leaves open taken from `other`.
    fn or(self, other: Self) -> Self {
        Self {
            currency: self.currency.or(other.currency),
            is_cents: self.is_cents || (self.currency.is_none() && other.is_cents),
            hours: self.hours.or(other.hours),
            each: self.each.or(other.each),
        }
    }
}

/// The words of `text` in small letters. `$/hr` has three, of which the second is `per`, and so has
/// `CostPerHour`.
fn words(text: &str) -> Vec<String> {
    let (mut spaced, mut before) = (String::new(), ' ');
    for c in text.chars() {
        let starts_word =
            (c.is_uppercase() && before.is_lowercase()) || c.is_numeric() != before.is_numeric();
        match c {
            '/' => spaced += " per ",
            _ if CURRENCIES.contains(&c) || matches!(c, '¢' | '%') => spaced.extend([' ', c, ' ']),
            _ if !c.is_alphanumeric() => spaced.push(' '),
            _ => spaced.extend(starts_word.then_some(' ').into_iter().chain(c.to_lowercase())),
        }
        before = c;
    }
    // A title that is all in one case shows no words, as in `priceperhour`.
    let spaced = spaced.replace("priceper", "price per ").replace("costper", "cost per ");
    let spaced = spaced.replace("hourlyprice", "hourly price").replace("coreh", "core h");
    spaced.split_whitespace().map(str::to_owned).collect()
}

/// How fit a column with this `title` is to be the price: the less, the better. `None` if it is none.
fn rank(title: &str) -> Option<[bool; 4]> {
    let all = words(title);
    // What stands before the unit must be understood, or this is the price of something else.
    let name = words(title.split(['(', '[', '（']).next().unwrap_or(title));
    let name = Unit::parse(name.split(|word| word == "per").next()?).ok()?;
    let has = |names: &[&str]| all.iter().any(|word| names.contains(&word.as_str()));
    let unit = Unit::parse(&all).ok();
    let is_rate = has(&["per", "hourly", "daily", "monthly", "yearly"]) && name.each.is_none();
    let is_price = has(&NAMES)
        || ["ondemand", "payasyougo"].iter().any(|it| key(title).contains(it))
        || unit.is_some_and(|it| it.currency.is_some() || (is_rate && it.hours.is_some()));
    let is_hourly = unit.is_some_and(|it| it.each.is_none() && it.hours.unwrap_or(1.0) == 1.0);
    is_price.then(|| [has(&SPECIAL), unit.is_none(), !is_hourly, !has(&["price"])])
}

/// The column of a table that holds its prices.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PriceColumn {
    pub(crate) column: Column,
    /// What the title says.
    unit: Unit,
    /// A column that gives each row's unit, and whether the title refers to it.
    pub(crate) units: Option<Column>,
    is_per_unit: bool,
    currencies: Option<Column>,
}

impl Table {
    /// Whether the title of `column` speaks of money.
    pub(crate) fn is_about_money(&self, column: Column) -> bool {
        let title = self.title(column);
        rank(title).is_some() || words(title).iter().any(|word| NAMES.contains(&word.as_str()))
    }

    /// The column of prices among those whose title `suits`. An ordinary price by the hour is
    /// preferred. Fails if two are as good, or if the unit is not understood.
    pub(crate) fn prices(&self, suits: fn(&str) -> bool) -> Result<Option<PriceColumn>, Error> {
        let suitable = self.columns().filter(|column| suits(self.title(*column)));
        let mut ranked =
            Vec::from_iter(suitable.filter_map(|it| Some((rank(self.title(it))?, it))));
        ranked.sort_by_key(|it| it.0);
        let column = match ranked[..] {
            [] => return Ok(None),
            [first, second, ..] if first.0 == second.0 => {
                let [first, second] = [first, second].map(|it| quoted(self.title(it.1)));
                let cause = format!("both {first} and {second} could be the price");
                return Err(self.error_in_header(cause, "remove the column that is not meant"));
            }
            [(_, column), ..] => column,
        };
        let words = words(self.title(column));
        let unit = Unit::parse(&words).map_err(|word| {
            let (title, word) = (quoted(self.title(column)), quoted(word));
            self.error_in_header(format!("in the title {title}, {word} is no known unit"), REMEDY)
        })?;
        Ok(Some(PriceColumn {
            column,
            unit,
            units: self.column(&UNIT_COLUMN)?,
            is_per_unit: words.iter().any(|word| word == "unit"),
            currencies: self.column(&["currency", "currency code"])?,
        }))
    }
}

impl PriceColumn {
    /// The price in `row`. All prices of a table must be in one currency.
    pub(crate) fn read(self, row: Row) -> Result<Price, Error> {
        let text = row.text(self.column);
        let start = text.find(|c: char| c.is_ascii_digit() || "+-.,".contains(c)).unwrap_or(0);
        let (before, number) = text.split_at(start);
        let (amount, _) = row.quantity_in(self.column, number)?;
        let unit_in = |column, text: &str| {
            Unit::parse(&words(text)).map_err(|word| {
                row.refuse(column, &format!("has {}, which is no known unit", quoted(word)), REMEDY)
            })
        };
        let mut unit = unit_in(self.column, &format!("{before} {}", split(number).1))?;
        if let Some(column) = self.units {
            match unit_in(column, &format!("per {}", row.text(column))) {
                Ok(of_row) => unit = unit.or(of_row),
                Err(error) if self.is_per_unit => return Err(error),
                // It is the unit of something else.
                Err(_) => {}
            }
        }
        let named = self.currencies.and_then(|it| unit_in(it, row.text(it)).ok()?.currency);
        let currency = named.or(unit.currency);
        if currency.is_some_and(|it| *row.table.currency.get_or_init(|| it) != it) {
            let cause = "is in another currency than a price above it";
            return Err(row.refuse(self.column, cause, "write all prices in one"));
        }
        let Unit { is_cents, hours, each, .. } = unit.or(self.unit);
        Ok(Price { amount: if is_cents { amount / 100.0 } else { amount }, hours, each })
    }
}
