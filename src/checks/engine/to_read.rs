//! A file whose contents are to be read, with what the catalog says of them.

use std::cmp::Ordering;

use object_store::path::Path;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::slice::FileSlice;
use crate::files::{Bounds, Object, Target};
use crate::lake::{
    ColumnId, FileKind, FileRecord, Flags, InlinedDelete, PartitionKey, PartitionValue,
};
use crate::store::spill::Record;

/// A data file's row of statistics for one column.
#[derive(Clone, Serialize, Deserialize)]
pub struct StoredStatistics {
    pub column_id: ColumnId,
    /// Unknown if they are inverted.
    pub bounds: Bounds<'static>,
    pub flags: Flags,
}

#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Expected {
    /// For a data file, by column id.
    pub statistics: Vec<StoredStatistics>,
    /// For a data file.
    pub partition: Vec<(PartitionKey, PartitionValue)>,
    /// For a data file: how many delete files it has at the snapshot in focus.
    pub delete_files: usize,
    /// For a delete file.
    pub data_file: Option<Box<FileRecord>>,
    /// Those of the data file, by position.
    pub inlined_deletes: Vec<InlinedDelete>,
}

impl Expected {
    pub(super) fn of(
        record: &FileRecord,
        table: &FileSlice,
        mut statistics: Vec<StoredStatistics>,
    ) -> Self {
        let mut expected = Self {
            inlined_deletes: table.inlined_deletes_of(record.data_file_id).to_vec(),
            ..Self::default()
        };
        let Some(file) = table.file(record.data_file_id) else {
            return expected;
        };
        if record.kind != FileKind::Data {
            expected.data_file = Some(FileRecord::of_data(file, &table.directory).into());
            return expected;
        }
        statistics.sort_by_key(|row| row.column_id);
        expected.statistics = statistics;
        let partition = table.partition_of(file);
        expected.partition = partition
            .map(|(key, row)| (key.clone(), row.clone()))
            .collect();
        let deletes = table.model.deletes_of(file.id);
        expected.delete_files = deletes
            .filter(|deletes| deletes.lifetime.contains(table.model.focus))
            .count();
        expected
    }
}

/// It has the recorded size.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct FileToRead {
    pub record: FileRecord,
    pub expected: Expected,
    #[serde(serialize_with = "write_key", deserialize_with = "read_key")]
    path: Path,
}

fn write_key<S: Serializer>(path: &Path, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_str(path.as_ref())
}

fn read_key<'de, D: Deserializer<'de>>(input: D) -> Result<Path, D::Error> {
    Path::parse(<&str>::deserialize(input)?).map_err(serde::de::Error::custom)
}

impl Record for FileToRead {
    /// By table and data file, and a data file comes after its delete files.
    fn order(&self, other: &Self) -> Ordering {
        let key = |file: &FileRecord| {
            (
                file.table_id,
                file.data_file_id,
                file.kind == FileKind::Data,
            )
        };
        key(&self.record).cmp(&key(&other.record))
    }

    fn heap_bytes(&self) -> usize {
        let Expected {
            statistics,
            inlined_deletes,
            ..
        } = &self.expected;
        // A row's two bounds take about as much again as the row.
        3 * self.record.path.len()
            + 2 * size_of_val(statistics.as_slice())
            + size_of_val(inlined_deletes.as_slice())
    }
}

impl FileToRead {
    pub fn new(record: FileRecord, expected: Expected, object: &Object) -> Self {
        Self {
            record,
            expected,
            path: object.path.clone(),
        }
    }

    pub fn target(&self) -> Target<'_> {
        Target {
            path: &self.path,
            size: self.record.size,
            key: self.record.key.as_ref(),
        }
    }
}
