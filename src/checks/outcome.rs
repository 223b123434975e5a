//! The result of one run of the checker.

use std::time::Duration;

use super::{Check, Finding, Priority};
use crate::catalog::Header;
use crate::store::Location;

pub struct CheckRun {
    pub check: &'static Check,
    pub checked: u64,
    pub failed: u64,
    /// Summed over threads. Checks that share a pass each show all of its time.
    pub duration: Duration,
    /// Why the check did not run, or did not see all that it needs.
    pub skipped: Option<String>,
}

impl CheckRun {
    pub fn status(&self) -> &'static str {
        match (self.failed, &self.skipped) {
            (0, None) => "passed",
            (0, Some(_)) => "skipped",
            _ => "failed",
        }
    }
}

/// The lowest values that are safe to hand out.
#[derive(Debug, Clone, Copy, Default)]
pub struct NextIds {
    pub catalog: u64,
    pub file: u64,
    /// The highest that is stored.
    pub schema_version: u64,
}

/// What the run learned on its way, at the chosen snapshot.
#[derive(Default)]
pub struct Vitals {
    pub schemas: usize,
    pub tables: usize,
    pub data_files: usize,
    pub snapshot_gaps: Vec<u64>,
    pub index_entries: u64,
    pub index_gaps: u64,
    /// `None` if the data root was not searched for them.
    pub orphan_files: Option<Vec<String>>,
    pub next_ids: NextIds,
}

pub struct Outcome {
    pub location: Location,
    /// `None` if no manifest could be read.
    pub header: Option<Header>,
    pub snapshot: Option<u64>,
    /// The gravest first, then by check, then in key order.
    pub findings: Vec<Finding>,
    pub runs: Vec<CheckRun>,
    pub rows_checked: u64,
    /// `None` if keys were lost to damaged storage.
    pub vitals: Option<Vitals>,
}

impl Outcome {
    pub fn worst(&self) -> Option<Priority> {
        self.findings.first().map(|finding| finding.priority)
    }

    pub fn status(&self) -> &'static str {
        match self.worst() {
            Some(Priority::P0) => "critical",
            Some(Priority::P1) => "degraded",
            _ => "ok",
        }
    }

    pub fn occurrences(&self, wanted: impl Fn(&Finding) -> bool) -> u64 {
        self.findings
            .iter()
            .filter(|finding| wanted(finding))
            .map(|finding| finding.occurrences)
            .fold(0, u64::saturating_add)
    }
}
