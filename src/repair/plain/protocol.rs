//! The only way by which a plain DuckLake is written: plan, lock, plan again, put new files in place, commit once.

use super::audit;
use super::changes::Changes;
use crate::WritePermit;
use crate::ducklake::{Metadata, Source};
use crate::embedded::process::release_freed_memory;
use crate::error::{Error, Result, retry_superseded};
use crate::lake::SnapshotId;
use crate::repair::apply::{plan_changed, repeat_or_refuse};
use crate::repair::audit::Record;
use crate::repair::protocol::not_verified;
use crate::repair::rows::{Content, NewFile};
use crate::repair::step::{Report, Status, Step};
use crate::store::write::Writable;
use crate::store::{Call, Location, Store};

pub(super) struct Plan {
    pub changes: Changes,
    /// What will not be written, and why.
    pub left: Vec<Step>,
    /// The latest snapshot once the changes are written.
    pub latest: SnapshotId,
    pub errors: Option<u64>,
    /// Of the data root, if it was listed.
    pub store: Option<Store>,
}

pub(super) struct Order<'a> {
    pub confirm: bool,
    pub plan_id: Option<&'a str>,
    pub undoes: Option<&'a str>,
}

/// `afterwards` looks at the lake once it has been written, and gives what is left to do and its errors.
pub(super) fn run(
    call: &Call,
    source: &Source,
    order: &Order,
    plan: impl Fn(&mut Metadata) -> Result<Plan>,
    afterwards: impl Fn(&mut Metadata) -> Result<(Vec<Step>, u64)>,
) -> Result<Report> {
    let (metadata, first) = retry_superseded(|| {
        let mut metadata = Metadata::open(call, source)?;
        let first = plan(&mut metadata);
        if let Err(Error::Superseded(what)) = first {
            return Err(Error::Superseded(what));
        }
        Ok((metadata, first))
    })?;
    if let Some(wanted) = order.plan_id
        && !first
            .as_ref()
            .is_ok_and(|plan| plan.changes.plan_id() == wanted)
    {
        return repeat_or_refuse(&audit::entries(&metadata)?, wanted)
            .or_else(|refusal| first.and(Err(refusal)));
    }
    let first = first?;
    if !order.confirm || first.changes.steps.is_empty() {
        return Ok(dry_run(first));
    }
    drop(first);
    release_freed_memory();

    let address = source.address.to_string();
    call.begin_writing(format!(
        "It had begun to write to {address}: rocklake_audit() lists the change if it was made."
    ))?;
    call.set_stage("waiting for other writers");
    let mut locked = metadata.into_locked(WritePermit::GRANTED)?;
    let current = plan(&mut locked)?;
    let plan_id = current.changes.plan_id();
    if let Some(wanted) = order.plan_id.filter(|wanted| *wanted != plan_id) {
        return Err(plan_changed(wanted));
    }
    if current.changes.steps.is_empty() {
        return Ok(dry_run(current));
    }

    call.set_stage("writing");
    let Changes {
        mut steps,
        mut statements,
        files,
        ..
    } = current.changes;
    for file in &files {
        put(current.store.as_ref(), file).map_err(|error| error.noting("No row was changed."))?;
    }
    let repair_id = ulid::Ulid::new().to_string();
    let undoes = order.undoes.map(str::to_owned);
    let record = Record::new(
        repair_id.clone(),
        plan_id.clone(),
        undoes,
        String::new(),
        &steps,
    )?;
    statements.extend(audit::statements(&locked, record, current.latest)?);
    release_freed_memory();
    locked.commit(&statements, WritePermit::GRANTED)?;
    drop(statements);
    release_freed_memory();
    call.note_written(format!(
        "It wrote {repair_id} to {address}: rocklake_audit() shows its steps."
    ));

    for step in &mut steps {
        step.status = Status::Applied;
    }
    steps.extend(current.left.into_iter().filter(Step::is_about_named_file));
    let mut errors_after = None;
    match retry_superseded(|| afterwards(&mut Metadata::open(call, source)?)) {
        Ok((left, errors)) => {
            steps.extend(left);
            errors_after = Some(errors);
        }
        Err(error) => steps.push(not_verified(&error)),
    }
    Ok(Report {
        steps,
        plan_id,
        repair_id: Some(repair_id),
        errors_before: current.errors,
        errors_after,
    })
}

fn dry_run(plan: Plan) -> Report {
    let plan_id = plan.changes.plan_id();
    let mut steps = plan.changes.steps;
    steps.extend(plan.left);
    Report {
        steps,
        plan_id,
        repair_id: None,
        errors_before: plan.errors,
        errors_after: None,
    }
}

/// No row names the file yet, and its name follows from its content. So it may replace what an earlier try left.
fn put(store: Option<&Store>, file: &NewFile) -> Result<()> {
    let store = store.ok_or_else(|| Error::internal("a file was planned without a data root"))?;
    let place = |path: &str| -> Result<(Store, Location)> {
        let place = store.complete(Location::of_stored(path)?);
        if place.origin() != store.root().origin() {
            return Err(Error::Refused(format!(
                "{place} is in another store than data_root, and a path in a catalog never makes us contact one."
            )));
        }
        Ok((store.at(place.clone())?, place))
    };
    let (target, to) = place(&file.path)?;
    let writable = Writable::new(&target, WritePermit::GRANTED);
    match &file.content {
        Content::Bytes(bytes) => store
            .call()
            .wait(writable.replace(to.path(), bytes.clone())),
        Content::CopyOf { path, size } => {
            let (original, from) = place(path)?;
            store
                .call()
                .wait(writable.copy_from(&original, from.path(), *size, to.path()))
        }
    }
}
