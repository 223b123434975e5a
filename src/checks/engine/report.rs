//! Collects what the rules find, and leaves out what the call did not ask for.

use std::collections::BTreeSet;
use std::collections::hash_map::Entry;
use std::time::{Duration, Instant};

use rustc_hash::{FxHashMap, FxHashSet};

use super::check::{Category, Check, Priority};
use super::dialect::Dialect;
use super::finding::Finding;
use super::fix::Group;
use super::model::Model;
use super::options::Options;
use super::sighting::{FILES_MARK, Sighting};
use super::tally::Tally;
use crate::lake::{Lifetime, RowId, SnapshotId, TableChange, TableId};
use crate::store::spill::Memory;
use crate::text::counted;

const MOST_GATHERED_PATHS: usize = 1000;

/// What is the same for every part of one run.
pub(super) struct Scope<'a> {
    pub options: &'a Options,
    pub dialect: &'a dyn Dialect,
    /// `None` if no row could be read.
    pub memory: Option<&'a Memory>,
    /// `None` if no row could be read.
    pub model: Option<&'a Model>,
    /// The one snapshot that was asked for.
    pub only: Option<SnapshotId>,
    /// Tables whose definition cannot be read.
    pub unreadable_tables: FxHashSet<TableId>,
}

/// A commit that left no row. It is reported at the listing stage, where its files can be looked for.
#[derive(Clone, Copy)]
pub struct LostCommit {
    pub change: TableChange,
    /// The snapshots that its loss affects.
    pub span: Lifetime,
}

/// One fault that shows in many files.
struct Gathered {
    first: Finding,
    files: usize,
    /// Those that sort first, which does not depend on how the files were split into parts.
    other_paths: BTreeSet<String>,
    describe: Box<dyn FnOnce(usize) -> String + Send>,
}

impl Gathered {
    fn absorb(&mut self, later: Self) {
        self.files += later.files;
        let others = later.other_paths.into_iter();
        self.other_paths
            .extend(others.filter(|path| Some(path) != self.first.path.as_ref()));
        while self.other_paths.len() >= MOST_GATHERED_PATHS {
            self.other_paths.pop_last();
        }
        let spans = self.first.span.zip(later.first.span);
        self.first.span = spans.map(|(own, other)| own.hull(other));
    }
}

pub struct Report<'a> {
    pub(super) scope: &'a Scope<'a>,
    pub(super) tallies: FxHashMap<&'static str, Tally>,
    pub(super) lost_commits: Vec<LostCommit>,
    pub(super) withheld_repairs: FxHashSet<(Group, TableId)>,
    pub(super) has_future_rows: bool,
    /// Whether a table was not fully checked, because one of its rows cannot be used.
    pub(super) has_unreadable_tables: bool,
    /// The table in hand, if one of its files or inlined rows cannot be used.
    unreadable_table: Option<TableId>,
    /// The file in hand, while contents are read.
    pub(super) sighting: Option<Sighting>,
    gathered: Vec<Gathered>,
    gathered_at: FxHashMap<(&'static str, Option<RowId>, u64), usize>,
}

impl<'a> Report<'a> {
    pub(super) fn new(scope: &'a Scope<'a>) -> Self {
        Self {
            scope,
            tallies: FxHashMap::default(),
            lost_commits: Vec::new(),
            withheld_repairs: FxHashSet::default(),
            has_future_rows: false,
            has_unreadable_tables: !scope.unreadable_tables.is_empty(),
            unreadable_table: None,
            sighting: None,
            gathered: Vec::new(),
            gathered_at: FxHashMap::default(),
        }
    }

    /// A rule leaves out an echo only if the check that reports its root cause is on.
    pub fn is_on(&self, check: &Check) -> bool {
        self.scope.options.reports(check)
    }

    pub fn is_planning(&self) -> bool {
        self.scope.options.is_planning
    }

    pub fn dialect(&self) -> &'a dyn Dialect {
        self.scope.dialect
    }

    pub fn name_of(&self, row: &RowId) -> String {
        self.scope.dialect.name_of(row)
    }

    /// The snapshot at which a repair ended this fault.
    pub fn mended_at(&self, finding: &Finding) -> Option<SnapshotId> {
        let changes = self.scope.model?.changes();
        if !changes.has_repairs() {
            return None;
        }
        let mut keyed = finding.clone();
        keyed.key = keyed
            .row
            .as_ref()
            .and_then(|row| self.scope.dialect.key_of(row));
        let fingerprints = keyed.fingerprints_across_kinds();
        fingerprints.iter().find_map(|own| changes.mended_at(own))
    }

    /// Runs one function of a check, which returns how many rows it looked at.
    pub fn run(&mut self, check: &'static Check, function: impl FnOnce(&mut Self) -> usize) {
        let started = Instant::now();
        let rows = function(self);
        self.count(check, rows, started.elapsed());
    }

    pub(super) fn count(&mut self, check: &'static Check, rows: usize, duration: Duration) {
        let tally = self.tallies.entry(check.id).or_default();
        tally.checked += rows as u64;
        tally.duration += duration;
    }

    pub fn add(&mut self, finding: Finding) {
        if !self.is_on(finding.check) || self.is_echo_or_unselected(&finding) {
            return;
        }
        if self.scope.memory.is_some_and(|memory| !memory.has_room()) {
            return;
        }
        let Some(mut finding) = self.within_retained(finding) else {
            return;
        };
        let Scope {
            dialect, options, ..
        } = self.scope;
        finding.key = finding.row.as_ref().and_then(|row| dialect.key_of(row));
        finding.cause = finding.cause.or_else(|| dialect.defect_behind(&finding));
        if let Some(fix) = &mut finding.fix
            && !options.is_planning
        {
            fix.edits = Vec::new();
        }
        finding.sighting = finding.sighting.or(self.sighting);
        let cap = self.cap(&finding);
        self.tallies
            .entry(finding.check.id)
            .or_default()
            .add(finding, cap);
    }

    /// Adds one finding for all the files that show the same fault. `describe` takes their number, as in "3 files".
    pub fn gather(
        &mut self,
        mut finding: Finding,
        describe: impl FnOnce(String) -> String + Send + 'static,
    ) {
        if let (Some(only), Some(span)) = (self.scope.only, finding.span)
            && !span.contains(only)
        {
            return;
        }
        finding.sighting = self.sighting;
        let is_for_merging = self.scope.options.is_for_merging;
        let describe = move |files| match is_for_merging {
            true => describe(FILES_MARK.into()),
            false => describe(counted(files, "file")),
        };
        self.join(Gathered {
            other_paths: finding.path.iter().cloned().collect(),
            first: finding,
            files: 1,
            describe: Box::new(describe),
        });
    }

    /// As [`Report::gather`], for the fault that several files of a slice show.
    pub fn gather_files(
        &mut self,
        first: Finding,
        files: usize,
        describe: impl FnOnce(usize) -> String + Send + 'static,
    ) {
        let describe = Box::new(describe);
        self.join(Gathered {
            first,
            files,
            other_paths: BTreeSet::new(),
            describe,
        });
    }

    fn join(&mut self, mut later: Gathered) {
        let finding = &later.first;
        let key = (finding.check.id, finding.row.clone(), finding.instance);
        match self.gathered_at.entry(key) {
            Entry::Occupied(position) => self.gathered[*position.get()].absorb(later),
            Entry::Vacant(position) => {
                position.insert(self.gathered.len());
                later
                    .other_paths
                    .retain(|path| Some(path) != later.first.path.as_ref());
                self.gathered.push(later);
            }
        }
    }

    pub(super) fn add_gathered(&mut self) {
        self.gathered_at.clear();
        for Gathered {
            mut first,
            files,
            other_paths,
            describe,
        } in std::mem::take(&mut self.gathered)
        {
            first.message = describe(files);
            first.other_paths.extend(other_paths);
            first.sighting = first.sighting.map(|sighting| sighting.as_first_of(files));
            self.add(first);
        }
    }

    pub fn note_lost(&mut self, commit: LostCommit) {
        self.lost_commits.push(commit);
    }

    /// A row begins or ends past latest. One more snapshot would publish it, so no repair may append one.
    pub fn note_future_rows(&mut self) {
        self.has_future_rows = true;
    }

    /// The group cannot mend this table, so none of the table's findings may call it a repair.
    pub fn withhold_repair(&mut self, group: Group, table_id: TableId) {
        if self.scope.dialect.needs_every_footer() {
            self.withheld_repairs.insert((group, table_id));
        }
    }

    pub(super) fn enter_table(&mut self, table_id: TableId, has_unreadable_rows: bool) {
        self.unreadable_table = has_unreadable_rows.then_some(table_id);
        self.has_unreadable_tables |= has_unreadable_rows;
    }

    /// Appends the report of a later part of the run.
    pub(super) fn absorb(&mut self, mut later: Report) {
        for gathered in later.gathered {
            self.join(gathered);
        }
        self.lost_commits.append(&mut later.lost_commits);
        self.withheld_repairs.extend(later.withheld_repairs);
        self.has_future_rows |= later.has_future_rows;
        self.has_unreadable_tables |= later.has_unreadable_tables;
        let cap = self.scope.options.max_per_check;
        for (id, tally) in later.tallies {
            self.tallies.entry(id).or_default().absorb(tally, cap);
        }
    }

    fn cap(&self, finding: &Finding) -> usize {
        let options = self.scope.options;
        let is_gathered = finding.sighting.is_some_and(|own| own.files.is_some());
        if options.is_for_merging && is_gathered {
            usize::MAX
        } else if finding.check.is_common && !options.is_planning {
            0
        } else {
            options.max_per_check
        }
    }

    fn is_echo_or_unselected(&self, finding: &Finding) -> bool {
        let Some(table_id) = finding.table_id else {
            return false;
        };
        if !self.scope.options.selects_table(table_id) {
            return true;
        }
        let lacks_definition = self.scope.unreadable_tables.contains(&table_id);
        let lacks_rows = self.unreadable_table == Some(table_id);
        let is_echo = match finding.check.category {
            Category::ValueDecoding => false,
            // An index is compared with the stored rows, whether or not they decode.
            Category::SecondaryIndex => lacks_definition,
            _ => lacks_definition || lacks_rows,
        };
        is_echo && self.is_on(self.scope.dialect.unreadable_row_check())
    }

    /// Cuts the finding's span to the snapshots that still have the fault. `None` if none that was asked for does.
    fn within_retained(&self, mut finding: Finding) -> Option<Finding> {
        let (Some(mut span), Some(model)) = (finding.span, self.scope.model) else {
            return Some(finding);
        };
        if let Some(mended_at) = self.mended_at(&finding) {
            span.end = span.end.min(mended_at);
        }
        let is_ended_by_repair = span.ended_at().is_some_and(|end| model.is_by_repair(end));
        let span = model.retained(span)?;
        if self.scope.only.is_some_and(|only| !span.contains(only)) {
            return None;
        }
        if span.contains(model.latest()) {
            return Some(finding.during(Lifetime::since(span.begin)));
        }
        // A new snapshot cannot change a past one.
        finding.fix.take_if(|fix| fix.appends_snapshot);
        // Whoever asks for one of those snapshots still meets the fault.
        if is_ended_by_repair && self.scope.only.is_none() {
            finding.is_mended = true;
            finding.fix = None;
            return Some(finding.during(span).lowered_to(Priority::P2));
        }
        Some(finding.during(span).lowered_to(Priority::P1))
    }
}
