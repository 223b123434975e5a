//! The DuckLake tables as RockLake stores them, each described once.

use super::Part::{Hash, Id, Scope, Text};
use super::entity::{decoder, entity};
use super::message::message;
use super::{Entity, Form, Stored};

entity! {
    METADATA: Proto Metadata = "ducklake_metadata", &[0x01], [Scope, Id("scope_id"), Text("key")] {
        1 key: String, 2 value: String, 3 scope: Option<String>, 4 scope_id: Option<u64>,
    }
}

entity! {
    SNAPSHOT: Proto Snapshot = "ducklake_snapshot", &[0x02], [Id("snapshot_id")] {
        1 snapshot_id: u64, 2 schema_version: u64, 3 snapshot_time: String, 4 author: Option<String>,
        5 message: Option<String>, 6 next_catalog_id: Option<u64>, 7 next_file_id: Option<u64>,
    }
}

entity! {
    SNAPSHOT_CHANGES: Proto SnapshotChanges = "ducklake_snapshot_changes", &[0x03], [Id("snapshot_id")] {
        1 snapshot_id: u64, 2 change_type: String, 3 change_info: Option<String>, 4 schema_id: Option<u64>,
        5 table_id: Option<u64>, 6 author: Option<String>, 7 commit_message: Option<String>,
        8 commit_extra_info: Option<String>, 9 changes_made: Option<String>,
    }
}

entity! {
    SCHEMA: Proto Schema = "ducklake_schema", &[0x04], [Id("schema_id")] {
        1 schema_id: u64, 2 schema_name: String, 3 begin_snapshot: u64, 4 end_snapshot: Option<u64>,
        5 schema_uuid: Option<String>, 6 path: Option<String>, 7 path_is_relative: Option<bool>,
    }
}

entity! {
    TABLE: Proto Table = "ducklake_table", &[0x05], [Id("schema_id"), Id("table_id"), Id("begin_snapshot")] {
        1 table_id: u64, 2 schema_id: u64, 3 table_name: String, 4 begin_snapshot: u64, 5 end_snapshot: Option<u64>,
        6 path: Option<String>, 7 table_uuid: Option<String>, 8 path_is_relative: Option<bool>,
    }
}

entity! {
    COLUMN: Proto Column = "ducklake_column", &[0x06], [Id("table_id"), Id("column_id"), Id("begin_snapshot")] {
        1 column_id: u64, 2 table_id: u64, 3 column_name: String, 4 data_type: String, 5 column_index: u64,
        6 begin_snapshot: u64, 7 end_snapshot: Option<u64>, 8 default_value: Option<String>, 9 is_nullable: bool,
        10 initial_default: Option<String>, 11 default_value_type: Option<String>,
        12 default_value_dialect: Option<String>, 13 parent_column: Option<u64>,
    }
}

entity! {
    VIEW: Proto View = "ducklake_view", &[0x07], [Id("schema_id"), Id("view_id"), Id("begin_snapshot")] {
        1 view_id: u64, 2 schema_id: u64, 3 view_name: String, 4 sql: String, 5 begin_snapshot: u64,
        6 end_snapshot: Option<u64>, 7 view_uuid: Option<String>, 8 dialect: Option<String>,
        9 column_aliases: Option<String>,
    }
}

entity! {
    MACRO: Proto Macro = "ducklake_macro", &[0x08], [Id("schema_id"), Id("macro_id"), Id("begin_snapshot")] {
        1 macro_id: u64, 2 schema_id: u64, 3 macro_name: String, 4 macro_type: String, 5 begin_snapshot: u64,
        6 end_snapshot: Option<u64>, 7 macro_uuid: Option<String>,
    }
}

entity! {
    MACRO_IMPL: Proto MacroImpl = "ducklake_macro_impl", &[0x09], [Id("macro_id"), Id("impl_id")] {
        1 impl_id: u64, 2 macro_id: u64, 3 sql: String, 4 dialect: Option<String>, 5 impl_type: Option<String>,
    }
}

entity! {
    MACRO_PARAMETERS: Proto MacroParameters = "ducklake_macro_parameters", &[0x0A], [Id("macro_id"), Id("impl_id"), Id("column_id")] {
        1 macro_id: u64, 2 impl_id: u64, 3 column_id: u64, 4 parameter_name: String, 5 parameter_type: String,
        6 default_value: Option<String>, 7 default_value_type: Option<String>,
    }
}

entity! {
    DATA_FILE: Proto DataFile = "ducklake_data_file", &[0x0B], [Id("table_id"), Id("data_file_id")], secrets ["encryption_key"] {
        1 data_file_id: u64, 2 table_id: u64, 3 path: String, 4 file_format: String, 5 record_count: u64,
        6 file_size_bytes: u64, 8 footer_size: Option<i64>, 9 encryption_key: Option<String>,
        10 begin_snapshot: Option<u64>, 11 end_snapshot: Option<u64>, 12 file_order: Option<u64>,
        13 path_is_relative: Option<bool>, 14 row_id_start: Option<u64>, 15 partition_id: Option<u64>,
        16 mapping_id: Option<u64>, 17 partial_max: Option<String>,
    }
}

entity! {
    DELETE_FILE: Proto DeleteFile = "ducklake_delete_file", &[0x0C], [Id("data_file_id"), Id("delete_file_id")] {
        1 delete_file_id: u64, 2 data_file_id: u64, 3 path: String, 4 delete_count: u64, 5 file_size_bytes: u64,
        6 snapshot_id: u64, 7 table_id: Option<u64>, 8 begin_snapshot: Option<u64>, 9 end_snapshot: Option<u64>,
        10 path_is_relative: Option<bool>, 11 format: Option<String>, 12 footer_size: Option<i64>,
        13 partial_max: Option<String>,
    }
}

entity! {
    FILES_SCHEDULED_FOR_DELETION: Proto FilesScheduledForDeletion = "ducklake_files_scheduled_for_deletion", &[0x0D], [Id("schedule_start"), Id("data_file_id")] {
        1 data_file_id: u64, 2 schedule_start: u64, 3 path: String, 4 file_type: Option<String>,
        5 path_is_relative: Option<bool>,
    }
}

entity! {
    INLINED_DATA_TABLES: Proto InlinedDataTables = "ducklake_inlined_data_tables", &[0x0E], [Id("table_id"), Id("schema_version")] {
        1 table_id: u64, 2 schema_version: u64, 3 sql: String,
    }
}

entity! {
    COLUMN_MAPPING: Proto ColumnMapping = "ducklake_column_mapping", &[0x0F], [Id("table_id"), Id("mapping_id")] {
        1 mapping_id: u64, 2 table_id: u64, 3 file_column_name: Option<String>, 4 column_id: Option<u64>,
        5 mapping_type: Option<String>,
    }
}

entity! {
    NAME_MAPPING: Proto NameMapping = "ducklake_name_mapping", &[0x10], [Id("mapping_id"), Id("column_id"), Id("source_name_hash")] {
        1 mapping_id: u64, 2 column_id: u64, 3 name: String, 4 source_name_hash: Option<u64>,
        5 target_field_id: Option<u64>, 6 parent_column: Option<u64>, 7 is_partition: Option<bool>,
    }
}

entity! {
    TABLE_STATS: Proto TableStats = "ducklake_table_stats", &[0x11], [Id("table_id")] {
        1 table_id: u64, 2 record_count: u64, 3 internal_file_count: u64, 4 file_size_bytes: u64,
        5 next_row_id: Option<u64>,
    }
}

entity! {
    TABLE_COLUMN_STATS: Proto TableColumnStats = "ducklake_table_column_stats", &[0x12], [Id("table_id"), Id("column_id")] {
        1 table_id: u64, 2 column_id: u64, 3 contains_null: bool, 4 min_value: Option<String>,
        5 max_value: Option<String>, 6 contains_nan: Option<bool>, 7 extra_stats: Option<String>,
    }
}

entity! {
    FILE_COLUMN_STATS: Proto FileColumnStats = "ducklake_file_column_stats", &[0x13], [Id("table_id"), Id("column_id"), Id("data_file_id")] {
        1 table_id: u64, 2 column_id: u64, 3 data_file_id: u64, 4 contains_null: bool, 5 min_value: Option<String>,
        6 max_value: Option<String>, 7 contains_nan: bool, 8 column_size_bytes: Option<u64>,
        9 value_count: Option<u64>, 10 null_count: Option<u64>, 11 extra_stats: Option<String>,
    }
}

entity! {
    FILE_VARIANT_STATS: Proto FileVariantStats = "ducklake_file_variant_stats", &[0x14], [Id("table_id"), Id("column_id"), Hash("variant_key"), Id("data_file_id")] {
        1 table_id: u64, 2 column_id: u64, 3 variant_path_hash: Option<u64>, 4 data_file_id: u64,
        5 variant_key: String, 6 min_value: Option<String>, 7 max_value: Option<String>,
        8 shredded_type: Option<String>, 9 column_size_bytes: Option<u64>, 10 value_count: Option<u64>,
        11 null_count: Option<u64>, 12 contains_nan: Option<bool>, 13 extra_stats: Option<String>,
    }
}

entity! {
    PARTITION_INFO: Proto PartitionInfo = "ducklake_partition_info", &[0x15], [Id("table_id"), Id("partition_id"), Id("begin_snapshot")] {
        1 partition_id: u64, 2 table_id: u64, 3 begin_snapshot: u64, 4 end_snapshot: Option<u64>,
    }
}

entity! {
    PARTITION_COLUMN: Proto PartitionColumn = "ducklake_partition_column", &[0x16], [Id("partition_id"), Id("partition_key_index")] {
        1 partition_id: u64, 2 partition_key_index: u64, 3 column_id: u64, 4 transform: Option<String>,
        5 table_id: Option<u64>,
    }
}

entity! {
    FILE_PARTITION_VALUE: Proto FilePartitionValue = "ducklake_file_partition_value", &[0x17], [Id("table_id"), Id("partition_key_index"), Id("data_file_id")] {
        1 table_id: u64, 2 partition_key_index: u64, 3 data_file_id: u64, 4 partition_value: Option<String>,
    }
}

entity! {
    SORT_INFO: Proto SortInfo = "ducklake_sort_info", &[0x18], [Id("table_id"), Id("sort_id"), Id("begin_snapshot")] {
        1 sort_id: u64, 2 table_id: u64, 3 begin_snapshot: u64, 4 end_snapshot: Option<u64>,
    }
}

entity! {
    SORT_EXPRESSION: Proto SortExpression = "ducklake_sort_expression", &[0x19], [Id("sort_id"), Id("sort_key_index")] {
        1 sort_id: u64, 2 sort_key_index: u64, 3 column_id: u64, 4 sort_direction: Option<String>,
        5 null_order: Option<String>, 6 table_id: Option<u64>, 7 expression: Option<String>,
        8 dialect: Option<String>,
    }
}

entity! {
    TAG: Proto Tag = "ducklake_tag", &[0x1A], [Id("object_id"), Hash("tag_key"), Id("begin_snapshot")] {
        1 object_id: u64, 2 tag_key: String, 3 tag_value: String, 4 begin_snapshot: u64,
        5 end_snapshot: Option<u64>,
    }
}

entity! {
    COLUMN_TAG: Proto ColumnTag = "ducklake_column_tag", &[0x1B], [Id("table_id"), Id("column_id"), Hash("tag_key"), Id("begin_snapshot")] {
        1 table_id: u64, 2 column_id: u64, 3 tag_key: String, 4 tag_value: String, 5 begin_snapshot: u64,
        6 end_snapshot: Option<u64>,
    }
}

entity! {
    SCHEMA_VERSIONS: Proto SchemaVersions = "ducklake_schema_versions", &[0x1C], [Id("table_id"), Id("begin_snapshot")] {
        1 table_id: u64, 2 begin_snapshot: u64, 3 schema_version: u64,
    }
}

entity! {
    ENCRYPTED_SECRET: Proto EncryptedSecret = "ducklake_encrypted_secret", &[0x24], [Id("secret_id")], secrets ["encrypted_secret"] {
        1 secret_id: u64, 2 secret_name: String, 3 encrypted_secret: String,
    }
}

entity! {
    ENCRYPTION_KEY: Proto EncryptionKey = "ducklake_encryption_key", &[0x25], [Id("catalog_id"), Id("begin_snapshot")], secrets ["encryption_key"] {
        1 catalog_id: u64, 2 begin_snapshot: u64, 3 end_snapshot: Option<u64>, 4 encryption_type: String,
        5 key_id: Option<String>, 6 encryption_key: Option<String>,
    }
}

pub(super) static ALL: &[&Entity] = &[
    &METADATA,
    &SNAPSHOT,
    &SNAPSHOT_CHANGES,
    &SCHEMA,
    &TABLE,
    &COLUMN,
    &VIEW,
    &MACRO,
    &MACRO_IMPL,
    &MACRO_PARAMETERS,
    &DATA_FILE,
    &DELETE_FILE,
    &FILES_SCHEDULED_FOR_DELETION,
    &INLINED_DATA_TABLES,
    &COLUMN_MAPPING,
    &NAME_MAPPING,
    &TABLE_STATS,
    &TABLE_COLUMN_STATS,
    &FILE_COLUMN_STATS,
    &FILE_VARIANT_STATS,
    &PARTITION_INFO,
    &PARTITION_COLUMN,
    &FILE_PARTITION_VALUE,
    &SORT_INFO,
    &SORT_EXPRESSION,
    &TAG,
    &COLUMN_TAG,
    &SCHEMA_VERSIONS,
    &ENCRYPTED_SECRET,
    &ENCRYPTION_KEY,
];

impl SnapshotChanges {
    /// DuckLake's change list. Older rows have only the two fields that it is built from.
    pub fn change_list(&self) -> std::borrow::Cow<'_, str> {
        match (self.changes_made(), self.change_info()) {
            ("", "") => self.change_type.as_str().into(),
            ("", info) => format!("{}:{info}", self.change_type).into(),
            (changes, _) => changes.into(),
        }
    }
}

impl DataFile {
    /// What the file index should hold. RockLake 0.47.11 sends `partial_max` in a form that fails its client, which
    /// needs it only for time travel.
    pub fn index_entry(&self) -> Self {
        Self {
            partial_max: None,
            ..self.clone()
        }
    }
}
