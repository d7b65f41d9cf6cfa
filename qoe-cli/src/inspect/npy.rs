//! NumPy's `.npy` format, version 1.0: a magic string, a Python dictionary, and the raw elements.

use std::io::{self, Write};

use rt_checkpoint::inspect::ArrayView;

const MAGIC: &[u8] = b"\x93NUMPY\x01\x00";
/// The elements start at a multiple of this, so that the file can be mapped.
const ALIGNMENT: usize = 64;

pub(super) fn write(out: &mut impl Write, array: &ArrayView<'_>) -> io::Result<()> {
    let shape: String = array.shape.iter().map(|length| format!("{length},")).collect();
    let (dtype, order) = (array.dtype, if array.is_column_major { "True" } else { "False" });
    let dictionary =
        format!("{{'descr': '{dtype}', 'fortran_order': {order}, 'shape': ({shape})}}");
    let start = MAGIC.len() + size_of::<u16>();
    let length = (start + dictionary.len() + 1).next_multiple_of(ALIGNMENT) - start;
    let padded = format!("{dictionary:width$}\n", width = length - 1);
    let length = u16::try_from(length).map_err(io::Error::other)?;
    out.write_all(&[MAGIC, &length.to_le_bytes(), padded.as_bytes()].concat())?;
    out.write_all(array.bytes)
}
