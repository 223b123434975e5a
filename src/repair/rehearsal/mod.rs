//! Checks a plan on the draft before anything is written, and leaves out each task that would do harm.
//!
//! A plan must serve no path twice (`served`), its default groups must neither add nor hide a stored row (`served`,
//! `stored`), and it must cause no new fault (`faults`).

pub(super) mod faults;
mod guess;
mod harm;
mod served;
mod stored;

use std::collections::HashMap;
use std::sync::Arc;

use self::faults::{Fault, Faults};
use self::harm::Harm;
use super::fixes::Context;
use super::play::{Played, play};
use super::step::{Status, Step, overlay_of};
use super::task::Task;
use crate::catalog::Catalog;
use crate::checks::{Options, Outcome};
use crate::embedded::process::release_freed_memory;
use crate::error::{Error, Result};

/// A search for the cause of a new fault verifies the catalog several times, so their number is limited.
const MOST_SEARCHES: usize = 8;

pub(super) struct Rehearsed {
    pub played: Played,
    /// What verify finds once the steps are applied. `None` if there is no step.
    pub after: Option<Outcome>,
}

/// `outcome` is what verify found with `options` before the plan.
pub(super) fn play_safely(
    catalog: &mut Catalog,
    context: &Context,
    options: &Options,
    outcome: &Outcome,
    tasks: &[Task],
) -> Result<Rehearsed> {
    let mut rehearsal = Rehearsal {
        known: Faults::of(outcome, None),
        catalog,
        context,
        options,
        knows_unmasked: false,
        searches: 0,
        last_outcome: None,
    };
    let mut tasks = Vec::from_iter(tasks);
    let mut refused = Vec::new();
    loop {
        let mut played = play(rehearsal.catalog, context, &tasks)?;
        let harms = rehearsal.harms(&tasks, &played.steps)?;
        if harms.is_empty() {
            played.left.extend(refused);
            let after = rehearsal.last_outcome.filter(|_| !played.steps.is_empty());
            return Ok(Rehearsed { played, after });
        }
        // Other tasks may have built on these, so the rest is played and checked again.
        refused.extend(remove_harmful(&mut tasks, &harms)?);
    }
}

/// Returns a manual step for each task that it removes.
fn remove_harmful(tasks: &mut Vec<&Task>, harms: &[Harm]) -> Result<Vec<Step>> {
    let by_origin: HashMap<_, _> = harms
        .iter()
        .map(|harm| (Arc::as_ptr(&harm.origin), harm))
        .collect();
    let mut refused = Vec::new();
    tasks.retain(|task| {
        let Some(harm) = by_origin.get(&Arc::as_ptr(&task.origin)) else {
            return true;
        };
        refused.push(task.left(Status::Manual, harm.reason.clone()));
        false
    });
    if refused.is_empty() {
        return Err(Error::internal("a harmful step belongs to no fix"));
    }
    Ok(refused)
}

struct Rehearsal<'a> {
    catalog: &'a mut Catalog,
    context: &'a Context,
    options: &'a Options,
    /// The faults that the plan does not cause.
    known: Faults,
    knows_unmasked: bool,
    searches: usize,
    /// Of the last whole plan that was checked.
    last_outcome: Option<Outcome>,
}

impl Rehearsal<'_> {
    /// `steps` is what `tasks` write.
    fn harms(&mut self, tasks: &[&Task], steps: &[Step]) -> Result<Vec<Harm>> {
        if steps.is_empty() {
            return Ok(Vec::new());
        }
        self.catalog.call().set_stage("checking the plan");
        release_freed_memory();
        let context = self.context;
        let mut harms = stored::harms(steps, context);
        if served::is_affected_by(steps) {
            harms.extend(self.catalog.as_if(overlay_of(steps), |draft| {
                served::harms(draft, steps, context)
            })?);
        }
        if !harms.is_empty() {
            return Ok(harms);
        }

        self.last_outcome = None;
        let outcome = self.verify_after(steps)?;
        let found = Faults::of(&outcome, Some(context.snapshot.id));
        self.last_outcome = Some(outcome);
        if !found.beyond(&self.known).is_empty() {
            self.learn_unmasked(tasks)?;
        }
        let caused = found.beyond(&self.known);
        let Some(first) = caused.first() else {
            return Ok(Vec::new());
        };
        if self.searches == MOST_SEARCHES {
            return Ok(blame_by_table(tasks, &caused));
        }
        self.searches += 1;
        let cause = self.find_cause(tasks, first)?;
        Ok(vec![Harm::new(
            &cause.origin,
            format!("It would cause a new fault, {first}"),
        )])
    }

    fn verify_after(&mut self, steps: &[Step]) -> Result<Outcome> {
        let options = &Options {
            planned_files: self.context.new_files.names(),
            ..self.options.clone()
        };
        self.catalog.as_if(overlay_of(steps), |draft| {
            crate::rocklake::verify_open(draft, options)
        })
    }

    fn faults_after_playing(&mut self, tasks: &[&Task]) -> Result<Faults> {
        let played = play(self.catalog, self.context, tasks)?;
        let outcome = self.verify_after(&played.steps)?;
        Ok(Faults::of(&outcome, Some(self.context.snapshot.id)))
    }

    /// What shows once the unmasking tasks alone have run was there before the plan.
    fn learn_unmasked(&mut self, tasks: &[&Task]) -> Result<()> {
        let unmasking: Vec<_> = tasks
            .iter()
            .copied()
            .filter(|task| task.unmasks())
            .collect();
        if !self.knows_unmasked && !unmasking.is_empty() {
            let unmasked = self.faults_after_playing(&unmasking)?;
            self.known.include(unmasked);
        }
        self.knows_unmasked = true;
        Ok(())
    }

    /// Bisects for the task with which the fault appears. It is there after all of `tasks`.
    fn find_cause<'t>(&mut self, tasks: &[&'t Task<'t>], fault: &Fault) -> Result<&'t Task<'t>> {
        let mut without_fault = 0;
        let mut with_fault = tasks.len();
        while with_fault - without_fault > 1 {
            let middle = without_fault.midpoint(with_fault);
            let found = self.faults_after_playing(&tasks[..middle])?;
            if found
                .beyond(&self.known)
                .iter()
                .any(|own| own.place == fault.place)
            {
                with_fault = middle;
            } else {
                without_fault = middle;
            }
        }
        Ok(tasks[with_fault - 1])
    }
}

/// Blames every task of a table that has a new fault, or all tasks if none is of such a table.
fn blame_by_table(tasks: &[&Task], caused: &[&Fault]) -> Vec<Harm> {
    let blame = |task: &Task, fault: &Fault| {
        let reason =
            format!("It is among the fixes that together would cause a new fault, {fault}");
        Harm::new(&task.origin, reason)
    };
    let by_table: HashMap<_, _> = caused
        .iter()
        .map(|fault| (fault.place.table_id, *fault))
        .collect();
    let of_tables: Vec<_> = tasks
        .iter()
        .filter_map(|task| Some(blame(task, by_table.get(&task.table_id)?)))
        .collect();
    if !of_tables.is_empty() {
        return of_tables;
    }
    tasks.iter().map(|task| blame(task, caused[0])).collect()
}
