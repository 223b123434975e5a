//! Writes a new catalog, from another one or from Parquet files.
//!
//! A source hands DuckLake's rows to the `outlet`, which passes them to the sink of the target's kind. Only a `backup`
//! from RockLake to RockLake skips that and copies keys. `deliver` then checks, repairs and publishes the target, and
//! the `ledger` gathers what the user is told.

mod backup;
mod deliver;
mod described;
mod entity_rows;
mod from_ducklake;
mod from_rocklake;
mod inlined;
mod ledger;
mod new_catalog;
mod new_lake;
mod outlet;
mod place;
mod rebuild;
mod row_ids;
mod run;
mod salvage;
mod sql_row;
mod statistics;
mod to_ducklake;
mod to_rocklake;
mod verdict;
mod way_out;

pub use deliver::{Report, Request};
pub use ledger::{Account, Ledger, Remark};
pub use place::Place;
pub use rebuild::rebuild;
pub use run::copy;
