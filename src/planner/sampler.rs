//! The aggregate that answers a [`SampleRequest`].

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Int64Type};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::format_state_name;
use datafusion::logical_expr::{Accumulator, AggregateUDFImpl, Expr, Signature, Volatility};
use hashbrown::HashSet;
use lakediff_udfs::value::Value;
use serde::{Deserialize, Serialize};

use super::cell::{self, Cell, combine};
use super::{Sample, SampleRequest, leaf};
use crate::lake::FieldPath;
use crate::wire;

/// Wide rows make a sample end before it has all the rows that were asked for.
const MAX_BYTES: usize = 16 << 20;
/// Rows without a key come last, so that they cannot crowd out the others.
const NULL_KEY: u64 = u64::MAX - 1;
/// So many rows are converted at a time, as the first may leave no room for the rest.
const CHUNK_ROWS: usize = 256;

pub(super) fn aggregate(request: &SampleRequest) -> Expr {
    let SampleRequest { key, wanted, filled, columns, max_rows } = request;
    let sampler = Sampler { key_columns: key.len(), wanted: wanted.clone(), max_rows: *max_rows };
    let arguments = key.iter().chain(columns).map(leaf::values_at).collect();
    let filter = filled.as_ref().map(|path| Box::new(leaf::values_at(path).is_not_null()));
    Expr::AggregateFunction(AggregateFunction::new_udf(
        Arc::new(sampler.into()),
        arguments,
        false,
        filter,
        Vec::new(),
        None,
    ))
}

/// Its arguments are the columns of the key, and then those to keep.
#[derive(Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Sampler {
    key_columns: usize,
    wanted: Option<Vec<u64>>,
    max_rows: usize,
}

impl Sampler {
    pub const NAME: &str = "lakediff_sample";
}

impl AggregateUDFImpl for Sampler {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn signature(&self) -> &Signature {
        static SIGNATURE: LazyLock<Signature> = LazyLock::new(|| Signature::variadic_any(Volatility::Immutable));
        &SIGNATURE
    }

    fn return_type(&self, _arg_types: &[DataType]) -> Result<DataType> {
        Ok(DataType::Binary)
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(vec![Arc::new(Field::new(format_state_name(args.name, "rows"), DataType::Binary, true))])
    }

    fn accumulator(&self, _args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(SampleAccumulator {
            key_columns: self.key_columns,
            wanted: self.wanted.as_deref().map(Wanted::new),
            max_rows: self.max_rows,
            kept: Rows { rows: BTreeMap::new(), ceiling: u64::MAX, bytes: 0 },
        }))
    }
}

/// The longest run of keys, from the smallest, whose rows fit. That does not depend on the order in
/// which rows and states arrive.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Rows {
    /// By the hash of the key, and then that of the row.
    rows: BTreeMap<(u64, u64), Vec<Cell>>,
    ceiling: u64,
    bytes: usize,
}

impl Rows {
    pub fn decode(result: &[u8]) -> Result<Self> {
        wire::decode(result)
    }

    pub fn into_sample(self, request: &SampleRequest) -> Sample {
        let (keys, mut rows): (_, Vec<_>) = self.rows.into_iter().map(|((key, _), row)| (key, row.into_iter())).unzip();
        let column =
            |path: &FieldPath| (path.clone(), rows.iter_mut().map(|row| row.next().unwrap_or_default()).collect());
        Sample { keys, columns: request.columns.iter().map(column).collect(), ceiling: self.ceiling }
    }

    pub fn add(&mut self, more: Self, max_rows: usize) {
        self.lower_ceiling(more.ceiling);
        more.rows.into_iter().for_each(|((key, _), row)| self.insert(key, row, max_rows));
    }

    fn insert(&mut self, key: u64, row: Vec<Cell>, max_rows: usize) {
        if key >= self.ceiling {
            return;
        }
        let (hash, bytes) = (row.iter().fold(0, |hash, cell| combine(hash, cell.hash)), size(&row));
        if self.rows.insert((key, hash), row).is_none() {
            self.bytes += bytes;
        }
        while let Some((&(last, _), _)) = self.rows.last_key_value()
            && (self.rows.len() > max_rows || self.bytes > MAX_BYTES)
        {
            self.lower_ceiling(last);
        }
    }

    fn lower_ceiling(&mut self, ceiling: u64) {
        self.ceiling = self.ceiling.min(ceiling);
        while let Some(last) = self.rows.last_entry().filter(|last| last.key().0 >= ceiling) {
            self.bytes -= size(&last.remove());
        }
    }
}

fn size(row: &[Cell]) -> usize {
    row.iter().map(Cell::size).sum()
}

/// A set of keys, with a filter that turns nearly all others away in one step.
#[derive(Debug)]
struct Wanted {
    keys: HashSet<u64>,
    filter: Box<[u8; 1 << 13]>,
}

impl Wanted {
    fn new(keys: &[u64]) -> Self {
        let mut filter = Box::new([0; _]);
        keys.iter().for_each(|&key| filter[usize::from(key as u16 >> 3)] |= 1 << (key & 7));
        Self { keys: keys.iter().copied().collect(), filter }
    }

    #[inline(always)]
    fn contains(&self, key: u64) -> bool {
        self.filter[usize::from(key as u16 >> 3)] >> (key & 7) & 1 == 1 && self.keys.contains(&key)
    }
}

#[derive(Debug)]
struct SampleAccumulator {
    key_columns: usize,
    wanted: Option<Wanted>,
    max_rows: usize,
    kept: Rows,
}

impl Accumulator for SampleAccumulator {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let (key_columns, columns) = values.split_at(self.key_columns);
        let (ceiling, wanted, mut chosen) = (self.kept.ceiling, self.wanted.as_ref(), Vec::new());
        let mut choose = |row: usize, key: u64| {
            let key = if key == 0 { NULL_KEY } else { key };
            if key < ceiling && wanted.is_none_or(|wanted| wanted.contains(key)) {
                chosen.push((key, row as u32));
            }
        };
        match key_columns {
            // The commonest key is worth a loop of its own.
            [only] if let Some(ids) = only.as_primitive_opt::<Int64Type>().filter(|ids| ids.null_count() == 0) => {
                for (row, &id) in ids.values().iter().enumerate() {
                    choose(row, Value::Integer(id.into()).hash64());
                }
            }
            _ => {
                let mut keys = cell::hashes(&key_columns[0])?;
                for column in &key_columns[1..] {
                    keys.iter_mut().zip(cell::hashes(column)?).for_each(|(key, hash)| *key = combine(*key, hash));
                }
                keys.into_iter().enumerate().for_each(|(row, key)| choose(row, key));
            }
        }
        chosen.sort_unstable();

        for chunk in chosen.chunks(CHUNK_ROWS) {
            if chunk[0].0 >= self.kept.ceiling {
                break;
            }
            let indices = UInt32Array::from_iter_values(chunk.iter().map(|&(_, row)| row));
            let columns = columns.iter().map(|column| Ok(cell::cells(&take(column, &indices, None)?)?.into_iter()));
            let mut columns: Vec<_> = columns.collect::<Result<_>>()?;
            for &(key, _) in chunk {
                let row = columns.iter_mut().map(|cells| cells.next().unwrap_or_default()).collect();
                self.kept.insert(key, row, self.max_rows);
            }
        }
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        for state in states[0].as_binary::<i32>().iter().flatten() {
            self.kept.add(Rows::decode(state)?, self.max_rows);
        }
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(ScalarValue::Binary(Some(wire::encode(&self.kept)?)))
    }

    fn size(&self) -> usize {
        let entries = self.kept.rows.len() * size_of::<((u64, u64), Vec<Cell>)>();
        size_of_val(self)
            + self.kept.bytes
            + entries
            + self.wanted.as_ref().map_or(0, |wanted| wanted.keys.allocation_size())
    }
}
