//! Hands the checker a lake's tables, and the slices of a large one.

use std::ops::RangeInclusive;
use std::sync::{Mutex, PoisonError};

use super::checks::{self, Repeats};
use super::contents::Contents;
use super::file_rows::{Content, FileRow, each_bound};
use super::file_stats::FileStats;
use crate::checks::engine::*;
use crate::error::Result;
use crate::lake::{FileId, Row, TableId};

/// Reads slices from some row on.
struct Slices<'a> {
    rows: Cursor<'a, FileRow>,
    /// Of the slice in hand.
    stats: FileStats,
}

impl<'a> Slices<'a> {
    fn at(contents: &'a Contents, table_id: TableId, file_id: FileId) -> Self {
        Self {
            rows: contents.file_rows.cursor((table_id, file_id)),
            stats: FileStats::default(),
        }
    }

    /// The slice has fewer ids than asked for if more than `most` of them have rows.
    fn read(
        &mut self,
        table_id: TableId,
        ids: RangeInclusive<FileId>,
        most: usize,
    ) -> Result<SliceContents> {
        let mut slice = SliceContents::of(ids.clone());
        let (mut count, mut last_id) = (0, None);
        self.stats = FileStats::default();
        while let Some(row) = self.rows.peek()
            && row.key() <= (table_id, *ids.end())
        {
            let file_id = row.file_id;
            if let Some(last_id) = last_id.filter(|&last| last != file_id && count == most) {
                slice.ids = *ids.start()..=last_id;
                break;
            }
            count += usize::from(last_id.replace(file_id) != Some(file_id));
            match &row.content {
                Content::DataFile(file) => slice.files.push(file.as_ref().clone()),
                Content::Unusable => {
                    slice.unreadable_files.insert(file_id);
                }
                Content::PartitionValue(value) => {
                    slice.partition_values.push(value.as_ref().clone())
                }
                Content::VariantStats(stats) => slice.variant_stats.push(stats.as_ref().clone()),
                Content::Bounds(packed) => each_bound(packed, |own| {
                    self.stats
                        .push(own.column_id, file_id, own.min, own.max, own.flags)
                })?,
            }
            self.rows.advance();
        }
        Ok(slice)
    }

    fn repeats_in(&self, slice: &FileSlice) -> Repeats {
        let values = slice
            .partition_values
            .chunk_by(|a, b| a.row_id() == b.row_id());
        let repeated = values.filter(|copies| copies.len() > 1);
        Repeats {
            partition_values: repeated.flatten().cloned().collect(),
            bounds: self.stats.repeated(),
        }
    }
}

pub(super) struct Tables<'a> {
    contents: &'a Contents,
    /// The ids that have not had their turn. `None` after the highest.
    unread: Option<RangeInclusive<TableId>>,
    slices: Slices<'a>,
    repeats: Repeats,
}

impl<'a> Tables<'a> {
    pub fn new(contents: &'a Contents, ids: RangeInclusive<TableId>) -> Self {
        Self {
            contents,
            slices: Slices::at(contents, *ids.start(), FileId(0)),
            unread: Some(ids),
            repeats: Repeats::default(),
        }
    }
}

impl TableReader for Tables<'_> {
    fn next_table(&mut self) -> Result<Option<TableId>> {
        let Some(unread) = &self.unread else {
            return Ok(None);
        };
        let with_files = self.slices.rows.peek().map(|row| row.table_id);
        let with_inlined = self.contents.inlined.range(unread.clone()).next();
        let ids = with_files
            .into_iter()
            .chain(with_inlined.map(|(id, _)| *id));
        Ok(ids.min().filter(|id| unread.contains(id)))
    }

    fn read_files(&mut self, table_id: TableId, most: usize) -> Result<Option<SliceContents>> {
        let unread = self.unread.take().filter(|ids| table_id < *ids.end());
        self.unread = unread.map(|ids| TableId(table_id.0 + 1)..=*ids.end());
        let slice = self.slices.read(table_id, ALL_FILES, most)?;
        if slice.ids == ALL_FILES {
            return Ok(Some(slice));
        }
        if let Some(unread) = &self.unread {
            self.slices = Slices::at(self.contents, *unread.start(), FileId(0));
        }
        Ok(None)
    }

    fn read_inlined(&mut self, table_id: TableId) -> Result<InlinedContents> {
        Ok(self.contents.inlined_of(table_id))
    }

    fn finish_table(&mut self, table: &TableRows, report: &mut Report) -> Result<()> {
        checks::check_table(table, std::mem::take(&mut self.repeats), report);
        Ok(())
    }
}

impl SliceReader for Tables<'_> {
    fn read_bounds(&mut self, _: TableId, sink: &mut BoundsSink) -> Result<()> {
        self.slices.stats.send(sink);
        Ok(())
    }

    fn finish_slice(&mut self, slice: &FileSlice, _: &mut Report) -> Result<()> {
        self.repeats = self.slices.repeats_in(slice);
        Ok(())
    }
}

pub(super) struct Large<'a> {
    pub contents: &'a Contents,
    pub table_id: TableId,
    pub repeats: Mutex<Repeats>,
}

impl LargeTable for Large<'_> {
    fn read_share(&self, ids: RangeInclusive<FileId>) -> Result<Box<dyn ShareReader + '_>> {
        Ok(Box::new(Share {
            table: self,
            slices: Slices::at(self.contents, self.table_id, *ids.start()),
            unread: Some(ids),
        }))
    }

    fn finish_table(&self, table: &TableRows, report: &mut Report) -> Result<()> {
        let mut repeats = self.repeats.lock().unwrap_or_else(PoisonError::into_inner);
        checks::check_table(table, std::mem::take(&mut *repeats), report);
        Ok(())
    }
}

struct Share<'a> {
    table: &'a Large<'a>,
    slices: Slices<'a>,
    unread: Option<RangeInclusive<FileId>>,
}

impl ShareReader for Share<'_> {
    fn next_slice(&mut self, most: usize) -> Result<Option<SliceContents>> {
        let Some(unread) = self.unread.take() else {
            return Ok(None);
        };
        let slice = self
            .slices
            .read(self.table.table_id, unread.clone(), most)?;
        if slice.ids.end() < unread.end() {
            self.unread = Some(FileId(slice.ids.end().0 + 1)..=*unread.end());
        }
        Ok(Some(slice))
    }
}

impl SliceReader for Share<'_> {
    fn read_bounds(&mut self, _: TableId, sink: &mut BoundsSink) -> Result<()> {
        self.slices.stats.send(sink);
        Ok(())
    }

    fn finish_slice(&mut self, slice: &FileSlice, _: &mut Report) -> Result<()> {
        let mut found = self.slices.repeats_in(slice);
        let mut all = self
            .table
            .repeats
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        all.partition_values.append(&mut found.partition_values);
        all.bounds.append(&mut found.bounds);
        Ok(())
    }
}
