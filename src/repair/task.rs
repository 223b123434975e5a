//! The unit of a plan.

use std::sync::Arc;

use super::fixes::lost_commit::LostCommit;
use super::step::{Origin, Status, Step};
use crate::checks::{Category, Edit, Finding, Fix, Group, Remedy};
use crate::lake::{FileId, TableId};

/// A part of the plan that is carried out whole or not at all.
pub(super) struct Task<'a> {
    pub origin: Arc<Origin>,
    /// What the result shows if the task is left out.
    pub key: Option<Vec<u8>>,
    pub table_id: Option<TableId>,
    pub work: Work<'a>,
}

pub(super) enum Work<'a> {
    Mend(&'a Finding, &'a Fix),
    Commit(LostCommit<'a>),
    /// Writes a data file again without the rows that its delete files name.
    Rewrite(TableId, FileId),
    RebuildStatistics(TableId),
}

impl Task<'_> {
    pub fn left(&self, status: Status, advice: String) -> Step {
        Step::left(status, self.origin.clone(), self.key.clone(), advice)
    }

    /// The files whose footers it reads in order to register them.
    pub fn lost_files(&self) -> impl Iterator<Item = &str> {
        let (edits, reads_footer_of_deletes) = match &self.work {
            Work::Mend(_, fix) => (&fix.edits[..], true),
            Work::Commit(commit) => (&commit.edits[..], false),
            Work::Rewrite(..) | Work::RebuildStatistics(_) => (&[][..], false),
        };
        edits.iter().filter_map(move |edit| match edit {
            Edit::RegisterData { path, .. } => Some(path.as_str()),
            Edit::RegisterDeletes { path, .. } if reads_footer_of_deletes => Some(path.as_str()),
            _ => None,
        })
    }

    /// Whether it lets the checks see stored rows that they could not, and so may unmask their faults.
    pub fn unmasks(&self) -> bool {
        let Work::Mend(finding, fix) = self.work else {
            return false;
        };
        match fix.group {
            // A row that did not decode kept the checks from its whole table.
            Group::Indexes => finding.check.category == Category::ValueDecoding,
            // Ids at or above a counter passed for those of a commit under way.
            Group::Counters => !fix.appends_snapshot,
            // These bring back a row under a wrong key, and what a rename ended.
            Group::SystemKeys | Group::Renames => true,
            _ => fix.remedy().is_some_and(Remedy::unmasks),
        }
    }
}
