//! A DELETE by range writes a delete file for the data files at its two ends, and none for those between them.

use std::collections::HashMap;

use crate::checks::engine::Stray;
use crate::lake::{DataFile, paths};

/// The files without a delete file into which a run of deleted rows seems to go on. `seen` are in the order of loading.
pub fn files_in_range<'a>(seen: &[&'a DataFile], deletes: &[&Stray]) -> Vec<&'a DataFile> {
    let mut by_target = HashMap::new();
    for &stray in deletes {
        let target = stray.deletes_from.as_deref().map(paths::file_name);
        by_target.extend(target.map(|name| (name, stray)));
    }
    let deletes_of = |file: &DataFile| by_target.get(paths::file_name(&file.path.text)).copied();
    let mut in_range = Vec::new();
    let mut untouched = Vec::new();
    let mut runs_on = false;
    for &file in seen {
        let Some(stray) = deletes_of(file) else {
            untouched.push(file);
            continue;
        };
        let run = unbroken_run(stray);
        if runs_on || run.is_some_and(|(first, _)| first == 0) {
            in_range.append(&mut untouched);
        }
        untouched.clear();
        runs_on = run.is_some_and(|(_, last)| last == file.record_count - 1);
    }
    if runs_on {
        in_range.append(&mut untouched);
    }
    in_range
}

/// The first and last position, if the file names several and all between them.
fn unbroken_run(stray: &Stray) -> Option<(u64, u64)> {
    let (first, last) = stray.deleted_span.clone()?.into_inner();
    (first < last && stray.rows?.checked_sub(1) == Some(last - first)).then_some((first, last))
}
