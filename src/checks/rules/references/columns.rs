//! Columns in their tables and their parents.

use std::collections::{BTreeSet, HashSet};

use rustc_hash::FxHashMap;
use serde_json::json;

use super::outliving::remedy_for_outliving;
use crate::checks::engine::*;
use crate::checks::rules::lost_creations::LostCreations;
use crate::lake::sorted::{sole, with_key};
use crate::lake::{Column, ColumnId, Coverage, Lifetime, ObjectKind, Row, SnapshotId, Table, Verb};
use crate::text::clipped;

/// How many snapshots of one table are searched for a cycle, besides the chosen one.
const CYCLE_SNAPSHOTS: usize = 64;

pub static RULES: &[Rule] = &[
    Rule(&TABLE_WITHOUT_COLUMNS, Stage::Columns(tables_have_columns)),
    Rule(&COLUMN_WITHOUT_TABLE, Stage::Columns(columns_have_tables)),
    Rule(
        &COLUMN_WITHOUT_PARENT,
        Stage::Columns(nested_columns_have_parents),
    ),
    Rule(&COLUMN_CYCLE, Stage::Columns(no_column_is_its_own_ancestor)),
];

pub static TABLE_WITHOUT_COLUMNS: Check = Check {
    id: "table_without_columns",
    rule: "A table has at least one column at every snapshot where it is visible.",
    impact: "DuckDB refuses to load the whole lake.",
    example: "A rename at snapshot 17 ended all of the table's columns.",
    advice: "Its columns are not in the catalog. Restore the catalog from a backup, or make a new one and add the table's files to it.",
    repair: Some((Group::Renames, "revive_table")),
    reach: Reach::Lake,
    ..Check::in_category(Category::ReferentialIntegrity)
};

fn tables_have_columns(range: &TableRange, report: &mut Report) -> usize {
    let model = range.model;
    for versions in range.tables().chunk_by(|a, b| a.id == b.id) {
        let table_id = versions[0].id;
        let columns: Coverage = model
            .columns_of(table_id)
            .iter()
            .map(|column| column.lifetime)
            .collect();
        for lifetime in model.table_lifetime(table_id).spans() {
            for gap in model.without_parent(lifetime, &columns) {
                if let Some(table) = model.names.table_at(table_id, gap.begin) {
                    report.add(without_columns(
                        model,
                        table,
                        gap,
                        columns.last_end_by(gap.begin),
                    ));
                }
            }
        }
    }
    range.tables().len()
}

fn without_columns(
    model: &Model,
    table: &Table,
    gap: Lifetime,
    columns_ended_at: Option<SnapshotId>,
) -> Finding {
    let name = model.names.qualified(table.schema_id, &table.name);
    let mut finding = TABLE_WITHOUT_COLUMNS
        .found(format!("Table {name} has no columns {gap}."))
        .at(table)
        .during(gap);
    if let Some(ended_at) = columns_ended_at
        && let Some(before) = model.names.renamed_at(table.id, ended_at)
    {
        finding.message += &format!(
            " Its rename from {} at snapshot {ended_at} dropped them, and its files.",
            clipped(&before.name)
        );
        let edit = Edit::ReviveTable {
            table_id: table.id,
            ended_at,
        };
        return finding
            .shows(Evidence::EndedByRename)
            .fixed_by([edit], json!({"table_id": table.id, "ended_at": ended_at}));
    }
    let remedy = model
        .columns_of(table.id)
        .is_empty()
        .then_some(Remedy::AddColumns(table.id));
    finding
        .shows(Evidence::WrittenAt(table.lifetime.begin))
        .remedied_by(remedy)
}

pub static COLUMN_WITHOUT_TABLE: Check = Check {
    id: "column_without_table",
    rule: "A column's table is visible whenever the column is. It is P1 if the table was only dropped without them.",
    impact: "A table is lost, and a new table that takes its id inherits these columns.",
    example: "One commit created two tables, and only the columns of the first were stored.",
    advice: "If the table should exist, restore the catalog from a backup, or create the table anew. Otherwise end these rows.",
    repair: Some((Group::Placeholders, "end_placeholder")),
    ..Check::in_category(Category::ReferentialIntegrity)
};

fn columns_have_tables(range: &TableRange, report: &mut Report) -> usize {
    let model = range.model;
    let mut lost_creations = None;
    for columns in range.columns_by_table() {
        let table_id = columns[0].table_id;
        for outliving in model.outliving_table(table_id, columns) {
            if model.has_table(table_id) {
                let table = format!("{} is not", model.names.label(table_id));
                let remedy = remedy_for_outliving(model, table_id, outliving.span);
                report.add(
                    without_table(&outliving, &table)
                        .lowered_to(Priority::P1)
                        .remedied_by(remedy),
                );
            } else {
                let lost = lost_creations.get_or_insert_with(|| LostCreations::find(model));
                report.add(of_lost_table(model, columns, &outliving, lost));
            }
        }
    }
    range.column_count()
}

fn without_table(columns: &Outliving<Column>, table_state: &str) -> Finding {
    let Outliving { first, span, count } = *columns;
    let message = format!(
        "Column {}{} is visible {span}, but its table {table_state}.",
        clipped(&first.name),
        columns.others()
    );
    COLUMN_WITHOUT_TABLE
        .found(message)
        .at(first)
        .during(span)
        .times(count)
}

fn of_lost_table(
    model: &Model,
    columns: &[Column],
    outliving: &Outliving<Column>,
    lost: &LostCreations,
) -> Finding {
    let table_id = outliving.first.table_id;
    let candidates: Vec<_> = lost
        .at(outliving.first.lifetime.begin, ObjectKind::Table)
        .take(2)
        .collect();
    let mut finding = without_table(
        outliving,
        &format!("{} has no row", model.names.label(table_id)),
    );
    if candidates.is_empty() {
        return finding;
    }
    let mut remedy = None;
    if let Some(created) = sole(candidates) {
        let table = format!(
            "{}.{} (id {table_id}) has no row",
            clipped(&created.schema),
            clipped(&created.name)
        );
        finding = without_table(outliving, &table).in_schema(Some(&created.schema));
        finding.table_name = Some(created.name.clone());
        remedy = Some(Remedy::RecreateTable {
            table_id: Some(table_id),
            name: Some((created.schema.clone(), created.name.clone())),
            snapshot: created.snapshot,
        });
    }
    // The columns of a table that never existed, and that nothing was written to, describe nothing.
    if model.changes().of_table(table_id).is_empty() && !model.history.has_only_ducklake_commits {
        let open = columns.iter().filter(|column| column.lifetime.is_open());
        finding = finding.fixed_by(
            open.map(|column| Edit::End(column.row_id())),
            json!({"table_id": table_id}),
        );
    }
    finding.shows(Evidence::OneOfSeveral).remedied_by(remedy)
}

static COLUMN_WITHOUT_PARENT: Check = Check {
    id: "column_without_parent",
    repair: Group::Parents.by_remedy(),
    rule: "A nested column's parent is visible whenever it is.",
    impact: "DuckDB refuses to load the whole lake.",
    example: "A struct column was dropped, and its fields are still open.",
    reach: Reach::Lake,
    ..Check::in_category(Category::ReferentialIntegrity)
};

fn nested_columns_have_parents(range: &TableRange, report: &mut Report) -> usize {
    let model = range.model;
    for columns in range.columns_by_table() {
        let mut parents = FxHashMap::<ColumnId, Coverage>::default();
        for column in columns {
            let Some(parent_id) = column.parent else {
                continue;
            };
            let parent = parents.entry(parent_id).or_insert_with(|| {
                let versions = with_key(columns, parent_id, |column| column.id);
                versions.iter().map(|version| version.lifetime).collect()
            });
            for gap in model.without_parent(column.lifetime, parent) {
                let message = format!(
                    "Column {} is visible {gap}, but its parent column {parent_id} is not.",
                    model.column_label(column)
                );
                // A parent that no commit dropped has a finding of its own.
                let was_dropped = |&end: &SnapshotId| {
                    end <= gap.begin && model.changes().did(column.table_id, end, Verb::Alter)
                };
                let remedy = parent
                    .end()
                    .filter(was_dropped)
                    .map(|end| Remedy::EndAt(column.row_id(), end));
                report.add(
                    COLUMN_WITHOUT_PARENT
                        .found(message)
                        .at(column)
                        .during(gap)
                        .remedied_by(remedy),
                );
            }
        }
    }
    range.column_count()
}

static COLUMN_CYCLE: Check = Check {
    id: "column_cycle",
    rule: "No column is its own ancestor.",
    impact: "DuckDB refuses to load the whole lake, or leaves the columns out.",
    example: "Column 2 has the parent 3, and column 3 has the parent 2.",
    reach: Reach::Lake,
    ..Check::in_category(Category::ReferentialIntegrity)
};

fn no_column_is_its_own_ancestor(range: &TableRange, report: &mut Report) -> usize {
    let model = range.model;
    for columns in range.columns_by_table() {
        // DuckLake numbers a parent before its children, and a cycle needs one that is not.
        if !columns
            .iter()
            .any(|column| column.parent.is_some_and(|parent| parent >= column.id))
        {
            continue;
        }
        let nested: Vec<_> = columns
            .iter()
            .filter(|column| column.parent.is_some())
            .collect();
        let spans = nested
            .iter()
            .filter_map(|column| model.retained(column.lifetime));
        let begins: BTreeSet<_> = spans.map(|span| span.begin).collect();
        let mut reported = HashSet::new();
        for snapshot in [model.focus]
            .into_iter()
            .chain(begins.into_iter().rev().take(CYCLE_SNAPSHOTS))
        {
            for cycle in cycles_at(&nested, snapshot) {
                let entry = cycle[0];
                if !reported.insert(entry.row_id()) {
                    continue;
                }
                let shared = |span: Lifetime, column: &&Column| {
                    span.intersect(column.lifetime).unwrap_or(span)
                };
                let span = cycle.iter().fold(Lifetime::ALWAYS, shared);
                let message = format!(
                    "Column {} is its own ancestor {span}, in a cycle of {}.",
                    model.column_label(entry),
                    cycle.len()
                );
                report.add(COLUMN_CYCLE.found(message).at(entry).during(span));
            }
        }
    }
    range.column_count()
}

/// Each cycle's columns, from the one by which a walk entered it. Every column is walked once.
fn cycles_at<'a>(nested: &[&'a Column], snapshot: SnapshotId) -> Vec<Vec<&'a Column>> {
    let visible: Vec<_> = nested
        .iter()
        .copied()
        .filter(|column| column.lifetime.contains(snapshot))
        .collect();
    let by_id: FxHashMap<_, _> = visible.iter().map(|&column| (column.id, column)).collect();
    let mut walked = HashSet::new();
    let mut cycles = Vec::new();
    for start in visible {
        let mut path = Vec::new();
        let mut next = Some(start);
        while let Some(column) = next
            && walked.insert(column.id)
        {
            path.push(column);
            next = column.parent.and_then(|parent| by_id.get(&parent).copied());
        }
        if let Some(repeated) = next
            && let Some(entry) = path.iter().position(|column| column.id == repeated.id)
        {
            cycles.push(path.split_off(entry));
        }
    }
    cycles
}
