//! The rows that grow with the files, in one run by table and file. The metadata has them in any order.

use std::cmp::Ordering;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::checks::engine::{Keyed, Paged};
use crate::error::{Error, Result};
use crate::lake::{ColumnId, DataFile, FileId, Flags, PartitionValue, TableId, VariantStats};
use crate::store::spill::{Memory, Record, RunWriter};

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct FileRow {
    pub table_id: TableId,
    pub file_id: FileId,
    pub content: Content,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Content {
    DataFile(Box<DataFile>),
    /// A data file's row that cannot be used.
    Unusable,
    PartitionValue(Box<PartitionValue>),
    VariantStats(Box<VariantStats>),
    /// Several [`StoredBounds`], packed. Nine in ten rows of a lake end up here.
    Bounds(Bytes),
}

#[derive(Serialize, Deserialize)]
pub(super) struct StoredBounds<'a> {
    pub column_id: ColumnId,
    pub min: Option<&'a str>,
    pub max: Option<&'a str>,
    pub flags: Flags,
}

pub(super) fn each_bound(mut packed: &[u8], mut visit: impl FnMut(StoredBounds)) -> Result<()> {
    while !packed.is_empty() {
        let bounds;
        (bounds, packed) =
            postcard::take_from_bytes(packed).map_err(|cause| Error::internal(cause))?;
        visit(bounds);
    }
    Ok(())
}

impl Record for FileRow {
    #[inline]
    fn order(&self, other: &Self) -> Ordering {
        self.key().cmp(&other.key())
    }

    fn heap_bytes(&self) -> usize {
        let text = |value: &Option<String>| value.as_ref().map_or(0, String::len);
        match &self.content {
            Content::DataFile(file) => size_of::<DataFile>() + file.path.text.len(),
            Content::Unusable => 0,
            Content::PartitionValue(row) => {
                size_of::<PartitionValue>() + row.value.as_deref().map_or(0, str::len)
            }
            Content::VariantStats(row) => {
                size_of::<VariantStats>() + text(&row.min) + text(&row.max)
            }
            Content::Bounds(packed) => packed.len(),
        }
    }
}

impl Keyed for FileRow {
    type Key = (TableId, FileId);

    #[inline]
    fn key(&self) -> Self::Key {
        (self.table_id, self.file_id)
    }
}

pub(super) struct FileRowWriter {
    run: RunWriter<FileRow>,
    /// DuckLake stores one file's statistics side by side, so they become one record.
    bounds_of: (TableId, FileId),
    bounds: Vec<u8>,
}

impl FileRowWriter {
    pub fn new(memory: &Memory) -> Self {
        Self {
            run: RunWriter::new(memory, memory.share(8)),
            bounds_of: Default::default(),
            bounds: Vec::new(),
        }
    }

    pub fn push(&mut self, table_id: TableId, file_id: FileId, content: Content) {
        self.run.push(FileRow {
            table_id,
            file_id,
            content,
        });
    }

    #[inline]
    pub fn push_bounds(&mut self, table_id: TableId, file_id: FileId, bounds: &StoredBounds) {
        if self.bounds_of != (table_id, file_id) {
            self.end_bounds();
            self.bounds_of = (table_id, file_id);
        }
        self.run.memory().pack(bounds, &mut self.bounds);
    }

    fn end_bounds(&mut self) {
        if !self.bounds.is_empty() {
            let (table_id, file_id) = self.bounds_of;
            self.push(
                table_id,
                file_id,
                Content::Bounds(Bytes::copy_from_slice(&self.bounds)),
            );
            self.bounds.clear();
        }
    }

    pub fn finish(mut self) -> Paged<FileRow> {
        self.end_bounds();
        Paged::of_run(self.run.finish())
    }
}
