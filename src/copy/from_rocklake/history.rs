//! The settings and the snapshots.

use std::collections::BTreeMap;

use chrono::Utc;
use rustc_hash::FxHashMap;
use uuid::Uuid;

use super::scan::each;
use crate::catalog::Catalog;
use crate::catalog::entities::{Metadata, SNAPSHOT, Schema, Snapshot, SnapshotChanges};
use crate::checks::NextIds;
use crate::copy::entity_rows::sql_row;
use crate::copy::inlined::{changes_of, columns_at};
use crate::copy::ledger::Remark;
use crate::copy::outlet::Outlet;
use crate::copy::sql_row::Value;
use crate::error::Result;
use crate::lake::paths;

pub fn send_settings(catalog: &Catalog, data_path: &str, out: &mut Outlet) -> Result<()> {
    let required = [
        ("version", "1.0".to_owned()),
        ("data_path", paths::as_directory(data_path)),
    ];
    each(catalog, out, |mut setting: Metadata, out| {
        if matches!(setting.scope(), "" | "global") {
            if required.iter().any(|(key, _)| *key == setting.key) {
                return Ok(());
            }
            setting.scope = None;
            setting.scope_id = None;
        }
        out.put_stored(&setting)
    })?;
    for (key, value) in required {
        out.put_stored(&Metadata {
            key: key.into(),
            value,
            ..Metadata::default()
        })?;
    }
    Ok(())
}

pub fn send_snapshots(catalog: &Catalog, next: NextIds, out: &mut Outlet) -> Result<()> {
    let latest = catalog.header.latest;
    let floor = catalog.header.floor.min(latest);
    let mut changes = FxHashMap::default();
    each(catalog, out, |row: SnapshotChanges, _| {
        changes.insert(row.snapshot_id, row);
        Ok(())
    })?;
    let mut schema_versions = BTreeMap::new();
    each(catalog, out, |snapshot: Snapshot, out| {
        schema_versions.insert(snapshot.snapshot_id, snapshot.schema_version);
        if snapshot.snapshot_id < floor {
            let why = "below the retention floor stayed behind.";
            out.ledger.count(None, Remark::Note, 1, "snapshot", why);
        } else if snapshot.snapshot_id < latest {
            put(&snapshot, changes.remove(&snapshot.snapshot_id), out)?;
        }
        Ok(())
    })?;

    date_changes_of_columns(&schema_versions, out)?;

    // DuckLake goes on from the last row, so that row must exist and be ahead of every id.
    let stored = catalog.readable::<Snapshot>(&SNAPSHOT.key(&[latest]))?;
    let mut last = stored.unwrap_or_else(|| Snapshot {
        snapshot_time: Utc::now().to_rfc3339(),
        schema_version: next.schema_version.saturating_add(1),
        ..Snapshot::default()
    });
    last.snapshot_id = latest;
    last.schema_version = last.schema_version.max(next.schema_version);
    last.next_catalog_id = Some(last.next_catalog_id().max(next.catalog).max(1));
    last.next_file_id = Some(last.next_file_id().max(next.file));
    let was_never_attached = latest == 0 && out.ledger.schema_name(0).is_none();
    if was_never_attached {
        out.put_stored(&Schema {
            schema_name: "main".into(),
            schema_uuid: Some(Uuid::new_v4().to_string()),
            path: Some("main/".into()),
            path_is_relative: Some(true),
            ..Schema::default()
        })?;
    }
    put(&last, changes.remove(&latest), out)
}

/// An import drops the tables' schema versions, without which DuckLake cannot merge files.
fn date_changes_of_columns(by_snapshot: &BTreeMap<u64, u64>, out: &mut Outlet) -> Result<()> {
    let mut undated = Vec::new();
    for (&table_id, columns) in out.columns() {
        for begin in changes_of(columns) {
            if !out.has_version_at(table_id, begin) && !columns_at(columns, begin).is_empty() {
                undated.push((table_id, begin));
            }
        }
    }
    for (table_id, begin) in undated {
        if let Some((_, &schema_version)) = by_snapshot.range(begin..).next() {
            out.date_version(table_id, schema_version, begin)?;
        }
    }
    Ok(())
}

fn put(snapshot: &Snapshot, changes: Option<SnapshotChanges>, out: &mut Outlet) -> Result<()> {
    let mut row = sql_row(snapshot)?;
    row.fill("next_catalog_id", Value::Integer(0));
    row.fill("next_file_id", Value::Integer(0));
    out.put(&row)?;
    let changes = changes.unwrap_or_default();
    out.put_stored(&SnapshotChanges {
        snapshot_id: snapshot.snapshot_id,
        changes_made: Some(changes.change_list().into_owned()),
        author: changes.author.or(snapshot.author.clone()),
        commit_message: changes.commit_message.or(snapshot.message.clone()),
        commit_extra_info: changes.commit_extra_info,
        ..SnapshotChanges::default()
    })
}
