//! Repairs: a plan is computed from findings as plain data, and [`apply`] alone writes it.

mod apply;
pub mod audit;
mod draft;
mod edits;
mod lost_files;
mod plan;
mod revive;
mod snapshot;
mod statistics;
mod step;
mod undo;
mod unlock;

pub use apply::{Request, repair};
pub use step::{Origin, Report, Status, Step};
pub use undo::undo;
