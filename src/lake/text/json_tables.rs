//! Converts a JSON object that is a whole table into JSON Lines: records keyed by id, and pandas' orientations.

use std::collections::HashSet;

use indexmap::IndexMap;
use itertools::Itertools;

use super::json::{Json, Kind, write_string};
use crate::sensitive::is_identifier;

/// Fewer objects under plain words are the fields of one record, such as `home` and `work`.
const MIN_KEYED_RECORDS: usize = 4;

/// A row's label, and its fields by name.
type Row<'a> = (Option<&'a str>, Vec<(&'a str, Json<'a>)>);

/// Returns the rows of `object` as JSON Lines, and a description of its layout. `None` if it is one record.
/// With `is_selected`, the user has said that it holds the records.
pub(super) fn convert_to_lines(object: Json, is_selected: bool) -> Option<(String, &'static str)> {
    let members = object.children().collect_vec();
    if let Some(rows) = read_split_orientation(object) {
        return Some((write_rows(&rows, "index"), "pandas' split orientation"));
    }
    if members.is_empty() || object.token().kind != Kind::Object {
        return None;
    }
    if members.iter().any(|member| member.token().kind != Kind::Object) {
        let rows = members.iter().map(|&member| (Some(member.name()), vec![("value", member)])).collect_vec();
        let has_data_keys = members.iter().all(|member| is_identifier(member.name()));
        return has_data_keys.then(|| (write_rows(&rows, "key"), "values keyed by id"));
    }
    if is_columns_orientation(&members) {
        let mut rows = IndexMap::<_, Vec<_>>::new();
        for column in &members {
            column.children().for_each(|cell| rows.entry(Some(cell.name())).or_default().push((column.name(), cell)));
        }
        return Some((write_rows(&rows.into_iter().collect_vec(), "index"), "pandas' columns orientation"));
    }
    (is_selected || is_keyed_by_id(&members)).then(|| {
        let rows = members
            .iter()
            .map(|record| (Some(record.name()), record.children().map(|cell| (cell.name(), cell)).collect()));
        (write_rows(&rows.collect_vec(), "key"), "records keyed by id")
    })
}

/// Reads `{"columns": […], "index": […], "data": [[…], …]}`.
fn read_split_orientation(object: Json<'_>) -> Option<Vec<Row<'_>>> {
    let find_array = |name| object.member(name).filter(|member| member.token().kind == Kind::Array);
    let names = find_array("columns")?.children().map(|name| &*name.token().text).collect_vec();
    let mut labels = find_array("index").into_iter().flat_map(Json::children).map(|label| &*label.token().text);
    let rows = find_array("data")?.children().map(|row| {
        let is_complete = row.token().kind == Kind::Array && row.children().count() == names.len();
        is_complete.then(|| (labels.next(), names.iter().copied().zip(row.children()).collect()))
    });
    let has_other_members = object.children().any(|member| !["columns", "index", "data"].contains(&member.name()));
    rows.collect::<Option<_>>().filter(|_| !has_other_members && names.iter().all_unique())
}

/// Whether each of `members` maps the same row labels to the values of one column.
fn is_columns_orientation(members: &[Json]) -> bool {
    let labels = || members[0].children().map(Json::name);
    let has_same_labels = members.iter().all(|member| member.children().map(Json::name).eq(labels()));
    let list_kinds = |member: &Json| {
        member.children().map(|cell| cell.token().kind).filter(|&kind| kind != Kind::Null).dedup().collect_vec()
    };
    let kinds = || members.iter().map(list_kinds).filter(|kinds| !kinds.is_empty());
    let has_typed_columns = kinds().all(|kinds| kinds.len() == 1) && !kinds().all_equal();
    let has_row_labels = labels().all(is_row_label) && !members.iter().all(|member| is_row_label(member.name()));
    has_same_labels && labels().next().is_some() && (has_row_labels || (has_typed_columns && labels().count() > 1))
}

fn is_row_label(name: &str) -> bool {
    name.parse::<i64>().is_ok() || is_identifier(name)
}

/// Whether `members` are objects that share most of their field names, under keys that are data.
fn is_keyed_by_id(members: &[Json]) -> bool {
    let names: HashSet<&str> = members[0].children().map(Json::name).collect();
    let is_alike = |member: &&Json| {
        2 * member.children().filter(|cell| names.contains(cell.name())).count() >= member.children().count().max(1)
    };
    let has_digit = |member: &Json| member.name().contains(|c: char| c.is_ascii_digit());
    let has_ids = members.iter().all(|member| is_row_label(member.name()))
        || (members.len() > 1 && members.iter().all(has_digit));
    (has_ids || members.len() >= MIN_KEYED_RECORDS) && 4 * members.iter().filter(is_alike).count() >= 3 * members.len()
}

/// The labels become the first column, named `label_column`, unless they only count the rows from 0.
fn write_rows(rows: &[Row], label_column: &str) -> String {
    let is_position = |(index, (label, _)): (usize, &Row)| label.is_none_or(|label| label == index.to_string());
    let has_labels = !rows.iter().enumerate().all(is_position);
    let mut label_column = label_column.to_owned();
    while rows.iter().any(|(_, fields)| fields.iter().any(|(name, _)| *name == label_column)) {
        label_column.push('_');
    }
    let mut lines = String::new();
    for (label, fields) in rows {
        let mut separator = "{";
        let mut start_member = |name: &str, lines: &mut String| {
            lines.push_str(std::mem::replace(&mut separator, ","));
            write_string(name, lines);
            lines.push(':');
        };
        if let Some(label) = label.filter(|_| has_labels) {
            start_member(&label_column, &mut lines);
            write_string(label, &mut lines);
        }
        for (name, value) in fields {
            start_member(name, &mut lines);
            value.write(false, &mut lines);
        }
        lines.push_str(if separator == "{" { "{}\n" } else { "}\n" });
    }
    lines
}
