//! Delete files: their form, the data file that they name and their positions.

use super::about::{about, described_anew};
use super::footers::FOOTER_ROW_COUNT_MISMATCH;
use crate::checks::engine::*;
use crate::files::{Bound, ValueKind};
use crate::lake::{FileKind, Lifetime, paths};
use crate::text::counted;

pub static RULES: &[Rule] = &[
    Rule(&ROW_DELETED_TWICE, Stage::Positions(rows_are_deleted_once)),
    Rule(
        &DELETE_FILE_WRONG,
        Stage::Footer(delete_files_name_their_data_file),
    ),
    Rule(
        &DELETE_POSITIONS_WRONG,
        Stage::Positions(positions_are_rows_in_order),
    ),
    Rule(
        &FOOTER_ROW_COUNT_MISMATCH,
        Stage::Positions(vectors_have_their_count),
    ),
];

pub static ROW_DELETED_TWICE: Check = Check {
    id: "row_deleted_twice",
    repair: Group::Deletes.by_remedy(),
    rule: "No row is both in a delete file and among the inlined deletes.",
    impact: "count(*) is too low, and deleted rows can return after the inlined deletes are flushed.",
    example: "Two concurrent deletes of the same rows both committed, and one of them was inlined.",
    advice: "Copy the table to a new one before the next flush.",
    reads: &[
        Input::DataFiles,
        Input::InlinedDeletes,
        Input::Listing,
        Input::Footers,
    ],
    ..Check::in_category(Category::Files)
};

fn rows_are_deleted_once(stage: &DeletedPositions, report: &mut Report) -> usize {
    let DeletedPositions {
        model,
        file,
        expected,
        positions,
    } = *stage;
    let inlined = &expected.inlined_deletes;
    let first_at = |position: u64| inlined.partition_point(|row| row.position < position);
    let in_runs = positions
        .runs()
        .iter()
        .flat_map(|run| &inlined[first_at(run.start)..first_at(run.end)]);
    let twice: Vec<_> = in_runs.take(inlined.len()).collect();
    if let Some(begin) = twice.iter().map(|row| row.begin).min()
        && let Some(span) = Lifetime::since(begin).intersect(file.lifetime)
    {
        let finding = about(
            &ROW_DELETED_TWICE,
            file,
            model,
            "deletes rows that inlined deletes also do",
        );
        let data_file = expected.data_file.iter().map(|data| &data.path);
        report.add(
            finding
                .during(span)
                .affecting_rows(twice.len() as u64)
                .involving(data_file)
                .remedied_by(
                    file.table_id
                        .map(|id| Remedy::MergeDeletes(id, file.data_file_id)),
                ),
        );
    }
    1
}

static DELETE_FILE_WRONG: Check = Check {
    id: "delete_file_wrong",
    repair: Group::Deletes.by_remedy(),
    rule: "A delete file holds paths and positions, and the paths are those of its data file.",
    impact: "Rows of the wrong file are left out and the deleted ones return, or queries of the table fail.",
    example: "The row of a delete file names data file 4, and the file itself names data file 3.",
    advice: "Read it with read_parquet(), and give its row the id of the data file that it names. If it is no delete file, restore it from a backup.",
    reads: &[Input::DataFiles, Input::Listing, Input::Footers],
    ..Check::in_category(Category::Files)
};

fn delete_files_name_their_data_file(stage: &FileFooter, report: &mut Report) -> usize {
    let FileFooter {
        model,
        file,
        expected,
        ..
    } = *stage;
    let (FileKind::Delete { delete_file_id }, Some(footer), Some(data_file)) =
        (file.kind, stage.sound_footer(), &expected.data_file)
    else {
        return 0;
    };
    let named = footer.facts(0, Some(ValueKind::Text)).reached;
    let own = paths::file_name(&data_file.path);
    // A file with another kind of name may have been renamed.
    let is_as_written = |name: &str| name.starts_with("ducklake-") && paths::is_lake_file(name);
    let is_another = |bound: &Bound| match bound {
        Bound::Text(path) => {
            is_as_written(own) && is_as_written(paths::file_name(path)) && !path.ends_with(own)
        }
        _ => false,
    };
    let problem = if !footer.has_form_of_deletes() {
        "does not have the columns of a delete file"
    } else if named.min.iter().chain(&named.max).any(is_another) {
        "was written for another data file than its row names"
    } else {
        return 1;
    };
    if let Some(span) = file.lifetime.intersect(data_file.lifetime) {
        let table_id = file.table_id.filter(|_| footer.has_form_of_deletes());
        let remedy = table_id.map(|id| Remedy::RedirectDeletes(id, delete_file_id));
        let finding = about(&DELETE_FILE_WRONG, file, model, problem).remedied_by(remedy);
        report.add(
            finding
                .during(span)
                .affecting_rows(file.rows)
                .involving([&data_file.path]),
        );
    }
    1
}

static DELETE_POSITIONS_WRONG: Check = Check {
    id: "delete_positions_wrong",
    rule: "Each position in a delete file is a row of its data file, and is above the one before it.",
    impact: "Queries of the table fail, or count(*) is wrong and deleted rows return.",
    example: "A data file has 100 rows, and its delete file has position 250.",
    advice: "Restore the delete file from a backup or from the bucket's versions. Otherwise copy the right rows to a new table.",
    reads: &[
        Input::DataFiles,
        Input::Listing,
        Input::Footers,
        Input::Pages,
    ],
    ..Check::in_category(Category::Files)
};

fn positions_are_rows_in_order(stage: &DeletedPositions, report: &mut Report) -> usize {
    let DeletedPositions {
        model,
        file,
        expected,
        positions,
    } = *stage;
    let Some(data_file) = &expected.data_file else {
        return 0;
    };
    let runs = positions.runs();
    let past_the_end: u64 = runs
        .iter()
        .map(|run| run.end.saturating_sub(run.start.max(data_file.rows)))
        .sum();
    let out_of_order = runs
        .windows(2)
        .filter(|pair| pair[1].start < pair[0].end)
        .count() as u64;
    let problem = if past_the_end > 0 {
        format!(
            "has {} past the end of its data file",
            counted(past_the_end, "position")
        )
    } else if out_of_order > 0 {
        format!(
            "has {} repeated or out of order",
            counted(out_of_order, "position")
        )
    } else {
        return 1;
    };
    if let Some(span) = file.lifetime.intersect(data_file.lifetime) {
        let finding = about(&DELETE_POSITIONS_WRONG, file, model, &problem).during(span);
        report.add(
            finding
                .affecting_rows(past_the_end.max(out_of_order))
                .involving([&data_file.path]),
        );
    }
    1
}

fn vectors_have_their_count(stage: &DeletedPositions, report: &mut Report) -> usize {
    let DeletedPositions {
        model,
        file,
        positions,
        ..
    } = *stage;
    if file.is_vector && positions.count() != file.rows {
        let problem = format!(
            "has {} rows, but the catalog says {}",
            positions.count(),
            file.rows
        );
        report.add(
            about(&FOOTER_ROW_COUNT_MISMATCH, file, model, &problem)
                .remedied_by(described_anew(file)),
        );
    }
    0
}
