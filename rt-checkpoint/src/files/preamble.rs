//! Tells the header of an input from its rows, by how the program reads them: [`Preamble`]. Pure.
//!
//! `let header = lines.next();` before `for line in lines` would take a row in a resumed run. Such single
//! reads are a header if the loop then goes on over a safe point. If another single read comes first,
//! they belong to each step, as the count at the top of a frame does.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Preamble {
    /// So many single reads, and no loop yet.
    Reading(u32),
    /// A loop has followed them, and has not gone on after a safe point yet.
    Unclear(u32),
    /// The header has `len` items, and this run has read `seen` of them.
    Known { len: u32, seen: u32 },
}

impl Preamble {
    /// Notes a single read, and says whether it is of the header.
    pub(super) fn read_single(&mut self, is_past_a_safepoint: bool) -> bool {
        match self {
            Self::Reading(count) if !is_past_a_safepoint => *count += 1,
            Self::Known { len, seen } if *seen < *len => {
                *seen += 1;
                return true;
            }
            Self::Known { .. } => {}
            _ => *self = Self::Known { len: 0, seen: 0 },
        }
        false
    }

    pub(super) fn read_in_loop(&mut self, is_past_a_safepoint: bool) {
        *self = match *self {
            Self::Reading(len @ 1..) | Self::Unclear(len) if !is_past_a_safepoint => {
                Self::Unclear(len)
            }
            Self::Reading(_) => Self::Known { len: 0, seen: 0 },
            Self::Unclear(len) | Self::Known { len, .. } => Self::Known { len, seen: len },
        };
    }

    /// The length of the header, unless that is unclear.
    pub(super) fn len(self) -> Option<u32> {
        match self {
            Self::Reading(_) => Some(0),
            Self::Unclear(_) => None,
            Self::Known { len, .. } => Some(len),
        }
    }
}
