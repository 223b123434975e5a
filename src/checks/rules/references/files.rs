//! Data files in their tables, and delete files in their data files.

use crate::lake::sorted::with_key;
use serde_json::json;
use std::collections::BTreeSet;

use super::outliving::remedy_for_outliving;
use crate::checks::engine::*;
use crate::lake::sorted::sole;
use crate::lake::{DataFile, FileId, Lifetime, Row, SnapshotId, Verb};

pub static RULES: &[Rule] = &[
    Rule(
        &DATA_FILE_WITHOUT_TABLE,
        Stage::Selected(files_outliving_their_table, data_files_have_tables),
    ),
    Rule(&DATA_FILE_WITHOUT_PATH, Stage::Files(data_files_have_paths)),
    Rule(
        &DELETE_FILE_PLACEHOLDER,
        Stage::Totals(delete_files_have_paths),
    ),
    Rule(
        &DELETE_FILE_WITHOUT_DATA_FILE,
        Stage::Totals(delete_files_have_data_files),
    ),
    Rule(
        &DELETE_COUNT_TOO_HIGH,
        Stage::Files(deletes_fit_their_files),
    ),
];

const OF_FILES: Check = Check {
    reads: &[Input::DataFiles],
    ..Check::in_category(Category::ReferentialIntegrity)
};

static DATA_FILE_WITHOUT_TABLE: Check = Check {
    id: "data_file_without_table",
    repair: Group::Parents.by_remedy(),
    rule: "A data file's table is visible whenever the file is. It is P1 if the table was only dropped without them.",
    impact: "No query reaches the file's rows. Compaction can crash on it, and clean-up never frees it.",
    example: "A table was dropped at snapshot 15, and its data file is still open.",
    advice: "If the table should exist, create it again and add these files to it. rocklake_files() lists them.",
    ..OF_FILES
};

fn files_outliving_their_table(table: &FileSlice) -> Vec<usize> {
    let of_table = table.model.table_lifetime(table.id);
    table.select(|file| {
        !table
            .model
            .without_parent(file.lifetime, of_table)
            .is_empty()
    })
}

fn data_files_have_tables(table: &TableRows, files: &[&DataFile], report: &mut Report) -> usize {
    let has_table = table.model.has_table(table.id);
    for outliving in table.model.outliving_table(table.id, files.iter().copied()) {
        let Outliving { first, span, count } = outliving;
        let message = format!(
            "Data file {}{} is visible {span}, but its table {} {}.",
            first.id,
            outliving.others(),
            table.label(),
            if has_table { "is not" } else { "has no row" }
        );
        let mut finding = DATA_FILE_WITHOUT_TABLE
            .found(message)
            .at(first)
            .with_path(&table.path_of(first));
        if has_table {
            finding = finding.lowered_to(Priority::P1);
        }
        report.add(
            finding
                .during(span)
                .times(count)
                .shows(Evidence::LeftBehindAt(span.begin))
                .remedied_by(remedy_for_outliving(table.model, table.id, span)),
        );
    }
    table.files.len()
}

static DATA_FILE_WITHOUT_PATH: Check = Check {
    id: "data_file_without_path",
    rule: "A data file has a path.",
    impact: "Every query of the table fails.",
    example: "The path of data file 3 is empty.",
    ..OF_FILES
};

fn data_files_have_paths(table: &FileSlice, report: &mut Report) -> usize {
    for file in table.files.iter().filter(|file| file.path.is_empty()) {
        let message = format!(
            "Data file {} of {} has an empty path.",
            file.id,
            table.label()
        );
        report.add(
            DATA_FILE_WITHOUT_PATH
                .found(message)
                .at(file)
                .during(file.lifetime),
        );
    }
    table.files.len()
}

static DELETE_FILE_PLACEHOLDER: Check = Check {
    id: "delete_file_placeholder",
    rule: "A delete file has a path.",
    impact: "The rows that the client deleted are still there, and queries can fail on the empty row.",
    example: "A `DELETE` left a delete file row with an empty path and data file 0.",
    repair: Some((Group::Placeholders, "end_placeholder")),
    ..OF_FILES
};

fn delete_files_have_paths(totals: &Totals, report: &mut Report) -> usize {
    let model = totals.model;
    let placeholders = model
        .rows
        .delete_files
        .iter()
        .filter(|file| file.path.is_empty());

    for file in placeholders {
        // Data file 0 exists in a migrated lake, but a placeholder does not mean it.
        let names_a_file = file.data_file_id != FileId(0);
        let mut table_id = sole(model.changes().tables_at(file.lifetime.begin, Verb::Delete));
        if table_id.is_none() && names_a_file {
            table_id = totals
                .data_file(file.data_file_id)
                .map(|target| target.table_id);
        }
        let of_table =
            table_id.map_or(String::new(), |id| format!(" of {}", model.names.label(id)));
        let message = format!(
            "A DELETE was stored without its file: delete file {}{of_table} has an empty path {}.",
            file.id, file.lifetime
        );
        let mut finding = DELETE_FILE_PLACEHOLDER
            .found(message)
            .at(file)
            .in_table(table_id)
            .during(file.lifetime);
        if !names_a_file {
            finding = finding.shows(Evidence::EmptyDeleteFile);
        }
        if file.delete_count == 0 {
            finding = finding.fixed_by(
                [Edit::End(file.row_id())],
                json!({"delete_file_id": file.id}),
            );
        }
        report.add(finding);
    }
    model.rows.delete_files.len()
}

pub static DELETE_FILE_WITHOUT_DATA_FILE: Check = Check {
    id: "delete_file_without_data_file",
    repair: Group::Deletes.by_remedy(),
    rule: "A delete file begins while its data file is visible, and is in the same table.",
    impact: "A committed DELETE has no effect, so its rows are back.",
    example: "A `DELETE` committed after a merge had replaced the file that it deletes from.",
    advice: "Run the DELETE again if its rows are still in the table. The delete file's positions name them.",
    ..OF_FILES
};

fn delete_files_have_data_files(totals: &Totals, report: &mut Report) -> usize {
    let model = totals.model;

    for file in model
        .rows
        .delete_files
        .iter()
        .filter(|file| !file.path.is_empty())
    {
        let target = totals.data_file(file.data_file_id);
        let state = match target {
            None => "has no row",
            Some(target) if file.table_id.is_some_and(|id| id != target.table_id) => {
                "belongs to another table"
            }
            Some(target) if file.lifetime.begin < target.lifetime.begin => "begins later",
            // It may outlive its data file, or begin as that ends: DuckLake leaves it so when a file's last rows go.
            Some(target) if file.lifetime.begin > target.lifetime.end => "had ended before",
            Some(_) => continue,
        };
        let Some(mut span) = model.retained(file.lifetime) else {
            continue;
        };
        if let Some(target) = target
            && span.begin < target.lifetime.begin
        {
            span.end = span.end.min(target.lifetime.begin);
        }
        let message = format!(
            "Delete file {} is visible {span}, but its data file {} {state}.",
            file.id, file.data_file_id
        );
        let table_id = file.table_id.or(target.map(|target| target.table_id));
        let mut finding = DELETE_FILE_WITHOUT_DATA_FILE
            .found(message)
            .at(file)
            .in_table(table_id)
            .during(span);
        if target.is_none() && model.history.last_expired.is_some() {
            finding = finding.shows(Evidence::TargetExpired);
        }
        // One of the two rows has the right table, and only a table that exists can be it.
        let owners = [table_id, target.map(|target| target.table_id)];
        let owner = owners.into_iter().flatten().find(|&id| model.has_table(id));
        report.add(finding.remedied_by(owner.map(|id| Remedy::RedirectDeletes(id, file.id))));
    }
    model.rows.delete_files.len()
}

static DELETE_COUNT_TOO_HIGH: Check = Check {
    id: "delete_count_too_high",
    rule: "A data file's delete file and inlined deletes together remove no more rows than it has.",
    impact: "count(*) is wrong, and can be negative.",
    example: "A file of 50 rows has 51 inlined deletes.",
    reads: &[Input::DataFiles, Input::InlinedDeletes],
    ..OF_FILES
};

fn deletes_fit_their_files(table: &FileSlice, report: &mut Report) -> usize {
    let of_delete_files = table.delete_files.iter().map(|file| file.data_file_id);
    let of_inlined = table.inlined_deletes.iter().map(|row| row.data_file_id);
    let with_deletes: BTreeSet<_> = of_delete_files.chain(of_inlined).collect();
    let files = with_deletes
        .into_iter()
        .flat_map(|id| with_key(&table.files, id, |file| file.id));
    for file in files {
        let mut inlined: Vec<_> = table
            .inlined_deletes_of(file.id)
            .iter()
            .map(|row| row.begin)
            .collect();
        inlined.sort_unstable();
        let delete_files = table
            .model
            .deletes_of(file.id)
            .map(|deletes| (deletes.delete_count, deletes.lifetime));
        let no_delete_file = (0, Lifetime::ALWAYS);
        let excesses = delete_files
            .chain([no_delete_file])
            .filter_map(|(in_file, lifetime)| {
                let span = too_many_from(file, in_file, &inlined)?
                    .intersect(lifetime)?
                    .intersect(file.lifetime)?;
                Some((span, in_file))
            });
        if let Some((span, in_file)) = excesses.max_by_key(|(span, in_file)| (span.end, *in_file)) {
            let deleted = in_file + inlined.partition_point(|&begin| begin < span.end) as u64;
            let message = format!(
                "Data file {} of {} has {} rows, but {deleted} are deleted from it.",
                file.id,
                table.label(),
                file.record_count
            );
            report.add(DELETE_COUNT_TOO_HIGH.found(message).at(file).during(span));
        }
    }
    table.files.len()
}

/// When the inlined deletes, by their sorted begins, are too many beside a delete file of `in_file` rows.
fn too_many_from(file: &DataFile, in_file: u64, inlined: &[SnapshotId]) -> Option<Lifetime> {
    let Some(room) = file.record_count.checked_sub(in_file) else {
        return Some(Lifetime::ALWAYS);
    };
    let first_too_many = inlined.get(usize::try_from(room).ok()?)?;
    Some(Lifetime::since(*first_too_many))
}
