//! Copies a database as it was opened, object by object. That is several times as fast as writing its rows again.

use std::sync::OnceLock;

use futures::StreamExt;
use object_store::path::Path;

use super::Writable;
use crate::error::{Error, Result};
use crate::store::{Database, wal_path};

const CONCURRENT_OBJECTS: usize = 8;

/// The objects that make up one state of a database, but for its manifest.
pub struct Objects<'a> {
    database: &'a Database,
    /// Each one's directory, path and size. The oldest WAL file is last, since a replay starts with it.
    parts: Vec<(&'static str, Path, u64)>,
}

impl<'a> Objects<'a> {
    /// `None` unless the manifest and these objects are the whole of it. A checkpoint names earlier states too.
    pub fn of(database: &'a Database) -> Option<Self> {
        let manifest = &database.manifest().content;
        let stands_alone = manifest.checkpoints().is_empty() && manifest.external_dbs().is_empty();
        if !stands_alone || database.is_earlier || !database.damage().is_empty() {
            return None;
        }
        let mut parts = Vec::new();
        for sst in database.ssts() {
            parts.push(("compacted", sst.path.clone(), sst.size?));
        }
        parts.sort();
        parts.dedup();
        // A writer numbers its WAL files after the last that it finds, so the one at the replay point is needed too.
        let replay_point = manifest.replay_after_wal_id();
        let newest = database
            .replayed
            .last()
            .map_or(replay_point, |file| file.id);
        for file in database.wal_files.iter().rev() {
            if (replay_point..=newest).contains(&file.id) {
                parts.push((
                    "wal",
                    wal_path(database.wal_store(), file.id),
                    file.object.size,
                ));
            }
        }
        Some(Self { database, parts })
    }
}

impl Writable<'_> {
    /// They are no database until [`Writable::clone_manifest`]. After a failure it lets the requests that have begun
    /// end, or their objects could appear after the target was cleared. So it must be awaited to its end.
    pub async fn clone_objects(&self, objects: &Objects<'_>) -> Result<()> {
        let source = objects.database.store();
        let copy = async |(directory, from, size): &(&str, Path, u64)| {
            let to = self
                .store
                .directory(directory)
                .join(from.filename().unwrap_or_default());
            let outcome = self.copy_from(source, from, *size, &to).await;
            if outcome.is_err() && source.head(from).await?.is_none() {
                return Err(Error::Superseded(
                    source.root().at(from.clone()).to_string(),
                ));
            }
            outcome
        };
        let Some((last, others)) = objects.parts.split_last() else {
            return Ok(());
        };
        let failure = OnceLock::new();
        let unbegun = others.iter().take_while(|_| failure.get().is_none());
        let mut copies = futures::stream::iter(unbegun)
            .map(&copy)
            .buffer_unordered(CONCURRENT_OBJECTS);
        while let Some(outcome) = copies.next().await {
            if let Err(error) = outcome {
                failure.get_or_init(|| error);
            }
        }
        match failure.get() {
            Some(error) => Err(error.clone()),
            None => copy(last).await,
        }
    }

    pub async fn clone_manifest(&self, objects: &Objects<'_>) -> Result<()> {
        let manifest = objects.database.manifest();
        let name = manifest.object.location.filename().unwrap_or_default();
        let path = self.store.directory("manifest").join(name);
        self.create(&path, manifest.bytes.clone()).await
    }
}
