//! How likely a column is to refer to a key, given that the key has its values.
//!
//! Small integers lie inside any longer run of them, so for those the names or the spread must speak.

use itertools::Itertools;
use lakediff_udfs::sketch::Kind;

use crate::names;
use crate::planner::{Column, ColumnRef, Profile};

/// With fewer values, a spread says nothing.
const MIN_SPREAD_VALUES: f64 = 8.0;
/// Random picks stop short of each end of a range by about one gap between them.
const MAX_END_GAPS: f64 = 4.0;

/// A column, with the words of its name.
pub(super) struct Named<'a> {
    column: &'a Column,
    words: Vec<String>,
    table: Vec<String>,
}

impl<'a> Named<'a> {
    /// A first word that all the columns of a table have, such as the `l` of `l_orderkey`, is left out.
    pub fn all(table: &'a Profile) -> Vec<Self> {
        let words = table.columns.iter().map(|column| names::words(&column.name)).collect_vec();
        let has_prefix = words.len() > 1
            && words.iter().all(|words| words.len() > 1)
            && words.iter().map(|words| &words[0]).all_equal();
        let table_words = names::words(table.table.name.rsplit('/').next().unwrap_or_default());
        let named = |(column, words): (&'a ColumnRef, Vec<String>)| {
            let is_prefix = has_prefix && words[0].len() <= 3;
            Self { column, words: words[usize::from(is_prefix)..].to_vec(), table: table_words.clone() }
        };
        table.columns.iter().zip(words).map(named).collect()
    }

    /// Whether the name has that of the table, in the singular or cut short, as `cust_no` has `customers`.
    fn mentions(&self, table: &[String]) -> bool {
        let mentions_word = |word: &String| self.words.iter().any(|own| starts_alike(own, word));
        // In `dim_customer` or `sales_orders`, the last word says what the rows are.
        table.last().is_some_and(mentions_word) && table.iter().filter(|word| !mentions_word(word)).count() <= 1
    }

    /// From 0 to 1, how alike this name and that of one column of a composite key are.
    pub fn likeness(&self, part: &Self) -> f64 {
        let ends_alike = !part.words.is_empty() && self.words.ends_with(&part.words);
        if ends_alike { 0.8 } else { 0.5 * names::likeness(&self.column.name, &part.column.name) }
    }

    /// From 0 to 1, how clearly this name points at that key.
    pub fn points_at(&self, key: &Self) -> f64 {
        let ends_alike = !key.words.is_empty() && self.words.ends_with(&key.words);
        let completeness = key.table.iter().filter(|word| self.mentions(std::slice::from_ref(word))).count() as f64
            / key.table.len().max(1) as f64;
        let is_own_key =
            self.column.is_unique() && self.mentions(&self.table) && !self.column.is_in_table_of(key.column);
        // `customer` and `customer_no` refer to a customer, but `customer_rating` describes one.
        let is_tag = |last: &String| last.len() <= 4 || Some(last) == key.words.last();
        let adds_little = self
            .words
            .last()
            .is_some_and(|last| is_tag(last) || key.table.last().is_some_and(|table| starts_alike(last, table)));
        match (self.mentions(&key.table) && !self.column.is_in_table_of(key.column), ends_alike) {
            (true, true) if !is_own_key || self.table.len() > key.table.len() => 0.8 + 0.2 * completeness,
            _ if is_own_key => 0.0,
            (true, _) if adds_little => 0.55 + 0.2 * completeness,
            // Every table has an `id`, but only one has a `sku` or a `policy_number`.
            (_, true) if key.words.concat().len() > 2 && !self.column.is_unique() => 0.6,
            _ if self.words.last() == key.words.last() && !self.column.is_unique() => 0.2,
            _ => 0.0,
        }
    }
}

fn starts_alike(a: &str, b: &str) -> bool {
    names::is_same_word(a, b) || a.chars().zip(b.chars()).take_while(|(a, b)| a == b).count() >= 4
}

/// From 0 to 1, how unlikely it is that the key has the child's values by accident.
pub(super) fn by_all_values(child: &[ColumnRef], key: &[ColumnRef], parent: &Profile) -> f64 {
    if let ([child], [key]) = (child, key) {
        return by_values(child, key);
    }
    // The fewer of all combinations the parent has, the more it means that it has the child's.
    let density = parent.rows as f64 / key.iter().map(|column| column.distinct).product::<f64>();
    let weakest =
        child.iter().zip(key).map(|(child, key)| (child.distinct / key.distinct).min(1.0)).fold(1.0, f64::min);
    if density <= 0.25 { 0.6 * weakest.sqrt() } else { 0.2 * weakest }
}

fn by_values(child: &Column, key: &Column) -> f64 {
    let coverage = (child.distinct / key.distinct).min(1.0);
    let enough = 1.0 - 1.0 / child.distinct.max(1.0);
    match (key.kind, child.sketch.range().zip(key.sketch.range())) {
        // Days fall inside any calendar, and two tables that were loaded together share their times.
        (Some(Kind::Time), _) => 0.3 * coverage,
        _ if key.is_distinctive() && key.kind == Some(Kind::Text) => 0.9 * enough,
        _ if key.is_distinctive() && child.is_distinctive() => 0.85 * enough,
        // Two counters match whatever they count.
        (_, Some(([least, most], [low, high])))
            if !child.is_unique() || coverage < 0.8 && most - least > 1.5 * child.distinct =>
        {
            let gap = (high - low) / child.distinct;
            let is_spread = (least - low).max(high - most) <= MAX_END_GAPS * gap || coverage >= 0.9;
            let is_run = most - least < 1.1 * child.distinct;
            match (child.distinct >= MIN_SPREAD_VALUES, is_spread) {
                (true, true) if !is_run || coverage >= 0.95 => 0.5 + 0.2 * coverage * enough,
                (false, _) if coverage == 1.0 && child.distinct >= 3.0 => 0.4,
                _ => 0.2 * coverage,
            }
        }
        _ => 0.0,
    }
}
