//! A draft of either kind of catalog, seen as DuckLake's tables. Remedies, restore and revert are written against it.

mod backend;
mod contents;
mod copies;
mod deletes;
mod lake;
mod typed;

pub use backend::{Backend, Cells, Content, NewFile, Pick};
pub use contents::{Found, SNAPSHOT_COLUMN};
pub use copies::place_of_copy;
pub use deletes::Deletions;
pub use lake::{Lake, Surroundings, cells_of};
pub use typed::*;
