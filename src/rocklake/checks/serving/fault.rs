//! One way in which a table is served wrongly.

use crate::checks::engine::Edit;
use crate::lake::SnapshotId;

pub struct Fault {
    /// A whole sentence.
    pub message: String,
    pub since: SnapshotId,
    pub rows: Option<u64>,
    pub paths: Vec<String>,
    /// Empty if no change of storage mends it.
    pub edits: Vec<Edit>,
}

impl Fault {
    pub fn new(message: String, since: SnapshotId) -> Self {
        Self {
            message,
            since,
            rows: None,
            paths: Vec::new(),
            edits: Vec::new(),
        }
    }
}
