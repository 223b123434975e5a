//! Inlined rows and statistics whose owner is gone.

use crate::lake::sorted::within;
use std::collections::BTreeMap;

use serde_json::json;

use crate::checks::engine::*;
use crate::lake::{ColumnId, FileId, InlinedRow, Row, RowId, TableId};
use crate::text::counted;

/// How many new ids one commit under way is assumed to take.
const IDS_IN_FLIGHT: u64 = 64;

pub static RULES: &[Rule] = &[
    Rule(
        &INLINED_ROW_ORPHANED,
        Stage::Table(inlined_rows_have_tables),
    ),
    Rule(
        &STATISTICS_PLACEHOLDER,
        Stage::Columns(|range, report| of_definitions(range, report, none_is_of_table_0)),
    ),
    Rule(
        &STATISTICS_PLACEHOLDER,
        Stage::Table(|table, report| of_files(table, report, none_is_of_table_0)),
    ),
    Rule(
        &STATISTICS_ORPHANED,
        Stage::Columns(|range, report| of_definitions(range, report, owner_was_erased)),
    ),
    Rule(
        &STATISTICS_ORPHANED,
        Stage::Table(|table, report| of_files(table, report, owner_was_erased)),
    ),
];

pub static INLINED_ROW_ORPHANED: Check = Check {
    id: "inlined_row_orphaned",
    priority: Priority::P1,
    rule: "An inlined row's table is visible whenever the row is, or was dropped after it began.",
    impact: "No query reaches these rows, and they may be the only copy of a lost table's data.",
    example: "There are inlined rows of table 70, and no table has that id.",
    advice: "Read them with rocklake_table('inlined_insert') before anything removes them.",
    repair: Some((Group::Orphans, "delete_rows")),
    reads: &[Input::InlinedRows],
    ..Check::in_category(Category::Orphans)
};

fn inlined_rows_have_tables(table: &TableRows, report: &mut Report) -> usize {
    let model = table.model;
    let is_table_gone = !model.is_traceable(table.id);
    if is_table_gone && model.history.is_from_ducklake && model.may_be_erased(table.id) {
        return 0;
    }
    let dropped_at = model.table_lifetime(table.id).end();
    let can_be_deleted =
        |row: &&InlinedRow| is_table_gone && row.lifetime.begin < model.history.oldest();
    let (deletable, others): (Vec<_>, Vec<_>) = table.inlined.iter().partition(can_be_deleted);
    for (rows, deletes) in [(&deletable, &deletable[..]), (&others, &[])] {
        for outliving in model.outliving_table(table.id, rows.iter().copied()) {
            let Outliving { first, span, count } = outliving;
            // DROP TABLE leaves its inlined rows open.
            if dropped_at.is_some_and(|end| first.lifetime.begin <= end && span.begin >= end) {
                continue;
            }
            let message = format!(
                "Inlined row {}{} is visible {span}, but its table {} is not.",
                first.row_id,
                outliving.others(),
                table.label()
            );
            let finding = INLINED_ROW_ORPHANED
                .found(message)
                .at(first)
                .during(span)
                .times(count);
            let edits = deletes.iter().map(|row| Edit::Delete(row.row_id()));
            report.add(finding.fixed_by(edits, json!({"rows": count})));
        }
    }
    table.inlined.len()
}

const STATISTICS: &[Input] = &[
    Input::DataFiles,
    Input::FileStatistics,
    Input::VariantStatistics,
    Input::PartitionValues,
];

static STATISTICS_PLACEHOLDER: Check = Check {
    id: "statistics_placeholder",
    priority: Priority::P2,
    rule: "No statistics are stored under table 0. Nearly every lake that DuckDB wrote through RockLake has some.",
    impact: "The files' real statistics are lost, so filters through RockLake can miss rows. Deleting the row does not bring them back; the statistics repair does.",
    example: "A row of file statistics names table 0, column 0 and file 0.",
    advice: "",
    repair: Some((Group::Orphans, "delete_rows")),
    reads: STATISTICS,
    is_common: true,
    ..Check::in_category(Category::Statistics)
};

fn none_is_of_table_0(rows: Ownerless, _: &Model, report: &mut Report) {
    if rows.table_id != TableId::NONE {
        return;
    }
    let finding = STATISTICS_PLACEHOLDER
        .found("A file's statistics were stored without their table, and are of no use.");
    let finding = finding
        .at_row(rows.rows[0].clone())
        .without_ids()
        .times(rows.rows.len());
    report.add(
        finding
            .shows(Evidence::StatisticsOfNoTable)
            .fixed_by(rows.rows.into_iter().map(Edit::Delete), json!({})),
    );
}

static STATISTICS_ORPHANED: Check = Check {
    id: "statistics_orphaned",
    priority: Priority::P2,
    rule: "Statistics and partition values name a table, column and file that exist or were erased with old history.",
    impact: "They are clutter, or the last trace of a row that was lost.",
    example: "There are bounds of data file 70, and no file has that id.",
    advice: "Check with rocklake_diff() and the other findings that the owner is not missing by accident. The rows do no harm.",
    repair: Some((Group::Orphans, "delete_rows")),
    reads: STATISTICS,
    ..Check::in_category(Category::Orphans)
};

fn owner_was_erased(ownerless: Ownerless, model: &Model, report: &mut Report) {
    let Ownerless {
        table_id,
        owner,
        rows,
    } = ownerless;
    // A table that has columns but no row is reported as lost, once.
    let is_echo = owner == Owner::Table && model.is_traceable(table_id);
    if table_id == TableId::NONE || is_echo || may_be_in_flight(table_id, owner, model, report) {
        return;
    }
    let was_erased = match owner {
        Owner::Table => model.may_be_erased(table_id),
        Owner::Column(_) => model.history.was_cleared(),
        Owner::File(_) => model.history.last_expired.is_some(),
    };
    // What the clearing of history leaves is normal, so only a repair of RockLake's rows hears of it.
    if was_erased && (!report.is_planning() || model.history.has_only_ducklake_commits) {
        return;
    }
    let was_never_issued = owner == Owner::Table
        && table_id.0 >= model.next_catalog_id
        && model.changes().of_table(table_id).is_empty();
    let what = match owner {
        Owner::Table => format!("table {table_id}"),
        Owner::Column(id) => format!("column {id} of {}", model.names.label(table_id)),
        Owner::File(id) => format!("data file {id} of {}", model.names.label(table_id)),
    };
    let count = rows.len();
    let message = format!(
        "There is no {what}, yet it has {}.",
        counted(count, "statistics row")
    );
    let mut finding = STATISTICS_ORPHANED
        .found(message)
        .at_row(rows[0].clone())
        .times(count);
    if was_erased || was_never_issued {
        finding = finding.fixed_by(rows.into_iter().map(Edit::Delete), json!({"rows": count}));
    }
    report.add(finding);
}

fn may_be_in_flight(table_id: TableId, owner: Owner, model: &Model, report: &Report) -> bool {
    if !model.is_busy || !report.dialect().writes_ahead_of_commit() {
        return false;
    }
    let is_next_few = |id: u64, next: Option<u64>| {
        next.is_some_and(|next| id >= next && id - next < IDS_IN_FLIGHT)
    };
    match owner {
        Owner::Table => is_next_few(table_id.0, model.rows.counters.next_catalog_id),
        Owner::Column(_) => true,
        Owner::File(id) => is_next_few(id.0, model.rows.counters.next_file_id),
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Owner {
    Table,
    Column(ColumnId),
    File(FileId),
}

/// The statistics rows that name one owner which does not exist.
struct Ownerless {
    table_id: TableId,
    owner: Owner,
    rows: Vec<RowId>,
}

type Judge = fn(Ownerless, &Model, &mut Report);

fn missing_definition(
    model: &Model,
    table_id: TableId,
    column_id: Option<ColumnId>,
) -> Option<Owner> {
    if !model.has_table(table_id) {
        return Some(Owner::Table);
    }
    let column_id = column_id?;
    model
        .column_versions(table_id, column_id)
        .is_empty()
        .then_some(Owner::Column(column_id))
}

fn of_definitions(range: &TableRange, report: &mut Report, judge: Judge) -> usize {
    let model = range.model;
    let table_stats = within(&model.rows.table_stats, &range.ids, |row| row.table_id);
    let mut by_owner = BTreeMap::<(TableId, Owner), Vec<RowId>>::new();
    for row in table_stats {
        if let Some(owner) = missing_definition(model, row.table_id, None) {
            by_owner
                .entry((row.table_id, owner))
                .or_default()
                .push(row.row_id());
        }
    }
    for row in range.column_stats() {
        if let Some(owner) = missing_definition(model, row.table_id, Some(row.column_id)) {
            by_owner
                .entry((row.table_id, owner))
                .or_default()
                .push(row.row_id());
        }
    }
    for ((table_id, owner), rows) in by_owner {
        judge(
            Ownerless {
                table_id,
                owner,
                rows,
            },
            model,
            report,
        );
    }
    table_stats.len() + range.column_stats_count()
}

fn of_files(table: &TableRows, report: &mut Report, judge: Judge) -> usize {
    let mut by_owner = BTreeMap::<Owner, Vec<RowId>>::new();
    let mut note = |column_id: Option<ColumnId>, file_id: FileId, row: &dyn Row| {
        // The slices have found that one of its owners is missing.
        let owner =
            missing_definition(table.model, table.id, column_id).unwrap_or(Owner::File(file_id));
        by_owner.entry(owner).or_default().push(row.row_id());
    };
    for &(column, file) in &table.summary.ownerless_bounds {
        note(
            Some(column),
            file,
            &RowId::FileStats {
                table: table.id,
                column,
                file,
            },
        );
    }
    for (column, file, row) in &table.summary.ownerless_rows {
        note(*column, *file, row);
    }
    for (owner, rows) in by_owner {
        judge(
            Ownerless {
                table_id: table.id,
                owner,
                rows,
            },
            table.model,
            report,
        );
    }
    table.summary.bounds_read
        + table.summary.variant_stats_read
        + table.summary.partition_values_read
}
