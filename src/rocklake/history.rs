//! RockLake's history: one retention floor, and the marks that its export, excise and restore commands leave.

use super::own_rows::OwnRows;
use crate::catalog::Header;
use crate::checks::engine::RowsByTable;
use crate::lake::{
    Coverage, Definitions, History, LARGEST_ID, Lifetime, SchemaId, SnapshotId, UnreadableKind,
};

const MOST_RESTORES: usize = 64;

pub struct Timeline {
    pub history: History,
    /// The retained snapshots without a row.
    pub gaps: Vec<Lifetime>,
    pub restores: Vec<Restore>,
}

/// A `checkpoint restore`, which leaves an id without a commit.
#[derive(Clone, Copy)]
pub struct Restore {
    pub at: SnapshotId,
    pub checkpoint: SnapshotId,
}

impl Timeline {
    pub fn of(header: &Header, lake: &Definitions, by_table: &RowsByTable, own: &OwnRows) -> Self {
        let latest = SnapshotId(header.latest);
        let floor = SnapshotId(header.floor).min(latest);
        let mut gaps = gaps(lake, floor, latest);
        let restores = restores(lake, by_table, own, &gaps);
        let is_from_ducklake = is_from_ducklake(lake);
        let mut expired = Vec::new();
        if is_from_ducklake {
            expired.extend(gaps.extract_if(.., |gap| is_expiry(*gap, latest, lake, &restores)));
            if floor == SnapshotId::FIRST
                && lake.snapshots.first().is_some_and(|first| first.id > floor)
            {
                expired.insert(0, Lifetime::only(floor));
            }
        }
        let history = History {
            latest,
            retained: retained(floor, &expired),
            excised_before: excised_before(header, lake, own),
            exported: exported(lake),
            is_from_ducklake,
            has_only_ducklake_commits: is_from_ducklake && !own.has_server_commit,
            last_expired: expired.last().map(|gap| gap.end.previous()),
        };
        Self {
            history,
            gaps,
            restores,
        }
    }

    pub fn is_restore(&self, snapshot: SnapshotId) -> bool {
        self.restores.iter().any(|restore| restore.at == snapshot)
    }
}

/// DuckLake counts snapshots and schemas from 0, and RockLake from 1.
fn is_from_ducklake(lake: &Definitions) -> bool {
    let has_snapshot_0 = lake
        .snapshots
        .first()
        .is_some_and(|first| first.id == SnapshotId::FIRST);
    has_snapshot_0
        || lake
            .schemas
            .first()
            .is_some_and(|first| first.id == SchemaId(0))
}

/// DuckLake's expiry removes a snapshot together with its change list.
fn is_expiry(gap: Lifetime, latest: SnapshotId, lake: &Definitions, restores: &[Restore]) -> bool {
    let recorded = lake.changes.recorded();
    let next_recorded = recorded.get(recorded.partition_point(|&snapshot| snapshot < gap.begin));
    let has_change_list = next_recorded.is_some_and(|&snapshot| gap.contains(snapshot));
    let is_restore = restores.iter().any(|restore| restore.at == gap.begin);
    !has_change_list && !is_restore && !gap.contains(latest)
}

/// `expired` is in order.
fn retained(floor: SnapshotId, expired: &[Lifetime]) -> Coverage {
    let mut spans = Vec::new();
    let mut begin = floor;
    for gap in expired {
        spans.push(Lifetime::between(begin, gap.begin));
        begin = gap.end;
    }
    spans.push(Lifetime::since(begin));
    spans.into_iter().collect()
}

fn excised_before(header: &Header, lake: &Definitions, own: &OwnRows) -> SnapshotId {
    let recorded = own
        .excisions
        .iter()
        .map(|excision| excision.row.before_snapshot)
        .max()
        .unwrap_or(0);
    // An excision writes its record last, so one that was cut short shows only in the snapshots that it took.
    let lacks_first_snapshots = lake
        .snapshots
        .first()
        .is_some_and(|first| first.id > SnapshotId(1));
    SnapshotId(if lacks_first_snapshots {
        recorded.max(header.floor)
    } else {
        recorded
    })
}

/// An export drops the next ids. A snapshot without a row counts as the next one does.
fn exported(lake: &Definitions) -> Coverage {
    let mut spans: Vec<Lifetime> = Vec::new();
    let mut begin = SnapshotId::FIRST;
    for run in lake
        .snapshots
        .chunk_by(|a, b| a.next_file_id.is_none() == b.next_file_id.is_none())
    {
        let end = run[run.len() - 1].id.next();
        if run[0].next_file_id.is_none() {
            spans.push(Lifetime::between(begin, end));
        }
        begin = end;
    }
    spans.into_iter().collect()
}

fn gaps(lake: &Definitions, floor: SnapshotId, latest: SnapshotId) -> Vec<Lifetime> {
    let mut present: Vec<_> = lake.snapshots.iter().map(|snapshot| snapshot.id).collect();
    present.extend(
        lake.unreadable
            .ids(UnreadableKind::Snapshot)
            .map(SnapshotId),
    );
    present.sort_unstable();
    let mut gaps = Vec::new();
    let mut expected = floor.max(SnapshotId(1));
    for id in present.into_iter().chain([latest.next()]) {
        // An id that is out of range has its own finding, and says nothing of those below it.
        if id > expected && id.0 <= LARGEST_ID {
            gaps.push(Lifetime::between(expected, id));
        }
        expected = expected.max(id.next());
    }
    gaps
}

fn restores(
    lake: &Definitions,
    by_table: &RowsByTable,
    own: &OwnRows,
    gaps: &[Lifetime],
) -> Vec<Restore> {
    if own.checkpoints.is_empty() {
        return Vec::new();
    }
    // A repair fills in the row of the id that a restore skipped.
    let filled = lake
        .snapshots
        .iter()
        .filter(|snapshot| snapshot.is_by_repair)
        .map(|snapshot| snapshot.id);
    let skipped = gaps.iter().map(|gap| gap.begin).chain(filled);
    let without_changes =
        skipped.filter(|&id| id > SnapshotId::FIRST && !lake.changes.is_recorded(id));
    without_changes
        .take(MOST_RESTORES)
        .filter_map(|at| restore_at(at, lake, by_table, own))
        .collect()
}

/// A restore ends each definition that began after its checkpoint, and no other.
fn restore_at(
    at: SnapshotId,
    lake: &Definitions,
    by_table: &RowsByTable,
    own: &OwnRows,
) -> Option<Restore> {
    let lifetimes = (lake.schemas.iter().map(|row| row.lifetime))
        .chain(lake.tables.iter().map(|row| row.lifetime))
        .chain(by_table.columns.read_unordered().map(|row| row.lifetime))
        .chain(lake.views.iter().map(|row| row.lifetime));
    let mut last_kept = SnapshotId::FIRST;
    let mut first_ended = at.previous();
    for lifetime in lifetimes {
        if lifetime.contains(at) {
            last_kept = last_kept.max(lifetime.begin);
        } else if lifetime.end == at {
            first_ended = first_ended.min(lifetime.begin);
        }
    }
    let checkpoints = own
        .checkpoints
        .iter()
        .map(|checkpoint| SnapshotId(checkpoint.snapshot_id));
    let checkpoint = checkpoints
        .filter(|snapshot| (last_kept..first_ended).contains(snapshot))
        .max()?;
    Some(Restore { at, checkpoint })
}
