//! `rocklake_baseline`: today's findings and last commit, for later checks to compare with.

use super::findings;
use super::source::{self, CATALOG, CHECKPOINT, LAKE, STORAGE};
use crate::duck::Type::Json;
use crate::duck::{Columns, Function, Kind, Parameter, Request, Rows, cells};
use crate::error::Result;
use crate::verify::Baseline;

const OWN: &[Parameter] = &[
    Parameter::new("files", Kind::Text),
    Parameter::new("checks", Kind::TextList),
    Parameter::new("skip_checks", Kind::TextList),
    source::TABLES,
];

pub static FUNCTION: Function = Function {
    name: "rocklake_baseline",
    summary: "Records the catalog's findings and last commit as JSON. A check with baseline := then fails only on what is new.",
    positional: None,
    named: &[CATALOG, LAKE, STORAGE, CHECKPOINT, OWN],
    columns: Columns::Fixed(&[("baseline", Json)]),
    run,
};

fn run(request: &Request, rows: &mut Rows) -> Result<()> {
    let (outcome, repairs) = findings::check_for_baseline(request, &findings::options(request)?)?;
    let json = Baseline::of(&outcome, &repairs)?.to_json()?;
    rows.push(cells![&json])
}
