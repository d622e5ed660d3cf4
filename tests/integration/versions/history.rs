//! The operations between consecutive versions.

use crate::support::{Scratch, assert_contains, files_in};

const PLAYERS: &str = "SELECT value AS id, md5(value::TEXT) AS name, value * 37 % 1009 AS score FROM range(200)";
const MISSIONS: &str = "SELECT value + 5000 AS mid, value * 7 % 200 AS pid FROM range(400)";

/// `name` is renamed, `score` moves, and then its new table is renamed.
async fn stages(scratch: &Scratch) -> [Vec<(&'static str, &'static str)>; 4] {
    scratch.query(&format!("CREATE TABLE p AS {PLAYERS}")).await;
    scratch.query(&format!("CREATE TABLE m AS {MISSIONS}")).await;
    let moved = "SELECT mid, pid, score AS best FROM m JOIN p ON id = pid ORDER BY mid";
    [
        vec![("player", "SELECT * FROM p"), ("mission", "SELECT * FROM m")],
        vec![("player", "SELECT id, name AS nick, score FROM p")],
        vec![("player", "SELECT id, name AS nick FROM p"), ("mission", moved)],
        vec![("quest", moved)],
    ]
}

const MOVE: &str = "MOVE player.score TO mission.best WHERE player.id = mission.pid";

async fn history(scratch: &Scratch, arguments: &str) -> Vec<String> {
    scratch.query(&format!("SELECT from_version, to_version, statement FROM schema_history({arguments})")).await
}

async fn committed() -> Scratch {
    let scratch = Scratch::new();
    for tables in stages(&scratch).await {
        for (name, select) in tables {
            scratch.save(&format!("lake/{name}.parquet"), select).await;
            if name == "quest" {
                std::fs::remove_file(scratch.path("lake/mission.parquet")).unwrap();
            }
        }
        scratch.commit("lake").await;
    }
    scratch
}

#[tokio::test]
async fn commits_are_compared_and_a_column_is_followed_both_ways() {
    let scratch = committed().await;
    let all = [
        "1|2|RENAME player.name TO player.nick".to_owned(),
        format!("2|3|{MOVE}"),
        "3|4|RENAME TABLE mission TO quest".to_owned(),
    ];
    assert_eq!(history(&scratch, "'$DIR/lake'").await, all);
    assert_eq!(history(&scratch, "'$DIR/lake@2'").await, all[..1]);
    for column in ["player.score", "quest.best", "MISSION.BEST", "score"] {
        assert_eq!(history(&scratch, &format!("'$DIR/lake', '{column}'")).await, all[1..], "{column}");
    }
    assert_eq!(history(&scratch, "'$DIR/lake', column => 'player.nick'").await, all[..1]);
    assert_contains(&scratch.says(2, "history lake --column player.scor"), "the nearest are player.score");
    assert_contains(&scratch.says(1, "history lake --fail-on breaking"), "3 changes in 4 versions, 3 breaking.");
}

#[tokio::test]
async fn what_was_compared_or_profiled_is_not_read_again() {
    let scratch = committed().await;
    let before = history(&scratch, "'$DIR/lake'").await;
    let old_data = files_in(&scratch.path("lake/.lakediff/data"));
    scratch.save("lake/extra.parquet", "SELECT 'only' AS word").await;
    scratch.commit("lake").await;
    // All that is left of the first four versions is their schemas, which are the files with no rows.
    for name in old_data.keys().map(|name| format!("lake/.lakediff/data/{name}")) {
        scratch.write("copy.parquet", std::fs::read(scratch.path(&name)).unwrap());
        if scratch.query("SELECT count(*) FROM '$DIR/copy.parquet'").await != ["0"] {
            std::fs::remove_file(scratch.path(&name)).unwrap();
        }
    }
    assert_eq!(history(&scratch, "'$DIR/lake'").await, [before, vec!["4|5|ADD TABLE extra".to_owned()]].concat());
    std::fs::remove_dir_all(scratch.path("lake/.lakediff/cache")).unwrap();
    assert_contains(&scratch.says(2, "history lake"), "is missing");
}

#[tokio::test]
async fn names_count_in_numeric_order_and_an_older_table_is_still_a_source() {
    let scratch = Scratch::new();
    for (version, tables) in [0, 9, 10].into_iter().zip(stages(&scratch).await) {
        for (name, select) in tables {
            scratch.save(&format!("lake/{name}_v{version}.csv"), select).await;
            scratch.save(&format!("other/{version}-{name}/part-0.parquet"), select).await;
        }
    }
    let expected = ["0|9|RENAME player.name TO player.nick".to_owned(), format!("9|10|{MOVE}")];
    assert_eq!(history(&scratch, "'$DIR/other', pattern => '(?<version>[0-9]+)-(?<table>.+)'").await, expected);
    scratch.save("lake/mission_V11.csv", "SELECT mid, pid, score AS best, name AS who FROM m JOIN p ON id = pid").await;
    let copy = "10|11|COPY player.nick TO mission.who WHERE player.id = mission.pid".to_owned();
    assert_eq!(history(&scratch, "'$DIR/lake'").await, [&expected[..], &[copy]].concat());
    assert_eq!(scratch.query("SELECT max(to_version) FROM schema_history('$DIR/lake')").await, ["11"]);
    assert_contains(&scratch.says(2, "history lake --pattern v[0-9]"), "needs two groups");
    assert_contains(&scratch.says(2, "history other"), "has no commits, no tables named like");
}

#[tokio::test]
async fn partitions_are_versions_of_their_table() {
    let scratch = Scratch::new();
    for (day, name) in [(9, "name"), (10, "name"), (11, "nick")] {
        for region in ["eu", "us"] {
            let select =
                format!("SELECT id, name AS {name} FROM ({PLAYERS}) WHERE id % 2 = {}", u8::from(region == "eu"));
            scratch.save(&format!("lake/players/region={region}/month=1/day={day}/data.parquet"), &select).await;
        }
    }
    let expected = ["month=1/day=10|month=1/day=11|RENAME players.name TO players.nick"];
    assert_eq!(history(&scratch, "'$DIR/lake/players'").await, expected);
    assert_eq!(history(&scratch, "'$DIR/lake', by => 'partitions'").await, expected);
    assert_eq!(history(&scratch, "'$DIR/lake', partition => 'day'").await, [expected[0].replace("month=1/", "")]);
}

#[tokio::test]
async fn a_date_makes_the_version_before_a_number_does() {
    let scratch = Scratch::new();
    for (day, name) in [(1, "name"), (2, "nick")] {
        for shop in [0, 1] {
            let select = format!("SELECT id, {{'n': name}} AS {name} FROM ({PLAYERS}) WHERE id % 2 = {shop}");
            scratch.save(&format!("lake/t/shop={shop}/on=2027-01-0{day}/data.parquet"), &select).await;
        }
    }
    let expected = ["on=2027-01-01|on=2027-01-02|RENAME t.name.n TO t.nick.n"];
    assert_eq!(history(&scratch, "'$DIR/lake'").await, expected);
    assert_eq!(history(&scratch, "'$DIR/lake', 'nick'").await, expected);
}
