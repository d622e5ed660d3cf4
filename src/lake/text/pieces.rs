//! Cuts text into rows and columns that give the very same bytes back.
//!
//! Any cut is a right one. Those that follow the fields make for columns that compress well, and that stay the same
//! when their neighbours change.

use std::io::{self, Read};
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BinaryViewBuilder, RecordBatch};
use datafusion::arrow::buffer::Buffer;
use datafusion::common::{Result, exec_datafusion_err};
use itertools::Itertools;

use super::dialect::{Dialect, Quoting};
use crate::lake::file::Format;

const BLOCK_BYTES: usize = 2 << 20;
const SNIFFED_BYTES: usize = 64 << 10;
const MAX_PIECES: usize = 20_000;
/// In one batch, however short its records are.
const MAX_CELLS: usize = 1 << 20;

/// Gives batches whose first column is the line ending, and whose others are the pieces.
pub(crate) struct Splitter {
    input: Box<dyn Read + Send>,
    /// Read, but not yet in a batch.
    rest: Vec<u8>,
    syntax: Syntax,
    /// Further pieces of a record stay together in the last column.
    width: usize,
}

#[derive(Clone, Copy)]
enum Syntax {
    Csv {
        separator: u8,
    },
    /// Objects are records, and a piece is a value or all that stands between two.
    Json,
}

/// Where the separators of one record are, where its line ending starts, and where the next record does.
#[derive(Default)]
struct Record {
    cuts: Vec<usize>,
    ending: usize,
    end: usize,
}

impl Splitter {
    pub(in crate::lake) fn new(input: Box<dyn Read + Send>, format: Format) -> io::Result<Self> {
        let mut splitter = Self { input, rest: Vec::new(), syntax: Syntax::Json, width: 1 };
        splitter.fill()?;
        if format == Format::Csv {
            let head = String::from_utf8_lossy(&splitter.rest[..splitter.rest.len().min(SNIFFED_BYTES)]);
            splitter.syntax = Syntax::Csv { separator: Dialect::detect(&head, None, Quoting::RFC_4180).separator };
        }
        let (mut record, mut widths) = (Record::default(), Vec::new());
        while widths.len() < 1000 && splitter.syntax.scan(&splitter.rest, &mut record) {
            widths.push(record.cuts.len() + 1);
        }
        widths.sort_unstable();
        // One long record must not give all the others empty columns.
        let usual = widths.get(widths.len() / 2).unwrap_or(&1);
        splitter.width = (4 * usual + 8).min(*widths.last().unwrap_or(&1)).min(MAX_PIECES);
        Ok(splitter)
    }

    pub fn separator(&self) -> String {
        if let Syntax::Csv { separator } = self.syntax { char::from(separator).into() } else { String::new() }
    }

    fn fill(&mut self) -> io::Result<()> {
        let room = BLOCK_BYTES.saturating_sub(self.rest.len());
        self.input.by_ref().take(room as u64).read_to_end(&mut self.rest).map(drop)
    }

    pub fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        self.fill()?;
        let (block, gap) = (Buffer::from_vec(std::mem::take(&mut self.rest)), self.separator().len());
        let mut columns = (0..=self.width).map(|_| BinaryViewBuilder::new()).collect_vec();
        for column in &mut columns {
            column.append_block(block.clone());
        }
        let (mut record, mut rows) = (Record::default(), 0);
        while record.end < block.len() && rows * self.width < MAX_CELLS {
            let mut start = record.end;
            // The last record needs no ending, and one that is longer than a block is cut anywhere.
            if !self.syntax.scan(&block, &mut record) && rows > 0 && block.len() == BLOCK_BYTES {
                record.end = start;
                break;
            }
            columns[0].try_append_view(0, record.ending as u32, (record.end - record.ending) as u32)?;
            let mut ends = record.cuts.iter().take(self.width - 1).chain([&record.ending]);
            for column in &mut columns[1..] {
                match ends.next() {
                    Some(&end) => {
                        column.try_append_view(0, start as u32, (end - start) as u32)?;
                        start = end + gap;
                    }
                    None => column.append_null(),
                }
            }
            rows += 1;
        }
        self.rest = block[record.end..].to_vec();
        let named = columns.iter_mut().enumerate().map(|(number, column)| {
            let name = if number == 0 { "ending".to_owned() } else { format!("piece_{number}") };
            (name, Arc::new(column.finish()) as ArrayRef, true)
        });
        Ok((rows > 0).then_some(RecordBatch::try_from_iter_with_nullable(named)?))
    }
}

impl Syntax {
    /// Moves on to the next record, and says whether it ends in `text`. If not, it is all the rest.
    fn scan(self, text: &[u8], record: &mut Record) -> bool {
        record.cuts.clear();
        let end = match self {
            Self::Csv { separator } => scan_csv(text, record.end, separator, &mut record.cuts),
            Self::Json => scan_json(text, record.end, &mut record.cuts),
        };
        (record.ending, record.end) = end.unwrap_or((text.len(), text.len()));
        end.is_some()
    }
}

fn scan_csv(text: &[u8], start: usize, separator: u8, cuts: &mut Vec<usize>) -> Option<(usize, usize)> {
    let mut at = start;
    loop {
        while text.get(at) == Some(&b'"') {
            at += 2 + memchr::memchr(b'"', &text[at + 1..])?;
        }
        at += text[at..].iter().position(|&byte| byte == separator || byte == b'\n' || byte == b'\r')?;
        if text[at] != separator {
            return Some((at, at + if text[at..].starts_with(b"\r\n") { 2 } else { 1 }));
        }
        cuts.push(at);
        at += 1;
    }
}

fn scan_json(text: &[u8], start: usize, cuts: &mut Vec<usize>) -> Option<(usize, usize)> {
    let (mut at, mut objects, mut lists, mut is_value) = (start, 0_usize, 0_usize, false);
    loop {
        match text.get(at)? {
            b'"' => loop {
                at += 1 + memchr::memchr2(b'"', b'\\', text.get(at + 1..)?)?;
                if text[at] == b'"' {
                    break;
                }
                at += 1;
            },
            b'[' if objects > 0 => lists += 1,
            b']' if lists > 0 => lists -= 1,
            _ if lists > 0 => {}
            b'{' => objects += 1,
            b':' => {
                cuts.push(at + 1);
                is_value = true;
            }
            &end @ (b',' | b'}') => {
                cuts.extend(std::mem::take(&mut is_value).then_some(at));
                objects = objects.saturating_sub(usize::from(end == b'}'));
                if end == b'}' && objects == 0 {
                    let spaces = text[at + 1..].iter().take_while(|byte| b", \r\n".contains(byte)).count();
                    return Some((at + 1, at + 1 + spaces));
                }
            }
            _ => {}
        }
        at += 1;
    }
}

/// The text that was cut into these columns.
pub(crate) fn join(columns: &[ArrayRef], separator: &str) -> Result<Vec<u8>> {
    let columns = columns.iter().map(|column| column.as_binary_view_opt()).collect::<Option<Vec<_>>>();
    let Some([endings, first, others @ ..]) = columns.as_deref() else {
        return Err(exec_datafusion_err!("the store has no text where its manifest says so"));
    };
    let mut text = Vec::new();
    for row in 0..endings.len() {
        text.extend_from_slice(first.value(row));
        for column in others.iter().take_while(|column| column.is_valid(row)) {
            text.extend(separator.bytes());
            text.extend_from_slice(column.value(row));
        }
        text.extend_from_slice(endings.value(row));
    }
    Ok(text)
}
