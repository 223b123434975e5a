//! The rows of one SST data block, in formats 1 and 2, decoded in place.

use std::ops::Range;

use bytes::{Buf, Bytes};
use serde::{Deserialize, Serialize};

use super::Row;

const TOMBSTONE: u8 = 1;
const HAS_EXPIRY: u8 = 2;
const HAS_CREATION_TIME: u8 = 4;
const MERGE_OPERAND: u8 = 8;

/// What SlateDB stores with each version of a key.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Version {
    pub seq: u64,
    flags: u8,
}

impl Version {
    /// Of a change that is not written yet, and so is newer than every stored version.
    pub fn drafted(is_deletion: bool) -> Self {
        Self {
            seq: u64::MAX,
            flags: if is_deletion { TOMBSTONE } else { 0 },
        }
    }

    pub fn is_tombstone(self) -> bool {
        self.flags & TOMBSTONE != 0
    }

    pub fn expires(self) -> bool {
        self.flags & HAS_EXPIRY != 0
    }

    pub fn row<'a>(self, key: &'a [u8], value: &'a [u8]) -> Row<'a> {
        Row {
            key,
            value,
            seq: self.seq,
            needs_merge: self.flags & MERGE_OPERAND != 0,
        }
    }

    pub fn bytes_of_times(self) -> usize {
        (self.flags & (HAS_EXPIRY | HAS_CREATION_TIME)).count_ones() as usize * size_of::<i64>()
    }

    /// When it was written and when it expires, in milliseconds of the writer's clock.
    pub fn decode_times(self, mut stored: &[u8]) -> (Option<i64>, Option<i64>) {
        let mut take = |flag: u8| match self.flags & flag {
            0 => None,
            _ => stored.try_get_i64().ok(),
        };
        let expires = take(HAS_EXPIRY);
        (take(HAS_CREATION_TIME), expires)
    }

    #[inline(always)]
    fn read(input: &mut &[u8]) -> Option<Self> {
        let (seq, flags) = (input.try_get_u64().ok()?, input.try_get_u8().ok()?);
        let version = Self { seq, flags };
        input.split_off(..version.bytes_of_times())?;
        let is_known =
            flags < 16 && flags & (TOMBSTONE | MERGE_OPERAND) != TOMBSTONE | MERGE_OPERAND;
        is_known.then_some(version)
    }
}

#[derive(Default)]
pub(super) struct BlockCursor {
    rows: Bytes,
    position: usize,
    format: u16,
    /// Format 1 shares each key's prefix with the block's first key, format 2 with the key before.
    first_key: Vec<u8>,
    key: Vec<u8>,
    value: Range<usize>,
    pub version: Version,
}

impl BlockCursor {
    /// Moves to just before the first row of `block`. `None` means that it is malformed.
    pub fn load(&mut self, block: Bytes, format: u16) -> Option<()> {
        self.clear();
        let offsets = usize::from(u16::from_be_bytes(*block.last_chunk()?));
        self.rows = block.slice(..block.len().checked_sub(2 + offsets * 2)?);
        self.format = format;
        Some(())
    }

    pub fn clear(&mut self) {
        self.rows = Bytes::new();
        self.position = 0;
        self.key.clear();
        self.first_key.clear();
    }

    /// Steps to the next row: `Some(false)` at the end, `None` if the row is malformed.
    #[inline]
    pub fn advance(&mut self) -> Option<bool> {
        let total = self.rows.len();
        let mut input = &self.rows[self.position..];
        if input.is_empty() {
            return Some(false);
        }
        let take_value = |input: &mut &[u8], len: usize| {
            let start = total - input.len();
            input.split_off(..len).map(|_| start..start + len)
        };
        if self.format == 1 {
            let shared = usize::from(input.try_get_u16().ok()?);
            let own = usize::from(input.try_get_u16().ok()?);
            self.key.clear();
            self.key.extend_from_slice(self.first_key.get(..shared)?);
            self.key.extend_from_slice(input.split_off(..own)?);
            if self.position == 0 {
                self.first_key.clone_from(&self.key);
            }
            self.version = Version::read(&mut input)?;
            let len = if self.version.is_tombstone() {
                0
            } else {
                input.try_get_u32().ok()? as usize
            };
            self.value = take_value(&mut input, len)?;
        } else {
            let (shared, own, len) = (
                length(&mut input)?,
                length(&mut input)?,
                length(&mut input)?,
            );
            self.key.get(..shared)?;
            self.key.truncate(shared);
            self.key.extend_from_slice(input.split_off(..own)?);
            self.value = take_value(&mut input, len)?;
            self.version = Version::read(&mut input)?;
        }
        self.position = total - input.len();
        // No key is empty. A block in format 1, read as format 2, starts with one that is.
        (!self.key.is_empty()).then_some(true)
    }

    /// Where the present key first differs from `limit`, if it is below it. No key reaches a limit of `None`.
    #[inline]
    pub fn parts_from(&self, limit: Option<&[u8]>) -> Option<usize> {
        match limit {
            Some(limit) => below_from(&self.key, limit),
            None => Some(0),
        }
    }

    /// Steps to the next row if that is a live row of a new key below `limit`, and else stays.
    /// This is the whole of a merge for most rows, and compares only the bytes in which a key differs from the last.
    #[inline(always)]
    pub fn advance_below(&mut self, limit: Option<&[u8]>, parts_at: &mut usize) -> Option<()> {
        let total = self.rows.len();
        let mut input = self
            .rows
            .get(self.position..)
            .filter(|_| self.format == 2)?;
        let (shared, own, len) = (
            length(&mut input)?,
            length(&mut input)?,
            length(&mut input)?,
        );
        let suffix = input.split_off(..own)?;
        let value_start = total - input.len();
        input.split_off(..len)?;
        let version = Version::read(&mut input).filter(|version| !version.is_tombstone())?;
        below_from(self.key.get(shared..)?, suffix)?;
        if let Some(limit) = limit
            && shared <= *parts_at
        {
            *parts_at = shared + below_from(suffix, limit.get(shared..)?)?;
        }
        if shared + own == self.key.len() {
            // Too short for a call of memcpy to pay.
            for (old, new) in self.key[shared..].iter_mut().zip(suffix).rev() {
                *old = *new;
            }
        } else {
            self.key.truncate(shared);
            self.key.extend_from_slice(suffix);
        }
        self.value = value_start..value_start + len;
        self.version = version;
        self.position = total - input.len();
        Some(())
    }

    #[inline]
    pub fn key(&self) -> &[u8] {
        &self.key
    }

    #[inline]
    pub fn value(&self) -> &[u8] {
        &self.rows[self.value.clone()]
    }

    /// For [`Version::decode_times`].
    pub fn times(&self) -> &[u8] {
        // Format 1 has them before the value's length, and format 2 at the row's end.
        let end = if self.format == 1 && !self.version.is_tombstone() {
            self.value.start - size_of::<u32>()
        } else {
            self.position
        };
        &self.rows[end - self.version.bytes_of_times()..end]
    }
}

#[inline(always)]
fn length(input: &mut &[u8]) -> Option<usize> {
    match input.first()? {
        ..0x80 => input.split_off_first().map(|&short| short.into()),
        _ => prost::decode_length_delimiter(input).ok(),
    }
}

/// How many bytes the two share, if `low` is below `high`.
#[inline(always)]
fn below_from(low: &[u8], high: &[u8]) -> Option<usize> {
    let shared = low.iter().zip(high).take_while(|(a, b)| a == b).count();
    (low.get(shared) < high.get(shared)).then_some(shared)
}
