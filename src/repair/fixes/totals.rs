//! A table's row in `ducklake_table_stats`: its row count, its size and its next row id.

use crate::catalog::LARGEST_ID;
use crate::catalog::entities::{TABLE_STATS, TableStats};
use crate::lake::TableId;
use crate::repair::draft::{Draft, Planned, manual};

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
    let mut row = stored_or_empty(draft, table_id)?;
    let files = draft.files_of(table_id)?;
    row.record_count = row.record_count.max(files.rows_inserted());
    row.file_size_bytes = row.file_size_bytes.max(files.live_bytes());
    draft.put(&row)
}

/// Reserves row ids above every one that the table has used, and returns the first.
pub fn take_row_ids(draft: &mut Draft, table_id: TableId, count: u64) -> Planned<u64> {
    let mut totals = stored_or_empty(draft, table_id)?;
    let first = draft
        .files_of(table_id)?
        .next_row_id()
        .max(totals.next_row_id());
    let end = first.saturating_add(count);
    if end > LARGEST_ID {
        return manual("The table has no row ids left.");
    }
    totals.next_row_id = Some(end);
    draft.put(&totals)?;
    Ok(first)
}
