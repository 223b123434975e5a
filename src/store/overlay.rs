//! Changes that scans show as if they were written, so that a plan can be checked first.

use std::collections::BTreeMap;

use super::block::Version;
use super::range::KeyRange;

/// A key, and its new value or `None` if it is deleted.
type Change = (Vec<u8>, Option<Vec<u8>>);

/// In key order.
#[derive(Default)]
pub struct Overlay(Vec<Change>);

/// Each key must come once.
impl FromIterator<Change> for Overlay {
    fn from_iter<I: IntoIterator<Item = Change>>(changes: I) -> Self {
        let mut changes = Vec::from_iter(changes);
        changes.sort_unstable();
        Self(changes)
    }
}

impl Overlay {
    /// These changes, and `later` ones on top of them.
    pub fn followed_by(&self, later: Self) -> Self {
        if self.0.is_empty() {
            return later;
        }
        let mut changes: BTreeMap<_, _> = self.0.iter().cloned().collect();
        changes.extend(later.0);
        Self(changes.into_iter().collect())
    }

    /// `None` if no change lies in the range.
    pub(super) fn cursor(&self, range: &KeyRange) -> Option<OverlayCursor<'_>> {
        let from_start = &self.0[self.0.partition_point(|(key, _)| *key < range.start)..];
        let count = from_start.partition_point(|(key, _)| !range.ends_at_or_before(key));
        let changes = &from_start[..count];
        Some(OverlayCursor {
            current: changes.first()?,
            rest: changes.iter(),
        })
    }
}

pub(super) struct OverlayCursor<'a> {
    current: &'a Change,
    rest: std::slice::Iter<'a, Change>,
}

impl OverlayCursor<'_> {
    /// The first call moves to the first change. False once there is no more.
    pub fn advance(&mut self) -> bool {
        let Some(next) = self.rest.next() else {
            return false;
        };
        self.current = next;
        true
    }

    pub fn current(&self) -> (&[u8], &[u8], Version) {
        let (key, value) = self.current;
        let version = Version::drafted(value.is_none());
        (key, value.as_deref().unwrap_or_default(), version)
    }
}
