//! Finds and decodes a database's manifest, which names its SSTs and where its WAL starts.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStoreExt};
use slatedb::VersionedManifest;
use slatedb::admin::Admin;
use slatedb::manifest::SsTableView;

use super::Store;
use crate::error::{Error, Result};

/// A manifest or WAL file, whose name is its id.
#[derive(Debug, Clone)]
pub struct Numbered {
    pub id: u64,
    pub object: ObjectMeta,
}

/// The objects `<directory>/<id>.<extension>`, by id.
pub(super) async fn list_numbered(
    store: &Store,
    directory: &str,
    extension: &str,
) -> Result<Vec<Numbered>> {
    let prefix = store.directory(directory);
    let numbered = |object: ObjectMeta| {
        let name = object
            .location
            .as_ref()
            .strip_prefix(prefix.as_ref())?
            .strip_prefix('/')?;
        let digits = name
            .strip_suffix(extension)
            .filter(|digits| digits.len() == 20)?;
        Some(Numbered {
            id: digits.parse().ok()?,
            object,
        })
    };
    let mut found: Vec<_> = store
        .list(&prefix)
        .await?
        .into_iter()
        .filter_map(numbered)
        .collect();
    found.sort_by_key(|file| file.id);
    Ok(found)
}

/// Where each SST of a manifest is. A clone reads some from its parents, and the rest from the directory `own`.
pub(super) fn sst_paths<'a>(
    own: &'a Path,
    content: &VersionedManifest,
) -> impl Fn(&SsTableView) -> Path + use<'a> {
    let mut inherited = HashMap::new();
    for parent in content.external_dbs() {
        // This encodes the parent's path once more, as the parent did when it wrote the file.
        let directory = Path::from(format!("{}/compacted", parent.path));
        inherited.extend(parent.sst_ids.iter().map(|id| (*id, directory.clone())));
    }
    move |view| {
        let directory = inherited.get(&view.sst.id).unwrap_or(own);
        directory
            .clone()
            .join(format!("{}.sst", view.sst.id.value()))
    }
}

pub struct Manifest {
    pub content: VersionedManifest,
    /// SlateDB 0.16 and later write 2. Earlier versions write 1, unless the database has segments.
    pub format: u16,
    pub object: ObjectMeta,
    pub(super) bytes: Bytes,
}

impl Manifest {
    pub async fn list(store: &Store) -> Result<Vec<Numbered>> {
        list_numbered(store, "manifest", ".manifest").await
    }

    /// The inner error completes a sentence that starts with the manifest's name.
    pub async fn read(store: &Store, file: &Numbered) -> Result<Result<Self, String>> {
        let path = &file.object.location;
        let Some(bytes) = store.get(path, None).await? else {
            return Err(
                match Self::list(store)
                    .await?
                    .iter()
                    .any(|listed| listed.id == file.id)
                {
                    true => store.listed_but_absent(path),
                    false => Error::Superseded(store.root().at(path.clone()).to_string()),
                },
            );
        };
        let Some(format) = bytes.first_chunk().copied().map(u16::from_be_bytes) else {
            return Ok(Err("is empty".into()));
        };
        if !matches!(format, 1 | 2) {
            return Ok(Err(format!(
                "says it has manifest format {format}: it is damaged, or from a SlateDB after 0.18"
            )));
        }
        // SlateDB's decoder panics on some damaged manifests.
        let decoded = AssertUnwindSafe(decode(bytes.clone(), file.id))
            .catch_unwind()
            .await
            .ok()
            .flatten();
        let manifest = decoded.map(|content| Self {
            content,
            format,
            object: file.object.clone(),
            bytes,
        });
        Ok(manifest.ok_or_else(|| "does not decode".into()))
    }

    /// That of a new database, for rows that no manifest on storage describes. SlateDB makes it in memory.
    pub(super) async fn blank() -> Result<Self> {
        let scratch = Arc::new(InMemory::new());
        let database = slatedb::Db::open("db", scratch.clone()).await;
        let closed = database
            .map_err(|cause| Error::internal(cause))?
            .close()
            .await;
        closed.map_err(|cause| Error::internal(cause))?;
        let made = async {
            let path = Path::from(format!("db/manifest/{:020}.manifest", 1));
            let stored = scratch.get(&path).await.ok()?;
            let object = stored.meta.clone();
            let bytes = stored.bytes().await.ok()?;
            Some(Self {
                content: decode(bytes.clone(), 1).await?,
                format: 1,
                object,
                bytes,
            })
        };
        made.await
            .ok_or_else(|| Error::internal("SlateDB made no first manifest"))
    }

    pub(super) fn name(&self) -> &str {
        self.object.location.filename().unwrap_or_default()
    }

    /// The newest manifest now, if one was written after this one.
    pub(super) async fn successor(&self, store: &Store) -> Result<Option<Self>> {
        match Self::list(store).await?.last() {
            Some(newest) if newest.id > self.content.id() => {
                Ok(Self::read(store, newest).await?.ok())
            }
            Some(_) => Ok(None),
            None => Err(Error::Unreachable(format!(
                "{} vanished during the read. Try again.",
                store.root()
            ))),
        }
    }
}

/// SlateDB decodes only from a store, and retries a real one forever. This one is in memory, and holds one file.
pub(super) async fn decoder_of(name: &str, bytes: Bytes) -> Option<Admin> {
    let scratch = Arc::new(InMemory::new());
    let path = Path::from(format!("db/{name}"));
    scratch.put(&path, bytes.into()).await.ok()?;
    Some(Admin::builder("db", scratch).build())
}

async fn decode(bytes: Bytes, id: u64) -> Option<VersionedManifest> {
    decoder_of(&format!("manifest/{id:020}.manifest"), bytes)
        .await?
        .read_manifest(Some(id))
        .await
        .ok()?
}
