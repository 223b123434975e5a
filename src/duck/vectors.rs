//! DuckDB's types for our columns, and the copy from an Arrow array into a DuckDB vector.
//!
//! The `duckdb` crate's own copy needs wrapper types that hide the client context and MAP arguments.

use std::ffi::CString;

use arrow::array::{Array, AsArray};
use arrow::datatypes::{Float64Type, Int64Type, TimestampMicrosecondType};
use duckdb::ffi;

use super::{Kind, Type};

pub(super) struct LogicalType(pub ffi::duckdb_logical_type);

impl Drop for LogicalType {
    fn drop(&mut self) {
        // SAFETY: the type is ours, and is not used again.
        unsafe { ffi::duckdb_destroy_logical_type(&mut self.0) }
    }
}

/// C strings end at a NUL, so one inside the text is spelled out.
pub(super) fn c_text(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

impl LogicalType {
    fn simple(id: ffi::duckdb_type) -> Self {
        // SAFETY: the call takes no pointer, and the new type is ours.
        Self(unsafe { ffi::duckdb_create_logical_type(id) })
    }

    pub fn of_column(kind: Type) -> Self {
        match kind {
            Type::Bool => Self::simple(ffi::DUCKDB_TYPE_DUCKDB_TYPE_BOOLEAN),
            Type::Int => Self::simple(ffi::DUCKDB_TYPE_DUCKDB_TYPE_BIGINT),
            Type::Double => Self::simple(ffi::DUCKDB_TYPE_DUCKDB_TYPE_DOUBLE),
            Type::Text => Self::simple(ffi::DUCKDB_TYPE_DUCKDB_TYPE_VARCHAR),
            Type::Blob => Self::simple(ffi::DUCKDB_TYPE_DUCKDB_TYPE_BLOB),
            Type::Time => Self::simple(ffi::DUCKDB_TYPE_DUCKDB_TYPE_TIMESTAMP_TZ),
            Type::Uuid => Self::simple(ffi::DUCKDB_TYPE_DUCKDB_TYPE_UUID),
            Type::Json => {
                let text = Self::of_column(Type::Text);
                // SAFETY: the type is live, and DuckDB copies the alias.
                unsafe { ffi::duckdb_logical_type_set_alias(text.0, c"JSON".as_ptr()) };
                text
            }
            Type::List(item) => {
                let item = Self::of_column(*item);
                // SAFETY: the item type is live, and DuckDB copies it.
                Self(unsafe { ffi::duckdb_create_list_type(item.0) })
            }
            Type::Struct(columns) => {
                let members: Vec<_> = columns
                    .iter()
                    .map(|(name, kind)| (c_text(name), Self::of_column(*kind)))
                    .collect();
                let (mut names, mut types): (Vec<_>, Vec<_>) = members
                    .iter()
                    .map(|(name, kind)| (name.as_ptr(), kind.0))
                    .unzip();
                // SAFETY: both arrays point into `members`, which outlives the call. DuckDB copies them.
                Self(unsafe {
                    ffi::duckdb_create_struct_type(
                        types.as_mut_ptr(),
                        names.as_mut_ptr(),
                        members.len() as u64,
                    )
                })
            }
        }
    }

    pub fn of_parameter(kind: Kind) -> Self {
        match kind {
            Kind::Bool => Self::of_column(Type::Bool),
            Kind::Int => Self::of_column(Type::Int),
            Kind::Double => Self::of_column(Type::Double),
            Kind::Text => Self::of_column(Type::Text),
            Kind::Time => Self::of_column(Type::Time),
            // One value serves as a list of one, which DuckDB's cast refuses.
            Kind::TextList | Kind::IntList => Self::simple(ffi::DUCKDB_TYPE_DUCKDB_TYPE_ANY),
            // Checked by us: DuckDB's cast refuses non-ASCII text as a BLOB, and quotes credentials when it fails.
            Kind::Bytes | Kind::TextMap => Self::simple(ffi::DUCKDB_TYPE_DUCKDB_TYPE_ANY),
        }
    }
}

/// # Safety
/// `vector` must have the type [`LogicalType::of_column`] gives for `kind`, and room for the array.
pub(super) unsafe fn write(vector: ffi::duckdb_vector, kind: Type, array: &dyn Array) {
    // SAFETY: each arm writes the layout that DuckDB has for `kind`, one value for each row of the array. A list's
    // child is given room first, and a struct's children have that of their parent.
    unsafe {
        match kind {
            Type::Bool => fill(vector, array.as_boolean().values().iter()),
            Type::Int => fill(
                vector,
                array.as_primitive::<Int64Type>().values().iter().copied(),
            ),
            Type::Double => fill(
                vector,
                array.as_primitive::<Float64Type>().values().iter().copied(),
            ),
            Type::Time => fill(
                vector,
                array
                    .as_primitive::<TimestampMicrosecondType>()
                    .values()
                    .iter()
                    .copied(),
            ),
            Type::Uuid => fill(
                vector,
                array
                    .as_fixed_size_binary()
                    .value_data()
                    .as_chunks()
                    .0
                    .iter()
                    .map(uuid),
            ),
            Type::Text | Type::Json => fill_strings(
                vector,
                array
                    .as_string::<i64>()
                    .iter()
                    .map(|text| text.map(str::as_bytes)),
            ),
            Type::Blob => fill_strings(vector, array.as_binary::<i64>().iter()),
            Type::List(item) => {
                let list = array.as_list::<i64>();
                let entry = |ends: &[i64]| ffi::duckdb_list_entry {
                    offset: ends[0] as u64,
                    length: (ends[1] - ends[0]) as u64,
                };
                fill(vector, list.offsets().windows(2).map(entry));
                let items = list.values().len() as u64;
                assert_eq!(
                    ffi::duckdb_list_vector_reserve(vector, items),
                    ffi::DuckDBSuccess,
                    "no memory for a list"
                );
                ffi::duckdb_list_vector_set_size(vector, items);
                write(
                    ffi::duckdb_list_vector_get_child(vector),
                    *item,
                    list.values(),
                );
            }
            Type::Struct(columns) => {
                for (position, ((_, kind), child)) in
                    columns.iter().zip(array.as_struct().columns()).enumerate()
                {
                    write(
                        ffi::duckdb_struct_vector_get_child(vector, position as u64),
                        *kind,
                        child,
                    );
                }
            }
        }
        if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
            ffi::duckdb_vector_ensure_validity_writable(vector);
            let validity = ffi::duckdb_vector_get_validity(vector);
            for row in (0..array.len()).filter(|&row| nulls.is_null(row)) {
                ffi::duckdb_validity_set_row_invalid(validity, row as u64);
            }
        }
    }
}

/// # Safety
/// `vector` must hold values of the layout `T`, and have room for these.
unsafe fn fill<T>(vector: ffi::duckdb_vector, values: impl Iterator<Item = T>) {
    // SAFETY: by the contract above.
    unsafe {
        let data = ffi::duckdb_vector_get_data(vector).cast::<T>();
        for (row, value) in values.enumerate() {
            data.add(row).write(value);
        }
    }
}

/// # Safety
/// `vector` must hold text or BLOBs, and have room for these.
unsafe fn fill_strings<'a>(
    vector: ffi::duckdb_vector,
    values: impl Iterator<Item = Option<&'a [u8]>>,
) {
    for (row, value) in values.enumerate() {
        let value = value.unwrap_or_default();
        // SAFETY: the vector has this row, and DuckDB copies the bytes.
        unsafe {
            ffi::duckdb_vector_assign_string_element_len(
                vector,
                row as u64,
                value.as_ptr().cast(),
                value.len() as u64,
            )
        };
    }
}

/// DuckDB flips the top bit, so that UUIDs sort as their text does.
fn uuid(bytes: &[u8; 16]) -> ffi::duckdb_hugeint {
    let number = u128::from_be_bytes(*bytes) ^ (1 << 127);
    ffi::duckdb_hugeint {
        lower: number as u64,
        upper: (number >> 64) as i64,
    }
}
