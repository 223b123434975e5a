//! The lake's Parquet files: where the catalog puts them, what storage holds and what their footers say.

mod bounds;
mod claims;
pub mod data;
mod data_root;
mod declared;
pub mod delete_file;
mod directories;
mod encryption;
mod footer;
mod footer_requests;
mod large_listing;
mod layout;
mod listing;
mod metadata;
mod rewrite;
mod schema;
mod shapes;
mod statistics;
mod thrift;
mod transform;

pub use bounds::{Bound, Bounds, ValueKind};
pub use claims::Claims;
pub use data_root::DataRoot;
pub use declared::Declared;
pub use directories::TableDirectories;
pub use footer::{ColumnFacts, Footer, FooterFault, Target};
pub use layout::{Layout, StoredColumn};
pub use listing::{Listing, Lookup, Object, Presence};
pub use rewrite::Rewrite;
pub use schema::{Field, ROW_ID_FIELD, SNAPSHOT_FIELD};
pub use statistics::Fit;
pub use transform::{PartitionTest, Transform};
