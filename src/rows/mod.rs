//! Which rows changed between two versions of a table, and the net effect of a change log.
//!
//! ```
//! use lakediff::rows::RowRequest;
//! # #[tokio::main]
//! # async fn main() -> datafusion::error::Result<()> {
//! # let ctx = datafusion::prelude::SessionContext::new();
//!
//! let request = RowRequest::new("testdata/demo/old/cafes.csv", "testdata/demo/new/cafes.csv");
//! let cafes = request.open(&ctx).await?.align().await?.remove(0);
//! assert_eq!(cafes.key, ["id"]);
//! assert_eq!(cafes.renames, [("name".to_owned(), "trading_as".to_owned())]);
//! let changes: Vec<_> = futures::TryStreamExt::try_collect(cafes.changes().await?).await?;
//! assert!(changes.iter().all(|rows| rows.column_by_name("change").is_some()));
//! # Ok(())
//! # }
//! ```

mod align;
mod columns;
mod log;
mod table;
mod tally;

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::prelude::SessionContext;
use futures::{StreamExt, TryStreamExt, stream};

pub use self::columns::split_list;
pub use self::log::{LogRequest, NetChanges};
#[cfg(feature = "cli")]
pub(crate) use self::table::for_lake;
pub use self::table::{TableRows, lake_schema};
pub use self::tally::{Example, Tally};
use crate::lake::Batches;
use crate::lake::{FieldPath, Lake, Omission, Purpose, Selection};

/// What to compare, and how. In a lake, a column may be named as `table.column`.
#[derive(Clone, Debug, Default)]
pub struct RowRequest {
    /// A table or a lake, as for [`schema_diff`](crate::schema_diff).
    pub old: String,
    /// Likewise.
    pub new: String,
    /// Patterns such as `sales_*`. If there are any, other tables are not read.
    pub tables: Vec<String>,
    /// The columns that tell rows apart. If `None` they are inferred, and if empty the rows are compared as bags.
    pub key: Option<Vec<String>>,
    /// Columns that are not compared.
    pub ignore: Vec<String>,
    /// Such as `price=0.01` and `price=1%`, or either without a name for all numbers.
    pub tolerances: Vec<String>,
    /// A SQL predicate that picks the rows of both versions.
    pub filter: Option<String>,
    /// The most changes to give for each table.
    pub limit: Option<usize>,
    /// Undo a change of unit or coding before comparing.
    pub follow_recodes: bool,
}

/// Two versions whose schemas have been read.
#[derive(Clone)]
pub struct RowDiff {
    ctx: SessionContext,
    request: RowRequest,
    lakes: [Lake; 2],
}

impl RowRequest {
    /// An exact comparison, by a key that is inferred.
    pub fn new(old: impl Into<String>, new: impl Into<String>) -> Self {
        Self { old: old.into(), new: new.into(), ..Self::default() }
    }

    /// Reads the schemas.
    pub async fn open(&self, ctx: &SessionContext) -> Result<RowDiff> {
        let selection = Selection::new(&self.tables)?;
        let lakes = Lake::resolve_both(ctx, [&self.old, &self.new], &selection, Purpose::RowDiff).await?;
        Ok(RowDiff { ctx: ctx.clone(), request: self.clone(), lakes })
    }
}

impl RowDiff {
    /// Whether two tables are compared, and not two lakes.
    pub fn is_one_table(&self) -> bool {
        self.lakes.iter().all(|lake| lake.is_one_table)
    }

    /// Returns the files, rows and tables that may hold data and are not compared.
    pub fn list_omissions(&self) -> Vec<Omission> {
        Omission::merge_versions(self.lakes.each_ref().map(Lake::list_omissions))
    }

    /// Returns whether only one version of `table` has some column that the request does not ignore.
    pub fn has_uncompared_columns(&self, table: &TableRows) -> bool {
        let table_names = [&table.old_name, &table.new_name].into_iter().flatten();
        let ignored = self.request.ignore.iter().flat_map(|name| {
            let unqualified = table_names.clone().filter_map(|table| name.strip_prefix(table)?.strip_prefix('.'));
            unqualified.chain([name.as_str()])
        });
        let unpaired: Vec<_> =
            table.dropped.iter().chain(&table.added).map(|name| FieldPath::of_column(name)).collect();
        let ignored: HashSet<usize> = ignored.flat_map(|name| columns::find(name, unpaired.iter())).collect();
        ignored.len() < unpaired.len()
    }

    /// Pairs the tables and their columns, and finds the keys.
    pub async fn align(&self) -> Result<Vec<TableRows>> {
        align::align(self).await
    }

    /// The columns of `row_diff`. For two lakes they are those of [`lake_schema`].
    pub fn schema(&self) -> SchemaRef {
        match self.is_one_table() {
            true => table::schema(self.lakes.each_ref().map(|lake| &*lake.tables[0])),
            false => lake_schema(),
        }
    }

    /// These columns of all the changes.
    pub(crate) async fn changes(self, columns: Vec<usize>) -> Result<Batches> {
        let (is_one_table, columns) = (self.is_one_table(), Arc::<[usize]>::from(columns));
        let changes = move |table: TableRows| {
            let columns = Arc::clone(&columns);
            async move { if is_one_table { table.select(&columns).await } else { table.select_for_lake(&columns).await } }
        };
        Ok(stream::iter(self.align().await?).then(changes).try_flatten().boxed())
    }
}
