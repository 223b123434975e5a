//! Locks a lake's metadata against writers, and changes it in that one transaction.

use super::attach::{DATABASE, Mode, attach};
use super::failure::{cause_in, explain};
use super::{Address, Backend, Metadata, Source, SqlTable, format};
use crate::WritePermit;
use crate::embedded::{Failure, Session, identifier, literal};
use crate::error::{Error, Result};

const SECONDS_TO_LOCK: u32 = 10;
/// Each call to PostgreSQL is a round trip.
const STATEMENTS_IN_A_CALL: usize = 500;

impl Metadata {
    /// Ends this read, and opens the lake again so that nobody else can commit until the result is dropped.
    pub fn into_locked(self, permit: WritePermit) -> Result<Self> {
        let source = Source {
            schema: Some(self.schema().to_owned()),
            ..self.source.clone()
        };
        let (call, lock) = (self.call().clone(), self.lock_statement());
        drop(self);
        let attachment = attach(&call, &source, Mode::Write(permit))?;
        // Before the first read, which fixes the transaction's moment.
        if let Some(lock) = lock {
            run(&attachment.session, source.address.backend(), &[lock])
                .map_err(|failure| not_written(&source.address, failure))?;
        }
        Self::of_attached(attachment, &source, |_| source.schema.clone())
    }

    /// A DuckDB file is locked by opening it.
    fn lock_statement(&self) -> Option<String> {
        // Every commit writes a snapshot first, so waiting for that table cannot deadlock with one.
        let mut tables = vec![&format::SNAPSHOT];
        tables.extend(
            format::ALL
                .iter()
                .filter(|own| own.name != format::SNAPSHOT.name),
        );
        let stored = tables.iter().filter_map(|table| self.table(table.name));
        let names: Vec<_> = stored.map(|table| self.name_in_sql(table)).collect();
        match self.address().backend() {
            Backend::DuckDb => None,
            Backend::Sqlite => Some(format!("DELETE FROM {} WHERE 0", names.first()?)),
            Backend::Postgres => Some(format!(
                "SET LOCAL lock_timeout = '{SECONDS_TO_LOCK}s'; LOCK TABLE {} IN EXCLUSIVE MODE",
                names.join(", ")
            )),
        }
    }

    /// As a statement in the backend's own shell names it.
    pub fn name_in_sql(&self, table: &SqlTable) -> String {
        format!("{}.{}", identifier(&table.schema), identifier(&table.name))
    }

    /// Runs statements in the backend's own SQL, and commits them all or none.
    pub fn commit(self, statements: &[String], _: WritePermit) -> Result<()> {
        let (session, address) = (&self.attachment.session, self.address());
        run(session, address.backend(), statements)
            .map_err(|failure| not_written(address, failure))?;
        session.execute("COMMIT").map_err(|failure| {
            let error = match failure {
                Failure::Statement(message) => Error::Unreachable(format!(
                    "the commit to {address} failed ({}).",
                    cause_in(&message, address)
                )),
                other => explain(address, other),
            };
            error.noting("It was written whole or not at all: it was if rocklake_audit() lists it.")
        })
    }
}

fn run(session: &Session, backend: Backend, statements: &[String]) -> Result<(), Failure> {
    if backend == Backend::Postgres {
        return statements
            .chunks(STATEMENTS_IN_A_CALL)
            .try_for_each(|batch| {
                let batch = literal(&batch.join(";\n"));
                session.execute(&format!("CALL postgres_execute('{DATABASE}', {batch})"))
            });
    }
    session.execute(&format!("USE {DATABASE}"))?;
    for statement in statements {
        // SQLite's scanner passes on only what returns rows. DuckDB translates the rest.
        let is_about_tables = statement.starts_with("CREATE") || statement.starts_with("DROP");
        if backend == Backend::DuckDb || is_about_tables {
            session.execute(statement)?;
        } else {
            let returning = literal(&format!("{statement} RETURNING 1"));
            session.execute(&format!("FROM sqlite_query('{DATABASE}', {returning})"))?;
        }
    }
    Ok(())
}

fn not_written(address: &Address, failure: Failure) -> Error {
    let Failure::Statement(message) = failure else {
        return explain(address, failure).noting("Nothing was written.");
    };
    let cause = cause_in(&message, address);
    // What follows can quote a whole row, with its key.
    let cause = cause.split(" DETAIL:").next().unwrap_or_default();
    if cause.contains("database is locked") || cause.contains("lock timeout") {
        return Error::Unreachable(format!(
            "another transaction keeps {address} locked. Nothing was written. Run the call again when it has ended."
        ));
    }
    Error::Refused(format!(
        "{address} refused a change ({cause}). Nothing was written. \
         Check that this user may change its tables and create one."
    ))
}
