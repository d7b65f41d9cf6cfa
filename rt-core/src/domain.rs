//! The handle through which a program draws on a resource.

use std::fmt;
use std::hash::{Hash, Hasher};

use crate::attempt::{Grant, refusal};
use crate::ledger::{Block, Purpose, Trigger};
use crate::request::{take_credit, take_or_refuse};
use crate::tree::Node;
use crate::{
    Attributes, Bindings, Cause, DomainBuilder, Guard, Refusal, Request, Reservation, Watch,
};

/// A named account of a resource, under the program's constraints and the operator's.
///
/// Names are paths: `solver/scratch` is a child of `solver`, and draws on it too.
///
/// ```
/// let licences = rt_core::Domain::builder("licences").limit(8).build();
/// let seats = licences.consume(8)?;
/// assert!(licences.consume(1).is_err());
/// drop(seats);
/// assert_eq!(licences.used(), 0);
/// # Ok::<(), rt_core::Refusal>(())
/// ```
#[derive(Clone, Copy)]
pub struct Domain(pub(crate) &'static Node);

impl Domain {
    /// Starts to declare the domain with this path.
    pub fn builder(path: impl AsRef<str>) -> DomainBuilder {
        DomainBuilder::new(path.as_ref())
    }

    /// Starts to declare a child of this domain.
    pub fn child(self, name: impl AsRef<str>) -> DomainBuilder {
        Self::builder(format!("{}/{}", self.name(), name.as_ref()))
    }

    /// The whole path.
    pub fn name(self) -> &'static str {
        &self.0.path
    }

    /// The domain that this one draws on.
    pub fn parent(self) -> Option<Self> {
        self.0.parent.map(Self)
    }

    /// The attributes of its resource.
    pub fn attributes(self) -> Attributes {
        self.0.tree.attributes
    }

    /// The units held here and below, with those reserved for children and those seen by sampling.
    pub fn used(self) -> u64 {
        self.0.tree.lock().used(self.0.index)
    }

    /// The lowest limit, the program's or the operator's, on this domain or one above it.
    pub fn limit(self) -> Option<u64> {
        self.0.tree.lock().limit(self.0)
    }

    /// Takes `amount` units until the guard is dropped. Blocks if the domain's
    /// [`OnLimit`](crate::OnLimit) says to wait.
    ///
    /// # Errors
    /// A [`Refusal`] if the constraints do not allow it.
    #[inline(always)]
    pub fn consume(self, amount: u64) -> Result<Guard, Refusal> {
        #[cold]
        #[inline(never)]
        fn ask_ledger(domain: Domain, amount: u64) -> Result<Grant, Refusal> {
            domain.request(amount).attempt().run()
        }
        match take_credit(self.0, amount) {
            Some(slot) => Ok(Guard { slot, amount }),
            None => ask_ledger(self, amount).map(Guard::from),
        }
    }

    /// Takes `amount` units if they can be had now. It never waits, and it saves the time that a
    /// [`Refusal`] takes to compile.
    #[inline(always)]
    pub fn try_consume(self, amount: u64) -> Option<Guard> {
        #[cold]
        #[inline(never)]
        fn ask_ledger(domain: Domain, amount: u64) -> Option<Guard> {
            domain.request(amount).attempt().once().map(Guard::from)
        }
        match take_or_refuse(self.0, amount) {
            Some(slot) => slot.map(|slot| Guard { slot, amount }),
            None => ask_ledger(self, amount),
        }
    }

    /// Starts a request that may accept a part, wait, or be awaited.
    #[inline]
    pub fn request(self, amount: u64) -> Request {
        Request::new(self, amount, Purpose::Consume)
    }

    /// Guarantees that the domain can hold what it holds now and `amount` more.
    ///
    /// The parents count the units at once. Requests within them are then granted whatever others
    /// hold or wait for, and even if a limit is lowered. Only rates still pace them.
    ///
    /// # Errors
    /// A [`Refusal`] where consuming `amount` would meet one, or if the resource is not reservable.
    pub fn reserve(self, amount: u64) -> Result<Reservation, Refusal> {
        if !self.attributes().reservable {
            let block = Block { at: self.0, cause: Cause::NotReservable, hopeless: true };
            let asker = Some(std::thread::current());
            return Err(refusal(&self.0.tree.lock(), self.0, amount, &block, asker, None));
        }
        let grant = Request::new(self, amount, Purpose::Reserve).attempt().run()?;
        Ok(Reservation { domain: self, amount: grant.amount, epoch: grant.epoch })
    }

    /// Ends this domain and those below it, until they are built again.
    ///
    /// Waiting and later requests are refused. Reservations, notifications and the program's
    /// constraints are dropped. Units that are held stay counted until they are given back, and the
    /// operator's terms stay.
    pub fn end(self) {
        let _dropped_unlocked = self.0.tree.lock().end(self.0);
    }

    /// Starts a notification of every change in the use.
    pub fn on_change(self) -> Watch {
        Watch::new(self, Trigger::Change)
    }

    /// Starts a notification of the use going above `level`, and of its coming back.
    pub fn on_above(self, level: u64) -> Watch {
        Watch::new(self, Trigger::Threshold { level, clear: level })
    }

    /// Runs `work` with the calling thread bound to this domain, for this domain's resource.
    pub fn scope<R>(self, work: impl FnOnce() -> R) -> R {
        Bindings::current().with(self).scope(work)
    }

    /// Binds the calling thread to this domain, until it binds another or the enclosing scope ends.
    pub fn bind_thread(self) {
        Bindings::current().with(self).bind_thread();
    }

    /// The domain of this one's tree that the calling thread is bound to, or else the root.
    pub fn current(self) -> Self {
        crate::binding::bound(self.0.tree).unwrap_or_else(|| {
            std::iter::successors(Some(self), |domain| domain.parent()).last().unwrap_or(self)
        })
    }
}

impl PartialEq for Domain {
    fn eq(&self, other: &Self) -> bool {
        self.0.id == other.0.id
    }
}

impl Eq for Domain {}

impl Hash for Domain {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.id.hash(state);
    }
}

/// Shows the name, with control characters escaped.
impl fmt::Display for Domain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&crate::text::printable(self.name()))
    }
}

impl fmt::Debug for Domain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Domain").field(&self.name()).finish()
    }
}
