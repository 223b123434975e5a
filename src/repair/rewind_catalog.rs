//! A restore or a revert of a RockLake catalog, from start to end.

use std::time::Instant;

use super::apply::{plan_changed, repeat_or_refuse};
use super::draft::{Draft, manual};
use super::fixes::Context;
use super::keyed::as_lake;
use super::plan_id::plan_id;
use super::protocol::{self, Decision};
use super::rewind::{Intent, RewindRequest};
use super::step::{Report, Step, overlay_of};
use super::{audit, obstacle};
use crate::catalog::{Catalog, Source};
use crate::checks::rules::lifetimes::LIFETIME_PAST_LATEST;
use crate::error::{Error, Result, retry_superseded};
use crate::lake::SnapshotId;
use crate::rocklake::{open_and_verify, verify_open};
use crate::store::Call;

struct Plan {
    catalog: Catalog,
    opened: Instant,
    steps: Vec<Step>,
    /// Why there are no steps.
    idle: Step,
    errors: u64,
}

pub fn rewind(call: &Call, source: &Source, request: &RewindRequest) -> Result<Report> {
    let plan = retry_superseded(|| plan(call, source, request))?;
    let mut report = Report {
        plan_id: plan_id(&plan.steps),
        steps: plan.steps,
        repair_id: None,
        errors_before: Some(plan.errors),
        errors_after: None,
    };
    if let Some(wanted) = request
        .plan_id
        .as_ref()
        .filter(|wanted| **wanted != report.plan_id)
    {
        return repeat_or_refuse(&audit::entries(&plan.catalog)?, wanted);
    }
    if report.steps.is_empty() {
        report.steps.push(plan.idle);
        return Ok(report);
    }
    if !request.confirm {
        return Ok(report);
    }

    protocol::refuse_if_busy(&plan.catalog, plan.opened, request.watch)?;
    protocol::begin_writing(&plan.catalog)?;
    drop(report);
    let written = protocol::write(plan.catalog, None, || {
        let Plan { catalog, steps, .. } = retry_superseded(|| self::plan(call, source, request))?;
        match request
            .plan_id
            .as_ref()
            .filter(|wanted| **wanted != plan_id(&steps))
        {
            Some(wanted) => Err(plan_changed(wanted)),
            None => Ok(Decision {
                steps,
                latest: SnapshotId(catalog.header.latest),
            }),
        }
    })?;
    let errors_after =
        retry_superseded(|| open_and_verify(call, source, &RewindRequest::options()))
            .map(|(_, outcome)| outcome.errors_at_latest());
    Ok(Report {
        errors_before: Some(plan.errors),
        ..protocol::report_with_errors(written, errors_after)?
    })
}

fn plan(call: &Call, source: &Source, request: &RewindRequest) -> Result<Plan> {
    let options = RewindRequest::options();
    let (catalog, outcome) = open_and_verify(call, source, &options)?;
    let opened = Instant::now();
    if let Some(obstacle) = obstacle::find(catalog.as_ref(), &outcome, &Default::default()) {
        return Err(obstacle);
    }
    let Some(mut catalog) = catalog else {
        return Err(Error::Damaged(format!(
            "nothing of {} can be read. rocklake_verify() says why.",
            outcome.location
        )));
    };
    call.set_stage("planning");
    let context = Context::read(&catalog, &outcome, true)?;
    let mut draft = Draft::new(&catalog);
    let intent = as_lake(&mut draft, &context, |lake| {
        Intent::of(lake, &request.rewind)
    })?;
    let played = draft.attempt(intent.origin.clone().into(), |draft| {
        // An intent holds rows, which are known only to the view that read them.
        as_lake(draft, &context, |lake| Intent::of(lake, &request.rewind)?.play(lake))?;
        if draft.len() == 0 {
            return Ok(());
        }
        if outcome.findings.iter().any(|finding| finding.check.is(&LIFETIME_PAST_LATEST)) {
            return manual("A new snapshot would publish rows that begin past the latest one. Deal with lifetime_past_latest first.");
        }
        context.snapshot.append(draft, &intent.origin.reason, vec![intent.note.clone()])
    });
    played.map_err(|stop| intent.refusal(stop))?;
    let steps = draft.into_steps();
    if !steps.is_empty() {
        let after = catalog.as_if(overlay_of(&steps), |draft| verify_open(draft, &options))?;
        intent.require_harmless(&outcome, &after, context.snapshot.id)?;
    }
    Ok(Plan {
        catalog,
        opened,
        steps,
        idle: intent.nothing_to_do(),
        errors: outcome.errors_at_latest(),
    })
}
