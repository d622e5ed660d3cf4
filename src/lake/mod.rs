//! How a path becomes tables.
//!
//! [`Lake::open`] lists the path once and pins that list, learns each file's columns, and groups
//! the files into tables. Every later stage reads through the providers that it returns.

pub(crate) mod archive;
mod file;
mod inspect;
mod layout;
mod limits;
mod listing;
mod omissions;
mod ordered;
mod pairing;
mod parquet;
mod path;
mod pinned;
mod provider;
mod raw;
mod read;
mod remote_listing;
mod schema;
mod selection;
mod stores;
mod survey;
mod text;
mod twins;

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::catalog::TableProvider;
use datafusion::common::{Result, TableReference};
use datafusion::datasource::empty::EmptyTable;
use datafusion::prelude::SessionContext;
use itertools::Itertools;

pub(crate) use file::{DataFile, FileName, Format, is_prose};
pub(crate) use layout::{get_table_name, is_part, list_table_names, stem};
pub(crate) use listing::Listing;
pub use omissions::{Omission, OmissionKind};
pub(crate) use omissions::{Omissions, mask_partition_values};
pub(crate) use parquet::{Shell, write_categorical};
pub use path::FieldPath;
pub(crate) use path::{Step, item_of};
pub(crate) use provider::LakeTable;
pub(crate) use raw::{Frame, archived_text};
#[cfg(feature = "cluster")]
pub(crate) use read::Reading;
pub(crate) use read::{Batches, ReadExec};
pub(crate) use schema::{conform, merge, without_encoding};
pub(crate) use selection::Selection;
pub(crate) use stores::{Stores, local as local_path};
pub(crate) use text::{JsonKind, Purpose, Verbatim};
pub(crate) use twins::Twins;

use self::survey::warn_of_doubts;
use crate::error::input_error;
use crate::{Options, wire};

/// The tables under a path.
#[derive(Clone, Debug)]
pub struct Lake {
    /// The path, as it was given.
    pub path: String,
    /// The tables, in order of name.
    pub tables: Vec<Arc<Table>>,
    /// Whether the path is itself one table: a file, or a folder of parts.
    pub is_one_table: bool,
    /// The files that hold no table, relative to the path.
    pub passed_over: Vec<String>,
    pub(crate) omissions: Omissions,
}

/// A named table.
#[derive(Debug)]
pub struct Table {
    /// The stem of its file or folder.
    pub name: String,
    /// Its schema and rows.
    pub provider: Arc<dyn TableProvider>,
}

/// How firmly a file fixes the type of a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Typing {
    /// The type is part of the schema.
    Declared,
    /// Only the kind of JSON value is known.
    Json(JsonKind),
    /// The type is a guess from today's values.
    Inferred,
}

impl Lake {
    /// Opens a folder, a file, or a URL in an object store.
    pub async fn open(ctx: &SessionContext, path: &str) -> Result<Self> {
        survey::open(ctx, path, layout::Expect::Lake, &Options::of(&ctx.copied_config())).await.inspect(warn_of_doubts)
    }

    /// The tables that these files make.
    pub(crate) async fn of(ctx: &SessionContext, listing: Listing) -> Result<Self> {
        let options = Options::of(&ctx.copied_config());
        survey::open_listed(ctx, listing, layout::Expect::Lake, &options).await.inspect(warn_of_doubts)
    }

    /// Two versions of a lake. The files that both have are read only once.
    pub(crate) async fn of_both(ctx: &SessionContext, listings: [Listing; 2]) -> Result<[Self; 2]> {
        let options = Options::of(&ctx.copied_config());
        Self::reconcile(survey::open_both(ctx, listings, &[options.clone(), options]).await?, Purpose::SchemaDiff)
    }

    fn reconcile(lakes: [Self; 2], purpose: Purpose) -> Result<[Self; 2]> {
        pairing::reconcile_lakes(lakes, purpose).inspect(|lakes| lakes.iter().for_each(warn_of_doubts))
    }

    /// The table that `ctx` knows by this name, the tables of its schema for `schema.*`, or else what
    /// [`open`](Self::open) finds.
    pub async fn resolve(ctx: &SessionContext, name: &str) -> Result<Self> {
        match Self::registered(ctx, name, &Selection::default()).await? {
            Some(lake) => Ok(lake),
            None => Self::open(ctx, name).await,
        }
    }

    /// Two versions of a lake. The files of other tables are not read, and those that both have only once.
    pub(crate) async fn resolve_both(
        ctx: &SessionContext,
        names: [&str; 2],
        selection: &Selection,
        purpose: Purpose,
    ) -> Result<[Self; 2]> {
        if let (Some(store), [Some(old), Some(new)]) =
            (&Options::of(&ctx.copied_config()).store, names.map(archive::Reference::parse))
            && local_path(old.lake).components().ne(local_path(new.lake).components())
        {
            return Err(input_error(
                store,
                format!("is one lake's store, but both {} and {} ask for it", old.lake, new.lake),
            ));
        }
        let options = Options::of(&ctx.copied_config()).split_by_version();
        let open = async |side: usize| {
            let listing = Listing::of(ctx, names[side]).await?.select(selection)?;
            survey::open_listed(ctx, listing, layout::Expect::Lake, &options[side]).await
        };
        let lakes = match (
            Self::registered(ctx, names[0], selection).await?,
            Self::registered(ctx, names[1], selection).await?,
        ) {
            (None, None) => {
                let (old, new) = futures::join!(Listing::of(ctx, names[0]), Listing::of(ctx, names[1]));
                survey::open_both(ctx, [old?.select(selection)?, new?.select(selection)?], &options).await?
            }
            (Some(old), None) => [old, open(1).await?],
            (None, Some(new)) => [open(0).await?, new],
            (Some(old), Some(new)) => [old, new],
        };
        selection.check_used(lakes.iter().flat_map(|lake| &lake.tables).map(|table| table.name.as_str()))?;
        Self::reconcile(lakes, purpose)
    }

    async fn registered(ctx: &SessionContext, name: &str, selection: &Selection) -> Result<Option<Self>> {
        let catalog = ctx.catalog(&ctx.copied_config().options().catalog.default_catalog);
        let Some(schema) = name.strip_suffix(".*").and_then(|schema| catalog?.schema(schema)) else {
            return Ok(Table::registered(ctx, name).await?.map(Self::from));
        };
        let mut tables = Vec::new();
        for table in schema.table_names().into_iter().filter(|table| selection.has_file(table)).sorted() {
            tables.extend(schema.table(&table).await?.map(|provider| Arc::new(Table::new(table, provider))));
        }
        Ok(Some(Self {
            path: name.to_owned(),
            tables,
            is_one_table: false,
            passed_over: Vec::new(),
            omissions: Omissions::default(),
        }))
    }

    /// Registers each table under its name.
    pub fn register(&self, ctx: &SessionContext) -> Result<()> {
        for table in &self.tables {
            ctx.register_table(TableReference::bare(table.name.as_str()), Arc::clone(&table.provider))?;
        }
        Ok(())
    }

    /// A table is not missing from a lake that has it in a form which cannot be read.
    pub(crate) fn check_readable(&self, table: &str) -> Result<()> {
        let is_named = |file: &&String| file.strip_prefix(table).is_some_and(|rest| rest.starts_with(['.', '/']));
        self.passed_over.iter().filter(|file| !file::is_prose(file)).find(is_named).map_or(Ok(()), |file| {
            let cause = format!("seems to be the table {table}, but is not in a format that lakediff reads");
            Err(input_error(&format!("{}/{file}", self.path.trim_end_matches('/')), cause))
        })
    }
}

impl From<Table> for Lake {
    fn from(table: Table) -> Self {
        Self {
            path: table.name.clone(),
            tables: vec![Arc::new(table)],
            is_one_table: true,
            passed_over: Vec::new(),
            omissions: Omissions::default(),
        }
    }
}

impl Table {
    /// Any provider as a table, so that it can be compared.
    pub fn new(name: impl Into<String>, provider: Arc<dyn TableProvider>) -> Self {
        Self { name: name.into(), provider }
    }

    /// The table that `ctx` knows by this name, or else what [`open`](Self::open) finds.
    pub async fn resolve(ctx: &SessionContext, name: &str) -> Result<Arc<Self>> {
        match Self::registered(ctx, name).await? {
            Some(table) => Ok(Arc::new(table)),
            None => Self::open(ctx, name).await,
        }
    }

    async fn registered(ctx: &SessionContext, name: &str) -> Result<Option<Self>> {
        for table in [TableReference::bare(name), TableReference::from(name)] {
            if ctx.table_exist(table.clone()).unwrap_or(false) {
                return Ok(Some(Self::new(table.table(), ctx.table_provider(table.clone()).await?)));
            }
        }
        Ok(None)
    }

    pub(crate) fn empty() -> Self {
        Self::new("", Arc::new(EmptyTable::new(Arc::new(Schema::empty()))))
    }

    /// Tells this version of a table from all others.
    pub(crate) fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    /// In order of path. A table that is not a lake's has none.
    pub(crate) fn files(&self) -> &[DataFile] {
        self.provider.downcast_ref::<LakeTable>().map_or(&[], |table| &table.files)
    }

    /// The same files, read in the types of a table that has them among its own.
    pub(crate) fn typed_as(&self, whole: &Self) -> Option<Self> {
        let provider = whole.provider.downcast_ref::<LakeTable>()?.with_files(self.files().iter().cloned());
        Some(Self::new(&self.name, Arc::new(provider)))
    }

    /// Tables that share this have the same rows.
    pub(crate) fn fingerprint(&self) -> Option<archive::Id> {
        let reading = self.provider.downcast_ref::<LakeTable>()?.reading();
        let files = self.files().iter().map(|file| (file.identity, file.partition().collect_vec())).collect_vec();
        let text =
            if let read::Content::Text(table, options) = &reading.content { Some((table, options)) } else { None };
        let description = wire::encode(&(&files, reading.schema.to_string(), &reading.partition_columns, text)).ok()?;
        (!files.is_empty()).then(|| archive::Id::of(description))
    }

    /// The columns whose values come from `key=value` directories.
    fn partitions(&self) -> impl Iterator<Item = (&String, &text::Values)> {
        self.provider.downcast_ref::<LakeTable>().map(LakeTable::reading).into_iter().flat_map(|reading| {
            let fields = reading.schema.fields();
            let names = fields[fields.len() - reading.partition_columns.len()..].iter().map(|field| field.name());
            names.zip(&reading.partition_columns)
        })
    }

    fn text(&self) -> Option<&text::TextTable> {
        self.provider.downcast_ref::<LakeTable>()?.text()
    }

    /// Whether the footers of a large table show that a column has few values, or long runs of them.
    pub(crate) fn is_repetitive(&self, path: &FieldPath) -> bool {
        self.provider.downcast_ref::<LakeTable>().is_some_and(|table| table.is_coded(&path.column) && !table.is_small())
    }

    /// Whether its files are too small to be worth several threads.
    pub(crate) fn is_small(&self) -> bool {
        self.provider.downcast_ref::<LakeTable>().is_some_and(LakeTable::is_small)
    }

    /// Opens a file, or a folder whose files make one table.
    pub async fn open(ctx: &SessionContext, path: &str) -> Result<Arc<Self>> {
        let lake = survey::open(ctx, path, layout::Expect::Table, &Options::of(&ctx.copied_config())).await?;
        warn_of_doubts(&lake);
        match lake.tables.as_slice() {
            [table] => Ok(Arc::clone(table)),
            tables => Err(input_error(path, format!("holds {} tables, but one is needed", tables.len()))),
        }
    }

    pub(crate) fn typing(&self, path: &FieldPath) -> Typing {
        match self.text() {
            _ if self.partitions().any(|(name, _)| *name == path.column) => Typing::Inferred,
            None => Typing::Declared,
            Some(text) => text.values_at(path).and_then(|values| values.json).map_or(Typing::Inferred, Typing::Json),
        }
    }

    /// Whether each number in this column of a CSV file has a currency symbol, or none has.
    pub(crate) fn has_currency(&self, path: &FieldPath) -> Option<bool> {
        self.text()?.values_at(path)?.has_currency()
    }

    /// Formats `path` with `*` in place of each JSON key that may be data.
    pub(crate) fn format_path_for_report(&self, path: &FieldPath) -> String {
        let mut masked = path.clone();
        for index in self.text().map(|text| text.find_data_keys(path)).unwrap_or_default() {
            masked.steps[index] = Step::Field("*".to_owned());
        }
        masked.to_string()
    }

    /// The `strftime` pattern in which a text file spells this column's dates.
    pub(crate) fn date_spelling(&self, path: &FieldPath) -> Option<&'static str> {
        self.text()?.values_at(path)?.date_spelling()
    }
}
