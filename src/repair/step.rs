//! One row of a repair's result.

use std::sync::Arc;

use crate::checks::{Finding, Fix, Group};
use crate::store::Overlay;

const FENCES: &str = "Applying fences a running RockLake server, which must then be restarted.";
pub(super) const FENCED: &str =
    "A RockLake server that was running is now fenced and must be restarted.";

pub(super) const UNDO_ACTION: &str = "undo";
/// What the `repair` column calls the steps for a file that the operator named.
pub(super) const REGISTER_FILES: &str = "register_files";
pub(super) const RETIRE_FILES: &str = "retire_files";
pub(super) const RESTORE: &str = "restore";
pub(super) const REVERT: &str = "revert";
const REGISTER_DELETE_FILE_ACTION: &str = "register_delete_file";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Status {
    Proposed,
    Applied,
    Skipped,
    Manual,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Proposed => "proposed",
            Self::Applied => "applied",
            Self::Skipped => "skipped",
            Self::Manual => "manual",
        }
    }
}

/// Why some steps exist. It is stored in audit entries, so it is text.
#[derive(Debug, Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Origin {
    pub repair: Option<String>,
    pub action: Option<String>,
    pub check_id: Option<String>,
    pub reason: String,
}

impl Origin {
    pub(super) fn of(finding: &Finding) -> Self {
        let fix = finding.fix.as_ref();
        Self {
            repair: fix.map(|fix| fix.group.name().into()),
            action: fix.map(|fix| fix.action.into()),
            check_id: Some(finding.check.id.into()),
            reason: finding.message.clone(),
        }
    }

    pub(super) fn of_fix(finding: &Finding, fix: &Fix) -> Self {
        Self {
            repair: Some(fix.group.name().into()),
            action: Some(fix.action.into()),
            ..Self::of(finding)
        }
    }

    /// `None` for a finding without a repair, and for a group of a later release in an audit entry.
    pub(super) fn group(&self) -> Option<Group> {
        let name = self.repair.as_deref()?;
        Group::ALL
            .iter()
            .copied()
            .find(|group| group.name() == name)
    }

    fn is_about_named_file(&self) -> bool {
        matches!(self.repair.as_deref(), Some(REGISTER_FILES | RETIRE_FILES))
    }

    fn risk(&self) -> &'static str {
        match (self.action.as_deref(), self.group()) {
            (Some(UNDO_ACTION), _) => "Medium: the fault that the repair mended comes back.",
            (Some(REGISTER_DELETE_FILE_ACTION), _) => {
                "High: the catalog becomes right, but RockLake 0.47.11 cannot serve a live delete file, so DuckDB then reads no table through it. Name lost_commits instead, unless you are about to leave RockLake with rocklake_copy."
            }
            (Some("end_column_comments"), _) => {
                "Medium: every column loses its comment. Earlier snapshots keep them."
            }
            (Some("rewrite_data_file"), _) => {
                "Low: a copy of the file without its deleted rows takes its place, and the old file stays for earlier snapshots."
            }
            (_, Some(Group::Serving)) => "Low: every snapshot shows the same rows as before.",
            _ if self.is_about_named_file() => {
                "Medium: it changes what the latest snapshot shows, on your word alone. Earlier snapshots stay as they are."
            }
            (_, Some(Group::Partitions)) => {
                "Low: no row begins or ends. A table whose files fit no bucket loses its partitioning, which ALTER TABLE can set again."
            }
            (Some(RESTORE | REVERT), _) => {
                "Medium: it changes what the latest snapshot shows. Earlier snapshots stay as they are."
            }
            (_, Some(group)) if group.is_of_remedies() => {
                "Medium: it corrects stored rows, and so also what earlier snapshots show."
            }
            (_, Some(Group::Imports | Group::Statistics)) => "Low: no row begins or ends.",
            (_, Some(Group::Unlock)) => "Low: the file holds no rows, and a copy is kept.",
            (_, Some(group)) if !group.is_default() => {
                "Medium: it changes what the latest snapshot shows. Earlier snapshots stay as they are."
            }
            _ => {
                "Low: it follows from the stored rows, and every snapshot shows the same rows as before."
            }
        }
    }
}

#[derive(Debug, Clone)]
pub struct Step {
    /// The steps of one fix share this.
    pub origin: Arc<Origin>,
    pub status: Status,
    pub key: Option<Vec<u8>>,
    /// The file that the step replaces, if it is not about a key.
    pub object: Option<String>,
    pub before: Option<Vec<u8>>,
    pub after: Option<Vec<u8>>,
    /// What to do about a step that is not carried out.
    pub advice: Option<String>,
    /// For a step of a plain DuckLake, with secrets redacted.
    pub sql: Option<String>,
}

impl Step {
    pub(super) fn proposed(origin: Arc<Origin>) -> Self {
        Self {
            origin,
            status: Status::Proposed,
            key: None,
            object: None,
            before: None,
            after: None,
            advice: None,
            sql: None,
        }
    }

    /// A step that is not carried out.
    pub(super) fn left(
        status: Status,
        origin: impl Into<Arc<Origin>>,
        key: Option<Vec<u8>>,
        advice: String,
    ) -> Self {
        Self {
            status,
            key,
            advice: Some(advice),
            ..Self::proposed(origin.into())
        }
    }

    pub(super) fn for_finding(status: Status, finding: &Finding, advice: String) -> Self {
        Self::left(status, Origin::of(finding), finding.key.clone(), advice)
    }

    pub(super) fn skipped(self, advice: &str) -> Self {
        Self {
            status: Status::Skipped,
            advice: Some(advice.into()),
            ..self
        }
    }

    pub(super) fn is_about_named_file(&self) -> bool {
        self.origin.is_about_named_file()
    }

    pub(super) fn is_of_default_group(&self) -> bool {
        self.origin.group().is_some_and(Group::is_default)
    }

    pub fn risk(&self) -> Option<String> {
        let fencing = match self.status {
            Status::Proposed | Status::Applied if self.sql.is_some() => {
                return Some(self.origin.risk().into());
            }
            Status::Proposed => FENCES,
            Status::Applied => FENCED,
            Status::Skipped | Status::Manual => return None,
        };
        Some(format!("{} {fencing}", self.origin.risk()))
    }
}

pub(super) fn overlay_of(steps: &[Step]) -> Overlay {
    let of_keys = steps
        .iter()
        .filter_map(|step| Some((step.key.as_deref()?, step.after.as_deref())));
    of_keys.collect()
}

#[derive(Debug, Clone)]
pub struct Report {
    pub steps: Vec<Step>,
    pub plan_id: String,
    /// Set once something is applied.
    pub repair_id: Option<String>,
    /// What verify found before and after the write.
    pub errors_before: Option<u64>,
    pub errors_after: Option<u64>,
}
