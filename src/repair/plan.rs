//! From a catalog to the steps that mend it. Planning only reads.

use std::collections::HashMap;
use std::time::Instant;

use super::fixes::new_files::NewFiles;
use super::request::Request;
use super::step::{Origin, Step, overlay_of};
use super::{obstacle, rounds};
use crate::catalog::{Catalog, Source};
use crate::embedded::process::release_freed_memory;
use crate::error::{Error, Result, retry_superseded};
use crate::rocklake;
use crate::store::{Call, Overlay};

const LISTED_PER_CHECK: usize = 100;

pub(super) struct Plan {
    /// The catalog at the moment of planning, unless nothing of it can be read.
    pub catalog: Option<Catalog>,
    /// No earlier than that moment.
    pub opened: Instant,
    /// What will be written.
    pub proposed: Vec<Step>,
    /// What will not, and why.
    pub left: Vec<Step>,
    /// Why nothing at all can be written.
    pub obstacle: Option<Error>,
    pub errors: u64,
}

/// Opens the catalog at this moment and plans.
pub(super) fn read_and_plan(call: &Call, source: &Source, request: &Request) -> Result<Plan> {
    plan_with(call, source, request, &NewFiles::default())
}

/// `new_files` gains the files that the plan would write, and those that it has already are not measured again.
pub(super) fn plan_with(
    call: &Call,
    source: &Source,
    request: &Request,
    new_files: &NewFiles,
) -> Result<Plan> {
    retry_superseded(|| {
        let (mut catalog, outcome) = rocklake::open_and_verify(call, source, &request.options())?;
        let opened = Instant::now();
        call.set_stage("planning");
        release_freed_memory();
        let obstacle = obstacle::find(catalog.as_ref(), &outcome, &request.groups);
        let errors = outcome.occurrences(|finding| request.counts(finding));
        let (proposed, left) = match (&mut catalog, &obstacle) {
            (Some(catalog), None) if outcome.vitals.is_some() => {
                rounds::plan(catalog, request, outcome, new_files)?
            }
            _ => (Vec::new(), obstacle::explain(obstacle.as_ref(), &outcome)),
        };
        Ok(Plan {
            catalog,
            opened,
            proposed,
            left: folded(left),
            obstacle,
            errors,
        })
    })
}

/// The plan's changes, for reading the catalog as if they were made. None of them needs a new file.
pub fn as_overlay(catalog: &mut Catalog, request: &Request) -> Result<Overlay> {
    // The usual plan comes first, since only it can end the files of a DELETE that wrote none.
    for keeps_data_files in [false, true] {
        let request = Request {
            keeps_data_files,
            ..request.clone()
        };
        let outcome = rocklake::verify_open(catalog, &request.options())?;
        if outcome.vitals.is_none() {
            break;
        }
        let new_files = NewFiles::default();
        let (proposed, _) = rounds::plan(catalog, &request, outcome, &new_files)?;
        if new_files.names().is_empty() {
            return Ok(overlay_of(&proposed));
        }
    }
    Ok(Overlay::default())
}

/// Keeps the first steps of each check and status, and ends with one that counts the rest.
pub(super) fn folded(steps: Vec<Step>) -> Vec<Step> {
    let kind = |step: &Step| (step.origin.check_id.clone(), step.status);
    let mut counts = HashMap::<_, usize>::new();
    let mut listed = Vec::new();
    let mut first_unlisted = Vec::new();
    for step in steps {
        let count = counts.entry(kind(&step)).or_default();
        *count += 1;
        if *count <= LISTED_PER_CHECK {
            listed.push(step);
        } else if *count == LISTED_PER_CHECK + 1 {
            first_unlisted.push(step);
        }
    }
    for step in first_unlisted {
        let more = counts[&kind(&step)] - LISTED_PER_CHECK;
        let origin = Origin {
            reason: format!("{more} more of these are not listed. rocklake_verify() lists them."),
            ..(*step.origin).clone()
        };
        let advice = step.advice.unwrap_or_default();
        listed.push(Step::left(step.status, origin, None, advice));
    }
    listed
}
