//! Which of DuckLake's tables and columns a database has, and the SQL that reads them.

use std::collections::BTreeMap;

use super::attach::DATABASE;
use super::{Backend, Datum, Row};
use crate::embedded::{identifier, literal};
use crate::error::{Error, Result};

/// The types that are read as they are, in DuckDB's and PostgreSQL's words. Any other is cast to text.
const NATIVE_TYPES: [&str; 7] = [
    "bigint",
    "boolean",
    "varchar",
    "character varying",
    "text",
    "blob",
    "bytea",
];

/// Where repairs are recorded. DuckLake touches only tables whose names it knows.
pub const AUDIT_TABLE: &str = "rocklake_doctor_audit";

#[derive(Clone)]
pub struct SqlColumn {
    pub name: String,
    /// In the backend's own words, in lower case.
    pub declared_type: String,
}

#[derive(Clone)]
pub struct SqlTable {
    pub schema: String,
    pub name: String,
    pub columns: Vec<SqlColumn>,
}

/// By name in lower case.
pub(super) type Tables = BTreeMap<String, SqlTable>;

impl SqlTable {
    /// By its name in format 1.0.
    pub fn column(&self, name: &str) -> Option<&SqlColumn> {
        let columns = || self.columns.iter();
        let found = columns()
            .find(|column| column.name == name)
            .or_else(|| columns().find(|column| column.name.eq_ignore_ascii_case(name)));
        match found {
            None if name == "partial_max" => self.column("partial_file_info"),
            found => found,
        }
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        let column = self.column(name)?;
        self.columns.iter().position(|own| own.name == column.name)
    }

    pub fn column_names(&self) -> Vec<&str> {
        let columns = self.columns.iter();
        columns.map(|column| column.name.as_str()).collect()
    }

    /// The cells from `start` on must be those of all its columns.
    pub fn values_in(&self, row: Row, start: usize) -> Vec<Datum> {
        let columns = self.columns.iter().zip(start..);
        columns
            .map(|(column, position)| Datum::of(row.cell(position), column))
            .collect()
    }

    fn qualified(&self, backend: Backend) -> String {
        let name = format!("{}.{}", identifier(&self.schema), identifier(&self.name));
        match backend {
            Backend::DuckDb => format!("{DATABASE}.{name}"),
            Backend::Sqlite | Backend::Postgres => name,
        }
    }

    /// A column that the table lacks is NULL. `only` keeps the rows with one id in one column.
    pub(super) fn select(
        &self,
        backend: Backend,
        columns: &[&str],
        only: Option<(&str, u64)>,
    ) -> String {
        let (mut stored, mut returned) = (Vec::new(), Vec::new());
        for (position, name) in columns.iter().enumerate() {
            let Some(column) = self.column(name) else {
                returned.push("NULL::VARCHAR".to_owned());
                continue;
            };
            stored.push(format!("{} AS c{position}", identifier(&column.name)));
            returned.push(if NATIVE_TYPES.contains(&column.declared_type.as_str()) {
                format!("c{position}")
            } else {
                format!("c{position}::VARCHAR")
            });
        }
        // A SELECT needs a column, even where only the number of rows matters.
        for list in [&mut stored, &mut returned] {
            if list.is_empty() {
                list.push("1".to_owned());
            }
        }
        let filter = match only.map(|(name, id)| (self.column(name), id)) {
            None => String::new(),
            Some((None, _)) => " WHERE 1 = 0".to_owned(),
            // Quoted, the number compares with a column of any type.
            Some((Some(column), id)) => format!(" WHERE {} = '{id}'", identifier(&column.name)),
        };
        let name = self.qualified(backend);
        let query = format!("SELECT {} FROM {name}{filter}", stored.join(", "));
        format!(
            "SELECT {} FROM {}",
            returned.join(", "),
            in_backend(backend, &query)
        )
    }
}

/// Gives the position of each table that has a row.
pub(super) fn not_empty(backend: Backend, tables: &[&SqlTable]) -> String {
    let probe = |(position, table): (usize, &&SqlTable)| {
        let name = table.qualified(backend);
        format!("SELECT CAST({position} AS BIGINT) AS n FROM (SELECT 1 FROM {name} LIMIT 1) AS t")
    };
    let probes: Vec<_> = tables.iter().enumerate().map(probe).collect();
    format!("FROM {}", in_backend(backend, &probes.join(" UNION ALL ")))
}

/// A relation that runs `query` in the backend itself, on the transaction's one connection. An ordinary scan of SQLite
/// opens further connections, which see other moments, and stops at the first value of the wrong type.
fn in_backend(backend: Backend, query: &str) -> String {
    match backend {
        Backend::DuckDb => format!("({query})"),
        Backend::Sqlite => format!("sqlite_query('{DATABASE}', {})", literal(query)),
        Backend::Postgres => format!("postgres_query('{DATABASE}', {})", literal(query)),
    }
}

/// Gives the schema, table, column and type of each column of DuckLake's tables, in the columns' order.
pub(super) fn listing(backend: Backend) -> String {
    let query = match backend {
        Backend::DuckDb => &format!(
            "SELECT schema_name, table_name, column_name, data_type FROM duckdb_columns()
             WHERE database_name = '{DATABASE}'
                 AND (lower(table_name) LIKE 'ducklake%' OR table_name = '{AUDIT_TABLE}') ORDER BY column_index"
        ),
        Backend::Sqlite => &format!(
            "SELECT 'main' AS s, t.name AS t, c.name AS c, c.type
             FROM sqlite_master AS t, pragma_table_info(t.name) AS c
             WHERE t.type IN ('table', 'view') AND (t.name LIKE 'ducklake%' OR t.name = '{AUDIT_TABLE}')
             ORDER BY c.cid"
        ),
        Backend::Postgres => &format!(
            "SELECT nspname::text, relname::text, attname::text, pg_catalog.format_type(atttypid, NULL)
             FROM pg_catalog.pg_class AS t
             JOIN pg_catalog.pg_namespace AS s ON s.oid = relnamespace
             JOIN pg_catalog.pg_attribute ON attrelid = t.oid
             WHERE (relname LIKE 'ducklake%' OR relname = '{AUDIT_TABLE}') AND relkind IN ('r', 'p', 'v', 'm', 'f')
                 AND attnum > 0 AND NOT attisdropped
             ORDER BY attnum"
        ),
    };
    format!("FROM {}", in_backend(backend, query))
}

/// The schema that was asked for, else the backend's default, else the only one that holds a lake.
pub(super) fn choose_schema(
    lakes: &[&str],
    wanted: Option<&str>,
    address: &super::Address,
) -> Result<String> {
    let default = match address.backend() {
        Backend::DuckDb | Backend::Sqlite => "main",
        Backend::Postgres => "public",
    };
    let name = wanted.unwrap_or(default);
    let alike: Vec<_> = lakes
        .iter()
        .filter(|schema| schema.eq_ignore_ascii_case(name))
        .collect();
    let listed = || {
        let names: Vec<_> = lakes.iter().map(|schema| literal(schema)).collect();
        names.join(", ")
    };
    match (lakes, alike.as_slice(), wanted) {
        _ if lakes.contains(&name) => Ok(name.to_owned()),
        (_, &[only], _) | ([only], _, None) => Ok((*only).to_owned()),
        ([], ..) => Err(Error::NoCatalog(format!(
            "{address} holds none of DuckLake's tables. Check that it is the lake's metadata database."
        ))),
        (_, _, None) => Err(Error::BadArgument(format!(
            "{address} holds several lakes. Set metadata_schema to one of {}.",
            listed()
        ))),
        (_, _, Some(wanted)) => Err(Error::NoCatalog(format!(
            "{address} holds no lake in the schema {}. Set metadata_schema to one of {}.",
            literal(wanted),
            listed()
        ))),
    }
}
