//! Reads one table with very many files, a slice of them at a time, on several threads.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::{Mutex, PoisonError};

use super::decode::BadRow;
use super::file_index::{Comparison, StoredFiles};
use super::index_digest::IndexDigests;
use super::keys::{id_at, key_with};
use super::source::RockLakeSource;
use super::streams::{Stream, Streams, Tally, range_of};
use super::table_rows::{add_partition_value, add_variant_stats, push_bounds, read_inlined};
use crate::catalog::Entity;
use crate::catalog::entities::{
    DATA_FILE, FILE_COLUMN_STATS, FILE_PARTITION_VALUE, FILE_VARIANT_STATS,
};
use crate::catalog::system::DATA_FILE_INDEX;
use crate::checks::engine::*;
use crate::error::Result;
use crate::lake::{FileId, TableId};
use crate::store::{KeyRange, Row};

/// A scan asks for its first bytes as it opens, so this many hide a store's latency.
const SCANS_AHEAD: usize = 4;

/// The rows of one entity whose keys differ only in the file id at their end, such as one column's statistics.
struct Group {
    prefix: Vec<u8>,
    /// A table's groups together cover all its keys, well-formed or not.
    keys: KeyRange,
}

impl Group {
    fn keys_of(&self, ids: &RangeInclusive<FileId>) -> KeyRange {
        let mut keys = self.keys.clone();
        if ids.start().0 > 0 {
            keys.start = key_with(&self.prefix, ids.start().0);
        }
        if let Some(next) = ids.end().0.checked_add(1) {
            keys.end = Some(key_with(&self.prefix, next));
        }
        keys
    }
}

pub struct Large<'a> {
    source: &'a RockLakeSource<'a>,
    table_id: TableId,
    files: Group,
    bounds: Vec<Group>,
    variant_stats: Vec<Group>,
    partition_values: Vec<Group>,
    reads_index: bool,
    /// Kept until the table is finished, since the engine may read it again.
    read: Mutex<Read>,
}

#[derive(Default)]
struct Read {
    tally: Tally,
    digests: IndexDigests,
}

impl<'a> Large<'a> {
    pub fn open(
        source: &'a RockLakeSource<'a>,
        selection: &TableSelection,
    ) -> Result<(InlinedContents, Self)> {
        let table_id = *selection.tables.start();
        let is_selected = selection
            .only_tables
            .is_none_or(|only| only.contains(&table_id));
        let reads = |input| is_selected && selection.inputs.contains(&input);
        let groups = |input, entity| match reads(input) {
            true => groups_of(source, entity, table_id),
            false => Ok(Vec::new()),
        };
        let inlined_inputs = [Input::InlinedRows, Input::InlinedDeletes];
        let inputs = inlined_inputs
            .into_iter()
            .filter(|&input| reads(input))
            .collect();
        let mut streams = Streams::open(
            source.catalog,
            &TableSelection {
                inputs: &inputs,
                ..selection.clone()
            },
        )?;
        let inlined = read_inlined(&mut streams, table_id)?;
        let large = Self {
            source,
            table_id,
            files: Group {
                prefix: key_with(DATA_FILE.prefix, table_id.0),
                keys: range_of(&DATA_FILE, table_id..=table_id),
            },
            bounds: groups(Input::FileStatistics, &FILE_COLUMN_STATS)?,
            variant_stats: groups(Input::VariantStatistics, &FILE_VARIANT_STATS)?,
            partition_values: groups(Input::PartitionValues, &FILE_PARTITION_VALUE)?,
            reads_index: reads(Input::FileIndex),
            read: Mutex::new(Read {
                tally: streams.tally,
                ..Read::default()
            }),
        };
        Ok((inlined, large))
    }

    fn stream(&self, entity: &'static Entity, keys: KeyRange) -> Result<Stream<'a>> {
        Stream::open(self.source.catalog, entity, keys)
    }

    /// Returns whether `visit` could use every row.
    fn each(
        &self,
        entity: &'static Entity,
        ranges: impl IntoIterator<Item = KeyRange>,
        tally: &mut Tally,
        mut visit: impl FnMut(Row) -> Result<(), Box<BadRow>>,
    ) -> Result<bool> {
        let mut ranges = ranges.into_iter();
        let mut open = VecDeque::new();
        let mut are_all_usable = true;
        loop {
            for keys in ranges.by_ref().take(SCANS_AHEAD - open.len()) {
                open.push_back(self.stream(entity, keys)?);
            }
            let Some(mut stream) = open.pop_front() else {
                return Ok(are_all_usable);
            };
            are_all_usable &= stream.each_while(|_| true, tally, &mut visit)?;
        }
    }

    /// The index goes by snapshot, so each thread takes the entries of some of the table's lifetimes.
    fn digest_index(&self, table: &TableRows) -> Result<Vec<Read>> {
        let call = self.source.call();
        let prefix = key_with(DATA_FILE_INDEX.prefix, self.table_id.0);
        let cohorts = &table.summary.cohorts;
        let cuts = cohorts
            .iter()
            .step_by(cohorts.len().div_ceil(call.threads()).max(1))
            .skip(1);
        let cuts = cuts.map(|cohort| key_with(&prefix, cohort.lifetime.begin.0));
        let ranges = split(
            range_of(&DATA_FILE_INDEX, self.table_id..=self.table_id),
            cuts,
        );
        call.parallel(&ranges, |keys| {
            let mut read = Read::default();
            self.each(&DATA_FILE_INDEX, [keys.clone()], &mut read.tally, |entry| {
                read.digests.add_entry(entry);
                Ok(())
            })?;
            Ok(read)
        })
    }

    /// Compares the rows and entries of some ids one by one, since their digests differ.
    fn compare(
        &self,
        table: &TableRows,
        ids: RangeInclusive<FileId>,
        entries: Option<KeyRange>,
        report: &mut Report,
    ) -> Result<()> {
        // These rows were counted, and their keys judged, when they were first read.
        let tally = &mut Tally::default();
        let mut rows = StoredFiles::default();
        let mut contents = SliceContents::of(ids.clone());
        self.each(&DATA_FILE, [self.files.keys_of(&ids)], tally, |row| {
            rows.add(row, &mut contents);
            Ok(())
        })?;
        let slice = FileSlice::new(table, contents);
        let mut comparison = Comparison::new(&slice, rows);
        self.each(&DATA_FILE_INDEX, entries, tally, |entry| {
            if ids.contains(&file_id_of(entry.key)) {
                comparison.add_entry(entry);
            }
            Ok(())
        })?;
        let index = comparison.finish();
        self.source.checks.of_bad_rows(&index.bad_rows, report);
        self.source.checks.of_index(&slice, &index, report);
        Ok(())
    }
}

impl LargeTable for Large<'_> {
    fn read_share(&self, ids: RangeInclusive<FileId>) -> Result<Box<dyn ShareReader + '_>> {
        Ok(Box::new(Share {
            table: self,
            files: self.stream(&DATA_FILE, self.files.keys_of(&ids))?,
            slice: ids.clone(),
            unread: Some(ids),
            read: Read::default(),
        }))
    }

    fn finish_table(&self, table: &TableRows, report: &mut Report) -> Result<()> {
        let mut read =
            std::mem::take(&mut *self.read.lock().unwrap_or_else(PoisonError::into_inner));
        if self.reads_index {
            for part in self.digest_index(table)? {
                read.absorb(part);
            }
        }
        read.tally.bad_rows.sort_by(|a, b| a.key.cmp(&b.key));
        self.source.count(read.tally, report);
        for (ids, entries) in read.digests.in_doubt(self.reads_index) {
            self.compare(table, ids, entries, report)?;
        }
        self.source
            .checks
            .of_table(table, &self.source.stored, report);
        Ok(())
    }
}

impl Read {
    fn absorb(&mut self, mut other: Self) {
        self.tally.rows_read += other.tally.rows_read;
        self.tally.bad_rows.append(&mut other.tally.bad_rows);
        self.digests.absorb(other.digests);
    }
}

struct Share<'a> {
    table: &'a Large<'a>,
    files: Stream<'a>,
    /// The ids of the slice in hand.
    slice: RangeInclusive<FileId>,
    unread: Option<RangeInclusive<FileId>>,
    read: Read,
}

impl ShareReader for Share<'_> {
    fn next_slice(&mut self, most: usize) -> Result<Option<SliceContents>> {
        let Some(unread) = self.unread.take() else {
            return Ok(None);
        };
        let Self {
            table,
            files,
            read: Read { tally, digests },
            ..
        } = self;
        let mut contents = SliceContents::of(unread.clone());
        let (mut count, mut last_id) = (0, *unread.start());
        let is_in_slice = |key: &[u8]| {
            let id = FileId(id_at(key, table.files.prefix.len()));
            let fits = count < most || id <= last_id;
            if fits {
                (count, last_id) = (count + 1, last_id.max(id));
            }
            fits
        };
        files.each_while(is_in_slice, tally, |row| {
            digests.add_row(row, &mut contents);
            Ok(())
        })?;
        if !files.is_at_end()? && last_id < *unread.end() {
            contents.ids = *unread.start()..=last_id;
            self.unread = Some(FileId(last_id.0 + 1)..=*unread.end());
        }
        self.slice = contents.ids.clone();
        let keys_of = |group: &Group| group.keys_of(&self.slice);
        let has_all_values = table.each(
            &FILE_PARTITION_VALUE,
            table.partition_values.iter().map(keys_of),
            tally,
            |row| add_partition_value(row, &mut contents),
        )?;
        table.each(
            &FILE_VARIANT_STATS,
            table.variant_stats.iter().map(keys_of),
            tally,
            |row| add_variant_stats(row, &mut contents),
        )?;
        contents.has_unreadable_rows |= !has_all_values;
        Ok(Some(contents))
    }
}

impl SliceReader for Share<'_> {
    fn read_bounds(&mut self, _: TableId, sink: &mut BoundsSink) -> Result<()> {
        let ranges = self
            .table
            .bounds
            .iter()
            .map(|group| group.keys_of(&self.slice));
        self.table
            .each(&FILE_COLUMN_STATS, ranges, &mut self.read.tally, |row| {
                push_bounds(row, sink)
            })?;
        Ok(())
    }

    fn finish_slice(&mut self, _: &FileSlice, _: &mut Report) -> Result<()> {
        let mut all = self
            .table
            .read
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        all.absorb(std::mem::take(&mut self.read));
        Ok(())
    }
}

/// Of a well-formed key that ends with one.
fn file_id_of(key: &[u8]) -> FileId {
    FileId(id_at(key, key.len().saturating_sub(size_of::<u64>())))
}

/// Finds each group by reading its first key.
fn groups_of(
    source: &RockLakeSource,
    entity: &'static Entity,
    table_id: TableId,
) -> Result<Vec<Group>> {
    let prefix_length = entity.prefix.len() + size_of::<u64>() * (entity.parts.len() - 1);
    let all = range_of(entity, table_id..=table_id);
    let mut prefixes: Vec<Vec<u8>> = Vec::new();
    let mut rest = all.clone();
    while let Some(row) = source.catalog.database.scan(rest.clone())?.next_row()? {
        let mut prefix = row.key.to_vec();
        prefix.resize(prefix_length, 0);
        let after = KeyRange::prefix(&prefix).end;
        prefixes.push(prefix);
        match after {
            Some(start) if !all.ends_at_or_before(&start) => rest.start = start,
            _ => break,
        }
    }
    let ranges = split(all, prefixes.iter().skip(1).cloned());
    let groups = prefixes.into_iter().zip(ranges);
    Ok(groups
        .map(|(prefix, keys)| Group { prefix, keys })
        .collect())
}

/// The cuts are in order, and within `keys`.
fn split(mut keys: KeyRange, cuts: impl Iterator<Item = Vec<u8>>) -> Vec<KeyRange> {
    let mut ranges = Vec::new();
    for cut in cuts {
        let start = std::mem::replace(&mut keys.start, cut.clone());
        ranges.push(KeyRange {
            start,
            end: Some(cut),
        });
    }
    ranges.push(keys);
    ranges
}
