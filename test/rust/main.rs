//! Tests of the layers below DuckDB, on real SlateDB databases. They share one binary to save build time.

use lake_builder::builder;

mod checks;
mod in_place;
mod internal_errors;
mod properties;
mod random_lakes;
mod reader;
mod repair_safety;
mod repairs;
mod server_lakes;
mod support;
