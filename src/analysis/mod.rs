//! The catalog as relations: whole tables, and the differences between two states.

mod diff;
mod names;
mod owners;
mod records;

pub use diff::{Change, Difference, State, diff};
pub use owners::Owners;
pub use records::{Record, each_record};
