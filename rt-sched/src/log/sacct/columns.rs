//! What the titles of `sacct` say of its columns: which field each holds, and what its values look like.

use crate::input::{clock, key};
use crate::log::slurm::{self, Field, NAMES, is_unknown};

/// The fields whose text users choose, and which so may hold anything.
const FREE: &str = "jobname comment admincomment systemcomment extra submitline constraints \
    workdir container stdin stdout stderr";
const STATES: &str = "COMPLETED FAILED CANCELLED TIMEOUT RUNNING PENDING OUT_OF_MEMORY NODE_FAIL \
    PREEMPTED REQUEUED RESIZING REVOKED SUSPENDED BOOT_FAIL DEADLINE COMPLETING";
/// The fields that hold a name or a number.
const WORDS: &str = "user group account partition qos cluster uid gid priority ntasks";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Id,
    State,
    Time,
    Length,
    /// Time that was used, which may have decimals.
    Used,
    Number,
    /// As in `cpu=4,mem=2G,node=1`.
    List,
    Word,
    Free,
    Other,
    /// What follows the delimiter that ends a line of `--parsable`.
    Blank,
}

#[derive(Clone, Debug)]
pub(super) struct Column {
    pub(super) title: String,
    pub(super) kind: Kind,
    /// Its place in [`slurm::Texts`], if it is the best source of that field.
    pub(super) field: Option<usize>,
}

pub(super) fn from_titles(titles: &[&str]) -> Vec<Column> {
    let keys = Vec::from_iter(titles.iter().map(|title| key(title)));
    let column = |(title, key): (&&str, &String)| Column {
        title: (*title).to_owned(),
        kind: Kind::of(key),
        field: None,
    };
    let mut columns = Vec::from_iter(titles.iter().zip(&keys).map(column));
    for (field, names) in NAMES.iter().enumerate() {
        let place = |name: &&str| keys.iter().position(|key| key.eq_ignore_ascii_case(name));
        if let Some(place) = names.iter().find_map(place) {
            columns[place].field = Some(field);
        }
    }
    columns
}

/// The field that a log with these `columns` lacks, if any.
pub(super) fn lack(columns: &[Column]) -> Option<&'static str> {
    slurm::lack(std::array::from_fn(|field| columns.iter().any(|it| it.field == Some(field))))
}

impl Column {
    /// As [`Kind::fits`]. Of the fields that count, sacct leaves only those of a request empty.
    pub(super) fn fits(&self, text: &str, is_split: bool) -> bool {
        let requests =
            [Field::Limit, Field::Given, Field::Asked, Field::Memory].map(|it| it as usize);
        let may_be_empty = self.field.is_none_or(|field| requests.contains(&field));
        (may_be_empty || !text.is_empty()) && self.kind.fits(text, is_split)
    }
}

impl Kind {
    fn of(key: &str) -> Self {
        match key {
            "" => Self::Blank,
            "jobid" | "jobidraw" => Self::Id,
            "state" => Self::State,
            "submit" | "eligible" | "start" | "end" => Self::Time,
            "elapsed" | "timelimit" => Self::Length,
            "cputime" | "totalcpu" | "usercpu" | "systemcpu" | "suspended" => Self::Used,
            "alloctres" | "reqtres" => Self::List,
            _ if NAMES.concat().iter().any(|it| it.eq_ignore_ascii_case(key)) => Self::Number,
            _ if FREE.split(' ').any(|it| it == key) => Self::Free,
            _ if WORDS.split(' ').any(|it| it == key) => Self::Word,
            _ => Self::Other,
        }
    }

    /// Whether `text` looks like a value of this kind. If it `is_split`, it holds the delimiter, and
    /// must be just as Slurm writes it.
    pub(super) fn fits(self, text: &str, is_split: bool) -> bool {
        let is_numeral = |marks: &str| {
            text.starts_with(|c: char| c.is_ascii_digit())
                && text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
        };
        match self {
            Self::Free | Self::Other => true,
            Self::Blank => text.is_empty(),
            Self::Id => is_numeral("_+.[]-,%") && (!is_split || text.ends_with(']')),
            Self::Used => text.is_empty() || text == "INVALID" || clock(text).is_some(),
            _ if is_unknown(text) => true,
            Self::State => {
                let (state, user) = text.split_once(" by ").unwrap_or((text, "0"));
                let state = state.trim_end_matches('+');
                STATES.split(' ').any(|it| it.eq_ignore_ascii_case(state)) && is_digits(user)
            }
            Self::Time if is_split => text.len() == "2026-03-02T09:00:00".len() && is_date(text),
            Self::Time => is_date(text) || (text.len() >= 9 && is_digits(text)),
            Self::Length => text.matches(':').count() == 2 && clock(text).is_some(),
            Self::Number => !is_split && is_numeral(".?-"),
            Self::List => {
                let has_one = |name| text.split(',').filter(|it| it.starts_with(name)).count() == 1;
                text.split(',').all(|pair| pair.contains('='))
                    && has_one("cpu=")
                    && has_one("node=")
                    && text.rsplit('=').next().is_some_and(is_digits)
            }
            Self::Word => !is_split || !text.split(|c: char| !c.is_alphanumeric()).any(is_digits),
        }
    }
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether `text` looks like a day and a time of day.
pub(super) fn is_date(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit())
        && text.split_once(':').is_some_and(|(day, _)| day.matches(['-', '.', '/']).count() >= 2)
}
