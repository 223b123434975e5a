//! Commits that alter a table.

use std::collections::HashSet;

use serde_json::json;

use crate::checks::engine::*;
use crate::checks::rules::references::layouts::LAYOUT_PLACEHOLDER;
use crate::lake::sorted::sole;
use crate::lake::{Column, Lifetime, Row, RowId, SnapshotId, TableChange, TableId, Verb};

pub static RULES: &[Rule] = &[
    Rule(
        &COLUMN_END_UNEXPLAINED,
        Stage::Columns(columns_end_by_request),
    ),
    Rule(&ALTER_LOST, Stage::Columns(alterations_left_rows)),
];

static COLUMN_END_UNEXPLAINED: Check = Check {
    id: "column_end_unexplained",
    rule: "A column ends only in a snapshot that alters or drops its table.",
    impact: "The table has silently lost a column, and the table that was meant keeps its own or has it twice.",
    example: "`DROP COLUMN` on `orders` ended column 3 of `customers`.",
    repair: Some((Group::Columns, "restore_column")),
    ..Check::in_category(Category::Commits)
};

fn columns_end_by_request(range: &TableRange, report: &mut Report) -> usize {
    let model = range.model;
    for column in range.columns() {
        let Some(span) = missing_unasked(model, column) else {
            continue;
        };
        let snapshot = span.begin;
        let label = model.column_label(column);
        let message = format!(
            "Column {label} vanished in snapshot {snapshot}, although that commit did not alter its table."
        );
        let mut finding = COLUMN_END_UNEXPLAINED
            .found(message)
            .at(column)
            .during(span);
        if let Some(meant) = meant_instead(model, column, snapshot) {
            let meant_label = model.column_label(meant);
            finding.message +=
                &format!(" The commit altered {meant_label}, which has the same column id.");
            let edits = swap(model, column, meant, snapshot);
            finding = finding
                .shows(Evidence::ColumnIdShared)
                .fixed_by(edits, json!({"restore": label, "end": meant_label}));
        }
        if finding.evidence.is_none() && model.history.has_only_ducklake_commits {
            finding = finding.remedied_by(Remedy::Reopen(column.row_id()));
        }
        report.add(finding);
    }
    range.column_count()
}

/// The snapshots at which the table lacks this column, if no commit asked for its end.
fn missing_unasked(model: &Model, column: &Column) -> Option<Lifetime> {
    let end = column.lifetime.ended_at()?;
    let table_id = column.table_id;
    if column.lifetime.is_empty() || !model.changes().is_exhaustive(end) {
        return None;
    }
    if model.changes().did(table_id, end, Verb::Alter)
        || model.names.renamed_at(table_id, end).is_some()
    {
        return None;
    }
    let versions = model.column_versions(table_id, column.id);
    let next = versions.get(versions.partition_point(|version| version.lifetime.begin < end));
    let back_at = next.map_or(SnapshotId::NEVER, |version| version.lifetime.begin);
    Lifetime::between(end, back_at).intersect(model.rest_of_table(table_id, end))
}

/// The column with the same id in the table that the commit did alter.
fn meant_instead<'a>(model: &'a Model, ended: &Column, snapshot: SnapshotId) -> Option<&'a Column> {
    let survivor_in = |table_id| {
        let mut versions = model.column_versions(table_id, ended.id).iter();
        versions
            .find(|column| column.lifetime.begin < snapshot && column.lifetime.contains(snapshot))
    };
    sole(
        model
            .changes()
            .tables_at(snapshot, Verb::Alter)
            .filter_map(survivor_in),
    )
}

/// The edits that end `meant` in place of `victim`. None if that would leave a table unsound or lose what was written since.
fn swap(model: &Model, victim: &Column, meant: &Column, snapshot: SnapshotId) -> Vec<Edit> {
    if !meant.lifetime.is_open() || !can_return(model, victim, snapshot) {
        return Vec::new();
    }
    let mut edits = vec![
        Edit::ReviveColumn(victim.row_id()),
        Edit::End(meant.row_id()),
    ];
    let has_new_version = open_columns(model, meant.table_id)
        .any(|column| column.id == meant.id && column.lifetime.begin >= snapshot);
    if has_new_version {
        return edits;
    }
    if !can_be_dropped(model, meant, snapshot) {
        return Vec::new();
    }
    edits.insert(
        0,
        Edit::RequireIdle {
            table_id: meant.table_id,
            since: snapshot,
        },
    );
    edits
}

fn can_return(model: &Model, column: &Column, ended_at: SnapshotId) -> bool {
    let open = || open_columns(model, column.table_id);
    let has_parent = column
        .parent
        .is_none_or(|parent| open().any(|other| other.id == parent));
    let mut siblings = open().filter(|other| other.parent == column.parent);
    let is_displaced = siblings
        .any(|other| other.name.eq_ignore_ascii_case(&column.name) || other.order == column.order);
    // Inlined values go by position, so those written without the column would shift.
    let would_shift_values = model
        .changes()
        .last_of_table(column.table_id, |verb| verb == Verb::InlinedInsert)
        >= Some(ended_at);
    has_parent && !is_displaced && !would_shift_values
}

fn can_be_dropped(model: &Model, column: &Column, dropped_at: SnapshotId) -> bool {
    let open = || open_columns(model, column.table_id);
    let was_written_since = model
        .changes()
        .last_of_table(column.table_id, Verb::is_insert)
        > Some(dropped_at);
    let is_only_column = open().count() <= 1;
    let has_children = open().any(|other| other.parent == Some(column.id));
    let would_shift_values = model
        .changes()
        .last_of_table(column.table_id, |verb| verb == Verb::InlinedInsert)
        .is_some();
    !was_written_since && !is_only_column && !has_children && !would_shift_values
}

fn open_columns(model: &Model, table_id: TableId) -> impl Iterator<Item = &Column> {
    model
        .columns_of(table_id)
        .iter()
        .filter(|column| column.lifetime.is_open())
}

pub static ALTER_LOST: Check = Check {
    id: "alter_lost",
    priority: Priority::P2,
    rule: "A commit that altered a table begins or ends one of its columns, tags or layouts. Commits of plain DuckLake are exempt.",
    impact: "A comment or a setting was not stored.",
    example: "`COMMENT ON TABLE` committed, and there is no tag.",
    advice: "Run the ALTER or the COMMENT again.",
    ..Check::in_category(Category::Commits)
};

fn alterations_left_rows(range: &TableRange, report: &mut Report) -> usize {
    let model = range.model;
    let history = &model.history;
    let is_provable = |change: &&TableChange| {
        change.verb == Verb::Alter && history.has_all_rows_of(change.snapshot)
    };
    let alterations: Vec<_> = range
        .changes_by_table()
        .flatten()
        .filter(is_provable)
        .collect();
    // DuckLake also lists an ALTER that had nothing to change, and loses no part of a commit.
    if alterations.is_empty() || history.has_only_ducklake_commits {
        return 0;
    }
    let changed = changed_definitions(range);
    for &&TableChange {
        table_id, snapshot, ..
    } in &alterations
    {
        if changed.contains(&(table_id, snapshot)) || snapshot < history.oldest() {
            continue;
        }
        let left_placeholder =
            changed.contains(&(TableId::NONE, snapshot)) && report.is_on(&LAYOUT_PLACEHOLDER);
        let hit_other_table =
            model.has_column_ending_at(snapshot) && report.is_on(&COLUMN_END_UNEXPLAINED);
        if left_placeholder || hit_other_table {
            continue;
        }
        let message = format!(
            "The ALTER or COMMENT on {} in snapshot {snapshot} was lost: the catalog has nothing of it.",
            model.names.label(table_id)
        );
        let finding = ALTER_LOST
            .found(message)
            .at_row(RowId::Changes(snapshot))
            .in_table(table_id);
        report.add(
            finding
                .during(model.rest_of_table(table_id, snapshot))
                .shows(Evidence::NoRow),
        );
    }
    alterations.len()
}

/// Each table of the range, and the placeholder, with the snapshots at which a part of its definition begins or ends.
fn changed_definitions(range: &TableRange) -> HashSet<(TableId, SnapshotId)> {
    let (model, rows) = (range.model, &range.model.rows);
    let columns = range.columns().chain(model.columns_of(TableId::NONE));
    let parts = (columns.map(|row| (row.table_id, row.lifetime)))
        .chain(model.names.tables.iter().map(|row| (row.id, row.lifetime)))
        .chain(
            rows.tags
                .iter()
                .map(|row| (row.object_id.as_table(), row.lifetime)),
        )
        .chain(
            rows.column_tags
                .iter()
                .map(|row| (row.table_id, row.lifetime)),
        )
        .chain(
            rows.partitionings
                .iter()
                .map(|row| (row.table_id, row.lifetime)),
        )
        .chain(
            rows.sort_orders
                .iter()
                .map(|row| (row.table_id, row.lifetime)),
        );
    parts
        .filter(|(id, _)| range.ids.contains(id) || *id == TableId::NONE)
        .flat_map(|(table_id, lifetime)| [(table_id, lifetime.begin), (table_id, lifetime.end)])
        .collect()
}
