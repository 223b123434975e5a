//! Hands the rows that were read to the checker.

use std::collections::{BTreeMap, HashSet};
use std::ops::RangeInclusive;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::checks;
use super::contents::{HeldTable, HeldTables};
use super::file_stats::FileStats;
use super::reader::Observed;
use crate::checks::engine::{
    self, BoundsSink, Check, Dialect, Model, Report, TableContents, TableReader, TableRows,
    TableSelection, Totals,
};
use crate::ducklake::dialect::DuckLakeDialect;
use crate::ducklake::{Metadata, Source, format};
use crate::error::Result;
use crate::files::{DataRoot, Listing};
use crate::lake::{FileKind, FileRecord, TableId};
use crate::store::{Call, Location, Store};

/// One moment of a lake. It no longer holds the metadata open.
pub(super) struct PinnedLake {
    call: Call,
    source: Source,
    data_root: DataRoot,
    /// Whether the caller keeps this moment open, and asks about no later one.
    stays_open: bool,
    observed: Observed,
    /// Each is taken out when its turn comes.
    tables: Mutex<BTreeMap<TableId, HeldTable>>,
}

impl PinnedLake {
    pub fn new(
        metadata: &Metadata,
        stays_open: bool,
        observed: Observed,
        tables: HeldTables,
    ) -> Result<Self> {
        Ok(Self {
            call: metadata.call().clone(),
            source: Source {
                schema: Some(metadata.schema().to_owned()),
                ..metadata.source.clone()
            },
            data_root: metadata.data_root()?,
            stays_open,
            observed,
            tables: Mutex::new(tables.into_iter().collect()),
        })
    }

    fn tables(&self) -> MutexGuard<'_, BTreeMap<TableId, HeldTable>> {
        self.tables.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl engine::Source for PinnedLake {
    fn dialect(&self) -> &dyn Dialect {
        &DuckLakeDialect
    }

    fn call(&self) -> &Call {
        &self.call
    }

    fn address(&self) -> String {
        self.source.address.to_string()
    }

    fn own_location(&self) -> Option<&Location> {
        self.source.address.file()
    }

    fn data_root(&self) -> Result<DataRoot> {
        Ok(self.data_root.clone())
    }

    fn list(&self, root: Location) -> Result<Listing> {
        let store = Store::open(&self.call, root.clone(), &self.source.options)?;
        Listing::read(&store, root)
    }

    fn read_tables<'a>(&'a self, selection: &TableSelection) -> Result<Box<dyn TableReader + 'a>> {
        Ok(Box::new(HeldReader {
            lake: self,
            tables: selection.tables.clone(),
            stats: FileStats::default(),
        }))
    }

    fn check_definitions(&self, model: &Model, report: &mut Report) {
        checks::check_definitions(&self.observed, model, report);
    }

    fn check_totals(&self, _: &Totals, _: &mut Report) {}

    fn rows_read(&self) -> u64 {
        self.observed.rows_read
    }

    fn why_unread(&self, check: &Check) -> Option<&'static str> {
        self.observed
            .why_rows_are_lost()
            .filter(|_| check.category.is_about_tables())
    }

    fn has_lost_rows(&self) -> bool {
        self.observed.why_rows_are_lost().is_some()
    }

    fn may_hide_files(&self) -> bool {
        self.has_lost_rows() || self.observed.unusable.has_files()
    }

    /// DuckLake deletes a file only after its row has gone.
    fn still_needed(&self, mut files: Vec<FileRecord>) -> Result<Vec<FileRecord>> {
        if files.is_empty() || self.stays_open {
            return Ok(files);
        }
        let now = Metadata::open(&self.call, &self.source)?;
        let ids_in = |table: &str, column: &str| -> Result<HashSet<u64>> {
            let mut ids = HashSet::new();
            now.each_row(table, &[column], |row| {
                ids.extend(row.cell(0).unsigned().ok().flatten());
                Ok(())
            })?;
            Ok(ids)
        };
        let data_files = ids_in(format::DATA_FILE.name, "data_file_id")?;
        let delete_files = ids_in(format::DELETE_FILE.name, "delete_file_id")?;
        files.retain(|file| match file.kind {
            FileKind::Data => data_files.contains(&file.data_file_id.0),
            FileKind::Delete { delete_file_id } => delete_files.contains(&delete_file_id.0),
        });
        Ok(files)
    }
}

struct HeldReader<'a> {
    lake: &'a PinnedLake,
    tables: RangeInclusive<TableId>,
    /// Of the table in hand.
    stats: FileStats,
}

impl TableReader for HeldReader<'_> {
    fn next_table(&mut self) -> Result<Option<TableId>> {
        let tables = self.lake.tables();
        Ok(tables.range(self.tables.clone()).next().map(|(id, _)| *id))
    }

    fn read_table(&mut self, table_id: TableId) -> Result<TableContents> {
        let HeldTable { mut rows, stats } =
            self.lake.tables().remove(&table_id).unwrap_or_default();
        self.stats = stats;
        rows.files.sort_by_key(|file| file.id);
        rows.inlined
            .sort_by_key(|row| (row.schema_version, row.row_id, row.lifetime));
        rows.inlined_deletes
            .sort_by_key(|row| (row.data_file_id, row.position, row.begin));
        Ok(rows)
    }

    fn read_bounds(&mut self, _: TableId, sink: &mut BoundsSink) -> Result<()> {
        self.stats.send(sink);
        Ok(())
    }

    fn finish_table(&mut self, table: &TableRows, report: &mut Report) -> Result<()> {
        checks::check_table(table, &self.stats, report);
        Ok(())
    }
}
