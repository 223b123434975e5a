//! Compactions whose inputs stay live beside their output.

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::json;

use super::sums::only_subset;
use super::traces;
use crate::checks::engine::*;
use crate::lake::{DataFile, Lifetime, Row, SnapshotId, TableChange, Verb};
use crate::text::counted;

/// How many files within one merged file's row ids are looked at.
const MOST_INPUTS: usize = 1_000;

pub static RULES: &[Rule] = &[
    Rule(&MERGE_INPUTS_LIVE, Stage::Table(merges_ended_their_inputs)),
    Rule(
        &MERGE_INPUTS_LIVE,
        Stage::Table(backdated_merges_removed_their_inputs),
    ),
];

pub static MERGE_INPUTS_LIVE: Check = Check {
    id: "merge_inputs_live",
    rule: "A compaction that adds a file ends or removes the files that it replaces.",
    impact: "The compacted rows appear twice.",
    example: "Files of 30 and 20 rows were merged into one of 50, and all three are live.",
    advice: "Take the merged files out of the table, or copy the table's distinct rows to a new table.",
    repair: Some((Group::Compactions, "end_inputs")),
    reads: &[Input::DataFiles, Input::InlinedDeletes],
    ..Check::in_category(Category::Commits)
};

fn merges_ended_their_inputs(table: &TableRows, report: &mut Report) -> usize {
    let is_compaction = |change: &&TableChange| matches!(change.verb, Verb::Merge | Verb::Rewrite);
    let compactions: Vec<_> = table.changes().iter().filter(is_compaction).collect();
    if compactions.is_empty() {
        return 0;
    }
    let ended_nothing = |change: &&&TableChange| {
        let snapshot = change.snapshot;
        table.summary.has_file_beginning_at(snapshot)
            && !table.summary.has_file_ending_at(snapshot)
            && !table.did(snapshot, Verb::Insert)
            && !were_inputs_cleared(table, snapshot)
    };
    let suspects: Vec<_> = compactions.iter().filter(ended_nothing).collect();
    if suspects.is_empty() {
        return compactions.len();
    }
    let begins: FxHashSet<_> = suspects.iter().map(|change| change.snapshot).collect();
    let outputs = table
        .files
        .select(|file| begins.contains(&file.lifetime.begin));
    let by_begin: FxHashMap<_, _> = outputs
        .into_iter()
        .map(|file| (file.lifetime.begin, file))
        .collect();
    let mut broken = Vec::new();
    for compaction in suspects {
        if let Some(&output) = by_begin.get(&compaction.snapshot)
            && !inputs_may_be_gone(table, output)
        {
            broken.push((compaction.verb, output, inputs_kept(table, output)));
        }
    }
    // A second such merge has copied the doubled rows, so no choice of files is right.
    let unmended = broken
        .iter()
        .filter(|(_, _, finding)| report.mended_at(finding).is_none())
        .count();
    for (verb, output, mut finding) in broken {
        if verb == Verb::Merge
            && unmended == 1
            && let Some(inputs) = inputs_of(table, output)
        {
            finding = ending_inputs(finding, output, &inputs);
        }
        report.add(finding);
    }
    compactions.len()
}

/// Whether the rows that ended at this snapshot are no longer stored.
fn were_inputs_cleared(table: &TableRows, snapshot: SnapshotId) -> bool {
    let history = &table.model.history;
    !history.keeps_rows_ended_at(snapshot)
        && (history.came_by_export(snapshot) || history.has_only_ducklake_commits)
}

/// Whether the inputs may have ended and then been excised with old history.
fn inputs_may_be_gone(table: &TableRows, output: &DataFile) -> bool {
    let snapshot = output.lifetime.begin;
    if table.model.history.keeps_rows_ended_at(snapshot) {
        return false;
    }
    let earlier = table
        .files
        .iter()
        .filter(|file| file.lifetime.begin < snapshot && file.lifetime.contains(snapshot));
    earlier
        .map(|file| file.record_count)
        .fold(0, u64::saturating_add)
        < output.record_count
}

/// DuckLake dates a merged file at its first input, and removes the rows of the inputs.
fn backdated_merges_removed_their_inputs(table: &TableRows, report: &mut Report) -> usize {
    if table.summary.newest_partial_max.is_none() {
        return 0;
    }
    // A flushed file is back-dated too, and its range of row ids can span other files'.
    let may_have_flushed = table.last_change(|verb| verb == Verb::Flush).is_some()
        || table.model.history.was_cleared();
    let mut open = Vec::<Backdated>::new();
    let mut spans = table.summary.row_spans.read().peekable();
    let mut same_start = Vec::new();
    while let Some(first) = spans.next() {
        let start = first.ids.start;
        same_start.push(first);
        same_start.extend(std::iter::from_fn(|| {
            spans.next_if(|span| span.ids.start == start)
        }));
        for merge in open.extract_if(.., |merge| {
            merge.output.ids.end <= start || merge.compared >= MOST_INPUTS
        }) {
            merge.judge(table, may_have_flushed, report);
        }
        let outputs = same_start.iter().filter(|span| span.partial_max.is_some());
        open.extend(outputs.cloned().map(|output| Backdated {
            output,
            compared: 0,
            inputs: Vec::new(),
        }));
        for merge in &mut open {
            merge.compare_with(&same_start, may_have_flushed);
        }
        same_start.clear();
    }
    for merge in open {
        merge.judge(table, may_have_flushed, report);
    }
    table.summary.row_spans.count()
}

/// A back-dated file, while the files that start within its row ids go by.
struct Backdated {
    output: RowSpan,
    compared: usize,
    inputs: Vec<RowSpan>,
}

impl Backdated {
    fn compare_with(&mut self, files: &[RowSpan], may_have_flushed: bool) {
        let output = &self.output;
        for file in files.iter().take(MOST_INPUTS - self.compared) {
            let begin = file.lifetime.begin;
            let is_within = !file.ids.is_empty()
                && file.ids.end <= output.ids.end
                && output.lifetime.begin <= begin
                && Some(begin) <= output.partial_max;
            let has_exact_ids = file.partial_max.is_none() || !may_have_flushed;
            if is_within
                && has_exact_ids
                && file.file_id < output.file_id
                && file.lifetime.intersect(output.lifetime).is_some()
            {
                self.inputs.push(file.clone());
            }
            self.compared += 1;
        }
    }

    fn judge(mut self, table: &TableRows, may_have_flushed: bool, report: &mut Report) {
        self.inputs
            .sort_by_key(|file| (file.ids.start, file.file_id));
        let Some(first) = self.inputs.first() else {
            return;
        };
        let shares_first_row = first.ids.start == self.output.ids.start;
        if (shares_first_row || !may_have_flushed)
            && let Some(output) = table.file_of(&self.output)
        {
            let inputs: Vec<_> = self
                .inputs
                .iter()
                .filter_map(|span| table.file_of(span))
                .collect();
            report.add(inputs_not_removed(table, output, &inputs));
        }
    }
}

fn inputs_not_removed(table: &TableRows, output: &DataFile, inputs: &[&DataFile]) -> Finding {
    let message = format!(
        "A merge doubled rows: it wrote data file {} ({} rows) of {}, and {} of it can still be read, starting with data file {}.",
        output.id,
        output.record_count,
        table.label(),
        counted(inputs.len(), "input"),
        inputs[0].id
    );
    let shared = inputs
        .iter()
        .filter_map(|file| file.lifetime.intersect(output.lifetime));
    let mut finding = MERGE_INPUTS_LIVE
        .found(message)
        .at(output)
        .with_path(&table.path_of(output))
        .involving(inputs.iter().map(|file| table.path_of(file)))
        .affecting_rows(
            inputs
                .iter()
                .map(|file| file.record_count)
                .fold(0, u64::saturating_add),
        )
        .shows(Evidence::MergeKeptInputs);
    finding.span = shared.reduce(Lifetime::hull);
    let is_untouched = |file: &DataFile| file.lifetime.is_open() && !has_deletes(table, file);
    if is_untouched(output) && inputs.iter().all(|file| is_untouched(file)) {
        finding = ending_inputs(finding, output, inputs);
    }
    finding
}

fn ending_inputs(finding: Finding, output: &DataFile, inputs: &[&DataFile]) -> Finding {
    let ids: Vec<_> = inputs.iter().map(|file| file.id).collect();
    let edits = inputs.iter().map(|file| Edit::End(file.row_id()));
    finding.fixed_by(edits, json!({"inputs": ids, "output": output.id}))
}

fn has_deletes(table: &TableRows, file: &DataFile) -> bool {
    table.model.deletes_of(file.id).next().is_some()
        || !table.inlined_deletes_of(file.id).is_empty()
}

fn inputs_kept(table: &TableRows, output: &DataFile) -> Finding {
    let snapshot = output.lifetime.begin;
    let message = format!(
        "The merge in snapshot {snapshot} doubled rows of {}: it wrote data file {} ({} rows), and the files that it merged are still read too.",
        table.label(),
        output.id,
        output.record_count
    );
    // If a later merge takes the output, the doubled rows live on in that one's.
    let was_deleted = table.did(output.lifetime.end, Verb::Delete);
    let span = if was_deleted {
        output.lifetime
    } else {
        table.model.rest_of_table(table.id, snapshot)
    };
    let finding = MERGE_INPUTS_LIVE
        .found(message)
        .at(output)
        .with_path(&table.path_of(output))
        .affecting_rows(output.record_count);
    finding.during(span).shows(Evidence::MergeKeptInputs)
}

/// The live rows of the one set of earlier files that add up to the output's, if no delete can have hit only them.
fn inputs_of<'a>(table: &'a TableRows, output: &DataFile) -> Option<Vec<&'a DataFile>> {
    let snapshot = output.lifetime.begin;
    // A file that came back after a rename has a new row.
    let live = table.files.iter().filter(|file| file.lifetime.is_open());
    let live: FxHashMap<_, _> = live.map(|file| (&file.path.text, file)).collect();
    if !live.contains_key(&output.path.text) || has_changed_rows_since(table, snapshot) {
        return None;
    }
    let is_candidate = |file: &&DataFile| {
        let was_live = file.lifetime.begin < snapshot && file.lifetime.contains(snapshot);
        // DuckLake merges only files without deletes.
        was_live && file.record_count > 0 && !has_deletes(table, file)
    };
    let candidates: Vec<_> = table.files.iter().filter(is_candidate).collect();
    let counts: Vec<_> = candidates.iter().map(|file| file.record_count).collect();
    let inputs = only_subset(&counts, output.record_count)?.into_iter();
    inputs
        .map(|position| live.get(&candidates[position].path.text).copied())
        .collect()
}

/// A DELETE that RockLake lost has changed nothing yet, and its repair finds its rows in the output too.
fn has_changed_rows_since(table: &TableRows, snapshot: SnapshotId) -> bool {
    let stored = traces::file_deletes(table);
    let is_lost_delete = |at: SnapshotId| {
        !table.model.history.is_from_ducklake
            && table.verbs_at(at).eq([Verb::Delete])
            && !stored.contains(&at)
    };
    let mut deletes = table
        .changes()
        .iter()
        .filter(|change| change.verb.is_delete());
    deletes.any(|change| change.snapshot >= snapshot && !is_lost_delete(change.snapshot))
}
