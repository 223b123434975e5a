//! A DuckDB extension that checks, repairs and browses RockLake catalogs.
//!
//! Everything below `functions` is plain Rust that knows nothing of DuckDB.

#![deny(unsafe_code)]

pub mod analysis;
pub mod catalog;
pub mod checks;
pub mod duck;
pub mod error;
pub mod files;
pub mod functions;
pub mod inspect;
pub mod repair;
pub mod slap;
pub mod store;
pub mod sweep;
mod text;
