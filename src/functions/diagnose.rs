//! `rocklake_diagnose`: the checks summed up in one row, in the shape of `rocklake diagnose --json`.

use super::findings::{self, CHECKING, CODED_FINDING, SELECTION};
use super::source::{CATALOG, CHECKPOINT, LAKE, STORAGE};
use crate::duck::Type::{Int, List, Struct, Text};
use crate::duck::{Cell, Columns, Function, Request, Rows, cells};
use crate::error::Result;

pub static FUNCTION: Function = Function {
    name: "rocklake_diagnose",
    summary: "Runs every check and returns one row with an overall status; with fail_on it is a CI gate.",
    positional: None,
    named: &[CATALOG, LAKE, STORAGE, CHECKPOINT, CHECKING, SELECTION],
    columns: Columns::Fixed(&[
        ("format_version", Int),
        ("writer_epoch", Int),
        ("latest_snapshot_id", Int),
        ("retain_from", Int),
        ("schema_count", Int),
        ("table_count", Int),
        ("data_file_count", Int),
        ("secondary_index_entries_checked", Int),
        ("secondary_index_gaps", Int),
        ("orphan_files", List(&Text)),
        ("snapshot_gaps", List(&Int)),
        ("findings", List(&Struct(CODED_FINDING))),
        ("overall_status", Text),
        ("stored_status", Text),
        ("serving_status", Text),
        ("left_out", List(&Text)),
        ("storage", Text),
    ]),
    run,
};

fn run(request: &Request, rows: &mut Rows) -> Result<()> {
    let (outcome, omissions) = findings::check_and_list_omissions(request)?;
    let vitals = outcome.vitals.as_ref();
    let figures = &outcome.bookkeeping;
    rows.push(cells![
        figures.format_version,
        figures.writer_epoch,
        outcome.history.as_ref().map(|history| history.latest.0),
        figures.retain_from,
        vitals.map(|vitals| vitals.schemas),
        vitals.map(|vitals| vitals.tables),
        vitals.map(|vitals| vitals.data_files),
        figures.index_entries,
        figures.index_gaps,
        vitals
            .and_then(|vitals| vitals.orphan_files.as_ref())
            .map(Cell::list),
        figures
            .snapshot_gaps
            .as_ref()
            .map(|ids| Cell::list(ids.iter().copied())),
        Cell::list(findings::coded(&outcome, true).chain(findings::coded(&outcome, false))),
        outcome.status(),
        outcome.stored_status(),
        outcome.serving_status(),
        Cell::list(omissions),
        &outcome.location,
    ])
}
