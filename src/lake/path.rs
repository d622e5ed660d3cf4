//! Names for the leaves of a nested schema.

use std::fmt::{self, Display, Formatter};

use datafusion::arrow::datatypes::{DataType, FieldRef, Schema};
use serde::{Deserialize, Serialize};

/// The way to a column or to a nested field, shown as `home.zip`, `tags[]` or `items[].sku`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FieldPath {
    pub(crate) column: String,
    pub(crate) steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Step {
    Field(String),
    /// The items of a list, or the entries of a map.
    Items,
}

impl FieldPath {
    /// Every leaf of `schema` with its type, in the schema's order.
    pub fn leaves(schema: &Schema) -> Vec<(Self, DataType)> {
        let mut leaves = Vec::new();
        for field in schema.fields() {
            Self::of_column(field.name()).collect(field.data_type(), &mut leaves);
        }
        leaves
    }

    /// Whether a row can have several values here.
    pub fn is_repeated(&self) -> bool {
        self.steps.contains(&Step::Items)
    }

    /// Whether `other` is this field or lies inside it.
    pub fn contains(&self, other: &Self) -> bool {
        self.column == other.column && other.steps.starts_with(&self.steps)
    }

    pub(crate) fn of_column(name: &str) -> Self {
        Self { column: name.to_owned(), steps: Vec::new() }
    }

    /// The path to the items of each list on the way, from the outermost.
    pub(crate) fn lists(&self) -> impl Iterator<Item = Self> {
        let ends = (1..=self.steps.len()).filter(|&end| self.steps[end - 1] == Step::Items);
        ends.map(|end| Self { column: self.column.clone(), steps: self.steps[..end].to_vec() })
    }

    pub(crate) fn without_suffix(&self, steps: &[Step]) -> Option<Self> {
        Some(Self { column: self.column.clone(), steps: self.steps.strip_suffix(steps)?.to_vec() })
    }

    pub(crate) fn then(&self, step: Step) -> Self {
        let mut longer = self.clone();
        longer.steps.push(step);
        longer
    }

    fn collect(self, data_type: &DataType, leaves: &mut Vec<(Self, DataType)>) {
        match data_type {
            DataType::Struct(fields) => {
                for field in fields {
                    self.then(Step::Field(field.name().clone())).collect(field.data_type(), leaves);
                }
            }
            other => match item_of(other) {
                Some(item) => self.then(Step::Items).collect(item.data_type(), leaves),
                None => leaves.push((self, super::schema::without_encoding(other))),
            },
        }
    }
}

/// The item of a list, or the entry of a map.
pub(crate) fn item_of(data_type: &DataType) -> Option<&FieldRef> {
    match data_type {
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::ListView(item)
        | DataType::LargeListView(item)
        | DataType::FixedSizeList(item, _)
        | DataType::Map(item, _) => Some(item),
        _ => None,
    }
}

impl Display for FieldPath {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(&self.column)?;
        self.steps.iter().try_for_each(|step| match step {
            Step::Field(name) => write!(f, ".{name}"),
            Step::Items => f.write_str("[]"),
        })
    }
}
