//! What commits meant against what they did.

use rocklake_doctor::catalog::entities::*;
use rocklake_doctor::catalog::system::*;

use super::damaged as prepare;

cases! {
    a_create_that_left_no_row_is_lost: |lake| lake.commit("created_schema:\"a,\"\"b\"", |_, _| {}) => ["P0 create_lost 17.."];
    a_lost_create_is_past_once_it_is_repeated:
        |lake| lake.commit("created_schema:\"again\"", |_, _| {}).create_schema("again") => ["P1 create_lost 17..18"];
    an_ignored_drop_of_a_table_is_reported: |lake| lake.commit("dropped_table:4", |_, _| {}) => ["P0 drop_ignored customers 17.."];
    an_ignored_drop_of_a_schema_is_mild: |lake| lake.drop_schema_like_rocklake("main") => ["P1 drop_ignored 17.."];
    a_column_dropped_from_the_wrong_table_is_reported_there:
        |lake| lake.drop_column_like_rocklake("orders", "amount") => ["P0 column_end_unexplained customers 17.."];
    an_alter_that_changed_nothing_is_a_warning: |lake| lake.alter("orders", |_, _| {}) => ["P2 alter_lost orders 17.."];
    an_insert_without_a_file_row_is_lost_and_its_file_is_no_orphan:
        |lake| lake.lose_insert("events", 5).change(&[6], |row: &mut TableStats| row.record_count -= 5) => ["P0 insert_lost events 17.."];
    a_lost_insert_below_the_floor_is_still_an_error:
        |lake| lake.commit("inserted_into_table:5", |_, _| {}).insert("events", 1).retain_from(18).excise_before(18) => ["P1 insert_lost orders 18.."];
    an_inlined_insert_without_a_row_is_lost: |lake| lake.commit("inlined_insert:4", |_, _| {}) => ["P0 insert_lost customers 17.."];
    a_flush_without_a_file_loses_its_rows_and_hides_no_earlier_loss:
        |lake| lake.commit("inserted_into_table:6", |_, _| {}).commit("inline_flush:6", |lake, snapshot| {
            lake.change(&[6], |row: &mut InlinedInsert| row.end_snapshot = Some(snapshot));
        }) => ["P0 insert_lost events 17..", "P0 insert_lost events 18.."];
    a_delete_without_a_trace_is_lost: |lake| lake.commit("deleted_from_table:4", |_, _| {}) => ["P0 delete_lost customers 17.."];
    an_inlined_delete_without_a_trace_is_lost: |lake| lake.commit("inlined_delete:4", |_, _| {}) => ["P0 delete_lost customers 17.."];
    an_update_that_inlines_a_files_row_loses_its_delete:
        |lake| lake.commit("inlined_insert:6,inlined_delete:6", |lake, begin_snapshot| {
            lake.put(&InlinedInsert { row_id: 3, begin_snapshot, ..lake.all(&[6]).remove(0) });
        }) => ["P0 delete_lost events 17.."];
    an_inlined_row_updated_in_place_loses_only_its_history:
        |lake| lake.commit("inlined_insert:6,inlined_delete:6", |lake, snapshot| {
            lake.change(&[6], |row: &mut InlinedInsert| row.begin_snapshot = snapshot);
        }) => ["P2 inlined_history_lost events 16..17"];
    a_merge_whose_inputs_stay_live_doubles_rows: |lake| lake.merge_like_rocklake("customers") => ["P0 merge_inputs_live customers 17.."];
    a_file_that_ends_in_another_tables_commit_is_unexplained:
        |lake| lake.change_file(5, 3, |file| file.end_snapshot = Some(14)) => ["P0 row_end_unexplained orders 14.."];
    a_table_that_ends_without_a_drop_is_unexplained:
        |lake| lake.change(&[15], |row: &mut SnapshotChanges| row.changes_made = Some("altered_view:7".into())) => ["P0 row_end_unexplained scratch 15.."];
}
