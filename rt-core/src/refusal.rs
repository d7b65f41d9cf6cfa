//! Why a request was not granted.

use std::sync::Arc;
use std::thread::Thread;
use std::time::Duration;
use std::{fmt, io};

use crate::{Domain, Rate};

/// What stood in the way of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// A limit.
    #[non_exhaustive]
    Limit {
        /// The lower of the program's limit and the operator's.
        limit: u64,
        /// Whether it is the operator's.
        by_operator: bool,
    },
    /// A rate.
    #[non_exhaustive]
    Rate {
        /// The rate that would take longest to allow the request.
        rate: Rate,
        /// When it will, or `None` if the request is larger than the burst or the rate is zero.
        retry_after: Option<Duration>,
    },
    /// A [history mean](crate::HistoryMean).
    #[non_exhaustive]
    HistoryMean {
        /// The number of samples.
        window: usize,
        /// The highest mean allowed.
        limit: u64,
        /// Their mean, rounded up.
        mean: u64,
    },
    /// One of the program's [closures](crate::DomainBuilder::constraint).
    #[non_exhaustive]
    Closure {
        /// The use that it allowed.
        allowed: u64,
    },
    /// Earlier requests are waiting, and may not be overtaken.
    #[non_exhaustive]
    Queue {
        /// How many are waiting.
        waiting: usize,
    },
    /// The domain has [ended](Domain::end).
    Ended,
    /// The request would have waited, but the job is stopping.
    Interrupted,
    /// The request waited under a limit, and the program has no other thread that could give units back.
    #[non_exhaustive]
    Futile {
        /// The limit.
        limit: u64,
    },
    /// A constraint closure asked for units of a domain that has closures.
    Reentrant,
    /// The resource's [attributes](crate::Attributes) allow no reservations.
    NotReservable,
    /// An async wait needed the timer thread, and the system refused to start it.
    NoTimer,
}

/// A holder of a domain's units.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Consumer {
    /// A child domain; or the domain itself, for use that belongs to no thread, such as allocations.
    Domain(Domain),
    /// The thread that asked for the units, wherever their guards are now.
    Thread(Thread),
    /// Use that was seen by sampling the process.
    Outside,
}

impl fmt::Display for Consumer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Domain(domain) => write!(f, "`{domain}`"),
            Self::Thread(thread) => match thread.name() {
                Some(name) => write!(f, "thread `{}`", crate::text::printable(name)),
                None => write!(f, "{:?}", thread.id()),
            },
            Self::Outside => f.write_str("sampled use"),
        }
    }
}

/// A request that was not granted: who asked, for how much, what refused, and who holds the most.
///
/// ```
/// let seats = rt_core::Domain::builder("seats").limit(2).build();
/// let _taken = seats.consume(2)?;
/// assert_eq!(
///     seats.consume(1).unwrap_err().to_string(),
///     "thread `main` was refused 1 of `seats`: `seats` holds 2 of the program's limit of 2; \
///      give some back or raise the limit (largest consumers: thread `main` 2)",
/// );
/// # Ok::<(), rt_core::Refusal>(())
/// ```
#[derive(Clone)]
pub struct Refusal(pub(crate) Arc<Details>);

pub(crate) struct Details {
    pub(crate) asker: Option<Thread>,
    pub(crate) domain: Domain,
    pub(crate) amount: u64,
    pub(crate) refused_by: Domain,
    pub(crate) cause: Cause,
    pub(crate) used: u64,
    pub(crate) waited: Option<Duration>,
    pub(crate) largest: Vec<(Consumer, u64)>,
}

impl Refusal {
    /// The thread that asked, unless it was already ending.
    pub fn asker(&self) -> Option<&Thread> {
        self.0.asker.as_ref()
    }

    /// The domain that was asked.
    pub fn domain(&self) -> Domain {
        self.0.domain
    }

    /// The units that were asked for.
    pub fn amount(&self) -> u64 {
        self.0.amount
    }

    /// The domain whose constraint refused: the one that was asked, or one above it.
    pub fn refused_by(&self) -> Domain {
        self.0.refused_by
    }

    /// The constraint that refused.
    pub fn cause(&self) -> Cause {
        self.0.cause
    }

    /// The timeout, if the request waited for it to pass.
    pub fn timed_out(&self) -> Option<Duration> {
        self.0.waited
    }

    /// Up to three of those who hold the most of [`Self::refused_by`], with their amounts.
    pub fn largest_consumers(&self) -> &[(Consumer, u64)] {
        &self.0.largest
    }

    fn explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let by = self.0.refused_by;
        let show = |amount| by.attributes().unit.show(amount);
        match self.0.cause {
            Cause::Limit { limit, by_operator } => {
                let whose = if by_operator { "policy" } else { "program" };
                let (verb, remedy) = match by.attributes().disposable {
                    true => ("holds", "give some back or raise the limit"),
                    false => ("has used", "raise the limit"),
                };
                let (used, limit) = (show(self.0.used), show(limit));
                write!(f, "`{by}` {verb} {used} of the {whose}'s limit of {limit}; {remedy}")
            }
            Cause::Rate { rate, retry_after } => {
                let (amount, burst) = (show(rate.amount), show(rate.burst));
                write!(f, "`{by}` allows {amount} in {:?}, and {burst} at once; ", rate.period)?;
                match retry_after {
                    Some(time) => write!(f, "ask again in {time:.1?}"),
                    None => f.write_str("ask for less or raise the rate"),
                }
            }
            Cause::HistoryMean { window, limit, mean } => {
                let (mean, limit) = (show(mean), show(limit));
                write!(
                    f,
                    "the last {window} requests to `{by}` average {mean}, over {limit}; use less"
                )
            }
            Cause::Closure { allowed } => {
                let (allowed, used) = (show(allowed), show(self.0.used));
                write!(
                    f,
                    "a constraint closure of `{by}` allows a use of {allowed}, and it holds {used}"
                )
            }
            Cause::Queue { waiting } => {
                write!(f, "it is behind {waiting} waiting for `{by}`; wait in turn")
            }
            Cause::Ended => write!(f, "`{by}` has ended; build it again"),
            Cause::Interrupted => f.write_str("the job is stopping, so the wait was interrupted"),
            Cause::Futile { limit } => {
                let (used, limit) = (show(self.0.used), show(limit));
                write!(
                    f,
                    "`{by}` holds {used} of its limit of {limit}, and there is no other thread to wait \
                     for; give some back first or raise the limit"
                )
            }
            Cause::Reentrant => {
                f.write_str("a constraint closure cannot ask a domain that has closures")
            }
            Cause::NotReservable => f.write_str("its attributes allow no reservations"),
            Cause::NoTimer => {
                f.write_str("the timer thread could not be started; check `ulimit -u`")
            }
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.describe(f, "was refused")
    }
}

/// A request that is waiting. It shows who asks for how much, and what stands in the way.
#[derive(Clone, Debug)]
pub struct Waiting {
    pub(crate) time: Duration,
    pub(crate) obstacle: Refusal,
}

impl Waiting {
    /// How long it has waited.
    pub fn time(&self) -> Duration {
        self.time
    }
}

impl fmt::Display for Waiting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.obstacle.describe(f, &format!("has waited {}s for", self.time.as_secs()))
    }
}

impl Refusal {
    fn describe(&self, f: &mut fmt::Formatter<'_>, verb: &str) -> fmt::Result {
        let show = |amount| self.0.domain.attributes().unit.show(amount);
        match self.0.asker.clone() {
            Some(thread) => write!(f, "{}", Consumer::Thread(thread))?,
            None => f.write_str("a thread that is ending")?,
        }
        write!(f, " {verb} {} of `{}`", show(self.0.amount), self.0.domain)?;
        if let Some(time) = self.0.waited {
            write!(f, " after waiting {time:?}")?;
        }
        f.write_str(": ")?;
        self.explain(f)?;
        let largest = self.0.largest.iter().map(|(who, held)| format!("{who} {}", show(*held)));
        match largest.collect::<Vec<_>>().join(", ") {
            list if list.is_empty() => Ok(()),
            list => write!(f, " (largest consumers: {list})"),
        }
    }
}

/// The same as `Display`, since this is what `unwrap` and a failing `main` print.
impl fmt::Debug for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Refusal {}

/// The kind is always `QuotaExceeded`, never one that std's loops would retry.
impl From<Refusal> for io::Error {
    fn from(refusal: Refusal) -> Self {
        Self::new(io::ErrorKind::QuotaExceeded, refusal)
    }
}
