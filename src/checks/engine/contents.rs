//! Reads the footers and pages of the files, a batch at a time, and hands each to its stages.

use std::collections::HashSet;
use std::pin::pin;

use futures::{Stream, TryStreamExt};
use rustc_hash::FxHashMap;

use super::footers::{FileFooter, FooterState};
use super::model::Model;
use super::options::FileDepth;
use super::pages::{DeletedPositions, FilePages};
use super::report::Report;
use super::row_ids::TableRowIds;
use super::sighting::{Sighting, Turn};
use super::source::Source;
use super::stage::{Stages, run_stage};
use super::to_read::FileToRead;
use crate::error::{Error, Result};
use crate::files::data::{Data, DataFault, Numbers, Request, read_data, read_vector};
use crate::files::{Footer, FooterFault};
use crate::lake::{FileKind, Row, TableId};
use crate::store::Store;

const BATCH_FILES: usize = 512;
const BATCH_FOOTER_BYTES: u64 = 2 << 20;
/// Each row id or position takes up to 16 bytes.
const BATCH_NUMBERS: u64 = 4_000_000;

pub(super) struct Contents<'a, 'r> {
    pub source: &'a dyn Source,
    pub store: &'a Store,
    pub model: &'a Model,
    pub stages: &'a Stages,
    pub depth: FileDepth,
    /// The ids of each table's inlined rows that are visible at the snapshot in focus.
    pub inlined_row_ids: &'a FxHashMap<TableId, Vec<u64>>,
    pub report: &'a mut Report<'r>,
}

/// What is carried from one file to the next.
#[derive(Default)]
struct Carried<'a> {
    table: CarriedTable,
    unreadable: Vec<FileFooter<'a>>,
    damaged: Vec<FilePages<'a>>,
}

/// What is carried from one call of [`Contents::check`] to the next.
#[derive(Default)]
pub(super) struct CarriedTable {
    id: Option<TableId>,
    row_ids: TableRowIds,
}

type Pages = std::result::Result<Data, DataFault>;

impl<'a> Contents<'a, '_> {
    /// `files` go by table and data file, and a data file comes after its delete files.
    pub fn check(&mut self, files: &'a [FileToRead], table: &mut CarriedTable) -> Result<()> {
        let call = self.store.call();
        let files = files.iter();
        let parquet = files.clone().filter(|file| !file.record.is_vector);
        let mut footers = pin!(Footer::read_all(
            self.store,
            parquet.map(FileToRead::target)
        ));
        let mut carried = Carried {
            table: std::mem::take(table),
            ..Carried::default()
        };
        let mut files = files.peekable();
        while files.peek().is_some() {
            call.set_stage("reading Parquet footers");
            let group = call.wait(self.next_group(&mut files, &mut footers))?;
            self.check_group(group, &mut carried)?;
        }
        *table = std::mem::take(&mut carried.table);
        self.report_unreadable(carried)?;
        self.report.sighting = None;
        Ok(())
    }

    /// As many files as have their pages read together. `footers` has one for each that is not a vector.
    async fn next_group(
        &self,
        files: &mut impl Iterator<Item = &'a FileToRead>,
        footers: &mut (impl Stream<Item = Result<Result<Footer, FooterFault>>> + Unpin),
    ) -> Result<Vec<(FileFooter<'a>, &'a FileToRead)>> {
        let mut group = Vec::new();
        let mut footer_bytes = 0;
        let mut numbers = 0u64;
        while group.len() < BATCH_FILES
            && footer_bytes < BATCH_FOOTER_BYTES
            && numbers < BATCH_NUMBERS
            && let Some(file) = files.next()
        {
            let state = if file.record.is_vector {
                FooterState::NotParquet
            } else {
                let read = footers.try_next().await?;
                let read =
                    read.ok_or_else(|| Error::internal("there are fewer footers than files"))?;
                footer_bytes += read.as_ref().map_or(0, |footer| footer.length);
                read.into()
            };
            let footer = FileFooter::new(self.model, file, state);
            if let Some(request) = self.request(&footer, file) {
                numbers = numbers.saturating_add(request.numbers());
            }
            group.push((footer, file));
        }
        Ok(group)
    }

    fn reads_pages_of(&self, file: &FileToRead) -> bool {
        let may_repeat_inlined_deletes =
            file.record.kind != FileKind::Data && !file.expected.inlined_deletes.is_empty();
        self.depth == FileDepth::Data || may_repeat_inlined_deletes
    }

    fn request<'f>(&self, stage: &'f FileFooter, file: &'f FileToRead) -> Option<Request<'f>> {
        let footer = stage.sound_footer().filter(|_| self.reads_pages_of(file))?;
        Some(Request {
            file: file.target(),
            footer,
            tests: stage.partition_tests(),
            numbers_in: match file.record.kind {
                FileKind::Data => footer.row_id_position(),
                FileKind::Delete { .. } => footer.positions_leaf(),
            },
            wants_only_numbers: !self.stages.needs_every_page(self.report),
        })
    }

    fn check_group(
        &mut self,
        group: Vec<(FileFooter<'a>, &'a FileToRead)>,
        carried: &mut Carried<'a>,
    ) -> Result<()> {
        let requests: Vec<_> = group
            .iter()
            .filter_map(|(footer, file)| self.request(footer, file))
            .collect();
        if !requests.is_empty() {
            self.store.call().set_stage("reading Parquet pages");
        }
        let mut answers = read_data(self.store, &requests)?.into_iter();
        for (mut footer, file) in group {
            self.store.call().check()?;
            self.store.call().count_steps(1);
            self.report.sighting = Some(Sighting::of(&file.record, Turn::Read));
            if carried.table.id != file.record.table_id {
                carried.table.id = file.record.table_id;
                let inlined = carried
                    .table
                    .id
                    .and_then(|id| self.inlined_row_ids.get(&id));
                carried.table.row_ids =
                    TableRowIds::with_inlined(inlined.map_or(&[], Vec::as_slice));
            }
            if self.request(&footer, file).is_some() {
                let pages = answers
                    .next()
                    .ok_or_else(|| Error::internal("there are fewer answers than files"))?;
                self.check_pages(&mut footer, file, pages, carried);
            } else if file.record.is_vector {
                self.check_vector(file, carried)?;
            }
            match footer.footer {
                FooterState::Unreadable(_) => carried.unreadable.push(footer),
                _ => run_stage(&self.stages.footer, &footer, self.report),
            }
        }
        Ok(())
    }

    fn check_pages(
        &mut self,
        footer: &mut FileFooter<'a>,
        file: &'a FileToRead,
        pages: Pages,
        carried: &mut Carried<'a>,
    ) {
        let data = match pages {
            Ok(data) => data,
            Err(fault) => return self.note_pages(file, Some(fault), None, carried),
        };
        let contradiction = data
            .contradiction
            .map(|(leaf, claim)| (data.measured.name_of(leaf).into(), claim));
        self.note_pages(file, None, contradiction, carried);
        let is_that_file = data.measured.rows() == file.record.rows;
        let is_live = file.record.lifetime.contains(self.model.focus);
        if file.record.kind == FileKind::Data {
            if is_live
                && is_that_file
                && let Some(ids) =
                    carried
                        .table
                        .row_ids
                        .add_data(self.model, file, data.numbers.as_ref())
            {
                run_stage(&self.stages.row_ids, &ids, self.report);
            }
        } else if let Some(positions) = &data.numbers {
            self.check_positions(file, positions, carried);
        }
        footer.outside_partition = data.failed_tests;
        footer.footer = FooterState::Read(data.measured.into());
    }

    /// A vector has no footer, and is small.
    fn check_vector(&mut self, file: &'a FileToRead, carried: &mut Carried<'a>) -> Result<()> {
        let positions = read_vector(self.store, file.target())?;
        self.note_pages(file, positions.as_ref().err().copied(), None, carried);
        if let Ok(positions) = &positions {
            self.check_positions(file, positions, carried);
        }
        Ok(())
    }

    fn note_pages(
        &mut self,
        file: &'a FileToRead,
        fault: Option<DataFault>,
        contradiction: Option<(String, &'static str)>,
        carried: &mut Carried<'a>,
    ) {
        let pages = FilePages {
            model: self.model,
            file: &file.record,
            fault,
            contradiction,
        };
        match fault {
            Some(DataFault::Damaged(_)) => carried.damaged.push(pages),
            _ => run_stage(&self.stages.pages, &pages, self.report),
        }
    }

    fn check_positions(&mut self, file: &FileToRead, positions: &Numbers, carried: &mut Carried) {
        let record = &file.record;
        let stage = DeletedPositions {
            model: self.model,
            file: record,
            expected: &file.expected,
            positions,
        };
        run_stage(&self.stages.positions, &stage, self.report);
        // Which of its positions were deleted by an earlier snapshot is not read.
        let is_whole = record
            .partial_max
            .is_none_or(|newest| newest <= self.model.focus);
        if is_whole && record.lifetime.contains(self.model.focus) {
            carried.table.row_ids.add_deletes(record, positions);
        }
    }

    /// A file may have been cleaned up after it was listed.
    fn report_unreadable(&mut self, carried: Carried) -> Result<()> {
        let Carried {
            unreadable,
            damaged,
            ..
        } = carried;
        let files = unreadable
            .iter()
            .map(|stage| stage.file)
            .chain(damaged.iter().map(|stage| stage.file));
        let needed = self.source.still_needed(files.cloned().collect())?;
        let needed: HashSet<_> = needed.iter().map(Row::row_id).collect();
        for stage in unreadable
            .iter()
            .filter(|stage| needed.contains(&stage.file.row_id()))
        {
            self.report.sighting = Some(Sighting::of(stage.file, Turn::Unreadable));
            run_stage(&self.stages.footer, stage, self.report);
        }
        for stage in damaged
            .iter()
            .filter(|stage| needed.contains(&stage.file.row_id()))
        {
            self.report.sighting = Some(Sighting::of(stage.file, Turn::Damaged));
            run_stage(&self.stages.pages, stage, self.report);
        }
        Ok(())
    }
}
