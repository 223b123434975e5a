//! From RockLake to RockLake: every key as it is.

use rustc_hash::FxHashMap;

use super::ledger::Ledger;
use super::new_catalog::NewCatalog;
use crate::catalog::entities::{DATA_FILE, DELETE_FILE, SCHEMA, Schema, TABLE, Table};
use crate::catalog::system::INLINED_INSERT;
use crate::catalog::{Catalog, Stored};
use crate::error::Result;
use crate::store::write::Objects;
use crate::store::{KeyRange, Row};

/// `may_clone` says that the source's objects will do as they are.
pub fn copy_keys(
    catalog: &Catalog,
    target: &mut NewCatalog,
    may_clone: bool,
    ledger: &mut Ledger,
) -> Result<()> {
    let Some(objects) = Objects::of(&catalog.database).filter(|_| may_clone) else {
        return each_row(catalog, ledger, |row| {
            target.put(row.key.into(), row.value.into())
        });
    };
    catalog.database.check_objects()?;
    target.take_objects(&objects, |target| {
        each_row(catalog, ledger, |row| {
            target.expect(row.key, row.value);
            Ok(())
        })
    })
}

fn each_row(
    catalog: &Catalog,
    ledger: &mut Ledger,
    mut visit: impl FnMut(Row) -> Result<()>,
) -> Result<()> {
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
        visit(row)?;
    }
    Ok(())
}
