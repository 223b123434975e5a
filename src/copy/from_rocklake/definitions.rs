//! Schemas, tables, columns, views, macros and layouts. The rows that RockLake stored empty are left out, since
//! DuckLake refuses a lake that has them.

use std::collections::{HashMap, HashSet};

use uuid::Uuid;

use super::scan::{each, send_if};
use crate::catalog::entities::*;
use crate::catalog::system::InlinedInsert;
use crate::catalog::{Catalog, Stored, paths};
use crate::copy::ledger::Remark;
use crate::copy::outlet::Outlet;
use crate::error::Result;
use crate::lake::{Names, SchemaVersion};
use crate::store::KeyRange;

const STORED_EMPTY: &str = "that RockLake stored as an empty row must be created again.";

pub fn send(catalog: &Catalog, out: &mut Outlet) -> Result<Names> {
    let (mut schemas, mut tables) = (Vec::new(), Vec::new());
    each(catalog, out, |mut row: Schema, out| {
        fill_uuid(&mut row.schema_uuid, row.schema_id);
        fill_flag(&mut row.path_is_relative, row.path.as_deref());
        out.put_stored(&row)?;
        schemas.push(row.into());
        Ok(())
    })?;
    each(catalog, out, |mut row: Table, out| {
        fill_uuid(&mut row.table_uuid, row.table_id);
        fill_flag(&mut row.path_is_relative, row.path.as_deref());
        out.put_stored(&row)?;
        tables.push(row.into());
        Ok(())
    })?;
    send_columns(catalog, out)?;
    send_views_and_macros(catalog, out)?;
    send_layouts(catalog, out)?;
    send_if(catalog, out, |_: &Tag| true)?;
    send_if(catalog, out, |_: &ColumnTag| true)?;
    send_if(catalog, out, |row: &SchemaVersions| {
        !SchemaVersion::from(row.clone()).is_for_every_table()
    })?;
    Ok(Names::new(schemas, tables))
}

/// An import drops UUIDs and path flags, which DuckLake cannot take as NULL.
fn fill_uuid(uuid: &mut Option<String>, id: u64) {
    if uuid
        .as_deref()
        .is_none_or(|text| Uuid::try_parse(text).is_err())
    {
        *uuid = Some(Uuid::new_v5(&Uuid::NAMESPACE_OID, &id.to_be_bytes()).to_string());
    }
}

pub fn fill_flag(is_relative: &mut Option<bool>, path: Option<&str>) {
    is_relative.get_or_insert(path.is_none_or(paths::looks_relative));
}

fn send_columns(catalog: &Catalog, out: &mut Outlet) -> Result<()> {
    each(catalog, out, |mut row: Column, out| {
        if row.column_name.contains('\0') && has_inlined_rows(catalog, row.table_id)? {
            row.column_name = row.column_name.replace('\0', "\u{2400}");
            let why =
                "got \u{2400} in place of a NUL, with which DuckLake cannot read inlined rows.";
            out.ledger
                .count(Some(row.table_id), Remark::Note, 1, "column name", why);
        }
        if row.default_value.is_some() {
            row.default_value_type.get_or_insert("literal".into());
        }
        out.put_stored(&row)
    })
}

fn has_inlined_rows(catalog: &Catalog, table_id: u64) -> Result<bool> {
    let rows = KeyRange::prefix(&InlinedInsert::ENTITY.key(&[table_id]));
    Ok(catalog.database.scan(rows)?.next_row()?.is_some())
}

fn send_views_and_macros(catalog: &Catalog, out: &mut Outlet) -> Result<()> {
    each(catalog, out, |mut row: View, out| {
        if row.view_name.is_empty() {
            out.ledger
                .count(None, Remark::Lost, 1, "view", STORED_EMPTY);
            return Ok(());
        }
        fill_uuid(&mut row.view_uuid, row.view_id);
        row.dialect.get_or_insert("duckdb".into());
        row.column_aliases.get_or_insert_default();
        out.put_stored(&row)
    })?;
    let mut macros = HashSet::new();
    each(catalog, out, |row: Macro, out| {
        if row.macro_name.is_empty() {
            out.ledger
                .count(None, Remark::Lost, 1, "macro", STORED_EMPTY);
            return Ok(());
        }
        macros.insert(row.macro_id);
        out.put_stored(&row)
    })?;
    send_if(catalog, out, |row: &MacroImpl| {
        macros.contains(&row.macro_id)
    })?;
    send_if(catalog, out, |row: &MacroParameters| {
        macros.contains(&row.macro_id)
    })
}

fn send_layouts(catalog: &Catalog, out: &mut Outlet) -> Result<()> {
    let partitionings = send_owned(catalog, "partitioning", out, |row: &PartitionInfo| {
        (row.partition_id, row.table_id)
    })?;
    each(catalog, out, |mut row: PartitionColumn, out| {
        row.table_id = partitionings.get(&row.partition_id).copied();
        if row.table_id.is_none() {
            return Ok(());
        }
        row.transform.get_or_insert("identity".into());
        out.put_stored(&row)
    })?;
    let sort_orders = send_owned(catalog, "sort order", out, |row: &SortInfo| {
        (row.sort_id, row.table_id)
    })?;
    each(catalog, out, |mut row: SortExpression, out| {
        row.table_id = sort_orders.get(&row.sort_id).copied();
        if row.table_id.is_none() {
            return Ok(());
        }
        row.sort_direction.get_or_insert("ASC".into());
        row.null_order.get_or_insert("NULLS_LAST".into());
        out.put_stored(&row)
    })?;
    let mappings = send_owned(catalog, "name mapping", out, |row: &ColumnMapping| {
        (row.mapping_id, row.table_id)
    })?;
    send_if(catalog, out, |row: &NameMapping| {
        mappings.contains_key(&row.mapping_id)
    })
}

/// Passes on the rows that name a table, and returns each one's table by its id. `ids` gives both of a row.
fn send_owned<R: Stored>(
    catalog: &Catalog,
    noun: &'static str,
    out: &mut Outlet,
    ids: impl Fn(&R) -> (u64, u64),
) -> Result<HashMap<u64, u64>> {
    let mut owners = HashMap::new();
    each(catalog, out, |row: R, out| {
        let (id, table_id) = ids(&row);
        if table_id == 0 && out.ledger.table(table_id).is_none() {
            out.ledger.count(None, Remark::Lost, 1, noun, STORED_EMPTY);
            return Ok(());
        }
        owners.insert(id, table_id);
        out.put_stored(&row)
    })?;
    Ok(owners)
}
