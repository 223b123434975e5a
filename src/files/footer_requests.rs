//! Fetches footers from storage, many at a time.

use std::sync::Arc;

use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt};
use object_store::path::Path;

use super::footer::{Footer, FooterFault, Target};
use crate::error::Result;
use crate::store::Store;

/// Most footers fit in the first request.
const FIRST_READ_BYTES: u64 = 64 << 10;
const CONCURRENT_FIRST_READS: usize = 96;
/// Each may be of many megabytes.
const CONCURRENT_SECOND_READS: usize = 16;

impl Footer {
    /// The footers of these files, in order. The next ones are fetched even while the stream is not polled.
    pub fn read_all<'a>(
        store: &'a Store,
        files: impl Iterator<Item = Target<'a>> + 'a,
    ) -> impl Stream<Item = Result<Result<Self, FooterFault>>> + 'a {
        let shared = Arc::new(store.clone());
        let fetch = move |file: Target, bytes| {
            let (own, path, size) = (shared.clone(), file.path.clone(), file.size);
            store.in_background(async move { tail_of(&own, &path, size, bytes).await })
        };
        let fetch_again = fetch.clone();
        let first_read = move |file| {
            let tail = fetch(file, FIRST_READ_BYTES);
            async move { Ok((file, tail.await?)) }
        };
        let second_read = move |(file, first): (Target<'a>, Option<Bytes>)| {
            let second = bytes_to_read_again(file, &first).map(|bytes| fetch_again(file, bytes));
            async move {
                match second {
                    Some(second) => Ok((file, second.await?)),
                    None => Ok((file, first)),
                }
            }
        };
        futures::stream::iter(files)
            .map(first_read)
            .buffered(CONCURRENT_FIRST_READS)
            .map_ok(second_read)
            .try_buffered(CONCURRENT_SECOND_READS)
            .map_ok(|(file, tail)| decode(file, tail))
    }

    pub async fn read(store: &Store, file: Target<'_>) -> Result<Result<Self, FooterFault>> {
        let mut tail = tail_of(store, file.path, file.size, FIRST_READ_BYTES).await?;
        if let Some(bytes) = bytes_to_read_again(file, &tail) {
            tail = tail_of(store, file.path, file.size, bytes).await?;
        }
        Ok(decode(file, tail))
    }
}

/// The last `bytes` of a file of `size` bytes. `None` if it is gone.
async fn tail_of(store: &Store, path: &Path, size: u64, bytes: u64) -> Result<Option<Bytes>> {
    if size == 0 {
        return Ok(Some(Bytes::new()));
    }
    store
        .get(path, Some(size.saturating_sub(bytes)..size))
        .await
}

fn bytes_to_read_again(file: Target, first: &Option<Bytes>) -> Option<u64> {
    let first = first.as_ref()?;
    let needed = Footer::tail_length(first, file.size, file.key)?;
    (needed > first.len() as u64).then_some(needed)
}

fn decode(file: Target, tail: Option<Bytes>) -> Result<Footer, FooterFault> {
    match tail {
        Some(tail) => Footer::of_tail(&tail, file.size, file.key),
        None => Err(FooterFault::Unreadable(
            "vanished after it was listed".into(),
        )),
    }
}
