//! Rows that a plan would remove and add. Reading through them shows the lake as it would be.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Datum, Row, SqlTable};
use crate::error::Result;

#[derive(Default)]
pub struct Overlay {
    pub new_tables: Vec<SqlTable>,
    /// By the table's stored name.
    pub changes: HashMap<String, TableChanges>,
}

/// Each row has all the columns of its table.
#[derive(Default)]
pub struct TableChanges {
    /// With the number of copies.
    pub removed: HashMap<Arc<[Datum]>, usize>,
    pub added: Vec<Arc<[Datum]>>,
}

impl Overlay {
    pub(super) fn creates(&self, table: &SqlTable) -> bool {
        self.new_tables.iter().any(|new| new.name == table.name)
    }

    pub(super) fn adds_to(&self, table: &SqlTable) -> bool {
        let changes = self.changes.get(&table.name);
        changes.is_some_and(|changes| !changes.added.is_empty())
    }
}

impl TableChanges {
    /// Gives `visit` the added rows, with the columns and the filter of a query.
    pub(super) fn each_added(
        &self,
        table: &SqlTable,
        columns: &[&str],
        only: Option<(&str, u64)>,
        mut visit: impl FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        let positions: Vec<_> = columns.iter().map(|name| table.position(name)).collect();
        for row in &self.added {
            let value_at = |at: Option<usize>| at.map_or(Datum::Null, |at| row[at].clone());
            if only.is_some_and(|(name, id)| value_at(table.position(name)).id() != Some(id)) {
                continue;
            }
            let values: Vec<_> = positions.iter().copied().map(value_at).collect();
            visit(Row::Planned(&values))?;
        }
        Ok(())
    }
}
