//! Rows and deletes that are kept in the catalog, in SQL tables of their own.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use super::format::{self, INLINED_DATA_TABLES};
use super::{Metadata, Row, SqlColumn, SqlTable};
use crate::error::Result;

const DATA_PREFIX: &str = "ducklake_inlined_data_";
pub const DELETE_PREFIX: &str = "ducklake_inlined_delete_";
/// The row id, the begin and the end. They go by position, since formats name them differently.
pub const LEADING_COLUMNS: usize = 3;
pub const LEADING_NAMES: [&str; LEADING_COLUMNS] = ["row_id", "begin_snapshot", "end_snapshot"];
pub const DELETE_COLUMNS: [&str; 3] = ["file_id", "row_id", "begin_snapshot"];

/// The table id and the schema version that DuckLake named a table of inlined rows after.
pub fn ids_in_name(name: &str) -> Option<(u64, u64)> {
    let (table_id, schema_version) = name.strip_prefix(DATA_PREFIX)?.split_once('_')?;
    Some((table_id.parse().ok()?, schema_version.parse().ok()?))
}

pub fn name_of_deletes(table_id: u64) -> String {
    format!("{DELETE_PREFIX}{table_id}")
}

/// The table id that DuckLake named a table of inlined deletes after.
pub fn owner_of_deletes(name: &str) -> Option<u64> {
    name.strip_prefix(DELETE_PREFIX)?.parse().ok()
}

/// A table id, a schema version and the table of their rows.
type Entry<'a> = (u64, u64, &'a SqlTable);

/// A table of inlined rows that is not empty.
pub struct InlinedData<'a> {
    pub table_id: u64,
    pub schema_version: u64,
    pub table: &'a SqlTable,
    spellings: Vec<Spelling>,
}

/// PostgreSQL's tables keep text as bytes, and SQLite's keep flags as numbers, so the lake's own type decides.
#[derive(Clone, Copy)]
enum Spelling {
    AsStored,
    Blob,
    Flag,
}

impl InlinedData<'_> {
    /// With values, all of them.
    pub fn columns(&self, with_values: bool) -> Vec<&str> {
        let names = self.table.columns.iter().map(|column| column.name.as_str());
        let count = if with_values {
            usize::MAX
        } else {
            LEADING_COLUMNS
        };
        names.take(count).collect()
    }

    /// As text that DuckDB casts to each column's type. `row` must have been read with values.
    pub fn values<'r>(&self, row: Row<'r>) -> impl Iterator<Item = Option<Cow<'r, str>>> {
        let columns = self.spellings.iter().enumerate().skip(LEADING_COLUMNS);
        columns.map(move |(position, spelling)| {
            let cell = row.cell(position);
            match spelling {
                Spelling::Blob => cell.shown_as_blob(),
                Spelling::Flag => match cell.flag() {
                    Ok(flag) => flag.map(|flag| flag.to_string().into()),
                    Err(_) => cell.shown(),
                },
                Spelling::AsStored => cell.shown(),
            }
        })
    }
}

impl Metadata {
    /// What DuckLake reads, by table id and schema version. A table that is registered twice comes twice.
    pub fn inlined_data(&self) -> Result<Vec<InlinedData<'_>>> {
        self.describe(self.registered()?)
    }

    /// The tables that are named as DuckLake names them, but that it does not read.
    pub fn unregistered_inlined_data(&self) -> Result<Vec<InlinedData<'_>>> {
        let registered = self.registered()?;
        let listed: HashSet<_> = registered.iter().map(|(.., table)| &table.name).collect();
        let unlisted = self.tables().filter(|table| !listed.contains(&table.name));
        let entries = unlisted.filter_map(|table| {
            let (table_id, schema_version) = ids_in_name(&table.name)?;
            Some((table_id, schema_version, table))
        });
        self.describe(entries.collect())
    }

    fn registered(&self) -> Result<Vec<Entry<'_>>> {
        let mut registered = Vec::new();
        self.each_stored(&INLINED_DATA_TABLES, |row| {
            if let Ok(entry) = format::InlinedTable::read(row)
                && let Some(table) = self.table(entry.table_name)
            {
                registered.push((entry.table_id, entry.schema_version, table));
            }
            Ok(())
        })?;
        Ok(registered)
    }

    /// Leaves out the empty ones.
    fn describe<'a>(&self, mut entries: Vec<Entry<'a>>) -> Result<Vec<InlinedData<'a>>> {
        entries.retain(|(.., table)| table.columns.len() >= LEADING_COLUMNS);
        let with_rows = self.with_rows(entries.iter().map(|entry| entry.2).collect())?;
        let with_rows: HashSet<_> = with_rows.iter().map(|table| &table.name).collect();
        entries.retain(|(.., table)| with_rows.contains(&table.name));
        entries.sort_by_key(|&(table_id, schema_version, _)| (table_id, schema_version));
        let lake_types = if entries.is_empty() {
            HashMap::new()
        } else {
            self.spelled_columns()?
        };
        let mut described = Vec::new();
        for (table_id, schema_version, table) in entries {
            let spelling = |column: &SqlColumn| {
                let lake_type = lake_types.get(&(table_id, column.name.clone()));
                match (column.declared_type.as_str(), lake_type) {
                    ("blob", _) | ("bytea", Some(Spelling::Blob)) => Spelling::Blob,
                    (_, Some(Spelling::Flag)) => Spelling::Flag,
                    _ => Spelling::AsStored,
                }
            };
            described.push(InlinedData {
                table_id,
                schema_version,
                table,
                spellings: table.columns.iter().map(spelling).collect(),
            });
        }
        Ok(described)
    }

    /// The top-level columns of the types that need a spelling, by table id and name.
    fn spelled_columns(&self) -> Result<HashMap<(u64, String), Spelling>> {
        let mut found = HashMap::new();
        let columns = ["table_id", "column_name", "column_type", "parent_column"];
        self.each_row(format::COLUMN.name, &columns, |row| {
            let [table_id, name, column_type, parent] = row.cells();
            let spelling = match column_type.text() {
                Ok(Some("blob")) => Spelling::Blob,
                Ok(Some("boolean")) => Spelling::Flag,
                _ => return Ok(()),
            };
            if let (Ok(Some(table_id)), Ok(Some(name))) = (table_id.unsigned(), name.text())
                && parent.is_null()
            {
                found.insert((table_id, name.to_owned()), spelling);
            }
            Ok(())
        })?;
        Ok(found)
    }

    /// Those that have rows, each with its table's id. No registry lists them: the name holds the id.
    pub fn inlined_deletes(&self) -> Result<Vec<(u64, &SqlTable)>> {
        let owner = |table: &SqlTable| owner_of_deletes(&table.name);
        let tables = self.tables().filter(|table| owner(table).is_some());
        let with_rows = self.with_rows(tables.collect())?.into_iter();
        Ok(with_rows
            .filter_map(|table| Some((owner(table)?, table)))
            .collect())
    }
}
