//! From RockLake's rows to DuckLake's and back, field by field.

use chrono::DateTime;
use prost::encoding::{WireType, encode_key, encode_varint};
use uuid::Uuid;

use super::sql_row::{SqlRow, Value};
use crate::analysis::field_of_column;
use crate::catalog::{Entity, Field, Fields, Stored};
use crate::ducklake::{FormatTable, Kind, format};
use crate::error::{Error, Result};
use crate::lake::parse_time;

/// One of DuckLake's tables, with the field in which RockLake keeps each column.
pub struct Pairing {
    table: &'static FormatTable,
    fields: Vec<&'static str>,
}

impl Pairing {
    pub fn of(entity: &Entity) -> Result<Self> {
        let table = format::table_named(entity.name)
            .ok_or_else(|| Error::internal(format!("{} is not DuckLake's", entity.name)))?;
        let columns = table.columns.iter();
        let fields = columns.map(|column| field_of_column(entity, column.name));
        Ok(Self {
            table,
            fields: fields.collect(),
        })
    }

    /// A value that its column's type cannot hold is NULL.
    pub fn sql_row<'a>(&self, stored: &'a impl Fields) -> SqlRow<'a> {
        let columns = self.table.columns.iter().zip(&self.fields);
        let values = columns.map(|(column, field)| value_of(stored.field(field), column.kind));
        SqlRow {
            table: self.table,
            values: values.map(|value| value.unwrap_or(Value::Null)).collect(),
        }
    }
}

pub fn sql_row<R: Stored>(stored: &R) -> Result<SqlRow<'_>> {
    Ok(Pairing::of(R::ENTITY)?.sql_row(stored))
}

fn value_of(field: Field<'_>, kind: Kind) -> Option<Value<'_>> {
    Some(match (field, kind) {
        (Field::Unsigned(seconds), Kind::Time) => {
            Value::time(DateTime::from_timestamp_secs(seconds.try_into().ok()?)?)
        }
        (Field::Text(text), Kind::Time) => Value::time(parse_time(text)?),
        (Field::Text(text), Kind::Uuid) => Value::text(Uuid::try_parse(text).ok()?.to_string()),
        (Field::Text(text), Kind::PartialMax) => Value::Integer(text.parse().ok()?),
        (Field::Text(text), _) => Value::text(text),
        (Field::Unsigned(number), _) => Value::Integer(number.try_into().ok()?),
        (Field::Signed(number), _) => Value::Integer(number),
        (Field::Bool(flag), _) => Value::Flag(flag),
        (Field::Null | Field::Bytes(_) | Field::Nested(_), _) => return None,
    })
}

/// The row as RockLake stores it. A column that it has no field for is left out.
pub fn stored<R: Stored>(row: &SqlRow) -> Result<R> {
    let empty = R::default();
    let mut encoded = Vec::with_capacity(128);
    for (column, value) in row.table.columns.iter().zip(&row.values) {
        let field = field_of_column(R::ENTITY, column.name);
        let Some(position) = empty.names().iter().position(|name| *name == field) else {
            continue;
        };
        let tag = empty.numbers()[position];
        match value {
            Value::Null | Value::Blob(_) => {}
            Value::Integer(snapshot) if column.kind == Kind::PartialMax => {
                put_text(tag, &snapshot.to_string(), &mut encoded);
            }
            Value::Text(time) if field == "schedule_start" => {
                let seconds = parse_time(time).map_or(0, |time| time.timestamp().max(0));
                put_number(tag, seconds, &mut encoded);
            }
            Value::Integer(number) => put_number(tag, *number, &mut encoded),
            Value::Flag(flag) => put_number(tag, i64::from(*flag), &mut encoded),
            Value::Text(text) => put_text(tag, text, &mut encoded),
        }
    }
    R::decode(&*encoded).map_err(|cause| Error::internal(cause))
}

fn put_number(tag: u32, number: i64, encoded: &mut Vec<u8>) {
    encode_key(tag, WireType::Varint, encoded);
    encode_varint(number as u64, encoded);
}

fn put_text(tag: u32, text: &str, encoded: &mut Vec<u8>) {
    encode_key(tag, WireType::LengthDelimited, encoded);
    encode_varint(text.len() as u64, encoded);
    encoded.extend_from_slice(text.as_bytes());
}
