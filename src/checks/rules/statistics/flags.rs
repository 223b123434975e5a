//! The flags by which a table's statistics rule out NULL and NaN.

use std::collections::BTreeMap;

use super::narrowing::FileRows;
use super::rebuild::{REBUILD, rebuilt_by_repair};
use crate::checks::engine::*;
use crate::files::ValueKind;
use crate::lake::{Column, ColumnStats, Flags, Lifetime};
use crate::text::counted;

pub static RULES: &[Rule] = &[
    Rule(&TABLE_FLAGS_WRONG, Stage::Statistics(flags_cover_files)),
    Rule(&TABLE_FLAGS_WRONG, Stage::Table(flags_cover_inlined_rows)),
    Rule(&TABLE_FLAGS_WRONG, Stage::Table(flags_cover_older_rows)),
];

pub const FLAG_ADVICE: &str = "Set the wrong contains_null or contains_nan to true, and a wrong null_count or value_count to NULL.";

pub static TABLE_FLAGS_WRONG: Check = Check {
    id: "table_flags_wrong",
    rule: "A column's statistics for the table rule out NULL or NaN only if no file, inlined row or older row has one.",
    impact: "DuckDB takes IS NULL to be always false and can read NULLs as values, or filters miss the NaNs.",
    example: "`contains_null` of `v` is false, and one of the table's files has a `null_count` of 10.",
    advice: FLAG_ADVICE,
    repair: REBUILD,
    reads: &[Input::DataFiles, Input::FileStatistics, Input::InlinedRows],
    ..Check::in_category(Category::Statistics)
};

// The instances that tell this check's findings at one row apart.
const OF_FILES: u64 = 0;
const OF_INLINED_ROWS: u64 = 1;
const OF_OLDER_ROWS: u64 = 2;

/// The rows or files that have what one column's flags rule out.
struct Denied {
    what: &'static str,
    count: usize,
    span: Lifetime,
}

impl Denied {
    fn among(stats: &ColumnStats, actual: impl Iterator<Item = (Flags, Lifetime)>) -> Option<Self> {
        let stated = stats.flags();
        let each = actual.filter_map(|(flags, span)| {
            Some(Self {
                what: stated.wrongly_deny(flags)?,
                count: 1,
                span,
            })
        });
        each.reduce(|all, one| Self {
            count: all.count + 1,
            span: all.span.hull(one.span),
            ..all
        })
    }

    fn finding(
        &self,
        model: &Model,
        column: &Column,
        stats: &ColumnStats,
        holders: String,
    ) -> Finding {
        let message = denial(&model.column_label(column), self.what, &holders);
        rebuilt_by_repair(
            TABLE_FLAGS_WRONG
                .found(message)
                .at(stats)
                .during(self.span)
                .shows(Evidence::BoundsNotWidened),
        )
    }
}

fn denial(column: &str, what: &str, holders: &str) -> String {
    format!("The statistics of {column} rule out {what}, but there are some in {holders}.")
}

fn flags_cover_files(statistics: &ColumnStatistics, report: &mut Report) -> usize {
    let (model, column) = (statistics.table.model, statistics.column.newest);
    let is_special = |stored: &&FileBounds| {
        stored.flags.has_null == Some(true) || stored.flags.has_nan == Some(true)
    };
    let files = statistics
        .files
        .iter()
        .filter(is_special)
        .filter_map(|stored| {
            Some((
                stored.flags,
                FileRows::in_table(statistics.table, stored.file).span_to_cover(stored.span)?,
            ))
        });
    if let Some(stats) = model.stats_of_column(column.table_id, column.id)
        && (stats.contains_null == Some(false) || stats.contains_nan == Some(false))
        && let Some(denied) = Denied::among(stats, files)
    {
        let (label, what) = (model.column_label(column), denied.what);
        let finding = denied
            .finding(model, column, stats, String::new())
            .instance(OF_FILES);
        report.gather_files(finding, denied.count, move |count| {
            denial(&label, what, &counted(count, "file"))
        });
    }
    statistics.files.len()
}

fn flags_cover_inlined_rows(table: &TableRows, report: &mut Report) -> usize {
    let model = table.model;
    let mut by_column = BTreeMap::<_, Vec<_>>::new();
    for rows in table
        .inlined
        .chunk_by(|a, b| a.schema_version == b.schema_version)
    {
        let layout = table.inlined_layout(rows);
        for (position, column) in layout.iter().enumerate() {
            let Some(bounds) = ColumnBounds::of(model, table.id, column.id) else {
                continue;
            };
            for row in rows {
                if let Some(values) = row
                    .values
                    .as_ref()
                    .filter(|values| values.len() == layout.len())
                    && let Some(flags) = special_value(values[position].as_deref(), bounds.kind)
                    && let Some(span) = bounds.span_with(row.lifetime, model)
                    && let Some(span) = span.intersect(model.rest_of_table(table.id, span.begin))
                {
                    by_column.entry(column.id).or_default().push((flags, span));
                }
            }
        }
    }
    for (column_id, rows) in by_column {
        if let Some(stats) = model.stats_of_column(table.id, column_id)
            && let Some(column) = model.column_versions(table.id, column_id).last()
            && let Some(denied) = Denied::among(stats, rows.into_iter())
        {
            report.add(
                denied
                    .finding(model, column, stats, counted(denied.count, "inlined row"))
                    .instance(OF_INLINED_ROWS),
            );
        }
    }
    table.inlined.len()
}

/// `None` unless it is NULL or NaN.
fn special_value(value: Option<&str>, kind: ValueKind) -> Option<Flags> {
    let is_float = matches!(kind, ValueKind::Float32 | ValueKind::Float64);
    match value {
        None => Some(Flags {
            has_null: Some(true),
            ..Flags::default()
        }),
        Some(text) if is_float && text.parse().is_ok_and(f64::is_nan) => Some(Flags {
            has_nan: Some(true),
            ..Flags::default()
        }),
        Some(_) => None,
    }
}

/// Rows that were written before a column was added read its initial default, which is NULL unless one was given.
fn flags_cover_older_rows(table: &TableRows, report: &mut Report) -> usize {
    let model = table.model;
    let created = model.table_lifetime(table.id).begin();
    for stats in model.column_stats_of(table.id) {
        // The first version that is left need not be the first that there was.
        let was_added = |first: &&Column| {
            Some(first.lifetime.begin) > created
                && model.history.has_all_rows_of(first.lifetime.begin)
        };
        let Some(first) = model
            .column_versions(table.id, stats.column_id)
            .first()
            .filter(was_added)
        else {
            continue;
        };
        let Some(column) = ColumnBounds::of(model, table.id, first.id) else {
            continue;
        };
        let Some(flags) = special_value(first.initial_default.as_deref(), column.kind) else {
            continue;
        };
        let files = table
            .summary
            .cohorts
            .iter()
            .filter(|files| files.has_rows)
            .map(|files| files.lifetime);
        let older = files
            .chain(table.inlined.iter().map(|row| row.lifetime))
            .filter(|lifetime| lifetime.begin < first.lifetime.begin);
        let spans = older.filter_map(|lifetime| column.span_with(lifetime, model));
        if let Some(denied) = Denied::among(stats, spans.map(|span| (flags, span))) {
            let holders = "the rows from before it was added".into();
            report.add(
                denied
                    .finding(model, column.newest, stats, holders)
                    .instance(OF_OLDER_ROWS),
            );
        }
    }
    0
}
