//! Plans a repair of a plain DuckLake: mends the chosen findings on a draft, verifies that, and for `all` goes on from there.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::draft::Draft;
use super::protocol::{self, Order, Plan};
use super::session::{Session, learn_from, new_draft, obstacle};
use super::{snapshot, witnessed};
use crate::checks::{Category, Edit, FileDepth, Finding, Group, Outcome, Remedy};
use crate::ducklake::{Metadata, Source, verify_held};
use crate::error::{Error, Result};
use crate::lake::{TableId, paths};
use crate::repair::draft::{Planned, Stop};
use crate::repair::obstacle::{FOOTER_DOUBTED, explain, tables_with_doubted_footers};
use crate::repair::plan::folded;
use crate::repair::rehearsal::faults::Faults;
use crate::repair::remedies;
use crate::repair::request::Request;
use crate::repair::rows::{Backend, Dated, Lake, Surroundings, Table};
use crate::repair::step::{Origin, Report, Status, Step};
use crate::store::Call;

/// A repair is one transaction with one audit entry, so it starts no further fix past this many rows.
const MOST_ROWS: usize = 100_000;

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
    if request.files.is_none() && !is_default {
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
        let mut planner = Planner {
            draft: new_draft(metadata, &outcome),
            request,
            session: &session,
            barred: &barred,
            tried: HashSet::new(),
            stopped: HashMap::new(),
            left: Vec::new(),
            groups: BTreeSet::new(),
            mended_commits: Vec::new(),
            touched: HashSet::new(),
            unmasked: HashSet::new(),
        };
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
            return session.finish(&planner.draft, folded(planner.left), errors);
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

struct Planner<'a, 'm> {
    draft: Draft<'m>,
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
    touched: HashSet<Option<TableId>>,
    /// The tables in which a fix lets the checks see what they could not. Their new findings were there before.
    unmasked: HashSet<Option<TableId>>,
}

impl Planner<'_, '_> {
    fn correct_from_witnesses(&mut self, stored: &Outcome) -> Result<Option<Outcome>> {
        let corrected = witnessed::correct(&mut self.draft, self.session, self.request, stored)?;
        if let Some(outcome) = &corrected {
            self.groups.insert(Group::Values.name().into());
            self.append_snapshot(&self.session.surroundings(outcome)?)?;
        }
        Ok(corrected)
    }

    /// What verify finds in the draft, unless that is empty.
    fn play_rounds(&mut self, stored: &Outcome) -> Result<Option<Outcome>> {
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
            let commit = finding.lost_part.map(|part| part.snapshot);
            (fix.group, finding.table_id.is_none(), commit)
        });
        self.draft
            .expect(chosen.iter().filter_map(|(finding, _)| finding.table_id));

        // Many findings ask for the same work on their table.
        let mut results = HashMap::<_, Option<String>>::new();
        let doubted = tables_with_doubted_footers(outcome);
        for (finding, fix) in chosen {
            let is_doubted = finding.table_id.is_some_and(|id| doubted.contains(&id));
            if fix.group == Group::Statistics && is_doubted {
                self.stopped
                    .insert(finding.message.clone(), FOOTER_DOUBTED.into());
                continue;
            }
            let work = match fix.edits.as_slice() {
                [Edit::Remedy(remedy)] => Some((Some(remedy), None)),
                [Edit::RebuildStatistics] => Some((None, finding.table_id)),
                _ => None,
            };
            let refusal = match work.and_then(|work| results.get(&work)) {
                Some(earlier) => earlier.clone(),
                None => self.attempt(
                    Origin::of_fix(finding, fix),
                    finding.table_id,
                    around,
                    |lake| remedies::mend(lake, finding, fix),
                )?,
            };
            results.extend(work.map(|work| (work, refusal.clone())));
            if let Some(reason) = refusal {
                self.stopped.insert(finding.message.clone(), reason);
                continue;
            }
            self.tried.insert(finding.message.clone());
            if fix.remedy().is_some_and(Remedy::unmasks) || finding.check.id == "footer_unreadable"
            {
                self.unmasked.insert(finding.table_id);
            }
            if finding.check.category == Category::Commits && fix.appends_snapshot {
                self.mended_commits
                    .extend(finding.fingerprints_across_kinds());
            }
        }
        Ok(())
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
            let tables = lake.all::<Table>().unwrap_or_default();
            let open = tables.iter().filter(|table| {
                table.is_open() && self.request.selects(Some(TableId(table.table_id)))
            });
            let doubted = tables_with_doubted_footers(outcome);
            let sound = open.filter(|table| !doubted.contains(&TableId(table.table_id)));
            work.extend(sound.map(remedies::statistics_of));
        }
        self.draft.expect(work.iter().map(|work| work.table_id));
        for remedies::Work {
            origin,
            table_id,
            edit,
            file_name,
        } in work
        {
            let apply = |lake: &mut Lake| remedies::apply(lake, &edit, Some(table_id));
            match self.attempt(origin.clone(), Some(table_id), around, apply)? {
                Some(reason) => self
                    .left
                    .push(Step::left(Status::Manual, origin, None, reason)),
                None => {
                    self.tried.insert(origin.reason);
                    decided.extend(file_name);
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

    /// Why the fix was left out, if it was.
    fn attempt(
        &mut self,
        origin: Origin,
        table_id: Option<TableId>,
        around: &Surroundings,
        fix: impl FnOnce(&mut Lake) -> Planned,
    ) -> Result<Option<String>> {
        if let Some(reason) = self.barred.get(&table_id) {
            return Ok(Some(reason.clone()));
        }
        if self.draft.changed.len() >= MOST_ROWS {
            return Ok(Some(format!(
                "One repair writes about {MOST_ROWS} rows. Run it again for the rest."
            )));
        }
        let group = origin.repair.clone();
        match self.draft.attempt(Arc::new(origin), |draft| {
            fix(&mut Lake {
                backend: draft,
                around,
            })
        }) {
            Ok(()) => {
                self.groups.extend(group);
                self.touched.insert(table_id);
                Ok(None)
            }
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
    fn list_the_rest(&mut self, last: &Outcome) {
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
