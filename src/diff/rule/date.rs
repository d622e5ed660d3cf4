//! Finds a new way of storing the same dates: another spelling, a count of seconds, or a time zone.

use std::sync::LazyLock;

use chrono::format::{Parsed, StrftimeItems};
use chrono::{DateTime, NaiveDateTime, NaiveTime};
use datafusion::arrow::datatypes::DataType;
use itertools::{Itertools, iproduct};

use super::zone::Shift;
use super::{Example, best_fitting};
use crate::diff::sql::{self, Operand};
use crate::planner::Cell;

const DATES: [&str; 21] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%Y%m%d",
    "%d.%m.%Y",
    "%-d.%-m.%Y",
    "%d/%m/%Y",
    "%-d/%-m/%Y",
    "%m/%d/%Y",
    "%-m/%-d/%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d.%m.%y",
    "%d/%m/%y",
    "%m/%d/%y",
    "%d-%b-%Y",
    "%d %b %Y",
    "%-d %B %Y",
    "%b %-d, %Y",
    "%b %d, %Y",
    "%B %-d, %Y",
];
const TIMES: [&str; 6] = ["", " %H:%M:%S", " %H:%M", "T%H:%M:%S%.f+00:00", "%H%M%S", " %I:%M:%S %p"];
const YEAR: &str = "%Y";
const MONTH: &str = "%Y-%m";
const PROBES: usize = 3;

static PATTERNS: LazyLock<Vec<String>> = LazyLock::new(|| {
    iproduct!(DATES, TIMES).map(|(date, time)| [date, time].concat()).chain([YEAR, MONTH].map(Into::into)).collect()
});

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::diff) struct Redating {
    from: Form,
    to: Form,
    shift: Shift,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Form {
    Instant,
    Day,
    /// In the notation of `strftime`.
    Pattern(&'static str),
    /// Counted from 1970, in units of so many microseconds.
    Epoch(i64),
}

impl Redating {
    pub(super) fn propose(examples: &[Example]) -> Option<Self> {
        let changed =
            examples.iter().filter(|(old, new)| old.hash != new.hash && old.number().and(new.number()).is_none());
        let mut candidates = Vec::new();
        for (old, new) in changed.take(PROBES) {
            let olds = Form::all_of(old);
            let news = if olds.is_empty() { Vec::new() } else { Form::all_of(new) };
            for (&(from, before), (to, after)) in iproduct!(&olds, news).filter(|((from, _), _)| *from != Form::Day) {
                let shifts = if to == Form::Instant { Shift::candidates(before, after) } else { vec![Shift::NONE] };
                let own = shifts.into_iter().map(|shift| Self { from, to, shift });
                candidates.extend(own.filter(|own| own.converts(old, new) && !candidates.contains(own)).collect_vec());
            }
        }
        candidates
            .sort_by_key(|candidate| (candidate.shift != Shift::NONE, !matches!(candidate.shift, Shift::Minutes(_))));
        best_fitting(candidates, examples, Self::converts)
    }

    /// The patterns of the old text and of the new, where they are text.
    pub fn patterns(&self) -> [Option<&'static str>; 2] {
        [self.from, self.to].map(|form| if let Form::Pattern(pattern) = form { Some(pattern) } else { None })
    }

    pub(super) fn converts(&self, old: &Cell, new: &Cell) -> bool {
        let shifted = self.from.read(old).and_then(|moment| self.shift.apply(moment));
        shifted.is_some_and(|moment| match self.to {
            Form::Instant => new.instant() == Some(moment),
            Form::Day => new.instant() == Some(moment.date().and_time(NaiveTime::MIN)),
            Form::Pattern(pattern) => new.spelled().is_some_and(|text| text == moment.format(pattern).to_string()),
            Form::Epoch(unit) => new.number() == Some(moment.and_utc().timestamp_micros().div_euclid(unit) as f64),
        })
    }

    pub(super) fn to_sql(self, operand: &Operand) -> String {
        let moment = match self.from {
            Form::Instant | Form::Day => operand.as_instant(),
            Form::Pattern(YEAR) => format!("make_date({}, 1, 1)", operand.sql),
            Form::Pattern(MONTH) => format!("to_date({} || '-01')", operand.sql),
            Form::Pattern(pattern) => {
                let function = if DATES.contains(&pattern) { "to_date" } else { "to_timestamp" };
                format!("{function}({}, {})", operand.as_text(), sql::string(pattern))
            }
            Form::Epoch(1_000_000) => format!("to_timestamp_seconds({})", operand.as_number()),
            Form::Epoch(1000) => format!("to_timestamp_millis({})", operand.as_number()),
            Form::Epoch(_) => format!("to_timestamp_micros({})", operand.as_number()),
        };
        let moment = self.shift.to_sql(moment, matches!(operand.data_type, DataType::Timestamp(_, Some(_))));
        match self.to {
            Form::Instant => moment,
            Form::Day => format!("CAST({moment} AS DATE)"),
            Form::Pattern(pattern) => format!("to_char({moment}, {})", sql::string(pattern)),
            Form::Epoch(1_000_000) => format!("to_unixtime({moment})"),
            Form::Epoch(unit) => format!("round(date_part('epoch', {moment}) * {})", 1_000_000 / unit),
        }
    }
}

impl Form {
    /// Each way in which the value can be read as a date.
    fn all_of(cell: &Cell) -> Vec<(Self, NaiveDateTime)> {
        let could_be_date = |text: &str| (4..40).contains(&text.len()) && text.contains(|c: char| c.is_ascii_digit());
        let forms = match (cell.instant(), cell.number()) {
            (Some(_), _) => vec![Self::Instant, Self::Day],
            (_, Some(_)) => {
                [[YEAR, "%Y%m%d", "%Y%m%d%H%M%S"].map(Self::Pattern), [1_000_000, 1000, 1].map(Self::Epoch)].concat()
            }
            _ if cell.text().is_some_and(could_be_date) => {
                PATTERNS.iter().map(|pattern| Self::Pattern(pattern)).collect()
            }
            _ => Vec::new(),
        };
        forms.into_iter().filter_map(|form| Some((form, form.read(cell)?))).collect_vec()
    }

    fn read(self, cell: &Cell) -> Option<NaiveDateTime> {
        match self {
            Self::Instant | Self::Day => cell.instant(),
            Self::Epoch(unit) => {
                Some(DateTime::from_timestamp_micros((cell.number()? as i64).checked_mul(unit)?)?.naive_utc())
            }
            Self::Pattern(pattern) => {
                let mut parsed = Parsed::new();
                chrono::format::parse(&mut parsed, &cell.spelled()?, StrftimeItems::new(pattern)).ok()?;
                // These fail, and change nothing, where the text gave another month or day.
                let _ = (parsed.set_month(1), parsed.set_day(1));
                Some(parsed.to_naive_date().ok()?.and_time(parsed.to_naive_time().unwrap_or(NaiveTime::MIN)))
            }
        }
    }
}
