//! Gives an erased table its rows again: its name from the change list, and its files and columns from storage.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use uuid::Uuid;

use super::{columns, lost_files, statistics};
use crate::files::Object;
use crate::lake::{SnapshotId, TableId, paths};
use crate::repair::draft::{Planned, manual};
use crate::repair::rows::*;

const WAY_OUT: &str = "Create the table again and add its files, or use rocklake_rebuild.";

pub fn recreate(
    lake: &mut Lake,
    table_id: Option<TableId>,
    name: Option<&(String, String)>,
    snapshot: SnapshotId,
) -> Planned {
    let tables = lake.all::<Table>()?;
    let table_id = match table_id {
        Some(id) => id,
        None => id_without_row(lake, &tables, snapshot)?,
    };
    if tables.iter().any(|table| table.table_id == table_id.0) {
        return Ok(());
    }
    let own_files = lake.of_table::<DataFile>(table_id)?;
    let own_columns = lake.of_table::<Column>(table_id)?;
    let mut unowned = unowned_directories(lake, &tables)?;
    unowned.retain(|(schema, _), _| name.is_none_or(|(wanted, _)| *wanted == schema.0));
    let has_own_file = |objects: &Vec<&Object>| {
        objects.iter().any(|object| {
            own_files
                .iter()
                .any(|file| paths::file_name(&file.path) == object.name())
        })
    };
    if !own_files.is_empty() {
        unowned.retain(|_, objects| has_own_file(objects));
    } else if let Some((_, name)) =
        name.filter(|(_, name)| unowned.keys().any(|(_, own)| own == name))
    {
        unowned.retain(|(_, own), _| own == name);
    } else if !own_columns.is_empty() {
        unowned.clear();
    }
    if unowned.len() > 1 {
        return manual(format!(
            "{} directories belong to no table, and any could be its own. {WAY_OUT}",
            unowned.len()
        ));
    }
    let ((schema_name, schema_id), directory, objects) = match (unowned.pop_first(), name) {
        (Some(((schema, directory), objects)), _) => (schema, directory, objects),
        (None, Some((schema, name))) if !own_columns.is_empty() && own_files.is_empty() => (
            schema_called(lake, schema, snapshot)?,
            name.clone(),
            Vec::new(),
        ),
        (None, _) => {
            return manual(
                "None of its files is left under the data root. Restore the catalog from a backup.",
            );
        }
    };

    let begins = own_columns
        .iter()
        .map(Dated::lifetime)
        .chain(own_files.iter().map(Dated::lifetime));
    let begin = begins
        .map(|lifetime| lifetime.begin)
        .fold(snapshot, Ord::min);
    let drops = lake
        .changes()?
        .drops_of(crate::lake::ObjectKind::Table, table_id.into());
    let table_name = name.map_or(directory.clone(), |(_, name)| name.clone());
    let identity = format!("{table_id} {schema_name} {table_name}");
    lake.insert(Table {
        handle: None,
        begin_snapshot: begin.0,
        end_snapshot: drops.first().map(|drop| drop.snapshot.0),
        table_id: table_id.0,
        table_uuid: Some(Uuid::new_v5(&Uuid::NAMESPACE_OID, identity.as_bytes()).to_string()),
        schema_id,
        table_name,
        path: Some(format!("{directory}/")),
        path_is_relative: Some(true),
    })?;
    if own_files.is_empty() && !objects.is_empty() {
        if !drops.is_empty() {
            return manual("The table was dropped later, so only time travel misses it.");
        }
        add_files(lake, table_id, &objects, begin)?;
    }
    if own_columns.is_empty() {
        columns::add_from_footers(lake, table_id)?;
    }
    statistics::rebuild(lake, table_id)
}

/// The one id that other rows or later commits name and no table has, or else a new one.
fn id_without_row(lake: &mut Lake, tables: &[Table], created_at: SnapshotId) -> Planned<TableId> {
    let changes = lake
        .changes()?
        .table_changes()
        .iter()
        .filter(|change| change.snapshot >= created_at);
    let mut named: BTreeSet<_> = changes.map(|change| change.table_id.0).collect();
    named.extend(lake.all::<Column>()?.iter().map(|column| column.table_id));
    named.retain(|&id| tables.iter().all(|table| table.table_id != id));
    match Vec::from_iter(named)[..] {
        [] => lake.backend.take_catalog_id().map(TableId),
        [id] => Ok(TableId(id)),
        _ => manual(format!(
            "Several tables have no row, and it cannot be told which this was. {WAY_OUT}"
        )),
    }
}

/// A schema's name and id.
type SchemaName = (String, u64);

fn schema_called(lake: &mut Lake, name: &str, snapshot: SnapshotId) -> Planned<SchemaName> {
    let schemas = lake.all::<Schema>()?;
    match schemas
        .iter()
        .find(|own| own.schema_name == name && own.is_visible_at(snapshot))
    {
        Some(schema) => Ok((name.into(), schema.schema_id)),
        None => manual("Its schema has no row either. Restore the catalog from a backup."),
    }
}

/// The lake's files in each directory right below a live schema's that is no table's.
fn unowned_directories<'a>(
    lake: &mut Lake<'a>,
    tables: &[Table],
) -> Planned<BTreeMap<(SchemaName, String), Vec<&'a Object>>> {
    let listing = lake.listing()?;
    let mut owned = BTreeSet::new();
    for table in tables {
        owned.insert(lake.directory_below(listing.data_path(), table)?);
    }
    let mut unowned = BTreeMap::<_, Vec<_>>::new();
    for schema in lake.all::<Schema>()?.into_iter().filter(Dated::is_open) {
        let in_schema = Table {
            schema_id: schema.schema_id,
            ..Table::default()
        };
        let base = lake.directory_below(listing.data_path(), &in_schema)?;
        for object in listing
            .objects()
            .iter()
            .filter(|object| paths::is_lake_file(object.name()))
        {
            let path = listing.location(object).to_string();
            if let Some((directory, _)) = path
                .strip_prefix(&base)
                .and_then(|below| below.split_once('/'))
                && !owned.contains(&format!("{base}{directory}/"))
            {
                let place = (
                    (schema.schema_name.clone(), schema.schema_id),
                    directory.to_owned(),
                );
                unowned.entry(place).or_default().push(object);
            }
        }
    }
    Ok(unowned)
}

/// Only a table of plain inserts is sure to come back right.
fn add_files(
    lake: &mut Lake,
    table_id: TableId,
    objects: &[&Object],
    begin: SnapshotId,
) -> Planned {
    let listing = lake.listing()?;
    let scheduled = lake.all::<ScheduledFile>()?;
    // The first row of a name counts.
    let by_name = scheduled
        .iter()
        .rev()
        .map(|row| (paths::file_name(&row.path), row));
    let by_name: HashMap<_, _> = by_name.collect();
    let scheduled_as = |object: &Object| by_name.get(object.name()).copied();
    // The expiry scheduled all the table's files at once. Any others were replaced before, or never committed.
    let erased_at = objects
        .iter()
        .filter_map(|object| scheduled_as(object)?.schedule_start.as_ref())
        .max();
    if erased_at.is_none() && lake.backend.is_plain() {
        return manual(format!(
            "Nothing shows which of the files in its directory were committed. {WAY_OUT}"
        ));
    }
    let mut registrar = lost_files::Registrar::new(lake, table_id)?;
    for object in objects {
        let row = scheduled_as(object);
        if row.and_then(|row| row.schedule_start.as_ref()) != erased_at {
            continue;
        }
        let Some(found) = lake.find_path(listing.location(object).to_string(), None)? else {
            continue;
        };
        let footer = (!object.holds_deletes())
            .then(|| lake.footer(&found))
            .transpose()?;
        let Some(footer) = footer.filter(|footer| footer.row_id_position().is_none()) else {
            return manual(format!(
                "Rows of it were deleted or rewritten, so its files alone do not give its rows. {WAY_OUT}"
            ));
        };
        let mut file = registrar.row_for(lake, &found, &footer)?;
        file.begin_snapshot = begin.0;
        file.data_file_id = match row {
            Some(row) => row.data_file_id,
            None => lake.backend.take_file_id()?,
        };
        if row.is_some() {
            let added_at = lake.snapshot_that_took(file.data_file_id)?;
            file.begin_snapshot = added_at.unwrap_or(begin).max(begin).0;
        }
        registrar.unschedule(lake, &found)?;
        lake.insert(file)?;
    }
    Ok(())
}
