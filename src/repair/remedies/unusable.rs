//! Mends `row_unusable`: reads a mistyped value as what it spells, and takes a missing one from the rows that repeat it.

use std::collections::BTreeSet;

use super::place::number;
use super::raw::{Raw, agreed};
use super::{repeats, statistics};
use crate::ducklake::{Datum, Kind, format};
use crate::lake::RowId;
use crate::repair::draft::{Planned, manual};
use crate::repair::rows::*;

pub fn correct(lake: &mut Lake, sql_table: &str) -> Planned {
    let Some(table) = format::table_named(sql_table) else {
        return manual("Correct the value in the inlined table.");
    };
    let is_statistics = sql_table.ends_with("_stats");
    let mut has_changed = false;
    let mut to_rebuild = BTreeSet::new();
    for mut row in Raw::all(lake, table)? {
        // The later columns may follow from the earlier ones, and an id from the table's.
        let mut positions: Vec<_> = (0..table.columns.len()).collect();
        positions.sort_by_key(|&at| table.columns[at].name != "table_id");
        for at in positions {
            let column = &table.columns[at];
            if (column.accepts)(row.values[at].cell()) {
                continue;
            }
            let spelled = as_spelled(&row.values[at], column.kind);
            let right = match spelled {
                Some(value) => Some(value),
                None if is_statistics => None,
                None => derived(lake, &row, column.name)?,
            };
            if let Some(value) = right {
                row.set(lake, column.name, value)?;
                has_changed = true;
            } else if is_statistics {
                to_rebuild.extend(row.owner());
                drop_statistic(lake, &row, column.name)?;
                has_changed = true;
                break;
            }
        }
    }
    for table_id in to_rebuild {
        if lake.table(table_id).is_ok() {
            repeats::drop_repeats(lake, &RowId::TableStats(table_id))?;
            statistics::rebuild(lake, table_id)?;
        }
    }
    if !has_changed {
        return manual("No other row gives the right value. Correct it in the metadata table.");
    }
    Ok(())
}

/// Such as `' 7'`, `'7.0'` or `'true'`, which SQLite stores as they come.
fn as_spelled(value: &Datum, kind: Kind) -> Option<Datum> {
    let text = value
        .cell()
        .shown()?
        .trim()
        .trim_matches(['\'', '"'])
        .to_ascii_lowercase();
    match kind {
        Kind::Integer | Kind::PartialMax if text.is_empty() || text == "null" => None,
        Kind::Integer | Kind::PartialMax => {
            let whole = text
                .split_once('.')
                .filter(|(_, fraction)| fraction.bytes().all(|digit| digit == b'0'));
            whole
                .map_or(text.as_str(), |(whole, _)| whole)
                .parse()
                .ok()
                .map(number)
        }
        Kind::Flag if ["t", "true"].contains(&text.as_str()) => Some(Datum::Flag(true)),
        Kind::Flag if ["f", "false"].contains(&text.as_str()) => Some(Datum::Flag(false)),
        _ => None,
    }
}

/// Statistics are rebuilt, but the row ids that a table has handed out stay so.
fn drop_statistic(lake: &mut Lake, row: &Raw, column: &str) -> Planned {
    if row.table.name != TableStats::TABLE || column == "table_id" {
        return lake.backend.remove(row.handle);
    }
    let totals = ["record_count", "next_row_id", "file_size_bytes"];
    let cells = totals.map(|name| (name, number(row.id(name).unwrap_or(0))));
    lake.backend.update(row.handle, &cells)
}

fn derived(lake: &mut Lake, row: &Raw, column: &str) -> Planned<Option<Datum>> {
    let kind = row.table.name.trim_start_matches("ducklake_");
    let file_id = row.id("delete_file_id").or(row.id("data_file_id"));
    let id = match (kind, column) {
        ("column", "nulls_allowed") => return Ok(Some(Datum::Flag(true))),
        ("data_file", "data_file_id") => Some(id_of_data_file(lake, row)?),
        ("delete_file", "delete_file_id") => Some(lake.backend.take_file_id()?),
        ("data_file", "table_id") => {
            only_value(lake, FileStats::TABLE, "table_id", "data_file_id", file_id)?
        }
        ("delete_file" | "file_partition_value", "table_id") => only_value(
            lake,
            DataFile::TABLE,
            "table_id",
            "data_file_id",
            row.id("data_file_id"),
        )?,
        ("partition_info", "table_id") => only_value(
            lake,
            PartitionKey::TABLE,
            "table_id",
            "partition_id",
            row.id("partition_id"),
        )?,
        ("column_mapping", "table_id") => only_value(
            lake,
            DataFile::TABLE,
            "table_id",
            "mapping_id",
            row.id("mapping_id"),
        )?,
        ("data_file" | "delete_file", "begin_snapshot") => match file_id {
            Some(id) => lake.snapshot_that_took(id)?.map(|snapshot| snapshot.0),
            None => None,
        },
        // The next round finds the mismatch, and takes the value from the file.
        ("data_file" | "delete_file", "record_count" | "delete_count" | "file_size_bytes") => {
            Some(0)
        }
        // A later snapshot raises these above every id in use.
        ("snapshot", "schema_version" | "next_catalog_id" | "next_file_id") => {
            highest_before(lake, row, column)?
        }
        ("table" | "column" | "partition_info", "begin_snapshot") => {
            begin_of_definition(lake, row)?
        }
        _ => None,
    };
    Ok(id.map(number))
}

/// The value that all the rows with this id have, if they agree.
fn only_value(
    lake: &mut Lake,
    table: &str,
    column: &str,
    key: &str,
    id: Option<u64>,
) -> Planned<Option<u64>> {
    let Some(id) = id else {
        return Ok(None);
    };
    let rows = lake.backend.read(table, &[column], None, Some((key, id)))?;
    Ok(agreed(rows.iter().filter_map(|(_, values)| values[0].id())))
}

fn highest_before(lake: &mut Lake, row: &Raw, column: &str) -> Planned<Option<u64>> {
    let rows = lake
        .backend
        .read(Snapshot::TABLE, &["snapshot_id", column], None, None)?;
    let earlier = rows
        .iter()
        .filter(|(_, values)| values[0].id() < row.id("snapshot_id"));
    Ok(earlier
        .filter_map(|(_, values)| values[1].id())
        .max()
        .or(Some(0)))
}

/// Where the version before it ends, or else where its table begins.
fn begin_of_definition(lake: &mut Lake, row: &Raw) -> Planned<Option<u64>> {
    let own = lake.backend.read(
        row.table.name,
        &["column_id", "end_snapshot"],
        row.owner(),
        None,
    )?;
    let versions = own
        .iter()
        .filter(|(handle, values)| *handle != row.handle && values[0].id() == row.id("column_id"));
    let ends = versions.filter_map(|(_, values)| values[1].id());
    let earlier_end = ends
        .filter(|&end| row.id("end_snapshot").is_none_or(|own| end < own))
        .max();
    let mut first = None;
    for table in [Table::TABLE, Column::TABLE] {
        let rows = lake
            .backend
            .read(table, &["begin_snapshot"], row.owner(), None)?;
        first = first.or(rows.iter().filter_map(|(_, values)| values[0].id()).min());
    }
    Ok(earlier_end.or(first).filter(|_| row.owner().is_some()))
}

/// The id under which its statistics are stored. A new one would part the file from its deletes.
fn id_of_data_file(lake: &mut Lake, row: &Raw) -> Planned<u64> {
    let Some(table_id) = row.owner() else {
        return manual("The row names neither its file nor its table. Correct it by hand.");
    };
    let mut taken = BTreeSet::new();
    for table in [DataFile::TABLE, ScheduledFile::TABLE] {
        let rows = lake
            .backend
            .read(table, &["data_file_id"], Some(table_id), None)?;
        taken.extend(rows.iter().filter_map(|(_, values)| values[0].id()));
    }
    let mut described = lake.of_table::<FileStats>(table_id)?;
    described.retain(|stats| !taken.contains(&stats.data_file_id));
    let mut candidates: BTreeSet<_> = described.iter().map(|stats| stats.data_file_id).collect();
    if candidates.len() > 1 {
        let mut fitting = BTreeSet::new();
        for stats in &described {
            let begin = lake
                .snapshot_that_took(stats.data_file_id)?
                .map(|snapshot| snapshot.0);
            if stats.rows() == row.id("record_count") && begin == row.id("begin_snapshot") {
                fitting.insert(stats.data_file_id);
            }
        }
        candidates = fitting;
    }
    let deletes = lake
        .of_table::<DeleteFile>(table_id)?
        .into_iter()
        .map(|file| file.data_file_id);
    let inlined = lake
        .of_table::<InlinedDelete>(table_id)?
        .into_iter()
        .map(|row| row.data_file_id);
    let has_stray_deletes = deletes.chain(inlined).any(|id| !taken.contains(&id));
    match Vec::from_iter(candidates)[..] {
        [only] => Ok(only),
        _ if !has_stray_deletes => lake.backend.take_file_id(),
        _ => manual(
            "Several ids fit the file, and one of them has deletes. Give the row its id by hand.",
        ),
    }
}
