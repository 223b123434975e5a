//! Sorts the strays to the commits that may have lost them, and gives each such commit's findings a fix or advice.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use serde_json::{Value, json};

use super::ledger;
use super::reading::{Count, Reading, TableFacts, Unmended, Verdict, rows_in};
use super::sums::only_subset;
use crate::checks::engine::*;
use crate::files::Listing;
use crate::lake::{SnapshotId, TableChange, TableId};

/// Advice for a commit with more files than this is given in full only once.
const MOST_REPEATS: usize = 20;

type Commit = (TableId, SnapshotId);

struct Judged {
    verdict: Verdict,
    edits: EditIndex,
    is_counted: bool,
    findings: usize,
}

/// The positions of a verdict's edits. A commit can have a finding for each of thousands of files.
#[derive(Default)]
struct EditIndex {
    registering: HashMap<String, usize>,
    others: Vec<usize>,
}

impl EditIndex {
    fn of(verdict: &Verdict) -> Self {
        let mut index = Self::default();
        let Verdict::Mend(edits) = verdict else {
            return index;
        };
        for (position, edit) in edits.iter().enumerate() {
            match edit {
                Edit::RegisterData { path, .. } | Edit::RegisterDeletes { path, .. } => {
                    index.registering.insert(path.clone(), position);
                }
                _ => index.others.push(position),
            }
        }
        index
    }

    /// Those that are about the finding's files. The rest belong to the delete.
    fn of_finding(&self, finding: &Finding, commit: TableChange) -> Vec<usize> {
        let own = finding
            .paths()
            .filter_map(|path| self.registering.get(path));
        let others = self.others.iter().filter(|_| commit.verb.is_delete());
        let mut positions: Vec<_> = own.chain(others).copied().collect();
        positions.sort_unstable();
        positions.dedup();
        positions
    }
}

pub struct Verdicts {
    by_commit: BTreeMap<Commit, Judged>,
    /// Why no commit was judged.
    unexamined: Option<String>,
    is_planning: bool,
}

impl Verdicts {
    /// `lost` and `beside` are the commits and the strays that no repair has dealt with.
    pub fn of<'a>(
        files: &'a ListedFiles,
        lost: &[TableChange],
        beside: &[&'a Stray],
        is_planning: bool,
    ) -> Self {
        let mut verdicts = Self {
            by_commit: BTreeMap::new(),
            unexamined: why_unexamined(files),
            is_planning,
        };
        let Some(listing) = files.state.listing() else {
            return verdicts;
        };
        let placeholders = files
            .model
            .rows
            .delete_files
            .iter()
            .filter(|file| file.path.is_empty());
        let placeholders: HashSet<_> = placeholders.map(|file| file.lifetime.begin).collect();
        for (table_id, mut commits) in unmended(files, lost, beside) {
            let Some(table) = files.doubted.get(&table_id) else {
                continue;
            };
            count_rows(&mut commits, &table.rows, listing);
            let facts = TableFacts::of(table);
            let mut waits_for = None;
            for (&snapshot, parts) in &commits {
                let reading = Reading {
                    table,
                    facts: &facts,
                    snapshot,
                    parts,
                    has_placeholder: placeholders.contains(&snapshot),
                    waits_for,
                    is_local: listing.store().root().is_local(),
                };
                let verdict = reading.verdict();
                let has_lost_delete = parts.lost.iter().any(|verb| verb.is_delete());
                let has_strays = !parts.data.is_empty() || !parts.deletes.is_empty();
                // Nothing waits for a delete that no choice can bring back.
                if let Verdict::Choose {
                    live_candidates, ..
                } = &verdict
                    && has_lost_delete
                    && (has_strays || !live_candidates.is_empty())
                {
                    waits_for.get_or_insert(snapshot);
                }
                let judged = Judged {
                    edits: EditIndex::of(&verdict),
                    verdict,
                    is_counted: matches!(parts.count, Count::Confirmed),
                    findings: 0,
                };
                verdicts.by_commit.insert((table_id, snapshot), judged);
            }
        }
        verdicts
    }

    pub fn is_whole(&self, commit: TableChange) -> bool {
        let judged = self.by_commit.get(&(commit.table_id, commit.snapshot));
        judged.is_some_and(|judged| matches!(judged.verdict, Verdict::Whole))
    }

    /// Adds the fix or the advice to a finding about this commit.
    pub fn complete(&mut self, mut finding: Finding, commit: TableChange) -> Finding {
        let snapshot = commit.snapshot;
        let judged = self.by_commit.get_mut(&(commit.table_id, snapshot));
        finding.lost_part = Some(LostPart {
            snapshot,
            has_all_paths: !commit.verb.is_delete()
                && judged.as_ref().is_some_and(|judged| judged.is_counted),
        });
        let Some(judged) = judged else {
            return match &self.unexamined {
                Some(advice) => finding.advising(advice.clone()),
                None => finding,
            };
        };
        judged.findings += 1;
        match &judged.verdict {
            Verdict::Mend(edits) => {
                let own = judged.edits.of_finding(&finding, commit);
                let edits = own.into_iter().map(|position| edits[position].clone());
                // A plan keeps every finding, and shows no details.
                let details = if self.is_planning {
                    Value::Null
                } else {
                    json!({"path": finding.path, "snapshot_id": snapshot})
                };
                finding.fixed_by(edits, details)
            }
            Verdict::Choose { .. } if judged.findings > MOST_REPEATS => finding.advising(format!(
                "Do not sweep it. The first finding about snapshot {snapshot} of this table gives the choices."
            )),
            Verdict::Choose { advice, live_candidates } if commit.verb.is_delete() => {
                finding.involving(live_candidates).advising(advice.clone())
            }
            Verdict::Choose { advice, .. } => finding.advising(advice.clone()),
            Verdict::Whole => finding,
        }
    }
}

fn why_unexamined(files: &ListedFiles) -> Option<String> {
    let way_out = match &files.state {
        ListingState::Listed(_) => {
            let reason = files.why_no_strays?;
            format!("{reason}. Deal with that finding first")
        }
        ListingState::NotAskedFor => "files is 'none'. Leave files out".into(),
        ListingState::NoDataRoot { reason } => format!("{reason}. Pass data_root"),
        ListingState::Unreachable { reason, .. } => {
            format!("the data root could not be listed: {reason}")
        }
    };
    Some(format!(
        "Do not sweep. The commit's files were not looked for, since {way_out}."
    ))
}

fn unmended<'a>(
    files: &'a ListedFiles,
    lost: &[TableChange],
    beside: &[&'a Stray],
) -> BTreeMap<TableId, BTreeMap<SnapshotId, Unmended<'a>>> {
    let mut tables = BTreeMap::<TableId, BTreeMap<SnapshotId, Unmended>>::new();
    for change in lost {
        let commits = tables.entry(change.table_id).or_default();
        commits
            .entry(change.snapshot)
            .or_default()
            .lost
            .push(change.verb);
    }
    let lost: HashSet<_> = lost.iter().collect();
    let of_lost = (files.strays.iter()).filter(|stray| {
        stray
            .next_commit
            .is_some_and(|commit| lost.contains(&commit))
    });
    for stray in of_lost.chain(beside.iter().copied()) {
        let Some(change) = stray.next_commit else {
            continue;
        };
        let commits = tables.entry(change.table_id).or_default();
        let parts = commits.entry(change.snapshot).or_default();
        if change.verb.is_delete() {
            parts.deletes.push(stray);
        } else {
            parts.data.push(stray);
        }
    }
    tables
}

/// The commits of one stretch share a count, so their files are added up together.
fn count_rows(commits: &mut BTreeMap<SnapshotId, Unmended>, table: &TableRows, listing: &Listing) {
    let stretches = ledger::stretches(table, listing);
    let mut by_stretch = BTreeMap::<usize, Vec<&mut Unmended>>::new();
    for (&snapshot, parts) in commits
        .iter_mut()
        .filter(|(_, parts)| !parts.data.is_empty())
    {
        let position = ledger::position_of(&stretches, snapshot);
        by_stretch.entry(position).or_default().push(parts);
    }
    for (position, commits) in by_stretch {
        let Some(stretch) = stretches.get(position) else {
            continue;
        };
        let strays: Vec<_> = commits
            .iter()
            .flat_map(|parts| parts.data.iter().copied())
            .collect();
        let found = rows_in(&strays);
        let sizes: Vec<_> = strays.iter().map(|stray| stray.rows.unwrap_or(0)).collect();
        let is_confirmed = stretch.confirms(found);
        let missing = stretch.exactly_missing().filter(|_| !is_confirmed);
        let chosen = missing.and_then(|missing| only_subset(&sizes, missing));
        let fitting = chosen.map(|chosen| {
            let paths = chosen.iter().map(|&at| strays[at].path.clone());
            Rc::new(paths.collect::<HashSet<_>>())
        });
        for parts in commits {
            parts.count = match missing {
                Some(missing) => Count::Differs {
                    missing,
                    found,
                    fitting: fitting.clone(),
                },
                None if is_confirmed => Count::Confirmed,
                None => Count::Unknown,
            };
        }
    }
}
