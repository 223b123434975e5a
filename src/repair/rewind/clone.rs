//! Begins a new table that is what another was at a snapshot.

use std::collections::BTreeSet;

use uuid::Uuid;

use super::files::{self, Destination};
use super::goal::Goal;
use crate::lake::{Lifetime, SnapshotId, TableId};
use crate::repair::draft::{Planned, manual};
use crate::repair::remedies::statistics;
use crate::repair::rows::*;

/// `row` is the original's, with the name and the schema of the copy.
pub fn table(lake: &mut Lake, mut row: Table, at: SnapshotId) -> Planned {
    let original = TableId(row.table_id);
    let id = lake.backend.take_catalog_id()?;
    // Derived, so that the plan is the same in every run.
    let uuid = Uuid::new_v5(
        &Uuid::NAMESPACE_OID,
        format!("{:?} {id}", row.table_uuid).as_bytes(),
    );
    row.table_id = id;
    row.table_uuid = Some(uuid.to_string());
    let is_plain_name = row
        .table_name
        .chars()
        .all(|letter| letter.is_ascii_alphanumeric() || "_-".contains(letter));
    row.path = Some(if is_plain_name {
        format!("{}/", row.table_name)
    } else {
        format!("{uuid}/")
    });
    row.path_is_relative = Some(true);
    lake.begin_now(row)?;

    let mut to = Destination::same(TableId(id));
    let columns = visible::<Column>(lake, original, at)?;
    for column in &columns {
        lake.begin_now(Column {
            table_id: id,
            ..column.clone()
        })?;
    }
    reserve_dropped_column_ids(lake, original, id, &columns, at)?;
    copy_settings(lake, original, at, &mut to)?;
    lake.backend.note_new_columns(to.table_id)?;
    let next_row_id = lake.next_row_id(original)?;
    lake.take_row_ids(to.table_id, next_row_id)?;
    files::rewind(lake, original, Goal::AsAt(at), &to)?;
    copy_inlined_rows(lake, original, to.table_id, &columns, at)?;
    statistics::rebuild(lake, to.table_id)
}

fn visible<R: Dated>(lake: &mut Lake, table_id: TableId, at: SnapshotId) -> Planned<Vec<R>> {
    let mut rows = lake.of_table::<R>(table_id)?;
    rows.retain(|row| row.is_visible_at(at));
    Ok(rows)
}

/// The files still hold the dropped columns, whose values a new column with one of their ids would show.
fn reserve_dropped_column_ids(
    lake: &mut Lake,
    original: TableId,
    id: u64,
    columns: &[Column],
    at: SnapshotId,
) -> Planned {
    let now = lake.backend.new_snapshot()?;
    let mut known: BTreeSet<_> = columns.iter().map(|column| column.column_id).collect();
    for mut column in lake.of_table::<Column>(original)? {
        if column.lifetime().begin <= at && known.insert(column.column_id) {
            // As DuckLake stores a column that was dropped in the transaction which created its table.
            column.set_lifetime(Lifetime::between(now, now));
            lake.insert(Column {
                table_id: id,
                ..column
            })?;
        }
    }
    Ok(())
}

fn copy_settings(
    lake: &mut Lake,
    original: TableId,
    at: SnapshotId,
    to: &mut Destination,
) -> Planned {
    let table_id = to.table_id.0;
    for row in visible::<Partitioning>(lake, original, at)? {
        let partition_id = lake.backend.take_catalog_id()?;
        to.partition_ids.insert(row.partition_id, partition_id);
        for key in lake.with_id::<PartitionKey>("partition_id", row.partition_id)? {
            lake.insert(PartitionKey {
                partition_id,
                table_id: Some(table_id),
                ..key
            })?;
        }
        lake.begin_now(Partitioning {
            partition_id,
            table_id,
            ..row
        })?;
    }
    for row in visible::<SortOrder>(lake, original, at)? {
        let sort_id = lake.backend.take_catalog_id()?;
        for key in lake.with_id::<SortKey>("sort_id", row.sort_id)? {
            lake.insert(SortKey {
                sort_id,
                table_id: Some(table_id),
                ..key
            })?;
        }
        lake.begin_now(SortOrder {
            sort_id,
            table_id,
            ..row
        })?;
    }
    let used: BTreeSet<_> = visible::<DataFile>(lake, original, at)?
        .iter()
        .filter_map(|file| file.mapping_id)
        .collect();
    for row in lake
        .of_table::<Mapping>(original)?
        .into_iter()
        .filter(|row| used.contains(&row.mapping_id))
    {
        let mapping_id = lake.backend.take_file_id()?;
        to.mapping_ids.insert(row.mapping_id, mapping_id);
        for field in lake.with_id::<NameMapping>("mapping_id", row.mapping_id)? {
            lake.insert(NameMapping {
                mapping_id,
                ..field
            })?;
        }
        lake.insert(Mapping {
            mapping_id,
            table_id,
            ..row
        })?;
    }
    for row in lake
        .with_id::<Tag>("object_id", original.0)?
        .into_iter()
        .filter(|row| row.is_visible_at(at))
    {
        lake.begin_now(Tag {
            object_id: table_id,
            ..row
        })?;
    }
    for row in visible::<ColumnTag>(lake, original, at)? {
        lake.begin_now(ColumnTag { table_id, ..row })?;
    }
    Ok(())
}

/// The copy has one schema version, so rows of older ones get its columns.
fn copy_inlined_rows(
    lake: &mut Lake,
    original: TableId,
    table_id: TableId,
    columns: &[Column],
    at: SnapshotId,
) -> Planned {
    let mut all = lake.of_table::<InlinedRow>(original)?;
    if !all.iter().any(|row| row.is_visible_at(at)) {
        return Ok(());
    }
    let schema_version = lake.backend.add_inlined_table(table_id, columns)?;
    let lifetime = Lifetime::since(lake.backend.new_snapshot()?);
    let top_level = lake.top_level_columns(original, at)?;
    all.sort_by_key(|row| row.schema_version);
    for rows in all.chunk_by(|a, b| a.schema_version == b.schema_version) {
        let wanted: Vec<_> = rows.iter().filter(|row| row.is_visible_at(at)).collect();
        let Some(first) = wanted.iter().map(|row| row.lifetime().begin).min() else {
            continue;
        };
        // A nested value is text, which names the fields that it had.
        let has_new_fields = columns.iter().any(|column| {
            let parent = columns
                .iter()
                .find(|parent| Some(parent.column_id) == column.parent_column);
            parent.is_some_and(|parent| {
                parent.lifetime().begin <= first && first < column.lifetime().begin
            })
        });
        let Some(layout) = lake.inlined_layout(rows)?.filter(|_| !has_new_fields) else {
            return manual(
                "Some of its inlined rows do not fit its columns of that snapshot. Flush them, and restore again.",
            );
        };
        let pick = |column: &Column| match layout
            .iter()
            .position(|own| own.column_id == column.column_id)
        {
            Some(position) => Pick::Position(position),
            None => Pick::Default(column.initial_default.clone()),
        };
        let picks: Vec<_> = top_level.iter().map(pick).collect();
        for row in wanted {
            let mut copy = InlinedRow {
                table_id: table_id.0,
                schema_version,
                ..row.clone()
            };
            copy.set_lifetime(lifetime);
            if let Some(handle) = row.handle {
                lake.backend
                    .insert_inlined(handle, &cells_of(&copy), &picks)?;
            }
        }
    }
    Ok(())
}
