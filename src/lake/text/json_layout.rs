//! Finds the array of records in a JSON document that wraps it, as APIs and GeoJSON do.
//!
//! The array is streamed like a top-level one, so the size of the document is not limited.

use itertools::Itertools;
use jiter::{Jiter, JiterError, Peek};

use super::Fallible;
use super::json::Framing;
use crate::names::words;

/// The records are searched for in objects nested up to this depth.
const MAX_DEPTH: usize = 3;
const MAX_METADATA_ITEMS: usize = 8;
/// Members with these names hold the records, whatever stands beside them.
const RECORD_MEMBERS: [&str; 8] = ["data", "results", "records", "rows", "features", "value", "hits", "docs"];
/// A member whose name has one of these words describes the response, not a record.
const METADATA_WORDS: [&str; 36] = [
    "code",
    "context",
    "count",
    "cursor",
    "error",
    "errors",
    "etag",
    "exported",
    "generated",
    "info",
    "kind",
    "limit",
    "links",
    "message",
    "meta",
    "metadata",
    "more",
    "next",
    "object",
    "offset",
    "ok",
    "page",
    "pages",
    "pagination",
    "paging",
    "prev",
    "previous",
    "request",
    "schema",
    "skip",
    "status",
    "success",
    "token",
    "total",
    "version",
    "warnings",
];

/// How the records of a JSON file are laid out.
#[derive(Default)]
pub(super) struct JsonLayout {
    pub framing: Framing,
    /// The members that lead to the records in each top-level value. Empty if those values are the records.
    pub record_path: Vec<String>,
    pub envelope: Option<Envelope>,
}

/// The document around a streamed array of records.
pub(super) struct Envelope {
    pub path: Vec<String>,
    /// The text up to and including the array's `[`.
    pub prefix: String,
    /// Whether `path` was detected, so that a second array of records makes it ambiguous.
    is_detected: bool,
}

/// The members of a document, as far as its text is available.
#[derive(Default)]
pub(super) struct Outline {
    arrays: Vec<Array>,
    /// The paths of all members.
    members: Vec<Vec<String>>,
}

struct Array {
    path: Vec<String>,
    /// The offset after its `[`.
    offset: usize,
    length: usize,
    has_objects: bool,
}

impl Array {
    /// Whether it is a few objects under a name such as `errors` or `_links`, but not `page_views`.
    fn is_metadata(&self) -> bool {
        let is_one_metadata_word = |name: &String| matches!(&words(name)[..], [word] if is_metadata(word));
        let is_schema = self.path[0] == "schema";
        self.path.iter().any(is_one_metadata_word) && (self.length <= MAX_METADATA_ITEMS || is_schema)
    }
}

impl Outline {
    /// Scans the object at the start of `text`, which may be cut off, and the nested objects along `path`.
    pub fn scan(text: &str, path: Option<&[String]>) -> Self {
        let (mut outline, mut jiter) = (Self::default(), Jiter::new(text.as_bytes()).with_allow_inf_nan());
        // A syntax error ends the scan, and is reported with its line when the records are parsed.
        outline.scan_object(&mut jiter, &mut Vec::new(), path).ok();
        outline
    }

    fn scan_object(
        &mut self,
        jiter: &mut Jiter,
        path: &mut Vec<String>,
        target: Option<&[String]>,
    ) -> Result<(), JiterError> {
        let mut next_name = jiter.next_object()?.map(str::to_owned);
        while let Some(name) = next_name {
            path.push(name);
            self.members.push(path.clone());
            match jiter.peek()? {
                Peek::Object if target.map_or(path.len() < MAX_DEPTH, |target| target.starts_with(path)) => {
                    self.scan_object(jiter, path, target)?;
                }
                Peek::Array => {
                    let offset = jiter.current_index() + 1;
                    let mut item = jiter.known_array()?;
                    let has_objects = item == Some(Peek::Object);
                    let array = self.arrays.push_mut(Array { path: path.clone(), offset, length: 0, has_objects });
                    while let Some(peek) = item {
                        array.length += 1;
                        jiter.known_skip(peek)?;
                        item = jiter.array_step()?;
                    }
                }
                peek => jiter.known_skip(peek)?,
            }
            path.pop();
            next_name = jiter.next_key()?.map(str::to_owned);
        }
        Ok(())
    }

    /// Returns the envelope of the array at `path` in `text`.
    pub fn find_envelope(&self, text: &str, path: &[String]) -> Option<Envelope> {
        let array = self.arrays.iter().find(|array| array.path == path)?;
        Some(Envelope { path: path.to_vec(), prefix: text[..array.offset].to_owned(), is_detected: false })
    }

    /// Returns the envelope of the array that evidently holds the records of `text`.
    pub fn detect_envelope(&self, text: &str) -> Fallible<Option<Envelope>> {
        let mut candidates = self.list_record_arrays().collect_vec();
        if candidates.is_empty() {
            // An empty result is an empty table.
            let empty = self.arrays.iter().filter(|array| array.length == 0 && !array.is_metadata());
            candidates.extend(empty.exactly_one().ok().map(|array| &array.path));
        }
        match candidates[..] {
            [path] if self.is_wrapped(path) => {
                Ok(self.find_envelope(text, path).map(|envelope| Envelope { is_detected: true, ..envelope }))
            }
            [_, _, ..] if candidates.iter().any(|path| self.is_wrapped(path) && is_record_member(&path[0])) => {
                Err(describe_ambiguity(candidates.into_iter()))
            }
            _ => Ok(None),
        }
    }

    pub fn has_array_of_objects(&self) -> bool {
        self.arrays.iter().any(|array| array.has_objects)
    }

    /// The paths of the arrays of objects that may be records.
    fn list_record_arrays(&self) -> impl Iterator<Item = &Vec<String>> {
        self.arrays.iter().filter(|array| array.has_objects && !array.is_metadata()).map(|array| &array.path)
    }

    /// Whether each member on `path` has a conventional name, or only metadata beside it.
    fn is_wrapped(&self, path: &[String]) -> bool {
        (1..=path.len()).all(|length| {
            let is_sibling = |other: &&Vec<String>| {
                other.len() == length && other.starts_with(&path[..length - 1]) && other[..] != path[..length]
            };
            let mut siblings = self.members.iter().filter(is_sibling).map(|other| other[length - 1].as_str());
            let is_record_id = |name: &str| words(name).last().is_some_and(|word| word == "id");
            match is_record_member(&path[length - 1]) {
                true => siblings.all(|name| is_metadata(name) || !is_record_id(name)),
                false => siblings.all(is_metadata),
            }
        })
    }
}

impl Envelope {
    /// Checks the text from the array's `]` to the end of the file.
    pub fn check_suffix(&self, suffix: &str) -> Fallible {
        let document = format!("{}{suffix}", self.prefix);
        let mut jiter = Jiter::new(document.as_bytes()).with_allow_inf_nan();
        jiter.next_skip().map_err(|_| "invalid JSON after the array of records")?;
        jiter.finish().map_err(|_| "text follows the document; for one document on each line, name the file .jsonl")?;
        let outline = Outline::scan(&document, None);
        match outline.list_record_arrays().next().filter(|_| self.is_detected) {
            Some(other_path) => Err(describe_ambiguity([&self.path, other_path].into_iter())),
            None => Ok(()),
        }
    }
}

fn is_metadata(name: &str) -> bool {
    words(name).iter().any(|word| METADATA_WORDS.contains(&word.as_str()))
}

fn is_record_member(name: &str) -> bool {
    RECORD_MEMBERS.iter().any(|member| member.eq_ignore_ascii_case(name))
}

fn describe_ambiguity<'a>(paths: impl Iterator<Item = &'a Vec<String>>) -> String {
    let paths = paths.take(2).map(|path| path.join(".")).join(" and ");
    format!("the document has arrays of records at {paths}; select one with --json-path, or pass --json-path '$'")
}
