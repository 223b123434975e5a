//! The definitions that are too many to hold: each table's columns, their statistics and its changes.

use std::cmp::Ordering;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use super::paged::{Keyed, Paged};
use crate::lake::sorted::with_key;
use crate::lake::{Column, ColumnStats, CommitLog, SnapshotId, TableChange, TableId, Verb};
use crate::store::spill::{Memory, Record, RunWriter};

/// What the allocator adds to a short text.
const TEXT_OVERHEAD: usize = 24;

/// A source pushes these in any order.
pub struct RowsByTable {
    pub columns: RunWriter<Column>,
    pub column_stats: RunWriter<ColumnStats>,
    pub changes: RunWriter<TableChange>,
}

impl RowsByTable {
    pub fn new(memory: &Memory) -> Self {
        let room = memory.share(32);
        Self {
            columns: RunWriter::new(memory, room),
            column_stats: RunWriter::new(memory, room),
            changes: RunWriter::new(memory, room),
        }
    }

    /// Sorts them on the thread that read them.
    pub fn settle(&mut self) {
        self.columns.settle();
        self.column_stats.settle();
        self.changes.settle();
    }

    pub fn absorb(&mut self, later: Self) {
        self.columns.absorb(later.columns);
        self.column_stats.absorb(later.column_stats);
        self.changes.absorb(later.changes);
    }
}

impl Record for Column {
    #[inline]
    fn order(&self, other: &Self) -> Ordering {
        let key = |row: &Self| (row.table_id, row.id, row.lifetime.begin);
        key(self).cmp(&key(other))
    }

    fn heap_bytes(&self) -> usize {
        let default = self.initial_default.as_deref().unwrap_or_default();
        self.name.len() + self.data_type.len() + default.len() + 2 * TEXT_OVERHEAD
    }
}

impl Record for ColumnStats {
    #[inline]
    fn order(&self, other: &Self) -> Ordering {
        (self.table_id, self.column_id).cmp(&(other.table_id, other.column_id))
    }

    fn heap_bytes(&self) -> usize {
        let bounds = [&self.min, &self.max].into_iter().flatten();
        bounds.map(|text| text.len() + TEXT_OVERHEAD).sum()
    }
}

impl Record for TableChange {
    #[inline]
    fn order(&self, other: &Self) -> Ordering {
        self.cmp(other)
    }
}

macro_rules! keyed_by_table {
    ($($row:ty),*) => {$(
        impl Keyed for $row {
            type Key = TableId;

            #[inline]
            fn key(&self) -> TableId {
                self.table_id
            }
        }
    )*};
}

keyed_by_table!(Column, ColumnStats, TableChange);

type TablesBySnapshot = OnceLock<Vec<(SnapshotId, TableId)>>;

/// What every commit meant to do.
pub struct Changes {
    commits: Arc<CommitLog>,
    pub(super) by_table: Paged<TableChange>,
    /// For each verb. Made on first use, since only the explanation of a fault needs it.
    by_snapshot: Arc<[TablesBySnapshot; Verb::COUNT]>,
}

impl Deref for Changes {
    type Target = CommitLog;

    fn deref(&self) -> &CommitLog {
        &self.commits
    }
}

impl Changes {
    pub(super) fn new(commits: CommitLog, by_table: RunWriter<TableChange>) -> Self {
        Self {
            commits: commits.into(),
            by_table: Paged::without_repeats(by_table.finish(), TableChange::eq).indexed(),
            by_snapshot: Arc::default(),
        }
    }

    pub(super) fn view(&self) -> Self {
        Self {
            commits: self.commits.clone(),
            by_table: self.by_table.view(),
            by_snapshot: self.by_snapshot.clone(),
        }
    }

    /// In snapshot order.
    pub fn of_table(&self, table_id: TableId) -> &[TableChange] {
        self.by_table.with_key(table_id)
    }

    pub fn did(&self, table_id: TableId, snapshot: SnapshotId, verb: Verb) -> bool {
        let change = TableChange {
            table_id,
            snapshot,
            verb,
        };
        self.of_table(table_id).binary_search(&change).is_ok()
    }

    /// The last snapshot that did something of this kind to the table.
    pub fn last_of_table(
        &self,
        table_id: TableId,
        is_wanted: impl Fn(Verb) -> bool,
    ) -> Option<SnapshotId> {
        let mut changes = self.of_table(table_id).iter();
        Some(changes.rfind(|change| is_wanted(change.verb))?.snapshot)
    }

    /// The tables that the snapshot did this to.
    pub fn tables_at(&self, snapshot: SnapshotId, verb: Verb) -> impl Iterator<Item = TableId> {
        let by_snapshot = self.by_snapshot[verb as usize].get_or_init(|| {
            let mut tables = Vec::new();
            self.by_table.each(|change| {
                if change.verb == verb {
                    tables.push((change.snapshot, change.table_id));
                }
            });
            tables.sort_unstable();
            tables
        });
        let tables = with_key(by_snapshot, snapshot, |(own, _)| *own);
        tables.iter().map(|(_, table_id)| *table_id)
    }
}
