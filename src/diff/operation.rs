//! One row of the result.

use std::fmt::{self, Display, Formatter};

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::lake::Omission;

/// Something that happened to a table or a column.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Operation {
    /// What happened.
    pub op: Op,
    /// The table in the old lake.
    pub from_table: Option<String>,
    /// The column or nested path in the old lake.
    pub from_column: Option<String>,
    /// Its Arrow type.
    pub from_type: Option<String>,
    /// The table in the new lake.
    pub to_table: Option<String>,
    /// The column or nested path in the new lake.
    pub to_column: Option<String>,
    /// Its Arrow type.
    pub to_type: Option<String>,
    /// The join of a move or a copy, from the source to the target.
    pub join_on: Vec<Equality>,
    /// The SQL predicate that picks the rows which a move or a copy reached, or a part of a table has.
    pub condition: Option<String>,
    /// The SQL expression from the old value to the new.
    pub transform: Option<String>,
    /// What the conclusion rests on.
    pub basis: Basis,
    /// How sure it is, from 0 to 1.
    pub confidence: f64,
    /// The share of the checked rows that agreed.
    pub agreement: Option<f64>,
    /// How many rows were checked.
    pub rows_checked: Option<u64>,
    /// The statements of other sources or joins that the data supports as well.
    pub alternatives: Vec<String>,
    /// Whether a query on the old lake could fail or give other answers.
    pub breaking: bool,
    /// The operation in one line.
    pub statement: String,
    /// The table under which reports list it.
    #[serde(skip)]
    pub(crate) table: String,
}

/// The kinds of operation, in the order in which they are reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Op {
    /// The same table has another name.
    RenameTable,
    /// A table has no successor.
    DropTable,
    /// A table has no predecessor.
    AddTable,
    /// A column has the same name, but its values changed by a rule.
    Recode,
    /// A column has another name or path in the same table.
    Rename,
    /// The values are in another table, and the source is gone.
    Move,
    /// One column or table became several. There is one operation for each part.
    Split,
    /// Several columns or tables became one. Likewise.
    Merge,
    /// A column has the same name and another type.
    Retype,
    /// A column has no successor.
    Drop,
    /// The values are in another place, and the source is still there.
    Copy,
    /// A column has no source.
    Add,
    /// A table, or a part of it, was not compared.
    Anomaly,
}

/// What a conclusion rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Basis {
    /// Rows were compared one by one.
    Rows,
    /// The values are alike as a whole.
    Distribution,
    /// Only names and types.
    Schema,
    /// The user said so.
    Hint,
}

/// One condition of a join, in the new lake's names where the table and column still exist.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Equality {
    /// The table on the side of the source.
    pub left_table: String,
    /// Its column.
    pub left_column: String,
    /// The table on the side of the target.
    pub right_table: String,
    /// Its column.
    pub right_column: String,
    /// How the two columns are compared.
    pub kind: JoinKind,
}

/// How the two columns of a join are compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum JoinKind {
    /// Their values are equal.
    Equal,
    /// Their texts differ by a few characters for their length.
    Pattern,
}

impl Display for Op {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

impl Display for Equality {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let sign = if self.kind == JoinKind::Pattern { '~' } else { '=' };
        write!(f, "{}.{} {sign} {}.{}", self.left_table, self.left_column, self.right_table, self.right_column)
    }
}

impl From<&Omission> for Operation {
    fn from(omission: &Omission) -> Self {
        Self {
            from_table: omission.in_old.then(|| omission.table.clone()),
            to_table: omission.in_new.then(|| omission.table.clone()),
            breaking: omission.fails_gate,
            statement: format!("NOT COMPARED {omission}"),
            table: omission.table.clone(),
            ..Self::new(Op::Anomaly)
        }
    }
}

impl Operation {
    /// An operation that the schemas alone show, with no ends yet.
    pub(super) fn new(op: Op) -> Self {
        Self {
            op,
            from_table: None,
            from_column: None,
            from_type: None,
            to_table: None,
            to_column: None,
            to_type: None,
            join_on: Vec::new(),
            condition: None,
            transform: None,
            basis: Basis::Schema,
            confidence: 1.0,
            agreement: None,
            rows_checked: None,
            alternatives: Vec::new(),
            breaking: !matches!(op, Op::AddTable | Op::Add | Op::Copy),
            statement: String::new(),
            table: String::new(),
        }
    }

    pub(super) fn with_statement(mut self) -> Self {
        let end = |table: &Option<String>, column: &Option<String>| table.iter().chain(column).join(".");
        let (from, to) = (end(&self.from_table, &self.from_column), end(&self.to_table, &self.to_column));
        let verb = self.op.to_string().to_uppercase().replace('_', " ");
        let mut line = match self.op {
            Op::AddTable | Op::Add | Op::Anomaly => format!("{verb} {to}"),
            Op::DropTable | Op::Drop => format!("{verb} {from}"),
            Op::Recode => format!("{verb} {to}"),
            Op::Retype => {
                format!("{verb} {to} FROM {} TO {}", self.from_type.iter().join(""), self.to_type.iter().join(""))
            }
            Op::RenameTable | Op::Rename | Op::Move | Op::Copy | Op::Split | Op::Merge => {
                format!("{verb} {from} TO {to}")
            }
        };
        if let Some(transform) = self.transform.as_ref().filter(|_| self.op != Op::Retype) {
            line = format!("{line} AS {transform}");
        }
        let tests = self.join_on.iter().map(Equality::to_string).chain(self.condition.clone()).join(" AND ");
        if !tests.is_empty() {
            line = format!("{line} WHERE {tests}");
        }
        self.statement = crate::error::one_line(&line);
        self
    }
}
