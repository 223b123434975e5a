//! Cuts a file into windows of neighbouring column chunks. Each is one or two requests, and one thread's work.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use bytes::Bytes;
use parquet::bloom_filter::Sbbf;
use parquet::file::metadata::ColumnChunkMetaData;

use super::chunk::{Chunk, Measured};
use super::fault::{DataFault, MISCOUNTED, UNDECODABLE};
use super::request::Request;
use crate::files::{encryption, schema};
use crate::lake::ColumnType;

const WINDOW_BYTES: u64 = 4 << 20;
const LARGEST_CHUNK_BYTES: u64 = 512 << 20;
const LARGEST_BLOOM_FILTER_BYTES: u64 = 4 << 20;
const MAGIC_BYTES: i64 = 4;

/// One column in one row group, and where its bytes are.
pub(super) struct Piece<'a> {
    pub leaf: usize,
    pub metadata: &'a ColumnChunkMetaData,
    rows: i64,
    pages: Range<u64>,
    bloom_filter: Option<Range<u64>>,
}

pub(super) struct Window<'a> {
    request: &'a Request<'a>,
    pub pieces: Vec<Piece<'a>>,
}

/// In the order of the row groups.
pub(super) fn windows<'a>(request: &'a Request<'a>) -> Result<Vec<Window<'a>>, DataFault> {
    let mut windows: Vec<Window> = Vec::new();
    let (mut rows, mut bytes_in_last) = (0i64, 0);
    for group in request.footer.row_groups() {
        rows = rows.checked_add(group.num_rows()).ok_or(MISCOUNTED)?;
        for (leaf, metadata) in group.columns().iter().enumerate() {
            if request.wants_only_numbers && request.numbers_in != Some(leaf) {
                continue;
            }
            let pages = pages_of(metadata, request.file.size)?;
            let bloom_filter = bloom_filter_of(metadata, request);
            let bytes = length(&pages) + bloom_filter.as_ref().map_or(0, length);
            let piece = Piece {
                leaf,
                metadata,
                rows: group.num_rows(),
                pages,
                bloom_filter,
            };
            match windows.last_mut() {
                Some(last) if bytes_in_last + bytes <= WINDOW_BYTES => {
                    last.pieces.push(piece);
                    bytes_in_last += bytes;
                }
                _ => {
                    windows.push(Window {
                        request,
                        pieces: vec![piece],
                    });
                    bytes_in_last = bytes;
                }
            }
        }
    }
    if rows as u64 != request.footer.rows() {
        return Err(MISCOUNTED);
    }
    Ok(windows)
}

fn length(range: &Range<u64>) -> u64 {
    range.end - range.start
}

fn within(start: i64, length: i64, file_size: u64) -> Option<Range<u64>> {
    let start = u64::try_from(start).ok()?;
    let end = start.checked_add(length.try_into().ok()?)?;
    (end <= file_size).then_some(start..end)
}

pub(in crate::files) fn pages_of(
    chunk: &ColumnChunkMetaData,
    file_size: u64,
) -> Result<Range<u64>, DataFault> {
    // Some writers give the offset 0 for a page that is absent.
    let offsets = [
        chunk.dictionary_page_offset(),
        Some(chunk.data_page_offset()),
    ];
    let start = offsets
        .into_iter()
        .flatten()
        .filter(|&offset| offset >= MAGIC_BYTES)
        .min();
    let pages = within(start.unwrap_or(0), chunk.compressed_size(), file_size).ok_or(
        DataFault::Damaged("has a footer that places pages outside the file"),
    )?;
    if length(&pages) > LARGEST_CHUNK_BYTES {
        return Err(DataFault::Unsupported);
    }
    Ok(pages)
}

/// Only a filter that DuckDB consults to skip a row group.
fn bloom_filter_of(chunk: &ColumnChunkMetaData, request: &Request) -> Option<Range<u64>> {
    use ColumnType::{Blob, Float, Signed, Text, Unsigned};
    let is_consulted = matches!(
        schema::type_of(chunk.column_descr()),
        Signed { .. } | Unsigned { .. } | Float { .. } | Text | Blob
    );
    if !is_consulted || request.file.key.is_some() {
        return None;
    }
    within(
        chunk.bloom_filter_offset()?,
        chunk.bloom_filter_length()?.into(),
        request.file.size,
    )
    .filter(|range| length(range) <= LARGEST_BLOOM_FILTER_BYTES)
}

impl Window<'_> {
    /// For each piece its pages, and then its Bloom filter if it has one.
    pub fn ranges(&self) -> Vec<Range<u64>> {
        let of_piece = |piece: &Piece| [Some(piece.pages.clone()), piece.bloom_filter.clone()];
        self.pieces.iter().flat_map(of_piece).flatten().collect()
    }

    /// `fetched` has the bytes of [`Window::ranges`].
    pub fn measure(
        &self,
        fetched: Vec<Bytes>,
        is_stopped: &dyn Fn() -> bool,
    ) -> Result<Vec<Measured>, DataFault> {
        let mut fetched = fetched.into_iter();
        let mut measure = |piece: &Piece| {
            let pages = fetched.next().ok_or(UNDECODABLE)?;
            let bloom_filter = piece.bloom_filter.as_ref().and_then(|_| fetched.next());
            self.chunk_of(piece, pages, bloom_filter)?
                .measure(is_stopped)
        };
        // The crate's decoders panic on some damage.
        catch_unwind(AssertUnwindSafe(|| {
            self.pieces.iter().map(&mut measure).collect()
        }))
        .unwrap_or(Err(UNDECODABLE))
    }

    fn chunk_of<'a>(
        &self,
        piece: &Piece<'a>,
        mut pages: Bytes,
        bloom_filter: Option<Bytes>,
    ) -> Result<Chunk<'a>, DataFault> {
        let request = self.request;
        if let Some(key) = request.file.key {
            let plain = encryption::decrypt(key, &pages);
            pages = plain
                .ok_or(DataFault::Damaged("has a page that does not decrypt"))?
                .into();
        }
        let parsed = |bytes: Bytes| {
            let filter = Sbbf::from_bytes(&bytes)
                .ok()
                .filter(|filter| filter.num_blocks() > 0);
            filter.ok_or(DataFault::Damaged("has a Bloom filter that does not parse"))
        };
        let tests = request.tests.iter().copied().enumerate();
        Ok(Chunk {
            metadata: piece.metadata,
            rows: piece.rows,
            pages,
            bloom_filter: bloom_filter.map(parsed).transpose()?,
            tests: tests.filter(|(_, test)| test.leaf == piece.leaf).collect(),
            keeps_numbers: request.numbers_in == Some(piece.leaf),
        })
    }
}
