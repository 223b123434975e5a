//! Reads a range of tables for the checker, one at a time.

use super::file_index::{Comparison, StoredFiles};
use super::source::RockLakeSource;
use super::streams::Streams;
use super::table_rows::{add_partition_value, add_variant_stats, push_bounds, read_inlined};
use crate::catalog::entities::*;
use crate::catalog::system::DATA_FILE_INDEX;
use crate::checks::engine::*;
use crate::error::Result;
use crate::lake::TableId;

pub struct Reader<'a> {
    source: &'a RockLakeSource<'a>,
    selection: TableSelection<'a>,
    streams: Streams<'a>,
    /// Of the table in hand.
    files: StoredFiles,
}

impl<'a> Reader<'a> {
    pub fn open(source: &'a RockLakeSource<'a>, selection: &TableSelection<'a>) -> Result<Self> {
        Ok(Self {
            source,
            selection: selection.clone(),
            streams: Streams::open(source.catalog, selection)?,
            files: StoredFiles::default(),
        })
    }

    /// Opening the scans again is quicker than reading past a large table.
    fn pass_over(&mut self, table_id: TableId) -> Result<()> {
        self.files = StoredFiles::default();
        self.streams = Streams::default();
        let last = *self.selection.tables.end();
        if table_id < last {
            self.selection.tables = TableId(table_id.0 + 1)..=last;
            self.streams = Streams::open(self.source.catalog, &self.selection)?;
        }
        Ok(())
    }
}

impl TableReader for Reader<'_> {
    fn next_table(&mut self) -> Result<Option<TableId>> {
        self.streams.next_table()
    }

    fn read_files(&mut self, table_id: TableId, most: usize) -> Result<Option<SliceContents>> {
        let Self { streams, files, .. } = self;
        let mut contents = SliceContents::of(ALL_FILES);
        contents.files.reserve(files.capacity());
        let has_read_all = streams.at_most(most, &DATA_FILE, table_id, |row| {
            files.add(row, &mut contents)
        })?;
        if !has_read_all {
            self.pass_over(table_id)?;
            return Ok(None);
        }
        let has_all_values = streams.each(&FILE_PARTITION_VALUE, table_id, |row| {
            add_partition_value(row, &mut contents)
        })?;
        streams.each(&FILE_VARIANT_STATS, table_id, |row| {
            add_variant_stats(row, &mut contents)
        })?;
        contents.has_unreadable_rows |= !has_all_values;
        Ok(Some(contents))
    }

    fn read_inlined(&mut self, table_id: TableId) -> Result<InlinedContents> {
        read_inlined(&mut self.streams, table_id)
    }

    fn finish_table(&mut self, table: &TableRows, report: &mut Report) -> Result<()> {
        self.source
            .checks
            .of_table(table, &self.source.stored, report);
        self.streams.skip(table.id)
    }
}

impl SliceReader for Reader<'_> {
    fn read_bounds(&mut self, table_id: TableId, sink: &mut BoundsSink) -> Result<()> {
        self.streams
            .each(&FILE_COLUMN_STATS, table_id, |row| push_bounds(row, sink))?;
        Ok(())
    }

    fn finish_slice(&mut self, slice: &FileSlice, report: &mut Report) -> Result<()> {
        let next = self.files.like();
        let mut comparison = Comparison::new(slice, std::mem::replace(&mut self.files, next));
        self.streams.each(&DATA_FILE_INDEX, slice.id, |entry| {
            comparison.add_entry(entry);
            Ok(())
        })?;
        let index = comparison.finish();
        self.source
            .count(std::mem::take(&mut self.streams.tally), report);
        self.source.checks.of_bad_rows(&index.bad_rows, report);
        self.source.checks.of_index(slice, &index, report);
        Ok(())
    }
}
