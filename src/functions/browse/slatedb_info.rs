//! `slatedb_info`: a database's newest manifest, as one row.

use std::collections::HashSet;

use slatedb::Checkpoint;

use super::location::{ENCRYPTION, MOMENT, URL, WAL_URL, database};
use crate::duck::{Cell, Column, Columns, Function, Request, Rows, Type, cells};
use crate::error::Result;
use crate::functions::source::STORAGE;
use crate::store::{OnDamage, Sst, WalDoubt};

const CHECKPOINT: Type = Type::Struct(&[
    ("id", Type::Uuid),
    ("name", Type::Text),
    ("manifest_id", Type::Int),
    ("created_at", Type::Time),
    ("expires_at", Type::Time),
]);

const COLUMNS: &[Column] = &[
    ("url", Type::Text),
    ("manifest_id", Type::Int),
    ("manifest_format", Type::Int),
    ("manifest_written_at", Type::Time),
    ("initialized", Type::Bool),
    ("writer_epoch", Type::Int),
    ("compactor_epoch", Type::Int),
    ("durable_seq", Type::Int),
    ("last_l0_seq", Type::Int),
    ("replay_after_wal_id", Type::Int),
    ("next_wal_id", Type::Int),
    ("wal_files", Type::Int),
    ("wal_rows", Type::Int),
    ("l0_ssts", Type::Int),
    ("sorted_runs", Type::Int),
    ("sst_files", Type::Int),
    ("sst_bytes", Type::Int),
    ("compression", Type::List(&Type::Text)),
    ("encrypted", Type::Bool),
    ("checkpoints", Type::List(&CHECKPOINT)),
    ("segments", Type::List(&Type::Blob)),
    ("segment_extractor", Type::Text),
    ("cloned_from", Type::List(&Type::Text)),
    ("damage", Type::List(&Type::Text)),
    ("diagnostic", Type::Text),
];

pub static FUNCTION: Function = Function {
    name: "slatedb_info",
    summary: "Describes any SlateDB database in one row: manifest, epochs, checkpoints and durable sequence number.",
    positional: URL,
    named: &[STORAGE, ENCRYPTION, WAL_URL, MOMENT],
    columns: Columns::Fixed(COLUMNS),
    run,
};

fn run(request: &Request, rows: &mut Rows) -> Result<()> {
    let database = database(request, OnDamage::Record)?;
    let (manifest, content) = (database.manifest(), &database.manifest().content);
    let files = each_file_once(database.ssts());
    let level_0 = each_file_once(database.ssts().filter(|sst| sst.sorted_run.is_none()));
    let mut codecs: Vec<_> = database.ssts().filter_map(compression).collect();
    codecs.sort();
    codecs.dedup();
    let runs_in_segments: usize = content
        .segments()
        .iter()
        .map(|segment| segment.compacted().len())
        .sum();
    let noted = database
        .damage()
        .into_iter()
        .map(|damage| format!("{} {}", damage.object, damage.problem));
    let absent = files.iter().filter(|sst| sst.size.is_none());
    let absent = absent.map(|sst| database.store().root().at(sst.path.clone()));
    let mut damage: Vec<_> = noted.collect();
    damage.extend(
        absent.map(|object| format!("{object} is named by the manifest but does not exist")),
    );
    rows.push(cells![
        database.store().root().to_string(),
        content.id(),
        u32::from(manifest.format),
        manifest.object.last_modified,
        content.initialized(),
        content.writer_epoch(),
        content.compactor_epoch(),
        database.durable_seq(),
        content.last_l0_seq(),
        content.replay_after_wal_id(),
        content.next_wal_sst_id(),
        database.replayed.len(),
        database.replayed.iter().map(|file| file.rows).sum::<u64>(),
        level_0.len(),
        content.compacted().len() + runs_in_segments,
        files.len(),
        files.iter().filter_map(|sst| sst.size).sum::<u64>(),
        Cell::list(codecs),
        database.key().is_some(),
        Cell::list(content.checkpoints().iter().map(checkpoint)),
        Cell::list(
            content
                .segments()
                .iter()
                .map(|segment| segment.prefix().to_vec())
        ),
        content.segment_extractor_name(),
        Cell::list(content.external_dbs().iter().map(|parent| &parent.path)),
        Cell::list(damage),
        database.wal_doubt.map(WalDoubt::diagnostic),
    ])
}

fn each_file_once<'a>(ssts: impl Iterator<Item = &'a Sst>) -> Vec<&'a Sst> {
    let mut seen = HashSet::new();
    ssts.filter(|sst| seen.insert(&sst.path)).collect()
}

pub fn compression(sst: &Sst) -> Option<String> {
    sst.info
        .compression_codec
        .map(|codec| format!("{codec:?}").to_lowercase())
}

fn checkpoint(checkpoint: &Checkpoint) -> Cell<'_> {
    let Checkpoint {
        id,
        name,
        manifest_id,
        create_time,
        expire_time,
        ..
    } = checkpoint;
    Cell::Struct(cells![
        *id,
        name.as_ref(),
        *manifest_id,
        *create_time,
        *expire_time
    ])
}
