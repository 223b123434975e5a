//! What the engine asks of a kind of catalog. The source has already pinned one moment and read its definitions.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use super::bounds::BoundsSink;
use super::check::{Check, Input};
use super::dialect::Dialect;
use super::head::InlinedContents;
use super::model::Model;
use super::range::TableRange;
use super::report::Report;
use super::slice::{FileSlice, SliceContents};
use super::table::TableRows;
use super::totals::Totals;
use crate::error::Result;
use crate::files::{DataRoot, Listing};
use crate::lake::{FileId, FileRecord, TableId};
use crate::store::{Call, Location};

pub trait Source: Sync {
    fn dialect(&self) -> &dyn Dialect;

    fn call(&self) -> &Call;

    /// The catalog's address, without secrets.
    fn address(&self) -> String;

    /// Where the catalog's own objects are, if they can lie under the data root.
    fn own_location(&self) -> Option<&Location>;

    fn data_root(&self) -> Result<DataRoot>;

    fn list(&self, root: Location) -> Result<Listing>;

    /// Several readers work at once, each on its own tables.
    fn read_tables<'a>(
        &'a self,
        selection: &TableSelection<'a>,
    ) -> Result<Box<dyn TableReader + 'a>>;

    /// The selection is one table.
    fn read_large_table<'a>(
        &'a self,
        selection: &TableSelection<'a>,
    ) -> Result<(InlinedContents, Box<dyn LargeTable + 'a>)>;

    /// Runs the source's own checks of the columns.
    fn check_columns(&self, range: &TableRange, report: &mut Report);

    /// Runs the source's own checks of the definitions.
    fn check_definitions(&self, model: &Model, report: &mut Report);

    /// Runs the source's own checks that need every table to have been read.
    fn check_totals(&self, totals: &Totals, report: &mut Report);

    /// How many stored rows were read so far.
    fn rows_read(&self) -> u64;

    /// Why what this check needs could not all be read. What it found may then be an artefact.
    fn why_unread(&self, check: &Check) -> Option<&'static str>;

    fn has_lost_rows(&self) -> bool;

    /// Whether files may have rows that were not seen, so that a file without one proves nothing.
    fn may_hide_files(&self) -> bool;

    /// Those of these files that the catalog still needs now. A writer may have cleaned one up since the pinned moment.
    fn still_needed(&self, files: Vec<FileRecord>) -> Result<Vec<FileRecord>>;
}

/// What one reader is to read.
#[derive(Clone)]
pub struct TableSelection<'a> {
    pub tables: RangeInclusive<TableId>,
    pub inputs: &'a BTreeSet<Input>,
    /// If set, only data files are needed of the other tables: counters, ids and orphans are judged against them all.
    pub only_tables: Option<&'a BTreeSet<TableId>>,
}

/// What follows the reading of a slice: perhaps `read_bounds`, and then `finish_slice`.
pub trait SliceReader {
    fn read_bounds(&mut self, table_id: TableId, sink: &mut BoundsSink) -> Result<()>;

    /// Runs the source's own checks of the slice.
    fn finish_slice(&mut self, slice: &FileSlice, report: &mut Report) -> Result<()>;
}

/// Reads tables in the order of their ids, each as one slice.
pub trait TableReader: SliceReader {
    /// The lowest id that has rows left, whether or not such a table exists.
    fn next_table(&mut self) -> Result<Option<TableId>>;

    /// `None` if it has more than `most` files. The reader has then passed over the table.
    fn read_files(&mut self, table_id: TableId, most: usize) -> Result<Option<SliceContents>>;

    fn read_inlined(&mut self, table_id: TableId) -> Result<InlinedContents>;

    /// Runs the source's own checks of the table, and passes over whatever is left of it.
    fn finish_table(&mut self, table: &TableRows, report: &mut Report) -> Result<()>;
}

/// One table whose files several threads read at once.
pub trait LargeTable: Sync {
    fn read_share(&self, ids: RangeInclusive<FileId>) -> Result<Box<dyn ShareReader + '_>>;

    /// Runs the source's own checks of the table, after every share was read.
    fn finish_table(&self, table: &TableRows, report: &mut Report) -> Result<()>;
}

pub trait ShareReader: SliceReader {
    /// About `most` files, and all that have the same id. The slices cover the share, so there is at least one.
    fn next_slice(&mut self, most: usize) -> Result<Option<SliceContents>>;
}
