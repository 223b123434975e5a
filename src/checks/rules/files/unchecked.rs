//! What a run was asked to check and could not. It is said, so that a clean result does not stand for it.

use crate::checks::engine::*;
use crate::files::Fit;
use crate::files::data::DataFault;
use crate::lake::sorted::with_key;
use crate::lake::{ColumnStats, FileKind};
use crate::text::counted;

pub static RULES: &[Rule] = &[
    Rule(&FILES_UNCHECKED, Stage::Listing(every_file_was_looked_for)),
    Rule(&FILES_UNCHECKED, Stage::Footer(every_footer_was_compared)),
    Rule(&FILES_UNCHECKED, Stage::Pages(every_page_was_read)),
];

pub static FILES_UNCHECKED: Check = Check {
    id: "files_unchecked",
    priority: Priority::P2,
    rule: "Every file could be checked as deeply as was asked.",
    impact: "A missing or damaged file among these would go unnoticed.",
    example: "The catalog does not store its data path, and no `data_root` was given.",
    advice: "Pass data_root := '<the lake's DATA_PATH>', or files := 'none' to check the catalog alone.",
    reads: &[Input::DataFiles],
    ..Check::in_category(Category::Files)
};

const PASSED_OVER: &str =
    "A name that was passed over can stay. To have it checked, rename it or let it be read.";
const NOT_LISTED: &str =
    "Make sure that the data root exists, and that these credentials may list it.";
const ELSEWHERE: &str = "Only the data root's own store is contacted. To see that these files are there, read their tables through the client.";
const NOT_READ: &str = "To see that these files are whole, read their tables through the client.";
const NOT_COMPARED: &str = "Use files := 'data', which compares the values themselves.";

// The instances that tell this check's findings apart.
const OUT_OF_REACH: u64 = 1;
const CONTENTS_UNREAD: u64 = 2;
const BOUNDS_UNCOMPARED: u64 = 3;

fn every_file_was_looked_for(files: &ListedFiles, report: &mut Report) -> usize {
    let unlisted = |reason: &str| {
        FILES_UNCHECKED.found(format!(
            "The lake's {} went unchecked: {reason}.",
            counted(files.retained, "file")
        ))
    };
    match &files.state {
        ListingState::Listed(listing) => {
            for entry in listing.passed_over() {
                let finding = FILES_UNCHECKED.found(format!(
                    "{} was passed over: {}.",
                    entry.url,
                    entry.reason()
                ));
                let finding = finding.advising(PASSED_OVER);
                report.add(
                    finding
                        .with_path(&entry.url)
                        .instance(listing.identity(&entry.plain_key)),
                );
            }
        }
        _ if files.retained == 0 => {}
        ListingState::NotAskedFor => {}
        ListingState::NoDataRoot { reason } => report.add(unlisted(reason)),
        ListingState::Unreachable { root, reason } => report.add(
            unlisted(reason)
                .with_path(&root.to_string())
                .advising(NOT_LISTED),
        ),
    }
    if files.out_of_reach > 0 {
        let message = format!(
            "{} outside the data root's store, or under a name that was passed over, went unchecked.",
            counted(files.out_of_reach, "file")
        );
        report.add(
            FILES_UNCHECKED
                .found(message)
                .instance(OUT_OF_REACH)
                .advising(ELSEWHERE),
        );
    }
    files.retained
}

fn every_footer_was_compared(stage: &FileFooter, report: &mut Report) -> usize {
    match &stage.footer {
        FooterState::Unreadable(_) | FooterState::NotParquet => {}
        FooterState::Encrypted if stage.lacks_key() => {}
        FooterState::Encrypted | FooterState::TooLarge => note_contents_unread(report),
        FooterState::Read(_) => {
            if let Some(what) = uncompared_bounds(stage) {
                let first = stage.file.label();
                report.gather(FILES_UNCHECKED.found("").instance(BOUNDS_UNCOMPARED).advising(NOT_COMPARED), move |files| {
                    format!(
                        "Stored bounds went unchecked in {files}, starting with those of {what} in {first}: \
                         the footer has no statistics that can be compared with them."
                    )
                });
            }
        }
    }
    0
}

/// The table or the first column whose stored bounds the footer says nothing of.
fn uncompared_bounds(stage: &FileFooter) -> Option<String> {
    let FileFooter { model, file, .. } = *stage;
    let table_id = file.table_id?;
    let footer = stage.sound_footer()?;
    let is_known = |id| !with_key(&model.rows.name_mappings, id, |row| row.mapping_id).is_empty();
    // A mapping that does not exist is a finding of its own.
    if file.kind != FileKind::Data || !file.mapping_id.is_none_or(is_known) {
        return None;
    }
    if stage.column_ids(footer).iter().all(Option::is_none) {
        let has_order =
            |row: &ColumnStats| ColumnBounds::of(model, table_id, row.column_id).is_some();
        let has_bounds = !stage.expected.statistics.is_empty()
            || model.column_stats_of(table_id).iter().any(has_order);
        return has_bounds.then(|| model.names.label(table_id));
    }
    let unknown = stage
        .compared_columns()
        .find(|found| found.in_table.max(found.in_file) == Fit::Unknown)?;
    Some(model.column_label(unknown.column.newest))
}

fn every_page_was_read(stage: &FilePages, report: &mut Report) -> usize {
    if stage.fault == Some(DataFault::Unsupported) {
        note_contents_unread(report);
    }
    0
}

fn note_contents_unread(report: &mut Report) {
    report.gather(
        FILES_UNCHECKED
            .found("")
            .instance(CONTENTS_UNREAD)
            .advising(NOT_READ),
        |files| {
            format!(
                "The contents of {files} went unchecked: too large, or encrypted in a way that is not read."
            )
        },
    );
}
