//! The store that every read goes through. It has no way to write, and no request waits forever.

use std::future::Future;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use futures::future::RemoteHandle;
use futures::{FutureExt, TryStreamExt};
use object_store::path::Path;
use object_store::{GetOptions, GetResultPayload, ObjectMeta};

use super::client::{Client, SignIn, default_azure_account};
use super::{Call, Location, StorageOptions};
use crate::error::{Error, Result};

/// The longest that a disk may take over one operation, besides the time for its bytes at the slowest rate.
/// A bucket's limits are in its HTTP client, which can see a request move.
const DISK_LIMIT: Duration = Duration::from_secs(22);
const SLOWEST_DISK_BYTES_PER_SECOND: u64 = 256 << 10;

#[derive(Clone)]
pub struct Store {
    call: Call,
    pub(super) client: Client,
    options: StorageOptions,
    root: Location,
    default_azure_account: Option<String>,
}

impl Store {
    pub fn open(call: &Call, root: Location, options: &StorageOptions) -> Result<Self> {
        let default_azure_account = default_azure_account(options);
        let root = root.or_in_account(default_azure_account.as_deref());
        call.access().permit(&root)?;
        let client = Client::new(&root, SignIn::to(&root, options, call)?)?;
        Ok(Self {
            call: call.clone(),
            client,
            options: options.clone(),
            root,
            default_azure_account,
        })
    }

    /// A store at another place, with the same options and, in the same bucket, the same connections.
    pub fn at(&self, root: Location) -> Result<Self> {
        let root = self.complete(root);
        let is_same_bucket =
            root.origin() == self.root.origin() && root.is_r2() == self.root.is_r2();
        // A secret's scope can end inside a bucket.
        if !is_same_bucket || SignIn::to(&root, &self.options, &self.call)? != *self.client.sign_in
        {
            return Self::open(&self.call, root, &self.options);
        }
        self.call.access().permit(&root)?;
        Ok(Self {
            root,
            ..self.clone()
        })
    }

    /// Fills in the Azure account that requests for `place` would go to, so that it compares rightly with the root.
    pub fn complete(&self, place: Location) -> Location {
        let place = place.or_in_account(self.default_azure_account.as_deref());
        if place.origin().may_be(self.root.origin()) {
            return place.or_in_account(self.root.origin().azure_account());
        }
        place
    }

    /// The same store, for another view of the same call.
    pub fn for_call(&self, call: &Call) -> Self {
        Self {
            call: call.clone(),
            ..self.clone()
        }
    }

    pub fn call(&self) -> &Call {
        &self.call
    }

    pub fn root(&self) -> &Location {
        &self.root
    }

    /// The full key of a directory right under the root.
    pub fn directory(&self, name: &str) -> Path {
        self.root.path().clone().join(name)
    }

    /// An object, or a range that lies within it. `None` means that it does not exist.
    pub async fn get(&self, path: &Path, range: Option<Range<u64>>) -> Result<Option<Bytes>> {
        self.permit(path)?;
        let request = self.client.get(path, GetOptions::new().with_range(range));
        let Some(response) = self.unless_absent(path, request).await? else {
            return Ok(None);
        };
        let (start, expected) = (
            response.range.start,
            response.range.end - response.range.start,
        );
        // Allocated here, since each of the many I/O threads would hold on to the largest buffer that it ever made.
        // Few sizes keep the heap from fragmenting.
        let mut body = Vec::with_capacity(expected.min(1 << 26).next_power_of_two() as usize);
        match response.payload {
            GetResultPayload::File(mut file, _) => {
                let read = tokio::task::spawn_blocking(move || {
                    file.seek(SeekFrom::Start(start))?;
                    file.take(expected).read_to_end(&mut body).map(|_| body)
                });
                let outcome = self
                    .bounded_for(expected, path, async { Ok(read.await?) })
                    .await?;
                body = outcome.map_err(|cause| self.failure(path, &cause))?;
            }
            GetResultPayload::Stream(mut chunks) => {
                while let Some(chunk) = self.bounded(path, chunks.try_next()).await? {
                    body.extend_from_slice(&chunk);
                }
            }
        }
        if body.len() as u64 != expected {
            return Err(self.failure(path, &std::io::Error::other("the response was cut short")));
        }
        self.call.count_bytes(body.len());
        Ok(Some(body.into()))
    }

    pub async fn head(&self, path: &Path) -> Result<Option<ObjectMeta>> {
        self.permit(path)?;
        let request = self.client.get(path, GetOptions::new().with_head(true));
        let response = self.unless_absent(path, request).await?;
        Ok(response.map(|response| response.meta))
    }

    /// Starts a request that goes on while its caller is busy, and ends when the handle is dropped.
    pub fn in_background<T: Send + 'static>(
        &self,
        request: impl Future<Output = T> + Send + 'static,
    ) -> RemoteHandle<T> {
        let (task, handle) = request.remote_handle();
        self.call.runtime().spawn(task);
        handle
    }

    /// A manifest or a link can lead outside the root that was permitted.
    pub(super) fn permit(&self, path: &Path) -> Result<()> {
        match self.call.access() {
            access if access.is_limited() => access.permit(&self.root.at(path.clone())),
            _ => Ok(()),
        }
    }

    pub(super) async fn unless_absent<T>(
        &self,
        path: &Path,
        request: impl Future<Output = object_store::Result<T>>,
    ) -> Result<Option<T>> {
        self.bounded(path, async {
            match request.await {
                Err(object_store::Error::NotFound { source, .. })
                    if !source.to_string().contains("NoSuchBucket") =>
                {
                    Ok(None)
                }
                outcome => outcome.map(Some),
            }
        })
        .await
    }

    pub(super) async fn bounded<T>(
        &self,
        path: &Path,
        request: impl Future<Output = object_store::Result<T>>,
    ) -> Result<T> {
        self.bounded_for(0, path, request).await
    }

    /// Waits for a request that moves so many bytes.
    pub(super) async fn bounded_for<T>(
        &self,
        bytes: u64,
        path: &Path,
        request: impl Future<Output = object_store::Result<T>>,
    ) -> Result<T> {
        if !self.root.is_local() {
            return request.await.map_err(|cause| self.failure(path, &cause));
        }
        let limit = DISK_LIMIT + Duration::from_secs(bytes / SLOWEST_DISK_BYTES_PER_SECOND);
        match tokio::time::timeout(limit, request).await {
            Ok(outcome) => outcome.map_err(|cause| self.failure(path, &cause)),
            Err(_) => Err(self.failure(path, &std::io::Error::other("the disk stopped answering"))),
        }
    }

    /// The store contradicts itself. If the object is really gone, the next call's listing will show it.
    pub(super) fn listed_but_absent(&self, path: &Path) -> Error {
        self.failure(
            path,
            &std::io::Error::other("the store listed it, and then answered that it does not exist"),
        )
    }

    pub(super) fn failure(&self, path: &Path, cause: &(dyn std::error::Error + 'static)) -> Error {
        self.client.unreachable(&self.root.at(path.clone()), cause)
    }
}
