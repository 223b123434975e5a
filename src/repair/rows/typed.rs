//! The columns that fixes read and write. A row's other columns stay with the backend, and go with a copy of it.

use crate::catalog::entities;
use crate::ducklake::{Datum, partial_max};
use crate::lake::{self, Lifetime, SnapshotId, StoredPath};

/// The rows of all of a table's inlined tables, without their values.
pub const INLINED_ROWS: &str = "inlined_insert";
pub const INLINED_DELETES: &str = "inlined_delete";

/// Names one row of a draft, even among equal ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Handle(pub usize);

pub trait Typed: Clone {
    const TABLE: &'static str;
    const COLUMNS: &'static [&'static str];

    /// `None` if a value is not of its column's type.
    fn of(handle: Handle, values: &[Datum]) -> Option<Self>;

    fn values(&self) -> Vec<Datum>;

    /// The stored row that it is, or was made from.
    fn handle(&self) -> Option<Handle>;

    fn with_handle(self, handle: Handle) -> Self;
}

pub trait Dated: Typed {
    fn lifetime(&self) -> Lifetime;

    fn set_lifetime(&mut self, lifetime: Lifetime);

    fn is_open(&self) -> bool {
        self.lifetime().is_open()
    }

    fn is_visible_at(&self, snapshot: SnapshotId) -> bool {
        self.lifetime().contains(snapshot)
    }
}

trait Value: Sized {
    fn of(datum: &Datum) -> Option<Self>;

    fn datum(&self) -> Datum;
}

impl Value for u64 {
    fn of(datum: &Datum) -> Option<Self> {
        datum.id()
    }

    fn datum(&self) -> Datum {
        Datum::Integer(i64::try_from(*self).unwrap_or(i64::MAX))
    }
}

impl Value for i64 {
    fn of(datum: &Datum) -> Option<Self> {
        datum.cell().integer().ok()?
    }

    fn datum(&self) -> Datum {
        Datum::Integer(*self)
    }
}

impl Value for bool {
    fn of(datum: &Datum) -> Option<Self> {
        datum.cell().flag().ok()?
    }

    fn datum(&self) -> Datum {
        Datum::Flag(*self)
    }
}

impl Value for String {
    fn of(datum: &Datum) -> Option<Self> {
        datum.cell().shown().map(String::from)
    }

    fn datum(&self) -> Datum {
        Datum::Text(self.clone())
    }
}

impl<T: Value> Value for Option<T> {
    fn of(datum: &Datum) -> Option<Self> {
        match datum {
            Datum::Null => Some(None),
            _ => T::of(datum).map(Some),
        }
    }

    fn datum(&self) -> Datum {
        self.as_ref().map_or(Datum::Null, T::datum)
    }
}

/// The newest snapshot whose rows a back-dated file holds.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct PartialMax(pub Option<u64>);

impl Value for PartialMax {
    fn of(datum: &Datum) -> Option<Self> {
        partial_max(datum.cell()).ok().map(Self)
    }

    fn datum(&self) -> Datum {
        self.0.datum()
    }
}

macro_rules! typed {
    ($($row:ident = $table:tt { $($column:ident: $kind:ty),* $(,)? })*) => {$(
        #[derive(Clone, Default)]
        pub struct $row {
            pub handle: Option<Handle>,
            $(pub $column: $kind),*
        }

        impl Typed for $row {
            const TABLE: &'static str = $table;
            const COLUMNS: &'static [&'static str] = &[$(stringify!($column)),*];

            fn of(handle: Handle, values: &[Datum]) -> Option<Self> {
                let mut values = values.iter();
                Some(Self { handle: Some(handle), $($column: Value::of(values.next()?)?),* })
            }

            fn values(&self) -> Vec<Datum> {
                vec![$(self.$column.datum()),*]
            }

            fn handle(&self) -> Option<Handle> {
                self.handle
            }

            fn with_handle(self, handle: Handle) -> Self {
                Self { handle: Some(handle), ..self }
            }
        }
    )*};
}

/// The same, with a `begin_snapshot` and an `end_snapshot`.
macro_rules! dated {
    ($($row:ident = $table:tt { $($fields:tt)* })*) => {$(
        typed! { $row = $table { begin_snapshot: u64, end_snapshot: Option<u64>, $($fields)* } }

        impl Dated for $row {
            fn lifetime(&self) -> Lifetime {
                Lifetime::stored(self.begin_snapshot, self.end_snapshot)
            }

            fn set_lifetime(&mut self, lifetime: Lifetime) {
                self.begin_snapshot = lifetime.begin.0;
                self.end_snapshot = lifetime.ended_at().map(|end| end.0);
            }
        }
    )*};
}

dated! {
    Schema = "ducklake_schema" {
        schema_id: u64, schema_uuid: Option<String>, schema_name: String, path: Option<String>,
        path_is_relative: Option<bool>,
    }
    Table = "ducklake_table" {
        table_id: u64, table_uuid: Option<String>, schema_id: u64, table_name: String, path: Option<String>,
        path_is_relative: Option<bool>,
    }
    Column = "ducklake_column" {
        table_id: u64, column_id: u64, column_order: Option<u64>, column_name: String, column_type: String,
        initial_default: Option<String>, default_value: Option<String>, nulls_allowed: bool,
        parent_column: Option<u64>, default_value_type: Option<String>, default_value_dialect: Option<String>,
    }
    View = "ducklake_view" { view_id: u64, view_uuid: Option<String>, schema_id: u64, view_name: String }
    Macro = "ducklake_macro" { macro_id: u64, schema_id: u64, macro_name: String }
    DataFile = "ducklake_data_file" {
        data_file_id: u64, table_id: u64, path: String, path_is_relative: Option<bool>, file_format: Option<String>,
        record_count: u64, file_size_bytes: u64, footer_size: Option<i64>, row_id_start: Option<u64>,
        partition_id: Option<u64>, encryption_key: Option<String>, mapping_id: Option<u64>, partial_max: PartialMax,
    }
    DeleteFile = "ducklake_delete_file" {
        delete_file_id: u64, table_id: Option<u64>, data_file_id: u64, path: String, path_is_relative: Option<bool>,
        format: Option<String>, delete_count: u64, file_size_bytes: u64, footer_size: Option<i64>,
        encryption_key: Option<String>, partial_max: PartialMax,
    }
    Partitioning = "ducklake_partition_info" { partition_id: u64, table_id: u64 }
    SortOrder = "ducklake_sort_info" { sort_id: u64, table_id: u64 }
    Tag = "ducklake_tag" { object_id: u64, key: String }
    ColumnTag = "ducklake_column_tag" { table_id: u64, column_id: u64, key: String }
    InlinedRow = INLINED_ROWS { table_id: u64, schema_version: u64, row_id: u64 }
}

typed! {
    Snapshot = "ducklake_snapshot" {
        snapshot_id: u64, snapshot_time: Option<String>, schema_version: u64, next_catalog_id: Option<u64>,
        next_file_id: Option<u64>,
    }
    Changes = "ducklake_snapshot_changes" {
        snapshot_id: u64, changes_made: Option<String>, author: Option<String>, commit_message: Option<String>,
        commit_extra_info: Option<String>,
    }
    SchemaVersion = "ducklake_schema_versions" { table_id: Option<u64>, begin_snapshot: u64, schema_version: u64 }
    ScheduledFile = "ducklake_files_scheduled_for_deletion" {
        data_file_id: u64, path: String, path_is_relative: Option<bool>, schedule_start: Option<String>,
    }
    InlinedTable = "ducklake_inlined_data_tables" { table_id: u64, table_name: String, schema_version: u64 }
    InlinedDelete = INLINED_DELETES { table_id: u64, data_file_id: u64, row_id: u64, begin_snapshot: u64 }
    Mapping = "ducklake_column_mapping" { mapping_id: u64, table_id: u64 }
    NameMapping = "ducklake_name_mapping" {
        mapping_id: u64, column_id: u64, source_name: Option<String>, target_field_id: Option<u64>,
        parent_column: Option<u64>, is_partition: Option<bool>,
    }
    TableStats = "ducklake_table_stats" {
        table_id: u64, record_count: Option<u64>, next_row_id: Option<u64>, file_size_bytes: Option<u64>,
    }
    ColumnStats = "ducklake_table_column_stats" {
        table_id: u64, column_id: u64, contains_null: Option<bool>, contains_nan: Option<bool>,
        min_value: Option<String>, max_value: Option<String>,
    }
    FileStats = "ducklake_file_column_stats" {
        data_file_id: u64, table_id: u64, column_id: u64, column_size_bytes: Option<i64>, value_count: Option<i64>,
        null_count: Option<i64>, min_value: Option<String>, max_value: Option<String>, contains_nan: Option<bool>,
    }
    VariantStats = "ducklake_file_variant_stats" { data_file_id: u64, table_id: u64, column_id: u64 }
    PartitionKey = "ducklake_partition_column" {
        partition_id: u64, table_id: Option<u64>, partition_key_index: u64, column_id: u64, transform: Option<String>,
    }
    PartitionValue = "ducklake_file_partition_value" {
        data_file_id: u64, table_id: u64, partition_key_index: u64, partition_value: Option<String>,
    }
    SortKey = "ducklake_sort_expression" { sort_id: u64, table_id: Option<u64> }
}

/// What data files and delete files have in common.
pub trait File: Dated {
    /// The id, which one counter gives to both kinds.
    fn id(&self) -> u64;
    fn stored_path(&self) -> StoredPath;
    fn set_path(&mut self, path: StoredPath);
    fn size(&self) -> u64;
    fn key(&self) -> Option<lake::FileKey>;
}

macro_rules! file {
    ($($row:ident: $id:ident),*) => {$(
        impl File for $row {
            fn id(&self) -> u64 {
                self.$id
            }

            fn stored_path(&self) -> StoredPath {
                StoredPath { text: self.path.clone(), is_relative: self.path_is_relative }
            }

            fn set_path(&mut self, path: StoredPath) {
                self.path = path.text;
                self.path_is_relative = path.is_relative;
            }

            fn size(&self) -> u64 {
                self.file_size_bytes
            }

            fn key(&self) -> Option<lake::FileKey> {
                lake::FileKey::of(self.encryption_key.as_deref())
            }
        }
    )*};
}

file!(DataFile: data_file_id, DeleteFile: delete_file_id);

impl DeleteFile {
    pub fn is_vector(&self) -> bool {
        let format = self.format.as_deref();
        format.is_some_and(|format| format.eq_ignore_ascii_case("puffin"))
    }
}

impl FileStats {
    /// NULLs included. In a list it counts entries instead.
    pub fn rows(&self) -> Option<u64> {
        self.value_count?
            .checked_add(self.null_count?)?
            .try_into()
            .ok()
    }
}

impl From<&Column> for entities::Column {
    fn from(row: &Column) -> Self {
        Self {
            column_id: row.column_id,
            table_id: row.table_id,
            column_name: row.column_name.clone(),
            data_type: row.column_type.clone(),
            column_index: row.column_order.unwrap_or(row.column_id),
            begin_snapshot: row.begin_snapshot,
            end_snapshot: row.end_snapshot,
            initial_default: row.initial_default.clone(),
            parent_column: row.parent_column,
            ..Self::default()
        }
    }
}
