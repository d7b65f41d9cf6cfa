//! What the crate `fuzz` may ask of the private readers here.

use std::io::{self, BufRead};

use super::wire::{self, Order, Reply};

/// Reads up to the end of a worker's greeting.
pub fn await_greeting(from: &mut impl BufRead) -> io::Result<()> {
    wire::await_greeting(from, |_| {})
}

/// Reads a frame as a worker does, and gives it as a master would write it.
pub fn echo_order(from: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let ((order, payload), mut frame) = (wire::read::<Order>(from)?, Vec::new());
    wire::write(&mut frame, &order, &payload).map(|()| frame)
}

/// Reads a frame as a master does, and gives it as a worker would write it.
pub fn echo_reply(from: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let ((reply, payload), mut frame) = (wire::read::<Reply>(from)?, Vec::new());
    wire::write(&mut frame, &reply, &payload).map(|()| frame)
}
