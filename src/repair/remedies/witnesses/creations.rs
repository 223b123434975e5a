//! The commit that created a schema or table gives its name, begin, id and path. A row that differs in just one is corrected.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use uuid::Uuid;

use crate::ducklake::{FormatTable, format};
use crate::lake::{Creation, ObjectId, ObjectKind, SnapshotId};
use crate::repair::draft::Planned;
use crate::repair::remedies::raw::{Raw, agreed};
use crate::repair::rows::{Dated, Lake, Schema};

struct Kind {
    of_change: ObjectKind,
    table: &'static FormatTable,
    id: &'static str,
    name: &'static str,
    /// The rows that name its id, in a column of the same name.
    children: &'static FormatTable,
}

pub fn correct_schemas(lake: &mut Lake) -> Planned {
    let kind = Kind {
        of_change: ObjectKind::Schema,
        table: &format::SCHEMA,
        id: "schema_id",
        name: "schema_name",
        children: &format::TABLE,
    };
    let mut objects = Objects::read(lake, kind)?;
    for creation in objects.creations(lake)? {
        if !objects.correct(lake, creation, None)? {
            objects.add_schema(lake, creation)?;
        }
    }
    Ok(())
}

pub fn correct_tables(lake: &mut Lake) -> Planned {
    let kind = Kind {
        of_change: ObjectKind::Table,
        table: &format::TABLE,
        id: "table_id",
        name: "table_name",
        children: &format::COLUMN,
    };
    let mut objects = Objects::read(lake, kind)?;
    let schemas = lake.all::<Schema>()?;
    for creation in objects.creations(lake)? {
        let is_its_schema = |own: &&Schema| {
            own.schema_name == creation.schema && own.is_visible_at(creation.snapshot)
        };
        if let Some(schema) = schemas.iter().find(is_its_schema) {
            objects.correct(lake, creation, Some(schema.schema_id))?;
        }
    }
    Ok(())
}

struct Objects {
    kind: Kind,
    rows: Vec<Raw<'static>>,
    /// Positions by name and begin.
    by_creation: HashMap<(Option<String>, Option<u64>), Vec<usize>>,
    /// The ids that children name and no row has.
    orphaned: BTreeSet<u64>,
}

impl Objects {
    fn read(lake: &mut Lake, kind: Kind) -> Planned<Self> {
        let rows = Raw::all(lake, kind.table)?;
        let children = Raw::all(lake, kind.children)?;
        let mut orphaned: BTreeSet<_> = children.iter().filter_map(|row| row.id(kind.id)).collect();
        let mut by_creation = HashMap::<_, Vec<_>>::new();
        for (at, row) in rows.iter().enumerate() {
            if let Some(id) = row.id(kind.id) {
                orphaned.remove(&id);
            }
            let key = (row.text(kind.name), row.id("begin_snapshot"));
            by_creation.entry(key).or_default().push(at);
        }
        Ok(Self {
            kind,
            rows,
            by_creation,
            orphaned,
        })
    }

    fn creations<'a>(&self, lake: &mut Lake<'a>) -> Planned<Vec<&'a Creation>> {
        let all = lake.changes()?.creations().iter();
        Ok(all.filter(|own| own.kind == self.kind.of_change).collect())
    }

    /// False if no row is that of the creation. Only a table has a `schema_id` to compare.
    fn correct(
        &mut self,
        lake: &mut Lake,
        creation: &Creation,
        schema_id: Option<u64>,
    ) -> Planned<bool> {
        let ids = ids_taken_at(lake, creation.snapshot)?;
        let Some(at) = self.row_of(creation, schema_id, &ids) else {
            return Ok(false);
        };
        let lost_id = agreed(self.orphaned.range(ids.clone()).copied());
        let row = &mut self.rows[at];
        row.set_text(lake, self.kind.name, &creation.name)?;
        row.set_id(lake, "begin_snapshot", Some(creation.snapshot.0))?;
        if schema_id.is_some() {
            row.set_id(lake, "schema_id", schema_id)?;
        }
        // A rename creates too, and keeps the old id and the old path.
        let has_wrong_id = !row.id(self.kind.id).is_some_and(|id| ids.contains(&id));
        if has_wrong_id && lost_id.is_some() && has_path_of(row, creation) {
            row.set_id(lake, self.kind.id, lost_id)?;
        }
        if row.ends_before_it_begins() {
            let end = self.end_of(lake, at)?;
            self.rows[at].set_id(lake, "end_snapshot", end)?;
        }
        Ok(true)
    }

    fn row_of(
        &self,
        creation: &Creation,
        schema_id: Option<u64>,
        ids: &Range<u64>,
    ) -> Option<usize> {
        let is_in_schema = |row: &Raw| schema_id.is_none() || row.id("schema_id") == schema_id;
        let key = (Some(creation.name.clone()), Some(creation.snapshot.0));
        let mut exact = self.by_creation.get(&key).into_iter().flatten().copied();
        let differs_once = |at: &usize| {
            let row = &self.rows[*at];
            let agreements = [
                row.id("begin_snapshot") == key.1,
                row.id(self.kind.id).is_some_and(|id| ids.contains(&id)),
                is_in_schema(row),
                row.text(self.kind.name) == key.0,
                has_path_of(row, creation),
            ];
            agreements.iter().filter(|agrees| !**agrees).count() == 1
        };
        exact
            .find(|&at| is_in_schema(&self.rows[at]))
            .or_else(|| agreed((0..self.rows.len()).filter(differs_once)))
    }

    /// Where its next version begins, or a commit dropped it.
    fn end_of(&self, lake: &mut Lake, at: usize) -> Planned<Option<u64>> {
        let (id, begin) = (
            self.rows[at].id(self.kind.id),
            self.rows[at].id("begin_snapshot"),
        );
        let versions = self.rows.iter().filter(|row| row.id(self.kind.id) == id);
        let mut ends: Vec<_> = versions.map(|row| row.id("begin_snapshot")).collect();
        if let Some(id) = id {
            let drops = lake.changes()?.drops_of(self.kind.of_change, ObjectId(id));
            ends.extend(drops.iter().map(|drop| Some(drop.snapshot.0)));
        }
        Ok(ends.into_iter().filter(|end| *end > begin).min().flatten())
    }

    fn add_schema(&mut self, lake: &mut Lake, creation: &Creation) -> Planned {
        let ids = ids_taken_at(lake, creation.snapshot)?;
        let Some(schema_id) = agreed(self.orphaned.range(ids).copied()) else {
            return Ok(());
        };
        self.orphaned.remove(&schema_id);
        let drops = lake
            .changes()?
            .drops_of(ObjectKind::Schema, ObjectId(schema_id));
        let identity = format!("{schema_id} {}", creation.name);
        let schema = Schema {
            handle: None,
            begin_snapshot: creation.snapshot.0,
            end_snapshot: drops.first().map(|drop| drop.snapshot.0),
            schema_id,
            schema_uuid: Some(Uuid::new_v5(&Uuid::NAMESPACE_OID, identity.as_bytes()).to_string()),
            schema_name: creation.name.clone(),
            path: super::places::directory_for(&creation.name),
            path_is_relative: Some(true),
        };
        if schema.path.is_some() {
            lake.insert(schema)?;
        }
        Ok(())
    }
}

fn has_path_of(row: &Raw, creation: &Creation) -> bool {
    row.text("path") == Some(format!("{}/", creation.name))
}

/// Empty if the snapshot before it has expired.
fn ids_taken_at(lake: &mut Lake, snapshot: SnapshotId) -> Planned<Range<u64>> {
    let snapshots = lake.snapshots()?;
    let next_id_at = |id: u64| {
        let at = snapshots.binary_search_by_key(&id, |row| row.snapshot_id);
        snapshots[at.ok()?].next_catalog_id
    };
    let first = snapshot.0.checked_sub(1).map_or(Some(0), next_id_at);
    let ids = first.zip(next_id_at(snapshot.0));
    Ok(ids.map_or(0..0, |(first, end)| first..end.max(first)))
}
