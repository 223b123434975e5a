//! Snapshots, schemas, tables, columns, views and macros.

use chrono::{DateTime, Utc};

use serde::{Deserialize, Serialize};

use crate::lake::column_type::ColumnType;
use crate::lake::ids::{ColumnId, ObjectId, SchemaId, SnapshotId, TableId};
use crate::lake::lifetime::Lifetime;
use crate::lake::paths::StoredPath;
use crate::lake::row_id::{Row, RowId, Versioned};

#[derive(Debug, Clone, PartialEq)]
pub struct Snapshot {
    pub id: SnapshotId,
    pub schema_version: u64,
    /// `None` if it is absent or does not parse.
    pub time: Option<DateTime<Utc>>,
    pub next_catalog_id: Option<u64>,
    pub next_file_id: Option<u64>,
    pub is_by_repair: bool,
}

impl Row for Snapshot {
    fn row_id(&self) -> RowId {
        RowId::Snapshot(self.id)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Schema {
    pub id: SchemaId,
    pub name: String,
    pub lifetime: Lifetime,
    pub uuid: Option<String>,
    pub path: StoredPath,
}

impl Row for Schema {
    fn row_id(&self) -> RowId {
        RowId::Schema(self.id)
    }
}

impl Versioned for Schema {
    fn lifetime(&self) -> Lifetime {
        self.lifetime
    }
}

/// One version of a table. A rename starts another.
#[derive(Debug, Clone, PartialEq)]
pub struct Table {
    pub id: TableId,
    pub schema_id: SchemaId,
    pub name: String,
    pub lifetime: Lifetime,
    pub uuid: Option<String>,
    pub path: StoredPath,
}

impl Row for Table {
    fn row_id(&self) -> RowId {
        RowId::Table {
            schema: self.schema_id,
            table: self.id,
            begin: self.lifetime.begin,
        }
    }
}

impl Versioned for Table {
    fn lifetime(&self) -> Lifetime {
        self.lifetime
    }
}

/// One version of a column. All of a catalog's are held at once, so it is kept small.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub id: ColumnId,
    pub table_id: TableId,
    pub name: Box<str>,
    pub data_type: Box<str>,
    /// Its position among its siblings.
    pub order: u64,
    pub parent: Option<ColumnId>,
    pub lifetime: Lifetime,
    pub is_nullable: bool,
    /// Its value in rows that were written before it was added.
    pub initial_default: Option<Box<str>>,
    /// Whether `default_value` is set. DuckLake stores the text `NULL` for none.
    pub has_default: bool,
    pub default_type: DefaultType,
}

impl Column {
    /// Whether it is live, and a filter on it looks up each file's statistics.
    pub fn is_filtered_by_statistics(&self) -> bool {
        let has_own_statistics = || {
            !ColumnType::of(&self.data_type)
                .is_some_and(|own| own.is_nested() || own == ColumnType::Opaque)
        };
        self.lifetime.is_open() && self.parent.is_none() && has_own_statistics()
    }
}

impl Row for Column {
    fn row_id(&self) -> RowId {
        RowId::Column {
            table: self.table_id,
            column: self.id,
            begin: self.lifetime.begin,
        }
    }
}

impl Versioned for Column {
    fn lifetime(&self) -> Lifetime {
        self.lifetime
    }
}

/// A column's `default_value_type`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum DefaultType {
    /// `literal` or `expression`, or a format from before there was such a column.
    Known,
    Absent,
    Unknown,
}

impl DefaultType {
    pub fn of(stored: Option<&str>) -> Self {
        match stored {
            Some("literal" | "expression") => Self::Known,
            None | Some("") => Self::Absent,
            Some(_) => Self::Unknown,
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct View {
    pub id: ObjectId,
    pub schema_id: SchemaId,
    pub name: String,
    pub lifetime: Lifetime,
    pub has_uuid: bool,
}

impl Row for View {
    fn row_id(&self) -> RowId {
        RowId::View {
            schema: self.schema_id,
            view: self.id,
            begin: self.lifetime.begin,
        }
    }
}

impl Versioned for View {
    fn lifetime(&self) -> Lifetime {
        self.lifetime
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Macro {
    pub id: ObjectId,
    pub schema_id: SchemaId,
    pub name: String,
    /// Scalar and table macros have names of their own.
    pub macro_type: String,
    pub lifetime: Lifetime,
}

impl Row for Macro {
    fn row_id(&self) -> RowId {
        RowId::Macro {
            schema: self.schema_id,
            id: self.id,
            begin: self.lifetime.begin,
        }
    }
}

impl Versioned for Macro {
    fn lifetime(&self) -> Lifetime {
        self.lifetime
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct MacroImpl {
    pub macro_id: ObjectId,
    pub impl_id: u64,
}

impl Row for MacroImpl {
    fn row_id(&self) -> RowId {
        RowId::MacroImpl {
            macro_id: self.macro_id,
            impl_id: self.impl_id,
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct MacroParameter {
    pub macro_id: ObjectId,
    pub impl_id: u64,
    pub position: u64,
}

impl Row for MacroParameter {
    fn row_id(&self) -> RowId {
        RowId::MacroParameter {
            macro_id: self.macro_id,
            impl_id: self.impl_id,
            position: self.position,
        }
    }
}

/// The snapshot from which a table's columns are those of a schema version.
#[derive(Debug, Clone, PartialEq)]
pub struct SchemaVersion {
    /// [`TableId::NONE`] in formats that keep one version for the whole lake.
    pub table_id: TableId,
    pub begin: SnapshotId,
    pub schema_version: u64,
}

impl SchemaVersion {
    /// Whether it is the row that a repair puts first, since RockLake answers with its first row for every table.
    pub fn is_for_every_table(&self) -> bool {
        self.table_id == TableId::NONE && self.schema_version == 0
    }
}

impl Row for SchemaVersion {
    fn row_id(&self) -> RowId {
        RowId::SchemaVersion {
            table: self.table_id,
            begin: self.begin,
        }
    }
}
