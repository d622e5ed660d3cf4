//! The measures of text.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, StringArray};
use itertools::Itertools;
use lakediff::udfs::{edit_similarity_udaf, ngram_jaccard_udaf, pattern_join_udaf};
use proptest::prelude::*;
use strsim::levenshtein;

use super::{Call, measure, ratio, seeded};
use crate::support::{query, session};

fn array(strings: &[String]) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(strings))
}

fn strings(alphabet: &str, longest: usize, most: usize) -> impl Strategy<Value = Vec<String>> {
    let string = prop::collection::vec(prop::sample::select(alphabet.chars().collect_vec()), 0..=longest);
    prop::collection::vec(string.prop_map(String::from_iter), 1..most)
}

fn grams(strings: &[String], n: usize) -> HashSet<Vec<char>> {
    let text = strings.join(" ").to_lowercase();
    let words = text
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(|word| word.chars().collect_vec());
    words.flat_map(|word| word.windows(n.min(word.len())).map(<[char]>::to_vec).collect_vec()).collect()
}

fn greedy_pairs(a: &[String], b: &[String], k: usize) -> String {
    let [a, b] = [a, b].map(|side| {
        side.iter().counts().into_iter().sorted_by_key(|&(string, count)| (Reverse(count), string)).collect_vec()
    });
    let all =
        (0..a.len()).cartesian_product(0..b.len()).map(|(i, j)| (levenshtein(a[i].0, b[j].0), i.abs_diff(j), i, j));
    let (mut lefts, mut rights) = (HashSet::new(), HashSet::new());
    let chosen = all
        .filter(|pair| pair.0 <= k)
        .sorted()
        .filter(|&(.., i, j)| !rights.contains(&j) && lefts.insert(i) && rights.insert(j));
    format!(
        "[{}]",
        chosen
            .map(|(distance, _, i, j)| format!("{{left: {}, right: {}, distance: {distance}}}", a[i].0, b[j].0))
            .join(", ")
    )
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn ngram_jaccard_matches_brute_force(a in strings("abAÄä日1  -", 40, 20), b in strings("abcä日1", 40, 20), n in 1..10usize) {
        let (x, y) = (grams(&a, n), grams(&b, n));
        let wanted = ratio(x.intersection(&y).count(), x.union(&y).count());
        prop_assert_eq!(measure(ngram_jaccard_udaf(), &array(&a), &array(&b), &[(n as i64).into()]), wanted);
    }

    #[test]
    fn edit_similarity_matches_brute_force(a in strings("abcAé日", 9, 200), b in strings("abcAé日", 9, 200), k in 0..4usize) {
        let [x, y] = [&a, &b].map(|side| side.iter().unique().collect_vec());
        let partnered = |own: &[&String], other: &[&String]| own.iter().filter(|s| other.iter().any(|t| levenshtein(s, t) <= k)).count();
        let wanted = ratio(partnered(&x, &y) + partnered(&y, &x), x.len() + y.len());
        prop_assert_eq!(measure(edit_similarity_udaf(), &array(&a), &array(&b), &[(k as i64).into()]), wanted);
    }

    #[test]
    fn pattern_join_matches_brute_force(a in strings("abé", 6, 150), b in strings("abc", 6, 150), k in 0..4usize) {
        let found = Call::new(pattern_join_udaf(), &[array(&a), array(&b)], &[(k as i64).into()]).result();
        prop_assert_eq!(found.to_string(), greedy_pairs(&a, &b, k));
    }
}

#[tokio::test]
async fn pattern_join_pairs_the_spellings_of_towns() {
    let sql = "SELECT unnest(pairs) FROM (SELECT pattern_join(a, b, 5) AS pairs FROM (VALUES
        ('Frankfurt am Main', 'Koeln'), ('Frankfurt (Oder)', 'Frankfurt a.M.'), ('Köln', 'Frankfurt (O)')) t(a, b))";
    let wanted = [
        "{left: Köln, right: Koeln, distance: 2}",
        "{left: Frankfurt (Oder), right: Frankfurt (O), distance: 3}",
        "{left: Frankfurt am Main, right: Frankfurt a.M., distance: 5}",
    ];
    assert_eq!(query(&session(), sql).await, wanted);
}

#[tokio::test]
async fn a_language_removes_stop_words_and_endings() {
    let sql = "SELECT ngram_jaccard('The running dogs', 'a dog runs', 3, 'English'),
                      ngram_jaccard('die Häuser und Gärten', 'ein Haus mit Garten', 3, 'de'),
                      ngram_jaccard('the', 'and', 3, 'en')";
    assert_eq!(query(&session(), sql).await, ["1.0|1.0|NULL"]);
}

#[tokio::test]
async fn other_values_meet_text_in_their_plain_spelling() {
    let sql =
        "SELECT edit_similarity(2.50::DECIMAL(5, 2), '2.5', 0), edit_similarity('2024-01-31', DATE '2024-01-30', 1),
                      ngram_jaccard('No. 12345', 12345), edit_similarity('a', 'b', 4000000000)";
    assert_eq!(query(&session(), sql).await, ["1.0|1.0|0.75|1.0"]);
}
