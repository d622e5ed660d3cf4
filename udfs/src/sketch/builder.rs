//! Builds a [`Sketch`] from arrays and from other sketches.

use datafusion::arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray};
use datafusion::arrow::compute::{filter, is_not_null};
use datafusion::arrow::datatypes::{DataType, Decimal64Type, Decimal128Type, Float64Type, Int32Type, Int64Type};
use datafusion::common::Result;
use hashbrown::HashTable;

use super::histogram::{Histogram, HistogramBuilder};
use super::{Kind, Sketch};
use crate::aggregate::{Call, StateReader, StateWriter, Summary};
use crate::value::{Value, elements, for_each_value, with_counts};

const CHUNK: usize = 256;

#[derive(Debug)]
pub(super) struct SketchBuilder {
    /// Everything but the sample and the histogram.
    totals: Sketch,
    capacity: usize,
    /// Grows to twice the capacity between two trims.
    sample: HashTable<(u64, u64)>,
    histogram: Option<HistogramBuilder>,
}

impl Summary for SketchBuilder {
    #[inline(always)]
    fn insert(&mut self, _call: &Call, _side: usize, value: Value, rows: u64) {
        self.add_value(&value, rows);
    }

    fn update(&mut self, call: &Call, _side: usize, column: &ArrayRef) -> Result<()> {
        let insert_each = |builder: &mut Self, column: &ArrayRef| {
            for_each_value(
                &elements(column)?,
                call.text,
                #[inline(always)]
                |_, value| builder.add_value(&value, 1),
            )
        };
        if let Some((values, counts)) = with_counts(column)? {
            return for_each_value(
                &values,
                call.text,
                #[inline(always)]
                |row, value| self.add_value(&value, counts[row]),
            );
        }
        self.sample
            .reserve(column.len().min(2 * self.capacity).saturating_sub(self.sample.len()), |entry| spread(entry.0));
        if self.histogram.is_some() || !column.data_type().is_numeric() {
            return insert_each(self, column);
        }
        let filled = if column.null_count() > 0 { &filter(column, &is_not_null(column)?)? } else { column };
        match *filled.data_type() {
            DataType::Int32 => self.add_numbers::<Int32Type>(filled, |n| Value::Integer(n.into())),
            DataType::Int64 => self.add_numbers::<Int64Type>(filled, |n| Value::Integer(n.into())),
            DataType::Float64 => self.add_numbers::<Float64Type>(filled, Value::from_f64),
            DataType::Decimal64(_, scale) => {
                self.add_numbers::<Decimal64Type>(filled, |n| Value::from_decimal(n.into(), scale.into()));
            }
            DataType::Decimal128(_, scale) => {
                self.add_numbers::<Decimal128Type>(filled, |n| Value::from_decimal(n, scale.into()));
            }
            _ => insert_each(self, filled)?,
        }
        Ok(())
    }

    fn save(&mut self, state: &mut StateWriter) -> Result<()> {
        state.put(&self.finish())
    }

    fn merge(&mut self, state: &mut StateReader) -> Result<()> {
        self.add(&state.take()?);
        Ok(())
    }

    fn heap_size(&self) -> usize {
        self.sample.allocation_size() + self.histogram.as_ref().map_or(0, HistogramBuilder::heap_size)
    }
}

impl SketchBuilder {
    /// For a sketch that keeps so many hashes.
    pub fn new(capacity: usize) -> Self {
        let totals = Sketch {
            kinds: Default::default(),
            range: [f64::INFINITY, f64::NEG_INFINITY],
            lengths: [u64::MAX, 0],
            ceiling: u64::MAX,
            sample: Vec::new(),
            histogram: Histogram::default(),
        };
        Self { totals, capacity, sample: HashTable::new(), histogram: None }
    }

    pub fn with_histogram(self) -> Self {
        Self { histogram: Some(HistogramBuilder::new(self.capacity / 2)), ..self }
    }

    #[inline(always)]
    pub fn add_value(&mut self, value: &Value, rows: u64) {
        let number = self.totals.note(value, rows);
        if let (Some(histogram), Some(number)) = (&mut self.histogram, number)
            && !number.is_nan()
        {
            histogram.insert(value, number, rows);
        }
        let hash = value.hash64();
        if hash < self.totals.ceiling {
            self.insert_hash(hash, rows);
        }
    }

    /// The same as [`add_value`](Self::add_value) for each, but with no branch to mispredict. `read` keeps their order.
    #[inline(never)]
    fn add_numbers<T: ArrowPrimitiveType>(&mut self, numbers: &ArrayRef, read: impl Fn(T::Native) -> Value<'static>) {
        let mut chosen = [0; CHUNK];
        for chunk in numbers.as_primitive::<T>().values().chunks(CHUNK) {
            let (ceiling, mut count, mut whole) = (self.totals.ceiling, 0, 0);
            let (mut least, mut most) = (chunk[0], chunk[0]);
            for &stored in chunk {
                least = if stored < least { stored } else { least };
                most = if stored > most { stored } else { most };
                let value = read(stored);
                whole += u64::from(matches!(value, Value::Integer(_)));
                chosen[count % CHUNK] = value.hash64();
                count += usize::from(chosen[count % CHUNK] < ceiling);
            }
            // A NaN or an infinity may hide the finite ends.
            let is_finite = |end| read(end).to_f64().is_some_and(f64::is_finite);
            let ends = if is_finite(least) && is_finite(most) { &[least, most] } else { chunk };
            ends.iter().for_each(|&end| _ = self.totals.note(&read(end), 0));
            self.totals.kinds[Kind::Whole as usize] += whole;
            self.totals.kinds[Kind::Fraction as usize] += chunk.len() as u64 - whole;
            chosen[..count].iter().for_each(|&hash| self.insert_hash(hash, 1));
        }
    }

    pub fn add(&mut self, other: &Sketch) {
        let totals = &mut self.totals;
        totals.kinds.iter_mut().zip(other.kinds).for_each(|(count, more)| *count += more);
        totals.range = [totals.range[0].min(other.range[0]), totals.range[1].max(other.range[1])];
        totals.lengths = [totals.lengths[0].min(other.lengths[0]), totals.lengths[1].max(other.lengths[1])];
        totals.ceiling = totals.ceiling.min(other.ceiling);
        let ceiling = totals.ceiling;
        other
            .sample
            .iter()
            .take_while(|entry| entry.0 < ceiling)
            .for_each(|&(hash, rows)| self.insert_hash(hash, rows));
        self.histogram.iter_mut().for_each(|histogram| histogram.merge(&other.histogram));
    }

    pub fn finish(&mut self) -> Sketch {
        self.trim();
        let mut sample: Vec<_> = self.sample.iter().copied().collect();
        sample.sort_unstable_by_key(|&(hash, _)| hash);
        let histogram = self.histogram.as_mut().map(HistogramBuilder::finish).unwrap_or_default();
        Sketch { sample, histogram, ..self.totals.clone() }
    }

    fn insert_hash(&mut self, hash: u64, rows: u64) {
        let entry = self.sample.entry(spread(hash), |entry| entry.0 == hash, |entry| spread(entry.0));
        entry.or_insert((hash, 0)).into_mut().1 += rows;
        if self.sample.len() > 2 * self.capacity {
            self.trim();
        }
    }

    #[cold]
    fn trim(&mut self) {
        if self.sample.len() > self.capacity {
            let mut hashes: Vec<u64> = self.sample.iter().map(|entry| entry.0).collect();
            self.totals.ceiling = self.totals.ceiling.min(*hashes.select_nth_unstable(self.capacity).1);
        }
        self.sample.retain(|entry| entry.0 < self.totals.ceiling);
    }
}

/// The table tells entries apart by their top bits, which small hashes lack.
fn spread(hash: u64) -> u64 {
    hash.rotate_left(32)
}

impl Sketch {
    /// Returns the value as a number, if it is one or a time.
    #[inline(always)]
    fn note(&mut self, value: &Value, rows: u64) -> Option<f64> {
        let (kind, number) = match *value {
            Value::Boolean(_) => (Kind::Boolean, None),
            Value::Integer(_) => (Kind::Whole, value.to_f64()),
            Value::Float(_) | Value::Decimal { .. } => (Kind::Fraction, value.to_f64()),
            Value::Instant(_) | Value::Time(_) => (Kind::Time, value.to_f64()),
            Value::Span { .. } => (Kind::Span, value.to_f64()),
            Value::Text(text) => match loose_number(text) {
                Some(number) => (if number.fract() == 0.0 { Kind::Whole } else { Kind::Fraction }, Some(number)),
                None => {
                    let length = text.len() as u64;
                    self.lengths = [self.lengths[0].min(length), self.lengths[1].max(length)];
                    (Kind::Text, None)
                }
            },
        };
        self.kinds[kind as usize] += rows;
        if let Some(number) = number
            && !(self.range[0] <= number && number <= self.range[1])
            && number.is_finite()
        {
            // Adding zero makes one zero of the two.
            self.range = [self.range[0].min(number + 0.0), self.range[1].max(number + 0.0)];
        }
        number
    }
}

/// A number that is not spelled plainly, such as `2.50`. A leading zero makes it a code instead.
#[inline(always)]
fn loose_number(text: &[u8]) -> Option<f64> {
    match text.strip_prefix(b"-").unwrap_or(text) {
        [b'0', b'.', ..] | [b'1'..=b'9', ..] if text.contains(&b'.') => str::from_utf8(text).ok()?.parse().ok(),
        _ => None,
    }
}
