//! How alike two names are, and which column a user means by one.

use itertools::Itertools;

/// Names that are at least this alike are one name, spelled or shortened in another way.
pub(crate) const RESPELLED: f64 = 0.85;

/// From 0 to 1. It is 1 for names that differ only in case and punctuation.
pub(crate) fn likeness(a: &str, b: &str) -> f64 {
    let (a, b) = (words(a), words(b));
    let (a_letters, b_letters) = (a.concat(), b.concat());
    if a_letters == b_letters {
        return f64::from(!a_letters.is_empty());
    }
    let found_in = |words: &[String], others: &[String]| {
        words.iter().filter(|word| others.iter().any(|other| is_same_word(word, other))).count()
    };
    let shared = (found_in(&a, &b) + found_in(&b, &a)) as f64 / (a.len() + b.len()) as f64;
    f64::max(0.9 * shared, 0.7 * strsim::normalized_levenshtein(&a_letters, &b_letters))
}

/// The lower-cased words of a name, which end at punctuation and at the humps of camelCase.
pub(crate) fn words(name: &str) -> Vec<String> {
    let mut words = vec![String::new()];
    let mut previous = ' ';
    for c in name.chars() {
        if !c.is_alphanumeric() || (c.is_uppercase() && previous.is_lowercase()) {
            words.push(String::new());
        }
        if let Some(word) = words.last_mut().filter(|_| c.is_alphanumeric()) {
            word.extend(c.to_lowercase());
        }
        previous = c;
    }
    words.retain(|word| !word.is_empty());
    words
}

/// A word is also its abbreviation and its plural, but `q1` is not `q12`.
pub(crate) fn is_same_word(a: &str, b: &str) -> bool {
    let (short, long) = if a.len() <= b.len() { (a, b) } else { (b, a) };
    long.strip_prefix(short)
        .is_some_and(|rest| rest.is_empty() || (short.len() >= 3 && rest.chars().all(char::is_alphabetic)))
}

/// The three of these that a misspelt name is most likely meant to be.
pub(crate) fn nearest(name: &str, known: impl Iterator<Item = String>) -> String {
    let closeness = |other: &String| strsim::jaro_winkler(&other.to_lowercase(), &name.to_lowercase());
    known.unique().k_largest_by(3, |a, b| closeness(a).total_cmp(&closeness(b))).join(", ")
}

/// The positions of the columns that go by a name. Letter case counts only where it tells them apart.
pub(crate) fn find<T: AsRef<str>>(name: &str, known: impl Iterator<Item = T> + Clone) -> Vec<usize> {
    let (exact, folded) = (known.clone().positions(|own| own.as_ref() == name).collect_vec(), name.to_lowercase());
    if exact.is_empty() { known.positions(|own| own.as_ref().trim().to_lowercase() == folded).collect() } else { exact }
}

/// What to say of a table in which [`find`] finds nothing.
pub(crate) fn no_column(name: &str, known: impl Iterator<Item: ToString>) -> String {
    format!("no column {name}; the nearest are {}", nearest(name, known.map(|own| own.to_string())))
}
