//! `rocklake_files`: each data and delete file, in the catalog and on storage.

use std::collections::{BTreeSet, HashSet};

use super::source::{self, CATALOG, CHECKPOINT, Either, LAKE, SNAPSHOT, STORAGE};
use crate::analysis::{Inventory, Lake};
use crate::catalog::Catalog;
use crate::duck::Type::{Int, Text, Time};
use crate::duck::{Cell, Columns, Function, Kind, Parameter, Request, Rows};
use crate::ducklake::{Metadata, Snapshots};
use crate::error::Result;
use crate::files::{Listing, Lookup, Object, Presence, TableDirectories};
use crate::lake::{FileKind, FileRecord, Names, SnapshotId, TableId, paths};
use crate::store::{Location, Store};

pub static FUNCTION: Function = Function {
    name: "rocklake_files",
    summary: "Lists the data and delete files of a snapshot with their resolved paths and their state on storage.",
    positional: None,
    named: &[
        CATALOG,
        LAKE,
        STORAGE,
        CHECKPOINT,
        SNAPSHOT,
        &[
            Parameter::new("table_id", Kind::Int),
            Parameter::new("all_versions", Kind::Bool),
            source::TABLES,
        ],
    ],
    columns: Columns::Fixed(&[
        ("kind", Text),
        ("schema_name", Text),
        ("table_name", Text),
        ("table_id", Int),
        ("data_file_id", Int),
        ("delete_file_id", Int),
        ("path", Text),
        ("record_count", Int),
        ("file_size_bytes", Int),
        ("begin_snapshot", Int),
        ("end_snapshot", Int),
        ("size_on_storage", Int),
        ("last_modified", Time),
        ("status", Text),
    ]),
    run,
};

/// One row: a file of the catalog, an object on storage, or both.
struct Line<'a> {
    record: Option<&'a FileRecord>,
    object: Option<&'a Object>,
    table_id: Option<TableId>,
    path: &'a str,
    status: Option<&'static str>,
}

struct Report<'a> {
    inventory: Inventory<'a>,
    snapshot: SnapshotId,
    all_versions: bool,
    tables: Option<BTreeSet<TableId>>,
}

fn run(request: &Request, rows: &mut Rows) -> Result<()> {
    let choice = source::snapshot_choice(request.arguments)?.unwrap_or_default();
    let report = |inventory, snapshot, tables| Report {
        inventory,
        snapshot,
        all_versions: request.arguments.flag("all_versions"),
        tables,
    };
    let catalog;
    match source::either(request)? {
        Either::RockLake(source) => {
            catalog = Catalog::open(request.call, &source)?;
            let snapshot = SnapshotId(catalog.snapshot(choice)?);
            let tables = source::selected_tables(request.arguments, Lake::RockLake(&catalog))?;
            let inventory = Inventory::of_rocklake(&catalog, only_one(&tables))?;
            let report = report(inventory, snapshot, tables);
            let Some(root) = catalog.data_root()?.known() else {
                return report.emit_unlisted(rows);
            };
            let listing = Listing::read(catalog.database.store(), root)?;
            report.emit_listed(&listing, catalog.location(), rows)
        }
        Either::DuckLake(source) => {
            let metadata = Metadata::open(request.call, &source)?;
            let snapshot = Snapshots::read(&metadata)?.choose(choice)?.id;
            let tables = source::selected_tables(request.arguments, Lake::DuckLake(&metadata))?;
            let inventory = Inventory::of_ducklake(&metadata, only_one(&tables))?;
            let report = report(inventory, snapshot, tables);
            let root = metadata.data_root()?;
            drop(metadata);
            let Some(root) = root.known() else {
                return report.emit_unlisted(rows);
            };
            let store = Store::open(request.call, root.clone(), &source.options)?;
            report.emit_listed(&Listing::read(&store, root)?, store.root(), rows)
        }
    }
}

/// The rows of a single table can be read without the others.
fn only_one(tables: &Option<BTreeSet<TableId>>) -> Option<TableId> {
    let tables = tables.as_ref()?;
    tables.first().copied().filter(|_| tables.len() == 1)
}

impl Report<'_> {
    fn is_wanted(&self, record: &FileRecord) -> bool {
        let is_visible = self.all_versions || record.lifetime.contains(self.snapshot);
        is_visible && self.selects_all_of(record.table_id.as_slice())
    }

    fn selects_all_of(&self, tables: &[TableId]) -> bool {
        self.tables.as_ref().is_none_or(|selected| {
            !tables.is_empty() && tables.iter().all(|id| selected.contains(id))
        })
    }

    fn emit(&self, line: Line, rows: &mut Rows) -> Result<()> {
        push(&line, &self.inventory.names, self.snapshot, rows)
    }

    fn emit_unlisted(&self, rows: &mut Rows) -> Result<()> {
        self.inventory.each_file("", |record| {
            if self.is_wanted(&record) {
                self.emit(unjudged(&record), rows)?;
            }
            Ok(())
        })
    }

    /// Nothing below `catalog` is an orphan, unless the data root is below it too.
    fn emit_listed(&self, listing: &Listing, catalog: &Location, rows: &mut Rows) -> Result<()> {
        let names = &self.inventory.names;
        let (mut unplaced, mut elsewhere) = (HashSet::new(), Vec::new());
        self.inventory.each_file(listing.data_path(), |record| {
            let found = if record.path.is_empty() {
                Lookup::Absent
            } else {
                listing.find(&record.path)
            };
            match &found {
                Lookup::Listed(object) => drop(object.mark()),
                _ => drop(unplaced.insert(paths::file_name(&record.path).to_owned())),
            }
            // Without its table's row, as after an excision, a file's directory is not known.
            let has_table = record.table_id.is_some_and(|id| names.table(id).is_some());
            match found {
                _ if !self.is_wanted(&record) => Ok(()),
                Lookup::Listed(object) => self.emit(compared(&record, Some(object)), rows),
                Lookup::Absent if !has_table && !record.path.is_empty() => {
                    self.emit(unjudged(&record), rows)
                }
                Lookup::Absent => self.emit(compared(&record, None), rows),
                Lookup::Elsewhere(place) => {
                    elsewhere.push((record, place));
                    Ok(())
                }
            }
        })?;
        let (records, places): (Vec<_>, Vec<_>) = elsewhere.into_iter().unzip();
        for (record, presence) in records.iter().zip(listing.look_elsewhere(&places)?) {
            let line = match &presence {
                Presence::Present(object) => compared(record, Some(object)),
                Presence::Absent => compared(record, None),
                Presence::Unknown => unjudged(record),
            };
            self.emit(line, rows)?;
        }
        // DuckLake's own clean-up removes these, so they are not orphans.
        for file in self.inventory.scheduled()? {
            if let Lookup::Listed(object) = listing.find(&file.path.resolve(listing.data_path())) {
                object.mark();
            }
        }
        let orphans = listing
            .unmarked(Some(catalog))
            .filter(|object| !unplaced.contains(object.name()));
        self.emit_orphans(listing, orphans, rows)
    }

    fn emit_orphans<'o>(
        &self,
        listing: &Listing,
        orphans: impl Iterator<Item = &'o Object>,
        rows: &mut Rows,
    ) -> Result<()> {
        let directories = TableDirectories::new(listing, &self.inventory.names);
        for object in orphans {
            // Other tables' rows may not have been read, so a directory that they share cannot be judged.
            let tables = directories.tables_of(object);
            if self.selects_all_of(tables) {
                let line = Line {
                    record: None,
                    object: Some(object),
                    table_id: tables.last().copied(),
                    path: &listing.location(object).to_string(),
                    status: Some("orphan"),
                };
                self.emit(line, rows)?;
            }
        }
        Ok(())
    }
}

fn unjudged(record: &FileRecord) -> Line<'_> {
    Line {
        status: None,
        ..compared(record, None)
    }
}

fn compared<'a>(record: &'a FileRecord, object: Option<&'a Object>) -> Line<'a> {
    let status = object.map_or("missing", |object| {
        if object.size == record.size {
            "ok"
        } else {
            "size_mismatch"
        }
    });
    Line {
        record: Some(record),
        object,
        table_id: record.table_id,
        path: &record.path,
        status: Some(status),
    }
}

fn push(line: &Line, names: &Names, snapshot: SnapshotId, rows: &mut Rows) -> Result<()> {
    let Line {
        record,
        object,
        table_id,
        path,
        status,
    } = *line;
    let table = table_id.and_then(|table_id| names.table_at(table_id, snapshot));
    let delete_file_id = record.and_then(|record| {
        if let FileKind::Delete { delete_file_id } = record.kind {
            Some(delete_file_id.0)
        } else {
            None
        }
    });
    let holds_deletes =
        delete_file_id.is_some() || record.is_none() && object.is_some_and(Object::holds_deletes);
    rows.push_with(|column| match column {
        "kind" => if holds_deletes { "delete" } else { "data" }.into(),
        "schema_name" => table
            .and_then(|table| names.schema_name(table.schema_id))
            .into(),
        "table_name" => table.map(|table| &table.name).into(),
        "table_id" => table_id.map(|id| id.0).into(),
        "data_file_id" => record.map(|record| record.data_file_id.0).into(),
        "delete_file_id" => delete_file_id.into(),
        "path" => (!path.is_empty())
            .then(|| paths::without_credentials(path))
            .into(),
        "record_count" => record.map(|record| record.rows).into(),
        "file_size_bytes" => record.map(|record| record.size).into(),
        "begin_snapshot" => record.map(|record| record.lifetime.begin.0).into(),
        "end_snapshot" => record
            .filter(|record| !record.lifetime.is_open())
            .map(|record| record.lifetime.end.0)
            .into(),
        "size_on_storage" => object.map(|object| object.size).into(),
        "last_modified" => object.map(|object| object.modified).into(),
        "status" => status.into(),
        _ => Cell::Unknown,
    })
}
