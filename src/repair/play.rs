//! Runs tasks on a draft of the catalog. The difference is the plan.

use std::collections::BTreeSet;

use super::draft::{Draft, Planned, Stop};
use super::edits;
use super::fixes::{Context, statistics};
use super::step::{Origin, Status, Step};
use super::task::{Task, Work};
use crate::catalog::Catalog;
use crate::checks::Category;
use crate::error::{Error, Result};

/// A repair is one batch with one audit entry, so it starts no further task past this many keys.
const MOST_WRITES: usize = 250_000;

pub(super) struct Played {
    pub steps: Vec<Step>,
    /// The tasks that wrote nothing, and why.
    pub left: Vec<Step>,
    /// The messages of the findings whose fixes were played.
    pub mended: Vec<String>,
}

pub(super) fn play(catalog: &Catalog, context: &Context, tasks: &[&Task]) -> Result<Played> {
    let mut player = Player {
        draft: Draft::new(catalog),
        left: Vec::new(),
    };
    let mut in_new_snapshot = Vec::new();
    let mut mended = Vec::new();
    for &task in tasks {
        match &task.work {
            Work::Mend(finding, fix) => {
                if player.attempt(task, |draft| edits::apply(fix, draft, context))? {
                    mended.push(finding.message.clone());
                    in_new_snapshot.extend(fix.appends_snapshot.then_some(task));
                }
            }
            Work::Decide(all) => {
                if player.attempt(task, |draft| edits::apply_all(all, draft, context))? {
                    in_new_snapshot.push(task);
                }
            }
            Work::RebuildStatistics(_) => {}
        }
    }
    append_snapshot(&mut player.draft, context, &in_new_snapshot)?;
    // Last, so that they cover the files that were just registered or revived.
    for task in tasks {
        if let Work::RebuildStatistics(table_id) = task.work {
            catalog.call().set_stage("reading Parquet footers");
            player.attempt(task, |draft| statistics::rebuild(draft, table_id, context))?;
        }
    }
    Ok(Played {
        steps: player.draft.into_steps(),
        left: player.left,
        mended,
    })
}

struct Player<'a> {
    draft: Draft<'a>,
    left: Vec<Step>,
}

impl Player<'_> {
    /// False if the task was left out.
    fn attempt(&mut self, task: &Task, work: impl FnOnce(&mut Draft) -> Planned) -> Result<bool> {
        self.draft.catalog.call().check()?;
        if self.draft.len() >= MOST_WRITES {
            let advice =
                format!("One repair writes about {MOST_WRITES} keys. Run it again for the rest.");
            self.left.push(task.left(Status::Skipped, advice));
            return Ok(false);
        }
        match self.draft.attempt(task.origin.clone(), work) {
            Ok(()) => Ok(true),
            Err(Stop::Manual(reason)) => {
                self.left.push(task.left(Status::Manual, reason));
                Ok(false)
            }
            Err(Stop::Failed(error)) => Err(error),
        }
    }
}

/// One snapshot for all the fixes that need one.
fn append_snapshot(draft: &mut Draft, context: &Context, tasks: &[&Task]) -> Result<()> {
    let Some(first) = tasks.first() else {
        return Ok(());
    };
    let mut groups = BTreeSet::new();
    let mut mended_commits = Vec::new();
    for task in tasks {
        groups.extend(task.origin.repair.as_deref());
        if let Work::Mend(finding, _) = task.work
            && finding.check.category == Category::Commits
        {
            mended_commits.push(finding.fingerprint());
        }
    }
    let message = format!("Repair: {}", Vec::from_iter(groups).join(", "));
    let origin = Origin {
        action: Some("append_snapshot".into()),
        ..(*first.origin).clone()
    };
    let append = |draft: &mut Draft| context.snapshot.append(draft, &message, mended_commits);
    match draft.attempt(origin.into(), append) {
        Ok(()) => Ok(()),
        // The fixes have written rows that begin at this snapshot, so it cannot be left out.
        Err(Stop::Manual(reason)) => Err(Error::Refused(reason)),
        Err(Stop::Failed(error)) => Err(error),
    }
}
