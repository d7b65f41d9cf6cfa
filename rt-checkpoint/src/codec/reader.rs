//! Reads the parts of a value from a [`Source`], and trusts none of them: memory is taken only for
//! bytes that have arrived, and nesting is bounded.

mod cursor;

use std::io;

pub(super) use self::cursor::Cursor;
use super::Source;
use super::activity::in_transfer;
use super::error::{Error, Fault};
use super::format::{ElementType, FIRST_NAME, LARGE_ARRAY, NEW_NAME, Tag, VERSION};
use crate::mapping::Mapping;

const READ_SIZE: usize = 1 << 16;

/// The position of a name among those that the body has spelt out.
#[derive(Clone, Copy, Default)]
pub(super) struct NameId(usize);

/// What the body says of an array. If it is small, its bytes come next.
#[derive(Clone, Copy)]
pub(super) struct ArrayHeading {
    pub(super) element: ElementType,
    pub(super) size: usize,
}

impl ArrayHeading {
    pub(super) fn is_large(self) -> bool {
        self.size >= LARGE_ARRAY
    }
}

pub(super) struct Reader<'a> {
    source: &'a mut dyn Source,
    body_len: u64,
    /// Kept here, since a `Deserialize` on the way out could replace or swallow the fault.
    source_error: Option<io::Error>,
    /// A fault after which the next byte is not the start of a value.
    lost: Option<Fault>,
    buffer: Vec<u8>,
    position: usize,
    names: Vec<Box<str>>,
    depth: usize,
    arrays_taken: usize,
    /// Reused for the packets of arrays.
    pub(super) packet: Vec<u8>,
}

impl<'a> Reader<'a> {
    /// Reads a body: its version, the one value that `read` takes, and its end.
    pub(super) fn read_whole<T>(
        source: &'a mut dyn Source,
        read: impl FnOnce(&mut Self, Tag) -> Result<T, Fault>,
    ) -> Result<T, Error> {
        let mut reader = Self {
            body_len: source.body_len(),
            source,
            source_error: None,
            lost: None,
            buffer: Vec::new(),
            position: 0,
            names: Vec::new(),
            depth: 0,
            arrays_taken: 0,
            packet: Vec::new(),
        };
        let outcome = reader.start().and_then(|tag| read(&mut reader, tag));
        let outcome = outcome.and_then(|value| reader.finish().map(|()| value));
        match reader.source_error {
            Some(error) => Err(Error::Io(error)),
            None => Ok(outcome?),
        }
    }

    fn start(&mut self) -> Result<Tag, Fault> {
        match self.take()? {
            [VERSION] => self.tag(),
            [other] => Err(Fault::new(format_args!(
                "the state is in version {other} of the encoding, but this build reads version \
                 {VERSION}; use the release that saved it"
            ))),
        }
    }

    fn finish(&mut self) -> Result<(), Fault> {
        if let Some(fault) = self.lost.take() {
            return Err(fault);
        }
        if self.depth != 0 {
            return Err(Fault::new("a Deserialize implementation went on after an error"));
        }
        if self.fill(1)? { Err(Fault::damaged("bytes follow its end")) } else { Ok(()) }
    }

    /// Makes the whole read fail with `fault`, even if the program's code swallows it.
    #[cold]
    pub(super) fn give_up(&mut self, fault: Fault) -> Fault {
        self.lost.get_or_insert_with(|| fault.clone());
        fault
    }

    #[cold]
    pub(super) fn damaged(&mut self, what: impl std::fmt::Display) -> Fault {
        self.give_up(Fault::damaged(what))
    }

    #[cold]
    pub(super) fn misplaced(&mut self, tag: Tag) -> Fault {
        self.damaged(format_args!("{tag} stands where a value belongs"))
    }

    /// The value with this tag is not what is wanted, for this reason.
    #[cold]
    pub(super) fn mismatch(&mut self, tag: Tag, reason: impl std::fmt::Display) -> Fault {
        if matches!(tag, Tag::End | Tag::Run) {
            return self.misplaced(tag);
        }
        self.give_up(Fault::new(format_args!("saved as {tag}, but {reason}")))
    }

    #[cold]
    pub(super) fn out_of_memory(&mut self, error: std::collections::TryReserveError) -> Fault {
        self.io_failed(error.into())
    }

    /// No more bytes than this are to come.
    pub(super) fn most_left(&self) -> u64 {
        self.body_len
    }

    /// Makes the whole read fail with the caller's own error.
    #[cold]
    pub(super) fn io_failed(&mut self, error: io::Error) -> Fault {
        Fault::new(self.source_error.get_or_insert(error))
    }

    /// Buffers `len` unread bytes, or returns false at the end of the body.
    #[cold]
    fn fill(&mut self, len: usize) -> Result<bool, Fault> {
        if let Some(error) = &self.source_error {
            return Err(Fault::new(error));
        }
        let mut filled = self.buffer.len() - self.position;
        self.buffer.copy_within(self.position.., 0);
        self.position = 0;
        let mut outcome = Ok(true);
        while filled < len && matches!(outcome, Ok(true)) {
            self.buffer.resize(filled + READ_SIZE, 0);
            match in_transfer(|| self.source.body(&mut self.buffer[filled..])) {
                Ok(0) => outcome = Ok(false),
                Ok(count) => filled += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => outcome = Err(self.io_failed(error)),
            }
        }
        self.buffer.truncate(filled);
        outcome
    }

    #[cold]
    fn require(&mut self, len: usize) -> Result<(), Fault> {
        if self.fill(len)? { Ok(()) } else { Err(self.damaged("it ends too early")) }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn take<const N: usize>(&mut self) -> Result<[u8; N], Fault> {
        let end = self.position + N;
        match self.buffer.get(self.position..end).and_then(<[u8]>::first_chunk) {
            Some(&bytes) => {
                self.position = end;
                Ok(bytes)
            }
            None => self.require(N).and_then(|()| self.take_after_refill()),
        }
    }

    #[cold]
    #[inline(never)]
    fn take_after_refill<const N: usize>(&mut self) -> Result<[u8; N], Fault> {
        self.take()
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn unread(&self) -> &[u8] {
        &self.buffer[self.position..]
    }

    #[inline]
    pub(super) fn bytes(&mut self, len: usize) -> Result<&[u8], Fault> {
        if self.unread().len() < len {
            self.require(len)?;
        }
        let start = self.position;
        self.position += len;
        Ok(&self.buffer[start..self.position])
    }

    /// At least one of the next bytes, and at most `len`.
    #[inline]
    pub(super) fn some_bytes(&mut self, len: usize) -> Result<&[u8], Fault> {
        if self.unread().is_empty() {
            self.require(1)?;
        }
        self.bytes(len.min(self.unread().len()))
    }

    /// Copies the next bytes, as far as the body has them, and leaves them unread.
    #[inline]
    pub(super) fn peek<const N: usize>(&mut self, copy: &mut [u8; N]) -> Result<(), Fault> {
        match self.unread().first_chunk() {
            Some(bytes) => *copy = *bytes,
            None => {
                self.fill(N)?;
                copy.iter_mut().zip(self.unread()).for_each(|(to, from)| *to = *from);
            }
        }
        Ok(())
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn tag(&mut self) -> Result<Tag, Fault> {
        let [byte] = self.take()?;
        Tag::from_byte(byte).ok_or_else(|| self.damaged("it has an unknown tag"))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn varint(&mut self) -> Result<u64, Fault> {
        let [byte] = self.take()?;
        if byte < 0x80 { Ok(byte.into()) } else { self.long_varint(byte) }
    }

    #[inline(never)]
    fn long_varint(&mut self, first: u8) -> Result<u64, Fault> {
        let mut value = u128::from(first & 0x7f);
        for shift in (7..64).step_by(7) {
            let [byte] = self.take()?;
            value |= u128::from(byte & 0x7f) << shift;
            if let (..0x80, Ok(value)) = (byte, u64::try_from(value)) {
                return Ok(value);
            }
        }
        Err(self.damaged("a number overflows"))
    }

    #[inline]
    fn size(&mut self) -> Result<usize, Fault> {
        usize::try_from(self.varint()?).map_err(|_| self.damaged("a size overflows"))
    }

    #[inline]
    pub(super) fn blob(&mut self) -> Result<&[u8], Fault> {
        let len = self.size()?;
        self.bytes(len)
    }

    #[inline]
    pub(super) fn text(&mut self) -> Result<&str, Fault> {
        str::from_utf8(self.blob()?).map_err(|_| Fault::damaged("a string is not UTF-8"))
    }

    #[inline]
    pub(super) fn bool(&mut self) -> Result<bool, Fault> {
        match self.take()? {
            [byte @ (0 | 1)] => Ok(byte == 1),
            _ => Err(self.damaged("a bool is neither true nor false")),
        }
    }

    #[inline]
    pub(super) fn char(&mut self) -> Result<char, Fault> {
        let code = u32::from_le_bytes(self.take()?);
        char::from_u32(code).ok_or_else(|| self.damaged("a char is not Unicode"))
    }

    #[inline]
    pub(super) fn name(&self, id: NameId) -> &str {
        self.names.get(id.0).map_or("", |name| name)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn name_with_code(&mut self, code: u64) -> Result<NameId, Fault> {
        let index = code.wrapping_sub(FIRST_NAME);
        if index < self.names.len() as u64 {
            Ok(NameId(index as usize))
        } else {
            self.new_name(code)
        }
    }

    #[cold]
    fn new_name(&mut self, code: u64) -> Result<NameId, Fault> {
        if code != NEW_NAME {
            return Err(self.damaged("it refers to an unknown name"));
        }
        let name = self.text()?.into();
        self.names.push(name);
        Ok(NameId(self.names.len() - 1))
    }

    pub(super) fn array_heading(&mut self) -> Result<ArrayHeading, Fault> {
        let (element, size) = (ElementType::from_bytes(self.take()?), self.size()?);
        match element {
            Some(element) if size.is_multiple_of(element.size()) => {
                Ok(ArrayHeading { element, size })
            }
            _ => Err(self.damaged("an Array's type or size is impossible")),
        }
    }

    /// The memory of the next large array.
    pub(super) fn mapping(&mut self, heading: ArrayHeading) -> Result<Mapping, Fault> {
        let index = self.arrays_taken;
        self.arrays_taken += 1;
        let mapping =
            in_transfer(|| self.source.array(index)).map_err(|error| self.io_failed(error))?;
        if mapping.len() != heading.size {
            let (found, size) = (mapping.len(), heading.size);
            return Err(self.damaged(format_args!("an Array has {found} bytes instead of {size}")));
        }
        Ok(mapping)
    }
}
