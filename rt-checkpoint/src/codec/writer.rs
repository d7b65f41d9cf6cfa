//! Turns the parts of a value into bytes for a [`Sink`].

use std::collections::{BTreeMap, BTreeSet};
use std::{io, ptr};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::activity::in_transfer;
use super::error::{Error, Fault};
use super::format::{ElementType, FIRST_NAME, LARGE_ARRAY, NEW_NAME, Tag, VERSION};
use super::numbers::{Rows, WORTH_LENDING};
use super::ser::{Done, Heading, Output};
use super::{Shape, Sink};

/// A run ends with the buffer, so its count fits in 16 bits.
const CAPACITY: usize = 1 << 16;
const RECENT_NAMES: usize = 1 << 10;

/// A sample has so many items of each sequence and map, and fewer once it has this many bytes.
const SAMPLED: [(usize, u64); 3] = [(64 << 10, 256), (512 << 10, 16), (usize::MAX, 2)];

/// The most that is written around one run: the end of a row, and the headings of the next and of its run.
const AROUND_A_RUN: usize = 16;

/// Runs of numbers that stay where they lie, each with the place in the buffer at which it belongs.
type LentRuns<'a> = Vec<(usize, &'a [u8])>;

/// With `SAMPLES`, it cuts long sequences and maps short.
pub(super) struct Writer<'a, const SAMPLES: bool> {
    /// The bytes that the sink has had, and whether anything has been left out of them.
    sent: usize,
    has_cut: bool,
    sink: &'a mut dyn Sink,
    /// Kept here, since a `Serialize` on the way out could replace or swallow the fault.
    sink_error: Option<io::Error>,
    buffer: Box<[u8; CAPACITY]>,
    used: usize,
    /// The type of the open run, or `End`.
    run: Tag,
    /// Where the values of the open run start.
    run_start: usize,
    codes: BTreeMap<&'static str, u64>,
    /// Codes by the address of the name, which spares most names a search by their text.
    recent: Box<[(&'static str, u64); RECENT_NAMES]>,
    tags_used: [bool; Tag::COUNT],
    element_types: BTreeSet<[u8; 5]>,
    skipped_fields: BTreeSet<&'static str>,
}

impl<'a, const SAMPLES: bool> Writer<'a, SAMPLES> {
    pub(super) fn new(sink: &'a mut dyn Sink) -> Self {
        /// No name can have this address.
        static VACANT: [u8; 2] = *b"--";
        let vacant = str::from_utf8(&VACANT[1..]).unwrap_or_default();
        let mut buffer = boxed(0);
        buffer[0] = VERSION;
        Self {
            sent: 0,
            has_cut: false,
            sink,
            sink_error: None,
            buffer,
            used: 1,
            run: Tag::End,
            run_start: 0,
            codes: BTreeMap::new(),
            recent: boxed((vacant, 0)),
            tags_used: [false; Tag::COUNT],
            element_types: BTreeSet::new(),
            skipped_fields: BTreeSet::new(),
        }
    }

    pub(super) fn has_cut(&self) -> bool {
        self.has_cut
    }

    /// Ends the body, given how serializing went.
    pub(super) fn finish(mut self, outcome: Done) -> Result<Shape, Error> {
        let outcome = outcome.and_then(|()| self.flush());
        if let Some(error) = self.sink_error {
            return Err(Error::Io(error));
        }
        outcome?;
        let names = self.codes.keys().map(|name| (0, name.as_bytes()));
        let skipped = self.skipped_fields.iter().map(|name| (1, name.as_bytes()));
        let elements = self.element_types.iter().map(|element| (2, element.as_slice()));
        let tags = xxh3_64_with_seed(&self.tags_used.map(u8::from), 0);
        let parts = names.chain(skipped).chain(elements);
        Ok(Shape(parts.fold(tags, |hash, (kind, part)| xxh3_64_with_seed(part, hash ^ kind))))
    }

    fn send(&mut self, call: impl FnOnce(&mut dyn Sink, &[u8]) -> io::Result<()>) -> Done {
        if self.sink_error.is_none() {
            self.sink_error = in_transfer(|| call(self.sink, &self.buffer[..self.used])).err();
        }
        self.sink_error.as_ref().map_or(Ok(()), |error| Err(Fault::new(error)))
    }

    #[cold]
    fn flush(&mut self) -> Done {
        if self.used > 0 {
            self.send(|sink, buffered| sink.body(buffered))?;
        }
        (self.sent, self.used) = (self.sent + self.used, 0);
        Ok(())
    }

    /// Like [`Self::flush`], with the runs that belong between the buffer's bytes.
    fn flush_with(&mut self, lent: &mut LentRuns<'_>) -> Done {
        self.send(|sink, buffered| {
            let (mut pieces, mut start) = (Vec::with_capacity(2 * lent.len() + 1), 0);
            for (place, run) in lent.drain(..) {
                pieces.extend([&buffered[start..place], run]);
                start = place;
            }
            pieces.push(&buffered[start..]);
            sink.numbers(&pieces)
        })?;
        (self.sent, self.used) = (self.sent + self.used, 0);
        Ok(())
    }

    /// Sees to it that no plain flush comes before the next run is lent.
    fn make_room(&mut self, lent: &mut LentRuns<'_>) -> Done {
        if self.used > CAPACITY - AROUND_A_RUN { self.flush_with(lent) } else { Ok(()) }
    }

    fn lend<'n>(&mut self, tag: Tag, bytes: &'n [u8], lent: &mut LentRuns<'n>) -> Done {
        for run in bytes.chunks(tag.width().unwrap_or(1) * usize::from(u16::MAX)) {
            self.make_room(lent)?;
            self.run_heading(tag, run)?;
            lent.push((self.used, run));
        }
        Ok(())
    }

    #[inline]
    fn run_heading(&mut self, tag: Tag, run: &[u8]) -> Done {
        let count = run.len() / tag.width().unwrap_or(1);
        self.tags_used[tag as usize] = true;
        self.put(&[Tag::Run as u8, tag as u8], &(count as u16).to_le_bytes())
    }

    /// Appends two parts, which together are no longer than the buffer, without splitting them.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn put(&mut self, head: &[u8], tail: &[u8]) -> Done {
        let len = head.len() + tail.len();
        let mut start = self.used;
        if start > CAPACITY - len {
            self.flush()?;
            start = 0;
        }
        let space = &mut self.buffer[start..start + len];
        space[..head.len()].copy_from_slice(head);
        space[head.len()..].copy_from_slice(tail);
        // Stored last, it can stay in a register for the next call.
        self.used = start + len;
        Ok(())
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn byte(&mut self, byte: u8) -> Done {
        self.put(&[byte], &[])
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn tag(&mut self, tag: Tag) -> Done {
        self.scalar(tag, [])
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn varint(&mut self, value: u64) -> Done {
        if value < 0x80 { self.byte(value as u8) } else { self.long_varint(value) }
    }

    #[inline(never)]
    fn long_varint(&mut self, mut value: u64) -> Done {
        while value >= 0x80 {
            self.byte(value as u8 | 0x80)?;
            value >>= 7;
        }
        self.byte(value as u8)
    }

    #[inline]
    fn raw(&mut self, bytes: &[u8]) -> Done {
        if bytes.len() > CAPACITY - self.used {
            return self.raw_past_buffer(bytes);
        }
        self.put(&[], bytes)
    }

    #[cold]
    fn raw_past_buffer(&mut self, bytes: &[u8]) -> Done {
        let (head, rest) = bytes.split_at(CAPACITY - self.used);
        self.raw(head)?;
        self.flush()?;
        if rest.len() < CAPACITY { self.raw(rest) } else { self.send(|sink, _| sink.body(rest)) }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn name(&mut self, name: &'static str) -> Done {
        let (recent, code) = self.recent[slot(name)];
        if ptr::eq(recent, name) { self.varint(code) } else { self.name_by_text(name) }
    }

    #[cold]
    fn name_by_text(&mut self, name: &'static str) -> Done {
        let unused = FIRST_NAME + self.codes.len() as u64;
        let code = *self.codes.entry(name).or_insert(unused);
        self.recent[slot(name)] = (name, code);
        if code != unused {
            return self.varint(code);
        }
        self.varint(NEW_NAME)?;
        self.varint(name.len() as u64)?;
        self.raw(name.as_bytes())
    }

    #[inline(never)]
    fn start_run<const N: usize>(&mut self, tag: Tag, bytes: [u8; N]) -> Done {
        self.end_run();
        self.put(&[Tag::Run as u8, tag as u8, 0, 0], &bytes)?;
        self.tags_used[tag as usize] = true;
        (self.run, self.run_start) = (tag, self.used - N);
        Ok(())
    }
}

impl<const SAMPLES: bool> Output for Writer<'_, SAMPLES> {
    const TAKES_NUMBERS: bool = true;
    const CUTS: bool = SAMPLES;

    #[inline]
    fn numbers(&mut self, tag: Tag, bytes: &[u8]) -> Done {
        match bytes.len() {
            0 => Ok(()),
            1..WORTH_LENDING => self.run_heading(tag, bytes).and_then(|()| self.raw(bytes)),
            WORTH_LENDING.. => {
                let mut lent = LentRuns::new();
                self.flush()?;
                self.lend(tag, bytes, &mut lent)?;
                self.flush_with(&mut lent)
            }
        }
    }

    fn rows(&mut self, tag: Tag, rows: Rows<'_>) -> Done {
        let mut lent = LentRuns::new();
        self.flush()?;
        for row in rows {
            let len = row.len() / tag.width().unwrap_or(1);
            self.make_room(&mut lent)?;
            self.open(Tag::Seq, Heading { len: Some(len as u64), ..Heading::default() })?;
            self.lend(tag, row, &mut lent)?;
            self.close(Tag::Seq)?;
        }
        self.flush_with(&mut lent)
    }

    /// A map of unknown length is a struct with a flattened field, and needs all of its fields.
    fn most_items(&mut self, len: Option<u64>) -> Option<u64> {
        let (_, most) = SAMPLED.into_iter().find(|&(size, _)| self.sent + self.used < size)?;
        let most = Some(most).filter(|&most| len > Some(most));
        self.has_cut |= most.is_some();
        most
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn scalar<const N: usize>(&mut self, tag: Tag, bytes: [u8; N]) -> Done {
        self.tags_used[tag as usize] = true;
        self.put(&[tag as u8], &bytes)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn element<const N: usize>(&mut self, tag: Tag, bytes: [u8; N]) -> Done {
        if self.run != tag || self.used > CAPACITY - N {
            return self.start_run(tag, bytes);
        }
        self.put(&[], &bytes)
    }

    #[inline]
    fn end_run(&mut self) {
        if self.run != Tag::End {
            let count = (self.used - self.run_start) >> self.run.width().unwrap_or(1).ilog2();
            self.buffer[self.run_start - 2..][..2].copy_from_slice(&(count as u16).to_le_bytes());
            self.run = Tag::End;
        }
    }

    #[inline]
    fn blob(&mut self, tag: Tag, bytes: &[u8]) -> Done {
        self.tag(tag)?;
        self.varint(bytes.len() as u64)?;
        self.raw(bytes)
    }

    fn array(&mut self, element: ElementType, bytes: &[u8]) -> Done {
        self.element_types.insert(element.to_bytes());
        self.scalar(Tag::Array, element.to_bytes())?;
        self.varint(bytes.len() as u64)?;
        if bytes.len() < LARGE_ARRAY { self.raw(bytes) } else { self.send(|to, _| to.array(bytes)) }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn open(&mut self, tag: Tag, heading: Heading<'static>) -> Done {
        self.tag(tag)?;
        if tag.is_named() {
            self.name(heading.name)?;
        }
        if tag.is_variant() {
            self.name(heading.variant)?;
        }
        if tag.is_counted() {
            self.varint(heading.len.map_or(0, |len| len.saturating_add(1)))?;
        }
        Ok(())
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn field(&mut self, name: &'static str) -> Done {
        self.name(name)
    }

    fn skipped_field(&mut self, name: &'static str) {
        self.skipped_fields.insert(name);
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn close(&mut self, tag: Tag) -> Done {
        if tag.has_end() { self.byte(Tag::End as u8) } else { Ok(()) }
    }
}

#[cfg_attr(not(debug_assertions), inline(always))]
fn slot(name: &str) -> usize {
    name.as_ptr().addr() % RECENT_NAMES
}

/// A boxed array that never passes through the stack.
fn boxed<T: Clone, const N: usize>(item: T) -> Box<[T; N]> {
    vec![item; N].try_into().unwrap_or_else(|_| unreachable!("the vector has N items"))
}
