//! Compares the two versions of one table.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use futures::future::try_join;

use super::agreement::{Link, Trial};
use super::align::{self, Aligned, Pair};
use super::columns::{Matcher, Matching};
use super::lineage::Lineage;
use super::regroup::Portion;
use super::study::Study;
use super::{distribution, labels, tables};
use crate::error::input_error;
use crate::lake::{FieldPath, Table};
use crate::planner::{Column, ColumnRef, Profile, Sample, SampleRequest};

const WITNESS_STRENGTH: f64 = 0.8;
const WITNESS_EVIDENCE: f64 = 12.0;

pub(super) struct Comparison {
    pub old: Arc<Profile>,
    pub new: Arc<Profile>,
    /// Kept only while there are columns to trace, so that memory follows the changes.
    pub rows: Option<Rows>,
    /// The old and new columns by which rows were recognised.
    pub key: Vec<[ColumnRef; 2]>,
    /// How many sampled rows were found in both versions.
    pub shared_rows: usize,
    /// That as a share of the old rows, and of the new.
    pub coverage: [f64; 2],
    pub columns: Matching,
    /// Set if this is one of several parts of a table that was split or merged.
    pub portion: Option<Portion>,
}

/// Samples of both versions, and the rows that they share.
pub(super) struct Rows {
    pub old: Sample,
    pub new: Sample,
    pub links: Vec<Link>,
}

impl Rows {
    pub fn trial(&self, old: &Column, new: &Column) -> Trial<'_> {
        Trial { source: self.old.cells(old), target: self.new.cells(new), links: &self.links }
    }

    /// How many rows of each sample the other one could have too.
    pub fn comparable(&self) -> [usize; 2] {
        [&self.old, &self.new].map(|sample| sample.rows_below(self.old.ceiling.min(self.new.ceiling)))
    }
}

impl Comparison {
    /// Whether a version is a JSON file with no records, which does not show its columns.
    pub fn is_blind(&self) -> bool {
        self.old.columns.is_empty() != self.new.columns.is_empty()
    }

    /// The old columns that are no longer in the table.
    pub fn gone(&self) -> Vec<&ColumnRef> {
        self.unexplained(&self.old, &self.new)
    }

    /// The new columns that were not in the table before, copies included.
    pub fn appeared(&self) -> Vec<&ColumnRef> {
        self.unexplained(&self.new, &self.old)
    }

    /// Those of them that are no copy within the table, whose source is to be sought elsewhere.
    pub fn without_source(&self) -> Vec<&ColumnRef> {
        let copies: HashSet<&ColumnRef> = self.columns.copies.iter().map(|copy| &copy.target).collect();
        self.appeared().into_iter().filter(|column| !copies.contains(column)).collect()
    }

    pub fn without_needless_rows(mut self) -> Self {
        if self.gone().is_empty() && self.appeared().is_empty() {
            self.rows = None;
        }
        self
    }

    /// Takes the provisional successors, but for those whose columns were traced elsewhere.
    pub fn confirm(&mut self, traced: &[Lineage]) {
        let ends: HashSet<&ColumnRef> = traced.iter().flat_map(Lineage::ends).collect();
        let provisional = std::mem::take(&mut self.columns.provisional).into_iter();
        self.columns
            .successors
            .extend(provisional.filter(|lineage| !lineage.ends().iter().any(|end| ends.contains(end))));
    }

    fn unexplained<'a>(&self, own: &'a Profile, other: &Profile) -> Vec<&'a ColumnRef> {
        let explained = self.columns.explained();
        // A field that is always null or empty does not show what it would hold.
        let untyped = |table: &Profile| {
            table.columns.iter().filter(|column| column.data_type.is_null()).cloned().collect::<Vec<_>>()
        };
        let hidden = untyped(other);
        let is_unknown = |column: &Column| {
            hidden.iter().any(|outer| outer.path != column.path && outer.path.contains(&column.path))
                || (column.data_type.is_null()
                    && other.columns.iter().any(|inner| inner.path != column.path && column.path.contains(&inner.path)))
        };
        let open = own.columns.iter().filter(|column| !explained.contains(column) && !is_unknown(column));
        if self.is_blind() { Vec::new() } else { open.collect() }
    }
}

pub(super) enum Namesakes {
    Same(Box<Comparison>),
    /// The name may have passed to another table.
    Doubtful(Arc<Profile>, Arc<Profile>, Option<Box<EarlySamples>>),
}

/// Samples that were taken during profiling, by a key that was a guess.
pub(super) struct EarlySamples {
    key: Option<FieldPath>,
    samples: [Sample; 2],
}

/// Profiles two tables of one name, and compares them if they are clearly one table.
///
/// Sampling by a guessed key in the same pass usually saves a second.
pub(super) async fn namesakes(
    study: Arc<Study>,
    old: Arc<Table>,
    new: Arc<Table>,
    are_same: bool,
) -> Result<Namesakes> {
    let planner = &study.planner;
    let key = guess_key(&old, &new);
    let [old_requests, new_requests] = [&old, &new].map(|table| {
        let paths = || FieldPath::leaves(&table.provider.schema()).into_iter().map(|(path, _)| path).collect();
        Vec::from_iter(key.iter().map(|key| SampleRequest::new(vec![key.clone()], paths(), planner.sample_rows)))
    });
    let [(old, mut old_samples), (new, mut new_samples)] =
        planner.profile_both([&old, &new], [&old_requests, &new_requests]).await?;
    let early = old_samples.pop().zip(new_samples.pop()).map(|(old, new)| EarlySamples { key, samples: [old, new] });
    if !are_same && !study.hints.states_tables(&old.table.name, &new.table.name) && !tables::is_clearly_same(&old, &new)
    {
        return Ok(Namesakes::Doubtful(old, new, early.map(Box::new)));
    }
    Ok(Namesakes::Same(Box::new(tables(study, old, new, early).await?.without_needless_rows())))
}

/// Most tables start with their key. Where the footers show that the first column is none, they may show another.
fn guess_key(old: &Table, new: &Table) -> Option<FieldPath> {
    let [old_leaves, new_leaves] = [old, new].map(|table| FieldPath::leaves(&table.provider.schema()));
    let known: HashSet<&FieldPath> = new_leaves.iter().map(|(path, _)| path).collect();
    let mut shared = old_leaves.iter().filter(|(path, _)| !path.is_repeated() && known.contains(path));
    let is_varied = |path: &FieldPath| !old.is_repetitive(path) || !new.is_repetitive(path);
    let may_be_key =
        |(path, data_type): &&(_, DataType)| is_varied(path) && (data_type.is_integer() || data_type.is_string());
    let first = shared.next()?;
    Some(if is_varied(&first.0) { first } else { shared.find(may_be_key).unwrap_or(first) }.0.clone())
}

/// The result still has its rows.
pub(super) async fn tables(
    study: Arc<Study>,
    old: Arc<Profile>,
    new: Arc<Profile>,
    early: Option<EarlySamples>,
) -> Result<Comparison> {
    let (key, coverage, columns) = Default::default();
    let mut comparison = Comparison { old, new, rows: None, key, shared_rows: 0, coverage, columns, portion: None };
    let (old, new) = (&*comparison.old, &*comparison.new);
    if old.columns.is_empty() || new.columns.is_empty() {
        return Ok(comparison);
    }
    let (key, rows) = shared_rows(&study, old, new, early).await?;
    let mut columns = Matcher { study: &study, old, new, rows: &rows }.run();
    // Where the values were all refreshed too, shared rows say no more than none would.
    let unexplained =
        columns.successors.iter_mut().filter(|lineage| lineage.strength() < study.options.rename_threshold);
    unexplained.for_each(|lineage| distribution::detect_unit(lineage, &rows));
    for lineage in columns.successors.iter_mut().chain(&mut columns.provisional) {
        labels::complete(&study.planner, lineage, &key).await?;
    }
    comparison.coverage = rows.comparable().map(|count| rows.links.len() as f64 / count.max(1) as f64);
    Ok(Comparison { shared_rows: rows.links.len(), rows: Some(rows), key, columns, ..comparison })
}

/// Samples both versions by one anchor after another, until their rows can be aligned.
async fn shared_rows(
    study: &Study,
    old: &Profile,
    new: &Profile,
    early: Option<EarlySamples>,
) -> Result<(Vec<[ColumnRef; 2]>, Rows)> {
    let (planner, hints, tables) = (&study.planner, &study.hints, [old, new]);
    let mut pairs = align::pairs(old, new);
    pairs.retain(|pair| hints.allows(&pair.old, &pair.new));
    let is_called = |pair: &Pair, name: &String| pair.old.name == *name || pair.new.name == *name;
    let stated =
        hints.keys([old, new], true).next().map(|names| stated_key(study, names, [old, new], &pairs)).transpose()?;
    pairs.retain(|pair| !hints.keys([old, new], false).flatten().any(|name| is_called(pair, name)));

    let aligned = |[old, new]: [Sample; 2]| {
        let aligned =
            stated.as_ref().map_or_else(|| align::align(&pairs, &old, &new), |key| align::align_by(key, &old, &new));
        let (key, links): Aligned = aligned.unwrap_or_default();
        let rows = Rows { links, old, new };
        if key.is_empty() { by_changed_columns(study, tables, &pairs, rows) } else { (key, rows) }
    };
    let is_settled = |rows: &Rows| !rows.links.is_empty() || (rows.old.is_complete() && rows.new.is_complete());
    let mut anchors = stated.clone().map_or_else(|| align::anchors(&pairs, old.rows.max(new.rows)), |key| vec![key]);

    let mut last = None;
    if let Some(EarlySamples { key, samples }) = early.filter(|_| stated.is_none()) {
        let is_guess = |pair: &Pair| [&pair.old, &pair.new].iter().all(|column| Some(&column.path) == key.as_ref());
        let is_full = |sample: &Sample| sample.is_complete() || sample.len() >= planner.sample_rows / 2;
        if samples.iter().all(Sample::is_complete) || pairs.iter().any(|pair| is_guess(pair) && pair.is_anchor()) {
            anchors.retain(|anchor| !anchor.iter().all(is_guess));
            last = Some(aligned(samples));
        } else if anchors.is_empty() && samples.iter().all(is_full) {
            last = Some(aligned(samples));
        }
    }
    let mut anchors = anchors.into_iter();
    loop {
        let anchor = match (last.take(), anchors.next()) {
            (Some(found), anchor) if is_settled(&found.1) || anchor.is_none() => return Ok(found),
            (_, anchor) => anchor.unwrap_or_default(),
        };
        let (old_key, new_key) = anchor.iter().map(|pair| (pair.old.path.clone(), pair.new.path.clone())).unzip();
        let request = |key, table: &Profile| SampleRequest::new(key, table.paths(), planner.sample_rows);
        let old_sample = planner.sample_one(&old.table, request(old_key, old));
        let new_sample = planner.sample_one(&new.table, request(new_key, new));
        last = Some(aligned(try_join(old_sample, new_sample).await?.into()));
    }
}

/// Where all the other columns changed their form, none bears witness to a key until rules are tried.
fn by_changed_columns(
    study: &Study,
    [old, new]: [&Profile; 2],
    pairs: &[Pair],
    rows: Rows,
) -> (Vec<[ColumnRef; 2]>, Rows) {
    let likeliest = pairs.iter().find(|pair| pair.old.is_unique() && pair.new.is_unique());
    let Some((key, links)) =
        likeliest.and_then(|pair| align::align_by(std::slice::from_ref(pair), &rows.old, &rows.new))
    else {
        return (Vec::new(), rows);
    };
    let rows = Rows { links, ..rows };
    let Matching { successors, provisional, parts, .. } = Matcher { study, old, new, rows: &rows }.run();
    let others =
        successors.iter().chain(&provisional).filter(|lineage| lineage.target != key[0][1]).filter_map(Lineage::fit);
    let mut witnesses = others.map(|fit| fit.agreement).chain(parts.iter().map(|parts| parts.agreement));
    match witnesses.any(|witness| witness.strength >= WITNESS_STRENGTH && witness.evidence >= WITNESS_EVIDENCE) {
        true => (key, rows),
        false => (Vec::new(), Rows { links: Vec::new(), ..rows }),
    }
}

/// A hint may call a column of the key by its old name or by its new one.
fn stated_key(study: &Study, names: &[String], [old, new]: [&Profile; 2], likely: &[Pair]) -> Result<Vec<Pair>> {
    let pair = |name: &String| {
        let stated = study.hints.matches_between(old, new).map(|([old, new], _)| Pair::new(old, new));
        let namesakes = old.column(name).zip(new.column(name)).map(|(old, new)| Pair::new(old, new));
        let mut pairs = stated.chain(namesakes).chain(likely.iter().cloned());
        pairs.find(|pair| pair.old.name == *name || pair.new.name == *name).ok_or_else(|| {
            let cause = format!("only one version has {name}, which a hint calls its key; add a RENAME hint for it");
            input_error(&new.table.name, cause)
        })
    };
    names.iter().map(pair).collect()
}
