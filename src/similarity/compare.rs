//! Compares two columns exactly.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{Result, plan_err};
use datafusion::prelude::SessionContext;
use futures::future::join;
use itertools::Itertools;
use lakediff_udfs::sketch::Kind;
use lakediff_udfs::value::Family;
use lakediff_udfs::{edit_similarity_udaf, jaccard_udaf, ks_statistic_udaf, ngram_jaccard_udaf};

use super::{Measure, Score};
use crate::error::is_out_of_memory;
use crate::lake::{FieldPath, Table};
use crate::names;
use crate::planner::{Column, ColumnRef, Planner, Values};

const NANOS_PER_DAY: f64 = 86_400e9;

/// One score for each measure that suits two columns, each given as its table and its name or path.
///
/// A table is one that `ctx` knows, or else a path or URL. Work that exceeds the session's memory
/// limit spills to disk.
pub async fn compare_columns(ctx: &SessionContext, a: (&str, &str), b: (&str, &str)) -> Result<Vec<Score>> {
    let planner = Planner::new(ctx).with_full_sketches();
    let (a, b) = join(column(ctx, &planner, a), column(ctx, &planner, b)).await;
    let (a, b) = (a?, b?);
    let mut scores = Vec::new();
    for &measure in Measure::suiting(&a, &b) {
        scores.extend(score(&planner, measure, &a, &b).await?);
    }
    Ok(scores)
}

async fn column(ctx: &SessionContext, planner: &Planner, (table, name): (&str, &str)) -> Result<ColumnRef> {
    let table = Table::resolve(ctx, table).await?;
    let leaves = FieldPath::leaves(&table.provider.schema());
    let shown = leaves.iter().map(|(path, _)| path.to_string()).collect_vec();
    let spellings =
        [shown.iter().map(String::as_str).collect_vec(), shown.iter().map(|own| own.trim_end_matches("[]")).collect()];
    let Some(index) = spellings.iter().find_map(|known| names::find(name, known.iter()).into_iter().exactly_one().ok())
    else {
        return plan_err!("{} has {}", table.name, names::no_column(name, shown.iter()));
    };
    let (profile, _) = planner.profile_leaves(&table, vec![leaves[index].clone()], &[]).await?;
    Ok(Arc::clone(&profile.columns[0]))
}

async fn score(planner: &Planner, measure: Measure, a: &Column, b: &Column) -> Result<Option<Score>> {
    let (function, read_as): (_, fn(&Column) -> Option<DataType>) = match measure {
        Measure::KlDivergence | Measure::RankKlDivergence => return Ok(measure.score_divergence(a, b)),
        Measure::Jaccard => (jaccard_udaf(), |_| None),
        Measure::KsStatistic => (ks_statistic_udaf(), ordered_type),
        Measure::NgramJaccard => (ngram_jaccard_udaf(), text_type),
        Measure::EditSimilarity => (edit_similarity_udaf(), text_type),
    };
    let sides = [Values::of(a, read_as(a))?, Values::of(b, read_as(b))?];
    if measure == Measure::KsStatistic && !sides.iter().map(|side| Family::of(side.data_type())).all_equal() {
        return Ok(None);
    }
    let value = match planner.in_memory(&function, &sides).await {
        Err(error) if is_out_of_memory(&error) => {
            log::info!("spilling to disk");
            match measure {
                Measure::KsStatistic => planner.spilled_ks_statistic(&sides).await?,
                Measure::EditSimilarity => planner.spilled_edit_similarity(&sides).await?,
                Measure::NgramJaccard => planner.spilled_jaccard(&[sides[0].grams()?, sides[1].grams()?]).await?,
                _ => planner.spilled_jaccard(&sides).await?,
            }
        }
        value => value?,
    };
    Ok(value.map(|value| measure.score(value)))
}

/// The type of the numbers or times that a column stores as text.
fn ordered_type(column: &Column) -> Option<DataType> {
    let range = column.sketch.range().unwrap_or_default();
    let fits_64_bits = range.iter().all(|end| end.abs() < i64::MAX as f64);
    column.data_type.is_string().then_some(match column.kind? {
        Kind::Time if range.iter().all(|end| (0.0..NANOS_PER_DAY).contains(end)) => {
            DataType::Time64(TimeUnit::Nanosecond)
        }
        Kind::Time => {
            DataType::Timestamp(if fits_64_bits { TimeUnit::Nanosecond } else { TimeUnit::Microsecond }, None)
        }
        _ => DataType::Float64,
    })
}

/// Lengths of time have no plain spelling, which the measures would use for other values.
fn text_type(column: &Column) -> Option<DataType> {
    (column.kind == Some(Kind::Span)).then_some(DataType::Utf8View)
}
