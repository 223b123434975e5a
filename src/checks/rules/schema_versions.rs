//! The schema versions by which DuckLake tells which columns a file or an inlined row was written with.

use crate::checks::engine::*;
use crate::lake::sorted::{sole, with_key};
use crate::lake::{Lifetime, Row, SchemaVersion, SnapshotId, TableId};
use crate::text::clipped;

pub static RULES: &[Rule] = &[
    Rule(
        &SCHEMA_VERSION_MISDATED,
        Stage::Table(changes_of_columns_have_their_version),
    ),
    Rule(
        &INLINED_NULL_FORBIDDEN,
        Stage::Table(inlined_nulls_were_allowed),
    ),
];

pub static SCHEMA_VERSION_MISDATED: Check = Check {
    id: "schema_version_misdated",
    repair: Group::Values.by_remedy(),
    priority: Priority::P1,
    rule: "A table's schema versions begin where its columns changed.",
    impact: "The next merge joins files from before and after the change, and drops a column from history.",
    example: "An upgrade gave versions 2 and 3 of a table the same begin, although a column was dropped between them.",
    advice: "Do not merge or CHECKPOINT. In ducklake_schema_versions, set each version's begin_snapshot to the first snapshot that has that schema_version.",
    reads: &[Input::DataFiles],
    ..Check::in_category(Category::Snapshots)
};

fn changes_of_columns_have_their_version(table: &TableRows, report: &mut Report) -> usize {
    let model = table.model;
    let versions = model.schema_versions_of(table.id);
    let share_a_begin = |pair: &&[SchemaVersion]| {
        pair[0].begin == pair[1].begin && pair[0].schema_version != pair[1].schema_version
    };
    let Some(pair) = versions.windows(2).find(share_a_begin) else {
        return versions.len();
    };
    // Only files on both sides of a change can be merged across it.
    let begins = table
        .summary
        .lifetimes()
        .filter(|lifetime| lifetime.is_open())
        .map(|lifetime| lifetime.begin);
    let (Some(oldest), Some(newest)) = (begins.clone().min(), begins.max()) else {
        return versions.len();
    };
    let changes = model
        .columns_of(table.id)
        .iter()
        .flat_map(|column| [column.lifetime.begin, column.lifetime.end]);
    let has_version = |snapshot| {
        versions
            .binary_search_by_key(&snapshot, |version| version.begin)
            .is_ok()
    };
    if let Some(changed_at) = changes
        .filter(|&snapshot| oldest < snapshot && snapshot <= newest && !has_version(snapshot))
        .min()
    {
        let message = format!(
            "The columns of {} changed at snapshot {changed_at}, but its schema versions {} and {} both begin at {}.",
            table.label(),
            pair[0].schema_version,
            pair[1].schema_version,
            pair[0].begin
        );
        report.add(
            SCHEMA_VERSION_MISDATED
                .found(message)
                .at(&pair[1])
                .during(model.rest_of_table(table.id, changed_at))
                .remedied_by(Remedy::DateSchemaVersions(table.id)),
        );
    }
    versions.len()
}

pub static INLINED_NULL_FORBIDDEN: Check = Check {
    id: "inlined_null_forbidden",
    repair: Group::Values.by_remedy(),
    priority: Priority::P1,
    rule: "An inlined NULL is stored under a schema version in which its column may be NULL.",
    impact: "Every flush of the table fails, and with it CHECKPOINT.",
    example: "After `DROP NOT NULL`, a NULL was inlined under the table's earlier schema version.",
    advice: "Copy the table's rows to a new table, and drop this one.",
    reads: &[Input::InlinedRows],
    ..Check::in_category(Category::ReferentialIntegrity)
};

fn inlined_nulls_were_allowed(table: &TableRows, report: &mut Report) -> usize {
    let model = table.model;
    if !model.is_live(table.id)
        || model
            .columns_of(table.id)
            .iter()
            .all(|column| column.is_nullable)
    {
        return table.inlined.len();
    }
    for rows in table
        .inlined
        .chunk_by(|a, b| a.schema_version == b.schema_version)
    {
        let schema_version = rows[0].schema_version;
        let Some(snapshot) = begin_of_version(model, table.id, schema_version) else {
            continue;
        };
        let layout = model.top_level_columns(table.id, snapshot);
        for (position, column) in layout
            .iter()
            .enumerate()
            .filter(|(_, column)| !column.is_nullable)
        {
            let is_null = |values: &Vec<Option<String>>| {
                values.len() == layout.len() && values[position].is_none()
            };
            let Some(row) = rows
                .iter()
                .find(|row| row.values.as_ref().is_some_and(is_null))
            else {
                continue;
            };
            let message = format!(
                "Inlined row {} of {} has NULL in {}, which is NOT NULL in the row's schema version {schema_version}.",
                row.row_id,
                table.label(),
                clipped(&column.name)
            );
            let finding = INLINED_NULL_FORBIDDEN
                .found(message)
                .at(row)
                .instance(column.id.0)
                .remedied_by(
                    (!column.lifetime.is_open()).then(|| Remedy::AllowNulls(column.row_id())),
                );
            report.add(finding.during(Lifetime::since(row.lifetime.begin)));
        }
    }
    table.inlined.len()
}

/// `None` also if several versions claim that snapshot, since the row may then be misdated.
fn begin_of_version(model: &Model, table_id: TableId, schema_version: u64) -> Option<SnapshotId> {
    let versions = model.schema_versions_of(table_id);
    let begin = versions
        .iter()
        .find(|version| version.schema_version == schema_version)?
        .begin;
    sole(with_key(versions, begin, |version| version.begin)).map(|version| version.begin)
}
