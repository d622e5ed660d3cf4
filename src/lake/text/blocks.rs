//! Decodes a file and cuts it into blocks of whole records, which can be parsed side by side.

use std::io::Read;
use std::sync::Arc;

use datafusion::common::GetExt;
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use encoding_rs::{Decoder, DecoderResult};

use super::csv;
use super::csv_layout::CsvLayout;
use super::dialect::Quoting;
use super::json::Framing;
use super::json_layout::{JsonLayout, Outline};
use super::json_parser::Parser;
use super::json_tables::convert_to_lines;
use super::options::TextOptions;
use super::{Failure, Fallible};
use crate::error::error_message;
use crate::lake::file::{Compression, DataFile, Format};
use crate::lake::limits;

const READ_BYTES: usize = 1 << 17;
/// A file's layout is told from its start, which must not depend on the size of the blocks.
const SNIFFED_BYTES: usize = 1 << 18;
/// A JSON literal or escape sequence that is cut off gives an error within this distance of the cut.
const MAX_TOKEN_BYTES: usize = 16;

#[derive(Clone)]
pub(super) enum Layout {
    Csv(Arc<CsvLayout>),
    Json(Arc<JsonLayout>),
}

pub(super) struct Block {
    pub layout: Layout,
    pub text: String,
    pub is_first: bool,
    pub is_last: bool,
    pub lines: Lines,
    /// What the user should know of how the file is read.
    pub notes: Vec<String>,
}

/// Numbers the lines of a piece of a file.
#[derive(Clone, Copy)]
pub(super) struct Lines {
    first: usize,
    terminator: u8,
}

impl Lines {
    /// The line of what follows `before`.
    pub fn after(self, before: &str) -> usize {
        self.first + memchr::memchr_iter(self.terminator, before.as_bytes()).count()
    }
}

pub(super) struct Blocks {
    bytes: Box<dyn Read + Send>,
    buffer: Vec<u8>,
    decoder: Decoder,
    is_at_end: bool,
    /// Decoded, and not yet in a block.
    text: String,
    lines: Lines,
    layout: Layout,
    is_first: bool,
    notes: Vec<String>,
}

impl Blocks {
    /// Reads as far as the first record. A byte-order mark overrides the encoding in `options`.
    pub fn open(
        bytes: Box<dyn Read + Send>,
        file: &DataFile,
        options: &TextOptions,
        quoting: Quoting,
    ) -> Fallible<Self, Failure> {
        let encoding = options.encoding().map_err(|error| error_message(&error))?;
        let mut blocks = Self {
            bytes,
            buffer: Vec::with_capacity(READ_BYTES),
            decoder: encoding.new_decoder(),
            is_at_end: false,
            text: String::new(),
            lines: Lines { first: 1, terminator: b'\n' },
            layout: Layout::Json(Arc::default()),
            is_first: true,
            notes: Vec::new(),
        };
        blocks.fill(SNIFFED_BYTES)?;
        // Of a very wide table, that may not be the whole header.
        while !blocks.is_at_end && blocks.text.len() < 64 * SNIFFED_BYTES && blocks.text.lines().nth(3).is_none() {
            blocks.fill(2 * blocks.text.len())?;
        }
        let count = |terminator| Lines { first: 0, terminator }.after(&blocks.text);
        if count(b'\r') > 2 * count(b'\n') {
            blocks.lines.terminator = b'\r';
        }
        // UTF-16 without a mark passes for UTF-8 with a zero between its letters.
        if blocks.text.bytes().take(4).any(|byte| byte == 0) {
            return Err(blocks.undecodable(1).into());
        }
        blocks.layout = if file.format == Format::Csv {
            let (layout, start) =
                CsvLayout::detect(&blocks.text, blocks.is_at_end, (options, quoting), blocks.lines, &mut blocks.notes)?;
            blocks.take(start);
            Layout::Csv(Arc::new(layout))
        } else {
            let name = file.relative.to_lowercase();
            // Spark's parts are JSON Lines, also where they have one record.
            let is_named_lines = [".jsonl", ".ndjson", "part-0"].iter().any(|mark| name.contains(mark));
            Layout::Json(Arc::new(blocks.take_json_opening(options.json_path.as_deref(), is_named_lines)?))
        };
        Ok(blocks)
    }

    /// Skips the text before the first record. `path` leads to the records, if the user gave it.
    fn take_json_opening(&mut self, path: Option<&[String]>, is_named_lines: bool) -> Fallible<JsonLayout> {
        let framing = Framing::sniff(&self.text);
        let indent = self.text.len() - self.text.trim_ascii_start().len();
        if framing == Framing::Array {
            self.take(indent + 1);
        } else if !is_named_lines
            && path.is_none_or(|path| !path.is_empty())
            && let Some(layout) = self.unwrap_document(indent, path)?
        {
            return Ok(layout);
        }
        Ok(JsonLayout { framing, record_path: path.unwrap_or_default().to_vec(), envelope: None })
    }

    /// If the file is one object that holds the records, moves to the first. The object starts at the offset `start`.
    fn unwrap_document(&mut self, start: usize, path: Option<&[String]>) -> Fallible<Option<JsonLayout>> {
        loop {
            let mut jiter = jiter::Jiter::new(self.text.as_bytes()).with_allow_inf_nan();
            let is_closed = match jiter.next_skip() {
                Ok(()) if jiter.finish().is_ok() => true,
                // An error at the end of the available text means that more is needed.
                Err(error) if !self.is_at_end && error.index + MAX_TOKEN_BYTES >= self.text.len() => false,
                _ => return Ok(None),
            };
            let outline = Outline::scan(&self.text, path);
            let envelope = match path {
                Some(path) => outline.find_envelope(&self.text, path),
                None => outline.detect_envelope(&self.text)?,
            };
            if let Some(envelope) = envelope {
                self.take(envelope.prefix.len());
                let note = format!("only the records in {} are read (--json-path overrides)", envelope.path.join("."));
                self.notes.extend(path.is_none().then_some(note));
                return Ok(Some(JsonLayout {
                    framing: Framing::Array,
                    record_path: Vec::new(),
                    envelope: Some(envelope),
                }));
            } else if is_closed && self.is_at_end {
                let converted = self.convert_table(start, path);
                if converted.is_none() && path.is_none() && outline.has_array_of_objects() {
                    self.notes.push("is read as one record; --json-path selects an array of records in it".to_owned());
                }
                return Ok(converted);
            } else if self.text.len() > limits::RECORD_BYTES {
                return Ok(None);
            }
            self.fill(limits::RECORD_BYTES.min(4 * self.text.len()))?;
        }
    }

    /// Replaces the whole text with JSON Lines if the object at `path` is a table.
    fn convert_table(&mut self, start: usize, path: Option<&[String]>) -> Option<JsonLayout> {
        let mut parser = Parser::default();
        let object = parser.parse(&self.text[start..]).ok()?.value.descend(path.unwrap_or_default())?;
        let (lines, description) = convert_to_lines(object, path.is_some())?;
        self.notes
            .extend(path.is_none().then(|| format!("is read as {description} (--json-path '$' reads one record)")));
        self.text = lines;
        Some(JsonLayout::default())
    }

    /// A block of about `size` bytes.
    pub fn next(&mut self, mut size: usize) -> Fallible<Block> {
        let end = loop {
            self.fill(size)?;
            if self.is_at_end && self.text.len() <= size {
                break self.text.len();
            }
            let text = &self.text[..self.text.floor_char_boundary(size)];
            let end = match &self.layout {
                Layout::Csv(layout) => csv::last_record_end(text, layout.dialect),
                Layout::Json(layout) => layout.framing.last_record_end(text),
            };
            match end {
                Some(end) => break end,
                None if size < limits::RECORD_BYTES => size = limits::RECORD_BYTES.min(2 * size),
                None => {
                    let (line, limit) = (self.lines.first, limits::RECORD_BYTES >> 20);
                    return Err(format!("line {line}: the record is longer than {limit} MiB, or a quote never closes"));
                }
            }
        };
        let (lines, text) = (self.lines, self.take(end));
        let (is_first, is_last) = (std::mem::take(&mut self.is_first), self.is_at_end && self.text.is_empty());
        if let (Layout::Csv(layout), true) = (&self.layout, is_last)
            && layout.ends_with_totals(&text)
        {
            self.notes.push("the last line is read as data, although it looks like a row of totals".to_owned());
        }
        Ok(Block {
            layout: self.layout.clone(),
            text,
            is_first,
            is_last,
            lines,
            notes: std::mem::take(&mut self.notes),
        })
    }

    fn take(&mut self, end: usize) -> String {
        let rest = self.text.split_off(end);
        self.lines.first = self.lines.after(&self.text);
        std::mem::replace(&mut self.text, rest)
    }

    /// Decodes until there is more text than `size`, or the file ends.
    fn fill(&mut self, size: usize) -> Fallible {
        while !self.is_at_end && self.text.len() <= size {
            self.buffer.clear();
            let read = self.bytes.by_ref().take(READ_BYTES as u64).read_to_end(&mut self.buffer);
            self.is_at_end = read.map_err(|error| format!("cannot be read to its end: {error}"))? < READ_BYTES;
            let room = self.decoder.max_utf8_buffer_length_without_replacement(self.buffer.len()).unwrap_or_default();
            let wanted = if self.is_at_end { room } else { room + size - self.text.len() };
            if self.text.capacity() - self.text.len() < room {
                self.text.reserve_exact(wanted);
            }
            let (outcome, _) =
                self.decoder.decode_to_string_without_replacement(&self.buffer, &mut self.text, self.is_at_end);
            if outcome != DecoderResult::InputEmpty {
                return Err(self.undecodable(self.lines.after(&self.text)));
            }
        }
        Ok(())
    }

    fn undecodable(&self, line: usize) -> String {
        let compression = Compression::from_content(&self.buffer);
        if compression != Compression::None {
            let extension = FileCompressionType::from(compression).get_ext();
            return format!("the content is compressed; add {extension} to the name");
        }
        let name = self.decoder.encoding().name();
        format!("line {line}: the text is not {name}; name its encoding, as in --encoding windows-1252")
    }
}
