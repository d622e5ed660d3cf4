//! Finds the columns that an option names.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DataFusionError, Result, plan_datafusion_err, plan_err};
use itertools::Itertools;

use crate::lake::FieldPath;
use crate::names;
use crate::planner::Tolerance;

pub(super) type Leaf = (FieldPath, DataType);

/// The parts of a list such as `id, "net, in €"`.
pub fn split_list(text: &str) -> Vec<String> {
    let (mut parts, mut is_quoted) = (vec![String::new()], false);
    let mut letters = text.chars().peekable();
    while let Some(letter) = letters.next() {
        match (letter, parts.last_mut()) {
            (',', _) if !is_quoted => parts.push(String::new()),
            ('"', _) if !is_quoted || letters.next_if_eq(&'"').is_none() => is_quoted = !is_quoted,
            (_, part) => part.into_iter().for_each(|part| part.push(letter)),
        }
    }
    parts.into_iter().map(|part| part.trim().to_owned()).filter(|part| !part.is_empty()).collect()
}

/// The positions of the leaves that have this name or lie inside it. Letter case counts only where it tells them apart.
pub(super) fn find<'a>(name: &str, leaves: impl Iterator<Item = &'a FieldPath>) -> Vec<usize> {
    let shown = leaves.map(ToString::to_string).collect_vec();
    let is_inside = |leaf: &str, name: &str| {
        leaf.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
    };
    let tests: [&dyn Fn(&String) -> bool; 3] = [&|leaf| leaf == name, &|leaf| is_inside(leaf, name), &|leaf| {
        is_inside(&leaf.to_lowercase(), &name.to_lowercase())
    }];
    tests
        .iter()
        .map(|test| shown.iter().positions(test).collect_vec())
        .find(|found| !found.is_empty())
        .unwrap_or_default()
}

/// The leaves that these names stand for, each of which has one value for each row.
pub(super) fn single(names: &[String], table: &str, leaves: &[Leaf]) -> Result<Vec<Leaf>> {
    let paths = || leaves.iter().map(|(path, _)| path);
    let resolve = |name: &String| match find(name, paths()) {
        found if found.is_empty() => Err(unknown(table, name, paths())),
        found if found.iter().any(|&at| leaves[at].0.is_repeated()) => {
            plan_err!("{name} is a list, and cannot order or tell rows")
        }
        found => Ok(found.into_iter().map(|at| leaves[at].clone())),
    };
    names.iter().map(resolve).flatten_ok().collect()
}

pub(super) fn unknown<'a>(table: &str, name: &str, leaves: impl Iterator<Item = &'a FieldPath>) -> DataFusionError {
    plan_datafusion_err!("{table} has {}", names::no_column(name, leaves))
}

/// `price=0.01` or `price=1%`. Without a name, it is for all numbers.
pub(super) fn parse_tolerance(text: &str) -> Result<(Option<&str>, Tolerance)> {
    let (name, bound) = text.rsplit_once('=').map_or((None, text), |(name, bound)| (Some(name.trim()), bound));
    let (number, is_share) = bound.trim().strip_suffix('%').map_or((bound, false), |number| (number, true));
    match number.trim().parse::<f64>() {
        Ok(number @ 0.0..f64::INFINITY) if is_share => {
            Ok((name, Tolerance { relative: number / 100.0, absolute: 0.0 }))
        }
        Ok(absolute @ 0.0..f64::INFINITY) => Ok((name, Tolerance { absolute, relative: 0.0 })),
        _ => plan_err!("'{text}' is no tolerance; write price=0.01 or price=1%"),
    }
}
