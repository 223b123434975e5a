//! Data files, delete files and statistics. RockLake loses the statistics of most files, so their footers are read.

use std::collections::HashSet;

use futures::TryStreamExt;
use rustc_hash::FxHashMap;

use super::definitions::fill_flag;
use super::scan::{each, send_if};
use crate::catalog::entities::*;
use crate::catalog::{Catalog, paths};
use crate::copy::entity_rows::Pairing;
use crate::copy::ledger::Remark;
use crate::copy::outlet::Outlet;
use crate::copy::statistics::Statistics;
use crate::error::Result;
use crate::files::{Footer, Listing, Lookup, Target};
use crate::lake::{FileKey, Names, TableId};

/// Footers are large, so only this many are in memory.
const FOOTERS_AT_ONCE: usize = 128;

/// Returns the tables with a file that lacked statistics or row ids.
pub fn send(
    catalog: &Catalog,
    names: &Names,
    statistics: &mut Statistics,
    out: &mut Outlet,
) -> Result<HashSet<u64>> {
    let owners = survey(catalog, names, statistics)?;
    let is_of_a_file = |table_id, file_id| owners.get(&file_id) == Some(&table_id);
    each(catalog, out, |row: FileColumnStats, out| {
        if is_of_a_file(row.table_id, row.data_file_id) {
            statistics.put_stored(&row, out)?;
        }
        Ok(())
    })?;
    send_if(catalog, out, |row: &FileVariantStats| {
        is_of_a_file(row.table_id, row.data_file_id)
    })?;
    send_if(catalog, out, |row: &FilePartitionValue| {
        is_of_a_file(row.table_id, row.data_file_id)
    })?;
    each(catalog, out, |row: DeleteFile, out| {
        send_delete_file(row, &owners, out)
    })?;
    each(catalog, out, |mut row: FilesScheduledForDeletion, out| {
        if row.path.is_empty() {
            return Ok(());
        }
        fill_flag(&mut row.path_is_relative, Some(&row.path));
        out.put_stored(&row)
    })?;
    send_data_files(catalog, names, statistics, out)
}

/// Reserves every row id in use, and returns the table of each data file that is carried.
fn survey(
    catalog: &Catalog,
    names: &Names,
    statistics: &mut Statistics,
) -> Result<FxHashMap<u64, u64>> {
    catalog.each_readable(TABLE_STATS.range(), |row: TableStats| {
        statistics.reserve_row_ids(row.table_id, row.next_row_id());
    })?;
    let mut owners = FxHashMap::default();
    catalog.each_readable(DATA_FILE.range(), |file: DataFile| {
        if let Some(start) = file.row_id_start {
            statistics.reserve_row_ids(file.table_id, start.saturating_add(file.record_count));
        }
        if !is_excised(&file, catalog, names) {
            owners.insert(file.data_file_id, file.table_id);
        }
    })?;
    Ok(owners)
}

/// An excision removes a table and leaves the rows of its files, on which DuckLake's expiry would fail.
fn is_excised(file: &DataFile, catalog: &Catalog, names: &Names) -> bool {
    let is_past = file
        .end_snapshot
        .is_some_and(|end| end <= catalog.header.floor);
    is_past && names.table(TableId(file.table_id)).is_none()
}

fn send_delete_file(
    mut row: DeleteFile,
    owners: &FxHashMap<u64, u64>,
    out: &mut Outlet,
) -> Result<()> {
    row.table_id = row.table_id.or(owners.get(&row.data_file_id).copied());
    if row.path.is_empty() || row.table_id.is_none() {
        let why = "that named no file stayed behind.";
        out.ledger.count(None, Remark::Note, 1, "delete row", why);
        return Ok(());
    }
    row.begin_snapshot.get_or_insert(row.snapshot_id);
    row.format.get_or_insert("parquet".into());
    fill_flag(&mut row.path_is_relative, Some(&row.path));
    out.put_stored(&row)
}

fn send_data_files(
    catalog: &Catalog,
    names: &Names,
    statistics: &mut Statistics,
    out: &mut Outlet,
) -> Result<HashSet<u64>> {
    let pairing = Pairing::of(&DATA_FILE)?;
    let mut footers = Footers {
        catalog,
        names,
        listing: None,
        waiting: Vec::new(),
        completed: HashSet::new(),
    };
    each(catalog, out, |mut file: DataFile, out| {
        if is_excised(&file, catalog, names) {
            return Ok(());
        }
        file.begin_snapshot.get_or_insert(0);
        fill_flag(&mut file.path_is_relative, Some(&file.path));
        if statistics.needs_footer(&file, out) {
            footers.completed.insert(file.table_id);
        } else if file.row_id_start.is_some() {
            out.put(&pairing.sql_row(&file))?;
            return statistics.add_file(&file, None, out);
        }
        footers.waiting.push(file);
        if footers.waiting.len() >= FOOTERS_AT_ONCE {
            footers.send_waiting(statistics, out)?;
        }
        Ok(())
    })?;
    footers.send_waiting(statistics, out)?;
    Ok(footers.completed)
}

struct Footers<'a> {
    catalog: &'a Catalog,
    names: &'a Names,
    /// Made when the first footer is needed.
    listing: Option<Listing>,
    waiting: Vec<DataFile>,
    completed: HashSet<u64>,
}

impl Footers<'_> {
    fn send_waiting(&mut self, statistics: &mut Statistics, out: &mut Outlet) -> Result<()> {
        let files = std::mem::take(&mut self.waiting);
        let mut footers = self.read(&files)?;
        for (position, mut file) in files.into_iter().enumerate() {
            let footer = footers.remove(&position);
            if let Some(footer) = &footer {
                file.footer_size.get_or_insert(footer.length as i64);
                // An import drops the start, and DuckLake then cannot delete from the file or merge it.
                if file.row_id_start.is_none() && footer.row_id_position().is_none() {
                    file.row_id_start = Some(statistics.next_row_id(file.table_id));
                    self.completed.insert(file.table_id);
                }
            } else if statistics.needs_footer(&file, out) {
                let why =
                    "got no statistics, for want of a readable footer, so no filter skips them.";
                out.ledger
                    .count(Some(file.table_id), Remark::Note, 1, "data file", why);
            }
            out.put_stored(&file)?;
            statistics.add_file(&file, footer.as_ref(), out)?;
        }
        Ok(())
    }

    /// By position, those that can be read and are the files that the catalog describes.
    fn read(&mut self, files: &[DataFile]) -> Result<FxHashMap<usize, Footer>> {
        if self.listing.is_none()
            && !files.is_empty()
            && let Some(root) = self.catalog.data_root()?.known()
        {
            self.listing = Some(Listing::read(self.catalog.database.store(), root)?);
        }
        let Some(listing) = &self.listing else {
            return Ok(FxHashMap::default());
        };
        let mut found = Vec::new();
        for (position, file) in files.iter().enumerate() {
            let table_id = TableId(file.table_id);
            let directory = self.names.directory_of(listing.data_path(), table_id);
            if let Lookup::Listed(object) = listing.find(&paths::resolve(&directory, file))
                && object.size == file.file_size_bytes
            {
                found.push((
                    position,
                    object,
                    FileKey::of(file.encryption_key.as_deref()),
                ));
            }
        }
        let targets = found.iter().map(|(_, object, key)| Target {
            key: key.as_ref(),
            ..object.target()
        });
        let reading = Footer::read_all(listing.store(), targets).try_collect();
        let read: Vec<_> = self.catalog.call().wait(reading)?;
        let mut footers = FxHashMap::default();
        for (&(position, ..), footer) in found.iter().zip(read) {
            if let Ok(footer) = footer
                && footer.rows() == files[position].record_count
            {
                footers.insert(position, footer);
            }
        }
        Ok(footers)
    }
}

/// The server doubles a table's totals and keeps the bounds of its first insert, so few stored ones are trusted.
pub fn send_totals(
    catalog: &Catalog,
    is_trusted: impl Fn(u64) -> bool,
    mut statistics: Statistics,
    out: &mut Outlet,
) -> Result<()> {
    let mut carried = HashSet::new();
    each(catalog, out, |row: TableStats, out| {
        if is_trusted(row.table_id) && row.next_row_id.is_some() {
            carried.insert(row.table_id);
            statistics.forget(row.table_id);
            return out.put_stored(&row);
        }
        Ok(())
    })?;
    send_if(catalog, out, |row: &TableColumnStats| {
        carried.contains(&row.table_id)
    })?;
    statistics.put_totals(out)
}
