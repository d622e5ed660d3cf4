//! Reads hints, which are written like the statements of a report.
//!
//! Reports do not quote names, and a name may hold dots, spaces or keywords. So a line is not cut
//! into tokens: at each place, the longest name that the lake has is taken.

use datafusion::common::Result;

use super::{Hints, Key, Match, Name, TableMatch};
use crate::diff::sql::quoted_name;
use crate::error::input_error;
use crate::lake::{FieldPath, Lake};

type Fallible<T> = std::result::Result<T, String>;

/// The names of some tables, each with those of its columns.
struct Catalog {
    tables: Vec<(String, Vec<String>)>,
    title: &'static str,
}

impl Catalog {
    fn new(lakes: &[&Lake], title: &'static str) -> Self {
        let tables = lakes.iter().flat_map(|lake| &lake.tables).map(|table| {
            let leaves = FieldPath::leaves(&table.provider.schema());
            (table.name.clone(), leaves.iter().map(|(path, _)| path.to_string()).collect())
        });
        Self { tables: tables.collect(), title }
    }
}

impl Hints {
    /// `path` is for messages.
    pub fn parse(text: &str, path: &str, old: &Lake, new: &Lake) -> Result<Self> {
        let catalogs = [
            Catalog::new(&[old], "the old lake"),
            Catalog::new(&[new], "the new lake"),
            Catalog::new(&[old, new], "either lake"),
        ];
        let mut hints = Self::default();
        for (index, line) in text.trim_start_matches('\u{feff}').lines().enumerate() {
            let mut line = Line(line.trim());
            if !line.is_at_end() {
                hints
                    .add(&mut line, &catalogs)
                    .map_err(|cause| input_error(path, format!("line {}: {cause}", index + 1)))?;
            }
        }
        Ok(hints)
    }

    fn add(&mut self, line: &mut Line, [old, new, either]: &[Catalog; 3]) -> Fallible<()> {
        let holds = !line.take("NOT");
        let verb = ["RENAME TABLE", "DROP TABLE", "ADD TABLE", "RENAME", "MOVE", "COPY", "DROP", "ADD", "KEY", "JOIN"];
        let verb = verb
            .into_iter()
            .find(|verb| line.take(verb))
            .ok_or_else(|| line.expected("RENAME, MOVE, COPY, DROP, ADD, KEY or JOIN"))?;
        let (has_source, has_target) = (!verb.starts_with("ADD"), !verb.starts_with("DROP"));
        if !(holds || has_source && has_target) {
            return Err(format!("NOT cannot go with {verb}; state where the values are instead"));
        }
        match verb {
            "JOIN" => self.joins.extend(line.join(either)?.into_iter().map(|(names, _)| (names, holds))),
            "KEY" => self.keys.push(line.key(either, holds)?),
            _ if verb.ends_with("TABLE") => {
                let old = has_source.then(|| line.table(old)).transpose()?;
                (has_source && has_target).then(|| line.expect("TO")).transpose()?;
                self.tables.push(TableMatch { old, new: has_target.then(|| line.table(new)).transpose()?, holds });
            }
            _ => {
                let source = has_source.then(|| line.column(old)).transpose()?;
                (has_source && has_target).then(|| line.expect("TO")).transpose()?;
                let target = has_target.then(|| line.column(new)).transpose()?;
                if line.take("AS") {
                    // The transform is found from the rows.
                    line.0 = line.0.rfind(" WHERE ").map_or("", |at| line.0[at..].trim_start());
                }
                let join = if line.take("WHERE") { line.join(either)? } else { Vec::new() };
                let hint = Match { source, target, is_copy: verb == "COPY", join, holds };
                let is_same = |other: &Match| (&other.source, &other.target) == (&hint.source, &hint.target);
                let shares_target = |other: &Match| other.target.is_some() && other.target == hint.target;
                if self.matches.iter().any(|other| {
                    if is_same(other) { other.holds != holds } else { holds && other.holds && shares_target(other) }
                }) {
                    return Err("this contradicts an earlier hint".to_owned());
                }
                self.matches.push(hint);
            }
        }
        if line.is_at_end() { Ok(()) } else { Err(line.expected("the end of the line")) }
    }
}

/// What is left of a line.
struct Line<'a>(&'a str);

impl<'a> Line<'a> {
    fn is_at_end(&self) -> bool {
        let rest = self.0.trim_start_matches([';', ' ']);
        rest.is_empty() || rest.starts_with('#') || rest.starts_with("--")
    }

    fn expected(&self, what: &str) -> String {
        format!("expected {what}, but found {}", if self.0.is_empty() { "nothing" } else { self.0 })
    }

    /// Keywords or a sign, in any case.
    fn take(&mut self, words: &str) -> bool {
        let rest = words.split(' ').try_fold(self.0, |text, word| {
            let (start, rest) = text.split_at_checked(word.len())?;
            let is_whole =
                !word.starts_with(char::is_alphabetic) || rest.is_empty() || rest.starts_with(char::is_whitespace);
            (start.eq_ignore_ascii_case(word) && is_whole).then(|| rest.trim_start())
        });
        self.0 = rest.unwrap_or(self.0);
        rest.is_some()
    }

    fn expect(&mut self, word: &str) -> Fallible<()> {
        if self.take(word) { Ok(()) } else { Err(self.expected(word)) }
    }

    /// Takes the candidate that leaves the least of the line.
    fn longest<T>(&mut self, candidates: impl Iterator<Item = (T, &'a str)>, kind: &str, place: &str) -> Fallible<T> {
        let ends = |rest: &str| rest.is_empty() || rest.starts_with([' ', '\t', ',', ';', '(', ')', '=', '~']);
        let (found, rest) =
            candidates.filter(|(_, rest)| ends(rest)).min_by_key(|(_, rest)| rest.len()).ok_or_else(|| {
                let name = self.0.split([' ', ',', ')']).next().unwrap_or_default();
                if name.is_empty() {
                    self.expected(&format!("a {kind}"))
                } else {
                    format!("there is no {kind} {name} in {place}")
                }
            })?;
        self.0 = rest.trim_start();
        Ok(found)
    }

    fn table(&mut self, catalog: &Catalog) -> Fallible<String> {
        let text = self.0;
        let tables = catalog.tables.iter().filter_map(|(table, _)| Some((table, after_name(text, table)?)));
        self.longest(tables, "table", catalog.title).cloned()
    }

    fn column(&mut self, catalog: &Catalog) -> Fallible<Name> {
        let text = self.0;
        let tables =
            catalog.tables.iter().filter_map(|entry| Some((entry, after_name(text, &entry.0)?.strip_prefix('.')?)));
        let columns = tables.flat_map(|((table, columns), rest)| {
            columns.iter().filter_map(move |column| Some(((table, column), after_name(rest, column)?)))
        });
        let (table, column) = self.longest(columns, "column", catalog.title)?;
        Ok(Name { table: table.clone(), column: column.clone() })
    }

    fn join(&mut self, catalog: &Catalog) -> Fallible<Vec<([Name; 2], bool)>> {
        let mut pairs = Vec::new();
        while pairs.is_empty() || self.take("AND") {
            let left = self.column(catalog)?;
            let is_pattern = self.take("~") || self.expect("=").map(|()| false)?;
            pairs.push(([left, self.column(catalog)?], is_pattern));
        }
        Ok(pairs)
    }

    fn key(&mut self, catalog: &Catalog, holds: bool) -> Fallible<Key> {
        let (table, mut columns) = (self.table(catalog)?, Vec::new());
        self.expect("(")?;
        while columns.is_empty() || self.take(",") {
            let (text, known) =
                (self.0, catalog.tables.iter().filter(|(name, _)| *name == table).flat_map(|(_, columns)| columns));
            columns.push(
                self.longest(known.filter_map(|column| Some((column, after_name(text, column)?))), "column", &table)?
                    .clone(),
            );
        }
        self.expect(")")?;
        Ok(Key { table, columns, holds })
    }
}

fn after_name<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.strip_prefix(name).or_else(|| text.starts_with('"').then(|| text.strip_prefix(&quoted_name(name)))?)
}
