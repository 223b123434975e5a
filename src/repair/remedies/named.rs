//! The work that the operator asks for by name, and no finding does.

use crate::checks::{Edit, Group};
use crate::error::{Error, Result};
use crate::files::TableDirectories;
use crate::lake::{FileId, RowId, TableId, paths};
use crate::repair::draft::{Planned, Stop, manual};
use crate::repair::request::Request;
use crate::repair::rows::{DataFile, Dated, File, Lake, Table};
use crate::repair::step::{Origin, REGISTER_FILES, RETIRE_FILES};
use crate::store::Location;
use crate::text::clipped;

pub struct Work {
    pub origin: Origin,
    pub table_id: TableId,
    pub edit: Edit,
    /// Of the file that the operator named.
    pub file_name: Option<String>,
}

pub fn statistics_of(table: &Table) -> Work {
    let origin = Origin {
        repair: Some(Group::Statistics.name().into()),
        action: Some("rebuild_statistics".into()),
        check_id: Some("footer_outside_bounds".into()),
        reason: format!(
            "The statistics of {} are rebuilt from its Parquet footers.",
            clipped(&table.table_name)
        ),
    };
    Work {
        origin,
        table_id: TableId(table.table_id),
        edit: Edit::RebuildStatistics,
        file_name: None,
    }
}

/// `register_files` and `retire_files`: the operator decides what storage cannot.
pub fn named_files(lake: &mut Lake, request: &Request) -> Result<Vec<Work>> {
    let mut work = Vec::new();
    for (parameter, paths) in [
        (REGISTER_FILES, &request.register_files),
        (RETIRE_FILES, &request.retire_files),
    ] {
        for typed in paths {
            let shown = paths::without_credentials(typed);
            let found = if parameter == REGISTER_FILES {
                to_register(lake, typed)
            } else {
                to_retire(lake, typed)
            };
            let (table_id, edit) = found.map_err(|stop| match stop {
                Stop::Manual(reason) => {
                    Error::BadArgument(format!("{parameter} names {shown:?}. {reason}"))
                }
                Stop::Failed(error) => error,
            })?;
            let origin = Origin {
                repair: Some(parameter.into()),
                action: Some(parameter.into()),
                check_id: None,
                reason: format!("{parameter} names {shown}."),
            };
            work.push(Work {
                origin,
                table_id,
                edit,
                file_name: Some(paths::file_name(typed.trim()).into()),
            });
        }
    }
    Ok(work)
}

/// Keeps those whose path is the typed one, in any spelling, or else ends in it.
fn meant_by<T>(typed: &str, mut files: Vec<(String, T)>) -> Vec<(String, T)> {
    files.retain(|(path, _)| paths::file_name(path) == paths::file_name(typed.trim()));
    let place = Location::parse(typed).ok();
    let is_that_place = |path: &str| place.is_some() && Location::of_stored(path).ok() == place;
    if files.iter().any(|(path, _)| is_that_place(path)) {
        files.retain(|(path, _)| is_that_place(path));
    } else {
        files.retain(|(path, _)| {
            path.ends_with(&format!("/{}", typed.trim())) || path == typed.trim()
        });
    }
    files
}

fn to_register(lake: &mut Lake, typed: &str) -> Planned<(TableId, Edit)> {
    let listing = lake.listing()?;
    let objects = listing
        .objects()
        .iter()
        .filter(|object| object.name() == paths::file_name(typed.trim()));
    let objects = objects.map(|object| (listing.location(object).to_string(), object));
    let [(path, object)] = &meant_by(typed, objects.collect())[..] else {
        return manual("That is not one file under the data root. rocklake_files() lists them.");
    };
    let names = lake.names()?;
    let directories = TableDirectories::new(listing, &names);
    let is_live = |id: &&TableId| {
        names
            .table(**id)
            .is_some_and(|table| table.lifetime.is_open())
    };
    let [&table_id] = Vec::from_iter(directories.tables_of(object).iter().filter(is_live))[..]
    else {
        return manual(
            "It is not in the directory of one live table. Add it with ducklake_add_data_files.",
        );
    };
    let path = path.clone();
    Ok(match object.holds_deletes() {
        true => (table_id, Edit::RegisterDeletes { table_id, path }),
        false => (table_id, Edit::RegisterData { table_id, path }),
    })
}

fn to_retire(lake: &mut Lake, typed: &str) -> Planned<(TableId, Edit)> {
    let mut live = Vec::new();
    for file in lake.all::<DataFile>()? {
        if file.is_open() && paths::file_name(&file.path) == paths::file_name(typed.trim()) {
            let directory = lake.directory_of(TableId(file.table_id))?;
            live.push((lake.resolve(&directory, file.stored_path())?, file));
        }
    }
    let [(_, file)] = &meant_by(typed, live)[..] else {
        return manual("That is not one live data file. rocklake_files() lists them.");
    };
    let (table, file) = (TableId(file.table_id), FileId(file.data_file_id));
    Ok((table, Edit::End(RowId::DataFile { table, file })))
}
