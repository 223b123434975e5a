//! Lets SlateDB 0.13, which speaks `object_store` 0.12, use our client and its credentials.
//!
//! Its paths are relative to the store's root, which it would otherwise percent-encode into another directory.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use object_store as new;
use slatedb_rocklake::object_store as old;

use super::wal_ahead::WalAhead;
use crate::WritePermit;
use crate::error::Error;
use crate::store::Store;

#[derive(Clone)]
pub(super) struct Bridge {
    store: Store,
    permit: WritePermit,
    /// SlateDB wraps store errors beyond recognition, so the last one is kept here.
    last_failure: Arc<Mutex<Option<Error>>>,
    wal: Arc<WalAhead>,
}

impl Bridge {
    pub fn new(store: &Store, permit: WritePermit) -> Self {
        Self {
            store: store.clone(),
            permit,
            last_failure: Arc::default(),
            wal: Arc::default(),
        }
    }

    /// The writer is open, so every later request goes to the store.
    pub fn end_replay(&self) {
        self.wal.expect(&[]);
    }

    pub fn last_failure(&self) -> Option<Error> {
        self.last_failure
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    /// The outcome of `work`, or `None` once it has left the store idle for `patience`.
    pub async fn while_moving<T>(
        &self,
        patience: Duration,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        self.store.client.progress.watch(patience, work).await
    }

    /// SlateDB retries forever on any error but these, and our client has already retried.
    fn error(&self, error: new::Error) -> old::Error {
        match error {
            new::Error::NotFound { path, source } => old::Error::NotFound { path, source },
            new::Error::AlreadyExists { path, source } => {
                old::Error::AlreadyExists { path, source }
            }
            new::Error::Precondition { path, source } => old::Error::Precondition { path, source },
            new::Error::NotImplemented { .. } => old::Error::NotImplemented,
            other => self.fail(self.store.failure(self.store.root().path(), &other)),
        }
    }

    fn fail(&self, failure: Error) -> old::Error {
        *self
            .last_failure
            .lock()
            .unwrap_or_else(PoisonError::into_inner) = Some(failure.clone());
        old::Error::NotSupported {
            source: failure.into(),
        }
    }

    fn new_path(&self, path: &old::path::Path) -> old::Result<new::path::Path> {
        self.store.client.progress.advance();
        let place = self.store.root().join(path.as_ref());
        let permitted = place.and_then(|place| {
            self.store
                .permit(place.path())
                .map(|()| place.path().clone())
        });
        permitted.map_err(|failure| self.fail(failure))
    }

    /// `None` leaves the request to the store.
    async fn read_ahead(
        &self,
        path: &new::path::Path,
        options: &new::GetOptions,
    ) -> Option<old::GetResult> {
        let (file, content) = self.wal.get(&self.store, path).await?;
        let range = match &options.range {
            Some(range) => range.as_range(file.size).ok()?,
            None => 0..file.size,
        };
        let wanted = content.slice(range.start as usize..range.end as usize);
        let body = futures::stream::iter([Ok(wanted)]).boxed();
        Some(old::GetResult {
            payload: old::GetResultPayload::Stream(body),
            meta: self.old_meta(file),
            range,
            attributes: old::Attributes::new(),
        })
    }

    fn old_meta(&self, meta: new::ObjectMeta) -> old::ObjectMeta {
        let new::ObjectMeta {
            location,
            last_modified,
            size,
            e_tag,
            version,
        } = meta;
        let below_root = location
            .parts()
            .skip(self.store.root().path().parts().count());
        let location = below_root.map(|part| part.as_ref().to_owned()).collect();
        old::ObjectMeta {
            location,
            last_modified,
            size,
            e_tag,
            version,
        }
    }
}

#[async_trait]
impl old::ObjectStore for Bridge {
    async fn put_opts(
        &self,
        path: &old::path::Path,
        payload: old::PutPayload,
        options: old::PutOptions,
    ) -> old::Result<old::PutResult> {
        // A writer that neither compacts nor collects only ever creates objects.
        if matches!(options.mode, old::PutMode::Update(_)) {
            return Err(old::Error::NotImplemented);
        }
        let mut translated = new::PutOptions::from(new::PutMode::Create);
        // SlateDB marks each object, to recognise its own write after a lost response.
        for (name, value) in &options.attributes {
            if let old::Attribute::Metadata(name) = name {
                translated.attributes.insert(
                    new::Attribute::Metadata(name.clone()),
                    value.to_string().into(),
                );
            }
        }
        let put = self
            .store
            .client
            .writable(self.permit)
            .put_opts(
                &self.new_path(path)?,
                payload.into_iter().collect(),
                translated,
            )
            .await;
        put.map(|put| old::PutResult {
            e_tag: put.e_tag,
            version: put.version,
        })
        .map_err(|cause| self.error(cause))
    }

    async fn get_opts(
        &self,
        path: &old::path::Path,
        options: old::GetOptions,
    ) -> old::Result<old::GetResult> {
        let range = options.range.map(|range| match range {
            old::GetRange::Bounded(range) => new::GetRange::Bounded(range),
            old::GetRange::Offset(offset) => new::GetRange::Offset(offset),
            old::GetRange::Suffix(length) => new::GetRange::Suffix(length),
        });
        let translated = new::GetOptions {
            range,
            head: options.head,
            ..Default::default()
        };
        let path = self.new_path(path)?;
        if let Some(answer) = self.read_ahead(&path, &translated).await {
            return Ok(answer);
        }
        let got = self
            .store
            .client
            .get(&path, translated)
            .await
            .map_err(|cause| self.error(cause))?;
        let (meta, range, mut attributes) = (
            self.old_meta(got.meta.clone()),
            got.range.clone(),
            old::Attributes::new(),
        );
        for (name, value) in &got.attributes {
            if let new::Attribute::Metadata(name) = name {
                attributes.insert(
                    old::Attribute::Metadata(name.clone()),
                    value.to_string().into(),
                );
            }
        }
        let bridge = self.clone();
        let progress = self.store.client.progress.clone();
        let body = got
            .into_stream()
            .inspect(move |_| progress.advance())
            .map_err(move |cause| bridge.error(cause))
            .boxed();
        Ok(old::GetResult {
            payload: old::GetResultPayload::Stream(body),
            meta,
            range,
            attributes,
        })
    }

    fn list(
        &self,
        prefix: Option<&old::path::Path>,
    ) -> BoxStream<'static, old::Result<old::ObjectMeta>> {
        let bridge = self.clone();
        let prefix = self.new_path(prefix.unwrap_or(&old::path::Path::default()));
        let listing = async move {
            let prefix = prefix?;
            let objects = bridge.store.list(&prefix).await;
            let objects = objects.map_err(|failure| bridge.fail(failure))?;
            if prefix == bridge.store.directory("wal") {
                bridge.wal.expect(&objects);
            }
            let translated = objects
                .into_iter()
                .map(move |meta| Ok(bridge.old_meta(meta)));
            Ok::<_, old::Error>(futures::stream::iter(translated))
        };
        futures::stream::once(listing).try_flatten().boxed()
    }

    // A repair has no business with the rest.

    async fn put_multipart_opts(
        &self,
        _: &old::path::Path,
        _: old::PutMultipartOptions,
    ) -> old::Result<Box<dyn old::MultipartUpload>> {
        Err(old::Error::NotImplemented)
    }

    async fn delete(&self, _: &old::path::Path) -> old::Result<()> {
        Err(old::Error::NotImplemented)
    }

    async fn list_with_delimiter(
        &self,
        _: Option<&old::path::Path>,
    ) -> old::Result<old::ListResult> {
        Err(old::Error::NotImplemented)
    }

    async fn copy(&self, _: &old::path::Path, _: &old::path::Path) -> old::Result<()> {
        Err(old::Error::NotImplemented)
    }

    async fn copy_if_not_exists(
        &self,
        _: &old::path::Path,
        _: &old::path::Path,
    ) -> old::Result<()> {
        Err(old::Error::NotImplemented)
    }
}

impl fmt::Display for Bridge {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.store.root().fmt(out)
    }
}

impl fmt::Debug for Bridge {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}
