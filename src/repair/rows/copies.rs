//! Where a second row finds a file that another row names.

use super::backend::{Content, NewFile};
use super::lake::Lake;
use super::typed::File;
use crate::lake::{StoredPath, paths};
use crate::repair::draft::Planned;

/// A copy's name goes on with the new snapshot, the original's id and the original's name.
const COPY_PREFIX: &str = "restored-";

/// In RockLake that is the file's own place. DuckLake's clean-up deletes the file of an expired row even if a live row
/// names it too, so there the file is copied.
pub fn place_of_copy(
    lake: &mut Lake,
    file: &impl File,
    from: &str,
    into: &str,
) -> Planned<StoredPath> {
    let found = lake.existing(from, file)?;
    if !lake.backend.is_plain() {
        return match from == into {
            true => Ok(file.stored_path()),
            false => lake.path_to(&found.path, into),
        };
    }
    // DuckLake refuses to merge the files of a partition unless they share their directories.
    let stored = file.stored_path().text;
    let directories = stored
        .rsplit_once('/')
        .map_or("", |(directories, _)| directories);
    let mut parts: Vec<_> = directories
        .split('/')
        .filter(|part| part.contains('='))
        .collect();
    let name = paths::file_name(&stored);
    let of_earlier_copy = name
        .strip_prefix(COPY_PREFIX)
        .and_then(|rest| rest.split_once('-'));
    let name = of_earlier_copy.map_or(name, |(_, original)| original);
    let name = format!(
        "{COPY_PREFIX}{}_{}-{name}",
        lake.backend.new_snapshot()?,
        file.id()
    );
    parts.push(&name);
    let text = parts.join("/");
    lake.backend.add_file(NewFile {
        path: format!("{into}{text}"),
        content: Content::CopyOf {
            path: found.path,
            size: found.size,
        },
    })?;
    Ok(StoredPath {
        text,
        is_relative: Some(true),
    })
}
