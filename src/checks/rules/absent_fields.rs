//! Fields that may be NULL in storage, but not for DuckDB.

use serde_json::json;

use crate::checks::engine::*;
use crate::lake::{ColumnType, DataFile, DefaultType, Lifetime, RowId, StoredPath, Versioned};
use crate::text::clipped;

pub static RULES: &[Rule] = &[
    Rule(
        &FIELD_ABSENT,
        Stage::Definitions(schemas_and_views_are_complete),
    ),
    Rule(
        &FIELD_ABSENT,
        Stage::Selected(files_without_flag, table_is_complete),
    ),
    Rule(&DEFAULT_TYPE_UNKNOWN, Stage::Columns(defaults_have_a_type)),
];

static FIELD_ABSENT: Check = Check {
    id: "field_absent",
    rule: "Schemas, tables and views have a UUID, and each row with a path says whether it is relative.",
    impact: "DuckDB cannot take NULL there, and fails with an internal error when it loads the lake or reads the table.",
    example: "A data file has the path `a.parquet`, and `path_is_relative` is NULL.",
    repair: Some((Group::Imports, "fill_fields")),
    reads: &[Input::DataFiles],
    ..Check::in_category(Category::ValueDecoding)
};

fn schemas_and_views_are_complete(model: &Model, report: &mut Report) -> usize {
    for schema in &model.names.schemas {
        let mut incomplete = Incomplete::default();
        incomplete.note(
            model,
            schema,
            [
                absent_uuid("schema_uuid", schema.uuid.is_some()),
                absent_flag(&schema.path),
            ],
        );
        if let Some(finding) = incomplete.finding(|| format!("schema {}", clipped(&schema.name))) {
            report.add(finding.in_schema(Some(&schema.name)));
        }
    }
    for view in &model.rows.views {
        let mut incomplete = Incomplete::default();
        incomplete.note(model, view, [absent_uuid("view_uuid", view.has_uuid)]);
        if let Some(finding) = incomplete
            .finding(|| format!("view {}", model.names.qualified(view.schema_id, &view.name)))
        {
            report.add(finding.in_schema(model.names.schema_name(view.schema_id)));
        }
    }
    model.names.schemas.len() + model.rows.views.len()
}

fn files_without_flag(table: &FileSlice) -> Vec<usize> {
    table.select(|file| absent_flag(&file.path).is_some())
}

fn table_is_complete(table: &TableRows, files: &[&DataFile], report: &mut Report) -> usize {
    let model = table.model;
    let mut incomplete = Incomplete::default();
    for version in model.names.versions(table.id) {
        incomplete.note(
            model,
            version,
            [
                absent_uuid("table_uuid", version.uuid.is_some()),
                absent_flag(&version.path),
            ],
        );
    }
    for &file in files {
        incomplete.note(model, file, [absent_flag(&file.path)]);
    }
    for file in table.delete_files() {
        incomplete.note(model, file, [absent_flag(&file.path)]);
    }
    if let Some(finding) = incomplete.finding(|| format!("table {}", table.label())) {
        report.add(finding.in_table(table.id));
    }
    1 + table.files.len()
}

fn absent_uuid(field: &'static str, is_stored: bool) -> Option<&'static str> {
    if is_stored { None } else { Some(field) }
}

fn absent_flag(path: &StoredPath) -> Option<&'static str> {
    let is_absent = !path.is_empty() && path.is_relative.is_none();
    is_absent.then_some("path_is_relative")
}

/// The rows of one owner that lack fields. They are reported as one finding.
#[derive(Default)]
struct Incomplete {
    rows: Vec<RowId>,
    fields: Vec<&'static str>,
    span: Option<Lifetime>,
}

impl Incomplete {
    fn note<const N: usize>(
        &mut self,
        model: &Model,
        row: &impl Versioned,
        absent: [Option<&'static str>; N],
    ) {
        if absent.iter().all(Option::is_none) {
            return;
        }
        let Some(span) = model.retained(row.lifetime()) else {
            return;
        };
        for field in absent.into_iter().flatten() {
            if !self.fields.contains(&field) {
                self.fields.push(field);
            }
        }
        self.rows.push(row.row_id());
        self.span = Some(self.span.map_or(span, |known| known.hull(span)));
    }

    fn finding(self, owner: impl FnOnce() -> String) -> Option<Finding> {
        let span = self.span?;
        let count = self.rows.len();
        let fields = self.fields.join(" or ");
        let message = match count {
            1 => format!("A row of {} lacks {fields}.", owner()),
            _ => format!("{count} rows of {} lack {fields}.", owner()),
        };
        let finding = FIELD_ABSENT
            .found(message)
            .at_row(self.rows[0].clone())
            .during(span)
            .times(count);
        let edits = self.rows.into_iter().map(Edit::FillFields);
        Some(
            finding
                .shows(Evidence::NotImported)
                .fixed_by(edits, json!({"fields": self.fields, "rows": count})),
        )
    }
}

pub static DEFAULT_TYPE_UNKNOWN: Check = Check {
    id: "default_type_unknown",
    repair: Group::Values.by_remedy(),
    rule: "A column with a default says whether that is a literal or an expression.",
    impact: "DuckDB refuses to load the whole lake.",
    example: "A column has the default `plain`, and its `default_value_type` is empty.",
    advice: "Set default_value_type of that row of ducklake_column to 'literal', or to 'expression' if the default is one.",
    ..Check::in_category(Category::ValueDecoding)
};

fn defaults_have_a_type(range: &TableRange, report: &mut Report) -> usize {
    let model = range.model;
    for column in range.columns() {
        // DuckLake reads no default of a nested column.
        let is_nested = || ColumnType::of(&column.data_type).is_some_and(ColumnType::is_nested);
        if column.has_default && column.default_type != DefaultType::Known && !is_nested() {
            let message = format!(
                "Column {} has a default, but no valid default_value_type.",
                model.column_label(column)
            );
            report.add(
                DEFAULT_TYPE_UNKNOWN
                    .found(message)
                    .at(column)
                    .during(column.lifetime)
                    .remedied_by(Remedy::SetDefaultTypes(column.table_id)),
            );
        }
    }
    range.column_count()
}
