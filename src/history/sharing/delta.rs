//! Writes the cells in which some rows differ from a stored segment.

use bytes::Bytes;
use datafusion::arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch, UInt32Array, make_comparator};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::kernels::cmp::distinct;
use datafusion::arrow::compute::{SortOptions, filter, take};
use datafusion::common::Result;
use itertools::Itertools;

use super::align::{Alignment, Old};
use super::marks::marks;
use crate::lake::archive::{Id, Layer, Patch, Segment, write_base, write_patches};

/// A segment may have up to twice so many layers. Its marks decide, so that not all segments merge theirs at once.
const FEW_LAYERS: usize = 8;
/// If more of the cells than this would be written, all of them are, and reading needs no patches.
const MAX_PATCHED: f64 = 0.7;
/// Likewise if there are so many slots for each row that is left.
const MAX_SLOTS: usize = 4;

/// A segment, and the one file that it needs and the store may not have.
pub(super) struct Draft {
    pub segment: Segment,
    pub file: Option<Bytes>,
}

impl Draft {
    pub fn new(rows: &RecordBatch, alignment: Option<Alignment>) -> Result<Self> {
        if let Some(patched) = alignment.map(|alignment| Self::patched(rows, &alignment)).transpose()?.flatten() {
            return Ok(patched);
        }
        let file = (rows.num_columns() > 0).then(|| write_base(rows)).transpose()?;
        let layers = file.iter().map(|file| layer(file, true, false, None)).collect();
        Self::of(rows, rows.num_rows(), layers, file)
    }

    fn of(rows: &RecordBatch, slots: usize, layers: Vec<Layer>, file: Option<Bytes>) -> Result<Self> {
        let marks = marks(rows.columns())?;
        Ok(Self { segment: Segment { rows: rows.num_rows(), slots, columns: rows.num_columns(), layers, marks }, file })
    }

    /// `None` if patches would not pay.
    fn patched(rows: &RecordBatch, Alignment { old, columns, partners, .. }: &Alignment) -> Result<Option<Self>> {
        let (length, Old { segment, decoded, .. }) = (rows.num_rows(), old);
        let partners = &partners[..length];
        let is_in_place =
            length == segment.rows && partners.iter().zip(0..).all(|(partner, row)| *partner == Some(row));
        let (mut slots, old_slot) =
            (segment.slots, |row: u32| decoded.order.as_ref().map_or(row, |order| order[row as usize]));
        let mut fresh = || {
            slots += 1;
            slots as u32 - 1
        };
        let order = partners.iter().map(|partner| partner.map_or_else(&mut fresh, old_slot)).collect_vec();

        let picks = (!is_in_place).then(|| UInt32Array::from(partners.to_vec()));
        let compare = |(new, partner): (&ArrayRef, &Option<usize>)| match partner {
            Some(partner) => differences(&decoded.columns[*partner], picks.as_ref(), new),
            None => Ok(BooleanBuffer::new_set(length)),
        };
        let mut changes: Vec<_> = rows.columns().iter().zip(columns).map(compare).try_collect()?;
        let adds_layer = !is_in_place || changes.iter().any(|changed| changed.count_set_bits() > 0);
        if !adds_layer && columns.iter().copied().eq((0..segment.columns).map(Some)) {
            return Ok(Some(Self { segment: segment.clone(), file: None }));
        }
        let kept = if adds_layer { layers_to_keep(segment) } else { segment.layers.len() };
        for (changed, partner) in changes.iter_mut().zip(columns) {
            if let Some(origins) =
                partner.map(|partner| &decoded.origins[partner]).filter(|_| kept < segment.layers.len())
            {
                let is_merged = |then: u32| usize::from(*origins.get(then as usize).unwrap_or(&origins[0])) >= kept;
                *changed |= &BooleanBuffer::collect_bool(length, |row| partners[row].is_some_and(is_merged));
            }
            if 4 * changed.count_set_bits() > 3 * length {
                *changed = BooleanBuffer::new_set(length);
            }
        }
        let sizes = rows.columns().iter().map(|column| super::bytes_of(column) as f64).collect_vec();
        let patched: f64 =
            changes.iter().zip(&sizes).map(|(changed, size)| changed.count_set_bits() as f64 * size).sum();
        let is_all_new = |column: usize| changes[column].count_set_bits() == length;
        let has_old_columns_only = (0..changes.len()).all(|column| columns[column].is_some());
        if (has_old_columns_only && patched > MAX_PATCHED * length as f64 * sizes.iter().sum::<f64>())
            || slots > MAX_SLOTS * length
        {
            return Ok(None);
        }

        let keeps_order = is_in_place && !segment.layers[kept..].iter().any(|layer| layer.has_order);
        let mut layers = segment.layers[..kept].to_vec();
        for layer in &mut layers {
            let own = (0..columns.len()).map(|column| layer.column(columns[column].filter(|_| !is_all_new(column))?));
            layer.columns = Some(own.collect_vec()).filter(|own| !own.iter().copied().eq((0..own.len()).map(Some)));
            layer.has_order &= keeps_order;
        }
        layers.retain(|layer| layer.has_order || (0..columns.len()).any(|column| layer.column(column).is_some()));
        if !adds_layer {
            return Self::of(rows, slots, layers, None).map(Some);
        }
        let (mut patches, mut numbers) = (Vec::new(), Vec::new());
        for (column, changed) in rows.columns().iter().zip(changes) {
            let count = changed.count_set_bits();
            numbers.push((count > 0).then_some(patches.len()));
            if count > 0 {
                let slots = changed.set_indices().filter(|_| count < length).map(|row| order[row]).collect();
                patches.push(Patch { slots, values: filter(column, &BooleanArray::new(changed, None))? });
            }
        }
        let has_order = !keeps_order && !order.iter().copied().eq(0..length as u32);
        let needs_order = has_order || patches.iter().any(|patch| patch.slots.is_empty());
        let file = write_patches(if needs_order { &order } else { &[] }, patches)?;
        layers.push(layer(&file, false, has_order, Some(numbers)));
        Self::of(rows, slots, layers, Some(file)).map(Some)
    }
}

fn layer(file: &Bytes, is_base: bool, has_order: bool, columns: Option<Vec<Option<usize>>>) -> Layer {
    Layer { object: Id::of(file), bytes: file.len() as u64, is_base, has_order, columns }
}

/// The rows that have no partner, or another value. Floats are compared by their bits.
fn differences(old: &ArrayRef, picks: Option<&UInt32Array>, new: &ArrayRef) -> Result<BooleanBuffer> {
    let old = picks.map_or(Ok(old.clone()), |picks| take(old, picks, None))?;
    let changed = if new.data_type().is_nested() {
        let compare = make_comparator(&old, new, SortOptions::default())?;
        BooleanBuffer::collect_bool(new.len(), |row| compare(row, row).is_ne())
    } else {
        distinct(&old, new)?.into_parts().0
    };
    Ok(picks.and_then(Array::nulls).map_or(changed.clone(), |paired| &changed | &!paired.inner()))
}

/// When there are too many, the newest layers are merged, as far back as they outweigh those before them.
fn layers_to_keep(Segment { layers, marks, .. }: &Segment) -> usize {
    let most = FEW_LAYERS + marks.first().map_or(0, |&mark| mark as usize % FEW_LAYERS);
    let is_outweighed =
        |&first: &usize| 2 * layers[first].bytes <= layers[first + 1..].iter().map(|layer| layer.bytes).sum();
    if layers.len() < most { layers.len() } else { (1..layers.len()).find(is_outweighed).unwrap_or(most).min(most - 2) }
}
