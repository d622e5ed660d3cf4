//! Pairs the strings of two columns one to one, nearest first.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, StringArray, StructArray};
use datafusion::arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{Result, ScalarValue, exec_err};
use itertools::Itertools;

use super::NearIndex;
use super::near_index::Query;
use crate::parallel::map_range;

fn pair_fields() -> Fields {
    let fields = [("left", DataType::Utf8), ("right", DataType::Utf8), ("distance", DataType::Int64)];
    fields.into_iter().map(|(name, data_type)| Field::new(name, data_type, true)).collect()
}

pub(super) fn result_type() -> DataType {
    DataType::new_list(DataType::Struct(pair_fields()), true)
}

/// A string that has no partner yet, and its frequency rank.
type Single<'a> = (usize, &'a str);

/// Each side's strings come in order of rank.
pub(super) fn pairs(sides: [Vec<&str>; 2], max_distance: usize) -> Result<ScalarValue> {
    let longest = sides.iter().flatten().map(|string| string.len()).max().unwrap_or(0);
    let mut singles = sides.map(|strings| strings.into_iter().enumerate().collect_vec());
    let mut pairs = Vec::new();
    for distance in 0..=max_distance.min(longest) {
        if singles.iter().all(|side| !side.is_empty()) {
            pairs.extend(pair_off(&mut singles, distance).into_iter().map(|pair| (pair, distance as i64)));
        }
    }
    if pairs.iter().map(|([left, right], _)| left.len().max(right.len())).sum::<usize>() > i32::MAX as usize {
        return exec_err!("pattern_join: the pairs hold more than 2 GiB of text");
    }
    let side =
        |side: usize| Arc::new(StringArray::from_iter_values(pairs.iter().map(|(pair, _)| pair[side]))) as ArrayRef;
    let distances = Arc::new(Int64Array::from_iter_values(pairs.iter().map(|&(_, distance)| distance)));
    let pairs = StructArray::try_new(pair_fields(), vec![side(0), side(1), distances], None)?;
    Ok(SingleRowListArrayBuilder::new(Arc::new(pairs)).build_list_scalar())
}

/// Takes out the pairs within `distance`, those of the closest ranks first.
///
/// Each left string bids for its best partner only, and bids again if that is taken. Listing all
/// pairs could take the square of the memory.
fn pair_off<'a>([lefts, rights]: &mut [Vec<Single<'a>>; 2], distance: usize) -> Vec<[&'a str; 2]> {
    let index = NearIndex::new(rights.iter().map(|&(_, string)| string).collect(), distance);
    let bid = |left: usize, free: &[bool]| {
        let (rank, string) = lefts[left];
        let pivot = rights.partition_point(|&(other, _)| other < rank);
        let (gap, right) =
            index.cheapest_near(&Query::new(string), pivot, |right| rights[right].0.abs_diff(rank), free)?;
        Some(Reverse((gap, left, right)))
    };
    let mut free = [lefts.len(), rights.len()].map(|len| vec![true; len]);
    let mut bids: BinaryHeap<_> = map_range(lefts.len(), |left| bid(left, &free[1])).into_iter().flatten().collect();
    let mut pairs = Vec::new();
    while let Some(Reverse((_, left, right))) = bids.pop().filter(|_| pairs.len() < rights.len()) {
        if free[1][right] {
            (free[0][left], free[1][right]) = (false, false);
            pairs.push([lefts[left].1, rights[right].1]);
        } else {
            bids.extend(bid(left, &free[1]));
        }
    }
    for (singles, free) in [lefts, rights].into_iter().zip(free) {
        *singles = singles.iter().zip(free).filter_map(|(&single, is_free)| is_free.then_some(single)).collect();
    }
    pairs
}
