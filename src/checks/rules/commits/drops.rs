//! Commits that drop.

use std::collections::HashSet;

use serde_json::json;

use crate::checks::engine::*;
use crate::lake::{Lifetime, Object, ObjectKind, Row, SchemaId, SnapshotId};

pub static RULES: &[Rule] = &[Rule(&DROP_IGNORED, Stage::Definitions(drops_ended_rows))];

pub static DROP_IGNORED: Check = Check {
    id: "drop_ignored",
    rule: "Each schema, table, view and macro that a commit dropped ends at its snapshot. It is P1 for a schema.",
    impact: "What was dropped is still there, and its name cannot be used again.",
    example: "Snapshot 17 lists `dropped_table:4`, and table 4 is still open.",
    advice: "Drop it again, unless it has been used since.",
    repair: Some((Group::Drops, "end_rows")),
    ..Check::in_category(Category::Commits)
};

fn drops_ended_rows(model: &Model, report: &mut Report) -> usize {
    let schemas_in_use = schemas_in_use(model);
    for object in model.objects() {
        let Some(snapshot) = ignored_drop(model, &object) else {
            continue;
        };
        let Object { kind, id, .. } = object;
        let message = format!(
            "The DROP in snapshot {snapshot} was lost: the {} {} is still there.",
            kind.name(),
            model.object_label(&object)
        );
        let mut finding = DROP_IGNORED
            .found(message)
            .at(&object)
            .in_schema(model.names.schema_name(object.home_schema()));
        finding = finding
            .during(Lifetime::between(snapshot, object.lifetime.end))
            .shows(Evidence::NotEnded);
        if kind == ObjectKind::Schema {
            finding = finding.lowered_to(Priority::P1);
        }
        let table_id = id.as_table();
        let edits = match kind {
            ObjectKind::Table if was_used_since(model, &object, snapshot) => Vec::new(),
            ObjectKind::Table => vec![
                Edit::RequireIdle {
                    table_id,
                    since: snapshot,
                },
                Edit::EndTable(table_id),
            ],
            ObjectKind::Schema if schemas_in_use.contains(&id.as_schema()) => Vec::new(),
            ObjectKind::Schema | ObjectKind::View | ObjectKind::Macro => {
                vec![Edit::End(object.row_id())]
            }
        };
        report.add(finding.fixed_by(edits, json!({kind.name(): id})));
    }
    model.changes().drops().len()
}

/// The snapshot that dropped the object, if its row is still visible there.
fn ignored_drop(model: &Model, object: &Object) -> Option<SnapshotId> {
    let drops = model.changes().drops_of(object.kind, object.id);
    let first = drops.get(drops.partition_point(|drop| drop.snapshot <= object.lifetime.begin))?;
    let is_ignored = object.lifetime.contains(first.snapshot) && !object.name.is_empty();
    is_ignored.then_some(first.snapshot)
}

fn was_used_since(model: &Model, object: &Object, snapshot: SnapshotId) -> bool {
    let last_change = model.changes().of_table(object.id.as_table()).last();
    object.kind == ObjectKind::Table && last_change.is_some_and(|change| change.snapshot > snapshot)
}

/// The schemas that hold something which the repair of ignored drops would leave.
fn schemas_in_use(model: &Model) -> HashSet<SchemaId> {
    let mut in_use = HashSet::new();
    for object in model.objects().filter(|object| object.lifetime.is_open()) {
        let will_end = ignored_drop(model, &object)
            .is_some_and(|snapshot| !was_used_since(model, &object, snapshot));
        if !will_end {
            in_use.extend(object.schema_id);
        }
    }
    in_use
}
