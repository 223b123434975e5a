//! From what the private instance reports to an error that has a class, a next step and no password.

use super::address::not_sqlite;
use super::{Address, Backend};
use crate::embedded::Failure;
use crate::error::Error;

pub(super) fn explain(address: &Address, failure: Failure) -> Error {
    let message = match failure {
        Failure::Call(error) => return error,
        Failure::Silence(waited) => {
            return Error::Unreachable(format!(
                "{address} did not answer for {} seconds. Check the server, and what holds locks on it.",
                waited.as_secs()
            ));
        }
        Failure::Statement(message) => message,
    };
    let cause = cause_in(&message, address);
    let says = |words: &str| cause.contains(words);
    match address.backend() {
        _ if says("Out of Memory") => Error::Refused(format!(
            "reading {address} needs more memory than it is given ({cause}). It gets an eighth of memory_limit, up to 256 MB."
        )),
        Backend::Postgres if says("does not exist") && says("FATAL:  database") => {
            Error::NoCatalog(format!("{address} was not found ({cause}). Check dbname."))
        }
        Backend::Postgres if says("No fields returned by query") => {
            Error::UnsupportedFormat(format!(
                "{address} does not list its tables as PostgreSQL does. \
                 If it is a RockLake server, give the path or URL of its --catalog instead."
            ))
        }
        // Its name may be the second half of a password that holds a space.
        Backend::Postgres if says("invalid connection option") || says(" URI") => {
            Error::BadArgument(
                "the PostgreSQL connection string has an option that libpq does not know. \
             Check the names, and put single quotes around a value that holds a space."
                    .into(),
            )
        }
        Backend::Postgres => Error::Unreachable(format!(
            "{address} cannot be read ({cause}). Check the server, the user and its rights. \
             A password can come from the string, PGPASSWORD, ~/.pgpass or a persistent secret, but not a temporary one."
        )),
        Backend::DuckDb if says("Could not set lock") => Error::Unreachable(format!(
            "another process has {address} open for writing, and DuckDB then lets nobody read it ({cause}). \
             Run DETACH there, or wait until it ends."
        )),
        Backend::DuckDb if says("encrypted database") => Error::Encrypted(format!(
            "{address} is an encrypted DuckDB file. Check a plain copy, which COPY FROM DATABASE writes."
        )),
        Backend::DuckDb if says("newer version of DuckDB") || says("version number") => {
            Error::UnsupportedFormat(format!(
                "this DuckDB cannot read {address} ({cause}). Use the DuckDB version that wrote it."
            ))
        }
        Backend::Sqlite if says("database is locked") => Error::Unreachable(format!(
            "a writer keeps {address} locked. Run the query again when it has committed."
        )),
        Backend::Sqlite if says("readonly database") => Error::Unreachable(format!(
            "SQLite must write before {address} can be read, to finish a crashed writer's journal or to create its \
             -shm file. Open it once as a user who may write."
        )),
        Backend::Sqlite if says("not a database") => not_sqlite(address),
        _ if says("Permission Error") => Error::Refused(format!(
            "a view in {address} reads from elsewhere, which a catalog may not make us do ({cause})."
        )),
        _ if says("ermission denied") || says("nable to open database") => Error::Unreachable(
            format!("{address} cannot be opened ({cause}). Check its permissions."),
        ),
        backend => Error::Damaged(format!(
            "{} cannot read {address} ({cause}). Restore the file from a backup.",
            backend.name()
        )),
    }
}

/// The message on one line, without the statement and the connection string that it quotes.
pub(super) fn cause_in(message: &str, address: &Address) -> String {
    let mut cause = message.split("\nLINE ").next().unwrap_or(message);
    if let Address::Postgres(conninfo) = address
        && let Some((_, after)) = cause.split_once(&format!("{}\": ", conninfo.with_password()))
    {
        cause = after;
    }
    if cause.contains("Failed to prepare query") || cause.contains("Failed to execute query") {
        cause = cause.split_once("\": ").map_or(cause, |(_, after)| after);
    }
    let mut cause = cause.lines().map(str::trim).collect::<Vec<_>>().join(" ");
    if let Address::Postgres(conninfo) = address
        && !conninfo.with_password().is_empty()
    {
        cause = cause.replace(conninfo.with_password(), &conninfo.to_string());
    }
    cause.trim_end().to_owned()
}
