//! One fix can uncover the next, so `all` plans again on top of its own steps. The rounds are written as one batch.

use std::collections::{HashMap, HashSet};

use super::fixes::Context;
use super::fixes::new_files::NewFiles;
use super::rehearsal::{self, Rehearsed};
use super::request::Request;
use super::step::{Step, overlay_of};
use super::tasks::{self, Round};
use crate::catalog::Catalog;
use crate::checks::Outcome;
use crate::error::Result;

/// The proposed steps, and those that are left. `outcome` is what verify found in the stored catalog.
pub(super) fn plan(
    catalog: &mut Catalog,
    request: &Request,
    mut outcome: Outcome,
    new_files: &NewFiles,
) -> Result<(Vec<Step>, Vec<Step>)> {
    let mut proposed = Vec::new();
    let mut left = Vec::new();
    let mut tried = HashSet::new();
    for number in 0..request.rounds() {
        let round = Round {
            request,
            outcome: &outcome,
            is_first: number == 0,
            tried: &tried,
        };
        let Rehearsed { played, after } = if proposed.is_empty() {
            play_round(catalog, &round, new_files)?
        } else {
            catalog.as_if(overlay_of(&proposed), |draft| {
                play_round(draft, &round, new_files)
            })?
        };
        // Each round meets again the findings that the one before it left, but not the files that were named.
        left.retain(Step::is_about_named_file);
        left.extend(played.left);
        tried.extend(played.mended);
        proposed = merged(proposed, played.steps);
        match after {
            Some(after) if after.vitals.is_some() => outcome = after,
            _ => break,
        }
    }
    Ok((proposed, left))
}

fn play_round(catalog: &mut Catalog, round: &Round, new_files: &NewFiles) -> Result<Rehearsed> {
    let Round {
        request, outcome, ..
    } = *round;
    let mut context = Context::read(catalog, outcome, round.needs_files())?;
    context.new_files = new_files.clone();
    let choice = tasks::choose(catalog, &context, round)?;
    let options = request.options();
    let mut rehearsed =
        rehearsal::play_safely(catalog, &context, &options, outcome, &choice.tasks)?;
    rehearsed.played.steps.splice(0..0, choice.unlocking);
    rehearsed.played.left.splice(0..0, choice.left);
    Ok(rehearsed)
}

/// A key is one step, from its stored value to its last, under the first reason to write it.
fn merged(mut steps: Vec<Step>, later: Vec<Step>) -> Vec<Step> {
    if steps.is_empty() {
        return later;
    }
    let mut positions = HashMap::new();
    for (position, step) in steps.iter().enumerate() {
        positions.extend(step.key.clone().map(|key| (key, position)));
    }
    for step in later {
        match step.key.as_ref().and_then(|key| positions.get(key)) {
            Some(&position) => steps[position].after = step.after,
            None => steps.push(step),
        }
    }
    steps.retain(|step| step.key.is_none() || step.before != step.after);
    steps
}
