//! Deletes that left no mark. The table stage finds them, and `recovery.rs` reports them with their files.

use rustc_hash::FxHashSet;

use super::loss::{Loss, single_file_fix};
use super::traces;
use crate::checks::engine::*;
use crate::lake::{Lifetime, RowId, SnapshotId, TableChange, Verb};

pub static RULES: &[Rule] = &[
    Rule(&DELETE_LOST, Stage::Table(find_lost_deletes)),
    Rule(
        &INLINED_HISTORY_LOST,
        Stage::Table(updates_keep_old_versions),
    ),
];

const OF_ROWS: Check = Check {
    reads: &[Input::DataFiles, Input::InlinedRows, Input::InlinedDeletes],
    ..Check::in_category(Category::Commits)
};

pub static DELETE_LOST: Check = Check {
    id: "delete_lost",
    rule: "A commit that deleted from a table begins a delete or ends a file or row there. It is P1 once the commit is below the retention floor.",
    impact: "The deleted rows are still in the table. After an UPDATE, both the old and the new rows are.",
    example: "Snapshot 17 lists `deleted_from_table:4`, and nothing of table 4 begins or ends at 17.",
    advice: "Run the DELETE again if its rows are still in the table. If you do not know which it meant, look for its delete file among the orphan files.",
    repair: Some((Group::LostCommits, "remove_deleted_rows")),
    ..OF_ROWS
};

fn find_lost_deletes(table: &TableRows, report: &mut Report) -> usize {
    let mut last_ends = None;
    for (change, fate) in fates(table) {
        if fate == Fate::Lost {
            let mut span = table.model.rest_of_table(table.id, change.snapshot);
            let last_ends = last_ends.get_or_insert_with(|| LastEnds::of(table));
            span.end = span.end.min(last_ends.of_rows_before(change.snapshot));
            if let Some(replaced_at) = next_vector(table, change.snapshot) {
                span.end = span.end.min(replaced_at);
            }
            report.note_lost(LostCommit { change, span });
        }
    }
    table.changes().len()
}

/// A deletion vector replaces the one before it, row and all, and holds that one's deletes from its own begin on.
fn next_vector(table: &TableRows, snapshot: SnapshotId) -> Option<SnapshotId> {
    let vectors = table.delete_files().filter(|file| file.is_vector);
    vectors
        .map(|file| file.lifetime.begin)
        .filter(|&begin| begin > snapshot)
        .min()
}

pub(super) fn findings(files: &ListedFiles) -> Vec<(TableChange, Finding)> {
    let mut findings = Vec::new();
    if files.lost_commits.is_empty() {
        return findings;
    }
    let model = files.model;
    let placeholders = model
        .rows
        .delete_files
        .iter()
        .filter(|file| file.path.is_empty());
    let placeholder_begins: FxHashSet<_> = placeholders.map(|file| file.lifetime.begin).collect();
    let vectors = model.rows.delete_files.iter().filter(|file| file.is_vector);
    let vector_begins: FxHashSet<_> = vectors
        .map(|file| (file.table_id, file.lifetime.begin))
        .collect();
    for loss in Loss::all(files, Verb::is_delete) {
        let TableChange {
            table_id,
            snapshot,
            verb,
        } = loss.change;
        let message = format!(
            "The DELETE in snapshot {snapshot} was lost: the rows that it removed from {} are visible again.",
            model.names.label(table_id)
        );
        let evidence = if vector_begins.contains(&(Some(table_id), loss.span.end)) {
            Evidence::VectorReplaced
        } else if verb == Verb::InlinedDelete {
            Evidence::NoRow
        } else if placeholder_begins.contains(&snapshot) {
            Evidence::EmptyDeleteFile
        } else {
            Evidence::NotEnded
        };
        let mut finding = loss.finding(&DELETE_LOST, message, model).shows(evidence);
        if let Some(path) = loss.only_file() {
            let edit = Edit::RegisterDeletes {
                table_id,
                path: path.into(),
            };
            finding.single_file_fix = Some(single_file_fix("register_delete_file", edit));
        }
        findings.push((loss.change, finding));
    }
    findings
}

static INLINED_HISTORY_LOST: Check = Check {
    id: "inlined_history_lost",
    priority: Priority::P2,
    rule: "An UPDATE of an inlined row ends the old version.",
    impact: "The table is right now, but time travel to before the UPDATE misses the row.",
    example: "A row that was inserted at snapshot 16 and updated at 17 has one version, which begins at 17.",
    advice: "The old values are gone. Set DATA_INLINING_ROW_LIMIT 0 if you need their history.",
    ..OF_ROWS
};

fn updates_keep_old_versions(table: &TableRows, report: &mut Report) -> usize {
    for (TableChange { snapshot, .. }, fate) in fates(table) {
        if fate == Fate::Overwritten {
            let message = format!(
                "Snapshot {snapshot} overwrote inlined rows of {} without keeping their old versions.",
                table.label()
            );
            let finding = INLINED_HISTORY_LOST
                .found(message)
                .at_row(RowId::Changes(snapshot))
                .in_table(table.id);
            report.add(
                finding
                    .during(Lifetime::only(snapshot.previous()))
                    .shows(Evidence::Overwritten),
            );
        }
    }
    table.changes().len()
}

/// What became of a delete.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Stored,
    /// Its mark may have been removed by right.
    Unprovable,
    /// It was the first half of an UPDATE, whose second half replaced the row in place.
    Overwritten,
    Lost,
}

fn fates(table: &TableRows) -> Vec<(TableChange, Fate)> {
    if table.has_unreadable_rows || table.last_change(Verb::is_delete).is_none() {
        return Vec::new();
    }
    let marks = Marks::of(table);
    let mut fates = Vec::new();
    for &change in traces::provable_changes(table) {
        match change.verb {
            Verb::Delete => fates.push((change, marks.fate_of_delete(change.snapshot))),
            Verb::InlinedDelete => {
                fates.push((change, marks.fate_of_inlined_delete(change.snapshot)))
            }
            _ => {}
        }
    }
    fates
}

struct Marks<'a> {
    table: &'a TableRows<'a>,
    file_deletes: FxHashSet<SnapshotId>,
    inlined_deletes: FxHashSet<SnapshotId>,
    inlined_begins: FxHashSet<SnapshotId>,
    /// Where an inlined row begins whose id is that of a row in a file: the new half of an UPDATE.
    updates_of_files: FxHashSet<SnapshotId>,
    last_inlined_removal: Option<SnapshotId>,
    first_inlined_delete: Option<SnapshotId>,
    first_delete_file: Option<SnapshotId>,
    last_file_delete: Option<SnapshotId>,
    backdated_deletes: FxHashSet<SnapshotId>,
}

impl<'a> Marks<'a> {
    fn of(table: &'a TableRows<'a>) -> Self {
        let first_inlined_delete = table
            .changes()
            .iter()
            .find(|change| change.verb == Verb::InlinedDelete);
        Self {
            table,
            first_inlined_delete: first_inlined_delete.map(|change| change.snapshot),
            first_delete_file: table.delete_files().map(|file| file.lifetime.begin).min(),
            last_file_delete: table.last_change(|verb| verb == Verb::Delete),
            backdated_deletes: traces::backdated_deletes(table)
                .iter()
                .map(|delete| delete.committed_at)
                .collect(),
            file_deletes: traces::file_deletes(table),
            inlined_deletes: traces::inlined_deletes(table),
            inlined_begins: traces::inlined_begins(table),
            updates_of_files: updates_of_files(table),
            last_inlined_removal: table
                .last_change(|verb| matches!(verb, Verb::InlinedDelete | Verb::Flush)),
        }
    }

    fn fate_of_delete(&self, snapshot: SnapshotId) -> Fate {
        if self.file_deletes.contains(&snapshot) {
            Fate::Stored
        } else if self.table.model.history.came_by_export(snapshot)
            || self.may_leave_no_mark(snapshot)
            || self.may_be_flush_of_deletes(snapshot)
            || self.is_stamped_too_early(snapshot)
        {
            Fate::Unprovable
        } else {
            Fate::Lost
        }
    }

    /// In DuckLake, the rows that it ended may have expired, or it may have deleted only what its own transaction wrote.
    fn may_leave_no_mark(&self, snapshot: SnapshotId) -> bool {
        let history = &self.table.model.history;
        let has_expired = history.last_expired.is_some() && !history.keeps_rows_ended_at(snapshot);
        let also_inserted = self.table.verbs_at(snapshot).any(Verb::is_insert);
        has_expired || (history.has_only_ducklake_commits && also_inserted)
    }

    /// DuckLake lists a flush of inlined deletes as a delete, and back-dates the delete file.
    fn may_be_flush_of_deletes(&self, snapshot: SnapshotId) -> bool {
        let history = &self.table.model.history;
        let may_have_inlined_deletes = history.last_expired.is_some()
            || self
                .first_inlined_delete
                .is_some_and(|first| first < snapshot);
        let has_earlier_delete_file = self.first_delete_file.is_some_and(|begin| begin < snapshot);
        history.is_from_ducklake && may_have_inlined_deletes && has_earlier_delete_file
    }

    /// Its delete file is there under another commit's snapshot, which has a check of its own.
    fn is_stamped_too_early(&self, snapshot: SnapshotId) -> bool {
        self.backdated_deletes.contains(&snapshot)
    }

    fn fate_of_inlined_delete(&self, snapshot: SnapshotId) -> Fate {
        if self.inlined_deletes.contains(&snapshot) {
            Fate::Stored
        } else if !self.table.model.history.has_all_rows_of(snapshot)
            || self.may_leave_no_mark(snapshot)
            || self.may_have_been_flushed(snapshot)
        {
            Fate::Unprovable
        } else if self.inlined_begins.contains(&snapshot)
            && !self.updates_of_files.contains(&snapshot)
        {
            Fate::Overwritten
        } else if self.was_updated_again_later(snapshot) {
            Fate::Unprovable
        } else {
            Fate::Lost
        }
    }

    fn may_have_been_flushed(&self, snapshot: SnapshotId) -> bool {
        let is_in_a_file =
            self.file_deletes.contains(&snapshot) || self.last_file_delete > Some(snapshot);
        self.table.model.history.has_only_ducklake_commits && is_in_a_file
    }

    /// A later UPDATE in place moves the row's begin again, and so removes the mark of this one.
    fn was_updated_again_later(&self, snapshot: SnapshotId) -> bool {
        let was_update = self.table.did(snapshot, Verb::InlinedInsert);
        was_update
            && !self.inlined_begins.contains(&snapshot)
            && self.last_inlined_removal > Some(snapshot)
    }
}

fn updates_of_files(table: &TableRows) -> FxHashSet<SnapshotId> {
    if table.inlined.is_empty() {
        return FxHashSet::default();
    }
    let mut rows: Vec<_> = table.inlined.iter().collect();
    rows.sort_unstable_by_key(|row| row.row_id);
    let rows_below = |id: u64| rows.partition_point(|row| row.row_id < id);
    // How many more files hold the id of each row than that of the row before.
    let mut steps = vec![0i64; rows.len() + 1];
    table.files.each(|file| {
        if let Some(ids) = file.row_ids() {
            steps[rows_below(ids.start)] += 1;
            steps[rows_below(ids.end)] -= 1;
        }
    });
    let (mut holders, mut updates) = (0, FxHashSet::default());
    for (row, step) in rows.iter().zip(steps) {
        holders += step;
        if holders > 0 {
            updates.insert(row.lifetime.begin);
        }
    }
    updates
}

/// Tells when the last row that a lost delete could have meant went away.
struct LastEnds {
    /// By begin, each with the latest end so far.
    by_begin: Vec<Lifetime>,
}

impl LastEnds {
    fn of(table: &TableRows) -> Self {
        let mut by_begin: Vec<_> = table.inlined.iter().map(|row| row.lifetime).collect();
        for lifetime in table.summary.lifetimes() {
            // A rename or a merge ends files whose rows live on.
            let end = lifetime.end;
            let were_rows_deleted = table.did(end, Verb::Delete)
                && table.model.names.renamed_at(table.id, end).is_none();
            by_begin.push(if were_rows_deleted {
                lifetime
            } else {
                Lifetime::since(lifetime.begin)
            });
        }
        by_begin.sort_unstable();
        let mut latest_end = SnapshotId::FIRST;
        for lifetime in &mut by_begin {
            latest_end = latest_end.max(lifetime.end);
            lifetime.end = latest_end;
        }
        Self { by_begin }
    }

    fn of_rows_before(&self, snapshot: SnapshotId) -> SnapshotId {
        let earlier = &self.by_begin[..self
            .by_begin
            .partition_point(|lifetime| lifetime.begin < snapshot)];
        earlier
            .last()
            .map_or(SnapshotId::FIRST, |lifetime| lifetime.end)
    }
}
