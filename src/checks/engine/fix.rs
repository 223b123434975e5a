//! What would mend a finding, as plain data. The repair turns it into writes.

use serde_json::Value;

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

#[derive(Clone)]
pub enum Edit {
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

/// The repairs, in the order in which a plan applies them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Group {
    Counters,
    SystemKeys,
    Indexes,
    Snapshots,
    Orphans,
    Imports,
    Placeholders,
    Renames,
    Columns,
    Drops,
    Compactions,
    LostCommits,
    LostFiles,
    LostDataFiles,
    Serving,
    Statistics,
    Unlock,
}

impl Group {
    pub const ALL: &[Self] = &[
        Self::Counters,
        Self::SystemKeys,
        Self::Indexes,
        Self::Snapshots,
        Self::Orphans,
        Self::Imports,
        Self::Placeholders,
        Self::Renames,
        Self::Columns,
        Self::Drops,
        Self::Compactions,
        Self::LostCommits,
        Self::LostFiles,
        Self::LostDataFiles,
        Self::Serving,
        Self::Statistics,
        Self::Unlock,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Counters => "counters",
            Self::SystemKeys => "system_keys",
            Self::Indexes => "indexes",
            Self::Snapshots => "snapshots",
            Self::Orphans => "orphans",
            Self::Imports => "imports",
            Self::Placeholders => "placeholders",
            Self::Renames => "renames",
            Self::Columns => "columns",
            Self::Drops => "drops",
            Self::Compactions => "compactions",
            Self::LostCommits => "lost_commits",
            Self::LostFiles => "lost_files",
            Self::LostDataFiles => "lost_data_files",
            Self::Serving => "serving",
            Self::Statistics => "statistics",
            Self::Unlock => "unlock",
        }
    }

    /// The two that are left out register a delete file, or part of a commit, where `all` has a better way.
    pub fn is_part_of_all(self) -> bool {
        !matches!(self, Self::LostFiles | Self::LostDataFiles)
    }

    /// The repairs that are provably safe, and run without being named.
    pub fn is_default(self) -> bool {
        matches!(
            self,
            Self::Counters | Self::SystemKeys | Self::Indexes | Self::Snapshots | Self::Orphans
        )
    }
}
