//! The only ways to change storage. Each needs a [`crate::WritePermit`], which only repair, sweep and copy can make.

mod batch;
mod bridge;
mod clone;
mod copy;
mod encryption;
mod objects;
mod wal_ahead;
mod writer;

pub use batch::{Batch, Change};
pub use clone::Objects;
pub use encryption::empty_wal_file;
pub use objects::Writable;
pub use writer::{Queued, Writer};
