//! The first part of a plan: the corrections from [`witnesses`] that verify confirms.

use std::sync::Arc;

use super::draft::Draft;
use super::session::{Session, learn_from};
use crate::checks::{Finding, Group, Outcome};
use crate::error::Result;
use crate::repair::draft::{Stop, manual};
use crate::repair::remedies::witnesses;
use crate::repair::request::Request;
use crate::repair::rows::Lake;
use crate::repair::step::Origin;

/// What verify finds in the draft, if any correction was kept.
pub(super) fn correct(
    draft: &mut Draft,
    session: &Session,
    request: &Request,
    stored: &Outcome,
) -> Result<Option<Outcome>> {
    let errors = |outcome: &Outcome| outcome.occurrences(|finding| finding.priority.is_error());
    // A witness reads the whole lake, so it cannot keep to some tables.
    let is_asked_for = |finding: &Finding| {
        request.tables.is_none()
            && (request.groups.contains(&Group::Values)
                || request.checks.contains(finding.check.id))
    };
    let mut corrected = None;
    for witness in witnesses::ALL {
        let before = corrected.as_ref().unwrap_or(stored);
        let mut findings = Vec::from_iter(&before.findings);
        findings.retain(|finding| witness.may_explain(finding) && is_asked_for(finding));
        let Some(first) = findings.first() else {
            continue;
        };
        let origin = Origin {
            repair: Some(Group::Values.name().into()),
            action: Some(witness.action.into()),
            ..Origin::of(first)
        };
        draft.expect(findings.iter().filter_map(|finding| finding.table_id));
        let around = session.surroundings(before)?;
        let mut after = None;
        let attempt = draft.attempt(Arc::new(origin), |draft| {
            let known = draft.changes().count();
            witness.correct(
                &mut Lake {
                    backend: draft,
                    around: &around,
                },
                &findings,
            )?;
            if draft.changes().count() == known {
                return manual("Nothing repeats the right value.");
            }
            if errors(after.insert(session.verify(draft)?)) >= errors(before) {
                return manual("The correction ends no error.");
            }
            Ok(())
        });
        match attempt {
            Ok(()) => corrected = after,
            // The finding's own fix or advice stands.
            Err(Stop::Manual(_)) => {}
            Err(Stop::Failed(error)) => return Err(error),
        }
    }
    if let Some(outcome) = &corrected {
        draft.may_append = true;
        learn_from(draft, outcome);
    }
    Ok(corrected)
}
