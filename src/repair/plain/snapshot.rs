//! The snapshot that ends every plan for a plain DuckLake.
//!
//! Its change list makes a transaction that began earlier fail and start again. Its ids tell clients that what they have
//! cached is stale: they keep definitions by the schema version, and statistics by the next file id.

use std::collections::BTreeSet;

use chrono::Utc;

use super::draft::{Draft, Slot};
use crate::ducklake::{Datum, format, inlined};
use crate::embedded::identifier;
use crate::lake::{REPAIR_AUTHOR, RepairNote, parse_time};
use crate::repair::draft::Planned;
use crate::repair::rows::{Backend, Changes, Lake, Schema, SchemaVersion, Snapshot, Surroundings};

/// No client caches these under a schema version.
const NOT_DEFINITIONS: [&str; 5] = [
    "_file",
    "_stats",
    "_snapshot",
    "ducklake_inlined_delete",
    "ducklake_metadata",
];

/// Replaces the one that an earlier round appended. `mends` holds the fingerprints of the lost commits that it makes up for.
pub(super) fn append(
    draft: &mut Draft,
    around: &Surroundings,
    message: &str,
    mends: Vec<String>,
) -> Planned {
    let id = draft.new_snapshot()?.0;
    let (latest, next) = (draft.latest.0, draft.next_ids.unwrap_or_default());
    let changes_definitions =
        !draft.new_tables.is_empty() || draft.changes().any(|(_, slot)| is_definition(slot));
    let schema_version = next.schema_version + u64::from(changes_definitions);
    let schemas = Lake {
        backend: draft,
        around,
    }
    .all::<Schema>()
    .unwrap_or_default();
    let list = change_list(draft, id, &schemas);

    let mut lake = Lake {
        backend: draft,
        around,
    };
    let before = lake
        .with_id::<Snapshot>("snapshot_id", latest)?
        .pop()
        .unwrap_or_default();
    // Snapshot times must not fall.
    let time = before
        .snapshot_time
        .as_deref()
        .and_then(parse_time)
        .max(Some(Utc::now()));
    let own = lake
        .with_id::<Snapshot>("snapshot_id", id)?
        .pop()
        .unwrap_or_default();
    lake.update(&own, |row| {
        row.snapshot_id = id;
        row.snapshot_time = time.map(|time| time.format("%F %T%.6f+00").to_string());
        row.schema_version = schema_version;
        row.next_catalog_id = Some(next.catalog).max(before.next_catalog_id);
        row.next_file_id = Some(next.file).max(before.next_file_id.map(|next| next + 1));
    })?;
    let own = lake
        .with_id::<Changes>("snapshot_id", id)?
        .pop()
        .unwrap_or_default();
    lake.update(&own, |row| {
        row.snapshot_id = id;
        row.changes_made = Some(list);
        row.author = Some(REPAIR_AUTHOR.into());
        row.commit_message = Some(message.into());
        row.commit_extra_info = serde_json::to_string(&RepairNote { mends }).ok();
    })?;

    let has = |column| {
        lake.backend
            .has_column(format::SCHEMA_VERSIONS.name, column)
    };
    let has_versions_of_whole_lake = has("schema_version") && !has("table_id");
    if changes_definitions
        && has_versions_of_whole_lake
        && lake
            .with_id::<SchemaVersion>("begin_snapshot", id)?
            .is_empty()
    {
        lake.insert(SchemaVersion {
            begin_snapshot: id,
            schema_version,
            ..SchemaVersion::default()
        })?;
    }
    Ok(())
}

fn is_definition(slot: &Slot) -> bool {
    let name = &slot.table.name;
    inlined::ids_in_name(name).is_none() && !NOT_DEFINITIONS.iter().any(|part| name.contains(part))
}

/// What the draft does at the snapshot, in DuckLake's verbs. A table whose past it changes counts as altered.
fn change_list(draft: &Draft, snapshot: u64, schemas: &[Schema]) -> String {
    let mut list = BTreeSet::new();
    let (mut begun, mut ended, mut touched) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    for (_, slot) in draft.changes() {
        let row = Changed(slot);
        let inlined_in = inlined::ids_in_name(&slot.table.name).map(|(table_id, _)| table_id);
        let deletes_from = inlined::owner_of_deletes(&slot.table.name);
        let table_id = inlined_in.or(deletes_from).or(row.id("table_id"));
        touched.extend(table_id);
        let begins = row.id("begin_snapshot") == Some(snapshot);
        let ends = row.id("end_snapshot") == Some(snapshot);
        let kind = slot.table.name.trim_start_matches("ducklake_");
        if ["schema", "table", "view"].contains(&kind) {
            let object = (kind, row.id(&format!("{kind}_id")).unwrap_or(0));
            if begins {
                list.insert(row.creation(kind, schemas));
                begun.insert(object);
            } else if ends {
                ended.insert(object);
            }
        }
        let verb = match kind {
            _ if !begins && !ends => continue,
            "data_file" if begins => "inserted_into_table",
            "data_file" | "delete_file" => "deleted_from_table",
            _ if inlined_in.is_some() && begins => "inlined_insert",
            _ if inlined_in.or(deletes_from).is_some() => "inlined_delete",
            _ => continue,
        };
        list.extend(table_id.map(|id| format!("{verb}:{id}")));
    }
    for (kind, id) in ended.difference(&begun) {
        list.insert(format!("dropped_{kind}:{id}"));
    }
    list.extend(touched.iter().map(|id| format!("altered_table:{id}")));
    Vec::from_iter(list).join(",")
}

struct Changed<'a>(&'a Slot);

impl Changed<'_> {
    fn value(&self, column: &str) -> Option<&Datum> {
        let row = self.0.planned.as_ref().or(self.0.stored.as_ref())?;
        row.get(self.0.table.position(column)?)
    }

    fn id(&self, column: &str) -> Option<u64> {
        self.value(column)?.id()
    }

    fn creation(&self, kind: &str, schemas: &[Schema]) -> String {
        let name = self
            .value(&format!("{kind}_name"))
            .and_then(|name| name.cell().shown());
        let name = identifier(&name.unwrap_or_default());
        match schemas
            .iter()
            .find(|schema| Some(schema.schema_id) == self.id("schema_id"))
        {
            _ if kind == "schema" => format!("created_schema:{name}"),
            schema => {
                let schema = schema.map_or("", |schema| &schema.schema_name);
                format!("created_{kind}:{}.{name}", identifier(schema))
            }
        }
    }
}
