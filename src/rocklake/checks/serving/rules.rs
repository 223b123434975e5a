//! A table gets one finding, for its gravest fault, and the message names the others.

use serde_json::json;

use super::super::stage::{OwnRule, OwnStage, Stored};
use super::fault::Fault;
use super::{LakeWide, files, inlined, statistics};
use crate::checks::engine::*;
use crate::checks::rules::statistics::REBUILD;
use crate::lake::Lifetime;
use crate::rocklake::defects::{COLLAPSED_STATISTICS, MISREAD_INLINED_ROWS, UNSERVABLE_ROWS};

pub static RULES: &[OwnRule] = &[
    Rule(
        &COLUMN_COMMENT_UNSERVABLE,
        OwnStage::Table(|table, stored, report| {
            judge(&COLUMN_COMMENT_UNSERVABLE, table, stored, report)
        }),
    ),
    Rule(
        &DELETE_FILE_UNSERVABLE,
        OwnStage::Table(|table, stored, report| {
            judge(&DELETE_FILE_UNSERVABLE, table, stored, report)
        }),
    ),
    Rule(
        &INLINED_TABLE_UNSERVABLE,
        OwnStage::Table(|table, stored, report| {
            judge(&INLINED_TABLE_UNSERVABLE, table, stored, report)
        }),
    ),
    Rule(
        &INLINED_VALUES_MISREAD,
        OwnStage::Table(|table, stored, report| {
            judge(&INLINED_VALUES_MISREAD, table, stored, report)
        }),
    ),
    Rule(
        &NAME_MAPPING_UNSERVABLE,
        OwnStage::Table(|table, stored, report| {
            judge(&NAME_MAPPING_UNSERVABLE, table, stored, report)
        }),
    ),
    Rule(
        &INLINED_DELETES_IGNORED,
        OwnStage::Table(|table, stored, report| {
            judge(&INLINED_DELETES_IGNORED, table, stored, report)
        }),
    ),
    Rule(
        &FILTERS_SKIP_FILES,
        OwnStage::Table(|table, stored, report| judge(&FILTERS_SKIP_FILES, table, stored, report)),
    ),
];

type Finder = fn(&TableRows, &LakeWide) -> Option<Fault>;

static GRAVEST_FIRST: [(&Check, Finder, Defect); 7] = [
    (
        &COLUMN_COMMENT_UNSERVABLE,
        |table, lake| lake.column_comment(table),
        UNSERVABLE_ROWS,
    ),
    (
        &DELETE_FILE_UNSERVABLE,
        |table, lake| lake.delete_file(table),
        UNSERVABLE_ROWS,
    ),
    (
        &INLINED_TABLE_UNSERVABLE,
        |table, _| inlined::table_not_found(table),
        MISREAD_INLINED_ROWS,
    ),
    (
        &NAME_MAPPING_UNSERVABLE,
        |table, _| files::name_mapping(table),
        UNSERVABLE_ROWS,
    ),
    (
        &INLINED_DELETES_IGNORED,
        |table, _| files::inlined_deletes(table),
        UNSERVABLE_ROWS,
    ),
    (
        &INLINED_VALUES_MISREAD,
        |table, _| inlined::values_misread(table),
        MISREAD_INLINED_ROWS,
    ),
    (
        &FILTERS_SKIP_FILES,
        |table, _| statistics::files_without_statistics(table),
        COLLAPSED_STATISTICS,
    ),
];

const SERVING: Check = Check {
    impact: "Every query of the table fails through the server. The stored rows are not harmed.",
    advice: "Read the table with rocklake_doctor.read(), or the lake through a DuckLake copy, which rocklake_copy('ducklake:<file>') makes. If no one reads through the server, pass skip_checks := ['serving'].",
    ..Check::in_category(Category::Serving)
};

const REWRITE: Option<(Group, &str)> = Some((Group::Serving, "rewrite_data_file"));
const RENEW: Option<(Group, &str)> = Some((Group::Serving, "renew_inlined_rows"));

static COLUMN_COMMENT_UNSERVABLE: Check = Check {
    id: "column_comment_unservable",
    rule: "No column of the lake has a comment, which RockLake 0.47.11 cannot send.",
    example: "A lake with one column comment was imported, and every query ends in \"out of buffer\".",
    repair: Some((Group::Serving, "end_column_comments")),
    ..SERVING
};

static DELETE_FILE_UNSERVABLE: Check = Check {
    id: "delete_file_unservable",
    rule: "The lake has no live delete file, which RockLake 0.47.11 cannot send.",
    example: "A repair registered the file of a lost `DELETE`, and every query ends in \"out of buffer\".",
    repair: REWRITE,
    ..SERVING
};

static INLINED_TABLE_UNSERVABLE: Check = Check {
    id: "inlined_table_unservable",
    rule: "A table with inlining had its name when the lake's first table was created or `serving` last ran, or its columns date from the lake's latest schema change.",
    example: "Three tables were created with inlining on, and the second cannot be read.",
    repair: RENEW,
    ..SERVING
};

static INLINED_VALUES_MISREAD: Check = Check {
    id: "inlined_values_misread",
    rule: "The server returns each live inlined value in its own column, and in a type that it can send.",
    impact: "Queries of the table return NULL or the values of another column, or fail. The stored rows are not harmed.",
    example: "A row was inlined, and then the first column of its table was dropped.",
    advice: "The server cannot send an inlined value of this type, or one behind a nested column or in one that has changed. Read the rows with rocklake_doctor.read(), and insert them into a new table through a client with DATA_INLINING_ROW_LIMIT 0. If no one reads through the server, pass skip_checks := ['serving'].",
    repair: RENEW,
    reads: &[Input::InlinedRows],
    ..SERVING
};

static NAME_MAPPING_UNSERVABLE: Check = Check {
    id: "name_mapping_unservable",
    rule: "No live data file has a name mapping, which RockLake 0.47.11 cannot send.",
    example: "A lake with a file from `ducklake_add_data_files` was copied to RockLake.",
    reads: &[Input::DataFiles],
    ..SERVING
};

static INLINED_DELETES_IGNORED: Check = Check {
    id: "inlined_deletes_ignored",
    rule: "No live data file has inlined deletes, which RockLake 0.47.11 does not send.",
    impact: "Queries through the server return the deleted rows. The stored rows are not harmed.",
    example: "A lake was copied to RockLake after a `DELETE` of two rows.",
    repair: REWRITE,
    reads: &[Input::DataFiles, Input::InlinedDeletes],
    ..SERVING
};

static FILTERS_SKIP_FILES: Check = Check {
    id: "filters_skip_files",
    rule: "Each live data file has statistics for each of its table's columns.",
    impact: "RockLake's client skips the file for any filter on that column, so SELECT, UPDATE and DELETE miss its rows.",
    example: "After one `INSERT` through RockLake, `WHERE id < 50` returns no rows.",
    advice: "Deal with the table's missing or unreadable files, and then run the statistics repair. If no one reads through the server, pass skip_checks := ['serving'].",
    repair: REBUILD,
    reads: &[Input::DataFiles, Input::FileStatistics],
    ..SERVING
};

fn judge(check: &'static Check, table: &TableRows, stored: &Stored, report: &mut Report) -> usize {
    let model = table.model;
    if !model.is_live(table.id) || !report.is_on(check) {
        return 0;
    }
    let lake = stored.lake_wide.get_or_init(|| LakeWide::of(model));
    let is_on = |(own, ..): &&(&Check, Finder, Defect)| report.is_on(own);
    let candidates: Vec<_> = GRAVEST_FIRST.iter().filter(is_on).collect();
    let Some(rank) = candidates.iter().position(|(own, ..)| own.is(check)) else {
        return 0;
    };
    let (_, find, cause) = candidates[rank];
    let has_graver = candidates[..rank]
        .iter()
        .any(|(_, graver, _)| graver(table, lake).is_some());
    let Some(fault) = (!has_graver).then(|| find(table, lake)).flatten() else {
        return 1;
    };
    let mut message = fault.message;
    for milder in candidates[rank + 1..]
        .iter()
        .filter_map(|(_, find, _)| find(table, lake))
    {
        message += &format!(" {}", milder.message);
    }
    let created = model
        .table_lifetime(table.id)
        .begin()
        .unwrap_or(fault.since);
    let finding = check
        .found(message)
        .in_table(table.id)
        .during(Lifetime::since(fault.since.max(created)))
        .affecting_rows(fault.rows)
        .involving(fault.paths)
        .caused_by(*cause);
    report.add(finding.fixed_by(fault.edits, json!({"table_id": table.id})));
    1
}
