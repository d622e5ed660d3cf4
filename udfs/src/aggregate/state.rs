//! The form in which a summary passes from one partition or process to another.
//!
//! It has two columns: a string of bytes, and a list of *pages* that the bytes refer to. A page is
//! a large buffer that changes hands without being copied.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BinaryViewArray, BinaryViewBuilder, ByteView, LargeBinaryArray, LargeListArray,
};
use datafusion::arrow::buffer::{Buffer, OffsetBuffer, ScalarBuffer};
use datafusion::arrow::datatypes::{ArrowNativeType, DataType, Field, FieldRef, ToByteSlice};
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use datafusion::logical_expr::utils::format_state_name;
use serde::{Deserialize, Serialize};

const MIN_PAGE_BYTES: usize = 1 << 16;

pub(super) fn fields(function: &str) -> Vec<FieldRef> {
    let field = |name, data_type| Arc::new(Field::new(format_state_name(function, name), data_type, true));
    vec![field("bytes", DataType::LargeBinary), field("pages", DataType::LargeList(page_field()))]
}

fn page_field() -> FieldRef {
    Arc::new(Field::new_list_field(DataType::BinaryView, true))
}

fn damaged(cause: impl std::fmt::Display) -> DataFusionError {
    exec_datafusion_err!("cannot pass on an aggregate's state; do all nodes run the same lakediff? ({cause})")
}

pub(crate) struct StateWriter {
    bytes: Vec<u8>,
    /// Where each row of `bytes` ends.
    ends: Vec<i64>,
    /// Groups have no pages: they are shuffled and spilled by row, and each row would carry them all.
    pages: Option<BinaryViewBuilder>,
}

impl StateWriter {
    pub(super) fn for_groups() -> Self {
        Self { bytes: Vec::new(), ends: vec![0], pages: None }
    }

    pub(super) fn for_one_row() -> Self {
        Self { pages: Some(BinaryViewBuilder::new()), ..Self::for_groups() }
    }

    pub fn put(&mut self, value: &impl Serialize) -> Result<()> {
        postcard::to_extend(value, &mut self.bytes).map_err(damaged)
    }

    pub fn put_slice<T: ArrowNativeType>(&mut self, numbers: &[T]) -> Result<()> {
        self.put(&Some(size_of_val(numbers)))?;
        self.bytes.extend_from_slice(numbers.to_byte_slice());
        Ok(())
    }

    pub fn put_buffer<T: ArrowNativeType>(&mut self, numbers: &ScalarBuffer<T>) -> Result<()> {
        match (&mut self.pages, i32::try_from(numbers.inner().len())) {
            (Some(pages), Ok(length)) if length as usize >= MIN_PAGE_BYTES => {
                let block = pages.append_block(numbers.inner().clone());
                pages.try_append_view(block, 0, length as u32)?;
                self.put(&None::<usize>)
            }
            _ => self.put_slice(numbers),
        }
    }

    pub(super) fn end_row(&mut self) {
        self.ends.push(self.bytes.len() as i64);
    }

    pub(super) fn finish(self) -> Vec<ArrayRef> {
        let pages = self.pages.unwrap_or_default().finish();
        let lists = OffsetBuffer::from_lengths(self.ends[1..].iter().map(|_| pages.len()));
        vec![
            Arc::new(LargeBinaryArray::new(OffsetBuffer::new(self.ends.into()), Buffer::from_vec(self.bytes), None)),
            Arc::new(LargeListArray::new(page_field(), lists, Arc::new(pages), None)),
        ]
    }
}

pub(crate) struct StateReader<'a> {
    bytes: &'a [u8],
    pages: &'a BinaryViewArray,
    next_page: usize,
}

impl<'a> StateReader<'a> {
    /// A reader for each row of the state's columns that is not null.
    pub(super) fn rows(columns: &'a [ArrayRef]) -> impl Iterator<Item = (usize, Self)> {
        let lists = columns[1].as_list::<i64>();
        let pages = lists.values().as_binary_view();
        let rows = columns[0].as_binary::<i64>().iter().enumerate();
        rows.filter_map(move |(row, bytes)| {
            Some((row, Self { bytes: bytes?, pages, next_page: lists.offsets()[row] as usize }))
        })
    }

    pub fn take<T: Deserialize<'a>>(&mut self) -> Result<T> {
        let (value, rest) = postcard::take_from_bytes(self.bytes).map_err(damaged)?;
        self.bytes = rest;
        Ok(value)
    }

    /// Reads what either `put_slice` or `put_buffer` wrote.
    pub fn take_buffer<T: ArrowNativeType>(&mut self) -> Result<ScalarBuffer<T>> {
        let buffer = match self.take::<Option<usize>>()? {
            Some(length) => Buffer::from(self.bytes.split_off(..length).ok_or_else(|| damaged("it is cut short"))?),
            None => self.take_page().ok_or_else(|| damaged("a page is missing"))?,
        };
        // A page that came over the network may lie anywhere in its message.
        let is_aligned = buffer.as_ptr().align_offset(align_of::<T>()) == 0;
        Ok(if is_aligned { buffer } else { Buffer::from(buffer.as_slice()) }.into())
    }

    fn take_page(&mut self) -> Option<Buffer> {
        let view = ByteView::from(*self.pages.views().get(self.next_page)?);
        self.next_page += 1;
        let block = self.pages.data_buffers().get(view.buffer_index as usize)?;
        Some(block.slice_with_length(view.offset as usize, view.length as usize))
    }
}
