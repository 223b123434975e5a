//! Reads the WAL ahead of SlateDB's writer, which replays four files at a time and spends five requests on each.

use std::sync::{Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use object_store::ObjectMeta;
use object_store::path::Path;

use crate::store::Store;

const FILES_AHEAD: usize = 64;
const BYTES_AHEAD: u64 = 16 << 20;
/// A larger file is left to SlateDB, since its bytes then cost more than the round trips.
const LARGEST_FILE_BYTES: u64 = 4 << 20;
/// SlateDB may still be reading this many files before the one that it asks for.
const FILES_BEHIND: usize = 8;

/// `None` if the file could not be read. SlateDB's own request then finds out why.
type Content = Shared<BoxFuture<'static, Option<Bytes>>>;

#[derive(Default)]
pub(super) struct WalAhead(Mutex<State>);

#[derive(Default)]
struct State {
    /// In the order of their ids. A WAL file never changes.
    files: Vec<(ObjectMeta, Option<Content>)>,
    /// How many of the first files have been let go of.
    released: usize,
}

impl WalAhead {
    /// Takes a listing of the WAL. An empty one ends the reading ahead.
    pub fn expect(&self, listing: &[ObjectMeta]) {
        let mut files: Vec<_> = listing.iter().map(|file| (file.clone(), None)).collect();
        files.sort_by(|(a, _), (b, _)| a.location.cmp(&b.location));
        *self.state() = State { files, released: 0 };
    }

    /// The whole file, if it is one that is read ahead.
    pub async fn get(&self, store: &Store, path: &Path) -> Option<(ObjectMeta, Bytes)> {
        let (file, content) = self.state().advance_to(store, path)?;
        let content = content.await?;
        (content.len() as u64 == file.size).then_some((file, content))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn advance_to(&mut self, store: &Store, path: &Path) -> Option<(ObjectMeta, Content)> {
        let by_path = |(file, _): &(ObjectMeta, _)| file.location.cmp(path);
        let position = self.files.binary_search_by(by_path).ok()?;
        while self.released + FILES_BEHIND < position {
            self.files[self.released].1 = None;
            self.released += 1;
        }
        let mut bytes = 0;
        let upcoming = self.files.iter_mut().enumerate().skip(position);
        for (at, (file, content)) in upcoming.take(FILES_AHEAD) {
            bytes += file.size;
            if bytes > BYTES_AHEAD {
                break;
            }
            if content.is_none() && at >= self.released && file.size <= LARGEST_FILE_BYTES {
                *content = Some(request(store, &file.location));
            }
        }
        let (file, content) = &self.files[position];
        Some((file.clone(), content.clone()?))
    }
}

fn request(store: &Store, path: &Path) -> Content {
    let (own_store, path) = (store.clone(), path.clone());
    let runtime = store.call().runtime();
    let task = runtime.spawn(async move { own_store.get(&path, None).await });
    async { task.await.ok()?.ok()? }.boxed().shared()
}
