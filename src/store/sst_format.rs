//! The parts of an SST file: data blocks, filter, index, statistics, description and footer.
//!
//! WAL files have the same layout. Errors here complete a sentence that starts with the file's name.

use std::io::Read;
use std::ops::Range;

use bytes::Bytes;
use slatedb::config::CompressionCodec;
use slatedb::manifest::SsTableInfo;

use super::flatbuffer::Table;
use super::index::Index;
use super::{EncryptionKey, KeyRange, Sealing};

const FOOTER_BYTES: usize = 10;
/// No byte of Snappy or LZ4 stands for more bytes than this.
const HIGHEST_RATIO: usize = 255;

/// The description near the end of the file. It is never encrypted.
#[derive(Debug, Clone)]
pub(super) struct Layout {
    pub format: u16,
    pub first_key: Option<Bytes>,
    pub last_key: Option<Bytes>,
    pub filter: Range<u64>,
    pub index: Range<u64>,
    pub statistics: Range<u64>,
    codec: Option<CompressionCodec>,
}

/// The last bytes of a file, which may be all of it.
#[derive(Clone)]
pub(super) struct Tail {
    pub start: u64,
    pub bytes: Bytes,
}

impl Tail {
    pub fn slice(&self, range: &Range<u64>) -> Option<Bytes> {
        let start = usize::try_from(range.start.checked_sub(self.start)?).ok()?;
        let end = usize::try_from(range.end.checked_sub(self.start)?).ok()?;
        (start <= end && end <= self.bytes.len()).then(|| self.bytes.slice(start..end))
    }
}

impl Layout {
    /// How RockLake stores blocks, for a file that no longer says.
    pub const ROCKLAKE: Self = Self {
        format: 2,
        first_key: None,
        last_key: None,
        filter: 0..0,
        index: 0..0,
        statistics: 0..0,
        codec: None,
    };

    pub fn read(tail: &Tail) -> Result<Self, String> {
        let cut = || "is cut short or overwritten: it does not end in an SST footer".to_owned();
        let (body, &[a, b, c, d, e, f, g, h, high, low]) = tail
            .bytes
            .split_last_chunk::<FOOTER_BYTES>()
            .ok_or_else(cut)?;
        let start = u64::from_be_bytes([a, b, c, d, e, f, g, h]);
        let description = tail
            .slice(&(start..tail.start + body.len() as u64))
            .ok_or_else(cut)?;
        let description =
            checked(description).ok_or("has a description that fails its checksum")?;
        let format = u16::from_be_bytes([high, low]);
        if !matches!(format, 1 | 2) {
            return Err(format!(
                "says it has SST format {format}; only 1 and 2 are known"
            ));
        }
        Self::parse(&description, format)
            .ok_or_else(|| "has a description that does not parse".into())
    }

    fn parse(description: &[u8], format: u16) -> Option<Self> {
        let table = Table::root(description)?;
        let section = |field: usize| {
            let start = u64::from_le_bytes(table.number(field)?);
            Some(start..start.checked_add(u64::from_le_bytes(table.number(field + 1)?))?)
        };
        let codec = match table.number(5)? {
            [0] => None,
            [1] => Some(CompressionCodec::Snappy),
            [2] => Some(CompressionCodec::Zlib),
            [3] => Some(CompressionCodec::Lz4),
            [4] => Some(CompressionCodec::Zstd),
            _ => return None,
        };
        Some(Self {
            format,
            first_key: table.bytes(0).map(Bytes::copy_from_slice),
            last_key: table.bytes(7).map(Bytes::copy_from_slice),
            index: section(1)?,
            filter: section(3)?,
            statistics: section(8)?,
            codec,
        })
    }

    /// Manifests carry no checksum, so their copy of the description is compared with this one.
    pub fn agrees_with(&self, copy: &SsTableInfo) -> bool {
        let same = |own: &Range<u64>, start: u64, len: u64| {
            (own.start, own.end - own.start) == (start, len)
        };
        same(&self.index, copy.index_offset, copy.index_len)
            && same(&self.filter, copy.filter_offset, copy.filter_len)
            && self.codec == copy.compression_codec
            && self.first_key == copy.first_entry
            && (copy.last_entry.is_none() || self.last_key == copy.last_entry)
    }

    /// The format is the one part of a file that has no checksum.
    pub fn is_like_rocklakes(&self) -> bool {
        (self.format, self.codec) == (Self::ROCKLAKE.format, Self::ROCKLAKE.codec)
    }

    /// The copy that a manifest would have.
    pub fn info(&self) -> SsTableInfo {
        let len = |section: &Range<u64>| section.end - section.start;
        SsTableInfo {
            first_entry: self.first_key.clone(),
            last_entry: self.last_key.clone(),
            index_offset: self.index.start,
            index_len: len(&self.index),
            filter_offset: self.filter.start,
            filter_len: len(&self.filter),
            stats_offset: self.statistics.start,
            stats_len: len(&self.statistics),
            compression_codec: self.codec,
            ..SsTableInfo::default()
        }
    }

    pub fn keys(&self) -> KeyRange {
        KeyRange::between(self.first_key.as_deref(), self.last_key.as_deref())
    }

    /// Whether the filter and the statistics pass their checksums.
    pub fn has_sound_extras(&self, file: &Tail) -> bool {
        let is_sound = |section: &&Range<u64>| file.slice(section).and_then(checked).is_some();
        let sections = [&self.filter, &self.statistics];
        sections
            .iter()
            .all(|section| section.is_empty() || is_sound(section))
    }

    pub fn data_end(&self) -> u64 {
        if self.filter.is_empty() {
            self.index.start
        } else {
            self.filter.start
        }
    }

    /// Checks, decrypts and decompresses one stored block.
    pub fn unpack(
        &self,
        stored: Bytes,
        key: Option<&EncryptionKey>,
    ) -> Result<Bytes, &'static str> {
        self.decode(checked(stored).ok_or("fails its checksum")?, key)
    }

    fn decode(&self, mut block: Bytes, key: Option<&EncryptionKey>) -> Result<Bytes, &'static str> {
        if let Some(key) = key {
            block = key.decrypt(&block).ok_or("does not decrypt")?.into();
        }
        // Snappy and LZ4 reserve the size that a block claims, up to 4 GiB.
        let is_possible = |size: &usize| *size <= block.len().saturating_mul(HIGHEST_RATIO);
        let expanded = match self.codec {
            None => return Ok(block),
            Some(CompressionCodec::Snappy) => snap::raw::decompress_len(&block)
                .ok()
                .filter(is_possible)
                .and_then(|_| snap::raw::Decoder::new().decompress_vec(&block).ok()),
            Some(CompressionCodec::Lz4) => lz4_flex::block::uncompressed_size(&block)
                .ok()
                .filter(|(size, _)| is_possible(size))
                .and_then(|(size, rest)| lz4_flex::block::decompress(rest, size).ok()),
            Some(CompressionCodec::Zstd) => zstd::stream::decode_all(&block[..]).ok(),
            Some(_) => {
                let mut plain = Vec::new();
                flate2::read::ZlibDecoder::new(&block[..])
                    .read_to_end(&mut plain)
                    .ok()
                    .map(|_| plain)
            }
        };
        expanded.map(Bytes::from).ok_or("does not decompress")
    }

    /// Reads the index, and learns from it how the file is sealed. Under an unknown key there is none.
    pub fn read_index(
        &self,
        tail: &Tail,
        key: Option<&EncryptionKey>,
    ) -> Result<(Sealing, Option<Index>), String> {
        let stored = tail
            .slice(&self.index)
            .ok_or("has an index outside the file")?;
        let stored = checked(stored).ok_or("has an index that fails its checksum")?;
        let attempt = |key| Index::parse(&self.decode(stored.clone(), key).ok()?, self.data_end());
        if let Some(index) = key.and_then(|key| attempt(Some(key))) {
            return Ok((Sealing::Encrypted, Some(index)));
        }
        Ok(attempt(None).map_or((Sealing::UnknownKey, None), |index| {
            (Sealing::Plain, Some(index))
        }))
    }
}

/// The bytes before a trailing CRC-32, if it matches.
fn checked(stored: Bytes) -> Option<Bytes> {
    let (data, checksum) = stored.split_last_chunk::<4>()?;
    (crc32fast::hash(data) == u32::from_be_bytes(*checksum)).then(|| stored.slice(..data.len()))
}
