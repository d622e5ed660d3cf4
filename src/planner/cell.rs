//! A value of a sampled row, in a form of bounded size.

use std::borrow::Cow;
use std::sync::Arc;

use chrono::{DateTime, NaiveDateTime};
use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::common::Result;
use lakediff_udfs::value::{Text, Value, for_each_value, mix};
use serde::{Deserialize, Serialize};

/// Longer text is known by its hash alone.
const MAX_TEXT_BYTES: usize = 512;
/// So are the later items of a list.
const MAX_ITEMS: usize = 64;
const NULL_HASH: u64 = 0;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Cell {
    /// Equal for equal values.
    #[serde(with = "postcard::fixint::le")]
    pub hash: u64,
    pub content: Content,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) enum Content {
    #[default]
    Null,
    Boolean(bool),
    Number(f64),
    /// Nanoseconds since the Unix epoch.
    Instant(f64),
    /// A time of day or a length of time, in nanoseconds.
    Clock(f64),
    Text(Arc<str>),
    /// Two items or more.
    List(Arc<[Cell]>),
    /// Long text or bytes, of this length.
    Opaque(usize),
}

impl Cell {
    pub fn is_null(&self) -> bool {
        self.hash == NULL_HASH
    }

    pub fn number(&self) -> Option<f64> {
        if let Content::Number(number) = self.content { Some(number) } else { None }
    }

    pub fn text(&self) -> Option<&str> {
        if let Content::Text(text) = &self.content { Some(text) } else { None }
    }

    pub fn items(&self) -> Option<&[Self]> {
        if let Content::List(items) = &self.content { Some(items) } else { None }
    }

    /// To the microsecond, in UTC.
    pub fn instant(&self) -> Option<NaiveDateTime> {
        if let Content::Instant(nanos) = self.content { moment(nanos) } else { None }
    }

    /// The text, or the plain spelling of another single value.
    pub fn spelled(&self) -> Option<Cow<'_, str>> {
        Some(match &self.content {
            Content::Text(text) => Cow::Borrowed(&**text),
            Content::Boolean(flag) => flag.to_string().into(),
            Content::Number(number) => number.to_string().into(),
            &Content::Instant(nanos) => moment(nanos)?.to_string().trim_end_matches(" 00:00:00").to_owned().into(),
            &Content::Clock(nanos) => moment(nanos)?.time().to_string().into(),
            Content::Null | Content::List(_) | Content::Opaque(_) => return None,
        })
    }

    pub fn of_text(text: &str) -> Self {
        Self::new(Value::Text(text.as_bytes()))
    }

    pub(super) fn size(&self) -> usize {
        size_of::<Self>()
            + self.text().map_or(0, str::len)
            + self.items().into_iter().flatten().map(Self::size).sum::<usize>()
    }

    fn new(value: Value) -> Self {
        let content = match (value, value.to_f64()) {
            (Value::Boolean(flag), _) => Content::Boolean(flag),
            (Value::Text(bytes), _) => match str::from_utf8(bytes) {
                Ok(text) if text.len() <= MAX_TEXT_BYTES => Content::Text(text.into()),
                _ => Content::Opaque(bytes.len()),
            },
            (Value::Instant(_), Some(nanos)) => Content::Instant(nanos),
            (Value::Time(_) | Value::Span { .. }, Some(nanos)) => Content::Clock(nanos),
            (_, Some(number)) => Content::Number(number),
            (_, None) => Content::Opaque(0),
        };
        Self { hash: value.hash64(), content }
    }

    /// A list of one item is that item, and an empty list is null.
    fn of_list(items: &[Self]) -> Self {
        match items {
            [] => Self::default(),
            [only] => only.clone(),
            [first, rest @ ..] => Self {
                hash: rest.iter().fold(first.hash, |hash, item| combine(hash, item.hash)),
                content: Content::List(items[..items.len().min(MAX_ITEMS)].into()),
            },
        }
    }
}

fn moment(nanos: f64) -> Option<NaiveDateTime> {
    DateTime::from_timestamp_micros((nanos / 1e3).round() as i64).map(|moment| moment.naive_utc())
}

/// The hash of a sequence, from that of its start and that of one more value.
pub(crate) fn combine(start: u64, next: u64) -> u64 {
    mix(start.rotate_left(1) ^ mix(next) ^ 1)
}

/// One cell for each row of what [`values_at`](super::leaf::values_at) returns.
pub(super) fn cells(column: &ArrayRef) -> Result<Vec<Cell>> {
    if let Some(lists) = column.as_list_opt::<i64>() {
        let items = cells(lists.values())?;
        return Ok(lists
            .offsets()
            .windows(2)
            .map(|ends| Cell::of_list(&items[ends[0] as usize..ends[1] as usize]))
            .collect());
    }
    let mut cells = vec![Cell::default(); column.len()];
    for_each_value(column, Text::Parsed, |row, value| cells[row] = Cell::new(value))?;
    Ok(cells)
}

/// The hashes of [`cells`], without the cost of their content.
pub(super) fn hashes(column: &ArrayRef) -> Result<Vec<u64>> {
    if column.data_type().is_nested() {
        return Ok(cells(column)?.iter().map(|cell| cell.hash).collect());
    }
    let mut hashes = vec![NULL_HASH; column.len()];
    for_each_value(
        column,
        Text::Parsed,
        #[inline(always)]
        |row, value| hashes[row] = value.hash64(),
    )?;
    Ok(hashes)
}

/// The two halves of a hash of each row that is wide enough to stand in for its value.
pub(super) fn fingerprints(column: &ArrayRef, text: Text) -> Result<[Vec<u64>; 2]> {
    let [mut lows, mut highs] = [vec![NULL_HASH; column.len()], vec![NULL_HASH; column.len()]];
    for_each_value(
        column,
        text,
        #[inline(always)]
        |row, value| [lows[row], highs[row]] = value.fingerprint(),
    )?;
    Ok([lows, highs])
}

/// The [`fingerprints`] of several columns of so many rows, from those of each.
pub(super) fn joint_fingerprints(
    mut columns: impl Iterator<Item = Result<[Vec<u64>; 2]>>,
    rows: usize,
) -> Result<[Vec<u64>; 2]> {
    let [mut lows, mut highs] = columns.next().unwrap_or_else(|| Ok([vec![0; rows], vec![0; rows]]))?;
    for next in columns {
        let [next_lows, next_highs] = next?;
        for row in 0..rows {
            highs[row] = mix(highs[row] ^ lows[row]).wrapping_add(next_highs[row]);
            lows[row] = combine(lows[row], next_lows[row]);
        }
    }
    Ok([lows, highs])
}
