//! Scores and times `why_not` on a TPC-H lake, with faults planted in its queries.
//!
//!     cargo run --release --example why_not -- LAKE CASES SEED [MEMORY]

#![allow(clippy::unwrap_used, clippy::panic, reason = "a benchmark fails as a test does")]

#[path = "../tests/integration/why_not/planted.rs"]
mod planted;

use std::collections::BTreeMap;
use std::time::Instant;

use datafusion::prelude::SessionContext;
use lakediff::Engine;
use lakediff::lake::Lake;
use lakediff::why_not::{Expected, WhyNot};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn geometric_mean(values: impl Iterator<Item = f64> + Clone) -> f64 {
    (values.clone().map(f64::ln).sum::<f64>() / values.count() as f64).exp()
}

/// The query that Mayer's thesis timed, on 500,000 people and as many addresses, each in lists of ten.
async fn time_nested(ctx: &SessionContext) {
    let folder = std::env::temp_dir().join(format!("lakediff-why-not-{}", std::process::id()));
    let path = |name| format!("'{}/{name}.parquet'", folder.display());
    let [people, addresses] = ["people", "addresses"].map(path);
    for (path, item) in [
        (&people, "{'name': 'person ' || value, 'home': value * 7 % 500000}"),
        (&addresses, "{'id': value, 'town': 'town ' || (value % 5000)}"),
    ] {
        let rows = format!("SELECT array_agg({item}) AS items FROM range(500000) GROUP BY value / 10");
        ctx.sql(&format!("COPY ({rows}) TO {path}")).await.unwrap().collect().await.unwrap();
    }
    let query = format!(
        "SELECT a.town, array_agg(p.name) AS names FROM (SELECT unnest(items) AS p FROM {people}) \
         JOIN (SELECT unnest(items) AS a FROM {addresses}) ON p.home = a.id GROUP BY a.town"
    );
    let query = format!("SELECT * FROM ({query}) AS t (town, names)");
    for (person, is_there) in [("person 1", true), ("person 2", false)] {
        let pattern = Expected::Pattern(format!(r#"town["town 7"] AND names//["{person}"] AND names[*]"#));
        let start = Instant::now();
        assert_eq!(WhyNot::new(&query, pattern).run(ctx).await.unwrap().is_in_result, is_there);
        println!("nested, the row {}: {:.2?}", if is_there { "there" } else { "missing" }, start.elapsed());
    }
    std::fs::remove_dir_all(folder).unwrap();
}

#[tokio::main]
async fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    let memory_limit = Some(Engine::parse_size(arguments.get(4).map_or("4G", String::as_str)).unwrap());
    let ctx = Engine { memory_limit, ..Engine::default() }.start().await.unwrap();
    time_nested(&ctx).await;
    Lake::open(&ctx, &arguments[1]).await.unwrap().register(&ctx).unwrap();
    let cases = planted::cases(&ctx, arguments[3].parse().unwrap(), arguments[2].parse().unwrap()).await;
    println!("{} cases, {} with two faults", cases.len(), cases.iter().filter(|case| case.faults.len() == 2).count());

    for asks_keys in [false, true] {
        let (mut right, mut confirmed, mut ratios) = (0, 0, BTreeMap::<usize, Vec<f64>>::new());
        for case in &cases {
            let start = Instant::now();
            planted::rows(&ctx, &case.query).await;
            let plain = start.elapsed();
            let answer = case.ask(&ctx, if asks_keys { &case.keys } else { &case.row }).await;
            ratios.entry(case.number).or_default().push((start.elapsed() - plain).div_duration_f64(plain));
            confirmed += usize::from(answer.operators.iter().any(|operator| operator.checked == Some(true)));
            case.miss(&answer).map_or_else(|| right += 1, |miss| println!("  {miss}"));
        }
        let by_query =
            ratios.iter().map(|(number, ratios)| format!("Q{number} {:.2}", geometric_mean(ratios.iter().copied())));
        println!("  {}", by_query.collect::<Vec<_>>().join(", "));
        println!(
            "asked by {}: {right} right, {confirmed} confirmed, {:.2} times the plain query",
            if asks_keys { "the keys" } else { "the whole row" },
            geometric_mean(ratios.values().flatten().copied())
        );
    }
}
