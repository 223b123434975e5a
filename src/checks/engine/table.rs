//! The table stage: one table's inlined rows, and a summary of its files.

use std::cmp::Ordering;
use std::ops::Deref;

use super::file_ref::path_hash;
use super::head::TableHead;
use super::model::Model;
use super::paged::{Keyed, Paged};
use super::summary::{FileSummary, RowSpan};
use crate::lake::*;
use crate::store::spill::Record;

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
