//! Reads and writes the deleted positions of a data file.

use std::collections::BTreeMap;

use uuid::Uuid;

use super::backend::{Content, NewFile};
use super::contents::{SNAPSHOT_COLUMN, expanded};
use super::lake::Lake;
use super::typed::{DataFile, DeleteFile, PartialMax};
use crate::files::data::read_vector;
use crate::files::{Footer, delete_file};
use crate::repair::draft::{Planned, manual};

/// The snapshot at which each position was deleted.
pub type Deletions = BTreeMap<u64, u64>;

/// The positions are held in memory.
const MOST_DELETES: u64 = 20_000_000;

impl Lake<'_> {
    pub fn deletions_in(&self, directory: &str, file: &DeleteFile) -> Planned<Deletions> {
        let found = self.existing(directory, file)?;
        let id = file.delete_file_id;
        let too_many = || {
            manual(format!(
                "Delete file {id} has over {MOST_DELETES} positions."
            ))
        };
        let begin = file.begin_snapshot;
        if file.is_vector() {
            return match read_vector(self.listing()?.store(), found.target())? {
                Ok(numbers) if numbers.count() > MOST_DELETES => too_many(),
                Ok(numbers) => Ok(expanded(&numbers)
                    .into_iter()
                    .map(|at| (at, begin))
                    .collect()),
                Err(_) => manual(format!("Delete file {id} cannot be read.")),
            };
        }
        let footer = self.footer(&found)?;
        let Some(leaf) = footer.positions_leaf() else {
            return manual(format!("Delete file {id} holds no positions."));
        };
        if footer.rows() > MOST_DELETES {
            return too_many();
        }
        let positions = self.numbers(&found, &footer, leaf)?;
        let snapshots = match footer.position_of(SNAPSHOT_COLUMN) {
            Some(leaf) => self.numbers(&found, &footer, leaf)?,
            None => vec![begin; positions.len()],
        };
        let snapshots = snapshots.into_iter().map(|snapshot| snapshot.max(begin));
        Ok(positions.into_iter().zip(snapshots).collect())
    }

    /// Gives the data file a new delete file that holds these, and lasts as long as it does.
    pub fn add_delete_file(
        &mut self,
        directory: &str,
        file: &DataFile,
        deletions: &Deletions,
    ) -> Planned {
        let snapshots = deletions.values().copied();
        let (Some(first), Some(last)) = (snapshots.clone().min(), snapshots.max()) else {
            return Ok(());
        };
        if file.encryption_key.is_some() {
            return manual("It needs a new delete file, and encrypted ones cannot be written.");
        }
        let is_partial = first < last;
        if is_partial
            && !self
                .backend
                .has_column("ducklake_delete_file", "partial_max")
        {
            return manual("It needs format 0.4. Attach the lake with AUTOMATIC_MIGRATION first.");
        }
        let bytes =
            delete_file::encode(&file.path, deletions, is_partial.then_some(SNAPSHOT_COLUMN))?;
        let footer_size = Footer::of_file(&bytes)
            .ok()
            .map(|footer| footer.length as i64);
        let id = self.backend.take_file_id()?;
        // Derived, so that the plan is the same in every run.
        let uuid = Uuid::new_v5(&Uuid::from_u128(id.into()), &bytes);
        let row = self.insert(DeleteFile {
            handle: None,
            begin_snapshot: first,
            end_snapshot: file.end_snapshot,
            delete_file_id: id,
            table_id: Some(file.table_id),
            data_file_id: file.data_file_id,
            path: format!("ducklake-{uuid}-delete.parquet"),
            path_is_relative: Some(true),
            format: Some("parquet".into()),
            delete_count: deletions.len() as u64,
            file_size_bytes: bytes.len() as u64,
            footer_size,
            encryption_key: None,
            partial_max: PartialMax(is_partial.then_some(last)),
        })?;
        self.backend.add_file(NewFile {
            path: format!("{directory}{}", row.path),
            content: Content::Bytes(bytes),
        })
    }
}
