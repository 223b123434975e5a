//! Impossible values in the rows of files. The witnesses are the snapshots' counters, the statistics and the files.

use std::collections::HashSet;

use crate::ducklake::{Datum, format};
use crate::lake::{ObjectKind, SnapshotId, TableId};
use crate::repair::draft::Planned;
use crate::repair::remedies::lost_files::has_only_columns_of;
use crate::repair::remedies::raw::{Raw, agreed};
use crate::repair::rows::*;

pub fn correct_rows(lake: &mut Lake) -> Planned {
    let tables: HashSet<_> = lake
        .all::<Table>()?
        .iter()
        .map(|own| own.table_id)
        .collect();
    let mut deletes = Raw::all(lake, &format::DELETE_FILE)?;
    for mut file in Raw::all(lake, &format::DATA_FILE)? {
        let Some(id) = file.id("data_file_id") else {
            continue;
        };
        if file.owner().is_some_and(|owner| !tables.contains(&owner.0)) {
            let statistics = lake.with_id::<FileStats>("data_file_id", id)?;
            if let Some(owner) = agreed(statistics.iter().map(|row| row.table_id)) {
                file.set_id(lake, "table_id", Some(owner))?;
            }
        }
        correct_begin(lake, &mut file, id)?;
        if file.ends_before_it_begins() {
            let is_live_delete =
                |own: &Raw| own.id("data_file_id") == Some(id) && own.id("end_snapshot").is_none();
            if deletes.iter().any(is_live_delete) || !may_have_ended(lake, &file)? {
                file.set_id(lake, "end_snapshot", None)?;
            }
        }
    }
    for at in 0..deletes.len() {
        if let Some(id) = deletes[at].id("delete_file_id") {
            correct_begin(lake, &mut deletes[at], id)?;
        }
        correct_format(lake, &mut deletes[at])?;
        if deletes[at].ends_before_it_begins() {
            let end = end_of_deletes(lake, &deletes[at], &deletes)?;
            deletes[at].set_id(lake, "end_snapshot", end)?;
        }
    }
    Ok(())
}

/// A file begins in the snapshot that handed out its id, unless it was dated back.
fn correct_begin(lake: &mut Lake, file: &mut Raw, id: u64) -> Planned {
    let begin = file.id("begin_snapshot");
    let is_impossible = begin > Some(lake.around.history.latest.0) || file.ends_before_it_begins();
    if !is_impossible || file.id("partial_max").is_some() {
        return Ok(());
    }
    match lake.snapshot_that_took(id)? {
        Some(taken_at) if begin > Some(taken_at.0) => {
            file.set_id(lake, "begin_snapshot", Some(taken_at.0))
        }
        _ => Ok(()),
    }
}

fn may_have_ended(lake: &mut Lake, file: &Raw) -> Planned<bool> {
    let (Some(table_id), Some(begin)) = (file.owner(), file.id("begin_snapshot").map(SnapshotId))
    else {
        return Ok(true);
    };
    let changes = lake.changes()?;
    let last_removal =
        changes.last_of_table(table_id, |verb| verb.is_delete() || verb.is_maintenance());
    let was_dropped = !changes
        .drops_of(ObjectKind::Table, table_id.into())
        .is_empty();
    Ok(was_dropped || last_removal >= Some(begin) || lake.around.history.oldest() > begin)
}

/// It lasts until the next delete file of its data file, or as long as that file.
fn end_of_deletes(lake: &mut Lake, row: &Raw, all: &[Raw]) -> Planned<Option<u64>> {
    let data_file = row.id("data_file_id");
    let siblings = all.iter().filter(|own| own.id("data_file_id") == data_file);
    let mut ends: Vec<_> = siblings.map(|own| own.id("begin_snapshot")).collect();
    if let Some((table_id, id)) = row.owner().zip(data_file) {
        ends.push(lake.data_file(table_id, id)?.end_snapshot);
    }
    let begin = row.id("begin_snapshot");
    Ok(ends.into_iter().filter(|end| *end > begin).min().flatten())
}

fn correct_format(lake: &mut Lake, row: &mut Raw) -> Planned {
    let formats = ["parquet", "puffin"];
    let stored = row.text("format").unwrap_or_default().to_ascii_lowercase();
    let path = row.text("path").unwrap_or_default();
    match formats.iter().find(|format| path.ends_with(*format)) {
        Some(format) if !formats.contains(&stored.as_str()) => row.set_text(lake, "format", format),
        _ => Ok(()),
    }
}

pub fn correct_mappings(lake: &mut Lake) -> Planned {
    let mut files = lake.all::<DataFile>()?;
    files.retain(|file| file.mapping_id.is_some());
    let mut known: HashSet<_> = lake
        .all::<Mapping>()?
        .iter()
        .map(|own| own.mapping_id)
        .collect();
    let fields = lake.all::<NameMapping>()?;
    let with_fields: HashSet<_> = fields.iter().map(|own| own.mapping_id).collect();
    for file in &files {
        let Some(id) = file.mapping_id.filter(|id| !known.contains(id)) else {
            continue;
        };
        if with_fields.contains(&id) {
            let [mapping_id, table_id] =
                [id, file.table_id].map(crate::repair::remedies::place::number);
            let by_name = Datum::Text("map_by_name".into());
            let cells = [
                ("mapping_id", mapping_id),
                ("table_id", table_id),
                ("type", by_name),
            ];
            lake.backend.insert(Mapping::TABLE, None, &cells)?;
            known.insert(id);
        } else if needs_no_mapping(lake, file)? {
            lake.update(file, |file| file.mapping_id = None)?;
        }
    }
    if !lake.backend.has_column(NameMapping::TABLE, "is_partition") {
        return Ok(());
    }
    for field in fields.iter().filter(|own| own.is_partition.is_none()) {
        let key = format!("{}=", field.source_name.as_deref().unwrap_or_default());
        let is_in_path =
            |file: &DataFile| file.mapping_id == Some(field.mapping_id) && file.path.contains(&key);
        if !files.iter().any(is_in_path) {
            lake.update(field, |field| field.is_partition = Some(false))?;
        }
    }
    Ok(())
}

/// DuckLake wrote it for this table, with field ids.
fn needs_no_mapping(lake: &mut Lake, file: &DataFile) -> Planned<bool> {
    let table_id = TableId(file.table_id);
    let directory = lake.directory_of(table_id)?;
    let footer = lake.footer_if_sound(&directory, file, file.record_count)?;
    let columns = lake.of_table(table_id)?;
    Ok(footer.is_some_and(|footer| has_only_columns_of(&footer, &columns)))
}
