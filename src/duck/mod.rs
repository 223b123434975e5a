//! The only code that knows DuckDB's C API, and the only `unsafe`.

#![allow(unsafe_code)]

mod arguments;
mod batch;
mod callbacks;
mod cell;
mod entry;
mod function;
mod interrupt;
mod macros;
mod progress;
mod settings;
mod values;
mod vectors;
mod worker;

pub use arguments::{Argument, Arguments, Kind, Parameter};
pub use batch::Rows;
pub(crate) use cell::cells;
pub use cell::{Cell, Column, Type};
pub use function::{Columns, Defaults, Function, Request};
