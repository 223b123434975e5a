//! Each retained file is where the catalog says, with the size that it says.

use std::collections::HashMap;

use super::about::{about, described_anew, note_unreadable};
use crate::checks::engine::*;
use crate::files::TableDirectories;
use crate::lake::{FileKind, FileRecord, Lifetime, TableId, paths};
use crate::text::clipped;

pub static RULES: &[Rule] = &[
    Rule(&FILES_MISPLACED, Stage::Listing(some_file_is_in_place)),
    Rule(&FILE_MISSING, Stage::Listing(files_exist)),
    Rule(
        &FILE_UNDER_WRONG_TABLE,
        Stage::Listing(files_are_filed_under_their_table),
    ),
    Rule(&FILE_SIZE_MISMATCH, Stage::Listing(files_have_their_size)),
];

const OF_LISTING: Check = Check {
    reads: &[Input::DataFiles, Input::Listing],
    ..Check::in_category(Category::Files)
};

static FILES_MISPLACED: Check = Check {
    id: "files_misplaced",
    repair: Group::Paths.by_remedy(),
    rule: "At least one of the lake's files is where the catalog says.",
    impact: "If data_root is the DATA_PATH that clients use, no table with files can be read.",
    example: "The catalog says `data/orders/`, and all the files are in `data/main/orders/`.",
    advice: "Check data_root first. If it is right, move or link the files to where the catalog says, and do not sweep.",
    reach: Reach::Lake,
    ..OF_LISTING
};

fn some_file_is_in_place(files: &ListedFiles, report: &mut Report) -> usize {
    let Some(listing) = files.state.listing() else {
        return 0;
    };
    if !files.none_is_in_place() {
        return files.retained;
    }
    let by_name: HashMap<_, _> = listing
        .objects()
        .iter()
        .map(|object| (object.name(), object))
        .collect();
    let mut moved = Vec::new();
    for file in &files.missing {
        if let Some(object) = by_name.get(paths::file_name(&file.path)) {
            moved.push((file, listing.location(object).to_string()));
        }
    }
    let (example, whereabouts) = match moved.first() {
        Some((file, found_at)) => (
            *file,
            format!(
                "It is at {found_at}, and files with {} of the names are under the data root.",
                moved.len()
            ),
        ),
        None => (
            &files.missing[0],
            format!(
                "No file under {} has any of their names.",
                listing.data_path()
            ),
        ),
    };
    let message = format!(
        "None of the {} files is where the catalog says, such as {}. {whereabouts}",
        files.missing.len(),
        clipped(&paths::without_credentials(&example.path))
    );
    let span = files
        .missing
        .iter()
        .map(|file| file.lifetime)
        .fold(example.lifetime, Lifetime::hull);
    let mut finding = FILES_MISPLACED
        .found(message)
        .with_path(&example.path)
        .during(span);
    let repeats_directories = moved
        .first()
        .is_some_and(|(file, found_at)| file.path.len() > found_at.len());
    if repeats_directories {
        finding = finding.shows(Evidence::FileFieldsLost);
    }
    // Anywhere else, the data root is more likely to be wrong than every row.
    let is_below_its_table = |(file, found_at): &(&FileRecord, String)| {
        let directory = files
            .model
            .names
            .directory_of(listing.data_path(), file.table_id.unwrap_or(TableId::NONE));
        found_at
            .strip_prefix(&directory)
            .is_some_and(|below| file.stored_path.ends_with(below))
    };
    if moved.iter().any(is_below_its_table) {
        finding = finding.remedied_by(Remedy::Relocate(None));
    }
    report.add(finding);
    files.retained
}

pub static FILE_MISSING: Check = Check {
    id: "file_missing",
    repair: Group::Paths.by_remedy(),
    rule: "Each retained data and delete file exists at its resolved path.",
    impact: "Queries of the table fail. Some readers skip a missing delete file, and return deleted rows.",
    example: "A clean-up script removed a Parquet file that the latest snapshot reads.",
    advice: "Restore the file from a backup or from the bucket's versions. If a data file is gone for good, name it in retire_files, so that the rest of its table can be read. Never drop a delete file's row: its rows would return.",
    ..OF_LISTING
};

fn files_exist(files: &ListedFiles, report: &mut Report) -> usize {
    let is_echo = files.none_is_in_place() && report.is_on(&FILES_MISPLACED);
    let elsewhere = unreferenced_by_name(files);
    for file in &files.missing {
        note_unreadable(file, report);
        if !is_echo {
            let owners = elsewhere.get(&(paths::file_name(&file.path), file.size));
            let is_its_own = |owners: &Vec<TableId>| {
                owners.is_empty() || file.table_id.is_some_and(|id| owners.contains(&id))
            };
            let remedy = owners
                .is_some_and(is_its_own)
                .then_some(Remedy::Relocate(file.table_id));
            let finding = about(&FILE_MISSING, file, files.model, "does not exist");
            report.add(finding.affecting_rows(file.rows).remedied_by(remedy));
        }
    }
    files.retained
}

/// The files that no row names, by name and size, with the tables in whose directory each lies. Empty if none is missing.
fn unreferenced_by_name<'a>(files: &'a ListedFiles) -> HashMap<(&'a str, u64), Vec<TableId>> {
    let Some(listing) = files.state.listing().filter(|_| !files.missing.is_empty()) else {
        return HashMap::new();
    };
    let directories = TableDirectories::new(listing, &files.model.names);
    let unreferenced = listing
        .objects()
        .iter()
        .filter(|object| !object.is_marked());
    unreferenced
        .map(|object| {
            (
                (object.name(), object.size),
                directories.tables_of(object).to_vec(),
            )
        })
        .collect()
}

pub static FILE_UNDER_WRONG_TABLE: Check = Check {
    id: "file_under_wrong_table",
    repair: Group::Paths.by_remedy(),
    rule: "A file in one table's directory is not registered under another table.",
    impact: "The table whose directory holds the file lacks its rows, and queries of the other one fail.",
    example: "A retried `CREATE TABLE AS` wrote its file for `t`, and its row names the table that won the race.",
    advice: "Do not sweep it. Give the file's row and its statistics the id of the table whose directory it is in.",
    ..OF_LISTING
};

fn files_are_filed_under_their_table(files: &ListedFiles, report: &mut Report) -> usize {
    let model = files.model;
    let Some(listing) = files.state.listing() else {
        return 0;
    };
    if files.missing.is_empty() || files.none_is_in_place() {
        return files.retained;
    }
    let missing: HashMap<_, _> = files
        .missing
        .iter()
        .map(|file| (paths::file_name(&file.path), file))
        .collect();
    let directories = TableDirectories::new(listing, &model.names);
    for object in listing
        .objects()
        .iter()
        .filter(|object| !object.is_marked())
    {
        let tables = directories.tables_of(object);
        if let Some(file) = missing.get(object.name())
            && let Some(filed_under) = file.table_id
            && let Some(&owner) = tables.last()
            && !tables.contains(&filed_under)
            && object.size == file.size
        {
            let message = format!(
                "The {} lies in the directory of {}, but is registered under {}.",
                file.label(),
                model.names.label(owner),
                model.names.label(filed_under)
            );
            let finding = FILE_UNDER_WRONG_TABLE
                .found(message)
                .at(*file)
                .in_table(owner)
                .remedied_by((file.kind == FileKind::Data).then_some(Remedy::MoveFile {
                    file: file.data_file_id,
                    from: filed_under,
                    to: owner,
                }));
            report.add(
                finding
                    .with_path(&listing.location(object).to_string())
                    .during(file.lifetime),
            );
        }
    }
    files.retained
}

static FILE_SIZE_MISMATCH: Check = Check {
    id: "file_size_mismatch",
    repair: Group::Values.by_remedy(),
    rule: "Each retained file has the size that the catalog records.",
    impact: "DuckDB looks for the footer at the recorded size, so queries of the table fail.",
    example: "After a power cut, a data file has 0 bytes.",
    advice: "The file was cut short or replaced. Restore it from a backup or from the bucket's versions.",
    ..OF_LISTING
};

fn files_have_their_size(files: &ListedFiles, report: &mut Report) -> usize {
    for (file, size) in &files.resized {
        note_unreadable(file, report);
        let problem = format!("has {size} bytes, but the catalog says {}", file.size);
        let finding = about(&FILE_SIZE_MISMATCH, file, files.model, &problem);
        // A file that was cut short has lost its footer, and with it all its rows.
        let remedy = described_anew(file).filter(|_| *size > 0);
        report.add(
            finding
                .shows(Evidence::WrittenAt(file.lifetime.begin))
                .remedied_by(remedy),
        );
    }
    files.retained
}
