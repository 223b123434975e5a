//! Hands each edit of a fix to the function that writes its rows. Those of a lost commit go to `lost_commit` together.

use super::draft::{Draft, Planned};
use super::fixes::{Context, end, fill, inlined_layout, lost_delete, lost_insert, raise, revive};
use super::keyed::as_lake;
use super::remedies;
use crate::checks::{Edit, Fix};
use crate::rocklake::keys::key_of;

pub(super) fn apply(fix: &Fix, draft: &mut Draft, context: &Context) -> Planned {
    if fix.needs_snapshot() {
        context.snapshot.require_possible()?;
    }
    for edit in &fix.edits {
        apply_one(edit, draft, context)?;
    }
    Ok(())
}

fn apply_one(edit: &Edit, draft: &mut Draft, context: &Context) -> Planned {
    let snapshot = &context.snapshot;
    match edit {
        Edit::Remedy(remedy) => as_lake(draft, context, |lake| remedies::remedy(lake, remedy)),
        Edit::Put(row, value) => draft.put_value(key_of(row), value.clone()),
        Edit::Delete(row) => draft.delete(&key_of(row)),
        Edit::Move { from, to, value } => {
            draft.copy_value(&key_of(from), key_of(to), value.clone())?;
            draft.delete(&key_of(from))
        }
        Edit::RaiseCounter(row, to) => raise::counter(draft, &key_of(row), *to),
        Edit::RaiseNextRowId(totals) => raise::next_row_id(draft, totals),
        Edit::AddInlinedTable {
            table_id,
            schema_version,
        } => fill::inlined_table(draft, *table_id, *schema_version),
        Edit::FillSnapshot => snapshot.fill_latest(draft),
        Edit::FillFields(row) => fill::absent_fields(draft, &key_of(row)),
        Edit::RequireIdle { table_id, since } => end::require_idle(draft, *table_id, *since),
        Edit::End(row) => end::row(draft, &key_of(row), context),
        Edit::EndTable(table_id) => end::table(draft, *table_id, context),
        Edit::ReviveColumn(row) => revive::column(draft, &key_of(row), snapshot),
        Edit::ReviveTable { table_id, ended_at } => {
            revive::table(draft, *table_id, *ended_at, snapshot)
        }
        Edit::RegisterData { table_id, path } => {
            lost_insert::register(draft, *table_id, path, context)
        }
        Edit::RegisterDeletes { table_id, path } => {
            lost_delete::register(draft, *table_id, path, context)
        }
        Edit::EndColumnComments => end::column_comments(draft, context),
        Edit::RenewInlinedRows => inlined_layout::renew(draft, context),
        // These are carried out with their commit, or for each file.
        Edit::RemoveReplaced { .. } | Edit::RewriteDeletedFiles => Ok(()),
        // These are carried out once, for all findings.
        Edit::AppendSnapshot | Edit::RebuildStatistics | Edit::Unlock => Ok(()),
    }
}
