//! Carries out the chosen fixes on the draft of a plain DuckLake, round by round.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::draft::Draft;
use super::session::{Session, learn_from};
use super::{snapshot, witnessed};
use crate::checks::{Category, Edit, Finding, Fix, Group, Outcome, Remedy};
use crate::error::{Error, Result};
use crate::lake::{TableId, paths};
use crate::repair::draft::{Planned, Stop};
use crate::repair::obstacle::{FOOTER_DOUBTED, tables_with_doubted_footers};
use crate::repair::remedies::{self, Batch, Work};
use crate::repair::request::Request;
use crate::repair::rows::{Backend, Dated, Lake, Surroundings, Table};
use crate::repair::step::{Origin, Status, Step};

/// A repair is one transaction with one audit entry, so it starts no further fix past this many rows.
const MOST_ROWS: usize = 100_000;

/// Why a fix was left out, if it was.
type Refusal = Option<String>;

pub(super) struct Planner<'a, 'm> {
    pub draft: Draft<'m>,
    request: &'a Request,
    session: &'a Session,
    /// The tables whose fixes are left out, and why.
    barred: &'a HashMap<Option<TableId>, String>,
    /// The messages of the findings whose fixes are in the draft.
    tried: HashSet<String>,
    /// Why the fix of a finding is not, by its message.
    stopped: HashMap<String, String>,
    left: Vec<Step>,
    groups: BTreeSet<String>,
    mended_commits: Vec<String>,
    pub touched: HashSet<Option<TableId>>,
    /// The tables in which a fix lets the checks see what they could not. Their new findings were there before.
    pub unmasked: HashSet<Option<TableId>>,
    /// The tables whose statistics a finding has had rebuilt, with no fix after it.
    rebuilt: HashSet<TableId>,
}

impl<'a, 'm> Planner<'a, 'm> {
    pub fn new(
        draft: Draft<'m>,
        request: &'a Request,
        session: &'a Session,
        barred: &'a HashMap<Option<TableId>, String>,
    ) -> Self {
        Self {
            draft,
            request,
            session,
            barred,
            tried: HashSet::new(),
            stopped: HashMap::new(),
            left: Vec::new(),
            groups: BTreeSet::new(),
            mended_commits: Vec::new(),
            touched: HashSet::new(),
            unmasked: HashSet::new(),
            rebuilt: HashSet::new(),
        }
    }

    /// The draft, and the steps that are left.
    pub fn into_result(self) -> (Draft<'m>, Vec<Step>) {
        (self.draft, self.left)
    }

    pub fn correct_from_witnesses(&mut self, stored: &Outcome) -> Result<Option<Outcome>> {
        let corrected = witnessed::correct(&mut self.draft, self.session, self.request, stored)?;
        if let Some(outcome) = &corrected {
            self.groups.insert(Group::Values.name().into());
            self.append_snapshot(&self.session.surroundings(outcome)?)?;
        }
        Ok(corrected)
    }

    /// What verify finds in the draft, unless that is empty.
    pub fn play_rounds(&mut self, stored: &Outcome) -> Result<Option<Outcome>> {
        let mut after = None;
        for round in 0..self.request.rounds() {
            let outcome = after.as_ref().unwrap_or(stored);
            let around = self.session.surroundings(outcome)?;
            let before = self.tried.len();
            self.mend(outcome, &around)?;
            if round == 0 {
                self.do_as_told(outcome, &around)?;
            }
            let is_unchanged = self.tried.len() == before
                || self.draft.changes().next().is_none() && !self.groups.contains("counters");
            if is_unchanged {
                break;
            }
            self.append_snapshot(&around)?;
            let outcome = self.session.verify(&mut self.draft)?;
            let lacked_ids = self.draft.next_ids.is_none();
            learn_from(&mut self.draft, &outcome);
            if lacked_ids {
                self.append_snapshot(&around)?;
            }
            after = Some(outcome);
        }
        Ok(after)
    }

    fn mend(&mut self, outcome: &Outcome, around: &Surroundings) -> Result<()> {
        let request = self.request;
        let is_due = |finding: &&Finding| {
            request.selects(finding.table_id) && !self.tried.contains(&finding.message)
        };
        let findings = outcome.findings.iter().filter(is_due);
        let mut chosen: Vec<_> = findings
            .filter_map(|finding| Some((finding, request.fix_for(finding, &request.groups)?)))
            .collect();
        // A schema can end only after its contents, and a delete needs the files of the commits before it.
        chosen.sort_by_key(|(finding, fix)| {
            let commit = finding
                .lost_part
                .map(|part| (finding.table_id, part.snapshot));
            (fix.group, finding.table_id.is_none(), commit)
        });
        let doubted = tables_with_doubted_footers(outcome);
        let is_doubted = |(finding, fix): &mut (&Finding, &Fix)| {
            fix.group == Group::Statistics
                && finding.table_id.is_some_and(|id| doubted.contains(&id))
        };
        for (finding, _) in chosen.extract_if(.., is_doubted) {
            self.stopped
                .insert(finding.message.clone(), FOOTER_DOUBTED.into());
        }
        self.draft
            .expect(chosen.iter().filter_map(|(finding, _)| finding.table_id));
        let edits = chosen
            .iter()
            .flat_map(|(finding, fix)| fix.edits.iter().map(|edit| (edit, finding.table_id)));
        remedies::expect_footers(&mut self.lake(around), edits)?;

        // Many findings ask for the same work on their table.
        let mut results = HashMap::<_, Refusal>::new();
        let is_of_files = |fix: &Fix| fix.edits.iter().all(Batch::takes);
        let go_together = |(first, own): &(&Finding, &Fix), (second, other): &(&Finding, &Fix)| {
            first.table_id == second.table_id && is_of_files(own) && is_of_files(other)
        };
        for fixes in chosen.chunk_by(go_together) {
            let (table_id, fix) = (fixes[0].0.table_id, fixes[0].1);
            let work = match fix.edits.as_slice() {
                _ if fixes.len() > 1 => None,
                [Edit::Remedy(remedy)] => Some((Some(remedy), None)),
                [Edit::RebuildStatistics] => Some((None, table_id)),
                _ => None,
            };
            let refusals = match work.and_then(|work| results.get(&work)) {
                Some(earlier) => vec![earlier.clone()],
                None => self.attempt_together(
                    fixes,
                    table_id,
                    around,
                    |(finding, fix)| Origin::of_fix(finding, fix),
                    |(finding, fix), lake, batch| remedies::mend(lake, finding, fix, batch),
                )?,
            };
            results.extend(work.zip(refusals.first().cloned()));
            for (&(finding, fix), refusal) in fixes.iter().zip(refusals) {
                match refusal {
                    Some(reason) => drop(self.stopped.insert(finding.message.clone(), reason)),
                    None => self.note_mended(finding, fix),
                }
            }
        }
        Ok(())
    }

    fn note_mended(&mut self, finding: &Finding, fix: &Fix) {
        self.tried.insert(finding.message.clone());
        if fix.remedy().is_some_and(Remedy::unmasks) || finding.check.id == "footer_unreadable" {
            self.unmasked.insert(finding.table_id);
        }
        if finding.check.category == Category::Commits && fix.appends_snapshot {
            self.mended_commits
                .extend(finding.fingerprints_across_kinds());
        }
        match fix.edits[..] {
            [Edit::RebuildStatistics] => self.rebuilt.extend(finding.table_id),
            _ => self.rebuilt.clear(),
        }
    }

    fn lake<'l>(&'l mut self, around: &'l Surroundings<'l>) -> Lake<'l> {
        Lake {
            backend: &mut self.draft,
            around,
        }
    }

    /// The work that no finding asks for.
    fn do_as_told(&mut self, outcome: &Outcome, around: &Surroundings) -> Result<()> {
        let mut lake = Lake {
            backend: &mut self.draft,
            around,
        };
        let mut work = remedies::named_files(&mut lake, self.request)?;
        let mut decided = HashSet::new();
        // Bounds that are too wide have no finding, so whoever names this group gets every table read.
        if self.request.groups.contains(&Group::Statistics) && !self.request.is_all {
            let mut tables = lake.all::<Table>().unwrap_or_default();
            tables.retain(|table| {
                lake.is_retained(table) && self.request.selects(Some(TableId(table.table_id)))
            });
            // Under its newest name.
            tables.sort_by_key(|table| (table.table_id, Reverse(table.lifetime())));
            tables.dedup_by_key(|table| table.table_id);
            let doubted = tables_with_doubted_footers(outcome);
            let with_named_files: HashSet<_> = work.iter().map(|work| work.table_id).collect();
            let is_done = |id| self.rebuilt.contains(&id) && !with_named_files.contains(&id);
            let is_due = |id| !doubted.contains(&id) && !is_done(id);
            let due = tables
                .iter()
                .filter(|table| is_due(TableId(table.table_id)));
            work.extend(due.map(remedies::statistics_of));
        }
        self.draft.expect(work.iter().map(|work| work.table_id));
        let edits = work.iter().map(|work| (&work.edit, Some(work.table_id)));
        remedies::expect_footers(&mut self.lake(around), edits)?;
        let go_together = |first: &Work, second: &Work| {
            first.table_id == second.table_id
                && Batch::takes(&first.edit)
                && Batch::takes(&second.edit)
        };
        for works in work.chunk_by(go_together) {
            let table_id = Some(works[0].table_id);
            let refusals = self.attempt_together(
                works,
                table_id,
                around,
                |work| work.origin.clone(),
                |work, lake, batch| remedies::apply(lake, &work.edit, table_id, batch),
            )?;
            for (work, refusal) in works.iter().zip(refusals) {
                match refusal {
                    Some(reason) => {
                        self.left.push(Step::left(
                            Status::Manual,
                            work.origin.clone(),
                            None,
                            reason,
                        ));
                    }
                    None => {
                        self.tried.insert(work.origin.reason.clone());
                        decided.extend(work.file_name.as_deref());
                    }
                }
            }
        }
        let is_decided = |path: &str| decided.contains(paths::file_name(path));
        let findings = outcome.findings.iter();
        let settled = findings.filter(|finding| finding.is_settled_by(is_decided));
        self.mended_commits
            .extend(settled.flat_map(Finding::fingerprints_across_kinds));
        Ok(())
    }

    /// Each fix is kept or left out by itself, unless the table's statistics then cannot follow them.
    fn attempt_together<T>(
        &mut self,
        fixes: &[T],
        table_id: Option<TableId>,
        around: &Surroundings,
        origin_of: impl Fn(&T) -> Origin,
        apply: impl Fn(&T, &mut Lake, &mut Batch) -> Planned,
    ) -> Result<Vec<Refusal>> {
        if let Some(reason) = self.barred.get(&table_id) {
            return Ok(vec![Some(reason.clone()); fixes.len()]);
        }
        let savepoint = self.draft.savepoint();
        let mut batch = Batch::default();
        let (mut refusals, mut kept) = (Vec::new(), Vec::new());
        for fix in fixes {
            if self.draft.changed.len() + batch.rows_to_come() >= MOST_ROWS {
                refusals.push(Some(format!(
                    "One repair writes about {MOST_ROWS} rows. Run it again for the rest."
                )));
                continue;
            }
            let origin = Arc::new(origin_of(fix));
            let refusal =
                self.attempt(origin.clone(), around, |lake| apply(fix, lake, &mut batch))?;
            if refusal.is_none() {
                kept.push(origin);
            }
            refusals.push(refusal);
        }
        let Some(first) = kept.first() else {
            self.draft.keep(savepoint);
            return Ok(refusals);
        };
        if let Some(reason) = self.attempt(first.clone(), around, |lake| batch.finish(lake))? {
            self.draft.take_back(savepoint);
            let or_reason = |own: Refusal| own.or_else(|| Some(reason.clone()));
            return Ok(refusals.into_iter().map(or_reason).collect());
        }
        self.draft.keep(savepoint);
        self.groups
            .extend(kept.iter().filter_map(|origin| origin.repair.clone()));
        self.touched.insert(table_id);
        Ok(refusals)
    }

    fn attempt(
        &mut self,
        origin: Arc<Origin>,
        around: &Surroundings,
        fix: impl FnOnce(&mut Lake) -> Planned,
    ) -> Result<Refusal> {
        let on_draft = |backend: &mut Draft| fix(&mut Lake { backend, around });
        match self.draft.attempt(origin, on_draft) {
            Ok(()) => Ok(None),
            Err(Stop::Manual(reason)) => Ok(Some(reason)),
            Err(Stop::Failed(error)) => Err(error),
        }
    }

    /// Where none can follow, no fix has begun or ended a row in it.
    fn append_snapshot(&mut self, around: &Surroundings) -> Result<()> {
        if self.draft.new_snapshot().is_err() {
            return Ok(());
        }
        let message = format!(
            "Repair: {}",
            Vec::from_iter(self.groups.iter().cloned()).join(", ")
        );
        let origin = Origin {
            action: Some("append_snapshot".into()),
            reason: "A new snapshot tells the lake's clients of the repair.".into(),
            repair: self.groups.first().cloned(),
            check_id: None,
        };
        let mends = self.mended_commits.clone();
        match self.draft.attempt(origin.into(), |draft| {
            snapshot::append(draft, around, &message, mends)
        }) {
            Ok(()) => Ok(()),
            Err(Stop::Manual(reason)) => Err(Error::Refused(reason)),
            Err(Stop::Failed(error)) => Err(error),
        }
    }

    /// The findings that the draft still has.
    pub fn list_the_rest(&mut self, last: &Outcome) {
        let is_selected = |finding: &&Finding| self.request.selects(finding.table_id);
        for finding in last.findings.iter().filter(is_selected) {
            let (status, advice) = match (self.stopped.get(&finding.message), &finding.fix) {
                (_, Some(_)) if self.tried.contains(&finding.message) => {
                    let advice = "The steps of this plan do not end this fault. Correct the row that the message names.";
                    (Status::Manual, advice.into())
                }
                (Some(reason), Some(_)) => (Status::Manual, reason.clone()),
                (_, Some(fix)) if fix.group.is_default() => (Status::Skipped, finding.advice()),
                (_, Some(_)) => (Status::Manual, finding.advice()),
                (_, None) if finding.is_stored_error() => (Status::Manual, finding.advice()),
                (_, None) => continue,
            };
            self.left.push(Step::for_finding(status, finding, advice));
        }
    }
}
