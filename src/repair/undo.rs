//! Puts back what a repair changed, as long as nothing has been built on it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::audit::{self, Content, StoredEntry};
use super::obstacle::check_writable;
use super::plan::read_and_plan;
use super::plan_id::plan_id;
use super::protocol::{self, Decision};
use super::request::Request;
use super::step::{Origin, Report, Status, Step, UNDO_ACTION};
use crate::catalog::system::{ENDPOINT, KEYS_MIGRATED, LEASE, WRITER_EPOCH, WRITER_NONCE};
use crate::catalog::{Catalog, Entity, Source, key_text};
use crate::error::{Error, Result, retry_superseded};
use crate::lake::SnapshotId;
use crate::store::{Call, KeyRange};

/// What a server writes without any client's commit.
static BOOKKEEPING: [&Entity; 5] = [
    &WRITER_EPOCH,
    &WRITER_NONCE,
    &KEYS_MIGRATED,
    &ENDPOINT,
    &LEASE,
];

/// Unlike a repair it is not rehearsed, since bringing the faults back is its purpose.
pub fn undo(
    call: &Call,
    source: &Source,
    repair_id: &str,
    confirm: bool,
    watch: Duration,
) -> Result<Report> {
    let repair_id = repair_id.trim().to_ascii_uppercase();
    let catalog = Catalog::open(call, source)?;
    let opened = Instant::now();
    let entries = audit::entries(&catalog)?;
    if let Some(earlier) = audit::undo_of(&entries, &repair_id) {
        return earlier.already_done();
    }
    let steps = reverse_steps(&catalog, &entries, &repair_id)?;
    if !confirm {
        return Ok(Report {
            plan_id: plan_id(&steps),
            steps,
            repair_id: None,
            errors_before: None,
            errors_after: None,
        });
    }
    drop((steps, entries));

    check_writable(&catalog)?;
    protocol::refuse_if_busy(&catalog, opened, watch)?;
    protocol::begin_writing(&catalog)?;
    let decide = || {
        let current = Catalog::open(call, source)?;
        Ok(Decision {
            steps: reverse_steps(&current, &audit::entries(&current)?, &repair_id)?,
            latest: SnapshotId(current.header.latest),
        })
    };
    let written = protocol::write(catalog, Some(&repair_id), || retry_superseded(decide))?;
    let errors_after = read_and_plan(call, source, &Request::none()).map(|after| after.errors);
    protocol::report_with_errors(written, errors_after)
}

fn reverse_steps(catalog: &Catalog, entries: &[StoredEntry], repair_id: &str) -> Result<Vec<Step>> {
    let address = catalog.location().to_string();
    let Some(entry) = entries.iter().find(|entry| entry.has_id(repair_id)) else {
        return Err(no_such_repair(&address, repair_id));
    };
    let mut steps = recorded_steps(entry, &address, repair_id)?;
    steps.retain(|step| step.key.is_some());
    if steps.is_empty() {
        return Err(Error::Refused(format!(
            "repair {repair_id} only unlocked the catalog, and undoing that would lock it again."
        )));
    }
    if let Some(key) = first_later_change(catalog, entries, entry.seq, &steps)? {
        return Err(Error::Refused(format!(
            "{} has changed since repair {repair_id}, so undoing it could lose a commit. Undo later repairs first; after a client's commit, it cannot be undone.",
            key_text(&key)
        )));
    }
    let mut origins = HashMap::new();
    for step in &mut steps {
        let origin = origins
            .entry(step.origin.reason.clone())
            .or_insert_with(|| Arc::new(undoing(&step.origin, repair_id)));
        step.origin = origin.clone();
        step.status = Status::Proposed;
        std::mem::swap(&mut step.before, &mut step.after);
    }
    Ok(steps)
}

pub(super) fn recorded_steps(
    entry: &StoredEntry,
    address: &str,
    repair_id: &str,
) -> Result<Vec<Step>> {
    match &entry.content {
        Content::Ours(_, record) if record.undoes.is_none() => record.steps(),
        Content::Ours(..) => Err(Error::BadArgument(format!(
            "{repair_id} is itself an undo. Run rocklake_repair() to repair again."
        ))),
        Content::OursUnreadable(_, problem) => Err(Error::UnsupportedFormat(format!(
            "repair {repair_id} cannot be undone: {problem}."
        ))),
        Content::Foreign(_) | Content::Unreadable(_) => Err(no_such_repair(address, repair_id)),
    }
}

pub(super) fn undoing(origin: &Origin, repair_id: &str) -> Origin {
    Origin {
        action: Some(UNDO_ACTION.into()),
        reason: format!("Undoes {repair_id}: {}", origin.reason),
        ..origin.clone()
    }
}

pub(super) fn no_such_repair(address: &str, repair_id: &str) -> Error {
    Error::BadArgument(format!(
        "there is no repair {repair_id:?} in {address}. rocklake_audit() lists them."
    ))
}

/// A key that was written after the repair, other than by starting the server or by a repair that was undone.
fn first_later_change(
    catalog: &Catalog,
    entries: &[StoredEntry],
    repair_seq: u64,
    steps: &[Step],
) -> Result<Option<Vec<u8>>> {
    let cancelled = cancelled_batches(entries);
    let mut expected: HashMap<_, _> = steps
        .iter()
        .filter_map(|step| Some((step.key.as_deref()?, step.after.as_deref())))
        .collect();
    let mut scan = catalog.database.scan(KeyRange::all())?;
    while let Some(row) = scan.next_row()? {
        let is_bookkeeping = || {
            BOOKKEEPING
                .iter()
                .any(|own| row.key.starts_with(own.prefix))
        };
        let is_later = row.seq > repair_seq && !cancelled.contains(&row.seq) && !is_bookkeeping();
        let is_not_as_repaired = expected
            .remove(row.key)
            .is_some_and(|after| after != Some(row.value));
        if is_later || is_not_as_repaired {
            return Ok(Some(row.key.into()));
        }
    }
    // What the repair wrote and the scan did not meet has been deleted since.
    let deleted = expected.into_iter().filter(|(_, after)| after.is_some());
    Ok(deleted.map(|(key, _)| key.to_vec()).min())
}

/// The sequence numbers of the undos, and of the repairs that they undid.
fn cancelled_batches(entries: &[StoredEntry]) -> HashSet<u64> {
    let mut cancelled = HashSet::new();
    for entry in entries {
        let Some(record) = entry.record() else {
            continue;
        };
        if record.undoes.is_some() || audit::undo_of(entries, &record.repair_id).is_some() {
            cancelled.insert(entry.seq);
        }
    }
    cancelled
}
