//! Each table function, with its arguments and its documentation.

use std::num::NonZeroUsize;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::Result;
use futures::{StreamExt, stream};

use super::{Arguments, Staged, TableFunction, context_of, read_table, while_planning, windows};
use crate::diff::Request;
use crate::history::{self, HistoryRequest};
use crate::keys;
use crate::report::warn_of_omissions;
use crate::rows::{LogRequest, NetChanges, RowDiff, RowRequest, split_list};
use crate::similarity::{DEFAULT_THRESHOLD, compare_columns, similar_columns};
use crate::why_not::{Expected, WhyNot};

/// All that [`register`](crate::register) adds.
pub const TABLE_FUNCTIONS: &[TableFunction] = &[
    TableFunction {
        name: "schema_diff",
        description: "One row for each operation between two lakes. `tables` is a pattern of table names, or several \
                      with commas, and `hints` is the path of a file of hints.",
        example: "SELECT statement FROM schema_diff('testdata/demo/old', 'testdata/demo/new') WHERE op = 'move'",
        required: &["old", "new"],
        optional: &[("tables", "'*'"), ("hints", "NULL")],
        call: |arguments, _| {
            let [old, new] = arguments.strings()?;
            let request =
                Request { old, new, tables: Vec::from_iter(arguments.string(2)?), hints: arguments.string(3)? };
            Ok(Staged::provider(request, |ctx, request| async move {
                let diff = request.run(&ctx).await?.diff;
                warn_of_omissions(&diff.omissions);
                Ok(diff.to_rows())
            }))
        },
    },
    TableFunction {
        name: "row_diff",
        description: "One row for each row that was inserted, updated or deleted. `key`, `ignore` and `tolerance` are \
                      lists with commas, and an empty `key` compares bags. [More](rows.md).",
        example: "SELECT change, old.id, changed_columns, old.price, new.price AS now\n\
                  FROM row_diff('testdata/demo/old/coffees.csv', 'testdata/demo/new/coffees.csv', 'id') ORDER BY 2 LIMIT 2",
        required: &["old", "new"],
        optional: &[
            ("key", "NULL"),
            ("ignore", "NULL"),
            ("tolerance", "NULL"),
            ("filter", "NULL"),
            ("max_changes", "NULL"),
            ("follow_recodes", "false"),
        ],
        call: |arguments, session| {
            let ([old, new], ctx) = (arguments.strings()?, context_of(session)?);
            let request = RowRequest {
                key: arguments.list(2)?,
                ignore: arguments.list(3)?.unwrap_or_default(),
                tolerances: arguments.list(4)?.unwrap_or_default(),
                filter: arguments.string(5)?,
                limit: arguments.count(6)?,
                follow_recodes: arguments.flag(7)?.unwrap_or(false),
                ..RowRequest::new(old, new)
            };
            let diff = while_planning(request.open(&ctx))?;
            warn_of_omissions(&diff.list_omissions());
            Ok(Staged::streaming(diff.schema(), diff, RowDiff::changes))
        },
    },
    TableFunction {
        name: "net_changes",
        description: "The smallest delta with the effect of a log of inserts, updates and deletes: for each key with a \
                      net change, its last row with the net operation. [More](change-logs.md).",
        example: "SELECT * FROM net_changes('testdata/stock_log.csv', 'lot', 'op', 'seq') ORDER BY lot",
        required: &["log", "key", "op_column", "order_column"],
        optional: &[("base", "NULL")],
        call: |arguments, session| {
            let ([log, key, operation, order], ctx) = (arguments.strings()?, context_of(session)?);
            let (key, order, base) = (split_list(&key), split_list(&order), arguments.string(4)?);
            let log = while_planning(LogRequest { log, key, operation, order, base }.open(&ctx))?;
            Ok(Staged::streaming(log.schema(), log, NetChanges::select))
        },
    },
    TableFunction {
        name: "schema_history",
        description: "One row for each operation between consecutive versions of a lake. `column` is followed through \
                      its renames and moves, `by` is `commits`, `names` or `partitions`, and `last` keeps only so many of \
                      the newest steps. [More](versions.md#history).",
        example: "SELECT to_version, statement FROM schema_history('testdata/versions', column => 'deliver_to')",
        required: &["lake"],
        optional: &[("column", "NULL"), ("by", "NULL"), ("pattern", "NULL"), ("partition", "NULL"), ("last", "NULL")],
        call: |arguments, session| {
            let ([lake], ctx) = (arguments.strings()?, context_of(session)?);
            let request = HistoryRequest {
                lake,
                column: arguments.string(1)?,
                by: arguments.parsed(2)?,
                pattern: arguments.string(3)?,
                partition: arguments.list(4)?.unwrap_or_default(),
                last: arguments.count(5)?.and_then(NonZeroUsize::new),
            };
            let history = while_planning(request.open(&ctx))?;
            Ok(Staged::streaming(history.schema(), history, |history, columns| async move {
                let rows = history.to_batch(&history.steps().await?)?.project(&columns)?;
                Ok(stream::iter([Ok(rows)]).boxed())
            }))
        },
    },
    TableFunction {
        name: "versions",
        description: "One row for each version of a lake, the newest first.",
        example: "SELECT version, parents, message FROM versions('testdata/versions')",
        required: &["lake"],
        optional: &[],
        call: |arguments, _| {
            Ok(Staged::provider(arguments.strings()?, |ctx, [lake]| async move { history::log(&ctx, &lake).await }))
        },
    },
    TableFunction {
        name: "verify",
        description: "One row for each file of a lake's store that is damaged or missing, with the versions affected.",
        example: "SELECT count(*) AS damaged FROM verify('testdata/versions')",
        required: &["lake"],
        optional: &[],
        call: |arguments, _| {
            Ok(Staged::provider(arguments.strings()?, |ctx, [lake]| async move {
                Ok(history::verify(&ctx, &lake).await?.damage)
            }))
        },
    },
    #[cfg(feature = "watch")]
    TableFunction {
        name: "watch_results",
        description: "One row for each result that [watching](watch.md) a lake has given.",
        example: "SELECT sequence, to_version, breaking, cardinality(operations) AS operations FROM watch_results('testdata/versions')",
        required: &["lake"],
        optional: &[],
        call: |arguments, _| {
            Ok(Staged::provider(
                arguments.strings()?,
                |ctx, [lake]| async move { crate::watch::results(&ctx, &lake).await },
            ))
        },
    },
    TableFunction {
        name: "why_not",
        description: "One row for each operator of a query, which says whether it lost the row that `expected` describes. \
                      `lake` has the tables that it names, and `since` is the old lake. [More](why-not.md).",
        example: "SELECT operator, verdict, clauses\n\
                  FROM why_not('SELECT id FROM ''testdata/demo/new/coffees.csv'' WHERE id > 0 AND price < 50', 'id = 3')",
        required: &["query", "expected"],
        optional: &[("since", "NULL"), ("lake", "NULL")],
        call: |arguments, _| why_not(arguments, Expected::Predicate),
    },
    TableFunction {
        name: "why_not_pattern",
        description: "The same for a [tree pattern](why-not.md#patterns), which can also speak of list elements and counts.",
        example: "SELECT verdict, reason FROM why_not_pattern(\n\
                  'SELECT array_agg(id) AS ids FROM ''testdata/demo/new/coffees.csv'' WHERE id > 3', 'ids//[3] AND ids[*]')",
        required: &["query", "pattern"],
        optional: &[("since", "NULL"), ("lake", "NULL")],
        call: |arguments, _| why_not(arguments, Expected::Pattern),
    },
    TableFunction {
        name: "replay_windows",
        description: "One row for each report that a stream engine would make of `input`. [More](windows.md).",
        example: "SELECT * FROM replay_windows('testdata/windows/readings.csv', 3, 3, 'streambase')",
        required: &["input", "size", "slide"],
        optional: &[
            ("engine", "NULL"),
            ("unit", "'time'"),
            ("tick", "NULL"),
            ("report", "NULL"),
            ("period", "1"),
            ("start", "NULL"),
            ("closed", "NULL"),
            ("flush", "NULL"),
        ],
        call: windows::replay,
    },
    TableFunction {
        name: "infer_windows",
        description: "One row for each parameter set that makes `output` of `input`, or for the nearest if none does.",
        example: "SELECT DISTINCT size, slide, report\n\
                  FROM infer_windows('testdata/windows/readings.csv', 'testdata/windows/old.csv') WHERE engine = 'streambase'",
        required: &["input", "output"],
        optional: &[("size", "NULL"), ("slide", "NULL"), ("period", "1"), ("max_size", "24"), ("start", "NULL")],
        call: windows::infer,
    },
    TableFunction {
        name: "compare_windows",
        description: "One row for each parameter in which the engines that made two outputs differ.",
        example: "SELECT parameter, second FROM compare_windows(\n\
                  'testdata/windows/readings.csv', 'testdata/windows/old.csv', 'testdata/windows/new.csv', 3, 3)",
        required: &["input", "first", "second"],
        optional: &[("size", "NULL"), ("slide", "NULL"), ("period", "1"), ("max_size", "24"), ("start", "NULL")],
        call: windows::compare,
    },
    TableFunction {
        name: "window_probes",
        description: "The tuples of a few inputs that tell apart all parameter sets that can be told apart.",
        example: "SELECT max(probe) AS probes, count(*) AS tuples FROM window_probes(5, 2, 3)",
        required: &["size", "slide"],
        optional: &[("period", "1")],
        call: windows::probes,
    },
    TableFunction {
        name: "unique_keys",
        description: "One row for each minimal key: columns without nulls that tell all the rows of a table apart, \
                      and of which none can be left out. It is exact.",
        example: "SELECT * FROM unique_keys('testdata/demo/old/cafes.csv')",
        required: &["lake"],
        optional: &[("max_columns", "4")],
        call: |arguments, _| {
            let arguments = (arguments.strings()?, arguments.count(1)?.unwrap_or(keys::DEFAULT_MAX_COLUMNS));
            Ok(Staged::provider(arguments, |ctx, ([lake], max_columns)| async move {
                keys::unique_keys(&ctx, &lake, max_columns).await
            }))
        },
    },
    TableFunction {
        name: "inclusion_dependencies",
        description: "One row for each ordered pair of columns, in one table or two, where the first has values and \
                      all of them are in the second. It is exact.",
        example: "SELECT * FROM inclusion_dependencies('testdata/demo/old') WHERE child_table = 'orders'",
        required: &["lake"],
        optional: &[],
        call: |arguments, _| {
            Ok(Staged::provider(arguments.strings()?, |ctx, [lake]| async move {
                keys::inclusion_dependencies(&ctx, &lake).await
            }))
        },
    },
    TableFunction {
        name: "foreign_keys",
        description: "One row for each likely foreign key. `inclusion` is the share of the sampled child rows that \
                      have a parent.",
        example: "SELECT * FROM foreign_keys('testdata/demo/old')",
        required: &["lake"],
        optional: &[],
        call: |arguments, _| {
            Ok(Staged::provider(arguments.strings()?, |ctx, [lake]| async move {
                Ok(keys::relations(&ctx, &lake).await?.foreign_keys)
            }))
        },
    },
    TableFunction {
        name: "profile",
        description: "One row for each column of a lake: its type, its class, and how many rows, nulls and distinct \
                      values it has. Inside lists, the rows are the items. `is_exact` is false where the distinct \
                      values were estimated from a sketch.",
        example: "SELECT * FROM profile('testdata/demo/old/stock.jsonl')",
        required: &["lake"],
        optional: &[],
        call: |arguments, _| {
            Ok(Staged::provider(arguments.strings()?, |ctx, [lake]| async move { crate::profile(&ctx, &lake).await }))
        },
    },
    TableFunction {
        name: "compare_columns",
        description: "One row for each measure that suits the two columns. It is exact, and spills to disk under a \
                      memory limit.",
        example: "SELECT measure, round(value, 3) AS value, round(similarity, 3) AS similarity\n\
                  FROM compare_columns('testdata/demo/old/cafes.csv', 'town', 'testdata/demo/new/orders.csv', 'deliver_to')",
        required: &["table_a", "column_a", "table_b", "column_b"],
        optional: &[],
        call: |arguments, _| {
            Ok(Staged::provider(arguments.strings()?, |ctx, [table_a, a, table_b, b]| async move {
                compare_columns(&ctx, (&table_a, &a), (&table_b, &b)).await
            }))
        },
    },
    TableFunction {
        name: "similar_columns",
        description: "One row for each pair of columns in different tables whose similarity reaches the threshold, \
                      with the measure that rates them highest. It compares sketches, so it is exact for small \
                      columns only.",
        example: "SELECT * FROM similar_columns('testdata/demo/old', threshold => 0.95)",
        required: &["lake"],
        optional: &[("threshold", "0.8")],
        call: |arguments, _| {
            let arguments = (arguments.strings()?, arguments.share(1)?.unwrap_or(DEFAULT_THRESHOLD));
            Ok(Staged::provider(arguments, |ctx, ([lake], threshold)| async move {
                similar_columns(&ctx, &lake, threshold).await
            }))
        },
    },
    TableFunction {
        name: "read_table",
        description: "The rows of a file, or of a folder of files that make one table.",
        example: "SELECT lot, shelf.aisle AS aisle FROM read_table('testdata/demo/old/stock.jsonl') LIMIT 2",
        required: &["path"],
        optional: &[],
        call: |arguments, session| read_table::provider(&context_of(session)?, arguments.strings()?),
    },
];

fn why_not(arguments: &Arguments, kind: fn(String) -> Expected) -> Result<Arc<dyn TableProvider>> {
    let [query, expected] = arguments.strings()?;
    let question = WhyNot { query, expected: kind(expected), since: arguments.string(2)?, lake: arguments.string(3)? };
    Ok(Staged::provider(question, |ctx, question| async move { Ok(question.run(&ctx).await?.operators) }))
}
