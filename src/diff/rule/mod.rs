//! The ways in which a new value can follow from an old one.
//!
//! A rule is proposed from a few examples, and then measured on all the rows.

mod codes;
mod date;
mod near;
mod text;
mod unit;
mod zone;

use std::sync::Arc;

use datafusion::arrow::compute::kernels::cast_utils::string_to_timestamp_nanos;
use datafusion::arrow::datatypes::DataType;
use itertools::Itertools;

pub(super) use self::codes::Codes;
use self::date::Redating;
pub(super) use self::near::Wear;
use self::text::Respelling;
pub(super) use self::unit::{Unit, median};
use super::agreement::{Agreement, Trial};
use super::disclosure::Constant;
use super::sql::{self, Operand};
use crate::planner::{Cell, Column, Content};

/// A rule must explain this much more than a simpler one to be preferred to it.
const MARGIN: f64 = 0.05;
const MAX_EXAMPLES: usize = 128;
const SEPARATORS: [&str; 7] = [", ", ",", "; ", ";", "|", "/", " "];

/// An old value and the new one on the same row.
type Example<'a> = (&'a Cell, &'a Cell);
type Proposal = fn(&[Example]) -> Option<Rule>;

const CAST: Proposal = |examples| examples.iter().any(|(a, b)| a.hash != b.hash && is_cast(a, b)).then_some(Rule::Cast);
const UNIT: Proposal = |examples| Unit::propose(examples).map(Rule::Unit);
const DATE: Proposal = |examples| Redating::propose(examples).map(Rule::Date);
const TEXT: Proposal = |examples| Respelling::propose(examples).map(Rule::Text);

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Rule {
    Same,
    /// Not equal, but a plain cast makes them so, as it does `'1.50'` and 1.5.
    Cast,
    Unit(Unit),
    Date(Redating),
    Text(Respelling),
    Codes(Arc<Codes>),
    /// Text became a list, by this separator.
    ToItems(&'static str),
    FromItems(&'static str),
    /// One of the two is a list that holds the other.
    AnyItem,
}

/// A rule, and how well it explains a trial.
#[derive(Clone, Debug)]
pub(super) struct Fit {
    pub rule: Rule,
    /// The rule that gives the old values back, unless they were lost on the way.
    pub undo: Option<Rule>,
    pub agreement: Agreement,
}

impl Fit {
    pub fn same(agreement: Agreement) -> Self {
        Self { rule: Rule::Same, undo: Some(Rule::Same), agreement }
    }

    /// For a source that is still there. What is merely computed from it, such as a slug, is no copy.
    pub fn of_copy(trial: Trial) -> Self {
        Self::among(trial, &[CAST, UNIT], || None).with_near_misses(trial, Wear::Typos)
    }

    /// Any rule but a code table.
    pub fn best(trial: Trial) -> Self {
        let has_lists = |cells: &[Cell]| cells.iter().any(|cell| cell.items().is_some());
        let any_item = || (has_lists(trial.source) != has_lists(trial.target)).then_some(Rule::AnyItem);
        Self::among(trial, &[UNIT, DATE, TEXT, CAST, propose_items], any_item)
    }

    /// A code table fits any two columns that tell the same rows apart, so it is tried last of all.
    pub fn of_codes(trial: Trial, source: &Column, target: &Column) -> Option<Self> {
        let codes = Codes::propose(trial, source, target)?;
        let (freedom, mut fit) = (codes.freedom(), Self::by_codes(codes));
        fit.agreement = fit.rule.measure(trial);
        fit.agreement.evidence -= freedom;
        Some(fit)
    }

    pub fn by_codes(codes: Codes) -> Self {
        let undo = codes.reversed().map(|codes| Rule::Codes(codes.into()));
        Self { rule: Rule::Codes(codes.into()), undo, agreement: Agreement::default() }
    }

    fn among(trial: Trial, proposals: &[Proposal], last_resort: impl FnOnce() -> Option<Rule>) -> Self {
        let mut best = Self::same(Rule::Same.measure(trial));
        if best.agreement.strength_where_filled >= 1.0 - MARGIN {
            return best;
        }
        let examples = examples(trial.pairs().map(|(_, source, target)| (source, target)));
        for rule in proposals.iter().filter_map(|propose| propose(&examples)).chain(last_resort()) {
            let agreement = rule.measure(trial);
            if agreement.strength > best.agreement.strength + rule.margin() {
                (best.rule, best.agreement) = (rule, agreement);
            }
        }
        if best.rule != Rule::Same {
            best.undo = best.rule.undo(trial);
        }
        best
    }

    /// The strength, less a little for a rule, so that the simpler of two explanations wins.
    pub fn merit(&self) -> f64 {
        self.agreement.strength - if self.rule == Rule::Same { 0.0 } else { 0.03 }
    }
}

impl Rule {
    pub fn measure(&self, trial: Trial) -> Agreement {
        match self {
            Self::Same => trial.measure(|source, target| source.hash == target.hash),
            rule => trial.measure(|source, target| rule.converts(source, target)),
        }
    }

    pub fn converts(&self, source: &Cell, target: &Cell) -> bool {
        let is_same = source.hash == target.hash;
        match (self, source.items(), target.items()) {
            (Self::Same, ..) => is_same,
            (_, Some(a), Some(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| self.converts(a, b)),
            (Self::Cast, ..) => is_same || is_cast(source, target),
            (Self::Unit(unit), ..) => source.number().zip(target.number()).is_some_and(|(a, b)| unit.converts(a, b)),
            (Self::Date(redating), ..) => redating.converts(source, target),
            (Self::Text(respelling), ..) => respelling.converts(source, target),
            (Self::Codes(codes), ..) => codes.converts(source, target),
            (Self::ToItems(separator), _, Some(items)) => is_joined(source, items, separator),
            (Self::FromItems(separator), Some(items), _) => is_joined(target, items, separator),
            (Self::AnyItem, Some(items), _) => items.iter().any(|item| item.hash == target.hash),
            (Self::AnyItem, _, Some(items)) => items.iter().any(|item| item.hash == source.hash),
            _ => is_same,
        }
    }

    /// Tidying the case or the spaces of a few values is a correction, not a rule.
    fn margin(&self) -> f64 {
        if matches!(self, Self::Text(respelling) if !respelling.pads()) { 4.0 * MARGIN } else { MARGIN }
    }

    /// Some way of respelling fits any two corrected values.
    pub fn needed_evidence(&self) -> f64 {
        if matches!(self, Self::Text(_)) { 3.0 } else { 1.0 }
    }

    /// Proposes the rules again, from the new values to the old. One must fit every row that this one does.
    fn undo(&self, trial: Trial) -> Option<Self> {
        let pairs = trial.pairs().filter(|(_, source, target)| self.converts(source, target));
        let pairs = pairs.map(|(_, source, target)| (target, source)).collect_vec();
        if *self == Self::AnyItem {
            let is_uniform =
                |cell: &Cell| cell.items().is_none_or(|items| items.iter().map(|item| item.hash).all_equal());
            return pairs.iter().all(|(a, b)| is_uniform(a) && is_uniform(b)).then_some(Self::Same);
        }
        let examples = examples(pairs.iter().copied());
        let mut rules = [UNIT, DATE, TEXT, propose_items].into_iter().filter_map(|propose| propose(&examples));
        // A cast reads any spelling, but writes only the plain one.
        let casts_back = |(new, old): &Example| new.hash == old.hash || (old.text().is_none() && is_cast(new, old));
        let by_rule = rules.find(|rule| pairs.iter().all(|(new, old)| rule.converts(new, old)));
        by_rule.or_else(|| pairs.iter().all(casts_back).then_some(Self::Cast))
    }

    /// The constants that it took from the data. `columns` are its source and its target.
    pub fn list_constants<'a>(&'a self, [source, target]: [&'a Column; 2]) -> Vec<Constant<'a>> {
        match self {
            Self::Text(respelling) => respelling.list_fragments().map(Constant::Fragment).collect(),
            Self::Codes(codes) => codes
                .pairs()
                .flat_map(|(old, new)| [Constant::Value(old, source), Constant::Value(new, target)])
                .collect(),
            Self::Same
            | Self::Cast
            | Self::Unit(_)
            | Self::Date(_)
            | Self::ToItems(_)
            | Self::FromItems(_)
            | Self::AnyItem => Vec::new(),
        }
    }

    /// `None` if there is nothing to compute. The result may still need a cast to `target`.
    pub fn to_sql(&self, operand: &Operand, target: &DataType) -> Option<String> {
        let list = operand.sql.trim_end_matches("[]");
        Some(match self {
            Self::Same | Self::Cast | Self::AnyItem => return None,
            Self::Unit(unit) => unit.to_sql(&operand.as_number()),
            Self::Date(redating) => redating.to_sql(operand),
            Self::Text(respelling) => respelling.to_sql(operand),
            Self::Codes(codes) => codes.to_sql(operand, target),
            Self::ToItems(separator) => format!("string_to_array({}, {})", operand.as_text(), sql::string(separator)),
            Self::FromItems(separator) => format!("array_to_string({list}, {})", sql::string(separator)),
        })
    }
}

/// One for each of the first old values. Two lists of one length give their items.
fn examples<'a>(pairs: impl Iterator<Item = Example<'a>>) -> Vec<Example<'a>> {
    let items = pairs.flat_map(|(old, new)| match old.items().zip(new.items()) {
        Some((old, new)) if old.len() == new.len() => old.iter().zip(new),
        _ => std::slice::from_ref(old).iter().zip(std::slice::from_ref(new)),
    });
    items.unique_by(|(old, _)| old.hash).take(MAX_EXAMPLES).collect()
}

/// The first of the candidates that fits the most examples, if it fits half of them.
fn best_fitting<T>(
    candidates: impl IntoIterator<Item = T>,
    examples: &[Example],
    converts: impl Fn(&T, &Cell, &Cell) -> bool,
) -> Option<T> {
    let fitted =
        |candidate: T| (examples.iter().filter(|(old, new)| converts(&candidate, old, new)).count(), candidate);
    let (rows, best) = candidates.into_iter().map(fitted).min_by_key(|(rows, _)| std::cmp::Reverse(*rows))?;
    (rows > 0 && 2 * rows >= examples.len()).then_some(best)
}

fn propose_items(examples: &[Example]) -> Option<Rule> {
    let lists =
        examples.iter().copied().filter(|(old, new)| old.items().is_some() != new.items().is_some()).collect_vec();
    best_fitting([SEPARATORS.map(Rule::ToItems), SEPARATORS.map(Rule::FromItems)].concat(), &lists, Rule::converts)
}

fn is_joined(text: &Cell, items: &[Cell], separator: &str) -> bool {
    text.text()
        .is_some_and(|text| text.split(separator).map(|item| Some(item.into())).eq(items.iter().map(Cell::spelled)))
}

fn is_cast(a: &Cell, b: &Cell) -> bool {
    use Content::{Boolean, Instant, Number, Text};
    match (&a.content, &b.content) {
        (Text(text), &Number(number)) | (&Number(number), Text(text)) => text.trim().parse() == Ok(number),
        (Text(text), &Instant(nanos)) | (&Instant(nanos), Text(text)) => {
            string_to_timestamp_nanos(text).is_ok_and(|parsed| parsed as f64 == nanos)
        }
        (&Boolean(flag), &Number(number)) | (&Number(number), &Boolean(flag)) => number == f64::from(flag),
        (&Boolean(flag), Text(text)) | (Text(text), &Boolean(flag)) => {
            text.eq_ignore_ascii_case(if flag { "true" } else { "false" })
        }
        // Between single and double precision.
        (&Number(a), &Number(b)) => a.fract() != 0.0 && a as f32 == b as f32,
        _ => false,
    }
}
