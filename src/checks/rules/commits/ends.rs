//! Tables and files that ended although no commit asked for it.

use super::loss::lasting;
use crate::checks::engine::*;
use crate::lake::{Lifetime, ObjectKind, Row, SnapshotId, Verb};

pub static RULES: &[Rule] = &[
    Rule(&ROW_END_UNEXPLAINED, Stage::Table(tables_end_by_request)),
    Rule(&ROW_END_UNEXPLAINED, Stage::Files(files_end_by_request)),
];

pub static ROW_END_UNEXPLAINED: Check = Check {
    id: "row_end_unexplained",
    repair: Group::Parents.by_remedy(),
    rule: "A table ends only where it is dropped or renamed, and a data file only in a snapshot that changes its table.",
    impact: "A table or some of its rows vanished, although no client asked for that.",
    example: "A file of `orders` ends at snapshot 14, which only inserted into another table.",
    reads: &[Input::DataFiles],
    ..Check::in_category(Category::Commits)
};

fn tables_end_by_request(table: &TableRows, report: &mut Report) -> usize {
    let model = table.model;
    if let Some(newest) = model.names.table(table.id)
        && let Some(end) = end_without_drop(table, newest.lifetime)
    {
        let message = format!(
            "Table {} vanished in snapshot {end}, although that commit did not drop it.",
            table.label()
        );
        report.add(lasting(
            ROW_END_UNEXPLAINED
                .found(message)
                .at(newest)
                .remedied_by(Remedy::Reopen(newest.row_id())),
            Lifetime::since(end),
            model,
        ));
    }
    1
}

fn files_end_by_request(table: &FileSlice, report: &mut Report) -> usize {
    let model = table.model;
    for file in &table.files {
        let Some(end) = end_without_drop(table, file.lifetime) else {
            continue;
        };
        if table.verbs_at(end).any(|verb| !verb.is_insert()) {
            continue;
        }
        let message = format!(
            "Data file {} ({} rows) vanished from {} in snapshot {end}, although that commit deleted nothing from the table.",
            file.id,
            file.record_count,
            table.label()
        );
        let finding = ROW_END_UNEXPLAINED
            .found(message)
            .at(file)
            .with_path(&table.path_of(file))
            .affecting_rows(file.record_count);
        // A later DELETE or UPDATE did not see its rows, and may have been meant for them too.
        let is_untouched =
            model.is_live(table.id) && table.last_change(Verb::is_delete) < Some(end);
        let finding = finding.remedied_by(is_untouched.then(|| Remedy::Reopen(file.row_id())));
        report.add(lasting(finding, model.rest_of_table(table.id, end), model));
    }
    table.files.len()
}

/// The row's end, if that commit provably neither dropped nor renamed the table.
fn end_without_drop(table: &TableHead, lifetime: Lifetime) -> Option<SnapshotId> {
    let model = table.model;
    let end = lifetime.ended_at()?;
    if lifetime.is_empty() || !model.changes().is_exhaustive(end) {
        return None;
    }
    let drops = model.changes().drops_of(ObjectKind::Table, table.id.into());
    let was_asked = drops.iter().any(|drop| drop.snapshot == end)
        || model.names.renamed_at(table.id, end).is_some();
    if was_asked { None } else { Some(end) }
}
