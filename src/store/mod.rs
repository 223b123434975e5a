//! From a URL to the rows of a SlateDB database at one moment. Only [`write`] can change storage.

mod access;
mod block;
mod call;
mod cipher;
mod client;
mod cross_check;
mod damage;
mod database;
mod flatbuffer;
mod index;
mod integrity;
mod location;
mod manifest;
mod range;
mod read_only;
mod run_cursor;
mod scan;
mod sst;
mod sst_format;
mod wal;
pub mod write;

pub use access::Access;
pub use call::{Call, Control};
pub use cipher::{EncryptionKey, Sealing};
pub use client::StorageOptions;
pub use damage::{Damage, DamageKind, OnDamage};
pub use database::Database;
pub use location::{Location, Origin};
pub use manifest::{Manifest, Numbered, sst_paths};
pub use range::KeyRange;
pub use read_only::Store;
pub use scan::{OwnedRow, Row, Scan};
pub use sst::Sst;
pub use wal::{WalFile, wal_path};
