//! Runs tasks on a draft of the catalog. The difference is the plan.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::draft::{Draft, Planned, Stop, manual};
use super::edits;
use super::fixes::lost_commit::LostCommit;
use super::fixes::removal::Removals;
use super::fixes::rewrite::Rewriter;
use super::fixes::{Context, statistics, totals};
use super::footers::FOOTERS_AT_ONCE;
use super::step::{Origin, Status, Step};
use super::task::{Task, Work};
use crate::catalog::Catalog;
use crate::checks::Category;
use crate::error::{Error, Result};
use crate::lake::{FileId, TableId};

/// A repair is one batch with one audit entry, so it starts no further task past this many keys.
const MOST_WRITES: usize = 250_000;

pub(super) struct Played {
    pub steps: Vec<Step>,
    /// The tasks that wrote nothing, and why.
    pub left: Vec<Step>,
    /// The messages of the findings whose fixes were played.
    pub mended: Vec<String>,
}

/// The tasks that need a file which cannot be written again, by their origin, with the reason.
type Blocked = HashMap<*const Origin, String>;

pub(super) fn play(catalog: &Catalog, context: &Context, tasks: &[&Task]) -> Result<Played> {
    let mut blocked = Blocked::new();
    // Each file is written once, after all the tasks that remove rows from it. If that fails, they are played no more.
    let mut player = loop {
        let mut player = Player::new(catalog, context);
        player.expect(tasks)?;
        for task in tasks {
            player.play(task, &blocked)?;
        }
        let known = blocked.len();
        player.rewrite_files(&mut blocked)?;
        if blocked.len() == known {
            break player;
        }
    };
    player.append_snapshot()?;
    // Last, so that they cover the files that were just registered or revived.
    player.rebuild_statistics(tasks)?;
    Ok(Played {
        steps: player.draft.into_steps(),
        left: player.left,
        mended: player.mended,
    })
}

struct Player<'a> {
    draft: Draft<'a>,
    context: &'a Context,
    left: Vec<Step>,
    mended: Vec<String>,
    in_new_snapshot: Vec<Arc<Origin>>,
    /// The fingerprints of the lost commits that the new snapshot makes up for.
    mended_commits: Vec<String>,
    removals: BTreeMap<TableId, Removals>,
    /// The tasks behind each file's removals.
    removed_by: HashMap<(TableId, FileId), Vec<Arc<Origin>>>,
    /// The tables of which a lost delete was left out.
    unsettled: HashSet<TableId>,
}

impl<'a> Player<'a> {
    fn new(catalog: &'a Catalog, context: &'a Context) -> Self {
        Self {
            draft: Draft::new(catalog),
            context,
            left: Vec::new(),
            mended: Vec::new(),
            in_new_snapshot: Vec::new(),
            mended_commits: Vec::new(),
            removals: BTreeMap::new(),
            removed_by: HashMap::new(),
            unsettled: HashSet::new(),
        }
    }

    /// Lets the rows and footers of many tasks be fetched together.
    fn expect(&mut self, tasks: &[&Task]) -> Result<()> {
        let lost_files = tasks.iter().flat_map(|task| task.lost_files());
        let wanted = lost_files.filter_map(|path| self.context.wanted(path));
        self.context.footers.expect(wanted.collect());
        let tables = tasks.iter().filter_map(|task| task.table_id);
        self.draft.expect(tables.collect(), &[])
    }

    fn rebuild_statistics(&mut self, tasks: &[&Task]) -> Result<()> {
        let context = self.context;
        let mut tables = Vec::new();
        for &task in tasks {
            if let Work::RebuildStatistics(table_id) = task.work {
                tables.push((task, table_id));
            }
        }
        let ids = tables.iter().map(|(_, table_id)| *table_id);
        self.draft.expect(ids.collect(), &statistics::READS)?;
        let mut expected = 0;
        for (position, &(task, table_id)) in tables.iter().enumerate() {
            self.draft
                .catalog
                .call()
                .set_stage("reading Parquet footers");
            if position == expected && self.draft.len() < MOST_WRITES {
                expected += self.expect_footers(tables[position..].iter().map(|(_, id)| *id))?;
            }
            self.attempt(task, |draft| statistics::rebuild(draft, table_id, context))?;
            self.draft.leave(table_id);
        }
        Ok(())
    }

    /// Takes tables until their footers fill a batch, and returns how many.
    fn expect_footers(&mut self, tables: impl Iterator<Item = TableId>) -> Result<usize> {
        let (mut wanted, mut count) = (Vec::new(), 0);
        for table_id in tables {
            if wanted.len() >= FOOTERS_AT_ONCE {
                break;
            }
            count += 1;
            match statistics::footers_needed(&mut self.draft, table_id, self.context) {
                Ok(own) => wanted.extend(own),
                // Its rebuild stops for the same reason.
                Err(Stop::Manual(_)) => {}
                Err(Stop::Failed(error)) => return Err(error),
            }
        }
        self.context.footers.expect(wanted);
        Ok(count)
    }

    fn play(&mut self, task: &Task, blocked: &Blocked) -> Result<()> {
        let context = self.context;
        if let Some(reason) = blocked.get(&Arc::as_ptr(&task.origin)) {
            self.left.push(task.left(Status::Manual, reason.clone()));
            self.unsettled.extend(task.table_id);
            return Ok(());
        }
        match &task.work {
            Work::Mend(finding, fix) => {
                if !self.attempt(task, |draft| edits::apply(fix, draft, context))? {
                    return Ok(());
                }
                self.mended.push(finding.message.clone());
                if fix.needs_snapshot() {
                    self.in_new_snapshot.push(task.origin.clone());
                }
                if fix.appends_snapshot && finding.check.category == Category::Commits {
                    self.mended_commits
                        .extend(finding.fingerprints_across_kinds());
                }
            }
            Work::Commit(commit) => self.play_commit(task, commit)?,
            Work::Rewrite(table_id, file_id) => {
                if self.attempt(task, |_| context.snapshot.require_possible())? {
                    self.note_removals(task, *table_id, [(*file_id, Default::default())].into());
                }
            }
            Work::RebuildStatistics(_) => {}
        }
        Ok(())
    }

    fn play_commit(&mut self, task: &Task, commit: &LostCommit) -> Result<()> {
        let (context, table_id) = (self.context, commit.table_id);
        let must_wait = commit.is_update() && self.unsettled.contains(&table_id);
        let earlier = self.removals.remove(&table_id).unwrap_or_default();
        let mut found = Removals::new();
        let is_played = self.attempt(task, |draft| {
            if must_wait {
                return manual("This UPDATE waits for an earlier lost delete of the table, whose rows it may have written again.");
            }
            found = commit.mend(draft, &earlier, context)?;
            Ok(())
        })?;
        self.removals.insert(table_id, earlier);
        if is_played {
            self.note_removals(task, table_id, found);
            self.mended_commits.extend(
                commit
                    .mends
                    .iter()
                    .flat_map(|finding| finding.fingerprints_across_kinds()),
            );
        } else if commit.removes_rows() {
            self.unsettled.insert(table_id);
        }
        Ok(())
    }

    fn note_removals(&mut self, task: &Task, table_id: TableId, found: Removals) {
        self.in_new_snapshot.push(task.origin.clone());
        for (file_id, positions) in found {
            let of_table = self.removals.entry(table_id).or_default();
            *of_table.entry(file_id).or_default() |= positions;
            self.removed_by
                .entry((table_id, file_id))
                .or_default()
                .push(task.origin.clone());
        }
    }

    fn rewrite_files(&mut self, blocked: &mut Blocked) -> Result<()> {
        let context = self.context;
        for (table_id, removals) in std::mem::take(&mut self.removals) {
            self.draft
                .catalog
                .call()
                .set_stage("measuring the files to write");
            let mut rewriter = Rewriter::new(table_id, context);
            let last = removals.keys().next_back().copied();
            for (file_id, positions) in removals {
                let origins = &self.removed_by[&(table_id, file_id)];
                let outcome = self.draft.attempt(origins[0].clone(), |draft| {
                    rewriter.replace(draft, file_id, &positions)?;
                    if Some(file_id) == last {
                        totals::cover_files(draft, table_id)?;
                    }
                    Ok(())
                });
                match outcome {
                    Ok(()) => {}
                    Err(Stop::Manual(reason)) => {
                        blocked.extend(
                            origins
                                .iter()
                                .map(|origin| (Arc::as_ptr(origin), reason.clone())),
                        );
                    }
                    Err(Stop::Failed(error)) => return Err(error),
                }
            }
        }
        Ok(())
    }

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

    /// One snapshot for all the fixes that need one.
    fn append_snapshot(&mut self) -> Result<()> {
        let Some(first) = self.in_new_snapshot.first() else {
            return Ok(());
        };
        let origins = self.in_new_snapshot.iter();
        let groups: BTreeSet<_> = origins
            .filter_map(|origin| origin.repair.as_deref())
            .collect();
        let message = format!("Repair: {}", Vec::from_iter(groups).join(", "));
        let origin = Origin {
            action: Some("append_snapshot".into()),
            ..(**first).clone()
        };
        let (snapshot, mends) = (
            &self.context.snapshot,
            std::mem::take(&mut self.mended_commits),
        );
        let append = |draft: &mut Draft| snapshot.append(draft, &message, mends);
        match self.draft.attempt(origin.into(), append) {
            Ok(()) => Ok(()),
            // The fixes have written rows that begin at this snapshot, so it cannot be left out.
            Err(Stop::Manual(reason)) => Err(Error::Refused(reason)),
            Err(Stop::Failed(error)) => Err(error),
        }
    }
}
