//! How findings speak of a RockLake catalog: its keys, its defects and its commands.

use std::collections::BTreeSet;

use super::checks::{self, decoding::VALUE_UNDECODABLE};
use super::defects::*;
use super::keys::key_of;
use crate::catalog::key_text;
use crate::checks::engine::{Check, Defect, Dialect, Evidence, Finding, RESTORE};
use crate::checks::rules::{
    commits, duplicates, files, lifetimes, next_ids, orphans, references, snapshots, statistics,
};
use crate::lake::{RowId, SnapshotId};

#[derive(Default)]
pub struct RockLakeDialect {
    /// The snapshots that `rocklake rebuild` wrote.
    pub rebuilds: BTreeSet<SnapshotId>,
    /// The ids that `rocklake checkpoint restore` took.
    pub restores: BTreeSet<SnapshotId>,
    /// Of all its defects, only those of its import can then be at work.
    pub has_only_ducklake_commits: bool,
}

impl Dialect for RockLakeDialect {
    fn own_checks(&self) -> Vec<&'static Check> {
        checks::all()
    }

    fn unreadable_row_check(&self) -> &'static Check {
        &VALUE_UNDECODABLE
    }

    fn key_of(&self, row: &RowId) -> Option<Vec<u8>> {
        Some(key_of(row))
    }

    fn name_of(&self, row: &RowId) -> String {
        key_text(&key_of(row))
    }

    fn defect_behind(&self, finding: &Finding) -> Option<Defect> {
        if self.has_only_ducklake_commits
            && !matches!(
                finding.evidence?,
                Evidence::NotImported | Evidence::NoNextIds(_)
            )
        {
            return None;
        }
        Some(match finding.evidence? {
            Evidence::OneOfSeveral => FIRST_ROW_ONLY,
            Evidence::NotEnded => IGNORED_END,
            Evidence::NoRow => IGNORED_WRITE,
            Evidence::EmptyDeleteFile => EMPTY_DELETE_FILE,
            Evidence::Overwritten => INLINED_OVERWRITE,
            Evidence::MergeKeptInputs => IGNORED_COMPACTION,
            Evidence::EndedByRename => RENAME_AS_DROP,
            Evidence::ColumnIdShared => WRONG_TABLE_COLUMN,
            Evidence::TableIdShared => NO_CONFLICT_CHECK,
            Evidence::Nameless => NAMELESS_DEFINITION,
            Evidence::ZeroIds => ZEROED_LAYOUT,
            Evidence::StatisticsOfNoTable => COLLAPSED_STATISTICS,
            Evidence::TotalsDoubled => DOUBLED_STATISTICS,
            Evidence::BoundsNotWidened => FROZEN_BOUNDS,
            Evidence::FileFieldsLost => DROPPED_FILE_FIELDS,
            Evidence::WrittenAt(snapshot) | Evidence::NoNextIds(snapshot)
                if self.rebuilds.contains(&snapshot) =>
            {
                REBUILD
            }
            Evidence::NotImported | Evidence::NoNextIds(_) => LOSSY_IMPORT,
            Evidence::LeftBehindAt(snapshot) if self.restores.contains(&snapshot) => {
                PARTIAL_RESTORE
            }
            _ => return None,
        })
    }

    fn advice_for(&self, finding: &Finding) -> Option<&'static str> {
        if finding.is_past() {
            return Some(
                "Only past snapshots have this fault. Avoid time travel to them; it clears once `rocklake gc` passes them.",
            );
        }
        if finding.manual_advice == RESTORE {
            return Some(
                "Restore the catalog from a backup, or correct the row that rocklake_get(key) shows.",
            );
        }
        let (_, advice) = ADVICE.iter().find(|(check, _)| check.is(finding.check))?;
        Some(advice)
    }

    fn needs_every_footer(&self) -> bool {
        true
    }

    fn writes_ahead_of_commit(&self) -> bool {
        true
    }

    fn keeps_shared_files(&self) -> bool {
        true
    }

    fn hides_covered_files(&self) -> bool {
        true
    }
}

const NOT_REBUILT: &str = "The statistics repair cannot mend this while a file of the table is missing or unreadable, nor for a variant. Deal with the table's other findings first, or copy its rows to a new table.";

/// A RockLake catalog cannot be edited in SQL, and has repairs that a finding may have to wait for.
static ADVICE: &[(&Check, &str)] = &[
    (
        &next_ids::SNAPSHOT_NEXT_IDS_BEHIND,
        "Rows begin past the latest snapshot, and a new snapshot would publish them. Deal with lifetime_past_latest first.",
    ),
    (
        &snapshots::CHANGES_WITHOUT_SNAPSHOT,
        "Nothing needs doing: the commit that takes this id replaces the row.",
    ),
    (
        &lifetimes::LIFETIME_PAST_LATEST,
        "A commit was cut short, or the snapshot counter went back. Look at the row with rocklake_get(key) before anything else commits.",
    ),
    (
        &references::columns::COLUMN_WITHOUT_TABLE,
        "Run the default repair, so that the id is not used again. Then create the table anew.",
    ),
    (
        &references::layouts::LAYOUT_PLACEHOLDER,
        "Do not rely on the setting: RockLake 0.47 cannot store it from DuckDB. Queries still return the right rows.",
    ),
    (
        &duplicates::files::FILE_ID_DUPLICATE,
        "Run the default repair so that no more ids repeat. Then copy the affected tables to new ones, and check their rows.",
    ),
    (
        &commits::creations::CREATE_LOST,
        "Create it again, one object in each commit.",
    ),
    (
        &commits::drops::DROP_IGNORED,
        "It has been used since, so the drop may no longer be wanted. Empty or drop its contents, then run the drops repair.",
    ),
    (
        &commits::alterations::ALTER_LOST,
        "Keep the comment elsewhere: RockLake 0.47 does not store comments from DuckDB.",
    ),
    (
        &commits::merges::MERGE_INPUTS_LIVE,
        "The inputs cannot be told from the row counts, or the table changed since. Copy its distinct rows to a new table, and do not compact through RockLake.",
    ),
    (
        &orphans::INLINED_ROW_ORPHANED,
        "Read them with rocklake_table('inlined_insert'). A repair deletes them only once their table is gone and they began below the retention floor.",
    ),
    (&statistics::bounds::BOUNDS_INVERTED, NOT_REBUILT),
    (&statistics::bounds::BOUND_UNPARSABLE, NOT_REBUILT),
    (&statistics::bounds::TABLE_BOUNDS_TOO_NARROW, NOT_REBUILT),
    (&statistics::flags::TABLE_FLAGS_WRONG, NOT_REBUILT),
    (&files::footers::FOOTER_OUTSIDE_BOUNDS, NOT_REBUILT),
    (&files::flags::FOOTER_CONTRADICTS_FLAGS, NOT_REBUILT),
];
