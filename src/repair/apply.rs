//! A repair from start to end: plan, and if confirmed plan again under the writer, write and verify.

use std::collections::HashSet;

use super::fixes::new_files::NewFiles;
use super::plan::{Plan, plan_with, read_and_plan};
use super::plan_id::plan_id;
use super::protocol::{self, Decision, not_verified};
use super::request::Request;
use super::step::{Report, Step};
use super::{audit, unlock};
use crate::catalog::entities::{DATA_FILE, DataFile};
use crate::catalog::{Source, Stored};
use crate::error::{Error, Result};
use crate::lake::SnapshotId;
use crate::store::Call;

pub fn repair(call: &Call, source: &Source, request: &Request) -> Result<Report> {
    let mut files = Files::default();
    let mut plan = plan_with(call, source, request, &files.planned)?;
    if request.confirm
        && let Some(obstacle) = plan.obstacle
    {
        return Err(obstacle);
    }
    if let Some(wanted) = &request.plan_id
        && *wanted != plan_id(&plan.proposed)
    {
        let entries = plan.catalog.as_ref().map(audit::entries).transpose()?;
        return repeat_or_refuse(&entries.unwrap_or_default(), wanted);
    }
    let will_write = request.confirm && !plan.proposed.is_empty();
    let catalog = match plan.catalog.take() {
        Some(catalog) if will_write => catalog,
        _ => return Ok(dry_run(plan)),
    };

    protocol::refuse_if_busy(&catalog, plan.opened, request.watch)?;
    protocol::begin_writing(&catalog)?;
    // Before the writer is taken, so that a data root that cannot be written fences no server.
    files
        .write(call, &plan.proposed)
        .map_err(|error| error.noting("No row was changed."))?;
    unlock::unlock(&catalog)?;
    let mut refused_files = plan.left;
    refused_files.retain(Step::is_about_named_file);
    let mut unlocked = plan.proposed;
    unlocked.retain(|step| step.object.is_some());
    unlocked.shrink_to_fit();
    let written = protocol::write(catalog, None, || {
        plan_again(call, source, request, unlocked, &mut files)
    })?;
    // The files that were named have been dealt with.
    let afterwards = Request {
        register_files: Vec::new(),
        retire_files: Vec::new(),
        ..request.clone()
    };
    let (mut rest, mut errors_after) = (refused_files, None);
    match read_and_plan(call, source, &afterwards) {
        Ok(after) => {
            let advice =
                "This follows from the repair that was just applied. Run the repair again.";
            let further = after.proposed.into_iter().map(|step| step.skipped(advice));
            rest.extend(further.chain(after.left));
            errors_after = Some(after.errors);
        }
        Err(error) => rest.push(not_verified(&error)),
    }
    Ok(Report {
        errors_before: Some(plan.errors),
        errors_after,
        ..protocol::report(written, rest)?
    })
}

/// The data files of a repair. Until the rows are written, nothing reads them.
#[derive(Default)]
struct Files {
    planned: NewFiles,
    written: HashSet<String>,
}

impl Files {
    /// Writes those that the steps register.
    fn write(&mut self, call: &Call, steps: &[Step]) -> Result<()> {
        for step in steps.iter().filter(|step| step.before.is_none()) {
            if let (Some(key), Some(value)) = (&step.key, &step.after)
                && DATA_FILE.matches(key)
                && let Ok(row) = DataFile::from_value(value)
                && let Some(file) = self.planned.named(&row.path)
                && self.written.insert(row.path)
            {
                call.set_stage("writing data files");
                file.write()?;
            }
        }
        Ok(())
    }
}

fn dry_run(plan: Plan) -> Report {
    let mut steps = plan.proposed;
    let plan_id = plan_id(&steps);
    steps.extend(plan.left);
    Report {
        steps,
        plan_id,
        repair_id: None,
        errors_before: Some(plan.errors),
        errors_after: None,
    }
}

/// A client may have committed between the first plan and the taking of the writer.
fn plan_again(
    call: &Call,
    source: &Source,
    request: &Request,
    unlocked: Vec<Step>,
    files: &mut Files,
) -> Result<Decision> {
    let plan = plan_with(call, source, request, &files.planned)?;
    if let Some(obstacle) = plan.obstacle {
        return Err(obstacle);
    }
    let mut steps = plan.proposed;
    steps.splice(0..0, unlocked);
    if let Some(wanted) = &request.plan_id
        && *wanted != plan_id(&steps)
    {
        return Err(plan_changed(wanted));
    }
    files.write(call, &steps)?;
    let latest = SnapshotId(plan.catalog.map_or(0, |catalog| catalog.header.latest));
    Ok(Decision { steps, latest })
}

/// DuckDB runs a Python relation again for each fetch, so a repeated call must be harmless.
pub(super) fn repeat_or_refuse(entries: &[audit::StoredEntry], wanted: &str) -> Result<Report> {
    match entries.last().and_then(|entry| entry.record()) {
        Some(last) if last.plan_id == wanted && last.undoes.is_none() => last.already_done(),
        _ => Err(plan_changed(wanted)),
    }
}

pub(super) fn plan_changed(wanted: &str) -> Error {
    Error::Refused(format!(
        "the plan is no longer {wanted:?}: the catalog or the arguments have changed. Run the dry run again, and review its plan."
    ))
}
