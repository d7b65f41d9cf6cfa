//! A hash of a value that does not depend on the order of its maps and sequences. Serde writes a
//! set as a sequence, so the two cannot be told apart.

use serde::Serialize;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::error::{Error, Fault, Step};
use super::format::{ElementType, LARGE_ARRAY, Tag};
use super::reader::Reader;
use super::ser::{self, Done, Heading, Output};
use super::tally::{Place, Tally};

/// Takes the parts of a value, either from the serializer or from a [`Reader`].
pub(super) struct Digest<'a> {
    /// The innermost open container; at first, one that stands for the whole.
    frame: Frame,
    outer: Vec<Frame>,
    /// Told of each value, when a difference has to be found.
    tally: Option<&'a mut Tally>,
    /// Whether the order of sequences, and the elements of large arrays, count after all.
    is_strict: bool,
}

/// A hash of all of `value` but the order of its maps.
pub(crate) fn fingerprint<T: Serialize + ?Sized>(value: &T) -> Result<u64, Error> {
    let (digest, outcome) = ser::serialize(value, Digest { is_strict: true, ..Digest::new(None) });
    outcome?;
    Ok(digest.finish())
}

struct Frame {
    tag: Tag,
    hash: u64,
    /// In a map, the hash of the key that waits for its value.
    key: Option<u64>,
    count: u64,
    /// Where the tally keeps this container, its items, and the item that comes next.
    place: Option<Place>,
    contents: Option<Place>,
    next: Option<Place>,
}

/// Scrambles a pair so that sums of the results do not cancel. One-to-one in each argument.
#[inline]
fn mix(left: u64, right: u64) -> u64 {
    let mut bits = left.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29) ^ right;
    for _ in 0..2 {
        bits = (bits ^ (bits >> 32)).wrapping_mul(0xd6e8_feb8_6659_fd93);
    }
    bits ^ (bits >> 32)
}

impl<'a> Digest<'a> {
    pub(super) fn new(tally: Option<&'a mut Tally>) -> Self {
        let next = tally.is_some().then_some(Place::ROOT);
        let frame = Frame {
            tag: Tag::Some,
            hash: 0,
            key: None,
            count: 0,
            place: None,
            contents: None,
            next,
        };
        Self { frame, outer: Vec::new(), tally, is_strict: false }
    }

    pub(super) fn finish(self) -> u64 {
        self.frame.hash
    }

    /// Takes in the stored value that `tag` began.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn read(&mut self, reader: &mut Reader<'_>, tag: Tag) -> Done {
        match tag {
            Tag::Unit | Tag::None => return self.scalar(tag, []),
            _ if tag.width() == Some(1) => return self.scalar::<1>(tag, reader.take()?),
            _ if tag.width() == Some(2) => return self.scalar::<2>(tag, reader.take()?),
            _ if tag.width() == Some(4) => return self.scalar::<4>(tag, reader.take()?),
            _ if tag.width() == Some(8) => return self.scalar::<8>(tag, reader.take()?),
            _ if tag.width() == Some(16) => return self.scalar::<16>(tag, reader.take()?),
            Tag::Str | Tag::Bytes => self.text_or_bytes(tag, reader.blob()?),
            Tag::Array => {
                let heading = reader.array_heading()?;
                let bytes = reader.bytes(if heading.is_large() { 0 } else { heading.size })?;
                self.array_of_size(heading.element, heading.size, bytes);
            }
            Tag::End | Tag::Run => return Err(reader.misplaced(tag)),
            _ => return self.read_container(reader, tag),
        }
        Ok(())
    }

    fn read_next(&mut self, reader: &mut Reader<'_>) -> Done {
        let tag = reader.tag()?;
        self.read(reader, tag)
    }

    #[inline(never)]
    fn read_container(&mut self, reader: &mut Reader<'_>, tag: Tag) -> Done {
        let mut cursor = reader.open(tag)?;
        self.enter(tag, reader.name(cursor.name), reader.name(cursor.variant));
        match tag {
            Tag::Some | Tag::NewtypeStruct | Tag::NewtypeVariant => self.read_next(reader)?,
            Tag::Struct | Tag::StructVariant => {
                while let Some(name) = reader.next_field(&mut cursor)? {
                    self.name_field(reader.name(name));
                    self.read_next(reader)?;
                }
            }
            _ => {
                while let Some(item) = reader.next_item(&mut cursor)? {
                    self.read(reader, item)?;
                    if tag == Tag::Map {
                        self.read_next(reader)?;
                    }
                }
            }
        }
        reader.close(&cursor)?;
        self.close(tag)
    }

    #[inline]
    fn text_or_bytes(&mut self, tag: Tag, bytes: &[u8]) {
        let is_key = self.frame.tag == Tag::Map && self.frame.key.is_none();
        self.add(tag, xxh3_64_with_seed(bytes, tag as u64), self.frame.next);
        if self.tally.is_some() && is_key && tag == Tag::Str {
            self.name_entry(bytes);
        }
    }

    /// Gives the value under a short string key a place of its own: it may be a flattened field.
    #[cold]
    fn name_entry(&mut self, key: &[u8]) {
        if let Ok(key) = str::from_utf8(key)
            && key.len() <= 64
            && let Ok(json) = serde_json::to_string(key)
            && let Some(place) = self.child(self.frame.contents, || Step::key(&json))
        {
            self.frame.next = Some(place);
        }
    }

    fn array_of_size(&mut self, element: ElementType, size: usize, compared: &[u8]) {
        let hash = mix(mix(xxh3_64(&element.to_bytes()), size as u64), xxh3_64(compared));
        self.add(Tag::Array, hash, self.frame.next);
    }

    #[inline]
    fn child(&mut self, parent: Option<Place>, step: impl FnOnce() -> Step) -> Option<Place> {
        self.tally.as_mut()?.child(parent?, step())
    }

    fn enter(&mut self, tag: Tag, name: &str, variant: &str) {
        let place = self.frame.next;
        let (mut hash, mut contents) = (tag as u64, place);
        if tag.is_named() {
            hash = xxh3_64_with_seed(name.as_bytes(), hash);
        }
        if tag.is_variant() {
            hash = xxh3_64_with_seed(variant.as_bytes(), hash);
        }
        if tag.is_variant() && tag != Tag::UnitVariant {
            contents = self.child(place, || Step::name(variant));
        }
        let frame = Frame { tag, hash, key: None, count: 0, place, contents, next: contents };
        self.outer.push(std::mem::replace(&mut self.frame, frame));
        self.find_next_place();
    }

    fn name_field(&mut self, name: &str) {
        self.frame.hash = xxh3_64_with_seed(name.as_bytes(), self.frame.hash);
        self.frame.next = self.child(self.frame.contents, || Step::name(name));
    }

    /// Adds a finished value to its container.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn add(&mut self, tag: Tag, hash: u64, place: Option<Place>) {
        let frame = &mut self.frame;
        frame.count += 1;
        match (frame.tag, frame.key.take()) {
            (Tag::Seq, _) if !self.is_strict => frame.hash = frame.hash.wrapping_add(hash),
            (Tag::Map, None) => frame.key = Some(hash),
            (Tag::Map, Some(key)) => frame.hash = frame.hash.wrapping_add(mix(key, hash)),
            _ => frame.hash = mix(frame.hash, hash),
        }
        if self.tally.is_some() {
            self.record(tag, hash, place);
        }
    }

    #[cold]
    fn record(&mut self, tag: Tag, hash: u64, place: Option<Place>) {
        if let (Some(tally), Some(place)) = (&mut self.tally, place) {
            tally.record(place, tag, hash);
        }
        self.find_next_place();
    }

    #[inline]
    fn find_next_place(&mut self) {
        if self.tally.is_none() {
            return;
        }
        let Frame { contents, count, .. } = self.frame;
        self.frame.next = match self.frame.tag {
            Tag::Map if self.frame.key.is_none() => None,
            Tag::Seq | Tag::Map => self.child(contents, || Step::Any),
            Tag::Tuple | Tag::TupleStruct | Tag::TupleVariant => {
                self.child(contents, || Step::Index(count))
            }
            _ => contents,
        };
    }
}

impl Output for Digest<'_> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn scalar<const N: usize>(&mut self, tag: Tag, bytes: [u8; N]) -> Done {
        let mut padded = [0; 16];
        padded[..N].copy_from_slice(&bytes);
        let bits = u128::from_le_bytes(padded);
        let seed = mix(tag as u64, (bits >> 64) as u64);
        self.add(tag, mix(seed, bits as u64), self.frame.next);
        Ok(())
    }

    #[inline]
    fn blob(&mut self, tag: Tag, bytes: &[u8]) -> Done {
        self.text_or_bytes(tag, bytes);
        Ok(())
    }

    fn array(&mut self, element: ElementType, bytes: &[u8]) -> Done {
        let compared = if bytes.len() < LARGE_ARRAY || self.is_strict { bytes } else { &[] };
        self.array_of_size(element, bytes.len(), compared);
        Ok(())
    }

    fn open(&mut self, tag: Tag, heading: Heading<'static>) -> Done {
        self.enter(tag, heading.name, heading.variant);
        Ok(())
    }

    fn field(&mut self, name: &'static str) -> Done {
        self.name_field(name);
        Ok(())
    }

    fn close(&mut self, tag: Tag) -> Done {
        let outer = self.outer.pop().ok_or_else(|| Fault::new("a container was closed twice"))?;
        let frame = std::mem::replace(&mut self.frame, outer);
        self.add(tag, mix(frame.hash, frame.count), frame.place);
        Ok(())
    }
}
