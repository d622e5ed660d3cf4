//! Inputs that tell parameter sets apart, and the classes of sets that none can.
//!
//! What an engine does depends only on how ties, batches and gaps fall against size, slide and period. So the trials
//! draw their gaps from just around those lengths.

use std::hash::{DefaultHasher, Hash, Hasher};

use datafusion::common::{Result, plan_err};
use itertools::Itertools;
use lakediff_udfs::value::mix;
use rayon::prelude::*;
use serde::Serialize;

use super::model::{Lengths, Semantics, Unit};
use super::simulator::{Arrivals, Simulator};

const TRIALS: u64 = 240;
/// No more of a trial's reports are compared.
const MAX_REPORTS: usize = 4096;
/// A trial fills a few windows of tuples, unless that takes more than this.
const MAX_TUPLES: i64 = 2048;
/// Of size, slide and period, for which probes are searched.
const MAX_LENGTH: i64 = 100;

/// A small set of inputs on which any two parameter sets differ, if they do on any.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Probes {
    /// Those of all the inputs, in order.
    pub tuples: Vec<ProbeTuple>,
    /// How many parameter sets there are.
    pub sets: usize,
    /// How many of them can be told apart.
    pub classes: usize,
}

/// One row of a probe.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ProbeTuple {
    /// Its input, from 1.
    pub probe: usize,
    /// It rises from 1 in each input.
    pub id: usize,
    /// Its application time.
    pub time: i64,
    /// Tuples that arrive together share it.
    pub batch: u64,
    /// The square of the id, so that sums tell windows apart too.
    pub value: usize,
}

fn trial(lengths: Lengths, number: u64, with_tuple_windows: bool) -> Arrivals {
    let Lengths { size, slide, period } = lengths;
    let mut draws = (0..).map(|draw| mix(mix(number + 1) ^ draw));
    let mut below = |bound: i64| (draws.next().unwrap_or(0) % bound.max(1) as u64) as i64;
    let longest = if with_tuple_windows {
        size.saturating_add(slide).saturating_add(slide.saturating_mul(period)).min(MAX_TUPLES)
    } else {
        0
    };
    let count = 3 + below(10) + below(3) * longest;
    let (mut time, mut batch, mut arrivals) =
        (slide + below(slide.saturating_mul(period).min(1 << 58)), 0, Arrivals::default());
    if below(2) == 0 {
        time = time - time % slide + [0, 1, size % slide, size % slide + 1][below(4) as usize];
    }
    for _ in 0..count {
        arrivals.times.push(time);
        arrivals.batches.push(batch);
        let gap = match below(12) {
            0..4 => 0,
            4..7 => 1 + below(2),
            7 => slide - time % slide + below(3) - 1,
            8 => size + below(3) - 1,
            9 => period + below(2),
            10 => below(size + slide),
            _ => size + slide + below(2 * (slide + period)),
        };
        (time, batch) = (time.saturating_add(gap).min(1 << 61), batch + u64::from(gap > 0 || below(2) == 0));
    }
    Arrivals { has_ended: true, ..arrivals }
}

/// A hash of what the probe query gives.
fn outcome((semantics, lengths): (Semantics, Lengths), input: &Arrivals) -> u64 {
    let mut simulator = Simulator::new(semantics, lengths, input.times[0]);
    let reports = std::iter::from_fn(|| simulator.next(input)).take(MAX_REPORTS);
    reports.fold(0, |hash, report| {
        mix(hash ^ ((report.tuples.start as u64) << 32 | report.tuples.end as u64).wrapping_add(1))
    })
}

/// Groups sets that agree on every trial.
pub(super) fn classes(sets: &[(Semantics, Lengths)]) -> Vec<Vec<(Semantics, Lengths)>> {
    let has_tuple_windows = sets.iter().any(|(semantics, _)| semantics.unit == Unit::Tuple);
    let lengths = sets.iter().map(|(_, lengths)| *lengths).unique().collect_vec();
    let trials = (0..TRIALS).map(|number| trial(lengths[number as usize % lengths.len()], number, has_tuple_windows));
    let trials = if sets.len() > 1 { trials.collect_vec() } else { Vec::new() };
    let signature = |&set: &(Semantics, Lengths)| {
        let mut hasher = DefaultHasher::new();
        trials.iter().for_each(|trial| outcome(set, trial).hash(&mut hasher));
        hasher.finish()
    };
    let mut classes = indexmap::IndexMap::<u64, Vec<_>>::new();
    sets.par_iter()
        .map(signature)
        .collect::<Vec<_>>()
        .into_iter()
        .zip(sets)
        .for_each(|(signature, set)| classes.entry(signature).or_default().push(*set));
    classes.into_values().collect()
}

impl Probes {
    /// `only_paper` keeps to the 96 sets of the paper: time windows that are closed on the right, and two starts.
    pub fn search(size: i64, slide: i64, period: i64, only_paper: bool) -> Result<Self> {
        if let Some((name, length)) = [("size", size), ("slide", slide), ("period", period)]
            .into_iter()
            .find(|(_, length)| !(1..=MAX_LENGTH).contains(length))
        {
            return plan_err!("{name} must be from 1 to {MAX_LENGTH} for probes, but is {length}");
        }
        let lengths = Lengths { size, slide, period };
        let sets = Semantics::all()
            .into_iter()
            .filter(|set| !only_paper || set.is_in_paper())
            .map(|set| (set, lengths))
            .collect_vec();
        let apart = classes(&sets).into_iter().map(|class| class[0]).collect_vec();
        let outcomes = |input: &Arrivals| apart.iter().map(|&set| outcome(set, input)).collect_vec();
        let trials: Vec<_> = (0..TRIALS)
            .into_par_iter()
            .map(|number| trial(lengths, number, !only_paper))
            .map(|input| (outcomes(&input), input))
            .collect();
        let told = |probes: &[&(Vec<u64>, Arrivals)]| {
            (0..apart.len())
                .map(|set| probes.iter().fold(0, |hash, (outcomes, _)| mix(hash ^ outcomes[set])))
                .unique()
                .count()
        };

        let mut chosen = Vec::new();
        while chosen.is_empty() || told(&chosen) < apart.len() {
            let merit = |probe: &&(Vec<u64>, Arrivals)| {
                (told(&[&chosen[..], &[probe]].concat()), std::cmp::Reverse(probe.1.times.len()))
            };
            chosen.extend(trials.iter().max_by_key(merit));
        }
        // Later probes may do the work of an earlier one, and a probe may do its own with its first tuples.
        let mut chosen = chosen.into_iter().cloned().collect_vec();
        for number in (0..chosen.len()).rev() {
            let (_, whole) = chosen.remove(number);
            let prefix = |length: usize| Arrivals {
                times: whole.times[..length].to_vec(),
                batches: whole.batches[..length].to_vec(),
                ..whole.clone()
            };
            let suffices =
                |probe: Option<&(Vec<u64>, Arrivals)>| told(&chosen.iter().chain(probe).collect_vec()) == apart.len();
            if chosen.is_empty() || !suffices(None) {
                let lengths = (1..=whole.times.len()).rev().step_by(whole.times.len().div_ceil(32)).collect_vec();
                let shortest = lengths
                    .into_iter()
                    .rev()
                    .map(prefix)
                    .map(|input| (outcomes(&input), input))
                    .find(|probe| suffices(Some(probe)));
                chosen.splice(number..number, shortest);
            }
        }
        let tuples = chosen.iter().zip(1..).flat_map(|((_, input), probe)| {
            input.times.iter().zip(&input.batches).zip(1..).map(move |((&time, batch), id)| ProbeTuple {
                probe,
                id,
                time,
                batch: batch + 1,
                value: id * id,
            })
        });
        Ok(Self { tuples: tuples.collect(), sets: sets.len(), classes: apart.len() })
    }
}

pub(super) fn never_reports(set: (Semantics, Lengths)) -> bool {
    (0..TRIALS).all(|number| outcome(set, &trial(set.1, number, set.0.unit == Unit::Tuple)) == 0)
}
