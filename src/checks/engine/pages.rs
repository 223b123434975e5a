//! The stages that follow from a file's pages.

use super::model::Model;
use super::to_read::Expected;
use crate::files::data::{DataFault, Numbers};
use crate::lake::FileRecord;

/// A file whose pages were read.
pub struct FilePages<'a> {
    pub model: &'a Model,
    pub file: &'a FileRecord,
    pub fault: Option<DataFault>,
    /// The name of a field, and what the file's own footer has wrong about it.
    pub contradiction: Option<(String, &'static str)>,
}

/// A delete file whose pages decode.
pub struct DeletedPositions<'a> {
    pub model: &'a Model,
    pub file: &'a FileRecord,
    pub expected: &'a Expected,
    pub positions: &'a Numbers,
}

/// A data file that is visible at the snapshot in focus.
pub struct LiveRowIds<'a> {
    pub model: &'a Model,
    pub file: &'a FileRecord,
    /// How many of its live rows have the id of another live row.
    pub repeated: u64,
    /// The earlier files that have such rows. The others are inlined, or in the file itself.
    pub others: Vec<FileRecord>,
}
