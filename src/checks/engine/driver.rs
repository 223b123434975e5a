//! One run: the definitions and then the tables on all cores, then the totals, the listing and the footers.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use chrono::{TimeDelta, Utc};

use super::by_table::RowsByTable;
use super::check::{Check, Input};
use super::conclusion::{Unread, conclude};
use super::dialect::Dialect;
use super::file_pass::FilePass;
use super::listing::ListingState;
use super::model::Model;
use super::options::{FileDepth, Options};
use super::outcome::{Bookkeeping, Outcome, Outline, Vitals};
use super::report::{Report, Scope};
use super::source::Source;
use super::stage::{Rule, Stages, run_stage};
use super::table_pass::{Progress, TablePass};
use super::totals::Totals;
use crate::error::{Error, Result};
use crate::files::{DataRoot, Listing};
use crate::lake::{Definitions, History, SnapshotId};

/// Checks a lake by `rules` and by its source's own checks. `only` is the snapshot that `options` asks for.
pub fn run(
    source: &dyn Source,
    definitions: Definitions,
    by_table: RowsByTable,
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
    let model = Model::new(definitions, by_table, history, focus, data_path)?;
    call.check()?;
    reject_unknown_tables(source, &model, options)?;
    let options = &with_named_tables(source, &model, options)?;
    options.share.reject_future(model.latest())?;

    let unreadable_tables = model.rows.unreadable.tables().collect();
    let scope = Scope {
        options,
        dialect: source.dialect(),
        memory: Some(call.memory()),
        model: Some(&model),
        only,
        unreadable_tables,
    };
    let asked_for = checks.iter().filter(|check| options.asks_for(check));
    let inputs = asked_for.flat_map(|check| check.reads).copied().collect();
    let tables = TablePass {
        source,
        model: &model,
        scope: &scope,
        stages: &stages,
        inputs: &inputs,
        has_listing: listing.listing().is_some(),
    };

    call.set_stage("checking tables");
    call.expect_steps(model.names.versions_by_table().count());
    let Progress {
        mut report,
        totals,
        sought,
        with_losses,
        ..
    } = tables.run()?;
    let totals = totals.finish(&model, call)?;
    run_stage(&stages.totals, &totals, &mut report);
    source.check_totals(&totals, &mut report);
    call.check()?;
    let mut unread = unread_inputs(&inputs, &listing, options);
    let files_outside_share = sought.outside_share;
    let files = FilePass {
        tables: &tables,
        totals: &totals,
        started,
    };
    let orphan_files = files.run(listing, sought, with_losses, &mut unread, &mut report)?;
    // A spill that could not be read back has hidden rows from the rules.
    call.check()?;

    let withheld_repairs = report.withheld_repairs.iter().copied().collect();
    let (findings, runs) = conclude(report, &checks, &unread, |check| source.why_unread(check));
    let vitals = (!source.has_lost_rows()).then(|| vitals(&totals, orphan_files));
    drop(totals);
    let (Some(rows), Some(names)) = (Arc::into_inner(model.rows), Arc::into_inner(model.names))
    else {
        return Err(Error::internal("a view of the model outlived its run"));
    };
    Ok(Outcome {
        location: source.address(),
        history: Some(Arc::unwrap_or_clone(model.history)),
        snapshot: Some(focus),
        findings,
        runs,
        rows_checked: source.rows_read(),
        vitals,
        outline: Some(Outline {
            snapshots: rows.snapshots,
            names,
            counters: rows.counters,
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
        memory: None,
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
        data_files: totals.visible_files,
        orphan_files,
        next_ids: totals.next_ids(),
    }
}

fn unread_inputs(inputs: &BTreeSet<Input>, listing: &ListingState, options: &Options) -> Unread {
    let mut unread = Unread::new();
    for &input in Input::ROWS.iter().filter(|input| !inputs.contains(input)) {
        unread.insert(
            input,
            "it saw only the rows that the selected checks need".into(),
        );
    }
    if let Some(reason) = listing.why_unlisted() {
        unread.insert(Input::Listing, reason.into());
    }
    if !options.reads_footers() || listing.listing().is_none() {
        unread.insert(Input::Footers, "it needs files := 'footers'".into());
    }
    if options.files != Some(FileDepth::Data) {
        unread.insert(Input::Pages, "it needs files := 'data'".into());
    }
    unread
}
