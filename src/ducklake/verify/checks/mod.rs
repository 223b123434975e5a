//! The checks for what only SQL tables can hold.

mod inlined_tables;
mod layout;
mod repeats;
mod shared_files;
mod unusable;

pub(super) use inlined_tables::InlinedTables;
pub(super) use layout::{Layout, METADATA_UNREADABLE};
pub(super) use repeats::Repeats;
pub(in crate::ducklake) use unusable::ROW_UNUSABLE;
pub(super) use unusable::UnusableRows;

use super::reader::Observed;
use crate::checks::engine::{Check, Model, Report, TableRange, TableRows};

pub static CHECKS: &[&Check] = &[
    &METADATA_UNREADABLE,
    &layout::METADATA_TABLE_MISSING,
    &layout::FORMAT_NEWER,
    &layout::SETTING_INVALID,
    &layout::SNAPSHOTS_ABSENT,
    &ROW_UNUSABLE,
    &repeats::ROW_REPEATED,
    &shared_files::ENDED_FILE_SHARED,
    &inlined_tables::INLINED_TABLE_DROPPED,
    &inlined_tables::INLINED_TABLE_MISMATCH,
];

pub(super) fn check_definitions(observed: &Observed, model: &Model, report: &mut Report) {
    report.run(&METADATA_UNREADABLE, |_| observed.rows_read as usize);
    observed.layout.check(report);
    report.run(&ROW_UNUSABLE, |report| {
        observed.unusable.report(report);
        observed.rows_read as usize
    });
    report.run(&repeats::ROW_REPEATED, |report| {
        repeats::in_definitions(model, &observed.change_ids, report)
    });
}

pub(super) fn check_columns(observed: &Observed, range: &TableRange, report: &mut Report) {
    report.run(&repeats::ROW_REPEATED, |report| {
        repeats::in_columns(range, report)
    });
    observed.inlined_tables.check(range, report);
}

pub(super) fn check_table(table: &TableRows, found: Repeats, report: &mut Report) {
    report.run(&repeats::ROW_REPEATED, |report| {
        repeats::in_table(table, found, report)
    });
    report.run(&shared_files::ENDED_FILE_SHARED, |report| {
        shared_files::in_table(table, report)
    });
}
