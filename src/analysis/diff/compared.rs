//! The entities that a diff compares, and the fields that count.

use crate::catalog::Entity;
use crate::catalog::entities::{
    COLUMN, COLUMN_TAG, DATA_FILE, DELETE_FILE, MACRO, MACRO_IMPL, MACRO_PARAMETERS, METADATA,
    PARTITION_COLUMN, PARTITION_INFO, SCHEMA, SORT_EXPRESSION, SORT_INFO, TABLE, TAG, VIEW,
};
use crate::catalog::system::{INLINED_DELETE, INLINED_INSERT};

pub(super) struct Compared {
    pub entity: &'static Entity,
    /// The fields that make a row the same thing at two snapshots.
    pub identity: &'static [&'static str],
    pub name: &'static str,
    /// Entities without history that complete the definition. Their keys start with the row's last identity field.
    pub details: &'static [&'static Entity],
}

const fn compared(
    entity: &'static Entity,
    identity: &'static [&'static str],
    name: &'static str,
) -> Compared {
    Compared {
        entity,
        identity,
        name,
        details: &[],
    }
}

pub(super) static COMPARED: &[Compared] = &[
    compared(&METADATA, &["scope", "scope_id", "key"], "key"),
    compared(&SCHEMA, &["schema_id"], "schema_name"),
    compared(&TABLE, &["table_id"], "table_name"),
    compared(&COLUMN, &["table_id", "column_id"], "column_name"),
    compared(&VIEW, &["view_id"], "view_name"),
    Compared {
        details: &[&MACRO_IMPL, &MACRO_PARAMETERS],
        ..compared(&MACRO, &["macro_id"], "macro_name")
    },
    Compared {
        details: &[&PARTITION_COLUMN],
        ..compared(&PARTITION_INFO, &["table_id", "partition_id"], "")
    },
    Compared {
        details: &[&SORT_EXPRESSION],
        ..compared(&SORT_INFO, &["table_id", "sort_id"], "")
    },
    compared(&TAG, &["object_id", "tag_key"], "tag_key"),
    compared(
        &COLUMN_TAG,
        &["table_id", "column_id", "tag_key"],
        "tag_key",
    ),
    compared(&DATA_FILE, &["table_id", "data_file_id"], "path"),
    compared(&DELETE_FILE, &["data_file_id", "delete_file_id"], "path"),
    compared(&INLINED_INSERT, &["table_id", "row_id"], "row_id"),
    compared(
        &INLINED_DELETE,
        &["table_id", "data_file_id", "row_id"],
        "row_id",
    ),
];

/// Besides ids and UUIDs, these follow from the order in which a catalog was written.
const ACCIDENTS: [&str; 7] = [
    "column_index",
    "column_order",
    "parent_column",
    "file_order",
    "row_id_start",
    "schema_version",
    "partial_max",
];

impl Compared {
    /// Whether two versions of a row can be the same although they differ in this field.
    pub fn ignores(&self, field: &str, is_one_catalog: bool) -> bool {
        // A directory is named after the UUID unless the object's name is plain.
        let is_directory =
            field.starts_with("path") && (self.entity.is(&SCHEMA) || self.entity.is(&TABLE));
        let is_accident = field.ends_with("_id")
            || field.ends_with("_uuid")
            || ACCIDENTS.contains(&field)
            || is_directory;
        field.ends_with("_snapshot") || !is_one_catalog && is_accident
    }

    /// The field that holds the column whose path comes before the row's own name.
    pub fn enclosing_column(&self) -> &'static str {
        if self.entity.is(&COLUMN) {
            "parent_column"
        } else {
            "column_id"
        }
    }
}
