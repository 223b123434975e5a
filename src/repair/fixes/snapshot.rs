//! The snapshot that a repair writes, and the ids that it hands out.

use chrono::{DateTime, Utc};

use crate::catalog::entities::{
    COLUMN, COLUMN_TAG, INLINED_DATA_TABLES, MACRO, PARTITION_INFO, SCHEMA, SNAPSHOT, SORT_INFO,
    SchemaVersions, Snapshot, SnapshotChanges, TABLE, TAG, VIEW,
};
use crate::catalog::system::{NEXT_CATALOG_ID, NEXT_FILE_ID, NEXT_SNAPSHOT_ID};
use crate::catalog::{Entity, LARGEST_ID, Stored, parse_time};
use crate::checks::NextIds;
use crate::lake::{FileId, REPAIR_AUTHOR, RepairNote, SnapshotId, TableId};
use crate::repair::draft::{Draft, Planned, manual};

/// What a client caches under a schema version.
static DEFINITIONS: [&Entity; 10] = [
    &SCHEMA,
    &TABLE,
    &COLUMN,
    &VIEW,
    &MACRO,
    &INLINED_DATA_TABLES,
    &PARTITION_INFO,
    &SORT_INFO,
    &TAG,
    &COLUMN_TAG,
];

pub struct NewSnapshot {
    pub id: SnapshotId,
    /// The snapshot before it.
    latest: SnapshotId,
    next: NextIds,
}

impl NewSnapshot {
    pub fn after(latest: SnapshotId, next: NextIds) -> Self {
        Self {
            id: SnapshotId(latest.0.saturating_add(1)),
            latest,
            next,
        }
    }

    pub fn require_possible(&self) -> Planned {
        let ids = [
            self.id.0,
            self.next.catalog,
            self.next.file,
            self.next.schema_version,
        ];
        if ids.iter().any(|&id| id >= LARGEST_ID) {
            return manual("An id is out of range, so no snapshot can follow.");
        }
        Ok(())
    }

    pub fn take_file_id(&self, draft: &mut Draft) -> Planned<FileId> {
        let id = self.next_file_id(draft)?;
        draft.raise(&NEXT_FILE_ID, id.0.saturating_add(1))?;
        Ok(id)
    }

    pub fn take_catalog_id(&self, draft: &mut Draft) -> Planned<u64> {
        let id = self.next_catalog_id(draft)?;
        draft.raise(&NEXT_CATALOG_ID, id.saturating_add(1))?;
        Ok(id)
    }

    pub fn note_new_columns(&self, draft: &mut Draft, table_id: TableId) -> Planned {
        draft.put(&SchemaVersions {
            table_id: table_id.0,
            begin_snapshot: self.id.0,
            schema_version: self.new_schema_version(),
        })
    }

    /// Gives the latest snapshot the row that it lacks. It gets no changes row, since what it did is unknown.
    pub fn fill_latest(&self, draft: &mut Draft) -> Planned {
        let row = self.row(draft, self.latest, "This snapshot had no row")?;
        draft.put(&row)
    }

    /// As a RockLake commit does it. The change list stays empty, since DuckLake rejects kinds that it does not know.
    /// `mends` holds the fingerprints of the lost commits that it makes up for.
    pub fn append(&self, draft: &mut Draft, message: &str, mends: Vec<String>) -> Planned {
        let mut row = self.row(draft, self.id, message)?;
        if let Some(version) = self.kept_schema_version(draft)? {
            row.schema_version = version;
        }
        draft.put(&row)?;
        draft.put(&SnapshotChanges {
            snapshot_id: self.id.0,
            author: row.author.clone(),
            commit_message: row.message.clone(),
            commit_extra_info: serde_json::to_string(&RepairNote { mends }).ok(),
            ..SnapshotChanges::default()
        })?;
        draft.raise(&NEXT_SNAPSHOT_ID, self.id.0 + 1)?;
        draft.raise(&NEXT_CATALOG_ID, row.next_catalog_id())?;
        draft.raise(&NEXT_FILE_ID, row.next_file_id())
    }

    fn row(&self, draft: &mut Draft, id: SnapshotId, message: &str) -> Planned<Snapshot> {
        self.require_possible()?;
        Ok(Snapshot {
            snapshot_id: id.0,
            schema_version: self.new_schema_version(),
            snapshot_time: commit_time(draft)?.to_rfc3339(),
            author: Some(REPAIR_AUTHOR.into()),
            message: Some(message.into()),
            next_catalog_id: Some(self.next_catalog_id(draft)?),
            next_file_id: Some(self.next_file_id(draft)?.0),
        })
    }

    fn next_catalog_id(&self, draft: &mut Draft) -> Planned<u64> {
        let by_counter = draft.number(&NEXT_CATALOG_ID)?.unwrap_or(0);
        Ok(by_counter.max(self.next.catalog))
    }

    fn next_file_id(&self, draft: &mut Draft) -> Planned<FileId> {
        let by_counter = draft.number(&NEXT_FILE_ID)?.unwrap_or(0);
        Ok(FileId(by_counter.max(self.next.file)))
    }

    /// Above every stored one, so that no client uses table definitions that it cached before the repair.
    pub fn new_schema_version(&self) -> u64 {
        self.next.schema_version + 1
    }

    /// The latest snapshot's, if it can stay. With inlining on, RockLake 0.47.11 serves fewer tables after each rise.
    fn kept_schema_version(&self, draft: &mut Draft) -> Planned<Option<u64>> {
        if DEFINITIONS.iter().any(|entity| draft.writes_to(entity)) {
            return Ok(None);
        }
        let stored = draft.get(&SNAPSHOT.key(&[self.latest.0]))?;
        let Some(latest) = stored.and_then(|value| Snapshot::from_value(value).ok()) else {
            return Ok(None);
        };
        let is_highest = latest.schema_version >= self.next.schema_version;
        Ok(is_highest.then_some(latest.schema_version))
    }
}

/// Now, unless the newest snapshot is later: snapshot times must not fall.
fn commit_time(draft: &Draft) -> Planned<DateTime<Utc>> {
    let now = Utc::now();
    let Some(newest_id) = draft.catalog.header.highest_snapshot_row else {
        return Ok(now);
    };
    let newest = draft
        .catalog
        .readable::<Snapshot>(&SNAPSHOT.key(&[newest_id]))?;
    let newest_time = newest.and_then(|newest| parse_time(&newest.snapshot_time));
    Ok(newest_time.map_or(now, |time| time.max(now)))
}
