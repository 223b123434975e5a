//! One run: the definitions and then the tables on all cores, then the totals, the listing and the footers.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::RangeInclusive;

use chrono::{DateTime, TimeDelta, Utc};

use super::bounds::{BoundsBuffer, BoundsSink, ColumnStatistics};
use super::check::{Check, Input};
use super::conclusion::{Unread, conclude};
use super::contents::Contents;
use super::dialect::Dialect;
use super::doubted;
use super::listing::{FileSearch, ListedFiles, ListingState, StatisticsByFile};
use super::model::Model;
use super::options::{FileDepth, Options};
use super::outcome::{Bookkeeping, Outcome, Outline, Vitals};
use super::report::{Report, Scope};
use super::source::{Source, TableReader, TableSelection};
use super::stage::{Rule, Stages, run_stage};
use super::strays::Stray;
use super::table::TableRows;
use super::to_read::StoredStatistics;
use super::totals::{Totals, TotalsWriter};
use crate::error::{Error, Result};
use crate::files::DataRoot;
use crate::files::Listing;
use crate::lake::{Definitions, FileKind, History, SnapshotId, TableId, UnreadableKind};

/// Checks a lake by `rules` and by its source's own checks. `only` is the snapshot that `options` asks for.
pub fn run(
    source: &dyn Source,
    definitions: Definitions,
    history: History,
    only: Option<SnapshotId>,
    rules: &[&'static Rule],
    options: &Options,
) -> Result<Outcome> {
    let call = source.call();
    let started = Utc::now() - TimeDelta::milliseconds(call.elapsed_ms() as i64);
    let checks = checks_of(source.dialect(), rules);
    let stages = Stages::of(rules);
    let listing = list_files(source, &checks, &stages, options)?;
    let data_path = listing.listing().map_or("", Listing::data_path);
    let focus = only.unwrap_or(history.latest);
    let model = Model::new(definitions, history, focus, data_path);
    reject_unknown_tables(source, &model, options)?;
    let options = &with_named_tables(source, &model, options)?;
    options.share.reject_future(model.latest())?;

    let unreadable_tables = model.rows.unreadable.tables().collect();
    let scope = Scope {
        options,
        dialect: source.dialect(),
        model: Some(&model),
        only,
        unreadable_tables,
    };
    let asked_for = checks.iter().filter(|check| options.asks_for(check));
    let inputs = asked_for.flat_map(|check| check.reads).copied().collect();
    let run = Run {
        source,
        model: &model,
        scope: &scope,
        stages,
        listing,
        inputs,
        started,
    };

    call.set_stage("checking tables");
    call.expect_steps(model.names.versions_by_table().count());
    let Progress {
        mut report,
        totals,
        search,
        with_losses,
    } = run.check_definitions_and_tables()?;
    let totals = totals.finish(&model);
    run_stage(&run.stages.totals, &totals, &mut report);
    source.check_totals(&totals, &mut report);
    call.check()?;
    let mut unread = run.unread_inputs();
    let files_outside_share = search.outside_share;
    let orphan_files = run.check_files(search, with_losses, &totals, &mut unread, &mut report)?;

    let withheld_repairs = report.withheld_repairs.iter().copied().collect();
    let (findings, runs) = conclude(report, &checks, &unread, |check| source.why_unread(check));
    let vitals = (!source.has_lost_rows()).then(|| vitals(&totals, orphan_files));
    drop(totals);
    Ok(Outcome {
        location: source.address(),
        history: Some(model.history),
        snapshot: Some(focus),
        findings,
        runs,
        rows_checked: source.rows_read(),
        vitals,
        outline: Some(Outline {
            snapshots: model.rows.snapshots,
            names: model.names,
            counters: model.rows.counters,
        }),
        bookkeeping: Bookkeeping::default(),
        files_outside_share,
        withheld_repairs,
    })
}

/// For a catalog of which no row can be read. `check_storage` reports why, and the other checks are skipped.
pub fn run_without_rows(
    dialect: &dyn Dialect,
    location: String,
    rules: &[&'static Rule],
    options: &Options,
    check_storage: impl FnOnce(&mut Report),
    why_unread: impl Fn(&Check) -> Option<&'static str>,
) -> Outcome {
    let scope = Scope {
        options,
        dialect,
        model: None,
        only: None,
        unreadable_tables: Default::default(),
    };
    let mut report = Report::new(&scope);
    check_storage(&mut report);
    let (findings, runs) = conclude(
        report,
        &checks_of(dialect, rules),
        &Unread::new(),
        why_unread,
    );
    Outcome {
        location,
        history: None,
        snapshot: None,
        findings,
        runs,
        rows_checked: 0,
        vitals: None,
        outline: None,
        bookkeeping: Bookkeeping::default(),
        files_outside_share: 0,
        withheld_repairs: Vec::new(),
    }
}

/// Each check once, by category.
fn checks_of(dialect: &dyn Dialect, rules: &[&'static Rule]) -> Vec<&'static Check> {
    let mut checks = dialect.own_checks();
    checks.extend(rules.iter().map(|rule| rule.0));
    let mut seen = HashSet::new();
    checks.retain(|check| seen.insert(check.id));
    checks.sort_by_key(|check| check.category);
    checks
}

/// Lists after the catalog was pinned, so that every committed file is already there.
fn list_files(
    source: &dyn Source,
    checks: &[&'static Check],
    stages: &Stages,
    options: &Options,
) -> Result<ListingState> {
    let need_it = checks
        .iter()
        .copied()
        .filter(|check| check.reads.contains(&Input::Listing));
    let use_it = stages.listing.iter().map(|(check, _)| *check);
    let is_wanted = need_it.chain(use_it).any(|check| options.asks_for(check));
    if !is_wanted || options.files == Some(FileDepth::None) {
        return Ok(ListingState::NotAskedFor);
    }
    let root = match source.data_root()? {
        DataRoot::Known(root) => root,
        DataRoot::Unknown(reason) => return Ok(ListingState::NoDataRoot { reason }),
    };
    match source.list(root.clone()) {
        Ok(listing) => Ok(ListingState::Listed(listing.into())),
        Err(Error::Unreachable(cause) | Error::BadArgument(cause)) if options.is_planning => {
            Ok(ListingState::Unreachable {
                root,
                reason: cause.trim_end_matches('.').into(),
            })
        }
        Err(error) => Err(error),
    }
}

fn reject_unknown_tables(source: &dyn Source, model: &Model, options: &Options) -> Result<()> {
    if source.may_hide_files() || !model.rows.unreadable.is_empty() {
        return Ok(());
    }
    for &id in options.table_ids.iter().flatten() {
        let is_known = model.is_traceable(id)
            || model.table_stats(id).is_some()
            || !model.changes().of_table(id).is_empty();
        if !is_known {
            return Err(Error::BadArgument(format!(
                "table_ids names {id}, and no table has that id. rocklake_table('ducklake_table') lists them."
            )));
        }
    }
    Ok(())
}

fn with_named_tables(source: &dyn Source, model: &Model, options: &Options) -> Result<Options> {
    let mut options = options.clone();
    if options.table_names.is_empty() {
        return Ok(options);
    }
    match model.names.find_tables(&options.table_names) {
        Ok(named) => options.table_ids.get_or_insert_default().extend(named),
        // The table's row may be among those that were lost, and the damage is the answer.
        Err(_) if source.has_lost_rows() => {}
        Err(error) => return Err(error),
    }
    Ok(options)
}

fn vitals(totals: &Totals, orphan_files: Option<Vec<String>>) -> Vitals {
    let Model { names, focus, .. } = totals.model;
    Vitals {
        schemas: names
            .schemas
            .iter()
            .filter(|schema| schema.lifetime.contains(*focus))
            .count(),
        tables: names
            .tables
            .iter()
            .filter(|table| table.lifetime.contains(*focus))
            .count(),
        data_files: totals
            .data_files
            .read()
            .filter(|file| file.lifetime.contains(*focus))
            .count(),
        orphan_files,
        next_ids: totals.next_ids(),
    }
}

struct Run<'a> {
    source: &'a dyn Source,
    model: &'a Model,
    scope: &'a Scope<'a>,
    stages: Stages,
    listing: ListingState,
    /// What the checks that were asked for need.
    inputs: BTreeSet<Input>,
    started: DateTime<Utc>,
}

/// The work of one thread.
enum Part {
    Definitions,
    Tables(RangeInclusive<TableId>),
}

/// What one or more parts have produced.
struct Progress<'a> {
    report: Report<'a>,
    totals: TotalsWriter,
    search: FileSearch,
    /// The tables that have lost a commit, which the listing stage looks at again.
    with_losses: Vec<TableRows<'a>>,
}

impl<'a> Run<'a> {
    fn progress(&self) -> Progress<'a> {
        Progress {
            report: Report::new(self.scope),
            totals: TotalsWriter::default(),
            search: FileSearch::default(),
            with_losses: Vec::new(),
        }
    }

    /// The call's options, if it reads footers.
    fn footers_for(&self) -> Option<&Options> {
        let options = self.scope.options;
        let reads_footers =
            options.files >= Some(FileDepth::Footers) && self.listing.listing().is_some();
        reads_footers.then_some(options)
    }

    fn check_definitions_and_tables(&self) -> Result<Progress<'a>> {
        let parts = self.parts();
        let done = self
            .source
            .call()
            .parallel_on(parts.len(), &parts, |part| match part {
                Part::Definitions => self.check_definitions(),
                Part::Tables(tables) => self.check_tables(tables),
            })?;
        let mut all = self.progress();
        for part in done {
            all.report.absorb(part.report);
            all.totals.absorb(part.totals);
            all.search.absorb(part.search);
            all.with_losses.extend(part.with_losses);
        }
        Ok(all)
    }

    /// The definitions, and one range of table ids for each core. Together the ranges cover every id.
    fn parts(&self) -> Vec<Part> {
        let tables = &self.model.names.tables;
        let mut parts = vec![Part::Definitions];
        let mut start = TableId(0);
        let threads = self.source.call().threads();
        for share in 1..threads {
            if let Some(cut) = tables.get(share * tables.len() / threads)
                && cut.id > start
            {
                parts.push(Part::Tables(start..=TableId(cut.id.0 - 1)));
                start = cut.id;
            }
        }
        parts.push(Part::Tables(start..=TableId(u64::MAX)));
        parts
    }

    fn check_definitions(&self) -> Result<Progress<'a>> {
        let mut progress = self.progress();
        self.source
            .check_definitions(self.model, &mut progress.report);
        for (check, function) in &self.stages.definitions {
            self.source.call().check()?;
            progress
                .report
                .run(check, |report| function(self.model, report));
        }
        Ok(progress)
    }

    fn check_tables(&self, tables: &RangeInclusive<TableId>) -> Result<Progress<'a>> {
        let only_tables = self.scope.options.table_ids.as_ref();
        let selection = TableSelection {
            tables: tables.clone(),
            inputs: &self.inputs,
            only_tables,
        };
        let mut reader = self.source.read_tables(&selection)?;
        let defined = self
            .model
            .names
            .versions_by_table()
            .map(|versions| versions[0].id);
        let mut defined = defined.filter(|id| tables.contains(id)).peekable();
        let mut progress = self.progress();
        let mut buffer = BoundsBuffer::default();
        loop {
            self.source.call().check()?;
            // A table may have no files, and files may have no table.
            let candidates = [reader.next_table()?, defined.peek().copied()];
            let Some(id) = candidates.into_iter().flatten().min() else {
                return Ok(progress);
            };
            defined.next_if_eq(&id);
            self.check_table(id, reader.as_mut(), &mut buffer, &mut progress)?;
            self.source.call().count_steps(1);
        }
    }

    fn check_table(
        &self,
        id: TableId,
        reader: &mut dyn TableReader,
        buffer: &mut BoundsBuffer,
        progress: &mut Progress<'a>,
    ) -> Result<()> {
        let report = &mut progress.report;
        let mut table = TableRows::new(id, self.model, reader.read_table(id)?);
        report.enter_table(id, table.has_unreadable_rows);
        let earlier_losses = report.lost_commits.len();
        let mut statistics = StatisticsByFile::default();
        if self.scope.options.selects_table(id) {
            let mut on_column = |column: &ColumnStatistics| {
                run_stage(&self.stages.statistics, column, report);
                if self.footers_for().is_some() {
                    keep_for_footers(column, &mut statistics);
                }
            };
            let mut sink = BoundsSink::new(&table, buffer, &mut on_column);
            reader.read_bounds(id, &mut sink)?;
            let read = sink.finish();
            table.bounds_read = read.bounds_read;
            table.ownerless_bounds = read.ownerless_bounds;
            table.described_columns = read.described_columns;
            run_stage(&self.stages.table, &table, report);
        }
        reader.finish_table(&table, report)?;
        progress.totals.add(&table);
        progress.search.add_table(
            &table,
            self.listing.listing(),
            self.scope.options,
            self.footers_for(),
            statistics,
        );
        if report.lost_commits.len() > earlier_losses && self.listing.listing().is_some() {
            progress.with_losses.push(table);
        }
        Ok(())
    }

    fn unread_inputs(&self) -> Unread {
        let mut unread = Unread::new();
        for &input in Input::ROWS
            .iter()
            .filter(|input| !self.inputs.contains(input))
        {
            unread.insert(
                input,
                "it saw only the rows that the selected checks need".into(),
            );
        }
        if let Some(reason) = self.listing.why_unlisted() {
            unread.insert(Input::Listing, reason.into());
        }
        if self.footers_for().is_none() {
            unread.insert(Input::Footers, "it needs files := 'footers'".into());
        }
        if self.scope.options.files != Some(FileDepth::Data) {
            unread.insert(Input::Pages, "it needs files := 'data'".into());
        }
        unread
    }

    /// Returns the paths of the files that no row names, if they were looked for.
    fn check_files(
        &self,
        mut search: FileSearch,
        mut with_losses: Vec<TableRows<'a>>,
        totals: &Totals,
        unread: &mut Unread,
        report: &mut Report,
    ) -> Result<Option<Vec<String>>> {
        let listing = self.listing.listing();
        if let Some(listing) = listing {
            search.look_elsewhere(listing, self.scope.options.is_planning)?;
            let owners = totals.targets_of_deletes();
            for file in self
                .model
                .rows
                .delete_files
                .iter()
                .filter(|file| !owners.contains_key(&file.data_file_id))
            {
                search.named.note_unplaced(&file.path.text);
            }
        }
        let mut files = ListedFiles {
            model: self.model,
            state: &self.listing,
            retained: search.retained,
            missing: self.source.still_needed(search.missing)?,
            resized: search.resized,
            out_of_reach: search.out_of_reach,
            strays: Vec::new(),
            why_no_strays: None,
            lost_commits: std::mem::take(&mut report.lost_commits),
            doubted: BTreeMap::new(),
        };
        let mut orphans = None;
        if let Some(reason) = self.why_strays_prove_nothing(&files, totals) {
            unread.insert(Input::Strays, reason.into());
            files.why_no_strays = Some(reason);
        } else if let Some(listing) = listing {
            files.strays = search.named.strays(
                listing,
                self.source.own_location(),
                self.model,
                self.started,
            )?;
            self.add_tables_with_strays(&mut with_losses, &files.strays)?;
            let is_planning = self.scope.options.is_planning;
            files.doubted = doubted::examine(
                self.model,
                &mut files.strays,
                &files.lost_commits,
                with_losses,
                listing,
                is_planning,
            )?;
            orphans = Some(
                files
                    .settled_strays()
                    .map(|stray| stray.path.clone())
                    .collect(),
            );
        }
        run_stage(&self.stages.listing, &files, report);
        if let Some(listing) = listing {
            search.to_read.sort_by_key(|file| {
                let record = &file.record;
                (
                    record.table_id,
                    record.data_file_id,
                    record.kind == FileKind::Data,
                )
            });
            let mut contents = Contents {
                source: self.source,
                store: listing.store(),
                model: self.model,
                stages: &self.stages,
                depth: self.scope.options.files.unwrap_or(FileDepth::List),
                inlined_row_ids: &search.inlined_row_ids,
                report,
            };
            contents.check(&search.to_read)?;
        }
        Ok(orphans)
    }

    /// Only the listing shows that a commit was stored in part, so its table is read once more.
    fn add_tables_with_strays(
        &self,
        tables: &mut Vec<TableRows<'a>>,
        strays: &[Stray],
    ) -> Result<()> {
        let mut known: BTreeSet<_> = tables.iter().map(|table| table.id).collect();
        let inputs = [Input::DataFiles, Input::InlinedRows].into();
        let beside = strays.iter().filter(|stray| stray.is_beside_commit);
        for id in beside.filter_map(|stray| Some(stray.next_commit?.table_id)) {
            if self.scope.options.selects_table(id) && known.insert(id) {
                let selection = TableSelection {
                    tables: id..=id,
                    inputs: &inputs,
                    only_tables: None,
                };
                let contents = self.source.read_tables(&selection)?.read_table(id)?;
                tables.push(TableRows::new(id, self.model, contents));
            }
        }
        Ok(())
    }

    fn why_strays_prove_nothing(
        &self,
        files: &ListedFiles,
        totals: &Totals,
    ) -> Option<&'static str> {
        let has_unreadable_deletes = self
            .model
            .rows
            .unreadable
            .has_any(UnreadableKind::DeleteFile);
        if files.none_is_in_place() {
            Some("no file is where the catalog says")
        } else if totals.has_unreadable_files
            || has_unreadable_deletes
            || self.source.may_hide_files()
        {
            Some("some file rows cannot be read")
        } else {
            None
        }
    }
}

fn keep_for_footers(column: &ColumnStatistics, kept: &mut StatisticsByFile) {
    let newest = column.column.newest;
    for file in &column.files {
        let bounds = Some(file.bounds.clone())
            .filter(|bounds| !bounds.is_inverted())
            .unwrap_or_default();
        kept.entry(file.file.id)
            .or_default()
            .push(StoredStatistics {
                column_id: newest.id,
                bounds: bounds.widened_to_unit_of(&newest.data_type).into_owned(),
                flags: file.flags,
            });
    }
}
