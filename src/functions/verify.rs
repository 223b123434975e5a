//! `rocklake_verify` and `rocklake_verify_report`: the findings as rows, and the whole run as one.

use super::findings::{self, CHECKING, CODED_FINDING, FINDING, SELECTION};
use super::source::{CATALOG, CHECKPOINT, LAKE, SNAPSHOT, STORAGE};
use crate::checks::CheckRun;
use crate::duck::Type::{Double, Int, List, Struct, Text};
use crate::duck::{Cell, Column, Columns, Function, Parameter, Request, Rows, cells};
use crate::error::Result;

const NAMED: &[&[Parameter]] = &[
    CATALOG, LAKE, STORAGE, CHECKPOINT, SNAPSHOT, SELECTION, CHECKING,
];

pub static VERIFY: Function = Function {
    name: "rocklake_verify",
    summary: "Checks every retained snapshot of a catalog, and returns one row per finding.",
    positional: None,
    named: NAMED,
    columns: Columns::Fixed(FINDING),
    run: |request, rows| {
        findings::check(request)?
            .findings
            .iter()
            .try_for_each(|finding| rows.push(findings::finding_cells(finding)))
    },
};

const CHECK_RUN: &[Column] = &[
    ("check_id", Text),
    ("category", Text),
    ("status", Text),
    ("checked", Int),
    ("failed", Int),
    ("duration_ms", Double),
    ("skipped", Text),
];

pub static REPORT: Function = Function {
    name: "rocklake_verify_report",
    summary: "Returns a whole run of rocklake_verify as one row, with what each check looked at.",
    positional: None,
    named: NAMED,
    columns: Columns::Fixed(&[
        ("storage", Text),
        ("snapshot", Int),
        ("duration_ms", Double),
        ("errors", List(&Struct(CODED_FINDING))),
        ("warnings", List(&Struct(CODED_FINDING))),
        (
            "summary",
            Struct(&[("errors", Int), ("warnings", Int), ("rows_checked", Int)]),
        ),
        ("checks", List(&Struct(CHECK_RUN))),
        ("left_out", List(&Text)),
    ]),
    run: report,
};

fn report(request: &Request, rows: &mut Rows) -> Result<()> {
    let (outcome, omissions) = findings::check_and_list_omissions(request)?;
    let total = |errors| outcome.occurrences(|finding| finding.priority.is_error() == errors);
    rows.push(cells![
        &outcome.location,
        outcome.snapshot.map(|id| id.0),
        request.call.elapsed_ms(),
        Cell::list(findings::coded(&outcome, true)),
        Cell::list(findings::coded(&outcome, false)),
        Cell::Struct(cells![total(true), total(false), outcome.rows_checked]),
        Cell::list(outcome.runs.iter().map(check_run)),
        Cell::list(omissions),
    ])
}

fn check_run(run: &CheckRun) -> Cell<'_> {
    let ran = |value| Some(value).filter(|_| run.skipped.is_none() || run.failed > 0);
    let duration = run.duration.as_micros() as f64 / 1000.0;
    Cell::Struct(cells![
        run.check.id,
        run.check.category.name(),
        run.status(),
        ran(run.checked),
        ran(run.failed),
        duration,
        run.skipped.as_ref()
    ])
}
