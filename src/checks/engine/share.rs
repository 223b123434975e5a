//! Which files have their contents read, so that a large lake can be covered a share at a time.

use std::fmt;

use xxhash_rust::xxh3::xxh3_64;

use super::model::Model;
use crate::error::{Error, Result};
use crate::lake::{FileKind, FileRecord, SnapshotId};

#[derive(Debug, Clone, Copy, Default)]
pub struct Share {
    /// Only the files that were added after this snapshot.
    pub since: Option<SnapshotId>,
    pub part: Option<Part>,
    /// A part holds whole tables, and not files of all tables.
    pub goes_by_table: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct Part {
    /// From 1.
    number: u64,
    count: u64,
}

impl Part {
    pub fn parse(text: &str) -> Result<Self> {
        let numbers = || {
            let (number, count) = text.split_once('/')?;
            Some((number.trim().parse().ok()?, count.trim().parse().ok()?))
        };
        match numbers() {
            Some((number, count)) if (1..=count).contains(&number) => Ok(Self { number, count }),
            _ => Err(Error::BadArgument(format!(
                "part is {text:?}. Write it as '3/8' for the third of eight parts; the first is 1."
            ))),
        }
    }
}

impl fmt::Display for Part {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}/{}", self.number, self.count)
    }
}

impl Share {
    pub fn is_whole(&self) -> bool {
        self.since.is_none() && self.part.is_none_or(|part| part.count == 1)
    }

    pub(super) fn reject_future(&self, latest: SnapshotId) -> Result<()> {
        match self.since {
            Some(since) if since > latest => Err(Error::BadArgument(format!(
                "since_snapshot is {since}, and the latest snapshot is {latest}. Give an earlier one, or leave it out."
            ))),
            _ => Ok(()),
        }
    }

    pub(super) fn has(&self, file: &FileRecord, model: &Model) -> bool {
        let id = match file.table_id {
            Some(table_id) if self.goes_by_table => table_id.0,
            // A delete file goes with its data file.
            _ => file.data_file_id.0,
        };
        let hash = xxh3_64(&id.to_le_bytes());
        let is_in_part = self
            .part
            .is_none_or(|part| hash % part.count == part.number - 1);
        is_in_part
            && self
                .since
                .is_none_or(|since| was_added_after(file, since, model))
    }
}

fn was_added_after(file: &FileRecord, since: SnapshotId, model: &Model) -> bool {
    if file.lifetime.begin > since || file.partial_max > Some(since) {
        return true;
    }
    if !model.history.is_from_ducklake {
        return false;
    }
    // DuckLake back-dates the file of a merge or a flush, so that only its id shows when it came.
    let id = match file.kind {
        FileKind::Data => file.data_file_id,
        FileKind::Delete { delete_file_id } => delete_file_id,
    };
    let snapshots = &model.rows.snapshots;
    let until_then = &snapshots[..snapshots.partition_point(|snapshot| snapshot.id <= since)];
    let next_id_then = until_then.last().and_then(|snapshot| snapshot.next_file_id);
    next_id_then.is_none_or(|next| id.0 >= next)
}
