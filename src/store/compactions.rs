//! The files in which the compactor records its jobs. No row depends on them.

use std::panic::AssertUnwindSafe;

use bytes::Bytes;
use futures::FutureExt;
use slatedb::VersionedCompactions;

use super::manifest::{decoder_of, list_numbered};
use super::{Numbered, Store};
use crate::error::Result;

pub async fn list_compactions(store: &Store) -> Result<Vec<Numbered>> {
    list_numbered(store, "compactions", ".compactions").await
}

pub async fn decode_compactions(id: u64, bytes: Bytes) -> Option<VersionedCompactions> {
    let decoder = decoder_of(&format!("compactions/{id:020}.compactions"), bytes).await?;
    // SlateDB's decoder panics on some damaged files.
    let decoded = AssertUnwindSafe(decoder.read_compactions(Some(id))).catch_unwind();
    decoded.await.ok()?.ok()?
}
