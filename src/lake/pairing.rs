//! Infers the types of text columns and partition keys for two versions of a lake together.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::common::Result;
use itertools::Itertools;

use super::provider::LakeTable;
use super::read::{Content, Reading};
use super::text::{MISSING_HEADER, OtherColumn, Purpose, Shape, TextTable};
use super::{Lake, Table};

/// Tables are paired by their column names only if at most this many in each version lack a table of the same name.
const MAX_RENAMED_TABLES: usize = 64;

/// Adapts each table of both lakes to its other version.
pub(super) fn reconcile_lakes(mut lakes: [Lake; 2], purpose: Purpose) -> Result<[Lake; 2]> {
    for [old_index, new_index] in pair_tables(&lakes) {
        let (old, new) = (Arc::clone(&lakes[0].tables[old_index]), Arc::clone(&lakes[1].tables[new_index]));
        lakes[0].tables[old_index] = reconcile_table(&old, &new, purpose)?;
        lakes[1].tables[new_index] = reconcile_table(&new, &old, purpose)?;
    }
    Ok(lakes)
}

/// Pairs by name, and the remaining tables if they have most column names in common with only each other.
fn pair_tables([old, new]: &[Lake; 2]) -> Vec<[usize; 2]> {
    if old.is_one_table && new.is_one_table && old.tables.len() == 1 && new.tables.len() == 1 {
        return vec![[0, 0]];
    }
    let mut new_indices: HashMap<_, _> =
        new.tables.iter().enumerate().map(|(index, table)| (&table.name, index)).collect();
    let (mut pairs, mut dropped) = (Vec::new(), Vec::new());
    for (index, table) in old.tables.iter().enumerate() {
        match new_indices.remove(&table.name) {
            Some(new_index) => pairs.push([index, new_index]),
            None => dropped.push(index),
        }
    }
    if dropped.len().max(new_indices.len()) <= MAX_RENAMED_TABLES {
        let candidates = dropped.into_iter().cartesian_product(new_indices.into_values().sorted().collect_vec());
        let candidates = candidates.filter(|&(i, j)| share_columns(&old.tables[i], &new.tables[j])).collect_vec();
        let is_unique =
            |&&(i, j): &&(usize, usize)| candidates.iter().filter(|other| other.0 == i || other.1 == j).count() == 1;
        pairs.extend(candidates.iter().filter(is_unique).map(|&(i, j)| [i, j]));
    }
    pairs
}

fn share_columns(old: &Table, new: &Table) -> bool {
    let [old, new] = [old, new].map(|table| table.provider.schema());
    let names: HashSet<_> = old.fields().iter().map(|field| field.name()).collect();
    2 * new.fields().iter().filter(|field| names.contains(field.name())).count() > names.len().max(new.fields().len())
}

fn reconcile_table(table: &Arc<Table>, other: &Table, purpose: Purpose) -> Result<Arc<Table>> {
    let is_inferred = |own: &&LakeTable| own.text().is_some() || !own.reading().partition_columns.is_empty();
    let Some(own) = table.provider.downcast_ref::<LakeTable>().filter(is_inferred) else {
        return Ok(Arc::clone(table));
    };
    let [own_rows, other_rows] = [table, other].map(|table| table.text()?.first_rows.as_ref());
    if own_rows.zip(other_rows).is_some_and(|(own, other)| own.is_contradicted_by(other)) {
        return Err(own.files[0].error(MISSING_HEADER));
    }

    let other_schema = other.provider.schema();
    let other_partitions = other.partitions().map(|(name, values)| (name, Shape::Scalar(values.clone()))).collect_vec();
    let inferred = other.text().into_iter().flat_map(TextTable::shapes);
    let inferred: HashMap<_, _> = inferred.chain(other_partitions.iter().map(|(name, shape)| (*name, shape))).collect();
    let others = other_schema.fields().iter().map(|field| match inferred.get(field.name()) {
        Some(shape) => (field.name(), OtherColumn::Inferred(shape)),
        None => (field.name(), OtherColumn::Declared(field.data_type())),
    });

    let mut reading = own.reading().clone();
    let mut fields = reading.file_schema().fields().to_vec();
    if let Content::Text(text, _) = &mut reading.content {
        Arc::make_mut(text).reconcile(others.clone(), purpose);
        fields = text.fields().to_vec();
    }
    for ((name, _), values) in table.partitions().zip(&mut reading.partition_columns) {
        if let Some((_, other)) = others.clone().find(|(other_name, _)| *other_name == name) {
            values.reconcile_with(other, purpose);
        }
        fields.push(Arc::new(Field::new(name, values.data_type(), true)));
    }
    let reading = Reading { schema: Arc::new(Schema::new(fields)), ..reading };
    Ok(Arc::new(Table::new(&table.name, Arc::new(LakeTable::new(own.files.clone(), reading)))))
}
