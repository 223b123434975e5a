//! The statistics that have outlived their data file's row, and which of them describe a given file.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::files::{Bound, Bounds, Footer, ValueKind};
use crate::lake::TableId;
use crate::repair::draft::Planned;
use crate::repair::rows::*;

pub struct Described {
    /// By file id.
    statistics: BTreeMap<u64, Vec<FileStats>>,
    kinds: HashMap<u64, ValueKind>,
    /// The file ids, by the columns that have bounds and then by a hash of those bounds.
    by_bounds: HashMap<Vec<u64>, HashMap<u64, Vec<u64>>>,
}

impl Described {
    /// Leaves out the files that were replaced.
    pub fn read(lake: &mut Lake, table_id: TableId, columns: &[Column]) -> Planned<Self> {
        let files = lake.of_table::<DataFile>(table_id)?;
        let mut known: HashSet<_> = files.iter().map(File::id).collect();
        let scheduled = lake.all::<ScheduledFile>()?;
        known.extend(scheduled.iter().map(|row| row.data_file_id));
        let mut statistics = BTreeMap::<_, Vec<_>>::new();
        for row in lake.of_table::<FileStats>(table_id)? {
            if !known.contains(&row.data_file_id) {
                statistics.entry(row.data_file_id).or_default().push(row);
            }
        }
        let mut kinds = HashMap::new();
        // The first version of a column counts.
        for column in columns.iter().rev() {
            match ValueKind::of(&column.column_type) {
                Some(kind) => kinds.insert(column.column_id, kind),
                None => kinds.remove(&column.column_id),
            };
        }
        let mut by_bounds = HashMap::<_, HashMap<_, Vec<_>>>::new();
        for (&id, rows) in &statistics {
            let stated = rows
                .iter()
                .filter_map(|row| Some((row.column_id, stated_bounds(row, &kinds)?)));
            let (bounded, bounds): (Vec<_>, Vec<_>) = stated.unzip();
            let by_hash = by_bounds.entry(bounded).or_default();
            by_hash.entry(hash_of(&bounds)).or_default().push(id);
        }
        Ok(Self {
            statistics,
            kinds,
            by_bounds,
        })
    }

    pub fn ids(&self) -> impl Iterator<Item = u64> {
        self.statistics.keys().copied()
    }

    pub fn has(&self, id: u64) -> bool {
        self.statistics.contains_key(&id)
    }

    /// The ids whose statistics are those of this file.
    pub fn fitting(&self, footer: &Footer) -> Vec<u64> {
        let mut ids = Vec::new();
        for (bounded, by_hash) in &self.by_bounds {
            let bounds = bounded
                .iter()
                .map(|&column_id| self.bounds_in(footer, column_id));
            if let Some(bounds) = bounds.collect::<Option<Vec<_>>>() {
                ids.extend(by_hash.get(&hash_of(&bounds)).into_iter().flatten());
            }
        }
        ids.retain(|id| self.are_of(footer, &self.statistics[id]));
        ids
    }

    fn are_of(&self, footer: &Footer, rows: &[FileStats]) -> bool {
        let fits = |row: &FileStats| {
            let Some(own) = self.bounds_in(footer, row.column_id) else {
                return false;
            };
            stated_bounds(row, &self.kinds).is_none_or(|stated| stated == own)
        };
        rows.iter().any(|row| row.rows() == Some(footer.rows())) && rows.iter().all(fits)
    }

    /// `None` if the file lacks the column.
    fn bounds_in(&self, footer: &Footer, column_id: u64) -> Option<Bounds<'static>> {
        let (position, _) = footer.fields().find(|(_, id)| *id == Some(column_id))?;
        Some(
            footer
                .facts(position, self.kinds.get(&column_id).copied())
                .outer,
        )
    }
}

/// `None` if the row has none that can be compared.
fn stated_bounds<'a>(row: &'a FileStats, kinds: &HashMap<u64, ValueKind>) -> Option<Bounds<'a>> {
    let kind = kinds.get(&row.column_id)?;
    let bounds = kind.bounds(row.min_value.as_deref(), row.max_value.as_deref());
    bounds.min.is_some().then_some(bounds)
}

fn hash_of(bounds: &[Bounds]) -> u64 {
    let mut hasher = DefaultHasher::new();
    for bound in bounds.iter().flat_map(|own| [&own.min, &own.max]).flatten() {
        match bound {
            Bound::Whole(number) => number.hash(&mut hasher),
            // The two zeros are equal.
            Bound::Float(number) => number.abs().to_bits().hash(&mut hasher),
            Bound::Text(text) => text.hash(&mut hasher),
            Bound::Uuid(id) => id.hash(&mut hasher),
        }
    }
    hasher.finish()
}
