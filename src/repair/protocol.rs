//! The only way by which rows are written: watch, take the writer, decide again, checkpoint, write once.

use std::time::{Duration, Instant};

use super::audit::{self, Record};
use super::plan_id::plan_id;
use super::step::{FENCED, Origin, Report, Status, Step};
use crate::WritePermit;
use crate::catalog::Catalog;
use crate::catalog::entities::SNAPSHOT;
use crate::embedded::process::release_freed_memory;
use crate::error::{Error, Result};
use crate::lake::SnapshotId;
use crate::store::write::{Batch, Writer};
use crate::store::{Manifest, WalFile};

const CHECKPOINT_LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);

/// What to write, decided while nobody else can commit.
pub(super) struct Decision {
    pub steps: Vec<Step>,
    /// Before the steps.
    pub latest: SnapshotId,
}

/// An idle server leaves no sign on storage, so only a busy one can be seen. The WAL is compared with the listing
/// that the catalog was opened with, so the time since `opened` counts towards the watch.
pub(super) fn refuse_if_busy(catalog: &Catalog, opened: Instant, watch: Duration) -> Result<()> {
    let (call, database) = (catalog.call(), &catalog.database);
    call.set_stage("watching for a writer");
    let now = call.wait(async {
        tokio::time::sleep(watch.saturating_sub(opened.elapsed())).await;
        WalFile::list(database.store()).await
    })?;
    if now.last().map(|file| file.id) <= database.wal_files.last().map(|file| file.id) {
        return Ok(());
    }
    Err(Error::Refused(format!(
        "a writer is committing to {}. Nothing was written. Stop the RockLake server, then try again.",
        catalog.location()
    )))
}

/// The last moment at which an interrupt leaves everything as it was.
pub(super) fn begin_writing(catalog: &Catalog) -> Result<()> {
    catalog.call().begin_writing(format!(
        "It had begun to write to {}: rocklake_audit() lists the change if it was made. \
         Restart a running RockLake server if its next commit fails.",
        catalog.location()
    ))
}

/// Takes the writer, asks `decide` for the steps while nobody else can commit, and writes them with their audit
/// entry in one batch. Returns that entry.
pub(super) fn write(
    catalog: Catalog,
    undoes: Option<&str>,
    decide: impl FnOnce() -> Result<Decision>,
) -> Result<Record> {
    let store = catalog.database.store().clone();
    store.call().set_stage("writing");
    release_freed_memory();
    let writer = Writer::open(&store, catalog.database.key(), WritePermit::GRANTED)
        .map_err(|error| error.noting(&state_after_failed_open(&catalog)))?;
    drop(catalog);
    let untouched = |error: Error| error.noting(&format!("No row was changed. {FENCED}"));
    let Decision { steps, latest } = decide().map_err(untouched)?;
    if steps.is_empty() {
        return Err(untouched(Error::Refused(
            "the catalog changed while the writer was being taken, and nothing is left to do."
                .into(),
        )));
    }
    let repair_id = ulid::Ulid::new().to_string();
    let checkpoint = writer
        .checkpoint(&format!("rocklake_doctor {repair_id}"), CHECKPOINT_LIFETIME)
        .map_err(untouched)?;
    let record = Record::new(
        repair_id.clone(),
        plan_id(&steps),
        undoes.map(str::to_owned),
        checkpoint.to_string(),
        &steps,
    )
    .map_err(untouched)?;
    let snapshots = steps.iter().filter_map(written_snapshot);
    let snapshot = snapshots.fold(latest, Ord::max);
    // SlateDB takes several times their size to write them, and the record has them packed.
    drop(steps);
    release_freed_memory();
    let batch = batch_of(&record, snapshot).map_err(untouched)?;
    writer.write_batch(batch).map_err(|error| {
        error.noting(&format!(
            "The batch was written whole or not at all: it was if rocklake_audit() lists {repair_id}. {FENCED}"
        ))
    })?;
    store.call().note_written(format!(
        "It wrote {repair_id} to {}: rocklake_audit() shows its steps. {FENCED}",
        store.root()
    ));
    release_freed_memory();
    drop(writer);
    release_freed_memory();
    Ok(record)
}

/// The record, and the steps that it holds.
fn batch_of(record: &Record, snapshot: SnapshotId) -> Result<Batch> {
    let mut batch = Batch::from_iter(audit::changes(record, snapshot)?);
    record.each_step(|step| {
        if let Some(key) = step.key {
            batch.push((key, step.after));
        }
    })?;
    Ok(batch)
}

/// The steps that were written, followed by `rest`.
pub(super) fn report(written: Record, rest: Vec<Step>) -> Result<Report> {
    release_freed_memory();
    let mut steps = written.steps()?;
    steps.extend(rest);
    Ok(Report {
        steps,
        plan_id: written.plan_id,
        repair_id: Some(written.repair_id),
        errors_before: None,
        errors_after: None,
    })
}

/// The steps that were written, and what the check after them has counted.
pub(super) fn report_with_errors(written: Record, errors_after: Result<u64>) -> Result<Report> {
    let rest = errors_after.as_ref().err().map(not_verified);
    Ok(Report {
        errors_after: errors_after.ok(),
        ..report(written, Vec::from_iter(rest))?
    })
}

/// The write has happened, so a failure after it must not hide it.
pub(super) fn not_verified(error: &Error) -> Step {
    let origin = Origin {
        reason: format!("The steps were applied, but the check after them failed: {error}"),
        ..Origin::default()
    };
    Step::left(
        Status::Manual,
        origin,
        None,
        "Run rocklake_verify().".into(),
    )
}

/// A writer fences the server with its first write, a new manifest. Its answer can be lost, so storage is asked.
fn state_after_failed_open(catalog: &Catalog) -> String {
    let database = &catalog.database;
    let newest_before = database.manifest_files.last().map(|file| file.id);
    let fencing = match catalog.call().wait(Manifest::list(database.store())) {
        Ok(now) if now.last().map(|file| file.id) <= newest_before => {
            "The writer could not start, so a running RockLake server carries on."
        }
        Ok(_) => FENCED,
        Err(_) => "A running RockLake server may be fenced. Restart it if its next commit fails.",
    };
    format!("No row was changed. {fencing}")
}

fn written_snapshot(step: &Step) -> Option<SnapshotId> {
    let [id] = SNAPSHOT.ids(step.key.as_deref()?)?;
    step.after.is_some().then_some(SnapshotId(id))
}
