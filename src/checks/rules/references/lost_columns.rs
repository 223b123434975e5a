//! Columns that statistics still know of, and the catalog has lost.

use std::collections::BTreeMap;

use crate::checks::engine::*;
use crate::lake::{ColumnId, Lifetime, RowId, SnapshotId, TableId, Verb};

pub static RULES: &[Rule] = &[Rule(
    &COLUMN_LOST,
    Stage::Table(statistics_have_their_columns),
)];

static COLUMN_LOST: Check = Check {
    id: "column_lost",
    repair: Group::Erased.by_remedy(),
    rule: "A column that the statistics of a retained file describe has a row, unless a drop or cleared history explains it.",
    impact: "The column's values are stored, and no query can read them.",
    example: "A table's files have statistics for the columns 1, 2 and 3, and the table has no row for column 2.",
    advice: "Do not delete its statistics. With files := 'footers', the finding file_column_lost gives its name; add its row again.",
    reads: &[Input::DataFiles, Input::FileStatistics],
    ..Check::in_category(Category::ReferentialIntegrity)
};

/// Whether a column that a file of this commit has may rightly have no row.
pub fn may_have_dropped_column(model: &Model, table_id: TableId, written_at: SnapshotId) -> bool {
    // A column that one transaction adds and drops never gets a row.
    model.changes().did(table_id, written_at, Verb::Alter)
        || !model.history.keeps_rows_begun_at(written_at)
}

pub fn row_of_lost_column(table: TableId, column: ColumnId) -> RowId {
    RowId::ColumnStats { table, column }
}

fn statistics_have_their_columns(table: &TableRows, report: &mut Report) -> usize {
    let model = table.model;
    if !model.has_table(table.id) || model.columns_of(table.id).is_empty() {
        return 0;
    }
    let mut lost = BTreeMap::<ColumnId, Lifetime>::new();
    for &(column_id, file_id) in &table.summary.ownerless_bounds {
        if model.column_versions(table.id, column_id).is_empty()
            && let Some(file) = table.file(file_id)
            && !may_have_dropped_column(model, table.id, file.lifetime.begin)
        {
            let span = lost.entry(column_id).or_insert(file.lifetime);
            *span = span.hull(file.lifetime);
        }
    }
    for (column_id, span) in lost {
        let message = format!(
            "{} has no column {column_id}, but its files have statistics for one.",
            table.label()
        );
        report.add(
            COLUMN_LOST
                .found(message)
                .at_row(row_of_lost_column(table.id, column_id))
                .during(span)
                .remedied_by(Remedy::AddColumns(table.id)),
        );
    }
    table.summary.bounds_read
}
