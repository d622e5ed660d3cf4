//! Works out which tuples each report of an engine holds.

use std::ops::Range;

use super::model::{Closed, Lengths, Semantics, Tick, Unit};

/// Later than any time.
const NEVER: i64 = i64::MAX;

/// The tuples that have been read and may still be needed.
#[derive(Clone, Debug, Default)]
pub(super) struct Arrivals {
    /// How many came before these.
    pub dropped: usize,
    pub times: Vec<i64>,
    /// Empty if each tuple is a batch.
    pub batches: Vec<u64>,
    pub has_ended: bool,
}

pub(super) struct Report {
    pub time: i64,
    /// By their numbers from 0.
    pub tuples: Range<usize>,
}

pub(super) struct Simulator {
    semantics: Semantics,
    lengths: Lengths,
    origin: i64,
    /// One position at which the flags allow a report, and the distance to the next. `None` if there is none.
    beat: Option<(i64, i64)>,
    /// How many tuples have been taken in.
    arrived: usize,
    /// No tuple before this is in any window to come.
    oldest: usize,
    /// The next instant, or number of tuples, at which a report may be due.
    due: i64,
    last_time: i64,
    reported: Range<usize>,
}

impl Arrivals {
    fn time(&self, tuple: usize) -> Option<i64> {
        self.times.get(tuple - self.dropped).copied()
    }

    /// Whether the engine acts after this tuple. `None` while that is not known.
    fn ends_tick(&self, tuple: usize, tick: Tick, flush: bool) -> Option<bool> {
        let at = tuple - self.dropped;
        match (tick, self.times.get(at + 1)) {
            (Tick::Tuple, _) => Some(true),
            (_, None) => self.has_ended.then_some(tick == Tick::Batch || flush),
            (Tick::Batch, _) if self.batches.is_empty() || self.batches[at] != self.batches[at + 1] => Some(true),
            (_, Some(&next)) => Some(next != self.times[at]),
        }
    }
}

impl Simulator {
    /// `first` is the time of the first tuple.
    pub fn new(semantics: Semantics, lengths: Lengths, first: i64) -> Self {
        let (origin, flags) = (semantics.origin(lengths, first), semantics.flags);
        let closings = if flags.window_close { (origin + lengths.size, lengths.slide) } else { (0, 1) };
        let mut simulator = Self {
            semantics,
            lengths,
            origin,
            beat: None,
            arrived: 0,
            oldest: 0,
            due: 0,
            last_time: first,
            reported: 0..0,
        };
        simulator.beat = meet(closings, (-simulator.lag(), if flags.periodic { lengths.period } else { 1 }));
        simulator.due = simulator.next_beat(if semantics.unit == Unit::Time { first } else { 1 });
        simulator
    }

    /// A window that is open on the right closes just after its last instant.
    fn lag(&self) -> i64 {
        let Semantics { unit, closed, flags, .. } = self.semantics;
        i64::from(unit == Unit::Time && closed == Closed::Left && flags.window_close)
    }

    fn next_beat(&self, from: i64) -> i64 {
        let from = if self.semantics.flags.window_close { from.max(self.origin + self.lengths.size) } else { from };
        match self.beat {
            Some((_, 1)) => from,
            Some((one, distance)) if from != NEVER => from.saturating_add((one - from).rem_euclid(distance)),
            _ => NEVER,
        }
    }

    /// The last position before the earliest window that is still open.
    fn scope(&self, position: i64) -> i64 {
        let Lengths { size, slide, .. } = self.lengths;
        // Most positions that are asked about are known to be closings, and dividing is slow.
        if self.semantics.flags.window_close && position == self.due {
            return position - size;
        }
        self.origin + (position - self.origin - size + slide - 1).div_euclid(slide).max(0) * slide
    }

    fn report(&mut self, time: i64, tuples: Range<usize>) -> Option<Report> {
        let (flags, tuples) = (self.semantics.flags, if tuples.is_empty() { 0..0 } else { tuples });
        if (flags.non_empty && tuples.is_empty()) || (flags.content_change && tuples == self.reported) {
            return None;
        }
        self.reported = tuples.clone();
        Some(Report { time, tuples })
    }

    /// The first tuple that is still needed.
    pub fn needs(&mut self, arrivals: &Arrivals) -> usize {
        match self.semantics.unit {
            Unit::Time => self.expire(arrivals, self.last_time),
            Unit::Tuple => self.oldest = self.arrived.saturating_sub((self.lengths.size + self.lengths.slide) as usize),
        }
        self.oldest
    }

    /// `None` if it takes more tuples.
    pub fn next(&mut self, arrivals: &Arrivals) -> Option<Report> {
        if self.semantics.unit == Unit::Time { self.next_by_time(arrivals) } else { self.next_by_tuples(arrivals) }
    }

    fn expire(&mut self, arrivals: &Arrivals, now: i64) {
        let passed = count_up_to(&arrivals.times[self.oldest - arrivals.dropped..], self.scope(now));
        self.oldest = self.arrived.min(self.oldest + passed);
    }

    fn next_by_time(&mut self, arrivals: &Arrivals) -> Option<Report> {
        let Semantics { tick, flags, flush, .. } = self.semantics;
        let waits_for_later = flags.window_close || tick == Tick::Time;
        loop {
            let upcoming = arrivals.time(self.arrived);
            let report = match upcoming {
                Some(time) if time <= self.due && waits_for_later => {
                    let rest = &arrivals.times[self.arrived - arrivals.dropped..];
                    let taken = count_up_to(rest, self.due);
                    (self.arrived, self.last_time) = (self.arrived + taken, rest[taken - 1]);
                    None
                }
                Some(time) if time <= self.due => {
                    let acts = arrivals.ends_tick(self.arrived, tick, flush)? && self.next_beat(time) == time;
                    (self.arrived, self.last_time, self.due) = (self.arrived + 1, time, self.next_beat(time + 1));
                    self.expire(arrivals, time);
                    if acts { self.report(time, self.oldest..self.arrived) } else { None }
                }
                None if !(arrivals.has_ended && flush)
                    || self.due == NEVER
                    || self.scope(self.due) >= self.last_time =>
                {
                    return None;
                }
                _ => {
                    let now = self.due;
                    self.expire(arrivals, now);
                    let report = self.report(now + self.lag(), self.oldest..self.arrived);
                    let (change, step) = (self.next_change(arrivals, now).min(upcoming.unwrap_or(NEVER)), self.beat?.1);
                    self.due = if change.saturating_sub(now) <= step {
                        now.saturating_add(step)
                    } else {
                        self.next_beat(change)
                    };
                    report
                }
            };
            if report.is_some() {
                return report;
            }
        }
    }

    /// The first instant after `now` at which the content could be reported, if nothing arrives.
    fn next_change(&self, arrivals: &Arrivals, now: i64) -> i64 {
        let (flags, Lengths { size, slide, .. }) = (self.semantics.flags, self.lengths);
        match arrivals.time(self.oldest).filter(|_| self.oldest < self.arrived) {
            None if flags.non_empty || flags.content_change => NEVER,
            Some(oldest) if flags.content_change => {
                self.origin + size + (oldest - self.origin - 1).div_euclid(slide) * slide + 1
            }
            _ => now + 1,
        }
    }

    /// An engine that acts on several tuples at once sees only the last window that they closed.
    fn next_by_tuples(&mut self, arrivals: &Arrivals) -> Option<Report> {
        let Semantics { tick, flags, flush, .. } = self.semantics;
        loop {
            let position = match arrivals.time(self.arrived) {
                Some(time) => {
                    let acts = arrivals.ends_tick(self.arrived, tick, flush)?;
                    (self.arrived, self.last_time) = (self.arrived + 1, time);
                    let count = self.arrived as i64;
                    if !acts || self.due > count {
                        continue;
                    }
                    let newest = count - (count - self.due) % self.beat?.1;
                    self.due = self.next_beat(count + 1);
                    if count - newest >= if flags.window_close { self.lengths.slide } else { 1 } {
                        continue;
                    }
                    newest
                }
                None if arrivals.has_ended
                    && flush
                    && flags.window_close
                    && self.due != NEVER
                    && self.scope(self.due) < self.arrived as i64 =>
                {
                    let next = self.next_beat(self.due + 1);
                    std::mem::replace(&mut self.due, next)
                }
                None => return None,
            };
            let tuples = self.scope(position).max(0) as usize..self.arrived.min(position as usize);
            if let Some(report) = self.report(self.last_time, tuples) {
                return Some(report);
            }
        }
    }
}

/// Of times that are in order. A few are compared at once, as a branch on each would often be guessed wrong.
fn count_up_to(times: &[i64], last: i64) -> usize {
    const FEW: usize = 8;
    let passed = times.as_chunks::<FEW>().0.iter().take_while(|few| few[FEW - 1] <= last).count() * FEW;
    let count = |few: &[i64]| few.iter().filter(|&&time| time <= last).count();
    passed + times[passed..].first_chunk::<FEW>().map_or_else(|| count(&times[passed..]), |few| count(few))
}

/// The numbers that two progressions have in common, each given by one member and the distance to the next.
fn meet((a, a_step): (i64, i64), (b, b_step): (i64, i64)) -> Option<(i64, i64)> {
    // Euclid's algorithm, which also finds the factor that makes their greatest common divisor of `a_step`.
    let (mut rests, mut factors) = ((i128::from(a_step), i128::from(b_step)), (1_i128, 0));
    while rests.1 != 0 {
        let quotient = rests.0 / rests.1;
        (rests, factors) = ((rests.1, rests.0 % rests.1), (factors.1, factors.0 - quotient * factors.1));
    }
    let (divisor, gap) = (rests.0, i128::from(b) - i128::from(a));
    let step = i128::from(a_step) / divisor * i128::from(b_step);
    let one = (i128::from(a) + gap / divisor * factors.0 % (i128::from(b_step) / divisor) * i128::from(a_step))
        .rem_euclid(step);
    (gap % divisor == 0).then_some((i64::try_from(one).ok()?, i64::try_from(step).ok()?))
}
