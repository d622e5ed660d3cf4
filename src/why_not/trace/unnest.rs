//! `unnest`, below which a required row is a required element.

use datafusion::common::{Column, Result};
use datafusion::functions::core::expr_ext::FieldAccessor;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, Operator, Unnest};
use itertools::Itertools;

use super::rows::{Columns, Rows, builder, data_columns, faults};
use super::{Condition, Kind, Mark, Need, Role, Tracer};
use crate::planner::AnyItem;
use crate::why_not::goal::Count;
use crate::why_not::tree::columns_of;
use crate::why_not::tree::filtered;

impl Tracer<'_> {
    pub(super) async fn unnest(&mut self, id: usize, unnest: &Unnest, need: Need) -> Result<Option<Rows>> {
        let (schema, input) = (self.tree.schema(id), self.tree.nodes[id].inputs[0]);
        let source =
            |index: usize| Column::from(unnest.input.schema().qualified_field(unnest.dependency_indices[index]));
        let exprs = schema.columns().into_iter().enumerate().map(|(index, column)| {
            match column
                .name
                .strip_prefix(&format!("{}.", source(index).name))
                .filter(|_| unnest.struct_type_columns.contains(&unnest.dependency_indices[index]))
            {
                Some(field) => Expr::from(source(index)).field(field),
                None => column.into(),
            }
        });
        let mut rest = need.through(schema, &exprs.collect_vec())?;
        let mut plain = rest.take(unnest.input.schema());
        plain.columns.extend(unnest.exec_columns.iter().cloned().chain(rest.tests().iter().flat_map(columns_of)));

        let mut with_elements = plain.clone();
        for (index, list) in unnest.list_type_columns.iter().filter(|(_, list)| list.depth == 1) {
            let (item, outer) = (&list.output_column, Expr::from(unnest.input.schema().qualified_field(*index)));
            // A null list gives a row of nulls, so only a test that fails on those says that there is an element.
            let is_own = |condition: &&Condition| {
                columns_of(&condition.test).iter().all(|column| column == item)
                    && super::join::rejects_nulls(&condition.test, schema, &unnest.schema)
            };
            for is_reach in [false, true] {
                let own = rest
                    .conditions
                    .iter()
                    .filter(is_own)
                    .filter(|condition| (condition.role == Role::Reach) == is_reach);
                if let Some(test) = conjunction(own.map(|condition| condition.test.clone())) {
                    let role = if is_reach { Role::Reach } else { Role::Asked };
                    with_elements.conditions.push(Condition { test: AnyItem::test(outer.clone(), item, test)?, role });
                }
            }
        }
        let Some(mut rows) = self.trace(input, with_elements).await? else {
            return Ok(None);
        };
        let lists = unnest
            .list_type_columns
            .iter()
            .map(|(index, _)| Expr::from(unnest.input.schema().qualified_field(*index)))
            .collect_vec();
        let is_filled =
            lists.iter().map(|list| Count { op: Operator::Gt, number: 0 }.of_list(list.clone())).reduce(Expr::or);
        let without_lists = |rows: &Rows| {
            let others =
                data_columns(&rows.plan).filter(|column| !unnest.exec_columns.contains(column)).map(Expr::from);
            Rows { plan: builder(&rows.plan).project(others.chain([faults()]))?.build()?, ..rows.clone() }
                .padded(schema, &need.columns)
        };
        let were_empty = async |this: &Self, rows: &Rows| -> Result<bool> {
            let filled =
                this.runner.settle(&filtered(&rows.plan, is_filled.clone())?, &Columns::new(), Columns::new()).await?;
            Ok(rows.knows(&unnest.exec_columns) && filled.is_empty())
        };
        let mark = Mark::new(id, Kind::EmptyList, lists);
        if !rows.knows(&unnest.exec_columns) {
            let seen = self.seen.clone();
            // The element is not in the data. If the row is, with no elements at all, that says more.
            if plain.is_asked()
                && let Some(bare) = self.trace(input, plain).await?
                && were_empty(self, &bare).await?
            {
                rows = self.blame(&bare, mark)?;
            } else {
                self.seen = seen;
            }
            return without_lists(&rows).map(Some);
        }
        let plan = builder(&rows.plan)
            .unnest_columns_with_options(unnest.exec_columns.clone(), unnest.options.clone())?
            .build()?;
        let fitting = self.runner.settle(&filtered(&plan, rest.tests())?, &need.columns, rows.unknown.clone()).await?;
        if !fitting.is_empty() {
            Ok(Some(fitting))
        } else if were_empty(self, &rows).await? {
            without_lists(&self.blame(&rows, mark)?).map(Some)
        } else if rest.is_narrowed() {
            Ok(None)
        } else {
            without_lists(&self.blame(&rows, Mark::new(id, Kind::Value, rest.tests()))?).map(Some)
        }
    }
}
