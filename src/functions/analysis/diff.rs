//! `rocklake_diff`: what differs between two snapshots or two catalogs.

use std::collections::BTreeSet;

use crate::analysis::{Change, Difference, Lake, State, diff};
use crate::duck::{Cell, Columns, Function, Kind, Parameter, Request, Rows, Type};
use crate::ducklake::Snapshots;
use crate::error::{Error, Result};
use crate::functions::source::{self, CATALOG, CHECKPOINT, Either, Given, LAKE, Opened, STORAGE};
use crate::lake::{SnapshotChoice, TableId};
use crate::store::{EncryptionKey, Moment};

const OWN: &[Parameter] = &[
    Parameter::new("from_snapshot", Kind::Int),
    Parameter::new("to_snapshot", Kind::Int),
    Parameter::new("other_catalog", Kind::Text),
    Parameter::new("other_encryption_key", Kind::Text),
    Parameter::new("other_storage_options", Kind::TextMap),
    Parameter::new("other_metadata_schema", Kind::Text),
    source::TABLES,
];

pub static FUNCTION: Function = Function {
    name: "rocklake_diff",
    summary: "Lists what was added, removed or changed between two snapshots, or between two catalogs.",
    positional: None,
    named: &[CATALOG, LAKE, STORAGE, CHECKPOINT, OWN],
    columns: Columns::Fixed(&[
        ("change", Type::Text),
        ("entity", Type::Text),
        ("schema_name", Type::Text),
        ("table_name", Type::Text),
        ("name", Type::Text),
        ("table_id", Type::Int),
        ("snapshot_id", Type::Int),
        ("before", Type::Json),
        ("after", Type::Json),
    ]),
    run,
};

fn run(request: &Request, rows: &mut Rows) -> Result<()> {
    let arguments = request.arguments;
    let (from, to) = (
        arguments.unsigned("from_snapshot")?,
        arguments.unsigned("to_snapshot")?,
    );
    let own_source = source::either(request)?;
    let other_source = other_source(request)?;
    let own = own_source.open(request.call)?;
    let other = other_source
        .map(|source| source.open(request.call))
        .transpose()?;
    let to = state(other.as_ref().unwrap_or(&own), to)?;
    let from = match (from, &other) {
        (None, None) => Some(snapshot_before(&own, to.snapshot)?),
        _ => from,
    };
    let from = state(&own, from)?;
    let names = source::table_names(arguments)?;
    if names.is_empty() {
        return diff(from, to, |difference| emit(&difference, rows));
    }
    let (old_tables, new_tables) = tables_of_both(names, from.lake, to.lake)?;
    diff(from, to, |difference| {
        let selected = match difference.change {
            Change::Removed => &old_tables,
            Change::Added | Change::Changed => &new_tables,
        };
        match difference.table_id {
            Some(id) if selected.contains(&TableId(id)) => emit(&difference, rows),
            _ => Ok(()),
        }
    })
}

/// Two catalogs give a table different ids, and one of them may lack it.
fn tables_of_both(
    typed: &[String],
    old: Lake,
    new: Lake,
) -> Result<(BTreeSet<TableId>, BTreeSet<TableId>)> {
    let old_names = old.table_names()?;
    let new_names = new.table_names()?;
    let mut old_tables = BTreeSet::new();
    let mut new_tables = BTreeSet::new();
    for name in typed.chunks(1) {
        match (old_names.find_tables(name), new_names.find_tables(name)) {
            (Err(error), Err(_)) => return Err(error),
            (in_old, in_new) => {
                old_tables.extend(in_old.unwrap_or_default());
                new_tables.extend(in_new.unwrap_or_default());
            }
        }
    }
    Ok((old_tables, new_tables))
}

fn state(opened: &Opened, snapshot: Option<u64>) -> Result<State<'_>> {
    let choice = snapshot.map(SnapshotChoice::Id).unwrap_or_default();
    Ok(match opened {
        Opened::RockLake(catalog) => State {
            lake: Lake::RockLake(catalog),
            snapshot: catalog.snapshot(choice)?,
        },
        Opened::DuckLake(metadata) => State {
            lake: Lake::DuckLake(metadata),
            snapshot: Snapshots::read(metadata)?.choose(choice)?.id.0,
        },
    })
}

/// The retained one, or else the oldest.
fn snapshot_before(opened: &Opened, snapshot: u64) -> Result<u64> {
    Ok(match opened {
        Opened::RockLake(catalog) => snapshot.saturating_sub(1).max(catalog.header.floor),
        Opened::DuckLake(metadata) => Snapshots::read(metadata)?.before(snapshot),
    })
}

/// The other catalog is reached like the first, unless it has its own key or options.
fn other_source(request: &Request) -> Result<Option<Either>> {
    let arguments = request.arguments;
    let key = arguments.text("other_encryption_key");
    let schema = arguments.text("other_metadata_schema");
    let has_options = arguments.map("other_storage_options").is_some();
    let Some(catalog) = arguments.text("other_catalog") else {
        if key.is_some() || schema.is_some() || has_options {
            return Err(Error::BadArgument(
                "other_encryption_key, other_metadata_schema and other_storage_options describe other_catalog, \
                 which is missing. Give it too."
                    .into(),
            ));
        }
        return Ok(None);
    };
    let own = Given::of(request)?;
    let key = match key {
        Some(key) => Some(EncryptionKey::from_hex(key)?),
        None => own.key.map(EncryptionKey::if_needed),
    };
    let options = if has_options {
        source::storage_options(arguments, "other_storage_options")?
    } else {
        own.options
    };
    let other = Given {
        catalog: catalog.to_owned(),
        metadata_schema: schema.map(str::to_owned),
        data_root: None,
        key,
        options,
        moment: Moment::Newest,
    };
    other.resolve(request).map(Some)
}

fn emit(difference: &Difference, rows: &mut Rows) -> Result<()> {
    rows.push_with(|column| match column {
        "change" => match difference.change {
            Change::Added => "added".into(),
            Change::Removed => "removed".into(),
            Change::Changed => "changed".into(),
        },
        "entity" => difference.entity.name.into(),
        "schema_name" => difference.schema_name.into(),
        "table_name" => difference.table_name.into(),
        "name" => difference.name.as_ref().into(),
        "table_id" => difference.table_id.into(),
        "snapshot_id" => difference.snapshot_id.into(),
        "before" => difference.before.into(),
        "after" => difference.after.into(),
        _ => Cell::Unknown,
    })
}
