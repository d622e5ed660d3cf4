//! The one rule for which constants from the data may appear in a report. `docs/privacy.md` defines it for users.
//!
//! A person's name cannot be told from a town's, so the rule lists what is safe, and withholds everything else.

use itertools::Itertools;

use super::lineage::Lineage;
use super::parts::Parts;
use super::predicate::Predicate;
use super::rule::Rule;
use crate::names::words;
use crate::planner::{Cell, Column, Content};
use crate::sensitive::is_identifier;

/// A column whose name ends in one of these words holds categories.
const CATEGORY_NOUNS: &str = "category channel class classification color colour continent country currency \
    department env environment flag format gender genre grade kind lang language level locale market method mode \
    month phase plan platform priority quarter rating region season segment severity sex size stage state status \
    tier type unit weekday zone";
/// Otherwise, a column with one of these words in its name holds personal data or secrets.
const SENSITIVE_NOUNS: &str = "account address agent assignee auth author birth birthday by contact credential \
    customer dob email employee firstname initials ip key lastname login mail manager member name nickname otp owner \
    passcode passport password patient person phone pin pwd salary secret session signature ssn surname token user \
    username";
/// These words identify nobody, in any column.
const COMMON_WORDS: &str = "accepted active air annual applicable approved archived average bad basic big blocked \
    business cancel canceled cancelled card cash closed complete completed confirmed credit critical daily debit \
    declined deleted delivered disabled done down draft east enabled error expired external fail failed false female \
    finished free full good high http https in inactive internal invalid large left live low major male man medium \
    men minor missing monthly negative neutral new no none normal north not off offline ok old on online open other \
    out paid partial pass passed paused pending positive premium private processing progress public published queued \
    refunded rejected resolved retail returned right running rural sent shipped shut small sold south standard \
    started stopped success suspended true unknown unpaid up urban urgent valid weekly west wholesale woman women www \
    yearly yes";

const MAX_CODE_LENGTH: usize = 2;
const MAX_NUMBER: f64 = 1000.0;
const MAX_LABEL_LENGTH: usize = 40;
/// An affix such as `SKU-` or ` kg` has at most this many letters and digits.
const MAX_AFFIX_LENGTH: usize = 4;

/// A constant of a transform, a condition or a view that was taken from the data.
#[derive(Clone, Copy)]
pub(super) enum Constant<'a> {
    /// A whole value of a column.
    Value(&'a Cell, &'a Column),
    /// Text that the values of a column have in common, such as a prefix or a separator.
    Fragment(&'a str),
}

/// Applies the rule to the parts of a diff.
#[derive(Clone, Copy)]
pub(super) struct Disclosure {
    /// Lifts the rule.
    pub show_values: bool,
}

impl Disclosure {
    /// For the views script, which must run.
    pub const UNRESTRICTED: Self = Self { show_values: true };

    /// Whether a report may contain `constant`, which belongs to an operation on `columns`.
    pub fn allows(self, constant: Constant, columns: &[&Column]) -> bool {
        if self.show_values {
            return true;
        }
        let names = columns.iter().map(|column| words(&column.name)).collect_vec();
        let is_category = |name: &Vec<String>| find_head_noun(name).is_some_and(ends_in_category_noun);
        let is_sensitive =
            names.iter().any(|name| !is_category(name) && name.iter().any(|word| is_listed(SENSITIVE_NOUNS, word)));
        let is_common = |word: &String| is_listed(COMMON_WORDS, word);
        match constant {
            Constant::Value(Cell { content: Content::Boolean(_), .. }, _) => true,
            Constant::Value(cell, column) => {
                let text = cell.spelled().unwrap_or_default();
                let is_short = match cell.number() {
                    Some(number) => number.abs() < MAX_NUMBER,
                    None => text.chars().count() <= MAX_CODE_LENGTH,
                };
                let is_named_category = names.iter().any(is_category) && text.len() <= MAX_LABEL_LENGTH;
                let is_period =
                    cell.instant().is_some() || cell.number().is_some_and(|year| (1900.0..2200.0).contains(&year));
                let is_text_safe = !is_identifier(&text) && (is_named_category || words(&text).iter().all(is_common));
                column.has_labels() && !is_sensitive && (is_short || is_period || is_text_safe)
            }
            Constant::Fragment(text) => {
                let is_known = |word: &String| is_common(word) || names.iter().flatten().contains(word);
                let unknown_length: usize = words(text).iter().filter(|word| !is_known(word)).map(String::len).sum();
                unknown_length <= if is_sensitive { 0 } else { MAX_AFFIX_LENGTH }
            }
        }
    }

    /// Whether a report may contain the transform of `lineage`.
    pub fn allows_transform(self, lineage: &Lineage) -> bool {
        self.allows_rule(lineage.rule(), [&lineage.source, &lineage.target])
    }

    /// Whether a report may contain the SQL that undoes `lineage`.
    pub fn allows_inverse(self, lineage: &Lineage) -> bool {
        let Lineage { source, target, filler, .. } = lineage;
        let inverse = lineage.fit().and_then(|fit| fit.undo.as_ref()).unwrap_or(&Rule::Same);
        self.allows_rule(inverse, [target, source])
            && filler.iter().all(|filler| self.allows(Constant::Value(filler, target), &[source, target]))
    }

    pub fn allows_template(self, parts: &Parts) -> bool {
        let columns = parts.parts.iter().chain([&parts.whole]).map(|column| &**column).collect_vec();
        let mut fragments = parts.template.iter().flat_map(|template| template.list_fragments());
        self.allows_paths(&columns) && fragments.all(|text| self.allows(Constant::Fragment(text), &columns))
    }

    pub fn allows_condition(self, condition: &Predicate) -> bool {
        condition.list_values().all(|(cell, column)| self.allows(Constant::Value(cell, column), &[column]))
    }

    /// Whether no path of `columns` has a JSON key that may be data.
    pub fn allows_paths(self, columns: &[&Column]) -> bool {
        columns.iter().all(|column| self.format_name(column) == column.name)
    }

    /// Returns the name of `column`, with `*` in place of each JSON key that may be data.
    pub fn format_name(self, column: &Column) -> String {
        if self.show_values { column.name.clone() } else { column.table.format_path_for_report(&column.path) }
    }

    fn allows_rule(self, rule: &Rule, columns: [&Column; 2]) -> bool {
        self.allows_paths(&columns)
            && rule.list_constants(columns).into_iter().all(|constant| self.allows(constant, &columns))
    }
}

/// The last word of a name, apart from one such as `code` in `status_code`.
fn find_head_noun(words: &[String]) -> Option<&str> {
    words.iter().map(String::as_str).rfind(|word| !is_listed("cd code id label name text", word))
}

/// Some names have no separators, such as `shipmode`.
fn ends_in_category_noun(word: &str) -> bool {
    is_listed(CATEGORY_NOUNS, word)
        || CATEGORY_NOUNS.split_whitespace().any(|noun| noun.len() > 3 && word.ends_with(noun))
}

fn is_listed(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word || word.strip_suffix('s') == Some(listed))
}
