//! The events of a change log, and their net effect on one key.
//!
//! This is the DeltaLayer algorithm of Rinderle-Ma, Jurisch and Reichert: the first event of a key
//! determines whether its row existed before the log, and the last whether it exists afterwards.

use itertools::{Itertools, iproduct};

use super::layout::Producer;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u8)]
pub(super) enum EventKind {
    /// A [`Snapshot`](Self::Snapshot) row that precedes all changes, whatever its position.
    InitialLoad,
    /// A row that was read from the table, and not changed.
    Snapshot,
    Truncate,
    Delete,
    /// The row before an update. Without an [`After`](Self::After), the update changed its key.
    Before,
    After,
    Insert,
    /// An update that has no before-image.
    Update,
}

impl EventKind {
    /// Indexed by discriminant.
    pub const ALL: [Self; 8] = [
        Self::InitialLoad,
        Self::Snapshot,
        Self::Truncate,
        Self::Delete,
        Self::Before,
        Self::After,
        Self::Insert,
        Self::Update,
    ];

    /// Parses the operation names of SQL, Debezium, Delta Lake, AWS DMS, SQL Server and Flink.
    pub fn parse(operation: &[u8], producer: Producer) -> Option<Self> {
        Some(match operation.trim_ascii().to_ascii_lowercase().as_slice() {
            b"i" | b"insert" | b"c" | b"create" | b"+i" => Self::Insert,
            b"u" | b"update" | b"upsert" => Self::Update,
            b"d" | b"delete" | b"-d" => Self::Delete,
            b"update_preimage" | b"update_before" | b"-u" | b"uo" => Self::Before,
            b"update_postimage" | b"update_after" | b"+u" | b"un" => Self::After,
            b"r" | b"read" => Self::Snapshot,
            b"t" | b"truncate" => Self::Truncate,
            // Other producers assign other meanings to the same numbers.
            &[code @ b'1'..=b'5'] if producer == Producer::SqlServer => {
                [Self::Delete, Self::Insert, Self::Before, Self::After, Self::Update][usize::from(code - b'1')]
            }
            _ => return None,
        })
    }

    /// Whether the event has the values of a row that it removes.
    pub fn is_removal(self) -> bool {
        matches!(self, Self::Delete | Self::Before)
    }

    /// Whether `self` precedes `other` if both have the same key and position.
    fn precedes(self, other: Self, is_position_exact: bool) -> bool {
        match (self, other) {
            (Self::Snapshot, _) => other > Self::Snapshot,
            (Self::Before, Self::After) => true,
            (Self::Delete | Self::Before, Self::Insert | Self::After) => is_position_exact,
            _ => false,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Event {
    pub kind: EventKind,
    /// The hash of the row's values, or [`UNKNOWN_VALUES`].
    pub values_hash: u64,
    /// The index of the event in its bucket.
    pub index: u32,
}

/// The hash of a row whose values are not in the log.
pub(super) const UNKNOWN_VALUES: u64 = 0;

/// The state of a key before the log.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum PriorState {
    Absent,
    Present {
        values_hash: u64,
    },
    /// The source table had the row, but a consumer of the log may not.
    Snapshotted,
}

impl PriorState {
    /// Infers the state from the key's `first` event. If the log `has_before_images`, an after-image without one
    /// belongs to an update that introduced the key.
    pub fn from_first_event(first: Event, has_before_images: bool) -> Self {
        match first.kind {
            EventKind::InitialLoad | EventKind::Snapshot => Self::Snapshotted,
            EventKind::Insert | EventKind::Truncate => Self::Absent,
            EventKind::After if has_before_images => Self::Absent,
            EventKind::Update | EventKind::After => Self::Present { values_hash: UNKNOWN_VALUES },
            EventKind::Delete | EventKind::Before => Self::Present { values_hash: first.values_hash },
        }
    }

    /// Returns the operation that leads from this state to the state after the `last` event, if they differ.
    pub fn compute_net_operation(self, last: Event) -> Option<NetOperation> {
        match (self, last.kind.is_removal()) {
            _ if last.kind == EventKind::Truncate => Some(NetOperation::Truncate),
            (Self::Absent, true) => None,
            (_, true) => Some(NetOperation::Delete),
            (Self::Absent | Self::Snapshotted, false) => Some(NetOperation::Insert),
            (Self::Present { values_hash }, false) => (values_hash != last.values_hash).then_some(NetOperation::Update),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum NetOperation {
    Insert,
    Update,
    Delete,
    Truncate,
}

impl NetOperation {
    pub fn as_str(self) -> &'static str {
        ["insert", "update", "delete", "truncate"][self as usize]
    }
}

/// The order of events that have the same position determines the net change.
pub(super) struct AmbiguousOrder;

/// Returns the net operation and the last event, if they are the same for each possible order of tied events.
///
/// `first_events` have the key's lowest position and `last_events` its highest, which may be the same.
pub(super) fn resolve_ties(
    first_events: &[Event],
    last_events: &[Event],
    is_position_exact: bool,
    get_prior_state: impl Fn(Event) -> PriorState,
) -> Result<Option<(NetOperation, Event)>, AmbiguousOrder> {
    let list_candidates = |events: &[Event], excludes: &dyn Fn(EventKind, EventKind) -> bool| {
        let mut events = events.to_vec();
        events.sort_unstable_by_key(|event| (event.kind, event.values_hash, event.index));
        // An event that was delivered twice counts once.
        events.dedup_by_key(|event| (event.kind, event.values_hash));
        let kinds = events.iter().map(|event| event.kind).dedup().collect_vec();
        events.retain(|event| !kinds.iter().any(|&other| excludes(other, event.kind)));
        events
    };
    let firsts = list_candidates(first_events, &|other, kind| other.precedes(kind, is_position_exact));
    let lasts = list_candidates(last_events, &|other, kind| kind.precedes(other, is_position_exact));
    let is_possible = |(first, last): &(&Event, &Event)| first.index != last.index || firsts.len() == 1;
    let mut outcomes = iproduct!(&firsts, &lasts)
        .filter(is_possible)
        .map(|(&first, &last)| get_prior_state(first).compute_net_operation(last).map(|operation| (operation, last)));
    let get_effect =
        |outcome: Option<(NetOperation, Event)>| outcome.map(|(operation, last)| (operation, last.values_hash));
    let outcome = outcomes.next().ok_or(AmbiguousOrder)?;
    outcomes.all(|other| get_effect(other) == get_effect(outcome)).then_some(outcome).ok_or(AmbiguousOrder)
}
