//! The SQL types in which each backend keeps a table's inlined rows.

use super::inlined::LEADING_NAMES;
use super::{Backend, SqlColumn};
use crate::catalog::Fields;
use crate::catalog::entities::Column;
use crate::embedded::identifier;
use crate::lake::{ColumnType, SnapshotId};

/// Deeper nesting can only be a cycle.
const DEEPEST_TYPE: usize = 200;

#[derive(Clone)]
pub struct InlinedColumn {
    pub name: String,
    pub lake_type: Option<ColumnType>,
    /// Made of our own words, and of quoted names.
    pub duckdb_type: String,
}

pub fn columns_at(columns: &[Column], snapshot: u64) -> Vec<InlinedColumn> {
    let mut visible: Vec<_> = columns
        .iter()
        .filter(|column| column.lifetime().contains(SnapshotId(snapshot)))
        .collect();
    visible.sort_by_key(|column| column.column_index);
    let top_level = visible.iter().filter(|own| own.parent_column.is_none());
    let inlined = top_level.map(|column| InlinedColumn {
        name: column.column_name.clone(),
        lake_type: ColumnType::of(&column.data_type),
        duckdb_type: duckdb_type(column, &visible, 0).unwrap_or_else(|| "VARCHAR".into()),
    });
    inlined.collect()
}

/// `None` for a type that DuckLake refuses too.
fn duckdb_type(column: &Column, visible: &[&Column], depth: usize) -> Option<String> {
    let lake_type = ColumnType::of(&column.data_type).filter(|_| depth < DEEPEST_TYPE)?;
    let mut children = Vec::new();
    if lake_type.is_nested() {
        for child in visible {
            if child.parent_column == Some(column.column_id) {
                children.push((&child.column_name, duckdb_type(child, visible, depth + 1)?));
            }
        }
    }
    Some(match (lake_type, children.as_slice()) {
        (ColumnType::List, [(_, element)]) => format!("{element}[]"),
        (ColumnType::Map, [(_, key), (_, value)]) => format!("MAP({key}, {value})"),
        (ColumnType::Struct, [_, ..]) => {
            let fields = children.iter();
            let fields = fields.map(|(name, own)| format!("{} {own}", identifier(name)));
            format!("STRUCT({})", fields.collect::<Vec<_>>().join(", "))
        }
        (ColumnType::List | ColumnType::Map | ColumnType::Struct, _) => return None,
        (ColumnType::Decimal { width, scale }, _) => format!("DECIMAL({width},{scale})"),
        // Only known names come this far. DuckDB shares the others, but its INT8 has 8 bytes.
        _ => match column.data_type.to_ascii_uppercase().as_str() {
            "INT8" => "TINYINT".into(),
            "FLOAT32" => "FLOAT".into(),
            "FLOAT64" => "DOUBLE".into(),
            "UNKNOWN" => return None,
            shared => shared.into(),
        },
    })
}

impl InlinedColumn {
    /// The type that DuckLake gives this column in the backend, in DuckDB's words.
    pub fn sql_type(&self, backend: Backend) -> &str {
        use ColumnType::*;
        let Some(lake_type) = self.lake_type else {
            return "VARCHAR";
        };
        match (backend, lake_type) {
            (Backend::DuckDb, _) => &self.duckdb_type,
            (_, Blob) | (Backend::Postgres, Text) => "BLOB",
            (Backend::Sqlite, Boolean | Signed { bits: ..=64 } | Unsigned { bits: ..=32 }) => {
                "BIGINT"
            }
            (Backend::Postgres, Signed { bits: 8 }) => "SMALLINT",
            (Backend::Postgres, Unsigned { bits: ..=16 }) => "INTEGER",
            (Backend::Postgres, Unsigned { bits: 32 }) => "BIGINT",
            (
                Backend::Postgres,
                Boolean
                | Signed { bits: ..=64 }
                | Float { .. }
                | Decimal { .. }
                | Time { digits: 6 }
                | Interval
                | Uuid,
            ) => &self.duckdb_type,
            _ => "VARCHAR",
        }
    }

    /// Text does not keep the types inside a VARIANT.
    pub fn holds_variants(&self) -> bool {
        let mut outside_names = self.duckdb_type.split('"').step_by(2);
        outside_names.any(|words| words.contains("VARIANT"))
    }
}

/// Those of a new inlined table, in the backend's own words. `columns` are visible together at some snapshot.
pub fn declared_columns(backend: Backend, columns: &[Column]) -> Vec<SqlColumn> {
    let shared = columns.iter().map(|column| column.begin_snapshot).max();
    let declare = |name: &str, declared_type: &str| SqlColumn {
        name: name.into(),
        declared_type: declared_type.into(),
    };
    let mut declared = Vec::from(LEADING_NAMES.map(|name| declare(name, "bigint")));
    for column in columns_at(columns, shared.unwrap_or(0)) {
        let declared_type = match (column.sql_type(backend), backend) {
            ("BLOB", Backend::Postgres) => "bytea",
            ("BLOB", _) => "blob",
            ("BIGINT" | "INT64", _) => "bigint",
            ("INT32", _) => "integer",
            ("INT16", _) => "smallint",
            ("FLOAT", _) => "real",
            ("DOUBLE", _) => "double precision",
            (shared, _) => shared,
        };
        declared.push(declare(&column.name, declared_type));
    }
    declared
}
