//! What is known of a table before its files are read: its place, its changes and its inlined rows.

use super::model::Model;
use crate::lake::sorted::with_key;
use crate::lake::*;

/// What a source reads of one table besides its files. Repeated rows stay.
#[derive(Default, Clone)]
pub struct InlinedContents {
    /// By schema version, then by row id.
    pub rows: Vec<InlinedRow>,
    /// By data file id, then by position.
    pub deletes: Vec<InlinedDelete>,
    pub has_unreadable_rows: bool,
}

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
