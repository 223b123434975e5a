//! The only ways to change storage. Each needs a [`crate::WritePermit`], which only repair, sweep and copy can make.

mod bridge;
mod clone;
mod copy;
mod encryption;
mod objects;
mod writer;

pub use clone::Objects;
pub use encryption::empty_wal_file;
pub use objects::Writable;
pub use writer::{Change, Queued, Writer};
