//! The draft's SQL tables, by the names and columns of format 1.0.

use std::sync::Arc;

use super::draft::{Draft, holds_user_rows};
use crate::ducklake::inlined::{self, LEADING_COLUMNS};
use crate::ducklake::{Datum, SqlColumn, SqlTable, format, inlined_types};
use crate::error::Error;
use crate::lake::{InlinedTable, LARGEST_ID, SnapshotId, StoredPath, TableId};
use crate::repair::draft::{Planned, manual};
use crate::repair::rows::{
    Backend, Cells, Column, Handle, INLINED_DELETES, INLINED_ROWS, NewFile, Pick,
};

const NO_IDS: &str = "Some rows cannot be read, so no id is known to be free. Correct those first.";

impl Backend for Draft<'_> {
    fn read(
        &mut self,
        table: &str,
        columns: &[&str],
        owner: Option<TableId>,
        only: Option<(&str, u64)>,
    ) -> Planned<Vec<(Handle, Vec<Datum>)>> {
        let mut found = Vec::new();
        for (stored, ids) in self.parts_of(table, owner)? {
            let source = |name: &str| match ids.iter().find(|(own, _)| *own == name) {
                Some((_, id)) => Source::Fixed(id.clone()),
                None => position(&stored, name).map_or(Source::Fixed(Datum::Null), Source::At),
            };
            let sources: Vec<_> = columns.iter().map(|name| source(name)).collect();
            let filter = only.map(|(name, id)| (source(name), id));
            let wanted = match filter {
                Some((Source::At(position), id)) => Some((position, id)),
                _ => None,
            };
            for handle in self.rows_near(&stored, owner, wanted)? {
                let row = self.values(handle)?;
                if filter
                    .as_ref()
                    .is_none_or(|(source, id)| source.of(&row).id() == Some(*id))
                {
                    let values = sources.iter().map(|source| source.of(&row).clone());
                    found.push((handle, values.collect()));
                }
            }
        }
        Ok(found)
    }

    fn update(&mut self, row: Handle, cells: &Cells) -> Planned {
        let mut values = self.values(row)?.to_vec();
        fill(&self.slots[row.0].table, &mut values, cells);
        self.set(row, Some(values))
    }

    fn insert(&mut self, table: &str, like: Option<Handle>, cells: &Cells) -> Planned<Handle> {
        let stored = self.place_for(table, cells)?;
        let like = like.and_then(|like| {
            let slot = &self.slots[like.0];
            slot.planned.as_ref().or(slot.stored.as_ref())
        });
        let mut values = like.map(|values| values.to_vec()).unwrap_or_default();
        values.resize(stored.columns.len(), Datum::Null);
        fill(&stored, &mut values, cells);
        self.add(&stored, values)
    }

    fn remove(&mut self, row: Handle) -> Planned {
        self.set(row, None)
    }

    fn inlined_values(&mut self, row: Handle) -> Planned<Option<Vec<Option<String>>>> {
        let values = self.values(row)?;
        let own = values.iter().skip(LEADING_COLUMNS);
        Ok(Some(
            own.map(|value| value.cell().shown().map(String::from))
                .collect(),
        ))
    }

    fn insert_inlined(&mut self, like: Handle, cells: &Cells, picks: &[Pick]) -> Planned {
        let stored = self.place_for(INLINED_ROWS, cells)?;
        let original = self.values(like)?;
        let mut values = vec![Datum::Null; LEADING_COLUMNS];
        for (pick, column) in picks.iter().zip(&stored.columns[LEADING_COLUMNS..]) {
            let value = match pick {
                Pick::Position(at) => original[LEADING_COLUMNS + at].clone(),
                Pick::Default(None) => Datum::Null,
                // SQLite keeps flags as numbers.
                Pick::Default(Some(text)) => match text.parse() {
                    Ok(flag) if column.declared_type == "bigint" => Datum::Flag(flag),
                    _ => Datum::Text(text.clone()),
                },
            };
            values.push(value.fitted_to(column));
        }
        fill(&stored, &mut values, cells);
        self.add(&stored, values).map(drop)
    }

    fn add_inlined_table(&mut self, table_id: TableId, columns: &[Column]) -> Planned<u64> {
        let schema_version = self.new_schema_version()?;
        let name = InlinedTable {
            table_id,
            schema_version,
        }
        .name();
        let columns: Vec<_> = columns.iter().map(Into::into).collect();
        let declared = inlined_types::declared_columns(self.metadata.address().backend(), &columns);
        self.create_table(name.clone(), declared)?;
        let cells = [
            ("table_id", integer(table_id.0)),
            ("table_name", Datum::Text(name)),
            ("schema_version", integer(schema_version)),
        ];
        self.insert(format::INLINED_DATA_TABLES.name, None, &cells)?;
        Ok(schema_version)
    }

    fn new_snapshot(&self) -> Planned<SnapshotId> {
        if !self.may_append {
            return manual(
                "A new snapshot would publish rows that begin past the latest one. Deal with lifetime_past_latest first.",
            );
        }
        match self.next_ids {
            None => manual(NO_IDS),
            Some(next)
                if [self.latest.0, next.file, next.catalog, next.schema_version]
                    .iter()
                    .any(|&id| id >= LARGEST_ID) =>
            {
                manual("An id is out of range, so no snapshot can follow.")
            }
            Some(_) => Ok(self.latest.next()),
        }
    }

    fn take_file_id(&mut self) -> Planned<u64> {
        self.take(|next| &mut next.file)
    }

    fn take_catalog_id(&mut self) -> Planned<u64> {
        self.take(|next| &mut next.catalog)
    }

    fn note_new_columns(&mut self, table_id: TableId) -> Planned {
        let (name, begin) = (format::SCHEMA_VERSIONS.name, self.new_snapshot()?.0);
        // An older format has one row for the whole lake, which comes with the snapshot.
        let is_noted = !self.has_column(name, "table_id")
            || !self
                .read(name, &[], Some(table_id), Some(("begin_snapshot", begin)))?
                .is_empty();
        if !is_noted {
            let cells = [
                ("table_id", integer(table_id.0)),
                ("begin_snapshot", integer(begin)),
                ("schema_version", integer(self.new_schema_version()?)),
            ];
            self.insert(name, None, &cells)?;
        }
        Ok(())
    }

    fn add_file(&mut self, file: NewFile) -> Planned {
        self.new_files.push((file, self.origin.clone()));
        Ok(())
    }

    fn is_plain(&self) -> bool {
        true
    }

    fn has_column(&self, table: &str, column: &str) -> bool {
        let stored = self.metadata.table(table);
        stored.is_some_and(|table| table.column_names().contains(&column))
    }

    fn anchor(&self, path: &mut StoredPath) -> Planned {
        Ok(self.metadata.anchor_paths([path].into_iter())?)
    }

    fn stored_data_path(&self) -> Planned<Option<String>> {
        Ok(self.metadata.stored_data_path()?)
    }
}

/// The ids that a SQL table has in its name, and not in its rows.
type NamedIds = Vec<(&'static str, Datum)>;

impl Draft<'_> {
    /// Above every stored one, so that no client uses table definitions that it has cached.
    pub fn new_schema_version(&self) -> Planned<u64> {
        self.next_ids
            .map_or_else(|| manual(NO_IDS), |next| Ok(next.schema_version + 1))
    }

    fn take(&mut self, counter: fn(&mut crate::checks::NextIds) -> &mut u64) -> Planned<u64> {
        self.new_snapshot()?;
        let Some(next) = self.next_ids.as_mut().map(counter) else {
            return manual(NO_IDS);
        };
        *next += 1;
        Ok(*next - 1)
    }

    /// The SQL tables that hold rows of this kind.
    fn parts_of(
        &mut self,
        kind: &str,
        owner: Option<TableId>,
    ) -> Planned<Vec<(Arc<SqlTable>, NamedIds)>> {
        if kind != INLINED_ROWS && kind != INLINED_DELETES {
            return Ok(Vec::from_iter(
                self.table(kind).map(|table| (table, Vec::new())),
            ));
        }
        let table_id =
            owner.ok_or_else(|| Error::internal("inlined rows were read without their table"))?;
        let owned_by = ("table_id", integer(table_id.0));
        if kind == INLINED_DELETES {
            let table = self.table(&inlined::name_of_deletes(table_id.0));
            return Ok(Vec::from_iter(table.map(|table| (table, vec![owned_by]))));
        }
        let registry = format::INLINED_DATA_TABLES.name;
        let mut parts = Vec::<(Arc<SqlTable>, NamedIds)>::new();
        for (_, entry) in self.read(registry, &["table_name", "schema_version"], owner, None)? {
            let table = entry[0].cell().shown().and_then(|name| self.table(&name));
            if let Some(table) = table.filter(|table| table.columns.len() >= LEADING_COLUMNS)
                && parts.iter().all(|(listed, _)| listed.name != table.name)
            {
                parts.push((
                    table,
                    vec![owned_by.clone(), ("schema_version", entry[1].clone())],
                ));
            }
        }
        Ok(parts)
    }

    /// The SQL table that a new row goes into.
    fn place_for(&mut self, kind: &str, cells: &Cells) -> Planned<Arc<SqlTable>> {
        let cell = |name| cells.iter().find(|(own, _)| *own == name);
        let table_id = cell("table_id").and_then(|(_, id)| id.id());
        let mut parts = self.parts_of(kind, table_id.map(TableId))?;
        parts.retain(|(_, ids)| ids.iter().all(|id| cell(id.0) == Some(id)));
        match (parts.pop(), table_id) {
            (Some((table, _)), _) => Ok(table),
            // They came with the same format as this column.
            (None, Some(id))
                if kind == INLINED_DELETES
                    && self.has_column(format::DELETE_FILE.name, "partial_max") =>
            {
                let columns = inlined::DELETE_COLUMNS.map(|name| SqlColumn {
                    name: name.into(),
                    declared_type: "bigint".into(),
                });
                self.create_table(inlined::name_of_deletes(id), columns.into())
            }
            (None, _) => manual(format!(
                "It needs {kind}, which this lake lacks. If its format is an old one, attach it with AUTOMATIC_MIGRATION first."
            )),
        }
    }

    fn create_table(&mut self, name: String, columns: Vec<SqlColumn>) -> Planned<Arc<SqlTable>> {
        let schema = self.metadata.schema().to_owned();
        self.create(SqlTable {
            schema,
            name,
            columns,
        })
    }
}

enum Source {
    At(usize),
    Fixed(Datum),
}

impl Source {
    fn of<'a>(&'a self, row: &'a [Datum]) -> &'a Datum {
        match self {
            Self::At(position) => &row[*position],
            Self::Fixed(value) => value,
        }
    }
}

fn integer(id: u64) -> Datum {
    Datum::Integer(i64::try_from(id).unwrap_or(i64::MAX))
}

/// In an inlined table only the leading columns are DuckLake's, and formats name them differently.
fn position(table: &SqlTable, column: &str) -> Option<usize> {
    if holds_user_rows(table) {
        return inlined::LEADING_NAMES.iter().position(|own| *own == column);
    }
    match table.position(column) {
        None if column == "data_file_id" => table.position("file_id"),
        found => found,
    }
}

/// Passes over the columns that the lake's format lacks.
fn fill(table: &SqlTable, values: &mut [Datum], cells: &Cells) {
    for (name, value) in cells {
        let Some(at) = position(table, name) else {
            continue;
        };
        let column = &table.columns[at];
        values[at] = match value {
            Datum::Integer(snapshot) if column.name == "partial_file_info" => {
                Datum::Text(format!("partial_max:{snapshot}"))
            }
            _ => value.clone().fitted_to(column),
        };
    }
}
