//! Builds Arrow arrays of a known [`Shape`] from records.

use std::borrow::Cow;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, ListArray, MapArray, NullArray, NullBufferBuilder, RecordBatch, StringBuilder, StringViewBuilder,
    StructArray,
};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::arrow::error::ArrowError;

use super::Fallible;
use super::census::TextTable;
use super::csv_layout::CsvLayout;
use super::json::{Json, Kind, Token};
use super::number::shorten_number;
use super::records::Sink;
use super::scalars::ScalarBuilder;
use super::shape::{Members, Shape, find, map_entry};
use super::values::JsonKind;
use crate::lake::pinned::CHANGED;

/// Builds one batch with some of a table's columns.
pub(super) struct TableBuilder<'a> {
    table: &'a TextTable,
    columns: Vec<Column<'a>>,
    rows: usize,
}

struct Column<'a> {
    /// Its index in the table.
    index: usize,
    /// Its position in a CSV record, or its offset in a JSON record.
    position: Option<usize>,
    builder: Builder<'a>,
}

impl<'a> TableBuilder<'a> {
    pub fn new(table: &'a TextTable, columns: &[usize], text_bytes: usize) -> Self {
        let capacity = text_bytes / table.record_bytes * 9 / 8;
        let column =
            |&index: &usize| Column { index, position: None, builder: Builder::new(&table.columns[index], capacity) };
        Self { table, columns: columns.iter().map(column).collect(), rows: 0 }
    }

    fn locate<'n>(&mut self, fields: impl Iterator<Item = (usize, &'n str)>) {
        let positions = arrange(&self.table.columns, fields);
        self.columns.iter_mut().for_each(|column| column.position = positions[column.index]);
    }

    pub fn finish(self) -> Result<RecordBatch, ArrowError> {
        let names = self.table.columns.keys();
        let columns = self.columns.into_iter().map(|column| (&names[column.index], column.builder));
        Ok(finish_struct(columns, None, self.rows)?.into())
    }
}

impl Sink for TableBuilder<'_> {
    fn csv_header(&mut self, layout: &CsvLayout) {
        let aliases = &self.table.aliases;
        self.locate(layout.names.iter().map(|name| aliases.get(name).unwrap_or(name).as_str()).enumerate());
    }

    fn csv_record(&mut self, fields: &[Cow<str>], quoted: &[usize]) -> Fallible {
        self.rows += 1;
        for Column { position, builder, .. } in &mut self.columns {
            match (position.and_then(|position| Some(&**fields.get(position)?)), builder) {
                (Some(""), Builder::Scalar(scalars)) => {
                    scalars.append_empty(position.is_some_and(|position| quoted.binary_search(&position).is_ok()));
                }
                (None | Some(""), builder) => builder.append_null(),
                (Some(text), Builder::Scalar(scalars)) => scalars.append(text).ok_or(CHANGED)?,
                _ => return Err(CHANGED.to_owned()),
            }
        }
        Ok(())
    }

    fn json_layout(&mut self, object: Json) -> Fallible {
        self.locate(object.located_children().map(|(offset, member)| (offset, &*member.token().name)));
        Ok(())
    }

    fn json_record(&mut self, object: Json) -> Fallible {
        self.rows += 1;
        let table = self.table;
        let other_fields = table.has_other_fields.then(|| table.columns.len() - 1);
        for Column { index, position, builder } in &mut self.columns {
            let appended = match builder {
                Builder::Map(map) if Some(*index) == other_fields => {
                    map.append(object.children().filter(|member| !table.columns.contains_key(&*member.token().name)))
                }
                _ => builder.append(position.map(|offset| object.at(offset))),
            };
            appended.ok_or(CHANGED)?;
        }
        Ok(())
    }
}

/// The field for each of the known names. Of two with one name, the last counts.
fn arrange<'n, T: Copy>(known: &Members, fields: impl Iterator<Item = (T, &'n str)>) -> Vec<Option<T>> {
    let mut arranged = vec![None; known.len()];
    for (position, (field, name)) in fields.enumerate() {
        find(known, position, name).into_iter().for_each(|index| arranged[index] = Some(field));
    }
    arranged
}

enum Builder<'a> {
    Null(usize),
    Scalar(ScalarBuilder<'a>),
    Mixed(StringViewBuilder),
    RawJson(StringViewBuilder),
    List(Box<Repeated<'a>>),
    Map(Box<Repeated<'a>>),
    Object(&'a Members, Vec<Builder<'a>>, NullBufferBuilder),
}

/// The items of lists, or the entries of maps.
struct Repeated<'a> {
    lengths: Vec<usize>,
    nulls: NullBufferBuilder,
    keys: Option<StringBuilder>,
    items: Builder<'a>,
}

impl<'a> Repeated<'a> {
    fn new(item: &'a Shape, keys: Option<StringBuilder>) -> Box<Self> {
        Box::new(Self { lengths: Vec::new(), nulls: NullBufferBuilder::new(0), keys, items: Builder::new(item, 0) })
    }

    fn append<'j>(&mut self, children: impl Iterator<Item = Json<'j>>) -> Option<()> {
        let mut length = 0;
        for child in children {
            self.keys.iter_mut().for_each(|keys| keys.append_value(&child.token().name));
            self.items.append(Some(child))?;
            length += 1;
        }
        self.lengths.push(length);
        self.nulls.append_non_null();
        Some(())
    }

    fn finish(mut self) -> Result<ArrayRef, ArrowError> {
        let (offsets, nulls) = (OffsetBuffer::from_lengths(self.lengths), self.nulls.finish());
        let items = self.items.finish()?;
        let Some(mut keys) = self.keys else {
            let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
            return Ok(Arc::new(ListArray::try_new(field, offsets, items, nulls)?));
        };
        let entry = map_entry(items.data_type().clone());
        let parts = if let DataType::Struct(parts) = entry.data_type() { parts.clone() } else { Default::default() };
        let entries = StructArray::try_new(parts, vec![Arc::new(keys.finish()), items], None)?;
        Ok(Arc::new(MapArray::try_new(entry, offsets, entries, nulls, false)?))
    }
}

impl<'a> Builder<'a> {
    fn new(shape: &'a Shape, capacity: usize) -> Self {
        match shape {
            Shape::Scalar(values) if !values.data_type().is_null() => {
                Self::Scalar(ScalarBuilder::new(values, capacity))
            }
            Shape::Null | Shape::Scalar(_) => Self::Null(0),
            Shape::Mixed => Self::Mixed(StringViewBuilder::with_capacity(capacity)),
            Shape::RawJson => Self::RawJson(StringViewBuilder::with_capacity(capacity)),
            Shape::List(item) => Self::List(Repeated::new(item, None)),
            Shape::Map(value) => Self::Map(Repeated::new(value, Some(StringBuilder::with_capacity(0, 0)))),
            Shape::Object(members, _) => {
                let fields = members.values().map(|shape| Self::new(shape, capacity)).collect();
                Self::Object(members, fields, NullBufferBuilder::new(capacity))
            }
        }
    }

    fn append_null(&mut self) {
        match self {
            Self::Null(len) => *len += 1,
            Self::Scalar(scalars) => scalars.append_null(),
            Self::Mixed(texts) | Self::RawJson(texts) => texts.append_null(),
            Self::List(repeated) | Self::Map(repeated) => {
                repeated.lengths.push(0);
                repeated.nulls.append_null();
            }
            Self::Object(_, fields, nulls) => {
                fields.iter_mut().for_each(Self::append_null);
                nulls.append_null();
            }
        }
    }

    /// `None` if the value does not have the builder's shape.
    #[inline]
    fn append(&mut self, value: Option<Json>) -> Option<()> {
        match (self, value.map(Json::token)) {
            (Self::Scalar(scalars), Some(Token { kind: Kind::Scalar(_), text, .. })) => scalars.append(text),
            (other, _) => other.append_other(value),
        }
    }

    fn append_other(&mut self, value: Option<Json>) -> Option<()> {
        let Some(value) = value.filter(|value| value.token().kind != Kind::Null) else {
            self.append_null();
            return Some(());
        };
        let token = value.token();
        match (self, token.kind) {
            (Self::Mixed(texts), Kind::Scalar(JsonKind::Number)) => texts.append_value(shorten_number(&token.text)),
            (Self::Mixed(texts), Kind::Scalar(_)) => texts.append_value(&token.text),
            (Self::Mixed(texts) | Self::RawJson(texts), _) => {
                let mut text = String::new();
                value.write(true, &mut text);
                texts.append_value(text);
            }
            (Self::List(repeated), Kind::Array) | (Self::Map(repeated), Kind::Object) => {
                repeated.append(value.children())?;
            }
            (Self::Object(known, fields, nulls), Kind::Object) => {
                let members = arrange(known, value.children().map(|member| (member, &*member.token().name)));
                fields.iter_mut().zip(members).try_for_each(|(field, member)| field.append(member))?;
                nulls.append_non_null();
            }
            _ => return None,
        }
        Some(())
    }

    fn finish(self) -> Result<ArrayRef, ArrowError> {
        Ok(match self {
            Self::Null(len) => Arc::new(NullArray::new(len)),
            Self::Scalar(scalars) => scalars.finish(),
            Self::Mixed(mut texts) | Self::RawJson(mut texts) => Arc::new(texts.finish()),
            Self::List(repeated) | Self::Map(repeated) => repeated.finish()?,
            Self::Object(known, fields, mut nulls) => {
                let len = nulls.len();
                Arc::new(finish_struct(known.keys().zip(fields), nulls.finish(), len)?)
            }
        })
    }
}

fn finish_struct<'a>(
    members: impl Iterator<Item = (&'a String, Builder<'a>)>,
    nulls: Option<NullBuffer>,
    len: usize,
) -> Result<StructArray, ArrowError> {
    let (mut fields, mut arrays) = (Vec::new(), Vec::new());
    for (name, builder) in members {
        let array = builder.finish()?;
        fields.push(Field::new(name, array.data_type().clone(), true));
        arrays.push(array);
    }
    StructArray::try_new_with_length(fields.into(), arrays, nulls, len)
}
