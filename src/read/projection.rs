//! The SQL that turns a column as it was stored into the column that the table has now.

use super::columns::TableColumn;
use super::sql;
use crate::files::StoredColumn;
use crate::lake::ColumnType;
use crate::text::clipped;

/// Why it cannot be done, as a clause whose subject is the file or the row.
pub type Misfit = String;

/// One value for each column, from stored columns that go by the names `c0`, `c1` and so on.
pub fn values(columns: &[TableColumn], stored: &[StoredColumn]) -> Result<Vec<String>, Misfit> {
    members(columns, stored, |position| format!("c{position}"), 0)
}

fn members(
    columns: &[TableColumn],
    stored: &[StoredColumn],
    extract: impl Fn(usize) -> String,
    depth: usize,
) -> Result<Vec<String>, Misfit> {
    let member = |column: &TableColumn| {
        let mut found = (0..stored.len()).filter(|&at| stored[at].id == Some(column.id));
        match (found.next(), found.next()) {
            (Some(at), None) => value(column, &stored[at], &extract(at), depth),
            (Some(_), Some(_)) => Err(format!("has column {} twice", clipped(&column.name))),
            (None, _) => {
                let default = sql::text_or_null(column.initial_default.as_deref());
                Ok(sql::cast(&default, &column.sql_type))
            }
        }
    };
    columns.iter().map(member).collect()
}

fn value(
    column: &TableColumn,
    stored: &StoredColumn,
    source: &str,
    depth: usize,
) -> Result<String, Misfit> {
    if !column.kind.can_hold(stored.kind) {
        return Err(format!(
            "has values of another type for column {}",
            clipped(&column.name)
        ));
    }
    let item = format!("item{depth}");
    let child = |at: usize, source: &str| {
        value(
            &column.children[at],
            &stored.children[at],
            source,
            depth + 1,
        )
    };
    let rebuilt = match (column.kind, stored.kind) {
        (ColumnType::Struct, ColumnType::Struct) => {
            let extract = |at: usize| format!("struct_extract_at({source}, {})", at + 1);
            let values = members(&column.children, &stored.children, extract, depth + 1)?;
            let named = column.children.iter().zip(values);
            let named = named.map(|(own, value)| format!("{} := {value}", sql::name(&own.name)));
            format!(
                "CASE WHEN {source} IS NOT NULL THEN struct_pack({}) END",
                sql::listed(named)
            )
        }
        (ColumnType::List, ColumnType::List) => {
            format!(
                "list_transform({source}, lambda {item}: {})",
                child(0, &item)?
            )
        }
        (ColumnType::Map, ColumnType::Map) => format!(
            "map_from_entries(list_transform(map_entries({source}), lambda {item}: struct_pack(k := {}, v := {})))",
            child(0, &format!("struct_extract_at({item}, 1)"))?,
            child(1, &format!("struct_extract_at({item}, 2)"))?
        ),
        _ => source.to_owned(),
    };
    // A plain column lets filters on its members reach the Parquet reader.
    let is_plain = has_same_members(column, stored);
    Ok(sql::cast(
        if is_plain { source } else { &rebuilt },
        &column.sql_type,
    ))
}

fn has_same_members(column: &TableColumn, stored: &StoredColumn) -> bool {
    let is_same = |(own, other): (&TableColumn, &StoredColumn)| {
        let is_same_member = other.id == Some(own.id) && other.name == own.name;
        (column.kind != ColumnType::Struct || is_same_member) && has_same_members(own, other)
    };
    column.children.len() == stored.children.len()
        && column.children.iter().zip(&stored.children).all(is_same)
}
