//! `lakediff rows`: counts the changed rows, and writes them to a file.

use std::io::{self, Write};
use std::path::Path;
use std::sync::{Arc, Once};

use datafusion::arrow::array::{AsArray, RecordBatch, StructArray};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::prelude::SessionContext;
use itertools::Itertools;
use tempfile::TempPath;

use super::arguments::{RowsArguments, TextOrJson};
use super::{console, gate, to_json};
use crate::error::input_error;
use crate::lake::archive::draft;
use crate::lake::local_path;
use crate::output::{TableWriter, to_verbatim_csv};
use crate::report::format_omissions;
use crate::rows::{RowRequest, Tally, for_lake, split_list};

pub async fn run(ctx: &SessionContext, arguments: &RowsArguments) -> Result<u8> {
    let list = |texts: &[String]| texts.iter().flat_map(|text| split_list(text)).collect_vec();
    let request = RowRequest {
        old: arguments.old.clone(),
        new: arguments.new.clone(),
        tables: arguments.tables.clone(),
        key: (arguments.no_key || !arguments.key.is_empty()).then(|| list(&arguments.key)),
        ignore: list(&arguments.ignore),
        tolerances: list(&arguments.tolerance),
        filter: arguments.filter.clone(),
        limit: arguments.limit.map(Into::into),
        follow_recodes: arguments.follow_recodes,
    };
    let (tallies, has_uncompared_columns) = console::with_progress(compare(ctx, &request, arguments)).await?;
    let omissions = tallies.iter().flat_map(|tally| &tally.omissions);
    let report = match arguments.format {
        TextOrJson::Text => {
            let tables = tallies.iter().filter(|tally| tally.is_compared).map(Tally::to_string);
            tables.chain([format_omissions(omissions.clone(), "")]).filter(|section| !section.is_empty()).join("\n")
        }
        TextOrJson::Json => {
            let is_selected = |tally: &&Tally| {
                tally.is_compared || !tally.omissions.iter().all(|omission| omission.is_excluded_table())
            };
            to_json(&tallies.iter().filter(is_selected).collect_vec())?
        }
    };
    let is_incomplete = has_uncompared_columns || omissions.clone().any(|omission| omission.fails_gate);
    let is_met = arguments.fail_on.is_some() && (is_incomplete || tallies.iter().any(|tally| tally.changes() > 0));
    gate(io::stdout().write_all(report.as_bytes()), is_met)
}

/// Returns the tally of each table, and whether a column that is not ignored was left out of the comparison.
async fn compare(ctx: &SessionContext, request: &RowRequest, arguments: &RowsArguments) -> Result<(Vec<Tally>, bool)> {
    let diff = request.open(ctx).await?;
    let schema = diff.schema();
    let mut output = arguments.output.as_ref().map(|path| Output::create(path, request, &schema)).transpose()?;
    let (mut tallies, mut has_uncompared_columns) = (Vec::new(), false);
    for table in diff.align().await? {
        has_uncompared_columns |= diff.has_uncompared_columns(&table);
        let mut write = output.as_mut().map(|output| {
            |changes: &RecordBatch| match diff.is_one_table() {
                true => output.writer.write(changes),
                false => output.writer.write(&for_lake(table.name(), changes, &schema)?),
            }
        });
        tallies.push(Tally::of(&table, arguments.show, write.as_mut().map(|write| write as _)).await?);
    }
    output.map(Output::finish).transpose()?;
    Tally::attach_omissions(&mut tallies, diff.list_omissions());
    Ok((tallies, has_uncompared_columns))
}

/// The rows go to a draft first, so that a run that fails leaves the last one's output as it is.
struct Output<'a> {
    path: &'a Path,
    draft: TempPath,
    writer: TableWriter,
}

impl<'a> Output<'a> {
    fn create(path: &'a Path, request: &RowRequest, schema: &SchemaRef) -> Result<Self> {
        let failure = |cause: &dyn std::fmt::Display| input_error(&path.to_string_lossy(), cause);
        let folder =
            std::path::absolute(path)?.parent().map(Path::canonicalize).transpose().map_err(|cause| failure(&cause))?;
        let full = folder.unwrap_or_default().join(path.file_name().unwrap_or_default());
        let mut inputs =
            [&request.old, &request.new].into_iter().filter_map(|input| local_path(input).canonicalize().ok());
        if inputs.any(|input| full.starts_with(input)) {
            return Err(failure(&"lies in what is compared; write the changes elsewhere"));
        }
        let format = path.extension().and_then(|extension| extension.to_str()?.parse().ok());
        let format = format.ok_or_else(|| failure(&"the name must end in .parquet, .json, .jsonl or .csv"))?;
        let (file, draft) = draft(&full).map_err(|cause| failure(&cause))?.into_parts();
        let (shown_path, warning) = (path.display().to_string(), Once::new());
        let as_csv = move |changes: &RecordBatch, with_header| {
            let (bytes, has_formula) = to_verbatim_csv(&flat(changes)?, with_header)?;
            if has_formula {
                warning.call_once(|| {
                    log::warn!("{shown_path} has text that a spreadsheet would run as a formula; import it as text");
                });
            }
            Ok(bytes)
        };
        Ok(Self { path, draft, writer: TableWriter::new(file, format, schema, Box::new(as_csv))? })
    }

    fn finish(self) -> Result<()> {
        self.writer.finish()?;
        self.draft.persist(self.path).map_err(|failure| input_error(&self.path.to_string_lossy(), failure.error))
    }
}

/// With the columns `old.price` and `new.price` in place of the two structs.
fn flat(changes: &RecordBatch) -> Result<RecordBatch> {
    let columns = changes.schema_ref().fields().iter().zip(changes.columns()).flat_map(|(outer, column)| {
        let Some((fields, columns)) = column.as_struct_opt().map(StructArray::flatten) else {
            return vec![(outer.name().clone(), Arc::clone(column))];
        };
        fields.iter().map(|field| format!("{}.{}", outer.name(), field.name())).zip(columns).collect()
    });
    Ok(RecordBatch::try_from_iter(columns)?)
}
