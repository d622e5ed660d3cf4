//! Joins and comparisons that may have been meant otherwise.
//!
//! A join on the wrong key often finds some partner, and the row is then lost at an innocent clause further on. Names
//! only nominate such a join: it is blamed if the other key leaves less to explain.

use std::iter::once;

use datafusion::common::{Column, ExprSchema, JoinType};
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator};
use itertools::Itertools;
use lakediff_udfs::value::Family;

use super::lineage::Origin;
use super::text::{clause, sql};
use super::tree::{Edit, Node, Tree};
use crate::names::{is_same_word, words};

/// These say that a column is a key, and not to what.
const GENERIC: [&str; 8] = ["id", "key", "no", "nr", "num", "number", "code", "name"];

#[derive(Clone, PartialEq)]
pub(super) struct Repair {
    pub node: usize,
    pub edit: Edit,
    pub clause: Option<usize>,
    pub reason: String,
    /// Whether the key as written could be the name of a role, as `reports_to` or `ship_to` are.
    pub is_doubtful: bool,
}

/// For each equality between two columns whose names have nothing in common, the keys whose names have.
pub(super) fn other_keys(tree: &Tree) -> Vec<Repair> {
    let tables =
        (0..tree.nodes.len()).filter_map(|id| tree.table_name(id)).flat_map(|table| words(&table)).collect_vec();
    let names_a_table = |word: &String| tables.iter().any(|table| is_same_word(word, table));
    let mut repairs = Vec::new();
    for (id, node) in tree.nodes.iter().enumerate() {
        for (number, written) in node.clauses.iter().enumerate() {
            let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = written else { continue };
            let Some((a, b)) = Key::of(tree, id, left).zip(Key::of(tree, id, right)) else { continue };
            if a.is_beside(&b) || a.fits(&b) || (a.is_generic() != b.is_generic() && a.shares_generic(&b)) {
                continue;
            }
            for (kept, wrong) in [(&a, &b), (&b, &a)] {
                for other in wrong
                    .siblings(tree)
                    .filter(|other| kept.fits(other) && kept.family == other.family && !kept.is_twin(other))
                {
                    let [key, mirrored] =
                        [(kept, &other), (&other, kept)].map(|(a, b)| a.expr.clone().eq(b.expr.clone()));
                    if !node.clauses.contains(&key) && !node.clauses.contains(&mirrored) {
                        let reason = format!("{} pairs the wrong rows; {} fits", clause(node, number), sql(&key));
                        repairs.push(Repair {
                            node: id,
                            edit: Edit::Clause(number, Some(key)),
                            clause: Some(number),
                            reason,
                            is_doubtful: !wrong.subjects().any(names_a_table),
                        });
                    }
                }
            }
        }
    }
    repairs
}

/// To turn `<` round is not to negate it: the rows on the boundary, which a sum may need, fail both ways.
pub(super) fn mirrored(tree: &Tree) -> Vec<Repair> {
    let nodes = tree.nodes.iter().enumerate().unique_by(|(_, node)| &node.plan);
    let clauses = nodes.flat_map(|(id, node)| node.clauses.iter().enumerate().map(move |own| (id, node, own)));
    let mirror = |(id, node, (number, written)): (usize, &Node, (usize, &Expr))| {
        let Expr::BinaryExpr(comparison) = written else { return None };
        let op = comparison.op.swap().filter(|&op| op != comparison.op && op.supports_propagation())?;
        let other = Expr::BinaryExpr(BinaryExpr { op, ..comparison.clone() });
        let reason =
            format!("{} points the wrong way; {} gives the expected values", clause(node, number), sql(&other));
        Some(Repair {
            node: id,
            edit: Edit::Clause(number, Some(other)),
            clause: Some(number),
            reason,
            is_doubtful: false,
        })
    };
    clauses.filter_map(mirror).collect()
}

/// The clauses whose dropped rows are not followed: those that feed a window, a subquery or an outer join's optional side.
pub(super) fn left_out(tree: &Tree, root: usize) -> Vec<Repair> {
    let is_optional = |id: usize, input: Option<usize>| match &tree.nodes[id].plan {
        LogicalPlan::Join(join) => match join.join_type {
            JoinType::Left => input != Some(tree.nodes[id].inputs[0]),
            JoinType::Right => input != Some(tree.nodes[id].inputs[1]),
            other => other == JoinType::Full,
        },
        LogicalPlan::Window(_) => true,
        _ => input.is_some_and(|input| tree.nodes[id].subqueries.contains(&input)),
    };
    let is_unseen = |&id: &usize| {
        let path = once(id).chain(tree.above(id).take_while(|&own| own >= root));
        is_optional(id, None) || path.tuple_windows().any(|(input, parent)| is_optional(parent, Some(input)))
    };
    // Without its key, a join pairs all rows.
    let is_key = |written: &Expr| {
        written.contains_outer() || written.column_refs().iter().map(|column| &column.relation).unique().count() > 1
    };
    let clauses =
        tree.below(root).filter(is_unseen).flat_map(|id| (0..tree.nodes[id].clauses.len()).map(move |own| (id, own)));
    let repair = |(node, number): (usize, usize)| Repair {
        node,
        edit: Edit::Clause(number, None),
        clause: Some(number),
        reason: format!("{} drops rows that the expected value needs", clause(&tree.nodes[node], number)),
        is_doubtful: false,
    };
    clauses.filter(|&(id, number)| !is_key(&tree.nodes[id].clauses[number])).map(repair).collect()
}

/// An inner join in place of an outer one changes counts and sums, and leaves no candidate row to follow.
pub(super) fn outer_joins(tree: &Tree) -> Vec<Repair> {
    let is_inner = |(_, node): &(usize, &Node)| {
        matches!(&node.plan, LogicalPlan::Join(join) if join.join_type == JoinType::Inner) && !node.clauses.is_empty()
    };
    let joins = tree.nodes.iter().enumerate().filter(is_inner).cartesian_product([JoinType::Left, JoinType::Right]);
    let repair = |((id, _), kind): ((usize, &Node), JoinType)| Repair {
        node: id,
        edit: Edit::Join(kind),
        clause: None,
        is_doubtful: false,
        reason: format!(
            "it drops the rows that have no partner; a {} JOIN gives what is expected",
            kind.to_string().to_uppercase()
        ),
    };
    joins.map(repair).collect()
}

/// One side of an equality.
struct Key {
    expr: Expr,
    column: Column,
    /// The operator whose input has the column. For a subquery's outer column it is further up.
    reader: usize,
    family: Option<Family>,
    source: Option<String>,
    /// The words of its name, and of its table's.
    own: Vec<String>,
    table: Vec<String>,
}

impl Key {
    fn of(tree: &Tree, id: usize, expr: &Expr) -> Option<Self> {
        let (column, readers) = match expr {
            Expr::Column(column) => (column, vec![id]),
            Expr::OuterReferenceColumn(_, column) => {
                let steps = once(id).chain(tree.above(id)).tuple_windows();
                let readers = steps.filter(|&(own, parent)| tree.nodes[parent].subqueries.contains(&own));
                (column, readers.map(|(_, parent)| parent).collect())
            }
            _ => return None,
        };
        let field = |reader: usize| {
            tree.nodes[reader].inputs.iter().find_map(|&input| tree.schema(input).field_from_column(column).ok())
        };
        let (reader, field) = readers.into_iter().find_map(|reader| Some((reader, field(reader)?)))?;
        let scans = tree.origins_below(reader, &column.clone().into()).into_iter().filter_map(|origin| match origin {
            Origin::Stored { scan, .. } => tree.table_name(scan),
            Origin::Summary => None,
        });
        let scans = scans.collect_vec();
        let source = scans.first().cloned();
        let tables = scans.into_iter().chain(column.relation.iter().map(|relation| relation.table().to_owned()));
        let long = |name: &str| {
            let words = words(name).into_iter().flat_map(|word| unglued(&word));
            words.filter(|word| word.chars().count() > 2 || GENERIC.contains(&word.as_str())).collect_vec()
        };
        let (own, table) = (long(&column.name), tables.flat_map(|table| long(&table)).collect());
        Some(Self {
            expr: expr.clone(),
            column: column.clone(),
            reader,
            family: Family::of(field.data_type()),
            source,
            own,
            table,
        })
    }

    fn is_beside(&self, other: &Self) -> bool {
        (self.reader, &self.column.relation) == (other.reader, &other.column.relation)
    }

    /// To join a table to itself on one column would pair each row with itself.
    fn is_twin(&self, other: &Self) -> bool {
        self.column.name == other.column.name && self.source.is_some() && self.source == other.source
    }

    /// The other columns of its table.
    fn siblings(&self, tree: &Tree) -> impl Iterator<Item = Self> {
        let fields = tree.nodes[self.reader].inputs.iter().flat_map(|&input| tree.schema(input).iter());
        let fields = fields
            .filter(|(table, field)| *table == self.column.relation.as_ref() && *field.name() != self.column.name);
        fields.filter_map(|(table, field)| {
            let (column, is_outer) =
                (Column::from((table, field)), matches!(self.expr, Expr::OuterReferenceColumn(..)));
            let key = Self::of(tree, self.reader, &column.clone().into())?;
            Some(if is_outer { Self { expr: Expr::OuterReferenceColumn(field.clone(), column), ..key } } else { key })
        })
    }

    fn is_generic(&self) -> bool {
        self.own.iter().all(|word| GENERIC.contains(&word.as_str()))
    }

    /// As `manager_id` and `id` do.
    fn shares_generic(&self, other: &Self) -> bool {
        self.own.iter().any(|word| other.own.contains(word))
    }

    /// What it is a key to: its own words, or its table's if it has none.
    fn subjects(&self) -> impl Iterator<Item = &String> {
        (if self.is_generic() { &self.table } else { &self.own })
            .iter()
            .filter(|word| !GENERIC.contains(&word.as_str()))
    }

    fn fits(&self, other: &Self) -> bool {
        self.subjects().any(|word| other.subjects().any(|own| is_same_word(word, own)))
    }
}

/// `custkey` is `cust` and `key`.
fn unglued(word: &str) -> Vec<String> {
    let parts =
        GENERIC.iter().find_map(|&ending| Some([word.strip_suffix(ending).filter(|start| start.len() > 2)?, ending]));
    parts.map_or(vec![word.to_owned()], |parts| parts.map(str::to_owned).into())
}
