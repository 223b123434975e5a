//! `rocklake_verify_part`: one part of a check, with what it takes to merge the parts into the result of a single run.

use super::findings::{self, FINDING, SELECTION};
use super::source::{CATALOG, CHECKPOINT, LAKE, SNAPSHOT, STORAGE};
use crate::checks::Finding;
use crate::checks::rules::files::pages::ROW_ID_REPEATED;
use crate::duck::Type::{Int, List, Struct, Text};
use crate::duck::{Cell, Column, Columns, Function, Kind, Parameter, Request, Rows, cells};
use crate::error::Result;
use crate::verify::registry;

const OWN: &[Parameter] = &[
    Parameter::new("files", Kind::Text),
    Parameter::new("max_per_check", Kind::Int),
    Parameter::new("since_snapshot", Kind::Int),
    Parameter::new("part", Kind::Text),
    Parameter::new("row_ids", Kind::Bool),
];

const MERGEABLE: &[Column] = &[
    ("finding", Struct(FINDING)),
    ("sighting", List(&Int)),
    ("files", Int),
    ("repair", Text),
    ("manual_advice", Text),
];

pub static FUNCTION: Function = Function {
    name: "rocklake_verify_part",
    summary: "Runs one part of a check for the Python package's verify_in_parts, which merges the parts.",
    positional: None,
    named: &[CATALOG, LAKE, STORAGE, CHECKPOINT, SNAPSHOT, SELECTION, OWN],
    columns: Columns::Fixed(&[
        ("findings", List(&Struct(MERGEABLE))),
        ("check_ids", List(&Text)),
        (
            "withheld_repairs",
            List(&Struct(&[("repair", Text), ("table_id", Int)])),
        ),
    ]),
    run,
};

fn run(request: &Request, rows: &mut Rows) -> Result<()> {
    let mut options = findings::options(request)?;
    options.is_for_merging = true;
    // Row ids are compared among all the files of a table, so they have parts of their own.
    if request.arguments.flag("row_ids") {
        options.share.goes_by_table = true;
        let checks = registry().into_iter().map(|own| own.check.id);
        options
            .left_out
            .extend(checks.filter(|id| *id != ROW_ID_REPEATED.id));
    } else {
        options.left_out.insert(ROW_ID_REPEATED.id);
    }
    let (mut outcome, _) = findings::run_checks(request, &options, false)?;
    // Every part finds the same in the catalog.
    if options.share.part.is_some() {
        outcome
            .findings
            .retain(|finding| finding.sighting.is_some());
    }
    let withheld = outcome.withheld_repairs.iter();
    rows.push(cells![
        Cell::list(outcome.findings.iter().map(mergeable)),
        Cell::list(outcome.runs.iter().map(|run| run.check.id)),
        Cell::list(withheld.map(|(group, table)| Cell::Struct(cells![group.name(), table.0]))),
    ])
}

fn mergeable(finding: &Finding) -> Cell<'_> {
    Cell::Struct(cells![
        Cell::Struct(findings::finding_cells(finding)),
        finding
            .sighting
            .map(|sighting| Cell::list(sighting.order())),
        finding.sighting.and_then(|sighting| sighting.files),
        finding.fix.as_ref().map(|fix| fix.group.name()),
        finding.manual_advice.as_ref(),
    ])
}
