//! A data or delete file, small enough to keep for all of them.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::lake::{FileId, Lifetime, Row, RowId, TableId};
use crate::store::spill::Record;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct FileRef {
    pub id: FileId,
    pub table_id: TableId,
    /// Of the resolved path, or [`FileRef::NO_PATH`].
    pub path_hash: u64,
    pub lifetime: Lifetime,
}

impl FileRef {
    pub const NO_PATH: u64 = 0;
}

impl Record for FileRef {
    #[inline]
    fn order(&self, other: &Self) -> Ordering {
        (self.id, self.table_id).cmp(&(other.id, other.table_id))
    }
}

/// As a data file's row.
impl Row for FileRef {
    fn row_id(&self) -> RowId {
        RowId::DataFile {
            table: self.table_id,
            file: self.id,
        }
    }
}

pub fn path_hash(resolved: &str) -> u64 {
    xxh3_64(resolved.as_bytes())
}
