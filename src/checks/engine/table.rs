//! The table stage: one table's inlined rows, and a summary of its files.

use std::cmp::Ordering;
use std::ops::Deref;

use super::model::Model;
use super::paged::{Keyed, Paged};
use super::summary::{FileSummary, RowSpan};
use super::totals::path_hash;
use crate::lake::sorted::with_key;
use crate::lake::*;
use crate::store::spill::Record;

/// What a source reads of one table besides its files. Repeated rows stay.
#[derive(Default, Clone)]
pub struct InlinedContents {
    /// By schema version, then by row id.
    pub rows: Vec<InlinedRow>,
    /// By data file id, then by position.
    pub deletes: Vec<InlinedDelete>,
    pub has_unreadable_rows: bool,
}

/// What is known of a table before its files are read.
pub struct TableHead<'a> {
    pub id: TableId,
    pub model: &'a Model,
    /// What its file paths are appended to.
    pub directory: String,
    pub inlined: Vec<InlinedRow>,
    pub inlined_deletes: Vec<InlinedDelete>,
    /// Whether any of its files or inlined rows cannot be used. Whatever else seems wrong with it is then an echo.
    pub has_unreadable_rows: bool,
}

pub struct TableRows<'a> {
    pub head: TableHead<'a>,
    /// By id. Those of a large table are packed, so a rule turns to them only once `summary` shows a fault.
    pub files: Paged<DataFile>,
    pub summary: FileSummary,
}

impl<'a> Deref for TableRows<'a> {
    type Target = TableHead<'a>;

    fn deref(&self) -> &TableHead<'a> {
        &self.head
    }
}

impl Record for DataFile {
    fn order(&self, other: &Self) -> Ordering {
        self.id.cmp(&other.id)
    }
}

impl Keyed for DataFile {
    type Key = FileId;

    fn key(&self) -> FileId {
        self.id
    }
}

impl<'a> TableRows<'a> {
    pub fn file(&self, data_file_id: FileId) -> Option<&DataFile> {
        self.files.with_key(data_file_id).first()
    }

    /// With the rare file whose path only has the same hash.
    pub fn files_with_repeated_paths(&self) -> Vec<&DataFile> {
        let repeated = &self.summary.repeated_paths;
        if repeated.is_empty() {
            return Vec::new();
        }
        self.files.select(|file| {
            let hash = path_hash(&self.path_of(file));
            !file.path.is_empty() && repeated.binary_search(&hash).is_ok()
        })
    }

    pub fn file_of(&self, span: &RowSpan) -> Option<&DataFile> {
        span.file_among(self.files.with_key(span.file_id))
    }

    /// The delete files of its data files.
    pub fn delete_files(&self) -> impl Iterator<Item = &'a DeleteFile> + Clone {
        let ids = self.summary.with_deletes.iter();
        ids.flat_map(|&id| self.model.deletes_of(id))
    }

    /// To outlive the view of the model that it was read with.
    pub(super) fn with_model(self, model: &Model) -> TableRows<'_> {
        let head = TableHead {
            id: self.head.id,
            model,
            directory: self.head.directory,
            inlined: self.head.inlined,
            inlined_deletes: self.head.inlined_deletes,
            has_unreadable_rows: self.head.has_unreadable_rows,
        };
        TableRows {
            head,
            files: self.files.view(),
            summary: self.summary,
        }
    }
}

impl<'a> TableHead<'a> {
    pub(super) fn new(id: TableId, model: &'a Model, inlined: InlinedContents) -> Self {
        Self {
            id,
            model,
            directory: model.names.directory_of(&model.data_path, id),
            inlined: inlined.rows,
            inlined_deletes: inlined.deletes,
            has_unreadable_rows: inlined.has_unreadable_rows,
        }
    }

    pub fn label(&self) -> String {
        self.model.names.label(self.id)
    }

    #[inline]
    pub fn is_retained(&self, file: &DataFile) -> bool {
        self.model.history.retains(file.lifetime)
    }

    pub fn inlined_deletes_of(&self, data_file_id: FileId) -> &[InlinedDelete] {
        with_key(&self.inlined_deletes, data_file_id, |row| row.data_file_id)
    }

    /// The columns of these inlined rows' values. The rows must be of one schema version. Empty if it cannot be told.
    pub fn inlined_layout(&self, rows: &[InlinedRow]) -> Vec<&'a Column> {
        // A commit that also altered the table may have inserted before or after that.
        let certain = rows.iter().find(|row| {
            !self.did(row.lifetime.begin, Verb::Alter)
                && self.model.changes().is_recorded(row.lifetime.begin)
        });
        match certain {
            Some(row) => self.model.top_level_columns(self.id, row.lifetime.begin),
            None => Vec::new(),
        }
    }

    /// What the change lists say was done to it, in snapshot order.
    pub fn changes(&self) -> &'a [TableChange] {
        self.model.changes().of_table(self.id)
    }

    /// What one commit did to it.
    pub fn verbs_at(&self, snapshot: SnapshotId) -> impl Iterator<Item = Verb> + use<'a> {
        with_key(self.changes(), snapshot, |change| change.snapshot)
            .iter()
            .map(|change| change.verb)
    }

    pub fn did(&self, snapshot: SnapshotId, verb: Verb) -> bool {
        self.verbs_at(snapshot).any(|done| done == verb)
    }

    /// The last snapshot that did something of this kind to it.
    pub fn last_change(&self, is_wanted: impl Fn(Verb) -> bool) -> Option<SnapshotId> {
        self.model.changes().last_of_table(self.id, is_wanted)
    }

    pub fn path_of(&self, file: &DataFile) -> String {
        file.path.resolve(&self.directory)
    }
}
