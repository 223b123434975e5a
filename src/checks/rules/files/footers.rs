//! Each Parquet footer against its row and the stored bounds.

use super::about::{about, described_anew, note_unreadable};
use crate::checks::engine::*;
use crate::checks::rules::statistics::{FileRows, REBUILD, rebuilt_by_repair};
use crate::files::Fit;
use crate::lake::{FileKind, RowId};

pub static RULES: &[Rule] = &[
    Rule(&FOOTER_UNREADABLE, Stage::Footer(footers_can_be_read)),
    Rule(
        &FOOTER_ROW_COUNT_MISMATCH,
        Stage::Footer(files_have_their_row_count),
    ),
    Rule(
        &FOOTER_OUTSIDE_BOUNDS,
        Stage::Footer(values_lie_within_stored_bounds),
    ),
];

const OF_FOOTERS: Check = Check {
    reads: &[Input::DataFiles, Input::Listing, Input::Footers],
    ..Check::in_category(Category::Files)
};

pub static FOOTER_UNREADABLE: Check = Check {
    id: "footer_unreadable",
    rule: "Each retained file ends in a Parquet footer of the recorded length, and has its key stored if it is encrypted.",
    impact: "Queries of the table fail.",
    example: "The last bytes of a file were overwritten with zeros.",
    advice: "Restore the file from a backup or from the bucket's versions.",
    repair: REBUILD,
    ..OF_FOOTERS
};

fn footers_can_be_read(stage: &FileFooter, report: &mut Report) -> usize {
    let FileFooter {
        model,
        file,
        footer,
        ..
    } = stage;
    if file.key.is_some() || file.mapping_id.is_some() {
        note_unreadable(file, report);
    }
    match footer {
        FooterState::Unreadable(problem) => {
            note_unreadable(file, report);
            report.add(about(&FOOTER_UNREADABLE, file, model, problem));
        }
        FooterState::Encrypted if stage.lacks_key() => {
            note_unreadable(file, report);
            let finding = about(
                &FOOTER_UNREADABLE,
                file,
                model,
                "is encrypted, and its key is not stored",
            );
            report.add(finding.shows(Evidence::FileFieldsLost));
        }
        FooterState::Read(footer) if stage.sound_footer().is_none() => {
            let stated = file.footer_size.unwrap_or(0);
            let problem = format!(
                "has a footer of {} bytes, but the catalog says {stated}",
                footer.length
            );
            let finding = about(&FOOTER_UNREADABLE, file, model, &problem);
            let is_that_file = footer.rows() == file.rows;
            if is_that_file {
                let advice = "The file is sound. Set its row's footer_size to the real size, which the message gives.";
                report.add(rebuilt_by_repair(finding.advising(advice)));
            } else {
                note_unreadable(file, report);
                report.add(finding);
            }
        }
        FooterState::Read(_)
        | FooterState::Encrypted
        | FooterState::TooLarge
        | FooterState::NotParquet => {}
    }
    1
}

pub static FOOTER_ROW_COUNT_MISMATCH: Check = Check {
    id: "footer_row_count_mismatch",
    repair: Group::Values.by_remedy(),
    rule: "Each retained file has as many rows as the catalog records.",
    impact: "count(*) and row ids are wrong. The file may have been replaced by another.",
    example: "A delete file has 100 positions, and its `delete_count` is 99.",
    advice: "Check that it is the right file. If so, copy the table to a new one.",
    ..OF_FOOTERS
};

fn files_have_their_row_count(stage: &FileFooter, report: &mut Report) -> usize {
    if let Some(footer) = stage.sound_footer()
        && footer.rows() != stage.file.rows
    {
        let problem = format!(
            "has {} rows, but the catalog says {}",
            footer.rows(),
            stage.file.rows
        );
        report.add(
            about(
                &FOOTER_ROW_COUNT_MISMATCH,
                stage.file,
                stage.model,
                &problem,
            )
            .affecting_rows(footer.rows().abs_diff(stage.file.rows))
            .remedied_by(described_anew(stage.file)),
        );
    }
    1
}

pub static FOOTER_OUTSIDE_BOUNDS: Check = Check {
    id: "footer_outside_bounds",
    rule: "The values in each retained file lie within the bounds stored for that file and for its table.",
    impact: "DuckDB takes a filter outside the stored bounds to be always false or always true, and returns wrong rows.",
    example: "The table's maximum of `id` is 999, and a file holds 1699.",
    advice: "Set the wrong min_value and max_value to NULL, which makes DuckDB read the rows instead of trusting the bounds.",
    repair: REBUILD,
    reads: &[
        Input::DataFiles,
        Input::FileStatistics,
        Input::Listing,
        Input::Footers,
    ],
    ..OF_FOOTERS
};

fn values_lie_within_stored_bounds(stage: &FileFooter, report: &mut Report) -> usize {
    let FileFooter { model, file, .. } = *stage;
    if file.kind != FileKind::Data {
        return 1;
    }
    for FooterColumn {
        column,
        span,
        in_table,
        in_file,
    } in stage.compared_columns()
    {
        if in_table == Fit::Outside
            && let Some(span) = FileRows::of_footer(stage).span_to_cover(span)
        {
            let finding = FOOTER_OUTSIDE_BOUNDS
                .found("")
                .at(&column)
                .in_file(file.data_file_id)
                .with_path(&file.path);
            let label = model.column_label(column.newest);
            let first = file.label();
            report.gather(rebuilt_by_repair(finding.during(span).shows(Evidence::BoundsNotWidened)), move |files| {
                format!("Filters on {label} can miss rows: its stored minimum and maximum leave out values in {files}, starting with {first}.")
            });
        }
        if in_file == Fit::Outside {
            let problem = format!(
                "holds values outside its stored bounds of {}",
                model.column_label(column.newest)
            );
            let row = RowId::FileStats {
                table: column.newest.table_id,
                column: column.newest.id,
                file: file.data_file_id,
            };
            let finding = about(&FOOTER_OUTSIDE_BOUNDS, file, model, &problem)
                .at_row(row)
                .during(span);
            report.add(rebuilt_by_repair(finding));
        }
    }
    1
}
