//! Narrows a lake to some of its tables.

use datafusion::common::{Result, config_datafusion_err, config_err};
use glob::Pattern;

use super::layout::{list_table_names, stem};

/// With no patterns, it has every table.
#[derive(Debug, Default)]
pub(crate) struct Selection {
    included: Vec<Pattern>,
    excluded: Vec<Pattern>,
}

impl Selection {
    /// Each text is one pattern, or several with commas between them. One that starts with `!` excludes tables.
    pub fn new(texts: &[String]) -> Result<Self> {
        let mut selection = Self::default();
        for text in texts.iter().flat_map(|text| text.split(',')) {
            let (patterns, pattern) = match text.trim().strip_prefix('!') {
                Some(pattern) => (&mut selection.excluded, pattern),
                None => (&mut selection.included, text.trim()),
            };
            let invalid = |cause| config_datafusion_err!("'{text}' is no pattern of table names: {cause}");
            patterns.push(Pattern::new(pattern).map_err(|error| invalid(error.msg))?);
        }
        Ok(selection)
    }

    /// Which files make a table is not known before they are read, so any folder of the path may be it.
    pub(super) fn has_file(&self, path: &str) -> bool {
        let matches_any = |patterns: &[Pattern]| patterns.iter().any(|pattern| matches(pattern, path));
        (self.included.is_empty() || matches_any(&self.included)) && !matches_any(&self.excluded)
    }

    /// A pattern that matches none of the tables is a slip.
    pub(super) fn check_used<'a>(&self, tables: impl Iterator<Item = &'a str> + Clone) -> Result<()> {
        let unused = self.included.iter().find(|pattern| !tables.clone().any(|table| matches(pattern, table)));
        unused.map_or(Ok(()), |pattern| config_err!("no table of either lake is called {pattern}"))
    }
}

fn matches(pattern: &Pattern, path: &str) -> bool {
    list_table_names(path).chain([stem(path)]).any(|name| pattern.matches(name))
}
