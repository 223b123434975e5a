//! Where in a run the contents of a file showed a finding, so that the runs of several parts can be merged into one.

use crate::lake::{FileKind, FileRecord};

/// In a run for merging, it stands for "3 files" in the message of a finding that is gathered from many.
pub(super) const FILES_MARK: &str = "\u{FDD0}";

/// A run reports in this order, and within each turn file by file.
#[derive(Clone, Copy)]
pub(super) enum Turn {
    Read,
    Unreadable,
    Damaged,
    Gathered,
}

#[derive(Clone, Copy)]
pub struct Sighting {
    turn: Turn,
    table: u64,
    data_file: u64,
    is_data: bool,
    /// How many files show the fault, if one finding stands for them all.
    pub files: Option<usize>,
}

impl Sighting {
    pub(super) fn of(file: &FileRecord, turn: Turn) -> Self {
        Self {
            turn,
            table: file.table_id.map_or(0, |id| id.0),
            data_file: file.data_file_id.0,
            is_data: file.kind == FileKind::Data,
            files: None,
        }
    }

    pub(super) fn as_first_of(self, files: usize) -> Self {
        Self {
            turn: Turn::Gathered,
            files: Some(files),
            ..self
        }
    }

    /// Findings that are sorted by this are in the order of a run that reads every file.
    pub fn order(&self) -> [u64; 4] {
        [
            self.turn as u64,
            self.table,
            self.data_file,
            self.is_data.into(),
        ]
    }
}
