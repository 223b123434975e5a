//! The stored minimum and maximum of each column. They are user data, so findings leave their values out.

use std::collections::BTreeMap;

use super::narrowing::FileRows;
use super::rebuild::{REBUILD, rebuilt_by_repair};
use crate::checks::engine::*;
use crate::files::ValueKind;
use crate::lake::{Column, InlinedRow, Lifetime, Verb};
use crate::text::{clipped, counted};

pub static RULES: &[Rule] = &[
    Rule(&BOUNDS_INVERTED, Stage::Columns(table_bounds_are_ordered)),
    Rule(&BOUNDS_INVERTED, Stage::Statistics(file_bounds_are_ordered)),
    Rule(&BOUNDS_INVERTED, Stage::Files(variant_bounds_are_ordered)),
    Rule(
        &TABLE_BOUNDS_TOO_NARROW,
        Stage::Statistics(table_bounds_cover_files),
    ),
    Rule(
        &TABLE_BOUNDS_TOO_NARROW,
        Stage::Table(table_bounds_cover_inlined_rows),
    ),
    Rule(
        &TABLE_BOUNDS_TOO_NARROW,
        Stage::Table(table_bounds_cover_defaults),
    ),
    Rule(&BOUND_UNPARSABLE, Stage::Columns(table_bounds_parse)),
    Rule(&BOUND_UNPARSABLE, Stage::Statistics(file_bounds_parse)),
];

const OF_BOUNDS: Check = Check {
    advice: "Set the wrong min_value and max_value to NULL, which makes DuckDB read the rows instead of trusting the bounds.",
    repair: REBUILD,
    ..Check::in_category(Category::Statistics)
};

pub static BOUNDS_INVERTED: Check = Check {
    id: "bounds_inverted",
    rule: "A stored minimum is at or below its maximum, in the order of the column's type.",
    impact: "DuckDB skips the file or the table for filters that its rows match.",
    example: "An integer column has the minimum 1000 and the maximum 999.",
    reads: &[
        Input::DataFiles,
        Input::FileStatistics,
        Input::VariantStatistics,
    ],
    ..OF_BOUNDS
};

fn is_inverted(data_type: &str, min: &Option<String>, max: &Option<String>) -> bool {
    ValueKind::of(data_type)
        .is_some_and(|kind| kind.bounds(min.as_deref(), max.as_deref()).is_inverted())
}

fn table_bounds_are_ordered(range: &TableRange, report: &mut Report) -> usize {
    let model = range.model;
    for row in range.column_stats() {
        if let Some(column) = model.column_versions(row.table_id, row.column_id).last()
            && is_inverted(&column.data_type, &row.min, &row.max)
        {
            let message = format!(
                "The minimum of {} is above its maximum.",
                model.column_label(column)
            );
            report.add(rebuilt_by_repair(
                BOUNDS_INVERTED
                    .found(message)
                    .at(row)
                    .during(column.lifetime),
            ));
        }
    }
    range.column_stats_count()
}

fn file_bounds_are_ordered(statistics: &ColumnStatistics, report: &mut Report) -> usize {
    for stored in statistics
        .files
        .iter()
        .filter(|stored| stored.bounds.is_inverted())
    {
        let column = statistics
            .table
            .model
            .column_label(statistics.column.newest);
        let message = format!(
            "The minimum of {column} in data file {} is above its maximum.",
            stored.file.id
        );
        let finding = BOUNDS_INVERTED
            .found(message)
            .at_row(statistics.row_of(stored))
            .during(stored.span);
        report.add(rebuilt_by_repair(finding));
    }
    statistics.files.len()
}

fn variant_bounds_are_ordered(table: &FileSlice, report: &mut Report) -> usize {
    for row in &table.variant_stats {
        let has_column = table.model.has_table(table.id)
            && !table
                .model
                .column_versions(table.id, row.column_id)
                .is_empty();
        if let Some(file) = table.file(row.data_file_id)
            && has_column
            && is_inverted(&row.shredded_type, &row.min, &row.max)
        {
            let message = format!(
                "The minimum of a variant field in data file {} of {} is above its maximum.",
                file.id,
                table.label()
            );
            report.add(BOUNDS_INVERTED.found(message).at(row).during(file.lifetime));
        }
    }
    table.variant_stats.len()
}

pub static TABLE_BOUNDS_TOO_NARROW: Check = Check {
    id: "table_bounds_too_narrow",
    rule: "A column's bounds for the table cover its bounds for each file, its inlined values, and the default that older rows read.",
    impact: "DuckDB takes a filter outside the table's bounds to be always false or always true, and returns wrong rows.",
    example: "The table's maximum of `id` is 999, and a file's is 1699.",
    reads: &[Input::DataFiles, Input::FileStatistics, Input::InlinedRows],
    ..OF_BOUNDS
};

fn table_bounds_cover_files(statistics: &ColumnStatistics, report: &mut Report) -> usize {
    let ColumnStatistics {
        table,
        column,
        files,
    } = statistics;
    let is_outside = |stored: &&FileBounds| {
        stored.bounds.reaches_outside(&column.of_table) && !stored.bounds.is_inverted()
    };
    let with_span = |stored: &FileBounds| {
        let file = stored.file;
        FileRows::in_table(table, file).span_to_cover(stored.span)
    };
    let (outside, spans): (Vec<_>, Vec<_>) = files
        .iter()
        .filter(is_outside)
        .filter_map(|stored| Some((stored, with_span(stored)?)))
        .unzip();
    if let Some(first) = outside.first() {
        let label = table.model.column_label(column.newest);
        let first_id = first.file.id;
        let span = spans.iter().copied().fold(spans[0], Lifetime::hull);
        let finding = TABLE_BOUNDS_TOO_NARROW
            .found("")
            .at(column)
            .in_file(first.file.id)
            .with_path(&table.path_of(first.file));
        let was_rewritten =
            |stored: &&FileBounds| table.did(stored.file.lifetime.end, Verb::Rewrite);
        let evidence = if outside.iter().all(was_rewritten) {
            Evidence::NarrowedByRewrite
        } else {
            Evidence::BoundsNotWidened
        };
        let finding = rebuilt_by_repair(finding.during(span).shows(evidence));
        report.gather_files(finding, outside.len(), move |count| format!("Filters on {label} can miss rows: the table's stored minimum and maximum leave out values in {count} of its files, starting with data file {first_id}."));
    }
    files.len()
}

// The instances that tell this check's findings at one row apart.
const OF_INLINED_ROWS: u64 = 1;
const OF_DEFAULT: u64 = 2;

fn table_bounds_cover_inlined_rows(table: &TableRows, report: &mut Report) -> usize {
    let model = table.model;
    let mut outside = BTreeMap::new();
    for rows in table
        .inlined
        .chunk_by(|a, b| a.schema_version == b.schema_version)
    {
        let layout = table.inlined_layout(rows);
        for (position, column) in layout.iter().enumerate() {
            let Some(column) = ColumnBounds::of(model, table.id, column.id) else {
                continue;
            };
            for row in rows {
                if let Some(value) = value_at(row, position, &layout)
                    && column.leaves_out(value)
                    && let Some(span) = column.span_with(row.lifetime, model)
                {
                    outside
                        .entry(column.newest.id)
                        .or_insert_with(Vec::new)
                        .push(span);
                }
            }
        }
    }
    for (column_id, spans) in outside {
        let Some(column) = ColumnBounds::of(model, table.id, column_id) else {
            continue;
        };
        let label = model.column_label(column.newest);
        let message = format!(
            "Filters on {label} can miss rows: the table's stored minimum and maximum leave out the values of {}.",
            counted(spans.len(), "inlined row")
        );
        let mut finding = TABLE_BOUNDS_TOO_NARROW
            .found(message)
            .at(&column)
            .instance(OF_INLINED_ROWS);
        let span = spans.iter().copied().fold(spans[0], Lifetime::hull);
        if let Some(span) = span.intersect(model.rest_of_table(table.id, span.begin)) {
            finding = finding.during(span).shows(Evidence::BoundsNotWidened);
            report.add(rebuilt_by_repair(finding));
        }
    }
    table.inlined.len()
}

fn value_at<'a>(row: &'a InlinedRow, position: usize, layout: &[&Column]) -> Option<&'a str> {
    let values = row
        .values
        .as_ref()
        .filter(|values| values.len() == layout.len())?;
    values[position].as_deref()
}

/// Rows that were written before a column was added read its initial default.
fn table_bounds_cover_defaults(table: &TableRows, report: &mut Report) -> usize {
    let model = table.model;
    for stats in model.column_stats_of(table.id) {
        let Some(first) = model.column_versions(table.id, stats.column_id).first() else {
            continue;
        };
        let Some(default) = first
            .initial_default
            .as_deref()
            .filter(|default| *default != "NULL")
        else {
            continue;
        };
        let Some(column) =
            ColumnBounds::of(model, table.id, first.id).filter(|column| column.leaves_out(default))
        else {
            continue;
        };
        let lifetimes = table
            .summary
            .lifetimes()
            .chain(table.inlined.iter().map(|row| row.lifetime));
        let older = lifetimes.filter(|lifetime| lifetime.begin < first.lifetime.begin);
        if let Some(span) = older
            .filter_map(|lifetime| column.span_with(lifetime, model))
            .reduce(Lifetime::hull)
        {
            let message = format!(
                "Filters on {} can miss rows: its stored minimum and maximum leave out its default, which the rows from before it was added have.",
                model.column_label(column.newest)
            );
            let finding = TABLE_BOUNDS_TOO_NARROW
                .found(message)
                .at(&column)
                .instance(OF_DEFAULT)
                .during(span);
            report.add(rebuilt_by_repair(finding));
        }
    }
    0
}

pub static BOUND_UNPARSABLE: Check = Check {
    id: "bound_unparsable",
    rule: "A stored minimum or maximum is a value of its column's type.",
    impact: "Every query of the table fails if the bound is the table's. If it is a file's, filters skip that file.",
    example: "The minimum of a DATE column is `2031`.",
    reads: &[Input::DataFiles, Input::FileStatistics],
    ..OF_BOUNDS
};

fn table_bounds_parse(range: &TableRange, report: &mut Report) -> usize {
    let model = range.model;
    for row in range.column_stats() {
        if let Some(column) = model.column_versions(row.table_id, row.column_id).last()
            && let Some(kind) = ValueKind::of(&column.data_type)
            && [&row.min, &row.max]
                .into_iter()
                .flatten()
                .any(|bound| kind.cannot_be(bound))
        {
            let message = format!(
                "A bound of {} is no {}.",
                model.column_label(column),
                clipped(&column.data_type)
            );
            report.add(rebuilt_by_repair(
                BOUND_UNPARSABLE
                    .found(message)
                    .at(row)
                    .during(column.lifetime),
            ));
        }
    }
    range.column_stats_count()
}

fn file_bounds_parse(statistics: &ColumnStatistics, report: &mut Report) -> usize {
    let column = statistics.column.newest;
    for stored in statistics
        .files
        .iter()
        .filter(|stored| stored.is_unparsable)
    {
        let message = format!(
            "A bound of {} in data file {} is no {}.",
            statistics.table.model.column_label(column),
            stored.file.id,
            clipped(&column.data_type)
        );
        let finding = BOUND_UNPARSABLE
            .found(message)
            .at_row(statistics.row_of(stored))
            .during(stored.span)
            .noting_origin_of(stored.file);
        report.add(rebuilt_by_repair(finding));
    }
    statistics.files.len()
}
