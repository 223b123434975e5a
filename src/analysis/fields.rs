//! The columns of DuckLake that RockLake stores under another name.

use crate::catalog::Entity;
use crate::catalog::entities::*;

/// The entity, DuckLake's column and RockLake's field.
static RENAMED: &[(&Entity, &str, &str)] = &[
    (&COLUMN, "column_order", "column_index"),
    (&COLUMN, "column_type", "data_type"),
    (&COLUMN, "nulls_allowed", "is_nullable"),
    (&MACRO_IMPL, "type", "impl_type"),
    (&INLINED_DATA_TABLES, "table_name", "sql"),
    (&COLUMN_MAPPING, "type", "mapping_type"),
    (&NAME_MAPPING, "source_name", "name"),
    (&FILE_VARIANT_STATS, "variant_path", "variant_key"),
    (&TAG, "key", "tag_key"),
    (&TAG, "value", "tag_value"),
    (&COLUMN_TAG, "key", "tag_key"),
    (&COLUMN_TAG, "value", "tag_value"),
];

pub fn field_of_column<'a>(entity: &Entity, column: &'a str) -> &'a str {
    RENAMED
        .iter()
        .find(|(own, name, _)| own.is(entity) && *name == column)
        .map_or(column, |(.., field)| field)
}
