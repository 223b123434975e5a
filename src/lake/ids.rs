//! Each kind of id is its own type, so that one cannot be passed for another.

use std::fmt;

/// DuckLake's ids and counts are BIGINT.
pub const LARGEST_ID: u64 = i64::MAX as u64;

macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        pub struct $name(pub u64);

        impl fmt::Display for $name {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(out)
            }
        }
    };
}

id!(SnapshotId);
id!(SchemaId);
id!(TableId);
id!(
    /// A schema, table, view or macro. They draw on one counter, so the id alone tells them apart.
    ObjectId
);
id!(
    /// Unique within its table.
    ColumnId
);
id!(
    /// A data file or a delete file. They draw on one counter.
    FileId
);
id!(PartitionId);
id!(SortId);
id!(MappingId);

impl SnapshotId {
    pub const FIRST: Self = Self(0);
    /// The end of a row that has not ended.
    pub const NEVER: Self = Self(u64::MAX);

    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }

    pub fn previous(self) -> Self {
        Self(self.0.saturating_sub(1))
    }
}

impl TableId {
    /// No table has this id. A writer that lost the real one stores it instead.
    pub const NONE: Self = Self(0);
}

impl From<TableId> for ObjectId {
    fn from(id: TableId) -> Self {
        Self(id.0)
    }
}

impl From<SchemaId> for ObjectId {
    fn from(id: SchemaId) -> Self {
        Self(id.0)
    }
}

impl ObjectId {
    pub fn as_table(self) -> TableId {
        TableId(self.0)
    }

    pub fn as_schema(self) -> SchemaId {
        SchemaId(self.0)
    }
}
