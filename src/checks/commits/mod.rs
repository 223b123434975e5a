//! What each commit meant to do, against the rows that begin and end at its snapshot.
//!
//! A snapshot that records no changes proves nothing.

pub mod definitions;
mod merges;
pub mod rows;

pub(super) use rows::{LostCommit, find_lost, report_lost};

use super::{Category, Check};

const COMMITS: Check = Check::in_category(Category::Commits);
