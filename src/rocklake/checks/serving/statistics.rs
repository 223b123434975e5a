//! The client skips a file that has no statistics for a filtered column.

use super::fault::Fault;
use crate::checks::engine::{Edit, TableRows};
use crate::text::counted;

pub fn files_without_statistics(table: &TableRows) -> Option<Fault> {
    let model = table.model;
    let skipped = table.summary.undescribed.as_ref()?;
    let mut message = format!(
        "Filters on {} skip {} with {}, for which the catalog has no statistics.",
        table.label(),
        counted(skipped.files, "file"),
        counted(skipped.rows, "row")
    );
    let inserts = table
        .changes()
        .iter()
        .filter(|change| change.verb.is_insert());
    let first_insert = inserts.map(|change| change.snapshot).next();
    let has_later_file = Some(skipped.last_begin) > first_insert;
    if first_insert.is_some() && has_later_file && !model.column_stats_of(table.id).is_empty() {
        message += " Its bounds and NULL flags may also date from its first insert, so that later NULLs read as values.";
    }
    Some(Fault {
        rows: Some(skipped.rows),
        edits: vec![Edit::RebuildStatistics],
        paths: skipped.first_paths.clone(),
        ..Fault::new(message, skipped.first_begin)
    })
}
