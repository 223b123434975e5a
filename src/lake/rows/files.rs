//! Where rows are kept: data files, delete files and inlined rows.

use serde::{Deserialize, Serialize};

use crate::lake::file_key::FileKey;
use crate::lake::ids::{FileId, MappingId, PartitionId, SnapshotId, TableId};
use crate::lake::lifetime::Lifetime;
use crate::lake::paths::StoredPath;
use crate::lake::row_id::{Row, RowId, Versioned};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DataFile {
    pub id: FileId,
    pub table_id: TableId,
    pub lifetime: Lifetime,
    /// False if the row states no begin, and so has always been there.
    pub has_begin: bool,
    pub path: StoredPath,
    pub record_count: u64,
    pub size: u64,
    pub footer_size: Option<i64>,
    pub key: Option<FileKey>,
    pub row_id_start: Option<u64>,
    pub partition_id: Option<PartitionId>,
    pub mapping_id: Option<MappingId>,
    /// In a back-dated file, the newest snapshot whose rows it holds.
    pub partial_max: Option<SnapshotId>,
}

impl Row for DataFile {
    fn row_id(&self) -> RowId {
        RowId::DataFile {
            table: self.table_id,
            file: self.id,
        }
    }
}

impl Versioned for DataFile {
    fn lifetime(&self) -> Lifetime {
        self.lifetime
    }
}

impl DataFile {
    /// `None` if the file keeps its row ids in a column.
    pub fn row_ids(&self) -> Option<std::ops::Range<u64>> {
        let start = self.row_id_start?;
        Some(start..start.saturating_add(self.record_count))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DeleteFile {
    pub id: FileId,
    pub data_file_id: FileId,
    pub table_id: Option<TableId>,
    pub lifetime: Lifetime,
    /// False if the row states no begin of its own.
    pub has_begin: bool,
    pub path: StoredPath,
    pub delete_count: u64,
    pub size: u64,
    pub footer_size: Option<i64>,
    pub key: Option<FileKey>,
    /// Its format is `puffin`.
    pub is_vector: bool,
    /// If it holds the deletes of several snapshots, the newest of them.
    pub partial_max: Option<SnapshotId>,
}

impl Row for DeleteFile {
    fn row_id(&self) -> RowId {
        RowId::DeleteFile {
            data_file: self.data_file_id,
            delete_file: self.id,
        }
    }
}

impl Versioned for DeleteFile {
    fn lifetime(&self) -> Lifetime {
        self.lifetime
    }
}

/// A file that DuckLake's clean-up will delete.
#[derive(Debug, Clone, PartialEq)]
pub struct ScheduledFile {
    pub file_id: FileId,
    /// A relative one is below the data path, without the schema's and the table's.
    pub path: StoredPath,
    /// Seconds since 1970.
    pub schedule_start: u64,
}

impl Row for ScheduledFile {
    fn row_id(&self) -> RowId {
        RowId::ScheduledFile {
            schedule_start: self.schedule_start,
            file: self.file_id,
        }
    }
}

/// An entry of `ducklake_inlined_data_tables`.
#[derive(Debug, Clone, PartialEq)]
pub struct InlinedTable {
    pub table_id: TableId,
    pub schema_version: u64,
}

impl InlinedTable {
    /// The table that holds its rows.
    pub fn name(&self) -> String {
        format!(
            "ducklake_inlined_data_{}_{}",
            self.table_id, self.schema_version
        )
    }
}

impl Row for InlinedTable {
    fn row_id(&self) -> RowId {
        RowId::InlinedTable {
            table: self.table_id,
            schema_version: self.schema_version,
        }
    }
}

/// One version of a row that is kept in the catalog.
#[derive(Debug, Clone, PartialEq)]
pub struct InlinedRow {
    pub table_id: TableId,
    pub schema_version: u64,
    pub row_id: u64,
    pub lifetime: Lifetime,
    /// As text, one for each top-level column in the columns' order. `None` if they are in no known form.
    pub values: Option<Vec<Option<String>>>,
}

impl Row for InlinedRow {
    fn row_id(&self) -> RowId {
        RowId::InlinedRow {
            table: self.table_id,
            schema_version: self.schema_version,
            row_id: self.row_id,
        }
    }
}

impl Versioned for InlinedRow {
    fn lifetime(&self) -> Lifetime {
        self.lifetime
    }
}

/// A delete of one row of a data file that is kept in the catalog.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct InlinedDelete {
    pub table_id: TableId,
    pub data_file_id: FileId,
    pub position: u64,
    pub begin: SnapshotId,
}

impl Row for InlinedDelete {
    fn row_id(&self) -> RowId {
        RowId::InlinedDelete {
            table: self.table_id,
            file: self.data_file_id,
            position: self.position,
        }
    }
}
