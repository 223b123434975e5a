//! Whether a catalog is the baseline's, and still holds what the baseline saw committed.

use super::format::{Baseline, Commit, uuids};
use crate::checks::engine::{Outline, Reach};
use crate::checks::{Category, Check, CheckRun, Options, Outcome};
use crate::error::{Error, Result};
use crate::lake::sorted::with_key;
use crate::lake::{Snapshot, SnapshotId};
use crate::text::clipped;

pub static CATALOG_ROLLED_BACK: Check = Check {
    id: "catalog_rolled_back",
    rule: "The catalog still holds the last commit that the baseline saw. It runs only with a baseline.",
    impact: "Commits that had succeeded are gone. Their files now look like orphans, and a clean-up would delete them.",
    example: "Last week's backup was copied over the catalog, and new commits have reused the snapshot ids.",
    advice: "Stop the writers, and sweep nothing. Put the newer catalog back if you have it. If the rollback was meant, take a new baseline.",
    reach: Reach::Lake,
    ..Check::in_category(Category::Snapshots)
};

pub(super) enum Standing {
    Continues,
    /// With the finding's message.
    RolledBack(String),
    /// Nothing of the baseline's catalog is left at its address.
    Replaced,
    CommitExpired,
    /// `is_at_address` is all that then speaks for its being the same catalog.
    Unreadable {
        is_at_address: bool,
    },
}

impl Baseline {
    pub(super) fn standing_of(&self, outcome: &Outcome) -> Result<Standing> {
        let is_at_address = self.catalog == outcome.location;
        let (Some(outline), Some(history), Some(_)) =
            (&outcome.outline, &outcome.history, &outcome.vitals)
        else {
            return Ok(Standing::Unreadable { is_at_address });
        };
        let has_marks = !self.uuids.is_empty() || !self.commits.is_empty();
        match (self.shares_past_with(outline), is_at_address) {
            (true, _) => Ok(self.standing_in(outline, history.latest)),
            (false, true) if has_marks => Ok(Standing::Replaced),
            (false, true) => Ok(Standing::Continues),
            (false, false) => Err(Error::BadArgument(format!(
                "the baseline is of another catalog, {}, and not of {}. Take one of this catalog with rocklake_baseline().",
                clipped(&self.catalog),
                outcome.location
            ))),
        }
    }

    fn shares_past_with(&self, outline: &Outline) -> bool {
        let shares_uuid = uuids(outline).any(|uuid| self.uuids.iter().any(|own| own == uuid));
        let mut dated = self.commits.iter().filter(|commit| commit.time.is_some());
        shares_uuid || dated.any(|commit| holds(outline, commit))
    }

    fn standing_in(&self, outline: &Outline, latest: SnapshotId) -> Standing {
        let Some(last) = self.commits.first() else {
            return Standing::Continues;
        };
        if holds(outline, last) {
            return Standing::Continues;
        }
        let is_reused =
            |commit: &Commit| !same_id(outline, commit).is_empty() && !holds(outline, commit);
        let has_older_schema = outline
            .snapshots
            .last()
            .is_some_and(|newest| newest.schema_version < last.schema_version);
        let evidence = if latest.0 < last.snapshot_id {
            format!("It now ends at snapshot {latest}.")
        } else if self.commits.iter().any(is_reused) || has_older_schema {
            format!("Other commits have taken its place, up to snapshot {latest}.")
        } else {
            return Standing::CommitExpired;
        };
        let when = last.time.map_or(String::new(), |time| {
            format!(", committed at {}", time.format("%F %T UTC"))
        });
        Standing::RolledBack(format!(
            "The catalog was rolled back: it no longer holds snapshot {}{when}. {evidence}",
            last.snapshot_id
        ))
    }
}

fn same_id<'a>(outline: &'a Outline, commit: &Commit) -> &'a [Snapshot] {
    with_key(&outline.snapshots, SnapshotId(commit.snapshot_id), |row| {
        row.id
    })
}

fn holds(outline: &Outline, commit: &Commit) -> bool {
    same_id(outline, commit).iter().any(|row| commit.is(row))
}

impl Standing {
    pub fn is_same_catalog(&self) -> bool {
        match self {
            Self::Continues | Self::RolledBack(_) | Self::CommitExpired => true,
            Self::Unreadable { is_at_address } => *is_at_address,
            Self::Replaced => false,
        }
    }

    pub fn report(self, outcome: &mut Outcome, options: &Options) {
        let check = &CATALOG_ROLLED_BACK;
        let mut run = CheckRun::not_run(check, "it was not selected");
        if options.asks_for(check) {
            let message = match self {
                Self::RolledBack(ref message) => Some(message.as_str()),
                Self::Replaced => Some(
                    "The catalog was replaced: it holds none of the commits and tables that the baseline saw at this address.",
                ),
                _ => None,
            };
            if let Some(message) = message {
                outcome.findings.insert(0, check.found(message));
                run.failed = 1;
            }
            run.checked = 1;
            run.skipped = self.why_unproven().map(str::to_owned);
        }
        outcome.runs.push(run);
    }

    fn why_unproven(&self) -> Option<&'static str> {
        match self {
            Self::CommitExpired => Some("the baseline's last commit has expired; take a new one"),
            Self::Unreadable { .. } => Some("the catalog cannot be read whole"),
            Self::Continues | Self::RolledBack(_) | Self::Replaced => None,
        }
    }
}
