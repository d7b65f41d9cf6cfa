//! What a resource is like, and the resources that every process has.

use std::time::Duration;

use crate::{Domain, Guard, Refusal, local, registry};

/// The unit that a resource is counted in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// Whole things, such as threads or licences.
    Count,
    /// Bytes.
    Bytes,
    /// Microseconds.
    Microseconds,
}

impl Unit {
    pub(crate) fn show(self, amount: u64) -> String {
        match self {
            Self::Count => amount.to_string(),
            Self::Bytes => crate::Bytes::new(amount).to_string(),
            Self::Microseconds => format!("{:?}", Duration::from_micros(amount)),
        }
    }
}

/// The attributes of a resource, which all the domains of one tree share.
///
/// ```
/// use rt_core::{Attributes, Domain};
///
/// let mut queries = Attributes::default();
/// queries.disposable = false;
/// let quota = Domain::builder("queries").attributes(queries).limit(100).build();
/// drop(quota.consume(30)?);
/// assert_eq!(quota.used(), 30);
/// # Ok::<(), rt_core::Refusal>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Attributes {
    /// How amounts are shown. The default is [`Unit::Count`].
    pub unit: Unit,
    /// Whether units come back when their guard is dropped (the default), or are used up.
    pub disposable: bool,
    /// Whether [`Domain::reserve`] is allowed, as it is by default.
    pub reservable: bool,
    /// Requests are rounded up to a multiple of this, which is 1 by default.
    pub granularity: u64,
}

impl Default for Attributes {
    fn default() -> Self {
        Self { unit: Unit::Count, disposable: true, reservable: true, granularity: 1 }
    }
}

/// A built-in resource. Each has one root domain in the process, which bears its name.
///
/// ```
/// use rt_core::{Domain, Resource};
///
/// let cache = Domain::builder("memory/cache").build();
/// cache.scope(|| assert_eq!(Resource::Memory.current(), cache));
/// assert_eq!(cache.parent(), Some(Resource::Memory.root()));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Resource {
    /// `memory`: bytes from the [`Allocator`](crate::Allocator).
    Memory,
    /// `threads`: running threads.
    Threads,
    /// `files`: open files.
    Files,
    /// `sockets`: open sockets.
    Sockets,
    /// `disk_read`: bytes read from files.
    DiskRead,
    /// `disk_write`: bytes written to files.
    DiskWrite,
    /// `net_read`: bytes received.
    NetRead,
    /// `net_write`: bytes sent.
    NetWrite,
    /// `cpu_time`: microseconds on a core.
    CpuTime,
}

impl Resource {
    /// Every built-in resource.
    pub const ALL: &[Self] = &[
        Self::Memory,
        Self::Threads,
        Self::Files,
        Self::Sockets,
        Self::DiskRead,
        Self::DiskWrite,
        Self::NetRead,
        Self::NetWrite,
        Self::CpuTime,
    ];

    /// The name of the resource and of its root domain.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Threads => "threads",
            Self::Files => "files",
            Self::Sockets => "sockets",
            Self::DiskRead => "disk_read",
            Self::DiskWrite => "disk_write",
            Self::NetRead => "net_read",
            Self::NetWrite => "net_write",
            Self::CpuTime => "cpu_time",
        }
    }

    /// The resource with this [name](Self::name).
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|resource| resource.name() == name)
    }

    /// The domain of the whole process.
    pub fn root(self) -> Domain {
        Domain(registry::built_in(self))
    }

    /// The domain that the calling thread is bound to, which is the root unless it chose another.
    #[inline]
    pub fn current(self) -> Domain {
        local::with(|local| local.bound[self as usize].get()).unwrap_or_else(|| self.root())
    }

    /// The domain to charge for the calling thread's use, unless that goes uncounted.
    #[inline]
    pub(crate) fn payer(self) -> Option<Domain> {
        (!local::with(|local| local.unaccounted.get())).then(|| self.current())
    }

    /// Takes one unit for the calling thread, unless its use goes uncounted.
    #[inline]
    pub(crate) fn take_one(self) -> Result<Option<Guard>, Refusal> {
        self.payer().map(|domain| domain.consume(1)).transpose()
    }

    pub(crate) fn attributes(self) -> Attributes {
        let (unit, disposable) = match self {
            Self::Memory => (Unit::Bytes, true),
            Self::Threads | Self::Files | Self::Sockets => (Unit::Count, true),
            Self::DiskRead | Self::DiskWrite | Self::NetRead | Self::NetWrite => {
                (Unit::Bytes, false)
            }
            Self::CpuTime => (Unit::Microseconds, false),
        };
        Attributes { unit, disposable, ..Attributes::default() }
    }
}
