//! `rocklake_scan` and `rocklake_get`: stored rows, decoded.

use std::cell::LazyCell;

use super::source::{self, CATALOG, CHECKPOINT, LAKE, STORAGE};
use crate::catalog::entities::{TABLE, Table};
use crate::catalog::{
    Catalog, Decoded, Fields, Selector, SnapshotChoice, Stored, classify, decoded_json,
    is_sensitive, key_text,
};
use crate::duck::{Cell, Column, Columns, Function, Kind, Parameter, Request, Rows, Type};
use crate::error::Result;
use crate::lake::SnapshotId;
use crate::store::{OwnedRow, Row};

const NAMED: &[&[Parameter]] = &[
    CATALOG,
    LAKE,
    STORAGE,
    CHECKPOINT,
    &[Parameter::new("reveal_secrets", Kind::Bool)],
];

const COLUMNS: &[Column] = &[
    ("key", Type::Text),
    ("entity", Type::Text),
    ("table_id", Type::Int),
    ("begin_snapshot", Type::Int),
    ("end_snapshot", Type::Int),
    ("decoded", Type::Json),
    ("encoding", Type::Text),
    ("raw_size", Type::Int),
    ("raw_key", Type::Blob),
    ("raw_value", Type::Blob),
    ("seq", Type::Int),
    ("error", Type::Text),
];

pub static SCAN: Function = Function {
    name: "rocklake_scan",
    summary: "Lists the stored rows under a key prefix, decoded, in key order.",
    positional: Some(Parameter::new("prefix", Kind::Text)),
    named: NAMED,
    columns: Columns::Fixed(COLUMNS),
    run: |request, rows| {
        emit_selected(
            request,
            Selector::parse(request.arguments.required_text("prefix")?)?,
            rows,
        )
    },
};

pub static GET: Function = Function {
    name: "rocklake_get",
    summary: "Returns the stored row under one key, decoded.",
    positional: Some(Parameter::new("key", Kind::Text)),
    named: NAMED,
    columns: Columns::Fixed(COLUMNS),
    run: |request, rows| {
        let key = request.arguments.required_text("key")?;
        emit_selected(request, Selector::parse(key)?.into_single(key)?, rows)
    },
};

fn emit_selected(request: &Request, selector: Selector, rows: &mut Rows) -> Result<()> {
    let source = source::either(request)?.only_rocklake(
        "It has SQL tables and no keys. Read them with rocklake_table, as in FROM rocklake_table('ducklake_table').",
    )?;
    let catalog = Catalog::open(request.call, &source)?;
    let reveal = request.arguments.flag("reveal_secrets");
    match selector {
        Selector::Table {
            id,
            newest,
            visible_at,
        } => table_versions(&catalog, id, newest, visible_at)?
            .iter()
            .try_for_each(|row| emit(row.as_row(), reveal, rows)),
        Selector::Keys { range, entity, .. } => {
            let mut scan = catalog.database.scan(range)?;
            while let Some(row) = scan.next_row()? {
                if entity.is_none_or(|wanted| classify(row.key).is_none_or(|own| own.is(wanted))) {
                    emit(row, reveal, rows)?;
                }
            }
            Ok(())
        }
    }
}

fn table_versions(
    catalog: &Catalog,
    id: u64,
    newest: bool,
    visible_at: Option<u64>,
) -> Result<Vec<OwnedRow>> {
    let visible_at = visible_at
        .map(|snapshot| catalog.snapshot(SnapshotChoice::Id(snapshot)))
        .transpose()?;
    let begin = |key: &[u8]| TABLE.id_in(key, "begin_snapshot");
    let is_visible = |row: Row, snapshot| match Table::from_value(row.value) {
        Ok(table) => table.lifetime().contains(SnapshotId(snapshot)),
        Err(_) => begin(row.key) <= Some(snapshot),
    };
    let (mut scan, mut versions) = (catalog.database.scan(TABLE.range())?, Vec::new());
    while let Some(row) = scan.next_row()? {
        if TABLE.id_in(row.key, "table_id") == Some(id)
            && visible_at.is_none_or(|snapshot| is_visible(row, snapshot))
        {
            versions.push(OwnedRow::from(row));
        }
    }
    Ok(if newest {
        versions
            .into_iter()
            .max_by_key(|row| begin(&row.key))
            .into_iter()
            .collect()
    } else {
        versions
    })
}

fn emit(row: Row, reveal: bool, rows: &mut Rows) -> Result<()> {
    let entity = LazyCell::new(|| classify(row.key));
    let decoded = LazyCell::new(|| match *entity {
        _ if row.needs_merge => {
            Err("the value is a merge operand, which RockLake never writes".to_owned())
        }
        Some(entity) => entity.decode(row.value),
        None => Err("the key has no known tag and shape".to_owned()),
    });
    let in_value = |name| match &*decoded {
        Ok(Decoded::Row(fields)) => fields.field(name).unsigned(),
        _ => None,
    };
    let number = |name| {
        entity
            .and_then(|entity| entity.id_in(row.key, name))
            .or_else(|| in_value(name))
    };
    rows.push_with(|column| match column {
        "key" => key_text(row.key).into(),
        "entity" => entity.map_or("unknown", |entity| entity.name).into(),
        "table_id" | "begin_snapshot" | "end_snapshot" => number(column).into(),
        "decoded" => entity
            .zip(decoded.as_ref().ok())
            .map(|(entity, value)| decoded_json(entity, row.key, value, reveal))
            .into(),
        "encoding" => entity.map(|entity| entity.form.name()).into(),
        "raw_size" => row.value.len().into(),
        "raw_key" => row.key.into(),
        "raw_value" => (reveal || !is_sensitive(row.key))
            .then_some(row.value)
            .into(),
        "seq" => row.seq.into(),
        "error" => decoded.as_ref().err().cloned().into(),
        _ => Cell::Unknown,
    })
}
