//! Inserts whose rows are gone. The table stage finds them, and `recovery.rs` reports them with their files.

use rustc_hash::FxHashMap;

use super::loss::{Loss, single_file_fix};
use super::traces;
use crate::checks::engine::*;
use crate::lake::{SnapshotId, TableChange, Verb};

pub static RULES: &[Rule] = &[Rule(&INSERT_LOST, Stage::Table(find_lost_inserts))];

pub static INSERT_LOST: Check = Check {
    id: "insert_lost",
    rule: "A commit that inserted into a table, or flushed it, begins a file or an inlined row there. It is P1 once the commit is below the retention floor.",
    impact: "The client was told that its rows are committed, but no query returns them.",
    example: "Snapshot 17 lists `inserted_into_table:6`, and no file of table 6 begins at 17.",
    advice: "Do not sweep the table's orphan files. Name the commit's files in register_files, or insert the rows again.",
    repair: Some((Group::LostCommits, "register_data_file")),
    reads: &[Input::DataFiles, Input::InlinedRows, Input::InlinedDeletes],
    ..Check::in_category(Category::Commits)
};

fn find_lost_inserts(table: &TableRows, report: &mut Report) -> usize {
    if table.has_unreadable_rows {
        return 0;
    }
    let model = table.model;
    let history = &model.history;

    let inlined_begins = traces::inlined_begins(table);
    let inlined_deletes = traces::inlined_deletes(table);
    let last_removal = table.last_change(|verb| verb.is_delete() || verb.is_maintenance());
    let last_inlined_removal =
        table.last_change(|verb| matches!(verb, Verb::InlinedDelete | Verb::Flush));

    for &change in traces::provable_changes(table) {
        let snapshot = change.snapshot;
        let is_lost = match change.verb {
            Verb::Insert => {
                // An export leaves out a file that a later commit ended.
                let may_be_left_out =
                    history.came_by_export(snapshot) && last_removal > Some(snapshot);
                // A transaction that deletes all that it inserted adds no file.
                let may_be_undone = history.has_only_ducklake_commits
                    && table.verbs_at(snapshot).any(Verb::is_delete);
                !table.summary.has_file_beginning_at(snapshot) && !may_be_left_out && !may_be_undone
            }
            Verb::InlinedInsert => {
                // An update can overwrite an inlined row, and a flush moves it to a file.
                let may_have_moved = last_inlined_removal >= Some(snapshot);
                !inlined_begins.contains(&snapshot) && !may_have_moved
            }
            Verb::Flush => {
                let ended_inlined_rows = inlined_deletes.contains(&snapshot);
                ended_inlined_rows && !table.summary.has_file_beginning_at(snapshot)
            }
            Verb::Delete | Verb::InlinedDelete | Verb::Merge | Verb::Rewrite | Verb::Alter => false,
        };
        if is_lost {
            report.note_lost(LostCommit {
                change,
                span: model.rest_of_table(table.id, snapshot),
            });
        }
    }
    table.changes().len()
}

pub(super) fn findings(files: &ListedFiles) -> impl Iterator<Item = (TableChange, Finding)> {
    let model = files.model;
    let losses = Loss::all(files, |verb| verb.is_insert() || verb == Verb::Flush);
    let mut last_deletes = FxHashMap::default();
    // One at a time, since a lake can have lost ten thousand.
    losses.into_iter().map(move |loss| {
        let table_id = loss.change.table_id;
        let find = || model.changes().last_of_table(table_id, Verb::is_delete);
        let last_delete = *last_deletes.entry(table_id).or_insert_with(find);
        (loss.change, finding_of(&loss, last_delete, model))
    })
}

fn finding_of(loss: &Loss, last_delete: Option<SnapshotId>, model: &Model) -> Finding {
    let TableChange {
        table_id,
        snapshot,
        verb,
    } = loss.change;
    let statement = if verb == Verb::Flush {
        "flush"
    } else {
        "INSERT"
    };
    let message = format!(
        "The {statement} in snapshot {snapshot} was lost: the rows that it wrote to {} are missing.",
        model.names.label(table_id)
    );
    let mut finding = loss.finding(&INSERT_LOST, message, model);
    if model.changes().tables_at(snapshot, verb).nth(1).is_some() {
        finding = finding.shows(Evidence::OneOfSeveral);
    }

    // A later DELETE or UPDATE did not see these rows, and may have been meant for them too.
    let was_deleted_from_since = last_delete > Some(snapshot);
    // A flushed file also holds rows that were deleted before.
    let holds_only_live_rows = verb != Verb::Flush;
    if let Some(path) = loss.only_file()
        && holds_only_live_rows
        && !was_deleted_from_since
    {
        let edit = Edit::RegisterData {
            table_id,
            path: path.into(),
        };
        finding.single_file_fix = Some(single_file_fix("register_data_file", edit));
    }
    finding
}
