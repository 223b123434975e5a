//! One slice's file statistics, by column.

use rustc_hash::FxHashMap;

use crate::checks::engine::BoundsSink;
use crate::lake::{ColumnId, FileId, Flags};

/// The length that stands for NULL.
const ABSENT: u32 = u32::MAX;

#[derive(Default)]
pub(super) struct FileStats(FxHashMap<ColumnId, OfColumn>);

#[derive(Default)]
struct OfColumn {
    rows: Vec<Packed>,
    /// Apart from the rows, where they would be padded.
    flags: Vec<Flags>,
    /// The bounds of the rows, end to end.
    text: String,
}

struct Packed {
    file: FileId,
    min_length: u32,
    max_length: u32,
}

impl FileStats {
    #[inline]
    pub fn push(
        &mut self,
        column: ColumnId,
        file: FileId,
        min: Option<&str>,
        max: Option<&str>,
        own_flags: Flags,
    ) {
        let OfColumn { rows, flags, text } = self.0.entry(column).or_default();
        flags.push(own_flags);
        // DuckDB's strings have 32-bit lengths.
        let mut keep = |bound: &str| {
            text.push_str(bound);
            bound.len() as u32
        };
        rows.push(Packed {
            file,
            min_length: min.map_or(ABSENT, &mut keep),
            max_length: max.map_or(ABSENT, &mut keep),
        });
    }

    pub fn send(&self, sink: &mut BoundsSink) {
        for (column, OfColumn { rows, flags, text }) in self.by_column() {
            let mut rest = text.as_str();
            let mut take = |length: u32| {
                if length == ABSENT {
                    return None;
                }
                let bound;
                (bound, rest) = rest.split_at(length as usize);
                Some(bound.into())
            };
            for (row, &flags) in rows.iter().zip(flags) {
                let (min, max) = (take(row.min_length), take(row.max_length));
                sink.push(column, row.file, min, max, flags);
            }
        }
    }

    /// One entry for each row that has the column and the file of an earlier one.
    pub fn repeated(&self) -> Vec<(ColumnId, FileId)> {
        let mut repeated = Vec::new();
        for (column, OfColumn { rows, .. }) in self.by_column() {
            if rows.is_sorted_by(|a, b| a.file < b.file) {
                continue;
            }
            let mut files: Vec<_> = rows.iter().map(|row| row.file).collect();
            files.sort_unstable();
            let twins = files.windows(2).filter(|pair| pair[0] == pair[1]);
            repeated.extend(twins.map(|pair| (column, pair[0])));
        }
        repeated
    }

    fn by_column(&self) -> Vec<(ColumnId, &OfColumn)> {
        let mut columns: Vec<_> = self.0.iter().map(|(id, rows)| (*id, rows)).collect();
        columns.sort_unstable_by_key(|(id, _)| *id);
        columns
    }
}
