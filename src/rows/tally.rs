//! Counts the changed rows of a table, and keeps some of them on request.

use std::collections::BTreeMap;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StructArray};
use datafusion::arrow::datatypes::{Schema, UInt64Type};
use datafusion::common::Result;
use futures::TryStreamExt;
use hashbrown::HashMap;
use indexmap::IndexMap;
use itertools::Itertools;
use lakediff_udfs::value::elements;
use serde::Serialize;

use super::TableRows;
use crate::lake::{FieldPath, Omission};
use crate::planner::{Likeness, Operand};

/// How the rows of one table changed.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Tally {
    /// Its name in the old lake, if it is there.
    pub old_table: Option<String>,
    /// Likewise.
    pub new_table: Option<String>,
    /// Empty if the rows were compared as bags.
    pub key: Vec<String>,
    /// Whether that was found out, and not given.
    pub is_key_inferred: bool,
    /// The new name of each column that was followed, by its old one.
    pub renames: IndexMap<String, String>,
    /// The columns whose recoding was undone first.
    pub recodes_undone: Vec<String>,
    /// The columns that only the old version has, and which were not compared.
    pub dropped_columns: Vec<String>,
    /// Those that only the new one has.
    pub added_columns: Vec<String>,
    /// How many rows only the new version has.
    pub inserted: u64,
    /// How many have their key in both, and other values.
    pub updated: u64,
    /// How many only the old version has.
    pub deleted: u64,
    /// For each column that changed, in how many rows.
    pub columns: IndexMap<String, u64>,
    /// Whether the limit was reached, so that there may be more.
    pub is_cut_short: bool,
    /// Some of the changes, if they were asked for.
    pub examples: Vec<Example>,
    /// False if the table was not read at all, so that its counts mean nothing.
    pub is_compared: bool,
    /// The files and rows of the table that were not compared.
    pub omissions: Vec<Omission>,
    #[serde(skip)]
    pub(crate) is_identical: bool,
}

/// One changed row, with its values as text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Example {
    /// `insert`, `update` or `delete`.
    pub change: String,
    /// The values of the key.
    pub key: IndexMap<String, String>,
    /// The changed columns of an update, or all of a deleted row.
    pub old: IndexMap<String, String>,
    /// Likewise.
    pub new: IndexMap<String, String>,
}

/// The columns of [`TableRows::with_key_hashes`].
const KEY_HASH: usize = 0;
const CHANGE: usize = 1;
const CHANGED_COLUMNS: usize = 2;
const OLD: usize = 3;
const NEW: usize = 4;

type Sink<'a> = dyn FnMut(&RecordBatch) -> Result<()> + Send + 'a;

impl Tally {
    /// Compares the rows, and keeps `show` of the changes. A `sink` gets them all, as [`TableRows::changes`] has them.
    pub async fn of(table: &TableRows, show: usize, mut sink: Option<&mut Sink<'_>>) -> Result<Self> {
        let last = if show > 0 || sink.is_some() { NEW } else { CHANGED_COLUMNS };
        let mut changes = table.with_key_hashes(&(KEY_HASH..=last).collect_vec()).await?;
        let (mut kinds, mut counts, mut examples) = (HashMap::new(), HashMap::new(), Examples::new());
        while let Some(batch) = changes.try_next().await? {
            count(batch.column(CHANGE), &mut kinds);
            count(&elements(batch.column(CHANGED_COLUMNS))?, &mut counts);
            keep_examples(&mut examples, show, table, &batch)?;
            sink.iter_mut().try_for_each(|sink| sink(&batch.project(&[CHANGE, CHANGED_COLUMNS, OLD, NEW])?))?;
        }
        let [inserted, updated, deleted] =
            ["insert", "update", "delete"].map(|kind| kinds.get(kind).copied().unwrap_or(0));
        let by_key = |example: &Example| example.key.values().map(|value| (value.len(), value.clone())).collect_vec();
        let mask = |name: &String| table.masked_names.get(name).unwrap_or(name).clone();
        let mask_all = |names: &[String]| names.iter().map(mask).unique().collect();
        let mut columns = IndexMap::new();
        for (name, count) in table.compared.iter().filter_map(|name| counts.remove_entry(name)) {
            *columns.entry(mask(&name)).or_default() += count;
        }
        Ok(Self {
            old_table: table.old_name.clone(),
            new_table: table.new_name.clone(),
            key: mask_all(&table.key),
            is_key_inferred: table.is_key_inferred,
            renames: table.renames.iter().map(|(old, new)| (mask(old), mask(new))).collect(),
            recodes_undone: mask_all(&table.recodes),
            dropped_columns: mask_all(&table.dropped),
            added_columns: mask_all(&table.added),
            inserted,
            updated,
            deleted,
            columns,
            is_cut_short: table.limit.is_some_and(|limit| inserted + updated + deleted >= limit as u64),
            examples: examples.into_values().sorted_by_cached_key(by_key).collect(),
            is_compared: true,
            omissions: Vec::new(),
            is_identical: table.is_identical(),
        })
    }

    /// Adds each of `omissions` to the tally of its table, and appends a tally for each table that has none.
    pub fn attach_omissions(tallies: &mut Vec<Self>, omissions: Vec<Omission>) {
        let names = tallies.iter().enumerate().flat_map(|(index, tally)| {
            [&tally.old_table, &tally.new_table].into_iter().flatten().map(move |name| (name.clone(), index))
        });
        let mut indices: HashMap<String, usize> = names.collect();
        for omission in omissions {
            let index = *indices.entry(omission.table.clone()).or_insert_with(|| {
                let [old_table, new_table] =
                    [omission.in_old, omission.in_new].map(|is_present| is_present.then(|| omission.table.clone()));
                tallies.push(Self { old_table, new_table, ..Self::default() });
                tallies.len() - 1
            });
            tallies[index].omissions.push(omission);
        }
    }

    /// How many rows changed in any way.
    pub fn changes(&self) -> u64 {
        self.inserted + self.updated + self.deleted
    }
}

fn count(texts: &ArrayRef, counts: &mut HashMap<String, u64>) {
    for (run, text) in texts.as_string::<i32>().iter().flatten().dedup_with_count() {
        *counts.entry_ref(text).or_default() += run as u64;
    }
}

/// By the hash of the key, the values, and the number of the copy.
type Examples = BTreeMap<(u64, String, usize), Example>;

/// The smallest hashes are the same rows on every run, and of every kind.
fn keep_examples(examples: &mut Examples, most: usize, table: &TableRows, changes: &RecordBatch) -> Result<()> {
    let hashes = changes.column(KEY_HASH).as_primitive::<UInt64Type>().values();
    let last = hashes.iter().k_smallest(most).next_back();
    for (row, hash) in hashes.iter().enumerate().filter(|(_, hash)| Some(*hash) <= last).take(64 * most) {
        if examples.len() < most || examples.last_key_value().is_some_and(|((last, ..), _)| hash <= last) {
            let example = Example::of(table, &changes.slice(row, 1))?;
            let copies =
                examples.range((*hash, String::new(), 0)..).take_while(|((other, ..), _)| other == hash).count();
            examples.insert((*hash, format!("{example:?}"), copies), example);
            if examples.len() > most {
                examples.pop_last();
            }
        }
    }
    Ok(())
}

impl Example {
    fn of(table: &TableRows, change: &RecordBatch) -> Result<Self> {
        let sides = [OLD, NEW].map(|column| change.column(column).as_struct());
        let show = |side: usize, path: &FieldPath| -> Result<String> {
            let rows =
                RecordBatch::from(StructArray::new(sides[side].fields().clone(), sides[side].columns().to_vec(), None));
            let values = Operand { path: path.clone(), likeness: Likeness::None }.values(&rows)?;
            let text = crate::output::create_formatter(&values, "NULL")?.value(0).to_string();
            Ok(if values.data_type().is_string() && values.is_valid(0) {
                format!("'{}'", text.replace('\'', "''"))
            } else {
                text
            })
        };
        let changed = change.column(CHANGED_COLUMNS).as_list::<i32>().value(0);
        let changed = changed.as_string::<i32>().iter().flatten().collect_vec();
        let values = |side: usize| -> Result<IndexMap<String, String>> {
            let leaves = FieldPath::leaves(&Schema::new(sides[side].fields().clone()));
            let named = leaves.iter().filter(|_| sides[side].is_valid(0)).map(|(path, _)| {
                let name = path.to_string();
                let renamed = table.renames.iter().find(|(old, _)| side == 0 && *old == name);
                (renamed.map_or(name, |(_, new)| new.clone()), path)
            });
            let is_shown = |name: &String| {
                if changed.is_empty() { !table.key.contains(name) } else { changed.contains(&name.as_str()) }
            };
            named.filter(|(name, _)| is_shown(name)).map(|(name, path)| Ok((name, show(side, path)?))).collect()
        };
        let side = usize::from(sides[1].is_valid(0));
        let key = table
            .key
            .iter()
            .zip(&table.key_operands[side])
            .map(|(name, key)| Ok((name.clone(), show(side, &key.path)?)));
        let change = change.column(CHANGE).as_string::<i32>().value(0).to_owned();
        Ok(Self { change, key: key.collect::<Result<_>>()?, old: values(0)?, new: values(1)? })
    }
}
