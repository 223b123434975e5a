//! The index that RockLake lists files from, against the rows that it copies.

use serde_json::json;

use super::stage::{OwnRule, OwnStage};
use crate::catalog::key_text;
use crate::checks::engine::*;
use crate::lake::Lifetime;
use crate::rocklake::file_index::{DifferingEntry, IndexFaults, MissingEntry, OrphanedEntry};
use crate::rocklake::keys::row_at;

pub static RULES: &[OwnRule] = &[
    Rule(&FILE_INDEX_MISSING, OwnStage::FileIndex(files_have_entries)),
    Rule(
        &FILE_INDEX_DIFFERS,
        OwnStage::FileIndex(entries_equal_their_rows),
    ),
    Rule(&FILE_INDEX_ORPHANED, OwnStage::FileIndex(entries_have_rows)),
];

const FILE_INDEX: Check = Check {
    reads: &[Input::DataFiles, Input::FileIndex],
    ..Check::in_category(Category::SecondaryIndex)
};

pub static FILE_INDEX_MISSING: Check = Check {
    id: "file_index_missing",
    rule: "Each data file has an entry in the index that RockLake lists files from.",
    impact: "The file's rows are missing from every query.",
    example: "Data file 3 has its row, and no index entry.",
    repair: Some((Group::Indexes, "write_index_entry")),
    ..FILE_INDEX
};

fn files_have_entries(table: &FileSlice, index: &IndexFaults, report: &mut Report) {
    for MissingEntry {
        file,
        key,
        value,
        would_double_rows,
    } in &index.missing
    {
        let mut message = format!(
            "Queries miss the rows of data file {} of {}: it is absent from the index by which RockLake finds files.",
            file.id,
            table.label()
        );
        if *would_double_rows {
            message += " Another entry serves its path, so writing one would double its rows.";
        }
        let finding = FILE_INDEX_MISSING
            .found(message)
            .at(*file)
            .affecting_rows(file.record_count)
            .with_path(&table.path_of(file))
            .during(file.lifetime);
        let edit = value
            .clone()
            .map(|value| Edit::Put(row_at(key.clone()), value));
        report.add(finding.fixed_by(edit, json!({"key": key_text(key)})));
    }
}

static FILE_INDEX_DIFFERS: Check = Check {
    id: "file_index_differs",
    rule: "A data file's index entry equals its row, but may lack partial_max.",
    impact: "RockLake serves the entry: an ended file can return, and a live one can vanish or have the wrong path.",
    example: "The entry of data file 3 ends at snapshot 12, and its row is open.",
    advice: "Compare both with rocklake_get(). The data_file row is the primary, but storage cannot show which of the two was damaged.",
    ..FILE_INDEX
};

fn entries_equal_their_rows(table: &FileSlice, index: &IndexFaults, report: &mut Report) {
    for DifferingEntry {
        file,
        key,
        entry,
        fields,
    } in &index.differing
    {
        let message = format!(
            "Queries may read data file {} of {} wrongly: RockLake's index and its file list disagree on {}.",
            file.id,
            table.label(),
            fields.join(", ")
        );
        let finding = FILE_INDEX_DIFFERS
            .found(message)
            .at_row(row_at(key.clone()))
            .with_path(&table.path_of(file));
        report.add(finding.during(file.lifetime.hull(entry.lifetime)));
    }
}

static FILE_INDEX_ORPHANED: Check = Check {
    id: "file_index_orphaned",
    rule: "Each index entry has a data file row with that begin snapshot.",
    impact: "RockLake lists a file that the table does not have, or lists one twice.",
    example: "Data file 3 has a second entry, under another begin snapshot.",
    advice: "The entry may be the last trace of a lost data file row. Look at it with rocklake_get(key), and check whether its file exists.",
    repair: Some((Group::Indexes, "delete_index_entry")),
    ..FILE_INDEX
};

fn entries_have_rows(table: &FileSlice, index: &IndexFaults, report: &mut Report) {
    let latest = table.model.latest();
    for OrphanedEntry {
        key,
        entry,
        can_be_deleted,
    } in &index.orphaned
    {
        let Lifetime { begin, end } = entry.lifetime;
        if begin > latest {
            report.note_future_rows();
        }
        let state = match table.file(entry.id) {
            Some(file) => format!("begins at {}", file.lifetime.begin),
            None => {
                // Bounds from the rows alone would leave out the values of a file that is served.
                report.withhold_repair(Group::Statistics, table.id);
                "has no row".into()
            }
        };
        let message = format!(
            "RockLake's index makes queries read data file {} of {} from snapshot {begin}, but that file {state}.",
            entry.id,
            table.label()
        );
        let row = row_at(key.clone());
        let mut finding = FILE_INDEX_ORPHANED
            .found(message)
            .at_row(row.clone())
            .with_path(&table.path_of(entry));
        if *can_be_deleted {
            finding = finding.fixed_by([Edit::Delete(row)], json!({"key": key_text(key)}));
        }
        report.add(finding.during(Lifetime::between(begin.min(latest), end)));
    }
}
