//! DuckLake's rule for where a file is: the data path, then the schema's, the table's and the file's.

use super::{Field, Fields};
pub use crate::lake::paths::{
    as_directory, file_name, is_lake_file, lineage, looks_relative, rewritten_name,
    without_credentials,
};

/// Appends a row's `path` to `base`, or replaces `base` with it.
pub fn resolve<R: Fields + ?Sized>(base: &str, row: &R) -> String {
    let Field::Text(path) = row.field("path") else {
        return base.to_owned();
    };
    let is_relative = match row.field("path_is_relative") {
        Field::Bool(flag) => flag,
        _ => looks_relative(path),
    };
    if is_relative || path.is_empty() {
        [base, path].concat()
    } else {
        path.to_owned()
    }
}
