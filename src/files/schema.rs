//! A Parquet file's fields, in DuckLake's terms.

use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type as Physical};
use parquet::schema::types::{ColumnDescriptor, Type};

use crate::lake::{ColumnId, ColumnType};

/// Ids from here on are those of the row id, the snapshot id and the fields of a delete file.
pub(super) const FIRST_RESERVED_ID: u64 = i32::MAX as u64 - 200;
pub const ROW_ID_FIELD: u64 = 2_147_483_540;
/// In a back-dated file, the snapshot that wrote each row.
pub const SNAPSHOT_FIELD: u64 = 2_147_483_539;

/// A field that has a column id, leaf or not.
pub struct Field<'a> {
    pub id: ColumnId,
    pub name: &'a str,
    /// The nearest field above it that has an id.
    pub parent: Option<ColumnId>,
    pub is_leaf: bool,
}

pub(super) fn id_of(field: &Type) -> Option<u64> {
    let info = field.get_basic_info();
    info.has_id().then(|| info.id().try_into().ok()).flatten()
}

pub(super) fn fields_below<'a>(
    group: &'a Type,
    parent: Option<ColumnId>,
    found: &mut Vec<Field<'a>>,
) {
    for field in group.get_fields() {
        let id = id_of(field)
            .filter(|&id| id < FIRST_RESERVED_ID)
            .map(ColumnId);
        if let Some(id) = id {
            found.push(Field {
                id,
                name: field.name(),
                parent,
                is_leaf: field.is_primitive(),
            });
        }
        if field.is_group() {
            fields_below(field, id.or(parent), found);
        }
    }
}

pub(super) fn type_of(leaf: &ColumnDescriptor) -> ColumnType {
    let digits = |unit: &TimeUnit| match unit {
        TimeUnit::MILLIS => 3,
        TimeUnit::MICROS => 6,
        TimeUnit::NANOS => 9,
    };
    match leaf.logical_type_ref() {
        Some(LogicalType::Timestamp { unit, .. }) => ColumnType::Timestamp {
            digits: digits(unit),
        },
        Some(LogicalType::Time { unit, .. }) => ColumnType::Time {
            digits: digits(unit),
        },
        Some(LogicalType::Uuid) => ColumnType::Uuid,
        Some(LogicalType::Float16) => ColumnType::Float { bits: 16 },
        Some(
            LogicalType::Unknown
            | LogicalType::Geometry { .. }
            | LogicalType::Geography { .. }
            | LogicalType::_Unknown { .. },
        ) => ColumnType::Opaque,
        _ => annotated_type(leaf).unwrap_or(bare_type(leaf.physical_type())),
    }
}

fn annotated_type(leaf: &ColumnDescriptor) -> Option<ColumnType> {
    Some(match leaf.converted_type() {
        ConvertedType::UTF8 | ConvertedType::ENUM | ConvertedType::JSON => ColumnType::Text,
        ConvertedType::DECIMAL => ColumnType::Decimal {
            width: leaf.type_precision().try_into().unwrap_or(u8::MAX),
            scale: leaf.type_scale().try_into().unwrap_or(u8::MAX),
        },
        ConvertedType::DATE => ColumnType::Date,
        ConvertedType::TIME_MILLIS => ColumnType::Time { digits: 3 },
        ConvertedType::TIME_MICROS => ColumnType::Time { digits: 6 },
        ConvertedType::TIMESTAMP_MILLIS => ColumnType::Timestamp { digits: 3 },
        ConvertedType::TIMESTAMP_MICROS => ColumnType::Timestamp { digits: 6 },
        ConvertedType::INT_8 => ColumnType::Signed { bits: 8 },
        ConvertedType::INT_16 => ColumnType::Signed { bits: 16 },
        ConvertedType::UINT_8 => ColumnType::Unsigned { bits: 8 },
        ConvertedType::UINT_16 => ColumnType::Unsigned { bits: 16 },
        ConvertedType::UINT_32 => ColumnType::Unsigned { bits: 32 },
        ConvertedType::UINT_64 => ColumnType::Unsigned { bits: 64 },
        ConvertedType::INTERVAL => ColumnType::Interval,
        _ => return None,
    })
}

fn bare_type(physical: Physical) -> ColumnType {
    match physical {
        Physical::BOOLEAN => ColumnType::Boolean,
        Physical::INT32 => ColumnType::Signed { bits: 32 },
        Physical::INT64 => ColumnType::Signed { bits: 64 },
        Physical::INT96 => ColumnType::Timestamp { digits: 9 },
        Physical::FLOAT => ColumnType::Float { bits: 32 },
        Physical::DOUBLE => ColumnType::Float { bits: 64 },
        Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY => ColumnType::Blob,
    }
}
