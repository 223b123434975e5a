//! Half-open ranges of keys.

use std::ops::{Bound, RangeBounds};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct KeyRange {
    pub start: Vec<u8>,
    /// `None` runs past every key.
    pub end: Option<Vec<u8>>,
}

impl KeyRange {
    pub fn all() -> Self {
        Self::default()
    }

    pub fn prefix(prefix: &[u8]) -> Self {
        let end = prefix.iter().rposition(|&byte| byte != 0xFF).map(|last| {
            let mut end = prefix[..=last].to_vec();
            end[last] += 1;
            end
        });
        Self {
            start: prefix.to_vec(),
            end,
        }
    }

    pub fn only(key: &[u8]) -> Self {
        Self {
            start: key.to_vec(),
            end: Some(successor(key)),
        }
    }

    /// Both keys are in it. `None` leaves that side open.
    pub fn between(first: Option<&[u8]>, last: Option<&[u8]>) -> Self {
        Self {
            start: first.unwrap_or_default().to_vec(),
            end: last.map(successor),
        }
    }

    pub fn from_bounds<K: AsRef<[u8]>>(bounds: &impl RangeBounds<K>) -> Self {
        let start = match bounds.start_bound() {
            Bound::Included(key) => key.as_ref().to_vec(),
            Bound::Excluded(key) => successor(key.as_ref()),
            Bound::Unbounded => Vec::new(),
        };
        let end = match bounds.end_bound() {
            Bound::Included(key) => Some(successor(key.as_ref())),
            Bound::Excluded(key) => Some(key.as_ref().to_vec()),
            Bound::Unbounded => None,
        };
        Self { start, end }
    }

    pub fn intersect(&self, other: &Self) -> Self {
        let end = self.end.iter().chain(&other.end).min().cloned();
        Self {
            start: self.start.clone().max(other.start.clone()),
            end,
        }
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let start = self.start.as_slice().max(&other.start);
        !self.ends_at_or_before(start) && !other.ends_at_or_before(start)
    }

    pub fn ends_at_or_before(&self, key: &[u8]) -> bool {
        self.end.as_deref().is_some_and(|end| end <= key)
    }
}

fn successor(key: &[u8]) -> Vec<u8> {
    [key, &[0]].concat()
}
