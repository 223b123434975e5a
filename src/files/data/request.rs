//! What is asked of one file's pages, and the answer.

use super::numbers::Numbers;
use crate::files::{Footer, PartitionTest, Target};

pub struct Request<'a> {
    pub file: Target<'a>,
    pub footer: &'a Footer,
    pub tests: Vec<PartitionTest>,
    /// The leaf whose values are wanted.
    pub numbers_in: Option<usize>,
    /// No other leaf is read, and the answer has the footer as it is.
    pub wants_only_numbers: bool,
}

impl Request<'_> {
    /// How many numbers its answer holds.
    pub fn numbers(&self) -> u64 {
        self.numbers_in.map_or(0, |_| self.footer.rows())
    }
}

pub struct Data {
    /// The file's footer with the statistics of its real values.
    pub measured: Footer,
    /// A leaf, and what the file's own footer has wrong about it.
    pub contradiction: Option<(usize, &'static str)>,
    pub failed_tests: Vec<PartitionTest>,
    pub numbers: Option<Numbers>,
}
