//! Which constants from the data a report may contain.

use crate::support::{Scratch, assert_contains};

const NAMES: [&str; 3] = ["Ines", "Kofi", "Lars"];

fn build_csv(header: &str, format_cells: impl Fn(usize) -> String) -> String {
    (0..90)
        .fold(format!("id,size,{header}\n"), |text, id| format!("{text}{id},{},{}\n", id * id % 89, format_cells(id)))
}

/// Asserts that `secret` is in no report of a breaking change, unless `--show-values` is given.
fn assert_withheld(scratch: &Scratch, secret: &str) {
    for format in ["text", "json", "markdown", "html"] {
        let outcome = scratch.run(&["diff", "old", "new", "--format", format, "--explain", "--fail-on", "breaking"]);
        assert_eq!(outcome.status, 1, "{secret}: {}", outcome.stderr);
        assert!(!(outcome.stdout + &outcome.stderr).contains(secret), "{secret} is in the {format} report");
    }
    assert_contains(&scratch.run(&["diff", "old", "new", "--format", "json", "--show-values"]).stdout, secret);
}

#[test]
fn code_tables_of_names_and_addresses_are_withheld() {
    for (column, pattern) in [("status", "#@example.org"), ("reviewer", "#"), ("handled", "# Doe"), ("owner", "#")] {
        let old = build_csv(column, |id| pattern.replace('#', NAMES[id % 3]));
        let new = build_csv(column, |id| ["q7x", "w2z", "e9y"][id % 3].to_owned());
        let scratch = Scratch::with(&[("old/t.csv", &old), ("new/t.csv", &new)]);
        assert_withheld(&scratch, "Kofi");
        assert_contains(&scratch.run(&["diff", "old", "new", "--format", "sql"]).stdout, "Kofi");
    }
}

#[test]
fn rotated_tokens_are_withheld() {
    for tokens in [["9f8e7d6c5b4a3f2e1d", "a1b2c3d4e5f6a7b8c9"], ["swordfish", "marlin"]] {
        let [old, new] = tokens.map(|token| build_csv("link", |id| format!("https://example.org/{id}?token={token}")));
        let scratch = Scratch::with(&[("old/t.csv", &old), ("new/t.csv", &new)]);
        tokens.iter().for_each(|token| assert_withheld(&scratch, token));
    }
}

#[test]
fn constant_text_of_a_merge_is_withheld() {
    let old = build_csv("host,path", |id| format!("h{},p{}", id * 7 % 31, id * 11 % 47));
    let new = build_csv("target", |id| format!("h{}/Zq8swordfish/p{}", id * 7 % 31, id * 11 % 47));
    assert_withheld(&Scratch::with(&[("old/t.csv", &old), ("new/t.csv", &new)]), "swordfish");
}

#[test]
fn conditions_have_placeholders_for_names() {
    let whole = build_csv("owner", |id| NAMES[id % 2].to_owned());
    let select_rows = |name: &str| {
        whole
            .lines()
            .filter(|line| line.ends_with(name) || line.starts_with("id"))
            .fold(String::new(), |text, line| text + line + "\n")
    };
    let scratch = Scratch::with(&[
        ("new/t.csv", &whole),
        ("old/a.csv", &select_rows("Ines")),
        ("old/b.csv", &select_rows("Kofi")),
    ]);
    assert_withheld(&scratch, "Kofi");
    assert_contains(&scratch.run(&["diff", "old", "new"]).stdout, "owner = ?");
}

#[test]
fn json_keys_that_may_be_data_are_masked() {
    let [old, new] = [0, 1].map(|first| {
        let line = |id: usize| {
            format!("{{\"id\": {id}, \"votes\": {{\"{}doe\": {id}}}}}\n", char::from(b'a' + (id / 5) as u8))
        };
        (5 * first..60 + 5 * first).map(line).collect::<String>()
    });
    let scratch = Scratch::with(&[("old/t.jsonl", &old), ("new/t.jsonl", &new)]);
    assert_withheld(&scratch, "adoe");
    assert_contains(&scratch.run(&["diff", "old", "new"]).stdout, "votes.*");
    assert!(!scratch.run(&["rows", "old", "new"]).stdout.contains("doe"));
}

#[test]
fn categories_and_short_affixes_are_shown() {
    let old = build_csv("order_status,sex,item", |id| {
        format!("{},{},{}", ["packed", "lost", "held"][id % 3], ["m", "f"][id % 2], id * 13)
    });
    let new = build_csv("order_status,sex,item", |id| {
        format!("{},{},SKU-{}", [7, 2, 5][id % 3], ["male", "female"][id % 2], id * 13)
    });
    let report = Scratch::with(&[("old/t.csv", &old), ("new/t.csv", &new)]).run(&["diff", "old", "new"]).stdout;
    ["WHEN 'packed' THEN 7", "'female'", "'SKU-'"].iter().for_each(|constant| assert_contains(&report, constant));
}
