//! Plans a restore or a revert of a plain DuckLake.

use super::protocol::{self, Order, Plan};
use super::session::{Session, new_draft, obstacle};
use super::snapshot;
use crate::ducklake::{Metadata, Source, verify_held};
use crate::error::Result;
use crate::repair::rewind::{Intent, RewindRequest};
use crate::repair::rows::Lake;
use crate::repair::step::Report;
use crate::store::Call;

pub fn rewind(call: &Call, source: &Source, request: &RewindRequest) -> Result<Report> {
    let order = Order {
        confirm: request.confirm,
        plan_id: request.plan_id.as_deref(),
        undoes: None,
    };
    protocol::run(
        call,
        source,
        &order,
        |metadata| plan(metadata, request),
        |metadata| {
            let outcome = verify_held(metadata, &RewindRequest::options())?;
            Ok((Vec::new(), outcome.errors_at_latest()))
        },
    )
}

fn plan(metadata: &mut Metadata, request: &RewindRequest) -> Result<Plan> {
    let outcome = verify_held(metadata, &RewindRequest::options())?;
    if let Some(obstacle) = obstacle(&outcome) {
        return Err(obstacle);
    }
    let session = Session::start(metadata, RewindRequest::options(), true)?;
    let around = session.surroundings(&outcome)?;
    let mut draft = new_draft(metadata, &outcome);
    let intent = Intent::of(
        &mut Lake {
            backend: &mut draft,
            around: &around,
        },
        &request.rewind,
    )?;
    let played = draft.attempt(intent.origin.clone().into(), |draft| {
        intent.play(&mut Lake {
            backend: draft,
            around: &around,
        })?;
        if draft.changes().next().is_none() {
            return Ok(());
        }
        snapshot::append(
            draft,
            &around,
            &intent.origin.reason,
            vec![intent.note.clone()],
        )
    });
    played.map_err(|stop| intent.refusal(stop))?;

    let mut left = Vec::new();
    if draft.changes().next().is_none() {
        left.push(intent.nothing_to_do());
    } else {
        intent.require_harmless(&outcome, &session.verify(&mut draft)?, draft.latest.next())?;
    }
    session.finish(&draft, left, outcome.errors_at_latest())
}
