//! Mistyped paths. The witness is a file of the recorded size, just where DuckLake would have put it.

use std::collections::{HashMap, HashSet};

use crate::files::Object;
use crate::lake::{TableId, paths};
use crate::repair::draft::Planned;
use crate::repair::remedies::raw::agreed;
use crate::repair::rows::*;

/// `None` for a name that DuckLake does not put in a path.
pub fn directory_for(name: &str) -> Option<String> {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "_-".contains(letter);
    (!name.is_empty() && name.chars().all(is_plain)).then(|| format!("{name}/"))
}

pub fn correct_directories(lake: &mut Lake) -> Planned {
    // In one pass, and not in one for each table.
    lake.backend.read(DataFile::TABLE, &[], None, None)?;
    for table_id in table_ids(lake)? {
        let mut files = lake.retained::<DataFile>(table_id)?;
        files.retain(|file| file.path_is_relative == Some(true));
        if files.is_empty() || has_any_in_place(lake, table_id, &files)? {
            continue;
        }
        let mut versions = lake.of_table::<Table>(table_id)?;
        versions.sort_by_key(Dated::lifetime);
        let of_table = directory_for(&versions[0].table_name);
        let set =
            |row: &mut Table| (row.path, row.path_is_relative) = (of_table.clone(), Some(true));
        if of_table.is_some() && keep_if_found(lake, &versions, set, table_id, &files)? {
            continue;
        }
        let schemas = lake.with_id::<Schema>("schema_id", versions[0].schema_id)?;
        let of_schema = schemas
            .first()
            .and_then(|own| directory_for(&own.schema_name));
        let set =
            |row: &mut Schema| (row.path, row.path_is_relative) = (of_schema.clone(), Some(true));
        if of_schema.is_some() {
            keep_if_found(lake, &schemas, set, table_id, &files)?;
        }
    }
    Ok(())
}

/// Changes the rows, and takes that back unless the table's files are then found.
fn keep_if_found<R: Typed>(
    lake: &mut Lake,
    rows: &[R],
    change: impl Fn(&mut R),
    table_id: TableId,
    files: &[DataFile],
) -> Planned<bool> {
    let mut changed = Vec::new();
    for row in rows {
        changed.push(lake.update(row, &change)?);
    }
    if has_any_in_place(lake, table_id, files)? {
        return Ok(true);
    }
    for (changed, stored) in changed.iter().zip(rows) {
        lake.update(changed, |row| row.clone_from(stored))?;
    }
    Ok(false)
}

fn has_any_in_place(lake: &mut Lake, table_id: TableId, files: &[DataFile]) -> Planned<bool> {
    let directory = lake.directory_of(table_id)?;
    for file in files {
        if lake
            .find(&directory, file)?
            .is_some_and(|found| found.size == file.size())
        {
            return Ok(true);
        }
    }
    Ok(false)
}

fn table_ids(lake: &mut Lake) -> Planned<Vec<TableId>> {
    let tables = lake.all::<Table>()?;
    let mut ids: Vec<_> = tables.iter().map(|own| TableId(own.table_id)).collect();
    ids.sort();
    ids.dedup();
    Ok(ids)
}

/// The files that no row names, by size.
type Unnamed<'a> = HashMap<u64, Vec<&'a Object>>;

/// DuckLake's file names hold a random UUID, so two of them never differ in just one letter.
pub fn correct_file_names(lake: &mut Lake) -> Planned {
    let mut stored: Vec<_> = lake
        .all::<DataFile>()?
        .into_iter()
        .map(|row| row.path)
        .collect();
    stored.extend(lake.all::<DeleteFile>()?.into_iter().map(|row| row.path));
    stored.extend(lake.all::<ScheduledFile>()?.into_iter().map(|row| row.path));
    let named: HashSet<_> = stored.iter().map(|path| paths::file_name(path)).collect();
    let mut unnamed = Unnamed::new();
    for object in lake.listing()?.objects() {
        if object.name().starts_with("ducklake-") && !named.contains(object.name()) {
            unnamed.entry(object.size).or_default().push(object);
        }
    }
    for table_id in table_ids(lake)? {
        rename::<DataFile>(lake, table_id, &unnamed)?;
        rename::<DeleteFile>(lake, table_id, &unnamed)?;
    }
    Ok(())
}

fn rename<F: File>(lake: &mut Lake, table_id: TableId, unnamed: &Unnamed) -> Planned {
    let (listing, directory) = (lake.listing()?, lake.directory_of(table_id)?);
    for file in lake.retained::<F>(table_id)? {
        let Some(of_its_size) = unnamed.get(&file.size()) else {
            continue;
        };
        if lake.find(&directory, &file)?.is_some() {
            continue;
        }
        let typed = lake.resolve(&directory, file.stored_path())?;
        let places = of_its_size
            .iter()
            .map(|object| listing.location(object).to_string());
        if let Some(place) = agreed(places.filter(|place| strsim::levenshtein(place, &typed) == 1))
        {
            let path = lake.path_to(&place, &directory)?;
            lake.update(&file, |file| file.set_path(path))?;
        }
    }
    Ok(())
}
