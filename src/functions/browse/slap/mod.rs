//! The `slap_*` functions.

mod columns;
pub mod files;
pub mod kv;
pub mod lineage;
pub mod log;
pub mod logs;
pub mod messages;
pub mod object;
pub mod producers;
pub mod retention;
pub mod scan;
mod scope;
pub mod shards;
pub mod streams;
pub mod yjs;
