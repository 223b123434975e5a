//! From RockLake to RockLake: every key as it is.

use rustc_hash::FxHashMap;

use super::ledger::Ledger;
use super::new_catalog::NewCatalog;
use crate::catalog::entities::{DATA_FILE, DELETE_FILE, SCHEMA, Schema, TABLE, Table};
use crate::catalog::system::INLINED_INSERT;
use crate::catalog::{Catalog, Stored};
use crate::error::Result;
use crate::store::KeyRange;

pub fn copy_keys(catalog: &Catalog, target: &mut NewCatalog, ledger: &mut Ledger) -> Result<()> {
    // Data files come before delete files, which do not name their table.
    let mut owners = FxHashMap::default();
    let mut scan = catalog.database.scan(KeyRange::all())?;
    while let Some(row) = scan.next_row()? {
        if let Some([table_id, file_id]) = DATA_FILE.ids(row.key) {
            owners.insert(file_id, table_id);
            ledger.account(Some(table_id)).data_files += 1;
        } else if let Some([file_id, _]) = DELETE_FILE.ids(row.key) {
            ledger.account(owners.get(&file_id).copied()).delete_files += 1;
        } else if let Some([table_id, _, _]) = INLINED_INSERT.ids(row.key) {
            ledger.account(Some(table_id)).inlined_rows += 1;
        } else if SCHEMA.matches(row.key)
            && let Ok(schema) = Schema::from_value(row.value)
        {
            ledger.add_schema(schema);
        } else if TABLE.matches(row.key)
            && let Ok(table) = Table::from_value(row.value)
        {
            ledger.add_table(table);
        }
        target.put(row.key.to_vec(), row.value.to_vec())?;
    }
    Ok(())
}
