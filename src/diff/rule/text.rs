//! Finds a new way of writing the same text: its case, spaces, punctuation, padding or affixes.

use itertools::{Itertools, iproduct};

use super::{Example, best_fitting};
use crate::diff::sql::{self, Operand};
use crate::planner::Cell;

/// Candidates are drawn from so many of the examples that changed.
const PROBES: usize = 6;
/// Any two texts differ by some prefix and suffix.
const MIN_AFFIX_EXAMPLES: usize = 3;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::diff) struct Respelling(Vec<Step>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Step {
    Trim,
    Lower,
    Upper,
    Capitalise,
    Replace(char, String),
    KeepLettersAndDigits,
    TrimZeros,
    PadLeft(usize, char),
    PadRight(usize, char),
    DropPrefix(String),
    DropSuffix(String),
    Prepend(String),
    Append(String),
}

impl Respelling {
    pub(super) fn propose(examples: &[Example]) -> Option<Self> {
        let changed =
            examples.iter().filter(|(old, new)| old.hash != new.hash && old.number().and(new.number()).is_none());
        let probes = changed.filter_map(|(old, new)| old.spelled().zip(new.spelled())).take(PROBES).collect_vec();
        if probes.is_empty() {
            return None;
        }
        let punctuation = probes.iter().filter_map(|(old, new)| replacement(old, new)).unique().take(2);
        let characters = punctuation.chain([Step::KeepLettersAndDigits, Step::TrimZeros]).map(Some);
        let cases = [None, Some(Step::Lower), Some(Step::Upper), Some(Step::Capitalise)];
        let has_spaces = probes.iter().any(|(old, _)| old.trim_matches(' ') != old);
        let trims = has_spaces.then_some(Some(Step::Trim)).into_iter().chain([None]);

        let mut candidates = Vec::new();
        for (trim, characters, case) in iproduct!(trims, [None].into_iter().chain(characters).collect_vec(), cases) {
            let start = Self([trim, characters, case].into_iter().flatten().collect());
            let pairs = probes.iter().map(|(old, new)| (start.apply(old), &**new)).collect_vec();
            let pads = pairs.iter().filter_map(|(old, new)| padding(old, new)).map(|step| vec![step]);
            let affixes = pairs.iter().tuple_windows().filter_map(|(a, b)| affixes([&a.0, &b.0], [a.1, b.1]));
            let affixes = affixes.filter(|_| pairs.len() >= MIN_AFFIX_EXAMPLES);
            for end in [Vec::new()].into_iter().chain(pads).chain(affixes).map(Self).unique() {
                let hits = pairs.iter().filter(|(old, new)| end.apply(old) == *new).count();
                if hits > 0 && 2 * hits >= pairs.len() {
                    candidates.push(Self([start.0.clone(), end.0].concat()));
                }
            }
        }
        candidates.retain(|candidate| !candidate.0.is_empty());
        candidates.sort_by_key(|candidate| (candidate.0.len(), candidate.list_fragments().next().is_some()));
        best_fitting(candidates, examples, Self::converts)
    }

    /// Padding leaves the values that are long enough as they were, and they may be most.
    pub fn pads(&self) -> bool {
        matches!(self.0[..], [Step::PadLeft(..) | Step::TrimZeros])
    }

    /// Whether our reader could take both spellings for one value, as it does `True` and `1,250`.
    pub fn only_restyles(&self) -> bool {
        self.0
            .iter()
            .all(|step| matches!(step, Step::Trim | Step::Lower | Step::Upper | Step::Capitalise | Step::Replace(..)))
    }

    /// The prefixes and suffixes that it adds or removes.
    pub(super) fn list_fragments(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(Step::affix)
    }

    pub(super) fn converts(&self, old: &Cell, new: &Cell) -> bool {
        old.spelled().zip(new.spelled()).is_some_and(|(old, new)| self.apply(&old) == new)
    }

    fn apply(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, step| step.apply(&text))
    }

    pub(super) fn to_sql(&self, operand: &Operand) -> String {
        self.0.iter().fold(operand.as_text(), |text, step| step.to_sql(&text))
    }
}

impl Step {
    fn affix(&self) -> Option<&str> {
        match self {
            Self::DropPrefix(text) | Self::DropSuffix(text) | Self::Prepend(text) | Self::Append(text) => Some(text),
            _ => None,
        }
    }

    fn apply(&self, text: &str) -> String {
        let filling = |width: usize, fill: char| fill.to_string().repeat(width.saturating_sub(text.chars().count()));
        match self {
            Self::Trim => text.trim_matches(' ').to_owned(),
            Self::Lower => text.to_lowercase(),
            Self::Upper => text.to_uppercase(),
            Self::Capitalise => {
                let letters = " ".chars().chain(text.chars()).zip(text.chars());
                let case = |(before, c): (char, char)| match before.is_alphanumeric() {
                    true => c.to_lowercase().to_string(),
                    false => c.to_uppercase().to_string(),
                };
                letters.map(case).collect()
            }
            Self::Replace(from, to) => text.replace(*from, to),
            Self::KeepLettersAndDigits => text.replace(|c: char| !c.is_alphanumeric(), ""),
            Self::TrimZeros => match text.trim_start_matches('0') {
                "" => text[..text.len().min(1)].to_owned(),
                rest => rest.to_owned(),
            },
            &Self::PadLeft(width, fill) => filling(width, fill) + text,
            &Self::PadRight(width, fill) => text.to_owned() + &filling(width, fill),
            Self::DropPrefix(prefix) => text.strip_prefix(prefix).unwrap_or(text).to_owned(),
            Self::DropSuffix(suffix) => text.strip_suffix(suffix).unwrap_or(text).to_owned(),
            Self::Prepend(prefix) => format!("{prefix}{text}"),
            Self::Append(suffix) => format!("{text}{suffix}"),
        }
    }

    fn to_sql(&self, text: &str) -> String {
        let without = |pattern: String| format!("regexp_replace({text}, {}, '')", sql::string(&pattern));
        match self {
            Self::Trim => format!("trim({text})"),
            Self::Lower => format!("lower({text})"),
            Self::Upper => format!("upper({text})"),
            Self::Capitalise => format!("initcap({text})"),
            Self::Replace(from, to) => {
                format!("replace({text}, {}, {})", sql::string(&from.to_string()), sql::string(to))
            }
            Self::KeepLettersAndDigits => format!(r"regexp_replace({text}, '[^\pL\pN]', '', 'g')"),
            Self::TrimZeros => format!(r"regexp_replace({text}, '^0+(.)', '\1')"),
            Self::PadLeft(width, fill) => format!("lpad({text}, {width}, '{fill}')"),
            Self::PadRight(width, fill) => format!("rpad({text}, {width}, '{fill}')"),
            Self::DropPrefix(prefix) => without(format!("^{}", regex::escape(prefix))),
            Self::DropSuffix(suffix) => without(format!("{}$", regex::escape(suffix))),
            Self::Prepend(prefix) => format!("{} || {text}", sql::string(prefix)),
            Self::Append(suffix) => format!("{text} || {}", sql::string(suffix)),
        }
    }
}

/// The mark that only the old text has gave way to the one that only the new has, or to nothing.
fn replacement(old: &str, new: &str) -> Option<Step> {
    let only_in = |text: &str, other: &str| text.chars().find(|&c| !c.is_alphanumeric() && !other.contains(c));
    Some(Step::Replace(only_in(old, new)?, only_in(new, old).map(String::from).unwrap_or_default()))
}

fn padding(old: &str, new: &str) -> Option<Step> {
    let fill = |filling: &str| filling.chars().all_equal_value().ok().filter(|fill| ['0', ' '].contains(fill));
    let width = new.chars().count();
    let left = new.strip_suffix(old).and_then(fill).map(|fill| Step::PadLeft(width, fill));
    left.or_else(|| new.strip_prefix(old).and_then(fill).map(|fill| Step::PadRight(width, fill)))
}

/// What two old texts share at their ends gave way to what the two new ones share.
fn affixes(old: [&str; 2], new: [&str; 2]) -> Option<Vec<Step>> {
    let ([old_prefix, old_core, old_suffix], [new_prefix, new_core, new_suffix]) = (shared_ends(old), shared_ends(new));
    if old_core != new_core {
        return padded_number(old[0], new[0]);
    }
    let (kept_start, kept_end) = (shared_end(old_prefix, new_prefix), shared_start(old_suffix, new_suffix));
    let start = |prefix: &str| Some(prefix[..prefix.len() - kept_start].to_owned()).filter(|text| !text.is_empty());
    let end = |suffix: &str| Some(suffix[kept_end..].to_owned()).filter(|text| !text.is_empty());
    let steps = [
        start(old_prefix).map(Step::DropPrefix),
        end(old_suffix).map(Step::DropSuffix),
        start(new_prefix).map(Step::Prepend),
        end(new_suffix).map(Step::Append),
    ];
    Some(steps.into_iter().flatten().collect())
}

/// From 7 to `N-007`, or back.
fn padded_number(old: &str, new: &str) -> Option<Vec<Step>> {
    match [old, new].map(|text| text.trim_end_matches(|c: char| c.is_ascii_digit())) {
        ["", prefix] if new.ends_with(old) => {
            Some(vec![Step::PadLeft(new.len() - prefix.len(), '0'), Step::Prepend(prefix.to_owned())])
        }
        [prefix, ""] if old.ends_with(new) => Some(vec![Step::DropPrefix(prefix.to_owned()), Step::TrimZeros]),
        _ => None,
    }
}

/// The first text as the start that both share, the part that is its own, and the end that both share.
fn shared_ends([a, b]: [&str; 2]) -> [&str; 3] {
    let (prefix, rest) = a.split_at(shared_start(a, b));
    let (core, suffix) = rest.split_at(rest.len() - shared_end(rest, &b[prefix.len()..]));
    [prefix, core, suffix]
}

fn shared_start(a: &str, b: &str) -> usize {
    a.chars().zip(b.chars()).take_while(|(a, b)| a == b).map(|(c, _)| c.len_utf8()).sum()
}

fn shared_end(a: &str, b: &str) -> usize {
    a.chars().rev().zip(b.chars().rev()).take_while(|(a, b)| a == b).map(|(c, _)| c.len_utf8()).sum()
}
