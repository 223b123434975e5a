//! Merges the WAL and the sorted runs into the live rows of a key range.

use std::cmp::Reverse;

use object_store::path::Path;

use super::block::Version;
use super::memtable::MemtableCursor;
use super::overlay::OverlayCursor;
use super::run_cursor::RunCursor;
use super::{Database, KeyRange, Location};
use crate::error::Result;

/// A row that is valid until its scan moves on.
#[derive(Debug, Clone, Copy)]
pub struct Row<'a> {
    pub key: &'a [u8],
    pub value: &'a [u8],
    pub seq: u64,
    /// `value` is only the newest merge operand; the real value needs the writer's merge operator.
    pub needs_merge: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct OwnedRow {
    pub key: Vec<u8>,
    pub value: Vec<u8>,
    pub seq: u64,
    pub needs_merge: bool,
}

impl From<Row<'_>> for OwnedRow {
    fn from(row: Row<'_>) -> Self {
        Self {
            key: row.key.into(),
            value: row.value.into(),
            seq: row.seq,
            needs_merge: row.needs_merge,
        }
    }
}

impl OwnedRow {
    pub fn as_row(&self) -> Row<'_> {
        Row {
            key: &self.key,
            value: &self.value,
            seq: self.seq,
            needs_merge: self.needs_merge,
        }
    }
}

/// A row with all that is stored about it.
pub struct StoredVersion<'a> {
    pub row: Row<'a>,
    pub is_tombstone: bool,
    /// In milliseconds of the writer's clock.
    pub created: Option<i64>,
    pub expires: Option<i64>,
    object: Option<(&'a Location, &'a Path)>,
}

impl StoredVersion<'_> {
    pub fn object(&self) -> Option<Location> {
        self.object.map(|(root, path)| root.at(path.clone()))
    }
}

enum Source<'db> {
    Wal(Box<MemtableCursor<'db>>),
    Run(Box<RunCursor<'db>>),
    Overlay(OverlayCursor<'db>),
}

impl Source<'_> {
    #[inline]
    fn advance(&mut self) -> Result<bool> {
        match self {
            Self::Wal(cursor) => cursor.advance(),
            Self::Run(cursor) => cursor.advance(),
            Self::Overlay(cursor) => Ok(cursor.advance()),
        }
    }

    #[inline]
    fn current(&self) -> (&[u8], &[u8], Version) {
        match self {
            Self::Wal(cursor) => cursor.current(),
            Self::Overlay(cursor) => cursor.current(),
            Self::Run(cursor) => (
                cursor.block.key(),
                cursor.block.value(),
                cursor.block.version,
            ),
        }
    }

    #[inline]
    fn order(&self) -> (&[u8], Reverse<u64>) {
        let (key, _, version) = self.current();
        (key, Reverse(version.seq))
    }
}

enum State {
    Unstarted,
    /// The first source's row has been handed out.
    Consumed,
    /// The first source's row is the next to hand out.
    Ready,
}

pub struct Scan<'db> {
    database: &'db Database,
    /// In [`Source::order`] once started. Sources are few, so a sorted list beats a heap.
    sources: Vec<Source<'db>>,
    state: State,
    last_key: Vec<u8>,
    rows: u64,
    has_all_versions: bool,
}

impl<'db> Scan<'db> {
    pub(super) fn new(database: &'db Database, range: KeyRange) -> Result<Self> {
        let in_wal = database
            .memtable
            .cursor(database.store().call().memory(), &range);
        let mut sources = vec![Source::Wal(Box::new(in_wal))];
        sources.extend(database.overlay.cursor(&range).map(Source::Overlay));
        sources.extend(
            RunCursor::all(database, &range)?
                .into_iter()
                .map(|cursor| Source::Run(Box::new(cursor))),
        );
        Ok(Self {
            database,
            sources,
            state: State::Unstarted,
            last_key: Vec::new(),
            rows: 0,
            has_all_versions: false,
        })
    }

    pub(super) fn with_all_versions(self) -> Self {
        Self {
            has_all_versions: true,
            ..self
        }
    }

    /// As [`Scan::next_row`], with the row's times and the file that holds it.
    pub fn next_version(&mut self) -> Result<Option<StoredVersion<'_>>> {
        self.next_row()?;
        let Some(source) = self.sources.first() else {
            return Ok(None);
        };
        let (times, object) = match source {
            Source::Wal(cursor) => {
                let (times, path) = self.database.memtable.origin(cursor);
                (times, Some((self.database.wal_store().root(), path)))
            }
            Source::Run(cursor) => {
                let root = self.database.store().root();
                (
                    cursor.block.times(),
                    cursor.sst().map(|sst| (root, &sst.path)),
                )
            }
            Source::Overlay(_) => (&[][..], None),
        };
        let (key, value, version) = source.current();
        let (created, expires) = version.decode_times(times);
        Ok(Some(StoredVersion {
            row: version.row(key, value),
            is_tombstone: version.is_tombstone(),
            created,
            expires,
            object,
        }))
    }

    #[inline]
    pub fn next_row(&mut self) -> Result<Option<Row<'_>>> {
        self.settle()?;
        self.state = State::Consumed;
        Ok(self.front())
    }

    /// Visits rows until `visit` returns false. That row is then the next.
    #[inline]
    pub fn each_while(&mut self, mut visit: impl FnMut(Row) -> bool) -> Result<()> {
        loop {
            self.settle()?;
            let Some((first, others)) = self.sources.split_first_mut() else {
                return Ok(());
            };
            let limit = others.first().map(|source| source.current().0);
            let mut parts_at = match first {
                Source::Run(cursor) if cursor.is_in_plain_block() => cursor.block.parts_from(limit),
                _ => None,
            };
            // The other sources need no look for as long as one run's keys stay below theirs.
            loop {
                let (key, value, version) = first.current();
                if !visit(version.row(key, value)) {
                    return Ok(());
                }
                let (Source::Run(cursor), Some(parts_at)) = (&mut *first, &mut parts_at) else {
                    break;
                };
                if cursor.block.advance_below(limit, parts_at).is_none() {
                    break;
                }
            }
            self.state = State::Consumed;
        }
    }

    /// The row that [`Scan::next_row`] will return.
    #[inline]
    pub fn peek(&mut self) -> Result<Option<Row<'_>>> {
        self.settle()?;
        Ok(self.front())
    }

    #[inline]
    fn front(&self) -> Option<Row<'_>> {
        let (key, value, version) = self.sources.first()?.current();
        Some(version.row(key, value))
    }

    /// Brings the newest version of the next live key to the front.
    #[inline]
    fn settle(&mut self) -> Result<()> {
        match self.state {
            State::Ready => return Ok(()),
            State::Unstarted => self.start()?,
            State::Consumed => self.skip_key()?,
        }
        while self
            .sources
            .first()
            .is_some_and(|source| source.current().2.is_tombstone())
            && !self.has_all_versions
        {
            self.skip_key()?;
        }
        self.state = State::Ready;
        Ok(())
    }

    fn start(&mut self) -> Result<()> {
        for mut source in std::mem::take(&mut self.sources) {
            if source.advance()? {
                self.sources.push(source);
            }
        }
        self.sources.sort_by(|a, b| a.order().cmp(&b.order()));
        Ok(())
    }

    fn skip_key(&mut self) -> Result<()> {
        let Some(first) = self.sources.first() else {
            return Ok(());
        };
        first.current().0.clone_into(&mut self.last_key);
        // Rows in the WAL cross no block boundary, where the call is checked otherwise.
        self.rows += 1;
        if self.rows.is_multiple_of(4096) {
            self.database.store().call().check()?;
        }
        loop {
            if self.sources[0].advance()? {
                let mut at = 0;
                while at + 1 < self.sources.len()
                    && self.sources[at + 1].order() < self.sources[at].order()
                {
                    self.sources.swap(at, at + 1);
                    at += 1;
                }
            } else {
                self.sources.remove(0);
            }
            if self.has_all_versions
                || self
                    .sources
                    .first()
                    .is_none_or(|source| source.current().0 != self.last_key)
            {
                return Ok(());
            }
        }
    }
}
