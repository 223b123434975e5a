//! Gathers the row ids of one table's live rows, a file at a time.

use std::ops::Range;

use roaring::RoaringTreemap;

use super::model::Model;
use super::pages::LiveRowIds;
use super::to_read::FileToRead;
use crate::files::data::Numbers;
use crate::lake::{FileId, FileRecord};

/// A file's rows are not counted past this. A damaged count must not fill the memory.
const MOST_ROWS_IN_FILE: u64 = 1 << 34;
const MOST_OTHERS_NAMED: usize = 16;

#[derive(Default)]
pub(super) struct TableRowIds {
    /// Those that the catalog alone shows, whose overlaps other checks find.
    stated: RoaringTreemap,
    /// Those that files keep in a column.
    embedded: RoaringTreemap,
    by_file: Vec<(FileRecord, RoaringTreemap)>,
    deletes: Deletes,
}

/// Of the data file that comes next.
#[derive(Default)]
struct Deletes {
    data_file_id: Option<FileId>,
    files_read: usize,
    positions: RoaringTreemap,
}

impl TableRowIds {
    pub fn with_inlined(row_ids: &[u64]) -> Self {
        Self {
            stated: row_ids.iter().collect(),
            ..Self::default()
        }
    }

    /// Must come before the data file.
    pub fn add_deletes(&mut self, file: &FileRecord, positions: &Numbers) {
        if self.deletes.data_file_id != Some(file.data_file_id) {
            self.deletes = Deletes {
                data_file_id: Some(file.data_file_id),
                ..Deletes::default()
            };
        }
        self.deletes.files_read += 1;
        insert_runs(
            &mut self.deletes.positions,
            positions.runs().iter().cloned(),
        );
    }

    /// `None` if it cannot be told which of its rows are live.
    pub fn add_data<'a>(
        &mut self,
        model: &'a Model,
        file: &'a FileToRead,
        embedded: Option<&Numbers>,
    ) -> Option<LiveRowIds<'a>> {
        let deleted = self.take_deleted(model, file)?;
        let record = &file.record;
        let stated = record
            .row_id_start
            .map(|start| start..start.saturating_add(record.rows));
        let runs = match embedded {
            Some(numbers) => numbers.runs(),
            None => std::slice::from_ref(stated.as_ref()?),
        };
        let (live, live_rows) = without_positions(runs, &deleted)?;
        let mut shared = &live & &self.embedded;
        if embedded.is_some() {
            shared |= &live & &self.stated;
            self.embedded |= &live;
        } else {
            self.stated |= &live;
        }
        let mut others = Vec::new();
        if !shared.is_empty() {
            let sharing = self
                .by_file
                .iter()
                .filter(|(_, ids)| !ids.is_disjoint(&shared));
            others.extend(
                sharing
                    .map(|(other, _)| other.clone())
                    .take(MOST_OTHERS_NAMED),
            );
        }
        let repeated = shared.len() + (live_rows - live.len());
        self.by_file.push((record.clone(), live));
        Some(LiveRowIds {
            model,
            file: record,
            repeated,
            others,
        })
    }

    fn take_deleted(&mut self, model: &Model, file: &FileToRead) -> Option<RoaringTreemap> {
        let mut deletes = std::mem::take(&mut self.deletes);
        if deletes.data_file_id != Some(file.record.data_file_id) {
            deletes = Deletes::default();
        }
        let inlined = file
            .expected
            .inlined_deletes
            .iter()
            .filter(|row| row.begin <= model.focus);
        deletes.positions.extend(inlined.map(|row| row.position));
        let is_whole = file
            .record
            .partial_max
            .is_none_or(|newest| newest <= model.focus);
        (is_whole && deletes.files_read == file.expected.delete_files).then_some(deletes.positions)
    }
}

/// The ids of the rows that are not deleted, and how many those rows are.
fn without_positions(
    runs: &[Range<u64>],
    deleted: &RoaringTreemap,
) -> Option<(RoaringTreemap, u64)> {
    let mut deleted = deleted.iter().peekable();
    let mut kept = Vec::new();
    let mut position = 0u64;
    for run in runs {
        let end = position
            .checked_add(run.end - run.start)
            .filter(|&end| end <= MOST_ROWS_IN_FILE)?;
        let mut start = run.start;
        while let Some(gone) = deleted.next_if(|&gone| gone < end) {
            let id = run.start + (gone - position);
            kept.extend((start < id).then_some(start..id));
            start = id + 1;
        }
        kept.push(start..run.end);
        position = end;
    }
    let rows = kept.iter().map(|run| run.end - run.start).sum();
    // A bitmap is filled much faster in order.
    kept.sort_unstable_by_key(|run| run.start);
    let mut ids = RoaringTreemap::new();
    insert_runs(&mut ids, kept);
    Some((ids, rows))
}

fn insert_runs(bitmap: &mut RoaringTreemap, runs: impl IntoIterator<Item = Range<u64>>) {
    for run in runs {
        if run.end - run.start == 1 {
            bitmap.insert(run.start);
        } else {
            bitmap.insert_range(run);
        }
    }
}
