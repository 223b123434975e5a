//! Rows that are stored twice, and versions that overlap. The later one wins.

use std::collections::HashMap;

use super::place::{Place, Version};
use super::statistics;
use crate::ducklake::Datum;
use crate::lake::{RowId, TableId};
use crate::repair::draft::Planned;
use crate::repair::rows::{Changes, Lake, Snapshot, TableStats};

pub fn drop_repeats(lake: &mut Lake, row: &RowId) -> Planned {
    let place = Place::of(row)?;
    match *row {
        RowId::Snapshot(id) => raise_next_ids(lake, id.0)?,
        RowId::Changes(id) => join_change_lists(lake, id.0)?,
        RowId::TableStats(table_id) => raise_next_row_id(lake, table_id)?,
        _ => {}
    }
    for mut copies in by_key(lake, &place)? {
        match row {
            // An UPDATE repeats a row id, so these are versions.
            RowId::InlinedRow { .. } => order(lake, copies)?,
            _ if copies.len() == 1 => {}
            _ => {
                // A position is deleted from its first delete on.
                if matches!(row, RowId::InlinedDelete { .. }) {
                    copies.sort_by_key(|copy| std::cmp::Reverse(copy.begin));
                }
                // Neither of two bounds can be trusted to cover the other.
                if !matches!(row, RowId::ColumnStats { .. }) {
                    copies.pop();
                }
                copies
                    .iter()
                    .try_for_each(|copy| lake.backend.remove(copy.handle))?;
            }
        }
    }
    let is_statistics = matches!(
        row,
        RowId::TableStats(_) | RowId::ColumnStats { .. } | RowId::FileStats { .. }
    );
    match place.owner {
        Some(table_id) if is_statistics => statistics::rebuild(lake, table_id),
        _ => Ok(()),
    }
}

/// In the order of their first rows, so that the plan is the same in every run.
fn by_key(lake: &mut Lake, place: &Place) -> Planned<Vec<Vec<Version>>> {
    let mut positions = HashMap::<Vec<Datum>, usize>::new();
    let mut groups = Vec::<Vec<Version>>::new();
    for (key, version) in place.neighbours(lake)? {
        let position = *positions.entry(key).or_insert(groups.len());
        groups.resize_with(groups.len().max(position + 1), Vec::new);
        groups[position].push(version);
    }
    Ok(groups)
}

/// Both writers may have handed out ids.
fn raise_next_ids(lake: &mut Lake, snapshot_id: u64) -> Planned {
    let copies = lake.with_id::<Snapshot>("snapshot_id", snapshot_id)?;
    let Some(last) = copies.last() else {
        return Ok(());
    };
    let raise = |row: &mut Snapshot| {
        for copy in &copies {
            row.schema_version = row.schema_version.max(copy.schema_version);
            row.next_catalog_id = row.next_catalog_id.max(copy.next_catalog_id);
            row.next_file_id = row.next_file_id.max(copy.next_file_id);
        }
    };
    lake.update(last, raise).map(drop)
}

/// The rows of both commits begin at that snapshot.
fn join_change_lists(lake: &mut Lake, snapshot_id: u64) -> Planned {
    let copies = lake.with_id::<Changes>("snapshot_id", snapshot_id)?;
    let lists = copies
        .iter()
        .filter_map(|copy| copy.changes_made.as_deref());
    let mut lists: Vec<_> = lists.filter(|list| !list.is_empty()).collect();
    lists.dedup();
    match copies.last() {
        Some(last) if !lists.is_empty() => lake
            .update(last, |row| row.changes_made = Some(lists.join(",")))
            .map(drop),
        _ => Ok(()),
    }
}

fn raise_next_row_id(lake: &mut Lake, table_id: TableId) -> Planned {
    let next = lake.next_row_id(table_id)?;
    let last = lake.totals(table_id)?;
    lake.update(&last, |row: &mut TableStats| row.next_row_id = Some(next))
        .map(drop)
}

pub fn order_versions(lake: &mut Lake, row: &RowId) -> Planned {
    let versions = Place::of(row)?.versions(lake)?;
    order(lake, versions)
}

/// Of two that begin together, the one that was stored last is the later.
fn order(lake: &mut Lake, mut versions: Vec<Version>) -> Planned {
    versions.retain(|version| version.end.is_none_or(|end| end > version.begin));
    versions.sort_by_key(|version| version.begin);
    for (earlier, later) in versions.iter().zip(versions.iter().skip(1)) {
        if earlier.end.is_none_or(|end| end > later.begin) {
            earlier.set_end(lake, Some(later.begin))?;
        }
    }
    Ok(())
}
