//! Databases written by SlateDB 0.18.

use std::path::Path;

use crate::builder::Outcome;

pub fn run(_directory: &Path, _flags: &[String]) -> Outcome<()> {
    Err("no kind of database was named".into())
}
