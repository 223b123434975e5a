//! A private DuckDB instance inside the host's process, through which SQL metadata is read.
//!
//! It uses the C API that the host handed over on `LOAD`, so it works only inside DuckDB.

#![allow(unsafe_code)]

mod appender;
mod chunk;
mod host;
mod instance;
pub mod process;
mod secrets;
mod session;

pub use appender::Batch;
pub use chunk::{Chunk, Value};
pub use host::HostSettings;
pub use instance::Instance;
pub use secrets::PersistentSecrets;
pub use session::{Failure, Pending, Session};

/// Text as a SQL string.
pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// Text as a SQL name. DuckDB, SQLite and PostgreSQL quote alike.
pub fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
