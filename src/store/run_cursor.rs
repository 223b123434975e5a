//! Reads a key range of one sorted run, block by block, with the next bytes already on their way.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use tokio::task::JoinHandle;

use super::block::BlockCursor;
use super::database::Reuse;
use super::index::Index;
use super::sst::{OpenSst, SstFault};
use super::sst_format::Tail;
use super::{Database, KeyRange, Location, Sst};
use crate::error::{Error, Result};

/// The first request is small, so that `LIMIT 10` is quick; the rest are large, so that requests are few.
const FIRST_REQUEST_BYTES: u64 = 256 << 10;
/// What one scan keeps on its way, divided among its runs by size, since that is how fast each is used up.
const BYTES_AHEAD: u64 = 4 << 20;
/// Verify has some fifty runs open at once, each with up to three requests in memory.
const WIDEST_REQUEST_BYTES: u64 = 1 << 20;
/// A disk has little latency to hide.
const LOCAL_BYTES_AHEAD: u64 = 1 << 20;

#[derive(Clone, Copy)]
struct ReadAhead {
    /// A power of two, so that each buffer fits where an earlier one was.
    request_bytes: u64,
    requests: usize,
}

impl ReadAhead {
    fn new(root: &Location, share: f64) -> Self {
        let whole = if root.is_local() {
            LOCAL_BYTES_AHEAD
        } else {
            BYTES_AHEAD
        };
        let own = (whole as f64 * share) as u64;
        let request_bytes = (own / 2).max(whole / 8).next_power_of_two();
        Self {
            request_bytes,
            requests: if own >= 2 * request_bytes { 2 } else { 1 },
        }
    }

    /// A small run can hold most of a key range, and is then used up faster than its size suggests.
    fn widen(&mut self) {
        self.request_bytes = (self.request_bytes * 2)
            .min(WIDEST_REQUEST_BYTES)
            .max(self.request_bytes);
        self.requests = 2;
    }
}

pub(super) struct RunCursor<'db> {
    database: &'db Database,
    range: KeyRange,
    ahead: ReadAhead,
    upcoming: std::vec::IntoIter<&'db Sst>,
    file: Option<FileReader<'db>>,
    pub block: BlockCursor,
}

impl<'db> RunCursor<'db> {
    /// One cursor for each run.
    pub fn all(database: &'db Database, range: &KeyRange) -> Result<Vec<Self>> {
        let size = |run: &[Sst]| run.iter().filter_map(|sst| sst.size).sum::<u64>() as f64;
        let total: f64 = database.runs.iter().map(|run| size(run)).sum();
        let open = |run: &'db Vec<Sst>| {
            let files: Vec<_> = run.iter().filter(|sst| sst.keys.overlaps(range)).collect();
            let mut cursor = Self {
                database,
                range: range.clone(),
                ahead: ReadAhead::new(database.store().root(), size(run) / total),
                upcoming: files.into_iter(),
                file: None,
                block: BlockCursor::default(),
            };
            cursor.next_file().map(|()| cursor)
        };
        database.runs.iter().map(open).collect()
    }

    /// Steps to the next stored version in range. False at the end.
    #[inline]
    pub fn advance(&mut self) -> Result<bool> {
        while let Some(file) = &mut self.file {
            match self.block.advance() {
                Some(true) if file.at_edge && self.block.key() < file.range.start.as_slice() => {}
                Some(true) if file.at_edge && file.range.ends_at_or_before(self.block.key()) => {
                    self.next_file()?
                }
                Some(true) if self.block.version.seq < file.sst.first_seq => {}
                Some(true) => return Ok(true),
                Some(false) if file.load_next_block(&mut self.block)? => {}
                Some(false) => self.next_file()?,
                None => {
                    self.block.clear();
                    file.lose_block(file.unread.start - 1, "does not parse")?;
                }
            }
        }
        Ok(false)
    }

    /// Whether every row of the block in hand is in range, and none is hidden by its sequence number.
    #[inline]
    pub fn is_in_plain_block(&self) -> bool {
        self.file
            .as_ref()
            .is_some_and(|file| !file.at_edge && file.sst.first_seq == 0)
    }

    /// The file that holds the current row.
    pub fn sst(&self) -> Option<&'db Sst> {
        self.file.as_ref().map(|file| file.sst)
    }

    fn next_file(&mut self) -> Result<()> {
        self.block.clear();
        self.ahead = self.file.take().map_or(self.ahead, |file| file.ahead);
        for sst in self.upcoming.by_ref() {
            let range = self.range.intersect(&sst.keys);
            // No other range has keys in a file that this one covers.
            let reuse = if range == sst.keys {
                Reuse::Unlikely
            } else {
                Reuse::Likely
            };
            if let Some(open) = self.database.open_sst(sst, reuse)? {
                self.file = Some(FileReader::new(
                    self.database,
                    sst,
                    open,
                    range,
                    self.ahead,
                )?);
                break;
            }
        }
        Ok(())
    }
}

struct Request {
    start: u64,
    task: JoinHandle<Result<Option<Bytes>>>,
}

impl Drop for Request {
    fn drop(&mut self) {
        self.task.abort();
    }
}

struct FileReader<'db> {
    database: &'db Database,
    sst: &'db Sst,
    open: Arc<OpenSst>,
    range: KeyRange,
    /// The blocks that hold no rows outside the range.
    inner: Range<usize>,
    at_edge: bool,
    unread: Range<usize>,
    unrequested: Range<usize>,
    ahead: ReadAhead,
    requests: VecDeque<Request>,
    received: Option<Tail>,
}

impl<'db> FileReader<'db> {
    fn new(
        database: &'db Database,
        sst: &'db Sst,
        open: Arc<OpenSst>,
        range: KeyRange,
        ahead: ReadAhead,
    ) -> Result<Self> {
        let (blocks, inner) = index_of(&open)?.blocks_of(&range);
        let received = open.whole_file.clone();
        let mut reader = Self {
            database,
            sst,
            open,
            range,
            at_edge: true,
            inner,
            unrequested: if received.is_some() {
                0..0
            } else {
                blocks.clone()
            },
            unread: blocks,
            ahead,
            requests: VecDeque::new(),
            received,
        };
        reader.request(FIRST_REQUEST_BYTES.min(ahead.request_bytes))?;
        reader.request(ahead.request_bytes)?;
        Ok(reader)
    }

    fn request(&mut self, bytes: u64) -> Result<()> {
        let index = index_of(&self.open)?;
        let Some(first) = self.unrequested.next() else {
            return Ok(());
        };
        let mut wanted = index.bytes_of(first);
        while !self.unrequested.is_empty()
            && index.bytes_of(self.unrequested.start).end - wanted.start <= bytes
        {
            wanted.end = index.bytes_of(self.unrequested.start).end;
            self.unrequested.start += 1;
        }
        let (store, path, start) = (
            self.database.store().clone(),
            self.sst.path.clone(),
            wanted.start,
        );
        let runtime = self.database.store().call().runtime();
        let task = runtime.spawn(async move { store.get(&path, Some(wanted)).await });
        self.requests.push_back(Request { start, task });
        Ok(())
    }

    /// False when the range has no more blocks. A damaged block is reported and passed over.
    fn load_next_block(&mut self, cursor: &mut BlockCursor) -> Result<bool> {
        cursor.clear();
        while let Some(block) = self.unread.next() {
            self.database.store().call().check()?;
            let index = index_of(&self.open)?;
            self.at_edge = !self.inner.contains(&block);
            let Some(stored) = self.stored_block(index.bytes_of(block))? else {
                self.database
                    .lose(self.sst, SstFault::Missing, self.sst.keys.clone())?;
                return Ok(false);
            };
            let layout = &self.open.layout;
            let rows = layout.unpack(stored, self.database.key());
            match rows.and_then(|rows| cursor.load(rows, layout.format).ok_or("does not parse")) {
                Ok(()) => return Ok(true),
                Err(problem) => self.lose_block(block, problem)?,
            }
        }
        Ok(false)
    }

    /// `None` means that the file has vanished.
    fn stored_block(&mut self, wanted: Range<u64>) -> Result<Option<Bytes>> {
        if let Some(stored) = self
            .received
            .as_ref()
            .and_then(|received| received.slice(&wanted))
        {
            return Ok(Some(stored));
        }
        let is_under_way = self.received.take().is_some();
        let Some(mut request) = self.requests.pop_front() else {
            return Ok(None);
        };
        if is_under_way && !request.task.is_finished() && !self.database.store().root().is_local() {
            self.ahead.widen();
        }
        let answer = async {
            (&mut request.task)
                .await
                .map_err(|cause| Error::from_task(cause))?
        };
        let Some(bytes) = self.database.store().call().wait(answer)? else {
            return Ok(None);
        };
        for _ in self.requests.len()..self.ahead.requests {
            self.request(self.ahead.request_bytes)?;
        }
        Ok(self
            .received
            .insert(Tail {
                start: request.start,
                bytes,
            })
            .slice(&wanted))
    }

    fn lose_block(&self, block: usize, problem: &str) -> Result<()> {
        let index = index_of(&self.open)?;
        let keys = index.keys_around(block).intersect(&self.sst.keys);
        let problem = format!(
            "has a block ({block}, at byte {}) that {problem}",
            index.bytes_of(block).start
        );
        self.database
            .lose(self.sst, SstFault::Corrupt(problem), keys)
    }
}

fn index_of(open: &OpenSst) -> Result<&Index> {
    open.index
        .as_ref()
        .ok_or_else(|| Error::internal("an SST under an unknown key was scanned"))
}
