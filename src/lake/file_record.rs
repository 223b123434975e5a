//! Data and delete files in one shape, with their paths resolved.

use serde::{Deserialize, Serialize};

use super::file_key::FileKey;
use super::ids::{FileId, MappingId, SnapshotId, TableId};
use super::lifetime::Lifetime;
use super::paths::StoredPath;
use super::row_id::{Row, RowId};
use super::rows::{DataFile, DeleteFile};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileKind {
    Data,
    Delete { delete_file_id: FileId },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FileRecord {
    pub kind: FileKind,
    /// `None` for a delete file whose data file has no row.
    pub table_id: Option<TableId>,
    pub data_file_id: FileId,
    /// By DuckLake's rule. Empty if the row has no path.
    pub path: String,
    pub stored_path: String,
    pub rows: u64,
    pub size: u64,
    pub footer_size: Option<i64>,
    pub key: Option<FileKey>,
    /// Set if its Parquet fields go by name, not by column id.
    pub mapping_id: Option<MappingId>,
    pub lifetime: Lifetime,
    pub partial_max: Option<SnapshotId>,
    pub row_id_start: Option<u64>,
    pub is_vector: bool,
}

impl FileRecord {
    pub fn of_data(file: &DataFile, directory: &str) -> Self {
        Self {
            kind: FileKind::Data,
            table_id: Some(file.table_id),
            data_file_id: file.id,
            path: resolved(&file.path, directory),
            stored_path: file.path.text.clone(),
            rows: file.record_count,
            size: file.size,
            footer_size: file.footer_size,
            key: file.key.clone(),
            mapping_id: file.mapping_id,
            partial_max: file.partial_max,
            row_id_start: file.row_id_start,
            is_vector: false,
            lifetime: file.lifetime,
        }
    }

    pub fn of_deletes(file: &DeleteFile, table_id: Option<TableId>, directory: &str) -> Self {
        Self {
            kind: FileKind::Delete {
                delete_file_id: file.id,
            },
            table_id,
            data_file_id: file.data_file_id,
            path: resolved(&file.path, directory),
            stored_path: file.path.text.clone(),
            rows: file.delete_count,
            size: file.size,
            footer_size: file.footer_size,
            key: file.key.clone(),
            mapping_id: None,
            partial_max: file.partial_max,
            row_id_start: None,
            is_vector: file.is_vector,
            lifetime: file.lifetime,
        }
    }

    /// Such as "data file 5".
    pub fn label(&self) -> String {
        match self.kind {
            FileKind::Data => format!("data file {}", self.data_file_id),
            FileKind::Delete { delete_file_id } => format!("delete file {delete_file_id}"),
        }
    }
}

impl Row for FileRecord {
    fn row_id(&self) -> RowId {
        match self.kind {
            FileKind::Data => RowId::DataFile {
                table: self.table_id.unwrap_or(TableId::NONE),
                file: self.data_file_id,
            },
            FileKind::Delete { delete_file_id } => RowId::DeleteFile {
                data_file: self.data_file_id,
                delete_file: delete_file_id,
            },
        }
    }
}

fn resolved(path: &StoredPath, directory: &str) -> String {
    if path.is_empty() {
        String::new()
    } else {
        path.resolve(directory)
    }
}
