//! Changes that scans show as if they were written, so that a plan can be checked first.

use super::block::Version;
use super::range::KeyRange;

#[derive(Default)]
pub struct Overlay {
    /// Each key, followed by its value. A plan can have a quarter of a million, so they share one allocation.
    bytes: Vec<u8>,
    /// In key order.
    changes: Vec<Change>,
}

struct Change {
    start: usize,
    key_len: u32,
    /// `None` if the key is deleted.
    value_len: Option<u32>,
}

impl Change {
    fn key<'a>(&self, bytes: &'a [u8]) -> &'a [u8] {
        &bytes[self.start..][..self.key_len as usize]
    }

    fn value<'a>(&self, bytes: &'a [u8]) -> Option<&'a [u8]> {
        Some(&bytes[self.start + self.key_len as usize..][..self.value_len? as usize])
    }
}

/// From keys with their new values, or `None` to delete them. Of two changes to a key, the later counts.
impl<'a> FromIterator<(&'a [u8], Option<&'a [u8]>)> for Overlay {
    fn from_iter<I: IntoIterator<Item = (&'a [u8], Option<&'a [u8]>)>>(given: I) -> Self {
        let (mut bytes, mut changes) = (Vec::new(), Vec::new());
        for (key, value) in given {
            changes.push(Change {
                start: bytes.len(),
                key_len: key.len() as u32,
                value_len: value.map(|value| value.len() as u32),
            });
            bytes.extend_from_slice(key);
            bytes.extend_from_slice(value.unwrap_or_default());
        }
        changes
            .sort_unstable_by_key(|change| (change.key(&bytes), std::cmp::Reverse(change.start)));
        changes.dedup_by_key(|change| change.key(&bytes));
        Self { bytes, changes }
    }
}

impl Overlay {
    /// These changes, and `later` ones on top of them.
    pub fn followed_by(&self, later: Self) -> Self {
        if self.changes.is_empty() {
            return later;
        }
        self.iter().chain(later.iter()).collect()
    }

    fn iter(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        let changes = self.changes.iter();
        changes.map(|change| (change.key(&self.bytes), change.value(&self.bytes)))
    }

    /// `None` if no change lies in the range.
    pub(super) fn cursor(&self, range: &KeyRange) -> Option<OverlayCursor<'_>> {
        let Self { bytes, changes } = self;
        let before = changes.partition_point(|change| change.key(bytes) < range.start.as_slice());
        let from_start = &changes[before..];
        let count =
            from_start.partition_point(|change| !range.ends_at_or_before(change.key(bytes)));
        let changes = &from_start[..count];
        Some(OverlayCursor {
            bytes,
            current: changes.first()?,
            rest: changes.iter(),
        })
    }
}

pub(super) struct OverlayCursor<'a> {
    bytes: &'a [u8],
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
        let value = self.current.value(self.bytes);
        let version = Version::drafted(value.is_none());
        let key = self.current.key(self.bytes);
        (key, value.unwrap_or_default(), version)
    }
}
