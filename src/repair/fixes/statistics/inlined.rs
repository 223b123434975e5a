//! The values of inlined rows. The server stores one SQL literal for each top-level column.

use std::collections::HashMap;

use super::values::{Leaf, Values, ValuesByColumn};
use crate::catalog::Fields;
use crate::catalog::entities::Column;
use crate::catalog::system::{InlinedInsert, inlined_text};
use crate::files::ValueKind;
use crate::lake::ColumnId;
use crate::repair::draft::{Planned, manual};

/// Statistics that doubt every value would send filters to a row that the client misreads.
pub fn require_fit(row: &InlinedInsert, columns: &[Column]) -> Planned {
    let Ok(literals) = serde_json::from_slice::<Vec<Option<String>>>(&row.payload) else {
        return Ok(());
    };
    let fits_at = |snapshot| {
        let visible = columns
            .iter()
            .filter(|column| column.lifetime().contains(snapshot));
        visible
            .filter(|column| column.parent_column.is_none())
            .count()
            == literals.len()
    };
    // A commit that also altered the table may have inserted before that.
    let begin = row.lifetime().begin;
    if !row.lifetime().is_open() || fits_at(begin) || fits_at(begin.previous()) {
        return Ok(());
    }
    manual(format!(
        "Inlined row {} does not have one value for each column. Mend that first.",
        row.row_id
    ))
}

pub fn describe(
    row: &InlinedInsert,
    columns: &[Column],
    leaves: &[Leaf],
    all: &mut ValuesByColumn,
) {
    let begin = row.lifetime().begin;
    let was_written =
        |column: &&Column| column.parent_column.is_none() && column.lifetime().contains(begin);
    let mut written: Vec<_> = columns.iter().filter(was_written).collect();
    written.sort_by_key(|column| column.column_index);
    let positions: HashMap<_, usize> = written
        .iter()
        .map(|column| ColumnId(column.column_id))
        .zip(0..)
        .collect();
    let literals: Vec<Option<String>> = serde_json::from_slice(&row.payload).unwrap_or_default();
    let is_readable = literals.len() == written.len();

    for leaf in leaves.iter().filter(|leaf| leaf.outlives(begin)) {
        let is_nested = leaf.column.parent_column.is_some();
        let values = match positions.get(&leaf.id) {
            Some(&position) if is_readable => of_literal(leaf, literals[position].as_deref()),
            None if !is_nested => leaf.initial_default(),
            _ => Values::unknown(),
        };
        all.add(leaf, values);
    }
}

fn of_literal(leaf: &Leaf, literal: Option<&str>) -> Values {
    match literal {
        Some(literal) if leaf.kind == Some(ValueKind::Text) => match inlined_text(literal) {
            Some(text) => leaf.one_value(Some(&text)),
            None => Values::unknown(),
        },
        _ => leaf.one_value(literal),
    }
}
