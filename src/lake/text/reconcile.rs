//! Adapts the type of a text column to the other version of its table, so that one odd cell changes one row.

use std::borrow::Cow;

use datafusion::arrow::datatypes::DataType;
use lakediff_udfs::value::Value;
use serde::{Deserialize, Serialize};

use super::codes::is_bare_exponent;
use super::date::{DateOrder, Moment};
use super::notation::Notation;
use super::number::{Demands, shorten_number};
use super::shape::{Members, Shape};
use super::values::{
    BOOLEAN, DECIMAL_COMMA, ISO_DATE, JsonKind, NUMBERS, PLAIN, SPELLINGS, Spelling, Values, list_spellings,
    parse_boolean,
};
use crate::lake::item_of;

/// What two versions are read for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// A column keeps the type that it has alone wherever possible, since reported transforms run on one version.
    SchemaDiff,
    /// A column also becomes text if the other version declares it as text, or has values of several shapes.
    RowDiff,
}

/// The same column in the other version.
#[derive(Clone, Copy)]
pub(in crate::lake) enum OtherColumn<'a> {
    Inferred(&'a Shape),
    Declared(&'a DataType),
}

/// Rewrites those cells of a text column that the other version's type can hold in their plain spelling, which
/// compares equal to the typed value.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Normalizer {
    spellings: u32,
    currencies: u32,
    /// Whether `t` and `f` are booleans, as PostgreSQL writes them.
    has_letter_booleans: bool,
}

impl Normalizer {
    /// Returns the plain spelling of `text`, or `None` if it is not a value of the other version's type.
    pub fn normalize(self, text: &str) -> Option<Cow<'static, str>> {
        list_spellings(self.spellings).find_map(|spelling| match spelling {
            Spelling::Boolean => {
                let letter = || ["f", "t"].iter().position(|&letter| letter == text).map(|index| index == 1);
                let flag = parse_boolean(text).or_else(|| letter().filter(|_| self.has_letter_booleans))?;
                Some(if flag { "true" } else { "false" }.into())
            }
            Spelling::Number(notation) => {
                let number =
                    notation.to_plain(text).filter(|number| number.affixes.symbols() & !self.currencies == 0)?;
                Demands::of(&number.text).filter(|_| !is_bare_exponent(&number.text))?;
                Some(shorten_number(&number.text).into_owned().into())
            }
            Spelling::Date(pattern) => {
                let instant = Moment::parse(text, pattern)?.at.and_utc();
                let nanos =
                    i128::from(instant.timestamp()) * 1_000_000_000 + i128::from(instant.timestamp_subsec_nanos());
                Some(String::from_utf8_lossy(&Value::Instant(nanos).to_text()).into_owned().into())
            }
        })
    }
}

impl Shape {
    pub(in crate::lake) fn reconcile(&mut self, other: OtherColumn, purpose: Purpose) {
        use OtherColumn::{Declared, Inferred};
        match (&mut *self, other) {
            (Self::Scalar(values), _) => values.reconcile_with(other, purpose),
            (Self::List(_) | Self::Object(..) | Self::Map(_), Inferred(Self::Mixed)) if purpose == Purpose::RowDiff => {
                *self = Self::Mixed;
            }
            (Self::List(item), Inferred(Self::List(other))) | (Self::Map(item), Inferred(Self::Map(other))) => {
                item.reconcile(Inferred(other), purpose);
            }
            (Self::Object(members, _), Inferred(Self::Map(_)) | Declared(DataType::Map(..))) => {
                *self = Self::map_of(members.values());
                self.reconcile(other, purpose);
            }
            (Self::List(item), Declared(data_type)) if let Some(other) = item_of(data_type) => {
                item.reconcile(Declared(other.data_type()), purpose);
            }
            (Self::Object(members, _), Inferred(Self::Object(others, _))) => {
                reconcile_members(members, others.iter().map(|(name, shape)| (name, Inferred(shape))), purpose);
            }
            (Self::Object(members, _), Declared(DataType::Struct(fields))) => {
                let others = fields.iter().map(|field| (field.name(), Declared(field.data_type())));
                reconcile_members(members, others, purpose);
            }
            _ => {}
        }
    }
}

/// Pairs by name. The members that are left pair in order if both versions have as many, as after renames.
pub(super) fn reconcile_members<'a>(
    members: &mut Members,
    others: impl Iterator<Item = (&'a String, OtherColumn<'a>)>,
    purpose: Purpose,
) {
    let (mut is_paired, mut unpaired_others) = (vec![false; members.len()], Vec::new());
    for (name, other) in others {
        match members.get_full_mut(name) {
            Some((index, _, shape)) => {
                is_paired[index] = true;
                shape.reconcile(other, purpose);
            }
            None => unpaired_others.push(other),
        }
    }
    let unpaired: Vec<_> = members.values_mut().zip(is_paired).filter(|(_, is_paired)| !is_paired).collect();
    if unpaired.len() == unpaired_others.len() {
        for ((shape, _), other) in unpaired.into_iter().zip(unpaired_others) {
            // The pairing is a guess, so it may normalize text but never changes a type.
            if shape.data_type().is_string() {
                shape.reconcile(other, Purpose::SchemaDiff);
            }
        }
    }
}

impl Values {
    pub(in crate::lake) fn reconcile_with(&mut self, other: OtherColumn, purpose: Purpose) {
        match other {
            OtherColumn::Inferred(Shape::Scalar(other)) => self.reconcile_with_inferred(other, purpose),
            OtherColumn::Inferred(_) => {}
            OtherColumn::Declared(data_type) => self.reconcile_with_declared(data_type, purpose),
        }
    }

    fn reconcile_with_inferred(&mut self, other: &Self, purpose: Purpose) {
        if other.data_type().is_null() {
            return;
        }
        if self.is_csv() && other.is_csv() {
            self.markers |= other.markers & !self.excluded_markers();
            self.quoted_empty = self.quoted_empty.reconcile(other.quoted_empty);
        }
        match (self.spelling(), other.spelling()) {
            (Some(Spelling::Number(_)), _) if self.json.is_none() && self.conflicts_with(other) => self.possible = 0,
            (Some(Spelling::Number(Notation::Plain)), Some(Spelling::Number(Notation::DecimalComma)))
                if other.has_dot_groups && self.possible & DECIMAL_COMMA != 0 =>
            {
                self.choose_spelling(DECIMAL_COMMA);
            }
            (Some(_), None) if other.json == Some(JsonKind::String) => {
                self.reconcile_with_declared(&DataType::Utf8, purpose);
            }
            (None, Some(_)) if self.possible & other.chosen_bit() != 0 && !self.has_code_values => {
                self.choose_spelling(other.chosen_bit());
            }
            (_, Some(spelling)) if self.data_type().is_string() && !other.data_type().is_string() => {
                let fallback = match spelling {
                    Spelling::Number(Notation::DecimalComma) | Spelling::Boolean => 0,
                    Spelling::Number(_) => NUMBERS,
                    Spelling::Date(_) => ISO_DATE,
                };
                self.set_normalizer(other.chosen_bit() | fallback, other.affixes.symbols(), !other.is_csv());
            }
            _ => {}
        }
    }

    /// Whether equal numbers in the two versions may be different codes, or amounts in different currencies.
    fn conflicts_with(&self, other: &Self) -> bool {
        let [own_symbols, other_symbols] = [self, other].map(|values| values.affixes.symbols());
        let is_other_number = matches!(other.spelling(), Some(Spelling::Number(_)));
        other.has_code_values
            || (is_other_number && other.json.is_none() && self.codes.is_code_with(other.codes))
            || (is_other_number && own_symbols != 0 && other_symbols != 0 && own_symbols != other_symbols)
    }

    fn reconcile_with_declared(&mut self, data_type: &DataType, purpose: Purpose) {
        let is_text = self.data_type().is_string();
        match data_type {
            DataType::Boolean if is_text => self.set_normalizer(BOOLEAN, 0, true),
            DataType::Date32 | DataType::Date64 | DataType::Timestamp(..) if is_text => {
                let unambiguous = SPELLINGS.iter().enumerate().filter(
                    |(_, spelling)| matches!(spelling, Spelling::Date(pattern) if DateOrder::of(pattern).is_none()),
                );
                self.set_normalizer(unambiguous.map(|(index, _)| 1 << index).sum(), 0, false);
            }
            _ if is_text && data_type.is_numeric() => {
                // The declared type shows that the values are numbers, even if they look like codes.
                (self.has_code_values, self.codes.has_code_name) = (false, false);
                self.set_normalizer(NUMBERS, u32::MAX, false);
            }
            _ if purpose == Purpose::RowDiff && data_type.is_string() && self.json.is_none() => self.possible = 0,
            _ => {}
        }
    }

    fn set_normalizer(&mut self, mut spellings: u32, currencies: u32, has_letter_booleans: bool) {
        if self.has_code_values || self.codes.has_code_name {
            spellings &= !NUMBERS;
        } else if !self.is_csv() {
            spellings &= !NUMBERS | PLAIN;
        }
        // JSON has numbers and booleans of its own, so a string that spells one is a different value.
        if self.json.is_some() {
            spellings &= !(NUMBERS | BOOLEAN);
        }
        self.normalizer = (spellings != 0).then_some(Normalizer { spellings, currencies, has_letter_booleans });
    }
}
