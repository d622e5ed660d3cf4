//! Finds a change of unit between two columns of numbers.

use itertools::Itertools;

use super::Example;

/// Past this many decimals, a number has not been rounded on purpose.
const MAX_PLACES: i32 = 8;
/// A factor so close to 1 is drift.
const MIN_CHANGE: f64 = 0.005;
/// The only common units whose zeros differ: Celsius, Fahrenheit and kelvin. Any other constant
/// that is added to a column, such as a year to each age, is ordinary new data.
const TEMPERATURES: [(Factor, f64, f64); 6] = [
    (Factor::Times(1.8), 0.0, 32.0),
    (Factor::Over(1.8), 32.0, 0.0),
    (Factor::Times(1.0), 0.0, 273.15),
    (Factor::Times(1.0), 273.15, 0.0),
    (Factor::Times(1.8), 273.15, 32.0),
    (Factor::Over(1.8), 32.0, 273.15),
];

/// new = round((old − `old_zero`) × `factor` + `new_zero`)
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::diff) struct Unit {
    factor: Factor,
    old_zero: f64,
    new_zero: f64,
    rounding: Rounding,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Factor {
    Times(f64),
    Over(f64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Rounding {
    None,
    Places(i32),
    Truncated,
}

impl Factor {
    fn apply(self, number: f64) -> f64 {
        match self {
            Self::Times(factor) => number * factor,
            Self::Over(divisor) => number / divisor,
        }
    }
}

impl Unit {
    pub fn power_of_ten(exponent: i32) -> Self {
        let power = 10f64.powi(exponent.abs());
        Self::scaling(if exponent < 0 { Factor::Over(power) } else { Factor::Times(power) })
    }

    pub fn inverse(self) -> Self {
        let factor = match self.factor {
            Factor::Times(factor) => Factor::Over(factor),
            Factor::Over(divisor) => Factor::Times(divisor),
        };
        Self { factor, old_zero: self.new_zero, new_zero: self.old_zero, rounding: Rounding::None }
    }

    fn scaling(factor: Factor) -> Self {
        Self { factor, old_zero: 0.0, new_zero: 0.0, rounding: Rounding::None }
    }

    /// The simplest conversion that fits as many rows as any.
    pub(super) fn propose(examples: &[Example]) -> Option<Self> {
        let points = examples.iter().filter_map(|(old, new)| old.number().zip(new.number()));
        let points = points.filter(|(old, new)| old.is_normal() && new.is_finite()).collect_vec();
        // Rounding disturbs the ratio of large numbers the least.
        let largest = points.iter().k_largest_by((points.len() / 4).max(9), |a, b| a.0.abs().total_cmp(&b.0.abs()));
        let ratio = median(largest.map(|&(old, new)| new / old))?;
        let roundings = roundings(&points);
        let is_proportional =
            2 * points.iter().filter(|(old, new)| (new / old / ratio - 1.0).abs() < 0.1).count() > points.len();

        let scalings = (1..=12).filter(|_| is_proportional).flat_map(|digits| {
            let (times, over) =
                (Factor::Times(significant(ratio, digits)), Factor::Over(significant(1.0 / ratio, digits)));
            if ratio.abs() < 1.0 { [over, times] } else { [times, over] }.map(Self::scaling)
        });
        let temperatures =
            TEMPERATURES.map(|(factor, old_zero, new_zero)| Self { old_zero, new_zero, ..Self::scaling(factor) });
        let candidates = temperatures.into_iter().chain(scalings);
        let candidates = candidates.flat_map(|unit| roundings.iter().map(move |&rounding| Self { rounding, ..unit }));
        let fitted = |unit: Self| (unit, points.iter().filter(|&&(old, new)| unit.converts(old, new)).count());
        let candidates: Vec<_> = candidates.filter(Self::is_a_change).map(fitted).collect();

        let most =
            candidates.iter().map(|&(_, rows)| rows).max().filter(|&rows| rows >= 2 && 2 * rows > points.len())?;
        let (unit, rows) = candidates.into_iter().find(|&(_, rows)| rows == most)?;
        // Over a narrow range, rounding can make a constant step look like a factor.
        let step = median(points.iter().map(|&(old, new)| new - old))?;
        let stepped = points.iter().filter(|&&(old, new)| is_close(old + step, new, 0.0)).count();
        (stepped < rows || unit.factor == Factor::Times(1.0)).then_some(unit)
    }

    fn is_a_change(&self) -> bool {
        let change = (self.factor.apply(1.0) - 1.0).abs();
        change >= MIN_CHANGE || (change == 0.0 && (self.rounding != Rounding::None || self.old_zero != self.new_zero))
    }

    pub fn converts(&self, old: f64, new: f64) -> bool {
        let exact = self.factor.apply(old - self.old_zero) + self.new_zero;
        match self.rounding {
            Rounding::None => is_close(exact, new, 0.0),
            Rounding::Places(places) => is_close(exact, new, 0.5 * 10f64.powi(-places)),
            Rounding::Truncated => exact.trunc() == new || is_close(exact, new, 0.0),
        }
    }

    /// The conversion of `column` in SQL.
    pub fn to_sql(self, column: &str) -> String {
        let mut sql = column.to_owned();
        if self.old_zero != 0.0 {
            sql = format!("{sql} - {}", self.old_zero);
        }
        let operand = if self.old_zero == 0.0 { sql.clone() } else { format!("({sql})") };
        match self.factor {
            Factor::Times(1.0) | Factor::Over(1.0) => {}
            Factor::Times(factor) => sql = format!("{operand} * {factor}"),
            // A divisor with a point keeps SQL from dividing integers.
            Factor::Over(divisor) => sql = format!("{operand} / {divisor:?}"),
        }
        if self.new_zero != 0.0 {
            sql = format!("{sql} + {}", self.new_zero);
        }
        match self.rounding {
            Rounding::None => sql,
            Rounding::Places(0) => format!("round({sql})"),
            Rounding::Places(places) => format!("round({sql}, {places})"),
            Rounding::Truncated => format!("trunc({sql})"),
        }
    }
}

/// Rounding is considered only where it leaves two digits, as it could otherwise explain anything.
fn roundings(points: &[(f64, f64)]) -> Vec<Rounding> {
    let has_places = |places: &i32| {
        points.iter().all(|(_, new)| format!("{new}").split('.').nth(1).map_or(0, str::len) as i32 <= *places)
    };
    let typical = median(points.iter().map(|(_, new)| new.abs())).unwrap_or(0.0);
    match (0..=MAX_PLACES).find(has_places).filter(|&places| points.len() >= 5 && typical * 10f64.powi(places) >= 10.0)
    {
        None => vec![Rounding::None],
        Some(0) => vec![Rounding::None, Rounding::Places(0), Rounding::Truncated],
        Some(places) => vec![Rounding::None, Rounding::Places(places)],
    }
}

/// Allows for single-precision arithmetic, except where the result is whole, and may be a long one.
fn is_close(exact: f64, actual: f64, slack: f64) -> bool {
    let precision = if actual.fract() == 0.0 { 1e-13 } else { 3e-7 };
    (exact - actual).abs() <= slack + precision * actual.abs().max(f64::MIN_POSITIVE)
}

fn significant(number: f64, digits: usize) -> f64 {
    format!("{number:.*e}", digits - 1).parse().unwrap_or(number)
}

pub(in crate::diff) fn median(numbers: impl Iterator<Item = f64>) -> Option<f64> {
    let sorted: Vec<f64> = numbers.sorted_by(f64::total_cmp).collect();
    sorted.get(sorted.len() / 2).copied()
}
