//! Says which of the table's columns each column of a data file is: by field id, by name mapping, or by position.

use percent_encoding::percent_decode_str;

use super::TableAt;
use super::columns::{self, TableColumn};
use super::projection::Misfit;
use crate::files::StoredColumn;
use crate::lake::{ColumnId, ColumnType, DataFile, NameMapping};
use crate::text::clipped;

/// Gives each of the file's columns the id of the column that it is read into.
pub fn identify(
    table: &TableAt,
    file: &DataFile,
    stored: &mut [StoredColumn],
) -> Result<(), Misfit> {
    if let Some(id) = file.mapping_id {
        let mapping = mapping_of(table, file);
        if mapping.is_empty() {
            return Err(format!("needs the name mapping {id}, which is missing"));
        }
        by_mapping(&mapping, None, stored);
        return Ok(());
    }
    if stored.iter().all(|own| own.id.is_some()) {
        let is_known = |own: &StoredColumn| table.columns.iter().any(|row| Some(row.id) == own.id);
        if !stored.iter().any(is_known) {
            return Err("has none of the table's field ids".into());
        }
        if !stored.iter().all(members_have_ids) {
            return Err("has a struct whose members have no field ids".into());
        }
        return Ok(());
    }
    let written_for = columns::at(table, file.lifetime.begin).unwrap_or_default();
    if !by_position(&written_for, stored, true) {
        return Err("has no field ids, no name mapping and other names than the table".into());
    }
    Ok(())
}

fn mapping_of<'a>(table: &'a TableAt, file: &DataFile) -> Vec<&'a NameMapping> {
    let rows = table.name_mappings.iter();
    let mut rows: Vec<_> = rows
        .filter(|row| Some(row.mapping_id) == file.mapping_id)
        .collect();
    rows.sort_by_key(|row| row.ordinal);
    rows
}

fn members_have_ids(column: &StoredColumn) -> bool {
    let needs_ids = column.kind == ColumnType::Struct && !is_variant(column);
    let has_id = |child: &StoredColumn| child.id.is_some();
    is_variant(column)
        || (!needs_ids || column.children.iter().all(has_id))
            && column.children.iter().all(members_have_ids)
}

/// Parquet keeps a variant as a group of its own parts.
fn is_variant(column: &StoredColumn) -> bool {
    let first = column.children.first();
    first.is_some_and(|part| part.id.is_none() && part.name == "metadata")
}

fn by_mapping(mapping: &[&NameMapping], parent: Option<u64>, stored: &mut [StoredColumn]) {
    let fields = || {
        let below = mapping.iter().filter(move |row| row.parent == parent);
        below.filter(|row| row.is_partition != Some(true))
    };
    for column in stored {
        let field = fields()
            .find(|row| row.name == column.name)
            .or_else(|| fields().find(|row| row.name.eq_ignore_ascii_case(&column.name)));
        column.id = field.and_then(|row| row.target);
        if let Some(field) = field {
            below_mapped(mapping, field, column);
        }
    }
}

fn below_mapped(mapping: &[&NameMapping], field: &NameMapping, column: &mut StoredColumn) {
    // A parent comes before its children, which also rules out a circle.
    let later = &mapping[mapping.partition_point(|row| row.ordinal <= field.ordinal)..];
    if column.kind == ColumnType::Struct {
        return by_mapping(later, Some(field.ordinal), &mut column.children);
    }
    // Writers name the parts of a list or a map as they like.
    let mut parts = later.iter().filter(|row| row.parent == Some(field.ordinal));
    for child in &mut column.children {
        below_mapped(later, parts.next().unwrap_or(&field), child);
    }
}

/// DuckLake reads such a file by position. The names must agree too, so that nothing is guessed.
fn by_position(columns: &[TableColumn], stored: &mut [StoredColumn], has_names: bool) -> bool {
    stored.len() <= columns.len()
        && stored.iter_mut().zip(columns).all(|(own, column)| {
            own.id = Some(column.id);
            let is_struct = column.kind == ColumnType::Struct;
            (!has_names || own.name.eq_ignore_ascii_case(&column.name))
                && by_position(&column.children, &mut own.children, is_struct)
        })
}

/// The columns whose values an added file has in its path, as `name=value/`, each with that name.
pub fn columns_in_path<'a>(table: &'a TableAt, file: &DataFile) -> Vec<(ColumnId, &'a str)> {
    let rows = mapping_of(table, file).into_iter();
    rows.filter(|row| row.is_partition == Some(true))
        .filter_map(|row| Some((row.target?, row.name.as_str())))
        .collect()
}

/// As DuckDB reads a Hive partition.
pub fn value_in_path(path: &str, name: &str, kind: ColumnType) -> Result<Option<String>, Misfit> {
    let directories = path.rsplit_once('/').map_or("", |(above, _)| above);
    let pairs = directories.split('/').filter_map(|own| own.split_once('='));
    let mut values = pairs.filter(|(key, value)| *key == name && !value.contains('='));
    let Some((_, value)) = values.next() else {
        return Err(format!("has no directory {}=… in its path", clipped(name)));
    };
    let is_null = value == "__HIVE_DEFAULT_PARTITION__" || value.eq_ignore_ascii_case("NULL");
    if is_null || (value.is_empty() && kind != ColumnType::Text) {
        return Ok(None);
    }
    match percent_decode_str(value).decode_utf8() {
        Ok(text) => Ok(Some(text.into())),
        Err(_) => Err(format!("has no text for {} in its path", clipped(name))),
    }
}
