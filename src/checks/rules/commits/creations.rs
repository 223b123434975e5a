//! Commits that create.

use std::collections::HashSet;

use super::loss::lasting;
use crate::checks::engine::*;
use crate::checks::rules::lost_creations::{LostCreation, LostCreations};
use crate::checks::rules::references::columns::COLUMN_WITHOUT_TABLE;
use crate::checks::rules::references::objects::{DEFINITION_PLACEHOLDER, is_placeholder};
use crate::lake::sorted::sole;
use crate::lake::{Creation, Lifetime, ObjectKind, RowId, SnapshotId, TableChange, UnreadableKind};
use crate::text::clipped;

pub static RULES: &[Rule] = &[
    Rule(&CREATE_LOST, Stage::Definitions(creations_left_rows)),
    Rule(&TABLE_ERASED, Stage::Columns(changed_tables_have_rows)),
];

pub static CREATE_LOST: Check = Check {
    id: "create_lost",
    repair: Group::Erased.by_remedy(),
    rule: "Each schema, table, view and macro that a commit created begins at its snapshot.",
    impact: "The client was told that it exists, but it does not.",
    example: "Snapshot 17 lists `created_schema:\"ops\"`, and no schema has that name.",
    advice: "Create it again. If it was a table with rows, do not clean up or sweep: its files are the only copy.",
    ..Check::in_category(Category::Commits)
};

fn creations_left_rows(model: &Model, report: &mut Report) -> usize {
    let lost = LostCreations::find(model);
    let reported_elsewhere = reported_elsewhere(model, report);
    for &LostCreation {
        creation,
        created_again_at,
    } in &lost.0
    {
        let Creation { snapshot, kind, .. } = *creation;
        if reported_elsewhere.contains(&(kind, snapshot)) && sole(lost.at(snapshot, kind)).is_some()
        {
            continue;
        }
        let (schema, label) = match kind {
            ObjectKind::Schema => (&creation.name, clipped(&creation.name).into()),
            _ => (
                &creation.schema,
                format!("{}.{}", clipped(&creation.schema), clipped(&creation.name)),
            ),
        };
        let message = format!(
            "The CREATE in snapshot {snapshot} was lost: the {} {label} is not in the catalog.",
            kind.name()
        );
        let mut finding = CREATE_LOST
            .found(message)
            .at_row(RowId::Changes(snapshot))
            .in_schema(Some(schema))
            .instance(path_hash(&label));
        if kind == ObjectKind::Table {
            finding.table_name = Some(creation.name.clone());
        }
        if model.changes().creations_at(snapshot).len() > 1 {
            finding = finding.shows(Evidence::OneOfSeveral);
        } else if kind == ObjectKind::Table && model.history.was_cleared() {
            finding = finding.shows(Evidence::ErasedWithHistory);
        }
        if finding.evidence == Some(Evidence::ErasedWithHistory)
            && created_again_at == SnapshotId::NEVER
        {
            finding = finding.remedied_by(Remedy::RecreateTable {
                table_id: None,
                name: Some((creation.schema.clone(), creation.name.clone())),
                snapshot,
            });
        }
        report.add(lasting(
            finding,
            Lifetime::between(snapshot, created_again_at),
            model,
        ));
    }
    model.changes().creations().len()
}

/// The commits that left a nameless row of some kind, or the columns of a lost table.
fn reported_elsewhere(model: &Model, report: &Report) -> HashSet<(ObjectKind, SnapshotId)> {
    let mut reported = HashSet::new();
    for object in model.objects().filter(|object| object.name.is_empty()) {
        if !is_placeholder(&object) || report.is_on(&DEFINITION_PLACEHOLDER) {
            reported.insert((object.kind, object.lifetime.begin));
        }
    }
    if report.is_on(&COLUMN_WITHOUT_TABLE) {
        for begin in model.begins_of_lost_tables() {
            reported.insert((ObjectKind::Table, begin));
        }
    }
    reported
}

pub static TABLE_ERASED: Check = Check {
    id: "table_erased",
    repair: Group::Erased.by_remedy(),
    rule: "A table that a retained snapshot inserted into has a row.",
    impact: "The table is gone with all its history, and its files may be scheduled for deletion.",
    example: "Snapshot 9 lists `inserted_into_table:2`, and no row of table 2 is left.",
    advice: "Do not clean up or sweep: its files are the only copy. Restore the catalog from a backup, or create the table again and add its files.",
    ..Check::in_category(Category::Commits)
};

fn changed_tables_have_rows(range: &TableRange, report: &mut Report) -> usize {
    let model = range.model;
    let history = &model.history;
    if model.rows.unreadable.has_any(UnreadableKind::Table) {
        return 0;
    }
    let is_provable = |change: &&TableChange| {
        change.verb.is_insert()
            && history.retains(Lifetime::only(change.snapshot))
            && !history.came_by_export(change.snapshot)
    };
    let mut first_lost_creation = None;
    for changes in range.changes_by_table() {
        let table_id = changes[0].table_id;
        if model.is_traceable(table_id) {
            continue;
        }
        let Some(&TableChange { snapshot, .. }) = changes.iter().find(is_provable) else {
            continue;
        };
        let lost_at = first_lost_creation.get_or_insert_with(|| first_lost_table(model));
        if *lost_at <= snapshot && report.is_on(&CREATE_LOST) {
            continue;
        }
        let drops = model.changes().drops_of(ObjectKind::Table, table_id.into());
        let end = drops
            .first()
            .map_or(SnapshotId::NEVER, |drop| drop.snapshot);
        let message = format!(
            "The table with id {table_id} has vanished from the catalog, although snapshot {snapshot} inserted into it."
        );
        let mut finding = TABLE_ERASED
            .found(message)
            .at_row(RowId::Changes(snapshot))
            .in_table(table_id);
        if history.was_cleared() {
            finding = finding.shows(Evidence::ErasedWithHistory);
        }
        let remedy = Remedy::RecreateTable {
            table_id: Some(table_id),
            name: None,
            snapshot,
        };
        report.add(
            finding
                .during(Lifetime::between(snapshot, end))
                .remedied_by(remedy),
        );
    }
    range.changes_by_table().map(<[_]>::len).sum()
}

fn first_lost_table(model: &Model) -> SnapshotId {
    let lost = LostCreations::find(model).0;
    let first = lost
        .iter()
        .find(|lost| lost.creation.kind == ObjectKind::Table);
    first.map_or(SnapshotId::NEVER, |lost| lost.creation.snapshot)
}
