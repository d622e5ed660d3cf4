//! Recognises the names that engines generate for the part files of a table.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

const UUID: &str = "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}";
/// The length of the random ID in the file names of DataFusion's `COPY`.
const WRITE_ID_LENGTH: usize = 16;

/// Names that are generated as a whole.
const GENERATED_NAMES: [&str; 9] = [
    // Hive
    "[0-9]+_[0-9]+_copy_[0-9]+",
    "bucket_[0-9]{5}(_[0-9]+)?",
    // Trino and Athena: the query ID, after the bucket number if there is one
    "([0-9]+_[0-9]+_(UUID_)?)?[0-9]{8}_[0-9]{6}_[0-9]{5}_[a-z0-9]{5}([-_].*)?",
    // Snowflake and DuckDB
    "data_UUID(_[0-9]+)*",
    // AWS DMS: the full load, and the changes after it
    "LOAD[0-9A-F]{8}",
    "[0-9]{8}-[0-9]{9}",
    // AWS Glue
    "run-.+-part-(block-[0-9]+-)?r-[0-9]{5}.*",
    // Impala
    r"[0-9a-f]+-[0-9a-f]+_[0-9]+_data\.[0-9]+",
    // Dask's CSV writer
    r"[0-9]+\.part",
];

/// Suffixes that are appended to a prefix which the user chose.
const GENERATED_SUFFIXES: [&str; 5] = [
    // Redshift
    "[0-9]{4}_part_[0-9]{2,}",
    // BigQuery. The leading zeros tell the counter from a timestamp.
    "0{6}[0-9]{6}",
    // Beam
    "[0-9]{5}-of-[0-9]{5}",
    // Kafka Connect: the partition and the offset
    r"\+[0-9]+\+[0-9]{10,}",
    // Firehose: the stream's version and the time
    "-[0-9]+-[0-9]{4}(-[0-9]{2}){5}-UUID",
];

static PART_NAME: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
    let (names, suffixes) = (GENERATED_NAMES.join("|"), GENERATED_SUFFIXES.join("|"));
    Regex::new(&format!("^(?:{names}|(?<prefix>.*?)[-_.]?(?:{suffixes}))$").replace("UUID", UUID))
});

/// If `stem` is the generated name of a part, returns the prefix that the user chose, which may be empty.
pub(super) fn parse_part_prefix(stem: &str) -> Option<&str> {
    if is_counter_or_uuid(stem) || is_datafusion_part(stem) {
        return Some("");
    }
    // Most lakes never compile the regular expression: each of its names has five digits, or is Dask's.
    if stem.bytes().filter(u8::is_ascii_digit).count() < 5 && !stem.ends_with(".part") {
        return None;
    }
    let captures = PART_NAME.as_ref().ok()?.captures(stem)?;
    Some(captures.name("prefix").map_or("", |prefix| prefix.as_str()))
}

/// Matches `part-00000-…`, `data_0`, `part.0`, `000000_0`, `17`, Polars' `0000001f`, and names that start with a UUID.
fn is_counter_or_uuid(stem: &str) -> bool {
    let counter = ["data_", "part_", "part."].iter().find_map(|prefix| stem.strip_prefix(prefix)).unwrap_or(stem);
    let hex_digit_count = stem.bytes().filter(|&byte| byte != b'-').take_while(u8::is_ascii_hexdigit).count();
    let is_hex_counter = stem.len() == 8 && hex_digit_count == 8 && stem.starts_with("00");
    stem.starts_with("part-") || counter.split('_').all(is_number) || is_hex_counter || hex_digit_count >= 32
}

/// Matches `q7BzK0xWm3TfLp9a_0`, but not `SalesOrderHeader_1`.
fn is_datafusion_part(stem: &str) -> bool {
    stem.split_once('_').is_some_and(|(write_id, index)| {
        write_id.len() == WRITE_ID_LENGTH
            && write_id.bytes().all(|byte| byte.is_ascii_alphanumeric())
            && is_number(index)
            && !is_identifier(write_id)
    })
}

/// Returns whether `name` consists of pronounceable words, in camel case or in one case, and an optional number.
fn is_identifier(name: &str) -> bool {
    let words = name.trim_end_matches(|c: char| c.is_ascii_digit());
    let is_one_case = words.bytes().map(|byte| byte.is_ascii_uppercase()).all_equal();
    let is_vowel = |c: char| "aeiouy".contains(c.to_ascii_lowercase());
    let is_capital = |c: char| c.is_ascii_uppercase() && !is_one_case;
    let max_consonant_run = if is_one_case { 5 } else { 3 };
    words.bytes().all(|byte| byte.is_ascii_alphabetic())
        && words.matches(is_capital).count() <= 4
        && words.split(is_capital).all(|rest| rest.len() != 1)
        && words.split(|c| is_vowel(c) || is_capital(c)).all(|consonants| consonants.len() <= max_consonant_run)
        && 4 * words.matches(is_vowel).count() >= words.len()
        && words.matches(|c: char| "jqxz".contains(c.to_ascii_lowercase())).count() <= 1
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}
