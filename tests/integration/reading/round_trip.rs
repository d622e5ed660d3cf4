//! Random tables, written by Arrow's writers in each format and layout, read back equal.

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, BooleanArray, Date32Array, Float64Array, Int64Array, ListArray, RecordBatch, StringArray, StructArray,
    TimestampMicrosecondArray,
};
use datafusion::arrow::datatypes::{Field, Int64Type};
use datafusion::arrow::{csv, json};
use datafusion::parquet::arrow::ArrowWriter;
use proptest::collection::vec;
use proptest::option::weighted;
use proptest::prelude::*;

use crate::support::{Scratch, block_on, cells, seeded};

const ROWS: usize = 12;

#[derive(Clone, Copy, Debug)]
enum Format {
    Parquet,
    Csv(u8),
    JsonLines,
    JsonArray,
}

#[derive(Clone, Copy, Debug)]
enum Layout {
    File,
    /// Each with its columns in another order.
    Parts,
    Hive,
}

fn column<T: std::fmt::Debug, A: From<Vec<Option<T>>> + datafusion::arrow::array::Array + 'static>(
    value: impl Strategy<Value = T> + 'static,
) -> BoxedStrategy<ArrayRef> {
    vec(weighted(0.8, value), ROWS).prop_map(|values| Arc::new(A::from(values)) as ArrayRef).boxed()
}

fn flat_column() -> impl Strategy<Value = ArrayRef> {
    prop_oneof![
        column::<_, Int64Array>(any::<i64>()),
        column::<_, Float64Array>(prop::num::f64::NORMAL | prop::num::f64::NEGATIVE | prop::num::f64::POSITIVE),
        column::<_, Float64Array>(-1e3..1e3),
        column::<_, BooleanArray>(any::<bool>()),
        column::<_, Date32Array>(-200_000..2_000_000),
        column::<_, TimestampMicrosecondArray>(-1i64 << 53..1 << 55),
        column::<_, StringArray>("[a-e\"][a-e,;|\t\r\n\" \\\\é🙂]{0,12}|00[0-9]{1,25}"),
    ]
}

fn nested_column() -> impl Strategy<Value = ArrayRef> {
    let lists = vec(weighted(0.8, vec(weighted(0.9, any::<i64>()), 0..4)), ROWS)
        .prop_map(|lists| Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(lists)) as ArrayRef);
    prop_oneof![flat_column(), lists].prop_recursive(2, 4, 1, |inner| {
        (inner, vec(prop::bool::weighted(0.8), ROWS)).prop_map(|(inner, is_valid)| {
            let fields = vec![Field::new("inner", inner.data_type().clone(), true)];
            Arc::new(StructArray::new(fields.into(), vec![inner], Some(is_valid.into()))) as ArrayRef
        })
    })
}

fn tables() -> impl Strategy<Value = (Format, Vec<ArrayRef>)> {
    let csv = prop::sample::select(&b",;\t|"[..]).prop_map(Format::Csv);
    let others = prop::sample::select(vec![Format::Parquet, Format::JsonLines, Format::JsonArray]);
    prop_oneof![(csv, vec(flat_column(), 1..6)), (others, vec(nested_column(), 1..6))]
}

fn write(scratch: &Scratch, stem: &str, format: Format, batch: &RecordBatch) -> String {
    let mut bytes = Vec::new();
    let json = json::WriterBuilder::new().with_explicit_nulls(true);
    let extension = match format {
        Format::Parquet => {
            let mut writer = ArrowWriter::try_new(&mut bytes, batch.schema(), None).unwrap();
            writer.write(batch).unwrap();
            writer.close().map(|_| "parquet").unwrap()
        }
        Format::Csv(separator) => {
            csv::WriterBuilder::new().with_delimiter(separator).build(&mut bytes).write(batch).map(|()| "csv").unwrap()
        }
        Format::JsonLines => {
            json.build::<_, json::writer::LineDelimited>(&mut bytes).write(batch).map(|()| "jsonl").unwrap()
        }
        Format::JsonArray => {
            let mut writer = json.build::<_, json::writer::JsonArray>(&mut bytes);
            writer.write(batch).unwrap();
            writer.finish().map(|()| "json").unwrap()
        }
    };
    let name = format!("{stem}.{extension}");
    scratch.write(&name, bytes);
    name
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_table_reads_back_equal(
        (format, columns) in tables(),
        layout in prop::sample::select(vec![Layout::File, Layout::Parts, Layout::Hive]),
    ) {
        let id = Arc::new(Int64Array::from_iter_values(0..ROWS as i64)) as ArrayRef;
        let names: Vec<_> = (0..=columns.len()).map(|index| format!("c{index}")).collect();
        let table = RecordBatch::try_from_iter(names.iter().zip([id].into_iter().chain(columns))).unwrap();

        let (scratch, mut path) = (Scratch::new(), "t".to_owned());
        let mut order: Vec<_> = (0..names.len()).collect();
        match layout {
            Layout::File => path = write(&scratch, "t", format, &table),
            Layout::Parts | Layout::Hive => for start in (0..ROWS).step_by(4) {
                order.rotate_left(1);
                let stem = if let Layout::Hive = layout { format!("t/from={start}/0") } else { format!("t/part-{start}") };
                write(&scratch, &stem, format, &table.slice(start, 4).project(&order).unwrap());
            },
        }
        let found = block_on(scratch.query(&format!("SELECT {} FROM '$DIR/{path}' ORDER BY c0", names.join(", "))));
        prop_assert_eq!(found, cells(&[table]).iter().map(|row| row.join("|")).collect::<Vec<_>>());
    }
}
