//! Counts of the rows that are visible at one snapshot, and of their history.

use rustc_hash::FxHashMap;

use crate::catalog::entities::*;
use crate::catalog::system::InlinedInsert;
use crate::catalog::{Catalog, Stored};
use crate::error::Result;
use crate::lake::SnapshotId;
use crate::store::KeyRange;

pub(super) const MANY_FILES: u64 = 100;
pub(super) const SMALL_FILE_BYTES: u64 = 8 << 20;

#[derive(Default)]
pub struct Census {
    pub schemas: u64,
    pub tables: u64,
    pub columns: u64,
    pub data_files: u64,
    pub delete_files: u64,
    pub views: u64,
    pub macros: u64,
    pub inlined_inserts: u64,
    pub versioned_rows: u64,
    pub superseded_rows: u64,
    /// Ended at or below the retention floor.
    pub rows_beyond_horizon: u64,
    pub unreadable_rows: u64,
    pub tables_with_many_small_files: u64,
}

/// A share of the work, which one thread takes.
enum Share {
    Columns,
    Others,
    Files(KeyRange),
}

impl Census {
    pub(super) fn take(catalog: &Catalog, snapshot: u64) -> Result<Self> {
        let (mut total, mut table_ids) = (Self::default(), Vec::new());
        total.tables = total.count(catalog, snapshot, TABLE.range(), |table: Table| {
            table_ids.push(table.table_id)
        })?;
        table_ids.sort_unstable();
        let threads = catalog.call().threads();
        let cuts = (1..threads)
            .filter_map(|part| table_ids.get(part * table_ids.len() / threads))
            .map(|&id| DATA_FILE.key(&[id]));
        let starts: Vec<_> = [DATA_FILE.key(&[])].into_iter().chain(cuts).collect();
        let ends = starts
            .iter()
            .skip(1)
            .cloned()
            .map(Some)
            .chain([DATA_FILE.range().end]);
        let files = starts
            .iter()
            .cloned()
            .zip(ends)
            .map(|(start, end)| Share::Files(KeyRange { start, end }));
        let shares: Vec<_> = files.chain([Share::Columns, Share::Others]).collect();
        for part in catalog.call().parallel_on(shares.len(), &shares, |share| {
            Self::of_share(catalog, snapshot, share)
        })? {
            total.add(&part);
        }
        Ok(total)
    }

    fn of_share(catalog: &Catalog, snapshot: u64, share: &Share) -> Result<Self> {
        let mut part = Self::default();
        match share {
            Share::Columns => part.columns = part.count_all::<Column>(catalog, snapshot)?,
            Share::Files(range) => {
                let mut small = FxHashMap::<u64, u64>::default();
                let note = |file: DataFile| {
                    *small.entry(file.table_id).or_default() +=
                        u64::from(file.file_size_bytes < SMALL_FILE_BYTES)
                };
                part.data_files = part.count(catalog, snapshot, range.clone(), note)?;
                part.tables_with_many_small_files =
                    small.values().filter(|&&files| files > MANY_FILES).count() as u64;
            }
            Share::Others => {
                part.schemas = part.count_all::<Schema>(catalog, snapshot)?;
                part.views = part.count_all::<View>(catalog, snapshot)?;
                part.macros = part.count_all::<Macro>(catalog, snapshot)?;
                part.delete_files = part.count_all::<DeleteFile>(catalog, snapshot)?;
                part.inlined_inserts = part.count_all::<InlinedInsert>(catalog, snapshot)?;
                part.count_all::<PartitionInfo>(catalog, snapshot)?;
                part.count_all::<SortInfo>(catalog, snapshot)?;
                part.count_all::<Tag>(catalog, snapshot)?;
                part.count_all::<ColumnTag>(catalog, snapshot)?;
                part.count_all::<EncryptionKey>(catalog, snapshot)?;
            }
        }
        Ok(part)
    }

    fn count_all<R: Stored>(&mut self, catalog: &Catalog, snapshot: u64) -> Result<u64> {
        self.count::<R>(catalog, snapshot, R::ENTITY.range(), drop)
    }

    /// Adds the rows to the history, and returns how many are visible.
    fn count<R: Stored>(
        &mut self,
        catalog: &Catalog,
        snapshot: u64,
        range: KeyRange,
        mut visit_visible: impl FnMut(R),
    ) -> Result<u64> {
        let mut visible = 0;
        self.unreadable_rows += catalog.each_readable(range, |row: R| {
            let lifetime = row.lifetime();
            self.versioned_rows += 1;
            self.superseded_rows += u64::from(!lifetime.is_open());
            self.rows_beyond_horizon +=
                u64::from(!lifetime.is_open() && lifetime.end.0 <= catalog.header.floor);
            if lifetime.contains(SnapshotId(snapshot)) {
                visible += 1;
                visit_visible(row);
            }
        })?;
        Ok(visible)
    }

    fn add(&mut self, part: &Self) {
        self.schemas += part.schemas;
        self.columns += part.columns;
        self.data_files += part.data_files;
        self.delete_files += part.delete_files;
        self.views += part.views;
        self.macros += part.macros;
        self.inlined_inserts += part.inlined_inserts;
        self.versioned_rows += part.versioned_rows;
        self.superseded_rows += part.superseded_rows;
        self.rows_beyond_horizon += part.rows_beyond_horizon;
        self.unreadable_rows += part.unreadable_rows;
        self.tables_with_many_small_files += part.tables_with_many_small_files;
    }

    pub fn superseded_percent(&self) -> f64 {
        (1000.0 * self.superseded_rows as f64 / self.versioned_rows.max(1) as f64).round() / 10.0
    }
}
