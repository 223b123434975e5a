//! The only code that knows DuckDB's C API, and the only `unsafe`.

#![allow(unsafe_code)]

mod allocator;
mod api;
mod arguments;
mod batch;
mod callbacks;
mod cell;
mod entry;
mod function;
mod interrupt;
mod macros;
mod scalar;
mod settings;
mod terminal;
mod values;
mod vectors;
mod whole_text;
mod worker;

pub use arguments::{Argument, Arguments, Kind, Parameter};
pub use batch::Rows;
pub(crate) use cell::cells;
pub use cell::{Cell, Column, Type};
pub(crate) use entry::{entry_point, on_load};
pub use function::{Columns, Defaults, Function, Request};
pub use macros::{Macro, macros};
