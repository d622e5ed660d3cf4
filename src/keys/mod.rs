//! The keys of a lake's tables, and the references between them.
//!
//! Classes, ranges and sketches rule out most candidates, and samples most of the rest.

mod foreign;
mod inclusion;
mod reference;
mod unique;

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::prelude::SessionContext;
use serde::Serialize;

pub(crate) use self::unique::{Key, likely};
use crate::lake::Lake;
use crate::planner::{ColumnRef, Planner, Profile};

/// Keys of more columns than this are rarely meant as such.
pub const DEFAULT_MAX_COLUMNS: usize = 4;

/// Columns that tell all the rows of a table apart.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct UniqueKey {
    /// The table.
    pub table_name: String,
    /// In the table's order.
    pub columns: Vec<String>,
}

/// A column whose values are all in another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Inclusion {
    /// The table of the first column.
    pub child_table: String,
    /// The first column.
    pub child_column: String,
    /// The table of the other.
    pub parent_table: String,
    /// The other.
    pub parent_column: String,
}

/// Columns that likely refer to the key of a table.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ForeignKey {
    /// The table that refers.
    pub child_table: String,
    /// In the order of the parent's columns.
    pub child_columns: Vec<String>,
    /// The table that is referred to.
    pub parent_table: String,
    /// Its key.
    pub parent_columns: Vec<String>,
    /// How sure it is, from 0 to 1.
    pub confidence: f64,
    /// The share of the sampled child rows that have a parent, if any has a value.
    pub inclusion: Option<f64>,
    /// Whether a parent has at most one child.
    #[serde(skip)]
    pub is_one_to_one: bool,
}

/// How the tables of a lake hang together.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Relations {
    /// The likeliest key of each table, but for a few dirty rows. It has no columns if there is none.
    pub primary_keys: Vec<UniqueKey>,
    /// By child table and column.
    pub foreign_keys: Vec<ForeignKey>,
}

/// Every minimal key of up to `max_columns` columns without nulls.
pub async fn unique_keys(ctx: &SessionContext, lake: &str, max_columns: usize) -> Result<Vec<UniqueKey>> {
    let (planner, tables) = profiles(ctx, lake).await?;
    let keys = planner.for_each(tables.clone(), |planner, table| unique::exact(planner, table, max_columns)).await?;
    Ok(tables
        .iter()
        .zip(keys)
        .flat_map(|(table, keys)| keys.into_iter().map(|key| UniqueKey::new(table, &key)))
        .collect())
}

/// Every ordered pair of columns where the first has values, and all of them are in the second.
pub async fn inclusion_dependencies(ctx: &SessionContext, lake: &str) -> Result<Vec<Inclusion>> {
    let (planner, tables) = profiles(ctx, lake).await?;
    let describe = |[child, parent]: [ColumnRef; 2]| Inclusion {
        child_table: child.table.name.clone(),
        child_column: child.name.clone(),
        parent_table: parent.table.name.clone(),
        parent_column: parent.name.clone(),
    };
    Ok(inclusion::find(&planner, &tables).await?.into_iter().map(describe).collect())
}

/// The likely primary and foreign keys.
pub async fn relations(ctx: &SessionContext, lake: &str) -> Result<Relations> {
    let (planner, tables) = profiles(ctx, lake).await?;
    let keys = planner.for_each(tables.clone(), unique::likely).await?;
    let foreign_keys = foreign::find(&planner, &tables, &keys).await?;
    let primary_keys =
        tables.iter().zip(&keys).map(|(table, keys)| UniqueKey::new(table, keys.first().map_or(&[], |key| key)));
    Ok(Relations { primary_keys: primary_keys.collect(), foreign_keys })
}

async fn profiles(ctx: &SessionContext, lake: &str) -> Result<(Planner, Vec<Arc<Profile>>)> {
    let planner = Planner::new(ctx);
    let tables = planner.profile_all(&Lake::resolve(ctx, lake).await?.tables).await?;
    Ok((planner, tables))
}

impl UniqueKey {
    fn new(table: &Profile, columns: &[ColumnRef]) -> Self {
        Self { table_name: table.table.name.clone(), columns: names_of(columns) }
    }
}

fn names_of(columns: &[ColumnRef]) -> Vec<String> {
    columns.iter().map(|column| column.name.clone()).collect()
}
