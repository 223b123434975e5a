//! Tables, views and macros in their schemas.

use serde_json::json;

use crate::checks::engine::*;
use crate::lake::sorted::sole;
use crate::lake::{Coverage, Object, ObjectKind, Row, RowId, UnreadableKind};
use crate::text::clipped;

pub static RULES: &[Rule] = &[
    Rule(
        &DEFINITION_PLACEHOLDER,
        Stage::Definitions(views_and_macros_have_names),
    ),
    Rule(
        &OBJECT_WITHOUT_SCHEMA,
        Stage::Definitions(objects_have_schemas),
    ),
];

pub static DEFINITION_PLACEHOLDER: Check = Check {
    id: "definition_placeholder",
    rule: "A view or macro has a name.",
    impact: "The definition is lost, and DuckDB refuses to load the whole lake.",
    example: "`CREATE VIEW` left a row with no name and no SQL.",
    repair: Some((Group::Placeholders, "end_placeholder")),
    reach: Reach::Lake,
    ..Check::in_category(Category::ReferentialIntegrity)
};

pub fn is_placeholder(object: &Object) -> bool {
    matches!(object.kind, ObjectKind::View | ObjectKind::Macro) && object.name.is_empty()
}

fn views_and_macros_have_names(model: &Model, report: &mut Report) -> usize {
    for object in model.objects().filter(is_placeholder) {
        let Object {
            kind, id, lifetime, ..
        } = object;
        let creations = model.changes().creations_at(lifetime.begin);
        let meant = sole(creations.iter().filter(|creation| creation.kind == kind));
        let mut message = format!("The {} with id {id} has no name {lifetime}.", kind.name());
        if let Some(meant) = meant {
            message += &format!(
                " The client created {}.{}.",
                clipped(&meant.schema),
                clipped(&meant.name)
            );
        }
        let finding = DEFINITION_PLACEHOLDER
            .found(message)
            .at(&object)
            .during(lifetime)
            .shows(Evidence::Nameless);
        let finding = finding.in_schema(meant.map(|meant| meant.schema.as_str()));
        report.add(finding.fixed_by([Edit::End(object.row_id())], json!({kind.name(): id})));
    }
    model.rows.views.len() + model.rows.macros.len()
}

pub static OBJECT_WITHOUT_SCHEMA: Check = Check {
    id: "object_without_schema",
    repair: Group::Parents.by_remedy(),
    rule: "The schema of a table, view or macro is visible whenever it is.",
    impact: "DuckDB refuses to load the whole lake.",
    example: "A schema ends at snapshot 17, and one of its tables is still open.",
    reach: Reach::Lake,
    ..Check::in_category(Category::ReferentialIntegrity)
};

fn objects_have_schemas(model: &Model, report: &mut Report) -> usize {
    for object in model.objects() {
        let Some(schema_id) = object.schema_id else {
            continue;
        };
        if is_placeholder(&object)
            || model
                .rows
                .unreadable
                .has(UnreadableKind::Schema, schema_id.0)
        {
            continue;
        }
        let schema: Coverage = model
            .names
            .schema_versions(schema_id)
            .iter()
            .map(|schema| schema.lifetime)
            .collect();
        for gap in model.without_parent(object.lifetime, &schema) {
            let message = format!(
                "The {} {} is visible {gap}, but its schema {schema_id} is not.",
                object.kind.name(),
                model.object_label(&object)
            );
            let finding = OBJECT_WITHOUT_SCHEMA.found(message).at(&object).during(gap);
            // What was not dropped keeps its schema, since ending it would lose rows.
            let was_dropped = !model.changes().drops_of(object.kind, object.id).is_empty();
            let has_ended = schema.end().is_some_and(|end| end <= gap.begin);
            let is_needed = has_ended && !(was_dropped && object.lifetime.is_open());
            let remedy = is_needed.then_some(Remedy::Reopen(RowId::Schema(schema_id)));
            report.add(
                finding
                    .in_schema(model.names.schema_name(schema_id))
                    .remedied_by(remedy),
            );
        }
    }
    model.names.tables.len() + model.rows.views.len() + model.rows.macros.len()
}
