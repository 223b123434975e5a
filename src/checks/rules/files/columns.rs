//! Each data file's fields against its table's columns.

use std::mem::discriminant;

use rustc_hash::FxHashSet;

use super::about::about;
use crate::checks::engine::*;
use crate::checks::rules::references::lost_columns::{may_have_dropped_column, row_of_lost_column};
use crate::files::{Field, Footer};
use crate::lake::sorted::with_key;
use crate::lake::{Column, ColumnType, FileKind, Row, TableId, Verb};
use crate::text::clipped;

pub static RULES: &[Rule] = &[
    Rule(&FILE_COLUMN_LOST, Stage::Footer(fields_have_columns)),
    Rule(
        &FILE_COLUMN_MISMATCH,
        Stage::Footer(fields_fit_their_columns),
    ),
];

const OF_FOOTERS: Check = Check {
    reads: &[
        Input::DataFiles,
        Input::FileStatistics,
        Input::Listing,
        Input::Footers,
    ],
    ..Check::in_category(Category::Files)
};

/// A data file whose fields go by their ids.
fn with_field_ids<'a>(stage: &'a FileFooter) -> Option<(&'a Footer, TableId)> {
    let goes_by_ids = stage.file.kind == FileKind::Data && stage.file.mapping_id.is_none();
    let table_id = stage
        .file
        .table_id
        .filter(|&id| !stage.model.columns_of(id).is_empty())?;
    Some((stage.sound_footer().filter(|_| goes_by_ids)?, table_id))
}

static FILE_COLUMN_LOST: Check = Check {
    id: "file_column_lost",
    repair: Group::Erased.by_remedy(),
    rule: "Each field id in a data file is that of a column of its table, unless a drop or cleared history explains it.",
    impact: "The column's values are stored, and no query can read them.",
    example: "The files of a table have the fields 1, 2 and 3, and the table has no row for column 2.",
    advice: "Add the column's row again, with the id and the name that the message gives and the type that parquet_schema() shows for the file.",
    ..OF_FOOTERS
};

fn fields_have_columns(stage: &FileFooter, report: &mut Report) -> usize {
    let FileFooter { model, file, .. } = *stage;
    let Some((footer, table_id)) = with_field_ids(stage) else {
        return 0;
    };
    for field in footer.field_tree() {
        if !model.column_versions(table_id, field.id).is_empty()
            || may_have_dropped_column(model, table_id, file.lifetime.begin)
        {
            continue;
        }
        let start = format!(
            "{} has no column {}, which is {}",
            model.names.label(table_id),
            field.id,
            clipped(field.name)
        );
        let first = file.label();
        let finding = FILE_COLUMN_LOST
            .found("")
            .at_row(row_of_lost_column(table_id, field.id))
            .in_file(file.data_file_id)
            .with_path(&file.path)
            .during(file.lifetime)
            .remedied_by(Remedy::AddColumns(table_id));
        report.gather(finding, move |files| {
            format!("{start} in {files}, starting with {first}.")
        });
    }
    1
}

static FILE_COLUMN_MISMATCH: Check = Check {
    id: "file_column_mismatch",
    rule: "A data file has the columns that its table had when it was written, nested in the same way, and in types that they can hold.",
    impact: "Queries of the column fail, or read its values changed or as NULL.",
    example: "A column is an `int32`, and its field in a file holds text.",
    advice: "Compare the column's row with parquet_schema() of the file, and correct the row. If only this file differs, restore it from a backup.",
    ..OF_FOOTERS
};

fn fields_fit_their_columns(stage: &FileFooter, report: &mut Report) -> usize {
    for leaf in &stage.leaves {
        if ColumnType::of(&leaf.column.data_type).is_some_and(|own| !own.can_hold(leaf.stored_type))
        {
            let problem = format!(
                "is of type {}, which cannot hold the values that it has in",
                clipped(&leaf.column.data_type)
            );
            mismatch(stage, leaf.column, problem, report);
        }
    }
    described_columns_are_mapped(stage, report);
    let Some((footer, table_id)) = with_field_ids(stage) else {
        return 1;
    };
    let fields = footer.field_tree();
    for field in &fields {
        let versions = stage.model.column_versions(table_id, field.id);
        if let Some(column) = versions
            .iter()
            .rfind(|version| version.lifetime.intersect(stage.file.lifetime).is_some())
            && has_sound_parent(stage.model, column)
            && is_nested_otherwise(column, field)
        {
            mismatch(stage, column, "is nested in another way in".into(), report);
        }
    }
    if !fields.is_empty() && was_written_with_all_columns(stage, table_id) {
        let present: FxHashSet<_> = fields.iter().map(|field| field.id).collect();
        let begin = stage.file.lifetime.begin;
        for column in stage.model.columns_of(table_id) {
            if column.lifetime.contains(begin) && !present.contains(&column.id) {
                mismatch(stage, column, "is missing from".into(), report);
            }
        }
        for field in &fields {
            let versions = stage.model.column_versions(table_id, field.id);
            if let Some(column) = versions
                .last()
                .filter(|newest| newest.lifetime.end <= begin)
            {
                mismatch(
                    stage,
                    column,
                    "has ended, and yet was written to".into(),
                    report,
                );
            }
        }
        if footer.is_by_duckdb() {
            types_are_as_written(stage, table_id, report);
        }
    }
    1
}

/// An added file has statistics only for the columns that it had when it was added.
fn described_columns_are_mapped(stage: &FileFooter, report: &mut Report) {
    let FileFooter {
        model,
        file,
        expected,
        ..
    } = *stage;
    let (Some(mapping_id), Some(table_id), Some(_)) =
        (file.mapping_id, file.table_id, stage.sound_footer())
    else {
        return;
    };
    let mapping = with_key(&model.rows.name_mappings, mapping_id, |row| row.mapping_id);
    let in_path = mapping
        .iter()
        .filter(|field| field.is_partition == Some(true))
        .filter_map(|field| field.target);
    let mapped: FxHashSet<_> = stage
        .leaves
        .iter()
        .map(|leaf| leaf.column.id)
        .chain(in_path)
        .collect();
    for stored in &expected.statistics {
        let mut versions = model.column_versions(table_id, stored.column_id).iter();
        if stored.flags.has_value == Some(true)
            && !mapping.is_empty()
            && !mapped.contains(&stored.column_id)
            && let Some(column) =
                versions.find(|version| version.lifetime.contains(file.lifetime.begin))
            && column.parent.is_none()
            && column.initial_default.is_none()
        {
            mismatch(
                stage,
                column,
                "has values by its statistics, and no mapped field, in".into(),
                report,
            );
        }
    }
}

/// DuckDB writes each value in the type that its column has then, so a type that merely holds it was changed since.
fn types_are_as_written(stage: &FileFooter, table_id: TableId, report: &mut Report) {
    let is_plain_number = |own: ColumnType| {
        matches!(
            own,
            ColumnType::Signed { bits: ..=64 }
                | ColumnType::Unsigned { bits: ..=64 }
                | ColumnType::Float { .. }
                | ColumnType::Decimal { .. }
        )
    };
    for leaf in &stage.leaves {
        let mut versions = stage.model.column_versions(table_id, leaf.column.id).iter();
        if let Some(column) =
            versions.find(|version| version.lifetime.contains(stage.file.lifetime.begin))
            && let Some(own) = ColumnType::of(&column.data_type).filter(|own| is_plain_number(*own))
            && own.can_hold(leaf.stored_type)
            && discriminant(&own) != discriminant(&leaf.stored_type)
        {
            mismatch(
                stage,
                column,
                format!(
                    "is of type {}, and was written in another in",
                    clipped(&column.data_type)
                ),
                report,
            );
        }
    }
}

/// Any other parent has a finding of its own.
fn has_sound_parent(model: &Model, column: &Column) -> bool {
    let is_nested =
        |parent: &Column| ColumnType::of(&parent.data_type).is_some_and(ColumnType::is_nested);
    column.parent.is_none_or(|parent| {
        model
            .column_versions(column.table_id, parent)
            .iter()
            .any(is_nested)
    })
}

fn is_nested_otherwise(column: &Column, field: &Field) -> bool {
    let is_scalar = ColumnType::of(&column.data_type)
        .is_some_and(|own| own != ColumnType::Opaque && !own.is_nested());
    column.parent != field.parent || (is_scalar && !field.is_leaf)
}

/// A merge, a flush or a commit that also alters the table can write a file with older columns.
fn was_written_with_all_columns(stage: &FileFooter, table_id: TableId) -> bool {
    let FileFooter { model, file, .. } = *stage;
    let begin = file.lifetime.begin;
    let did = |verb| model.changes().did(table_id, begin, verb);
    let was_created_then = model.table_lifetime(table_id).begin() == Some(begin);
    let may_be_older = was_created_then
        || [Verb::Alter, Verb::Merge, Verb::Rewrite, Verb::Flush]
            .into_iter()
            .any(did);
    model.history.has_only_ducklake_commits
        && did(Verb::Insert)
        && !may_be_older
        && file.partial_max.is_none()
}

/// `problem` comes between the column and its files.
fn mismatch(stage: &FileFooter, column: &Column, problem: String, report: &mut Report) {
    let FileFooter { model, file, .. } = *stage;
    let span = file
        .lifetime
        .intersect(column.lifetime)
        .unwrap_or(file.lifetime);
    let finding = about(&FILE_COLUMN_MISMATCH, file, model, "")
        .at_row(column.row_id())
        .during(span);
    let (label, first) = (model.column_label(column), file.label());
    report.gather(finding, move |files| {
        format!("Column {label} {problem} {files}, starting with {first}.")
    });
}
