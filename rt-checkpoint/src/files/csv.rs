//! Tables that go back with the state: [`CsvOutput`], and [`Input::csv`].

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use csv::{ByteRecord, ReaderBuilder, Writer, WriterBuilder};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Input, Items, Output};
use crate::stage::Position;

impl Output {
    /// Writes a table with commas. Rows that are structs get a header, once in the file.
    pub fn csv(self) -> CsvOutput {
        self.csv_with(&WriterBuilder::new())
    }

    /// Like [`Self::csv`], with another separator or other settings.
    pub fn csv_with(self, settings: &WriterBuilder) -> CsvOutput {
        let row = Row::default();
        CsvOutput { encoder: settings.from_writer(row.clone()).into(), row, output: self }
    }
}

/// A table from [`Output::csv`]. Each row reaches the output whole, so it needs no flush. Threads can
/// share it.
#[derive(Debug)]
pub struct CsvOutput {
    encoder: Mutex<Writer<Row>>,
    row: Row,
    output: Output,
}

#[derive(Clone, Debug, Default)]
struct Row(Arc<Mutex<Encoded>>);

#[derive(Debug, Default)]
struct Encoded {
    bytes: Vec<u8>,
    has_begun: bool,
}

impl CsvOutput {
    /// Writes a struct, a tuple or a sequence as a row.
    ///
    /// # Errors
    /// If it does not fit into a row, or the system's.
    pub fn serialize(&self, row: impl Serialize) -> csv::Result<()> {
        let mut encoder = self.encoder.lock();
        let is_first = !std::mem::replace(&mut self.row.0.lock().has_begun, true);
        if is_first && !self.output.fresh {
            // The encoder puts the header before its first row, and the file has that.
            encoder.serialize(&row)?;
            encoder.flush()?;
            self.row.0.lock().bytes.clear();
        }
        encoder.serialize(row)?;
        self.pass_on(&mut encoder)
    }

    /// Writes a row of texts.
    ///
    /// # Errors
    /// If it is not as long as the others, or the system's.
    pub fn write_record<F: AsRef<[u8]>>(
        &self,
        row: impl IntoIterator<Item = F>,
    ) -> csv::Result<()> {
        let mut encoder = self.encoder.lock();
        encoder.write_record(row)?;
        self.pass_on(&mut encoder)
    }

    /// See [`Output::is_fresh`].
    pub fn is_fresh(&self) -> bool {
        self.output.is_fresh()
    }

    /// See [`Output::flush`].
    ///
    /// # Errors
    /// The system's.
    pub fn flush(&self) -> io::Result<()> {
        self.output.flush()
    }

    fn pass_on(&self, encoder: &mut Writer<Row>) -> csv::Result<()> {
        encoder.flush()?;
        let bytes = &mut self.row.0.lock().bytes;
        let written = self.output.write_all(bytes);
        bytes.clear();
        Ok(written?)
    }
}

impl Write for Row {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Input {
    /// The rows that have not been taken, of a table with commas and a header.
    pub fn csv<R: DeserializeOwned>(self) -> Items<R, csv::Error> {
        self.csv_with(&ReaderBuilder::new())
    }

    /// Like [`Self::csv`], with no header, another separator or other settings.
    pub fn csv_with<R: DeserializeOwned>(self, settings: &ReaderBuilder) -> Items<R, csv::Error> {
        let mut reader = settings.from_reader(At { file: self.file(), offset: 0 });
        let (mut record, mut header, mut left_at) = (ByteRecord::new(), None, 0);
        let mut read_one = move |input: &mut Input| {
            if reader.has_headers() && header.is_none() {
                header = Some(reader.byte_headers()?.clone());
            }
            let Position { bytes, items } = input.taken();
            if bytes != left_at {
                let (mut position, records) =
                    (csv::Position::new(), items + u64::from(header.is_some()));
                position.set_byte(bytes).set_record(records).set_line(records + 1);
                reader.seek_raw(SeekFrom::Start(bytes), position)?;
            }
            let has_read = reader.read_byte_record(&mut record);
            left_at = reader.position().byte();
            let items = items + u64::from(!matches!(has_read, Ok(false)));
            input.set_taken(Position { bytes: left_at, items });
            has_read?.then(|| record.deserialize(header.as_ref())).transpose()
        };
        Items::new(self, Box::new(move |input| read_one(input).transpose()))
    }
}

/// Reads a file without moving the offset that its other readers share.
struct At {
    file: Arc<File>,
    offset: u64,
}

impl Read for At {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(buffer, self.offset).inspect(|&count| self.offset += count as u64)
    }
}

impl Seek for At {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        let SeekFrom::Start(offset) = position else {
            return Err(io::ErrorKind::Unsupported.into());
        };
        self.offset = offset;
        Ok(offset)
    }
}
