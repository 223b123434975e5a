//! Hands the rows that were read to the checker.

use std::collections::HashSet;

use super::checks;
use super::contents::Contents;
use super::reader::Observed;
use super::slices::{Large, Tables};
use crate::checks::engine::{
    self, Check, Dialect, InlinedContents, LargeTable, Model, Report, TableRange, TableReader,
    TableSelection, Totals,
};
use crate::ducklake::dialect::DuckLakeDialect;
use crate::ducklake::{Metadata, Source, format};
use crate::error::Result;
use crate::files::{DataRoot, Listing};
use crate::lake::{FileKind, FileRecord};
use crate::store::{Call, Location, Store};

/// One moment of a lake. It no longer holds the metadata open.
pub(super) struct PinnedLake {
    call: Call,
    source: Source,
    data_root: DataRoot,
    /// Whether the caller keeps this moment open, and asks about no later one.
    stays_open: bool,
    observed: Observed,
    contents: Contents,
}

impl PinnedLake {
    pub fn new(
        metadata: &Metadata,
        stays_open: bool,
        observed: Observed,
        contents: Contents,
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
            contents,
        })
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
        Listing::read_within_limit(&store, root)
    }

    fn read_tables<'a>(
        &'a self,
        selection: &TableSelection<'a>,
    ) -> Result<Box<dyn TableReader + 'a>> {
        Ok(Box::new(Tables::new(
            &self.contents,
            selection.tables.clone(),
        )))
    }

    fn read_large_table<'a>(
        &'a self,
        selection: &TableSelection<'a>,
    ) -> Result<(InlinedContents, Box<dyn LargeTable + 'a>)> {
        let table_id = *selection.tables.start();
        let table = Large {
            contents: &self.contents,
            table_id,
            repeats: Default::default(),
        };
        Ok((self.contents.inlined_of(table_id), Box::new(table)))
    }

    fn check_columns(&self, range: &TableRange, report: &mut Report) {
        checks::check_columns(&self.observed, range, report);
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
