//! Finds a table's files and reads their footers, which say how each must be read.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use futures::{StreamExt, TryStreamExt};

use super::TableAt;
use crate::error::{Error, Result};
use crate::files::data::{DataFault, read_vector};
use crate::files::{DataRoot, Footer, FooterFault, Layout, Target};
use crate::lake::{ColumnType, DataFile, DeleteFile, FileId, FileKey, StoredPath, paths};
use crate::store::{Call, Location, StorageOptions, Store};
use crate::text::clipped;

const CONCURRENT_FOOTERS: usize = 32;

/// A Parquet file that is where and what the catalog says.
pub struct Parquet<'a> {
    pub location: Location,
    pub key: Option<&'a FileKey>,
    /// A position in [`Opened::layouts`].
    pub layout: usize,
}

pub struct OpenedFile<'a> {
    pub row: &'a DataFile,
    pub parquet: Parquet<'a>,
    pub delete_files: Vec<Parquet<'a>>,
    /// The positions that deletion vectors and inlined deletes remove.
    pub deleted: Vec<Range<u64>>,
}

#[derive(Default)]
pub struct Opened<'a> {
    /// By id.
    pub files: Vec<OpenedFile<'a>>,
    pub layouts: Vec<Layout>,
}

/// What the catalog says of a data or delete file.
struct Expected<'a> {
    location: Location,
    size: u64,
    rows: u64,
    key: Option<&'a FileKey>,
}

pub fn open<'a>(call: &Call, options: &StorageOptions, table: &'a TableAt) -> Result<Opened<'a>> {
    let mut rows = BTreeMap::new();
    for file in &table.files {
        if rows.insert(file.id, file).is_some() {
            return Err(table.damaged(format!("two of its files have the id {}", file.id)));
        }
    }
    let Some(first) = table.files.first() else {
        return Ok(Opened::default());
    };
    call.set_stage("reading footers");
    let mut finder = Finder::new(call, options, table, &first.path)?;
    let expected = rows.values().map(|file| {
        Ok(Expected {
            location: finder.locate(&file.path)?,
            size: file.size,
            rows: file.record_count,
            key: file.key.as_ref(),
        })
    });
    let expected = expected.collect::<Result<_>>()?;
    let with_footers = rows.values().zip(finder.read_footers(expected)?);
    let mut files: Vec<_> = with_footers
        .map(|(row, parquet)| OpenedFile {
            row,
            parquet,
            delete_files: Vec::new(),
            deleted: Vec::new(),
        })
        .collect();
    finder.add_deletes(&mut files)?;
    Ok(Opened {
        files,
        layouts: finder.layouts,
    })
}

struct Finder<'a> {
    table: &'a TableAt,
    directory: String,
    store: Store,
    layouts: Vec<Layout>,
}

impl<'a> Finder<'a> {
    fn new(
        call: &Call,
        options: &StorageOptions,
        table: &'a TableAt,
        any_file: &StoredPath,
    ) -> Result<Self> {
        let (data_path, root) = match &table.data_root {
            DataRoot::Known(root) => (paths::as_directory(&root.to_string()), root.clone()),
            DataRoot::Unknown(reason) => {
                let path = any_file.resolve(&table.names.directory("", &table.row));
                if !path.starts_with('/') {
                    return Err(no_data_root(reason));
                }
                (String::new(), Location::of_stored(&path)?)
            }
        };
        Ok(Self {
            table,
            directory: table.names.directory(&data_path, &table.row),
            store: Store::open(call, root, options)?,
            layouts: Vec::new(),
        })
    }

    fn locate(&self, path: &StoredPath) -> Result<Location> {
        if path.is_empty() {
            return Err(self.table.damaged("one of its files has no path"));
        }
        let resolved = path.resolve(&self.directory);
        if let DataRoot::Unknown(reason) = &self.table.data_root
            && !resolved.starts_with('/')
        {
            return Err(no_data_root(reason));
        }
        // As everywhere, a path in a catalog does not make us contact another store.
        let location = Location::of_stored(&resolved).map(|place| self.store.complete(place));
        match location {
            Ok(place) if place.origin() == self.store.root().origin() => Ok(place),
            _ => Err(self.table.unsupported(
                format!(
                    "its file {} is not in the store of the data root",
                    clipped(&paths::without_credentials(&resolved))
                ),
                "Read it through DuckLake.",
            )),
        }
    }

    fn add_deletes(&mut self, files: &mut [OpenedFile<'a>]) -> Result<()> {
        let table = self.table;
        let position_of: HashMap<FileId, usize> = (files.iter().enumerate())
            .map(|(position, file)| (file.row.id, position))
            .collect();
        for delete in &table.inlined_deletes {
            if let Some(&position) = position_of.get(&delete.data_file_id) {
                let deleted = delete.position..delete.position + 1;
                files[position].deleted.push(deleted);
            }
        }
        let (mut owners, mut expected) = (Vec::new(), Vec::new());
        for row in &table.delete_files {
            let Some(&position) = position_of.get(&row.data_file_id) else {
                continue;
            };
            if row.is_vector {
                files[position].deleted.extend(self.read_vector(row)?);
                continue;
            }
            owners.push(position);
            expected.push(Expected {
                location: self.locate(&row.path)?,
                size: row.size,
                rows: row.delete_count,
                key: row.key.as_ref(),
            });
        }
        for (position, parquet) in owners.into_iter().zip(self.read_footers(expected)?) {
            let columns = self.layouts[parquet.layout].columns();
            let kinds: Vec<_> = columns.iter().map(|column| column.kind).collect();
            if !matches!(
                kinds[..],
                [ColumnType::Text, ColumnType::Signed { bits: 64 }, ..]
            ) {
                return Err(self.bad_file(&parquet.location, "is not a delete file"));
            }
            files[position].delete_files.push(parquet);
        }
        Ok(())
    }

    fn read_vector(&self, row: &DeleteFile) -> Result<Vec<Range<u64>>> {
        let location = self.locate(&row.path)?;
        let target = Target {
            path: location.path(),
            size: row.size,
            key: None,
        };
        match read_vector(&self.store, target)? {
            Ok(positions) if positions.count() == row.delete_count => Ok(positions.runs().to_vec()),
            Ok(positions) => Err(self.miscounted(&location, positions.count(), row.delete_count)),
            Err(DataFault::Damaged(problem)) => Err(self.bad_file(&location, problem)),
            Err(_) => Err(self.table.unsupported(
                format!("its deletion vector {location} is too large, or of a later format"),
                "Read it through DuckLake.",
            )),
        }
    }

    fn read_footers(&mut self, files: Vec<Expected<'a>>) -> Result<Vec<Parquet<'a>>> {
        let mut layouts = std::mem::take(&mut self.layouts);
        let read = futures::stream::iter(files)
            .map(|file| async { Ok((self.layout_of(&file).await?, file)) })
            .buffered(CONCURRENT_FOOTERS)
            .map_ok(|(layout, file)| {
                let known = layouts.iter().rposition(|own| *own == layout);
                Parquet {
                    location: file.location,
                    key: file.key,
                    layout: known.unwrap_or_else(|| {
                        layouts.push(layout);
                        layouts.len() - 1
                    }),
                }
            });
        let read = self.store.call().wait(read.try_collect());
        self.layouts = layouts;
        read
    }

    async fn layout_of(&self, file: &Expected<'_>) -> Result<Layout> {
        let (location, path) = (&file.location, file.location.path());
        let with_size = |size| {
            Footer::read(
                &self.store,
                Target {
                    path,
                    size,
                    key: file.key,
                },
            )
        };
        // The stored size saves a request, unless it is wrong.
        let footer = match with_size(file.size).await {
            Ok(Ok(footer)) => Ok(footer),
            _ => match self.store.head(path).await? {
                Some(object) => with_size(object.size).await?,
                None => return Err(self.bad_file(location, "does not exist")),
            },
        };
        match footer {
            Ok(footer) if footer.rows() == file.rows => Ok(footer.layout()),
            Ok(footer) => Err(self.miscounted(location, footer.rows(), file.rows)),
            Err(FooterFault::Unreadable(problem)) => Err(self.bad_file(location, &problem)),
            Err(FooterFault::Encrypted) => {
                Err(self.bad_file(location, "is encrypted, and the catalog has no key for it"))
            }
            Err(FooterFault::TooLarge) => Err(self.table.unsupported(
                format!("the footer of {location} is too large"),
                "Read it through DuckLake.",
            )),
        }
    }

    fn miscounted(&self, location: &Location, real: u64, stored: u64) -> Error {
        let problem = format!("has {real} rows, where the catalog says {stored}");
        self.bad_file(location, &problem)
    }

    fn bad_file(&self, location: &Location, problem: &str) -> Error {
        self.table.damaged(format!("{location} {problem}"))
    }
}

fn no_data_root(reason: &str) -> Error {
    Error::BadArgument(format!(
        "the table's files cannot be found, because {reason}. Pass data_root := '<the lake's DATA_PATH>'."
    ))
}
