//! Reads through the items of a container: [`Cursor`].

use super::{NameId, Reader};
use crate::codec::error::Fault;
use crate::codec::format::{MAX_DEPTH, Tag};

/// An open container, and how far it has been read.
pub(in crate::codec) struct Cursor {
    pub(in crate::codec) tag: Tag,
    pub(in crate::codec) name: NameId,
    pub(in crate::codec) variant: NameId,
    pub(in crate::codec) announced: Option<u64>,
    /// The items begun so far.
    pub(in crate::codec) count: u64,
    run: Tag,
    /// The count at which the present run ends.
    run_end: u64,
    ended: bool,
}

impl Cursor {
    /// Counts the items that are left of the present run as begun, and says how many they are.
    pub(in crate::codec) fn take_rest_of_run(&mut self) -> usize {
        let rest = self.run_end.saturating_sub(self.count);
        self.count += rest;
        rest as usize
    }
}

impl Reader<'_> {
    /// Enters the container that `tag` began. [`Self::close`] leaves it.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(in crate::codec) fn open(&mut self, tag: Tag) -> Result<Cursor, Fault> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(Fault::too_deep());
        }
        let (mut name, mut variant, mut announced) = Default::default();
        if tag.is_named() {
            name = self.varint().and_then(|code| self.name_with_code(code))?;
        }
        if tag.is_variant() {
            variant = self.varint().and_then(|code| self.name_with_code(code))?;
        }
        if tag.is_counted() {
            announced = self.varint()?.checked_sub(1);
        }
        let ended = !tag.has_end();
        Ok(Cursor { tag, name, variant, announced, count: 0, run: Tag::End, run_end: 0, ended })
    }

    /// The tag of the next element of a sequence or a tuple, or of the next key of a map.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(in crate::codec) fn next_item(
        &mut self,
        cursor: &mut Cursor,
    ) -> Result<Option<Tag>, Fault> {
        if cursor.count < cursor.run_end {
            cursor.count += 1;
            return Ok(Some(cursor.run));
        }
        if cursor.ended {
            return Ok(None);
        }
        let mut tag = self.tag()?;
        if tag == Tag::End {
            cursor.ended = true;
            return Ok(None);
        }
        if tag == Tag::Run && cursor.tag == Tag::Seq {
            let len;
            (tag, len) = self.run()?;
            (cursor.run, cursor.run_end) = (tag, cursor.count + u64::from(len));
        }
        cursor.count += 1;
        Ok(Some(tag))
    }

    #[inline(never)]
    fn run(&mut self) -> Result<(Tag, u16), Fault> {
        let (tag, len) = (self.tag()?, u16::from_le_bytes(self.take()?));
        if tag.width().is_none() || len == 0 {
            return Err(self.damaged("a run holds no numbers"));
        }
        Ok((tag, len))
    }

    /// The name of the next field of a struct.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(in crate::codec) fn next_field(
        &mut self,
        cursor: &mut Cursor,
    ) -> Result<Option<NameId>, Fault> {
        if cursor.ended {
            return Ok(None);
        }
        let code = self.varint()?;
        cursor.ended = code == Tag::End as u64;
        if cursor.ended { Ok(None) } else { self.name_with_code(code).map(Some) }
    }

    /// Leaves a container, all of whose items must have been read.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(in crate::codec) fn close(&mut self, cursor: &Cursor) -> Result<(), Fault> {
        if !cursor.ended && (cursor.count < cursor.run_end || self.take()? != [Tag::End as u8]) {
            return Err(unread_items(cursor.count));
        }
        if cursor.announced.is_some_and(|announced| announced != cursor.count) {
            return Err(self.damaged("a length is wrong"));
        }
        self.depth -= 1;
        Ok(())
    }
}

#[cold]
fn unread_items(count: u64) -> Fault {
    Fault::new(format_args!("saved with more than the {count} items that the program expects"))
}
