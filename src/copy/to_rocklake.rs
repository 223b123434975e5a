//! DuckLake's rows as RockLake's keys, with the indexes and counters that its server needs.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};
use xxhash_rust::xxh3::xxh3_128;

use super::entity_rows::stored;
use super::inlined::{InlinedDelete, InlinedRow, Layout};
use super::ledger::{Ledger, Remark};
use super::new_catalog::NewCatalog;
use super::outlet::Sink;
use super::row_ids::RowIds;
use super::sql_row::{SqlRow, Value};
use crate::catalog::entities::*;
use crate::catalog::system::{self, InlinedInsert};
use crate::catalog::{Stored, counter_value, version_value};
use crate::error::{Error, Result};
use crate::lake::{ColumnType, InlinedTable, TableId};

pub struct RockLakeSink<'a> {
    catalog: &'a mut NewCatalog,
    /// Hashes of the keys so far, but for file statistics, which are too many.
    keys: FxHashSet<u128>,
    last: Snapshot,
    first_snapshot: Option<u64>,
    has_first_schema: bool,
    /// RockLake's catalog counter is also above these.
    highest_other_id: u64,
    float_columns: FxHashSet<(u64, u64)>,
    totals: BTreeMap<u64, TableStats>,
    /// By table, each schema version and whether it has rows.
    inlined_tables: BTreeMap<u64, BTreeMap<u64, bool>>,
    /// They wait, since a later version of the row has first claim to its key.
    ended_rows: Vec<InlinedInsert>,
    /// Live files that a flush, a merge or a rewrite wrote. They wait until all other row ids are known.
    maintained_files: Vec<DataFile>,
    row_ids: RowIds,
    /// They wait for their implementations, which have the type.
    macros: Vec<Macro>,
    macro_types: FxHashMap<u64, String>,
    table_ids: BTreeSet<u64>,
}

impl<'a> RockLakeSink<'a> {
    pub fn new(catalog: &'a mut NewCatalog) -> Self {
        Self {
            catalog,
            keys: FxHashSet::default(),
            last: Snapshot::default(),
            first_snapshot: None,
            has_first_schema: false,
            highest_other_id: 0,
            float_columns: FxHashSet::default(),
            totals: BTreeMap::new(),
            inlined_tables: BTreeMap::new(),
            ended_rows: Vec::new(),
            maintained_files: Vec::new(),
            row_ids: RowIds::default(),
            macros: Vec::new(),
            macro_types: FxHashMap::default(),
            table_ids: BTreeSet::new(),
        }
    }

    /// False if the key is taken.
    fn try_put(&mut self, row: &impl Stored) -> Result<bool> {
        let key = row.key();
        let is_free = self.keys.insert(xxh3_128(&key));
        if is_free {
            self.catalog.put(key, row.to_value())?;
        }
        Ok(is_free)
    }

    fn put(&mut self, row: &impl Stored, ledger: &mut Ledger) -> Result<bool> {
        let is_put = self.try_put(row)?;
        if !is_put {
            let table_id = row.field("table_id").unsigned();
            let why = "had the same ids as another, and RockLake keeps only one.";
            ledger.count(table_id, Remark::Lost, 1, "catalog row", why);
        }
        Ok(is_put)
    }

    fn put_as<R: Stored>(&mut self, row: &SqlRow, ledger: &mut Ledger) -> Result<()> {
        self.put(&stored::<R>(row)?, ledger).map(drop)
    }

    fn put_snapshot(&mut self, snapshot: Snapshot, ledger: &mut Ledger) -> Result<()> {
        self.put(&snapshot, ledger)?;
        let id = snapshot.snapshot_id;
        self.first_snapshot = Some(self.first_snapshot.map_or(id, |first| first.min(id)));
        if id >= self.last.snapshot_id {
            self.last = snapshot;
        }
        Ok(())
    }

    fn put_column(&mut self, column: Column, ledger: &mut Ledger) -> Result<()> {
        self.highest_other_id = self.highest_other_id.max(column.column_id);
        if let Some(ColumnType::Float { .. }) = ColumnType::of(&column.data_type) {
            self.float_columns
                .insert((column.table_id, column.column_id));
        }
        self.put(&column, ledger).map(drop)
    }

    fn take_data_file(&mut self, file: DataFile, ledger: &mut Ledger) -> Result<()> {
        let is_maintained = file.partial_max.is_some() || file.row_id_start.is_none();
        if file.end_snapshot.is_none() && is_maintained {
            self.maintained_files.push(file);
            return Ok(());
        }
        if file.end_snapshot.is_none() {
            self.row_ids.claim(&file);
        }
        self.put_data_file(file, ledger)
    }

    /// The server hides a file whose range lies in a later one's, and guesses by size if one has no range. DuckLake
    /// allows both for a file that stores its row ids, and then reads those whatever the range.
    fn put_maintained_files(&mut self, ledger: &mut Ledger) -> Result<()> {
        let mut files = std::mem::take(&mut self.maintained_files);
        let is_faulty: Vec<_> = files
            .iter()
            .map(|file| self.row_ids.repeats_a_file(file))
            .collect();
        let each = files.iter().zip(is_faulty);
        let needs_range: Vec<_> = each
            .map(|(file, is_faulty)| !is_faulty && !self.row_ids.claim(file))
            .collect();
        for (file, _) in files
            .iter_mut()
            .zip(needs_range)
            .filter(|(_, needs)| *needs)
        {
            file.row_id_start = Some(self.row_ids.take(file.table_id, file.record_count));
            let why = "got a new row_id_start, without which the server may hide a file.";
            ledger.count(Some(file.table_id), Remark::Note, 1, "data file", why);
        }
        files
            .into_iter()
            .try_for_each(|file| self.put_data_file(file, ledger))
    }

    fn put_data_file(&mut self, file: DataFile, ledger: &mut Ledger) -> Result<()> {
        if !self.put(&file, ledger)? {
            return Ok(());
        }
        let ids = [file.table_id, file.begin_snapshot(), file.data_file_id];
        let entry = system::DATA_FILE_INDEX.key(&ids);
        self.catalog.put(entry, file.index_entry().to_value())
    }

    fn put_delete_file(&mut self, row: &SqlRow, ledger: &mut Ledger) -> Result<()> {
        let mut file: DeleteFile = stored(row)?;
        file.snapshot_id = file.begin_snapshot();
        if row
            .text("encryption_key")
            .is_some_and(|key| !key.is_empty())
        {
            let why = "cannot be read, since RockLake has no place for the key of a delete file.";
            ledger.count(file.table_id, Remark::Lost, 1, "encrypted delete file", why);
        }
        self.put(&file, ledger).map(drop)
    }

    /// RockLake's flags cannot be NULL, so what is not known must be stored as possible.
    fn put_file_statistics(&mut self, row: &SqlRow) -> Result<()> {
        let mut stats: FileColumnStats = stored(row)?;
        stats.contains_null = stats.null_count != Some(0);
        if *row.get("contains_nan") == Value::Null {
            let column = (stats.table_id, stats.column_id);
            stats.contains_nan = self.float_columns.contains(&column);
        }
        self.catalog.put(stats.key(), stats.to_value())
    }

    fn put_ended_rows(&mut self, ledger: &mut Ledger) -> Result<()> {
        let mut rows = std::mem::take(&mut self.ended_rows);
        rows.sort_by_key(|row| std::cmp::Reverse(row.begin_snapshot));
        for mut row in rows {
            if self.try_put(&row)? {
                continue;
            }
            row.row_id = self.row_ids.take(row.table_id, 1);
            self.put(&row, ledger)?;
            let why = "of updated inlined rows got a new row id, since RockLake keeps one version for each.";
            ledger.count(Some(row.table_id), Remark::Note, 1, "earlier version", why);
        }
        Ok(())
    }

    /// The server fails on many tables that have an entry, so only those with rows get one. The newest is then kept
    /// too, since that is where a client inserts.
    fn put_inlined_tables(&mut self, ledger: &mut Ledger) -> Result<()> {
        for (table_id, versions) in std::mem::take(&mut self.inlined_tables) {
            let has_any_rows = versions.values().any(|&has_rows| has_rows);
            let newest = versions.keys().next_back().copied();
            for (schema_version, has_rows) in versions {
                let is_needed = has_rows || (has_any_rows && Some(schema_version) == newest);
                if !is_needed {
                    continue;
                }
                let table = InlinedTable {
                    table_id: TableId(table_id),
                    schema_version,
                };
                let entry = InlinedDataTables {
                    table_id,
                    schema_version,
                    sql: table.name(),
                };
                self.put(&entry, ledger)?;
            }
        }
        Ok(())
    }

    fn put_own_keys(&mut self, ledger: &Ledger) -> Result<()> {
        for table in self.table_ids.iter().filter_map(|&id| ledger.table(id)) {
            let entry = system::TABLE_SCHEMA_INDEX.key(&[table.table_id]);
            self.catalog.put(entry, counter_value(table.schema_id))?;
        }
        // Without snapshot 0 and schema 0, nothing else shows that the snapshots before the first have expired.
        let floor = self.first_snapshot.filter(|_| !self.has_first_schema);
        let next_catalog_id = self.last.next_catalog_id().max(self.highest_other_id + 1);
        let counters = [
            (&system::NEXT_SNAPSHOT_ID, self.last.snapshot_id + 1),
            (&system::NEXT_CATALOG_ID, next_catalog_id),
            (&system::NEXT_FILE_ID, self.last.next_file_id().max(1)),
            (&system::RETAIN_FROM, floor.unwrap_or(0)),
        ];
        for (entity, number) in counters {
            self.catalog.put(entity.key(&[]), counter_value(number))?;
        }
        self.catalog
            .put(system::KEYS_MIGRATED.key(&[]), b"1".into())?;
        self.catalog
            .put(system::FORMAT_VERSION.key(&[]), version_value(1))
    }
}

impl Sink for RockLakeSink<'_> {
    fn row(&mut self, row: &SqlRow, ledger: &mut Ledger) -> Result<()> {
        let is_negative = |value: &Value| matches!(value, Value::Integer(..0));
        if row.values.iter().any(is_negative) {
            let why = "had a negative id or count, which RockLake cannot store.";
            ledger.count(row.table_id(), Remark::Lost, 1, "catalog row", why);
            return Ok(());
        }
        match row.table.name.trim_start_matches("ducklake_") {
            "file_column_stats" => self.put_file_statistics(row),
            "metadata" => self.put_as::<Metadata>(row, ledger),
            "snapshot" => self.put_snapshot(stored(row)?, ledger),
            "snapshot_changes" => self.put_as::<SnapshotChanges>(row, ledger),
            "schema" => {
                self.has_first_schema |= row.id("schema_id") == Some(0);
                self.put_as::<Schema>(row, ledger)
            }
            "table" => {
                self.table_ids.extend(row.table_id());
                self.put_as::<Table>(row, ledger)
            }
            "column" => self.put_column(stored(row)?, ledger),
            "view" => self.put_as::<View>(row, ledger),
            "macro" => {
                self.macros.push(stored(row)?);
                Ok(())
            }
            "macro_impl" => {
                let own: MacroImpl = stored(row)?;
                self.highest_other_id = self.highest_other_id.max(own.impl_id);
                self.macro_types
                    .insert(own.macro_id, own.impl_type().into());
                self.put(&own, ledger).map(drop)
            }
            "macro_parameters" => self.put_as::<MacroParameters>(row, ledger),
            "data_file" => self.take_data_file(stored(row)?, ledger),
            "delete_file" => self.put_delete_file(row, ledger),
            "files_scheduled_for_deletion" => self
                .try_put(&stored::<FilesScheduledForDeletion>(row)?)
                .map(drop),
            "column_mapping" => self.put_as::<ColumnMapping>(row, ledger),
            "name_mapping" => self.put_as::<NameMapping>(row, ledger),
            "table_stats" => {
                let totals: TableStats = stored(row)?;
                self.row_ids.reserve(totals.table_id, totals.next_row_id());
                self.totals.insert(totals.table_id, totals);
                Ok(())
            }
            "table_column_stats" => {
                let mut row = row.clone();
                row.fill("contains_null", Value::Flag(true));
                self.put_as::<TableColumnStats>(&row, ledger)
            }
            "file_variant_stats" => self.put_as::<FileVariantStats>(row, ledger),
            "partition_info" => self.put_as::<PartitionInfo>(row, ledger),
            "partition_column" => self.put_as::<PartitionColumn>(row, ledger),
            "file_partition_value" => self.put_as::<FilePartitionValue>(row, ledger),
            "sort_info" => self.put_as::<SortInfo>(row, ledger),
            "sort_expression" => self.put_as::<SortExpression>(row, ledger),
            // A comment that was set to NULL is no comment.
            "tag" | "column_tag" if *row.get("value") == Value::Null => Ok(()),
            "tag" => self.put_as::<Tag>(row, ledger),
            "column_tag" => self.put_as::<ColumnTag>(row, ledger),
            "schema_versions" => self.put_as::<SchemaVersions>(row, ledger),
            other => Err(Error::internal(format!("{other} has no place in RockLake"))),
        }
    }

    fn inlined_table(&mut self, layout: &Layout, _: &mut Ledger) -> Result<()> {
        let versions = self.inlined_tables.entry(layout.table_id).or_default();
        versions.insert(layout.schema_version, false);
        Ok(())
    }

    fn inlined_row(
        &mut self,
        layout: &Layout,
        row: &InlinedRow,
        ledger: &mut Ledger,
    ) -> Result<()> {
        let versions = self.inlined_tables.entry(layout.table_id).or_default();
        versions.insert(layout.schema_version, true);
        self.row_ids.reserve(layout.table_id, row.row_id + 1);
        let stored = InlinedInsert {
            table_id: layout.table_id,
            schema_version: layout.schema_version,
            row_id: row.row_id,
            payload: payload(layout, row),
            begin_snapshot: row.begin,
            end_snapshot: row.end,
        };
        if row.end.is_some() {
            self.ended_rows.push(stored);
            return Ok(());
        }
        self.put(&stored, ledger).map(drop)
    }

    fn inlined_delete(&mut self, delete: InlinedDelete, ledger: &mut Ledger) -> Result<()> {
        let stored = system::InlinedDelete {
            table_id: delete.table_id,
            data_file_id: delete.file_id,
            row_id: delete.row_id,
            begin_snapshot: delete.begin,
        };
        self.put(&stored, ledger).map(drop)
    }

    fn finish(&mut self, ledger: &mut Ledger) -> Result<()> {
        for mut own in std::mem::take(&mut self.macros) {
            own.macro_type = self
                .macro_types
                .get(&own.macro_id)
                .cloned()
                .unwrap_or_default();
            self.put(&own, ledger)?;
        }
        self.put_maintained_files(ledger)?;
        self.put_ended_rows(ledger)?;
        self.put_inlined_tables(ledger)?;
        for mut totals in std::mem::take(&mut self.totals).into_values() {
            totals.next_row_id = Some(self.row_ids.next(totals.table_id));
            self.put(&totals, ledger)?;
        }
        self.put_own_keys(ledger)
    }
}

/// The literals that DuckLake would send to the server.
fn payload(layout: &Layout, row: &InlinedRow) -> Vec<u8> {
    let in_hex = |bytes: &[u8]| format!("\\x{}", hex::encode(bytes));
    let mut literals = Vec::new();
    for (column, value) in layout.columns.iter().zip(&row.values) {
        literals.push(match value {
            Value::Blob(bytes) => Some(in_hex(bytes)),
            Value::Text(text) if column.lake_type == Some(ColumnType::Text) => {
                Some(in_hex(text.as_bytes()))
            }
            Value::Text(text) => Some(text.to_string()),
            Value::Null | Value::Integer(_) | Value::Flag(_) => None,
        });
    }
    serde_json::Value::from(literals).to_string().into_bytes()
}
