//! The ids that the next commit will take, against those that are in use.

use serde_json::json;

use crate::checks::engine::*;
use crate::lake::{LARGEST_ID, TableStats, UnreadableKind};

pub static RULES: &[Rule] = &[
    Rule(
        &SNAPSHOT_NEXT_IDS_BEHIND,
        Stage::Totals(latest_snapshot_is_ahead),
    ),
    Rule(&NEXT_ROW_ID_BEHIND, Stage::Table(next_row_id_is_ahead)),
];

pub static SNAPSHOT_NEXT_IDS_BEHIND: Check = Check {
    id: "snapshot_next_ids_behind",
    rule: "The latest snapshot row has next ids, above every object and file id. DuckDB allocates from these.",
    impact: "DuckDB gives its next table or file an id that is taken. The commit fails, or the two share their rows.",
    example: "The latest snapshot has `next_file_id` 6, and data file 6 exists.",
    advice: "Stop the writers. Raise next_catalog_id and next_file_id in the latest row of ducklake_snapshot above every id in use.",
    repair: Some((Group::Counters, "append_snapshot")),
    reads: &[Input::DataFiles],
    ..Check::in_category(Category::CounterConsistency)
};

fn latest_snapshot_is_ahead(totals: &Totals, report: &mut Report) -> usize {
    let model = totals.model;
    let Some(latest) = model.snapshot(model.latest()) else {
        return 0;
    };
    // DuckLake takes mapping ids from the file counter and RockLake from the catalog's, so either may cover one.
    let mappings = model.rows.mappings.iter().map(|mapping| mapping.id.0);
    let uncovered_mappings =
        mappings.filter(|&id| latest.next_catalog_id.is_none_or(|next| next <= id));
    let highest_file = totals.highest_file_id().and("mapping", uncovered_mappings);
    let mut problems = Vec::new();
    problems.extend(problem(
        "next_catalog_id",
        latest.next_catalog_id,
        model.highest_object_id(),
    ));
    problems.extend(problem("next_file_id", latest.next_file_id, highest_file));
    if problems.is_empty() {
        return 1;
    }
    let evidence = match latest.next_catalog_id {
        Some(_) => Evidence::WrittenAt(latest.id),
        None => Evidence::NoNextIds(latest.id),
    };
    let next = totals.next_ids();
    let message = format!(
        "The latest snapshot, {}, {}.",
        latest.id,
        problems.join(", and ")
    );
    let finding = SNAPSHOT_NEXT_IDS_BEHIND
        .found(message)
        .at(latest)
        .shows(evidence);
    report.add(finding.fixed_by(
        [Edit::AppendSnapshot],
        json!({"next_catalog_id": next.catalog, "next_file_id": next.file}),
    ));
    1
}

fn problem(field: &str, stored: Option<u64>, highest: HighestId) -> Option<String> {
    let Some(next) = stored else {
        return Some(format!("has no {field}"));
    };
    let (id, kind) = highest.found?;
    (next <= id).then(|| format!("has {field} = {next}, but {kind} {id} exists"))
}

static NEXT_ROW_ID_BEHIND: Check = Check {
    id: "next_row_id_behind",
    rule: "A table's next_row_id is past the row ids of all its files. It is P2 if the table has no statistics row, which is legal.",
    impact: "The next file gets row ids that are taken. Change feeds mix the rows up, and RockLake may hide the older file.",
    example: "`next_row_id` is 100, and a file holds row ids 100 to 199.",
    repair: Some((Group::Counters, "advance_counter")),
    reads: &[Input::DataFiles, Input::InlinedRows],
    ..Check::in_category(Category::CounterConsistency)
};

fn next_row_id_is_ahead(table: &TableRows, report: &mut Report) -> usize {
    let model = table.model;
    // A flushed file holds every version of its rows, so it can have more rows than row ids, and does not count.
    let Some((needed, file_id)) = table.summary.row_ids_end else {
        return table.files.len();
    };
    let stored = model.table_stats(table.id);
    let current = stored.and_then(|stats| stats.next_row_id);
    let is_behind = current.unwrap_or(0) < needed;
    if !is_behind
        || !model.is_live(table.id)
        || model
            .rows
            .unreadable
            .has(UnreadableKind::TableStats, table.id.0)
    {
        return table.files.len();
    }
    let message = format!(
        "next_row_id of {} is {}, but data file {file_id} has row ids up to {}.",
        table.label(),
        current.map_or("not stored".to_owned(), |current| current.to_string()),
        needed - 1
    );
    let mut raised = stored.cloned().unwrap_or_else(|| totals_of(table));
    raised.next_row_id = Some(needed);
    let mut finding = NEXT_ROW_ID_BEHIND.found(message).at(&raised);
    if stored.is_none() {
        finding = finding.lowered_to(Priority::P2);
    }
    let fits_bigint = needed.max(raised.record_count).max(raised.size) <= LARGEST_ID;
    let edit = fits_bigint.then_some(Edit::RaiseNextRowId(raised));
    report.add(finding.fixed_by(
        edit,
        json!({"counter": "next_row_id", "current": current, "proposed": needed}),
    ));
    table.files.len()
}

/// DuckLake counts every row that was ever inserted. If the count were that of the live rows, it would trust stale bounds.
fn totals_of(table: &TableRows) -> TableStats {
    let mut totals = TableStats {
        table_id: table.id,
        record_count: table.inlined.len() as u64,
        size: 0,
        next_row_id: None,
    };
    table.files.each(|file| {
        totals.record_count = totals.record_count.saturating_add(file.record_count);
        if file.lifetime.is_open() {
            totals.size = totals.size.saturating_add(file.size);
        }
    });
    totals
}
