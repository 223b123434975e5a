//! `rocklake_source`: the catalog and data root that a call would read.

use crate::duck::{Columns, Function, Request, Rows, Type, cells};
use crate::error::Result;
use crate::functions::source::{self, CATALOG, CHECKPOINT, LAKE, Opened, STORAGE};

pub static FUNCTION: Function = Function {
    name: "rocklake_source",
    summary: "Shows which catalog and data root a call reads, once defaults and the environment are applied.",
    positional: None,
    named: &[CATALOG, LAKE, STORAGE, CHECKPOINT],
    columns: Columns::Fixed(&[("catalog", Type::Text), ("data_root", Type::Text)]),
    run,
};

fn run(request: &Request, rows: &mut Rows) -> Result<()> {
    let (catalog, data_root) = match source::either(request)?.open(request.call)? {
        Opened::RockLake(catalog) => (catalog.location().to_string(), catalog.data_root()?),
        Opened::DuckLake(metadata) => (metadata.address().to_string(), metadata.data_root()?),
    };
    rows.push(cells![
        catalog,
        data_root.known().map(|root| root.to_string())
    ])
}
