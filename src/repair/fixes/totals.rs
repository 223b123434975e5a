//! A table's row in `ducklake_table_stats`: its row count, its size and its next row id.

use crate::catalog::entities::{DataFile, TABLE_STATS, TableStats};
use crate::catalog::system::InlinedInsert;
use crate::catalog::{Fields, LARGEST_ID};
use crate::lake::TableId;
use crate::repair::draft::{Draft, Planned, manual};

/// The totals that follow from a table's stored rows.
pub struct Counted {
    /// Deleted rows included. When `record_count` equals the number of live rows, DuckLake takes it that none was
    /// ever deleted, and answers min() and max() from the bounds.
    pub rows_inserted: u64,
    pub live_bytes: u64,
}

pub fn count(draft: &mut Draft, table_id: TableId) -> Planned<Counted> {
    let mut rows_inserted = draft.of_table::<InlinedInsert>(table_id)?.len() as u64;
    let mut live_bytes = 0u64;
    for file in draft.of_table::<DataFile>(table_id)? {
        rows_inserted = rows_inserted.saturating_add(file.record_count);
        if file.lifetime().is_open() {
            live_bytes = live_bytes.saturating_add(file.file_size_bytes);
        }
    }
    Ok(Counted {
        rows_inserted,
        live_bytes,
    })
}

pub fn stored(draft: &mut Draft, table_id: TableId) -> Planned<Option<TableStats>> {
    draft.row(&TABLE_STATS.key(&[table_id.0]))
}

pub fn stored_or_empty(draft: &mut Draft, table_id: TableId) -> Planned<TableStats> {
    Ok(stored(draft, table_id)?.unwrap_or(TableStats {
        table_id: table_id.0,
        ..TableStats::default()
    }))
}

/// Raises the totals to what is stored. The client's own update may have counted a lost file already.
pub fn cover_files(draft: &mut Draft, table_id: TableId) -> Planned {
    let counted = count(draft, table_id)?;
    let mut row = stored_or_empty(draft, table_id)?;
    row.record_count = row.record_count.max(counted.rows_inserted);
    row.file_size_bytes = row.file_size_bytes.max(counted.live_bytes);
    draft.put(&row)
}

/// The id after the file's last row.
pub fn row_id_end(file: &DataFile) -> u64 {
    file.row_id_start().saturating_add(file.record_count)
}

/// Reserves row ids above every one that the table has used, and returns the first.
pub fn take_row_ids(draft: &mut Draft, table_id: TableId, count: u64) -> Planned<u64> {
    let mut first = 0;
    for file in draft.of_table::<DataFile>(table_id)? {
        first = first.max(row_id_end(&file));
    }
    for row in draft.of_table::<InlinedInsert>(table_id)? {
        first = first.max(row.row_id.saturating_add(1));
    }
    take_next_row_ids(draft, table_id, first, count)
}

/// As [`take_row_ids`], if no row has an id from `lowest` on that the totals do not know of.
pub fn take_next_row_ids(
    draft: &mut Draft,
    table_id: TableId,
    lowest: u64,
    count: u64,
) -> Planned<u64> {
    let mut totals = stored_or_empty(draft, table_id)?;
    let first = lowest.max(totals.next_row_id());
    let end = first.saturating_add(count);
    if end > LARGEST_ID {
        return manual("The table has no row ids left.");
    }
    totals.next_row_id = Some(end);
    draft.put(&totals)?;
    Ok(first)
}
