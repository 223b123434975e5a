//! What storage says that one commit did to one table: a single reading, which a repair carries out, or a choice.
//!
//! A commit is mended whole or not at all, since half of an UPDATE loses or doubles its rows.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use chrono::TimeDelta;

use super::choices::{Candidate, call, listed};
use super::ranges::files_in_range;
use crate::checks::engine::*;
use crate::lake::{DataFile, Row, SnapshotId, Verb, paths};
use crate::text::{clipped, counted};

/// One statement writes its delete files one after the other, with no pause longer than this.
const PAUSE_ON_DISK: TimeDelta = TimeDelta::milliseconds(500);
const PAUSE_IN_BUCKET: TimeDelta = TimeDelta::seconds(5);

const FAILED: &str = "a transaction that failed may have left";
const CONFIRM: &str = "Each call shows its plan, and applies it with confirm := true.";

pub enum Verdict {
    Mend(Vec<Edit>),
    Choose {
        advice: String,
        /// Live files that the commit may have removed whole.
        live_candidates: Vec<String>,
    },
    /// The row ids show that all its rows are stored, so the strays beside it are waste.
    Whole,
}

/// What the table's row ids say of the data files that were written around the commit.
#[derive(Default)]
pub enum Count {
    #[default]
    Unknown,
    Confirmed,
    /// The commits lost this many rows, and the files hold another number.
    Differs {
        missing: u64,
        found: u64,
        /// The one choice of files that adds up, if there is just one.
        fitting: Option<Rc<HashSet<String>>>,
    },
}

/// The parts of a commit that no repair has mended yet.
#[derive(Default)]
pub struct Unmended<'a> {
    /// What left no row at all.
    pub lost: Vec<Verb>,
    pub data: Vec<&'a Stray>,
    pub deletes: Vec<&'a Stray>,
    pub count: Count,
}

/// What the readings of all a table's commits ask of it.
pub struct TableFacts {
    last_delete: Option<SnapshotId>,
    last_merge: Option<SnapshotId>,
    /// The snapshots that registered the new rows of an UPDATE.
    updates: HashSet<SnapshotId>,
    /// How many inlined rows each snapshot ended.
    inlined_ends: HashMap<SnapshotId, u64>,
    /// The numbers of rows that its files have.
    file_lengths: HashSet<u64>,
    /// The rows of each live file, by its lineage.
    live_rows: OnceCell<HashMap<u64, u64>>,
}

impl TableFacts {
    pub fn of(table: &DoubtedTable) -> Self {
        let rows = &table.rows;
        let new_versions = rows
            .files
            .iter()
            .filter(|file| table.updates.contains(&file.id));
        let mut inlined_ends = HashMap::new();
        for row in &rows.inlined {
            *inlined_ends.entry(row.lifetime.end).or_default() += 1;
        }
        Self {
            last_delete: rows.last_change(Verb::is_delete),
            last_merge: rows.last_change(|verb| matches!(verb, Verb::Merge | Verb::Rewrite)),
            updates: new_versions.map(|file| file.lifetime.begin).collect(),
            inlined_ends,
            file_lengths: rows.files.iter().map(|file| file.record_count).collect(),
            live_rows: OnceCell::new(),
        }
    }
}

pub struct Reading<'a> {
    pub table: &'a DoubtedTable<'a>,
    pub facts: &'a TableFacts,
    pub snapshot: SnapshotId,
    pub parts: &'a Unmended<'a>,
    /// Whether RockLake stored an empty row in place of the commit's delete files.
    pub has_placeholder: bool,
    /// An earlier lost delete from the table that is left to the operator.
    pub waits_for: Option<SnapshotId>,
    pub is_local: bool,
}

impl Reading<'_> {
    pub fn verdict(&self) -> Verdict {
        let parts = self.parts;
        if parts.lost.is_empty() && matches!(parts.count, Count::Differs { missing: 0, .. }) {
            return Verdict::Whole;
        }
        if let Some(advice) = self.why_rows_are_gone() {
            return choose(advice.into());
        }
        if let Some(doubt) = self
            .doubt_about_data()
            .or_else(|| self.doubt_about_deletes())
        {
            return choose(self.choice_of_strays(&doubt));
        }
        let (table_id, snapshot) = (self.table.rows.id, self.snapshot);
        let mut edits = Vec::new();
        for stray in &parts.data {
            let path = stray.path.clone();
            edits.push(Edit::RegisterData { table_id, path });
        }
        for stray in &parts.deletes {
            let path = stray.path.clone();
            edits.push(Edit::RegisterDeletes { table_id, path });
        }
        if self.is_update() {
            if let Some(advice) = self.why_update_must_wait() {
                return choose(advice);
            }
            edits.push(Edit::RemoveReplaced { table_id, snapshot });
        } else if self.has_lost(Verb::InlinedDelete) {
            return choose(
                "The rows that it deleted were recorded nowhere. Attach with DATA_INLINING_ROW_LIMIT 0 and run the DELETE again if they are still in the table.".into(),
            );
        } else if self.has_lost(Verb::Delete) && parts.deletes.is_empty() {
            match self.only_file_removed() {
                Some(file) => edits.push(Edit::End(file.row_id())),
                None => return self.choice_of_live_files(),
            }
        } else if let Some(choice) = self.choice_of_range() {
            return choice;
        }
        Verdict::Mend(edits)
    }

    fn has_lost(&self, verb: Verb) -> bool {
        self.parts.lost.contains(&verb)
    }

    /// Whether RockLake stored the commit, so that its known defects are the only way for a part to be lost.
    fn is_by_rocklake(&self) -> bool {
        let history = &self.table.rows.model.history;
        !history.is_from_ducklake && !history.came_by_export(self.snapshot)
    }

    fn is_update(&self) -> bool {
        let table = &self.table.rows;
        let in_files = self.has_lost(Verb::Delete)
            && (self.facts.updates.contains(&self.snapshot)
                || self.parts.data.iter().any(|stray| stray.has_row_ids));
        let inlined =
            self.has_lost(Verb::InlinedDelete) && table.did(self.snapshot, Verb::InlinedInsert);
        self.is_by_rocklake() && (in_files || inlined)
    }

    fn why_rows_are_gone(&self) -> Option<&'static str> {
        let lost_files = self.has_lost(Verb::Insert) || self.has_lost(Verb::Flush);
        if self.has_lost(Verb::InlinedInsert) {
            Some(
                "Its rows were to be kept in the catalog, so no file holds them. Insert them again.",
            )
        } else if lost_files && self.parts.data.is_empty() {
            Some(
                "No orphan file in the table's directory was written for this commit. Restore its file from a backup or from the bucket's versions and run the repair again, or insert the rows again.",
            )
        } else {
            None
        }
    }

    fn doubt_about_data(&self) -> Option<String> {
        let data = &self.parts.data;
        if data.is_empty() {
            return None;
        }
        if let Some(doubt) = unreadable(data) {
            return Some(doubt);
        }
        if let Some(later) = self
            .facts
            .last_delete
            .filter(|&later| later > self.snapshot)
        {
            return Some(format!(
                "The DELETE or UPDATE in snapshot {later} did not see these rows, and may have been meant for some of them too. If you bring them back, run it again."
            ));
        }
        if let Some(later) = data.iter().find_map(|stray| stray.repeated_by.as_deref()) {
            return Some(format!(
                "The later file {} looks like a repeat of these rows, so they may have been inserted again. Compare them with read_parquet().",
                clipped(paths::file_name(later))
            ));
        }
        if self.has_lost(Verb::Flush) {
            return self.doubt_about_flush();
        }
        match self.parts.count {
            Count::Confirmed => None,
            Count::Differs { missing, found, .. } => Some(format!(
                "The table's row ids show {} lost around this commit, but the orphan files of that time hold {found}. Either {FAILED} one of them, or one is gone.",
                counted(missing, "row")
            )),
            // The commit wrote a file, and there is no other.
            Count::Unknown if data.len() == 1 && self.has_lost(Verb::Insert) => None,
            Count::Unknown => Some(format!(
                "Storage does not show how many rows the commit wrote, and {FAILED} a file here."
            )),
        }
    }

    fn doubt_about_flush(&self) -> Option<String> {
        let flushed = self
            .facts
            .inlined_ends
            .get(&self.snapshot)
            .copied()
            .unwrap_or(0);
        let found = rows_in(&self.parts.data);
        (found != flushed).then(|| {
            format!(
                "The flush ended {}, but these files hold {found}, so they may hold rows that had been deleted.",
                counted(flushed, "inlined row")
            )
        })
    }

    fn doubt_about_deletes(&self) -> Option<String> {
        let deletes = &self.parts.deletes;
        if deletes.is_empty() {
            return None;
        }
        if let Some(doubt) = unreadable(deletes) {
            return Some(doubt);
        }
        if !self.has_lost(Verb::Delete) || (self.is_by_rocklake() && !self.has_placeholder) {
            return Some(format!(
                "Nothing shows that the commit lost a delete file, and {FAILED} one here."
            ));
        }
        let mut targets = HashSet::new();
        for target in deletes
            .iter()
            .filter_map(|stray| stray.deletes_from.as_deref())
        {
            if !targets.insert(paths::file_name(target)) {
                return Some(format!(
                    "Two delete files name {}. A commit writes only one, so {FAILED} the other.",
                    clipped(paths::file_name(target))
                ));
            }
        }
        let longest = if self.is_local {
            PAUSE_ON_DISK
        } else {
            PAUSE_IN_BUCKET
        };
        let mut times: Vec<_> = deletes.iter().map(|stray| stray.created).collect();
        times.sort_unstable();
        let has_pause = times.windows(2).any(|pair| pair[1] - pair[0] > longest);
        has_pause.then(|| {
            format!("The delete files were not written together, so {FAILED} the earlier ones.")
        })
    }

    /// An UPDATE also saw the rows that an earlier lost delete should have removed, and wrote them again.
    fn why_update_must_wait(&self) -> Option<String> {
        let earlier = self.waits_for?;
        Some(format!(
            "This UPDATE may have written rows again that the lost delete in snapshot {earlier} had removed. Decide on that one first, and then run the repair again."
        ))
    }

    fn files_seen(&self) -> impl Iterator<Item = &DataFile> {
        let files = self.table.rows.files.iter();
        files.filter(|file| {
            file.lifetime.contains(self.snapshot.previous()) && file.record_count > 0
        })
    }

    /// A DELETE that writes no delete file removes whole files. If it saw only one, it removed that.
    fn only_file_removed(&self) -> Option<&DataFile> {
        let was_merged_since = self.facts.last_merge > Some(self.snapshot);
        if !self.is_by_rocklake() || self.has_placeholder || was_merged_since {
            return None;
        }
        let mut seen = self.files_seen();
        seen.next().filter(|_| seen.next().is_none())
    }

    /// Those of these files that are still live, or that a repair has written again.
    fn still_live<'f>(&self, files: impl IntoIterator<Item = &'f DataFile>) -> Vec<Candidate> {
        let table = &self.table.rows;
        let live = self.facts.live_rows.get_or_init(|| {
            let live = table.files.iter().filter(|file| file.lifetime.is_open());
            live.map(|file| (paths::lineage(&file.path.text), file.record_count))
                .collect()
        });
        let mut candidates = Vec::new();
        for file in files {
            if let Some(&rows) = live.get(&paths::lineage(&file.path.text)) {
                candidates.push(Candidate {
                    path: table.path_of(file),
                    rows: Some(rows),
                    holds_deletes: false,
                });
            }
        }
        candidates
    }

    /// RockLake also ignores the end of each file that the DELETE removed whole.
    fn choice_of_range(&self) -> Option<Verdict> {
        let may_reach_an_edge = |stray: &&Stray| {
            stray.deleted_span.as_ref().is_some_and(|span| {
                let after_last = span.end().saturating_add(1);
                *span.start() == 0 || self.facts.file_lengths.contains(&after_last)
            })
        };
        if !self.parts.deletes.iter().any(may_reach_an_edge) || !self.is_by_rocklake() {
            return None;
        }
        let seen: Vec<_> = self.files_seen().collect();
        let whole = self.still_live(files_in_range(&seen, &self.parts.deletes));
        if whole.is_empty() {
            return None;
        }
        let strays = self.strays();
        let advice = format!(
            "It wrote {}. The deleted rows run up to the edge of their file, so the DELETE may also have removed all of {}, which leaves no trace. If it did: {}. If it removed only some of those, name only them. If it removed none: {}. {CONFIRM}",
            listed(&strays),
            listed(&whole),
            call(&strays, &whole),
            call(&strays, &[])
        );
        Some(Verdict::Choose {
            advice,
            live_candidates: whole.into_iter().map(|file| file.path).collect(),
        })
    }

    fn choice_of_live_files(&self) -> Verdict {
        let table = &self.table.rows;
        let candidates = self.still_live(self.files_seen());
        let changes = table.model.changes();
        let is_only_table = changes
            .tables_at(self.snapshot, Verb::Delete)
            .nth(1)
            .is_none();
        if candidates.is_empty() || (self.has_placeholder && is_only_table) {
            return choose(
                "No delete file of this commit is in the table's directory, so storage does not say which rows it meant. Restore that file from a backup and run the repair again, or run the DELETE again.".into(),
            );
        }
        let advice = format!(
            "No delete file was found for this commit, so it probably removed whole files, and storage does not say which. It saw {}. If it removed them all, as TRUNCATE does: {}. Otherwise name only those that it removed. {CONFIRM}",
            listed(&candidates),
            call(&[], &candidates)
        );
        Verdict::Choose {
            advice,
            live_candidates: candidates.into_iter().map(|file| file.path).collect(),
        }
    }

    fn strays(&self) -> Vec<Candidate> {
        let as_candidate = |stray: &&Stray, holds_deletes| Candidate {
            path: stray.path.clone(),
            rows: stray.rows,
            holds_deletes,
        };
        let data = self
            .parts
            .data
            .iter()
            .map(|stray| as_candidate(stray, false));
        let deletes = self
            .parts
            .deletes
            .iter()
            .map(|stray| as_candidate(stray, true));
        data.chain(deletes).collect()
    }

    fn choice_of_strays(&self, doubt: &str) -> String {
        let all = self.strays();
        let belongs = |file: &Candidate| match &self.parts.count {
            Count::Differs {
                fitting: Some(fitting),
                ..
            } if !file.holds_deletes => fitting.contains(&file.path),
            _ => file.rows.is_some(),
        };
        let (likely, unlikely): (Vec<_>, Vec<_>) = all.iter().cloned().partition(belongs);

        let mut advice = format!(
            "{doubt} The candidates are {}. Do not sweep them.",
            listed(&all)
        );
        if !likely.is_empty() {
            let which = if unlikely.is_empty() {
                "them"
            } else {
                "those that fit"
            };
            advice += &format!(
                " To make {which} part of the table: {}.",
                call(&likely, &unlikely)
            );
        }
        advice += &format!(" To leave the table as it is: {}.", call(&[], &all));
        if all.len() > 1 {
            advice +=
                " To take only some, name those in register_files and the rest in retire_files.";
        }
        format!("{advice} {CONFIRM}")
    }
}

fn choose(advice: String) -> Verdict {
    Verdict::Choose {
        advice,
        live_candidates: Vec::new(),
    }
}

fn unreadable(strays: &[&Stray]) -> Option<String> {
    let stray = strays.iter().find(|stray| stray.rows.is_none())?;
    Some(format!(
        "The footer of {} cannot be read. It is encrypted or damaged, or {FAILED} it unfinished.",
        clipped(paths::file_name(&stray.path))
    ))
}

pub fn rows_in(strays: &[&Stray]) -> u64 {
    strays
        .iter()
        .filter_map(|stray| stray.rows)
        .fold(0, u64::saturating_add)
}
