//! `rocklake_repair` and `rocklake_undo_repair`, and the rows in which every change to a catalog is shown.

use std::cell::LazyCell;

use serde_json::{Value, json};

use super::findings::FILE_DEPTHS;
use super::source::{self, CATALOG, Either, LAKE, STORAGE};
use crate::catalog::{classify, decoded_json, key_text};
use crate::checks::engine::Input;
use crate::checks::{FileDepth, Group};
use crate::duck::Type::{Int, Json, Text};
use crate::duck::{Arguments, Cell, Column, Columns, Function, Kind, Parameter, Request, Rows};
use crate::error::{Error, Result};
use crate::repair::{self, Report, Step};
use crate::verify::registry;

pub(super) const CONFIRM: &[Parameter] = &[Parameter::new("confirm", Kind::Bool)];

pub(super) const COLUMNS: &[Column] = &[
    ("code", Text),
    ("repair", Text),
    ("action", Text),
    ("check_id", Text),
    ("key", Text),
    ("before", Json),
    ("after", Json),
    ("reason", Text),
    ("risk", Text),
    ("status", Text),
    ("plan_id", Text),
    ("repair_id", Text),
    ("advice", Text),
    ("errors_before", Int),
    ("errors_after", Int),
    ("sql", Text),
];

pub static REPAIR: Function = Function {
    name: "rocklake_repair",
    summary: "Plans repairs, and with confirm := true writes them to the catalog in one batch.",
    positional: None,
    named: &[
        CATALOG,
        LAKE,
        STORAGE,
        CONFIRM,
        &[
            Parameter::new("repairs", Kind::TextList),
            Parameter::new("plan_id", Kind::Text),
            Parameter::new("files", Kind::Text),
            Parameter::new("register_files", Kind::TextList),
            Parameter::new("retire_files", Kind::TextList),
            source::TABLES,
        ],
    ],
    columns: Columns::Fixed(COLUMNS),
    run,
};

pub static UNDO: Function = Function {
    name: "rocklake_undo_repair",
    summary: "Shows what a repair changed, and with confirm := true writes the earlier values back.",
    positional: Some(Parameter::new("repair_id", Kind::Text)),
    named: &[CATALOG, LAKE, STORAGE, CONFIRM],
    columns: Columns::Fixed(COLUMNS),
    run: |request, rows| {
        let (id, confirm) = (
            request.arguments.required_text("repair_id")?,
            request.arguments.flag("confirm"),
        );
        let watch = repair::Request::default().watch;
        let report = match source::either(request)? {
            Either::RockLake(source) => repair::undo(request.call, &source, id, confirm, watch)?,
            Either::DuckLake(source) => repair::plain::undo(request.call, &source, id, confirm)?,
        };
        emit(&report, rows)
    },
};

fn run(request: &Request, rows: &mut Rows) -> Result<()> {
    let mut wanted = wanted(request.arguments)?;
    if !source::table_names(request.arguments)?.is_empty() {
        let opened = source::either(request)?.open(request.call)?;
        wanted.tables = source::selected_tables(request.arguments, opened.lake())?;
    }
    let report = match source::either(request)? {
        Either::RockLake(source) => repair::repair(request.call, &source, &wanted)?,
        Either::DuckLake(source) => repair::plain::repair(request.call, &source, &wanted)?,
    };
    emit(&report, rows)
}

pub(super) fn plan_id(arguments: &Arguments) -> Option<String> {
    let typed = arguments.text("plan_id")?;
    Some(typed.trim().to_ascii_lowercase())
}

fn wanted(arguments: &Arguments) -> Result<repair::Request> {
    let mut wanted = match arguments.texts("repairs") {
        Some(names) => named_repairs(names)?,
        None => repair::Request::default(),
    };
    wanted.files = arguments.choice("files", FILE_DEPTHS)?.or(wanted.files);
    wanted.register_files = paths(arguments, "register_files")?;
    wanted.retire_files = paths(arguments, "retire_files")?;
    wanted.confirm = arguments.flag("confirm");
    wanted.plan_id = plan_id(arguments);
    Ok(wanted)
}

/// Each name is `all`, a group or a check id.
pub(super) fn named_repairs(names: &[String]) -> Result<repair::Request> {
    let unknown = |problem: String| {
        let known: Vec<_> = Group::ALL.iter().map(|group| group.name()).collect();
        Error::BadArgument(format!(
            "{problem}. The groups are {}. It also takes 'all', and the ids that rocklake_checks() lists.",
            known.join(", ")
        ))
    };
    if names.is_empty() {
        return Err(unknown(
            "repairs is empty; leave it out for the safe ones".into(),
        ));
    }
    let checks = registry();
    let mut wanted = repair::Request::none();
    for name in names {
        let is_named = |own: &str| own.eq_ignore_ascii_case(name.trim());
        if is_named("all") {
            wanted.is_all = true;
            wanted.groups.extend(repair::Request::all().groups);
        } else if let Some(&group) = Group::ALL.iter().find(|group| is_named(group.name())) {
            wanted.groups.insert(group);
        } else if let Some(registered) = checks.iter().find(|own| is_named(own.check.id)) {
            wanted.checks.insert(registered.check.id);
            if registered.check.reads.contains(&Input::Pages) {
                wanted.files = Some(FileDepth::Data);
            }
        } else {
            return Err(unknown(format!("{name:?} is no repair group")));
        }
    }
    Ok(wanted)
}

fn paths(arguments: &Arguments, parameter: &str) -> Result<Vec<String>> {
    let typed = arguments.texts(parameter).unwrap_or_default();
    if typed.iter().any(|path| path.trim().is_empty()) {
        return Err(Error::BadArgument(format!(
            "{parameter} holds an empty path. Take the paths from the plan's advice."
        )));
    }
    Ok(typed.to_vec())
}

pub(super) fn emit(report: &Report, rows: &mut Rows) -> Result<()> {
    for (position, step) in report.steps.iter().enumerate() {
        let origin = &step.origin;
        let values = LazyCell::new(|| values_of(step));
        rows.push_with(|column| match column {
            "code" => format!("R{:03}", position + 1).into(),
            "repair" => origin.repair.as_ref().into(),
            "action" => origin.action.as_ref().into(),
            "check_id" => origin.check_id.as_ref().into(),
            "key" => key_of(step).into(),
            "before" => values.0.as_ref().into(),
            "after" => values.1.as_ref().into(),
            "reason" => origin.reason.as_str().into(),
            "risk" => step.risk().into(),
            "status" => step.status.name().into(),
            "plan_id" => report.plan_id.as_str().into(),
            "repair_id" => report.repair_id.as_ref().into(),
            "advice" => step.advice.as_ref().into(),
            "errors_before" => report.errors_before.into(),
            "errors_after" => report.errors_after.into(),
            "sql" => step.sql.as_ref().into(),
            _ => Cell::Unknown,
        })?;
    }
    Ok(())
}

pub(super) fn key_of(step: &Step) -> Option<String> {
    match &step.key {
        Some(key) => Some(key_text(key)),
        None => step.object.clone(),
    }
}

/// The value before and after the step, with secrets redacted.
pub(super) fn values_of(step: &Step) -> (Option<Value>, Option<Value>) {
    let of_plain_lake = |image: &Option<Vec<u8>>| image.as_deref().and_then(repair::plain::shown);
    let Some(key) = &step.key else {
        let (before, after) = (of_plain_lake(&step.before), of_plain_lake(&step.after));
        if before.is_some() || after.is_some() {
            return (before, after);
        }
        let file = |sealing: &str| {
            step.object
                .as_ref()
                .map(|_| json!({"wal_file": sealing, "rows": 0}))
        };
        return (file("plaintext"), file("encrypted"));
    };
    let show = |value: &Vec<u8>| match classify(key).map(|entity| (entity, entity.decode(value))) {
        Some((entity, Ok(decoded))) => decoded_json(entity, key, &decoded, false),
        _ => json!({"undecodable_bytes": value.len()}),
    };
    (
        step.before.as_ref().map(show),
        step.after.as_ref().map(show),
    )
}
