//! Slap's stored layout: sharded SlateDB databases that hold KV rows, files, streams, logs and Yjs documents.

pub mod cluster;
pub mod describe;
pub mod diagnostic;
pub mod files;
pub mod kv;
pub mod lineage;
pub mod log;
pub mod messages;
pub mod overview;
pub mod records;
pub mod shard;
pub mod stream;
pub mod stream_key;
pub mod term;
pub mod text;
pub mod yjs;
