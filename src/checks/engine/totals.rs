//! The totals stage: a small record of every file, for the rules that span tables.

use rustc_hash::{FxHashMap, FxHashSet};

use super::file_ref::{FileRef, path_hash};
use super::highest_id::HighestId;
use super::model::Model;
use super::outcome::NextIds;
use super::slice::FileSlice;
use crate::error::Result;
use crate::lake::{FileId, LARGEST_ID, Lifetime};
use crate::store::Call;
use crate::store::spill::{Memory, RunWriter, SortedRun};

pub struct Totals<'a> {
    pub model: &'a Model,
    pub data_files: SortedRun<FileRef>,
    /// Those whose data file has a row.
    pub delete_files: SortedRun<FileRef>,
    /// Each data file that has the id of the one before it, after that one.
    pub with_same_id: Vec<[FileRef; 2]>,
    /// The hashes of the paths that several data files have, in order.
    pub repeated_paths: Vec<u64>,
    /// How many data files the snapshot in focus reads.
    pub visible_files: usize,
    pub has_unreadable_files: bool,
    highest_data_file: Option<u64>,
    /// The data files that have an id which a delete file names or has itself.
    named_by_deletes: FxHashMap<FileId, FileRef>,
}

impl Totals<'_> {
    /// The data files that have these ids.
    pub fn data_files_with(
        &self,
        ids: impl IntoIterator<Item = FileId>,
    ) -> FxHashMap<FileId, FileRef> {
        let ids: FxHashSet<_> = ids.into_iter().collect();
        let mut found = FxHashMap::default();
        if !ids.is_empty() {
            for file in self.data_files.read().filter(|file| ids.contains(&file.id)) {
                found.entry(file.id).or_insert(file);
            }
        }
        found
    }

    /// The id must be a delete file's own, or that of its data file.
    pub fn data_file(&self, id: FileId) -> Option<&FileRef> {
        self.named_by_deletes.get(&id)
    }

    pub fn highest_file_id(&self) -> HighestId {
        let rows = &self.model.rows;
        HighestId::default()
            .and("data file", self.highest_data_file)
            .and(
                "delete file",
                rows.delete_files.iter().map(|file| file.id.0),
            )
            .and("an unreadable row with id", rows.unreadable.highest_file_id)
    }

    pub fn next_ids(&self) -> NextIds {
        let rows = &self.model.rows;
        let copies = rows
            .snapshots
            .iter()
            .filter_map(|snapshot| snapshot.next_file_id);
        let stated = copies.chain(rows.counters.next_file_id);
        let of_snapshots = rows
            .snapshots
            .iter()
            .map(|snapshot| snapshot.schema_version);
        let of_tables = rows.schema_versions.iter().map(|row| row.schema_version);
        NextIds {
            catalog: self.model.next_catalog_id,
            file: stated.fold(self.highest_file_id().next().max(1), u64::max),
            schema_version: of_snapshots.chain(of_tables).max().unwrap_or(0),
        }
    }
}

pub(super) struct TotalsWriter {
    data_files: RunWriter<FileRef>,
    delete_files: RunWriter<FileRef>,
    path_hashes: RunWriter<u64>,
    has_unreadable_files: bool,
}

impl TotalsWriter {
    pub fn new(memory: &Memory, room: usize) -> Self {
        Self {
            data_files: RunWriter::new(memory, room),
            delete_files: RunWriter::new(memory, room),
            path_hashes: RunWriter::new(memory, room),
            has_unreadable_files: false,
        }
    }

    pub fn add(&mut self, slice: &FileSlice) {
        let table_id = slice.id;
        for (file, &path_hash) in slice.files.iter().zip(&slice.path_hashes) {
            if path_hash != FileRef::NO_PATH {
                self.path_hashes.push(path_hash);
            }
            self.data_files.push(FileRef {
                id: file.id,
                table_id,
                path_hash,
                lifetime: file.lifetime,
            });
        }
        for &id in &slice.unreadable_files {
            self.data_files.push(FileRef {
                id,
                table_id,
                path_hash: FileRef::NO_PATH,
                lifetime: Lifetime::ALWAYS,
            });
            self.has_unreadable_files = true;
        }
        for file in &slice.delete_files {
            let path_hash = path_hash(&file.path.resolve(&slice.directory));
            self.delete_files.push(FileRef {
                id: file.id,
                table_id,
                path_hash,
                lifetime: file.lifetime,
            });
        }
    }

    /// Sorts on the thread that wrote.
    pub fn settle(&mut self) {
        self.data_files.settle();
        self.delete_files.settle();
        self.path_hashes.settle();
    }

    /// For one of the many writers of a large table.
    pub fn pack(&mut self) {
        self.data_files.pack();
        self.delete_files.pack();
        self.path_hashes.pack();
    }

    pub fn absorb(&mut self, later: Self) {
        self.data_files.absorb(later.data_files);
        self.delete_files.absorb(later.delete_files);
        self.path_hashes.absorb(later.path_hashes);
        self.has_unreadable_files |= later.has_unreadable_files;
    }

    pub fn finish<'a>(self, model: &'a Model, call: &Call) -> Result<Totals<'a>> {
        let mut totals = Totals {
            model,
            data_files: self.data_files.finish(),
            delete_files: self.delete_files.finish(),
            with_same_id: Vec::new(),
            repeated_paths: Vec::new(),
            visible_files: 0,
            has_unreadable_files: self.has_unreadable_files,
            highest_data_file: None,
            named_by_deletes: FxHashMap::default(),
        };
        let repeated_paths = || Ok(self.path_hashes.finish().repeated());
        ((), totals.repeated_paths) =
            Call::side_by_side(|| totals.go_through_ids(call), repeated_paths)?;
        Ok(totals)
    }
}

impl Totals<'_> {
    /// One pass answers all that the rules ask of a sound lake.
    fn go_through_ids(&mut self, call: &Call) -> Result<()> {
        let deletes = self.model.rows.delete_files.iter();
        let mut named: Vec<_> = deletes
            .flat_map(|file| [file.id, file.data_file_id])
            .collect();
        named.sort_unstable();
        let mut named = named.into_iter().peekable();
        let mut previous: Option<FileRef> = None;
        for (number, file) in self.data_files.read().enumerate() {
            call.check_now_and_then(number)?;
            while named.next_if(|&id| id < file.id).is_some() {}
            if named.peek() == Some(&file.id) {
                self.named_by_deletes.entry(file.id).or_insert(file);
            }
            if let Some(previous) = previous.filter(|previous| previous.id == file.id) {
                self.with_same_id.push([previous, file]);
            }
            if file.id.0 < LARGEST_ID {
                self.highest_data_file = Some(file.id.0);
            }
            self.visible_files += usize::from(file.lifetime.contains(self.model.focus));
            previous = Some(file);
        }
        Ok(())
    }
}
