//! Gives a data file that no row names its row.

use std::collections::{BTreeMap, HashSet};

use super::file_values::is_described_by;
use super::{partitions, statistics};
use crate::files::{Bound, Field, Footer, ValueKind};
use crate::lake::{FileId, TableId, paths};
use crate::repair::draft::{Planned, manual};
use crate::repair::rows::*;

pub fn has_only_columns_of(footer: &Footer, columns: &[Column]) -> bool {
    let written = footer.field_tree();
    let is_known = |field: &Field| {
        let mut versions = columns
            .iter()
            .filter(|column| column.column_id == field.id.0);
        // A list's or map's entries are named by Parquet's rules, not by the column.
        versions.any(|column| column.parent_column.is_some() || column.column_name == field.name)
    };
    !written.is_empty() && written.iter().all(is_known)
}

/// A row for a file that DuckLake wrote, without its id and its begin.
pub fn row_for(
    lake: &mut Lake,
    table_id: TableId,
    found: &Found,
    footer: &Footer,
) -> Planned<DataFile> {
    let keeps_row_ids = footer.row_id_position().is_some();
    let mut row = DataFile {
        table_id: table_id.0,
        file_format: Some("parquet".into()),
        record_count: footer.rows(),
        file_size_bytes: found.size,
        footer_size: Some(footer.length as i64),
        row_id_start: if keeps_row_ids {
            None
        } else {
            Some(lake.take_row_ids(table_id, footer.rows())?)
        },
        ..DataFile::default()
    };
    let directory = lake.directory_of(table_id)?;
    row.set_path(lake.path_to(&found.path, &directory)?);
    Ok(row)
}

/// Under its old id and begin if its statistics still give them, and else in the new snapshot.
pub fn register(lake: &mut Lake, table_id: TableId, path: &str) -> Planned {
    let Some(found) = lake.find_path(path.into(), None)? else {
        return manual("The file is gone.");
    };
    let directory = lake.directory_of(table_id)?;
    for file in lake.of_table::<DataFile>(table_id)? {
        if lake
            .find(&directory, &file)?
            .is_some_and(|own| own.object == found.object)
        {
            return manual(format!(
                "Data file {} names it already, and DuckLake's clean-up would delete it under the second row. Use rocklake_restore or rocklake_revert to bring an ended file back.",
                file.data_file_id
            ));
        }
    }
    let footer = lake.footer(&found)?;
    let columns = lake.of_table::<Column>(table_id)?;
    if !has_only_columns_of(&footer, &columns) {
        return manual(
            "The file's columns are not the table's. Add it with ducklake_add_data_files.",
        );
    }
    let described = described_without_row(lake, table_id)?;
    let mut fitting = described
        .iter()
        .filter(|(_, rows)| is_described_by(&footer, rows, &columns));
    if let (Some((&id, _)), None) = (fitting.next(), fitting.next()) {
        return insert_as(lake, table_id, id, &found, &footer);
    }
    unschedule(lake, &found)?;
    let mut row = row_for(lake, table_id, &found, &footer)?;
    row.data_file_id = lake.backend.take_file_id()?;
    let row = lake.begin_now(row)?;
    if lake
        .of_table::<Partitioning>(table_id)?
        .iter()
        .any(Dated::is_open)
    {
        partitions::assign(lake, &row)?;
    }
    statistics::rebuild(lake, table_id)
}

/// Takes it out of the files that DuckLake's clean-up will delete.
pub fn unschedule(lake: &mut Lake, file: &Found) -> Planned {
    let mut scheduled = lake.all::<ScheduledFile>()?;
    scheduled.retain(|row| paths::file_name(&row.path) == paths::file_name(&file.path));
    lake.remove_all(&scheduled)
}

/// The statistics of the files that have no row and were not replaced, by file id.
fn described_without_row(
    lake: &mut Lake,
    table_id: TableId,
) -> Planned<BTreeMap<u64, Vec<FileStats>>> {
    let mut known: HashSet<_> = lake
        .of_table::<DataFile>(table_id)?
        .iter()
        .map(File::id)
        .collect();
    known.extend(
        lake.all::<ScheduledFile>()?
            .iter()
            .map(|row| row.data_file_id),
    );
    let mut described = BTreeMap::<_, Vec<_>>::new();
    for row in lake.of_table::<FileStats>(table_id)? {
        if !known.contains(&row.data_file_id) {
            described.entry(row.data_file_id).or_default().push(row);
        }
    }
    Ok(described)
}

/// Of each file that has statistics and no row.
pub fn restore_rows(lake: &mut Lake, table_id: TableId) -> Planned {
    let mut ids = described_without_row(lake, table_id)?.into_keys();
    ids.try_for_each(|id| restore_row(lake, table_id, FileId(id)))
}

/// Finds the one unreferenced file that these statistics describe.
pub fn restore_row(lake: &mut Lake, table_id: TableId, file_id: FileId) -> Planned {
    let Some(statistics) = described_without_row(lake, table_id)?.remove(&file_id.0) else {
        return Ok(());
    };
    let (listing, directory) = (lake.listing()?, lake.directory_of(table_id)?);
    let columns = lake.of_table::<Column>(table_id)?;
    let files = lake.of_table::<DataFile>(table_id)?;
    let scheduled = lake.all::<ScheduledFile>()?;
    let stored = files
        .iter()
        .map(|file| &file.path)
        .chain(scheduled.iter().map(|row| &row.path));
    let named: HashSet<_> = stored.map(|path| paths::file_name(path)).collect();
    let mut fitting = Vec::new();
    for object in listing.objects() {
        let path = listing.location(object).to_string();
        let is_candidate =
            path.starts_with(&directory) && paths::is_lake_file(&path) && !object.holds_deletes();
        if is_candidate
            && !named.contains(object.name())
            && let Some(found) = lake.find_path(path, None)?
            && let Ok(footer) = lake.footer(&found)
            && is_described_by(&footer, &statistics, &columns)
        {
            fitting.push((found, footer));
        }
    }
    match fitting.as_slice() {
        [(found, footer)] => insert_as(lake, table_id, file_id.0, found, footer),
        others => manual(format!(
            "{} unreferenced files of the table fit its statistics. Name the right one in register_files, or add it with ducklake_add_data_files.",
            others.len()
        )),
    }
}

fn insert_as(
    lake: &mut Lake,
    table_id: TableId,
    id: u64,
    found: &Found,
    footer: &Footer,
) -> Planned {
    let Some(begin) = lake.snapshot_that_took(id)? else {
        return manual(format!("No snapshot has handed out the file id {id}."));
    };
    let mut row = row_for(lake, table_id, found, footer)?;
    row.data_file_id = id;
    row.begin_snapshot = begin.0;
    // A merged or flushed file is dated by its rows.
    if let Some(leaf) = footer.position_of(SNAPSHOT_COLUMN) {
        let written = footer
            .facts(leaf, Some(ValueKind::Decimal { scale: 0 }))
            .outer;
        if let (Some(Bound::Whole(first)), Some(Bound::Whole(last))) = (written.min, written.max) {
            row.begin_snapshot = first.try_into().unwrap_or(begin.0);
            row.partial_max = PartialMax(last.try_into().ok());
        }
    }
    if !lake.of_file::<PartitionValue>(table_id, id)?.is_empty() {
        let mut partitionings = lake.of_table::<Partitioning>(table_id)?.into_iter();
        row.partition_id = partitionings
            .find(|own| own.is_visible_at(begin))
            .map(|own| own.partition_id);
    }
    lake.insert(row).map(drop)
}
