//! Every check is a function of one stage of the run. It returns how many rows it looked at.

use std::time::Instant;

use super::bounds::ColumnStatistics;
use super::check::Check;
use super::footers::FileFooter;
use super::listing::ListedFiles;
use super::model::Model;
use super::pages::{DeletedPositions, FilePages, LiveRowIds};
use super::range::TableRange;
use super::report::Report;
use super::slice::FileSlice;
use super::table::TableRows;
use super::totals::Totals;
use crate::lake::DataFile;

/// A check and its function. A check that holds for rows of several stages has a rule for each.
pub struct Rule<S = Stage>(pub &'static Check, pub S);

pub enum Stage {
    /// Once, on the rows that are held in memory.
    Definitions(fn(&Model, &mut Report) -> usize),
    /// For each range of tables.
    Columns(fn(&TableRange, &mut Report) -> usize),
    /// For each column of each slice.
    Statistics(fn(&ColumnStatistics, &mut Report) -> usize),
    /// For each slice of a table's files.
    Files(fn(&FileSlice, &mut Report) -> usize),
    /// For a fault that many files share. The first picks them from each slice, and the second gets all of a table's.
    Selected(Select, Judge),
    /// For each table.
    Table(fn(&TableRows, &mut Report) -> usize),
    /// Once, after the last table.
    Totals(fn(&Totals, &mut Report) -> usize),
    /// Once, also when there is no listing.
    Listing(fn(&ListedFiles, &mut Report) -> usize),
    /// For each retained file.
    Footer(fn(&FileFooter, &mut Report) -> usize),
    /// For each file whose pages are read.
    Pages(fn(&FilePages, &mut Report) -> usize),
    /// For each delete file whose pages are read.
    Positions(fn(&DeletedPositions, &mut Report) -> usize),
    /// For each live data file whose pages are read.
    RowIds(fn(&LiveRowIds, &mut Report) -> usize),
}

type Select = fn(&FileSlice) -> Vec<usize>;
type Judge = fn(&TableRows, &[&DataFile], &mut Report) -> usize;

/// The rules of one stage.
type Functions<F> = Vec<(&'static Check, F)>;

#[derive(Default)]
pub(super) struct Stages {
    pub definitions: Functions<fn(&Model, &mut Report) -> usize>,
    pub columns: Functions<fn(&TableRange, &mut Report) -> usize>,
    pub statistics: Functions<fn(&ColumnStatistics, &mut Report) -> usize>,
    pub files: Functions<fn(&FileSlice, &mut Report) -> usize>,
    pub selected: Functions<(Select, Judge)>,
    pub table: Functions<fn(&TableRows, &mut Report) -> usize>,
    pub totals: Functions<fn(&Totals, &mut Report) -> usize>,
    pub listing: Functions<fn(&ListedFiles, &mut Report) -> usize>,
    pub footer: Functions<fn(&FileFooter, &mut Report) -> usize>,
    pub pages: Functions<fn(&FilePages, &mut Report) -> usize>,
    pub positions: Functions<fn(&DeletedPositions, &mut Report) -> usize>,
    pub row_ids: Functions<fn(&LiveRowIds, &mut Report) -> usize>,
}

impl Stages {
    pub fn of(rules: &[&'static Rule]) -> Self {
        let mut stages = Self::default();
        for Rule(check, stage) in rules {
            match *stage {
                Stage::Definitions(function) => stages.definitions.push((check, function)),
                Stage::Columns(function) => stages.columns.push((check, function)),
                Stage::Statistics(function) => stages.statistics.push((check, function)),
                Stage::Files(function) => stages.files.push((check, function)),
                Stage::Selected(select, judge) => stages.selected.push((check, (select, judge))),
                Stage::Table(function) => stages.table.push((check, function)),
                Stage::Totals(function) => stages.totals.push((check, function)),
                Stage::Listing(function) => stages.listing.push((check, function)),
                Stage::Footer(function) => stages.footer.push((check, function)),
                Stage::Pages(function) => stages.pages.push((check, function)),
                Stage::Positions(function) => stages.positions.push((check, function)),
                Stage::RowIds(function) => stages.row_ids.push((check, function)),
            }
        }
        stages
    }

    /// If not, only row ids and the positions of deleted rows are read.
    pub fn needs_every_page(&self, report: &Report) -> bool {
        let of_footers = self.footer.iter().map(|(check, _)| check);
        let of_pages = self.pages.iter().map(|(check, _)| check);
        of_footers.chain(of_pages).any(|check| report.is_on(check))
    }
}

pub(super) fn run_stage<T, F: Fn(&T, &mut Report) -> usize>(
    rules: &Functions<F>,
    input: &T,
    report: &mut Report,
) {
    let mut clock = Instant::now();
    for (check, function) in rules {
        let rows = function(input, report);
        // One reading of the clock ends this rule's time and starts the next one's.
        let started = std::mem::replace(&mut clock, Instant::now());
        report.count(check, rows, clock - started);
    }
}
