//! Plans a repair of a plain DuckLake: mends the chosen findings on a draft, verifies that, and for `all` goes on from there.

use std::collections::HashMap;

use super::planner::Planner;
use super::protocol::{self, Order, Plan};
use super::session::{Session, new_draft, obstacle};
use crate::checks::{FileDepth, Group};
use crate::ducklake::{Metadata, Source, verify_held};
use crate::error::{Error, Result};
use crate::repair::obstacle::explain;
use crate::repair::plan::folded;
use crate::repair::rehearsal::faults::Faults;
use crate::repair::request::Request;
use crate::repair::step::Report;
use crate::store::Call;

pub fn repair(call: &Call, source: &Source, request: &Request) -> Result<Report> {
    let order = Order {
        confirm: request.confirm,
        plan_id: request.plan_id.as_deref(),
        undoes: None,
    };
    // The files that were named have been dealt with by then.
    let again = Request {
        register_files: Vec::new(),
        retire_files: Vec::new(),
        ..request.clone()
    };
    protocol::run(
        call,
        source,
        &order,
        |metadata| plan(metadata, request),
        |metadata| {
            let after = plan(metadata, &again)?;
            let advice =
                "This follows from the repair that was just applied. Run the repair again.";
            let further = after
                .changes
                .steps
                .into_iter()
                .map(|step| step.skipped(advice));
            Ok((
                further.chain(after.left).collect(),
                after.errors.unwrap_or(0),
            ))
        },
    )
}

fn plan(metadata: &mut Metadata, request: &Request) -> Result<Plan> {
    let mut options = request.options();
    let is_default = request.groups.iter().all(|group| group.is_default());
    // The statistics of every table are rebuilt from its footers, whatever verify would find in them.
    let needs_no_footer_findings =
        |group: &Group| group.is_default() || *group == Group::Statistics;
    if request.files.is_none() && !request.groups.iter().all(needs_no_footer_findings) {
        options.files = Some(FileDepth::Footers);
    }
    let outcome = verify_held(metadata, &options)?;
    let errors = outcome.occurrences(|finding| request.counts(finding));
    let needs_files = !is_default || !request.checks.is_empty() || request.names_files();
    let session = Session::start(metadata, options, needs_files)?;
    if let Some(obstacle) = obstacle(&outcome) {
        if request.confirm {
            return Err(obstacle);
        }
        let left = folded(explain(Some(&obstacle), &outcome));
        return session.finish(&new_draft(metadata, &outcome), left, errors);
    }

    let mut barred = HashMap::new();
    loop {
        let mut planner = Planner::new(new_draft(metadata, &outcome), request, &session, &barred);
        let corrected = planner.correct_from_witnesses(&outcome)?;
        let first = corrected.as_ref().unwrap_or(&outcome);
        let known = Faults::of(first, None);
        let after = planner.play_rounds(first)?;
        let last = after.as_ref().unwrap_or(first);
        let found = Faults::of(last, Some(planner.draft.latest.next()));
        let mut caused = found.beyond(&known);
        caused.retain(|fault| {
            !planner.unmasked.contains(&fault.place.table_id) && !planner.unmasked.contains(&None)
        });
        if caused.is_empty() {
            planner.list_the_rest(last);
            let (draft, left) = planner.into_result();
            drop((outcome, corrected, after));
            return session.finish(&draft, folded(left), errors);
        }
        // The table's fixes build on each other, so they go together. Any fix may be behind a fault of another table.
        let touched = planner.touched;
        let before = barred.len();
        for fault in caused {
            let reason = format!("The fixes of its table would cause a new fault, {fault}");
            match touched.get(&fault.place.table_id) {
                Some(table) => barred.extend([(*table, reason)]),
                None => barred.extend(touched.iter().map(|table| (*table, reason.clone()))),
            }
        }
        if barred.len() == before {
            return Err(Error::internal("a new fault belongs to no fix"));
        }
    }
}
