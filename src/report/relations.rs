//! The keys of a lake, as text and as a diagram.

use std::fmt::{self, Display, Formatter};

use crate::error::one_line;
use crate::keys::{ForeignKey, Relations, UniqueKey};

/// Shows the relations as an entity-relationship diagram in Mermaid.
#[derive(Clone, Copy, Debug)]
pub struct Mermaid<'a>(pub &'a Relations);

impl Display for Relations {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        for UniqueKey { table_name, columns } in &self.primary_keys {
            let key = if columns.is_empty() { "no key".to_owned() } else { columns.join(", ") };
            writeln!(f, "{}", one_line(&format!("{table_name} ({key})")))?;
            for key in self.foreign_keys.iter().filter(|key| key.child_table == *table_name) {
                let ForeignKey { child_columns, parent_table, parent_columns, confidence, .. } = key;
                let orphans = match key.inclusion {
                    None => ", by name alone".to_owned(),
                    Some(1.0) => String::new(),
                    Some(share) => format!(", {:.0}% of rows have a parent", 100.0 * share),
                };
                let (child, parent) = (child_columns.join(", "), parent_columns.join(", "));
                writeln!(
                    f,
                    "  {}",
                    one_line(&format!("{child} → {parent_table} ({parent})  confidence {confidence:.2}{orphans}"))
                )?;
            }
        }
        Ok(())
    }
}

impl Display for Mermaid<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let Relations { primary_keys, foreign_keys } = self.0;
        let node = |table: &String| primary_keys.iter().position(|key| key.table_name == *table).unwrap_or_default();
        writeln!(f, "erDiagram")?;
        for (number, key) in primary_keys.iter().enumerate() {
            writeln!(f, "    t{number}[\"{}\"]", label(&key.table_name))?;
        }
        foreign_keys.iter().try_for_each(|key| {
            let (parent, child, line) =
                (node(&key.parent_table), node(&key.child_table), if key.is_one_to_one { "||--o|" } else { "||--o{" });
            writeln!(f, "    t{parent} {line} t{child} : \"{}\"", label(&key.child_columns.join(", ")))
        })
    }
}

/// Mermaid reads `#` and a number as that character, so no name can end its quotes or become markup.
fn label(name: &str) -> String {
    let escape = |c: char| {
        if c.is_alphanumeric() || " _-.,/".contains(c) { c.to_string() } else { format!("#{};", u32::from(c)) }
    };
    name.chars().map(escape).collect()
}
