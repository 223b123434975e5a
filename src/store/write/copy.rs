//! Copies an object from any store to another, or writes a new one, in bounded memory.

use std::io;
use std::ops::Range;

use bytes::{Bytes, BytesMut};
use object_store::path::Path;
use object_store::{MultipartUpload, ObjectStoreExt};
use tokio::sync::SemaphorePermit;

use super::Writable;
use crate::error::{Error, Result};
use crate::store::Store;
use crate::store::call::Errand;
use crate::store::client::COPY_BUFFER_BYTES;

const SMALLEST_PART_BYTES: u64 = 8 << 20;
/// S3's limit.
const MOST_PARTS: u64 = 10_000;

impl Writable<'_> {
    /// The copy appears whole or not at all. If it fails or is dropped, its parts are removed.
    pub async fn copy_from(&self, source: &Store, from: &Path, size: u64, to: &Path) -> Result<()> {
        let part_bytes = SMALLEST_PART_BYTES.max(size.div_ceil(MOST_PARTS));
        let _room = self.reserve(size.min(part_bytes)).await?;
        if size <= part_bytes {
            return self.replace(to, read(source, from, 0..size).await?).await;
        }
        let mut upload = self.begin_upload(to).await?;
        for start in (0..size).step_by(part_bytes as usize) {
            let part = read(source, from, start..size.min(start + part_bytes)).await?;
            let request = upload.parts()?.put_part(part.into());
            self.store.bounded_for(part_bytes, to, request).await?;
        }
        let request = upload.parts()?.complete();
        self.store.bounded_for(size, to, request).await?;
        upload.unfinished = None;
        Ok(())
    }

    /// Writes an object of `size` bytes, which `produce` hands over in pieces. It appears whole or not at all.
    pub fn write_in_pieces(
        &self,
        path: &Path,
        size: u64,
        produce: impl FnOnce(&mut dyn FnMut(Bytes) -> Result<()>) -> Result<()>,
    ) -> Result<()> {
        let call = self.store.call();
        let part_bytes = SMALLEST_PART_BYTES.max(size.div_ceil(MOST_PARTS));
        let mut buffer = BytesMut::new();
        if size <= part_bytes {
            produce(&mut |piece| {
                buffer.extend_from_slice(&piece);
                Ok(())
            })?;
            return call.wait(self.replace(path, buffer.freeze()));
        }
        let mut upload = call.wait(self.begin_upload(path))?;
        let mut send = |part: BytesMut| {
            call.wait(async {
                let request = upload.parts()?.put_part(part.freeze().into());
                self.store.bounded_for(part_bytes, path, request).await
            })
        };
        produce(&mut |piece| {
            buffer.extend_from_slice(&piece);
            while buffer.len() as u64 > part_bytes {
                send(buffer.split_to(part_bytes as usize))?;
            }
            Ok(())
        })?;
        send(buffer)?;
        call.wait(async {
            let request = upload.parts()?.complete();
            self.store.bounded_for(size, path, request).await
        })?;
        upload.unfinished = None;
        Ok(())
    }

    async fn reserve(&self, bytes: u64) -> Result<SemaphorePermit<'_>> {
        let bytes = bytes.min(COPY_BUFFER_BYTES.into()) as u32;
        let room = self.store.client.copy_buffer.acquire_many(bytes).await;
        room.map_err(|cause| Error::internal(format!("the copy buffer is gone: {cause}")))
    }

    /// It runs as a task, so that an upload that begins just as the call is cancelled is still aborted.
    async fn begin_upload(&self, path: &Path) -> Result<Upload> {
        self.store.permit(path)?;
        let objects = self.objects().clone();
        let errand = self.store.call().errand();
        let target = path.clone();
        let task = tokio::spawn(async move {
            let parts = objects.put_multipart(&target).await?;
            Ok(Upload {
                unfinished: Some((parts, errand)),
            })
        });
        self.store.bounded(path, async { task.await? }).await
    }
}

/// It gives up when the call is cancelled, even where the writes around it are awaited to their end.
async fn read(source: &Store, path: &Path, range: Range<u64>) -> Result<Bytes> {
    if range.is_empty() {
        return Ok(Bytes::new());
    }
    let vanished = io::Error::other("it vanished while it was being copied");
    let bytes = source.call().checked(source.get(path, Some(range))).await?;
    bytes.ok_or_else(|| source.failure(path, &vanished))
}

/// A multipart upload that is aborted when it is dropped. A store keeps abandoned parts, and bills for them.
struct Upload {
    unfinished: Option<(Box<dyn MultipartUpload>, Errand)>,
}

impl Upload {
    fn parts(&mut self) -> Result<&mut Box<dyn MultipartUpload>> {
        match &mut self.unfinished {
            Some((parts, _)) => Ok(parts),
            None => Err(Error::internal("a finished upload was used again")),
        }
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let Some((mut parts, errand)) = self.unfinished.take() {
            // The copy has already failed for a reason of its own, which is the one to report.
            errand.run(async move { drop(parts.abort().await) });
        }
    }
}
