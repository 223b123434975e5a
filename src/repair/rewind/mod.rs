//! Restore and revert. Each appends a snapshot that ends the rows which are not wanted, and begins copies of those that are.

mod clone;
mod files;
mod goal;
mod intent;
mod notes;
mod restore;
mod revert;
mod table;

pub use intent::{Intent, Rewind, RewindRequest};
