//! Chooses among the sources and joins that the rows support, preferring the simplest.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use lakediff_udfs::sketch::Kind;

use super::Scene;
use super::propose::{Candidate, name_affinity};
use crate::diff::hints::Name;
use crate::diff::lineage::{Lineage, Route, Support, TIE};
use crate::names;
use crate::planner::ColumnRef;

/// A source and a join under which a target's values agree.
pub(super) struct Finding {
    pub lineage: Lineage,
    /// The share of the values in question that the join explains.
    pub coverage: f64,
    /// The mean number of rows that the join offered for each.
    pub fan_out: f64,
}

impl Finding {
    /// Agreement comes first. The other terms are small, and settle what it leaves open.
    fn merit(&self, scene: &Scene) -> f64 {
        let Lineage { source, target, join, .. } = &self.lineage;
        let mean = |value: &dyn Fn(&[ColumnRef; 2]) -> f64| join.iter().map(value).sum::<f64>() / join.len() as f64;
        let stays_in_table = |column: &ColumnRef| !scene.in_unpaired_table.contains(column);
        let key_merit = |[left, right]: &[ColumnRef; 2]| {
            // A new column that points into a new table was made for this.
            let is_new_reference = scene.appeared.contains(left) && stays_in_table(left) && !stays_in_table(right);
            let has_moved_too = scene.gone.contains(left) && stays_in_table(left);
            0.03 * name_affinity(left, right)
                + 0.01 * f64::from(left.position == 0 || right.position == 0)
                + 0.03 * f64::from(scene.row_keys.contains(left) || scene.row_keys.contains(right))
                + 0.05 * f64::from(is_new_reference)
                + 0.3 * f64::from(scene.hint_on_join(left, right) == Some(true))
                - 0.15 * f64::from(has_moved_too)
        };
        let tables =
            join.iter().flatten().map(|column| &column.table.name).chain([&source.table.name, &target.table.name]);
        self.lineage.fit().map_or(0.0, |fit| fit.merit() - fit.agreement.standard_error())
            + 0.25 * self.coverage
            + 0.1 * f64::from(scene.gone.contains(source))
            + 0.03 * self.lineage.name_likeness()
            + 0.03 / self.fan_out
            // Among hundreds of rows, one agrees even where the right one is missing.
            - 0.01 * self.fan_out.ln()
            + mean(&key_merit)
            - 0.005 * join.len() as f64
            - 0.005 * f64::from(self.lineage.route == Route::Pattern)
            - 0.04 * f64::from(tables.unique().count() > 2)
    }
}

pub(super) fn decide(
    scene: &Scene,
    findings: Vec<Finding>,
    candidates: &HashMap<ColumnRef, Vec<Candidate>>,
) -> Vec<Lineage> {
    let hints = &scene.study.hints;
    let follows_hints = |Finding { lineage, .. }: &Finding| {
        let is_stated = |[left, right]: &[ColumnRef; 2]| scene.hint_on_join(left, right) == Some(true);
        hints.stated_join(&lineage.source, &lineage.target).is_none_or(|join| {
            join.is_empty() || (join.len() == lineage.join.len() && lineage.join.iter().all(is_stated))
        })
    };
    let ranked = findings
        .into_iter()
        .filter(follows_hints)
        .map(|finding| (finding.merit(scene), finding))
        .sorted_by(|a, b| b.0.total_cmp(&a.0));
    let mut chosen = HashMap::<ColumnRef, Finding>::new();
    // The key by which a table took values from another is not itself one of the values.
    let mut keys = HashSet::new();
    for (_, finding) in ranked {
        let Lineage { source, target, join, .. } = &finding.lineage;
        let route = |column: &ColumnRef| (column.clone(), source.table.name.clone());
        if let Some(best) = chosen.get_mut(target) {
            if finding.lineage.strength() >= best.lineage.strength() - TIE
                && finding.coverage >= best.coverage - TIE
                && !is_same_answer(scene, &best.lineage, &finding.lineage)
            {
                best.lineage.alternatives.push(finding.lineage);
            }
        } else if !keys.contains(&route(target)) {
            keys.extend(join.iter().flatten().map(route));
            chosen.insert(target.clone(), finding);
        }
    }

    let mut moved: HashSet<ColumnRef> = chosen.values().map(|finding| finding.lineage.source.clone()).collect();
    let used_as_key: HashSet<&ColumnRef> = keys.iter().map(|(column, _)| column).collect();
    let targets = scene.new_tables.iter().flat_map(|table| &table.columns);
    let lineage = |target: &ColumnRef| match chosen.remove(target) {
        Some(finding) => Some(finding.lineage),
        None if let Some(stated) = stated_move(scene, target) => Some(stated),
        None if used_as_key.contains(target) => None,
        None => candidates.get(target)?.iter().find_map(|candidate| {
            unjoined_move(scene, candidate, target).filter(|_| moved.insert(candidate.column.clone()))
        }),
    };
    targets.filter_map(lineage).collect()
}

/// A join can be found from either end, on old or on new columns.
fn is_same_answer(scene: &Scene, a: &Lineage, b: &Lineage) -> bool {
    let columns = |lineage: &Lineage| -> HashSet<ColumnRef> {
        lineage.join.iter().flatten().map(|column| scene.predecessors.get(column).unwrap_or(column).clone()).collect()
    };
    a.source == b.source && columns(a) == columns(b)
}

/// A hint holds even where the rows do not bear it out.
fn stated_move(scene: &Scene, target: &ColumnRef) -> Option<Lineage> {
    if scene.study.hints.is_empty() || !scene.appeared.contains(target) {
        return None;
    }
    let mut sources = scene.old_tables.iter().flat_map(|table| &table.columns);
    let (source, join) = sources.find_map(|source| Some((source, scene.study.hints.stated_join(source, target)?)))?;
    let column =
        |name: &Name| scene.new_tables.iter().chain(&scene.old_tables).find_map(|table| name.find(table)).cloned();
    let is_beside = |end: &ColumnRef, column: &ColumnRef| column.table.name == end.table.name;
    let pairs = join.iter().filter_map(|([a, b], _)| column(a).zip(column(b)));
    let pairs = pairs.map(|(a, b)| if is_beside(target, &a) || is_beside(source, &b) { [b, a] } else { [a, b] });
    let pairs = pairs.sorted_by_key(|[_, right]| is_beside(target, right)).collect_vec();
    let route = match pairs.first() {
        Some(_) if join.iter().any(|&(_, is_pattern)| is_pattern) => Route::Pattern,
        Some([_, right]) if !is_beside(target, right) => Route::Through,
        _ => Route::Direct,
    };
    (!pairs.is_empty() || !scene.is_one_table(source, target)).then(|| Lineage {
        join: pairs,
        route,
        ..Lineage::new(source, target, Support::Name)
    })
}

/// Values that left one table and turned up in another have moved, join or no join, if they are
/// too particular for chance or have kept their name.
fn unjoined_move(scene: &Scene, candidate: &Candidate, target: &ColumnRef) -> Option<Lineage> {
    let source = &candidate.column;
    let overlap = source.sketch.overlap(&target.sketch);
    let is_particular = target.is_distinctive() && target.kind != Some(Kind::Time) && target.fan_out() <= 2.0;
    let is_namesake = target.is_distinctive() && names::likeness(&source.name, &target.name) >= names::RESPELLED;
    let is_identifying = (is_particular && overlap.shared >= 20) || (is_namesake && overlap.shared >= 5);
    let support = Support::Distribution { confidence: 0.4 + 0.4 * overlap.jaccard(), unit: None };
    (scene.gone.contains(source) && is_identifying && overlap.jaccard() >= 0.5 && !scene.is_one_table(source, target))
        .then(|| Lineage::new(source, target, support))
}
