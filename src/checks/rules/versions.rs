//! The versions of one thing follow each other.

use super::overlap::{Overlap, overlaps};
use crate::checks::engine::*;
use crate::lake::{Verb, Versioned};
use crate::text::clipped;

pub static RULES: &[Rule] = &[
    Rule(
        &VERSIONS_OVERLAP,
        Stage::Definitions(versions_follow_each_other),
    ),
    Rule(
        &VERSIONS_OVERLAP,
        Stage::Columns(column_versions_follow_each_other),
    ),
];

pub static VERSIONS_OVERLAP: Check = Check {
    id: "versions_overlap",
    repair: Group::Repeats.by_remedy(),
    rule: "At most one version of a table, column, view, macro or tag is visible at a snapshot.",
    impact: "DuckDB sees the object twice, and refuses the table or the whole lake.",
    example: "After a rename, both the old and the new row of table 5 are open.",
    reach: Reach::ByRow,
    ..Check::in_category(Category::MvccInvariants)
};

fn versions_follow_each_other(model: &Model, report: &mut Report) -> usize {
    let Model { rows, names, .. } = model;
    for overlap in overlaps(&names.tables, |table| (table.id, table.lifetime)) {
        let Overlap { earlier, later, .. } = overlap;
        let mut finding = twice(
            format!(
                "Table {} (id {})",
                names.qualified(later.schema_id, &later.name),
                later.id
            ),
            &overlap,
        );
        if earlier.uuid != later.uuid && earlier.name != later.name {
            // They are two tables, and neither replaces the other.
            finding.fix = None;
            finding = finding.shows(Evidence::TableIdShared);
        } else if earlier.lifetime.begin == later.lifetime.begin && earlier.name != later.name {
            finding = finding.shows(Evidence::StoredTwice);
        }
        report.add(finding);
    }
    for overlap in overlaps(&rows.views, |view| (view.id, view.lifetime)) {
        let view = overlap.later;
        let finding = twice(
            format!("View {}", names.qualified(view.schema_id, &view.name)),
            &overlap,
        );
        report.add(finding.in_schema(names.schema_name(view.schema_id)));
    }
    for overlap in overlaps(&rows.macros, |row| (row.id, row.lifetime)) {
        let row = overlap.later;
        let finding = twice(
            format!("Macro {}", names.qualified(row.schema_id, &row.name)),
            &overlap,
        );
        report.add(finding.in_schema(names.schema_name(row.schema_id)));
    }
    for overlap in overlaps(&rows.tags, |tag| ((tag.object_id, &tag.key), tag.lifetime)) {
        let tag = overlap.later;
        let what = format!("Tag {} of object {}", clipped(&tag.key), tag.object_id);
        report.add(twice(what, &overlap).lowered_to(Priority::P1));
    }
    for overlap in overlaps(&rows.column_tags, |tag| {
        ((tag.table_id, tag.column_id, &tag.key), tag.lifetime)
    }) {
        let tag = overlap.later;
        let what = format!(
            "Tag {} of column {} of {}",
            clipped(&tag.key),
            tag.column_id,
            names.label(tag.table_id)
        );
        report.add(twice(what, &overlap).lowered_to(Priority::P1));
    }
    names.tables.len()
        + rows.views.len()
        + rows.macros.len()
        + rows.tags.len()
        + rows.column_tags.len()
}

fn column_versions_follow_each_other(range: &TableRange, report: &mut Report) -> usize {
    let model = range.model;
    for columns in range.columns_by_table() {
        for overlap in overlaps(columns, |column| (column.id, column.lifetime)) {
            let mut finding = twice(
                format!("Column {}", model.column_label(overlap.later)),
                &overlap,
            );
            if model
                .changes()
                .did(overlap.later.table_id, overlap.shared.begin, Verb::Alter)
            {
                finding = finding.shows(Evidence::ColumnIdShared);
            }
            report.add(finding);
        }
    }
    range.column_count()
}

fn twice<R: Versioned>(what: String, overlap: &Overlap<&R>) -> Finding {
    let message = format!(
        "{what} has two versions {}: those that began at snapshots {} and {}.",
        overlap.shared,
        overlap.earlier.lifetime().begin,
        overlap.later.lifetime().begin
    );
    VERSIONS_OVERLAP
        .found(message)
        .at(overlap.later)
        .during(overlap.shared)
        .remedied_by(Remedy::OrderVersions(overlap.later.row_id()))
}
