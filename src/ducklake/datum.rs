//! One stored value, held apart from the query that read it.

use serde::{Deserialize, Serialize};

use super::{Backend, Cell, SqlColumn};
use crate::embedded::{Value, literal};

/// Its JSON is stored in audit entries.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Datum {
    #[default]
    Null,
    Flag(bool),
    Integer(i64),
    Text(String),
    Bytes(Vec<u8>),
}

impl Datum {
    /// SQLite's scanner gives every value as text, so the column's type decides.
    pub fn of(cell: Cell, column: &SqlColumn) -> Self {
        match cell.0 {
            Value::Null | Value::Other => Self::Null,
            Value::Integer(number) => Self::Integer(number),
            Value::Flag(flag) => Self::Flag(flag),
            Value::Text(bytes) | Value::Blob(bytes) => match str::from_utf8(bytes) {
                Ok(text) => Self::Text(text.into()).fitted_to(column),
                Err(_) => Self::Bytes(bytes.into()),
            },
        }
    }

    /// As it would be read back from that column.
    pub fn fitted_to(self, column: &SqlColumn) -> Self {
        match (self, column.declared_type.as_str()) {
            (Self::Text(text), "blob" | "bytea") => Self::Bytes(text.into()),
            (Self::Text(text), "bigint") => text.parse().map_or(Self::Text(text), Self::Integer),
            (Self::Flag(flag), "bigint") => Self::Integer(flag.into()),
            (other, _) => other,
        }
    }

    pub fn cell(&self) -> Cell<'_> {
        Cell(match self {
            Self::Null => Value::Null,
            Self::Flag(flag) => Value::Flag(*flag),
            Self::Integer(number) => Value::Integer(*number),
            Self::Text(text) => Value::Text(text.as_bytes()),
            Self::Bytes(bytes) => Value::Blob(bytes),
        })
    }

    pub fn id(&self) -> Option<u64> {
        self.cell().unsigned().ok().flatten()
    }

    pub fn literal(&self, backend: Backend) -> String {
        match (self, backend) {
            (Self::Null, _) => "NULL".into(),
            (Self::Flag(flag), _) => flag.to_string(),
            (Self::Integer(number), _) => number.to_string(),
            // SQL text ends at a NUL.
            (Self::Text(text), Backend::DuckDb) if text.contains('\0') => {
                format!("decode(unhex('{}'))", hex::encode(text))
            }
            (Self::Text(text), Backend::Sqlite) if text.contains('\0') => {
                format!("CAST(x'{}' AS TEXT)", hex::encode(text))
            }
            // This form means the same whatever standard_conforming_strings is.
            (Self::Text(text), Backend::Postgres) if text.contains('\\') => {
                format!("E{}", literal(&text.replace('\\', "\\\\")))
            }
            (Self::Text(text), _) => literal(text),
            (Self::Bytes(bytes), Backend::DuckDb) => format!("unhex('{}')", hex::encode(bytes)),
            (Self::Bytes(bytes), Backend::Sqlite) => format!("x'{}'", hex::encode(bytes)),
            (Self::Bytes(bytes), Backend::Postgres) => {
                format!("decode('{}', 'hex')", hex::encode(bytes))
            }
        }
    }
}
