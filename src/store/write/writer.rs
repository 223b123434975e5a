//! SlateDB's writer, in RockLake's own version: RockLake cannot open what later versions leave behind.

use std::future::Future;
use std::sync::Arc;
use std::time::Duration;

use slatedb_rocklake::config::{
    CheckpointOptions, CheckpointScope, FlushOptions, FlushType, WriteOptions,
};
use slatedb_rocklake::{CloseReason, Db, ErrorKind, Settings};
use tokio::task::JoinHandle;

use super::batch::{Batch, Change};
use super::bridge::Bridge;
use crate::WritePermit;
use crate::error::{Error, Result};
use crate::store::{Call, EncryptionKey, Store};

/// How long SlateDB may go without a request or a byte moved. Single requests have their own, shorter limits.
const IDLE_LIMIT: Duration = Duration::from_secs(600);

/// A row takes several times its size while it waits in memory.
const FILLED_SST_BYTES: usize = 4 << 20;

/// A batch that the writer has yet to take in.
#[must_use]
pub struct Queued(JoinHandle<Result<(), slatedb_rocklake::Error>>);

pub struct Writer {
    db: Db,
    call: Call,
    bridge: Bridge,
}

impl Writer {
    /// Fences every other writer. With a wrong key this would lock the database, so read it first.
    pub fn open(store: &Store, key: Option<&EncryptionKey>, permit: WritePermit) -> Result<Self> {
        // On a timer, a large batch would be encoded for the WAL while SlateDB still holds three copies of it.
        let on_demand = Settings {
            flush_interval: None,
            ..Settings::default()
        };
        Self::open_with(store, key, on_demand, permit)
    }

    /// For filling a new database in bounded memory.
    pub fn open_to_fill(
        store: &Store,
        key: Option<&EncryptionKey>,
        permit: WritePermit,
    ) -> Result<Self> {
        let sizes = Settings {
            flush_interval: Some(Duration::from_millis(5)),
            l0_sst_size_bytes: FILLED_SST_BYTES,
            max_unflushed_bytes: FILLED_SST_BYTES + FILLED_SST_BYTES / 4,
            ..Settings::default()
        };
        Self::open_with(store, key, sizes, permit)
    }

    fn open_with(
        store: &Store,
        key: Option<&EncryptionKey>,
        flushing: Settings,
        permit: WritePermit,
    ) -> Result<Self> {
        let settings = Settings {
            // The server compacts and collects. Without a compactor, a full level 0 would block us forever.
            compactor_options: None,
            garbage_collector_options: None,
            l0_max_ssts: 1 << 20,
            l0_max_ssts_per_key: 1 << 20,
            manifest_update_timeout: Duration::from_secs(120),
            ..flushing
        };
        let bridge = Bridge::new(store, permit);
        let mut builder = Db::builder("", Arc::new(bridge.clone())).with_settings(settings);
        if let Some(key) = key {
            builder = builder.with_block_transformer(Arc::new(key.clone()));
        }
        let db = step(store.call(), &bridge, builder.build())?;
        bridge.end_replay();
        Ok(Self {
            db,
            call: store.call().clone(),
            bridge,
        })
    }

    /// Keeps the exact present state on storage until the checkpoint expires.
    pub fn checkpoint(&self, name: &str, lifetime: Duration) -> Result<uuid::Uuid> {
        let options = CheckpointOptions {
            lifetime: Some(lifetime),
            source: None,
            name: Some(name.into()),
        };
        Ok(step(
            &self.call,
            &self.bridge,
            self.db.create_checkpoint(CheckpointScope::All, &options),
        )?
        .id)
    }

    /// Returns at once, so that the caller can gather the next batch. It is durable only after a flush.
    pub fn queue(&self, changes: impl IntoIterator<Item = Change>) -> Queued {
        let (db, batch) = (self.db.clone(), Batch::from_iter(changes));
        let runtime = self.call.runtime();
        Queued(runtime.spawn(async move { take_in(&db, batch).await }))
    }

    pub fn wait_for(&self, queued: Queued) -> Result<()> {
        step(&self.call, &self.bridge, async {
            let ended = |cause: tokio::task::JoinError| {
                Err(slatedb_rocklake::Error::internal(cause.to_string()))
            };
            queued.0.await.unwrap_or_else(ended)
        })
    }

    /// Moves all that was written from the WAL to SSTs.
    pub fn flush(&self) -> Result<()> {
        let options = FlushOptions {
            flush_type: FlushType::MemTable,
        };
        step(
            &self.call,
            &self.bridge,
            self.db.flush_with_options(options),
        )
    }

    pub fn write(&self, changes: impl IntoIterator<Item = Change>) -> Result<()> {
        self.write_batch(Batch::from_iter(changes))
    }

    /// Atomic, and durable on return. Once begun it is not interrupted, so that its outcome is known.
    pub fn write_batch(&self, batch: Batch) -> Result<()> {
        self.call.check()?;
        step(&self.call.unstoppable(), &self.bridge, async {
            take_in(&self.db, batch).await?;
            self.db.flush().await
        })
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        // What was written is durable in the WAL, so a failure to tidy up loses nothing.
        let _ = step(&self.call.unstoppable(), &self.bridge, self.db.close());
    }
}

async fn take_in(db: &Db, batch: Batch) -> Result<(), slatedb_rocklake::Error> {
    let options = WriteOptions {
        await_durable: false,
        ..WriteOptions::default()
    };
    db.write_with_options(batch.changes, &options)
        .await
        .map(drop)
}

fn step<T>(
    call: &Call,
    bridge: &Bridge,
    work: impl Future<Output = Result<T, slatedb_rocklake::Error>>,
) -> Result<T> {
    call.wait(async {
        let outcome = bridge.while_moving(IDLE_LIMIT, work).await;
        let outcome = outcome
            .ok_or_else(|| Error::Unreachable(format!("SlateDB's writer for {bridge} did not answer. Try again.")))?;
        outcome.map_err(|cause| match (cause.kind(), bridge.last_failure()) {
            (ErrorKind::Closed(CloseReason::Fenced), _) => Error::Refused(format!(
                "another writer opened {bridge} meanwhile. Stop the RockLake server, then try again."
            )),
            (_, Some(failure)) => failure,
            (_, None) => {
                Error::Damaged(format!("SlateDB's writer failed on {bridge}: {cause}. Run rocklake_verify()."))
            }
        })
    })
}
