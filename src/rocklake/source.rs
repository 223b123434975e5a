//! A RockLake catalog as the checker's source.

use std::sync::atomic::{AtomicU64, Ordering};

use super::checks::{OwnChecks, StorageState, Stored};
use super::dialect::RockLakeDialect;
use super::large_table::Large;
use super::streams::{STREAMED, Tally, held_ranges};
use super::tables::Reader;
use crate::catalog::Catalog;
use crate::catalog::system::NEXT_SNAPSHOT_ID;
use crate::checks::engine::*;
use crate::error::Result;
use crate::files::{DataRoot, Listing};
use crate::lake::FileRecord;
use crate::store::{Call, KeyRange, Location};

pub const DAMAGED: &str = "storage is damaged where its rows are";

pub struct RockLakeSource<'a> {
    pub catalog: &'a Catalog,
    pub stored: Stored<'a>,
    pub dialect: RockLakeDialect,
    pub checks: OwnChecks,
    pub rows_read: AtomicU64,
}

impl RockLakeSource<'_> {
    /// Takes what the scans of a table have met.
    pub fn count(&self, tally: Tally, report: &mut Report) {
        self.checks.of_bad_rows(&tally.bad_rows, report);
        self.rows_read.fetch_add(tally.rows_read, Ordering::Relaxed);
    }
}

impl Source for RockLakeSource<'_> {
    fn dialect(&self) -> &dyn Dialect {
        &self.dialect
    }

    fn call(&self) -> &Call {
        self.catalog.call()
    }

    fn address(&self) -> String {
        self.catalog.location().to_string()
    }

    fn own_location(&self) -> Option<&Location> {
        Some(self.catalog.location())
    }

    fn data_root(&self) -> Result<DataRoot> {
        self.catalog.data_root()
    }

    fn list(&self, root: Location) -> Result<Listing> {
        Listing::read_within_limit(self.catalog.database.store(), root)
    }

    fn read_tables<'a>(
        &'a self,
        selection: &TableSelection<'a>,
    ) -> Result<Box<dyn TableReader + 'a>> {
        Ok(Box::new(Reader::open(self, selection)?))
    }

    fn read_large_table<'a>(
        &'a self,
        selection: &TableSelection<'a>,
    ) -> Result<(InlinedContents, Box<dyn LargeTable + 'a>)> {
        let (inlined, table) = Large::open(self, selection)?;
        Ok((inlined, Box::new(table)))
    }

    fn check_columns(&self, _: &TableRange, _: &mut Report) {}

    fn check_definitions(&self, model: &Model, report: &mut Report) {
        self.checks.of_bad_rows(&self.stored.own.bad_rows, report);
        self.checks.of_definitions(model, &self.stored, report);
    }

    fn check_totals(&self, totals: &Totals, report: &mut Report) {
        let database = &self.catalog.database;
        self.checks.of_totals(totals, &self.stored, report);
        self.checks.count_decoded(self.rows_read(), report);
        self.checks.of_storage(
            &StorageState {
                damage: database.damage(),
                database: Some(database),
            },
            report,
        );
    }

    fn rows_read(&self) -> u64 {
        self.rows_read.load(Ordering::Relaxed)
    }

    fn why_unread(&self, check: &Check) -> Option<&'static str> {
        let damage = self.catalog.database.damage();
        if damage.is_empty() || check.category == Category::Storage {
            return None;
        }
        let needed = keys_needed_by(check);
        let mut lost = damage.iter().filter_map(|damage| damage.lost_keys.as_ref());
        let lacks_keys = lost.any(|lost| needed.iter().any(|range| range.overlaps(lost)));
        (lacks_keys || self.rows_read() == 0).then_some(DAMAGED)
    }

    fn has_lost_rows(&self) -> bool {
        self.catalog
            .database
            .damage()
            .iter()
            .any(|damage| damage.lost_keys.is_some())
    }

    fn may_hide_files(&self) -> bool {
        self.has_lost_rows()
            || self.catalog.database.is_earlier
            || self
                .catalog
                .database
                .damage()
                .iter()
                .any(|damage| damage.lost_commits)
    }

    /// RockLake never removes a data file.
    fn still_needed(&self, files: Vec<FileRecord>) -> Result<Vec<FileRecord>> {
        Ok(files)
    }
}

fn keys_needed_by(check: &Check) -> Vec<KeyRange> {
    if check.category == Category::SystemKeys {
        // The counters and the system keys come last.
        return vec![KeyRange {
            start: NEXT_SNAPSHOT_ID.prefix[..1].into(),
            end: None,
        }];
    }
    let streamed = STREAMED
        .iter()
        .filter(|(input, _)| check.reads.contains(input));
    held_ranges()
        .into_iter()
        .chain(streamed.map(|(_, entity)| entity.range()))
        .collect()
}
