//! What would mend a finding, as plain data. The repair turns it into writes.

use serde_json::Value;

pub use super::group::Group;
use super::remedy::Remedy;
use crate::lake::{RowId, SnapshotId, TableId, TableStats};

#[derive(Clone)]
pub struct Fix {
    pub group: Group,
    pub action: &'static str,
    /// Empty unless the run is for a repair.
    pub edits: Vec<Edit>,
    pub details: Value,
    pub appends_snapshot: bool,
}

impl Fix {
    pub fn remedy(&self) -> Option<&Remedy> {
        match self.edits.as_slice() {
            [Edit::Remedy(remedy)] => Some(remedy),
            _ => None,
        }
    }

    /// A remedy can correct the past, but it too comes with a snapshot, which tells clients of it.
    pub fn needs_snapshot(&self) -> bool {
        self.appends_snapshot || self.group.is_of_remedies()
    }
}

#[derive(Clone)]
pub enum Edit {
    Remedy(Remedy),
    Delete(RowId),
    /// Gives a value to the fields that DuckDB cannot take as NULL.
    FillFields(RowId),
    /// Sets a table's `next_row_id`. The totals are for a table that has no statistics row.
    RaiseNextRowId(TableStats),
    AddInlinedTable {
        table_id: TableId,
        schema_version: u64,
    },
    RebuildStatistics,
    /// Makes the fix manual if the table has gained rows, which a commit without a change list can add unseen.
    RequireIdle {
        table_id: TableId,
        since: SnapshotId,
    },

    // These come only from a source's own checks, and hold its own encoding.
    Put(RowId, Vec<u8>),
    Move {
        from: RowId,
        to: RowId,
        value: Vec<u8>,
    },
    RaiseCounter(RowId, u64),
    /// Writes the missing row of the latest snapshot.
    FillSnapshot,
    Unlock,

    // These take effect in an appended snapshot.
    AppendSnapshot,
    End(RowId),
    EndTable(TableId),
    ReviveColumn(RowId),
    ReviveTable {
        table_id: TableId,
        ended_at: SnapshotId,
    },
    RegisterData {
        table_id: TableId,
        path: String,
    },
    RegisterDeletes {
        table_id: TableId,
        path: String,
    },
    /// Removes the old versions of the rows that an UPDATE wrote, which the new versions name by their row ids.
    RemoveReplaced {
        table_id: TableId,
        snapshot: SnapshotId,
    },
    /// Writes every data file that has a live delete file or inlined deletes again, without the deleted rows.
    RewriteDeletedFiles,
    /// In every table.
    EndColumnComments,
    /// Has RockLake's client read the inlined rows of every table with the table's present columns.
    RenewInlinedRows,
}

impl Edit {
    pub fn appends_snapshot(&self) -> bool {
        matches!(
            self,
            Self::AppendSnapshot
                | Self::End(_)
                | Self::EndTable(_)
                | Self::ReviveColumn(_)
                | Self::ReviveTable { .. }
                | Self::RegisterData { .. }
                | Self::RegisterDeletes { .. }
                | Self::RemoveReplaced { .. }
                | Self::RewriteDeletedFiles
                | Self::EndColumnComments
                | Self::RenewInlinedRows
        )
    }
}
