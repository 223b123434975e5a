//! Names, column order and table layouts.

use crate::checks::engine::*;
use crate::checks::rules::overlap::{Overlap, overlaps};
use crate::lake::{ObjectKind, TableId, Versioned};
use crate::text::clipped;

pub static RULES: &[Rule] = &[
    Rule(&NAME_EMPTY, Stage::Definitions(names_are_not_empty)),
    Rule(&NAME_EMPTY, Stage::Columns(column_names_are_not_empty)),
    Rule(&NAME_DUPLICATE, Stage::Definitions(names_are_unique)),
    Rule(&NAME_DUPLICATE, Stage::Columns(column_names_are_unique)),
    Rule(
        &COLUMN_ORDER_DUPLICATE,
        Stage::Columns(sibling_columns_have_their_own_position),
    ),
    Rule(
        &LAYOUT_DUPLICATE,
        Stage::Definitions(tables_have_one_layout),
    ),
];

static NAME_EMPTY: Check = Check {
    id: "name_empty",
    rule: "A schema, table or column has a name.",
    impact: "The object cannot be named in a query, and DuckDB may refuse the lake.",
    example: "The name of column 3 is empty.",
    reach: Reach::ByRow,
    ..Check::in_category(Category::Duplicates)
};

fn names_are_not_empty(model: &Model, report: &mut Report) -> usize {
    for object in model.objects() {
        if object.name.is_empty() && matches!(object.kind, ObjectKind::Schema | ObjectKind::Table) {
            let message = format!(
                "The {} with id {} has an empty name.",
                object.kind.name(),
                object.id
            );
            report.add(
                NAME_EMPTY
                    .found(message)
                    .at(&object)
                    .during(object.lifetime),
            );
        }
    }
    model.names.schemas.len() + model.names.tables.len()
}

fn column_names_are_not_empty(range: &TableRange, report: &mut Report) -> usize {
    let model = range.model;
    for column in range.columns().filter(|column| column.name.is_empty()) {
        let message = format!(
            "Column {} of {} has an empty name.",
            column.id,
            model.names.label(column.table_id)
        );
        report.add(NAME_EMPTY.found(message).at(column).during(column.lifetime));
    }
    range.column_count()
}

static NAME_DUPLICATE: Check = Check {
    id: "name_duplicate",
    rule: "Visible names are unique in their parent, in any letter case. Tables and views share their names.",
    impact: "DuckDB shows only one of the two, or refuses the table.",
    example: "A schema has the table `orders` and the view `ORDERS`.",
    ..Check::in_category(Category::Duplicates)
};

fn names_are_unique(model: &Model, report: &mut Report) -> usize {
    let named: Vec<_> = model
        .objects()
        .filter(|object| !object.name.is_empty())
        .collect();
    let same_name = overlaps(&named, |object| {
        (
            (
                object.schema_id,
                object.macro_type,
                object.name.to_ascii_lowercase(),
            ),
            object.lifetime,
        )
    });
    for Overlap {
        earlier,
        later,
        shared,
    } in same_name
    {
        if (earlier.kind, earlier.id) == (later.kind, later.id) {
            continue;
        }
        let message = format!(
            "The {} {} and the {} {} are both named {} {shared}.",
            earlier.kind.name(),
            earlier.id,
            later.kind.name(),
            later.id,
            model.object_label(later)
        );
        let mut finding = NAME_DUPLICATE.found(message).at(later).during(shared);
        if !model
            .changes()
            .drops_of(earlier.kind, earlier.id)
            .is_empty()
        {
            finding = finding.shows(Evidence::NotEnded);
        }
        report.add(finding.in_schema(model.names.schema_name(later.home_schema())));
    }
    named.len()
}

fn column_names_are_unique(range: &TableRange, report: &mut Report) -> usize {
    let model = range.model;
    for columns in range.columns_by_table() {
        let named = columns.iter().filter(|column| !column.name.is_empty());
        let same_name = overlaps(named, |column| {
            (
                (column.parent, column.name.to_ascii_lowercase()),
                column.lifetime,
            )
        });
        for Overlap {
            earlier,
            later,
            shared,
        } in same_name
        {
            if earlier.id != later.id {
                let name = model.column_label(later);
                let message = format!(
                    "Columns {} and {} are both named {name} {shared}.",
                    earlier.id, later.id
                );
                report.add(NAME_DUPLICATE.found(message).at(later).during(shared));
            }
        }
    }
    range.column_count()
}

static COLUMN_ORDER_DUPLICATE: Check = Check {
    id: "column_order_duplicate",
    priority: Priority::P1,
    rule: "Sibling columns have different positions.",
    impact: "The order of the columns can change between queries, so an INSERT without column names may mix them up.",
    example: "`id` and `amount` both have `column_order` 1.",
    advice: "Name the columns in every query, or copy the table to a new one.",
    ..Check::in_category(Category::Duplicates)
};

fn sibling_columns_have_their_own_position(range: &TableRange, report: &mut Report) -> usize {
    let model = range.model;
    for columns in range.columns_by_table() {
        for Overlap {
            earlier,
            later,
            shared,
        } in overlaps(columns, |column| {
            ((column.parent, column.order), column.lifetime)
        }) {
            if earlier.id != later.id {
                let message = format!(
                    "Columns {} and {} both have position {} {shared}.",
                    model.column_label(earlier),
                    clipped(&later.name),
                    later.order
                );
                report.add(
                    COLUMN_ORDER_DUPLICATE
                        .found(message)
                        .at(later)
                        .during(shared),
                );
            }
        }
    }
    range.column_count()
}

static LAYOUT_DUPLICATE: Check = Check {
    id: "layout_duplicate",
    repair: Group::Repeats.by_remedy(),
    priority: Priority::P1,
    rule: "A table has at most one visible partitioning and one sort order.",
    impact: "DuckDB may write by the wrong one, or refuse the table.",
    example: "A second `SET PARTITIONED BY` did not end the first.",
    ..Check::in_category(Category::Duplicates)
};

fn tables_have_one_layout(model: &Model, report: &mut Report) -> usize {
    let rows = &model.rows;
    report_overlaps(
        "partitionings",
        &rows.partitionings,
        |row| row.table_id,
        model,
        report,
    );
    report_overlaps(
        "sort orders",
        &rows.sort_orders,
        |row| row.table_id,
        model,
        report,
    );
    rows.partitionings.len() + rows.sort_orders.len()
}

fn report_overlaps<R: Versioned>(
    noun: &str,
    rows: &[R],
    table_of: fn(&R) -> TableId,
    model: &Model,
    report: &mut Report,
) {
    let of_tables = rows.iter().filter(|row| table_of(row) != TableId::NONE);
    for Overlap { later, shared, .. } in overlaps(of_tables, |row| (table_of(row), row.lifetime()))
    {
        let message = format!(
            "{} has two {noun} {shared}.",
            model.names.label(table_of(later))
        );
        report.add(
            LAYOUT_DUPLICATE
                .found(message)
                .at(later)
                .during(shared)
                .shows(Evidence::NotEnded)
                .remedied_by(Remedy::OrderVersions(later.row_id())),
        );
    }
}
