//! Turns one table at one snapshot into a DuckDB query over its Parquet files and inlined rows.
//!
//! The query runs in the caller's DuckDB, so filters and projections reach its Parquet reader. Text from the catalog
//! enters it only through `sql.rs`.

mod columns;
mod ducklake;
mod identify;
mod inlined;
mod opened;
mod projection;
mod rocklake;
mod scans;
mod sql;
mod table;

pub use table::TableAt;

use crate::error::Result;
use crate::store::{Call, StorageOptions};

#[derive(Clone, Copy)]
pub struct Wishes {
    /// Adds the columns `data_file_id` and `row_id`.
    pub with_lineage: bool,
    /// The query can read encrypted files only if it holds their keys.
    pub reveals_keys: bool,
}

pub fn query(
    call: &Call,
    options: &StorageOptions,
    table: &TableAt,
    wishes: Wishes,
) -> Result<String> {
    let columns = columns::at(table, table.snapshot)?;
    let files = opened::open(call, options, table)?;
    let mut parts = scans::selects(table, &columns, &files, wishes)?;
    parts.extend(inlined::selects(table, &columns, wishes)?);

    let mut names: Vec<_> = columns.iter().map(|own| sql::name(&own.name)).collect();
    let mut types: Vec<_> = columns.iter().map(|own| own.sql_type.as_str()).collect();
    if wishes.with_lineage {
        names.extend(["data_file_id".into(), "row_id".into()]);
        types.extend(["BIGINT"; 2]);
    }
    if parts.is_empty() {
        let nulls = types.iter().map(|own| sql::cast("NULL", own));
        parts.push(format!("SELECT {} WHERE false", sql::listed(nulls)));
    }
    Ok(format!(
        "SELECT * FROM ({}) AS lake_table({})",
        sql::union_all(&parts),
        names.join(", ")
    ))
}
