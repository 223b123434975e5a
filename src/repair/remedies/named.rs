//! The work that the operator asks for by name, and no finding does.

use std::collections::HashMap;

use crate::checks::{Edit, Group};
use crate::error::{Error, Result};
use crate::files::{Object, TableDirectories};
use crate::lake::{FileId, Names, RowId, TableId, paths};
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
    let mut work = named_by(
        lake,
        REGISTER_FILES,
        &request.register_files,
        |lake| {
            let listing = lake.listing()?;
            let names = lake.names()?;
            Ok(Listed {
                namesakes: request.namesakes_in(listing),
                directories: TableDirectories::new(listing, &names),
                names,
            })
        },
        to_register,
    )?;
    work.extend(named_by(
        lake,
        RETIRE_FILES,
        &request.retire_files,
        live_files,
        to_retire,
    )?);
    Ok(work)
}

/// By table, so that the files of one are dealt with together. `read` gathers what `decide` needs for all the paths.
fn named_by<'a, T>(
    lake: &mut Lake<'a>,
    parameter: &str,
    typed_paths: &[String],
    read: impl FnOnce(&mut Lake<'a>) -> Planned<T>,
    decide: fn(&mut Lake, &T, &str) -> Planned<(TableId, Edit)>,
) -> Result<Vec<Work>> {
    let refusal = |typed: &str, stop| match stop {
        Stop::Manual(reason) => {
            let shown = paths::without_credentials(typed);
            Error::BadArgument(format!("{parameter} names {shown:?}. {reason}"))
        }
        Stop::Failed(error) => error,
    };
    let Some(first) = typed_paths.first() else {
        return Ok(Vec::new());
    };
    let known = read(lake).map_err(|stop| refusal(first, stop))?;
    let mut work = Vec::new();
    for typed in typed_paths {
        let (table_id, edit) = decide(lake, &known, typed).map_err(|stop| refusal(typed, stop))?;
        let origin = Origin {
            repair: Some(parameter.into()),
            action: Some(parameter.into()),
            check_id: None,
            reason: format!("{parameter} names {}.", paths::without_credentials(typed)),
        };
        work.push(Work {
            origin,
            table_id,
            edit,
            file_name: Some(paths::file_name(typed.trim()).into()),
        });
    }
    work.sort_by_key(|work| work.table_id);
    Ok(work)
}

struct Listed<'a> {
    namesakes: HashMap<&'a str, Vec<&'a Object>>,
    names: Names,
    directories: TableDirectories,
}

/// By file name.
type LiveFiles = HashMap<String, Vec<DataFile>>;

fn live_files(lake: &mut Lake) -> Planned<LiveFiles> {
    let mut live = LiveFiles::new();
    for file in lake.all::<DataFile>()?.into_iter().filter(Dated::is_open) {
        live.entry(paths::file_name(&file.path).into())
            .or_default()
            .push(file);
    }
    // Read here in one pass, and not once for the directory of each table.
    lake.all::<Table>()?;
    Ok(live)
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

fn to_register(lake: &mut Lake, listed: &Listed, typed: &str) -> Planned<(TableId, Edit)> {
    let Listed {
        namesakes,
        names,
        directories,
    } = listed;
    let listing = lake.listing()?;
    let objects = namesakes
        .get(paths::file_name(typed.trim()))
        .into_iter()
        .flatten();
    let objects = objects.map(|object| (listing.location(object).to_string(), object));
    let [(path, object)] = &meant_by(typed, objects.collect())[..] else {
        return manual("That is not one file under the data root. rocklake_files() lists them.");
    };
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

fn to_retire(lake: &mut Lake, files: &LiveFiles, typed: &str) -> Planned<(TableId, Edit)> {
    let mut live = Vec::new();
    for file in files
        .get(paths::file_name(typed.trim()))
        .into_iter()
        .flatten()
    {
        let directory = lake.directory_of(TableId(file.table_id))?;
        live.push((lake.resolve(&directory, file.stored_path())?, file));
    }
    let [(_, file)] = &meant_by(typed, live)[..] else {
        return manual("That is not one live data file. rocklake_files() lists them.");
    };
    let (table, file) = (TableId(file.table_id), FileId(file.data_file_id));
    Ok((table, Edit::End(RowId::DataFile { table, file })))
}
