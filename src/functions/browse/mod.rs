//! The functions that browse any SlateDB database, and Slap's data.

mod bytes;
mod location;
mod slatedb_info;
mod slatedb_objects;
mod slatedb_rows;

use crate::duck::Function;

pub static ALL: &[&Function] =
    &[&slatedb_rows::SCAN, &slatedb_rows::GET, &slatedb_info::FUNCTION, &slatedb_objects::FUNCTION];
