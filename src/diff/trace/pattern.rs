//! Follows joins whose keys are nearly equal, such as `Köln` and `Koeln`.

use std::cmp::Reverse;
use std::sync::Arc;

use datafusion::common::Result;
use hashbrown::HashMap;
use itertools::{Itertools, iproduct};
use lakediff_udfs::sketch::Kind;
use rayon::prelude::*;

use super::decide::Finding;
use super::lookup::{Found, Inquiry, Join, MAX_ROWS, TABLES_AT_ONCE};
use super::propose::{likely_keys, name_affinity};
use super::{SETTLED, Scene};
use crate::diff::PATTERN_DISTANCE;
use crate::diff::agreement::Link;
use crate::planner::{Cell, Column, Planner, Sample, SampleRequest};

const MAX_JOINS: usize = 6;
const MAX_KEYS: usize = 256;
/// A join is given up if, of so many keys, too few have a partner.
const PROBED_KEYS: usize = 16;
const MIN_PARTNERED: usize = 4;
/// Longer text is prose.
const MAX_KEY_BYTES: u64 = 128;
/// So many of the keys that share the most trigrams are measured.
const SHORTLIST: usize = 12;
/// A trigram that more keys have tells nothing.
const MAX_POSTINGS: usize = 1024;

/// A join on text may have found only the keys that happen to be spelled alike.
pub(super) fn may_do_better(finding: &Finding) -> bool {
    finding.coverage < SETTLED && matches!(&finding.lineage.join[..], [[left, _]] if is_name(left))
}

fn is_name(column: &Column) -> bool {
    column.kind == Some(Kind::Text)
        && column.distinct >= 3.0
        && column.sketch.lengths().is_some_and(|[_, most]| most <= MAX_KEY_BYTES)
}

/// Reads the far keys, as nearness cannot be looked up by a hash. Of a very large table it reads a sample.
pub(super) async fn run(
    scene: &Scene<'_>,
    inquiries: Vec<Inquiry>,
    judge: impl Fn(&Inquiry, &Join, &Found) -> Vec<Finding> + Sync,
) -> Result<Vec<Finding>> {
    let with_joins = inquiries.into_par_iter().map(|inquiry| (joins(scene, &inquiry), inquiry));
    let asked: Vec<_> = with_joins.filter(|(joins, _)| !joins.is_empty()).collect();
    let mut findings = Vec::new();
    for asked in asked.chunks(TABLES_AT_ONCE) {
        let request = |(joins, inquiry): &(Vec<Join>, Inquiry)| {
            let columns = joins.iter().map(|join| &join.far).chain(inquiry.pairs.iter().map(|(_, far)| far));
            let paths = columns.unique().map(|column| column.path.clone()).collect();
            (Arc::clone(&inquiry.far.table), SampleRequest::new(Vec::new(), paths, MAX_ROWS))
        };
        let fetch =
            |planner: Planner, (table, request): (Arc<_>, _)| async move { planner.sample_one(&table, request).await };
        let samples = scene.study.planner.for_each(asked.iter().map(request).collect(), fetch).await?;
        let judged = asked.par_iter().zip(&samples);
        findings.par_extend(judged.flat_map_iter(|((joins, inquiry), sample)| follow(inquiry, joins, sample, &judge)));
    }
    Ok(findings)
}

fn follow(
    inquiry: &Inquiry,
    joins: &[Join],
    sample: &Sample,
    judge: impl Fn(&Inquiry, &Join, &Found) -> Vec<Finding>,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (far, joins) in &joins.iter().sorted_by_key(|join| join.far.position).chunk_by(|join| &join.far) {
        let index = Index::new(sample.cells(far));
        for join in joins {
            let is_inexact = |link: &Link| sample.cells(far)[link.sources[0]].hash != join.near.cells[link.target].hash;
            let linked = index.link(&join.near.cells).filter(|(_, links)| links.iter().any(is_inexact));
            let found = linked.map(|(asked, links)| Found { sample, asked, links });
            findings.extend(found.iter().flat_map(|found| judge(inquiry, join, found)));
        }
    }
    findings
}

fn joins(scene: &Scene, inquiry: &Inquiry) -> Vec<Join> {
    let has_other_pair =
        |join: &Join| inquiry.pairs.iter().any(|(subject, far)| subject.column != join.near.column && *far != join.far);
    let nears = likely_keys(scene, inquiry.frame.keys.iter().filter(|key| is_name(&key.column)), |key| &key.column);
    let fars = likely_keys(scene, inquiry.far.columns.iter().filter(|far| is_name(far)), |far| far);
    let pairs = iproduct!(nears, fars).filter(|(near, far)| {
        let lengths = near.column.sketch.lengths().zip(far.sketch.lengths());
        !far.path.is_repeated()
            && (far.is_unique() || near.column.is_unique())
            && lengths.is_some_and(|([a, b], [c, d])| a <= 2 * d && c <= 2 * b)
            && !scene.is_one_table(far, &near.column)
            && !far.is_in_table_of(&near.column)
            && scene.hint_on_join(&near.column, far) != Some(false)
    });
    let score = |Join { near, far }: &Join| {
        let hint = f64::from(scene.hint_on_join(&near.column, far).is_some());
        let size_likeness = near.column.distinct.min(far.distinct) / near.column.distinct.max(far.distinct);
        4.0 * hint
            + size_likeness
            + name_affinity(&near.column, far)
            + near.column.sketch.overlap(&far.sketch).jaccard()
    };
    let joins = pairs.map(|(near, far)| Join { near: near.clone(), far: far.clone() }).filter(has_other_pair);
    let scored = joins.map(|join| (score(&join), join)).sorted_by(|a, b| b.0.total_cmp(&a.0));
    scored.take(MAX_JOINS).map(|(_, join)| join).collect()
}

/// The distinct keys of the far table, in lower case, by their trigrams.
struct Index {
    keys: Vec<(String, Vec<usize>)>,
    postings: HashMap<(char, char, char), Vec<usize>>,
}

fn trigrams(text: &str) -> impl Iterator<Item = (char, char, char)> {
    "  ".chars().chain(text.chars()).chain("  ".chars()).tuple_windows()
}

impl Index {
    fn new(cells: &[Cell]) -> Self {
        let texts = cells.iter().enumerate().filter_map(|(row, cell)| Some((cell.text()?.to_lowercase(), row)));
        let keys = texts.into_group_map().into_iter().sorted().collect_vec();
        let mut postings = HashMap::<_, Vec<_>>::new();
        for (position, (key, _)) in keys.iter().enumerate() {
            trigrams(key).for_each(|gram| postings.entry(gram).or_default().push(position));
        }
        Self { keys, postings }
    }

    /// The rows of the one nearest key.
    fn nearest(&self, text: &str) -> Option<&Vec<usize>> {
        let text = text.to_lowercase();
        let lists =
            trigrams(&text).filter_map(|gram| self.postings.get(&gram)).filter(|keys| keys.len() <= MAX_POSTINGS);
        let mut grams = vec![0u16; self.keys.len()];
        lists.flatten().for_each(|&key| grams[key] += 1);
        let shared = grams.into_iter().enumerate().filter(|&(_, grams)| grams > 0);
        let shortlist = shared.k_smallest_by_key(SHORTLIST, |&(key, grams)| (Reverse(grams), key));
        let measured = shortlist.map(|(key, _)| (1.0 - strsim::normalized_levenshtein(&text, &self.keys[key].0), key));
        match measured.min_set_by(|a, b| a.0.total_cmp(&b.0))[..] {
            [(distance, key)] if distance <= PATTERN_DISTANCE + f64::EPSILON => Some(&self.keys[key].1),
            _ => None,
        }
    }

    /// The rows of the frame that were asked about, and their links.
    fn link(&self, cells: &[Cell]) -> Option<(Vec<usize>, Vec<Link>)> {
        let mut partners = HashMap::new();
        for text in cells.iter().filter_map(Cell::text).unique().take(MAX_KEYS) {
            partners.insert(text, self.nearest(text));
            if partners.len() == PROBED_KEYS && partners.values().flatten().count() < MIN_PARTNERED {
                return None;
            }
        }
        let asked = cells.iter().enumerate().filter_map(|(row, cell)| Some((row, *partners.get(cell.text()?)?)));
        let links = asked.clone().filter_map(|(target, sources)| Some(Link { target, sources: sources?.clone() }));
        Some((asked.map(|(row, _)| row).collect(), links.collect()))
    }
}
