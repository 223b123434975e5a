//! The repairs of faults whose right state follows from storage. They correct the rows in place, in any kind of catalog.

use super::group::Group;
use crate::lake::{FileId, RowId, SnapshotId, TableId};

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Remedy {
    /// Of the rows of this SQL table that cannot be used.
    CorrectValues(String),
    /// Takes the size and the row count of a data or delete file from the file.
    DescribeFile(TableId, RowId),
    SetDefaultTypes(TableId),
    DateSchemaVersions(TableId),
    /// In this version of a column.
    AllowNulls(RowId),
    /// Of every row of this one's kind in its table.
    DropRepeats(RowId),
    /// Ends each version of this row's subject where the next begins.
    OrderVersions(RowId),
    /// The inlined rows that this file holds too.
    DropFlushedRows(TableId, FileId),
    RenumberRows(TableId, FileId),
    /// Ends what belongs to the table where the table ends.
    EndWithTable(TableId),
    /// Ends this row at that snapshot.
    EndAt(RowId, SnapshotId),
    /// Takes back the end of this row.
    Reopen(RowId),
    /// Leaves each deleted position of this data file stored once.
    MergeDeletes(TableId, FileId),
    /// Gives this delete file to the data file that holds its rows.
    RedirectDeletes(TableId, FileId),
    Repartition(TableId, Vec<FileId>),
    MoveFile {
        file: FileId,
        from: TableId,
        to: TableId,
    },
    /// Points the rows of missing files to where the files are, in one table or in all.
    Relocate(Option<TableId>),
    /// Gives this data file a copy of its own, since another row names the same path.
    CopyFile(TableId, FileId),
    /// Makes one row of an earlier and a later one, between which the table could not be read.
    JoinFileRows(TableId, [FileId; 2]),
    RecreateTable {
        table_id: Option<TableId>,
        /// Its schema's name and its own, if a change list gives them.
        name: Option<(String, String)>,
        snapshot: SnapshotId,
    },
    AddColumns(TableId),
    RestoreFileRow(TableId, FileId),
}

impl Remedy {
    /// Its group and its action.
    pub fn repair(&self) -> (Group, &'static str) {
        match self {
            Self::CorrectValues(_) => (Group::Values, "correct_values"),
            Self::DescribeFile(..) => (Group::Values, "describe_file"),
            Self::SetDefaultTypes(_) => (Group::Values, "set_default_type"),
            Self::DateSchemaVersions(_) => (Group::Values, "date_schema_versions"),
            Self::AllowNulls(_) => (Group::Values, "allow_nulls"),
            Self::DropRepeats(_) => (Group::Repeats, "drop_repeats"),
            Self::OrderVersions(_) => (Group::Repeats, "order_versions"),
            Self::DropFlushedRows(..) => (Group::Repeats, "drop_flushed_rows"),
            Self::RenumberRows(..) => (Group::Repeats, "renumber_rows"),
            Self::EndWithTable(_) | Self::EndAt(..) => (Group::Parents, "end_with_parent"),
            Self::Reopen(_) => (Group::Parents, "reopen"),
            Self::MergeDeletes(..) => (Group::Deletes, "merge_deletes"),
            Self::RedirectDeletes(..) => (Group::Deletes, "redirect_deletes"),
            Self::Repartition(..) => (Group::Partitions, "repartition"),
            Self::MoveFile { .. } => (Group::Paths, "move_to_table"),
            Self::Relocate(_) => (Group::Paths, "correct_path"),
            Self::JoinFileRows(..) => (Group::Paths, "join_file_rows"),
            Self::CopyFile(..) => (Group::Paths, "copy_file"),
            Self::RecreateTable { .. } => (Group::Erased, "recreate_table"),
            Self::AddColumns(_) => (Group::Erased, "add_columns"),
            Self::RestoreFileRow(..) => (Group::Erased, "restore_file_row"),
        }
    }

    /// Whether the checks can then see rows or files that they could not, and so may find more.
    pub fn unmasks(&self) -> bool {
        matches!(
            self,
            Self::CorrectValues(_)
                | Self::DescribeFile(..)
                | Self::MoveFile { .. }
                | Self::Relocate(_)
                | Self::RecreateTable { .. }
                | Self::AddColumns(_)
                | Self::RestoreFileRow(..)
        )
    }
}
