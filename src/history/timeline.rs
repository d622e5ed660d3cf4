//! Finds the versions of a lake: in its store, in the names of its tables, or in their partitions.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use chrono::NaiveDate;
use datafusion::common::{Result, config_datafusion_err, config_err};
use datafusion::prelude::SessionContext;
use itertools::Itertools;
use regex::Regex;

use super::HistoryRequest;
use super::line::{ancestry, heads, up_to};
use crate::choices::choices;
use crate::error::input_error;
use crate::lake::archive::{Home, Version};
use crate::lake::{DataFile, Listing, Selection, stem};
use crate::names;

/// `player_v2`, `player-V2.1` and so on.
const DEFAULT_PATTERN: &str = r"^(?<table>.+?)[-_. ][vV](?<version>[0-9]+([._][0-9]+)*)$";
const TIME_WORDS: [&str; 12] =
    ["year", "quarter", "month", "week", "day", "date", "dt", "ds", "hour", "hr", "minute", "version"];

choices! {
    /// What the versions of a lake are.
    VersionsBy "by" {
        /// Its commits, along first parents.
        Commits "commits",
        /// Its tables, which have a version in their names.
        Names "names",
        /// The partitions of its tables, in order.
        Partitions "partitions",
    }
}

pub(super) struct Timeline {
    pub home: Home,
    /// In order.
    pub labels: Vec<String>,
    source: Source,
}

enum Source {
    Commits(Vec<Version>),
    /// For each table, its files from each version on. Those without a version are there from the first.
    Files(Box<Listing>, Vec<BTreeMap<usize, Vec<DataFile>>>),
}

/// A file under the path that it has within its version.
struct Placed {
    table: String,
    label: Option<String>,
    file: DataFile,
}

impl Timeline {
    pub async fn find(ctx: &SessionContext, request: &HistoryRequest) -> Result<Self> {
        let (home, named) = up_to(ctx, &request.lake).await?;
        let implied = (request.pattern.as_ref().map(|_| VersionsBy::Names))
            .or((!request.partition.is_empty()).then_some(VersionsBy::Partitions));
        let by = request.by.or(implied);
        if by == Some(VersionsBy::Commits) || (by.is_none() && home.archive.latest().await? > 0) {
            let latest = home.latest().await?;
            let last = match named.or(heads(&home, latest).await?.into_iter().next()) {
                Some(last) => last,
                None => home.archive.version(latest).await?,
            };
            let versions = ancestry(&home.archive, last).await?;
            let labels = versions.iter().map(|version| version.number.to_string()).collect();
            return Ok(Self { home, labels, source: Source::Commits(versions) });
        }
        let listing = Listing::of(ctx, &request.lake).await?.select(&Selection::default())?;
        let has_labels = |files: &Vec<Placed>| files.iter().any(|placed| placed.label.is_some());
        let by_names = by_names(&listing, request.pattern.as_deref().unwrap_or(DEFAULT_PATTERN))?;
        let by_names = (by != Some(VersionsBy::Partitions)).then_some(by_names).filter(has_labels);
        let by_partitions = || (by != Some(VersionsBy::Names)).then(|| by_partitions(&listing, &request.partition));
        let Some(files) = by_names.or_else(by_partitions).filter(has_labels) else {
            let cause = match by {
                Some(VersionsBy::Names) => "no table has a version in its name, as the pattern has it",
                Some(_) => "has no such partitions, like day=2027-01-31",
                None => "has no commits, no tables named like player_v1, and no partitions like day=2027-01-31",
            };
            return Err(input_error(&request.lake, cause));
        };
        // The store only serves as a cache here, and the lake may be read-only.
        home.restrict_store(&listing).ok();
        let labels = files
            .iter()
            .filter_map(|placed| placed.label.clone())
            .sorted_by(|a, b| in_order(a, b))
            .dedup()
            .collect_vec();
        let mut tables = BTreeMap::<String, BTreeMap<usize, Vec<DataFile>>>::new();
        for Placed { table, label, file } in files {
            let from = label.map_or(0, |label| 1 + labels.partition_point(|other| in_order(other, &label).is_lt()));
            tables.entry(table).or_default().entry(from).or_default().push(file);
        }
        Ok(Self { home, labels, source: Source::Files(listing.into(), tables.into_values().collect()) })
    }

    pub async fn listing(&self, version: usize) -> Result<Listing> {
        match &self.source {
            Source::Commits(versions) => self.home.listing(&versions[version]).await,
            Source::Files(whole, tables) => {
                let latest = tables.iter().filter_map(|versions| versions.range(..=version + 1).next_back());
                let files = latest.flat_map(|(_, files)| files).cloned().sorted_by(|a, b| a.relative.cmp(&b.relative));
                let listing = Listing::new(&whole.path, files.collect(), whole.is_one_table);
                // The version of an unread file is not known, so it counts against the newest.
                Ok(match version + 1 == self.labels.len() {
                    true => Listing {
                        passed_over: whole.passed_over.clone(),
                        omissions: whole.omissions.clone(),
                        ..listing
                    },
                    false => listing,
                })
            }
        }
    }
}

fn by_names(listing: &Listing, pattern: &str) -> Result<Vec<Placed>> {
    let regex = Regex::new(pattern).map_err(|error| config_datafusion_err!("'{pattern}' is no pattern: {error}"))?;
    let has_names = ["table", "version"].iter().all(|name| regex.capture_names().any(|own| own == Some(name)));
    if !has_names && regex.captures_len() != 3 {
        return config_err!("'{pattern}' needs two groups, the table and then the version, as in (.+)_v([0-9]+)");
    }
    let place = |file: &DataFile| {
        let parts = file.relative.split('/').collect_vec();
        let versioned = parts.iter().enumerate().find_map(|(depth, part)| {
            let found = regex.captures(stem(part)).filter(|_| !part.contains('='))?;
            let (table, label) = if has_names {
                found.name("table").zip(found.name("version"))
            } else {
                found.get(1).zip(found.get(2))
            }?;
            let table = parts[..depth].iter().copied().chain([table.as_str()]).join("/");
            let rest = [&part[stem(part).len()..]].into_iter().chain(parts[depth + 1..].iter().copied()).join("/");
            let label =
                label.as_str().parse::<u64>().map_or_else(|_| label.as_str().to_owned(), |number| number.to_string());
            Some(Placed {
                file: DataFile { relative: format!("{table}{rest}"), ..file.clone() },
                table,
                label: Some(label),
            })
        });
        versioned.unwrap_or_else(|| Placed { table: stem(parts[0]).to_owned(), label: None, file: file.clone() })
    };
    Ok(listing.files.iter().map(place).collect())
}

/// Without `keys`, those that hold times make the version, or else those with numbers, or else the first.
fn by_partitions(listing: &Listing, keys: &[String]) -> Vec<Placed> {
    let values = listing.files.iter().flat_map(DataFile::partition).into_group_map();
    let all_are = |test: fn(&str, &str) -> bool| {
        let own = values.iter().filter(|(key, values)| values.iter().flatten().all(|value| test(key, value)));
        own.map(|(key, _)| key.clone()).collect_vec()
    };
    let is_number = |_: &str, value: &str| value.starts_with(|c: char| c.is_ascii_digit());
    let is_time = |key: &str, value: &str| {
        let is_date = value.get(..10).is_some_and(|start| start.parse::<NaiveDate>().is_ok());
        is_date || names::words(key).iter().any(|word| TIME_WORDS.contains(&word.as_str()))
    };
    let options = [keys.to_vec(), all_are(is_time), all_are(is_number)];
    let mut keys = options.into_iter().find(|keys| !keys.is_empty()).unwrap_or_default();
    if keys.is_empty() {
        keys.extend(listing.files.iter().find_map(|file| file.partition().next()).map(|(key, _)| key));
    }
    let place = |file: &DataFile| {
        let (folders, name) = file.relative.rsplit_once('/').unwrap_or(("", &file.relative));
        let is_version = |folder: &&str| {
            folder.split_once('=').is_some_and(|(key, _)| keys.iter().any(|own| own.eq_ignore_ascii_case(key)))
        };
        let (version, rest): (Vec<_>, Vec<_>) =
            folders.split('/').filter(|folder| !folder.is_empty()).partition(is_version);
        let table = match version.is_empty() {
            true => format!("{}/", file.relative),
            false => rest.iter().take_while(|folder| !folder.contains('=')).join("/"),
        };
        let label = percent_encoding::percent_decode_str(&version.join("/")).decode_utf8_lossy().into_owned();
        let relative = rest.into_iter().chain([name]).join("/");
        Placed { table, label: (!label.is_empty()).then_some(label), file: DataFile { relative, ..file.clone() } }
    };
    listing.files.iter().map(place).collect()
}

/// Runs of digits compare as numbers, so that 9 comes before 10.
fn in_order(a: &str, b: &str) -> Ordering {
    fn runs(label: &str) -> impl Iterator<Item = (Option<u128>, &[u8])> {
        let runs = label.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
        runs.map(|run| {
            (str::from_utf8(run).ok().filter(|_| run[0].is_ascii_digit()).and_then(|digits| digits.parse().ok()), run)
        })
    }
    runs(a).cmp(runs(b))
}
