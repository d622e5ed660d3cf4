//! The report on changed rows: counts, and only on request some of the rows.

use std::fmt::{self, Display, Formatter};

use indexmap::IndexMap;
use itertools::Itertools;

use crate::error::one_line;
use crate::phrases::{counted, some_of};
use crate::rows::{Example, Tally};

const SHOWN_COLUMNS: usize = 8;

impl Display for Example {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let list = |values: &IndexMap<String, String>| {
            values.iter().map(|(name, value)| format!("{name} = {value}")).join(", ")
        };
        let (mark, values) = match self.change.as_str() {
            "insert" => ('+', list(&self.new)),
            "delete" => ('-', list(&self.old)),
            _ => {
                let names = self.old.keys().chain(self.new.keys()).unique();
                let value = |side: &'_ IndexMap<String, String>, name| {
                    side.get::<String>(name).cloned().unwrap_or("NULL".into())
                };
                (
                    '~',
                    names
                        .map(|name| format!("{name} {} → {}", value(&self.old, name), value(&self.new, name)))
                        .join(", "),
                )
            }
        };
        write!(f, "{mark} {}", [list(&self.key), values].iter().filter(|part| !part.is_empty()).join(": "))
    }
}

impl Display for Tally {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let title = match (&self.old_table, &self.new_table) {
            (Some(old), Some(new)) if old != new => format!("{old} → {new}"),
            (Some(old), None) => format!("{old} (dropped)"),
            (None, Some(new)) => format!("{new} (added)"),
            (_, new) => new.clone().unwrap_or_default(),
        };
        let Self { inserted, updated, deleted, .. } = self;
        let counts = match self.changes() {
            _ if !self.is_compared => return writeln!(f, "{}: not compared", one_line(&title)),
            0 if !self.omissions.is_empty() => "no changes in the rows that were read".to_owned(),
            0 if self.is_identical => "the same files".to_owned(),
            0 => "no rows changed".to_owned(),
            _ => format!("{inserted} inserted, {updated} updated, {deleted} deleted"),
        };
        writeln!(f, "{}: {counts}{}", one_line(&title), if self.is_cut_short { ", up to the limit" } else { "" })?;

        let few = |names: Vec<String>| some_of(names.iter(), SHOWN_COLUMNS);
        let key = match (self.key.join(", "), self.is_key_inferred) {
            _ if self.is_identical || self.old_table.is_none() || self.new_table.is_none() => String::new(),
            (key, _) if key.is_empty() => "none, so the rows are compared as bags".to_owned(),
            (key, is_inferred) => format!("{key} ({})", if is_inferred { "inferred" } else { "given" }),
        };
        let unpaired = [("dropped", &self.dropped_columns), ("added", &self.added_columns)]
            .into_iter()
            .filter(|(_, names)| !names.is_empty());
        let lines = [
            ("key", key),
            ("followed", few(self.renames.iter().map(|(old, new)| format!("{old} → {new}")).collect())),
            ("recode undone", self.recodes_undone.join(", ")),
            ("not compared", unpaired.map(|(fate, names)| format!("{} ({fate})", few(names.clone()))).join("; ")),
        ];
        let changed = self.columns.iter().map(|(name, rows)| format!("{name} in {}", counted(*rows as usize, "row")));
        for (label, text) in lines.into_iter().chain(["changed"].into_iter().chain(std::iter::repeat("")).zip(changed))
        {
            if !text.is_empty() {
                writeln!(f, "  {label:<13}  {}", one_line(&text))?;
            }
        }
        self.examples.iter().try_for_each(|example| writeln!(f, "  {}", one_line(&example.to_string())))
    }
}
