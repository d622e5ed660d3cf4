//! What the user knows: matches, keys and joins that hold, or that do not.

mod parse;

use crate::planner::{Column, ColumnRef, Profile};

#[derive(Debug, Default)]
pub(super) struct Hints {
    tables: Vec<TableMatch>,
    matches: Vec<Match>,
    keys: Vec<Key>,
    joins: Vec<([Name; 2], bool)>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Name {
    table: String,
    column: String,
}

/// An end that is missing stands for a drop or an add.
#[derive(Debug)]
struct TableMatch {
    old: Option<String>,
    new: Option<String>,
    holds: bool,
}

#[derive(Debug)]
struct Match {
    source: Option<Name>,
    target: Option<Name>,
    is_copy: bool,
    join: Vec<([Name; 2], bool)>,
    holds: bool,
}

#[derive(Debug)]
struct Key {
    table: String,
    columns: Vec<String>,
    holds: bool,
}

impl Name {
    pub fn is(&self, column: &Column) -> bool {
        self.column == column.name && self.table == column.table.name
    }

    pub fn find<'a>(&self, table: &'a Profile) -> Option<&'a ColumnRef> {
        table.column(&self.column).filter(|_| self.table == table.table.name)
    }
}

impl Match {
    fn ends_are(&self, source: &Column, target: &Column) -> (bool, bool) {
        (self.source.iter().any(|name| name.is(source)), self.target.iter().any(|name| name.is(target)))
    }
}

/// A hint that holds also rules out every other partner of its ends.
fn permits(ends: (bool, bool), holds: bool) -> bool {
    match ends {
        (true, true) => holds,
        (false, false) => true,
        _ => !holds,
    }
}

impl Hints {
    pub fn is_empty(&self) -> bool {
        self.tables.is_empty() && self.matches.is_empty() && self.joins.is_empty() && self.keys.is_empty()
    }

    pub fn allows_tables(&self, old: &str, new: &str) -> bool {
        self.tables
            .iter()
            .all(|hint| permits((hint.old.as_deref() == Some(old), hint.new.as_deref() == Some(new)), hint.holds))
    }

    pub fn states_tables(&self, old: &str, new: &str) -> bool {
        self.tables
            .iter()
            .any(|hint| hint.holds && hint.old.as_deref() == Some(old) && hint.new.as_deref() == Some(new))
    }

    pub fn allows(&self, source: &Column, target: &Column) -> bool {
        let permits = |hint: &Match| match hint.ends_are(source, target) {
            (true, false) if hint.is_copy => true,
            ends => permits(ends, hint.holds),
        };
        self.matches.iter().all(permits) || self.states(source, target)
    }

    pub fn states(&self, source: &Column, target: &Column) -> bool {
        self.stated_join(source, target).is_some()
    }

    /// The join of a stated match, each pair with whether it is a pattern. It is empty if none was given.
    pub fn stated_join(&self, source: &Column, target: &Column) -> Option<&[([Name; 2], bool)]> {
        self.matches
            .iter()
            .find(|hint| hint.holds && hint.ends_are(source, target) == (true, true))
            .map(|hint| &*hint.join)
    }

    /// The stated matches within one table, and whether each is a copy.
    pub fn matches_between<'a>(
        &self,
        old: &'a Profile,
        new: &'a Profile,
    ) -> impl Iterator<Item = ([&'a ColumnRef; 2], bool)> {
        let within = self.matches.iter().filter(|hint| hint.holds && hint.join.is_empty());
        within.filter_map(|hint| {
            Some(([hint.source.as_ref()?.find(old)?, hint.target.as_ref()?.find(new)?], hint.is_copy))
        })
    }

    fn all_joins(&self) -> impl Iterator<Item = (&[Name; 2], bool)> {
        let of_matches =
            self.matches.iter().filter(|hint| hint.holds).flat_map(|hint| &hint.join).map(|(names, _)| (names, true));
        self.joins.iter().map(|(names, holds)| (names, *holds)).chain(of_matches)
    }

    pub fn joins_on(&self, column: &Column) -> bool {
        self.all_joins().any(|(names, holds)| holds && names.iter().any(|name| name.is(column)))
    }

    /// Whether a join is stated or forbidden. Each side is known by its old and its new column.
    pub fn on_join(&self, sides: [[&Column; 2]; 2]) -> Option<bool> {
        let is = |name: &Name, side: usize| sides[side].iter().any(|column| name.is(column));
        self.all_joins().find(|([a, b], _)| (is(a, 0) && is(b, 1)) || (is(a, 1) && is(b, 0))).map(|(_, holds)| holds)
    }

    /// The names of the columns of the stated keys of a table, or of the forbidden ones.
    pub fn keys(&self, tables: [&Profile; 2], holds: bool) -> impl Iterator<Item = &[String]> {
        let is_about = move |key: &&Key| key.holds == holds && tables.iter().any(|table| table.table.name == key.table);
        self.keys.iter().filter(is_about).map(|key| &*key.columns)
    }
}
