//! Inlined rows in their registry, and inlined deletes in their data files.

use serde_json::json;

use crate::checks::engine::*;
use crate::lake::{InlinedTable, Lifetime, UnreadableKind};
use crate::text::counted;

pub static RULES: &[Rule] = &[
    Rule(
        &INLINED_TABLE_MISSING,
        Stage::Table(inlined_rows_are_registered),
    ),
    Rule(
        &INLINED_DELETE_WITHOUT_FILE,
        Stage::Files(inlined_deletes_have_files),
    ),
    Rule(
        &INLINED_DELETE_PAST_THE_END,
        Stage::Files(inlined_deletes_name_rows),
    ),
];

static INLINED_TABLE_MISSING: Check = Check {
    id: "inlined_table_missing",
    rule: "ducklake_inlined_data_tables has an entry for each table and schema version with inlined rows.",
    impact: "DuckDB does not look for these rows, so they are missing from the table.",
    example: "Table 6 has inlined rows of schema version 9, and no entry for that version.",
    repair: Some((Group::Indexes, "write_inlined_table")),
    reads: &[Input::InlinedRows],
    ..Check::in_category(Category::ReferentialIntegrity)
};

fn inlined_rows_are_registered(table: &TableRows, report: &mut Report) -> usize {
    let model = table.model;
    let table_id = table.id;
    if !model.has_table(table_id)
        || model
            .rows
            .unreadable
            .has(UnreadableKind::InlinedTable, table_id.0)
    {
        return 0;
    }
    for rows in table
        .inlined
        .chunk_by(|a, b| a.schema_version == b.schema_version)
    {
        let schema_version = rows[0].schema_version;
        let entries = model.inlined_tables_of(table_id);
        if entries
            .binary_search_by_key(&schema_version, |entry| entry.schema_version)
            .is_ok()
        {
            continue;
        }
        let Some(span) = rows
            .iter()
            .filter_map(|row| model.retained(row.lifetime))
            .reduce(Lifetime::hull)
        else {
            continue;
        };
        let message = format!(
            "Queries of {} miss {}, since the catalog has no entry for their schema version {schema_version}.",
            table.label(),
            counted(rows.len(), "inlined row")
        );
        let entry = InlinedTable {
            table_id,
            schema_version,
        };
        let mut finding = INLINED_TABLE_MISSING.found(message).at(&entry).during(span);
        if model.history.came_by_export(span.begin) {
            finding = finding.shows(Evidence::NotImported);
        }
        let edit = Edit::AddInlinedTable {
            table_id,
            schema_version,
        };
        report.add(finding.fixed_by([edit], json!({"table_name": entry.name()})));
    }
    table.inlined.len()
}

static INLINED_DELETE_WITHOUT_FILE: Check = Check {
    id: "inlined_delete_without_file",
    priority: Priority::P1,
    rule: "An inlined delete names a data file of its table.",
    impact: "The delete has no effect.",
    example: "An inlined delete of `customers` names a file of `orders`.",
    advice: "Run the DELETE again if its rows are still in the table.",
    reads: &[Input::DataFiles, Input::InlinedDeletes],
    ..Check::in_category(Category::ReferentialIntegrity)
};

fn inlined_deletes_have_files(table: &FileSlice, report: &mut Report) -> usize {
    let model = table.model;
    // Expiry removes a file's row and leaves its inlined deletes.
    let last_expired = model.history.last_expired;
    for rows in table
        .inlined_deletes
        .chunk_by(|a, b| a.data_file_id == b.data_file_id)
    {
        let first = &rows[0];
        if table.file(first.data_file_id).is_some()
            || rows.iter().all(|row| Some(row.begin) <= last_expired)
        {
            continue;
        }
        let message = format!(
            "{} has {} from data file {}, which is not in that table.",
            table.label(),
            counted(rows.len(), "inlined delete"),
            first.data_file_id
        );
        let span = if model.has_table(table.id) || model.may_be_erased(table.id) {
            model.rest_of_table(table.id, first.begin)
        } else {
            Lifetime::since(first.begin)
        };
        report.add(
            INLINED_DELETE_WITHOUT_FILE
                .found(message)
                .at(first)
                .during(span)
                .times(rows.len()),
        );
    }
    table.inlined_deletes.len()
}

static INLINED_DELETE_PAST_THE_END: Check = Check {
    id: "inlined_delete_past_the_end",
    rule: "The position of an inlined delete is a row of its data file.",
    impact: "count(*) is too low, and the row that was meant is back.",
    example: "A data file has 50 rows, and an inlined delete names position 307.",
    advice: "Remove that inlined delete, and run the DELETE again if its row is still in the table.",
    reads: &[Input::DataFiles, Input::InlinedDeletes],
    ..Check::in_category(Category::ReferentialIntegrity)
};

fn inlined_deletes_name_rows(table: &FileSlice, report: &mut Report) -> usize {
    for rows in table
        .inlined_deletes
        .chunk_by(|a, b| a.data_file_id == b.data_file_id)
    {
        let Some(file) = table.file(rows[0].data_file_id) else {
            continue;
        };
        // delete_count_too_high reports these.
        if rows.len() as u64 > file.record_count {
            continue;
        }
        let past_the_end = &rows[rows.partition_point(|row| row.position < file.record_count)..];
        let Some(earliest) = past_the_end.iter().min_by_key(|row| row.begin) else {
            continue;
        };
        let Some(span) = Lifetime::since(earliest.begin).intersect(file.lifetime) else {
            continue;
        };
        let message = format!(
            "Data file {} of {} has {}, and {} past its end.",
            file.id,
            table.label(),
            counted(file.record_count, "row"),
            counted(past_the_end.len(), "inlined delete")
        );
        let finding = INLINED_DELETE_PAST_THE_END.found(message).at(earliest);
        report.add(
            finding
                .during(span)
                .affecting_rows(past_the_end.len() as u64),
        );
    }
    table.inlined_deletes.len()
}
