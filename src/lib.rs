//! A DuckDB extension that checks, repairs and browses RockLake catalogs.
//!
//! Everything below `functions` is plain Rust that knows nothing of DuckDB.

#![deny(unsafe_code)]

pub mod analysis;
pub mod catalog;
pub mod duck;
pub mod error;
pub mod functions;
pub mod slap;
pub mod store;
