//! How findings speak of one kind of catalog.

use super::check::Check;
use super::evidence::Defect;
use super::finding::Finding;
use crate::lake::RowId;

pub trait Dialect: Sync {
    /// The checks that only this kind of catalog has.
    fn own_checks(&self) -> Vec<&'static Check>;

    /// The check that reports a row which cannot be used. While it is on, that row's echoes are left out.
    fn unreadable_row_check(&self) -> &'static Check;

    /// The row's key, if this kind of catalog has keys.
    fn key_of(&self, row: &RowId) -> Option<Vec<u8>>;

    /// What a message calls the row.
    fn name_of(&self, row: &RowId) -> String;

    /// The known defect of this kind's writer that leaves such a finding.
    fn defect_behind(&self, finding: &Finding) -> Option<Defect>;

    /// Advice in this kind's own commands, in place of the check's.
    fn advice_for(&self, finding: &Finding) -> Option<&'static str>;

    /// Whether its statistics repair gives up on a table with a file that it cannot read.
    fn needs_every_footer(&self) -> bool;

    /// Whether statistics and settings are stored before their commit is, so that a busy catalog has some without one.
    fn writes_ahead_of_commit(&self) -> bool {
        false
    }

    /// Whether its clean-up keeps a file that any row still names, so that a restore gives a new table the old files.
    fn keeps_shared_files(&self) -> bool {
        false
    }

    /// Whether a file is left out of queries when a later one covers its row ids.
    fn hides_covered_files(&self) -> bool {
        false
    }
}
