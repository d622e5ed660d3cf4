//! The report as one page: old tables on the left, new ones on the right, and the operations between them.

use std::collections::{BTreeSet, HashMap};

use askama::Template;
use datafusion::arrow::array::RecordBatch;
use datafusion::common::{DataFusionError, Result};
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;

use super::omissions::{OmissionLine, describe_omissions};
use super::wording;
use crate::diff::{Analysis, Op, Operation, Shape};
use crate::error::one_line;

#[derive(Template)]
#[template(path = "diff.html")]
struct Page<'a> {
    lakes: &'a [String; 2],
    summary: String,
    kinds: BTreeSet<Op>,
    /// Each with its number, which its ids have.
    rows: Vec<(usize, &'a Row<'a>)>,
    /// The tables that were compared and have no operation, each with what is known of its rows.
    tables_without_operations: Vec<(&'a str, String)>,
    omissions: Vec<OmissionLine>,
}

/// A table's two versions, and the operations that end there.
struct Row<'a> {
    cards: [Option<Card<'a>>; 2],
    chips: Vec<Chip<'a>>,
    view: Option<String>,
}

struct Card<'a> {
    shape: Shape,
    /// Those that an operation concerns, with their types.
    columns: IndexMap<&'a str, &'a str>,
}

struct Chip<'a> {
    operation: &'a Operation,
    verb: String,
    rule: Option<String>,
    join: Vec<String>,
    evidence: String,
    /// The ids of the elements at which its line starts and ends.
    ends: [Option<String>; 2],
}

/// A whole page, which needs no network and holds no cell values but labels.
pub async fn html(analysis: &Analysis) -> Result<String> {
    let (diff, mut views) = (&analysis.diff, analysis.public_views().await?);
    let mut rows = analysis.shapes().into_iter().map(Row::new).collect_vec();
    let places = [0, 1].map(|side| {
        let names = rows.iter().map(|row| Some(row.cards[side].as_ref()?.shape.name.clone()));
        names.enumerate().filter_map(|(index, name)| Some((name?, index))).collect::<HashMap<_, _>>()
    });
    // In the order of the text, with the two ends of a move side by side.
    let mut order = IndexSet::new();
    for operation in wording::by_table(diff).flatten() {
        let Operation { from_table, from_column, from_type, to_table, to_column, to_type, .. } = operation;
        let place = |side: usize, table: &Option<String>| places[side].get(table.as_ref()?).copied();
        let (source_row, target_row) = (place(0, from_table), place(1, to_table));
        let ends = [(0, source_row, from_column, from_type), (1, target_row, to_column, to_type)];
        let ends = ends.map(|(side, row, column, data_type)| {
            let card = rows[row?].cards[side].as_mut()?;
            let column =
                column.as_deref().map(|name| card.columns.insert_full(name, data_type.as_deref().unwrap_or("")).0);
            Some(format!("t{}-{side}{}", row?, column.map(|number| format!("-{number}")).unwrap_or_default()))
        });
        order.extend(source_row.into_iter().chain(target_row));
        if let Some(row) = target_row.or(source_row) {
            rows[row].chips.push(Chip::new(operation, ends));
        }
    }
    for &index in &order {
        rows[index].view = rows[index].cards[0].as_ref().and_then(|card| views.remove(&card.shape.name));
    }
    let is_compared = |name: &str| !diff.omissions.iter().any(|omission| omission.fails_gate && omission.table == name);
    let remaining = rows.iter().enumerate().filter(|(index, _)| !order.contains(index));
    let remaining =
        remaining.filter_map(|(_, row)| Some((row.cards[1].as_ref()?.shape.name.as_str(), row.describe_rows())));
    let page = Page {
        lakes: &analysis.lakes,
        summary: wording::summary(diff, str::to_owned) + &wording::passed_over(diff, one_line),
        kinds: diff.operations.iter().map(|operation| operation.op).collect(),
        tables_without_operations: remaining.filter(|(name, _)| is_compared(name)).collect(),
        omissions: describe_omissions(&diff.omissions),
        rows: order.into_iter().map(|index| (index, &rows[index])).collect(),
    };
    render(&page)
}

impl Row<'_> {
    fn new(shapes: [Option<Shape>; 2]) -> Self {
        let cards = shapes.map(|shape| shape.map(|shape| Card { shape, columns: IndexMap::new() }));
        Self { cards, chips: Vec::new(), view: None }
    }

    /// A schema diff counts the rows of a table, but does not compare them all.
    fn describe_rows(&self) -> String {
        match self.cards.each_ref().map(|card| card.as_ref().and_then(|card| card.shape.rows)) {
            [None, None] => "identical files".to_owned(),
            [Some(old), Some(new)] if old != new => format!("{old} → {}", super::counted(new as usize, "row")),
            [_, Some(count)] | [Some(count), _] => super::counted(count as usize, "row"),
        }
    }
}

impl Card<'_> {
    fn note(&self) -> String {
        let rows = self.shape.rows.map(|rows| super::counted(rows as usize, "row"));
        rows.into_iter().chain([super::counted(self.shape.columns, "column")]).join(", ")
    }
}

impl<'a> Chip<'a> {
    fn new(operation: &'a Operation, ends: [Option<String>; 2]) -> Self {
        let rule = match operation.op {
            Op::Recode if operation.transform.is_none() => Some(wording::description(operation)),
            _ => operation.transform.clone(),
        };
        let (verb, evidence) = (wording::verb(operation), wording::evidence(operation));
        Self { operation, verb, rule, join: wording::join(operation).collect(), evidence, ends }
    }
}

#[derive(Template)]
#[template(path = "table.html")]
struct Table {
    /// Each column's name and type, and whether it holds numbers.
    columns: Vec<(String, String, bool)>,
    rows: Vec<Vec<Option<String>>>,
}

/// An HTML table of some rows, for a notebook.
pub fn html_table(rows: &RecordBatch) -> Result<String> {
    let fields = rows.schema_ref().fields().iter();
    let columns =
        fields.map(|field| (field.name().clone(), field.data_type().to_string(), field.data_type().is_numeric()));
    let mut table = Table { columns: columns.collect(), rows: vec![Vec::new(); rows.num_rows()] };
    for column in rows.columns() {
        let (formatter, nulls) = (crate::output::create_formatter(column, "NULL")?, column.logical_nulls());
        for (index, row) in table.rows.iter_mut().enumerate() {
            row.push(
                nulls.as_ref().is_none_or(|nulls| nulls.is_valid(index)).then(|| formatter.value(index).to_string()),
            );
        }
    }
    render(&table)
}

pub(crate) fn render(template: &impl Template) -> Result<String> {
    template.render().map_err(|error| DataFusionError::External(error.into()))
}
