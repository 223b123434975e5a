//! Takes back one commit and keeps the later ones, unless one of them builds on it.

use std::collections::BTreeSet;

use super::goal::{Goal, in_the_way};
use super::{notes, table};
use crate::lake::{Lifetime, SnapshotId, TableId, Verb};
use crate::repair::draft::{Planned, manual};
use crate::repair::rows::*;

const NAME_TAKEN: &str = "has taken a name that would come back";

pub fn play(lake: &mut Lake, commit: SnapshotId) -> Planned {
    let history = &lake.around.history;
    let since_before = Lifetime::between(commit.previous(), history.latest.next());
    if commit == history.oldest() || !history.retained.covers(since_before) {
        return manual(
            "That needs the snapshot before it and all later ones, and they are not all retained. Use rocklake_restore with one that is.",
        );
    }
    if !lake.backend.has_column(Changes::TABLE, "commit_extra_info") {
        return manual("That needs format 0.3. Attach the lake with AUTOMATIC_MIGRATION first.");
    }
    let tables = changed_tables(lake, commit)?;
    for (later, note) in notes::all(lake)?.into_iter().filter(|(at, _)| *at > commit) {
        if note == notes::of_revert(commit) {
            return manual(format!("Snapshot {later} has reverted it already."));
        }
        if notes::restored(&note)
            .is_some_and(|(table_id, at)| at < commit && tables.contains(&table_id))
        {
            return in_the_way(later, "restored its table to an earlier state");
        }
    }
    let goal = Goal::Without(commit);
    for table_id in tables {
        revert_table(lake, table_id, commit)?;
    }
    let views = lake.all::<View>()?;
    for view in views.iter().filter(|view| is_changed_by(*view, commit)) {
        let tags = lake.with_id::<Tag>("object_id", view.view_id)?;
        table::rows(lake, tags, goal)?;
    }
    table::rows(lake, views, goal)?;
    let macros = lake.all::<Macro>()?;
    table::rows(lake, macros, goal)?;
    revert_schemas(lake, commit)?;
    require_free_names(lake, commit)
}

fn is_changed_by(row: &impl Dated, commit: SnapshotId) -> bool {
    row.lifetime().begin == commit || row.lifetime().end == commit
}

fn changed_tables(lake: &mut Lake, commit: SnapshotId) -> Planned<BTreeSet<TableId>> {
    let changes = lake.changes()?;
    // RockLake can end rows of a table that the commit does not name.
    let is_known = changes.is_exhaustive(commit) && lake.backend.is_plain();
    let is_named = |table: &Table| {
        changes
            .of_table(TableId(table.table_id))
            .iter()
            .any(|change| change.snapshot == commit)
    };
    let mut tables = lake.all::<Table>()?;
    tables.retain(|table| {
        is_changed_by(table, commit)
            || (table.is_visible_at(commit) && (!is_known || is_named(table)))
    });
    Ok(tables.iter().map(|table| TableId(table.table_id)).collect())
}

fn revert_table(lake: &mut Lake, table_id: TableId, commit: SnapshotId) -> Planned {
    let changes = lake.changes()?.of_table(table_id);
    let later = |is_wanted: fn(Verb) -> bool| {
        let mut later = changes
            .iter()
            .filter(|change| change.snapshot > commit && is_wanted(change.verb));
        later.next().map(|change| change.snapshot)
    };
    let versions = lake.of_table::<Table>(table_id)?;
    let last_end = versions
        .iter()
        .map(|table| table.lifetime().end)
        .max()
        .unwrap_or(commit);
    if last_end > commit && last_end != SnapshotId::NEVER {
        let is_touched = changes.iter().any(|change| change.snapshot == commit)
            || versions.iter().any(|table| is_changed_by(table, commit));
        return if is_touched {
            in_the_way(last_end, "dropped a table that it changed")
        } else {
            Ok(())
        };
    }
    let goal = Goal::Without(commit);
    if !versions
        .iter()
        .any(|table| table.is_visible_at(commit.previous()))
    {
        if let Some(used_at) = later(|verb| !verb.is_maintenance()) {
            return in_the_way(used_at, "changed a table that it created");
        }
        for version in versions
            .iter()
            .filter(|table| table.lifetime().begin == commit)
        {
            goal.wants(version.lifetime())?;
        }
        return table::drop(lake, table_id);
    }
    if let Some(inserted_at) = later(Verb::is_insert)
        && narrows_columns(&lake.of_table(table_id)?, commit)
    {
        return in_the_way(
            inserted_at,
            "wrote rows that the earlier columns may not hold",
        );
    }
    table::rows(lake, versions, goal)?;
    table::rewind(lake, table_id, goal)
}

/// Whether the columns from before the commit could lose or refuse a value that those after it take.
fn narrows_columns(columns: &[Column], commit: SnapshotId) -> bool {
    let ended = || {
        columns
            .iter()
            .filter(|column| column.lifetime().end == commit)
    };
    let begun = || {
        columns
            .iter()
            .filter(|column| column.lifetime().begin == commit)
    };
    let is_alike = |old: &Column, new: &Column| {
        old.column_id == new.column_id && old.column_type == new.column_type
    };
    let is_wider = |new: &Column| !ended().any(|old| is_alike(old, new));
    let was_required = |old: &Column| {
        !old.nulls_allowed && !begun().any(|new| is_alike(old, new) && !new.nulls_allowed)
    };
    begun().any(is_wider) || ended().any(was_required)
}

fn revert_schemas(lake: &mut Lake, commit: SnapshotId) -> Planned {
    let mut schemas = lake.all::<Schema>()?;
    // One that the commit created gives up its name first.
    schemas.sort_by_key(|schema| schema.lifetime().begin != commit);
    for schema in schemas {
        if Goal::Without(commit).wants(schema.lifetime())? {
            if !schema.is_open() {
                revive_schema(lake, &schema)?;
            }
            continue;
        }
        let contents = live_objects(lake)?;
        let mut inside = contents
            .iter()
            .filter(|object| object.schema_id == schema.schema_id);
        match (inside.next(), schema.lifetime().ended_at()) {
            (Some(_), Some(dropped_at)) if dropped_at > commit => {
                return in_the_way(dropped_at, "dropped its schema");
            }
            (Some(object), None) => {
                return in_the_way(
                    object.begin,
                    "created something in a schema that it created",
                );
            }
            _ => lake.end_now(&[schema])?,
        }
    }
    Ok(())
}

fn revive_schema(lake: &mut Lake, schema: &Schema) -> Planned {
    let is_namesake = |other: &Schema| {
        other.is_open() && other.schema_name.eq_ignore_ascii_case(&schema.schema_name)
    };
    if let Some(other) = lake.all::<Schema>()?.into_iter().find(is_namesake) {
        return in_the_way(other.lifetime().begin, NAME_TAKEN);
    }
    table::reopen_schema(lake, schema)
}

struct Object {
    schema_id: u64,
    /// Macros have names of their own.
    name: Option<String>,
    begin: SnapshotId,
}

fn live_objects(lake: &mut Lake) -> Planned<Vec<Object>> {
    let mut objects = Vec::new();
    let mut add = |lifetime: Lifetime, schema_id, name: Option<String>| {
        if lifetime.is_open() {
            objects.push(Object {
                schema_id,
                name: name.map(|name| name.to_ascii_lowercase()),
                begin: lifetime.begin,
            });
        }
    };
    lake.all::<Table>()?
        .into_iter()
        .for_each(|row| add(row.lifetime(), row.schema_id, Some(row.table_name)));
    lake.all::<View>()?
        .into_iter()
        .for_each(|row| add(row.lifetime(), row.schema_id, Some(row.view_name)));
    lake.all::<Macro>()?
        .into_iter()
        .for_each(|row| add(row.lifetime(), row.schema_id, None));
    Ok(objects)
}

/// A later commit may have given a name that comes back to something else.
fn require_free_names(lake: &mut Lake, commit: SnapshotId) -> Planned {
    let now = lake.backend.new_snapshot()?;
    let mut names = Vec::new();
    for object in live_objects(lake)? {
        names.extend(
            object
                .name
                .map(|name| ((object.schema_id, None, name), object.begin)),
        );
    }
    for table_id in changed_tables(lake, commit)? {
        for column in lake
            .of_table::<Column>(table_id)?
            .into_iter()
            .filter(Dated::is_open)
        {
            let name = (
                table_id.0,
                column.parent_column,
                column.column_name.to_ascii_lowercase(),
            );
            names.push((name, column.lifetime().begin));
        }
    }
    names.sort();
    match names
        .windows(2)
        .find(|pair| pair[0].0 == pair[1].0 && pair[1].1 == now)
    {
        Some(pair) => in_the_way(pair[0].1, NAME_TAKEN),
        None => Ok(()),
    }
}
