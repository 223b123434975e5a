//! A repair from start to end: plan, and if confirmed plan again under the writer, write and verify.

use super::plan::{Plan, read_and_plan};
use super::plan_id::plan_id;
use super::protocol::{self, Decision};
use super::request::Request;
use super::step::{Origin, Report, Status, Step};
use super::{audit, unlock};
use crate::catalog::{Catalog, Source};
use crate::error::{Error, Result};
use crate::lake::SnapshotId;
use crate::store::Call;

pub fn repair(call: &Call, source: &Source, request: &Request) -> Result<Report> {
    let mut plan = read_and_plan(call, source, request)?;
    if request.confirm
        && let Some(obstacle) = plan.obstacle
    {
        return Err(obstacle);
    }
    if let Some(wanted) = &request.plan_id
        && *wanted != plan_id(&plan.proposed)
    {
        return repeat_or_refuse(plan.catalog.as_ref(), wanted);
    }
    let will_write = request.confirm && !plan.proposed.is_empty();
    let catalog = match plan.catalog.take() {
        Some(catalog) if will_write => catalog,
        _ => return Ok(dry_run(plan)),
    };

    protocol::refuse_if_busy(&catalog, request.watch)?;
    protocol::begin_writing(&catalog)?;
    unlock::unlock(&catalog)?;
    let mut refused_files = plan.left;
    refused_files.retain(Step::is_about_named_file);
    let mut unlocked = plan.proposed;
    unlocked.retain(|step| step.object.is_some());
    let written = protocol::write(&catalog, None, || {
        plan_again(call, source, request, unlocked)
    })?;
    let mut report = Report {
        plan_id: plan_id(&written.steps),
        steps: written.steps,
        repair_id: Some(written.repair_id),
        errors_before: Some(plan.errors),
        errors_after: None,
    };
    // The files that were named have been dealt with.
    let afterwards = Request {
        register_files: Vec::new(),
        retire_files: Vec::new(),
        ..request.clone()
    };
    report.steps.extend(refused_files);
    match read_and_plan(call, source, &afterwards) {
        Ok(after) => {
            let advice =
                "This follows from the repair that was just applied. Run the repair again.";
            let further = after.proposed.into_iter().map(|step| step.skipped(advice));
            report.steps.extend(further.chain(after.left));
            report.errors_after = Some(after.errors);
        }
        Err(error) => report.steps.push(not_verified(&error)),
    }
    Ok(report)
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
) -> Result<Decision> {
    let plan = read_and_plan(call, source, request)?;
    if let Some(obstacle) = plan.obstacle {
        return Err(obstacle);
    }
    let mut steps = unlocked;
    steps.extend(plan.proposed);
    if let Some(wanted) = &request.plan_id
        && *wanted != plan_id(&steps)
    {
        return Err(plan_changed(wanted));
    }
    let latest = SnapshotId(plan.catalog.map_or(0, |catalog| catalog.header.latest));
    Ok(Decision { steps, latest })
}

/// DuckDB runs a Python relation again for each fetch, so a repeated call must be harmless.
fn repeat_or_refuse(catalog: Option<&Catalog>, wanted: &str) -> Result<Report> {
    let entries = match catalog {
        Some(catalog) => audit::entries(catalog)?,
        None => Vec::new(),
    };
    match entries.last().and_then(|entry| entry.record()) {
        Some(last) if last.plan_id == wanted && last.undoes.is_none() => last.already_done(),
        _ => Err(plan_changed(wanted)),
    }
}

fn plan_changed(wanted: &str) -> Error {
    Error::Refused(format!(
        "the plan is no longer {wanted:?}: the catalog or the arguments have changed. Run the dry run again, and review its plan."
    ))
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
