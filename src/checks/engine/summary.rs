//! What the table stage knows of a table's files without holding them. It is gathered a slice at a time.

use std::cmp::{Ordering, Reverse};
use std::ops::Range;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::bounds::BoundsRead;
use super::file_ref::FileRef;
use super::slice::FileSlice;
use crate::lake::*;
use crate::store::spill::{Memory, Record, RunWriter, SortedRun};

/// Most RockLake tables lack statistics in every file, so only the first are named.
const MOST_UNDESCRIBED_PATHS: usize = 3;

pub struct FileSummary {
    facts: FileFacts,
    /// The snapshots at which files end, in order.
    ends: Vec<SnapshotId>,
    /// Of the retained files that have a range of row ids.
    pub row_spans: SortedRun<RowSpan>,
    /// The hashes of the paths that several files have, in order.
    pub repeated_paths: Vec<u64>,
    /// Several rules need these, and the first finds them.
    pub clashes: OnceLock<Vec<Clash>>,
}

impl std::ops::Deref for FileSummary {
    type Target = FileFacts;

    fn deref(&self) -> &FileFacts {
        &self.facts
    }
}

impl FileSummary {
    pub fn has_file_beginning_at(&self, snapshot: SnapshotId) -> bool {
        let begin = |cohort: &Cohort| cohort.lifetime.begin;
        self.cohorts.binary_search_by_key(&snapshot, begin).is_ok()
    }

    pub fn has_file_ending_at(&self, snapshot: SnapshotId) -> bool {
        self.ends.binary_search(&snapshot).is_ok()
    }

    /// Each lifetime that a file has, in order.
    pub fn lifetimes(&self) -> impl Iterator<Item = Lifetime> + Clone {
        self.cohorts.iter().map(|cohort| cohort.lifetime)
    }
}

#[derive(Default)]
pub struct FileFacts {
    pub count: usize,
    /// By lifetime.
    pub cohorts: Vec<Cohort>,
    pub ever: Amount,
    /// At the latest snapshot.
    pub live: Amount,
    pub newest_partial_max: Option<SnapshotId>,
    /// Among the retained files that are not back-dated, the highest end of row ids and its file.
    pub row_ids_end: Option<(u64, FileId)>,
    /// The data files that have delete files, in order.
    pub with_deletes: Vec<FileId>,
    /// The first file at the latest snapshot that has a name mapping, and its begin.
    pub first_mapped: Option<(FileId, SnapshotId)>,
    /// Whether a file at the snapshot in focus lacks `row_id_start`.
    pub has_unnumbered_file: bool,
    pub undescribed: Option<Undescribed>,
    /// The file statistics whose table, column or file has no row.
    pub ownerless_bounds: Vec<(ColumnId, FileId)>,
    /// The same for variant statistics and partition values.
    pub ownerless_rows: Vec<(Option<ColumnId>, FileId, RowId)>,
    /// How many rows of file statistics it has.
    pub bounds_read: usize,
    pub variant_stats_read: usize,
    pub partition_values_read: usize,
}

/// The files that have one lifetime.
#[derive(Clone, Copy)]
pub struct Cohort {
    pub lifetime: Lifetime,
    pub has_rows: bool,
}

#[derive(Default, Clone, Copy)]
pub struct Amount {
    pub rows: u64,
    pub bytes: u64,
}

impl Amount {
    fn add(&mut self, rows: u64, bytes: u64) {
        self.rows = self.rows.saturating_add(rows);
        self.bytes = self.bytes.saturating_add(bytes);
    }
}

/// The files at the latest snapshot that have rows, and lack statistics for a column that filters use.
pub struct Undescribed {
    pub files: usize,
    pub rows: u64,
    pub first_begin: SnapshotId,
    pub last_begin: SnapshotId,
    pub first_paths: Vec<String>,
}

/// A file's row ids, and what decides whether it may share them.
#[derive(Clone, Serialize, Deserialize)]
pub struct RowSpan {
    pub ids: Range<u64>,
    pub lifetime: Lifetime,
    pub file_id: FileId,
    /// Among its table's files.
    position: usize,
    pub partition_id: Option<PartitionId>,
    pub partial_max: Option<SnapshotId>,
}

impl Record for RowSpan {
    /// A span comes before those that it covers.
    #[inline]
    fn order(&self, other: &Self) -> Ordering {
        let key = |span: &Self| {
            let Range { start, end } = span.ids;
            (start, Reverse(end), Reverse(span.lifetime.begin))
        };
        key(self).cmp(&key(other))
    }
}

/// Two files that are visible together and share row ids.
pub struct Clash {
    pub file: RowSpan,
    pub other: RowSpan,
    pub shared: Lifetime,
    /// `other` is later and covers all of `file`, in a catalog that then leaves `file` out.
    pub is_hidden: bool,
}

impl RowSpan {
    /// Among the table's files with its id, of which a sound table has one.
    pub fn file_among<'a>(&self, namesakes: &'a [DataFile]) -> Option<&'a DataFile> {
        namesakes.get(self.position)
    }
}

pub(super) struct SummaryWriter {
    facts: FileFacts,
    row_spans: RunWriter<RowSpan>,
    path_hashes: RunWriter<u64>,
}

impl SummaryWriter {
    pub fn new(memory: &Memory, room: usize) -> Self {
        Self {
            facts: FileFacts::default(),
            row_spans: RunWriter::new(memory, room),
            path_hashes: RunWriter::new(memory, room),
        }
    }

    pub fn file_count(&self) -> usize {
        self.facts.count
    }

    pub fn add(&mut self, slice: &FileSlice, bounds: BoundsRead) {
        let (model, facts) = (slice.model, &mut self.facts);
        for (file, &hash) in slice.files.iter().zip(&slice.path_hashes) {
            facts.add_file(file, model.latest(), model.focus);
            if hash != FileRef::NO_PATH {
                self.path_hashes.push(hash);
            }
        }
        for namesakes in slice.files.chunk_by(|a, b| a.id == b.id) {
            for (position, file) in namesakes.iter().enumerate() {
                if let Some(ids) = file.row_ids().filter(|_| slice.is_retained(file)) {
                    if file.partial_max.is_none() {
                        facts.row_ids_end = facts.row_ids_end.max(Some((ids.end, file.id)));
                    }
                    self.row_spans.push(RowSpan {
                        ids,
                        lifetime: file.lifetime,
                        file_id: file.id,
                        position,
                        partition_id: file.partition_id,
                        partial_max: file.partial_max,
                    });
                }
            }
        }
        let targets = slice.delete_files.iter().map(|file| file.data_file_id);
        for id in targets {
            if facts.with_deletes.last() != Some(&id) {
                facts.with_deletes.push(id);
            }
        }
        facts.add_undescribed(slice, &bounds.described_columns);
        facts.add_ownerless(slice);
        facts.ownerless_bounds.extend(bounds.ownerless_bounds);
        facts.bounds_read += bounds.bounds_read;
    }

    /// For one of the many writers of a large table.
    pub fn pack(&mut self) {
        self.facts.join_cohorts();
        self.row_spans.pack();
        self.path_hashes.pack();
    }

    pub fn absorb(&mut self, later: Self) {
        self.facts.absorb(later.facts);
        self.row_spans.absorb(later.row_spans);
        self.path_hashes.absorb(later.path_hashes);
    }

    pub fn finish(self) -> FileSummary {
        let mut facts = self.facts;
        facts.join_cohorts();
        facts.ownerless_bounds.sort_unstable();
        let lifetimes = facts.cohorts.iter().map(|cohort| cohort.lifetime);
        let mut ends: Vec<_> = lifetimes.filter_map(Lifetime::ended_at).collect();
        ends.sort_unstable();
        FileSummary {
            facts,
            ends,
            row_spans: self.row_spans.finish(),
            repeated_paths: self.path_hashes.finish().repeated(),
            clashes: OnceLock::new(),
        }
    }
}

impl FileFacts {
    #[inline]
    fn add_file(&mut self, file: &DataFile, latest: SnapshotId, focus: SnapshotId) {
        let (lifetime, has_rows) = (file.lifetime, file.record_count > 0);
        self.count += 1;
        match self.cohorts.last_mut() {
            Some(last) if last.lifetime == lifetime => last.has_rows |= has_rows,
            _ => self.cohorts.push(Cohort { lifetime, has_rows }),
        }
        self.ever.add(file.record_count, file.size);
        if lifetime.contains(latest) {
            self.live.add(file.record_count, file.size);
            if file.mapping_id.is_some() {
                self.first_mapped.get_or_insert((file.id, lifetime.begin));
            }
        }
        self.newest_partial_max = self.newest_partial_max.max(file.partial_max);
        self.has_unnumbered_file |= file.row_id_start.is_none() && lifetime.contains(focus);
    }

    fn join_cohorts(&mut self) {
        self.cohorts.sort_by_key(|cohort| cohort.lifetime);
        self.cohorts.dedup_by(|next, kept| {
            let is_same = next.lifetime == kept.lifetime;
            kept.has_rows |= is_same && next.has_rows;
            is_same
        });
    }

    fn add_undescribed(&mut self, slice: &FileSlice, described_columns: &[u32]) {
        let columns = slice.model.columns_of(slice.id);
        let is_filtered =
            |versions: &&[Column]| versions.iter().any(Column::is_filtered_by_statistics);
        let filtered = columns.chunk_by(|a, b| a.id == b.id).filter(is_filtered);
        let needed = filtered.count();
        for (file, &described) in slice.files.iter().zip(described_columns) {
            let is_live = file.lifetime.contains(slice.model.latest());
            if described as usize >= needed || file.record_count == 0 || !is_live {
                continue;
            }
            let begin = file.lifetime.begin;
            let all = self
                .undescribed
                .get_or_insert_with(|| Undescribed::since(begin));
            all.add(1, file.record_count, begin, begin);
            if all.first_paths.len() < MOST_UNDESCRIBED_PATHS {
                all.first_paths.push(slice.path_of(file));
            }
        }
    }

    fn add_ownerless(&mut self, slice: &FileSlice) {
        let model = slice.model;
        let has_table = model.has_table(slice.id);
        let lacks_file = |id| !has_table || slice.file(id).is_none();
        for row in &slice.variant_stats {
            let lacks_column = model.column_versions(slice.id, row.column_id).is_empty();
            if lacks_column || lacks_file(row.data_file_id) {
                let ownerless = (Some(row.column_id), row.data_file_id, row.row_id());
                self.ownerless_rows.push(ownerless);
            }
        }
        for row in &slice.partition_values {
            if lacks_file(row.data_file_id) {
                let ownerless = (None, row.data_file_id, row.row_id());
                self.ownerless_rows.push(ownerless);
            }
        }
        self.variant_stats_read += slice.variant_stats.len();
        self.partition_values_read += slice.partition_values.len();
    }

    fn absorb(&mut self, mut later: Self) {
        self.count += later.count;
        self.cohorts.append(&mut later.cohorts);
        self.ever.add(later.ever.rows, later.ever.bytes);
        self.live.add(later.live.rows, later.live.bytes);
        self.newest_partial_max = self.newest_partial_max.max(later.newest_partial_max);
        self.row_ids_end = self.row_ids_end.max(later.row_ids_end);
        self.with_deletes.append(&mut later.with_deletes);
        self.first_mapped = self.first_mapped.or(later.first_mapped);
        self.has_unnumbered_file |= later.has_unnumbered_file;
        if let Some(more) = later.undescribed {
            let first = more.first_begin;
            let all = self
                .undescribed
                .get_or_insert_with(|| Undescribed::since(first));
            all.add(more.files, more.rows, first, more.last_begin);
            all.first_paths.extend(more.first_paths);
            all.first_paths.truncate(MOST_UNDESCRIBED_PATHS);
        }
        self.ownerless_bounds.append(&mut later.ownerless_bounds);
        self.ownerless_rows.append(&mut later.ownerless_rows);
        self.bounds_read += later.bounds_read;
        self.variant_stats_read += later.variant_stats_read;
        self.partition_values_read += later.partition_values_read;
    }
}

impl Undescribed {
    fn since(begin: SnapshotId) -> Self {
        Self {
            files: 0,
            rows: 0,
            first_begin: begin,
            last_begin: begin,
            first_paths: Vec::new(),
        }
    }

    fn add(&mut self, files: usize, rows: u64, first_begin: SnapshotId, last_begin: SnapshotId) {
        self.files += files;
        self.rows = self.rows.saturating_add(rows);
        self.first_begin = self.first_begin.min(first_begin);
        self.last_begin = self.last_begin.max(last_begin);
    }
}
