//! The tables that RockLake 0.47.11 and its client, DuckDB 1.5.3, answer wrongly or fail on, however sound their rows.

mod fault;
mod files;
mod inlined;
mod lake_wide;
mod rules;
mod statistics;

pub use lake_wide::LakeWide;
pub use rules::RULES;
