//! Gives a file the partition values that its rows have, or takes it out of the partitioning if they have several.

use std::collections::HashMap;

use percent_encoding::percent_decode_str;

use crate::files::{Footer, PartitionTest, Transform, ValueKind};
use crate::lake::{ColumnId, ColumnType, FileId, TableId};
use crate::repair::draft::{Planned, manual};
use crate::repair::rows::*;

/// Each bucket is tried on every value.
const MOST_BUCKETS: i64 = 1024;
const NULL_IN_PATH: [&str; 2] = ["NULL", "__HIVE_DEFAULT_PARTITION__"];

enum Verdict {
    All(Option<String>),
    /// Also where it cannot be told.
    Mixed,
}

pub fn repartition(lake: &mut Lake, table_id: TableId, files: &[FileId]) -> Planned {
    let mut has_changed = false;
    for id in files {
        let file = lake.data_file(table_id, id.0)?;
        has_changed |= assign(lake, &file)?;
    }
    if !has_changed {
        return manual(
            "These files hold rows of several partitions, or lie outside their partition's directory. Insert them again if that makes queries slow.",
        );
    }
    Ok(())
}

/// False if the file is in no partition, and stays so.
pub fn assign(lake: &mut Lake, file: &DataFile) -> Planned<bool> {
    let table_id = TableId(file.table_id);
    let partitionings = lake.of_table::<Partitioning>(table_id)?;
    let current = partitionings.iter().find(|own| own.is_open());
    // DuckDB 1.5.5 prunes every file by the buckets of the current partitioning.
    let bucketed = match current {
        Some(own) if file.is_open() && keys_of(lake, own)?.iter().any(has_buckets) => Some(own),
        _ => None,
    };
    let named = partitionings
        .iter()
        .find(|own| Some(own.partition_id) == file.partition_id);
    let at_its_begin = partitionings
        .iter()
        .find(|own| own.is_visible_at(file.lifetime().begin));
    let stored = lake.of_file::<PartitionValue>(table_id, file.data_file_id)?;
    lake.remove_all(&stored)?;
    if let Some(partitioning) = bucketed.or(named).or(at_its_begin)
        && let Some(values) = values_of(lake, file, partitioning)?
        && can_be_merged(lake, file, &values)?
    {
        for value in values {
            lake.insert(value)?;
        }
        lake.update(file, |file| {
            file.partition_id = Some(partitioning.partition_id)
        })?;
        return Ok(true);
    }
    lake.update(file, |file| file.partition_id = None)?;
    if let Some(partitioning) = bucketed {
        // As RESET PARTITIONED BY does. Equality filters would otherwise skip the file.
        lake.end_now(std::slice::from_ref(partitioning))?;
        lake.backend.note_new_columns(table_id)?;
    }
    Ok(bucketed.is_some() || !stored.is_empty() || file.partition_id.is_some())
}

/// DuckLake fails on a merge unless every file of the partition has the directories of the oldest in its path.
fn can_be_merged(lake: &mut Lake, file: &DataFile, values: &[PartitionValue]) -> Planned<bool> {
    if file.path_is_relative == Some(false) {
        return Ok(!file.is_open());
    }
    let Some((directories, _)) = file.path.rsplit_once('/') else {
        let table_id = TableId(file.table_id);
        let mut older = lake.of_table::<DataFile>(table_id)?;
        older.retain(|other| {
            other.is_open()
                && other.path.contains('/')
                && other.begin_snapshot <= file.begin_snapshot
        });
        let value = |row: &PartitionValue| (row.partition_key_index, row.partition_value.clone());
        let own: Vec<_> = values.iter().map(value).collect();
        let mut shared = HashMap::<u64, usize>::new();
        for row in lake
            .of_table::<PartitionValue>(table_id)?
            .iter()
            .filter(|row| own.contains(&value(row)))
        {
            *shared.entry(row.data_file_id).or_default() += 1;
        }
        return Ok(older
            .iter()
            .all(|other| shared.get(&other.data_file_id) != Some(&own.len())));
    };
    let in_path = directories
        .split('/')
        .map(|part| part.split_once('=').map(|(_, value)| value_in_path(value)));
    Ok(in_path.eq(values.iter().map(|row| Some(row.partition_value.clone()))))
}

fn value_in_path(text: &str) -> Option<String> {
    (!NULL_IN_PATH.contains(&text)).then(|| percent_decode_str(text).decode_utf8_lossy().into())
}

fn keys_of(lake: &mut Lake, partitioning: &Partitioning) -> Planned<Vec<PartitionKey>> {
    lake.with_id("partition_id", partitioning.partition_id)
}

fn transform_of(key: &PartitionKey) -> Transform {
    Transform::named(key.transform.as_deref().unwrap_or_default())
}

fn has_buckets(key: &PartitionKey) -> bool {
    matches!(transform_of(key), Transform::Bucket(_))
}

/// `None` unless all the file's rows are in one partition.
fn values_of(
    lake: &mut Lake,
    file: &DataFile,
    partitioning: &Partitioning,
) -> Planned<Option<Vec<PartitionValue>>> {
    let table_id = TableId(file.table_id);
    let keys = keys_of(lake, partitioning)?;
    let directory = lake.directory_of(table_id)?;
    let found = lake.existing(&directory, file)?;
    let footer = lake.footer(&found)?;
    let leaves = lake.column_ids(file, &footer)?;
    let mut columns = lake.of_table::<Column>(table_id)?;
    columns.sort_by_key(Dated::lifetime);
    let mut values = Vec::new();
    for key in &keys {
        let Some(column) = columns
            .iter()
            .rfind(|column| column.column_id == key.column_id)
        else {
            return Ok(None);
        };
        let verdict = match leaves
            .iter()
            .position(|&id| id == Some(ColumnId(key.column_id)))
        {
            Some(leaf) => of_leaf(lake, &found, &footer, leaf, column, transform_of(key))?,
            None if transform_of(key) == Transform::Identity => {
                in_path(&found.path, &column.column_name)
            }
            None => Verdict::Mixed,
        };
        let Verdict::All(partition_value) = verdict else {
            return Ok(None);
        };
        values.push(PartitionValue {
            handle: None,
            data_file_id: file.data_file_id,
            table_id: file.table_id,
            partition_key_index: key.partition_key_index,
            partition_value,
        });
    }
    Ok((!values.is_empty()).then_some(values))
}

/// An added file may have a column only in the name of a directory.
fn in_path(path: &str, column: &str) -> Verdict {
    let mut parts = path.split('/').filter_map(|part| part.split_once('='));
    match parts.rfind(|(name, _)| name.eq_ignore_ascii_case(column)) {
        Some((_, value)) => Verdict::All(value_in_path(value)),
        None => Verdict::Mixed,
    }
}

fn of_leaf(
    lake: &Lake,
    file: &Found,
    footer: &Footer,
    leaf: usize,
    column: &Column,
    transform: Transform,
) -> Planned<Verdict> {
    let kind = ValueKind::of(&column.column_type);
    let facts = footer.facts(leaf, kind);
    match facts.nulls {
        Some(0) => {}
        Some(nulls) if nulls == facts.values => return Ok(Verdict::All(None)),
        _ => return Ok(Verdict::Mixed),
    }
    let least = kind.zip(facts.reached.min.as_ref());
    let candidates = match transform {
        Transform::Identity if facts.reached.min == facts.reached.max => {
            let text = least.and_then(|(kind, value)| match (kind, kind.format(value)?) {
                (ValueKind::Boolean, flag) => Some((flag == "1").to_string()),
                (_, text) => Some(text),
            });
            return Ok(text.map_or(Verdict::Mixed, |text| Verdict::All(Some(text))));
        }
        Transform::Bucket(count) if count <= MOST_BUCKETS => Vec::from_iter(0..count),
        _ => Vec::from_iter(least.and_then(|(kind, value)| transform.part_of(kind, value))),
    };
    let Some(column_type) = ColumnType::of(&column.column_type).filter(|_| !candidates.is_empty())
    else {
        return Ok(Verdict::Mixed);
    };
    let test = |&stated: &i64| PartitionTest {
        leaf,
        transform,
        stated,
        column_type,
        kind,
    };
    let failed = lake
        .pages(file, footer, candidates.iter().map(test).collect(), None)?
        .failed_tests;
    let passed: Vec<_> = candidates
        .iter()
        .filter(|&&value| failed.iter().all(|test| test.stated != value))
        .collect();
    Ok(match passed[..] {
        [value] => Verdict::All(Some(value.to_string())),
        _ => Verdict::Mixed,
    })
}
