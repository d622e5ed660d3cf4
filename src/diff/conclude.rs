//! Names the operation that each finding amounts to.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::agreement::Agreement;
use super::compare::Comparison;
use super::disclosure::Disclosure;
use super::lineage::{Lineage, Route, Support};
use super::parts::Parts;
use super::rule::Rule;
use super::sql::{self, Operand};
use super::study::Study;
use super::types::{cast_transform, has_new_type, is_widening};
use super::{Basis, Equality, JoinKind, Op, Operation, Outline};
use crate::lake::Typing;
use crate::planner::{Column, ColumnRef};

const BY_NAME: f64 = 0.7;
/// What is left of the confidence where the data supports another answer as well.
const AMBIGUOUS: f64 = 0.75;
const MAX_ALTERNATIVES: usize = 5;

pub(super) fn operations(study: &Study, outline: &Outline, traced: &[Lineage], is_one_table: bool) -> Vec<Operation> {
    let (lakes, disclosure) = (Lakes::new(study, outline), study.disclosure());
    // A column that came out as a copy, but is the key of a move, was added for that move.
    let keys: HashSet<&ColumnRef> = traced.iter().flat_map(|lineage| lineage.join.iter().flatten()).collect();
    let copies = outline
        .kept
        .iter()
        .flat_map(|comparison| &comparison.columns.copies)
        .filter(|copy| !keys.contains(&copy.target));
    let carried = traced.iter().chain(copies).collect_vec();
    let explained: HashSet<&ColumnRef> = carried.iter().flat_map(|lineage| lineage.ends()).collect();

    let mut operations = carried.iter().map(|lineage| lakes.carried(lineage)).collect_vec();
    for comparison in &outline.kept {
        operations.extend(lakes.table_change(comparison).filter(|_| !is_one_table));
        operations.extend(comparison.columns.parts.iter().flat_map(|parts| of_parts(parts, disclosure)));
        operations.extend(comparison.columns.successors.iter().filter_map(|lineage| lakes.change(lineage)));
        let is_open = |column: &&ColumnRef| !explained.contains(column);
        operations.extend(
            comparison
                .gone()
                .into_iter()
                .filter(is_open)
                .map(|column| Operation::new(Op::Drop).from(column, disclosure)),
        );
        operations.extend(
            comparison
                .appeared()
                .into_iter()
                .filter(is_open)
                .map(|column| Operation::new(Op::Add).to(column, disclosure)),
        );
    }
    for table in &outline.dropped {
        operations.push(Operation { from_table: Some(table.table.name.clone()), ..Operation::new(Op::DropTable) });
    }
    for table in &outline.added {
        operations.push(Operation { to_table: Some(table.table.name.clone()), ..Operation::new(Op::AddTable) });
    }
    // The parts of a table that was split may all have lost one column.
    let operations = operations.into_iter().map(Operation::with_statement);
    let mut operations = operations.unique_by(|found| (found.op, found.ends().map(Clone::clone))).collect_vec();
    for operation in &mut operations {
        (operation.table, operation.confidence) = (lakes.home(operation), rounded(operation.confidence, 2));
    }
    operations.sort_by_cached_key(|operation| (operation.table.clone(), !operation.breaking, operation.op));
    operations
}

/// Translates the old lake's names into the new lake's.
struct Lakes<'a> {
    study: &'a Study,
    tables: HashMap<&'a str, &'a str>,
    old_columns: HashSet<&'a ColumnRef>,
    successors: HashMap<&'a ColumnRef, &'a ColumnRef>,
}

impl<'a> Lakes<'a> {
    fn new(study: &'a Study, outline: &'a Outline) -> Self {
        let kept = || outline.kept.iter();
        Self {
            study,
            tables: kept().map(|table| (table.old.table.name.as_str(), table.new.table.name.as_str())).collect(),
            old_columns: kept().flat_map(|table| &table.old.columns).collect(),
            successors: kept()
                .flat_map(|table| &table.columns.successors)
                .map(|lineage| (&lineage.source, &lineage.target))
                .collect(),
        }
    }

    /// The table under which an operation is listed: the one whose queries it concerns.
    fn home(&self, operation: &Operation) -> String {
        match (operation.op, &operation.from_table, &operation.to_table) {
            (Op::Split, Some(old), _) if operation.from_column.is_none() => old.clone(),
            (Op::Move | Op::Drop, Some(old), _) => self.tables.get(old.as_str()).copied().unwrap_or(old).to_owned(),
            (_, old, new) => new.iter().chain(old).next().cloned().unwrap_or_default(),
        }
    }

    fn new_names(&self, column: &ColumnRef) -> (String, String) {
        let table = column.table.name.as_str();
        let table = if self.old_columns.contains(column) { self.tables[table] } else { table };
        (table.to_owned(), self.study.disclosure().format_name(self.successors.get(column).unwrap_or(&column)))
    }

    fn carried(&self, lineage: &Lineage) -> Operation {
        let stays =
            self.successors.contains_key(&lineage.source) || (lineage.join.is_empty() && lineage.fit().is_some());
        self.describe(if stays { Op::Copy } else { Op::Move }, lineage)
    }

    /// What happened to a column that is still in its table, if anything.
    fn change(&self, lineage: &Lineage) -> Option<Operation> {
        if !lineage.keeps_name() {
            return Some(self.describe(Op::Rename, lineage));
        }
        let (Lineage { source, target, .. }, options) = (lineage, &self.study.options);
        let is_retyped = has_new_type(source, target);
        // A new type already shows that the column was worked on.
        let threshold =
            if is_retyped { options.recode_threshold.min(options.rename_threshold) } else { options.recode_threshold };
        let fit = lineage
            .fit()
            .filter(|fit| fit.agreement.strength >= threshold && fit.agreement.evidence >= fit.rule.needed_evidence());
        let is_recoded = match fit.map(|fit| &fit.rule) {
            None | Some(Rule::Same | Rule::Cast | Rule::AnyItem) => {
                matches!(lineage.support, Support::Distribution { .. })
            }
            // A plain cast gives 7 back from `007`.
            Some(Rule::Text(respelling)) if is_retyped && source.data_type.is_numeric() && respelling.pads() => false,
            Some(rule) => !is_only_read_differently(lineage, rule),
        };
        // Amounts compare as numbers, but a new or a lost currency symbol breaks other people's parsers.
        let [old_currency, new_currency] = lineage.ends().map(|column| column.table.has_currency(&column.path));
        let has_new_format = old_currency.zip(new_currency).is_some_and(|(old, new)| old != new);
        if is_recoded || has_new_format || date_transform(lineage).is_some() {
            return Some(self.describe(Op::Recode, lineage));
        }
        let is_same_kind =
            source.kind.zip(target.kind).is_none_or(|(old, new)| old == new || (old.is_number() && new.is_number()));
        let agrees = lineage.strength() >= options.rename_threshold && !matches!(lineage.rule(), Rule::Unit(_));
        let by_schema = Lineage::new(source, target, Support::Name);
        is_retyped.then(|| match agrees || is_same_kind {
            true => {
                let cast = cast_transform(source, target).filter(|_| self.study.disclosure().allows_transform(lineage));
                let retype = self.describe(Op::Retype, if agrees { lineage } else { &by_schema });
                Operation {
                    breaking: !is_widening(&source.data_type, &target.data_type),
                    transform: retype.transform.clone().or(cast),
                    confidence: 1.0,
                    ..retype
                }
            }
            // No cast gives the old values back, so they changed by a rule that was not found.
            false => self.describe(Op::Recode, &by_schema),
        })
    }

    fn describe(&self, op: Op, lineage: &Lineage) -> Operation {
        let Lineage { source, target, .. } = lineage;
        let disclosure = self.study.disclosure();
        let (operation, operand) =
            (Operation::new(op).from(source, disclosure).to(target, disclosure), Operand::of(source));
        let mut operation = match &lineage.support {
            Support::Rows(fit) => {
                let transform = fit.rule.to_sql(&operand, &target.data_type);
                Operation { transform, ..operation.on_rows(fit.agreement) }
            }
            &Support::Distribution { confidence, unit } => {
                let transform = unit.map(|unit| unit.to_sql(&operand.as_number()));
                Operation { basis: Basis::Distribution, confidence, transform, ..operation }
            }
            Support::Name => Operation { confidence: BY_NAME, ..operation },
        };
        if self.study.hints.states(source, target) {
            (operation.basis, operation.confidence) = (Basis::Hint, 1.0);
        } else if !lineage.alternatives.is_empty() {
            operation.confidence *= AMBIGUOUS;
        }
        let kind = if lineage.route == Route::Pattern { JoinKind::Pattern } else { JoinKind::Equal };
        let equality = |[left, right]: &[ColumnRef; 2]| {
            let ((left_table, left_column), (right_table, right_column)) =
                (self.new_names(left), self.new_names(right));
            Equality { left_table, left_column, right_table, right_column, kind }
        };
        let alternative = |other| if op == Op::Rename { self.describe(op, other) } else { self.carried(other) };
        let alternatives = lineage.alternatives.iter().map(|other| alternative(other).with_statement().statement);
        let qualified = |column: &ColumnRef| {
            format!(
                "{}.{}",
                sql::name(&self.new_names(column).0),
                Operand::of(self.successors.get(column).unwrap_or(&column)).sql
            )
        };
        let transform = operation.transform.take().or_else(|| date_transform(lineage));
        Operation {
            transform: transform.filter(|_| disclosure.allows_transform(lineage)),
            join_on: lineage.join.iter().map(equality).collect(),
            condition: lineage.condition.as_ref().map(|condition| condition.to_sql(disclosure, qualified)),
            alternatives: alternatives.unique().take(MAX_ALTERNATIVES).collect(),
            ..operation
        }
    }

    fn table_change(&self, comparison: &Comparison) -> Option<Operation> {
        let (old, new, portion) = (&comparison.old.table.name, &comparison.new.table.name, comparison.portion.as_ref());
        let fits = comparison.columns.successors.iter().filter_map(Lineage::fit).map(|fit| fit.agreement).collect_vec();
        let mut operation = Operation {
            from_table: Some(old.clone()),
            to_table: Some(new.clone()),
            condition: portion
                .and_then(|portion| portion.condition.as_ref())
                .map(|condition| condition.to_sql(self.study.disclosure(), |column| Operand::of(column).sql)),
            basis: Basis::Distribution,
            confidence: BY_NAME,
            ..Operation::new(portion.map_or(Op::RenameTable, |portion| portion.op))
        };
        if !fits.is_empty() {
            let mean = |value: fn(&Agreement) -> f64| fits.iter().map(value).sum::<f64>() / fits.len() as f64;
            operation.basis = Basis::Rows;
            operation.confidence = mean(Agreement::confidence);
            operation.agreement = Some(rounded(mean(Agreement::share), 4));
            operation.rows_checked = Some(comparison.shared_rows as u64);
        }
        if self.study.hints.states_tables(old, new) {
            (operation.basis, operation.confidence) = (Basis::Hint, 1.0);
        }
        (old != new || portion.is_some()).then_some(operation)
    }
}

fn of_parts(found: &Parts, disclosure: Disclosure) -> impl Iterator<Item = Operation> {
    let Parts { is_split, whole, parts, agreement, template } = found;
    let template = template.as_ref().filter(|_| disclosure.allows_template(found));
    parts.iter().enumerate().map(move |(index, part)| {
        let (operation, transform) = if *is_split {
            let cut = template.and_then(|template| template.cut(&Operand::of(whole), index));
            (Operation::new(Op::Split).from(whole, disclosure).to(part, disclosure), cut)
        } else {
            let glued =
                template.map(|template| template.glue(&parts.iter().map(|part| Operand::of(part)).collect_vec()));
            (Operation::new(Op::Merge).from(part, disclosure).to(whole, disclosure), glued)
        };
        Operation { transform, ..operation.on_rows(*agreement) }
    })
}

/// Whether the text is the same in both versions, and only our reader took it for a value in one.
fn is_only_read_differently(lineage: &Lineage, rule: &Rule) -> bool {
    let Lineage { source, target, .. } = lineage;
    let is_parsed =
        |column: &Column| column.table.typing(&column.path) == Typing::Inferred && !column.data_type.is_string();
    match rule {
        Rule::Date(redating) => {
            let (text, parsed) = match redating.patterns() {
                [Some(pattern), None] => (pattern, target),
                [None, Some(pattern)] => (pattern, source),
                _ => return false,
            };
            let as_read = text.replace("%-", "%").replace("%b", "%B");
            parsed.table.date_spelling(&parsed.path).is_some_and(|date| as_read.starts_with(&date.replace("%b", "%B")))
        }
        Rule::Text(respelling) => {
            let is_other_format = source.table.typing(&source.path) != target.table.typing(&target.path);
            let [old, new] = [source, target].map(|column| column.data_type.is_string());
            (is_other_format || respelling.only_restyles())
                && ((is_parsed(source) && new) || (is_parsed(target) && old))
        }
        _ => false,
    }
}

impl Operation {
    fn ends(&self) -> [&Option<String>; 4] {
        [&self.from_table, &self.from_column, &self.to_table, &self.to_column]
    }

    fn on_rows(self, rows: Agreement) -> Self {
        let (agreement, rows_checked) = (Some(rounded(rows.share(), 4)), Some(rows.rows as u64));
        Self { basis: Basis::Rows, confidence: rows.confidence(), agreement, rows_checked, ..self }
    }

    fn from(self, column: &Column, disclosure: Disclosure) -> Self {
        let [from_table, from_column, from_type] = format_column(column, disclosure);
        Self { from_table, from_column, from_type, ..self }
    }

    fn to(self, column: &Column, disclosure: Disclosure) -> Self {
        let [to_table, to_column, to_type] = format_column(column, disclosure);
        Self { to_table, to_column, to_type, ..self }
    }
}

fn format_column(column: &Column, disclosure: Disclosure) -> [Option<String>; 3] {
    [column.table.name.clone(), disclosure.format_name(column), column.data_type.to_string()].map(Some)
}

/// Dates compare as dates, but a new spelling in a text file breaks other people's parsers.
fn date_transform(lineage: &Lineage) -> Option<String> {
    let [old, new] = [&lineage.source, &lineage.target].map(|column| column.table.date_spelling(&column.path));
    let (old, new) = old.zip(new)?;
    (old != new).then(|| format!("to_char({}, '{new}')", Operand::of(&lineage.source).sql))
}

/// Rounds down, so that only all rows make 1.
fn rounded(number: f64, places: i32) -> f64 {
    let power = 10f64.powi(places);
    (number * power + 1e-9).floor() / power
}
