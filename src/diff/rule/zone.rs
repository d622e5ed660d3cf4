//! Finds the time zone to or from which times were moved.

use chrono::{NaiveDateTime, TimeDelta, TimeZone};
use chrono_tz::{Africa, America, Asia, Atlantic, Australia, Europe, Pacific, Tz};

use crate::diff::sql;

const MAX_MINUTES: i64 = 14 * 60;
/// One for each usual way of keeping summer time. Others have the same clocks, or a fixed offset.
const ZONES: [Tz; 20] = [
    Europe::London,
    Europe::Berlin,
    Europe::Helsinki,
    Atlantic::Azores,
    America::St_Johns,
    America::Halifax,
    America::New_York,
    America::Chicago,
    America::Denver,
    America::Los_Angeles,
    America::Anchorage,
    America::Mexico_City,
    America::Sao_Paulo,
    America::Santiago,
    Africa::Cairo,
    Asia::Jerusalem,
    Asia::Tehran,
    Australia::Adelaide,
    Australia::Sydney,
    Pacific::Auckland,
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Shift {
    Minutes(i64),
    FromUtc(Tz),
    ToUtc(Tz),
}

impl Shift {
    pub const NONE: Self = Self::Minutes(0);

    /// The fixed offset first, and then the zones, of which few will fit.
    pub fn candidates(before: NaiveDateTime, after: NaiveDateTime) -> Vec<Self> {
        match (after - before).num_minutes() {
            minutes if minutes == 0 || minutes % 15 != 0 || minutes.abs() > MAX_MINUTES => vec![Self::NONE],
            minutes => [&[Self::Minutes(minutes)][..], &ZONES.map(Self::FromUtc), &ZONES.map(Self::ToUtc)].concat(),
        }
    }

    pub fn apply(self, moment: NaiveDateTime) -> Option<NaiveDateTime> {
        match self {
            Self::Minutes(minutes) => moment.checked_add_signed(TimeDelta::minutes(minutes)),
            Self::FromUtc(zone) => Some(zone.from_utc_datetime(&moment).naive_local()),
            // DataFusion also takes the later, of an hour that comes twice.
            Self::ToUtc(zone) => Some(zone.from_local_datetime(&moment).latest()?.naive_utc()),
        }
    }

    /// `AT TIME ZONE` gives a zone to a time that has none, and otherwise the time on that zone's clocks.
    pub fn to_sql(self, moment: String, has_zone: bool) -> String {
        let zones = match self {
            Self::NONE => return moment,
            Self::Minutes(minutes) if minutes % 60 == 0 => {
                return format!("{moment} + INTERVAL '{} hours'", minutes / 60);
            }
            Self::Minutes(minutes) => return format!("{moment} + INTERVAL '{minutes} minutes'"),
            Self::FromUtc(zone) => (!has_zone).then_some(Tz::UTC).into_iter().chain([zone]).collect::<Vec<_>>(),
            Self::ToUtc(zone) => has_zone.then_some(Tz::UTC).into_iter().chain([zone, Tz::UTC]).collect(),
        };
        zones.iter().fold(moment, |moment, zone| format!("{moment} AT TIME ZONE {}", sql::string(zone.name())))
    }
}
