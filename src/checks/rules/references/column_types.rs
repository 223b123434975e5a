//! Each column's type, and the children that the type calls for.

use rustc_hash::FxHashMap;

use crate::checks::engine::*;
use crate::files::ValueKind;
use crate::lake::{Column, ColumnId, ColumnType};
use crate::text::{clipped, counted};

pub static RULES: &[Rule] = &[
    Rule(&COLUMN_TYPE_UNKNOWN, Stage::Columns(types_are_known)),
    Rule(
        &COLUMN_NESTING_WRONG,
        Stage::Columns(children_fit_their_parents),
    ),
    Rule(
        &COLUMN_DEFAULT_UNPARSABLE,
        Stage::Columns(initial_defaults_parse),
    ),
];

const OF_TYPES: Check = Check {
    impact: "DuckDB refuses to load the whole lake.",
    reach: Reach::Lake,
    ..Check::in_category(Category::ReferentialIntegrity)
};

static COLUMN_TYPE_UNKNOWN: Check = Check {
    id: "column_type_unknown",
    rule: "A column's type is one of DuckLake's.",
    example: "A column's type is `int33`.",
    advice: "Set column_type to DuckLake's name of the type, such as int32 or varchar. parquet_schema() of one of the table's files shows it.",
    ..OF_TYPES
};

fn types_are_known(range: &TableRange, report: &mut Report) -> usize {
    let model = range.model;
    for column in range.columns() {
        if ColumnType::of(&column.data_type).is_none() {
            let problem = format!(
                "has the type {}, which DuckLake does not know",
                clipped(&column.data_type)
            );
            report_column(&COLUMN_TYPE_UNKNOWN, model, column, &problem, report);
        }
    }
    range.column_count()
}

static COLUMN_NESTING_WRONG: Check = Check {
    id: "column_nesting_wrong",
    rule: "A list has one child column, a map two and a struct at least one. No other column has any.",
    example: "An `int32` column is the parent of another.",
    advice: "Correct parent_column or column_type. parquet_schema() of one of the table's files shows the right nesting.",
    ..OF_TYPES
};

fn children_fit_their_parents(range: &TableRange, report: &mut Report) -> usize {
    let model = range.model;
    for columns in range.columns_by_table() {
        let mut children = FxHashMap::<ColumnId, Vec<&Column>>::default();
        for column in columns {
            if let Some(parent) = column.parent {
                children.entry(parent).or_default().push(column);
            }
        }
        for column in columns {
            let (Some(own), Some(span)) = (
                ColumnType::of(&column.data_type),
                model.retained(column.lifetime),
            ) else {
                continue;
            };
            let judged_at = if span.contains(model.focus) {
                model.focus
            } else {
                span.begin
            };
            let own_children = children.get(&column.id).into_iter().flatten();
            let count = own_children
                .filter(|child| child.lifetime.contains(judged_at))
                .count();
            let fits = match own {
                ColumnType::List => count == 1,
                ColumnType::Map => count == 2,
                ColumnType::Struct => count > 0,
                _ => count == 0,
            };
            if !fits {
                let problem = format!(
                    "is of type {}, and has {}",
                    clipped(&column.data_type),
                    counted(count, "child column")
                );
                report_column(&COLUMN_NESTING_WRONG, model, column, &problem, report);
            }
        }
    }
    range.column_count()
}

static COLUMN_DEFAULT_UNPARSABLE: Check = Check {
    id: "column_default_unparsable",
    rule: "A column's initial default is a value of its type.",
    example: "An `int32` column has the initial default `none`.",
    advice: "Set initial_default to the value that rows from before the column was added should have, or to NULL.",
    ..OF_TYPES
};

fn initial_defaults_parse(range: &TableRange, report: &mut Report) -> usize {
    let model = range.model;
    for column in range.columns() {
        if let Some(default) = column
            .initial_default
            .as_deref()
            .filter(|default| *default != "NULL")
            && ValueKind::of(&column.data_type).is_some_and(|kind| kind.cannot_be(default))
        {
            let problem = format!(
                "has an initial default that is no {}",
                clipped(&column.data_type)
            );
            report_column(&COLUMN_DEFAULT_UNPARSABLE, model, column, &problem, report);
        }
    }
    range.column_count()
}

/// A column is loaded only with its table.
fn report_column(
    check: &'static Check,
    model: &Model,
    column: &Column,
    problem: &str,
    report: &mut Report,
) {
    if let Some(span) = model.table_lifetime(column.table_id).clip(column.lifetime) {
        let message = format!("Column {} {problem}.", model.column_label(column));
        report.add(check.found(message).at(column).during(span));
    }
}
