//! Runs the checker on a RockLake catalog. Damage to storage is a finding, and whatever can still be read is checked.

use std::sync::atomic::AtomicU64;

use super::checks::file_index::FILE_INDEX_MISSING;
use super::checks::{OwnChecks, StorageState, Stored, caches};
use super::definitions::Held;
use super::dialect::RockLakeDialect;
use super::history::Timeline;
use super::source::{DAMAGED, RockLakeSource};
use crate::catalog::system::{FORMAT_VERSION, RETAIN_FROM, WRITER_EPOCH};
use crate::catalog::{Catalog, Opening, Source};
use crate::checks::engine::{self, Category, Options, Outcome};
use crate::checks::rules;
use crate::error::{Error, Result};
use crate::lake::SnapshotId;
use crate::store::Call;

const LISTED_GAPS: usize = 10_000;

/// Also returns the catalog at the moment that was checked, if any of it can be read.
pub fn open_and_verify(
    call: &Call,
    source: &Source,
    options: &Options,
) -> Result<(Option<Catalog>, Outcome)> {
    let damage = match Catalog::open_despite_damage(call, source)? {
        Opening::Opened(catalog) => {
            let outcome = verify_open(&catalog, options)?;
            return Ok((Some(*catalog), outcome));
        }
        Opening::Unreadable(damage) => damage,
    };
    let outcome = engine::run_without_rows(
        &RockLakeDialect::default(),
        source.location.to_string(),
        &rules::all(),
        options,
        |report| {
            OwnChecks::default().of_storage(
                &StorageState {
                    damage,
                    database: None,
                },
                report,
            )
        },
        |check| (check.category != Category::Storage).then_some(DAMAGED),
    );
    Ok((None, outcome))
}

pub fn verify_open(catalog: &Catalog, options: &Options) -> Result<Outcome> {
    let only = chosen_snapshot(catalog, options)?;
    catalog.call().set_stage("reading definitions");
    let (held, ()) =
        Call::side_by_side(|| Held::read(catalog), || catalog.database.check_objects())?;
    let Held {
        lake,
        by_table,
        own,
        rows_read,
    } = held;
    let timeline = Timeline::of(&catalog.header, &lake, &by_table, &own);
    let source = RockLakeSource {
        catalog,
        dialect: RockLakeDialect {
            rebuilds: own.rebuilds.clone(),
            has_only_ducklake_commits: timeline.history.has_only_ducklake_commits,
            restores: timeline.restores.iter().map(|restore| restore.at).collect(),
        },
        stored: Stored {
            lake_wide: Default::default(),
            header: &catalog.header,
            own: &own,
            timeline: &timeline,
            packed_from: caches::read_originals(catalog, &own)?,
        },
        checks: OwnChecks::default(),
        rows_read: AtomicU64::new(rows_read),
    };
    let mut outcome = engine::run(
        &source,
        lake,
        by_table,
        timeline.history.clone(),
        only,
        &rules::all(),
        options,
    )?;
    add_bookkeeping(&mut outcome, &source.stored);
    Ok(outcome)
}

fn chosen_snapshot(catalog: &Catalog, options: &Options) -> Result<Option<SnapshotId>> {
    let Some(choice) = options.snapshot else {
        return Ok(None);
    };
    match catalog.snapshot(choice) {
        // The snapshot may be among the commits that were lost.
        Err(Error::BadArgument(_)) if !catalog.database.damage().is_empty() => Ok(None),
        chosen => Ok(Some(SnapshotId(chosen?))),
    }
}

fn add_bookkeeping(outcome: &mut Outcome, stored: &Stored) {
    let figures = &mut outcome.bookkeeping;
    figures.format_version = stored.header.number(&FORMAT_VERSION);
    figures.writer_epoch = stored.header.number(&WRITER_EPOCH);
    figures.retain_from = stored.header.number(&RETAIN_FROM);
    if outcome.vitals.is_none() {
        return;
    }
    let index = outcome
        .runs
        .iter()
        .find(|run| run.check.is(&FILE_INDEX_MISSING));
    figures.index_entries = index.map(|run| run.checked);
    figures.index_gaps = index.map(|run| run.failed);
    let missing_ids = stored
        .timeline
        .gaps
        .iter()
        .flat_map(|gap| gap.begin.0..gap.end.0);
    figures.snapshot_gaps = Some(missing_ids.take(LISTED_GAPS).collect());
}
