//! Where the values of a column come from.

use datafusion::common::Column;
use datafusion::logical_expr::{Distinct, Expr, LogicalPlan};

use super::tree::{Tree, columns_of};
use crate::lake::FileName;

/// A column of a table, or else a value that an aggregate or a window has made of many rows.
pub(super) enum Origin {
    Stored { scan: usize, column: String },
    Summary,
}

impl Tree {
    /// As the lake calls it.
    pub fn table_name(&self, scan: usize) -> Option<String> {
        let LogicalPlan::TableScan(scan) = &self.nodes[scan].plan else { return None };
        let name = scan.table_name.table();
        Some(name.rsplit('/').next().and_then(FileName::parse).map_or(name, |file| file.stem).to_owned())
    }

    /// For an expression over the inputs of an operator.
    pub fn origins_below(&self, id: usize, expr: &Expr) -> Vec<Origin> {
        let of_column =
            |column: Column| self.nodes[id].inputs.iter().flat_map(move |&input| self.origins(input, &column));
        columns_of(expr).into_iter().flat_map(of_column).collect()
    }

    /// For a column of an operator's output.
    pub fn origins(&self, id: usize, column: &Column) -> Vec<Origin> {
        let node = &self.nodes[id];
        let Some(index) = node.plan.schema().maybe_index_of_column(column) else {
            return Vec::new();
        };
        let at = |input: usize, index: usize| self.origins(input, &self.schema(input).qualified_field(index).into());
        let summary = |expr: Option<&Expr>| {
            expr.into_iter().flat_map(|expr| self.origins_below(id, expr)).chain([Origin::Summary]).collect()
        };
        match &node.plan {
            LogicalPlan::TableScan(_) => vec![Origin::Stored { scan: id, column: column.name.clone() }],
            LogicalPlan::Projection(projection) => self.origins_below(id, &projection.expr[index]),
            LogicalPlan::Distinct(Distinct::On(distinct)) => self.origins_below(id, &distinct.select_expr[index]),
            LogicalPlan::SubqueryAlias(_) | LogicalPlan::Union(_) => {
                node.inputs.iter().flat_map(|&input| at(input, index)).collect()
            }
            LogicalPlan::Unnest(unnest) => at(node.inputs[0], unnest.dependency_indices[index]),
            LogicalPlan::Aggregate(aggregate) => match (node.plan.schema().fields().len() - index)
                .checked_sub(aggregate.aggr_expr.len() + 1)
            {
                None => summary(aggregate.aggr_expr.iter().rev().nth(node.plan.schema().fields().len() - index - 1)),
                Some(_) => match aggregate.group_expr.get(index) {
                    Some(key) if !matches!(key, Expr::GroupingSet(_)) => self.origins_below(id, key),
                    _ => self.origins_below(id, &column.clone().into()),
                },
            },
            LogicalPlan::Window(window) if let Some(own) = index.checked_sub(window.input.schema().fields().len()) => {
                summary(window.window_expr.get(own))
            }
            _ => self.origins_below(id, &column.clone().into()),
        }
    }
}
