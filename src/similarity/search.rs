//! Finds the similar columns of a lake from their sketches, with no query for each pair.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::{Result, plan_err};
use datafusion::prelude::SessionContext;
use itertools::Itertools;
use lakediff_udfs::parts::DEFAULT_DISTANCE;
use lakediff_udfs::sketch::{DomainClass, Sketch};
use serde::Serialize;

use super::{Measure, Score};
use crate::lake::Lake;
use crate::planner::{Column, ColumnRef, Planner, Probe, Profile, Values};

/// The least similarity of two columns that count as similar, unless the caller says otherwise.
pub const DEFAULT_THRESHOLD: f64 = 0.8;
/// Six times the greatest standard error of the Jaccard index of two coarse sketches.
const COARSE_ERROR: f64 = 0.3;
/// About so many of a text column's values are looked for in the others.
const PROBED_VALUES: f64 = 1024.0;

/// Two columns of different tables, and the measure by which they are most alike.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SimilarColumns {
    /// The table whose name comes first.
    pub table_a: String,
    /// Its column or nested path.
    pub column_a: String,
    /// The other table.
    pub table_b: String,
    /// Its column or nested path.
    pub column_b: String,
    /// It is exact for small columns, and an estimate for large ones.
    #[serde(flatten)]
    pub score: Score,
}

/// What is known of a column. A coarse sketch rules most pairs out at a fraction of the cost.
struct Subject {
    column: ColumnRef,
    coarse: Sketch,
    /// The coarse and the full sketch of its n-grams.
    grams: Option<[Sketch; 2]>,
    /// The share of its values that have a partner in each of the other text columns.
    partnered: HashMap<ColumnRef, f64>,
}

/// The pairs whose similarity reaches `threshold`, the most similar first.
pub async fn similar_columns(ctx: &SessionContext, lake: &str, threshold: f64) -> Result<Vec<SimilarColumns>> {
    if !(0.0..=1.0).contains(&threshold) {
        return plan_err!("similar_columns: threshold must be from 0 to 1, but is {threshold}");
    }
    let planner = Planner::new(ctx).with_full_sketches();
    let profiles = planner.profile_all(&Lake::resolve(ctx, lake).await?.tables).await?;
    let mut grams = gram_sketches(&planner, &profiles, threshold).await?;
    let mut partnered = partnered_shares(&planner, &profiles).await?;
    let mut subject = |column: &ColumnRef| Subject {
        column: Arc::clone(column),
        coarse: column.sketch.coarse(),
        grams: grams.remove(column).map(|full| [full.coarse(), full]),
        partnered: partnered.remove(column).unwrap_or_default(),
    };
    let tables: Arc<[Vec<Subject>]> =
        profiles.iter().map(|table| table.columns.iter().map(&mut subject).collect()).collect();

    log::info!("comparing the columns");
    let with_later_tables = |_, first: usize| {
        let tables = Arc::clone(&tables);
        async move {
            let pairs = tables[first].iter().cartesian_product(tables[first + 1..].iter().flatten());
            Ok(pairs.filter_map(|(a, b)| similar(a, b, threshold)).collect_vec())
        }
    };
    let mut pairs = planner.for_each((0..tables.len()).collect(), with_later_tables).await?.concat();
    pairs.sort_by(|a, b| b.score.similarity.total_cmp(&a.score.similarity));
    Ok(pairs)
}

fn similar(a: &Subject, b: &Subject, threshold: f64) -> Option<SimilarColumns> {
    let scores =
        Measure::suiting(&a.column, &b.column).iter().filter_map(|&measure| estimate(measure, a, b, threshold));
    let score =
        scores.filter(|score| score.similarity >= threshold).min_by(|a, b| b.similarity.total_cmp(&a.similarity))?;
    let [(table_a, column_a), (table_b, column_b)] =
        [a, b].map(|side| (side.column.table.name.clone(), side.column.name.clone()));
    Some(SimilarColumns { table_a, column_a, table_b, column_b, score })
}

/// It may be `None` where the similarity is below the threshold.
fn estimate(measure: Measure, a: &Subject, b: &Subject, threshold: f64) -> Option<Score> {
    let jaccard = |[coarse_a, full_a]: [&Sketch; 2], [coarse_b, full_b]: [&Sketch; 2]| {
        (coarse_a.overlap(coarse_b).jaccard() + COARSE_ERROR >= threshold).then(|| full_a.overlap(full_b).jaccard())
    };
    let (x, y) = (&a.column, &b.column);
    let value = match measure {
        Measure::KlDivergence | Measure::RankKlDivergence => return measure.score_divergence(x, y),
        Measure::Jaccard => jaccard([&a.coarse, &x.sketch], [&b.coarse, &y.sketch])?,
        Measure::NgramJaccard => jaccard(a.grams.as_ref()?.each_ref(), b.grams.as_ref()?.each_ref())?,
        Measure::KsStatistic if 1.0 - a.coarse.ks_statistic(&b.coarse)? < threshold => return None,
        Measure::KsStatistic => x.sketch.ks_statistic(&y.sketch)?,
        Measure::EditSimilarity => {
            let partnered = |own: &Subject, other| own.column.distinct * own.partnered.get(other).unwrap_or(&0.0);
            (partnered(a, y) + partnered(b, x)) / (x.distinct + y.distinct)
        }
    };
    Some(measure.score(value))
}

fn is_text(column: &Column) -> bool {
    column.class == DomainClass::Text && !column.data_type.is_binary()
}

/// Sketches the n-grams of the text columns, and then of the others that one of them could resemble.
async fn gram_sketches(
    planner: &Planner,
    tables: &[Arc<Profile>],
    threshold: f64,
) -> Result<HashMap<ColumnRef, Sketch>> {
    let sketch = async |is_wanted: &(dyn Fn(&Column) -> bool + Sync)| {
        let wanted =
            tables.iter().map(|table| table.columns.iter().filter(|column| is_wanted(column)).cloned().collect_vec());
        let work = |planner: Planner, columns: Vec<ColumnRef>| async move { planner.gram_sketches(columns).await };
        planner.for_each(wanted.collect(), work).await.map(|sketches| sketches.concat())
    };
    let mut sketches = sketch(&is_text).await?;
    let digits = digit_grams();
    let could_be_numbers = |grams: &Sketch| {
        let overlap = grams.overlap(&digits);
        overlap.shared as f64 >= threshold * overlap.left as f64
    };
    let (has_text, has_numeric_text) =
        (!sketches.is_empty(), sketches.iter().any(|(_, grams)| could_be_numbers(grams)));
    let is_compared = |column: &Column| match column.class {
        DomainClass::None | DomainClass::Metric | DomainClass::Text => false,
        _ if column.data_type.is_numeric() || column.data_type.is_temporal() => has_numeric_text,
        _ => has_text,
    };
    sketches.extend(sketch(&is_compared).await?);
    Ok(sketches.into_iter().collect())
}

/// All the n-grams that a number or a time can have. A `t` stands between a date and a time.
fn digit_grams() -> Sketch {
    let grams = (1..=3).flat_map(|length| std::iter::repeat_n("0123456789t".bytes(), length).multi_cartesian_product());
    Sketch::of_texts(grams)
}

/// Samples the values of each text column, and looks for all the samples in one pass over each.
async fn partnered_shares(
    planner: &Planner,
    tables: &[Arc<Profile>],
) -> Result<HashMap<ColumnRef, HashMap<ColumnRef, f64>>> {
    let texts = tables.iter().flat_map(|table| &table.columns).filter(|column| is_text(column)).collect_vec();
    let has_rival = |column: &&ColumnRef| texts.iter().any(|other| !other.is_in_table_of(column));
    let columns = texts.iter().copied().filter(has_rival).cloned().collect_vec();
    let sample = |planner: Planner, column: ColumnRef| async move {
        planner.distinct_texts(&Values::of(&column, None)?, PROBED_VALUES / column.distinct).await
    };
    let samples = planner.for_each(columns.clone(), sample).await?;
    let owners =
        samples.iter().enumerate().flat_map(|(owner, sample)| std::iter::repeat_n(owner, sample.len())).collect_vec();

    let probe = Probe::new(samples.concat(), DEFAULT_DISTANCE);
    let search = |planner: Planner, column: ColumnRef| {
        let probe = probe.clone();
        async move { planner.probe(&probe, &Values::of(&column, None)?).await }
    };
    let mut shares = HashMap::<_, HashMap<_, _>>::new();
    for (searched, found) in columns.iter().zip(planner.for_each(columns.clone(), search).await?) {
        for (owner, count) in found.into_iter().counts_by(|number| owners[number]) {
            let share = count as f64 / samples[owner].len() as f64;
            shares.entry(Arc::clone(&columns[owner])).or_default().insert(Arc::clone(searched), share);
        }
    }
    Ok(shares)
}
