//! Ends, in the new snapshot, what RockLake should have ended.

use super::context::Context;
use super::file_rows;
use super::snapshot::NewSnapshot;
use crate::catalog::entities::*;
use crate::catalog::system::InlinedInsert;
use crate::catalog::{Fields, Stored, key_text};
use crate::lake::{Row, SnapshotId, TableId};
use crate::repair::draft::{Draft, Planned, manual};
use crate::rocklake::keys::key_of;

/// A commit without a change list can add rows unseen, so the rows themselves are asked.
pub fn require_idle(draft: &mut Draft, table_id: TableId, since: SnapshotId) -> Planned {
    let files = draft.of_table::<DataFile>(table_id)?;
    let inlined = draft.of_table::<InlinedInsert>(table_id)?;
    let has_new_files = files.iter().any(|file| file.begin_snapshot() > since.0);
    let has_new_inlined_rows = inlined.iter().any(|row| row.begin_snapshot > since.0);
    if has_new_files || has_new_inlined_rows {
        return manual(format!(
            "Table {table_id} has gained rows since snapshot {since}."
        ));
    }
    Ok(())
}

/// Each fix was judged alone. Together, or with one of them left out, they must still leave a lake that loads.
pub fn row(draft: &mut Draft, key: &[u8], context: &Context) -> Planned {
    close(draft, key, &context.snapshot)?;
    if SCHEMA.matches(key) {
        let schema = draft.existing(key)?;
        if has_contents(draft, &schema)? {
            return manual("The schema still holds a table, view or macro.");
        }
    }
    if let Some(table_id) = table_of_column(key)
        && context.is_live(table_id)
        && !has_columns(draft, table_id)?
    {
        return manual("It would leave the table without a column.");
    }
    Ok(())
}

pub fn column_comments(draft: &mut Draft, context: &Context) -> Planned {
    for key in open_keys::<ColumnTag>(draft, &[])? {
        close(draft, &key, &context.snapshot)?;
    }
    Ok(())
}

/// Ends a data file together with its delete files.
pub fn data_file(draft: &mut Draft, file: &DataFile, context: &Context) -> Planned {
    for key in open_keys::<DeleteFile>(draft, &[file.data_file_id])? {
        close(draft, &key, &context.snapshot)?;
    }
    close(draft, &file.key(), &context.snapshot)
}

/// Ends what RockLake's own DROP TABLE ends.
pub fn table(draft: &mut Draft, table_id: TableId, context: &Context) -> Planned {
    let mut keys = Vec::new();
    for version in context.names.versions(table_id) {
        if version.lifetime.is_open() {
            keys.push(key_of(&version.row_id()));
        }
    }
    for file in draft.of_table::<DataFile>(table_id)? {
        keys.extend(open_keys::<DeleteFile>(draft, &[file.data_file_id])?);
    }
    let of_table = &[table_id.0];
    keys.extend(open_keys::<Column>(draft, of_table)?);
    keys.extend(open_keys::<DataFile>(draft, of_table)?);
    keys.extend(open_keys::<PartitionInfo>(draft, of_table)?);
    keys.extend(open_keys::<SortInfo>(draft, of_table)?);
    keys.extend(open_keys::<Tag>(draft, of_table)?);
    keys.extend(open_keys::<ColumnTag>(draft, of_table)?);
    keys.extend(open_keys::<InlinedInsert>(draft, of_table)?);
    for key in keys {
        close(draft, &key, &context.snapshot)?;
    }
    Ok(())
}

/// A row that has ended already keeps its end.
fn close(draft: &mut Draft, key: &[u8], snapshot: &NewSnapshot) -> Planned {
    let set_end = |end: &mut Option<u64>| {
        end.get_or_insert(snapshot.id.0);
    };
    if let Some(table_id) = table_of_column(key) {
        snapshot.note_new_columns(draft, table_id)?;
    }
    if DATA_FILE.matches(key) {
        return file_rows::change(draft, key, |file| set_end(&mut file.end_snapshot));
    }
    macro_rules! close_if_one_of {
        ($($kind:ident),*) => {$(
            if $kind::ENTITY.matches(key) {
                return draft.change(key, |row: &mut $kind| set_end(&mut row.end_snapshot));
            }
        )*};
    }
    close_if_one_of!(
        Schema,
        Table,
        Column,
        View,
        Macro,
        DeleteFile,
        InlinedInsert
    );
    close_if_one_of!(PartitionInfo, SortInfo, Tag, ColumnTag);
    manual(format!("{} is not a row that can end.", key_text(key)))
}

/// `None` if the key is not a column's.
fn table_of_column(key: &[u8]) -> Option<TableId> {
    let [table_id, _column_id, _begin] = COLUMN.ids(key)?;
    Some(TableId(table_id))
}

fn open_keys<R: Stored>(draft: &mut Draft, leading_ids: &[u64]) -> Planned<Vec<Vec<u8>>> {
    let entries = draft.entries::<R>(leading_ids)?.into_iter();
    let open = entries.filter(|(_, row)| row.lifetime().is_open());
    Ok(open.map(|(key, _)| key).collect())
}

/// The nameless views and macros that RockLake leaves do not count.
fn has_contents(draft: &mut Draft, schema: &Schema) -> Planned<bool> {
    let in_schema = &[schema.schema_id];
    let is_table = |table: &Table| table.lifetime().is_open();
    let is_view = |view: &View| view.lifetime().is_open() && !view.view_name.is_empty();
    let is_macro = |row: &Macro| row.lifetime().is_open() && !row.macro_name.is_empty();
    Ok(draft.rows(in_schema)?.iter().any(is_table)
        || draft.rows(in_schema)?.iter().any(is_view)
        || draft.rows(in_schema)?.iter().any(is_macro))
}

fn has_columns(draft: &mut Draft, table_id: TableId) -> Planned<bool> {
    let is_top_level =
        |column: &Column| column.lifetime().is_open() && column.parent_column.is_none();
    Ok(draft.of_table(table_id)?.iter().any(is_top_level))
}
