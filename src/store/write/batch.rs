//! Changes that are written together.

use bytes::{Bytes, BytesMut};
use slatedb_rocklake::WriteBatch;

/// Keys and values are cut from allocations of this size. With one of its own, each would take twice the memory.
const CHUNK_BYTES: usize = 64 << 10;

/// A key, and its new value or `None` to delete it.
pub type Change = (Vec<u8>, Option<Vec<u8>>);

#[derive(Default)]
pub struct Batch {
    pub(super) changes: WriteBatch,
    chunk: BytesMut,
}

impl Batch {
    pub fn push(&mut self, (key, value): Change) {
        let Self { changes, chunk } = self;
        match value {
            Some(value) => changes.put_bytes(copy(&key, chunk), copy(&value, chunk)),
            None => changes.delete(key),
        }
    }
}

impl FromIterator<Change> for Batch {
    fn from_iter<I: IntoIterator<Item = Change>>(changes: I) -> Self {
        let mut batch = Self::default();
        changes.into_iter().for_each(|change| batch.push(change));
        batch
    }
}

fn copy(bytes: &[u8], chunk: &mut BytesMut) -> Bytes {
    if chunk.capacity() < bytes.len() {
        *chunk = BytesMut::with_capacity(CHUNK_BYTES.max(bytes.len()));
    }
    chunk.extend_from_slice(bytes);
    chunk.split().freeze()
}
