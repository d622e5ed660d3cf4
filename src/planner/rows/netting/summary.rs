//! The properties of a whole change log that single events depend on.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BinaryArray, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Int64Type};
use datafusion::common::Result;
use datafusion::logical_expr::LogicalPlan;
use futures::TryStreamExt;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::before_image::has_any_non_filler;
use super::events::EventKind;
use super::layout::{EventBatch, LogLayout, Producer};
use super::unavailable::list_unavailable_columns;
use crate::planner::Planner;
use crate::planner::buckets::{AnyKernel, Kernel};
use crate::planner::rows::word_columns;
use crate::wire;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct LogSummary {
    pub has_before_images: bool,
    /// Whether a before-image has a value that cannot be a filler.
    pub has_full_before_images: bool,
    pub has_updates_without_before_image: bool,
    /// The [encoded position](LogLayout::encode_positions) of the last truncate.
    pub truncate_position: Option<Vec<u8>>,
    /// The columns of the table that have a placeholder for an unavailable value.
    pub unavailable_columns: BTreeSet<String>,
    source_tables: BTreeSet<String>,
    last_snapshot_time: Option<i64>,
    first_change_time: Option<i64>,
}

impl LogSummary {
    fn from_events(layout: &LogLayout, events: &EventBatch) -> Result<Self> {
        let EventBatch { kinds, records, rows } = events;
        let find_events = |kind: EventKind| kinds.iter().positions(move |&other| other == kind);
        let mut summary = Self {
            has_before_images: kinds.contains(&EventKind::Before),
            has_updates_without_before_image: kinds.contains(&EventKind::Update),
            unavailable_columns: list_unavailable_columns(layout, rows)?.into_iter().collect(),
            ..Self::default()
        };
        if summary.has_before_images && layout.producer == Producer::Debezium {
            let has_values = has_any_non_filler(&layout.values, rows)?;
            summary.has_full_before_images = find_events(EventKind::Before).any(|index| has_values.value(index));
        }
        if kinds.contains(&EventKind::Truncate) {
            let positions = layout.encode_positions(&layout.extract_order(events)?)?;
            let last_position = find_events(EventKind::Truncate).map(|index| positions.row(index)).max();
            summary.truncate_position = last_position.map(|position| position.data().to_vec());
        }
        if let Some(column) = &layout.source_table {
            let names = cast(&column.values(records)?, &DataType::Utf8View)?;
            summary.source_tables = names.as_string_view().iter().flatten().dedup().map(str::to_owned).collect();
        }
        if let Some(column) = &layout.emit_time {
            let times = cast(&column.values(records)?, &DataType::Int64)?;
            let times = times.as_primitive::<Int64Type>().iter().zip(kinds);
            let (snapshots, changes): (Vec<_>, Vec<_>) = times.partition(|(_, kind)| **kind == EventKind::Snapshot);
            summary.last_snapshot_time = snapshots.iter().map(|(time, _)| time.unwrap_or(i64::MAX)).max();
            summary.first_change_time = changes.iter().map(|(time, _)| time.unwrap_or(i64::MIN)).min();
        }
        Ok(summary)
    }

    fn merge(&mut self, other: Self) {
        self.has_before_images |= other.has_before_images;
        self.has_full_before_images |= other.has_full_before_images;
        self.has_updates_without_before_image |= other.has_updates_without_before_image;
        self.truncate_position = self.truncate_position.take().max(other.truncate_position);
        self.unavailable_columns.extend(other.unavailable_columns);
        self.source_tables.extend(other.source_tables);
        self.last_snapshot_time = self.last_snapshot_time.max(other.last_snapshot_time);
        self.first_change_time = self.first_change_time.into_iter().chain(other.first_change_time).min();
    }

    /// Whether all snapshot rows were emitted before the first change. They then precede it whatever their position: a
    /// transaction that was open during the snapshot has lower positions than the snapshot, which does not include it.
    pub fn starts_with_snapshot(&self) -> bool {
        self.last_snapshot_time.zip(self.first_change_time).is_some_and(|(snapshot, change)| snapshot < change)
    }
}

/// The kernel that emits an encoded [`LogSummary`] for each batch of a log.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct LogSummarizer(LogLayout);

impl Kernel for LogSummarizer {
    fn key(&self, _input: usize, records: &RecordBatch) -> Result<RecordBatch> {
        let mut summary = LogSummary::default();
        for events in self.0.split_events(records)? {
            summary.merge(LogSummary::from_events(&self.0, &events)?);
        }
        let encoded: ArrayRef = Arc::new(BinaryArray::from_iter_values([wire::encode(&summary)?]));
        word_columns(vec![vec![0]], &vec![Field::new("", DataType::Binary, true)].into(), vec![encoded])
    }

    fn reduce(&self, sides: &[RecordBatch]) -> Result<RecordBatch> {
        Ok(sides[0].project(&[1])?)
    }
}

impl Planner {
    pub(super) async fn summarize_log(&self, layout: &LogLayout, log: &LogicalPlan) -> Result<LogSummary> {
        let kernel = AnyKernel::LogSummarizer(LogSummarizer(layout.clone()));
        let mut batches = self.bucketed(kernel, vec![vec![log.clone()]], None).await?;
        let mut summary = LogSummary::default();
        while let Some(batch) = batches.try_next().await? {
            for encoded in batch.column(0).as_binary::<i32>().iter().flatten() {
                summary.merge(wire::decode(encoded)?);
            }
        }
        if summary.truncate_position.is_some() && summary.source_tables.len() > 1 {
            return Err(layout.error(format!(
                "has a truncate and the records of several tables ({}); filter it by source.table",
                summary.source_tables.iter().take(5).join(", ")
            )));
        }
        Ok(summary)
    }
}
