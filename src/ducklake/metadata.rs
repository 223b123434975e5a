//! A lake's metadata tables at one moment.

use std::collections::BTreeMap;

use super::attach::{Attachment, DATABASE, Mode, attach};
use super::failure::explain;
use super::tables::{self, Tables};
use super::{AUDIT_TABLE, Address, Backend, FormatTable, Overlay, Row, SqlColumn, SqlTable};
use crate::embedded::{Failure, HostSettings, Session};
use crate::error::{Error, Result};
use crate::store::{Call, Location, StorageOptions};

/// A schema with any of these holds a lake, however damaged.
const TELLING_TABLES: [&str; 4] = [
    "ducklake_metadata",
    "ducklake_snapshot",
    "ducklake_table",
    "ducklake_data_file",
];

/// SQLite allows 500 parts in a UNION.
const TABLES_IN_A_QUERY: usize = 100;

/// Which lake, and how to reach it and its files.
#[derive(Clone)]
pub struct Source {
    pub address: Address,
    pub schema: Option<String>,
    pub data_root: Option<Location>,
    pub options: StorageOptions,
    pub host: HostSettings,
}

/// It holds a read transaction, which delays the commits of a SQLite writer and locks a DuckDB writer out. So drop it
/// before any slow work.
pub struct Metadata {
    pub source: Source,
    schema: String,
    tables: Tables,
    other_schemas: Vec<String>,
    pub(super) attachment: Attachment,
    overlay: Overlay,
}

impl Metadata {
    pub fn open(call: &Call, source: &Source) -> Result<Self> {
        Self::of_attached(attach(call, source, Mode::Read)?, source, |_| {
            source.schema.clone()
        })
    }

    /// Opens the first of the database's lakes. [`Metadata::other_schemas`] names the rest.
    pub fn open_any(call: &Call, source: &Source) -> Result<Self> {
        Self::of_attached(attach(call, source, Mode::Read)?, source, |schemas| {
            schemas.first().map(|&first| first.to_owned())
        })
    }

    pub(super) fn of_attached(
        attachment: Attachment,
        source: &Source,
        wanted: impl FnOnce(&[&str]) -> Option<String>,
    ) -> Result<Self> {
        let mut lakes = list_lakes(&attachment.session, source.address.backend())
            .map_err(|failure| explain(&source.address, failure))?;
        let schemas: Vec<_> = lakes.keys().map(String::as_str).collect();
        let schema = tables::choose_schema(&schemas, wanted(&schemas).as_deref(), &source.address)?;
        let metadata = Self {
            source: source.clone(),
            tables: lakes.remove(&schema).unwrap_or_default(),
            schema,
            other_schemas: lakes.into_keys().collect(),
            attachment,
            overlay: Overlay::default(),
        };
        metadata.execute_in_postgres("SAVEPOINT unlocked")?;
        Ok(metadata)
    }

    pub fn call(&self) -> &Call {
        self.attachment.session.call()
    }

    pub fn address(&self) -> &Address {
        &self.source.address
    }

    pub fn schema(&self) -> &str {
        &self.schema
    }

    /// The schemas of the same database that hold other lakes.
    pub fn other_schemas(&self) -> &[String] {
        &self.other_schemas
    }

    /// Every table of the schema whose name starts with `ducklake`, by name.
    pub fn tables(&self) -> impl Iterator<Item = &SqlTable> {
        let tables = self.tables.values();
        tables.filter(|table| table.name != AUDIT_TABLE)
    }

    /// Runs `read` on the lake as it would be after these changes.
    pub fn as_if<T>(&mut self, overlay: Overlay, read: impl FnOnce(&Self) -> T) -> T {
        for table in &overlay.new_tables {
            self.tables.insert(table.name.clone(), table.clone());
        }
        self.overlay = overlay;
        let result = read(self);
        for table in std::mem::take(&mut self.overlay).new_tables {
            self.tables.remove(&table.name);
        }
        result
    }

    /// By its name in format 1.0.
    pub fn table(&self, name: &str) -> Option<&SqlTable> {
        match self.tables.get(&name.to_ascii_lowercase()) {
            None if name == "ducklake_file_column_stats" => {
                self.tables.get("ducklake_file_column_statistics")
            }
            found => found,
        }
    }

    /// Streams every row, repeated ones too, in no promised order. A missing table has no rows and a missing column is
    /// NULL, as in an older format. `visit` must not read from this `Metadata`.
    pub fn each_row(
        &self,
        table: &str,
        columns: &[&str],
        visit: impl FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        self.each_row_of(table, columns, None, visit)
    }

    /// Rows with all the columns of format 1.0, as the `read` of the table's row type takes them.
    pub fn each_stored(
        &self,
        table: &FormatTable,
        visit: impl FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        self.each_row(table.name, &table.column_names(), visit)
    }

    /// As [`Metadata::each_row`], and with `only` just the rows that have one id in one column.
    pub fn each_row_of(
        &self,
        table: &str,
        columns: &[&str],
        only: Option<(&str, u64)>,
        mut visit: impl FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        let Some(table) = self.table(table) else {
            return Ok(());
        };
        let backend = self.address().backend();
        let changes = self.overlay.changes.get(&table.name);
        match changes.filter(|changes| !changes.removed.is_empty()) {
            _ if self.overlay.creates(table) => {}
            None => self.query(&table.select(backend, columns, only), &mut visit)?,
            Some(changes) => {
                let mut removed = changes.removed.clone();
                let with_whole_row = [columns, &table.column_names()].concat();
                self.query(&table.select(backend, &with_whole_row, only), |row| {
                    match removed.get_mut(table.values_in(row, columns.len()).as_slice()) {
                        Some(copies) if *copies > 0 => *copies -= 1,
                        _ => visit(row)?,
                    }
                    Ok(())
                })?;
            }
        }
        match changes {
            Some(changes) => changes.each_added(table, columns, only, visit),
            None => Ok(()),
        }
    }

    /// Those of the tables that are not empty. A lake has an inlined table for each of its own, and most are empty.
    pub fn with_rows<'a>(&self, tables: Vec<&'a SqlTable>) -> Result<Vec<&'a SqlTable>> {
        let (planned, mut tables): (Vec<_>, Vec<_>) = tables
            .into_iter()
            .partition(|table| self.overlay.adds_to(table));
        tables.retain(|table| !self.overlay.creates(table));
        let mut positions = Vec::new();
        for (batch, tables) in tables.chunks(TABLES_IN_A_QUERY).enumerate() {
            self.query(
                &tables::not_empty(self.address().backend(), tables),
                |row| {
                    let position = row.cell(0).unsigned().ok().flatten();
                    positions.extend(position.map(|own| batch * TABLES_IN_A_QUERY + own as usize));
                    Ok(())
                },
            )?;
        }
        positions.sort_unstable();
        Ok(positions
            .into_iter()
            .map(|position| tables[position])
            .chain(planned)
            .collect())
    }

    fn query(&self, sql: &str, visit: impl FnMut(Row) -> Result<()>) -> Result<()> {
        match each_row(&self.attachment.session, sql, visit) {
            // PostgreSQL shows the rows of our moment, but not a table that has been dropped since.
            Err(Failure::Statement(cause))
                if self.address().backend() == Backend::Postgres
                    && cause.contains("does not exist") =>
            {
                return Err(Error::Superseded("a table of inlined rows".into()));
            }
            outcome => outcome.map_err(|failure| explain(self.address(), failure))?,
        }
        // This frees the table's lock and keeps the moment. A writer that drops tables could otherwise deadlock with
        // us, and a lake can have more inlined tables than the server has locks.
        self.execute_in_postgres("ROLLBACK TO SAVEPOINT unlocked")
    }

    fn execute_in_postgres(&self, statement: &str) -> Result<()> {
        if self.address().backend() != Backend::Postgres {
            return Ok(());
        }
        let sql = format!("CALL postgres_execute('{DATABASE}', '{statement}')");
        self.attachment
            .session
            .execute(&sql)
            .map_err(|failure| explain(self.address(), failure))
    }

    /// A global entry of `ducklake_metadata`.
    pub fn setting(&self, name: &str) -> Result<Option<String>> {
        let mut found = None;
        self.each_row("ducklake_metadata", &["key", "value", "scope"], |row| {
            let [key, value, scope] = row.cells();
            if scope.is_null() && key.text() == Ok(Some(name)) {
                found = value.shown().map(String::from);
            }
            Ok(())
        })?;
        Ok(found)
    }
}

fn each_row(
    session: &Session,
    sql: &str,
    mut visit: impl FnMut(Row) -> Result<()>,
) -> Result<(), Failure> {
    session.query(sql, |chunk| {
        (0..chunk.rows()).try_for_each(|position| visit(Row::Fetched(chunk, position)))
    })
}

/// The tables of each schema that holds a lake. As the transaction's first read, this also fixes its moment.
fn list_lakes(session: &Session, backend: Backend) -> Result<BTreeMap<String, Tables>, Failure> {
    let mut lakes = BTreeMap::<String, Tables>::new();
    each_row(session, &tables::listing(backend), |row| {
        let [schema, name, column, declared_type] = row
            .cells()
            .map(|cell| cell.shown().unwrap_or_default().into_owned());
        let table = lakes
            .entry(schema.clone())
            .or_default()
            .entry(name.to_ascii_lowercase())
            .or_insert(SqlTable {
                schema,
                name,
                columns: Vec::new(),
            });
        table.columns.push(SqlColumn {
            name: column,
            declared_type: declared_type.to_ascii_lowercase(),
        });
        Ok(())
    })?;
    lakes.retain(|_, tables| TELLING_TABLES.iter().any(|name| tables.contains_key(*name)));
    Ok(lakes)
}
