//! Turns the rows that a table has many of into what the checker takes.

use super::decode::{BadRow, decode};
use super::keys::row_at;
use super::streams::Streams;
use crate::catalog::FileBounds;
use crate::catalog::entities::*;
use crate::catalog::system::{INLINED_DELETE, INLINED_INSERT, InlinedDelete, InlinedInsert};
use crate::checks::engine::{BoundsSink, InlinedContents, SliceContents};
use crate::error::Result;
use crate::lake::{ColumnId, FileId, Flags, TableId, VariantStats};
use crate::store::Row;

pub fn read_inlined(streams: &mut Streams, table_id: TableId) -> Result<InlinedContents> {
    let mut inlined = InlinedContents::default();
    let has_all_rows = streams.each(&INLINED_INSERT, table_id, |row| {
        inlined
            .rows
            .push(decode::<InlinedInsert>(&INLINED_INSERT, row)?.into());
        Ok(())
    })?;
    let has_all_deletes = streams.each(&INLINED_DELETE, table_id, |row| {
        inlined
            .deletes
            .push(decode::<InlinedDelete>(&INLINED_DELETE, row)?.into());
        Ok(())
    })?;
    inlined.has_unreadable_rows = !has_all_rows || !has_all_deletes;
    Ok(inlined)
}

pub fn add_partition_value(row: Row, contents: &mut SliceContents) -> Result<(), Box<BadRow>> {
    let value: FilePartitionValue = decode(&FILE_PARTITION_VALUE, row)?;
    contents.partition_values.push(value.into());
    Ok(())
}

pub fn add_variant_stats(row: Row, contents: &mut SliceContents) -> Result<(), Box<BadRow>> {
    let stats: FileVariantStats = decode(&FILE_VARIANT_STATS, row)?;
    contents.variant_stats.push(VariantStats {
        // The hash in its key may not be the one that we would compute.
        row: row_at(row.key),
        column_id: ColumnId(stats.column_id),
        data_file_id: FileId(stats.data_file_id),
        shredded_type: stats.shredded_type.unwrap_or_default(),
        min: stats.min_value,
        max: stats.max_value,
    });
    Ok(())
}

#[inline(always)]
pub fn push_bounds(row: Row, sink: &mut BoundsSink) -> Result<(), Box<BadRow>> {
    let decoded: FileColumnStats;
    let bounds = match FileBounds::in_place(row) {
        Some(bounds) => bounds,
        None => {
            decoded = decode(&FILE_COLUMN_STATS, row)?;
            (&decoded).into()
        }
    };
    sink.push(
        ColumnId(bounds.column_id),
        FileId(bounds.data_file_id),
        bounds.min,
        bounds.max,
        Flags::of_counts(
            bounds.null_count,
            bounds.value_count,
            Some(bounds.contains_nan),
        ),
    );
    Ok(())
}
