//! SlateDB's own objects: manifests, WAL files and SSTs.

use serde_json::json;

use super::stage::{OwnRule, OwnStage, StorageState};
use crate::checks::engine::*;
use crate::rocklake::defects::KEYLESS_COMMAND;
use crate::store::{Damage, DamageKind, Database, Sealing, WalFile, wal_path};
use crate::text::counted;

pub static RULES: &[OwnRule] = &[
    Rule(
        &MANIFEST_UNREADABLE,
        OwnStage::Storage(manifest_is_readable),
    ),
    Rule(&WAL_FILE_MISSING, OwnStage::Storage(wal_has_no_gap)),
    Rule(&WAL_FILE_CORRUPT, OwnStage::Storage(wal_files_are_whole)),
    Rule(&SST_MISSING, OwnStage::Storage(ssts_exist)),
    Rule(&SST_CORRUPT, OwnStage::Storage(ssts_are_whole)),
    Rule(&ENCRYPTION_MIXED, OwnStage::Storage(files_share_one_key)),
];

const STORAGE: Check = Check {
    advice: "Do not start or restart the server: it would write past the damage. Restore the object from a backup or from the bucket's versions. \
        Failing that, save what is left with CALL rocklake_copy('<an empty place>', salvage := true, repairs := ['all'], confirm := true).",
    stands_alone: true,
    ..Check::in_category(Category::Storage)
};

static MANIFEST_UNREADABLE: Check = Check {
    id: "manifest_unreadable",
    rule: "The newest manifest exists, decodes and follows from the one before it.",
    impact: "RockLake cannot open the catalog, or opens it without some of its rows.",
    example: "The newest file in `manifest/` was cut short.",
    ..STORAGE
};

fn manifest_is_readable(storage: &StorageState, report: &mut Report) -> usize {
    report_damage(
        storage,
        DamageKind::ManifestUnreadable,
        &MANIFEST_UNREADABLE,
        report,
    );
    1
}

static WAL_FILE_MISSING: Check = Check {
    id: "wal_file_missing",
    rule: "The WAL has every file from the manifest's replay point to its last.",
    impact: "Every commit from the gap on is lost. The other checks see the catalog as it was before the gap.",
    example: "`wal/` has files 1 to 9 and 11 to 40.",
    ..STORAGE
};

fn wal_has_no_gap(storage: &StorageState, report: &mut Report) -> usize {
    report_damage(storage, DamageKind::WalMissing, &WAL_FILE_MISSING, report);
    wal_files(storage)
}

static WAL_FILE_CORRUPT: Check = Check {
    id: "wal_file_corrupt",
    rule: "Each WAL file that must be replayed is whole and passes its checksums.",
    impact: "RockLake cannot open the catalog, or opens it without this commit. The other checks see the catalog as it was before it.",
    example: "One bit of a WAL file has flipped.",
    ..STORAGE
};

fn wal_files_are_whole(storage: &StorageState, report: &mut Report) -> usize {
    report_damage(storage, DamageKind::WalCorrupt, &WAL_FILE_CORRUPT, report);
    wal_files(storage)
}

static SST_MISSING: Check = Check {
    id: "sst_missing",
    rule: "Each SST that the manifest names exists.",
    impact: "Queries that need its keys fail or hang. Checks that need them are skipped.",
    example: "A lifecycle rule of the bucket removed a file in `compacted/`.",
    ..STORAGE
};

fn ssts_exist(storage: &StorageState, report: &mut Report) -> usize {
    report_damage(storage, DamageKind::SstMissing, &SST_MISSING, report);
    ssts(storage)
}

static SST_CORRUPT: Check = Check {
    id: "sst_corrupt",
    rule: "Each SST is whole, passes its checksums and is the file that the manifest describes.",
    impact: "Queries that need its keys fail or hang. Checks that need them are skipped.",
    example: "One block of a file in `compacted/` fails its checksum.",
    // A block's checksum is tested when the block is read.
    reads: Input::ROWS,
    ..STORAGE
};

fn ssts_are_whole(storage: &StorageState, report: &mut Report) -> usize {
    report_damage(storage, DamageKind::SstCorrupt, &SST_CORRUPT, report);
    ssts(storage)
}

static ENCRYPTION_MIXED: Check = Check {
    id: "encryption_mixed",
    rule: "All files of a catalog are plaintext, or all are encrypted with one key.",
    impact: "The server does not start, even with the right key.",
    example: "`rocklake verify` was run on an encrypted catalog, and left a plaintext WAL file.",
    repair: Some((Group::Unlock, "encrypt_empty_wal_file")),
    ..STORAGE
};

fn files_share_one_key(storage: &StorageState, report: &mut Report) -> usize {
    let mut unlockable = Vec::new();
    if let Some(database) = storage.database {
        unlockable.extend(unlockable_files(database).map(|id| wal_path(database.store(), id)));
    }
    for faults in by_object(storage, DamageKind::MixedEncryption) {
        let path = faults[0].object.path();
        let mut finding = finding(&ENCRYPTION_MIXED, faults);
        if unlockable.contains(path) {
            finding = finding
                .caused_by(KEYLESS_COMMAND)
                .fixed_by([Edit::Unlock], json!({"wal_file": path.filename()}));
        }
        report.add(finding);
    }
    wal_files(storage) + ssts(storage)
}

/// The plaintext WAL files of an encrypted database that provably hold no rows.
pub fn unlockable_files(database: &Database) -> impl Iterator<Item = u64> {
    let is_encrypted = database.key().is_some();
    let is_unlockable = move |file: &&WalFile| {
        let is_empty = !file.has_rows && file.problem.is_none();
        is_encrypted && is_empty && file.sealing == Some(Sealing::Plain)
    };
    database
        .replayed
        .iter()
        .filter(is_unlockable)
        .map(|file| file.id)
}

fn report_damage(
    storage: &StorageState,
    kind: DamageKind,
    check: &'static Check,
    report: &mut Report,
) {
    for faults in by_object(storage, kind) {
        report.add(finding(check, faults));
    }
}

fn by_object<'a>(
    storage: &'a StorageState,
    kind: DamageKind,
) -> impl Iterator<Item = &'a [Damage]> {
    let objects = storage
        .damage
        .chunk_by(|a, b| a.kind == b.kind && a.object == b.object);
    objects.filter(move |faults| faults[0].kind == kind)
}

/// One finding for an object, however many of its blocks are bad.
fn finding(check: &'static Check, faults: &[Damage]) -> Finding {
    let Damage {
        object, problem, ..
    } = &faults[0];
    let mut message = format!("{object} {problem}.");
    if faults.len() > 1 {
        message += &format!(" It has {}.", counted(faults.len() - 1, "more fault"));
    }
    check.found(message).with_path(&object.to_string())
}

fn wal_files(storage: &StorageState) -> usize {
    storage
        .database
        .map_or(0, |database| database.replayed.len())
}

fn ssts(storage: &StorageState) -> usize {
    storage
        .database
        .map_or(0, |database| database.ssts().count())
}
