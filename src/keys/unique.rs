//! Finds the combinations of columns that tell a table's rows apart.
//!
//! A sample by one column holds all the rows of each value that it picks. So it shows the duplicates
//! of any combination with that column, which a random sample of a large table would miss.

use std::sync::Arc;

use datafusion::common::Result;
use hashbrown::HashSet;
use itertools::Itertools;
use lakediff_udfs::sketch::Kind;

use crate::error::input_error;
use crate::planner::{Column, ColumnRef, Planner, Profile, Sample, SampleRequest, combine};

pub(crate) type Key = Vec<ColumnRef>;

const SAMPLE_ROWS: usize = 8192;
const MAX_SAMPLES: usize = 8;
/// An estimate of distinct values may be this much too low.
const SLACK: f64 = 1.15;
const MAX_COMBINATIONS: usize = 2_000_000;
/// The share of rows that may repeat a likely key.
const DIRTY: f64 = 0.02;
/// A likely key of several columns lies among so many of the first.
const MAX_LIKELY_COLUMNS: usize = 12;
const MAX_LIKELY_WIDTH: usize = 3;
const MAX_LIKELY_COMPOSITES: usize = 3;
/// Longer text is prose, which is unique without being a key.
const MAX_KEY_BYTES: u64 = 64;

pub(super) async fn exact(planner: Planner, table: Arc<Profile>, max_columns: usize) -> Result<Vec<Key>> {
    let is_full =
        |column: &&ColumnRef| !column.path.is_repeated() && table.rows > 0 && column.sketch.values() == table.rows;
    let columns = table
        .columns
        .iter()
        .filter(is_full)
        .filter(|column| column.distinct > 1.0 || table.rows == 1)
        .cloned()
        .collect_vec();
    let samples = Samples::take(&planner, &table, &columns).await?;
    let (mut keys, mut open) = (Vec::<Key>::new(), vec![Key::new()]);
    for width in 1..=max_columns.min(columns.len()) {
        let combinations = longer(&open, &columns).take(MAX_COMBINATIONS + 1).collect_vec();
        if combinations.len() > MAX_COMBINATIONS {
            let cause =
                format!("has over {MAX_COMBINATIONS} combinations of {width} columns to try; lower max_columns");
            return Err(input_error(&table.table.name, cause));
        }
        let candidates = combinations.iter().filter(|key| could_cover(key, &table) && samples.repeat_at_most(key, 0.0));
        let mut found = candidates.cloned().collect_vec();
        if !samples.has_every_row(&table) {
            found = planner.without_repeats(&found).await?;
        }
        let is_key: HashSet<&Key> = found.iter().collect();
        open = combinations.into_iter().filter(|key| !is_key.contains(key)).collect();
        keys.extend(found.iter().cloned());
    }
    Ok(keys)
}

/// The keys that a designer could have meant, the likeliest first. A few rows may repeat one.
pub(crate) async fn likely(planner: Planner, table: Arc<Profile>) -> Result<Vec<Key>> {
    let is_usable =
        |column: &&ColumnRef| can_be_key(column) && !column.path.is_repeated() && column.null_share() <= DIRTY;
    let (single, others): (Vec<_>, Vec<_>) =
        table.columns.iter().filter(is_usable).cloned().partition(|column| is_nearly_unique(column));
    let mut keys = single.into_iter().map(|column| vec![column]).collect_vec();

    let columns = others.into_iter().filter(|column| column.distinct > 1.0).take(MAX_LIKELY_COLUMNS).collect_vec();
    if columns.len() >= 2 {
        let samples = Samples::take(&planner, &table, &columns).await?;
        let is_key = |key: &Key| could_cover(key, &table) && samples.repeat_at_most(key, DIRTY);
        // The columns of a key stand together at the front, and those further back are unique by accident.
        let combinations = (2..=MAX_LIKELY_WIDTH).flat_map(|width| columns.iter().cloned().combinations(width));
        for key in combinations.filter(is_key).sorted_by_key(|key| (last_position(key), key.len())) {
            let composites = keys.iter().filter(|known| known.len() > 1);
            if composites.clone().count() < MAX_LIKELY_COMPOSITES
                && !composites.clone().any(|known| known.iter().all(|column| key.contains(column)))
            {
                keys.push(key);
            }
        }
        // A key that no row repeats beats one that a few do, as line numbers beat part numbers.
        keys.sort_by_cached_key(|key| (key.len() > 1 && !is_surely_unique(key, &samples), last_position(key)));
    }
    Ok(keys)
}

/// Where there are far more combinations than rows, a sample may be free of repeats by luck.
fn is_surely_unique(key: &Key, samples: &Samples) -> bool {
    let combinations: f64 = key.iter().map(|column| column.distinct).product();
    samples.repeat_at_most(key, 0.0) && combinations <= SAMPLE_ROWS as f64 * key[0].rows as f64
}

pub(super) fn can_be_key(column: &Column) -> bool {
    matches!(column.kind, Some(Kind::Whole | Kind::Text | Kind::Time))
        && column.sketch.lengths().is_none_or(|[_, most]| most <= MAX_KEY_BYTES)
}

fn is_nearly_unique(column: &Column) -> bool {
    let counts = column.sketch.sample();
    let rows: u64 = counts.iter().map(|&(_, rows)| rows).sum();
    column.fan_out() <= SLACK && counts.len() as f64 >= (1.0 - DIRTY) * rows as f64
}

fn last_position(key: &Key) -> Option<usize> {
    key.last().map(|column| column.position)
}

fn could_cover(key: &Key, table: &Profile) -> bool {
    key.iter().map(|column| column.distinct * SLACK).product::<f64>() >= table.rows as f64
}

/// The combinations of one more column, none of whose shorter ones is a key.
fn longer<'a>(open: &'a [Key], columns: &'a [ColumnRef]) -> impl Iterator<Item = Key> + 'a {
    let is_open: HashSet<&Key> = open.iter().collect();
    let extended = open.iter().flat_map(move |key| {
        let later = columns.iter().filter(|column| Some(column.position) > last_position(key));
        later.map(|column| key.iter().chain([column]).cloned().collect_vec())
    });
    extended.filter(move |key| (0..key.len()).all(|gap| is_open.contains(&[&key[..gap], &key[gap + 1..]].concat())))
}

/// Each with the column that it was taken by, unless it is the whole table.
struct Samples(Vec<(Option<ColumnRef>, Sample)>);

impl Samples {
    async fn take(planner: &Planner, table: &Profile, columns: &[ColumnRef]) -> Result<Self> {
        let repeating = columns
            .iter()
            .filter(|column| column.fan_out() < (SAMPLE_ROWS / 4) as f64 && table.rows > SAMPLE_ROWS as u64);
        let by = repeating.sorted_by(|a, b| b.distinct.total_cmp(&a.distinct)).take(MAX_SAMPLES).cloned().map(Some);
        let by = by.chain([None]).filter(|_| !columns.is_empty()).collect_vec();
        // A sample holds equal rows once, so it needs every column to tell that two rows repeat a key.
        let request = |column: &Option<ColumnRef>| {
            SampleRequest::new(column.iter().map(|column| column.path.clone()).collect(), table.paths(), SAMPLE_ROWS)
        };
        let samples = planner.sample(&table.table, &by.iter().map(request).collect_vec()).await?;
        Ok(Self(by.into_iter().zip(samples).collect()))
    }

    fn has_every_row(&self, table: &Profile) -> bool {
        self.0.iter().any(|(by, sample)| by.is_none() && sample.len() as u64 == table.rows)
    }

    fn repeat_at_most(&self, key: &[ColumnRef], share: f64) -> bool {
        let mut telling = self.0.iter().filter(|(by, _)| by.as_ref().is_none_or(|column| key.contains(column)));
        telling.all(|(_, sample)| {
            let (mut seen, cells) = (HashSet::new(), key.iter().map(|column| sample.cells(column)).collect_vec());
            let hashes =
                (0..sample.len()).map(|row| cells.iter().fold(0, |hash, cells| combine(hash, cells[row].hash)));
            hashes.filter(|&hash| !seen.insert(hash)).nth((share * sample.len() as f64) as usize).is_none()
        })
    }
}
