//! The files stage: the files of one table that have ids in some range, with the rows that describe them.
//! Most tables are one slice.

use std::collections::BTreeSet;
use std::ops::{Deref, RangeInclusive};

use super::file_ref::{FileRef, path_hash};
use super::head::TableHead;
use crate::lake::sorted::{with_key, within};
use crate::lake::*;

pub const ALL_FILES: RangeInclusive<FileId> = FileId(0)..=FileId(u64::MAX);

/// What a source reads of one slice. Repeated rows stay.
pub struct SliceContents {
    /// The slices of a table together cover every id.
    pub ids: RangeInclusive<FileId>,
    /// By id.
    pub files: Vec<DataFile>,
    pub partition_values: Vec<PartitionValue>,
    pub variant_stats: Vec<VariantStats>,
    /// The ids of the data file rows that cannot be used.
    pub unreadable_files: BTreeSet<FileId>,
    /// Whether any of its files or partition values cannot be used.
    pub has_unreadable_rows: bool,
}

impl SliceContents {
    pub fn of(ids: RangeInclusive<FileId>) -> Self {
        Self {
            ids,
            files: Vec::new(),
            partition_values: Vec::new(),
            variant_stats: Vec::new(),
            unreadable_files: BTreeSet::new(),
            has_unreadable_rows: false,
        }
    }

    /// Whether one of its rows or of their delete files cannot be used.
    pub(super) fn lacks_rows(&self, unreadable: &Unreadable) -> bool {
        let kind = UnreadableKind::DeleteFile;
        let lacks_deletes = |file: &DataFile| unreadable.has(kind, file.id.0);
        self.has_unreadable_rows
            || (unreadable.has_any(kind) && self.files.iter().any(lacks_deletes))
    }
}

pub struct FileSlice<'a> {
    pub table: &'a TableHead<'a>,
    pub files: Vec<DataFile>,
    /// For each of `files`, as in [`FileRef`].
    pub(super) path_hashes: Vec<u64>,
    /// Those of its data files, without placeholders.
    pub delete_files: Vec<&'a DeleteFile>,
    /// Those that name an id of the slice.
    pub inlined_deletes: &'a [InlinedDelete],
    /// By data file id, then by key index.
    pub partition_values: Vec<PartitionValue>,
    pub variant_stats: Vec<VariantStats>,
    pub unreadable_files: BTreeSet<FileId>,
}

impl<'a> Deref for FileSlice<'a> {
    type Target = TableHead<'a>;

    fn deref(&self) -> &TableHead<'a> {
        self.table
    }
}

impl<'a> FileSlice<'a> {
    pub fn new(table: &'a TableHead<'a>, mut contents: SliceContents) -> Self {
        contents
            .partition_values
            .sort_by_key(|row| (row.data_file_id, row.index));
        let mut path_hashes = Vec::with_capacity(contents.files.len());
        let mut delete_files = Vec::new();
        let mut path = String::new();
        for file in &contents.files {
            file.path.resolve_into(&table.directory, &mut path);
            path_hashes.push(if file.path.is_empty() {
                FileRef::NO_PATH
            } else {
                path_hash(&path)
            });
            delete_files.extend(table.model.deletes_of(file.id));
        }
        Self {
            table,
            files: contents.files,
            path_hashes,
            delete_files,
            inlined_deletes: within(&table.inlined_deletes, &contents.ids, |row| {
                row.data_file_id
            }),
            partition_values: contents.partition_values,
            variant_stats: contents.variant_stats,
            unreadable_files: contents.unreadable_files,
        }
    }

    pub fn position_of(&self, data_file_id: FileId) -> Option<usize> {
        self.files
            .binary_search_by_key(&data_file_id, |file| file.id)
            .ok()
    }

    pub fn file(&self, data_file_id: FileId) -> Option<&DataFile> {
        self.position_of(data_file_id)
            .map(|position| &self.files[position])
    }

    pub fn retained_files(&self) -> impl Iterator<Item = &DataFile> + Clone {
        self.files.iter().filter(|file| self.is_retained(file))
    }

    /// For the first function of [`Stage::Selected`](super::Stage::Selected).
    pub fn select(&self, is_wanted: impl Fn(&DataFile) -> bool) -> Vec<usize> {
        let positions = 0..self.files.len();
        positions.filter(|&at| is_wanted(&self.files[at])).collect()
    }

    pub fn partition_values_of(&self, data_file_id: FileId) -> &[PartitionValue] {
        with_key(&self.partition_values, data_file_id, |row| row.data_file_id)
    }

    /// The file's partition values with their keys. Nothing if it does not have one for each, which has a check of its own.
    pub fn partition_of(
        &self,
        file: &DataFile,
    ) -> impl Iterator<Item = (&PartitionKey, &PartitionValue)> {
        let rows = self.partition_values_of(file.id);
        let mut keys = file
            .partition_id
            .map_or(&[][..], |id| self.model.partition_keys(id));
        if !keys
            .iter()
            .map(|key| key.index)
            .eq(rows.iter().map(|row| row.index))
        {
            keys = &[];
        }
        keys.iter().zip(rows)
    }
}
