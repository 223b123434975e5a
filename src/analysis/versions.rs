//! The rows that a diff compares, from either kind of catalog.

use std::cell::OnceCell;

use serde_json::{Map, Value, json};

use super::fields::field_of_column;
use super::{Owners, Record, each_record};
use crate::catalog::system::{INLINED_DELETE, INLINED_INSERT};
use crate::catalog::{Catalog, Decoded, Entity, Field, REDACTED, decoded_json, enveloped};
use crate::ducklake::inlined::DELETE_COLUMNS;
use crate::ducklake::{Cell, FormatTable, Kind, Metadata, Row, format, partial_max};
use crate::error::Result;
use crate::lake::Lifetime;

/// RockLake lacks or drops these, or spells them in its own way.
const UNSHARED: [&str; 6] = [
    "path_is_relative",
    "encryption_key",
    "scope",
    "format",
    "dialect",
    "column_aliases",
];

#[derive(Clone, Copy)]
pub enum Lake<'a> {
    RockLake(&'a Catalog),
    DuckLake(&'a Metadata),
}

/// One stored row. Its fields go by RockLake's names.
pub trait Version {
    fn field(&self, name: &str) -> Field<'_>;

    fn lifetime(&self) -> Lifetime {
        Lifetime::stored(
            self.id("begin_snapshot").unwrap_or(0),
            self.id("end_snapshot"),
        )
    }

    /// With the catalog's own names, and without secrets.
    fn json(&self) -> Value;

    fn id(&self, name: &str) -> Option<u64> {
        self.field(name).unsigned()
    }

    fn text(&self, name: &str) -> Option<&str> {
        match self.field(name) {
            Field::Text(text) => Some(text),
            _ => None,
        }
    }
}

impl Lake<'_> {
    pub(super) fn is(self, other: Self) -> bool {
        match (self, other) {
            (Self::RockLake(a), Self::RockLake(b)) => std::ptr::eq(a, b),
            (Self::DuckLake(a), Self::DuckLake(b)) => std::ptr::eq(a, b),
            _ => false,
        }
    }

    pub(super) fn owners(self, entity: &Entity) -> Result<Owners> {
        match self {
            Self::RockLake(catalog) => Owners::read(catalog, entity, None),
            Self::DuckLake(_) => Ok(Owners::default()),
        }
    }

    pub(super) fn each_version(
        self,
        entity: &'static Entity,
        mut visit: impl FnMut(&dyn Version) -> Result<()>,
    ) -> Result<()> {
        let metadata = match self {
            Self::RockLake(catalog) => {
                return each_record(catalog, entity.range(), |record| visit(&record));
            }
            Self::DuckLake(metadata) => metadata,
        };
        if entity.is(&INLINED_INSERT) {
            each_inlined_row(metadata, |json| visit(&InlinedVersion(json)))
        } else if entity.is(&INLINED_DELETE) {
            each_inlined_delete(metadata, |json| visit(&InlinedVersion(json)))
        } else if let Some(table) = format::table_named(entity.name) {
            let columns = table.columns.iter();
            let fields: Vec<_> = columns
                .map(|column| field_of_column(entity, column.name))
                .collect();
            metadata.each_stored(table, |row| {
                visit(&SqlVersion {
                    table,
                    fields: &fields,
                    row,
                    json: OnceCell::new(),
                })
            })
        } else {
            Ok(())
        }
    }

    /// The fields that [`Version::json`], or with `only_common` [`in_common`], is made of. `counts` picks among them by
    /// their names there. `None` if the JSON holds more than fields.
    pub(super) fn fields_of(
        self,
        entity: &'static Entity,
        only_common: bool,
        counts: impl Fn(&str) -> bool,
    ) -> Option<Vec<&'static str>> {
        if matches!(self, Self::RockLake(_)) && !only_common {
            let Decoded::Row(empty) = entity.decode(&enveloped(&[])).ok()? else {
                return None;
            };
            return Some(
                empty
                    .names()
                    .iter()
                    .copied()
                    .filter(|name| counts(name))
                    .collect(),
            );
        }
        let mut columns = format::table_named(entity.name)?.column_names();
        columns.retain(|name| counts(name) && !(only_common && UNSHARED.contains(name)));
        Some(
            columns
                .into_iter()
                .map(|name| field_of_column(entity, name))
                .collect(),
        )
    }
}

impl Version for Record<'_> {
    fn field(&self, name: &str) -> Field<'_> {
        Record::field(self, name)
    }

    fn lifetime(&self) -> Lifetime {
        Record::lifetime(self)
    }

    fn json(&self) -> Value {
        decoded_json(self.entity, self.key, &self.value, false)
    }
}

struct SqlVersion<'a> {
    table: &'a FormatTable,
    /// RockLake's name for each of the table's columns.
    fields: &'a [&'a str],
    row: Row<'a>,
    /// Most rows are passed over without it.
    json: OnceCell<Value>,
}

impl SqlVersion<'_> {
    fn whole(&self) -> &Value {
        self.json.get_or_init(|| {
            let columns = self.table.columns.iter().enumerate();
            let members = columns.map(|(position, column)| {
                let value = match json_of(self.row.cell(position), column.kind) {
                    Value::String(_) if column.name == "encryption_key" => REDACTED.into(),
                    value => value,
                };
                (column.name.to_owned(), value)
            });
            members.collect()
        })
    }
}

impl Version for SqlVersion<'_> {
    fn field(&self, name: &str) -> Field<'_> {
        let Some(position) = self.fields.iter().position(|field| *field == name) else {
            return Field::Null;
        };
        let (cell, column) = (self.row.cell(position), &self.table.columns[position]);
        let typed = match column.kind {
            Kind::Integer => cell.integer().map(|number| number.map(field_of_integer)),
            Kind::PartialMax => partial_max(cell).map(|id| id.map(Field::Unsigned)),
            Kind::Flag => cell.flag().map(|flag| flag.map(Field::Bool)),
            Kind::Text | Kind::DeleteFormat | Kind::Time | Kind::Uuid => {
                cell.text().map(|text| text.map(Field::Text))
            }
        };
        match typed {
            Ok(field) => field.unwrap_or(Field::Null),
            Err(_) => field_of_json(&self.whole()[column.name]),
        }
    }

    fn json(&self) -> Value {
        self.whole().clone()
    }
}

/// A row of one of a plain DuckLake's inlined tables.
struct InlinedVersion(Value);

impl Version for InlinedVersion {
    fn field(&self, name: &str) -> Field<'_> {
        field_of_json(&self.0[name])
    }

    fn json(&self) -> Value {
        self.0.clone()
    }
}

fn field_of_integer(number: i64) -> Field<'static> {
    u64::try_from(number).map_or(Field::Signed(number), Field::Unsigned)
}

fn field_of_json(json: &Value) -> Field<'_> {
    match json {
        Value::Number(number) => match number.as_u64() {
            Some(id) => Field::Unsigned(id),
            None => number.as_i64().map_or(Field::Null, Field::Signed),
        },
        Value::String(text) => Field::Text(text),
        Value::Bool(flag) => Field::Bool(*flag),
        _ => Field::Null,
    }
}

/// A value of the wrong type is shown as text.
fn json_of(cell: Cell, kind: Kind) -> Value {
    let typed = match kind {
        Kind::Integer => cell.integer().map(Value::from),
        Kind::PartialMax => partial_max(cell).map(Value::from),
        Kind::Flag => cell.flag().map(Value::from),
        Kind::Text | Kind::DeleteFormat | Kind::Time | Kind::Uuid => cell.text().map(Value::from),
    };
    typed.unwrap_or_else(|_| cell.shown().into())
}

fn each_inlined_row(metadata: &Metadata, mut visit: impl FnMut(Value) -> Result<()>) -> Result<()> {
    for inlined in metadata.inlined_data()? {
        metadata.each_row(&inlined.table.name, &inlined.columns(true), |row| {
            let [row_id, begin, end] = row.cells().map(|cell| json_of(cell, Kind::Integer));
            visit(json!({
                "table_id": inlined.table_id,
                "schema_version": inlined.schema_version,
                "row_id": row_id,
                "literals": inlined.values(row).collect::<Vec<_>>(),
                "begin_snapshot": begin,
                "end_snapshot": end,
            }))
        })?;
    }
    Ok(())
}

fn each_inlined_delete(
    metadata: &Metadata,
    mut visit: impl FnMut(Value) -> Result<()>,
) -> Result<()> {
    for (table_id, table) in metadata.inlined_deletes()? {
        metadata.each_row(&table.name, &DELETE_COLUMNS, |row| {
            let [file_id, row_id, begin] = row.cells().map(|cell| json_of(cell, Kind::Integer));
            visit(json!({
                "table_id": table_id,
                "data_file_id": file_id,
                "row_id": row_id,
                "begin_snapshot": begin,
            }))
        })?;
    }
    Ok(())
}

/// What both kinds of catalog store of a row, under DuckLake's names.
pub(super) fn in_common(entity: &Entity, json: &Value) -> Value {
    if entity.is(&INLINED_INSERT) {
        return inlined_values(json);
    }
    let columns = format::table_named(entity.name).map(FormatTable::column_names);
    let mut common = Map::new();
    for column in columns.unwrap_or_default() {
        let value = json.get(column);
        let value = value.or_else(|| json.get(field_of_column(entity, column)));
        if let Some(value) = value.filter(|value| !value.is_null() && !UNSHARED.contains(&column)) {
            common.insert(column.to_owned(), value.clone());
        }
    }
    common.into()
}

/// RockLake has the values in a payload of JSON, and text among them as `\x` and hex digits.
fn inlined_values(json: &Value) -> Value {
    let Some(payload) = json["payload"].as_str() else {
        return json["literals"].clone();
    };
    let as_text = |literal: String| {
        let bytes = literal
            .strip_prefix("\\x")
            .and_then(|digits| hex::decode(digits).ok());
        bytes.map_or(literal, |bytes| {
            crate::ducklake::text_or_blob(&bytes).into_owned()
        })
    };
    let literals: Vec<Option<String>> = serde_json::from_str(payload).unwrap_or_default();
    literals
        .into_iter()
        .map(|literal| literal.map(as_text))
        .collect()
}
