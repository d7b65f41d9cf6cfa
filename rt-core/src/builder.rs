//! Declaring a domain and the program's constraints on it.

use std::fmt;

use crate::closures::Closures;
use crate::constraint::Terms;
use crate::registry::{self, MOST_DOMAINS};
use crate::{Attributes, Domain, HistoryMean, OnLimit, Rate};

const DEEPEST: usize = 64;
const LONGEST_NAME: usize = 4096;

/// Why a domain could not be built. Each case but the first holds the domain's name.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BuildError {
    /// The name is empty, longer than 4,096 bytes or nested deeper than 64.
    BadName,
    /// Its tree already exists with other attributes.
    OtherAttributes(String),
    /// The process already has 100,000 domains.
    TooMany(String),
}

impl fmt::Display for BuildError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BadName => write!(
                f,
                "a domain needs a name such as `solver/scratch`, of 1 to {LONGEST_NAME} bytes in at \
                 most {DEEPEST} parts"
            ),
            Self::OtherAttributes(name) => write!(
                f,
                "cannot build {name:?}: its resource exists with other attributes; give them in the \
                 first `build` of the tree"
            ),
            Self::TooMany(name) => write!(
                f,
                "cannot build {name:?}: the process has {MOST_DOMAINS} domains; use names again"
            ),
        }
    }
}

impl std::error::Error for BuildError {}

/// The program's constraints on a domain, from [`Domain::builder`]. Each may be given many times,
/// and the lowest answer wins.
#[must_use = "no domain exists until `build`"]
pub struct DomainBuilder {
    path: String,
    attributes: Option<Attributes>,
    terms: Vec<Terms>,
    closures: Closures,
}

impl DomainBuilder {
    pub(crate) fn new(path: &str) -> Self {
        let path = registry::normalise(path);
        Self { path, attributes: None, terms: Vec::new(), closures: Closures::default() }
    }

    fn and(mut self, terms: Terms) -> Self {
        self.terms.push(terms);
        self
    }

    /// The most that the domain and its children may hold together.
    pub fn limit(self, limit: u64) -> Self {
        self.and(Terms { limit: Some(limit), ..Terms::default() })
    }

    /// How fast they may consume together. Giving units back earns nothing.
    pub fn rate(self, rate: Rate) -> Self {
        self.and(Terms { rate: Some(rate), ..Terms::default() })
    }

    /// A limit on the mean of their last requests.
    pub fn history_mean(self, mean: HistoryMean) -> Self {
        self.and(Terms { history: Some(mean), ..Terms::default() })
    }

    /// What becomes of requests that are not allowed, unless the operator chooses. The default is
    /// the parent's choice, and at the root [`OnLimit::Deny`]; but disk, network and CPU time wait
    /// for their rates. Only the operator can stop the job, so [`OnLimit::Stop`] denies here.
    pub fn on_limit(self, on_limit: OnLimit) -> Self {
        self.and(Terms { on_limit: Some(on_limit), ..Terms::default() })
    }

    /// A closure that is given the current and the proposed use, and answers with the use that it
    /// allows. It may be asked more than once about one request.
    ///
    /// It may allocate, and consume from domains without closures. If it panics, the panic reaches
    /// the caller and nothing is consumed.
    ///
    /// ```
    /// let jobs = rt_core::Domain::builder("jobs")
    ///     .constraint(|current, proposed| proposed.min(current + 4))
    ///     .build();
    /// assert!(jobs.consume(4).is_ok());
    /// assert!(jobs.consume(5).is_err());
    /// ```
    pub fn constraint(mut self, allow: impl Fn(u64, u64) -> u64 + Send + Sync + 'static) -> Self {
        self.closures.own.push(Box::new(allow));
        self
    }

    /// The attributes of the resource. The first `build` in a tree fixes them for all of it.
    pub fn attributes(mut self, attributes: Attributes) -> Self {
        self.attributes =
            Some(Attributes { granularity: attributes.granularity.max(1), ..attributes });
        self
    }

    /// Declares the domain, with any ancestors that are missing.
    ///
    /// One name is one domain. Building it again gives the same domain, with the same use and the
    /// same terms of the operator's, and adds these constraints to the earlier ones.
    ///
    /// # Panics
    /// Where [`Self::try_build`] fails.
    #[track_caller]
    pub fn build(self) -> Domain {
        match self.try_build() {
            Ok(domain) => domain,
            Err(error) => panic!("{error}"),
        }
    }

    /// Like [`Self::build`], for names that come from outside the program.
    ///
    /// # Errors
    /// See [`BuildError`].
    pub fn try_build(self) -> Result<Domain, BuildError> {
        if !(1..=LONGEST_NAME).contains(&self.path.len()) || self.path.split('/').count() > DEEPEST
        {
            return Err(BuildError::BadName);
        }
        let node = registry::declare(&self.path, self.attributes)?;
        node.tree.lock().declare(node, &self.terms, self.closures);
        Ok(Domain(node))
    }
}

impl fmt::Debug for DomainBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DomainBuilder").field("path", &self.path).finish_non_exhaustive()
    }
}
