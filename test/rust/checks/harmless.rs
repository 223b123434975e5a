//! States that look wrong and are normal.

use rocklake_doctor::catalog::entities::*;
use rocklake_doctor::catalog::system::*;
use rocklake_doctor::catalog::{Stored, counter_value, enveloped};

use super::damaged as prepare;
use crate::builder::Lake;

cases! {
    a_healthy_lake_has_no_findings: |lake| lake => [];
    a_new_catalog_has_no_snapshot: |lake| { *lake = Lake::empty(); lake } => [];
    snapshots_need_no_changes_row: |lake| lake.remove_all::<SnapshotChanges>(&[]) => [];
    columns_and_files_need_no_statistics:
        |lake| lake.remove_all::<TableColumnStats>(&[]).remove_all::<FileColumnStats>(&[]) => [];
    counters_may_be_far_ahead: |lake| lake.set_number(&NEXT_FILE_ID, 1 << 40).set_number(&NEXT_CATALOG_ID, 1 << 40) => [];
    an_excision_leaves_rows_without_parents: |lake| lake.retain_from(16).excise_before(16) => [];
    an_expired_lease_and_an_old_checkpoint_hold_nothing:
        |lake| {
            lake.put(&Lease { consumer_id: "gone".into(), min_snapshot_id: 1, expires_at_unix_ms: 5 });
            lake.put(&Checkpoint { id: 1, snapshot_id: 2, ..Default::default() }).retain_from(9)
        } => [];
    the_epoch_may_be_a_time_and_the_nonce_absent: |lake| lake.set_number(&WRITER_EPOCH, 1_700_000_000_000).remove(WRITER_NONCE.prefix) => [];
    old_lease_keys_wait_for_their_migration:
        |lake| lake.remove(KEYS_MIGRATED.prefix).put_raw(LEGACY_LEASE.key(&[u64::MAX]), Lease::default().to_value()) => [];
    a_row_id_counter_may_name_no_table: |lake| lake.put_raw(NEXT_ROW_ID.key(&[u64::MAX]), counter_value(9)) => [];
    rows_of_removed_features_stay: |lake| lake.put_raw(vec![0x1D, 1, 2], vec![3]) => [];
    an_inlined_payload_need_not_be_json: |lake| lake.change(&[6], |row: &mut InlinedInsert| row.payload = vec![0xFF]) => [];
    a_commit_of_an_unknown_kind_proves_nothing:
        |lake| lake.change(&[15], |row: &mut SnapshotChanges| row.changes_made = Some("altered_view:7,vacuumed:8".into())) => [];
    extra_information_after_a_change_is_not_part_of_its_id:
        |lake| lake.change(&[15], |row: &mut SnapshotChanges| row.changes_made = Some("dropped_table:8:ticket 42".into())) => [];
    unknown_fields_are_ignored:
        |lake| lake.put_raw(SCHEMA.key(&[2]), [lake.schema("sales").to_value(), vec![0xF8, 0x01, 0x05]].concat()) => [];
    a_library_audit_entry_is_sound:
        |lake| lake.put_raw(AUDIT.key(&[3]), enveloped(br#"{"snapshot_id":3,"committed_at":"","committed_by":"etl","changes":[]}"#)) => [];
    a_file_of_a_commit_under_way_is_no_orphan:
        |lake| {
            lake.clock = chrono::Utc::now();
            lake.insert("orders", 5).clock = chrono::Utc::now() + chrono::TimeDelta::seconds(1);
            lake.store_file(&lake.table("orders"), "", vec![0; 20]);
            lake.put(&TableStats { table_id: 9, ..Default::default() })
        } => [];
}
