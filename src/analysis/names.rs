//! What schemas, tables, views and columns are called at one snapshot.

use rustc_hash::FxHashMap;

use super::Lake;
use crate::catalog::Entity;
use crate::catalog::entities::{COLUMN, SCHEMA, TABLE, VIEW};
use crate::error::Result;
use crate::lake::SnapshotId;

/// Also ends the walk up a damaged catalog's cycle of parent columns.
const DEEPEST_NESTING: usize = 64;

struct Named {
    name: String,
    /// The schema of a table or view, or the parent of a nested column.
    parent: Option<u64>,
    /// The visible version wins, and then the newest.
    rank: (bool, u64),
}

/// By table id (0 for anything but a column) and own id.
type Index = FxHashMap<(u64, u64), Named>;

pub struct Names {
    schemas: Index,
    tables: Index,
    views: Index,
    /// They are many, and few diffs need them.
    columns: Option<Index>,
}

fn index(lake: Lake, snapshot: u64, entity: &'static Entity, parent: &str) -> Result<Index> {
    let id = format!("{}_id", entity.stem());
    let name = format!("{}_name", entity.stem());
    let mut index = Index::default();
    lake.each_version(entity, |record| {
        let scope = record.id("table_id").filter(|_| entity.is(&COLUMN));
        let key = (scope.unwrap_or(0), record.id(&id).unwrap_or(0));
        let lifetime = record.lifetime();
        let rank = (lifetime.contains(SnapshotId(snapshot)), lifetime.begin.0);
        if index.get(&key).is_none_or(|known| known.rank < rank) {
            let named = Named {
                name: record.text(&name).unwrap_or_default().to_owned(),
                parent: record.id(parent),
                rank,
            };
            index.insert(key, named);
        }
        Ok(())
    })?;
    Ok(index)
}

impl Names {
    /// All but those of the columns.
    pub fn read(lake: Lake, snapshot: u64) -> Result<Self> {
        Ok(Self {
            schemas: index(lake, snapshot, &SCHEMA, "")?,
            tables: index(lake, snapshot, &TABLE, "schema_id")?,
            views: index(lake, snapshot, &VIEW, "schema_id")?,
            columns: None,
        })
    }

    pub fn has_columns(&self) -> bool {
        self.columns.is_some()
    }

    pub fn read_columns(&mut self, lake: Lake, snapshot: u64) -> Result<()> {
        if !self.has_columns() {
            self.columns = Some(index(lake, snapshot, &COLUMN, "parent_column")?);
        }
        Ok(())
    }

    pub fn schema(&self, id: u64) -> Option<&str> {
        self.schemas
            .get(&(0, id))
            .map(|schema| schema.name.as_str())
    }

    /// The schema's name and the table's.
    pub fn table(&self, id: u64) -> Option<(Option<&str>, &str)> {
        self.qualified(&self.tables, id)
    }

    pub fn view(&self, id: u64) -> Option<(Option<&str>, &str)> {
        self.qualified(&self.views, id)
    }

    fn qualified<'a>(&'a self, index: &'a Index, id: u64) -> Option<(Option<&'a str>, &'a str)> {
        index.get(&(0, id)).map(|object| {
            (
                object.parent.and_then(|schema| self.schema(schema)),
                object.name.as_str(),
            )
        })
    }

    /// The names from the top-level column down to this one. It needs [`Names::read_columns`].
    pub fn column(&self, table_id: u64, column_id: Option<u64>) -> Vec<&str> {
        let find = |id: Option<u64>| self.columns.as_ref()?.get(&(table_id, id?));
        let upwards = std::iter::successors(find(column_id), |column| find(column.parent));
        let mut path: Vec<_> = upwards
            .take(DEEPEST_NESTING)
            .map(|column| column.name.as_str())
            .collect();
        path.reverse();
        path
    }
}
