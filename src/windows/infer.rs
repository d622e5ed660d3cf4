//! Finds the parameter sets that explain an output.

use std::cmp::Ordering;
use std::time::Duration;

use datafusion::common::{Result, plan_err};
use datafusion::prelude::SessionContext;
use itertools::{Itertools, iproduct};
use rayon::prelude::*;
use serde::Serialize;

use super::clock::Span;
use super::model::{Lengths, Semantics, Unit};
use super::observed::Observed;
use super::probes::classes;
use crate::tasks::blocking;

const USUAL_MAX_SIZE: usize = 24;
const MAX_SIZE: usize = 256;
/// An unknown length of time may also be one of these.
const ROUND: [(Duration, &[u32]); 5] = [
    (Duration::from_millis(1), &[10, 20, 50, 100, 200, 250, 500]),
    (Duration::from_secs(1), &[25, 30, 45, 50, 90]),
    (Duration::from_mins(1), &[1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 25, 30, 45, 50, 90]),
    (Duration::from_hours(1), &[1, 2, 3, 4, 5, 6, 8, 10, 12]),
    (Duration::from_hours(24), &[1, 2, 3, 7, 14, 28, 30]),
];
/// Round lengths are tried up to so many times as long as the input lasts.
const ROUND_REACH: i64 = 100;
/// An output that more sets explain says too little.
const MAX_FITTING: usize = 20_000;
/// So many of the sets that stay right the longest are held to all of the output.
const MAX_NEAR: usize = 2_000;

/// An engine's input and its output, and what is known of its query.
#[derive(Clone, Debug, Default)]
pub struct Inference {
    /// As for a [`Replay`](super::Replay).
    pub input: String,
    /// One row for each report, in order, with some of `min_id`, `max_id`, `count` and `sum`.
    pub output: String,
    /// `None` searches for it.
    pub size: Option<Span>,
    /// Likewise.
    pub slide: Option<Span>,
    /// That of periodic reports. By default it is one step.
    pub period: Option<Span>,
    /// Where the first window starts, as in the [`Settings`](super::Settings). By default each formula is tried.
    pub start: Option<String>,
    /// An unknown size or slide is from 1 to this, which is 24 by default, or a round length of time.
    pub max_size: Option<usize>,
}

/// A parameter set that explains the output, or comes nearest if none does.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Fit {
    /// No input could tell the sets of one class apart.
    pub class: usize,
    /// Whether it gives the very output.
    pub fits: bool,
    /// The preset that it is.
    pub engine: Option<String>,
    /// In tuples, or in steps of the `clock`.
    pub size: i64,
    /// Likewise.
    pub slide: i64,
    /// Likewise.
    pub period: i64,
    /// The length of a step, if the times are timestamps.
    pub clock: Option<String>,
    /// As the [`Settings`](super::Settings) spell it.
    pub unit: String,
    /// Likewise.
    pub tick: String,
    /// Likewise.
    pub report: String,
    /// Likewise.
    pub start: String,
    /// Likewise.
    pub closed: String,
    /// Whether the open windows run to their end when the input does.
    pub flush: bool,
    /// Why the sets of its class are alike.
    pub reason: Option<String>,
    /// The number of the first report that it gets wrong.
    pub first_difference: Option<usize>,
    /// How that differs.
    pub difference: Option<String>,
}

pub(super) type Set = (Semantics, Lengths);

impl Inference {
    /// With unknown lengths.
    pub fn new(input: impl Into<String>, output: impl Into<String>) -> Self {
        Self { input: input.into(), output: output.into(), ..Self::default() }
    }

    /// By class. The presets come first, and then the sets that are most like the engines of today.
    pub async fn run(&self, ctx: &SessionContext) -> Result<Vec<Fit>> {
        let (observed, sets) = self.search(ctx).await?;
        blocking(move || {
            let plainest_first = sets.into_iter().sorted_by_key(|(own, _)| (own.preset().is_none(), own.oddity()));
            let classes = classes(&plainest_first.collect_vec());
            Ok(classes.iter().zip(1..).flat_map(|(class, number)| fits(&observed, class, number)).collect())
        })
        .await
    }

    /// The sets that fit, or else the nearest.
    pub(super) async fn search(&self, ctx: &SessionContext) -> Result<(Observed, Vec<Set>)> {
        let mut observed = Observed::read(ctx, &self.input, &self.output).await?;
        if [self.size, self.slide, self.period].iter().flatten().all(|span| matches!(span, Span::Number(_))) {
            observed.coarsen();
        }
        let lengths = [self.lengths(&observed, Unit::Time)?, self.lengths(&observed, Unit::Tuple).unwrap_or_default()];
        let start = self.start.as_ref().map(|start| observed.clock.start(start)).transpose()?;
        blocking(move || {
            let started = |set: Semantics| Semantics { start: start.unwrap_or(set.start), ..set };
            let all = Semantics::all().into_iter().map(started).unique().collect_vec();
            let search = |&semantics: &Semantics| {
                let own = lengths[usize::from(semantics.unit == Unit::Tuple)].iter().map(|&own| {
                    let mismatch = observed.first_mismatch(semantics, own);
                    (mismatch.map_or(usize::MAX, |mismatch| mismatch.agreed), (semantics, own))
                });
                own.max_set_by_key(|(agreed, _)| *agreed)
            };
            let best = all.par_iter().map(search).reduce(Vec::new, |mut best, mut more| {
                match best.first().map(|(agreed, _)| agreed).cmp(&more.first().map(|(agreed, _)| agreed)) {
                    Ordering::Less => best = more,
                    Ordering::Equal => best.append(&mut more),
                    Ordering::Greater => {}
                }
                best
            });
            let most = best.first().map_or(0, |(agreed, _)| *agreed);
            let mut best = best.into_iter().map(|(_, set)| set).collect_vec();
            if most < usize::MAX {
                let near = best.iter().copied().step_by(best.len().div_ceil(MAX_NEAR).max(1));
                let nearest =
                    near.min_set_by_key(|&(semantics, lengths)| observed.mismatches(semantics, lengths).count());
                best = classes(&nearest).into_iter().next().unwrap_or_default();
            } else if best.len() > MAX_FITTING {
                return plan_err!(
                    "{} parameter sets explain this output; give the size, or a longer input",
                    best.len()
                );
            }
            Ok((observed, best))
        })
        .await
    }

    fn lengths(&self, observed: &Observed, unit: Unit) -> Result<Vec<Lengths>> {
        let (clock, most) = (&observed.clock, self.max_size.unwrap_or(USUAL_MAX_SIZE));
        if !(1..=MAX_SIZE).contains(&most) {
            return plan_err!("max_size must be from 1 to {MAX_SIZE}, but is {most}");
        }
        let seconds = (1..=USUAL_MAX_SIZE as u64).map(Duration::from_secs);
        let round = ROUND.iter().flat_map(|(unit, counts)| counts.iter().map(|&count| *unit * count)).chain(seconds);
        let round = round.map(|length| match (clock.step(), observed.counts_milliseconds()) {
            (Some(_), _) => Span::Duration(length),
            (None, true) => Span::Number(length.as_millis() as i64),
            (None, false) => Span::Number(length.as_secs() as i64),
        });
        let (steps, reach) = (|span| clock.steps("", span, unit).ok(), observed.duration().saturating_mul(ROUND_REACH));
        let round = round.filter_map(steps).filter(|&steps| unit == Unit::Time && steps <= reach);
        let guesses = (1..=most as i64).map(Span::Number).filter_map(steps).chain(round).sorted().dedup().collect_vec();
        let options = |name, span: Option<Span>| {
            span.map_or(Ok(guesses.clone()), |span| clock.steps(name, span, unit).map(|steps| vec![steps]))
        };
        let period = self.period.map_or(Ok(1), |period| clock.steps("period", period, unit))?;
        Ok(iproduct!(options("size", self.size)?, options("slide", self.slide)?)
            .map(|(size, slide)| Lengths { size, slide, period })
            .collect())
    }
}

fn fits(observed: &Observed, class: &[Set], number: usize) -> Vec<Fit> {
    let (reason, mismatch) = (reason(class), observed.first_mismatch(class[0].0, class[0].1));
    let fit = |&(semantics, Lengths { size, slide, period }): &Set| Fit {
        class: number,
        fits: mismatch.is_none(),
        engine: semantics.preset().map(|preset| preset.to_string()),
        size,
        slide,
        period,
        clock: observed
            .clock
            .step()
            .filter(|_| semantics.unit == Unit::Time)
            .map(|step| Span::Duration(step).to_string()),
        unit: semantics.unit.to_string(),
        tick: semantics.tick.to_string(),
        report: semantics.flags.to_string(),
        start: semantics.start.to_string(),
        closed: semantics.closed.to_string(),
        flush: semantics.flush,
        reason: reason.clone(),
        first_difference: mismatch.map(|mismatch| mismatch.report + 1),
        difference: mismatch.map(|mismatch| observed.describe(&mismatch)),
    };
    class.iter().map(fit).collect()
}

/// One phrase for each parameter that varies within the class.
fn reason(class: &[Set]) -> Option<String> {
    let (first, Lengths { slide, period, .. }) = class[0];
    let varies = |own: fn(&Semantics) -> String| class.iter().any(|(other, _)| own(other) != own(&first));
    let flag = |own: fn(&Semantics) -> bool| class.iter().any(|(other, _)| own(other) != own(&first));
    let phrases = [
        (!class.iter().map(|(_, lengths)| lengths).all_equal(), "these sizes and slides give the same reports"),
        (flag(|set| set.flags.periodic) && period == 1, "with period 1, the periodic flag changes nothing"),
        (
            flag(|set| set.flags.periodic) && period > 1,
            "windows close only at multiples of the period, so the periodic flag changes nothing",
        ),
        (
            flag(|set| set.flags.window_close),
            if slide == 1 {
                "with slide 1, a window closes at every step"
            } else {
                "the period picks just the moments at which a window closes"
            },
        ),
        (
            varies(|set| set.tick.to_string()),
            "a closed window is reported only once time has moved on, so the tick changes nothing",
        ),
        (
            flag(|set| set.flags.content_change),
            "no two reports could hold the same tuples, so the content-change flag changes nothing",
        ),
        (flag(|set| set.flags.non_empty), "no empty window would be reported, so the non-empty flag changes nothing"),
        (
            varies(|set| format!("{} {}", set.start, set.closed)),
            if slide == 1 {
                "with slide 1, these starts give the same windows"
            } else {
                "these starts and closed ends give the same windows"
            },
        ),
        (flag(|set| set.flush), "nothing is left to report at the end, so flushing changes nothing"),
    ];
    let never = super::probes::never_reports(class[0])
        .then(|| "no window closes at a multiple of the period, so none of these ever reports".to_owned());
    let phrases = phrases.iter().filter(|(holds, _)| *holds).map(|(_, phrase)| phrase).join("; ");
    never.or(Some(phrases)).filter(|_| class.len() > 1)
}
