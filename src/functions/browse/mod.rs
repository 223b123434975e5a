//! The functions that browse any SlateDB database, and Slap's data.

mod bytes;
mod location;
mod slap;
mod slatedb_info;
mod slatedb_objects;
mod slatedb_rows;
mod slatedb_verify;

use crate::duck::Function;

pub static ALL: &[&Function] = &[
    &slatedb_rows::SCAN,
    &slatedb_rows::GET,
    &slatedb_info::FUNCTION,
    &slatedb_objects::FUNCTION,
    &slatedb_verify::FUNCTION,
    &slap::shards::FUNCTION,
    &slap::scan::FUNCTION,
    &slap::kv::FUNCTION,
    &slap::streams::FUNCTION,
    &slap::producers::FUNCTION,
    &slap::retention::FUNCTION,
    &slap::messages::FUNCTION,
    &slap::lineage::FUNCTION,
    &slap::files::FILES,
    &slap::files::INTENTS,
    &slap::files::OBJECTS,
    &slap::object::FUNCTION,
    &slap::logs::FUNCTION,
    &slap::log::FUNCTION,
    &slap::yjs::UPDATES,
    &slap::yjs::CONTENT,
];
