//! The `data` depth: decodes every page of a file in bounded memory, and measures what it really holds.

mod chunk;
mod claims;
mod delta;
mod fault;
mod headers;
mod levels;
mod numbers;
mod order;
mod read;
mod request;
mod runs;
mod values;
mod vector;
mod window;

pub(super) use chunk::page_reader;
pub use fault::DataFault;
pub use numbers::Numbers;
pub use read::{data_in, read_data};
pub use request::{Data, Request};
pub use vector::{positions_in_vector, read_vector};
pub(super) use window::pages_of;
