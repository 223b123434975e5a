//! Which of a table's data files have statistics for which column.

use rustc_hash::FxHashMap;

/// A lake has tens of thousands of columns, so each takes one bit for a file, and the files are numbered once.
#[derive(Default)]
pub struct Described {
    numbers: FxHashMap<u64, usize>,
    /// The ids of the files that have a row of their own, with their numbers.
    files: Vec<(u64, usize)>,
    has_row: Bits,
    by_column: FxHashMap<u64, Bits>,
}

impl Described {
    pub fn add_file(&mut self, file_id: u64) {
        let number = self.number_of(file_id);
        if !self.has_row.contains(number) {
            self.has_row.insert(number);
            self.files.push((file_id, number));
        }
    }

    pub fn add_statistics(&mut self, column_id: u64, file_id: u64) {
        let number = self.number_of(file_id);
        self.by_column.entry(column_id).or_default().insert(number);
    }

    pub fn has_statistics(&self, column_id: u64, file_id: u64) -> bool {
        let known = self
            .by_column
            .get(&column_id)
            .zip(self.numbers.get(&file_id));
        known.is_some_and(|(files, &number)| files.contains(number))
    }

    pub fn files_without_statistics(&self, column_id: u64) -> impl Iterator<Item = u64> {
        let described = self.by_column.get(&column_id);
        let files = self.files.iter();
        let lacking =
            files.filter(move |(_, number)| !described.is_some_and(|own| own.contains(*number)));
        lacking.map(|(file_id, _)| *file_id)
    }

    fn number_of(&mut self, file_id: u64) -> usize {
        let next = self.numbers.len();
        *self.numbers.entry(file_id).or_insert(next)
    }
}

#[derive(Default)]
struct Bits(Vec<u8>);

impl Bits {
    fn insert(&mut self, number: usize) {
        if self.0.len() <= number / 8 {
            self.0.resize(number / 8 + 1, 0);
        }
        self.0[number / 8] |= 1 << (number % 8);
    }

    fn contains(&self, number: usize) -> bool {
        self.0
            .get(number / 8)
            .is_some_and(|byte| byte & (1 << (number % 8)) != 0)
    }
}
