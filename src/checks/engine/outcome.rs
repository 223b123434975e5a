//! The result of one run of the checker.

use std::collections::BTreeMap;
use std::time::Duration;

use super::check::{Category, Check, Priority};
use super::finding::Finding;
use super::fix::Group;
use super::tally::Tally;
use crate::lake::{Counters, History, Names, Snapshot, SnapshotId, TableId};

pub struct Outcome {
    /// The catalog's address, without secrets.
    pub location: String,
    /// `None` if nothing could be read.
    pub history: Option<History>,
    pub snapshot: Option<SnapshotId>,
    /// The gravest first, then by check, then in the order of the rows.
    pub findings: Vec<Finding>,
    pub runs: Vec<CheckRun>,
    pub rows_checked: u64,
    /// `None` if rows were lost to damaged storage.
    pub vitals: Option<Vitals>,
    pub bookkeeping: Bookkeeping,
    /// `None` if nothing could be read.
    pub outline: Option<Outline>,
    /// How many files were not read, since they lie outside the share that was asked for.
    pub files_outside_share: usize,
    /// The repairs that some file of a table stands in the way of.
    pub withheld_repairs: Vec<(Group, TableId)>,
}

impl Outcome {
    pub fn status(&self) -> &'static str {
        self.status_of(|_| true)
    }

    /// Those that no baseline has accepted.
    pub fn new_findings(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| !finding.is_known)
    }

    /// Folds each check's findings past `cap` into one, the known apart from the new.
    pub fn fold_past(&mut self, cap: usize) {
        let mut tallies = BTreeMap::<(usize, bool), Tally>::new();
        for finding in std::mem::take(&mut self.findings) {
            let position = self.runs.iter().position(|run| run.check.is(finding.check));
            let group = (position.unwrap_or_default(), finding.is_known);
            // The findings of a common check are one row already.
            let cap = if finding.check.is_common { 1 } else { cap };
            tallies.entry(group).or_default().add(finding, cap);
        }
        for ((_, is_known), tally) in tallies {
            for mut finding in tally.into_findings() {
                finding.is_known = is_known;
                self.findings.push(finding);
            }
        }
        self.findings.sort_by_key(|finding| finding.priority);
    }

    /// The status that these findings alone would give.
    pub fn status_of(&self, is_wanted: impl Fn(&Finding) -> bool) -> &'static str {
        let worst = self.new_findings().find(|finding| is_wanted(finding));
        match worst.map(|finding| finding.priority) {
            Some(Priority::P0) => "critical",
            Some(Priority::P1) => "degraded",
            Some(Priority::P2) | None => "ok",
        }
    }

    /// The errors of the latest snapshot, and those that belong to none.
    pub fn errors_at_latest(&self) -> u64 {
        self.occurrences(|finding| finding.priority.is_error() && !finding.is_past())
    }

    pub fn stored_status(&self) -> &'static str {
        self.status_of(|finding| !finding.is_about_serving())
    }

    /// `None` if serving was not checked.
    pub fn serving_status(&self) -> Option<&'static str> {
        let has_verdict =
            |run: &CheckRun| run.check.category == Category::Serving && run.status() != "skipped";
        let was_checked = self.runs.iter().any(has_verdict);
        was_checked.then(|| self.status_of(Finding::is_about_serving))
    }

    pub fn occurrences(&self, is_wanted: impl Fn(&Finding) -> bool) -> u64 {
        let wanted = self.findings.iter().filter(|finding| is_wanted(finding));
        wanted
            .map(|finding| finding.occurrences)
            .fold(0, u64::saturating_add)
    }
}

pub struct CheckRun {
    pub check: &'static Check,
    pub checked: u64,
    pub failed: u64,
    /// Summed over threads.
    pub duration: Duration,
    /// Why the check did not run, or did not see all that it needs.
    pub skipped: Option<String>,
}

impl CheckRun {
    pub fn not_run(check: &'static Check, reason: &str) -> Self {
        Self {
            check,
            checked: 0,
            failed: 0,
            duration: Duration::ZERO,
            skipped: Some(reason.into()),
        }
    }

    pub fn status(&self) -> &'static str {
        if self.failed > 0 {
            "failed"
        } else if self.skipped.is_some() {
            "skipped"
        } else {
            "passed"
        }
    }
}

/// The catalog's commits and names, as the run saw them.
pub struct Outline {
    /// By id.
    pub snapshots: Vec<Snapshot>,
    pub names: Names,
    pub counters: Counters,
}

/// What the run learned on its way, at the chosen snapshot.
#[derive(Default)]
pub struct Vitals {
    pub schemas: usize,
    pub tables: usize,
    pub data_files: usize,
    /// `None` if the data root was not searched for them.
    pub orphan_files: Option<Vec<String>>,
    pub next_ids: NextIds,
}

/// The lowest values that are safe to hand out.
#[derive(Debug, Clone, Copy, Default)]
pub struct NextIds {
    pub catalog: u64,
    pub file: u64,
    /// The highest that is stored.
    pub schema_version: u64,
}

/// Figures that only some kinds of catalog have. The source fills them in.
#[derive(Debug, Default)]
pub struct Bookkeeping {
    pub format_version: Option<u64>,
    pub writer_epoch: Option<u64>,
    pub retain_from: Option<u64>,
    pub index_entries: Option<u64>,
    pub index_gaps: Option<u64>,
    pub snapshot_gaps: Option<Vec<u64>>,
}
