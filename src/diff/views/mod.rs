//! Writes the views that give the old tables back from the new lake.
//!
//! A view has one row for each row of its table. Moved values come from subqueries that are
//! grouped by the join's key, so no join can multiply or lose rows.

mod joins;
mod select;

use std::collections::HashSet;

use datafusion::common::Result;
use itertools::Itertools;

use self::select::Select;
pub(super) use self::select::{is_plain, undone};
use super::Analysis;
use super::sql::quoted_name;
use crate::error::one_line;
use crate::planner::{ColumnRef, Profile};

const HEADING: &str = "\
-- Views that give the old lake's tables back from the new lake's. Use them like this:
--   lakediff sql --lake NEW -f views.sql -c 'SELECT * FROM old.<table>'
-- This script may hold cell values, such as labels and prefixes, so treat it as you treat the data.
-- A value that the old type cannot hold is NULL.
";
/// The default dialect has no lambdas, which it takes to rebuild the items of a list.
const DIALECT: &str = "SET datafusion.sql_parser.dialect =";

pub(super) struct View {
    pub table: String,
    pub sql: String,
    /// Whether a report may contain its constants.
    pub is_public: bool,
    has_lambda: bool,
}

pub(super) async fn script(analysis: &Analysis) -> Result<String> {
    let views = views(analysis).await?;
    let (before, after) = match views.iter().any(|view| view.has_lambda) {
        true => (format!("{DIALECT} 'duckdb';\n"), format!("\n{DIALECT} 'generic';\n")),
        false => Default::default(),
    };
    let views: String = views.iter().map(|view| format!("\n{}\n", view.sql)).collect();
    Ok(format!("{HEADING}\nCREATE SCHEMA IF NOT EXISTS old;\n{before}{views}{after}"))
}

pub(super) async fn views(analysis: &Analysis) -> Result<Vec<View>> {
    let (outline, collapsed) = (&analysis.outline, collapsed(analysis).await?);
    let private = find_private_tables(analysis);

    let tables =
        outline.kept.iter().map(|table| &table.old).chain(&outline.dropped).unique_by(|table| &table.table.name);
    let read = tables.map(|table| {
        let (name, (sql, has_lambda)) = (&table.table.name, view(analysis, table, &collapsed));
        View { table: name.clone(), sql, is_public: !private.contains(name.as_str()), has_lambda }
    });
    let unread = outline.identical.iter().map(|(old, new)| {
        let sql = format!(
            "CREATE OR REPLACE VIEW old.{} AS\nSELECT * FROM {};",
            quoted_name(&old.name),
            quoted_name(&new.name)
        );
        View { table: old.name.clone(), sql, is_public: true, has_lambda: false }
    });
    Ok(read.chain(unread).sorted_by(|a, b| a.table.cmp(&b.table)).collect())
}

/// The old tables whose views have a constant that a report must not contain.
fn find_private_tables(Analysis { study, outline, traced, .. }: &Analysis) -> HashSet<&str> {
    let disclosure = study.disclosure();
    let within = outline.kept.iter().flat_map(|table| table.columns.successors.iter().chain(&table.columns.copies));
    let by_lineage = within.chain(traced).filter(|lineage| !disclosure.allows_inverse(lineage));
    let by_rows_or_parts = outline.kept.iter().filter(|table| {
        let mut conditions = table.portion.iter().flat_map(|portion| &portion.condition);
        !conditions.all(|condition| disclosure.allows_condition(condition))
            || !table.columns.parts.iter().all(|parts| disclosure.allows_template(parts))
    });
    let old_tables = outline.kept.iter().map(|table| &table.old).chain(&outline.dropped);
    let by_keys = old_tables.filter(|table| table.columns.iter().any(|column| !disclosure.allows_paths(&[column])));
    let profiles = by_rows_or_parts.map(|table| &table.old).chain(by_keys).map(|profile| &profile.table);
    by_lineage.map(|lineage| &lineage.source.table).chain(profiles).map(|table| table.name.as_str()).collect()
}

/// The moved columns in which rows of one key had different values, of which only one is left.
async fn collapsed(Analysis { study, outline, traced, .. }: &Analysis) -> Result<HashSet<ColumnRef>> {
    let successors = || outline.kept.iter().flat_map(|table| &table.columns.successors);
    let mut collapsed = HashSet::new();
    for lineage in traced.iter().filter(|lineage| successors().all(|kept| kept.source != lineage.source)) {
        let as_old = |column: &ColumnRef| {
            successors().find(|kept| kept.target == *column).map_or(column, |kept| &kept.source).clone()
        };
        let key = lineage
            .join
            .iter()
            .map(|[left, _]| as_old(left))
            .filter(|left| left.is_in_table_of(&lineage.source))
            .collect_vec();
        let is_unique = key.iter().any(|column| column.sketch.is_exact() && column.fan_out() == 1.0);
        if !key.is_empty() && !is_unique && study.planner.varies_within(&key, &lineage.source).await? {
            collapsed.insert(lineage.source.clone());
        }
    }
    Ok(collapsed)
}

/// The statement, and whether it has a lambda.
fn view(analysis: &Analysis, table: &Profile, collapsed: &HashSet<ColumnRef>) -> (String, bool) {
    let heirs = analysis.outline.kept.iter().filter(|kept| std::ptr::eq(&*kept.old, table));
    let mut selects = heirs.map(|heir| Select::of_kept_table(analysis, heir, collapsed)).collect_vec();
    if selects.is_empty() {
        selects.push(Select::of_dropped_table(analysis, table, collapsed));
    }
    if table.columns.is_empty() {
        return (format!("-- {} had no records, so its columns are not known.", one_line(&table.table.name)), false);
    }
    let sql = selects.iter_mut().map(Select::write).join("\nUNION ALL\n");
    let notes = selects
        .iter()
        .flat_map(|select| &select.notes)
        .unique()
        .map(|note| format!("-- {}\n", one_line(note)))
        .join("");
    let statement = format!("{notes}CREATE OR REPLACE VIEW old.{} AS\n{sql};", quoted_name(&table.table.name));
    (statement, selects.iter().any(|select| select.has_lambda))
}
