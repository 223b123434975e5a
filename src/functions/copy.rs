//! `rocklake_copy` and `rocklake_rebuild`: the functions that write a new catalog.

use super::findings::FILE_DEPTHS;
use super::repair::named_repairs;
use super::source::{self, CATALOG, CHECKPOINT, Either, Given, LAKE, STORAGE};
use crate::catalog;
use crate::copy::{self, Place, Remark, Report};
use crate::duck::Type::{Bool, Int, List, Text};
use crate::duck::{Cell, Column, Columns, Function, Kind, Parameter, Request, Rows, cells};
use crate::ducklake::{self, Address, Backend};
use crate::error::{Error, Result};
use crate::store::{EncryptionKey, Location, Moment, StorageOptions};

/// A target with one of these endings was surely meant to be a file, and not a RockLake directory.
const FILE_ENDINGS: [&str; 5] = [".ducklake", ".duckdb", ".db", ".sqlite", ".sqlite3"];

const TARGET: &[Parameter] = &[
    Parameter::new("target_encryption_key", Kind::Text),
    Parameter::new("target_metadata_schema", Kind::Text),
    Parameter::new("target_storage_options", Kind::TextMap),
    Parameter::new("files", Kind::Text),
    Parameter::new("confirm", Kind::Bool),
    Parameter::new("plan_id", Kind::Text),
];

const COLUMNS: &[Column] = &[
    ("schema_name", Text),
    ("table_name", Text),
    ("verdict", Text),
    ("status", Text),
    ("data_files", Int),
    ("delete_files", Int),
    ("inlined_rows", Int),
    ("repaired", List(&Text)),
    ("lost", List(&Text)),
    ("uncertain", List(&Text)),
    ("notes", List(&Text)),
    ("table_id", Int),
    ("is_dropped", Bool),
    ("plan_id", Text),
];

pub static COPY: Function = Function {
    name: "rocklake_copy",
    summary: "Plans a copy of a catalog to a new RockLake or DuckLake catalog, and with confirm := true writes it.",
    positional: Some(Parameter::new("target", Kind::Text)),
    named: &[
        CATALOG,
        LAKE,
        STORAGE,
        CHECKPOINT,
        TARGET,
        &[
            Parameter::new("repairs", Kind::TextList),
            Parameter::new("salvage", Kind::Bool),
        ],
    ],
    columns: Columns::Fixed(COLUMNS),
    run: run_copy,
};

pub static REBUILD: Function = Function {
    name: "rocklake_rebuild",
    summary: "Plans a new catalog from a lake's Parquet files alone, lists what it must guess, and with confirm := true writes it.",
    positional: Some(Parameter::new("target", Kind::Text)),
    named: &[&[Parameter::new("data_root", Kind::Text)], STORAGE, TARGET],
    columns: Columns::Fixed(COLUMNS),
    run: run_rebuild,
};

/// The data root is never inherited from `rocklake_use`, which may be about another lake.
fn run_rebuild(request: &Request, rows: &mut Rows) -> Result<()> {
    let (own, used) = (request.arguments, request.defaults.get());
    let data_root = Location::parse(own.required_text("data_root")?)?;
    let has_own_options = own.map("storage_options").is_some();
    let options =
        source::storage_options(if has_own_options { own } else { &used }, "storage_options")?;
    let target = target(request, options.clone())?;
    let report = copy::rebuild(request.call, data_root, &options, target, &wanted(request)?)?;
    emit(&report, rows)
}

fn run_copy(request: &Request, rows: &mut Rows) -> Result<()> {
    let given = Given::of(request)?;
    let target = target(request, given.options.clone())?;
    let source = match given.resolve(request)? {
        Either::RockLake(source) => Place::RockLake(source),
        Either::DuckLake(source) => Place::DuckLake(source),
    };
    let mut wanted = wanted(request)?;
    if let Some(names) = request.arguments.texts("repairs") {
        let mut repairs = named_repairs(names)?;
        repairs.files = wanted.files.or(repairs.files);
        wanted.repairs = Some(repairs);
    }
    emit(&copy::copy(request.call, &source, target, &wanted)?, rows)
}

fn wanted(request: &Request) -> Result<copy::Request> {
    let arguments = request.arguments;
    Ok(copy::Request {
        repairs: None,
        files: arguments.choice("files", FILE_DEPTHS)?,
        salvage: arguments.flag("salvage"),
        confirm: arguments.flag("confirm"),
        plan_id: arguments
            .text("plan_id")
            .map(|id| id.trim().to_ascii_lowercase()),
    })
}

/// `options` are those with which the data files are reached. A RockLake target has them too, unless it has its own.
fn target(request: &Request, options: StorageOptions) -> Result<Place> {
    let arguments = request.arguments;
    let text = arguments.required_text("target")?;
    let schema = arguments.text("target_metadata_schema").map(str::to_owned);
    let key = arguments.text("target_encryption_key");
    let address = Address::parse_new(text, request.call.access(), request.host)?;
    let has_schemas = |address: &Address| address.backend() != Backend::Sqlite;
    if schema.is_some() && !address.as_ref().is_some_and(has_schemas) {
        return Err(Error::BadArgument(
            "target_metadata_schema is for a DuckLake in a DuckDB file or in PostgreSQL. Leave it out.".into(),
        ));
    }
    if let Some(address) = address {
        if key.is_some() {
            return Err(Error::BadArgument(
                "target_encryption_key is for a RockLake target. Leave it out.".into(),
            ));
        }
        return Ok(Place::DuckLake(ducklake::Source {
            address,
            schema,
            data_root: None,
            options,
            host: request.host.clone(),
        }));
    }
    let location = Location::parse(text)?;
    let name = text.trim_end().to_ascii_lowercase();
    if FILE_ENDINGS.iter().any(|ending| name.ends_with(ending)) {
        return Err(Error::BadArgument(format!(
            "the target {location} looks like a database file. For a DuckLake, start it with ducklake: or \
             ducklake:sqlite:. For a RockLake directory of that name, end it with a slash."
        )));
    }
    Ok(Place::RockLake(catalog::Source {
        location,
        data_root: None,
        moment: Moment::Newest,
        key: key.map(EncryptionKey::from_hex).transpose()?,
        options: match arguments.map("target_storage_options") {
            Some(_) => source::storage_options(arguments, "target_storage_options")?,
            None => options,
        },
    }))
}

fn emit(report: &Report, rows: &mut Rows) -> Result<()> {
    let ledger = &report.ledger;
    let status = if report.is_written {
        "written"
    } else {
        "planned"
    };
    for (table_id, account) in ledger.accounts() {
        let table = table_id.and_then(|id| ledger.table(id));
        let remarks = |remark| Cell::list(account.remarks(remark));
        rows.push(cells![
            table.and_then(|table| ledger.schema_name(table.schema_id)),
            table.map(|table| &table.table_name),
            account.verdict(),
            status,
            account.data_files,
            account.delete_files,
            account.inlined_rows,
            remarks(Remark::Repaired),
            remarks(Remark::Lost),
            remarks(Remark::Uncertain),
            remarks(Remark::Note),
            table_id,
            table.map(|table| table.end_snapshot.is_some()),
            &report.plan_id,
        ])?;
    }
    Ok(())
}
