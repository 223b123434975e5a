//! Hands each edit and each remedy to the function that carries it out.

use super::batch::Batch;
use super::{
    columns, deletes, edits, erased, file_facts, inlined, parents, partitions, paths, place,
    repeats, row_ids, statistics, unusable, values,
};
use crate::checks::{Edit, Finding, Fix, Group, Remedy};
use crate::lake::{RowId, TableId};
use crate::repair::draft::{Planned, manual};
use crate::repair::rows::Lake;

/// A finding's fix, in a plain DuckLake.
pub fn mend(lake: &mut Lake, finding: &Finding, fix: &Fix, batch: &mut Batch) -> Planned {
    let registers_deletes = |edit: &Edit| matches!(edit, Edit::RegisterDeletes { .. });
    for edit in &fix.edits {
        match (edit, &finding.row) {
            (
                Edit::End(RowId::DataFile { table, file }),
                Some(RowId::DataFile { file: output, .. }),
            ) if fix.group == Group::Compactions => {
                edits::drop_merged_input(lake, *table, *file, *output, batch)?;
            }
            // The commit's delete files name the same rows.
            (Edit::RemoveReplaced { .. }, _) if fix.edits.iter().any(registers_deletes) => {}
            _ => apply(lake, edit, finding.table_id, batch)?,
        }
    }
    Ok(())
}

pub fn apply(
    lake: &mut Lake,
    edit: &Edit,
    table_id: Option<TableId>,
    batch: &mut Batch,
) -> Planned {
    if !Batch::takes(edit) {
        batch.finish(lake)?;
    }
    match edit {
        Edit::Remedy(Remedy::RestoreFileRow(table_id, file)) => {
            batch.restore_row(lake, *table_id, *file)
        }
        Edit::Remedy(own) => remedy(lake, own),
        Edit::Delete(row) => place::remove(lake, row),
        Edit::FillFields(row) => edits::fill_fields(lake, row),
        Edit::RaiseNextRowId(totals) => edits::raise_next_row_id(lake, totals),
        Edit::AddInlinedTable {
            table_id,
            schema_version,
        } => edits::list_inlined_table(lake, *table_id, *schema_version),
        Edit::RebuildStatistics => table_id.map_or(Ok(()), |id| statistics::rebuild(lake, id)),
        Edit::RequireIdle { table_id, since } => edits::require_idle(lake, *table_id, *since),
        // Every plan ends with one, whose ids are above all that are in use.
        Edit::AppendSnapshot => lake.backend.new_snapshot().map(drop),
        Edit::End(row) => edits::end(lake, row, batch),
        Edit::EndTable(table_id) => parents::end_table(lake, *table_id),
        // No two rows may name one file, so these take back the end itself.
        Edit::ReviveColumn(row) => parents::reopen(lake, row),
        Edit::ReviveTable { table_id, ended_at } => {
            parents::reopen_contents(lake, *table_id, *ended_at)
        }
        Edit::RegisterData { table_id, path } => batch.register(lake, *table_id, path),
        Edit::RegisterDeletes { table_id, path } => deletes::register(lake, *table_id, path, batch),
        Edit::RemoveReplaced { .. } => {
            manual("Its delete files are gone. Delete the old versions of the updated rows.")
        }
        _ => manual("Its repair is for RockLake catalogs."),
    }
}

pub fn remedy(lake: &mut Lake, remedy: &Remedy) -> Planned {
    match remedy {
        Remedy::CorrectValues(sql_table) => unusable::correct(lake, sql_table),
        Remedy::DescribeFile(table_id, row) => file_facts::describe(lake, *table_id, row),
        Remedy::SetDefaultTypes(table_id) => values::set_default_types(lake, *table_id),
        Remedy::DateSchemaVersions(table_id) => values::date_schema_versions(lake, *table_id),
        Remedy::AllowNulls(column) => values::allow_nulls(lake, column),
        Remedy::DropRepeats(row) => repeats::drop_repeats(lake, row),
        Remedy::OrderVersions(row) => repeats::order_versions(lake, row),
        Remedy::DropFlushedRows(table_id, file) => inlined::drop_flushed(lake, *table_id, *file),
        Remedy::RenumberRows(table_id, file) => row_ids::renumber(lake, *table_id, *file),
        Remedy::EndWithTable(table_id) => parents::end_with_table(lake, *table_id),
        Remedy::EndAt(row, snapshot) => place::end_at(lake, row, *snapshot),
        Remedy::Reopen(row) => parents::reopen(lake, row),
        Remedy::MergeDeletes(table_id, file) => deletes::merge(lake, *table_id, *file),
        Remedy::RedirectDeletes(table_id, file) => deletes::redirect(lake, *table_id, *file),
        Remedy::Repartition(table_id, files) => partitions::repartition(lake, *table_id, files),
        Remedy::MoveFile { file, from, to } => paths::move_file(lake, *file, *from, *to),
        Remedy::Relocate(table_id) => paths::relocate(lake, *table_id),
        Remedy::JoinFileRows(table_id, files) => paths::join_rows(lake, *table_id, *files),
        Remedy::CopyFile(table_id, file) => paths::copy_file(lake, *table_id, *file),
        Remedy::RecreateTable {
            table_id,
            name,
            snapshot,
        } => erased::recreate(lake, *table_id, name.as_ref(), *snapshot),
        Remedy::AddColumns(table_id) => columns::add_from_footers(lake, *table_id),
        Remedy::RestoreFileRow(table_id, file) => {
            Batch::default().restore_row(lake, *table_id, *file)
        }
    }
}
