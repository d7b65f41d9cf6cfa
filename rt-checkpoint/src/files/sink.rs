//! The way of an output's bytes to its file, plain or compressed: [`Sink`].
//!
//! A gzip file stays one member, since some readers stop after the first. A flush ends its blocks at a
//! whole byte, and a new compressor can go on from there. Only the checksum has to be carried over.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

const BUFFER: usize = 64 << 10;

/// What the end of a gzip file says of its contents. The names of the fields are part of the format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Trailer {
    crc: u32,
    len: u32,
}

pub(super) enum Sink {
    Plain(BufWriter<Arc<File>>),
    #[cfg(feature = "gzip")]
    Gzip(Box<BufWriter<gzip::Compressor>>),
}

impl Sink {
    /// Goes on at the file's position. `gzip` is the trailer so far.
    pub(super) fn new(file: Arc<File>, gzip: Option<Trailer>) -> io::Result<Self> {
        match gzip {
            #[cfg(feature = "gzip")]
            Some(trailer) => {
                let compressor = gzip::Compressor::new(file, trailer)?;
                Ok(Self::Gzip(Box::new(BufWriter::with_capacity(BUFFER, compressor))))
            }
            _ => Ok(Self::Plain(BufWriter::with_capacity(BUFFER, file))),
        }
    }

    pub(super) fn file(&self) -> &Arc<File> {
        match self {
            Self::Plain(writer) => writer.get_ref(),
            #[cfg(feature = "gzip")]
            Self::Gzip(writer) => writer.get_ref().blocks.get_ref(),
        }
    }

    pub(super) fn writer(&mut self) -> &mut dyn Write {
        match self {
            Self::Plain(writer) => writer,
            #[cfg(feature = "gzip")]
            Self::Gzip(writer) => writer,
        }
    }

    /// Passes everything on to the file, and gives what [`Self::new`] needs to go on from there.
    pub(super) fn pause(&mut self) -> io::Result<(u64, Option<Trailer>)> {
        self.writer().flush()?;
        let trailer = match self {
            Self::Plain(_) => None,
            #[cfg(feature = "gzip")]
            Self::Gzip(writer) => Some(writer.get_ref().trailer),
        };
        Ok(((&**self.file()).stream_position()?, trailer))
    }

    /// Ends the file, after a [`Self::pause`].
    pub(super) fn close(self) -> io::Result<()> {
        match self {
            Self::Plain(mut writer) => writer.flush(),
            #[cfg(feature = "gzip")]
            Self::Gzip(writer) => writer.into_inner()?.close(),
        }
    }
}

#[cfg(feature = "gzip")]
mod gzip {
    use flate2::Compression;
    use flate2::write::DeflateEncoder;

    use super::{Arc, File, Seek, Trailer, Write, io};

    /// Deflate, with no name and no time, made on Unix (RFC 1952).
    const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3];

    pub(in crate::files) struct Compressor {
        pub(super) blocks: DeflateEncoder<Arc<File>>,
        pub(super) trailer: Trailer,
    }

    impl Compressor {
        pub(super) fn new(mut file: Arc<File>, trailer: Trailer) -> io::Result<Self> {
            if file.stream_position()? == 0 {
                file.write_all(&HEADER)?;
            }
            Ok(Self { blocks: DeflateEncoder::new(file, Compression::default()), trailer })
        }

        pub(super) fn close(self) -> io::Result<()> {
            let Trailer { crc, len } = self.trailer;
            self.blocks.finish()?.write_all([crc.to_le_bytes(), len.to_le_bytes()].as_flattened())
        }
    }

    impl Write for Compressor {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            let count = self.blocks.write(bytes)?;
            let mut crc = crc32fast::Hasher::new_with_initial(self.trailer.crc);
            crc.update(&bytes[..count]);
            // The format counts modulo 2^32.
            let len = self.trailer.len.wrapping_add(count as u32);
            self.trailer = Trailer { crc: crc.finalize(), len };
            Ok(count)
        }

        fn flush(&mut self) -> io::Result<()> {
            self.blocks.flush()
        }
    }
}

impl Trailer {
    pub(super) fn is_of_nothing(self) -> bool {
        self == Self::default()
    }
}
