//! Puts a lake on disk, through the SlateDB version that RockLake uses.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use rocklake_doctor::store::EncryptionKey;
use rocklake_doctor::store::write::Change;
use slatedb_rocklake::config::WriteOptions;
use slatedb_rocklake::object_store::local::LocalFileSystem;
use slatedb_rocklake::{Db, Settings, WriteBatch};

use super::{Lake, Outcome};

#[derive(Clone, Default)]
pub struct Layout {
    pub key: Option<EncryptionKey>,
    /// Leaves every commit in its own WAL file, as a server that was stopped does. Otherwise they are flushed to an SST.
    pub wal_only: bool,
}

impl Lake {
    /// Writes `catalog/` and `data/` in `directory`.
    pub fn write(&self, directory: &Path, layout: &Layout) -> Outcome<()> {
        fs::create_dir_all(directory.join("data"))?;
        for (name, file) in &self.files {
            let path = directory.join("data").join(name);
            fs::create_dir_all(path.parent().unwrap())?;
            fs::write(&path, &file.bytes)?;
            fs::File::options()
                .write(true)
                .open(&path)?
                .set_modified(file.written.into())?;
        }
        commit_batches(
            &directory.join("catalog"),
            layout,
            self.batches.iter().cloned(),
        )
    }
}

/// Opens or creates the database at `directory` and commits each batch atomically.
pub fn commit_batches(
    directory: &Path,
    layout: &Layout,
    batches: impl IntoIterator<Item = Vec<Change>>,
) -> Outcome<()> {
    fs::create_dir_all(directory)?;
    let mut settings = Settings {
        flush_interval: None,
        compactor_options: None,
        garbage_collector_options: None,
        l0_max_ssts: 1 << 20,
        l0_max_ssts_per_key: 1 << 20,
        ..Settings::default()
    };
    if layout.wal_only {
        // SlateDB would flush 64 MiB of rows to an SST.
        settings.l0_sst_size_bytes = 2 << 30;
        settings.max_unflushed_bytes = 4 << 30;
    }
    let mut builder = Db::builder("", Arc::new(LocalFileSystem::new_with_prefix(directory)?))
        .with_settings(settings);
    if let Some(key) = &layout.key {
        builder = builder.with_block_transformer(Arc::new(key.clone()));
    }
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(async {
            let db = builder.build().await?;
            for changes in batches.into_iter().filter(|changes| !changes.is_empty()) {
                db.write_with_options(
                    write_batch(changes),
                    &WriteOptions {
                        await_durable: false,
                        ..Default::default()
                    },
                )
                .await?;
                if layout.wal_only {
                    db.flush().await?;
                }
            }
            db.flush().await?;
            if !layout.wal_only {
                db.close().await?;
            }
            Ok(())
        })
}

pub fn write_batch(changes: Vec<Change>) -> WriteBatch {
    let mut batch = WriteBatch::new();
    for (key, value) in changes {
        match value {
            Some(value) => batch.put(key, value),
            None => batch.delete(key),
        }
    }
    batch
}
