//! The files that the listing stage will look for, as the tables name them.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::bounds::ColumnStatistics;
use super::options::{FileDepth, Options};
use super::slice::FileSlice;
use super::table::TableRows;
use super::to_read::{Expected, StoredStatistics};
use crate::lake::{DataFile, DeleteFile, FileId, FileRecord, TableId};
use crate::store::spill::{Memory, Sequence};

/// Of one slice's files.
pub(super) type StatisticsByFile = FxHashMap<FileId, Vec<StoredStatistics>>;

pub(super) struct Sought {
    pub record: FileRecord,
    /// Whether a retained snapshot reads it.
    pub is_needed: bool,
    /// `None` if its contents are not to be read.
    pub expected: Option<Box<Expected>>,
}

/// The rows are kept as stored, since a resolved path repeats its table's directory.
#[derive(Serialize, Deserialize)]
enum Entry {
    /// Of the files that follow.
    Table { id: TableId, directory: String },
    File {
        row: FileRow,
        is_needed: bool,
        expected: Option<Box<Expected>>,
    },
}

#[derive(Serialize, Deserialize)]
enum FileRow {
    Data(DataFile),
    Deletes(DeleteFile),
}

pub(super) struct SoughtFiles {
    /// `None` if there is no listing.
    entries: Option<Sequence<Entry>>,
    /// How many data and delete files a retained snapshot reads.
    pub retained: usize,
    /// How many files have contents that lie outside the run's share.
    pub outside_share: usize,
    /// At the `data` depth, those of the inlined rows that are visible at the snapshot in focus.
    pub inlined_row_ids: FxHashMap<TableId, Vec<u64>>,
}

impl SoughtFiles {
    pub fn new(memory: &Memory, has_listing: bool) -> Self {
        Self {
            entries: has_listing.then(|| Sequence::new(memory)),
            retained: 0,
            outside_share: 0,
            inlined_row_ids: FxHashMap::default(),
        }
    }

    pub fn add(&mut self, slice: &FileSlice, options: &Options, mut statistics: StatisticsByFile) {
        let model = slice.model;
        // A file of a table without a row has no known directory, and is reported with that table.
        let has_table = model.has_table(slice.id);
        let is_needed = |lifetime| has_table && model.history.retains(lifetime);
        let Some(entries) = &mut self.entries else {
            let of_data = slice.files.iter().map(|file| file.lifetime);
            let of_deletes = slice.delete_files.iter().map(|file| file.lifetime);
            self.retained += of_data
                .chain(of_deletes)
                .filter(|&own| is_needed(own))
                .count();
            return;
        };
        if slice.files.is_empty() {
            return;
        }
        entries.push(&Entry::Table {
            id: slice.id,
            directory: slice.directory.clone(),
        });
        let reads_contents = options.reads_footers() && options.selects_table(slice.id);
        let with_path = slice.files.iter().filter(|file| !file.path.is_empty());
        let data = with_path.map(|file| (FileRow::Data(file.clone()), file.lifetime));
        let deletes = slice.delete_files.iter();
        let deletes = deletes.map(|&file| (FileRow::Deletes(file.clone()), file.lifetime));
        for (row, lifetime) in data.chain(deletes) {
            let is_needed = is_needed(lifetime);
            let mut expected = None;
            if is_needed && reads_contents {
                let record = row.record(slice.id, &slice.directory);
                if options.share.has(&record, model) {
                    let own = match &row {
                        FileRow::Data(file) => statistics.remove(&file.id),
                        FileRow::Deletes(_) => None,
                    };
                    expected = Some(Expected::of(&record, slice, own.unwrap_or_default()).into());
                } else {
                    self.outside_share += 1;
                }
            }
            entries.push(&Entry::File {
                row,
                is_needed,
                expected,
            });
        }
    }

    pub fn add_inlined(&mut self, table: &TableRows, options: &Options) {
        let reads_pages = options.files == Some(FileDepth::Data) && self.entries.is_some();
        if reads_pages && options.selects_table(table.id) && !table.inlined.is_empty() {
            let focus = table.model.focus;
            let live = table
                .inlined
                .iter()
                .filter(|row| row.lifetime.contains(focus));
            self.inlined_row_ids
                .insert(table.id, live.map(|row| row.row_id).collect());
        }
    }

    pub fn absorb(&mut self, later: Self) {
        if let (Some(own), Some(later)) = (&mut self.entries, later.entries) {
            own.append(later);
        }
        self.retained += later.retained;
        self.outside_share += later.outside_share;
        self.inlined_row_ids.extend(later.inlined_row_ids);
    }

    /// A table's data files come in the order of their ids.
    pub fn read(&self) -> impl Iterator<Item = Sought> {
        let mut table = (TableId::NONE, String::new());
        let entries = self.entries.iter().flat_map(Sequence::read);
        entries.filter_map(move |entry| match entry {
            Entry::Table { id, directory } => {
                table = (id, directory);
                None
            }
            Entry::File {
                row,
                is_needed,
                expected,
            } => Some(Sought {
                record: row.record(table.0, &table.1),
                is_needed,
                expected,
            }),
        })
    }
}

impl FileRow {
    fn record(&self, table_id: TableId, directory: &str) -> FileRecord {
        match self {
            Self::Data(file) => FileRecord::of_data(file, directory),
            Self::Deletes(file) => FileRecord::of_deletes(file, Some(table_id), directory),
        }
    }
}

pub(super) fn keep_for_footers(column: &ColumnStatistics, kept: &mut StatisticsByFile) {
    let newest = column.column.newest;
    for file in &column.files {
        let bounds = Some(file.bounds.clone())
            .filter(|bounds| !bounds.is_inverted())
            .unwrap_or_default();
        kept.entry(file.file.id)
            .or_default()
            .push(StoredStatistics {
                column_id: newest.id,
                bounds: bounds.widened_to_unit_of(&newest.data_type).into_owned(),
                flags: file.flags,
            });
    }
}
