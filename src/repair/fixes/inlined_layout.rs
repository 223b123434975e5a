//! Lets RockLake's client read the inlined rows of every table.
//!
//! The client asks at which snapshot a table had the columns of an earlier schema version. RockLake answers with its
//! first row of `ducklake_schema_versions`, whatever was asked. So a row of no table is put first, and names the new
//! snapshot, at which every table exists. The rows that were written with other columns are then written again,
//! as are those with a time whose offset the server cannot parse.

use std::collections::HashSet;

use super::context::Context;
use super::{fill, totals};
use crate::catalog::entities::{Column, InlinedDataTables, SchemaVersions};
use crate::catalog::system::{InlinedInsert, is_served_time, served_time};
use crate::catalog::{Fields, Stored, key_text};
use crate::lake::{SnapshotId, TableId};
use crate::repair::draft::{Draft, Planned, manual};

pub fn renew(draft: &mut Draft, context: &Context) -> Planned {
    for row in draft.of_table::<SchemaVersions>(TableId::NONE)? {
        if row.schema_version != 0 {
            return manual(format!(
                "{} would still come first. Read the lake through a copy, which rocklake_copy() makes.",
                key_text(&row.key())
            ));
        }
        draft.delete(&row.key())?;
    }
    draft.put(&SchemaVersions {
        table_id: TableId::NONE.0,
        begin_snapshot: context.snapshot.id.0,
        schema_version: 0,
    })?;
    let entries = draft.rows::<InlinedDataTables>(&[])?;
    let mut tables: Vec<_> = entries
        .iter()
        .map(|entry| TableId(entry.table_id))
        .collect();
    tables.dedup();
    for table_id in tables.into_iter().filter(|&id| context.is_live(id)) {
        renew_table(draft, table_id, context)?;
    }
    Ok(())
}

fn renew_table(draft: &mut Draft, table_id: TableId, context: &Context) -> Planned {
    let snapshot = &context.snapshot;
    let columns = draft.of_table::<Column>(table_id)?;
    let present = layout(&columns, snapshot.id);
    let served_at = served_positions(&columns, &present, snapshot.id);
    let mut outdated = Vec::new();
    for row in draft.of_table::<InlinedInsert>(table_id)? {
        if row.lifetime().is_open()
            && let Some(values) = with_present_columns(&row, &columns, &present, &served_at)?
        {
            outdated.push((row, values));
        }
    }
    if outdated.is_empty() {
        return Ok(());
    }
    let schema_version = snapshot.new_schema_version();
    snapshot.note_new_columns(draft, table_id)?;
    fill::inlined_table(draft, table_id, schema_version)?;
    let row_ids: HashSet<_> = outdated.iter().map(|(row, _)| row.row_id).collect();
    // Rows of two schema versions can have one id, and one version has room for only one of them.
    let mut new_ids = None;
    if row_ids.len() < outdated.len() {
        new_ids = Some(totals::take_row_ids(draft, table_id, outdated.len() as u64)?..);
    }
    for (row, values) in outdated {
        let renewed = InlinedInsert {
            schema_version,
            row_id: new_ids
                .as_mut()
                .and_then(Iterator::next)
                .unwrap_or(row.row_id),
            payload: serde_json::Value::from(values).to_string().into_bytes(),
            begin_snapshot: snapshot.id.0,
            ..row.clone()
        };
        draft.copy(&row.key(), &renewed)?;
        draft.change(&row.key(), |old: &mut InlinedInsert| {
            old.end_snapshot = Some(snapshot.id.0)
        })?;
    }
    Ok(())
}

/// The top-level columns, in the order of an inlined row's values.
fn layout(columns: &[Column], snapshot: SnapshotId) -> Vec<&Column> {
    let visible = columns
        .iter()
        .filter(|column| column.lifetime().contains(snapshot));
    let mut layout: Vec<_> = visible
        .filter(|column| column.parent_column.is_none())
        .collect();
    layout.sort_by_key(|column| column.column_index);
    layout
}

/// Where the server looks for the value of each present column. It counts the fields of nested columns too.
fn served_positions(columns: &[Column], present: &[&Column], snapshot: SnapshotId) -> Vec<usize> {
    let visible = columns
        .iter()
        .filter(|own| own.lifetime().contains(snapshot));
    let fields = visible.filter(|own| own.parent_column.is_some());
    let mut positions = Vec::new();
    for (position, column) in present.iter().enumerate() {
        let before = fields
            .clone()
            .filter(|field| field.column_index < column.column_index);
        positions.push(position + before.count());
    }
    positions
}

/// `None` if the row can stay as it is, or must.
fn with_present_columns(
    row: &InlinedInsert,
    columns: &[Column],
    present: &[&Column],
    served_at: &[usize],
) -> Planned<Option<Vec<Option<String>>>> {
    let Ok(values) = serde_json::from_slice::<Vec<Option<String>>>(&row.payload) else {
        return Ok(None);
    };
    // A commit that also altered the table may have inserted before that.
    let begin = row.lifetime().begin;
    let layouts = [layout(columns, begin), layout(columns, begin.previous())];
    let Some(written) = layouts.iter().find(|layout| layout.len() == values.len()) else {
        return manual(format!(
            "{} does not have one value for each column. Mend the table's other faults first.",
            key_text(&row.key())
        ));
    };
    let mut renewed = Vec::new();
    for column in present {
        let position = written
            .iter()
            .position(|old| old.column_id == column.column_id);
        let value =
            position.map_or_else(|| default_of(column), |position| values[position].clone());
        let has_offset = |time: &&str| column.data_type == "timestamptz" && !is_served_time(time);
        let in_utc = value.as_deref().filter(has_offset).and_then(served_time);
        renewed.push(in_utc.or(value));
    }
    // A dropped column's value can make up for a field, and so keep the later values where the server looks.
    let would_lose_value = renewed.iter().zip(served_at).any(|(right, &position)| {
        let is_found_in = |row: &[Option<String>]| row.get(position).unwrap_or(&None) == right;
        is_found_in(&values) && !is_found_in(&renewed)
    });
    if would_lose_value {
        return Ok(None);
    }
    let id_of = |column: &&Column| column.column_id;
    let has_present_columns = written.iter().map(id_of).eq(present.iter().map(id_of));
    Ok((!has_present_columns || renewed != values).then_some(renewed))
}

/// As the client would have inlined it.
fn default_of(column: &Column) -> Option<String> {
    let value = column.initial_default.as_ref()?;
    match column.data_type.as_str() {
        "varchar" => Some(format!("\\x{}", hex::encode(value))),
        _ => Some(value.clone()),
    }
}
