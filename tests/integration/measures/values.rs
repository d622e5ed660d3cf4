//! What makes two values equal.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Float64Array, Int64Array, StringArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use lakediff::udfs::{column_sketch_udaf, inclusion_udaf, jaccard_udaf, ks_statistic_udaf};
use proptest::prelude::*;

use super::{Call, measure, seeded};
use crate::support::{query, session};

#[tokio::test]
async fn values_compare_by_meaning() {
    let equal = [
        ("0.1::DOUBLE", "0.10::DECIMAL(9, 2)"),
        ("0.1::REAL", "0.1::DOUBLE"),
        ("0.0::DOUBLE", "'-0.0'::DOUBLE"),
        ("0.0::REAL", "'-0.0'::REAL"),
        ("'NaN'::DOUBLE", "-('NaN'::REAL)"),
        ("1e30::DOUBLE", "'1000000000000000000000000000000'::DECIMAL(50, 5)"),
        ("18446744073709551615", "'18446744073709551615'"),
        ("-42", "'-42'"),
        ("true", "'true'"),
        ("DATE '2020-02-29'", "'2020-02-29'"),
        ("DATE '2020-02-29'", "TIMESTAMP '2020-02-29 00:00:00'"),
        ("arrow_cast(1, 'Timestamp(s, \"+02:00\")')", "arrow_cast(1000000000, 'Timestamp(ns, \"+02:00\")')"),
        ("TIME '12:30:00'", "arrow_cast(45000::INT, 'Time32(s)')"),
        ("[[1, 2], [NULL, 3]]", "[3.0, 2.0, 1.0]"),
    ];
    let unequal = [
        ("9007199254740993", "9007199254740992::DOUBLE"),
        ("'0.10000000000000000001'::DECIMAL(30, 20)", "0.1::DOUBLE"),
        ("-1", "18446744073709551615"),
        ("42", "'042'"),
        ("42", "'42.0'"),
        ("1", "true"),
        ("1", "arrow_cast(1, 'Timestamp(ns)')"),
        ("arrow_cast(1, 'Time64(ns)')", "arrow_cast(1, 'Timestamp(ns)')"),
        ("'a'", "'a '"),
        ("''", "chr(0)"),
    ];
    for (pairs, wanted) in [(&equal[..], "1.0|1.0"), (&unequal[..], "0.0|0.0")] {
        for (a, b) in pairs {
            let sql = format!(
                "SELECT jaccard(b, a), sketch_jaccard(column_sketch(a), column_sketch(b)) FROM (SELECT {a} a, {b} b)"
            );
            assert_eq!(query(&session(), &sql).await, [wanted], "{a} and {b}");
        }
    }
}

#[test]
fn every_type_and_encoding_gives_one_answer() {
    let [a, b] = [3..43, 20..100].map(|range| {
        let cycle = range.map(|value| (value % 10 > 0).then_some(value)).cycle();
        Arc::new(Int64Array::from_iter(cycle.take(1200))) as ArrayRef
    });
    let numbers = [
        "Int8",
        "UInt16",
        "UInt32",
        "UInt64",
        "Float16",
        "Float32",
        "Float64",
        "Decimal32(5, 2)",
        "Decimal64(12, 2)",
        "Decimal128(20, 2)",
        "Decimal256(60, 30)",
        "Dictionary(Int8, Int32)",
        "List(Int32)",
        "FixedSizeList(1 x Int64)",
        "RunEndEncoded(\"run_ends\": non-null Int32, \"values\": Int64)",
    ];
    let texts = ["Utf8", "LargeUtf8", "Utf8View", "Dictionary(UInt16, Utf8)"];
    let sketch = |column: &ArrayRef| Call::new(column_sketch_udaf(), &[Arc::clone(column)], &[]).result();
    for name in numbers.iter().chain(&texts) {
        let data_type: DataType = name.parse().unwrap();
        let [x, y] = [&a, &b].map(|column| cast(column, &data_type).unwrap());
        assert_eq!(sketch(&x), sketch(&a), "{name}");
        for function in
            [jaccard_udaf(), inclusion_udaf()].into_iter().chain(numbers.contains(name).then(ks_statistic_udaf))
        {
            let wanted = measure(function.clone(), &a, &b, &[]);
            assert_eq!([&y, &b].map(|other| measure(function.clone(), &x, other, &[])), [wanted; 2], "{name}");
        }
    }
}

/// Rust's own spelling has no exponent, but rounds a tie in the last digit up. JSON's rounds it to even.
fn spelled(float: &f64) -> String {
    let json = serde_json::to_string(float).unwrap();
    if json.contains('e') || json.ends_with(".0") { float.to_string() } else { json }
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn a_float_equals_its_shortest_spelling(floats in prop::collection::vec(-1e22..1e22f64, 1..20), power in -25..0i32) {
        let floats: Vec<f64> = floats.iter().map(|float| float * 10f64.powi(power)).collect();
        let texts: ArrayRef = Arc::new(StringArray::from_iter_values(floats.iter().map(spelled)));
        prop_assert_eq!(measure(jaccard_udaf(), &(Arc::new(Float64Array::from(floats)) as _), &texts, &[]), Some(1.0));
    }
}

#[tokio::test]
async fn the_class_follows_from_the_values() {
    let classes = [
        ("NULL", "none"),
        ("value % 2 = 0", "dichotomous"),
        ("(value % 90)::INT::DATE::TEXT", "date"),
        ("value::DOUBLE", "unique"),
        ("md5(value::TEXT)", "unique"),
        ("(value % 500)::TEXT", "ordinal"),
        ("(value % 500) || '.50'", "metric"),
        ("'0' || (value % 500)", "categorical"),
        ("md5((value / 2)::TEXT)", "text"),
    ];
    for (column, class) in classes {
        assert_eq!(
            query(&session(), &format!("SELECT domain_class({column}) FROM range(10000)")).await,
            [class],
            "{column}"
        );
    }
}
