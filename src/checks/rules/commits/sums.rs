//! Which files add up to a number of rows.

use std::collections::BTreeMap;

/// The search gives up past this many partial sums.
const MOST_SUMS: usize = 100_000;

/// How a number of rows can be made up of whole files.
#[derive(Clone, Copy)]
struct Sum {
    is_unique: bool,
    /// The last file of the first way found.
    last_file: usize,
}

/// The positions of the files whose rows add up to `rows`, if exactly one choice does. `files` holds their row counts.
pub fn only_subset(files: &[u64], rows: u64) -> Option<Vec<usize>> {
    let total: u128 = files.iter().map(|&count| u128::from(count)).sum();
    if total == u128::from(rows) {
        return Some((0..files.len()).collect());
    }
    let mut sums = BTreeMap::from([(
        0u64,
        Sum {
            is_unique: true,
            last_file: 0,
        },
    )]);
    let mut work = 0;
    for (position, &count) in files.iter().enumerate().filter(|(_, count)| **count > 0) {
        let with_file = sums
            .iter()
            .map(|(&sum, way)| (sum.saturating_add(count), way.is_unique));
        let reached: Vec<_> = with_file.take_while(|&(sum, _)| sum <= rows).collect();
        work += reached.len();
        if work > MOST_SUMS {
            return None;
        }
        for (sum, is_unique) in reached {
            sums.entry(sum)
                .and_modify(|known| known.is_unique = false)
                .or_insert(Sum {
                    is_unique,
                    last_file: position,
                });
        }
    }
    if !sums.get(&rows)?.is_unique {
        return None;
    }
    let mut chosen = Vec::new();
    let mut rest = rows;
    while rest > 0 {
        let position = sums.get(&rest)?.last_file;
        chosen.push(position);
        rest -= files[position];
    }
    Some(chosen)
}
