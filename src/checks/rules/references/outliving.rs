//! A row is visible after its table has ended. Either the row should have ended too, or the table should not have.

use crate::checks::engine::{Model, Remedy};
use crate::lake::{Lifetime, ObjectKind, TableId};

/// `span` is where the row is visible without its table. An end that no commit asked for has a finding of its own.
pub fn remedy_for_outliving(model: &Model, table_id: TableId, span: Lifetime) -> Option<Remedy> {
    let end = model.table_lifetime(table_id).end()?;
    let drops = model.changes().drops_of(ObjectKind::Table, table_id.into());
    let has_no_columns = !model
        .columns_of(table_id)
        .iter()
        .any(|column| column.lifetime.contains(end));
    let was_dropped = drops.iter().any(|drop| drop.snapshot == end)
        || (has_no_columns && !model.changes().is_exhaustive(end));
    (was_dropped && span.begin >= end).then_some(Remedy::EndWithTable(table_id))
}
