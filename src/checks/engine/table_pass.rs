//! The first pass of a run: the definitions, the columns and the tables, on all cores.
//!
//! Each core has its own range of tables. A table with too many files to hold is put off, and then all cores take its
//! files a slice at a time.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, Ordering};

use super::bounds::{BoundsBuffer, BoundsRead, BoundsSink, ColumnStatistics};
use super::check::Input;
use super::head::TableHead;
use super::model::Model;
use super::options::Options;
use super::paged::{PageWriter, Paged};
use super::range::{TableRange, ranges_of};
use super::report::{Report, Scope};
use super::slice::FileSlice;
use super::sought::{SoughtFiles, StatisticsByFile, keep_for_footers};
use super::source::{LargeTable, SliceReader, Source, TableReader, TableSelection};
use super::stage::{Stages, run_stage};
use super::summary::SummaryWriter;
use super::table::TableRows;
use super::totals::TotalsWriter;
use crate::error::Result;
use crate::lake::{DataFile, FileId, TableChange, TableId};

/// A table with more files than this is checked in slices.
const MOST_FILES_AT_ONCE: usize = 16_384;
/// A lower memory limit has shorter slices: one file for this many bytes of it.
const LIMIT_BYTES_PER_FILE: usize = 8 << 10;
const TABLES_PER_RANGE: usize = 256;
/// A large table's ids need not be evenly spread, so each core takes several shares of them.
const SHARES_PER_THREAD: u64 = 8;

pub(super) struct TablePass<'a> {
    pub source: &'a dyn Source,
    pub model: &'a Model,
    pub scope: &'a Scope<'a>,
    pub stages: &'a Stages,
    /// What the checks that were asked for need.
    pub inputs: &'a BTreeSet<Input>,
    pub has_listing: bool,
}

/// What one or more threads have produced.
pub(super) struct Progress<'a> {
    pub report: Report<'a>,
    pub totals: TotalsWriter,
    pub sought: SoughtFiles,
    /// The tables that have lost a commit, which the listing stage looks at again.
    pub with_losses: Vec<TableRows<'a>>,
    large_tables: Vec<TableId>,
    bounds: BoundsBuffer,
}

impl Progress<'_> {
    fn absorb(&mut self, mut later: Self) {
        self.report.absorb(later.report);
        self.totals.absorb(later.totals);
        self.sought.absorb(later.sought);
        self.with_losses.append(&mut later.with_losses);
        self.large_tables.append(&mut later.large_tables);
    }
}

/// What the slices of one table have produced.
struct Slices {
    summary: SummaryWriter,
    /// For each rule of the selected stage, the positions of its files in the table.
    selected: Vec<Vec<usize>>,
}

impl Slices {
    fn absorb(&mut self, later: Self) {
        let skipped = self.summary.file_count();
        for (own, later) in self.selected.iter_mut().zip(later.selected) {
            own.extend(later.into_iter().map(|position| skipped + position));
        }
        self.summary.absorb(later.summary);
    }
}

/// What a thread has made of one share of a large table.
struct Share<'a> {
    progress: Progress<'a>,
    slices: Slices,
    files: PageWriter<DataFile>,
}

enum Job {
    Definitions,
    Columns(RangeInclusive<TableId>),
    Tables(RangeInclusive<TableId>),
}

impl<'a> TablePass<'a> {
    pub fn run(&self) -> Result<Progress<'a>> {
        let (call, tables) = (self.source.call(), &self.model.names.tables);
        // The long jobs start first, and the short ones even the threads out.
        let table_ranges = ranges_of(tables, call.threads());
        let long_jobs = table_ranges.len();
        let column_ranges = ranges_of(tables, tables.len() / TABLES_PER_RANGE);
        let jobs: Vec<_> = (table_ranges.into_iter().map(Job::Tables))
            .chain([Job::Definitions])
            .chain(column_ranges.into_iter().map(Job::Columns))
            .collect();
        let mut done = call.parallel(&jobs, |job| match job {
            Job::Definitions => self.check_definitions(),
            Job::Columns(ids) => self.check_columns(ids),
            Job::Tables(ids) => self.check_tables(ids),
        })?;
        done.rotate_left(long_jobs);
        let mut all = self.progress();
        for progress in done {
            all.absorb(progress);
        }
        for id in std::mem::take(&mut all.large_tables) {
            all.absorb(self.check_large_table(id)?);
            call.count_steps(1);
        }
        Ok(all)
    }

    /// Reads a table's files and inlined rows once more, and reports nothing.
    pub fn read_again(&self, id: TableId) -> Result<Option<TableRows<'a>>> {
        let inputs = [Input::DataFiles, Input::InlinedRows].into();
        let mut reader = self.source.read_tables(&TableSelection {
            tables: id..=id,
            inputs: &inputs,
            only_tables: None,
        })?;
        let Some(contents) = reader.read_files(id, usize::MAX)? else {
            return Ok(None);
        };
        let mut head = TableHead::new(id, self.model, reader.read_inlined(id)?);
        head.has_unreadable_rows |= contents.lacks_rows(&self.model.rows.unreadable);
        let slice = FileSlice::new(&head, contents);
        let mut summary = self.slices().summary;
        summary.add(&slice, BoundsRead::default());
        Ok(Some(TableRows {
            files: Paged::held(slice.files),
            summary: summary.finish(),
            head,
        }))
    }

    fn options(&self) -> &'a Options {
        self.scope.options
    }

    /// For each of the runs that a thread writes.
    fn room(&self) -> usize {
        let call = self.source.call();
        call.memory().share(32 * call.threads())
    }

    fn progress(&self) -> Progress<'a> {
        let memory = self.source.call().memory();
        Progress {
            report: Report::new(self.scope),
            totals: TotalsWriter::new(memory, self.room()),
            sought: SoughtFiles::new(memory, self.has_listing),
            with_losses: Vec::new(),
            large_tables: Vec::new(),
            bounds: BoundsBuffer::default(),
        }
    }

    fn slices(&self) -> Slices {
        Slices {
            summary: SummaryWriter::new(self.source.call().memory(), self.room()),
            selected: vec![Vec::new(); self.stages.selected.len()],
        }
    }

    fn selection(&self, tables: RangeInclusive<TableId>) -> TableSelection<'a> {
        TableSelection {
            tables,
            inputs: self.inputs,
            only_tables: self.options().table_ids.as_ref(),
        }
    }

    fn most_files_at_once(&self) -> usize {
        // Whether a repair is safe can depend on any other file of the table.
        if self.options().is_planning {
            return usize::MAX;
        }
        let affordable = self.source.call().memory().share(LIMIT_BYTES_PER_FILE);
        affordable.clamp(1, MOST_FILES_AT_ONCE)
    }

    fn check_definitions(&self) -> Result<Progress<'a>> {
        let (model, mut progress) = (&self.model.view(), self.progress());
        self.source.check_definitions(model, &mut progress.report);
        for (check, function) in &self.stages.definitions {
            self.source.call().check()?;
            progress.report.run(check, |report| function(model, report));
        }
        Ok(progress)
    }

    fn check_columns(&self, ids: &RangeInclusive<TableId>) -> Result<Progress<'a>> {
        let range = TableRange {
            model: &self.model.view(),
            ids: ids.clone(),
        };
        let mut progress = self.progress();
        self.source.check_columns(&range, &mut progress.report);
        run_stage(&self.stages.columns, &range, &mut progress.report);
        Ok(progress)
    }

    fn check_tables(&self, tables: &RangeInclusive<TableId>) -> Result<Progress<'a>> {
        let call = self.source.call();
        let mut reader = self.source.read_tables(&self.selection(tables.clone()))?;
        let versions = self.model.names.versions_by_table();
        let defined = versions.map(|versions| versions[0].id);
        let mut defined = defined.filter(|id| tables.contains(id)).peekable();
        let mut progress = self.progress();
        let mut model = self.model.view();
        loop {
            call.check()?;
            // A table may have no files, and files may have no table.
            let candidates = [reader.next_table()?, defined.peek().copied()];
            let Some(id) = candidates.into_iter().flatten().min() else {
                progress.totals.settle();
                return Ok(progress);
            };
            defined.next_if_eq(&id);
            self.check_table(id, &model, reader.as_mut(), &mut progress)?;
            model.let_go_of_pages();
        }
    }

    fn check_table(
        &self,
        id: TableId,
        model: &Model,
        reader: &mut dyn TableReader,
        progress: &mut Progress<'a>,
    ) -> Result<()> {
        let Some(contents) = reader.read_files(id, self.most_files_at_once())? else {
            progress.large_tables.push(id);
            return Ok(());
        };
        let mut head = TableHead::new(id, model, reader.read_inlined(id)?);
        head.has_unreadable_rows |= contents.lacks_rows(&model.rows.unreadable);
        progress.report.enter_table(id, head.has_unreadable_rows);
        let slice = FileSlice::new(&head, contents);
        let mut slices = self.slices();
        self.check_slice(&slice, reader, &mut slices, progress)?;
        let files = Paged::held(slice.files);
        self.check_whole(head, files, slices, progress, |table, report| {
            reader.finish_table(table, report)
        })?;
        self.source.call().count_steps(1);
        Ok(())
    }

    fn check_slice(
        &self,
        slice: &FileSlice,
        reader: &mut dyn SliceReader,
        slices: &mut Slices,
        progress: &mut Progress<'a>,
    ) -> Result<()> {
        let (options, report) = (self.options(), &mut progress.report);
        let mut statistics = StatisticsByFile::default();
        let mut bounds = BoundsRead::default();
        if options.selects_table(slice.id) {
            let reads_footers = self.has_listing && options.reads_footers();
            let mut on_column = |column: &ColumnStatistics| {
                run_stage(&self.stages.statistics, column, report);
                if reads_footers {
                    keep_for_footers(column, &mut statistics);
                }
            };
            let mut sink = BoundsSink::new(slice, &mut progress.bounds, &mut on_column);
            reader.read_bounds(slice.id, &mut sink)?;
            bounds = sink.finish();
            run_stage(&self.stages.files, slice, report);
            let skipped = slices.summary.file_count();
            for ((_, (select, _)), own) in self.stages.selected.iter().zip(&mut slices.selected) {
                own.extend(select(slice).into_iter().map(|position| skipped + position));
            }
        }
        reader.finish_slice(slice, report)?;
        slices.summary.add(slice, bounds);
        progress.totals.add(slice);
        progress.sought.add(slice, options, statistics);
        Ok(())
    }

    fn check_whole(
        &self,
        head: TableHead,
        files: Paged<DataFile>,
        slices: Slices,
        progress: &mut Progress<'a>,
        own_checks: impl FnOnce(&TableRows, &mut Report) -> Result<()>,
    ) -> Result<()> {
        let table = TableRows {
            head,
            files,
            summary: slices.summary.finish(),
        };
        let report = &mut progress.report;
        report.add_gathered();
        let earlier_losses = report.lost_commits.len();
        if self.options().selects_table(table.id) {
            for ((check, (_, judge)), positions) in self.stages.selected.iter().zip(slices.selected)
            {
                let files = positions.into_iter().filter_map(|at| table.files.at(at));
                let files: Vec<_> = files.collect();
                report.run(check, |report| judge(&table, &files, report));
            }
            run_stage(&self.stages.table, &table, report);
        }
        own_checks(&table, report)?;
        progress.sought.add_inlined(&table, self.options());
        if report.lost_commits.len() > earlier_losses && self.has_listing {
            progress.with_losses.push(table.with_model(self.model));
        }
        Ok(())
    }

    fn check_large_table(&self, id: TableId) -> Result<Progress<'a>> {
        let model = &self.model.view();
        let mut has_unreadable_rows = false;
        loop {
            let (inlined, large) = self.source.read_large_table(&self.selection(id..=id))?;
            let mut head = TableHead::new(id, model, inlined);
            head.has_unreadable_rows |= has_unreadable_rows;
            let Some(mut all) = self.check_shares(&head, large.as_ref())? else {
                // What the other slices have found may be echoes of that row.
                has_unreadable_rows = true;
                continue;
            };
            let files = all.files.finish();
            self.check_whole(
                head,
                files,
                all.slices,
                &mut all.progress,
                |table, report| large.finish_table(table, report),
            )?;
            return Ok(all.progress);
        }
    }

    fn share(&self, head: &TableHead) -> Share<'a> {
        let mut progress = self.progress();
        progress
            .report
            .enter_table(head.id, head.has_unreadable_rows);
        Share {
            progress,
            slices: self.slices(),
            files: PageWriter::new(self.source.call().memory()),
        }
    }

    /// `None` if a row cannot be used, and `head` does not say so.
    fn check_shares(&self, head: &TableHead, large: &dyn LargeTable) -> Result<Option<Share<'a>>> {
        let call = self.source.call();
        let slice_files = self.most_files_at_once().div_ceil(2);
        let must_restart = AtomicBool::new(false);
        let shares = shares_of(head, call.threads() as u64 * SHARES_PER_THREAD);
        let done = call.parallel(&shares, |ids| {
            let mut share = self.share(head);
            let mut reader = large.read_share(ids.clone())?;
            while !must_restart.load(Ordering::Relaxed)
                && let Some(contents) = reader.next_slice(slice_files)?
            {
                call.check()?;
                if contents.lacks_rows(&head.model.rows.unreadable) && !head.has_unreadable_rows {
                    must_restart.store(true, Ordering::Relaxed);
                }
                let slice = FileSlice::new(head, contents);
                self.check_slice(
                    &slice,
                    reader.as_mut(),
                    &mut share.slices,
                    &mut share.progress,
                )?;
                slice.files.iter().for_each(|file| share.files.push(file));
            }
            share.slices.summary.pack();
            share.progress.totals.pack();
            share.progress.bounds = BoundsBuffer::default();
            Ok(share)
        })?;
        if must_restart.into_inner() {
            return Ok(None);
        }
        let mut all = self.share(head);
        for share in done {
            all.progress.absorb(share.progress);
            all.slices.absorb(share.slices);
            all.files.append(share.files);
        }
        Ok(Some(all))
    }
}

/// Divides the ids that were issued while the table was being written. Together the shares cover every id.
fn shares_of(table: &TableHead, count: u64) -> Vec<RangeInclusive<FileId>> {
    let model = table.model;
    let next_id_at = |snapshot| model.snapshot(snapshot)?.next_file_id;
    let next_before = |change: &TableChange| next_id_at(change.snapshot.previous());
    // Expiry removes the earlier changes.
    let has_all_changes = !model.history.was_cleared();
    let first_change = table.changes().first().filter(|_| has_all_changes);
    let lowest = first_change.and_then(next_before).unwrap_or(0);
    let last_change = table.changes().last();
    let last_snapshot = last_change.map_or(model.latest(), |change| change.snapshot);
    let highest = next_id_at(last_snapshot).or(model.rows.counters.next_file_id);
    let width = highest.unwrap_or(0).saturating_sub(lowest).div_ceil(count);
    let mut shares = Vec::new();
    let mut start = 0;
    for number in 1..count {
        let cut = lowest.saturating_add(number * width);
        if cut > start && Some(cut) < highest {
            shares.push(FileId(start)..=FileId(cut - 1));
            start = cut;
        }
    }
    shares.push(FileId(start)..=FileId(u64::MAX));
    shares
}
