//! What a draft's files hold.

use std::rc::Rc;

use super::lake::Lake;
use super::typed::{DataFile, File, NameMapping};
use crate::files::data::{Data, Numbers, Request, read_data};
use crate::files::{Footer, Lookup, Object, PartitionTest, Presence, Target};
use crate::lake::{self, ColumnId, FileKey, MappingId, mapped_column, paths};
use crate::repair::draft::{Planned, manual};
use crate::repair::footers::Wanted;

/// In a back-dated file, the snapshot that wrote or deleted each row.
pub const SNAPSHOT_COLUMN: &str = "_ducklake_internal_snapshot_id";

/// A file that is on storage.
#[derive(Clone)]
pub struct Found {
    /// By DuckLake's rule.
    pub path: String,
    pub object: object_store::path::Path,
    pub size: u64,
    key: Option<FileKey>,
}

impl Found {
    pub fn target(&self) -> Target<'_> {
        Target {
            path: &self.object,
            size: self.size,
            key: self.key.as_ref(),
        }
    }

    fn unreadable<T>(&self) -> Planned<T> {
        let path = paths::without_credentials(&self.path);
        manual(format!("{path} cannot be read. Restore it from a backup."))
    }
}

impl Lake<'_> {
    pub fn find_path(&self, path: String, key: Option<FileKey>) -> Planned<Option<Found>> {
        let listing = self.listing()?;
        let place = |object: &Object| (object.path.clone(), object.size);
        let found = match listing.find(&path) {
            Lookup::Listed(object) => Some(place(object)),
            Lookup::Absent => None,
            Lookup::Elsewhere(elsewhere) => match listing.look_elsewhere(&[elsewhere])?.pop() {
                Some(Presence::Present(object)) => Some(place(&object)),
                _ => None,
            },
        };
        Ok(found.map(|(object, size)| Found {
            path,
            object,
            size,
            key,
        }))
    }

    /// Whatever its size. `directory` is its table's.
    pub fn find(&self, directory: &str, file: &impl File) -> Planned<Option<Found>> {
        self.find_path(self.resolve(directory, file.stored_path())?, file.key())
    }

    /// It must have the size that its row gives.
    pub fn existing(&self, directory: &str, file: &impl File) -> Planned<Found> {
        match self.find(directory, file)? {
            Some(found) if found.size == file.size() => Ok(found),
            _ => {
                let path = paths::without_credentials(&file.stored_path().resolve(directory));
                manual(format!(
                    "{path} is gone, or is not of its recorded size. Restore it from a backup."
                ))
            }
        }
    }

    /// The listed data files in a directory and below it.
    pub fn data_files_below(&self, directory: &str) -> Planned<Vec<Found>> {
        let listing = self.listing()?;
        let place = |object: &Object| listing.location(object).to_string();
        let objects = listing.objects();
        let first = objects.partition_point(|object| place(object).as_str() < directory);
        let mut files = Vec::new();
        for object in &objects[first..] {
            let path = place(object);
            if !path.starts_with(directory) {
                break;
            }
            if paths::is_lake_file(&path) && !object.holds_deletes() {
                files.extend(self.find_path(path, None)?);
            }
        }
        Ok(files)
    }

    /// For a list of the footers to expect. `None` if the file was not listed.
    pub fn wanted(&self, path: &str, key: Option<FileKey>) -> Option<Wanted> {
        let Lookup::Listed(object) = self.listing().ok()?.find(path) else {
            return None;
        };
        let key = key.as_ref();
        Some(
            Target {
                key,
                ..object.target()
            }
            .into(),
        )
    }

    pub fn footer(&self, file: &Found) -> Planned<Rc<Footer>> {
        let read = self
            .around
            .footers
            .get(self.listing()?.store(), file.target())?;
        read.or_else(|_| file.unreadable())
    }

    /// `None` if the file is gone, cannot be read or is not the one that its row describes.
    pub fn footer_if_sound(
        &self,
        directory: &str,
        file: &impl File,
        rows: u64,
    ) -> Planned<Option<Rc<Footer>>> {
        let Some(found) = self
            .find(directory, file)?
            .filter(|found| found.size == file.size())
        else {
            return Ok(None);
        };
        let read = self
            .around
            .footers
            .get(self.listing()?.store(), found.target())?;
        Ok(read.ok().filter(|footer| footer.rows() == rows))
    }

    /// The same for several, side by side.
    pub fn sound_footers(
        &self,
        directory: &str,
        files: &[DataFile],
    ) -> Planned<Vec<Option<Rc<Footer>>>> {
        let mut found = Vec::new();
        for file in files {
            found.push(
                self.find(directory, file)?
                    .filter(|found| found.size == file.size()),
            );
        }
        let targets = found.iter().flatten().map(Found::target);
        let store = self.listing()?.store();
        let mut footers = self.around.footers.get_all(store, targets)?.into_iter();
        let of_file = |(file, found): (&DataFile, &Option<Found>)| {
            found.as_ref()?;
            footers
                .next()?
                .ok()
                .filter(|footer| footer.rows() == file.record_count)
        };
        Ok(files.iter().zip(&found).map(of_file).collect())
    }

    pub fn pages(
        &self,
        file: &Found,
        footer: &Footer,
        tests: Vec<PartitionTest>,
        numbers_in: Option<usize>,
    ) -> Planned<Data> {
        let request = Request {
            file: file.target(),
            footer,
            tests,
            numbers_in,
            wants_only_numbers: false,
        };
        match read_data(self.listing()?.store(), &[request])?.pop() {
            Some(Ok(data)) => Ok(data),
            _ => file.unreadable(),
        }
    }

    /// The values of a leaf of ids, in the file's order.
    pub fn numbers(&self, file: &Found, footer: &Footer, leaf: usize) -> Planned<Vec<u64>> {
        let numbers = self.pages(file, footer, Vec::new(), Some(leaf))?.numbers;
        Ok(expanded(&numbers.unwrap_or_default()))
    }

    /// The name mapping by which the file is read, if it has one.
    pub fn mapping_of(&mut self, file: &DataFile) -> Planned<Option<Vec<lake::NameMapping>>> {
        let Some(mapping_id) = file.mapping_id else {
            return Ok(None);
        };
        let rows = self.with_id::<NameMapping>("mapping_id", mapping_id)?;
        let fields = rows.into_iter().map(|row| lake::NameMapping {
            mapping_id: MappingId(mapping_id),
            ordinal: row.column_id,
            name_hash: 0,
            is_partition: row.is_partition,
            target: row.target_field_id.map(ColumnId),
            name: row.source_name.unwrap_or_default(),
            parent: row.parent_column,
        });
        Ok(Some(fields.collect()))
    }

    /// The column that each of the file's leaves is read into.
    pub fn column_ids(
        &mut self,
        file: &DataFile,
        footer: &Footer,
    ) -> Planned<Vec<Option<ColumnId>>> {
        Ok(match self.mapping_of(file)? {
            Some(mapping) => {
                let paths = footer.paths();
                paths.map(|path| mapped_column(&mapping, path)).collect()
            }
            None => footer.fields().map(|(_, id)| id.map(ColumnId)).collect(),
        })
    }
}

pub fn expanded(numbers: &Numbers) -> Vec<u64> {
    numbers.runs().iter().cloned().flatten().collect()
}
