//! File ids, paths and delete files.

use rustc_hash::FxHashSet;

use crate::checks::engine::*;
use crate::checks::rules::overlap::{Overlap, overlaps};
use crate::lake::{FileId, Lifetime, Row, TableId, Verb};

pub static RULES: &[Rule] = &[
    Rule(&FILE_ID_DUPLICATE, Stage::Totals(file_ids_are_unique)),
    Rule(
        &FILE_PATH_DUPLICATE,
        Stage::Table(paths_are_unique_in_table),
    ),
    Rule(&FILE_PATH_DUPLICATE, Stage::Totals(tables_share_no_path)),
    Rule(
        &DELETE_FILES_OVERLAP,
        Stage::Files(files_have_one_delete_file),
    ),
];

const OF_FILES: Check = Check {
    reads: &[Input::DataFiles],
    ..Check::in_category(Category::Duplicates)
};

pub static FILE_ID_DUPLICATE: Check = Check {
    id: "file_id_duplicate",
    repair: Group::Repeats.by_remedy(),
    rule: "No two data or delete files have the same id, in any table.",
    impact: "Deletes and statistics apply to the wrong file.",
    example: "`orders` and `events` both have a data file 3.",
    advice: "See to it that no more ids repeat. Then copy the affected tables to new ones, and check their rows.",
    ..OF_FILES
};

fn file_ids_are_unique(totals: &Totals, report: &mut Report) -> usize {
    let model = totals.model;
    let is_retained = |lifetime| model.history.retains(lifetime);
    for &[first, second] in &totals.with_same_id {
        let message = format!(
            "{} and {} both have a data file {}.",
            model.names.label(first.table_id),
            model.names.label(second.table_id),
            first.id
        );
        let mut finding = FILE_ID_DUPLICATE.found(message).at(&second);
        if first.table_id == second.table_id && first.path_hash == second.path_hash {
            finding = finding.remedied_by(Remedy::DropRepeats(second.row_id()));
        }
        if !is_retained(first.lifetime) && !is_retained(second.lifetime) {
            finding = finding.lowered_to(Priority::P2);
        }
        report.add(finding);
    }
    let delete_files = &model.rows.delete_files;
    let mut seen = FxHashSet::default();
    for file in delete_files {
        let other = if !seen.insert(file.id) {
            "another delete file"
        } else if totals.data_file(file.id).is_some() {
            "a data file"
        } else {
            continue;
        };
        let table_id = totals
            .data_file(file.data_file_id)
            .map(|target| target.table_id);
        let message = format!("Delete file {} has the same id as {other}.", file.id);
        let mut finding = FILE_ID_DUPLICATE.found(message).at(file).in_table(table_id);
        if !is_retained(file.lifetime) {
            finding = finding.lowered_to(Priority::P2);
        }
        report.add(finding);
    }
    totals.data_files.count() + delete_files.len()
}

static FILE_PATH_DUPLICATE: Check = Check {
    id: "file_path_duplicate",
    rule: "No two visible data files have the same path. It is P1 if they are in different tables.",
    impact: "In one table, the file's rows appear twice. Across tables, cleaning up after one deletes the other's data.",
    example: "The same Parquet file was added to a table twice.",
    advice: "Copy the table's distinct rows to a new table, so that it has files of its own.",
    ..OF_FILES
};

fn paths_are_unique_in_table(table: &TableRows, report: &mut Report) -> usize {
    for Overlap {
        earlier,
        later,
        shared,
    } in overlaps(table.files_with_repeated_paths(), |file| {
        (table.path_of(file), file.lifetime)
    }) {
        let message = same_path_message(
            [(earlier.id, table.id), (later.id, table.id)],
            shared,
            table.model,
        );
        let finding = FILE_PATH_DUPLICATE.found(message).at(later).during(shared);
        report.add(
            finding
                .affecting_rows(later.record_count)
                .involving([table.path_of(later)]),
        );
    }
    0
}

fn tables_share_no_path(totals: &Totals, report: &mut Report) -> usize {
    let repeated = &totals.repeated_paths;
    if repeated.is_empty() {
        return totals.data_files.count();
    }
    let suspects: Vec<_> = totals
        .data_files
        .read()
        .filter(|file| repeated.binary_search(&file.path_hash).is_ok())
        .collect();
    for overlap in overlaps(&suspects, |file| (file.path_hash, file.lifetime)) {
        let is_shared_by_restore = report.dialect().keeps_shared_files()
            && totals.model.changes().is_of_repair(overlap.shared.begin);
        if overlap.earlier.table_id != overlap.later.table_id && !is_shared_by_restore {
            report.add(same_path(&overlap, totals.model).lowered_to(Priority::P1));
        }
    }
    totals.data_files.count()
}

fn same_path(overlap: &Overlap<&FileRef>, model: &Model) -> Finding {
    let Overlap {
        earlier,
        later,
        shared,
    } = *overlap;
    let files = [earlier, later].map(|file| (file.id, file.table_id));
    FILE_PATH_DUPLICATE
        .found(same_path_message(files, shared, model))
        .at(later)
        .during(shared)
}

fn same_path_message(files: [(FileId, TableId); 2], shared: Lifetime, model: &Model) -> String {
    let [earlier, later] =
        files.map(|(file, table)| format!("file {file} of {}", model.names.label(table)));
    format!("Data {earlier} and data {later} have the same path {shared}.")
}

pub static DELETE_FILES_OVERLAP: Check = Check {
    id: "delete_files_overlap",
    repair: Group::Deletes.by_remedy(),
    rule: "A data file has at most one visible delete file.",
    impact: "The data file is read once for each, so its rows are doubled and deleted ones return.",
    example: "A second `DELETE` wrote its delete file and did not end the first.",
    advice: "Copy the table's correct rows to a new table. The newer delete file should hold the positions of both.",
    ..OF_FILES
};

fn files_have_one_delete_file(table: &FileSlice, report: &mut Report) -> usize {
    for Overlap {
        earlier,
        later,
        shared,
    } in overlaps(table.delete_files.iter().copied(), |file| {
        (file.data_file_id, file.lifetime)
    }) {
        // A delete file has no effect once its data file has ended.
        let Some(file) = table.file(later.data_file_id) else {
            continue;
        };
        let Some(shared) = shared.intersect(file.lifetime) else {
            continue;
        };
        let message = format!(
            "Data file {} of {} has delete files {} and {} {shared}.",
            later.data_file_id,
            table.label(),
            earlier.id,
            later.id
        );
        let finding = DELETE_FILES_OVERLAP
            .found(message)
            .at(later)
            .in_table(table.id)
            .involving(
                [&file.path, &earlier.path, &later.path].map(|path| path.resolve(&table.directory)),
            )
            .affecting_rows(
                file.record_count
                    .saturating_sub(earlier.delete_count.min(later.delete_count)),
            );
        let evidence = if table.did(file.lifetime.end, Verb::Rewrite) {
            Evidence::FlushedAfterRewrite
        } else {
            Evidence::NotEnded
        };
        let remedy = Remedy::MergeDeletes(table.id, file.id);
        report.add(finding.during(shared).shows(evidence).remedied_by(remedy));
    }
    table.delete_files.len()
}
