//! Pools of things, whose size is a resource.

use std::fmt;
use std::ops::{Deref, DerefMut};

use parking_lot::Mutex;

use crate::{Domain, Guard, Refusal, Reservation};

/// Things that are costly to make, such as connections. Each is one unit of a domain.
///
/// The pool's least size is reserved, and up to that many things are kept for use again. It grows
/// as far as the domain allows, and drops the things beyond its least size when they come back, so
/// that other pools under the same parent can have their units. Give each pool its own domain.
///
/// ```
/// use rt_core::{Domain, Pool};
///
/// let buffers = Domain::builder("buffers").limit(2).build();
/// let pool = Pool::new(buffers, 1, || vec![0_u8; 4096])?;
/// let (first, second) = (pool.get()?, pool.get()?);
/// assert!(pool.get().is_err());
/// drop((first, second));
/// assert_eq!(pool.size(), 1);
/// # Ok::<(), rt_core::Refusal>(())
/// ```
pub struct Pool<T> {
    domain: Domain,
    least: usize,
    make: Box<dyn Fn() -> T + Send + Sync>,
    stock: Mutex<Stock<T>>,
    _reservation: Reservation,
}

struct Stock<T> {
    idle: Vec<T>,
    lent: usize,
}

impl<T> Pool<T> {
    /// A pool that can always lend `least` things at once, and calls `make` when it needs one more.
    ///
    /// # Errors
    /// A [`Refusal`] if `least` units cannot be reserved.
    pub fn new(
        domain: Domain,
        least: usize,
        make: impl Fn() -> T + Send + Sync + 'static,
    ) -> Result<Self, Refusal> {
        let reservation = domain.reserve(least as u64)?;
        let stock = Mutex::new(Stock { idle: Vec::new(), lent: 0 });
        Ok(Self { domain, least, make: Box::new(make), stock, _reservation: reservation })
    }

    /// Lends a thing. Blocks if the domain's [`OnLimit`](crate::OnLimit) says to wait.
    ///
    /// # Errors
    /// A [`Refusal`] if the pool may not grow.
    pub fn get(&self) -> Result<Pooled<'_, T>, Refusal> {
        let mut loan = Pooled { pool: self, thing: None, _unit: self.domain.consume(1)? };
        let mut stock = self.stock.lock();
        stock.lent += 1;
        let idle = stock.idle.pop();
        drop(stock);
        loan.thing = Some(idle.unwrap_or_else(&self.make));
        Ok(loan)
    }

    /// The things that exist, lent or idle.
    pub fn size(&self) -> usize {
        let stock = self.stock.lock();
        stock.idle.len() + stock.lent
    }
}

impl<T> fmt::Debug for Pool<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool").field("domain", &self.domain).field("size", &self.size()).finish()
    }
}

/// A thing from a [`Pool`], which goes back when this is dropped.
#[derive(Debug)]
pub struct Pooled<'pool, T> {
    pool: &'pool Pool<T>,
    /// Absent only while it is being made.
    thing: Option<T>,
    _unit: Guard,
}

impl<T> Deref for Pooled<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.thing.as_ref().expect("a loan is handed out with its thing")
    }
}

impl<T> DerefMut for Pooled<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.thing.as_mut().expect("a loan is handed out with its thing")
    }
}

impl<T> Drop for Pooled<'_, T> {
    fn drop(&mut self) {
        let mut stock = self.pool.stock.lock();
        stock.lent -= 1;
        if stock.idle.len() + stock.lent < self.pool.least {
            stock.idle.extend(self.thing.take());
        }
    }
}
