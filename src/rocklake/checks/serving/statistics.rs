//! The client skips a file that has no statistics for a filtered column.

use super::fault::Fault;
use crate::checks::engine::{Edit, TableRows};
use crate::text::counted;

/// Most lakes have this fault in every file, so only the first are named.
const MOST_PATHS: usize = 3;

pub fn files_without_statistics(table: &TableRows) -> Option<Fault> {
    let model = table.model;
    let columns = model
        .columns_of(table.id)
        .iter()
        .filter(|column| column.is_filtered_by_statistics());
    let mut ids: Vec<_> = columns.map(|column| column.id).collect();
    ids.dedup();
    let files = table.files.iter().zip(&table.described_columns);
    let skipped: Vec<_> = files
        .filter(|(file, described)| {
            (**described as usize) < ids.len()
                && file.record_count > 0
                && file.lifetime.contains(model.latest())
        })
        .map(|(file, _)| file)
        .collect();
    let since = skipped.iter().map(|file| file.lifetime.begin).min()?;
    let rows = skipped
        .iter()
        .map(|file| file.record_count)
        .fold(0, u64::saturating_add);
    let mut message = format!(
        "Filters on {} skip {} with {}, for which the catalog has no statistics.",
        table.label(),
        counted(skipped.len(), "file"),
        counted(rows, "row")
    );
    let inserts = table
        .changes()
        .iter()
        .filter(|change| change.verb.is_insert());
    let first_insert = inserts.map(|change| change.snapshot).next();
    let has_later_file = skipped
        .iter()
        .any(|file| Some(file.lifetime.begin) > first_insert);
    if first_insert.is_some() && has_later_file && !model.column_stats_of(table.id).is_empty() {
        message += " Its bounds and NULL flags may also date from its first insert, so that later NULLs read as values.";
    }
    Some(Fault {
        rows: Some(rows),
        edits: vec![Edit::RebuildStatistics],
        paths: skipped
            .iter()
            .take(MOST_PATHS)
            .map(|file| table.path_of(file))
            .collect(),
        ..Fault::new(message, since)
    })
}
