//! Finds the type of a column of text from all of its values.
//!
//! Each value rules out the spellings that cannot read it, and may prove one that could be
//! mistaken for another. The column takes the first spelling that is both left and proven.

use chrono::{Datelike, NaiveDate, Timelike};
use datafusion::arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, TimeUnit};
use serde::{Deserialize, Serialize};

use super::codes::CodeEvidence;
use super::date::{ISO, Moment, iso_date};
use super::notation::{Affixes, NO_CURRENCY, Notation};
use super::number::Demands;
use super::quoted_empty::QuotedEmpty;
use super::reconcile::Normalizer;

/// These are null among numbers, dates or flags. Among other text, that depends on the rest of the table.
const NULL_MARKERS: [&str; 11] = ["\\N", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "Null", "None", "-", "NaT"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Spelling {
    Boolean,
    Number(Notation),
    Date(&'static str),
}

pub(super) const SPELLINGS: [Spelling; 17] = [
    Spelling::Number(Notation::Plain),
    Spelling::Number(Notation::Grouped),
    Spelling::Number(Notation::DecimalComma),
    Spelling::Boolean,
    Spelling::Date(ISO),
    Spelling::Date("%Y/%m/%d"),
    Spelling::Date("%Y.%m.%d"),
    Spelling::Date("%d.%m.%Y"),
    Spelling::Date("%d/%m/%Y"),
    Spelling::Date("%m/%d/%Y"),
    Spelling::Date("%d-%m-%Y"),
    Spelling::Date("%m-%d-%Y"),
    Spelling::Date("%d-%b-%Y"),
    Spelling::Date("%d %B %Y"),
    Spelling::Date("%B %d, %Y"),
    Spelling::Date("%B %d %Y"),
    Spelling::Date("%d. %B %Y"),
];
/// The notations come first, so that their positions also index [`Values::demands`].
const NOTATIONS: usize = 3;
/// Sets of spellings have one bit for each.
pub(super) const PLAIN: u32 = 1;
pub(super) const GROUPED: u32 = 2;
pub(super) const DECIMAL_COMMA: u32 = 4;
pub(super) const NUMBERS: u32 = PLAIN | GROUPED | DECIMAL_COMMA;
pub(super) const BOOLEAN: u32 = 8;
pub(super) const ISO_DATE: u32 = 16;

/// The kinds of JSON value that are neither null nor nested.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum JsonKind {
    Boolean,
    Number,
    String,
}

/// Where a column's text comes from, which limits what it can mean.
#[derive(Clone, Copy)]
pub(crate) enum Source {
    Csv {
        separator: u8,
    },
    Json(JsonKind),
    /// The names of `key=value` folders.
    Folder,
}

/// What is known of a column's values.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Values {
    pub json: Option<JsonKind>,
    pub(super) has_any: bool,
    /// That of a CSV file.
    separator: Option<u8>,
    /// Such as country codes, among which `NA` is Namibia.
    pub(super) are_two_letters: bool,
    /// The null markers that were seen, and in a settled column of text, those that are null there.
    pub(super) markers: u16,
    pub(super) possible: u32,
    pub(super) proven: u32,
    pub(super) demands: [Demands; NOTATIONS],
    pub(super) affixes: Affixes,
    /// Whether a dot groups the digits of some number with a decimal comma.
    pub(super) has_dot_groups: bool,
    pub(super) codes: CodeEvidence,
    /// Whether the column is text although all its values look like numbers.
    pub(super) has_code_values: bool,
    pub(super) quoted_empty: QuotedEmpty,
    pub(super) normalizer: Option<Normalizer>,
    has_time: bool,
    has_zone: bool,
    has_nanos: bool,
    is_beyond_nanos: bool,
}

impl Values {
    pub fn new(source: Source) -> Self {
        let allows = |spelling: &Spelling| {
            matches!(
                (source, spelling),
                (Source::Csv { .. }, _)
                    | (Source::Folder | Source::Json(JsonKind::Number), Spelling::Number(Notation::Plain))
                    | (Source::Folder | Source::Json(JsonKind::Boolean), Spelling::Boolean)
                    | (Source::Folder | Source::Json(JsonKind::String), Spelling::Date(_))
            )
        };
        Self {
            json: if let Source::Json(kind) = source { Some(kind) } else { None },
            has_any: false,
            separator: if let Source::Csv { separator } = source { Some(separator) } else { None },
            are_two_letters: true,
            markers: 0,
            possible: SPELLINGS.iter().rev().fold(0, |bits, spelling| bits << 1 | u32::from(allows(spelling))),
            proven: 0,
            demands: Default::default(),
            affixes: Affixes::default(),
            has_dot_groups: false,
            codes: CodeEvidence::default(),
            has_code_values: false,
            quoted_empty: QuotedEmpty::default(),
            normalizer: None,
            has_time: false,
            has_zone: false,
            has_nanos: false,
            is_beyond_nanos: false,
        }
    }

    pub(super) fn is_csv(&self) -> bool {
        self.separator.is_some()
    }

    /// The text to parse in a column that is not itself text, or else the null marker that it is.
    pub(super) fn content<'a>(&self, text: &'a str) -> Result<&'a str, u16> {
        match text.trim_ascii() {
            _ if self.json.is_some() => Ok(text),
            "" => Err(0),
            text => marker(text).map_or(Ok(text), Err),
        }
    }

    #[inline]
    pub(super) fn is_null_among_text(&self, text: &str) -> bool {
        self.markers != 0 && marker(text).is_some_and(|marker| self.markers & marker != 0)
    }

    #[inline(always)]
    pub fn observe(&mut self, text: &str) {
        self.has_any = true;
        self.are_two_letters &= text.len() == 2;
        let is_usual = match self.possible {
            0 => true,
            ISO_DATE => self.observe_iso(text),
            possible => possible & PLAIN != 0 && self.observe_plain_number(text),
        };
        if !is_usual {
            self.try_spellings(text);
        }
    }

    /// Takes a date or a timestamp that needs no look at the other spellings, and says whether it was one.
    #[inline(always)]
    fn observe_iso(&mut self, text: &str) -> bool {
        let is_near = |date: NaiveDate| (1700..2200).contains(&date.year());
        if let Some(date) = iso_date(text) {
            return is_near(date);
        }
        let Some(moment) = Moment::iso(text) else {
            return false;
        };
        self.note(&moment);
        is_near(moment.at.date())
    }

    fn note(&mut self, moment: &Moment) {
        self.has_time |= moment.has_time;
        self.has_zone |= moment.has_zone;
        self.has_nanos |= !moment.at.nanosecond().is_multiple_of(1000);
    }

    /// Takes a number that needs no look at the other notations, and says whether it was one.
    #[inline(always)]
    fn observe_plain_number(&mut self, text: &str) -> bool {
        let Some(demands) = Demands::of_short(text).or_else(|| Demands::of(text)) else {
            return false;
        };
        match demands.scale {
            _ if demands.is_float && self.possible & DECIMAL_COMMA != 0 => return false,
            0 => (self.possible, self.proven) = (self.possible & NUMBERS, self.proven | PLAIN),

            3 if self.possible & DECIMAL_COMMA != 0 => return false,
            _ => (self.possible, self.proven) = (self.possible & (PLAIN | GROUPED), self.proven | PLAIN | GROUPED),
        }
        self.demands.iter_mut().for_each(|known| known.merge(demands));
        self.affixes.merge(Affixes {
            currencies: NO_CURRENCY,
            has_minus: text.starts_with('-'),
            has_accounting_sign: false,
        });
        self.observe_code(text, demands);
        true
    }

    #[inline(always)]
    fn observe_code(&mut self, plain_number: &str, demands: Demands) {
        if demands.is_float {
            self.codes.observe_float(plain_number);
        } else if demands.scale > 0 {
            self.codes.observe_decimal(plain_number, demands.scale as usize);
        }
    }

    fn try_spellings(&mut self, text: &str) {
        let text = match self.content(text) {
            Ok(text) => text,
            Err(marker) => return self.markers |= marker,
        };
        let mut untried = self.possible;
        while untried != 0 {
            let index = untried.trailing_zeros();
            untried &= untried - 1;
            match self.try_spelling(index as usize, text) {
                Some(is_proof) => self.proven |= u32::from(is_proof) << index,
                None => self.possible &= !(1 << index),
            }
        }
    }

    fn try_spelling(&mut self, index: usize, text: &str) -> Option<bool> {
        match SPELLINGS[index] {
            Spelling::Boolean => parse_boolean(text).map(|_| true),
            Spelling::Number(notation) => {
                let number = notation.to_plain(text)?;
                let demands = Demands::of(&number.text).filter(|_| self.is_csv() || number.text == text)?;
                self.demands[index].merge(demands);
                self.affixes.merge(number.affixes);
                self.has_dot_groups |= notation == Notation::DecimalComma && text.contains('.');
                if notation == Notation::Plain && number.text == text {
                    self.observe_code(text, demands);
                }
                // Between commas, a quoted "3,14" may as well be a list, but "0,5" and "3,05" may not.
                let may_be_list = notation == Notation::DecimalComma
                    && self.separator == Some(b',')
                    && number.affixes.symbols() == 0
                    && !(text.starts_with("0,")
                        || text.contains(",0")
                        || text.contains(['.', ' ', '\u{a0}', '\u{202f}']));
                Some(number.is_certain && !may_be_list)
            }
            Spelling::Date(pattern) => {
                let moment = Moment::parse(text, pattern)?;
                self.note(&moment);
                self.is_beyond_nanos |= moment.at.and_utc().timestamp_nanos_opt().is_none();
                Some(moment.rules_out_swap(pattern))
            }
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.has_any |= other.has_any;
        self.are_two_letters &= other.are_two_letters;
        self.markers |= other.markers;
        self.possible &= other.possible;
        self.proven |= other.proven;
        self.demands.iter_mut().zip(other.demands).for_each(|(known, more)| known.merge(more));
        self.affixes.merge(other.affixes);
        self.has_dot_groups |= other.has_dot_groups;
        self.codes.merge(other.codes);
        self.quoted_empty.merge(other.quoted_empty);
        self.has_time |= other.has_time;
        self.has_zone |= other.has_zone;
        self.has_nanos |= other.has_nanos;
        self.is_beyond_nanos |= other.is_beyond_nanos;
    }

    pub(super) fn choose_spelling(&mut self, bit: u32) {
        (self.possible, self.proven) = (bit, bit);
    }

    /// The bit of the column's spelling, or 0 if it is text.
    pub(super) fn chosen_bit(&self) -> u32 {
        (self.possible & self.proven).isolate_lowest_one()
    }

    /// The preferred spelling that can read all values, whether or not it is proven.
    pub(super) fn first_possible_spelling(&self) -> Option<Spelling> {
        list_spellings(self.possible).next()
    }

    /// Whether each number of a CSV column has a currency symbol, or none has. `None` if neither holds.
    pub fn has_currency(&self) -> Option<bool> {
        let has_symbol = self.affixes.symbols() != 0;
        let is_uniform = has_symbol == (self.affixes.currencies & NO_CURRENCY == 0);
        (self.is_csv() && self.chosen_bit() & NUMBERS != 0 && is_uniform).then_some(has_symbol)
    }

    pub(super) fn spelling(&self) -> Option<Spelling> {
        SPELLINGS.get(self.choice()).copied()
    }

    fn choice(&self) -> usize {
        (self.possible & self.proven).trailing_zeros() as usize
    }

    /// Makes the column text, whatever its values could be parsed as.
    pub(super) fn keep_as_text(&mut self) {
        self.possible = 0;
    }

    pub fn date_spelling(&self) -> Option<&'static str> {
        if let Some(Spelling::Date(pattern)) = self.spelling() { Some(pattern) } else { None }
    }

    /// Why the column may have been read in the wrong way, and the option that decides.
    pub fn doubt(&self) -> Option<&'static str> {
        let may_have_dot_groups =
            self.separator == Some(b';') && self.has_dot_groups && self.possible & DECIMAL_COMMA != 0;
        Some(match (self.spelling(), self.first_possible_spelling()) {
            _ if self.has_code_values => {
                "stays text, as its values look like codes, such as 1.10 or 12E3; CAST reads them as numbers"
            }
            (Some(Spelling::Number(Notation::Plain)), _) if may_have_dot_groups => {
                "is read with decimal points, although they could mark thousands (--decimal-mark decides)"
            }
            (None, Some(Spelling::Date(_))) => {
                "stays text, as its dates could have the day or the month first (--date-order decides)"
            }
            (None, Some(Spelling::Number(Notation::Grouped))) => {
                "stays text, as its separators could mark thousands or decimals (--decimal-mark decides)"
            }
            (None, Some(Spelling::Number(Notation::DecimalComma))) => {
                "stays text, as its commas could mark decimals or the items of a list (--decimal-mark decides)"
            }
            _ => return None,
        })
    }

    pub fn data_type(&self) -> DataType {
        match self.spelling() {
            _ if !self.has_any => DataType::Null,
            Some(Spelling::Boolean) => DataType::Boolean,
            Some(Spelling::Number(_)) => self.number_type(self.demands[self.choice()]),
            Some(Spelling::Date(_)) if !self.has_time => DataType::Date32,
            Some(Spelling::Date(_)) if !(self.has_nanos && self.is_beyond_nanos) => {
                let unit = if self.has_nanos { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
                DataType::Timestamp(unit, self.has_zone.then(|| "UTC".into()))
            }
            _ => DataType::Utf8View,
        }
    }

    fn number_type(&self, demands: Demands) -> DataType {
        let Demands { whole_digits, scale, beyond_integer, beyond_float, beyond_long_float, is_float } = demands;
        let is_whole = scale == 0 && !is_float;
        let fits_decimal = !is_float && whole_digits.saturating_add(scale) <= DECIMAL128_MAX_PRECISION.into();
        if is_whole && !beyond_integer {
            DataType::Int64
        } else if !is_whole && (!beyond_float || (is_float && !beyond_long_float)) {
            DataType::Float64
        } else if fits_decimal && (!is_whole || self.json.is_some()) {
            DataType::Decimal128(DECIMAL128_MAX_PRECISION, scale as i8)
        } else {
            // In a CSV file, a long string of digits is an identifier.
            DataType::Utf8View
        }
    }
}

/// The spellings in the set `bits`, in order of preference.
pub(super) fn list_spellings(bits: u32) -> impl Iterator<Item = Spelling> {
    SPELLINGS.into_iter().enumerate().filter(move |(index, _)| bits & 1 << index != 0).map(|(_, spelling)| spelling)
}

#[inline]
pub(super) fn marker(text: &str) -> Option<u16> {
    let could_be = text.len() <= 4 && text.starts_with(['\\', 'N', 'n', '#', '-']);
    could_be.then(|| NULL_MARKERS.iter().position(|&marker| marker == text))?.map(|index| 1 << index)
}

pub(super) fn parse_boolean(text: &str) -> Option<bool> {
    [true, false].into_iter().find(|&flag| text.eq_ignore_ascii_case(if flag { "true" } else { "false" }))
}
