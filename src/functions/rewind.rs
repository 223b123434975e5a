//! `rocklake_restore` and `rocklake_revert`: a new snapshot that takes back what happened to a table, or what one commit did.

use super::repair::{COLUMNS, CONFIRM, emit, plan_id};
use super::source::{self, CATALOG, Either, LAKE, SNAPSHOT, STORAGE};
use crate::duck::{Columns, Function, Kind, Parameter, Request, Rows};
use crate::error::{Error, Result};
use crate::lake::SnapshotId;
use crate::repair::{self, Rewind, RewindRequest};

const PLAN_ID: &[Parameter] = &[Parameter::new("plan_id", Kind::Text)];

pub static RESTORE: Function = Function {
    name: "rocklake_restore",
    summary: "Plans a snapshot in which a table is as it once was, dropped or not, and with confirm := true appends it.",
    positional: Some(Parameter::new("table", Kind::Text)),
    named: &[
        CATALOG,
        LAKE,
        STORAGE,
        SNAPSHOT,
        &[Parameter::new("as_name", Kind::Text)],
        CONFIRM,
        PLAN_ID,
    ],
    columns: Columns::Fixed(COLUMNS),
    run: |request, rows| {
        let rewind = Rewind::Restore {
            table: request.arguments.required_text("table")?.into(),
            at: source::snapshot_choice(request.arguments)?,
            as_name: request.arguments.text("as_name").map(String::from),
        };
        run(request, rewind, rows)
    },
};

pub static REVERT: Function = Function {
    name: "rocklake_revert",
    summary: "Plans a snapshot that takes back one commit and keeps the later ones, and with confirm := true appends it.",
    positional: Some(Parameter::new("snapshot_id", Kind::Int)),
    named: &[CATALOG, LAKE, STORAGE, CONFIRM, PLAN_ID],
    columns: Columns::Fixed(COLUMNS),
    run: |request, rows| {
        let Some(id) = request.arguments.unsigned("snapshot_id")? else {
            return Err(Error::BadArgument(
                "snapshot_id is NULL. rocklake_doctor.snapshots() lists the commits.".into(),
            ));
        };
        run(request, Rewind::Revert(SnapshotId(id)), rows)
    },
};

fn run(request: &Request, rewind: Rewind, rows: &mut Rows) -> Result<()> {
    let wanted = RewindRequest {
        rewind,
        confirm: request.arguments.flag("confirm"),
        plan_id: plan_id(request.arguments),
        watch: repair::Request::default().watch,
    };
    let report = match source::either(request)? {
        Either::RockLake(source) => repair::rewind(request.call, &source, &wanted)?,
        Either::DuckLake(source) => repair::plain::rewind(request.call, &source, &wanted)?,
    };
    emit(&report, rows)
}
