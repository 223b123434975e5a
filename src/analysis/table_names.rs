//! The names of a lake's tables, for a call that selects some by name.

use super::Lake;
use crate::catalog::entities as stored;
use crate::ducklake::format;
use crate::error::Result;
use crate::lake::{Names, Schema, Table};

impl Lake<'_> {
    /// A row that cannot be used is passed over, so that it hides no other table.
    pub fn table_names(self) -> Result<Names> {
        let mut schemas = Vec::<Schema>::new();
        let mut tables = Vec::<Table>::new();
        match self {
            Self::RockLake(catalog) => {
                catalog.each_readable(stored::SCHEMA.range(), |row: stored::Schema| {
                    schemas.push(row.into())
                })?;
                catalog.each_readable(stored::TABLE.range(), |row: stored::Table| {
                    tables.push(row.into())
                })?;
            }
            Self::DuckLake(metadata) => {
                let columns = format::SCHEMA.column_names();
                metadata.each_row_of(format::SCHEMA.name, &columns, None, |row| {
                    schemas.extend(format::Schema::read(row).map(Schema::from));
                    Ok(())
                })?;
                let columns = format::TABLE.column_names();
                metadata.each_row_of(format::TABLE.name, &columns, None, |row| {
                    tables.extend(format::Table::read(row).map(Table::from));
                    Ok(())
                })?;
            }
        }
        Ok(Names::new(schemas, tables))
    }
}
