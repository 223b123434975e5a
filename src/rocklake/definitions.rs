//! Reads the entities that the checker needs before it comes to the files.

use super::decode::{BadRow, check_plain, decode, decode_under_any_key};
use super::in_place;
use super::keys::{numbers_in, row_at};
use super::own_rows::{Keyed, OwnRows};
use super::streams::held_ranges;
use crate::catalog::entities::*;
use crate::catalog::system::*;
use crate::catalog::{Catalog, Entity, KeyPart, Part, Stored, classify};
use crate::checks::engine::RowsByTable;
use crate::error::Result;
use crate::lake::{
    Counters, Definitions, Lifetime, REPAIR_AUTHOR, SchemaId, SnapshotId, TableId, Unreadable,
    UnreadableKind,
};
use crate::store::{KeyRange, Row};

pub struct Held {
    pub lake: Definitions,
    pub by_table: RowsByTable,
    pub own: OwnRows,
    pub rows_read: u64,
}

impl Held {
    fn new(catalog: &Catalog) -> Self {
        Self {
            lake: Definitions::default(),
            by_table: RowsByTable::new(catalog.call().memory()),
            own: OwnRows::default(),
            rows_read: 0,
        }
    }

    pub fn read(catalog: &Catalog) -> Result<Self> {
        let ranges = held_ranges();
        let parts = catalog.call().parallel_on(ranges.len(), &ranges, |range| {
            Self::read_range(catalog, range)
        })?;
        let mut all = Self::new(catalog);
        for part in parts {
            all.lake.append(part.lake);
            all.by_table.absorb(part.by_table);
            all.own.append(part.own);
            all.rows_read += part.rows_read;
        }
        for bad in &all.own.bad_rows {
            note_unreadable(&bad.key, &mut all.lake.unreadable);
        }
        for row in &all.own.encryption_keys {
            let lifetime = Lifetime::stored(row.begin_snapshot, row.end_snapshot);
            all.lake.own_settings.push((row_at(row.key()), lifetime));
        }
        all.lake.counters = Counters {
            next_catalog_id: catalog.header.number(&NEXT_CATALOG_ID),
            next_file_id: catalog.header.number(&NEXT_FILE_ID),
        };
        Ok(all)
    }

    fn read_range(catalog: &Catalog, range: &KeyRange) -> Result<Self> {
        let mut held = Self::new(catalog);
        let mut scan = catalog.database.scan(range.clone())?;
        scan.each_while(|row| {
            held.rows_read += 1;
            let kept = match classify(row.key) {
                Some(entity) => held.keep(entity, row),
                None => Err(BadRow::unknown_key(row.key).into()),
            };
            held.own.bad_rows.extend(kept.err().map(|bad| *bad));
            true
        })?;
        held.lake.changes.sort();
        held.by_table.settle();
        Ok(held)
    }

    /// The commonest entities are tried first.
    fn keep(&mut self, entity: &'static Entity, row: Row) -> Result<(), Box<BadRow>> {
        let Self {
            lake,
            by_table,
            own,
            ..
        } = self;
        let is = |other: &Entity| entity.is(other);
        match entity {
            _ if is(&COLUMN) => by_table.columns.push(match in_place::column(row) {
                Some(column) => column,
                None => decode::<Column>(entity, row)?.into(),
            }),
            _ if is(&SNAPSHOT) => {
                let snapshot: Snapshot = decode(entity, row)?;
                if snapshot.author() == "rebuild" {
                    own.rebuilds.insert(SnapshotId(snapshot.snapshot_id));
                }
                own.has_server_commit |=
                    snapshot.snapshot_time.contains('T') && snapshot.author() != REPAIR_AUTHOR;
                lake.snapshots.push((&snapshot).into());
            }
            _ if is(&SNAPSHOT_CHANGES) => {
                let changes: SnapshotChanges = decode(entity, row)?;
                let snapshot = SnapshotId(changes.snapshot_id);
                lake.changes.add(
                    snapshot,
                    &changes.change_list(),
                    changes.author(),
                    changes.commit_extra_info(),
                    |change| by_table.changes.push(change),
                );
            }
            _ if is(&TABLE_COLUMN_STATS) => {
                by_table
                    .column_stats
                    .push(match in_place::column_stats(row) {
                        Some(stats) => stats,
                        None => decode::<TableColumnStats>(entity, row)?.into(),
                    })
            }
            _ if is(&DELETE_FILE) => lake
                .delete_files
                .push(decode::<DeleteFile>(entity, row)?.into()),
            _ if is(&TABLE) => lake.tables.push(decode::<Table>(entity, row)?.into()),
            _ if is(&TABLE_STATS) => lake
                .table_stats
                .push(decode::<TableStats>(entity, row)?.into()),
            _ if is(&SCHEMA_VERSIONS) => lake
                .schema_versions
                .push(decode::<SchemaVersions>(entity, row)?.into()),
            _ if is(&SCHEMA) => lake.schemas.push(decode::<Schema>(entity, row)?.into()),
            _ if is(&VIEW) => lake.views.push(decode::<View>(entity, row)?.into()),
            _ if is(&MACRO) => lake.macros.push(decode::<Macro>(entity, row)?.into()),
            _ if is(&MACRO_IMPL) => lake
                .macro_impls
                .push(decode::<MacroImpl>(entity, row)?.into()),
            _ if is(&MACRO_PARAMETERS) => lake
                .macro_parameters
                .push(decode::<MacroParameters>(entity, row)?.into()),
            _ if is(&METADATA) => lake.settings.push(decode::<Metadata>(entity, row)?.into()),
            _ if is(&FILES_SCHEDULED_FOR_DELETION) => {
                lake.scheduled_files
                    .push(decode::<FilesScheduledForDeletion>(entity, row)?.into());
            }
            _ if is(&INLINED_DATA_TABLES) => lake
                .inlined_tables
                .push(decode::<InlinedDataTables>(entity, row)?.into()),
            _ if is(&COLUMN_MAPPING) => lake
                .mappings
                .push(decode::<ColumnMapping>(entity, row)?.into()),
            _ if is(&NAME_MAPPING) => lake
                .name_mappings
                .push(decode::<NameMapping>(entity, row)?.into()),
            _ if is(&PARTITION_INFO) => lake
                .partitionings
                .push(decode::<PartitionInfo>(entity, row)?.into()),
            _ if is(&PARTITION_COLUMN) => lake
                .partition_keys
                .push(decode::<PartitionColumn>(entity, row)?.into()),
            _ if is(&SORT_INFO) => lake
                .sort_orders
                .push(decode::<SortInfo>(entity, row)?.into()),
            _ if is(&SORT_EXPRESSION) => lake
                .sort_keys
                .push(decode::<SortExpression>(entity, row)?.into()),
            _ if is(&TAG) => lake.tags.push(decode::<Tag>(entity, row)?.into()),
            _ if is(&COLUMN_TAG) => lake
                .column_tags
                .push(decode::<ColumnTag>(entity, row)?.into()),
            _ => keep_own(entity, row, own)?,
        }
        Ok(())
    }
}

fn keep_own(entity: &'static Entity, row: Row, own: &mut OwnRows) -> Result<(), Box<BadRow>> {
    fn keyed<R>(stored: Row, row: R) -> Keyed<R> {
        Keyed {
            key: stored.key.into(),
            row,
        }
    }
    let is = |other: &Entity| entity.is(other);
    match entity {
        _ if is(&TABLE_SCHEMA_INDEX) => {
            // The index check reports a bad value, since it knows the right one.
            let schema_id = entity.decode_number(row.value).ok().map(SchemaId);
            own.table_index.extend(
                numbers_in(row.key)
                    .first()
                    .map(|&id| (TableId(id), schema_id)),
            );
        }
        _ if is(&ENCRYPTED_SECRET) => own.secrets.push(decode(entity, row)?),
        _ if is(&ENCRYPTION_KEY) => own.encryption_keys.push(decode(entity, row)?),
        _ if is(&CHECKPOINT) => own.checkpoints.push(decode(entity, row)?),
        _ if is(&HOT_KEY) => own.hot_keys.push(decode(entity, row)?),
        _ if is(&PACKED_META) => own.packed.push(decode(entity, row)?),
        _ if is(&EXCISION) => own.excisions.push(keyed(row, decode(entity, row)?)),
        _ if is(&CHECKPOINT_PIN) => own.checkpoint_pins.push(keyed(row, decode(entity, row)?)),
        _ if is(&SNAPSHOT_FILE_INDEX) => own.cached_files.push(keyed(row, decode(entity, row)?)),
        _ if is(&LEASE) || is(&LEGACY_LEASE) => {
            own.leases.push(keyed(row, decode_under_any_key(row)?))
        }
        _ if is(&EXTENSION_ROW) || is(&LEGACY_EXTENSION_ROW) => own
            .extension_rows
            .push(keyed(row, decode_under_any_key(row)?)),
        _ if is(&PIN) => {
            own.pins
                .extend(numbers_in(row.key).into_iter().map(SnapshotId));
            check_plain(entity, row)?;
        }
        _ => check_plain(entity, row)?,
    }
    Ok(())
}

/// A row that cannot be used still says by its key what it is and which ids it has taken.
fn note_unreadable(key: &[u8], unreadable: &mut Unreadable) {
    use UnreadableKind as Kind;
    let Some(entity) = classify(key) else {
        return;
    };
    let numbers = numbers_in(key);
    let is = |other: &Entity| entity.is(other);
    let kind = match entity {
        _ if is(&SNAPSHOT) => Kind::Snapshot,
        _ if is(&SCHEMA) => Kind::Schema,
        _ if is(&TABLE) => Kind::Table,
        _ if is(&COLUMN) => Kind::Column,
        _ if is(&VIEW) => Kind::View,
        _ if is(&MACRO) => Kind::Macro,
        _ if is(&MACRO_IMPL) => Kind::MacroImpl,
        _ if is(&DELETE_FILE) => Kind::DeleteFile,
        _ if is(&INLINED_DATA_TABLES) => Kind::InlinedTable,
        _ if is(&TABLE_STATS) => Kind::TableStats,
        _ if is(&PARTITION_INFO) => Kind::Partitioning,
        _ if is(&SORT_INFO) => Kind::SortOrder,
        _ if is(&COLUMN_MAPPING) => Kind::Mapping,
        _ => Kind::Other,
    };
    // A table's key starts with its schema.
    let filed_under = if kind == Kind::Table {
        numbers.get(1)
    } else {
        numbers.first()
    };
    unreadable.add(kind, filed_under.copied());
    for part in entity.parts_of(key) {
        match part {
            (
                Part::Id(
                    "schema_id" | "table_id" | "view_id" | "macro_id" | "partition_id" | "sort_id",
                ),
                KeyPart::Number(id),
            ) => {
                unreadable.note_catalog_id(id);
            }
            (Part::Id("delete_file_id"), KeyPart::Number(id)) => unreadable.note_file_id(id),
            _ => {}
        }
    }
}
