//! The query that gives one old table back, column by column.

use std::collections::{HashMap, HashSet};

use datafusion::arrow::datatypes::DataType;
use itertools::Itertools;

use crate::diff::compare::Comparison;
use crate::diff::disclosure::Disclosure;
use crate::diff::lineage::{Lineage, Route, Support};
use crate::diff::parts::{Parts, Template};
use crate::diff::rule::Rule;
use crate::diff::sql::{self, Operand, quoted_name};
use crate::diff::{Analysis, Op};
use crate::lake::{FieldPath, Step, Typing, item_of};
use crate::planner::{Column, ColumnRef, Profile};

/// The alias of the table that gives the view its rows.
pub(super) const BASE: &str = "t";

/// An expression, or why there is none.
pub(super) type Recovered = Result<String, &'static str>;

pub(super) struct Select<'a> {
    pub analysis: &'a Analysis,
    pub collapsed: &'a HashSet<ColumnRef>,
    table: &'a Profile,
    from: String,
    filter: Option<String>,
    pub joins: Vec<String>,
    /// The old columns whose values are in the base table.
    pub own: HashMap<&'a ColumnRef, &'a Lineage>,
    parts: &'a [Parts],
    /// The old columns that the base table has under another name, as they are.
    pub keys: HashMap<&'a ColumnRef, String>,
    /// The lists of the new table that are being walked, each with the name of its item.
    items: Vec<(FieldPath, String)>,
    pub notes: Vec<String>,
    pub has_lambda: bool,
}

impl<'a> Select<'a> {
    fn new(analysis: &'a Analysis, table: &'a Profile, collapsed: &'a HashSet<ColumnRef>, from: String) -> Self {
        let (filter, joins, own, parts, keys, items, notes, has_lambda) = Default::default();
        Self { analysis, collapsed, table, from, filter, joins, own, parts, keys, items, notes, has_lambda }
    }

    fn without_rows(
        analysis: &'a Analysis,
        table: &'a Profile,
        collapsed: &'a HashSet<ColumnRef>,
        reason: &str,
    ) -> Self {
        let notes = vec![format!("{} has no rows: {reason}.", table.table.name)];
        Self { filter: Some("false".to_owned()), notes, ..Self::new(analysis, table, collapsed, String::new()) }
    }

    pub fn of_kept_table(analysis: &'a Analysis, table: &'a Comparison, collapsed: &'a HashSet<ColumnRef>) -> Self {
        let mut select = Self::new(analysis, &table.old, collapsed, quoted_name(&table.new.table.name));
        match &table.portion {
            _ if table.is_blind() => {
                return Self::without_rows(analysis, &table.old, collapsed, "its new version has no records");
            }
            Some(portion) if portion.op == Op::Merge => match &portion.condition {
                Some(condition) => {
                    select.filter =
                        Some(condition.to_sql(Disclosure::UNRESTRICTED, |column| read(BASE, &column.path, &[])))
                }
                None => {
                    return Self::without_rows(
                        analysis,
                        &table.old,
                        collapsed,
                        "nothing tells them from those that it was merged with",
                    );
                }
            },
            _ => {}
        }
        select.own = table.columns.successors.iter().map(|lineage| (&lineage.source, lineage)).collect();
        Self { parts: &table.columns.parts, ..select }
    }

    /// Its rows are the keys, or the items of the lists, in the table that took the most of it.
    pub fn of_dropped_table(analysis: &'a Analysis, table: &'a Profile, collapsed: &'a HashSet<ColumnRef>) -> Self {
        let moves = analysis
            .traced
            .iter()
            .filter(|moved| table.has(&moved.source) && moved.route == Route::Direct && !moved.join.is_empty());
        let list_of = |moved: &Lineage| moved.target.path.lists().next().filter(|_| !moved.source.path.is_repeated());
        let usable = moves.clone().filter(|moved| list_of(moved).is_some() || !collapsed.contains(&moved.source));
        let Some(main) = usable.max_by_key(|moved| moved.target.rows) else {
            let reason = if moves.count() == 0 {
                "it was dropped"
            } else {
                "only one row's values are left for each of its keys"
            };
            return Self::without_rows(analysis, table, collapsed, reason);
        };
        let mut select = Self::new(analysis, table, collapsed, String::new());
        let mut columns = Vec::new();
        for (index, [left, right]) in main.join.iter().enumerate() {
            let Ok(key) = select.in_new_lake(BASE, right) else {
                return Self::without_rows(analysis, table, collapsed, "it was dropped, and so was its key");
            };
            columns.push((key, format!("key{index}")));
            select.keys.insert(left, format!("{BASE}.key{index}"));
        }
        let (keys, source) = (
            columns.iter().map(|(key, name)| format!("{key} AS {name}")).join(", "),
            quoted_name(&main.target.table.name),
        );
        if let Some(list) = list_of(main) {
            select.from =
                format!("(SELECT {keys}, unnest({}) AS item FROM {source} AS {BASE})", read_list(BASE, &list, &[]));
            select.own =
                moves.filter(|moved| list.contains(&moved.target.path)).map(|moved| (&moved.source, moved)).collect();
            select.items.push((list, format!("{BASE}.item")));
        } else {
            let filled = columns.iter().map(|(key, _)| format!("{key} IS NOT NULL")).join(" AND ");
            select.from = format!("(SELECT DISTINCT {keys} FROM {source} AS {BASE} WHERE {filled})");
            select
                .notes
                .push(format!("{} has only the rows that {} refers to.", table.table.name, main.target.table.name));
        }
        select
    }

    pub fn from(&self) -> &str {
        &self.from
    }

    pub fn write(&mut self) -> String {
        let schema = self.table.table.provider.schema();
        let columns = schema.fields().iter().map(|field| {
            let value = self.rebuild(&FieldPath::of_column(field.name()), field.data_type());
            format!("  {value} AS {}", quoted_name(field.name()))
        });
        let columns = columns.collect_vec().join(",\n");
        let from = (!self.from.is_empty()).then(|| format!("FROM {} AS {BASE}", self.from));
        let filter = self.filter.as_ref().map(|filter| format!("WHERE {filter}"));
        format!("SELECT\n{columns}\n{}", from.iter().chain(&self.joins).chain(&filter).join("\n"))
    }

    /// The old value at a path, of any type.
    fn rebuild(&mut self, path: &FieldPath, data_type: &DataType) -> String {
        let leaves = self.table.columns.iter().filter(|column| path.contains(&column.path)).collect_vec();
        let recovered = match (data_type, item_of(data_type)) {
            _ if self.from.is_empty() => return null(data_type),
            _ if leaves.is_empty() => Err("it had no fields"),
            _ if !data_type.is_nested() => self.leaf(leaves[0]).map(|value| self.with_old_type(value, leaves[0])),
            _ if let Some(whole) = self.unchanged(path, &leaves) => Ok(read(BASE, &whole, &self.items)),
            (DataType::Struct(fields), _) => {
                let members = fields.iter().map(|field| {
                    let value = self.rebuild(&path.then(Step::Field(field.name().clone())), field.data_type());
                    format!("{}, {value}", sql::string(field.name()))
                });
                let value = format!("named_struct({})", members.collect_vec().join(", "));
                let is_inside =
                    |leaf: &&ColumnRef| self.own.get(leaf).is_none_or(|kept| path.contains(&kept.target.path));
                let stayed = leaves.iter().all(is_inside) && leaves.iter().any(|leaf| self.own.contains_key(leaf));
                Ok(if stayed {
                    format!("CASE WHEN {} IS NOT NULL THEN {value} END", read(BASE, path, &self.items))
                } else {
                    value
                })
            }
            (DataType::Map(..), _) | (_, None) => Err("its keys or values changed"),
            (_, Some(item)) => self.list(path, item.data_type(), &leaves),
        };
        recovered.unwrap_or_else(|reason| {
            self.notes.push(format!("{path} is NULL: {reason}."));
            null(data_type)
        })
    }

    /// Where the new table has all of a nested value as it was.
    fn unchanged(&self, path: &FieldPath, leaves: &[&ColumnRef]) -> Option<FieldPath> {
        let place = |leaf: &&ColumnRef| {
            let kept = self.own.get(leaf).filter(|kept| is_plain(kept) && !needs_cast(&kept.target, leaf))?;
            kept.target.path.without_suffix(&leaf.path.steps[path.steps.len()..])
        };
        let whole = leaves.iter().map(place).all_equal_value().ok()??;
        let table = &self.own[leaves[0]].target.table;
        let fields = FieldPath::leaves(&table.provider.schema()).into_iter().filter(|(leaf, _)| whole.contains(leaf));
        // Where every list is empty, the new version does not show what else its items have.
        fields.map(|(leaf, _)| leaf).eq(leaves.iter().map(|leaf| self.own[leaf].target.path.clone())).then_some(whole)
    }

    fn list(&mut self, path: &FieldPath, item_type: &DataType, leaves: &[&'a ColumnRef]) -> Recovered {
        let item = path.then(Step::Items);
        let is_new = |list: &FieldPath| self.items.iter().all(|(walked, _)| walked != list);
        let heir = leaves.iter().find_map(|leaf| self.own.get(leaf)?.target.path.lists().find(is_new));
        if let Some(list) = heir {
            let (whole, name) = (read_list(BASE, &list, &self.items), format!("item{}", self.items.len() + 1));
            self.items.push((list, name.clone()));
            let value = self.rebuild(&item, item_type);
            self.items.pop();
            self.has_lambda = true;
            return Ok(format!("array_transform({whole}, {name} -> {value})"));
        }
        let &[leaf] = leaves else {
            return Err("the new lake does not keep the order of its items");
        };
        let is_glued =
            self.parts.iter().any(|parts| parts.whole == *leaf && matches!(parts.template, Some(Template::List)));
        if is_glued || self.own.get(leaf).is_some_and(|kept| matches!(kept.rule(), Rule::FromItems(_))) {
            return self.leaf(leaf);
        }
        if leaf.rows > self.table.rows {
            return Err("the new lake does not keep the order of its items");
        }
        let value = self.leaf(leaf)?;
        Ok(format!("CASE WHEN {value} IS NOT NULL THEN make_array({}) END", self.rebuild(&item, item_type)))
    }

    fn leaf(&mut self, column: &'a ColumnRef) -> Recovered {
        if let Some(key) = self.keys.get(column) {
            return Ok(key.clone());
        }
        if let Some(kept) = self.own.get(column) {
            return undone(kept, BASE, &self.items);
        }
        if let Some(parts) = self.parts.iter().find(|parts| parts.columns().contains(column)) {
            return self.of_parts(parts, column);
        }
        let copies = self.analysis.outline.kept.iter().flat_map(|table| &table.columns.copies);
        if let Some(copy) = copies.filter(|copy| copy.source == *column).at_most_one().ok().flatten() {
            return undone(copy, BASE, &self.items);
        }
        let moves = self.analysis.traced.iter().filter(|moved| moved.source == *column);
        let values = moves.map(|moved| self.moved(moved)).collect_vec();
        match &values.iter().flatten().collect_vec()[..] {
            [] => values.into_iter().next().unwrap_or(Err("it was dropped")),
            [only] => Ok(String::clone(only)),
            several => Ok(format!("coalesce({})", several.iter().join(", "))),
        }
    }

    fn of_parts(&mut self, found: &Parts, column: &ColumnRef) -> Recovered {
        let template = found.template.as_ref().ok_or("no one formula links the whole and its parts")?;
        let operand = |column: &ColumnRef| match template {
            Template::List if *column == found.whole => {
                Operand::new(read_list(BASE, &column.path, &self.items), column)
            }
            _ => Operand::new(read(BASE, &column.path, &self.items), column),
        };
        let Some(index) = found.parts.iter().position(|part| part == column) else {
            return Ok(template.glue(&found.parts.iter().map(operand).collect_vec()));
        };
        let part =
            template.cut(&operand(&found.whole), index).ok_or("nothing tells from which column each value came")?;
        self.notes.extend(
            template
                .is_ambiguous()
                .then(|| format!("{} is NULL where {} can be cut in two ways.", column.name, found.whole.name)),
        );
        if found.whole.null_share() > column.null_share() {
            self.notes.push(format!("{} is NULL where {} is.", column.name, found.whole.name));
        }
        Ok(part)
    }

    fn with_old_type(&self, value: String, column: &Column) -> String {
        let is_as_it_was = self
            .own
            .values()
            .any(|kept| *kept.source == *column && is_plain(kept) && !needs_cast(&kept.target, column));
        match &column.data_type {
            _ if is_as_it_was => value,
            DataType::Null => value,
            data_type => format!("arrow_try_cast({value}, {})", sql::string(&data_type.to_string())),
        }
    }
}

fn null(data_type: &DataType) -> String {
    format!("arrow_cast(NULL, {})", sql::string(&data_type.to_string()))
}

pub(in crate::diff) fn is_plain(lineage: &Lineage) -> bool {
    *lineage.rule() == Rule::Same && !matches!(lineage.support, Support::Distribution { unit: Some(_), .. })
}

/// The types of text files follow their values, and a cast would lose the new ones that do not fit.
fn needs_cast(new: &Column, old: &Column) -> bool {
    let is_guess = |column: &Column| column.table.typing(&column.path) != Typing::Declared;
    let is_retyped = crate::diff::types::has_new_type(old, new);
    old.data_type != new.data_type
        && !old.data_type.is_null()
        && (is_retyped || !is_guess(old) || new.data_type.is_null())
}

/// The source's value, from the target's in the table called `alias`.
pub(in crate::diff) fn undone(lineage: &Lineage, alias: &str, items: &[(FieldPath, String)]) -> Recovered {
    let Lineage { source, target, .. } = lineage;
    let undo = match &lineage.support {
        Support::Rows(fit) => {
            fit.undo.clone().ok_or("its new form has lost what it would take to give the old values back")?
        }
        Support::Distribution { unit: Some(unit), .. } => Rule::Unit(unit.inverse()),
        _ => Rule::Same,
    };
    let mut value = if let Rule::FromItems(_) = undo {
        read_list(alias, &target.path, items)
    } else {
        read(alias, &target.path, items)
    };
    if let Some(filler) = &lineage.filler {
        value = format!("nullif({value}, {})", sql::literal(filler, &target.data_type));
    }
    let operand = Operand::new(value, target);
    Ok(match (undo.to_sql(&operand, &source.data_type), source.sketch.range()) {
        // Floating-point arithmetic leaves noise in the last places.
        (Some(number), Some([least, greatest])) if matches!(undo, Rule::Unit(_)) => {
            let digits = least.abs().max(greatest.abs()).max(1.0).log10() as i32;
            format!("round({number}, {})", if source.data_type.is_integer() { 0 } else { (13 - digits).max(0) })
        }
        (value, _) => value.unwrap_or(operand.sql),
    })
}

/// The value at a path of a new table. Of a list that is not being walked, it takes the first item.
pub(super) fn read(alias: &str, path: &FieldPath, items: &[(FieldPath, String)]) -> String {
    let (start, done) = match items.iter().rfind(|(list, _)| list.contains(path)) {
        Some((list, item)) => (item.clone(), list.steps.len()),
        None => (format!("{alias}.{}", quoted_name(&path.column)), 0),
    };
    path.steps[done..].iter().fold(start, |outer, step| match step {
        Step::Field(name) => format!("get_field({outer}, {})", sql::string(name)),
        Step::Items => format!("array_element({outer}, 1)"),
    })
}

/// The list whose items are at this path.
fn read_list(alias: &str, path: &FieldPath, items: &[(FieldPath, String)]) -> String {
    read(alias, path.without_suffix(&[Step::Items]).as_ref().unwrap_or(path), items)
}
