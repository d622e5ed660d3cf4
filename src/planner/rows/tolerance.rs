//! By how much two numbers may differ and still count as equal.

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::common::Result;
use lakediff_udfs::value::{Text, Value, for_each_value};
use serde::{Deserialize, Serialize};

const NANOS_PER_SECOND: f64 = 1e9;

/// Either bound will do. Times count in seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tolerance {
    pub absolute: f64,
    /// A share of the larger of the two.
    pub relative: f64,
}

/// Whole numbers and times keep all their digits, which a float would not.
#[derive(Clone, Copy)]
struct Amount {
    whole: Option<i128>,
    float: f64,
    unit: f64,
}

impl Tolerance {
    pub fn is_exact(&self) -> bool {
        *self == Self::default()
    }

    /// Clears the marks of the rows that are near enough. Two lists are if they are so item by item.
    pub(super) fn forgive(&self, old: &ArrayRef, new: &ArrayRef, differs: &mut [bool]) -> Result<()> {
        let (Some(old_lists), Some(new_lists)) = (old.as_list_opt::<i64>(), new.as_list_opt::<i64>()) else {
            let pairs = amounts(old)?.into_iter().zip(amounts(new)?);
            differs
                .iter_mut()
                .zip(pairs)
                .for_each(|(differs, (a, b))| *differs &= !a.zip(b).is_some_and(|pair| self.allows(pair)));
            return Ok(());
        };
        for (row, differs) in differs.iter_mut().enumerate().filter(|(_, differs)| **differs) {
            let (old, new) = (old_lists.value(row), new_lists.value(row));
            let items = amounts(&old)?.into_iter().zip(amounts(&new)?).enumerate();
            let is_near = |(item, (a, b)): (usize, (Option<_>, _))| match a.zip(b) {
                Some(pair) => self.allows(pair),
                None => old.is_null(item) && new.is_null(item),
            };
            *differs = old.is_empty() || old.len() != new.len() || !{ items }.all(is_near);
        }
        Ok(())
    }

    fn allows(&self, (a, b): (Amount, Amount)) -> bool {
        let size = a.float.abs().max(b.float.abs());
        let gap = match a.whole.zip(b.whole) {
            Some((a, b)) => a.abs_diff(b) as f64,
            // 1.01 - 1.00 is a little more than 0.01 in floats.
            None => (a.float - b.float).abs() - 2.0 * f64::EPSILON * size,
        };
        let bound = (self.absolute * a.unit).max(if a.unit == 1.0 { self.relative * size } else { 0.0 });
        a.unit == b.unit && size.is_finite() && gap <= bound
    }
}

fn amounts(values: &ArrayRef) -> Result<Vec<Option<Amount>>> {
    let mut amounts = vec![None; values.len()];
    if values.data_type().is_nested() {
        return Ok(amounts);
    }
    for_each_value(values, Text::Parsed, |row, value| {
        let (whole, unit) = match value {
            Value::Integer(whole) => (Some(whole), 1.0),
            Value::Instant(nanos) | Value::Time(nanos) | Value::Span { nanos, .. } => (Some(nanos), NANOS_PER_SECOND),
            _ => (None, 1.0),
        };
        amounts[row] = value.to_f64().map(|float| Amount { whole, float, unit });
    })?;
    Ok(amounts)
}
