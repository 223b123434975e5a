//! A plain DuckLake's audit entries. They are those of a RockLake catalog, each in a row of a table of our own.

use super::changes::create;
use crate::ducklake::{AUDIT_TABLE, Backend, Datum, Metadata, SqlColumn, SqlTable};
use crate::error::Result;
use crate::lake::SnapshotId;
use crate::repair::audit::{self, Entries, Record, StoredEntry};

const COLUMNS: [(&str, &str); 4] = [
    ("entry_number", "BIGINT"),
    ("repair_id", "VARCHAR"),
    ("snapshot_id", "BIGINT"),
    ("entry", "VARCHAR"),
];

/// Oldest first.
pub fn entries(metadata: &Metadata) -> Result<Vec<StoredEntry>> {
    let mut rows = Vec::new();
    metadata.each_row(AUDIT_TABLE, &COLUMNS.map(|(name, _)| name), |row| {
        let [number, name, snapshot_id, entry] = row.cells();
        let id = |cell: crate::ducklake::Cell| cell.unsigned().ok().flatten().unwrap_or(0);
        let key = audit::key(
            SnapshotId(id(snapshot_id)),
            &name.shown().unwrap_or_default(),
        );
        rows.push((
            key,
            id(number),
            entry.shown().unwrap_or_default().into_owned(),
        ));
        Ok(())
    })?;
    rows.sort();
    let mut entries = Entries::default();
    for (key, number, json) in rows {
        entries.add(&key, number, Ok(json.as_bytes()));
    }
    Ok(entries.oldest_first())
}

/// The statements that store the record. `snapshot` is the latest once its steps are applied.
pub(super) fn statements(
    metadata: &Metadata,
    record: Record,
    snapshot: SnapshotId,
) -> Result<Vec<String>> {
    let columns = COLUMNS.map(|(name, declared_type)| SqlColumn {
        name: name.into(),
        declared_type: declared_type.into(),
    });
    let table = SqlTable {
        schema: metadata.schema().into(),
        name: AUDIT_TABLE.into(),
        columns: columns.into(),
    };
    let mut statements = Vec::new();
    if metadata.table(AUDIT_TABLE).is_none() {
        statements.push(create(metadata, &table));
    }
    let name = metadata.name_in_sql(&table);
    let backend: Backend = metadata.address().backend();
    for (own_name, json) in record.to_stored(snapshot)? {
        let [own_name, json] = [own_name, json].map(|text| Datum::Text(text).literal(backend));
        statements.push(format!(
            "INSERT INTO {name} SELECT count(*) + 1, {own_name}, {snapshot}, {json} FROM {name}"
        ));
    }
    Ok(statements)
}
