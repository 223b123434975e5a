//! The rows that only repeat what other rows or the metadata's own tables say.

use std::collections::{HashMap, HashSet};

use crate::ducklake::format;
use crate::lake::{InlinedTable, TableId};
use crate::repair::draft::Planned;
use crate::repair::remedies::raw::{Raw, agreed};
use crate::repair::rows::{DataFile, Lake};

/// The files of an encrypted lake have keys, and no others do.
pub fn correct_encrypted(lake: &mut Lake) -> Planned {
    let files = lake.all::<DataFile>()?;
    let Some(is_encrypted) = agreed(files.iter().map(|file| file.encryption_key.is_some())) else {
        return Ok(());
    };
    for mut row in Raw::all(lake, &format::METADATA)? {
        let is_flag = matches!(row.text("value").as_deref(), Some("true" | "false"));
        if row.text("key").as_deref() == Some("encrypted") && !is_flag {
            row.set_text(lake, "value", &is_encrypted.to_string())?;
        }
    }
    Ok(())
}

/// An inlined table's name holds its table's id and its schema version.
pub fn correct_inlined_tables(lake: &mut Lake) -> Planned {
    let rows = Raw::all(lake, &format::INLINED_DATA_TABLES)?;
    let mut listed = HashMap::<_, usize>::new();
    for name in rows.iter().filter_map(|row| row.text("table_name")) {
        *listed.entry(name).or_default() += 1;
    }
    let mut named_now = HashSet::new();
    for mut row in rows {
        let exists = |name: &String| lake.backend.has_column(name, "row_id");
        let stored = row.text("table_name").filter(exists);
        let by_ids = row.owner().zip(row.id("schema_version"));
        let by_ids = by_ids.map(|(table_id, schema_version)| {
            InlinedTable {
                table_id,
                schema_version,
            }
            .name()
        });
        let unlisted = by_ids.filter(|name| exists(name) && !listed.contains_key(name));
        if let Some(name) = unlisted.filter(|name| named_now.insert(name.clone())) {
            if stored.is_none_or(|stored| listed[&stored] > 1) {
                row.set_text(lake, "table_name", &name)?;
            }
        } else if let Some((table_id, version)) = stored.as_deref().and_then(ids_in) {
            row.set_id(lake, "table_id", Some(table_id.0))?;
            row.set_id(lake, "schema_version", Some(version))?;
        }
    }
    Ok(())
}

fn ids_in(name: &str) -> Option<(TableId, u64)> {
    let (table_id, version) = name
        .strip_prefix("ducklake_inlined_data_")?
        .split_once('_')?;
    Some((TableId(table_id.parse().ok()?), version.parse().ok()?))
}

/// A schema version begins in the first snapshot that has it.
pub fn correct_schema_versions(lake: &mut Lake) -> Planned {
    let mut begins = HashMap::new();
    for pair in lake.snapshots()?.windows(2) {
        let (before, own) = (&pair[0], &pair[1]);
        if before.snapshot_id + 1 == own.snapshot_id && before.schema_version < own.schema_version {
            begins.entry(own.schema_version).or_insert(own.snapshot_id);
        }
    }
    for mut row in Raw::all(lake, &format::SCHEMA_VERSIONS)? {
        if let Some(&begin) = row.id("schema_version").and_then(|own| begins.get(&own)) {
            row.set_id(lake, "begin_snapshot", Some(begin))?;
        }
    }
    Ok(())
}
