//! Plants faults in the TPC-H queries, and asks about a row that went missing. A benchmark uses this too.

use std::collections::HashSet;
use std::time::Duration;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::prelude::SessionContext;
use itertools::Itertools;
use lakediff::udfs::value::mix;
use lakediff::why_not::{Answer, Expected, Verdict, WhyNot};
use regex::Regex;

/// A planted fault can make a query pair all rows.
const PATIENCE: Duration = Duration::from_secs(if cfg!(debug_assertions) { 20 } else { 5 });
/// For each query: the parameters with which the specification validates it, its limit, and the keys of its result.
const QUERIES: [(&str, usize, &[usize]); 22] = [
    ("90", 0, &[0, 1]),
    ("15|BRASS|EUROPE", 100, &[1, 3]),
    ("BUILDING|1995-03-15", 10, &[0]),
    ("1993-07-01", 0, &[0]),
    ("ASIA|1994-01-01", 0, &[0]),
    ("1994-01-01|0.06|24", 0, &[]),
    ("FRANCE|GERMANY", 0, &[0, 1, 2]),
    ("BRAZIL|AMERICA|ECONOMY ANODIZED STEEL", 0, &[0]),
    ("green", 0, &[0, 1]),
    ("1993-10-01", 20, &[0]),
    ("GERMANY|0.0001", 0, &[0]),
    ("MAIL|SHIP|1994-01-01", 0, &[0]),
    ("special|requests", 0, &[0]),
    ("1995-09-01", 0, &[]),
    ("1996-01-01", 0, &[0]),
    ("Brand#45|MEDIUM POLISHED|49|14|23|45|19|3|36|9", 0, &[0, 1, 2]),
    ("Brand#23|MED BOX", 0, &[]),
    ("300", 100, &[2]),
    ("Brand#12|Brand#23|Brand#34|1|10|20", 0, &[]),
    ("forest|1994-01-01|CANADA", 0, &[0]),
    ("SAUDI ARABIA", 100, &[0]),
    ("13|31|23|29|30|18|17", 0, &[0]),
];
const KEYS: [&str; 21] = [
    "c_custkey",
    "c_nationkey",
    "l_orderkey",
    "l_partkey",
    "l_suppkey",
    "l_linenumber",
    "n_nationkey",
    "n_regionkey",
    "o_orderkey",
    "o_custkey",
    "o_shippriority",
    "p_partkey",
    "p_size",
    "ps_partkey",
    "ps_suppkey",
    "ps_availqty",
    "r_regionkey",
    "s_suppkey",
    "s_nationkey",
    "supplier_no",
    "c_count",
];
const FLIPS: [(&str, &str); 6] = [("<", ">"), (">", "<"), ("<=", ">="), (">=", "<="), ("=", "<>"), ("<>", "=")];

pub fn query(number: usize) -> String {
    let (parameters, limit, _) = QUERIES[number - 1];
    let text = tpchgen::q_and_a::queries::query(number as i32).unwrap().replace("day (3)", "day").replace(":s", "");
    let parameters = parameters.split('|').collect_vec();
    let text = (1..=parameters.len()).rev().fold(text, |text, at| text.replace(&format!(":{at}"), parameters[at - 1]));
    match text.split(';').collect_vec()[..] {
        [view, select, _, _] => {
            format!("{}) {select}", view.replace("create view", "with").replacen(") as", ") as (", 1))
        }
        _ => text.replace(';', &if limit > 0 { format!("\nlimit {limit}") } else { String::new() }),
    }
}

#[derive(Clone, Debug)]
pub struct Fault {
    line: usize,
    pub text: String,
    /// What the blamed clause must contain.
    signs: Vec<String>,
}

pub struct Case {
    pub number: usize,
    pub faults: Vec<Fault>,
    pub query: String,
    /// The missing row, by its keys and with all its values.
    pub keys: String,
    pub row: String,
}

/// Each line of the queries has one comparison at most.
fn faults(query: &str) -> Vec<Fault> {
    let comparison =
        Regex::new(r"^\s*(?:and )?((?:\w+\.)?)([\w()* ]*?(\w+)\)?) (<|>|<=|>=|=|<>) ((?:\w+\.)?)(.*)$").unwrap();
    let mut all = Vec::new();
    for (line, text) in
        query.lines().enumerate().filter(|(_, text)| !text.contains("when ") && !text.contains("o_orderpriority"))
    {
        let mut add = |old: &str, new: &str, signs: &[&str]| {
            all.push(Fault {
                line,
                text: text.replacen(old, new, 1),
                signs: signs.iter().map(|&sign| sign.to_owned()).collect(),
            });
        };
        if text.contains("left outer join") {
            add("left outer join", "join", &["c_custkey", "o_custkey"]);
        } else if let Some((_, [_, _, left, op, _, right])) = comparison.captures(text).map(|found| found.extract()) {
            if op == "=" && KEYS.contains(&right) {
                for (wrong, kept) in [(left, right), (right, left)].into_iter().filter(|_| left != right) {
                    let siblings = KEYS[..19]
                        .iter()
                        .filter(|key| key.split('_').next() == wrong.split('_').next() && **key != wrong);
                    let is_whole = |at: usize| !text[..at].ends_with(|c: char| c.is_alphanumeric());
                    let at = text.match_indices(wrong).map(|(at, _)| at).find(|&at| is_whole(at)).unwrap();
                    siblings.for_each(|key| {
                        add(text, &format!("{}{key}{}", &text[..at], &text[at + wrong.len()..]), &[key, kept, " = "])
                    });
                }
            } else if let Some((_, flipped)) = FLIPS.iter().find(|(own, _)| *own == op) {
                add(&format!(" {op} "), &format!(" {flipped} "), &[left, &format!(" {flipped} ")]);
            }
        }
    }
    all
}

fn with_faults(query: &str, faults: &[Fault]) -> String {
    let lines = query.lines().enumerate();
    lines
        .map(|(line, text)| faults.iter().find(|fault| fault.line == line).map_or(text, |fault| &fault.text))
        .join("\n")
}

/// Each row as predicates on its columns. `None` if the query has become too slow or too large.
pub async fn rows(ctx: &SessionContext, query: &str) -> Option<Vec<Vec<String>>> {
    let frame = ctx.sql(query).await.unwrap();
    let batches = tokio::time::timeout(PATIENCE, frame.collect()).await.ok()?.ok()?;
    let cell = |batch: &RecordBatch, row, column| {
        let (field, value) =
            (batch.schema_ref().field(column), array_value_to_string(batch.column(column), row).unwrap());
        format!("\"{}\" = arrow_cast('{value}', '{}')", field.name(), field.data_type())
    };
    let rows = batches.iter().flat_map(|batch| {
        (0..batch.num_rows()).map(move |row| (0..batch.num_columns()).map(|column| cell(batch, row, column)).collect())
    });
    Some(rows.collect())
}

/// Seeded cases in which each planted fault would lose the row on its own. Half of those tried have two.
pub async fn cases(ctx: &SessionContext, seed: u64, wanted: usize) -> Vec<Case> {
    let mut draws = (1_u64..).map(|draw| mix(mix(seed) ^ draw) as usize);
    let (mut cases, mut results) = (Vec::new(), std::collections::HashMap::new());
    let mut pick = |count: usize| draws.next().unwrap() % count.max(1);
    while cases.len() < wanted {
        let number = 1 + pick(QUERIES.len());
        let (right, keys) = (query(number), QUERIES[number - 1].2);
        let possible = faults(&right);
        if keys.is_empty() || possible.is_empty() {
            continue;
        }
        let faults =
            (0..=pick(2)).map(|_| possible[pick(possible.len())].clone()).unique_by(|fault| fault.line).collect_vec();
        let key = |row: &Vec<String>| keys.iter().map(|&column| &row[column]).join(" AND ");
        let mut missing = None::<Vec<Vec<String>>>;
        for query in
            [&[][..]].into_iter().chain(faults.chunks(1)).chain([&faults[..]]).map(|faults| with_faults(&right, faults))
        {
            if missing.as_ref().is_some_and(Vec::is_empty) {
                break;
            } else if !results.contains_key(&query) {
                results.insert(query.clone(), rows(ctx, &query).await);
            }
            match (&mut missing, &results[&query]) {
                (Some(missing), Some(rows)) => {
                    let present: HashSet<String> = rows.iter().map(key).collect();
                    missing.retain(|row| !present.contains(&key(row)));
                }
                (missing, rows) => *missing = Some(rows.clone().unwrap_or_default().into_iter().sorted().collect()),
            }
        }
        let missing = missing.unwrap();
        if let Some(row) = missing.get(pick(missing.len())) {
            cases.push(Case {
                number,
                query: with_faults(&right, &faults),
                faults,
                keys: key(row),
                row: row.join(" AND "),
            });
        }
    }
    cases
}

impl Case {
    pub async fn ask(&self, ctx: &SessionContext, expected: &str) -> Answer {
        let answer = WhyNot::new(&self.query, Expected::Predicate(expected.to_owned())).run(ctx).await;
        answer.unwrap_or_else(|error| panic!("{error}: {} {expected}", self.query))
    }

    /// `None` if all that was planted is blamed, and nothing else.
    pub fn miss(&self, answer: &Answer) -> Option<String> {
        let blamed = answer.operators.iter().filter(|operator| operator.verdict != Verdict::Passing).collect_vec();
        let texts = blamed.iter().flat_map(|operator| match operator.clauses.as_slice() {
            _ if operator.reason.iter().any(|reason| reason.contains("LEFT JOIN")) => vec![operator.operator.clone()],
            [] => vec![format!("{:.12}: {}", operator.operator, operator.reason.iter().join(""))],
            clauses => clauses.to_vec(),
        });
        let (texts, shows) =
            (texts.collect_vec(), |text: &String, fault: &Fault| fault.signs.iter().all(|sign| text.contains(sign)));
        let is_right = self.faults.iter().all(|fault| texts.iter().any(|text| shows(text, fault)))
            && texts.iter().all(|text| self.faults.iter().any(|fault| shows(text, fault)))
            && texts.len() <= self.faults.len();
        let planted = self.faults.iter().map(|fault| fault.text.trim().trim_start_matches("and ")).join("; ");
        (!is_right).then(|| format!("Q{}: planted {planted}, but blamed {}", self.number, texts.join("; ")))
    }
}
