//! Tells JSON objects whose keys are data, such as addresses or names, from those whose keys are field names.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::shape::{Members, Shape};
use crate::sensitive::{is_identifier, is_proper_name};

/// With fewer distinct keys, sparse use is no evidence.
const MIN_SPARSE_KEYS: usize = 4;
/// So many keys of one type, of which an object has few, may be data whatever they look like.
const MIN_UNPRINTABLE_KEYS: usize = 8;

/// How many of its keys an object has, summed over a column.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(in crate::lake) struct KeyUsage {
    /// The objects that are not empty.
    object_count: u64,
    member_count: u64,
}

impl KeyUsage {
    pub fn observe(&mut self, member_count: usize) {
        self.merge(Self { object_count: u64::from(member_count > 0), member_count: member_count as u64 });
    }

    pub fn merge(&mut self, other: Self) {
        self.object_count += other.object_count;
        self.member_count += other.member_count;
    }

    /// Whether the objects are maps: most keys have the form of values, or are names that few objects share.
    pub fn is_map(self, members: &Members) -> bool {
        let is_majority = |test: fn(&str) -> bool| 2 * members.keys().filter(|key| test(key)).count() > members.len();
        let is_each_key_unique =
            self.member_count == members.len() as u64 && self.object_count >= 2 * MIN_SPARSE_KEYS as u64;
        is_majority(is_identifier)
            || (self.is_sparse(members, MIN_SPARSE_KEYS, 2) && (is_majority(is_proper_name) || is_each_key_unique))
    }

    /// Whether the keys may be data, such as user names, although they may also be optional fields.
    pub fn may_be_map(self, members: &Members) -> bool {
        self.is_sparse(members, MIN_UNPRINTABLE_KEYS, 4)
    }

    /// Whether there are `min_key_count` keys with values of one shape, and the mean object has one in `ratio` at most.
    fn is_sparse(self, members: &Members, min_key_count: usize, ratio: u64) -> bool {
        let shapes = members.values().filter(|shape| !matches!(shape, Shape::Null));
        members.len() >= min_key_count
            && ratio * self.member_count <= self.object_count * members.len() as u64
            && shapes.tuple_windows().all(|(a, b)| a.resembles(b))
    }
}
