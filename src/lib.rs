//! A DuckDB extension that checks, repairs and browses RockLake catalogs.
//!
//! Everything below `functions` is plain Rust that knows nothing of DuckDB.

#![deny(unsafe_code, clippy::undocumented_unsafe_blocks)]

pub mod analysis;
pub mod catalog;
pub mod checks;
pub mod duck;
pub mod ducklake;
pub mod embedded;
pub mod error;
pub mod files;
pub mod functions;
pub mod inspect;
pub mod lake;
pub mod read;
pub mod rocklake;
pub mod slap;
pub mod store;
mod text;
pub mod verify;

pub use may_write::{WritePermit, copy, repair, sweep};

/// The modules that may change storage. They share a parent so that only they can make a permit.
#[path = ""]
mod may_write {
    pub mod copy;
    pub mod repair;
    pub mod sweep;

    /// Everything that writes to storage asks for one.
    #[derive(Clone, Copy)]
    pub struct WritePermit(());

    impl WritePermit {
        const GRANTED: Self = Self(());
    }
}

duck::entry_point!(rocklake_doctor_init_c_api, functions::all);
