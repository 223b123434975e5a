//! A plain DuckLake in the making.
//!
//! A file is written under another name and gets its own last. In PostgreSQL, all tables come in one transaction.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::inlined::InlinedDelete;
use super::sql_row::{Digest, SqlRow};
use crate::WritePermit;
use crate::ducklake::inlined::DELETE_COLUMNS;
use crate::ducklake::{Address, Backend, Metadata, NewMetadata, Source, format};
use crate::error::{Error, Result};
use crate::store::{Call, Location};

/// What DuckDB and SQLite keep beside a database.
const COMPANIONS: [&str; 4] = [".wal", "-journal", "-wal", "-shm"];
pub const INLINED_ROWS: &str = "inlined rows";
pub const INLINED_DELETES: &str = "inlined deletes";

pub struct NewLake {
    call: Call,
    /// Where it is until it is published.
    pub draft: Source,
    final_file: Option<PathBuf>,
    /// `None` for a plan.
    pub metadata: Option<NewMetadata>,
    /// By table, with one entry for all inlined rows and one for all inlined deletes.
    pub written: BTreeMap<&'static str, Digest>,
    needs_removal: bool,
}

impl NewLake {
    /// Writes nothing, and fails unless the target is empty.
    pub fn plan(call: &Call, target: &Source) -> Result<Self> {
        let mut draft = target.clone();
        let final_file = target.address.file().map(path_of);
        match &mut draft.address {
            Address::DuckDb(file) | Address::Sqlite(file) => {
                require_absent(&path_of(file))?;
                let name = format!("{file}.{}.unfinished", ulid::Ulid::new());
                *file = Location::of_stored(&name)?;
                call.access().permit(file)?;
            }
            Address::Postgres(_) if NewMetadata::is_taken(call, target)? => {
                return Err(Error::Refused(format!(
                    "the target {} already has DuckLake's tables, and nothing is ever overwritten. \
                     Name another database, or a new schema in target_metadata_schema.",
                    target.address
                )));
            }
            Address::Postgres(_) => {}
        }
        Ok(Self {
            call: call.clone(),
            draft,
            final_file,
            metadata: None,
            written: BTreeMap::new(),
            needs_removal: false,
        })
    }

    pub fn backend(&self) -> Backend {
        self.draft.address.backend()
    }

    pub fn create(&mut self, needs_new_types: bool) -> Result<()> {
        if let Some(file) = &self.final_file {
            let directory = file.parent().unwrap_or(file);
            fs::create_dir_all(directory).map_err(|cause| not_written(file, &cause))?;
            self.needs_removal = true;
        }
        // Its writes wait for the caller's checks, and must still be able to tidy up after an interrupt.
        let call = self.call.unstoppable();
        let metadata =
            NewMetadata::create(&call, &self.draft, needs_new_types, WritePermit::GRANTED)?;
        self.metadata = Some(metadata);
        Ok(())
    }

    /// Commits, and reads every row back.
    pub fn seal(&mut self) -> Result<()> {
        let Some(metadata) = &mut self.metadata else {
            return Ok(());
        };
        self.call.check()?;
        metadata.commit()?;
        self.needs_removal = true;
        if self.final_file.is_some() {
            self.metadata = None;
        }
        let found = digests(&Metadata::open(&self.call, &self.draft)?)?;
        for (name, written) in &self.written {
            if found.get(name) != Some(written) {
                return Err(Error::Damaged(format!(
                    "the target does not give back the {} rows that were written to it as {name}. Check its storage.",
                    written.rows
                )));
            }
        }
        Ok(())
    }

    pub fn publish(&mut self) -> Result<()> {
        if let (Some(draft), Some(file)) = (self.draft.address.file(), &self.final_file) {
            // A rename would replace a file that has appeared meanwhile, so the name is taken first.
            fs::File::create_new(file).map_err(|cause| not_written(file, &cause))?;
            fs::rename(path_of(draft), file).map_err(|cause| not_written(file, &cause))?;
        }
        self.needs_removal = false;
        Ok(())
    }
}

impl Drop for NewLake {
    fn drop(&mut self) {
        if !self.needs_removal {
            return;
        }
        // The copy has failed for a reason of its own, which is the one to report.
        if let Some(draft) = self.draft.address.file() {
            self.metadata = None;
            for ending in COMPANIONS.iter().chain(&[""]) {
                let _ = fs::remove_file(format!("{draft}{ending}"));
            }
        } else if let Some(metadata) = &mut self.metadata {
            let _ = metadata.drop_tables();
        }
    }
}

fn path_of(file: &Location) -> PathBuf {
    file.to_string().into()
}

/// A log that another database left under this name would be replayed into the new one.
fn require_absent(file: &Path) -> Result<()> {
    for ending in [""].iter().chain(&COMPANIONS) {
        let name = format!("{}{ending}", file.display());
        if Path::new(&name).symlink_metadata().is_ok() {
            return Err(Error::Refused(format!(
                "the target is not empty: {name} exists, and nothing is ever overwritten. Name a new file."
            )));
        }
    }
    Ok(())
}

fn not_written(file: &Path, cause: &std::io::Error) -> Error {
    Error::Unreachable(format!(
        "{} cannot be created ({cause}). Check its directory and the rights to it.",
        file.display()
    ))
}

/// An inlined value is cast on its way in, so only the ids and lifetimes of those rows can be compared.
fn digests(metadata: &Metadata) -> Result<BTreeMap<&'static str, Digest>> {
    let mut found = BTreeMap::<_, Digest>::new();
    for &table in format::ALL {
        let digest = found.entry(table.name).or_default();
        metadata.each_stored(table, |stored| {
            digest.add(SqlRow::read(table, stored).map_or(Vec::new(), |row| row.values));
            Ok(())
        })?;
    }
    let digest = found.entry(INLINED_ROWS).or_default();
    for data in metadata.inlined_data()? {
        metadata.each_row(&data.table.name, &data.columns(false), |stored| {
            let ids: [_; 3] = stored.cells().map(|cell| cell.unsigned().ok().flatten());
            digest.add((data.table_id, data.schema_version, ids));
            Ok(())
        })?;
    }
    let digest = found.entry(INLINED_DELETES).or_default();
    for (table_id, table) in metadata.inlined_deletes()? {
        metadata.each_row(&table.name, &DELETE_COLUMNS, |stored| {
            let id = |column| stored.cell(column).unsigned().ok().flatten();
            digest.add(InlinedDelete {
                table_id,
                file_id: id(0).unwrap_or_default(),
                row_id: id(1).unwrap_or_default(),
                begin: id(2).unwrap_or_default(),
            });
            Ok(())
        })?;
    }
    Ok(found)
}
