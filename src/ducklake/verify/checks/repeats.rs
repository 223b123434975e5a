//! Rows that are stored twice. Most of DuckLake's tables have no key that would prevent it.

use crate::checks::engine::{
    Category, Check, Finding, Group, Input, Model, Priority, Reach, Remedy, Report, TableRange,
    TableRows,
};
use crate::lake::{
    ColumnId, FileId, InlinedDelete, Lifetime, PartitionValue, Row, RowId, SnapshotId,
};
use crate::text::counted;

pub static ROW_REPEATED: Check = Check {
    id: "row_repeated",
    repair: Group::Repeats.by_remedy(),
    rule: "A metadata table has one row for each snapshot, schema, total, bound, key, inlined row and inlined delete.",
    impact: "DuckLake does not attach, doubles or miscounts rows, or takes whichever of the two it meets first.",
    example: "Two writers each stored snapshot 7.",
    advice: "Delete the extra row from the metadata table. Where two totals or bounds differ, keep one row that covers both.",
    reads: &[
        Input::DataFiles,
        Input::FileStatistics,
        Input::PartitionValues,
        Input::InlinedRows,
        Input::InlinedDeletes,
    ],
    reach: Reach::ByRow,
    ..Check::in_category(Category::Duplicates)
};

pub fn in_definitions(model: &Model, change_ids: &[SnapshotId], report: &mut Report) -> usize {
    let rows = &model.rows;
    for (snapshot, finding) in repeated(&rows.snapshots, Row::row_id) {
        let span = match snapshot.id {
            id if id == model.latest() => Lifetime::since(id),
            id => Lifetime::only(id),
        };
        report.add(finding.during(span));
    }
    for (entry, finding) in repeated(&rows.inlined_tables, Row::row_id) {
        report.add(finding.during(model.rest_of_table(entry.table_id, SnapshotId::FIRST)));
    }
    // Two totals hand out the same row ids.
    for (totals, finding) in repeated(&rows.table_stats, Row::row_id) {
        report.add(finding.during(model.rest_of_table(totals.table_id, SnapshotId::FIRST)));
    }
    let mut parameters: Vec<_> = rows.macro_parameters.iter().collect();
    parameters.sort_by_key(|row| (row.macro_id, row.impl_id, row.position));
    let keys = repeated(&rows.partition_keys, Row::row_id);
    let degraded = keys
        .map(|(key, finding)| finding.in_table(key.table_id))
        .chain(findings(change_ids, |id| RowId::Changes(*id)))
        .chain(findings(&model.names.schemas, Row::row_id))
        .chain(findings(&rows.macro_impls, Row::row_id))
        .chain(findings(&parameters, |row| row.row_id()));
    for finding in degraded {
        report.add(finding.lowered_to(Priority::P1));
    }
    rows.snapshots.len() + change_ids.len() + rows.table_stats.len()
}

pub fn in_columns(range: &TableRange, report: &mut Report) -> usize {
    for rows in range.column_stats_in_pages() {
        for finding in findings(rows, Row::row_id) {
            report.add(finding.lowered_to(Priority::P1));
        }
    }
    range.column_stats_count()
}

/// What the slices of a table have found.
#[derive(Default)]
pub struct Repeats {
    /// Every copy.
    pub partition_values: Vec<PartitionValue>,
    /// One entry for each row of statistics that has the column and the file of an earlier one.
    pub bounds: Vec<(ColumnId, FileId)>,
}

pub fn in_table(table: &TableRows, mut found: Repeats, report: &mut Report) -> usize {
    let mut repeats: Vec<Finding> = Vec::new();
    // count(*) subtracts each of them, for as long as its file is visible.
    let deletes = table
        .inlined_deletes
        .chunk_by(|a, b| a.row_id() == b.row_id());
    for copies in deletes.filter(|copies| copies.len() > 1) {
        let InlinedDelete {
            data_file_id,
            begin,
            ..
        } = copies[1];
        if let Some(span) = table
            .file(data_file_id)
            .and_then(|file| file.lifetime.intersect(Lifetime::since(begin)))
        {
            repeats.push(stored_times(copies[0].row_id(), copies.len()).during(span));
        }
    }
    report_first(repeats, report);
    report_first(overlapping_rows(table), report);
    found
        .partition_values
        .sort_by_key(|row| (row.data_file_id, row.index));
    let values = findings(&found.partition_values, Row::row_id);
    report_first(
        values
            .map(|finding| finding.lowered_to(Priority::P1))
            .collect(),
        report,
    );
    let mut bounds = found.bounds;
    bounds.sort_unstable();
    if let Some(&(column, file)) = bounds.first() {
        let copies = 1 + bounds.iter().filter(|&&row| row == (column, file)).count();
        let row = RowId::FileStats {
            table: table.id,
            column,
            file,
        };
        let others = bounds.len() + 1 - copies;
        report.add(and_others(stored_times(row, copies), others).lowered_to(Priority::P1));
    }
    table.inlined.len()
        + table.inlined_deletes.len()
        + table.summary.partition_values_read
        + table.summary.bounds_read
}

/// An UPDATE repeats a row id, but only after the old version has ended.
fn overlapping_rows(table: &TableRows) -> Vec<Finding> {
    let mut repeats = Vec::new();
    for pair in table.inlined.windows(2) {
        if pair[0].row_id() == pair[1].row_id()
            && let Some(both) = pair[0].lifetime.intersect(pair[1].lifetime)
            && let Some(span) = table.model.table_lifetime(table.id).clip(both)
        {
            repeats.push(stored_times(pair[0].row_id(), 2).during(span));
        }
    }
    repeats
}

/// The first of each run of equal rows, with its finding. Equal rows must be adjacent.
fn repeated<T>(rows: &[T], id: impl Fn(&T) -> RowId + Copy) -> impl Iterator<Item = (&T, Finding)> {
    rows.chunk_by(move |a, b| id(a) == id(b))
        .filter(|copies| copies.len() > 1)
        .map(move |copies| (&copies[0], stored_times(id(&copies[0]), copies.len())))
}

fn findings<T>(rows: &[T], id: impl Fn(&T) -> RowId + Copy) -> impl Iterator<Item = Finding> {
    repeated(rows, id).map(|(_, finding)| finding)
}

fn stored_times(row: RowId, copies: usize) -> Finding {
    ROW_REPEATED
        .found(format!("{row} is stored {copies} times."))
        .at_row(row.clone())
        .remedied_by(Remedy::DropRepeats(row))
}

/// A repeated import doubles every row of a table, which is one fault. The one that lasts longest stands for all.
fn report_first(repeats: Vec<Finding>, report: &mut Report) {
    let others = repeats.len().saturating_sub(1);
    let longest = repeats
        .into_iter()
        .rev()
        .max_by_key(|finding| finding.span.map(|span| span.end));
    if let Some(finding) = longest {
        report.add(and_others(finding, others));
    }
}

fn and_others(mut finding: Finding, others: usize) -> Finding {
    if others > 0 {
        finding.message += &format!(
            " That metadata table repeats {} of this table.",
            counted(others, "more row")
        );
    }
    finding.times(others + 1)
}
