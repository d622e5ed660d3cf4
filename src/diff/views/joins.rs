//! Brings a moved column back from the table that has it now.

use itertools::Itertools;

use super::select::{BASE, Recovered, Select, read, undone};
use crate::diff::PATTERN_DISTANCE;
use crate::diff::lineage::{Lineage, Route};
use crate::diff::sql::quoted_name;
use crate::planner::ColumnRef;

/// Children that agree give their parent's value back, and those that differ give none.
const ONE_VALUE: &str = "CASE WHEN min(value) = max(value) THEN min(value) END AS value";

impl Select<'_> {
    /// A column of a join, which may be an old one, in the new table called `alias`.
    pub(super) fn in_new_lake(&self, alias: &str, column: &ColumnRef) -> Recovered {
        let outline = &self.analysis.outline;
        if let Some(key) = self.keys.get(column).filter(|_| alias == BASE) {
            return Ok(key.clone());
        }
        if outline.kept.iter().map(|table| &table.new).chain(&outline.added).any(|table| table.has(column)) {
            return Ok(read(alias, &column.path, &[]));
        }
        let own = self.own.get(column).copied().filter(|_| alias == BASE);
        let kept = own.or_else(|| {
            outline.kept.iter().flat_map(|table| &table.columns.successors).find(|kept| kept.source == *column)
        });
        undone(kept.ok_or("a column of its join is gone")?, alias, &[])
    }

    pub(super) fn moved(&mut self, moved: &Lineage) -> Recovered {
        let (first, last) = match (moved.route, moved.join.split_last()) {
            (_, None) => return Err("no join leads to the table that it moved to"),
            (Route::Through, Some((last, first))) => (first, Some(last)),
            _ => (&moved.join[..], None),
        };
        let is_collapsed = self.collapsed.contains(&moved.source);
        if is_collapsed && !first.iter().any(|[left, _]| left.is_unique()) {
            return Err("it moved up from rows that had different values");
        }
        let mut from = format!("{} AS far", quoted_name(&moved.target.table.name));
        if let Some([left, right]) = last {
            let outline = &self.analysis.outline;
            let middle = outline
                .kept
                .iter()
                .find(|table| table.old.has(left) || table.new.has(left))
                .ok_or("a table of its join is gone")?;
            let (left, right) = (self.in_new_lake("middle", left)?, self.in_new_lake("far", right)?);
            from = format!("{from} JOIN {} AS middle ON {left} = {right}", quoted_name(&middle.new.table.name));
        }
        let near_keys: Vec<_> = first.iter().map(|[left, _]| self.in_new_lake(BASE, left)).try_collect()?;
        let far_alias = if last.is_some() { "middle" } else { "far" };
        let far_keys: Vec<_> = first.iter().map(|[_, right]| self.in_new_lake(far_alias, right)).try_collect()?;

        let names = (0..first.len()).map(|index| format!("key{index}")).collect_vec();
        let columns = far_keys.iter().zip(&names).map(|(key, name)| format!("{key} AS {name}")).join(", ");
        let mut rows = format!("SELECT {columns}, {} AS value FROM {from}", undone(moved, "far", &[])?);
        if moved.route == Route::Pattern {
            rows = nearest(&rows, &near_keys[0], self.from());
        }
        let (alias, keys) = (format!("m{}", self.joins.len() + 1), names.join(", "));
        let on = near_keys.iter().zip(&names).map(|(key, name)| format!("{key} = {alias}.{name}")).join(" AND ");
        self.joins.push(format!(
            "LEFT JOIN (\n  SELECT {keys}, {ONE_VALUE}\n  FROM ({rows})\n  GROUP BY {keys}\n) AS {alias} ON {on}"
        ));

        let name = &moved.source.name;
        if is_collapsed {
            self.notes.push(format!("{name} is NULL where rows share a key: only one of their values is left."));
            return Ok(format!(
                "CASE WHEN count(*) OVER (PARTITION BY {}) = 1 THEN {alias}.value END",
                near_keys.join(", ")
            ));
        }
        self.notes
            .push(format!("{name} is NULL where {} has no value for the row, or several.", moved.target.table.name));
        Ok(format!("{alias}.value"))
    }
}

/// The same rows, each with the nearest key of the base table in place of its own.
fn nearest(rows: &str, key: &str, base: &str) -> String {
    let distance = "CAST(levenshtein(lower(own), lower(key0)) AS DOUBLE) / greatest(length(own), length(key0))";
    format!(
        "SELECT own AS key0, value FROM (
    SELECT own, value, distance, min(distance) OVER (PARTITION BY key0) AS least FROM (
      SELECT *, {distance} AS distance
      FROM (SELECT DISTINCT {key} AS own FROM {base} AS {BASE}) CROSS JOIN (SELECT DISTINCT * FROM ({rows}))
    ) WHERE distance <= {PATTERN_DISTANCE}
  ) WHERE distance = least"
    )
}
