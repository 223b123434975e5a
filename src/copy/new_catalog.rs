//! A RockLake catalog in the making.
//!
//! Its first key gives it a format that no RockLake serves, and its last write the real one. A clone of objects gets
//! its manifest last. So a copy that was killed never looks whole. One that fails removes what it wrote.

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;

use super::sql_row::Digest;
use crate::WritePermit;
use crate::catalog::system::FORMAT_VERSION;
use crate::catalog::{Source, version_value};
use crate::embedded::process::release_freed_memory;
use crate::error::{Error, Result};
use crate::store::write::{Change, Objects, Queued, Writable, Writer};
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
    /// It opens with the first row.
    writer: Option<Writer>,
    queued: Option<Queued>,
    batch: Vec<Change>,
    batch_bytes: usize,
    written: Digest,
    format: Option<Vec<u8>>,
    /// False for a plan.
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
            queued: None,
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
        Ok(())
    }

    /// A key may come only once.
    pub fn put(&mut self, key: Vec<u8>, value: Vec<u8>) -> Result<()> {
        if !self.is_claimed {
            return Ok(());
        }
        self.expect(&key, &value);
        if key == FORMAT_VERSION.prefix {
            self.format = Some(value);
            return Ok(());
        }
        self.batch_bytes += key.len() + value.len();
        self.batch.push((key, Some(value)));
        if self.batch_bytes >= BATCH_BYTES {
            self.queue_batch()?;
        }
        Ok(())
    }

    /// Notes a row that must be there in the end.
    pub fn expect(&mut self, key: &[u8], value: &[u8]) {
        if key != FORMAT_VERSION.prefix {
            self.written.add((key, value));
        }
    }

    /// Takes these objects in place of rows. `read` must pass each row that they hold to [`NewCatalog::expect`].
    pub fn take_objects(
        &mut self,
        objects: &Objects,
        read: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        if !self.is_claimed {
            return read(self);
        }
        let store = self.store.clone();
        let writable = Writable::new(&store, WritePermit::GRANTED);
        let call = store.call().unstoppable();
        call.wait(writable.clone_objects(objects))?;
        read(self)?;
        call.wait(writable.clone_manifest(objects))
    }

    fn queue_batch(&mut self) -> Result<()> {
        let writer = match &mut self.writer {
            Some(writer) => writer,
            unopened => {
                let writer =
                    Writer::open_to_fill(&self.store, self.key.as_ref(), WritePermit::GRANTED)?;
                writer.write([format_change(Some(version_value(UNFINISHED_FORMAT)))])?;
                unopened.insert(writer)
            }
        };
        if let Some(queued) = self.queued.take() {
            writer.wait_for(queued)?;
        }
        if !self.batch.is_empty() {
            self.queued = Some(writer.queue(self.batch.drain(..)));
        }
        self.batch_bytes = 0;
        Ok(())
    }

    /// Reads every row back, and makes it a catalog if they are all there.
    pub fn seal(&mut self) -> Result<()> {
        if !self.batch.is_empty() || self.format.is_some() {
            self.queue_batch()?;
        }
        let Some(writer) = self.writer.take() else {
            return self.read_back();
        };
        if let Some(queued) = self.queued.take() {
            writer.wait_for(queued)?;
        }
        writer.flush()?;
        release_freed_memory();
        self.read_back()?;
        writer.write([format_change(self.format.take())])
    }

    fn read_back(&self) -> Result<()> {
        let database = Database::open(&self.store, self.key.as_ref())?;
        let (mut scan, mut found) = (database.scan(KeyRange::all())?, Digest::default());
        while let Some(row) = scan.next_row()? {
            if row.key != FORMAT_VERSION.prefix {
                found.add((row.key, row.value));
            }
        }
        if found == self.written {
            return Ok(());
        }
        Err(Error::Damaged(format!(
            "{} rows were written to {}, and the {} that it gives back differ from them. \
             If rocklake_verify() reports row_repeated for the source, mend that first. Otherwise check the target's storage.",
            self.written.rows,
            self.store.root(),
            found.rows
        )))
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
