//! A table's columns at one snapshot, as a tree with DuckDB's types.

use std::collections::{HashMap, HashSet};

use super::{TableAt, sql};
use crate::error::Result;
use crate::files::StoredColumn;
use crate::lake::{Column, ColumnId, ColumnType, SnapshotId};
use crate::text::clipped;

const DEEPEST_NESTING: usize = 100;

pub struct TableColumn {
    pub id: ColumnId,
    pub name: String,
    pub kind: ColumnType,
    pub sql_type: String,
    /// Its value in rows that were written before it was added.
    pub initial_default: Option<String>,
    /// A struct's members, a list's element, or a map's key and value.
    pub children: Vec<TableColumn>,
}

impl TableColumn {
    /// As rows have it that were written while the table had this column.
    pub fn as_stored(&self) -> StoredColumn {
        StoredColumn {
            name: self.name.clone(),
            id: Some(self.id),
            kind: self.kind,
            children: self.children.iter().map(Self::as_stored).collect(),
        }
    }
}

pub fn at(table: &TableAt, snapshot: SnapshotId) -> Result<Vec<TableColumn>> {
    let mut ids = HashSet::new();
    let mut by_parent = HashMap::<_, Vec<_>>::new();
    for column in &table.columns {
        if !column.lifetime.contains(snapshot) {
            continue;
        }
        if !ids.insert(column.id) {
            let name = clipped(&column.name);
            return Err(table.damaged(format!(
                "its column {name} has two versions at snapshot {snapshot}"
            )));
        }
        by_parent.entry(column.parent).or_default().push(column);
    }
    for siblings in by_parent.values_mut() {
        siblings.sort_by_key(|column| (column.order, column.id));
    }
    let columns = Tree { table, by_parent }.below(None, 0)?;
    if columns.is_empty() {
        return Err(table.damaged(format!("it has no columns at snapshot {snapshot}")));
    }
    Ok(columns)
}

struct Tree<'a> {
    table: &'a TableAt,
    by_parent: HashMap<Option<ColumnId>, Vec<&'a Column>>,
}

impl Tree<'_> {
    fn below(&self, parent: Option<ColumnId>, depth: usize) -> Result<Vec<TableColumn>> {
        if depth > DEEPEST_NESTING {
            return Err(self.table.unsupported(
                format!("its columns are nested more than {DEEPEST_NESTING} deep"),
                "Read it through DuckLake.",
            ));
        }
        let mut names = HashSet::new();
        let mut columns = Vec::new();
        for row in self.by_parent.get(&parent).into_iter().flatten() {
            if row.name.is_empty() || !names.insert(row.name.to_ascii_lowercase()) {
                let id = row.id;
                return Err(self
                    .table
                    .damaged(format!("its column {id} has no name of its own")));
            }
            columns.push(self.column(row, depth)?);
        }
        Ok(columns)
    }

    fn column(&self, row: &Column, depth: usize) -> Result<TableColumn> {
        let children = self.below(Some(row.id), depth + 1)?;
        let typed = ColumnType::of(&row.data_type)
            .and_then(|kind| Some((kind, sql_type(&row.data_type, kind, &children)?)));
        let Some((kind, sql_type)) = typed else {
            return Err(self.table.damaged(format!(
                "its column {} has the type {:?} with {} members, which DuckLake does not know",
                clipped(&row.name),
                clipped(&row.data_type),
                children.len()
            )));
        };
        let initial_default = row.initial_default.as_deref();
        Ok(TableColumn {
            id: row.id,
            name: row.name.to_string(),
            kind,
            sql_type,
            initial_default: initial_default
                .filter(|_| !kind.is_nested())
                .map(str::to_owned),
            children,
        })
    }
}

/// `kind` proves that `stored` is one of DuckLake's own words, so that it may go into SQL.
fn sql_type(stored: &str, kind: ColumnType, children: &[TableColumn]) -> Option<String> {
    Some(match (kind, children) {
        (ColumnType::Struct, [_, ..]) => {
            let member = |own: &TableColumn| format!("{} {}", sql::name(&own.name), own.sql_type);
            format!("STRUCT({})", sql::listed(children.iter().map(member)))
        }
        (ColumnType::List, [element]) => format!("{}[]", element.sql_type),
        (ColumnType::Map, [key, value]) => format!("MAP({}, {})", key.sql_type, value.sql_type),
        _ if kind.is_nested() || !children.is_empty() => return None,
        (ColumnType::Decimal { width, scale }, _) => format!("DECIMAL({width}, {scale})"),
        _ => match stored.to_ascii_uppercase().as_str() {
            "UNKNOWN" | "DECIMAL" => return None,
            // DuckDB's INT8 has 8 bytes.
            "INT8" => "TINYINT",
            "FLOAT32" => "FLOAT",
            "FLOAT64" => "DOUBLE",
            same => same,
        }
        .to_owned(),
    })
}
