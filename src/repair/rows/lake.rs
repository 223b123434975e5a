//! Typed reads and writes of a draft, and what most fixes ask of it.

use std::cell::OnceCell;

use super::backend::{Backend, Cells};
use super::typed::*;
use crate::ducklake::Datum;
use crate::files::Listing;
use crate::lake::{
    self, ChangeLog, History, LARGEST_ID, Lifetime, Names, SchemaId, SnapshotId, StoredPath,
    TableId, paths,
};
use crate::repair::draft::{Planned, manual};
use crate::repair::footers::Footers;
use crate::store::Call;

/// What stays the same for all the fixes of one round.
pub struct Surroundings<'a> {
    pub call: &'a Call,
    pub history: History,
    /// The error says why there is none.
    listing: Result<&'a Listing, &'a str>,
    pub footers: &'a Footers,
    changes: OnceCell<ChangeLog>,
    /// By id.
    snapshots: OnceCell<Vec<Snapshot>>,
}

impl<'a> Surroundings<'a> {
    pub fn new(
        call: &'a Call,
        history: History,
        listing: Result<&'a Listing, &'a str>,
        footers: &'a Footers,
    ) -> Self {
        Self {
            call,
            history,
            listing,
            footers,
            changes: OnceCell::new(),
            snapshots: OnceCell::new(),
        }
    }
}

pub struct Lake<'a> {
    pub backend: &'a mut dyn Backend,
    pub around: &'a Surroundings<'a>,
}

/// Rows.
impl Lake<'_> {
    pub fn all<R: Typed>(&mut self) -> Planned<Vec<R>> {
        self.read(None, None)
    }

    pub fn of_table<R: Typed>(&mut self, table_id: TableId) -> Planned<Vec<R>> {
        self.read(Some(table_id), None)
    }

    pub fn of_file<R: Typed>(&mut self, table_id: TableId, data_file_id: u64) -> Planned<Vec<R>> {
        self.read(Some(table_id), Some(("data_file_id", data_file_id)))
    }

    pub fn with_id<R: Typed>(&mut self, column: &str, id: u64) -> Planned<Vec<R>> {
        self.read(None, Some((column, id)))
    }

    fn read<R: Typed>(
        &mut self,
        owner: Option<TableId>,
        only: Option<(&str, u64)>,
    ) -> Planned<Vec<R>> {
        self.around.call.check()?;
        let rows = self.backend.read(R::TABLE, R::COLUMNS, owner, only)?;
        let typed = rows.iter().map(|(handle, values)| R::of(*handle, values));
        match typed.collect() {
            Some(rows) => Ok(rows),
            None => manual(format!(
                "A row of {} has a NULL or a value of the wrong type. Correct that first.",
                R::TABLE
            )),
        }
    }

    /// Writes the columns that `change` alters, and no others.
    pub fn update<R: Typed>(&mut self, row: &R, change: impl FnOnce(&mut R)) -> Planned<R> {
        let mut changed = row.clone();
        change(&mut changed);
        let mut cells = cells_of(&changed);
        let mut before = row.values().into_iter();
        cells.retain(|(_, value)| before.next().as_ref() != Some(value));
        match row.handle() {
            Some(handle) if !cells.is_empty() => self.backend.update(handle, &cells)?,
            Some(_) => {}
            None => return self.insert(changed),
        }
        Ok(changed)
    }

    /// A row that was read is inserted as a copy.
    pub fn insert<R: Typed>(&mut self, row: R) -> Planned<R> {
        let cells: &Cells = &cells_of(&row);
        let handle = self.backend.insert(R::TABLE, row.handle(), cells)?;
        Ok(row.with_handle(handle))
    }

    pub fn remove(&mut self, row: &impl Typed) -> Planned {
        match row.handle() {
            Some(handle) => self.backend.remove(handle),
            None => Ok(()),
        }
    }

    pub fn remove_all<R: Typed>(&mut self, rows: &[R]) -> Planned {
        rows.iter().try_for_each(|row| self.remove(row))
    }

    /// A row that would never be visible is removed.
    pub fn end_at<R: Dated>(&mut self, row: &R, end: SnapshotId) -> Planned {
        let lifetime = Lifetime::between(row.lifetime().begin, end);
        if lifetime.is_empty() {
            return self.remove(row);
        }
        self.update(row, |row| row.set_lifetime(lifetime)).map(drop)
    }

    /// Ends those that are open, in the new snapshot.
    pub fn end_now<R: Dated>(&mut self, rows: &[R]) -> Planned {
        for row in rows.iter().filter(|row| row.is_open()) {
            let now = self.backend.new_snapshot()?;
            self.end_at(row, now)?;
        }
        Ok(())
    }

    /// Inserts a copy that begins in the new snapshot.
    pub fn begin_now<R: Dated>(&mut self, mut row: R) -> Planned<R> {
        row.set_lifetime(Lifetime::since(self.backend.new_snapshot()?));
        self.insert(row)
    }
}

pub fn cells_of<R: Typed>(row: &R) -> Vec<(&'static str, Datum)> {
    R::COLUMNS.iter().copied().zip(row.values()).collect()
}

/// History.
impl<'a> Lake<'a> {
    pub fn is_retained(&self, row: &impl Dated) -> bool {
        row.is_open() || self.around.history.retains(row.lifetime())
    }

    pub fn retained<R: Dated>(&mut self, table_id: TableId) -> Planned<Vec<R>> {
        let mut rows = self.of_table(table_id)?;
        rows.retain(|row| self.is_retained(row));
        Ok(rows)
    }

    pub fn changes(&mut self) -> Planned<&'a ChangeLog> {
        if let Some(log) = self.around.changes.get() {
            return Ok(log);
        }
        let mut log = ChangeLog::default();
        for row in self.all::<Changes>()? {
            let list = row.changes_made.unwrap_or_default();
            log.add(SnapshotId(row.snapshot_id), &list, "", "");
        }
        log.sort();
        Ok(self.around.changes.get_or_init(|| log))
    }

    pub fn snapshots(&mut self) -> Planned<&'a [Snapshot]> {
        if let Some(rows) = self.around.snapshots.get() {
            return Ok(rows);
        }
        let mut rows = self.all::<Snapshot>()?;
        rows.sort_by_key(|row| row.snapshot_id);
        Ok(self.around.snapshots.get_or_init(|| rows))
    }

    /// The first retained snapshot by which this file id had been handed out.
    pub fn snapshot_that_took(&mut self, file_id: u64) -> Planned<Option<SnapshotId>> {
        let mut snapshots = self.snapshots()?.iter();
        let first = snapshots.find(|row| row.next_file_id > Some(file_id));
        Ok(first.map(|row| SnapshotId(row.snapshot_id)))
    }
}

/// Tables and their files.
impl<'a> Lake<'a> {
    /// Its newest version.
    pub fn table(&mut self, table_id: TableId) -> Planned<Table> {
        let versions = self.of_table::<Table>(table_id)?;
        match versions.into_iter().max_by_key(Dated::lifetime) {
            Some(table) => Ok(table),
            None => manual(format!("Table {table_id} has no row.")),
        }
    }

    pub fn names(&mut self) -> Planned<Names> {
        let path = |text: &Option<String>, is_relative| StoredPath {
            text: text.clone().unwrap_or_default(),
            is_relative,
        };
        let schemas = self.all::<Schema>()?.into_iter().map(|row| lake::Schema {
            id: SchemaId(row.schema_id),
            lifetime: row.lifetime(),
            path: path(&row.path, row.path_is_relative),
            name: row.schema_name,
            uuid: row.schema_uuid,
        });
        let tables = self.all::<Table>()?.into_iter().map(|row| lake::Table {
            id: TableId(row.table_id),
            schema_id: SchemaId(row.schema_id),
            lifetime: row.lifetime(),
            path: path(&row.path, row.path_is_relative),
            name: row.table_name,
            uuid: row.table_uuid,
        });
        Ok(Names::new(schemas.collect(), tables.collect()))
    }

    pub fn data_file(&mut self, table_id: TableId, id: u64) -> Planned<DataFile> {
        match self.of_file(table_id, id)?.pop() {
            Some(file) => Ok(file),
            None => manual(format!("Data file {id} has no row in table {table_id}.")),
        }
    }

    /// Those without a parent, in their order.
    pub fn top_level_columns(&mut self, table_id: TableId, at: SnapshotId) -> Planned<Vec<Column>> {
        let mut columns = self.of_table::<Column>(table_id)?;
        columns.retain(|column| column.parent_column.is_none() && column.is_visible_at(at));
        columns.sort_by_key(|column| column.column_order.unwrap_or(column.column_id));
        Ok(columns)
    }

    /// The columns that a schema version's inlined rows have values for. `rows` are all of that version.
    pub fn inlined_layout(&mut self, rows: &[InlinedRow]) -> Planned<Option<Vec<Column>>> {
        let (Some(first), Some(begin)) = (rows.first(), rows.iter().map(Dated::lifetime).min())
        else {
            return Ok(None);
        };
        let table_id = TableId(first.table_id);
        let mut snapshot = begin.begin;
        // RockLake stores its schema versions wrongly.
        if self.backend.is_plain() {
            let versions = self.with_id::<SchemaVersion>("schema_version", first.schema_version)?;
            let own = versions.iter().find(|row| row.table_id == Some(table_id.0));
            snapshot = own.map_or(snapshot, |row| SnapshotId(row.begin_snapshot));
        }
        let columns = self.top_level_columns(table_id, snapshot)?;
        let fits = self.inlined_values(first)?.map(|values| values.len()) == Some(columns.len());
        Ok(fits.then_some(columns))
    }

    pub fn inlined_values(&mut self, row: &InlinedRow) -> Planned<Option<Vec<Option<String>>>> {
        match row.handle {
            Some(handle) => self.backend.inlined_values(handle),
            None => Ok(None),
        }
    }

    pub fn listing(&self) -> Planned<&'a Listing> {
        self.around.listing.or_else(|reason| {
            manual(format!(
                "It needs the Parquet files, and {reason}. Pass a data_root that can be listed."
            ))
        })
    }

    /// What the table's file paths are appended to, below `data_path`.
    pub fn directory_below(&mut self, data_path: &str, table: &Table) -> Planned<String> {
        let schemas = self.with_id::<Schema>("schema_id", table.schema_id)?;
        let of_schema = schemas.last().map(|row| (&row.path, row.path_is_relative));
        let mut directory = data_path.to_owned();
        for (text, is_relative) in of_schema
            .into_iter()
            .chain([(&table.path, table.path_is_relative)])
        {
            let text = text.clone().unwrap_or_default();
            directory = self.resolve(&directory, StoredPath { text, is_relative })?;
        }
        Ok(directory)
    }

    pub fn directory_of(&mut self, table_id: TableId) -> Planned<String> {
        let table = self.table(table_id)?;
        self.directory_below(self.listing()?.data_path(), &table)
    }

    pub fn resolve(&self, directory: &str, mut path: StoredPath) -> Planned<String> {
        self.backend.anchor(&mut path)?;
        Ok(path.resolve(directory))
    }

    /// How a row of the table with this directory names a place under the data root.
    pub fn path_to(&self, place: &str, directory: &str) -> Planned<StoredPath> {
        if let Some(below) = place.strip_prefix(directory) {
            return Ok(StoredPath {
                text: below.into(),
                is_relative: Some(true),
            });
        }
        let below_root = place.strip_prefix(self.listing()?.data_path());
        let text = match (self.backend.stored_data_path()?, below_root) {
            (Some(data_path), Some(below)) => paths::as_directory(&data_path) + below,
            _ => place.into(),
        };
        Ok(StoredPath {
            text,
            is_relative: Some(false),
        })
    }

    /// Removes a file's row as DuckLake does when another file replaces it, so that its clean-up frees the space.
    pub fn discard(&mut self, table_id: TableId, file: &impl File) -> Planned {
        self.remove(file)?;
        if !self.backend.is_plain() {
            return Ok(());
        }
        let table = self.table(table_id)?;
        let directory = self.directory_below("", &table)?;
        let stored = file.stored_path();
        let path = stored.resolve(&directory);
        let is_relative = stored.is_relative != Some(false) && paths::looks_relative(&path);
        self.insert(ScheduledFile {
            handle: None,
            data_file_id: file.id(),
            path,
            path_is_relative: Some(is_relative),
            schedule_start: Some(chrono::Utc::now().format("%F %T+00").to_string()),
        })
        .map(drop)
    }

    /// The id after the highest that the table's rows or totals show.
    pub fn next_row_id(&mut self, table_id: TableId) -> Planned<u64> {
        let mut next = 0;
        for file in self.of_table::<DataFile>(table_id)? {
            // A flushed file holds every version of its rows, so it can have more rows than row ids.
            if let (Some(start), None) = (file.row_id_start, file.partial_max.0) {
                next = next.max(start.saturating_add(file.record_count));
            }
        }
        for row in self.of_table::<InlinedRow>(table_id)? {
            next = next.max(row.row_id.saturating_add(1));
        }
        for totals in self.of_table::<TableStats>(table_id)? {
            next = next.max(totals.next_row_id.unwrap_or(0));
        }
        Ok(next)
    }

    pub fn totals(&mut self, table_id: TableId) -> Planned<TableStats> {
        Ok(self.of_table(table_id)?.pop().unwrap_or(TableStats {
            handle: None,
            table_id: table_id.0,
            record_count: Some(0),
            next_row_id: Some(0),
            file_size_bytes: Some(0),
        }))
    }

    /// Reserves row ids, and returns the first.
    pub fn take_row_ids(&mut self, table_id: TableId, count: u64) -> Planned<u64> {
        let lowest = self.next_row_id(table_id)?;
        self.take_row_ids_from(table_id, lowest, count)
    }

    /// The same, if no row has an id from `lowest` on that the totals do not know of.
    pub fn take_row_ids_from(
        &mut self,
        table_id: TableId,
        lowest: u64,
        count: u64,
    ) -> Planned<u64> {
        let totals = self.totals(table_id)?;
        let first = lowest.max(totals.next_row_id.unwrap_or(0));
        let end = first.saturating_add(count);
        if end > LARGEST_ID {
            return manual("The table has no row ids left.");
        }
        self.update(&totals, |row| row.next_row_id = Some(end))?;
        Ok(first)
    }
}
