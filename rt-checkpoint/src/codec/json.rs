//! Shows an encoded state as JSON, without its Rust type. `docs/state-encoding.md` has the mapping.

use std::io::{self, BufWriter, Write};

use serde::Serialize;

use super::Source;
use super::error::{self, Error, Fault, Step};
use super::format::Tag;
use super::reader::{Cursor, NameId, Reader};

/// An array in a state that is being shown.
pub struct ArrayView<'a> {
    /// As in `fields[2].pressure`, and empty if the array is the whole state. It holds the state's
    /// own names and keys, so it is not fit for a file name as it stands.
    pub path: &'a str,
    /// NumPy's `descr`.
    pub dtype: &'a str,
    /// The number of elements, and then the lengths within an element such as `[f64; 3]`.
    pub shape: &'a [usize],
    /// Whether the first dimension varies fastest, as in Fortran, and not the last.
    pub is_column_major: bool,
    /// The elements, little-endian.
    pub bytes: &'a [u8],
}

type ArrayHandler<'a> = dyn FnMut(ArrayView<'_>) -> io::Result<String> + 'a;

/// Streams the state to `out` as JSON. Each array goes to `array`, and the string that this returns
/// stands for it. Errors of `out` and `array` come back as [`Error::Io`].
pub(crate) fn to_json(
    source: &mut dyn Source,
    out: &mut dyn Write,
    array: &mut ArrayHandler<'_>,
) -> Result<(), Error> {
    let mut out = BufWriter::new(out);
    Reader::read_whole(source, |reader, tag| {
        let mut printer = Printer { reader, array, trail: Vec::new(), in_key: false };
        printer.value(tag, &mut out).map_err(|stop| match stop {
            Stop::Io(error) => printer.reader.io_failed(error),
            Stop::Fault(fault) => printer.steps().into_iter().rev().fold(fault, Fault::within),
        })
    })?;
    out.flush().map_err(Error::Io)
}

/// The JSON of a scalar or a short string, from the bytes that follow its tag.
pub(super) fn sample(tag: Tag, bytes: &[u8]) -> Option<String> {
    let mut json = Vec::new();
    if tag == Tag::Str {
        let (&len, rest) = bytes.split_first()?;
        write(&mut json, str::from_utf8(rest.get(..len.into())?).ok()?).ok()?;
    } else {
        scalar(tag, bytes.get(..tag.width()?)?, &mut json).ok()?;
    }
    String::from_utf8(json).ok()
}

#[derive(Debug, thiserror::Error)]
enum Stop {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Fault(#[from] Fault),
}

fn write(out: &mut dyn Write, value: &(impl Serialize + ?Sized)) -> Result<(), Stop> {
    Ok(serde_json::to_writer(out, value).map_err(io::Error::from)?)
}

fn scalar(tag: Tag, bytes: &[u8], out: &mut dyn Write) -> Result<(), Stop> {
    let mut padded = [0; 16];
    padded[..bytes.len()].copy_from_slice(bytes);
    let bits = u128::from_le_bytes(padded);
    let padding = 128 - 8 * bytes.len();
    let signed = (bits << padding) as i128 >> padding;
    let (single, double) = (f32::from_bits(bits as u32), f64::from_bits(bits as u64));
    match (tag, char::from_u32(bits as u32)) {
        (Tag::Bool, _) if bits <= 1 => write(out, &(bits == 1)),
        (Tag::Char, Some(char)) => write(out, &char),
        (Tag::I8 | Tag::I16 | Tag::I32 | Tag::I64, _) => write(out, &(signed as i64)),
        (Tag::U8 | Tag::U16 | Tag::U32 | Tag::U64, _) => write(out, &(bits as u64)),
        (Tag::I128, _) => write(out, &signed.to_string()),
        (Tag::U128, _) => write(out, &bits.to_string()),
        (Tag::F32, _) if single.is_finite() => write(out, &single),
        (Tag::F64, _) if double.is_finite() => write(out, &double),
        (Tag::F32, _) => write(out, not_finite(single.into())),
        (Tag::F64, _) => write(out, not_finite(double)),
        _ => Err(Fault::damaged(format_args!("a {tag} is out of range")).into()),
    }
}

fn not_finite(value: f64) -> &'static str {
    match value {
        f64::INFINITY => "Infinity",
        f64::NEG_INFINITY => "-Infinity",
        _ => "NaN",
    }
}

/// A step of the present path. Names are looked up only when the path is needed.
enum Crumb {
    Name(NameId),
    Step(Step),
}

struct Printer<'a, 's, 'f> {
    reader: &'a mut Reader<'s>,
    array: &'a mut ArrayHandler<'f>,
    trail: Vec<Crumb>,
    in_key: bool,
}

impl Printer<'_, '_, '_> {
    fn steps(&self) -> Vec<Step> {
        let step = |crumb: &Crumb| match crumb {
            Crumb::Name(id) => Step::name(self.reader.name(*id)),
            Crumb::Step(step) => step.clone(),
        };
        self.trail.iter().map(step).collect()
    }

    fn value(&mut self, tag: Tag, out: &mut dyn Write) -> Result<(), Stop> {
        if let Some(width) = tag.width() {
            return scalar(tag, self.reader.bytes(width)?, out);
        }
        match tag {
            Tag::Unit | Tag::None => write(out, &()),
            Tag::Str => write(out, self.reader.text()?),
            Tag::Bytes => write(out, self.reader.blob()?),
            Tag::Array => self.array(out),
            Tag::End | Tag::Run => Err(self.reader.misplaced(tag).into()),
            _ => self.container(tag, out),
        }
    }

    fn next_value(&mut self, out: &mut dyn Write) -> Result<(), Stop> {
        let tag = self.reader.tag()?;
        self.value(tag, out)
    }

    fn container(&mut self, tag: Tag, out: &mut dyn Write) -> Result<(), Stop> {
        let mut cursor = self.reader.open(tag)?;
        let is_wrapped = tag.is_variant() && tag != Tag::UnitVariant;
        if is_wrapped {
            out.write_all(b"{")?;
            self.enter_name(cursor.variant, out)?;
        }
        match tag {
            Tag::UnitStruct => write(out, &()),
            Tag::UnitVariant => write(out, self.reader.name(cursor.variant)),
            Tag::Some | Tag::NewtypeStruct | Tag::NewtypeVariant => self.next_value(out),
            Tag::Struct | Tag::StructVariant => self.fields(&mut cursor, out),
            Tag::Map if !self.in_key => self.entries(&mut cursor, out),
            _ => self.items(&mut cursor, out),
        }?;
        if is_wrapped {
            self.trail.pop();
            out.write_all(b"}")?;
        }
        Ok(self.reader.close(&cursor)?)
    }

    fn enter_name(&mut self, name: NameId, out: &mut dyn Write) -> Result<(), Stop> {
        self.trail.push(Crumb::Name(name));
        write(out, self.reader.name(name))?;
        Ok(out.write_all(b":")?)
    }

    fn fields(&mut self, cursor: &mut Cursor, out: &mut dyn Write) -> Result<(), Stop> {
        out.write_all(b"{")?;
        let mut separator = "";
        while let Some(name) = self.reader.next_field(cursor)? {
            out.write_all(std::mem::replace(&mut separator, ",").as_bytes())?;
            self.enter_name(name, out)?;
            self.next_value(out)?;
            self.trail.pop();
        }
        Ok(out.write_all(b"}")?)
    }

    /// A list. A map within a key is one too, of keys and values in turn: quoting keys within keys
    /// would double the text at each level.
    fn items(&mut self, cursor: &mut Cursor, out: &mut dyn Write) -> Result<(), Stop> {
        out.write_all(b"[")?;
        while let Some(tag) = self.reader.next_item(cursor)? {
            out.write_all(if cursor.count > 1 { b"," } else { b"" })?;
            self.trail.push(Crumb::Step(Step::Index(cursor.count - 1)));
            self.value(tag, out)?;
            if cursor.tag == Tag::Map {
                out.write_all(b",")?;
                self.next_value(out)?;
            }
            self.trail.pop();
        }
        Ok(out.write_all(b"]")?)
    }

    fn entries(&mut self, cursor: &mut Cursor, out: &mut dyn Write) -> Result<(), Stop> {
        out.write_all(b"{")?;
        while let Some(tag) = self.reader.next_item(cursor)? {
            out.write_all(if cursor.count > 1 { b"," } else { b"" })?;
            let key = self.key(tag, cursor.count - 1)?;
            if key.starts_with('"') {
                out.write_all(key.as_bytes())?;
            } else {
                write(out, &key)?;
            }
            out.write_all(b":")?;
            self.trail.push(Crumb::Step(Step::key(&key)));
            self.next_value(out)?;
            self.trail.pop();
        }
        Ok(out.write_all(b"}")?)
    }

    fn key(&mut self, tag: Tag, position: u64) -> Result<String, Stop> {
        let mut json = Vec::new();
        self.trail.push(Crumb::Step(Step::Entry(position)));
        self.in_key = true;
        self.value(tag, &mut json)?;
        self.in_key = false;
        self.trail.pop();
        Ok(String::from_utf8(json).map_err(Fault::new)?)
    }

    fn array(&mut self, out: &mut dyn Write) -> Result<(), Stop> {
        #[derive(Serialize)]
        struct Reference<'a> {
            array: &'a str,
            dtype: &'a str,
            shape: &'a [usize],
        }

        let heading = self.reader.array_heading()?;
        let (path, dtype) = (&error::path(self.steps().iter()), heading.element.dtype());
        let len = heading.size / heading.element.size();
        let shape: &Vec<usize> = &[len].into_iter().chain(heading.element.lengths()).collect();
        let mapping = heading.is_large().then(|| self.reader.mapping(heading)).transpose()?;
        let bytes = match &mapping {
            Some(mapping) => mapping,
            None => self.reader.bytes(heading.size)?,
        };
        let array = &(self.array)(ArrayView { path, dtype, shape, is_column_major: false, bytes })?;
        write(out, &Reference { array, dtype, shape })
    }
}
