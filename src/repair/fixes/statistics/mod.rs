//! Rebuilds a table's statistics from its Parquet footers and inlined rows, and corrects its footer sizes.

pub(crate) mod files;
pub(crate) mod inlined;
pub(crate) mod values;

use std::collections::HashSet;

use self::values::{Fit, Leaf, Values, ValuesByColumn, leaves};
use super::context::Context;
use super::{footer_size, totals};
use crate::catalog::entities::{
    COLUMN, Column, DATA_FILE, DataFile, DeleteFile, FILE_COLUMN_STATS, TABLE_COLUMN_STATS,
    TableColumnStats,
};
use crate::catalog::system::{
    DATA_FILE_INDEX, INLINED_DELETE, INLINED_INSERT, InlinedDelete, InlinedInsert,
};
use crate::catalog::{Entity, Fields};
use crate::files::{Bounds, Footer, Lookup};
use crate::lake::{FileId, Lifetime, SnapshotId, TableId};
use crate::repair::draft::{Draft, Planned, manual};
use crate::repair::footers::Wanted;
use crate::repair::table_files::row_id_end;

/// What [`rebuild`] reads of every table.
pub static READS: [&Entity; 7] = [
    &COLUMN,
    &DATA_FILE,
    &DATA_FILE_INDEX,
    &FILE_COLUMN_STATS,
    &TABLE_COLUMN_STATS,
    &INLINED_INSERT,
    &INLINED_DELETE,
];

/// What a column's bounds for the table must be.
#[derive(Clone, Copy, PartialEq)]
enum Need {
    /// Filters trust them to leave out no value.
    Covering,
    /// min() and max() are answered from them as well. See `TableFiles::rows_inserted`.
    Exact,
}

/// The files whose footers [`rebuild`] reads, in its order.
pub fn footers_needed(
    draft: &mut Draft,
    table_id: TableId,
    context: &Context,
) -> Planned<Vec<Wanted>> {
    let mut wanted = Vec::new();
    for file in readable_files(draft, table_id, context)? {
        wanted.extend(context.wanted(&context.path_of(&file)));
        for deletes in footer_size::sized_deletes(draft, &file, context)? {
            wanted.extend(context.wanted(&deletes.path));
        }
    }
    Ok(wanted)
}

/// Time travel uses the same bounds, so they cover every retained row.
fn retained(draft: &Draft) -> Lifetime {
    Lifetime::since(SnapshotId(draft.catalog.header.floor))
}

fn readable_files(
    draft: &mut Draft,
    table_id: TableId,
    context: &Context,
) -> Planned<Vec<DataFile>> {
    let listing = context.listing()?;
    let mut data_files = draft.of_table::<DataFile>(table_id)?;
    data_files.retain(|file| file.lifetime().intersect(retained(draft)).is_some());
    // No query can read a past file that is gone or cut short, so its values need no bounds.
    let is_whole = |file: &DataFile| match listing.find(&context.path_of(file)) {
        Lookup::Listed(object) => object.size == file.file_size_bytes,
        Lookup::Absent => false,
        Lookup::Elsewhere(_) => true,
    };
    data_files.retain(|file| file.lifetime().is_open() || is_whole(file));
    Ok(data_files)
}

pub fn rebuild(draft: &mut Draft, table_id: TableId, context: &Context) -> Planned {
    let data_files = readable_files(draft, table_id, context)?;
    let columns = draft.of_table::<Column>(table_id)?;
    let leaves = leaves(&columns);
    let inlined_rows = draft.of_table::<InlinedInsert>(table_id)?;
    if let Some(entry) = draft.entries_without_rows(table_id)?.first() {
        return manual(format!(
            "Data file {} is served but has no row, so the bounds would leave out its values. Mend that first.",
            entry.data_file_id
        ));
    }

    let mut values = ValuesByColumn::default();
    let mut stored_files = Vec::new();
    for file in &data_files {
        match context.new_files.named(&file.path) {
            Some(planned) => files::describe(draft, file, &planned.footer, &leaves, &mut values)?,
            None => stored_files.push(file),
        }
    }
    for file in stored_files {
        draft.catalog.call().check()?;
        let footer = files::footer_of(file, context)?;
        files::describe(draft, file, &footer, &leaves, &mut values)?;
        footer_size::of_data_file(draft, file, &footer)?;
        footer_size::of_delete_files(draft, file, context)?;
    }
    for row in &inlined_rows {
        draft.catalog.call().check()?;
        if row.lifetime().intersect(retained(draft)).is_some() {
            inlined::require_fit(row, &columns)?;
            inlined::describe(row, &columns, &leaves, &mut values);
        }
    }

    let is_live = context.is_live(table_id);
    let need = if is_live && !has_deleted_rows(draft, table_id)? {
        Need::Exact
    } else {
        Need::Covering
    };
    for leaf in &leaves {
        match values.take(leaf) {
            Some(values) => write_bounds(draft, leaf, &values, need)?,
            None => clear_stale_bounds(draft, leaf, need)?,
        }
    }

    let was_never_filled = data_files.is_empty()
        && inlined_rows.is_empty()
        && totals::stored(draft, table_id)?.is_none();
    if !is_live || was_never_filled {
        return Ok(());
    }
    let mut row = totals::stored_or_empty(draft, table_id)?;
    let files = draft.files_of(table_id)?;
    row.record_count = files.rows_inserted();
    row.file_size_bytes = files.live_bytes();
    row.next_row_id = row.next_row_id.max(data_files.iter().map(row_id_end).max());
    draft.put_if_changed(&row)
}

/// Gives a newly registered file its statistics, and widens the table's to cover it.
pub fn add_file(
    draft: &mut Draft,
    file: &DataFile,
    footer: &Footer,
    columns: &[Column],
) -> Planned {
    let leaves = leaves(columns);
    let mut of_file = ValuesByColumn::default();
    files::describe(draft, file, footer, &leaves, &mut of_file)?;
    for leaf in &leaves {
        let Some(mut values) = of_file.take(leaf) else {
            continue;
        };
        // Bounds for this file alone would leave out the table's other files.
        let Some(stored) = stored_bounds(draft, leaf)? else {
            continue;
        };
        let mut of_other_files =
            leaf.parse(stored.min_value.as_deref(), stored.max_value.as_deref());
        if of_other_files.is_inverted() {
            of_other_files = Bounds::default();
        }
        values.add(Values {
            bounds: Some(of_other_files),
            has_null: stored.contains_null,
            may_have_nan: stored.contains_nan(),
        });
        write_bounds(draft, leaf, &values, Need::Covering)?;
    }
    Ok(())
}

/// Whether fewer rows are live than were ever inserted.
fn has_deleted_rows(draft: &mut Draft, table_id: TableId) -> Planned<bool> {
    let inlined_rows = draft.of_table::<InlinedInsert>(table_id)?;
    if inlined_rows.iter().any(|row| !row.lifetime().is_open()) {
        return Ok(true);
    }
    let mut live_files = HashSet::new();
    for file in draft.of_table::<DataFile>(table_id)? {
        if file.lifetime().is_open() {
            live_files.insert(FileId(file.data_file_id));
        } else if file.record_count > 0 {
            return Ok(true);
        }
    }
    for &file_id in &live_files {
        let removes_rows =
            |deletes: &DeleteFile| deletes.lifetime().is_open() && deletes.delete_count > 0;
        if draft.delete_files_of(file_id)?.iter().any(removes_rows) {
            return Ok(true);
        }
    }
    let inlined_deletes = draft.of_table::<InlinedDelete>(table_id)?;
    Ok(inlined_deletes
        .iter()
        .any(|row| live_files.contains(&FileId(row.data_file_id))))
}

fn stored_bounds(draft: &mut Draft, leaf: &Leaf) -> Planned<Option<TableColumnStats>> {
    draft.row(&TABLE_COLUMN_STATS.key(&[leaf.column.table_id, leaf.id.0]))
}

fn can_stay(stored: &TableColumnStats, leaf: &Leaf, values: &Values, need: Need) -> bool {
    match leaf.fit(
        stored.min_value.as_deref(),
        stored.max_value.as_deref(),
        values,
    ) {
        Fit::Absent | Fit::Exact => true,
        Fit::Wider => need == Need::Covering,
        Fit::Wrong => false,
    }
}

fn write_bounds(draft: &mut Draft, leaf: &Leaf, values: &Values, need: Need) -> Planned {
    let stored = stored_bounds(draft, leaf)?;
    let keeps_bounds = stored
        .as_ref()
        .is_some_and(|stored| can_stay(stored, leaf, values, need));
    let mut row = stored.unwrap_or(TableColumnStats {
        table_id: leaf.column.table_id,
        column_id: leaf.id.0,
        ..TableColumnStats::default()
    });
    if !keeps_bounds {
        (row.min_value, row.max_value) = leaf.format(values).unzip();
    }
    row.contains_null |= values.has_null;
    if leaf.is_float() {
        row.contains_nan = Some(row.contains_nan() || values.may_have_nan);
    }
    draft.put_if_changed(&row)
}

/// For a column that no retained row has.
fn clear_stale_bounds(draft: &mut Draft, leaf: &Leaf, need: Need) -> Planned {
    let no_values = Values::default();
    match stored_bounds(draft, leaf)? {
        Some(stored) if !can_stay(&stored, leaf, &no_values, need) => {
            write_bounds(draft, leaf, &no_values, need)
        }
        _ => Ok(()),
    }
}
