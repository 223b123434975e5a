//! `rocklake_read_sql`, which the macro `rocklake_doctor.read` runs.

use super::source::{self, CATALOG, CHECKPOINT, Either, LAKE, SNAPSHOT, STORAGE};
use crate::catalog::Catalog;
use crate::duck::{Columns, Function, Kind, Parameter, Request, Rows, cells};
use crate::ducklake::Metadata;
use crate::error::Result;
use crate::read::{self, TableAt, Wishes};

/// `sql/macros/read.sql` passes the parameters in this order.
pub static FUNCTION: Function = Function {
    name: "rocklake_read_sql",
    summary: "Gives the query that rocklake_doctor.read runs.",
    positional: Some(Parameter::new("table_name", Kind::Text)),
    named: &[
        SNAPSHOT,
        &[
            Parameter::new("lineage", Kind::Bool),
            Parameter::new("reveal_secrets", Kind::Bool),
        ],
        CATALOG,
        LAKE,
        STORAGE,
        CHECKPOINT,
    ],
    columns: Columns::OneText,
    run,
};

fn run(request: &Request, rows: &mut Rows) -> Result<()> {
    let (call, arguments) = (request.call, request.arguments);
    let name = arguments.required_text("table_name")?;
    let choice = source::snapshot_choice(arguments)?.unwrap_or_default();
    // The catalog is closed before any file is looked at.
    let (table, options) = match source::either(request)? {
        Either::RockLake(source) => (
            TableAt::in_rocklake(&Catalog::open(call, &source)?, name, choice)?,
            source.options,
        ),
        Either::DuckLake(source) => (
            TableAt::in_ducklake(&Metadata::open(call, &source)?, name, choice)?,
            source.options,
        ),
    };
    let wishes = Wishes {
        with_lineage: arguments.flag("lineage"),
        reveals_keys: arguments.flag("reveal_secrets"),
    };
    rows.push(cells![read::query(call, &options, &table, wishes)?])
}
