//! Visits the rows of one kind, and lists as lost those that cannot be read.

use crate::catalog::{Catalog, Stored};
use crate::copy::ledger::Remark;
use crate::copy::outlet::Outlet;
use crate::error::Result;

pub fn each<R: Stored>(
    catalog: &Catalog,
    out: &mut Outlet,
    mut visit: impl FnMut(R, &mut Outlet) -> Result<()>,
) -> Result<()> {
    let mut scan = catalog.database.scan(R::ENTITY.range())?;
    while let Some(row) = scan.next_row()? {
        match R::from_value(row.value) {
            Ok(stored) if R::ENTITY.matches(row.key) && stored.too_large().is_none() => {
                visit(stored, out)?;
            }
            _ => {
                let table_id = R::ENTITY.id_in(row.key, "table_id");
                let why = "could not be decoded. rocklake_verify() on the source lists them.";
                out.ledger
                    .count(table_id, Remark::Lost, 1, "catalog row", why);
            }
        }
    }
    Ok(())
}

/// Passes on, as they are, the rows that pass the test.
pub fn send_if<R: Stored>(
    catalog: &Catalog,
    out: &mut Outlet,
    is_wanted: impl Fn(&R) -> bool,
) -> Result<()> {
    each(catalog, out, |row: R, out| {
        if is_wanted(&row) {
            out.put_stored(&row)?;
        }
        Ok(())
    })
}
