//! Support for the code that `#[progress]` writes.

use std::thread::panicking;

use crate::Meter;

/// A call under way, which counts when it ends other than by a panic.
pub struct Call {
    meter: &'static Meter,
    units: u64,
    /// A destructor may make a call, and complete it, while an earlier panic unwinds.
    began_unwinding: bool,
}

impl Call {
    /// Begins a call that is worth `units`.
    #[inline]
    pub fn enter(meter: &'static Meter, units: u64) -> Self {
        Self { meter, units, began_unwinding: panicking() }
    }
}

impl Drop for Call {
    #[inline]
    fn drop(&mut self) {
        if !panicking() || self.began_unwinding {
            self.meter.add(self.units);
        }
    }
}

/// The types that `units = …` accepts.
#[diagnostic::on_unimplemented(
    message = "`units` must be an integer, not `{Self}`",
    label = "count whole units here, and weigh them with `relevance`"
)]
pub trait Units {
    /// The value, or zero if it is negative.
    fn into_units(self) -> u64;
}

macro_rules! integers_are_units {
    ($($integer:ty)*) => {$(
        #[diagnostic::do_not_recommend]
        impl Units for $integer {
            #[inline]
            fn into_units(self) -> u64 {
                u64::try_from(self).unwrap_or(0)
            }
        }
    )*};
}

integers_are_units!(u8 u16 u32 u64 usize i8 i16 i32 i64 isize);

/// Stands for a value of type `T` in a branch that is never taken.
pub fn unreachable<T>() -> T {
    unreachable!("only called under `if false`")
}
