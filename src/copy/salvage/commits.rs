//! Places lost writes among the commits that a salvaged catalog still has.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use crate::catalog::Catalog;
use crate::catalog::entities::{SNAPSHOT, Snapshot, TABLE};
use crate::catalog::system::NEXT_SNAPSHOT_ID;
use crate::error::Result;

/// Commits of which nothing is left, by the snapshots on both sides.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Vanished {
    pub previous: u64,
    /// `None` if they were the last.
    pub next: Option<u64>,
}

/// The snapshot rows that are left.
pub struct Commits {
    /// The sequence number and the id of each, in that order.
    rows: Vec<(u64, u64)>,
    /// The writes that moved the snapshot counter. A commit does, and an import, which writes row by row, does not.
    counted: BTreeSet<u64>,
}

impl Commits {
    pub fn read(catalog: &Catalog) -> Result<Self> {
        let (mut rows, mut counted) = (Vec::new(), BTreeSet::new());
        let mut scan = catalog.database.scan(SNAPSHOT.range())?;
        while let Some(row) = scan.next_row()? {
            rows.extend(SNAPSHOT.ids(row.key).map(|[id]| (row.seq, id)));
        }
        rows.sort_unstable();
        let mut scan = catalog.database.scan_versions(NEXT_SNAPSHOT_ID.range())?;
        while let Some(row) = scan.next_row()? {
            counted.insert(row.seq);
        }
        Ok(Self { rows, counted })
    }

    /// The snapshots that these writes may have made. `None` if the commits on both sides follow each other.
    pub fn within(&self, seqs: &RangeInclusive<u64>) -> Option<String> {
        let earlier = &self.rows[..self.rows.partition_point(|(seq, _)| seq < seqs.start())];
        let later = &self.rows[self.rows.partition_point(|(seq, _)| seq <= seqs.end())..];
        let first = earlier.last().map_or(1, |(_, id)| id.saturating_add(1));
        let Some((next_seq, next)) = later.first() else {
            return Some(match earlier.last() {
                Some((_, id)) => format!("the time after snapshot {id}"),
                None => "the lake's whole history".to_owned(),
            });
        };
        let neighbour = earlier.last().map_or(next_seq, |(seq, _)| seq);
        if *next == first && self.counted.contains(neighbour) {
            return None;
        }
        Some(match next.saturating_sub(first) {
            0 => format!("the time before snapshot {next}"),
            1 => format!("snapshot {first}"),
            _ => format!("snapshots {first} to {}", next - 1),
        })
    }

    /// `None` unless a snapshot before these writes is left, and none among them.
    pub fn vanished_in(&self, seqs: &RangeInclusive<u64>) -> Option<Vanished> {
        let (earlier, later) = self
            .rows
            .split_at(self.rows.partition_point(|(seq, _)| seq < seqs.start()));
        if later.first().is_some_and(|(seq, _)| seqs.contains(seq)) {
            return None;
        }
        Some(Vanished {
            previous: earlier.last()?.1,
            next: later.first().map(|(_, id)| *id),
        })
    }

    /// By table, the commit that created it, where that is certain. A lost row may hide an older version.
    pub fn creations(&self, catalog: &Catalog) -> Result<BTreeMap<u64, u64>> {
        let mut first_versions = BTreeMap::<u64, u64>::new();
        let mut scan = catalog.database.scan(TABLE.range())?;
        while let Some(row) = scan.next_row()? {
            if let Some([_, table_id, begin]) = TABLE.ids(row.key) {
                let first = first_versions.entry(table_id).or_insert(begin);
                *first = begin.min(*first);
            }
        }
        let seq_of: BTreeMap<_, _> = self.rows.iter().map(|&(seq, id)| (id, seq)).collect();
        let mut created = BTreeMap::new();
        for (table_id, begin) in first_versions {
            // An id that was still free one snapshot earlier proves that this version is the first.
            let before = catalog.readable::<Snapshot>(&SNAPSHOT.key(&[begin.saturating_sub(1)]))?;
            let was_free = before
                .and_then(|row| row.next_catalog_id)
                .is_some_and(|next| next <= table_id);
            if let Some(&seq) = seq_of
                .get(&begin)
                .filter(|seq| was_free && self.counted.contains(seq))
            {
                created.insert(table_id, seq);
            }
        }
        Ok(created)
    }
}
