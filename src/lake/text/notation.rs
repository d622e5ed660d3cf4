//! Converts a formatted number, such as `($1,234.50)`, into plain notation.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

/// Longer symbols come first, so that `R$` is not taken for `$`.
const CURRENCIES: [&str; 18] =
    ["US$", "R$", "CHF", "zł", "Kč", "kr", "$", "€", "£", "¥", "₹", "₩", "₽", "₺", "₪", "₫", "₦", "฿"];
/// A set of currencies has one bit for each symbol, and this one for a number without any.
pub(super) const NO_CURRENCY: u32 = 1 << CURRENCIES.len();
/// Spaces of three widths, and the apostrophes of Swiss numbers. They group digits with either decimal mark.
const NEUTRAL_GROUP_MARKS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];
/// East Asian input methods type these for `!` to `9`, which include the digits, signs and separators.
const FULL_WIDTH_ASCII: RangeInclusive<char> = '！'..='９';
const MINUS_SIGNS: [char; 2] = ['-', '\u{2212}'];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Notation {
    /// `1234.5`
    Plain,
    /// `1,234.5` or `1 234.5`
    Grouped,
    /// `1234,5`, `1.234,5` or `1 234,5`
    DecimalComma,
}

/// The signs and symbols around the digits of one number, or of any number in a column.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Affixes {
    pub currencies: u32,
    pub has_minus: bool,
    /// Parentheses or a trailing minus.
    pub has_accounting_sign: bool,
}

pub(super) struct PlainNumber<'a> {
    pub text: Cow<'a, str>,
    /// Whether no other notation would read the number differently.
    pub is_certain: bool,
    pub affixes: Affixes,
}

impl PlainNumber<'_> {
    fn into_owned(self) -> PlainNumber<'static> {
        PlainNumber { text: self.text.into_owned().into(), is_certain: self.is_certain, affixes: self.affixes }
    }
}

fn to_half_width(c: char) -> char {
    let offset = FULL_WIDTH_ASCII.contains(&c).then(|| u32::from(c) - u32::from(*FULL_WIDTH_ASCII.start()));
    offset.map_or(c, |offset| char::from(b'!' + offset as u8))
}

impl Affixes {
    pub fn merge(&mut self, other: Self) {
        self.currencies |= other.currencies;
        self.has_minus |= other.has_minus;
        self.has_accounting_sign |= other.has_accounting_sign;
    }

    pub fn symbols(self) -> u32 {
        self.currencies & !NO_CURRENCY
    }

    /// Returns `text` without its sign and currency symbol, which may stand in either order.
    fn strip(mut text: &str) -> (&str, Self) {
        let mut affixes = Self::default();
        loop {
            let is_unsigned = !affixes.has_minus && !affixes.has_accounting_sign;
            let without_symbol = |(index, symbol): (usize, &&str)| {
                Some((index, text.strip_prefix(symbol).or_else(|| text.strip_suffix(symbol))?.trim()))
            };
            let in_parentheses = || text.strip_prefix('(')?.strip_suffix(')');
            if text.starts_with(|c: char| c.is_ascii_digit()) && text.ends_with(|c: char| c.is_ascii_digit()) {
                break;
            } else if is_unsigned && let Some(rest) = text.strip_prefix(MINUS_SIGNS) {
                (text, affixes.has_minus) = (rest, true);
            } else if is_unsigned && let Some(rest) = in_parentheses().or_else(|| text.strip_suffix('-')) {
                (text, affixes.has_accounting_sign) = (rest.trim(), true);
            } else if affixes.currencies == 0
                && let Some((index, rest)) = CURRENCIES.iter().enumerate().find_map(without_symbol)
                // `kr12` may be a code, but `kr 12` is not.
                && (rest.len() + CURRENCIES[index].len() < text.len() || !CURRENCIES[index].ends_with(char::is_alphabetic))
            {
                (text, affixes.currencies) = (rest, 1 << index);
            } else {
                break;
            }
        }
        affixes.currencies = if affixes.currencies == 0 { NO_CURRENCY } else { affixes.currencies };
        (text, affixes)
    }
}

impl Notation {
    /// Returns `None` if the signs or the groups of `text` are not of this notation. The digits are not validated.
    pub fn to_plain(self, text: &str) -> Option<PlainNumber<'_>> {
        if text.contains(|c| FULL_WIDTH_ASCII.contains(&c)) {
            return self.to_plain(&text.chars().map(to_half_width).collect::<String>()).map(PlainNumber::into_owned);
        }
        let (unsigned, affixes) = Affixes::strip(text);
        if unsigned.starts_with(MINUS_SIGNS) {
            return None;
        }
        let (digits, is_certain) = self.remove_groups(unsigned, affixes.symbols() != 0)?;
        let text = if affixes.has_minus || affixes.has_accounting_sign { format!("-{digits}").into() } else { digits };
        Some(PlainNumber { text, is_certain, affixes })
    }

    fn remove_groups(self, text: &str, is_money: bool) -> Option<(Cow<'_, str>, bool)> {
        let (own_group_mark, decimal_mark) = match self {
            Self::Plain => return Some((text.into(), true)),
            Self::Grouped => (',', '.'),
            Self::DecimalComma => ('.', ','),
        };
        let (whole, fraction) = text.split_once(decimal_mark).map_or((text, None), |(whole, rest)| (whole, Some(rest)));
        let could_lead = |digits: &str| (1..=3).contains(&digits.len()) && !digits.starts_with('0');
        let Some(group_mark) = whole.chars().find(|c| *c == own_group_mark || NEUTRAL_GROUP_MARKS.contains(c)) else {
            let is_certain = fraction.is_some_and(|fraction| fraction.len() != 3 || !could_lead(whole));
            let has_comma = self == Self::DecimalComma && fraction.is_some();
            return Some((if has_comma { text.replace(',', ".").into() } else { text.into() }, is_certain));
        };
        let groups: Vec<&str> = whole.split(group_mark).collect();
        let [first, middle @ .., last] = &groups[..] else {
            return None;
        };
        let has_length = |length| middle.iter().all(|digits| digits.len() == length);
        // India groups by two digits above the thousands, as in 12,34,567.
        let is_indian = group_mark == ',' && first.len() < 3 && has_length(2);
        if !could_lead(first) || last.len() != 3 || !(has_length(3) || is_indian) {
            return None;
        }
        // A list of three-digit codes, or a phone number, would not start with a shorter group.
        let is_unambiguous =
            (middle.len() == 1 && has_length(3)) || (middle.is_empty() && group_mark != own_group_mark);
        let is_certain = fraction.is_some() || (first.len() < 3 && is_unambiguous) || (is_money && group_mark != '.');
        let digits = groups.concat() + &fraction.map(|fraction| format!(".{fraction}")).unwrap_or_default();
        Some((digits.into(), is_certain))
    }
}
