//! How a whole is made of its parts, in SQL: glued one way, and cut the other.

use itertools::Itertools;
use regex::Regex;

use super::{gaps, most_common};
use crate::diff::sql::{self, Operand};
use crate::planner::{Cell, Column, ColumnRef, Content};

/// A formula is given if it is exact on this share of the rows that agree.
const MOSTLY: f64 = 0.9;
const CALENDAR: [&str; 3] = ["year", "month", "day"];
const LAZY: &str = "(.*?)";
const GREEDY: &str = "(.*)";
/// Beyond so many parts, not every mix of lazy and greedy groups is tried.
const MAX_MIXED: usize = 3;

/// A whole, and its parts on the same row.
type Example<'a> = (&'a Cell, Vec<&'a Cell>);

#[derive(Clone, Debug)]
pub(in crate::diff) enum Template {
    /// No row has more than one of the parts.
    Either,
    List,
    Calendar,
    DateAndTime,
    Text(Glue),
}

#[derive(Clone, Debug)]
pub(in crate::diff) struct Glue {
    /// Before, between and after the parts.
    gaps: Vec<String>,
    /// Whether a row that lacks a part still has a whole.
    skips_nulls: bool,
    cut: Cut,
}

#[derive(Clone, Debug)]
enum Cut {
    /// At each separator.
    Plain,
    /// A regular expression with one group for each part.
    Groups(String),
    /// Some parts hold the separator, and no rule says which.
    Ambiguous,
}

impl Template {
    pub(super) fn learn(whole: &Column, parts: &[ColumnRef], examples: &[Example]) -> Option<Self> {
        let all = |holds: fn(&Cell, &[&Cell]) -> bool| examples.iter().all(|(whole, parts)| holds(whole, parts));
        if all(|whole, parts| {
            parts.iter().filter(|part| !part.is_null()).exactly_one().is_ok_and(|part| part.hash == whole.hash)
        }) {
            Some(Self::Either)
        } else if whole.path.is_repeated() && parts.iter().all(|part| !part.path.is_repeated()) {
            Some(Self::List)
        } else if all(|whole, parts| {
            whole.instant().is_some() && parts.len() == 3 && parts.iter().all(|part| part.number().is_some())
        }) {
            Some(Self::Calendar)
        } else if all(
            |whole, parts| matches!(parts, [date, Cell { content: Content::Clock(_), .. }] if whole.instant().and(date.instant()).is_some()),
        ) {
            Some(Self::DateAndTime)
        } else {
            Glue::learn(examples).map(Self::Text)
        }
    }

    /// The constant text around the parts.
    pub fn list_fragments(&self) -> &[String] {
        if let Self::Text(glue) = self { &glue.gaps } else { &[] }
    }

    pub fn glue(&self, parts: &[Operand]) -> String {
        let list = parts.iter().map(|part| &part.sql).join(", ");
        match self {
            Self::Either => format!("coalesce({list})"),
            Self::List => format!("array_compact(make_array({list}))"),
            Self::Calendar => format!("make_date({list})"),
            Self::DateAndTime => {
                format!("CAST({} AS TIMESTAMP)", parts.iter().map(Operand::as_text).join(" || ' ' || "))
            }
            Self::Text(glue) => match glue.separator().filter(|_| glue.skips_nulls) {
                Some(separator) => format!("concat_ws({}, {list})", sql::string(separator)),
                None => {
                    let gaps = glue.gaps.iter().map(|gap| (!gap.is_empty()).then(|| sql::string(gap)));
                    let mut pieces = gaps.interleave(parts.iter().map(|part| Some(part.as_text()))).flatten();
                    if glue.skips_nulls { format!("concat({})", pieces.join(", ")) } else { pieces.join(" || ") }
                }
            },
        }
    }

    /// The part at `index`. It is null on the rows where the whole does not tell.
    pub fn cut(&self, whole: &Operand, index: usize) -> Option<String> {
        let (number, text) = (index + 1, whole.as_text());
        let group = |pattern: &str| format!("regexp_match({text}, {})[{number}]", sql::string(pattern));
        Some(match self {
            Self::Either => return None,
            Self::List => format!("{}[{number}]", whole.sql.trim_end_matches("[]")),
            Self::Calendar => format!("date_part('{}', {})", CALENDAR.get(index)?, whole.as_instant()),
            Self::DateAndTime => format!("CAST({} AS {})", whole.as_instant(), ["DATE", "TIME"].get(index)?),
            Self::Text(glue) => match &glue.cut {
                Cut::Plain => {
                    let part = format!("split_part({text}, {}, {number})", sql::string(glue.separator()?));
                    if glue.skips_nulls { format!("nullif({part}, '')") } else { part }
                }
                Cut::Groups(pattern) => group(pattern),
                Cut::Ambiguous => {
                    let [first, last] =
                        [LAZY, GREEDY].map(|kind| group(&glue.pattern(&vec![kind.to_owned(); glue.gaps.len() - 1])));
                    format!("CASE WHEN {first} = {last} THEN {first} END")
                }
            },
        })
    }

    pub fn is_ambiguous(&self) -> bool {
        matches!(self, Self::Text(Glue { cut: Cut::Ambiguous, .. }))
    }
}

impl Glue {
    fn learn(examples: &[Example]) -> Option<Self> {
        let spelled = |cell: &Cell| cell.spelled().map(String::from);
        let rows = examples
            .iter()
            .filter_map(|(whole, parts)| Some((spelled(whole)?, parts.iter().map(|part| spelled(part)).collect_vec())));
        let rows = rows.collect_vec();
        let full = rows.iter().filter_map(|(whole, parts)| {
            Some((whole, parts.iter().map(Option::as_deref).collect::<Option<Vec<_>>>()?))
        });
        let full = full.collect_vec();
        let (_, gaps) =
            most_common(full.iter().filter_map(|(whole, parts)| gaps(whole, parts.iter().copied())).collect())?;
        let is_exact = |(whole, parts): &&(&String, Vec<&str>)| {
            gaps.iter().map(String::as_str).interleave(parts.iter().copied()).collect::<String>() == **whole
        };
        let exact = full.iter().filter(is_exact).collect_vec();
        if (exact.len() as f64) < MOSTLY * full.len() as f64 {
            return None;
        }
        let mut glue = Self { gaps, skips_nulls: full.len() < rows.len(), cut: Cut::Ambiguous };

        let is_plain = |separator: &str| {
            let only_last_are_null = rows.iter().all(|(_, parts)| parts.is_sorted_by_key(Option::is_none));
            only_last_are_null && exact.iter().all(|(whole, parts)| whole.split(separator).eq(parts.iter().copied()))
        };
        let count = glue.gaps.len() - 1;
        let kinds = (0..count).map(|index| {
            let width = exact.iter().map(|(_, parts)| parts[index].chars().count()).all_equal_value().ok();
            let fixed = width.map(|width| format!("(.{{{width}}})"));
            fixed
                .into_iter()
                .chain([LAZY, GREEDY].map(String::from))
                .take(if count <= MAX_MIXED { 3 } else { 1 })
                .collect_vec()
        });
        let cuts_right = |pattern: &String| {
            Regex::new(pattern).is_ok_and(|regex| {
                let groups = |whole| {
                    Some(regex.captures(whole)?.iter().skip(1).flatten().map(|group| group.as_str()).collect_vec())
                };
                exact.iter().all(|(whole, parts)| groups(whole).as_ref() == Some(parts))
            })
        };
        if glue.separator().is_some_and(is_plain) {
            glue.cut = Cut::Plain;
        } else if let Some(pattern) =
            kinds.multi_cartesian_product().map(|groups| glue.pattern(&groups)).find(cuts_right)
        {
            glue.cut = Cut::Groups(pattern);
        }
        Some(glue)
    }

    /// The one text between all the parts, if nothing stands around them.
    fn separator(&self) -> Option<&str> {
        let [before, between @ .., after] = &self.gaps[..] else {
            return None;
        };
        let separator = between.iter().all_equal_value().ok()?;
        (before.is_empty() && after.is_empty() && !separator.is_empty()).then_some(separator)
    }

    fn pattern(&self, groups: &[String]) -> String {
        format!("(?s)^{}$", self.gaps.iter().map(|gap| regex::escape(gap)).interleave(groups.iter().cloned()).join(""))
    }
}
