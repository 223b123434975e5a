//! A RockLake catalog in the making.
//!
//! Its first key gives it a format that no RockLake serves, and its last write the real one. So a copy that was killed
//! never looks whole. One that fails removes what it wrote.

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;

use super::sql_row::Digest;
use crate::WritePermit;
use crate::catalog::system::FORMAT_VERSION;
use crate::catalog::{Source, version_value};
use crate::error::{Error, Result};
use crate::store::write::{Change, Writable, Writer};
use crate::store::{Call, Database, EncryptionKey, KeyRange, Store};

/// Whoever creates this object owns the target until the copy ends.
const CLAIM: &str = "unfinished_copy";
const UNFINISHED_FORMAT: u32 = 0;
const BATCH_BYTES: usize = 1 << 20;
const CONCURRENT_DELETES: usize = 16;
const SLATEDB_DIRECTORIES: [&str; 4] = ["manifest", "wal", "compacted", "compactions"];

pub struct NewCatalog {
    store: Store,
    key: Option<EncryptionKey>,
    /// `None` for a plan, and once it is sealed.
    writer: Option<Writer>,
    batch: Vec<Change>,
    batch_bytes: usize,
    written: Digest,
    format: Option<Vec<u8>>,
    is_claimed: bool,
}

impl NewCatalog {
    /// Writes nothing, and fails unless the target is empty.
    pub fn plan(call: &Call, target: &Source) -> Result<Self> {
        let store = Store::open(call, target.location.clone(), &target.options)?;
        require_empty(&store)?;
        Ok(Self {
            store,
            key: target.key.clone(),
            writer: None,
            batch: Vec::new(),
            batch_bytes: 0,
            written: Digest::default(),
            format: None,
            is_claimed: false,
        })
    }

    pub fn create(&mut self) -> Result<()> {
        let writable = Writable::new(&self.store, WritePermit::GRANTED);
        let text = Bytes::from_static(b"rocklake_doctor has not finished writing this catalog.\n");
        let call = self.store.call().unstoppable();
        call.wait(writable.create(&self.store.directory(CLAIM), text))?;
        self.is_claimed = true;
        let writer = Writer::open_to_fill(&self.store, self.key.as_ref(), WritePermit::GRANTED)?;
        writer.write([format_change(Some(version_value(UNFINISHED_FORMAT)))])?;
        self.writer = Some(writer);
        Ok(())
    }

    /// A key may come only once.
    pub fn put(&mut self, key: Vec<u8>, value: Vec<u8>) -> Result<()> {
        let Some(writer) = &self.writer else {
            return Ok(());
        };
        if key == FORMAT_VERSION.prefix {
            self.format = Some(value);
            return Ok(());
        }
        self.written.add((key.as_slice(), value.as_slice()));
        self.batch_bytes += key.len() + value.len();
        self.batch.push((key, Some(value)));
        if self.batch_bytes >= BATCH_BYTES {
            self.batch_bytes = 0;
            writer.write(self.batch.drain(..))?;
        }
        Ok(())
    }

    /// Reads every row back, and makes it a catalog if they are all there.
    pub fn seal(&mut self) -> Result<()> {
        let Some(writer) = self.writer.take() else {
            return Ok(());
        };
        if !self.batch.is_empty() {
            writer.write(self.batch.drain(..))?;
        }
        writer.flush()?;
        let database = Database::open(&self.store, self.key.as_ref())?;
        let (mut scan, mut found) = (database.scan(KeyRange::all())?, Digest::default());
        while let Some(row) = scan.next_row()? {
            if row.key != FORMAT_VERSION.prefix {
                found.add((row.key, row.value));
            }
        }
        if found != self.written {
            return Err(Error::Damaged(format!(
                "{} rows were written to {}, and the {} that it gives back differ from them. \
                 If rocklake_verify() reports row_repeated for the source, mend that first. Otherwise check the target's storage.",
                self.written.rows,
                self.store.root(),
                found.rows
            )));
        }
        writer.write([format_change(self.format.take())])
    }

    pub fn publish(&mut self) -> Result<()> {
        self.delete(vec![self.store.directory(CLAIM)])?;
        self.is_claimed = false;
        Ok(())
    }

    /// The manifests go first and the claim last, so that a removal that is cut short leaves no catalog.
    fn remove(&self) -> Result<()> {
        let call = self.store.call().unstoppable();
        for name in SLATEDB_DIRECTORIES {
            let objects = call.wait(self.store.list(&self.store.directory(name)))?;
            self.delete(objects.into_iter().map(|meta| meta.location).collect())?;
        }
        self.delete(vec![self.store.directory(CLAIM)])
    }

    fn delete(&self, paths: Vec<Path>) -> Result<()> {
        let writable = Writable::new(&self.store, WritePermit::GRANTED);
        let deletes = futures::stream::iter(&paths).map(|path| writable.delete(path));
        let all = deletes.buffer_unordered(CONCURRENT_DELETES);
        let call = self.store.call().unstoppable();
        call.wait(all.try_collect::<Vec<_>>()).map(drop)
    }
}

impl Drop for NewCatalog {
    fn drop(&mut self) {
        self.writer = None;
        if self.is_claimed {
            // If this fails the claim stays, and the next copy to this place says what it is.
            let _ = self.remove();
        }
    }
}

fn format_change(value: Option<Vec<u8>>) -> Change {
    (FORMAT_VERSION.prefix.to_vec(), value)
}

fn require_empty(store: &Store) -> Result<()> {
    let (call, root) = (store.call(), store.root());
    let is_file = root.is_local() && std::path::Path::new(&root.to_string()).is_file();
    if is_file {
        return Err(Error::Refused(format!(
            "the target {root} is a file. Name a new directory for a RockLake catalog, or 'ducklake:<new file>'."
        )));
    }
    if call.wait(store.head(&store.directory(CLAIM)))?.is_some() {
        return Err(Error::Refused(format!(
            "the target {root} holds a copy that is still running or was killed. If none is running, remove it and copy again."
        )));
    }
    let mut objects = 0;
    let passed_over = call.wait(store.list_each(root.path(), |_| objects += 1))?;
    if objects + passed_over.len() > 0 {
        return Err(Error::Refused(format!(
            "the target {root} is not empty, and nothing is ever overwritten. Name a new directory or prefix."
        )));
    }
    Ok(())
}
