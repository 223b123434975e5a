//! A catalog's vital signs.

mod census;
mod fencing;
mod holds;
pub mod plain;

pub use census::Census;
pub use holds::{Hold, HoldKind, holds};

use chrono::{DateTime, Utc};

use crate::catalog::entities::{
    SNAPSHOT, SNAPSHOT_CHANGES, Snapshot, SnapshotChanges, TABLE, Table,
};
use crate::catalog::system::{TABLE_SCHEMA_INDEX, WRITER_EPOCH};
use crate::catalog::{Catalog, Stored, parse_time};
use crate::error::Result;
use crate::lake::{Change, ObjectKind, parse_changes};
use crate::store::KeyRange;
use crate::text::counted;

/// Past this many tables in one commit, one scan of all tables is cheaper than a lookup for each.
const LOOKED_UP_TABLES: usize = 8;

pub struct Inspection {
    pub snapshot: Option<Snapshot>,
    pub changes: Option<SnapshotChanges>,
    pub tables_modified: Vec<String>,
    pub catalog_version: Option<String>,
    pub writer_fenced: Option<bool>,
    pub oldest_time: Option<DateTime<Utc>>,
    pub holds: Vec<Hold>,
    pub census: Option<Census>,
    pub advice: Vec<String>,
}

/// Without the census, the cost does not depend on the catalog's size.
pub fn inspect(catalog: &Catalog, snapshot: u64, take_census: bool) -> Result<Inspection> {
    let changes: Option<SnapshotChanges> = catalog.readable(&SNAPSHOT_CHANGES.key(&[snapshot]))?;
    let mut retained = catalog.database.scan(KeyRange {
        start: SNAPSHOT.key(&[catalog.header.floor]),
        ..SNAPSHOT.range()
    })?;
    let oldest = retained
        .next_row()?
        .and_then(|row| Snapshot::from_value(row.value).ok());
    drop(retained);
    let mut inspection = Inspection {
        snapshot: catalog.readable(&SNAPSHOT.key(&[snapshot]))?,
        tables_modified: changes
            .as_ref()
            .map(|changes| tables_modified(catalog, changes))
            .transpose()?
            .unwrap_or_default(),
        changes,
        catalog_version: catalog.setting("version")?,
        writer_fenced: fencing::writer_fenced(catalog)?,
        oldest_time: oldest.and_then(|oldest| parse_time(&oldest.snapshot_time)),
        holds: holds(catalog)?
            .0
            .into_iter()
            .filter(Hold::blocks_gc)
            .collect(),
        census: take_census
            .then(|| Census::take(catalog, snapshot))
            .transpose()?,
        advice: Vec::new(),
    };
    inspection.advice = advice(catalog, &inspection);
    Ok(inspection)
}

fn tables_modified(catalog: &Catalog, changes: &SnapshotChanges) -> Result<Vec<String>> {
    let (mut names, mut ids) = (Vec::new(), std::collections::BTreeSet::new());
    for change in parse_changes(&changes.change_list()) {
        match change {
            Change::Created {
                kind: ObjectKind::Table,
                name,
                ..
            } => names.push(name),
            Change::Dropped {
                kind: ObjectKind::Table,
                id,
            } => ids.extend([id.0]),
            Change::OfTable { table_id, .. } => ids.extend([table_id.0]),
            _ => {}
        }
    }
    ids.extend(changes.table_id);
    let mut ranges = Vec::new();
    for &id in ids.iter().take(LOOKED_UP_TABLES) {
        let schema = catalog
            .database
            .get(&TABLE_SCHEMA_INDEX.key(&[id]))?
            .and_then(|row| TABLE_SCHEMA_INDEX.decode_number(&row.value).ok());
        ranges.extend(schema.map(|schema| KeyRange::prefix(&TABLE.key(&[schema, id]))));
    }
    let mut by_id = std::collections::BTreeMap::new();
    for range in if ranges.len() == ids.len() {
        ranges
    } else {
        vec![TABLE.range()]
    } {
        catalog.each_readable(range, |table: Table| {
            if ids.contains(&table.table_id) && table.begin_snapshot <= changes.snapshot_id {
                by_id.insert(table.table_id, table.table_name);
            }
        })?;
    }
    names.extend(by_id.into_values());
    names.sort();
    names.dedup();
    Ok(names)
}

fn advice(catalog: &Catalog, inspection: &Inspection) -> Vec<String> {
    let (header, mut advice) = (&catalog.header, Vec::new());
    if inspection.writer_fenced == Some(true) {
        advice.push("Another process opened the catalog for writing after the server did. If that server still runs, restart it: it cannot commit.".into());
    }
    // Before RockLake 0.28 the epoch was a time in milliseconds.
    if let Some(epoch) = header
        .number(&WRITER_EPOCH)
        .filter(|epoch| (11..1_000_000_000_000).contains(epoch))
    {
        advice.push(format!("The writer has been started {epoch} times. If you did not expect that, look for crashes or for two servers."));
    }
    match header.latest.saturating_sub(header.floor) {
        window if window > 10_000 => advice.push(format!(
            "{window} snapshots are retained. `rocklake gc apply` would shorten the history."
        )),
        window if window < 1_000 && header.latest >= 1_000 => {
            advice.push(format!(
                "Only {window} snapshots are retained. Keep more if readers or recovery need to go further back."
            ));
        }
        _ => {}
    }
    let Some(census) = &inspection.census else {
        return advice;
    };
    if census.unreadable_rows > 0 {
        advice.push(format!(
            "The counts leave out {}. Run rocklake_verify().",
            counted(census.unreadable_rows, "undecodable row")
        ));
    }
    if census.delete_files > 0 {
        advice.push("The lake has live delete files, which RockLake 0.47.11 cannot serve to DuckDB. If clients fail with \"out of buffer\", rocklake_report() says how to mend that.".into());
    }
    if census.superseded_percent() > 50.0 {
        advice.push(format!(
            "{:.0}% of the versioned rows are superseded. `rocklake gc apply` and `excise` remove some of them.",
            census.superseded_percent()
        ));
    }
    if census.tables_with_many_small_files > 0 {
        advice.push(format!(
            "There are over {} files under {} MiB in {}. Insert in larger batches; merging through RockLake 0.47 doubles rows.", census::MANY_FILES, census::SMALL_FILE_BYTES >> 20, counted(census.tables_with_many_small_files, "table")
        ));
    }
    if census.inlined_inserts > 10_000 {
        advice.push(format!(
            "{} rows are inlined in the catalog. Lower DATA_INLINING_ROW_LIMIT, and flush them to Parquet.",
            census.inlined_inserts
        ));
    }
    advice
}
