//! The nested structure of a column of a text table, learnt from all of its values.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::json::{Json, Kind};
use super::keys::KeyUsage;
use super::options::TextOptions;
use super::values::{Source, Values};
use crate::lake::Step;

/// An object with more different keys than this is a map.
pub(super) const MAX_FIELDS: usize = 1000;
/// So is one with fewer, down to this many, if its members have [`MAX_FIELDS`] between them.
const MAX_FIELDS_OF_OBJECTS: usize = 100;

pub(super) type Members = IndexMap<String, Shape>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(in crate::lake) enum Shape {
    /// Nothing but nulls so far.
    #[default]
    Null,
    Scalar(Values),
    List(Box<Shape>),
    Object(Members, KeyUsage),
    /// Objects whose keys are data, with the shape of their values.
    Map(Box<Shape>),
    /// Values that share no type. They are kept as text, nested ones as JSON.
    Mixed,
    /// Any value, as JSON text. It is never inferred.
    RawJson,
}

pub(super) fn fields(members: &Members) -> Fields {
    members.iter().map(|(name, shape)| Field::new(name, shape.data_type(), true)).collect()
}

/// Named as in Parquet, so that paths are the same in both formats.
pub(super) fn map_entry(value: DataType) -> FieldRef {
    let parts = vec![Field::new("key", DataType::Utf8, false), Field::new("value", value, true)];
    Arc::new(Field::new_struct("entries", parts, false))
}

impl Shape {
    pub fn data_type(&self) -> DataType {
        match self {
            Self::Null => DataType::Null,
            Self::Scalar(values) => values.data_type(),
            Self::List(item) => DataType::new_list(item.data_type(), true),
            Self::Object(members, _) => DataType::Struct(fields(members)),
            Self::Map(value) => DataType::Map(map_entry(value.data_type()), false),
            Self::Mixed | Self::RawJson => DataType::Utf8View,
        }
    }

    pub fn leaves(&self) -> usize {
        match self {
            Self::List(inner) | Self::Map(inner) => inner.leaves(),
            Self::Object(members, _) => members.values().map(Self::leaves).sum::<usize>().max(1),
            _ => 1,
        }
    }

    pub fn at(&self, steps: &[Step]) -> Option<&Values> {
        match (self, steps) {
            (Self::Scalar(values), []) => Some(values),
            (Self::Object(members, _), [Step::Field(name), rest @ ..]) => members.get(name)?.at(rest),
            (Self::List(item), [Step::Items, rest @ ..]) => item.at(rest),
            (Self::Map(value), [Step::Items, Step::Field(name), rest @ ..]) if name == "value" => value.at(rest),
            _ => None,
        }
    }

    /// Widens the shape to hold the values of `other` too.
    pub fn merge(&mut self, other: &Self) {
        match (&mut *self, other) {
            (_, Self::Null) => {}
            (Self::Null, _) => *self = other.clone(),
            (Self::Scalar(known), Self::Scalar(more)) if known.json == more.json => known.merge(more),
            (Self::List(known), Self::List(more)) | (Self::Map(known), Self::Map(more)) => known.merge(more),
            (Self::Map(known), Self::Object(more, _)) => more.values().for_each(|shape| known.merge(shape)),
            (Self::Object(known, _), Self::Map(_)) => *self = Self::map_of(known.values()).merged(other),
            (Self::Object(known, usage), Self::Object(more, more_usage)) => {
                usage.merge(*more_usage);
                more.iter().for_each(|(name, shape)| known.entry(name.clone()).or_default().merge(shape));
                if known.len() > MAX_FIELDS {
                    *self = Self::map_of(known.values());
                }
            }
            _ => *self = Self::Mixed,
        }
    }

    fn merged(mut self, other: &Self) -> Self {
        self.merge(other);
        self
    }

    pub fn map_of<'a>(values: impl Iterator<Item = &'a Self>) -> Self {
        Self::Map(Box::new(values.fold(Self::Null, Self::merged)))
    }

    /// Finds the maps that have few keys, but an object for each.
    pub fn collapse_large_objects(&mut self) {
        let is_large = self.leaves() > MAX_FIELDS;
        match self {
            _ if !is_large => {}
            Self::List(inner) | Self::Map(inner) => inner.collapse_large_objects(),
            Self::Object(members, _) if members.len() > MAX_FIELDS_OF_OBJECTS => {
                *self = Self::map_of(members.values());
                self.collapse_large_objects();
            }
            Self::Object(members, _) => members.values_mut().for_each(Self::collapse_large_objects),
            _ => {}
        }
    }

    /// Finds the maps among the objects by their keys, and applies `options` to the dates.
    pub(super) fn settle(&mut self, options: &TextOptions) {
        match self {
            Self::Scalar(values) => values.apply_date_order(options),
            Self::List(inner) | Self::Map(inner) => inner.settle(options),
            Self::Object(members, usage) if usage.is_map(members) => {
                *self = Self::map_of(members.values());
                self.settle(options);
            }
            Self::Object(members, _) => members.values_mut().for_each(|member| member.settle(options)),
            Self::Null | Self::Mixed | Self::RawJson => {}
        }
    }

    /// Whether both could be the values of one map.
    pub fn resembles(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Scalar(own), Self::Scalar(other)) => own.json == other.json,
            (Self::Object(own, _), Self::Object(other, _)) => own.keys().any(|name| other.contains_key(name)),
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }

    /// Returns the indices of those `steps` that are keys which may be data.
    pub fn find_data_keys(&self, steps: &[Step]) -> Vec<usize> {
        let (mut shape, mut steps, mut indices) = (Some(self), steps.iter().enumerate(), Vec::new());
        while let Some((current, (index, step))) = shape.zip(steps.next()) {
            shape = match (current, step) {
                (Self::Object(members, usage), Step::Field(name)) => {
                    indices.extend(usage.may_be_map(members).then_some(index));
                    members.get(name)
                }
                (Self::List(item), _) => Some(item),
                (Self::Map(value), _) => steps.next().map(|_| &**value),
                _ => None,
            };
        }
        indices
    }

    #[inline]
    pub(super) fn observe(&mut self, value: Json) {
        let token = value.token();
        match (&mut *self, token.kind) {
            (_, Kind::Null) | (Self::Mixed, _) => {}
            (Self::Scalar(values), Kind::Scalar(kind)) if values.json == Some(kind) => values.observe(&token.text),
            _ => self.observe_other(value),
        }
    }

    fn observe_other(&mut self, value: Json) {
        match (&mut *self, value.token().kind) {
            (Self::Null, kind) => {
                *self = match kind {
                    Kind::Scalar(kind) => Self::Scalar(Values::new(Source::Json(kind))),
                    Kind::Array => Self::List(Box::default()),
                    _ => Self::Object(Members::new(), KeyUsage::default()),
                };
                self.observe(value);
            }
            (Self::List(inner), Kind::Array) | (Self::Map(inner), Kind::Object) => {
                value.children().for_each(|child| inner.observe(child));
            }
            (Self::Object(known, usage), Kind::Object) => {
                let mut member_count = 0;
                for (position, member) in value.children().enumerate() {
                    let index = find_or_add(known, position, &member.token().name);
                    known[index].observe(member);
                    member_count += 1;
                }
                usage.observe(member_count);
                if known.len() > MAX_FIELDS {
                    *self = Self::map_of(known.values());
                }
            }
            _ => *self = Self::Mixed,
        }
    }
}

/// Most objects list their members in the same order, which spares hashing the name.
#[inline]
pub(super) fn find<T>(known: &IndexMap<String, T>, position: usize, name: &str) -> Option<usize> {
    match known.get_index(position) {
        Some((expected, _)) if expected == name => Some(position),
        _ => known.get_index_of(name),
    }
}

#[inline]
pub(super) fn find_or_add<T: Default>(known: &mut IndexMap<String, T>, position: usize, name: &str) -> usize {
    find(known, position, name).unwrap_or_else(|| known.insert_full(name.to_owned(), T::default()).0)
}
