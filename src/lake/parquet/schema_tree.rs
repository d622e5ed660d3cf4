//! Transformations of a Parquet schema.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::parquet::basic::{ConvertedType, LogicalType, Type as PhysicalType};
use datafusion::parquet::schema::types::{PrimitiveTypeBuilder, Type, TypePtr};
use itertools::Itertools;

/// The length of an interval and of an INT96.
const BYTE_LENGTH: i32 = 12;

/// Returns `node` with each leaf replaced by the result of `replace`, in order.
pub(super) fn map_leaves(node: &TypePtr, replace: &mut dyn FnMut(&TypePtr) -> Result<TypePtr>) -> Result<TypePtr> {
    if node.is_primitive() {
        return replace(node);
    }
    Ok(with_fields(node, node.get_fields().iter().map(|field| map_leaves(field, replace)).try_collect()?))
}

pub(super) fn with_fields(group: &Type, fields: Vec<TypePtr>) -> TypePtr {
    Arc::new(Type::GroupType { basic_info: group.get_basic_info().clone(), fields })
}

pub(super) fn is_interval(leaf: &Type) -> bool {
    leaf.get_basic_info().converted_type() == ConvertedType::INTERVAL
}

pub(super) fn is_int96(leaf: &Type) -> bool {
    leaf.get_physical_type() == PhysicalType::INT96
}

/// Declares the intervals or INT96 leaves that `is_selected` accepts as plain bytes, whose pages have the same layout.
pub(super) fn declare_as_bytes(node: &TypePtr, is_selected: impl Fn(&Type) -> bool) -> Result<TypePtr> {
    map_leaves(node, &mut |leaf| match is_selected(leaf) {
        true => Ok(Arc::new(start_leaf(leaf, PhysicalType::FIXED_LEN_BYTE_ARRAY).with_length(BYTE_LENGTH).build()?)),
        false => Ok(Arc::clone(leaf)),
    })
}

/// Returns a builder with the name, repetition and id of `leaf`.
fn start_leaf(leaf: &Type, physical_type: PhysicalType) -> PrimitiveTypeBuilder<'_> {
    let info = leaf.get_basic_info();
    Type::primitive_type_builder(info.name(), physical_type)
        .with_repetition(info.repetition())
        .with_id(info.has_id().then(|| info.id()))
}

fn get_layout(leaf: &Type) -> Option<(PhysicalType, i32)> {
    match leaf {
        Type::PrimitiveType { physical_type, type_length, .. } => Some((*physical_type, (*type_length).max(0))),
        Type::GroupType { .. } => None,
    }
}

/// Returns `leaf` with the type of `original`, if both store their values in the same bytes.
pub(super) fn copy_leaf_type(leaf: &TypePtr, original: &Type) -> Result<TypePtr> {
    let builder = match get_layout(leaf) {
        Some((PhysicalType::FIXED_LEN_BYTE_ARRAY, BYTE_LENGTH)) if is_int96(original) => {
            start_leaf(leaf, PhysicalType::INT96)
        }
        layout @ Some((physical_type, length)) if layout == get_layout(original) => start_leaf(leaf, physical_type)
            .with_length(if length > 0 { length } else { -1 })
            .with_logical_type(original.get_basic_info().logical_type_ref().filter(is_writable).cloned())
            .with_converted_type(original.get_basic_info().converted_type())
            .with_precision(original.get_precision())
            .with_scale(original.get_scale()),
        _ => return Ok(Arc::clone(leaf)),
    };
    Ok(Arc::new(builder.build()?))
}

/// The parquet crate keeps only the id of a logical type that it does not know.
fn is_writable(logical_type: &&LogicalType) -> bool {
    !matches!(logical_type, LogicalType::_Unknown { .. })
}

/// Returns `node` without the logical types that cannot be written.
pub(super) fn remove_unknown_annotations(node: &TypePtr) -> Result<TypePtr> {
    let info = node.get_basic_info();
    let is_known = info.logical_type_ref().is_none_or(|logical_type| is_writable(&logical_type));
    if node.is_primitive() {
        return if is_known { Ok(Arc::clone(node)) } else { copy_leaf_type(node, node) };
    }
    let fields = node.get_fields().iter().map(remove_unknown_annotations).collect::<Result<Vec<_>>>()?;
    if is_known { Ok(with_fields(node, fields)) } else { build_group(node, None, fields) }
}

/// Returns a group like `group`, with another `logical_type` and other `fields`.
fn build_group(group: &Type, logical_type: Option<LogicalType>, fields: Vec<TypePtr>) -> Result<TypePtr> {
    let info = group.get_basic_info();
    let builder = Type::group_type_builder(info.name())
        .with_repetition(info.repetition())
        .with_id(info.has_id().then(|| info.id()))
        .with_converted_type(info.converted_type())
        .with_logical_type(logical_type);
    Ok(Arc::new(builder.with_fields(fields).build()?))
}

/// A group that is not a list or a map, identified by the index of its first leaf and the names of its fields.
struct AnnotatedGroup<'a> {
    first_leaf_index: usize,
    group: &'a Type,
}

/// Returns `schema` with the annotations that Arrow drops from the groups of `original`, such as VARIANT.
///
/// Both have the same leaves, but may nest their lists differently.
pub(super) fn copy_group_annotations(schema: &TypePtr, original: &Type) -> Result<TypePtr> {
    let mut groups = Vec::new();
    collect_annotated_groups(original, &mut 0, &mut groups);
    annotate_groups(schema, &mut 0, &groups)
}

fn collect_annotated_groups<'a>(node: &'a Type, leaf_index: &mut usize, groups: &mut Vec<AnnotatedGroup<'a>>) {
    if node.is_primitive() {
        *leaf_index += 1;
        return;
    }
    let logical_type = node.get_basic_info().logical_type_ref().filter(is_writable);
    if logical_type.is_some_and(|logical_type| !matches!(logical_type, LogicalType::List | LogicalType::Map)) {
        groups.push(AnnotatedGroup { first_leaf_index: *leaf_index, group: node });
    }
    node.get_fields().iter().for_each(|field| collect_annotated_groups(field, leaf_index, groups));
}

fn annotate_groups(node: &TypePtr, leaf_index: &mut usize, groups: &[AnnotatedGroup]) -> Result<TypePtr> {
    if node.is_primitive() {
        *leaf_index += 1;
        return Ok(Arc::clone(node));
    }
    let describe_fields =
        |group: &Type| group.get_fields().iter().map(|field| (field.name().to_owned(), field.is_group())).collect_vec();
    let original = groups.iter().find(|annotated| {
        annotated.first_leaf_index == *leaf_index && describe_fields(annotated.group) == describe_fields(node)
    });
    let fields = node.get_fields().iter().map(|field| annotate_groups(field, leaf_index, groups)).try_collect()?;
    let Some(original) = original else {
        return Ok(with_fields(node, fields));
    };
    build_group(node, original.group.get_basic_info().logical_type_ref().cloned(), fields)
}
