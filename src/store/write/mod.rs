//! The only ways to change storage. Nothing but repair, undo and sweep may use this module.

mod bridge;
mod objects;
mod writer;

pub use objects::Writable;
pub use writer::{Change, Writer, empty_wal_file};
