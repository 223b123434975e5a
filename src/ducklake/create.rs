//! Writes the tables of a new lake, in one transaction of a private instance.

use std::sync::Arc;

use super::attach::{
    DATABASE, Mode, TIME_TO_ANSWER, TIME_TO_CONNECT, attach, open_instance, open_with_scanner,
};
use super::failure::{cause_in, explain};
use super::{Address, Backend, FormatTable, Kind, Row, Source, format, tables};
use crate::WritePermit;
use crate::embedded::{Batch, Failure, Pending, Session, identifier, literal};
use crate::error::{Error, Result};
use crate::store::Call;

/// The tables whose first column is a primary key. That of the snapshots is what keeps two commits apart.
static KEYED: [&FormatTable; 5] = [
    &format::SNAPSHOT,
    &format::SNAPSHOT_CHANGES,
    &format::SCHEMA,
    &format::DATA_FILE,
    &format::DELETE_FILE,
];

/// DuckDB keeps the blocks that it has written in memory, up to this.
const MEMORY_BYTES: usize = 48 << 20;
/// A batch needs about this many times its size.
const BATCH_OVERHEAD: usize = 8;

/// Dropped before its commit, it leaves no table.
pub struct NewMetadata {
    address: Address,
    schema: String,
    session: Session,
    created: Vec<String>,
    appending: Option<Pending>,
    memory_limit: usize,
}

impl NewMetadata {
    /// Whether the schema that the lake would go in has any of DuckLake's tables.
    pub fn is_taken(call: &Call, target: &Source) -> Result<bool> {
        let (schema, mut is_taken) = (schema_of(target), false);
        let listing = tables::listing(target.address.backend());
        let outcome = attach(call, target, Mode::Read)?
            .session
            .query(&listing, |chunk| {
                for position in 0..chunk.rows() {
                    let name = Row::Fetched(chunk, position)
                        .cell(0)
                        .shown()
                        .unwrap_or_default();
                    is_taken |= name.eq_ignore_ascii_case(&schema);
                }
                Ok(())
            });
        outcome.map_err(|failure| explain(&target.address, failure))?;
        Ok(is_taken)
    }

    /// Creates the tables of format 1.0. `needs_new_types` is for inlined VARIANT and GEOMETRY columns.
    pub fn create(
        call: &Call,
        target: &Source,
        needs_new_types: bool,
        _permit: WritePermit,
    ) -> Result<Self> {
        let (session, place, options) = match &target.address {
            Address::DuckDb(file) => {
                let session = Session::start(call, open_instance(target, false)?)?;
                let options = if needs_new_types {
                    "TYPE duckdb, STORAGE_VERSION 'v1.5.0'"
                } else {
                    "TYPE duckdb"
                };
                (session, file.to_string(), options)
            }
            Address::Sqlite(file) => {
                let (_, session) = open_with_scanner(call, target, "sqlite")?;
                (session, file.to_string(), "TYPE sqlite")
            }
            Address::Postgres(conninfo) => {
                let (_, mut session) = open_with_scanner(call, target, "postgres")?;
                session.patience = Some(TIME_TO_CONNECT);
                let place = conninfo.with_password().to_owned();
                (session, place, "TYPE postgres")
            }
        };
        let mut new = Self {
            address: target.address.clone(),
            schema: schema_of(target),
            session,
            created: Vec::new(),
            appending: None,
            memory_limit: 0,
        };
        // DuckDB otherwise keeps five row groups of a table in memory. Older versions lack the setting.
        let _ = new.session.execute("SET write_buffer_row_group_count = 1");
        if let Address::DuckDb(file) = &target.address {
            // Until the commit, each of many small tables holds memory. DuckDB removes the directory.
            new.execute(&format!(
                "SET temp_directory = {}",
                literal(&format!("{file}.tmp"))
            ))?;
            new.limit_memory(MEMORY_BYTES)?;
        }
        let attach = format!("ATTACH {} AS {DATABASE} ({options})", literal(&place));
        new.execute(&attach)?;
        new.session.patience = new.session.patience.and(Some(TIME_TO_ANSWER));
        new.execute("BEGIN")?;
        if target.schema.is_some() && new.address.backend() != Backend::Sqlite {
            let schema = identifier(&new.schema);
            new.execute(&format!("CREATE SCHEMA IF NOT EXISTS {DATABASE}.{schema}"))?;
        }
        for table in format::ALL {
            new.create_table(table.name, &columns_of(table, target.address.backend()))?;
        }
        Ok(new)
    }

    /// `columns` are names with their SQL types.
    pub fn create_table(&mut self, name: &str, columns: &[(&str, String)]) -> Result<()> {
        let declared: Vec<_> = columns
            .iter()
            .map(|(name, sql_type)| format!("{} {sql_type}", identifier(name)))
            .collect();
        let table = format!(
            "{DATABASE}.{}.{}",
            identifier(&self.schema),
            identifier(name)
        );
        self.execute(&format!("CREATE TABLE {table} ({})", declared.join(", ")))?;
        self.created.push(table);
        Ok(())
    }

    pub fn batch(&self, table: &str, width: usize) -> Batch {
        Batch::new([DATABASE.into(), self.schema.clone(), table.into()], width)
    }

    /// Waits only for the batch before it.
    pub fn append(&mut self, batch: Arc<Batch>) -> Result<()> {
        self.settle()?;
        let needed = batch.size() * BATCH_OVERHEAD;
        if needed > MEMORY_BYTES {
            self.limit_memory(MEMORY_BYTES + needed)?;
        }
        self.appending = Some(self.session.start_append(batch));
        Ok(())
    }

    /// Waits until every batch is in its table.
    pub fn settle(&mut self) -> Result<()> {
        let Some(pending) = self.appending.take() else {
            return Ok(());
        };
        let outcome = self.session.finish(pending);
        outcome.map_err(|failure| self.not_written(failure))
    }

    pub fn commit(&mut self) -> Result<()> {
        self.execute("COMMIT")?;
        if self.address.backend() == Backend::DuckDb {
            // Closing would do this too, but would hide a full disk.
            self.execute(&format!("CHECKPOINT {DATABASE}"))?;
        }
        Ok(())
    }

    /// Takes back a commit.
    pub fn drop_tables(&mut self) -> Result<()> {
        self.execute("BEGIN")?;
        for table in std::mem::take(&mut self.created) {
            self.execute(&format!("DROP TABLE IF EXISTS {table}"))?;
        }
        self.execute("COMMIT")
    }

    fn limit_memory(&mut self, bytes: usize) -> Result<()> {
        self.memory_limit = self.memory_limit.max(bytes);
        self.execute(&format!("SET memory_limit = '{}B'", self.memory_limit))
    }

    fn execute(&mut self, sql: &str) -> Result<()> {
        self.settle()?;
        let outcome = self.session.execute(sql);
        outcome.map_err(|failure| self.not_written(failure))
    }

    fn not_written(&self, failure: Failure) -> Error {
        let Failure::Statement(message) = &failure else {
            return explain(&self.address, failure);
        };
        let cause = cause_in(message, &self.address);
        let words = cause.to_ascii_lowercase();
        if words.contains("duplicate key") || words.contains("unique constraint") {
            return Error::Damaged(format!(
                "two rows of the catalog have one id, which DuckLake's tables do not allow ({cause}). \
                 rocklake_verify() names them."
            ));
        }
        Error::Unreachable(format!(
            "{} could not write the new lake ({cause}). Check the free space and the rights at the target.",
            self.address.backend().name()
        ))
    }
}

fn schema_of(target: &Source) -> String {
    match (target.address.backend(), &target.schema) {
        (Backend::DuckDb | Backend::Postgres, Some(schema)) => schema.clone(),
        (Backend::Postgres, None) => "public".into(),
        _ => "main".into(),
    }
}

fn columns_of(table: &FormatTable, backend: Backend) -> Vec<(&'static str, String)> {
    let is_sqlite = backend == Backend::Sqlite;
    let mut columns = Vec::new();
    for column in table.columns {
        let sql_type = match column.kind {
            Kind::Integer | Kind::PartialMax => "BIGINT",
            Kind::Text | Kind::DeleteFormat => "VARCHAR",
            Kind::Flag if is_sqlite => "BIGINT",
            Kind::Time | Kind::Uuid if is_sqlite => "VARCHAR",
            Kind::Flag => "BOOLEAN",
            Kind::Time => "TIMESTAMPTZ",
            Kind::Uuid => "UUID",
        };
        columns.push((column.name, sql_type.to_owned()));
    }
    if KEYED.iter().any(|keyed| keyed.name == table.name) {
        columns[0].1 += " PRIMARY KEY";
    }
    columns
}
