//! The rows of CSV, one at a time and in a fixed amount of memory: [`Records`].

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};

use super::Error;
use super::limit::lines_in;

const LONGEST_ROW: usize = 512 << 10;
/// As many as a spreadsheet has.
const MOST_COLUMNS: usize = 16_384;

pub(super) struct Records<'a> {
    reader: Reader,
    rest: &'a [u8],
    /// The line that `rest` starts on.
    line: usize,
    /// The cells of the present row without their quotes, and where each ends.
    text: Vec<u8>,
    ends: Vec<usize>,
    /// How many cells the present row has, up to the last that holds something.
    count: usize,
}

impl<'a> Records<'a> {
    pub(super) fn new(text: &'a str, separator: u8) -> Self {
        Self {
            reader: ReaderBuilder::new().delimiter(separator).build(),
            rest: text.as_bytes(),
            line: 1,
            text: vec![0; LONGEST_ROW.min(text.len()) + 1],
            ends: vec![0; MOST_COLUMNS.min(text.len()) + 2],
            count: 0,
        }
    }

    /// Goes to the next row that holds something, and gives its line.
    pub(super) fn advance(&mut self) -> Result<Option<usize>, Error> {
        loop {
            self.skip(self.rest.iter().take_while(|byte| **byte == b'\n').count());
            if self.rest.is_empty() {
                return Ok(None);
            }
            let line = self.line;
            self.count = self.read_row().map_err(|error| error.at_line(line))?;
            while self.count > 0 && self.cell(self.count - 1).is_empty() {
                self.count -= 1;
            }
            // Markdown has fences around a table, and dashes below its header.
            let is_rule = |cell: &str| cell.bytes().all(|byte| b"-:".contains(&byte));
            if !self.cells().all(is_rule) && !self.cell(0).starts_with("```") {
                return Ok(Some(line));
            }
        }
    }

    /// The cells of the present row, without the spaces around them.
    pub(super) fn cells(&self) -> impl Iterator<Item = &str> {
        (0..self.count).map(|index| self.cell(index))
    }

    /// The cells hold no more than this together.
    pub(super) fn bytes(&self) -> usize {
        self.ends[..self.count].last().copied().unwrap_or(0)
    }

    fn cell(&self, index: usize) -> &str {
        let start = self.ends[..index].last().copied().unwrap_or(0);
        // Text that is cut at ASCII characters stays valid.
        str::from_utf8(&self.text[start..self.ends[index]]).unwrap_or_default().trim()
    }

    fn skip(&mut self, bytes: usize) {
        let (skipped, rest) = self.rest.split_at(bytes);
        (self.line, self.rest) = (self.line + lines_in(skipped) as usize, rest);
    }

    fn read_row(&mut self) -> Result<usize, Error> {
        let (mut length, mut cells, mut input) = (0, 0, self.rest);
        // The last line may lack its end. If one does not end the row, a quote is open.
        for _ in 0..2 {
            let (text, ends) = (&mut self.text[length..], &mut self.ends[cells..]);
            let (outcome, read, written, ended) = self.reader.read_record(input, text, ends);
            self.skip(read.min(self.rest.len()));
            (length, cells, input) = (length + written, cells + ended, b"\n");
            match outcome {
                ReadRecordResult::Record | ReadRecordResult::End => return Ok(cells),
                ReadRecordResult::InputEmpty => {}
                ReadRecordResult::OutputFull => break,
                ReadRecordResult::OutputEndsFull => {
                    let cause = format!("this row has more than {MOST_COLUMNS} cells");
                    return Err(Error::new(cause, "remove the columns that are not needed"));
                }
            }
        }
        Err(Error::new("a quote in this row is never closed", "close it, or remove it"))
    }
}
