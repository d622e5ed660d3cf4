//! The parameters that tell stream engines apart.

use std::fmt::{self, Display, Formatter};
use std::str::FromStr;

use datafusion::common::{DataFusionError, Result, plan_datafusion_err};
use itertools::{Itertools, iproduct};

use crate::choices::{choices, one_of};

choices! {
    /// What size and slide count.
    Unit "unit" {
        /// Application time.
        Time "time",
        /// Tuples.
        Tuple "tuple",
    }
}

choices! {
    /// What makes an engine act. It also acts at instants at which nothing arrives.
    Tick "tick" {
        /// Each advance of time.
        Time "time",
        /// Each tuple.
        Tuple "tuple",
        /// Each batch.
        Batch "batch",
    }
}

choices! {
    /// Which end of a time window belongs to it.
    Closed "closed" {
        /// `(start, end]`, as in the model.
        Right "right",
        /// `[start, end)`.
        Left "left",
    }
}

choices! {
    /// The engines of the SECRET papers.
    Preset "engine" {
        /// Stanford's STREAM.
        Stream "stream",
        /// Coral8.
        Coral8 "coral8",
        /// StreamBase.
        StreamBase "streambase",
        /// Oracle CEP.
        Oracle "oracle",
    }
}

/// Where the first window starts, given the first tuple's time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Start {
    /// It ends at that time.
    Stream,
    /// One before a multiple of the slide.
    Coral8,
    /// It ends at a multiple of the slide.
    Oracle,
    /// Every multiple of the slide starts a window.
    Epoch,
    /// Likewise, from the last that starts by that time.
    Truncated,
    /// At that time.
    First,
    /// At this time, or after so many tuples.
    At(i64),
}

impl Start {
    const FORMULAS: [Self; 6] = [Self::Stream, Self::Coral8, Self::Oracle, Self::Epoch, Self::Truncated, Self::First];
}

impl Display for Start {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        if let Self::At(time) = self { time.fmt(f) } else { f.write_str(&format!("{self:?}").to_lowercase()) }
    }
}

impl FromStr for Start {
    type Err = DataFusionError;

    fn from_str(text: &str) -> Result<Self> {
        match text.parse::<Preset>() {
            Ok(preset) => Ok(preset.semantics().start),
            _ => text
                .trim()
                .parse()
                .map(Self::At)
                .or_else(|_| one_of("start, if it is no number,", &Self::FORMULAS, text)),
        }
    }
}

/// The conditions for a report, of which all that are set must hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Flags {
    /// The tuples differ from those of the last report.
    pub content_change: bool,
    /// The window has reached its size.
    pub window_close: bool,
    /// It holds a tuple.
    pub non_empty: bool,
    /// The time is a multiple of the period.
    pub periodic: bool,
}

impl Flags {
    const NAMES: [[&str; 2]; 4] =
        [["cc", "content_change"], ["wc", "window_close"], ["ne", "non_empty"], ["pr", "periodic"]];

    fn of_bits(bits: usize) -> Self {
        let [content_change, window_close, non_empty, periodic] = [1, 2, 4, 8].map(|bit| bits & bit != 0);
        Self { content_change, window_close, non_empty, periodic }
    }
}

impl Display for Flags {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let set = [self.content_change, self.window_close, self.non_empty, self.periodic];
        let names = Self::NAMES.iter().zip(set).filter(|(_, is_set)| *is_set).map(|([short, _], _)| short).join("+");
        f.write_str(if names.is_empty() { "none" } else { &names })
    }
}

impl FromStr for Flags {
    type Err = DataFusionError;

    fn from_str(text: &str) -> Result<Self> {
        let words = text.split(['+', ',', ' ']).map(|word| word.to_lowercase().replace('-', "_"));
        let bit = |word: String| {
            Self::NAMES.iter().position(|names| names.contains(&word.as_str())).map(|number| 1 << number)
        };
        let bits = words
            .filter(|word| !["", "none"].contains(&word.as_str()))
            .try_fold(0, |bits, word| Some(bits | bit(word)?));
        bits.map(Self::of_bits)
            .ok_or_else(|| plan_datafusion_err!("report must be some of cc, wc, ne and pr, or none, but is '{text}'"))
    }
}

/// An engine's behaviour, but for the lengths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Semantics {
    pub unit: Unit,
    pub tick: Tick,
    pub flags: Flags,
    pub start: Start,
    pub closed: Closed,
    /// Whether the open windows run to their end when the input does.
    pub flush: bool,
}

/// In steps of the clock, or in tuples.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Lengths {
    pub size: i64,
    pub slide: i64,
    pub period: i64,
}

impl Preset {
    pub(super) fn semantics(self) -> Semantics {
        let (tick, flags, start) = match self {
            Self::Stream => (Tick::Time, 0b111, Start::Stream),
            Self::Coral8 => (Tick::Batch, 0b101, Start::Coral8),
            Self::StreamBase => (Tick::Tuple, 0b110, Start::Coral8),
            Self::Oracle => (Tick::Time, 0b011, Start::Oracle),
        };
        Semantics { unit: Unit::Time, tick, flags: Flags::of_bits(flags), start, closed: Closed::Right, flush: false }
    }
}

impl Semantics {
    /// What most of today's engines do.
    const USUAL: Self = Self {
        unit: Unit::Time,
        tick: Tick::Time,
        flags: Flags { content_change: false, window_close: true, non_empty: true, periodic: false },
        start: Start::Epoch,
        closed: Closed::Left,
        flush: true,
    };

    /// Among tuples there are only three starts, and no ends to close.
    pub fn all() -> Vec<Self> {
        let sets = iproduct!(Unit::ALL, [false, true], Closed::ALL, Start::FORMULAS, 0..16, Tick::ALL);
        let sets = sets.map(|(&unit, flush, &closed, start, bits, &tick)| Self {
            unit,
            tick,
            flags: Flags::of_bits(bits),
            start,
            closed,
            flush,
        });
        let is_plain = |set: &Self| {
            set.closed == Closed::Right && matches!(set.start, Start::Stream | Start::Coral8 | Start::Oracle)
        };
        sets.filter(|set| set.unit == Unit::Time || is_plain(set)).collect()
    }

    /// Whether it is among the 96 sets of the paper.
    pub fn is_in_paper(&self) -> bool {
        (self.unit, self.closed, self.flush) == (Unit::Time, Closed::Right, false)
            && matches!(self.start, Start::Stream | Start::Coral8)
    }

    /// In how many ways it is unlike most of today's engines.
    pub fn oddity(&self) -> usize {
        let (flags, usual) = (self.flags, Self::USUAL);
        let is_aligned = matches!(self.start, Start::Epoch | Start::Truncated);
        [self.tick != usual.tick, !is_aligned, self.closed != usual.closed, flags.content_change, flags.periodic]
            .into_iter()
            .chain([!flags.window_close, !flags.non_empty])
            .map(usize::from)
            .sum()
    }

    pub fn preset(&self) -> Option<Preset> {
        Preset::ALL.iter().copied().find(|preset| Self { unit: self.unit, ..preset.semantics() } == *self)
    }

    /// The last instant, or the number of tuples, before the first window.
    pub fn origin(&self, Lengths { size, slide, .. }: Lengths, first: i64) -> i64 {
        let (floor, ceiling) =
            (|time: i64| time.div_euclid(slide) * slide, |time: i64| -(-time).div_euclid(slide) * slide);
        let shift = i64::from(self.closed == Closed::Left);
        match (self.unit, self.start) {
            (Unit::Tuple, Start::At(start)) => start,
            (Unit::Tuple, Start::Stream | Start::Oracle) => slide - size,
            (Unit::Tuple, _) => 0,
            (_, Start::At(start)) => start - shift,
            (_, Start::Stream) => first - size - shift,
            (_, Start::Coral8) => ceiling(first - size) - 1 - shift,
            (_, Start::Oracle) => ceiling(first) - size - shift,
            (_, Start::Epoch) => floor(first - size - 1) - shift,
            (_, Start::Truncated) => floor(first - 1 + shift) - shift,
            (_, Start::First) => first - shift,
        }
    }
}

/// An engine's parameters. Those that are not given are the preset's, or else those of most engines today: time
/// windows `[start, end)` on the epoch, each reported when it closes unless it is empty.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// A preset.
    pub engine: Option<Preset>,
    /// What size and slide count.
    pub unit: Option<Unit>,
    /// What makes it act.
    pub tick: Option<Tick>,
    /// When it reports.
    pub report: Option<Flags>,
    /// A [`Start`] as text, or a timestamp.
    pub start: Option<String>,
    /// Which end of a time window belongs to it.
    pub closed: Option<Closed>,
    /// Whether the open windows run to their end when the input does.
    pub flush: Option<bool>,
}

impl Settings {
    /// `start` is the [`Self::start`], read.
    pub(super) fn semantics(&self, start: Option<Start>) -> Semantics {
        let base = self.engine.map_or(Semantics::USUAL, Preset::semantics);
        Semantics {
            unit: self.unit.unwrap_or(base.unit),
            tick: self.tick.unwrap_or(base.tick),
            flags: self.report.unwrap_or(base.flags),
            start: start.unwrap_or(base.start),
            closed: self.closed.unwrap_or(base.closed),
            flush: self.flush.unwrap_or(base.flush),
        }
    }
}
