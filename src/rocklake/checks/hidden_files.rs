//! RockLake guesses which files were compacted, and leaves those out of its listings.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::stage::{OwnRule, OwnStage, Stored};
use crate::checks::engine::*;
use crate::checks::rules::duplicates::row_ids::clashes;
use crate::lake::{DataFile, Lifetime};
use crate::rocklake::defects::HIDDEN_BY_GUESS;

pub static RULES: &[OwnRule] = &[Rule(
    &DATA_FILE_HIDDEN,
    OwnStage::Table(no_file_looks_compacted),
)];

const OF_FILES: Check = Check {
    reads: &[Input::DataFiles],
    ..Check::in_category(Category::Duplicates)
};

static DATA_FILE_HIDDEN: Check = Check {
    id: "data_file_hidden",
    rule: "No visible file looks to RockLake like an input of a later one: inside its row ids or, without row ids, as large as it.",
    impact: "RockLake leaves the file out of its listings, so its rows are missing unless the later file really holds them.",
    example: "Two files of 50 rows have no row ids, so the first looks compacted into the second.",
    advice: "Read both files with read_parquet(). If they hold different rows, insert the hidden file's rows again.",
    ..OF_FILES
};

fn no_file_looks_compacted(table: &TableRows, _: &Stored, report: &mut Report) -> usize {
    for clash in clashes(table, report)
        .iter()
        .filter(|clash| clash.is_hidden)
    {
        if let (Some(file), Some(by)) = (table.file_of(&clash.file), table.file_of(&clash.other)) {
            report.add(hidden(table, file, by, "covers its row ids").during(clash.shared));
        }
    }
    // The guess for files without row ids depends on all the others, so it is replayed at one snapshot.
    if table.summary.has_unnumbered_file {
        let mut visible = table
            .files
            .select(|file| file.lifetime.contains(table.model.focus));
        visible.sort_by_key(|file| (file.partition_id, Reverse(file.lifetime.begin)));
        for partition in visible.chunk_by(|a, b| a.partition_id == b.partition_id) {
            guess_by_row_counts(table, partition, report);
        }
    }
    table.files.len()
}

/// What makes a later file look like the compaction of an earlier one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Likeness {
    HasRows(u64),
    HasAllEarlierRows,
}

/// The files of later commits. The guess needs one of the two files to be without row ids.
#[derive(Default)]
struct LaterFiles<'a> {
    with_row_ids: FxHashMap<Likeness, &'a DataFile>,
    without_row_ids: FxHashMap<Likeness, &'a DataFile>,
}

impl<'a> LaterFiles<'a> {
    fn add(&mut self, likeness: Likeness, file: &'a DataFile) {
        let files = if file.row_id_start.is_some() {
            &mut self.with_row_ids
        } else {
            &mut self.without_row_ids
        };
        files.insert(likeness, file);
    }

    fn hiding(&self, file: &DataFile, likeness: Likeness) -> Option<&'a DataFile> {
        match self.without_row_ids.get(&likeness) {
            None if file.row_id_start.is_none() => self.with_row_ids.get(&likeness).copied(),
            found => found.copied(),
        }
    }
}

/// `files` are one partition's, newest first.
fn guess_by_row_counts(table: &TableRows, files: &[&DataFile], report: &mut Report) {
    let rows_in = |files: &[&DataFile]| {
        files
            .iter()
            .map(|file| u128::from(file.record_count))
            .sum::<u128>()
    };
    let mut earlier_rows = rows_in(files);
    let mut later = LaterFiles::default();
    for commit in files.chunk_by(|a, b| a.lifetime.begin == b.lifetime.begin) {
        for file in commit.iter().filter(|file| file.record_count > 0) {
            let (by, reason) =
                if let Some(by) = later.hiding(file, Likeness::HasRows(file.record_count)) {
                    (by, "has as many rows")
                } else if let Some(by) = later.hiding(file, Likeness::HasAllEarlierRows) {
                    (by, "has as many rows as all before it")
                } else {
                    continue;
                };
            let span = Lifetime::between(by.lifetime.begin, by.lifetime.end.min(file.lifetime.end));
            report.add(hidden(table, file, by, reason).during(span));
        }
        earlier_rows -= rows_in(commit);
        for file in commit {
            later.add(Likeness::HasRows(file.record_count), file);
            if u128::from(file.record_count) == earlier_rows {
                later.add(Likeness::HasAllEarlierRows, file);
            }
        }
    }
}

fn hidden(table: &TableRows, file: &DataFile, by: &DataFile, reason: &str) -> Finding {
    let message = format!(
        "RockLake hides data file {} ({} rows) of {}, because the later data file {} {reason}.",
        file.id,
        file.record_count,
        table.label(),
        by.id
    );
    DATA_FILE_HIDDEN
        .found(message)
        .at(file)
        .with_path(&table.path_of(file))
        .involving([table.path_of(by)])
        .affecting_rows(file.record_count)
        .caused_by(HIDDEN_BY_GUESS)
}
