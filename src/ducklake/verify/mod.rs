//! A plain DuckLake as a source for the checker.
//!
//! All rows are read first, in one pass over each table. The tables have no index to read them by, and the transaction
//! must end before the files are looked at, because it keeps a writer waiting.

mod checks;
mod contents;
mod definitions;
mod file_rows;
mod file_stats;
mod reader;
mod slices;
mod source;

use std::borrow::Borrow;
use std::collections::BTreeSet;

pub use checks::CHECKS;
pub(super) use checks::ROW_UNUSABLE;

use super::dialect::DuckLakeDialect;
use super::snapshots::choose_snapshot;
use super::{Metadata, Source};
use crate::checks::engine::{self, Input, Options, Outcome, Rule};
use crate::checks::rules;
use crate::error::Result;
use crate::lake::{History, SnapshotId, UnreadableKind};
use crate::store::Call;
use reader::Reader;
use source::PinnedLake;

pub fn verify(call: &Call, source: &Source, options: &Options) -> Result<Outcome> {
    verify_open(Metadata::open(call, source)?, options)
}

/// Lets go of the metadata once it has been read.
pub fn verify_open(metadata: Metadata, options: &Options) -> Result<Outcome> {
    verify_borrowed(metadata, false, options)
}

/// For a caller that goes on with the same moment of the lake.
pub fn verify_held(metadata: &Metadata, options: &Options) -> Result<Outcome> {
    verify_borrowed(metadata, true, options)
}

fn verify_borrowed(
    open: impl Borrow<Metadata>,
    stays_open: bool,
    options: &Options,
) -> Result<Outcome> {
    let metadata = open.borrow();
    let rules = &rules::all();
    let mut reader = Reader::new(metadata)?;
    let (mut definitions, by_table) = reader.definitions()?;
    let only = match options.snapshot {
        Some(choice) => Some(choose_snapshot(&definitions.snapshots, choice)?.id),
        None => None,
    };
    let anchor = metadata.anchor()?;
    let contents = reader.contents(&definitions, &inputs(rules, options), options, &anchor)?;
    (definitions.schemas.iter_mut().map(|row| &mut row.path))
        .chain(definitions.tables.iter_mut().map(|row| &mut row.path))
        .chain(definitions.delete_files.iter_mut().map(|row| &mut row.path))
        .chain(
            definitions
                .scheduled_files
                .iter_mut()
                .map(|row| &mut row.path),
        )
        .for_each(|path| anchor.apply(path));
    let (observed, unreadable) = reader.finish();
    definitions.unreadable = unreadable;
    let lake = PinnedLake::new(metadata, stays_open, observed, contents)?;
    drop(open);

    let usable = definitions.snapshots.iter().map(|snapshot| snapshot.id);
    let unusable = definitions.unreadable.ids(UnreadableKind::Snapshot);
    let history = History::of_snapshots(usable.chain(unusable.map(SnapshotId)));
    engine::run(&lake, definitions, by_table, history, only, rules, options)
}

/// The outcome for a database that cannot be read, for callers that need a verdict even so.
pub fn verify_unreadable(source: &Source, options: &Options, cause: String) -> Outcome {
    let unreadable = &checks::METADATA_UNREADABLE;
    engine::run_without_rows(
        &DuckLakeDialect,
        source.address.to_string(),
        &rules::all(),
        options,
        |report| report.add(unreadable.found(cause)),
        |check| (!check.is(unreadable)).then_some("the metadata database cannot be read"),
    )
}

/// What the checks that were asked for need.
fn inputs(rules: &[&'static Rule], options: &Options) -> BTreeSet<Input> {
    let checks = rules
        .iter()
        .map(|rule| rule.0)
        .chain(CHECKS.iter().copied());
    let asked_for = checks.filter(|check| options.asks_for(check));
    asked_for.flat_map(|check| check.reads).copied().collect()
}
