//! Settles the type and the nulls of a column once all its values were observed, from the options and the other columns.

use super::date::DateOrder;
use super::notation::{Affixes, Notation};
use super::options::TextOptions;
use super::quoted_empty::QuotedEmpty;
use super::values::{DECIMAL_COMMA, GROUPED, NUMBERS, PLAIN, SPELLINGS, Spelling, Values};

/// Sets of null markers have one bit for each. This is `\N`.
const ALWAYS_NULL: u16 = 1;
/// `NA`
const TWO_LETTERS: u16 = 2;
/// DuckDB names the partition of nulls `key=NULL`.
const PARTITION_NULL: u16 = 1 << 5;

impl Values {
    /// One program wrote all columns of a CSV table, so the clear ones settle the doubtful ones.
    pub(super) fn settle_csv(mut columns: Vec<(&String, &mut Self)>, options: &TextOptions) {
        let proves = |notation| columns.iter().any(|(_, column)| column.possible & column.proven & notation != 0);
        let notation = match (options.has_decimal_comma, proves(GROUPED), proves(DECIMAL_COMMA)) {
            (Some(false), ..) | (None, true, false) => GROUPED,
            (Some(true), ..) | (None, false, true) => DECIMAL_COMMA,
            _ => 0,
        };
        for (_, column) in &mut columns {
            let is_plain = column.possible & PLAIN != 0 && (notation == GROUPED || column.demands[0].scale == 0);
            if column.possible & !NUMBERS == 0 && column.possible & notation != 0 && !is_plain {
                column.choose_spelling(notation);
            } else if notation == GROUPED && is_plain {
                column.possible &= !DECIMAL_COMMA;
            }
            column.apply_date_order(options);
        }
        let typed = || columns.iter().map(|(_, column)| column).filter(|column| column.spelling().is_some());
        let markers = typed().fold(ALWAYS_NULL, |markers, column| markers | column.markers);
        let usages = columns.iter().map(|(_, column)| (column.quoted_empty, column.spelling().is_some()));
        let has_empty_strings = QuotedEmpty::is_string_in_table(usages.collect());
        for (name, column) in columns {
            column.markers = markers & !column.excluded_markers();
            column.quoted_empty.settle(has_empty_strings);
            column.has_any |= column.quoted_empty.is_string();
            column.reject_false_numbers(name);
        }
    }

    /// A partition's name is a value, such as the region `NA`, unless the other partitions are numbers or dates.
    pub fn settle_partition(&mut self, name: &str, options: &TextOptions) {
        self.apply_date_order(options);
        self.reject_false_numbers(name);
        self.markers = ALWAYS_NULL | PARTITION_NULL;
    }

    pub(super) fn apply_date_order(&mut self, options: &TextOptions) {
        let is_selected = |index: &usize| {
            matches!(SPELLINGS[*index], Spelling::Date(pattern) if DateOrder::of(pattern) == options.date_order)
                && self.possible & 1 << index != 0
        };
        if self.spelling().is_none()
            && options.date_order.is_some()
            && let Some(index) = (0..SPELLINGS.len()).find(is_selected)
        {
            self.choose_spelling(1 << index);
        }
    }

    /// Makes the column text if reading it as numbers would lose a distinction.
    fn reject_false_numbers(&mut self, name: &str) {
        self.codes.observe_name(name);
        let Some(Spelling::Number(notation)) = self.spelling() else {
            return;
        };
        let Affixes { has_minus, has_accounting_sign, .. } = self.affixes;
        // `(1)` and `2-` are amounts only among fractions, groups or currencies, and where no minus does their job.
        let is_amount = notation != Notation::Plain || self.demands[0].scale > 0 || self.affixes.symbols() != 0;
        self.has_code_values = notation == Notation::Plain && self.affixes.symbols() == 0 && self.codes.is_code();
        if self.has_code_values
            || self.affixes.symbols().count_ones() > 1
            || (has_accounting_sign && (has_minus || !is_amount))
        {
            self.possible = 0;
        }
    }

    /// The markers that are values in this column, whatever they are in others.
    pub(super) fn excluded_markers(&self) -> u16 {
        if self.are_two_letters && self.possible == 0 { TWO_LETTERS } else { 0 }
    }
}
