//! Partitionings, sort orders, mappings, tags and options.

use serde::{Deserialize, Serialize};

use crate::lake::ids::{ColumnId, FileId, MappingId, ObjectId, PartitionId, SortId, TableId};
use crate::lake::lifetime::Lifetime;
use crate::lake::row_id::{Row, RowId, Versioned};

/// A row of `ducklake_metadata`, without its value.
#[derive(Debug, Clone, PartialEq)]
pub struct Setting {
    pub key: String,
    /// `schema` or `table`, or none for the whole lake.
    pub scope: Option<String>,
    pub scope_id: Option<u64>,
}

impl Row for Setting {
    fn row_id(&self) -> RowId {
        RowId::Setting {
            scope: self.scope.clone(),
            scope_id: self.scope_id,
            key: self.key.clone(),
        }
    }
}

/// A row of `ducklake_partition_info`.
#[derive(Debug, Clone, PartialEq)]
pub struct Partitioning {
    pub id: PartitionId,
    pub table_id: TableId,
    pub lifetime: Lifetime,
}

impl Row for Partitioning {
    fn row_id(&self) -> RowId {
        RowId::Partitioning {
            table: self.table_id,
            partition: self.id,
            begin: self.lifetime.begin,
        }
    }
}

impl Versioned for Partitioning {
    fn lifetime(&self) -> Lifetime {
        self.lifetime
    }
}

/// A row of `ducklake_partition_column`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PartitionKey {
    pub partition_id: PartitionId,
    pub index: u64,
    pub table_id: Option<TableId>,
    pub column_id: ColumnId,
    /// Such as `identity`, `year` or `bucket(8)`.
    pub transform: String,
}

impl Row for PartitionKey {
    fn row_id(&self) -> RowId {
        RowId::PartitionKey {
            partition: self.partition_id,
            index: self.index,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PartitionValue {
    pub table_id: TableId,
    pub data_file_id: FileId,
    pub index: u64,
    pub value: Option<Box<str>>,
}

impl Row for PartitionValue {
    fn row_id(&self) -> RowId {
        RowId::PartitionValue {
            table: self.table_id,
            index: self.index,
            file: self.data_file_id,
        }
    }
}

/// A row of `ducklake_sort_info`.
#[derive(Debug, Clone, PartialEq)]
pub struct SortOrder {
    pub id: SortId,
    pub table_id: TableId,
    pub lifetime: Lifetime,
}

impl Row for SortOrder {
    fn row_id(&self) -> RowId {
        RowId::SortOrder {
            table: self.table_id,
            sort: self.id,
            begin: self.lifetime.begin,
        }
    }
}

impl Versioned for SortOrder {
    fn lifetime(&self) -> Lifetime {
        self.lifetime
    }
}

/// A row of `ducklake_sort_expression`.
#[derive(Debug, Clone, PartialEq)]
pub struct SortKey {
    pub sort_id: SortId,
    pub index: u64,
    pub table_id: Option<TableId>,
}

impl Row for SortKey {
    fn row_id(&self) -> RowId {
        RowId::SortKey {
            sort: self.sort_id,
            index: self.index,
        }
    }
}

/// A row of `ducklake_column_mapping`.
#[derive(Debug, Clone, PartialEq)]
pub struct Mapping {
    pub id: MappingId,
    /// DuckLake knows no other type.
    pub is_by_name: bool,
    pub table_id: TableId,
}

impl Row for Mapping {
    fn row_id(&self) -> RowId {
        RowId::Mapping {
            table: self.table_id,
            mapping: self.id,
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct NameMapping {
    pub mapping_id: MappingId,
    /// Its `column_id`, which counts within the mapping.
    pub ordinal: u64,
    /// Part of the identity of the row in RockLake, and 0 elsewhere.
    pub name_hash: u64,
    /// Its values come from the file's path, whatever the file holds.
    pub is_partition: Option<bool>,
    pub target: Option<ColumnId>,
    /// The field's name in the file.
    pub name: String,
    /// The ordinal of the field that it is nested in.
    pub parent: Option<u64>,
}

impl Row for NameMapping {
    fn row_id(&self) -> RowId {
        RowId::NameMapping {
            mapping: self.mapping_id,
            ordinal: self.ordinal,
            name_hash: self.name_hash,
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Tag {
    pub object_id: ObjectId,
    pub key: String,
    pub lifetime: Lifetime,
}

impl Row for Tag {
    fn row_id(&self) -> RowId {
        RowId::Tag {
            object: self.object_id,
            key: self.key.clone(),
            begin: self.lifetime.begin,
        }
    }
}

impl Versioned for Tag {
    fn lifetime(&self) -> Lifetime {
        self.lifetime
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct ColumnTag {
    pub table_id: TableId,
    pub column_id: ColumnId,
    pub key: String,
    pub lifetime: Lifetime,
}

impl Row for ColumnTag {
    fn row_id(&self) -> RowId {
        RowId::ColumnTag {
            table: self.table_id,
            column: self.column_id,
            key: self.key.clone(),
            begin: self.lifetime.begin,
        }
    }
}

impl Versioned for ColumnTag {
    fn lifetime(&self) -> Lifetime {
        self.lifetime
    }
}
