//! `register_files` and `retire_files`: the operator decides what storage cannot.

use super::fixes::Context;
use super::request::Request;
use super::step::{Origin, REGISTER_FILES, RETIRE_FILES};
use super::task::{Task, Work};
use crate::catalog::entities::{DATA_FILE, DataFile};
use crate::catalog::{Catalog, Fields, paths};
use crate::checks::Edit;
use crate::error::{Error, Result};
use crate::files::{Lookup, TableDirectories};
use crate::lake::{FileId, RowId, TableId};

pub(super) fn tasks(
    catalog: &Catalog,
    context: &Context,
    request: &Request,
) -> Result<Vec<Task<'static>>> {
    let mut tasks = Vec::new();
    for typed in &request.register_files {
        let unknown = || {
            Error::BadArgument(format!(
                "register_files names {typed:?}, which is no data file in a table's directory under data_root."
            ))
        };
        let listing = context.listing().map_err(|_| unknown())?;
        let Lookup::Listed(object) = listing.find(typed) else {
            return Err(unknown());
        };
        let directories = TableDirectories::new(listing, &context.names);
        let (&[table_id], false) = (directories.tables_of(object), object.holds_deletes()) else {
            return Err(unknown());
        };
        let path = listing.location(object).to_string();
        let edit = Edit::RegisterData { table_id, path };
        tasks.push(task(REGISTER_FILES, typed, table_id, edit));
    }
    for typed in &request.retire_files {
        let mut named = Vec::new();
        catalog.each_readable(DATA_FILE.range(), |file: DataFile| {
            if file.lifetime().is_open() && paths::file_name(&file.path) == paths::file_name(typed)
            {
                named.push((TableId(file.table_id), FileId(file.data_file_id)));
            }
        })?;
        let [(table, file)] = named[..] else {
            return Err(Error::BadArgument(format!(
                "retire_files names {typed:?}, which is not one live data file. rocklake_files() lists them."
            )));
        };
        let edit = Edit::End(RowId::DataFile { table, file });
        tasks.push(task(RETIRE_FILES, typed, table, edit));
    }
    Ok(tasks)
}

fn task(parameter: &str, typed: &str, table_id: TableId, edit: Edit) -> Task<'static> {
    let origin = Origin {
        repair: Some(parameter.into()),
        action: Some(parameter.into()),
        check_id: None,
        reason: format!("{parameter} names {}.", paths::without_credentials(typed)),
    };
    Task {
        origin: origin.into(),
        key: None,
        table_id: Some(table_id),
        work: Work::Decide(vec![edit]),
    }
}
