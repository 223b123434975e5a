//! RockLake as a source for the checker: its stored rows as a lake's, its own checks and its known defects.

pub mod checks;
mod decode;
mod defects;
mod definitions;
mod dialect;
mod file_index;
mod history;
pub mod in_place;
mod index_digest;
pub mod keys;
mod large_table;
mod own_rows;
mod rows;
mod source;
mod streams;
mod table_rows;
mod tables;
mod verify;

pub use verify::{open_and_verify, verify_open};
