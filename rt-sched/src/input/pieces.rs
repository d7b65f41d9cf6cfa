//! A file's text a piece at a time, so that no more of it is held than is needed: [`Pieces`].

use std::fs::File;
use std::io::{Read, Seek};
use std::mem;
use std::path::{Path, PathBuf};

use rt_core::Bytes;

use super::file::{unpacked, unreadable};
use super::limit::lines_in;
use super::{Error, Limit, foreign, out_of_memory};

/// The bytes that are read at once. A line may be as long.
const PIECE: u64 = 256 << 10;
/// After so many bytes, a file is measured before more of it is kept.
const MEASURED_FROM: usize = 16 << 20;

/// Text in UTF-8, or in UTF-16 with a byte-order mark, in pieces of whole lines that end in `\n`.
pub(crate) struct Pieces<'a> {
    /// `None` once it has ended.
    source: Option<Box<dyn Read + 'a>>,
    decoder: encoding_rs::Decoder,
    /// What has been read, and not yet given out.
    held: String,
    /// Whether the last thing read was a carriage return, which may be half of a line's end.
    after_return: bool,
    bytes: u64,
    limit: Limit,
    /// The file that `source` reads, if it is a whole one.
    file: Option<(PathBuf, File)>,
}

impl<'a> Pieces<'a> {
    /// Opens a file, which may be compressed. Only the bytes of the `limit` count.
    pub(crate) fn open(path: &Path, limit: Limit) -> Result<Self, Error> {
        let file = File::open(path).map_err(unreadable)?;
        let source = unpacked(file.try_clone().map_err(unreadable)?, limit)?;
        Ok(Self { file: Some((path.to_owned(), file)), ..Self::new(source, limit)? })
    }

    pub(super) fn new(source: impl Read + 'a, limit: Limit) -> Result<Self, Error> {
        let mut pieces = Self {
            source: Some(Box::new(source)),
            decoder: encoding_rs::UTF_8.new_decoder(),
            held: String::new(),
            after_return: false,
            bytes: 0,
            limit,
            file: None,
        };
        pieces.read_more()?;
        Ok(pieces)
    }

    /// Whether the text is JSON. This is known only before the first piece is taken.
    pub(crate) fn is_json(&self) -> bool {
        foreign::is_json(&self.held)
    }

    /// How much of the file has been read, from 0 to 1. That is unknown for a pipe.
    pub(crate) fn share_read(&self) -> Option<f64> {
        let mut file = &self.file.as_ref()?.1;
        let size = file.metadata().ok().filter(|facts| facts.is_file())?.len();
        Some(file.stream_position().ok()? as f64 / size as f64)
    }

    /// `text`, and all that is left after it.
    pub(crate) fn rest_after(mut self, mut text: String, limit: Limit) -> Result<String, Error> {
        let mut lines = lines_in(text.as_bytes());
        while let Some(piece) = self.next().transpose()? {
            lines += lines_in(piece.as_bytes());
            limit.check((text.len() + piece.len()) as u64, lines)?;
            if let Some((path, _)) = self.file.take_if(|_| text.len() > MEASURED_FROM) {
                limit.check_file(&path)?;
            }
            text.try_reserve(piece.len()).map_err(out_of_memory)?;
            text += &piece;
        }
        Ok(text)
    }

    /// The next piece, which may end within a line. It is empty only at the end.
    pub(crate) fn next_unaligned(&mut self) -> Result<String, Error> {
        if self.held.is_empty() {
            self.read_more()?;
        }
        Ok(mem::take(&mut self.held))
    }

    fn next_lines(&mut self) -> Result<String, Error> {
        if !self.held.contains('\n') {
            self.read_more()?;
        }
        let end = match self.held.rfind('\n') {
            _ if self.source.is_none() => self.held.len(),
            Some(last) => last + 1,
            None => {
                let cause = format!("a line is longer than {}", Bytes::new(PIECE));
                return Err(Error::new(cause, "check that this is the file that you mean"));
            }
        };
        let rest = self.held.split_off(end);
        Ok(mem::replace(&mut self.held, rest))
    }

    fn read_more(&mut self) -> Result<(), Error> {
        let Some(mut source) = self.source.take() else { return Ok(()) };
        let mut bytes = Vec::with_capacity(PIECE as usize);
        let length = source.by_ref().take(PIECE).read_to_end(&mut bytes).map_err(unreadable)?;
        if self.bytes == 0 {
            foreign::check_is_text(&bytes)?;
        }
        self.bytes += length as u64;
        self.limit.check(self.bytes, 0)?;
        let (is_last, start) = ((length as u64) < PIECE, self.held.len());
        self.held.reserve(self.decoder.max_utf8_buffer_length(length).unwrap_or(0));
        _ = self.decoder.decode_to_string(&bytes, &mut self.held, is_last);
        if self.after_return && self.held[start..].starts_with('\n') {
            self.held.remove(start);
        }
        self.after_return = self.held.ends_with('\r');
        if self.held.contains('\r') {
            self.held = self.held.replace("\r\n", "\n").replace('\r', "\n");
        }
        self.source = (!is_last).then_some(source);
        Ok(())
    }
}

impl Iterator for Pieces<'_> {
    type Item = Result<String, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        (self.source.is_some() || !self.held.is_empty()).then(|| self.next_lines())
    }
}
