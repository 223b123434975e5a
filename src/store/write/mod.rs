//! The only ways to change storage. Each needs a [`crate::WritePermit`], which only repair, sweep and copy can make.

mod bridge;
mod copy;
mod encryption;
mod objects;
mod writer;

pub use encryption::empty_wal_file;
pub use objects::Writable;
pub use writer::{Change, Writer};
