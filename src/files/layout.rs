//! A Parquet file's columns as DuckDB's reader shows them, without the groups that only wrap a list or a map.

use parquet::basic::{ConvertedType, Repetition};
use parquet::schema::types::{SchemaDescPtr, Type};

use super::schema::{id_of, type_of};
use crate::lake::{ColumnId, ColumnType};

/// Files with equal layouts can be read in one scan.
pub struct Layout(pub(super) SchemaDescPtr);

#[derive(Debug, Clone)]
pub struct StoredColumn {
    pub name: String,
    pub id: Option<ColumnId>,
    pub kind: ColumnType,
    /// A struct's members, a list's element, or a map's key and value.
    pub children: Vec<StoredColumn>,
}

impl PartialEq for Layout {
    fn eq(&self, other: &Self) -> bool {
        self.0.root_schema() == other.0.root_schema()
    }
}

impl Layout {
    pub fn columns(&self) -> Vec<StoredColumn> {
        let root = self.0.root_schema();
        if !root.is_group() {
            return Vec::new();
        }
        let mut leaves = self.0.columns().iter().map(|leaf| type_of(leaf));
        children_of(root, &mut leaves)
    }
}

fn children_of(group: &Type, leaves: &mut dyn Iterator<Item = ColumnType>) -> Vec<StoredColumn> {
    let is_in_map = group.get_basic_info().converted_type() == ConvertedType::MAP;
    let fields = group.get_fields().iter();
    fields
        .map(|field| column_of(field, is_in_map, leaves))
        .collect()
}

fn column_of(
    field: &Type,
    is_in_map: bool,
    leaves: &mut dyn Iterator<Item = ColumnType>,
) -> StoredColumn {
    let info = field.get_basic_info();
    let named = |kind, children| StoredColumn {
        name: field.name().to_owned(),
        id: id_of(field).map(ColumnId),
        kind,
        children,
    };
    let is_repeated = info.has_repetition() && info.repetition() == Repetition::REPEATED;
    let column = if field.is_primitive() {
        named(leaves.next().unwrap_or(ColumnType::Opaque), Vec::new())
    } else {
        let mut children = children_of(field, leaves);
        let annotation = info.converted_type();
        if (is_in_map || annotation == ConvertedType::MAP_KEY_VALUE) && children.len() == 2 {
            return named(ColumnType::Map, children);
        }
        let is_wrapper =
            is_repeated || matches!(annotation, ConvertedType::LIST | ConvertedType::MAP);
        if is_wrapper && children.len() == 1 {
            let only = children.remove(0);
            named(only.kind, only.children)
        } else {
            named(ColumnType::Struct, children)
        }
    };
    if is_repeated {
        named(ColumnType::List, vec![column])
    } else {
        column
    }
}
