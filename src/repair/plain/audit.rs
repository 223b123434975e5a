//! A plain DuckLake's audit entries. They are those of a RockLake catalog, each in a row of a table of our own.

use super::changes::create;
use crate::ducklake::{AUDIT_TABLE, Backend, Datum, Metadata, SqlColumn, SqlTable};
use crate::error::Result;
use crate::lake::SnapshotId;
use crate::repair::audit::{self, Content, Record, StoredEntry};

const COLUMNS: [(&str, &str); 4] = [
    ("entry_number", "BIGINT"),
    ("repair_id", "VARCHAR"),
    ("snapshot_id", "BIGINT"),
    ("entry", "VARCHAR"),
];

/// Oldest first.
pub fn entries(metadata: &Metadata) -> Result<Vec<StoredEntry>> {
    let mut entries = Vec::new();
    metadata.each_row(AUDIT_TABLE, &COLUMNS.map(|(name, _)| name), |row| {
        let [number, repair_id, snapshot_id, entry] = row.cells();
        let id = |cell: crate::ducklake::Cell| cell.unsigned().ok().flatten().unwrap_or(0);
        entries.push(StoredEntry {
            key: audit::key(
                SnapshotId(id(snapshot_id)),
                &repair_id.shown().unwrap_or_default(),
            ),
            seq: id(number),
            content: Content::of_json(entry.shown().unwrap_or_default().as_bytes()),
        });
        Ok(())
    })?;
    entries.sort_by_key(|entry| entry.seq);
    Ok(entries)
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
    let repair_id = Datum::Text(record.repair_id.clone()).literal(backend);
    let entry = Datum::Text(record.into_json(snapshot)?).literal(backend);
    statements.push(format!(
        "INSERT INTO {name} SELECT count(*) + 1, {repair_id}, {snapshot}, {entry} FROM {name}"
    ));
    Ok(statements)
}
