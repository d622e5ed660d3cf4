//! Classifies a column by its values rather than its declared type.

use super::Sketch;

/// From this share of distinct values on, a column is unique.
const NEARLY_ALL: f64 = 0.95;
/// So few distinct texts are always categories.
const FEW: f64 = 32.0;
/// Up to this many are categories too, if they repeat.
const MAX_CATEGORIES: f64 = 1000.0;
const MAX_CATEGORY_UNIQUENESS: f64 = 0.2;

/// What a single value is. Numbers and dates stored as text count as what they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// True or false.
    Boolean,
    /// A whole number.
    Whole,
    /// Any other number.
    Fraction,
    /// A date, a timestamp or a time of day.
    Time,
    /// A length of time.
    Span,
    /// Anything else.
    Text,
}

impl Kind {
    pub(super) const ALL: [Self; 6] = [Self::Boolean, Self::Whole, Self::Fraction, Self::Time, Self::Span, Self::Text];

    /// Whether this is [`Whole`](Self::Whole) or [`Fraction`](Self::Fraction).
    pub fn is_number(self) -> bool {
        matches!(self, Self::Whole | Self::Fraction)
    }
}

/// The result of `domain_class`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DomainClass {
    /// No values.
    None,
    /// At most two distinct values.
    Dichotomous,
    /// Dates, timestamps or times of day.
    Date,
    /// Integers or text, nearly all distinct.
    Unique,
    /// Other whole numbers.
    Ordinal,
    /// Other numbers.
    Metric,
    /// Text with few distinct values.
    Categorical,
    /// Other text.
    Text,
}

impl DomainClass {
    /// The name that SQL shows.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Dichotomous => "dichotomous",
            Self::Date => "date",
            Self::Unique => "unique",
            Self::Ordinal => "ordinal",
            Self::Metric => "metric",
            Self::Categorical => "categorical",
            Self::Text => "text",
        }
    }
}

impl Sketch {
    /// The narrowest kind that covers all the values, or `None` if there are none.
    pub fn kind(&self) -> Option<Kind> {
        Kind::ALL
            .into_iter()
            .filter(|&kind| self.count(kind) > 0)
            .reduce(|a, b| if a.is_number() && b.is_number() { Kind::Fraction } else { Kind::Text })
    }

    /// How many values are of this kind.
    pub fn count(&self, kind: Kind) -> u64 {
        self.kinds[kind as usize]
    }

    /// The column's class.
    pub fn class(&self) -> DomainClass {
        let (distinct, uniqueness) = (self.distinct(), self.uniqueness());
        let has_few = distinct <= FEW || (distinct <= MAX_CATEGORIES && uniqueness <= MAX_CATEGORY_UNIQUENESS);
        match self.kind() {
            None => DomainClass::None,
            _ if distinct <= 2.0 => DomainClass::Dichotomous,
            Some(Kind::Time) => DomainClass::Date,
            Some(Kind::Fraction | Kind::Span) => DomainClass::Metric,
            _ if uniqueness >= NEARLY_ALL => DomainClass::Unique,
            Some(Kind::Whole) => DomainClass::Ordinal,
            _ if has_few => DomainClass::Categorical,
            _ => DomainClass::Text,
        }
    }
}
