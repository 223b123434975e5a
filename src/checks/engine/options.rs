//! What one run of the checker covers.

use std::collections::BTreeSet;

use super::check::{Category, Check};
use super::share::Share;
use crate::lake::{SnapshotChoice, TableId};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum FileDepth {
    None,
    List,
    Footers,
    Data,
}

#[derive(Debug, Clone)]
pub struct Options {
    /// `None` checks every retained snapshot.
    pub snapshot: Option<SnapshotChoice>,
    /// The ids of the checks that were not asked for.
    pub left_out: BTreeSet<&'static str>,
    pub table_ids: Option<BTreeSet<TableId>>,
    /// More tables to select, by the names that were typed. The engine adds them to `table_ids`.
    pub table_names: Vec<String>,
    /// `None` lists the files if a data root is known.
    pub files: Option<FileDepth>,
    /// The files whose footers and pages are read.
    pub share: Share,
    pub max_per_check: usize,
    /// Keeps each finding with its edits, for a repair.
    pub is_planning: bool,
    /// The findings will be merged with those of other parts, so none that is gathered from many files is folded.
    pub is_for_merging: bool,
    /// The names of the files that a plan will write, which are not looked for.
    pub planned_files: BTreeSet<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            snapshot: None,
            left_out: BTreeSet::new(),
            table_ids: None,
            table_names: Vec::new(),
            files: None,
            share: Share::default(),
            max_per_check: 1000,
            is_planning: false,
            is_for_merging: false,
            planned_files: BTreeSet::new(),
        }
    }
}

impl Options {
    /// Whether the run reads all that the check needs.
    pub fn asks_for(&self, check: &Check) -> bool {
        !self.left_out.contains(check.id)
    }

    /// Damage to storage is reported whatever was asked for, since no other result can be trusted beside it.
    pub fn reports(&self, check: &Check) -> bool {
        check.category == Category::Storage || self.asks_for(check)
    }

    pub fn reads_footers(&self) -> bool {
        self.files >= Some(FileDepth::Footers)
    }

    pub fn selects_table(&self, table_id: TableId) -> bool {
        self.table_ids
            .as_ref()
            .is_none_or(|ids| ids.contains(&table_id))
    }
}
