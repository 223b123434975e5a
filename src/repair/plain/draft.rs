//! A plain DuckLake's SQL tables as they will be once the plan is applied. Rows are read when they are first asked for.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use crate::checks::NextIds;
use crate::ducklake::{Datum, Metadata, Overlay, SqlTable};
use crate::error::Error;
use crate::lake::{SnapshotId, TableId};
use crate::repair::draft::{Planned, manual};
use crate::repair::rows::{Handle, NewFile};
use crate::repair::step::Origin;

const OWNER: &str = "table_id";

/// One row. Its values are those of all its table's columns.
#[derive(Clone)]
pub(super) struct Slot {
    pub table: Arc<SqlTable>,
    /// `None` for a new row.
    pub stored: Option<Arc<[Datum]>>,
    /// `None` once it is removed.
    pub planned: Option<Arc<[Datum]>>,
    /// The first reason to change it.
    pub origin: Option<Arc<Origin>>,
}

/// The rows of one SQL table that have been read or added.
struct Sheet {
    table: Arc<SqlTable>,
    is_whole: bool,
    read_owners: HashSet<u64>,
    rows: Vec<Handle>,
    /// The rows by their ids in one column, for the positions of those that have been searched. A row stays listed
    /// under every id that it has had.
    indexes: HashMap<usize, BTreeSet<(u64, usize)>>,
}

/// The state of a draft before some changes, to which it can be taken back.
#[must_use]
pub(super) struct Savepoint {
    next_ids: Option<NextIds>,
    tables: usize,
    files: usize,
    changed: usize,
    replaced: usize,
}

pub(super) struct Draft<'a> {
    pub metadata: &'a mut Metadata,
    pub slots: Vec<Slot>,
    /// The slots that have an origin, in the order in which they got it.
    pub changed: Vec<Handle>,
    pub new_tables: Vec<(Arc<SqlTable>, Arc<Origin>)>,
    pub new_files: Vec<(NewFile, Arc<Origin>)>,
    /// `None` while some rows cannot be read, since they may hold any id.
    pub next_ids: Option<NextIds>,
    /// The stored lake's.
    pub latest: SnapshotId,
    /// Rows that begin past the latest snapshot would become part of a new one.
    pub may_append: bool,
    /// Of the fix in hand.
    pub origin: Arc<Origin>,
    sheets: HashMap<String, Sheet>,
    /// SQL tables have no index by table id, so the rows of all these are read in one pass.
    expected: HashSet<u64>,
    /// The slots as they were before each change since the first open savepoint.
    replaced: Vec<(Handle, Slot)>,
    open_savepoints: usize,
}

impl<'a> Draft<'a> {
    pub fn new(metadata: &'a mut Metadata, latest: SnapshotId) -> Self {
        Self {
            metadata,
            slots: Vec::new(),
            changed: Vec::new(),
            new_tables: Vec::new(),
            new_files: Vec::new(),
            next_ids: None,
            latest,
            may_append: true,
            origin: Arc::default(),
            sheets: HashMap::new(),
            expected: HashSet::new(),
            replaced: Vec::new(),
            open_savepoints: 0,
        }
    }

    pub fn expect(&mut self, tables: impl IntoIterator<Item = TableId>) {
        self.expected.extend(tables.into_iter().map(|id| id.0));
    }

    /// Keeps all of a fix's changes or none.
    pub fn attempt(
        &mut self,
        origin: Arc<Origin>,
        fix: impl FnOnce(&mut Self) -> Planned,
    ) -> Planned {
        self.origin = origin;
        let savepoint = self.savepoint();
        let outcome = fix(self);
        match outcome {
            Ok(()) => self.keep(savepoint),
            Err(_) => self.take_back(savepoint),
        }
        outcome
    }

    /// Savepoints can nest.
    pub fn savepoint(&mut self) -> Savepoint {
        self.open_savepoints += 1;
        Savepoint {
            next_ids: self.next_ids,
            tables: self.new_tables.len(),
            files: self.new_files.len(),
            changed: self.changed.len(),
            replaced: self.replaced.len(),
        }
    }

    pub fn keep(&mut self, _: Savepoint) {
        self.open_savepoints -= 1;
        if self.open_savepoints == 0 {
            self.replaced = Vec::new();
        }
    }

    pub fn take_back(&mut self, before: Savepoint) {
        self.open_savepoints -= 1;
        for (handle, slot) in self.replaced.drain(before.replaced..).rev() {
            if let (Some(sheet), Some(values)) =
                (self.sheets.get_mut(&slot.table.name), &slot.planned)
            {
                sheet.file_under(values, handle);
            }
            self.slots[handle.0] = slot;
        }
        for (table, _) in self.new_tables.drain(before.tables..) {
            self.sheets.remove(&table.name);
        }
        self.changed.truncate(before.changed);
        self.new_files.truncate(before.files);
        self.next_ids = before.next_ids;
    }

    /// The slots whose rows differ from the stored ones.
    pub fn changes(&self) -> impl Iterator<Item = (Handle, &Slot)> {
        let slots = self
            .changed
            .iter()
            .map(|&handle| (handle, &self.slots[handle.0]));
        slots.filter(|(_, slot)| slot.stored != slot.planned)
    }

    pub fn overlay(&self) -> Overlay {
        let mut overlay = Overlay::default();
        for (table, _) in &self.new_tables {
            overlay.new_tables.push((**table).clone());
        }
        for (_, slot) in self.changes() {
            let changes = overlay.changes.entry(slot.table.name.clone()).or_default();
            if let Some(stored) = &slot.stored {
                *changes.removed.entry(stored.clone()).or_default() += 1;
            }
            changes.added.extend(slot.planned.clone());
        }
        overlay
    }
}

/// Reading.
impl Draft<'_> {
    /// By its name in format 1.0.
    pub fn table(&mut self, name: &str) -> Option<Arc<SqlTable>> {
        let Some(stored) = self.metadata.table(name) else {
            return self.sheets.get(name).map(|sheet| sheet.table.clone());
        };
        let sheet = self.sheets.entry(stored.name.clone());
        Some(
            sheet
                .or_insert_with(|| Sheet::of(stored.clone().into()))
                .table
                .clone(),
        )
    }

    /// The rows that have not been removed. `owner` counts only in a table that has a table id.
    pub fn rows(&mut self, table: &SqlTable, owner: Option<TableId>) -> Planned<Vec<Handle>> {
        self.rows_near(table, owner, None)
    }

    /// The same, but it may leave out those that do not have this id in the column at this position.
    pub fn rows_near(
        &mut self,
        table: &SqlTable,
        owner: Option<TableId>,
        wanted: Option<(usize, u64)>,
    ) -> Planned<Vec<Handle>> {
        let of_owner = owner_position(table).zip(owner.map(|id| id.0));
        let owner = of_owner.map(|(_, id)| id);
        self.load(table, owner)?;
        // Every table has the same column ids, but no other has its file ids.
        let is_rare = |&(position, _): &(usize, u64)| {
            owner.is_none() || table.columns[position].name.ends_with("file_id")
        };
        let sheet = sheet_of(&mut self.sheets, table)?;
        let mut rows = match wanted.filter(is_rare).or(of_owner) {
            None => sheet.rows.clone(),
            Some((position, id)) => sheet.filed_under(position, id, &self.slots),
        };
        rows.retain(|handle| {
            let planned = self.slots[handle.0].planned.as_deref();
            planned.is_some_and(|values| owner.is_none() || owner_of(table, values) == owner)
        });
        Ok(rows)
    }

    pub fn values(&self, row: Handle) -> Planned<Arc<[Datum]>> {
        let planned = self.slots[row.0].planned.clone();
        planned.map_or_else(|| manual("Another fix has removed one of its rows."), Ok)
    }

    fn load(&mut self, table: &SqlTable, owner: Option<u64>) -> Planned {
        let sheet = sheet_of(&mut self.sheets, table)?;
        if sheet.is_whole || owner.is_some_and(|id| sheet.read_owners.contains(&id)) {
            return Ok(());
        }
        let wanted = owner.map(|id| {
            let all = self.expected.iter().copied().chain([id]);
            HashSet::<u64>::from_iter(all.filter(|id| !sheet.read_owners.contains(id)))
        });
        let only = owner.filter(|_| wanted.as_ref().is_some_and(|ids| ids.len() == 1));
        let position = owner_position(table);
        let columns = table.column_names();
        let slots = &mut self.slots;
        self.metadata
            .each_row_of(&table.name, &columns, only.map(|id| (OWNER, id)), |row| {
                let id = position.and_then(|at| row.cell(at).unsigned().ok().flatten());
                let is_wanted = match &wanted {
                    Some(ids) => id.is_some_and(|id| ids.contains(&id)),
                    None => id.is_none_or(|id| !sheet.read_owners.contains(&id)),
                };
                if is_wanted {
                    let values = Arc::<[Datum]>::from(table.values_in(row, 0));
                    sheet.rows.push(Handle(slots.len()));
                    sheet.file_under(&values, Handle(slots.len()));
                    slots.push(Slot {
                        table: sheet.table.clone(),
                        stored: Some(values.clone()),
                        planned: Some(values),
                        origin: None,
                    });
                }
                Ok(())
            })?;
        match wanted {
            Some(ids) => sheet.read_owners.extend(ids),
            None => sheet.is_whole = true,
        }
        Ok(())
    }
}

/// Writing.
impl Draft<'_> {
    /// `None` removes the row.
    pub fn set(&mut self, row: Handle, values: Option<Vec<Datum>>) -> Planned {
        let slot = &mut self.slots[row.0];
        self.replaced.push((row, slot.clone()));
        if slot.origin.is_none() {
            slot.origin = Some(self.origin.clone());
            self.changed.push(row);
        }
        slot.planned = values.map(Arc::from);
        if let Some(values) = &slot.planned {
            sheet_of(&mut self.sheets, &slot.table)?.file_under(values, row);
        }
        Ok(())
    }

    pub fn add(&mut self, table: &Arc<SqlTable>, values: Vec<Datum>) -> Planned<Handle> {
        let row = Handle(self.slots.len());
        self.slots.push(Slot {
            table: table.clone(),
            stored: None,
            planned: None,
            origin: None,
        });
        sheet_of(&mut self.sheets, table)?.rows.push(row);
        self.set(row, Some(values))?;
        Ok(row)
    }

    pub fn create(&mut self, table: SqlTable) -> Planned<Arc<SqlTable>> {
        if self.table(&table.name).is_some() {
            return manual(format!(
                "It needs a new table {}, and that name is taken.",
                table.name
            ));
        }
        let table = Arc::new(table);
        let sheet = Sheet {
            is_whole: true,
            ..Sheet::of(table.clone())
        };
        self.sheets.insert(table.name.clone(), sheet);
        self.new_tables.push((table.clone(), self.origin.clone()));
        Ok(table)
    }
}

impl Sheet {
    fn of(table: Arc<SqlTable>) -> Self {
        Self {
            table,
            is_whole: false,
            read_owners: HashSet::new(),
            rows: Vec::new(),
            indexes: HashMap::new(),
        }
    }

    fn file_under(&mut self, values: &[Datum], row: Handle) {
        for (&position, index) in &mut self.indexes {
            index.extend(values[position].id().map(|id| (id, row.0)));
        }
    }

    fn filed_under(&mut self, position: usize, id: u64, slots: &[Slot]) -> Vec<Handle> {
        let index = self.indexes.entry(position).or_insert_with(|| {
            let mut index = BTreeSet::new();
            for row in &self.rows {
                let slot = &slots[row.0];
                let id = slot
                    .planned
                    .as_ref()
                    .and_then(|values| values[position].id());
                index.extend(id.map(|id| (id, row.0)));
            }
            index
        });
        let rows = index.range((id, 0)..=(id, usize::MAX));
        rows.map(|&(_, row)| Handle(row)).collect()
    }
}

fn sheet_of<'s>(
    sheets: &'s mut HashMap<String, Sheet>,
    table: &SqlTable,
) -> Planned<&'s mut Sheet> {
    let sheet = sheets.get_mut(&table.name);
    Ok(sheet.ok_or_else(|| Error::internal("a table did not come from the draft"))?)
}

/// An inlined table may have a column of that name, which is the user's.
fn owner_position(table: &SqlTable) -> Option<usize> {
    table.position(OWNER).filter(|_| !holds_user_rows(table))
}

pub(super) fn holds_user_rows(table: &SqlTable) -> bool {
    crate::ducklake::inlined::ids_in_name(&table.name).is_some()
}

fn owner_of(table: &SqlTable, values: &[Datum]) -> Option<u64> {
    values[owner_position(table)?].id()
}
