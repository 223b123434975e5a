//! The snapshots at which a row is visible. Comparing lifetimes checks all history in one pass.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::ids::SnapshotId;

/// How many gaps of one row are told apart. The rest come as one, to bound the cost.
const EXACT_GAPS: usize = 8;

/// From `begin` up to, and not including, `end`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Lifetime {
    pub begin: SnapshotId,
    /// [`SnapshotId::NEVER`] for a row that has not ended.
    pub end: SnapshotId,
}

impl Lifetime {
    pub const ALWAYS: Self = Self::since(SnapshotId::FIRST);

    pub const fn between(begin: SnapshotId, end: SnapshotId) -> Self {
        Self { begin, end }
    }

    /// From the two columns of a stored row.
    pub fn stored(begin: u64, end: Option<u64>) -> Self {
        Self::between(SnapshotId(begin), end.map_or(SnapshotId::NEVER, SnapshotId))
    }

    pub const fn since(begin: SnapshotId) -> Self {
        Self::between(begin, SnapshotId::NEVER)
    }

    pub fn only(snapshot: SnapshotId) -> Self {
        Self::between(snapshot, snapshot.next())
    }

    pub fn is_open(self) -> bool {
        self.end == SnapshotId::NEVER
    }

    /// `None` while it is open.
    pub fn ended_at(self) -> Option<SnapshotId> {
        if self.is_open() { None } else { Some(self.end) }
    }

    pub fn is_empty(self) -> bool {
        self.begin >= self.end
    }

    pub fn contains(self, snapshot: SnapshotId) -> bool {
        self.begin <= snapshot && (snapshot < self.end || self.is_open())
    }

    /// From the earlier begin to the later end.
    pub fn hull(self, other: Self) -> Self {
        Self::between(self.begin.min(other.begin), self.end.max(other.end))
    }

    #[inline]
    pub fn intersect(self, other: Self) -> Option<Self> {
        let shared = Self::between(self.begin.max(other.begin), self.end.min(other.end));
        if shared.is_empty() {
            None
        } else {
            Some(shared)
        }
    }
}

impl fmt::Display for Lifetime {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let first = self.begin;
        let last = self.end.previous();
        if self.is_open() {
            write!(out, "from snapshot {first} on")
        } else if first == last {
            write!(out, "at snapshot {first}")
        } else {
            write!(out, "at snapshots {first} to {last}")
        }
    }
}

/// A set of snapshots, as sorted spans that do not touch.
#[derive(Debug, Clone, Default)]
pub struct Coverage(Vec<Lifetime>);

impl FromIterator<Lifetime> for Coverage {
    fn from_iter<I: IntoIterator<Item = Lifetime>>(lifetimes: I) -> Self {
        let mut spans: Vec<_> = lifetimes
            .into_iter()
            .filter(|lifetime| !lifetime.is_empty())
            .collect();
        spans.sort_unstable();
        spans.dedup_by(|next, kept| {
            let touches = next.begin <= kept.end;
            if touches {
                kept.end = kept.end.max(next.end);
            }
            touches
        });
        spans.shrink_to_fit();
        Self(spans)
    }
}

impl Coverage {
    pub const EMPTY: Self = Self(Vec::new());

    pub fn contains(&self, snapshot: SnapshotId) -> bool {
        self.first_gap(Lifetime::only(snapshot)).is_none()
    }

    pub fn covers(&self, lifetime: Lifetime) -> bool {
        self.first_gap(lifetime).is_none()
    }

    pub fn overlaps(&self, lifetime: Lifetime) -> bool {
        self.clip(lifetime).is_some()
    }

    /// From the first to the last snapshot of `lifetime` that is in this set.
    #[inline]
    pub fn clip(&self, lifetime: Lifetime) -> Option<Lifetime> {
        if let [only] = self.0[..] {
            return only.intersect(lifetime);
        }
        let first = self
            .spans_after(lifetime.begin)
            .first()?
            .intersect(lifetime)?;
        let last = self
            .spans_before(lifetime.end)
            .last()?
            .intersect(lifetime)?;
        Some(first.hull(last))
    }

    /// The spans that reach past `snapshot`.
    fn spans_after(&self, snapshot: SnapshotId) -> &[Lifetime] {
        &self.0[self.0.partition_point(|span| span.end <= snapshot)..]
    }

    /// The spans that begin before `snapshot`.
    fn spans_before(&self, snapshot: SnapshotId) -> &[Lifetime] {
        &self.0[..self.0.partition_point(|span| span.begin < snapshot)]
    }

    fn first_gap(&self, wanted: Lifetime) -> Option<Lifetime> {
        let mut later = self.spans_after(wanted.begin).iter().peekable();
        let covering = later.next_if(|span| span.begin <= wanted.begin);
        let begin = covering.map_or(wanted.begin, |span| span.end);
        let end = later.next().map_or(SnapshotId::NEVER, |span| span.begin);
        Lifetime::between(begin, end).intersect(wanted)
    }

    /// The spans of `wanted` that are not covered.
    pub fn gaps(&self, wanted: Lifetime) -> Vec<Lifetime> {
        let mut gaps = Vec::new();
        let mut rest = wanted;
        while let Some(gap) = self.first_gap(rest) {
            if gaps.len() == EXACT_GAPS {
                gaps.push(Lifetime::between(gap.begin, self.end_of_last_gap(wanted)));
                break;
            }
            gaps.push(gap);
            rest.begin = gap.end;
        }
        gaps
    }

    fn end_of_last_gap(&self, wanted: Lifetime) -> SnapshotId {
        match self.spans_before(wanted.end).last() {
            Some(last) if last.end >= wanted.end => last.begin,
            _ => wanted.end,
        }
    }

    pub fn spans(&self) -> impl DoubleEndedIterator<Item = Lifetime> {
        self.0.iter().copied()
    }

    /// The last end of a span at or before `snapshot`.
    pub fn last_end_by(&self, snapshot: SnapshotId) -> Option<SnapshotId> {
        let ended = &self.0[..self.0.partition_point(|span| span.end <= snapshot)];
        ended.last().map(|span| span.end)
    }

    pub fn begin(&self) -> Option<SnapshotId> {
        self.0.first().map(|span| span.begin)
    }

    pub fn end(&self) -> Option<SnapshotId> {
        self.0.last().map(|span| span.end)
    }
}
