//! Stream windows, against the outputs that the SECRET project published and against the model's definitions.

use itertools::Itertools;
use lakediff::windows::Probes;
use proptest::prelude::*;

use crate::support::{Scratch, assert_contains, block_on, seeded};

/// Each tuple is its time, its batch and its value.
fn input(scratch: &Scratch, tuples: impl Iterator<Item = (i64, usize, i64)>) {
    let rows = tuples.zip(1..).map(|((time, batch, value), id)| format!("{id},{time},{batch},{value}\n"));
    scratch.write("in.csv", format!("id,time,batch,value\n{}", rows.collect::<String>()));
}

/// The examples of Botan, Dindar, Tatbul and others at ETH Zurich. Their outputs are prefixes.
#[tokio::test]
async fn the_published_outputs_are_reproduced() {
    let (five, six, three) = (
        [11, 12, 13, 14, 15, 16, 17, 18, 19, 20],
        [3, 3, 5, 7, 7, 7, 7, 9, 11, 13],
        [10, 10, 11, 12, 12, 12, 12, 13, 14, 15],
    );
    let (alone, together, pairs) = ([0, 1, 2, 3, 4, 5, 6, 7, 8, 9], [0; 10], [0, 0, 1, 2, 2, 3, 3, 4, 5, 6]);
    let (sum, mean, two) = ("sum", "sum / count", five.map(|time| time - 1));
    let cases: [(&[i64], _, _, _, &str, &[i64]); _] = [
        (&[30, 31, 36], alone, mean, "5, 1", "stream oracle coral8", &[10, 15, 20]),
        (&[30, 31, 36], alone, mean, "5, 1", "streambase", &[10, 15, 15, 15, 15, 20]),
        (&five, alone, sum, "3, 3", "coral8", &[10, 20, 50, 90, 50, 110, 180, 80, 170]),
        (&five, alone, sum, "3, 3", "streambase", &[10, 90, 180]),
        (&five, alone, sum, "3, 3", "oracle", &[30, 120, 210]),
        (&six, alone, sum, "3, 3", "coral8", &[10, 30, 60, 40, 90, 150, 220, 80, 170]),
        (&six, pairs, sum, "3, 3", "coral8", &[30, 60, 90, 220, 80, 170]),
        (&six, together, sum, "3, 3", "coral8", &[30, 60, 220, 80, 170]),
        (&six, alone, sum, "3, 3", "streambase", &[60, 220, 170]),
        (&six, alone, sum, "3, 3", "oracle", &[30, 30, 300, 90]),
        (&two, alone, sum, "3, 3, unit => 'tuple'", "streambase oracle", &[60, 150, 240]),
        // The page leaves out 70 and 150, although its other examples show every partial sum.
        (&two, alone, sum, "3, 3, unit => 'tuple'", "coral8", &[10, 30, 60, 40, 90, 150, 70, 150, 240]),
        (&three, alone, mean, "1, 1, unit => 'tuple'", "coral8 streambase", &[10, 20, 30, 40, 50, 60, 70, 80, 90]),
        (&three, alone, mean, "1, 1, unit => 'tuple'", "stream oracle", &[20, 30, 70, 80, 90]),
        (&three, alone, sum, "2, 2, unit => 'tuple'", "coral8", &[10, 30, 30, 70, 50, 110, 70, 150, 90]),
        (&three, together, sum, "2, 2, unit => 'tuple'", "coral8", &[30, 30, 70, 150, 90]),
        (&three, alone, sum, "2, 2, unit => 'tuple'", "streambase", &[30, 70, 110, 150]),
        (&three, alone, sum, "2, 2, unit => 'tuple'", "oracle", &[30, 110, 150]),
    ];
    for (times, batches, measure, lengths, engines, published) in cases {
        let scratch = Scratch::new();
        input(&scratch, times.iter().zip(batches).zip(1..).map(|((&time, batch), id)| (time, batch, 10 * id)));
        for engine in engines.split(' ') {
            let query = format!(
                "SELECT {measure} FROM replay_windows('$DIR/in.csv', {lengths}, engine => '{engine}') LIMIT {}",
                published.len()
            );
            assert_eq!(
                scratch.query(&query).await.join(" "),
                published.iter().join(" "),
                "{engine} {lengths} {times:?}"
            );
        }
    }
}

#[derive(Clone, Debug)]
struct Engine {
    lengths: [i64; 3],
    counts_tuples: bool,
    tick: &'static str,
    flags: Vec<&'static str>,
    is_closed_left: bool,
    flush: bool,
}

fn engines() -> impl Strategy<Value = Engine> {
    let choices = (
        prop::sample::select(&["time", "tuple", "batch"][..]),
        prop::sample::subsequence(&["cc", "wc", "ne", "pr"][..], 0..=4),
    );
    ([1..7_i64, 1..7, 1..4], any::<[bool; 3]>(), choices).prop_map(
        |(lengths, [counts_tuples, left, flush], (tick, flags))| Engine {
            lengths,
            counts_tuples,
            tick,
            flags,
            is_closed_left: left && !counts_tuples,
            flush,
        },
    )
}

/// The times and the batches.
fn streams() -> impl Strategy<Value = Vec<(i64, usize)>> {
    let steps = prop::collection::vec((prop::sample::select(&[0, 0, 0, 1, 1, 2, 3, 15][..]), any::<bool>()), 1..25);
    (-9..9_i64, steps).prop_map(|(mut time, steps)| {
        let mut batch = 0;
        let tuple = |(gap, is_new): (i64, bool)| {
            (time, batch) = (time + gap, batch + usize::from(is_new || gap > 0));
            (time, batch)
        };
        steps.into_iter().map(tuple).collect()
    })
}

impl Engine {
    fn call(&self, start: &str) -> String {
        let Self { lengths: [size, slide, period], tick, flush, .. } = self;
        let (unit, closed) =
            (if self.counts_tuples { "tuple" } else { "time" }, if self.is_closed_left { "left" } else { "right" });
        format!(
            "replay_windows('$DIR/in.csv', {size}, {slide}, unit => '{unit}', tick => '{tick}', report => '{}', period => {period}, \
             start => '{start}', closed => '{closed}', flush => {flush})",
            self.flags.join("+")
        )
    }

    /// The definitions, instant by instant and with no thought of speed. Gives the ids in each report.
    fn by_definition(&self, start: i64, tuples: &[(i64, usize)]) -> Vec<Vec<usize>> {
        let ([size, slide, period], has) = (self.lengths, |flag| self.flags.contains(&flag));
        let (left, last) = (i64::from(self.is_closed_left), tuples[tuples.len() - 1].0);
        let scope =
            |now: i64| (0..).map(|window| start - left + window * slide).find(|from| from + size >= now).unwrap();
        let acts_after = |at: usize| match (self.tick, tuples.get(at + 1)) {
            ("tuple", _) | ("batch", None) => true,
            ("batch", Some(next)) => *next != tuples[at],
            (_, next) => next.map_or(self.flush, |next| next.0 > tuples[at].0),
        };
        let allows = |now: i64| {
            (!has("wc") || now - scope(now) == size)
                && (!has("pr") || (now + if has("wc") { left } else { 0 }) % period == 0)
        };
        // Each is a position, and how many tuples have arrived.
        let mut moments = Vec::new();
        if self.counts_tuples {
            let mut acted = 0;
            for count in (1..=tuples.len() as i64).filter(|&count| acts_after(count as usize - 1)) {
                let newest = (acted + 1..=count).rev().find(|&now| !has("wc") || now - scope(now) == size);
                moments.extend(newest.map(|now| (now, now as usize)));
                acted = count;
            }
            let later = (acted + 1..).take_while(|&now| self.flush && has("wc") && scope(now) < tuples.len() as i64);
            moments.extend(later.map(|now| (now, tuples.len())));
        } else {
            for now in (tuples[0].0..).take_while(|&now| now <= last || (self.flush && scope(now) < last)) {
                let (arriving, arrived) = (
                    tuples.iter().positions(|tuple| tuple.0 == now).collect_vec(),
                    tuples.partition_point(|tuple| tuple.0 <= now),
                );
                if !(has("wc") || self.tick == "time" || arriving.is_empty()) {
                    moments.extend(arriving.into_iter().filter(|&at| acts_after(at)).map(|at| (now, at + 1)));
                } else if now < last || (self.flush && scope(now) < last) {
                    moments.push((now, arrived));
                }
            }
        }
        let mut reports = Vec::<Vec<usize>>::new();
        for (now, arrived) in moments.into_iter().filter(|&(now, _)| allows(now)) {
            let content = (1..=arrived)
                .filter(|&id| scope(now) < if self.counts_tuples { id as i64 } else { tuples[id - 1].0 })
                .collect_vec();
            if !(has("ne") && content.is_empty() || has("cc") && content == reports.last().cloned().unwrap_or_default())
            {
                reports.push(content);
            }
        }
        reports
    }
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn the_simulator_follows_the_definitions_in_batches_of_any_size(engine in engines(), tuples in streams(), start in -12..12_i64, batch_rows in 1..9) {
        block_on(async {
            let scratch = Scratch::new();
            let rows = tuples.iter().zip(1..).map(|((time, batch), id)| format!("({}, {time}, {batch}, {id})", id * 7 % 11)).join(", ");
            scratch.save("in.parquet", &format!("SELECT * FROM (VALUES {rows}) AS t (id, time, batch, value)")).await;
            scratch.query(&format!("SET datafusion.execution.batch_size = {batch_rows}")).await;
            let row = |ids: &Vec<usize>| match ids.iter().map(|id| id * 7 % 11).minmax().into_option() {
                Some((least, greatest)) => format!("{least}|{greatest}|{}|{}", ids.len(), ids.iter().sum::<usize>()),
                None => "NULL|NULL|0|NULL".to_owned(),
            };
            let reports = scratch.query(&format!("SELECT min_id, max_id, count, sum FROM {}", engine.call(&start.to_string()).replace(".csv", ".parquet"))).await;
            assert_eq!(reports, engine.by_definition(start, &tuples).iter().map(row).collect_vec());
        });
    }
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn the_true_parameters_are_found_again(
        engine in engines(),
        tuples in streams(),
        start in prop::sample::select(&["stream", "coral8", "oracle"][..]),
        columns in prop::sample::select(&["min_id, max_id", "count", "sum"][..]),
    ) {
        block_on(async {
            let (scratch, Engine { lengths: [size, slide, period], tick, flush, .. }) = (Scratch::new(), &engine);
            input(&scratch, tuples.iter().map(|&(time, batch)| (time, batch, time * time)));
            scratch.save("out.parquet", &format!("SELECT {columns} FROM {} ORDER BY report", engine.call(start))).await;
            let found = scratch.query(&format!("SELECT fits, unit = 'tuple', tick, report, start, closed = 'left', flush FROM infer_windows('$DIR/in.csv', '$DIR/out.parquet', {size}, {slide}, {period})")).await;
            let report = if engine.flags.is_empty() { "none".to_owned() } else { engine.flags.join("+") };
            assert!(found.contains(&format!("true|{}|{tick}|{report}|{start}|{}|{flush}", engine.counts_tuples, engine.is_closed_left)), "{found:?}");
        });
    }
}

#[tokio::test]
async fn the_probes_leave_one_class_and_unknown_lengths_are_found() {
    let scratch = Scratch::new();
    assert_contains(&scratch.run(&["windows", "probes", "in", "--size", "5", "--slide", "2"]).stdout, "Wrote");
    for (engine, lengths) in [("coral8", ", 5, 2"), ("oracle", ", max_size => 6")] {
        scratch
            .save("out.csv", &format!("SELECT probe, min_id, max_id FROM replay_windows('$DIR/in', 5, 2, '{engine}') ORDER BY probe, report"))
            .await;
        let found = format!(
            "SELECT max(class), max(size), max(slide), max(engine), min(reason) FROM infer_windows('$DIR/in', '$DIR/out.csv'{lengths})"
        );
        assert_contains(
            &scratch.query(&found).await[0],
            &format!("1|5|2|{engine}|with period 1, the periodic flag changes nothing"),
        );
    }
}

/// The classes come from trials. Here every short input stands in for them.
#[test]
fn the_sets_of_the_paper_fall_into_classes_that_no_short_input_splits() {
    for (lengths, classes) in [([5, 2, 3], 62), ([5, 1, 1], 12)] {
        assert_eq!(Probes::search(lengths[0], lengths[1], lengths[2], true).unwrap().classes, classes);
        let steps = || [(0, 0), (0, 1), (1, 1), (2, 1), (4, 1), (13, 1)].into_iter();
        let inputs = itertools::iproduct!(0..6, steps(), steps(), steps()).map(|(first, a, b, c)| {
            let mut at = (0, 0);
            let next = |(gap, batches): (i64, usize)| {
                at = (at.0 + gap, at.1 + batches);
                at
            };
            [(first, 0), a, b, c].map(next)
        });
        let inputs = inputs.collect_vec();
        let sets = itertools::iproduct!(
            ["time", "tuple", "batch"],
            ["cc", "wc", "ne", "pr"].into_iter().powerset(),
            [false, true]
        );
        let outputs = sets.map(|(tick, flags, is_stream)| {
            let engine = Engine { lengths, counts_tuples: false, tick, flags, is_closed_left: false, flush: false };
            let start =
                |first: i64| if is_stream { first - 5 } else { -(5 - first).div_euclid(lengths[1]) * lengths[1] - 1 };
            inputs.iter().map(|tuples| engine.by_definition(start(tuples[0].0), tuples)).collect_vec()
        });
        assert_eq!(outputs.unique().count(), classes);
    }
}

#[tokio::test]
async fn timestamps_work_as_integers_do_and_a_gap_is_free() {
    let scratch = Scratch::with(&[(
        "in.csv",
        "ID;Time;Value\n1;2027-01-04 10:00:00;1,5\n2;2027-01-04 10:04:59.5;2,5\n3;2027-01-04 10:05:00;\n4;2207-01-01 00:00:00;4,5\n",
    )]);
    let expected = ["2027-01-04T10:05:00|2|4.0", "2027-01-04T10:10:00|1|NULL", "2207-01-01T00:05:00|1|4.5"];
    assert_eq!(
        scratch
            .query("SELECT time, count, sum FROM replay_windows('$DIR/in.csv', '5min', INTERVAL '300' SECOND)")
            .await,
        expected
    );
    let later = "SELECT count FROM replay_windows('$DIR/in.csv', '1h', '1h', start => '2027-01-04 10:01:00') LIMIT 1";
    assert_eq!(scratch.query(later).await, ["2"]);
    assert_eq!(
        scratch.query("SELECT count(*) FROM replay_windows('$DIR/in.csv', '1ms', '1us', 'coral8')").await,
        ["4"]
    );
    assert_contains(
        &scratch.error("SELECT * FROM replay_windows('$DIR/in.csv', 5, 5)").await,
        "row 2: time has a fraction of a second",
    );

    input(&scratch, (0..400).map(|at| (1_800_000_007 + at * at, 0, at)));
    scratch.save("t.parquet", "SELECT id, to_timestamp(time) AS time FROM '$DIR/in.csv'").await;
    scratch.save("out.csv", "SELECT count FROM replay_windows('$DIR/t.parquet', 900, 300) ORDER BY report").await;
    let found =
        "SELECT DISTINCT size, slide, clock FROM infer_windows('$DIR/t.parquet', '$DIR/out.csv', max_size => 1)";
    assert_eq!(scratch.query(found).await, ["900|300|1s"]);
}

#[tokio::test]
async fn totals_stay_right_when_a_late_row_has_a_falling_id_a_null_or_a_huge_value() {
    for (id, value) in [("-1", "1"), ("value", "NULL"), ("value", "9223372036854000000")] {
        let scratch = Scratch::new();
        let late = |odd| format!("CASE WHEN value = 20000 THEN {odd} ELSE value END");
        let rows =
            format!("SELECT {} AS id, value AS time, {} AS value FROM range(30000) ORDER BY 2", late(id), late(value));
        scratch.save("in.parquet", &rows).await;
        let by_sql = "SELECT min(id), max(id), sum(value) FROM '$DIR/in.parquet' GROUP BY time / 30 ORDER BY 2";
        let replayed = "SELECT min_id, max_id, sum FROM replay_windows('$DIR/in.parquet', 30, 30)";
        assert_eq!(scratch.query(replayed).await, scratch.query(by_sql).await);
    }
}

#[tokio::test]
async fn real_tables_have_rounded_sums_milliseconds_and_offsets() {
    let scratch = Scratch::new();
    let rows = "SELECT value AS id, 1800000000000 + value * value * 3500 AS time, sqrt(value) AS value FROM range(400)";
    scratch.save("in.parquet", rows).await;
    for (replay, known, found) in [
        ("28800000, 2700000", ", slide => 2700000", "28800000|2700000"),
        (
            "3600000, 3600000, start => '1799999400000'",
            ", size => 3600000, start => '1799999400000'",
            "3600000|3600000",
        ),
    ] {
        scratch
            .save(
                "out.csv",
                &format!(
                    "SELECT round(sum, 2) AS sum FROM replay_windows('$DIR/in.parquet', {replay}) ORDER BY report"
                ),
            )
            .await;
        let infer = format!("infer_windows('$DIR/in.parquet', '$DIR/out.csv', max_size => 1{known})");
        assert_eq!(scratch.query(&format!("SELECT DISTINCT size, slide FROM {infer} WHERE fits")).await, [found]);
    }
    scratch.save("t.parquet", "SELECT id, to_timestamp_millis(time) AS time FROM '$DIR/in.parquet'").await;
    scratch.save("out.csv", "SELECT count FROM replay_windows('$DIR/t.parquet', '8h', '45min') ORDER BY report").await;
    let text = scratch.run(&["windows", "infer", "t.parquet", "out.csv", "--slide", "45min"]).stdout;
    assert_contains(
        &text,
        "--size 8h --slide 45min --unit time --tick time --report wc+ne --start epoch --closed left",
    );
}

#[tokio::test]
async fn if_nothing_fits_the_nearest_set_and_the_first_wrong_report_are_given() {
    let scratch = Scratch::new();
    input(&scratch, (0..60).map(|at| (at * 3 / 2, at as usize, at)));
    scratch.save("good.csv", "SELECT report, sum FROM replay_windows('$DIR/in.csv', 4, 2, 'oracle')").await;
    scratch
        .save("bad.csv", "SELECT report, sum + (report = 30)::INT AS sum FROM '$DIR/good.csv' ORDER BY sum % 7")
        .await;
    let found =
        "SELECT DISTINCT fits, first_difference, difference FROM infer_windows('$DIR/in.csv', '$DIR/bad.csv', 4, 2)";
    assert_eq!(scratch.query(found).await, ["false|30|report 30 is the first to differ, in sum"]);

    scratch
        .save(
            "left.csv",
            "SELECT sum FROM replay_windows('$DIR/in.csv', 4, 2, 'oracle', closed => 'left') ORDER BY report",
        )
        .await;
    let compare =
        |other| scratch.run(&["windows", "compare", "in.csv", "good.csv", other, "--size", "4", "--slide", "2"]);
    assert_contains(
        &compare("left.csv").stdout,
        "closed\n  good.csv counts a tuple on a boundary to the window that ends there.\n",
    );
    assert_contains(&compare("good.csv").stdout, "do not differ");
    assert_contains(&compare("bad.csv").stderr, "bad.csv: no parameter set explains it");
}

#[tokio::test]
async fn mistakes_name_the_row_or_the_argument() {
    for (rows, arguments, message) in [
        ("id,time\n1,5\n2,7\n3,6\n", "3, 1", "in.csv: row 3: time runs backwards"),
        ("id,time\n1,5\n2,\n", "3, 1", "in.csv: row 2: time is missing"),
        ("id,time\n1,5\n2,5.5\n", "3, 1", "in.csv: row 2: time is missing, or is no whole number"),
        ("id,tim\n1,5\n", "3, 1", "in.csv: has no column time; the nearest are tim"),
        ("id,time\n1,4\n2,noon\n", "3, 1", "row 2: time must be an integer or a timestamp"),
        ("id,time,value\n1,5,x\n", "3, 1", "value must be a number"),
        ("id,time,probe\n1,5,a\n1,1,b\n2,6,a\n", "3, 1", "row 3: the rows of one probe must stand together"),
        ("id,time\n1,9223372036854775807\n", "3, 1", "row 1: time is too far"),
        ("id,time\n1,5\n", "0, 1", "size must be at least 1, but is 0"),
        ("id,time\n1,5\n", "3, -2", "slide must be at least 1, but is -2"),
        ("id,time\n1,5\n", "'1 month', 1", "'1 month' has no fixed length"),
        ("id,time\n1,5\n", "3, NULL", "argument 3 (slide) must be given"),
        ("id,time\n1,5\n", "'3s', 1", "size is 3s, but must be a plain number"),
        ("id,time\n1,5\n", "3, 1, 'flink'", "(engine): engine must be one of stream, coral8, streambase, oracle"),
    ] {
        let scratch = Scratch::with(&[("in.csv", rows)]);
        assert_contains(
            &scratch.error(&format!("SELECT * FROM replay_windows('$DIR/in.csv', {arguments})")).await,
            message,
        );
    }
    let scratch = Scratch::with(&[("in.csv", "id,time\n"), ("one.csv", "id,time\n1,1\n")]);
    assert!(scratch.query("SELECT * FROM replay_windows('$DIR/in.csv', 3, 1)").await.is_empty());
    assert_contains(
        &scratch.error("SELECT * FROM infer_windows('$DIR/one.csv', '$DIR/one.csv')").await,
        "has no column min_id",
    );
}
