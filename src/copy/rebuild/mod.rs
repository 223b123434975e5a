//! A catalog from Parquet files alone.
//!
//! `survey` reads every footer. Each file becomes one snapshot, in the order of the times in their names. `tables`
//! sorts the data files into tables, `replacements` guesses which of them a later one replaced, and `send` turns all
//! that into rows.

mod columns;
mod replacements;
mod send;
mod survey;
mod tables;

use xxhash_rust::xxh3::Xxh3;

use super::deliver::{Outline, Report, Request, deliver};
use super::place::Place;
use crate::error::{Error, Result};
use crate::files::Listing;
use crate::lake::paths;
use crate::store::{Call, Location, StorageOptions, Store};

pub fn rebuild(
    call: &Call,
    data_root: Location,
    options: &StorageOptions,
    target: Place,
    request: &Request,
) -> Result<Report> {
    let store = Store::open(call, data_root.clone(), options)?;
    let listing = Listing::read(&store, data_root.clone())?;
    let mut objects: Vec<_> = listing.objects().iter().collect();
    objects.retain(|object| paths::is_lake_file(object.name()));
    if objects.is_empty() {
        return Err(Error::BadArgument(format!(
            "there is no Parquet file under {data_root}. Set data_root to the lake's DATA_PATH."
        )));
    }
    // Names count milliseconds, and a commit writes its delete files after its data files.
    objects.sort_by_cached_key(|&object| (object.created(), object.holds_deletes(), object.name()));
    let mut state = Xxh3::new();
    for object in &objects {
        state.update(object.path.as_ref().as_bytes());
        state.update(&object.size.to_le_bytes());
    }
    let outline = Outline {
        state: state.digest().to_string(),
        // Nothing is inlined.
        has_new_types: false,
    };
    let target = target.over(Some(data_root));
    deliver(call, &target, request, &outline, |draft, ledger| {
        let survey = survey::read(&listing, &objects)?;
        let mut tables = tables::sort_files(survey.data, survey.deletes, &listing, ledger);
        tables::list_unusable(&survey.unusable, &tables, &listing, ledger);
        if tables.is_empty() {
            return Err(Error::Refused(format!(
                "none of the files under {} can be used. {} Files that DuckLake encrypted cannot be read without their catalog.",
                listing.data_path(),
                ledger
                    .account(None)
                    .remarks(super::Remark::Lost)
                    .first()
                    .map_or("", String::as_str)
            )));
        }
        for table in &mut tables {
            replacements::end_replaced_files(table, &listing, ledger)?;
        }
        draft.receive(call, ledger, |out| send::send(&tables, &listing, out))
    })
}
