//! What can still be read of one SST or WAL file, even without its footer or its index.

use std::ops::{Range, RangeInclusive};

use bytes::Bytes;

use crate::store::block::BlockCursor;
use crate::store::index::Index;
use crate::store::sst_format::{Layout, Tail};
use crate::store::{EncryptionKey, KeyRange, Sealing};

const CHECKSUM_BYTES: usize = 4;

pub struct Contents {
    /// The file's own description, if that is sound.
    pub layout: Option<Layout>,
    /// `None` if no block tells.
    pub sealing: Option<Sealing>,
    /// Every byte passes its checksum, so the usual reader can take the file.
    pub is_perfect: bool,
    /// The keys whose versions may be in blocks that cannot be read. A WAL file is not in key order, so there a hole
    /// only says that rows are missing.
    pub holes: Vec<KeyRange>,
    /// Of the rows that can be read.
    pub seqs: Option<RangeInclusive<u64>>,
    pub keys: Option<(Vec<u8>, Vec<u8>)>,
    /// Where each data block is stored. `None` stands for one or more that are lost.
    blocks: Vec<Option<Range<u64>>>,
}

impl Contents {
    pub fn of(bytes: &Bytes, key: Option<&EncryptionKey>) -> Self {
        let file = whole(bytes);
        let layout = Layout::read(&file).ok().filter(Layout::is_like_rocklakes);
        let mut contents = Self {
            layout,
            sealing: None,
            is_perfect: false,
            holes: Vec::new(),
            seqs: None,
            keys: None,
            blocks: Vec::new(),
        };
        let indexed = contents.layout.as_ref().and_then(|layout| {
            let (sealing, index) = layout.read_index(&file, key).ok()?;
            Some((sealing, index, layout.has_sound_extras(&file)))
        });
        match indexed {
            Some((sealing, Some(index), has_sound_extras)) => {
                contents.sealing = Some(sealing);
                contents.is_perfect = has_sound_extras;
                let blocks = (0..index.len()).map(|block| Some(index.bytes_of(block)));
                contents.blocks = blocks.collect();
            }
            Some((sealing, None, _)) => {
                contents.sealing = Some(sealing);
                if contents.data_end() != Some(0) {
                    contents.blocks.push(None);
                }
            }
            None => contents.find_blocks(bytes, key),
        }
        contents.measure(bytes, key);
        contents
    }

    /// Whether it holds rows, or may have held some.
    pub fn has_rows(&self) -> bool {
        !self.blocks.is_empty()
    }

    pub fn each_row(
        &self,
        bytes: &Bytes,
        key: Option<&EncryptionKey>,
        mut visit: impl FnMut(&BlockCursor),
    ) {
        for place in self.blocks.iter().flatten() {
            self.read_block(bytes, place, key, &mut visit);
        }
    }

    fn data_end(&self) -> Option<u64> {
        self.layout.as_ref().map(Layout::data_end)
    }

    fn unpack(
        &self,
        bytes: &Bytes,
        place: &Range<u64>,
        key: Option<&EncryptionKey>,
    ) -> Option<Bytes> {
        let key = key.filter(|_| self.sealing == Some(Sealing::Encrypted));
        let stored = whole(bytes).slice(place)?;
        Layout::ROCKLAKE.unpack(stored, key).ok()
    }

    /// `None` if the block is not one of rows, though some may have been visited by then.
    fn read_block(
        &self,
        bytes: &Bytes,
        place: &Range<u64>,
        key: Option<&EncryptionKey>,
        visit: &mut dyn FnMut(&BlockCursor),
    ) -> Option<()> {
        let mut cursor = BlockCursor::default();
        cursor.load(self.unpack(bytes, place, key)?, Layout::ROCKLAKE.format)?;
        let mut has_rows = false;
        while cursor.advance()? {
            has_rows = true;
            visit(&cursor);
        }
        has_rows.then_some(())
    }

    /// Blocks follow each other from the file's start, and each ends in its checksum.
    fn find_blocks(&mut self, bytes: &Bytes, key: Option<&EncryptionKey>) {
        let mut end = 0;
        while Some(end) != self.data_end() {
            let Some(place) = checksummed_from(bytes, end) else {
                return self.blocks.push(None);
            };
            if end == 0 {
                let sealed = &bytes[..place.end as usize - CHECKSUM_BYTES];
                let decrypts = key.is_some_and(|key| key.decrypt(sealed).is_some());
                self.sealing = Some(if decrypts {
                    Sealing::Encrypted
                } else {
                    Sealing::Plain
                });
            }
            if self.read_block(bytes, &place, key, &mut |_| {}).is_none() {
                if !self.is_followed_by_index(bytes, place, key) {
                    if end == 0 && self.sealing == Some(Sealing::Plain) {
                        self.sealing = Some(Sealing::UnknownKey);
                    }
                    self.blocks.push(None);
                }
                return;
            }
            end = place.end;
            self.blocks.push(Some(place));
        }
    }

    /// An index of just the blocks that were found proves that they are all. A filter may come before it.
    fn is_followed_by_index(
        &self,
        bytes: &Bytes,
        next: Range<u64>,
        key: Option<&EncryptionKey>,
    ) -> bool {
        let data_end = next.start;
        let after_next = checksummed_from(bytes, next.end);
        [Some(next), after_next].into_iter().flatten().any(|place| {
            let index = self.unpack(bytes, &place, key);
            let index = index.and_then(|stored| Index::parse(&stored, data_end));
            index.is_some_and(|index| index.len() == self.blocks.len())
        })
    }

    fn measure(&mut self, bytes: &Bytes, key: Option<&EncryptionKey>) {
        let mut is_in_hole = false;
        for block in 0..self.blocks.len() {
            let (mut first, mut last) = (None, Vec::new());
            let mut seqs = self.seqs.clone();
            let mut note = |row: &BlockCursor| {
                let seq = row.version.seq;
                first.get_or_insert_with(|| row.key().to_vec());
                row.key().clone_into(&mut last);
                let (low, high) = seqs.take().map_or((seq, seq), RangeInclusive::into_inner);
                seqs = Some(low.min(seq)..=high.max(seq));
            };
            let place = self.blocks[block].as_ref();
            let read = place.and_then(|place| self.read_block(bytes, place, key, &mut note));
            let (Some(()), Some(first)) = (read, first) else {
                self.blocks[block] = None;
                if !std::mem::replace(&mut is_in_hole, true) {
                    // The versions of one key can span blocks, so the keys on both sides count as lost.
                    let start = self.keys.clone().map(|(_, last)| last).unwrap_or_default();
                    self.holes.push(KeyRange { start, end: None });
                }
                continue;
            };
            if let Some(hole) = self.holes.last_mut().filter(|_| is_in_hole) {
                hole.end = KeyRange::only(&first).end;
            }
            is_in_hole = false;
            self.seqs = seqs;
            self.keys = Some((self.keys.take().map_or(first, |(first, _)| first), last));
        }
        self.is_perfect &= self.holes.is_empty();
    }
}

fn whole(bytes: &Bytes) -> Tail {
    Tail {
        start: 0,
        bytes: bytes.clone(),
    }
}

/// The shortest bytes from `start` on that end in their own checksum.
fn checksummed_from(bytes: &[u8], start: u64) -> Option<Range<u64>> {
    let mut hasher = crc32fast::Hasher::new();
    let rest = bytes.get(start as usize..)?;
    let last = rest.windows(1 + CHECKSUM_BYTES).position(|window| {
        hasher.update(&window[..1]);
        hasher.clone().finalize().to_be_bytes() == window[1..]
    })?;
    Some(start..start + (last + 1 + CHECKSUM_BYTES) as u64)
}
