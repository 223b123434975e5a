//! Writes to a plain DuckLake. `plan` or `rewind` fills a `draft` of its SQL tables, `changes` turns that into steps and
//! statements, and `protocol` runs them in one transaction with their `audit` entry.

pub mod audit;
mod backend;
mod changes;
mod draft;
mod image;
mod plan;
mod planner;
mod protocol;
mod rewind;
mod session;
mod snapshot;
mod undo;
mod witnessed;

pub use image::shown;
pub use plan::repair;
pub use rewind::rewind;
pub use undo::undo;
