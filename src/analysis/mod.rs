//! The catalog as relations: whole tables, and the differences between two states.

mod diff;
mod fields;
mod inventory;
mod names;
mod owners;
mod records;
mod table_names;
mod versions;

pub use diff::{Change, Difference, State, diff};
pub use fields::field_of_column;
pub use inventory::Inventory;
pub use owners::Owners;
pub use records::{Record, each_record};
pub use versions::{Lake, Version};
