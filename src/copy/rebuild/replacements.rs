//! Guesses which files a later one replaced. They stay on storage until a clean-up, and would double their rows.

use std::collections::BTreeMap;

use super::survey::{DataFile, FOOTERS_AT_ONCE, footers};
use super::tables::Table;
use crate::copy::ledger::{Ledger, Remark};
use crate::error::Result;
use crate::files::{Bounds, Listing, ValueKind};
use crate::text::{clipped, counted};

const MOST_NAMED_FILES: usize = 5;

/// The bounds of a file's columns, by id.
type Extent = BTreeMap<u64, Bounds<'static>>;

enum Guess {
    /// By position in the table.
    Replaces(Vec<usize>),
    MayRepeat(Vec<usize>),
}

pub fn end_replaced_files(table: &mut Table, listing: &Listing, ledger: &mut Ledger) -> Result<()> {
    let mut extents = Vec::new();
    if table.files.iter().any(|file| file.has_snapshot_ids) {
        extents = read_extents(table, listing)?;
    }
    for position in 0..table.files.len() {
        listing.store().call().check()?;
        let file = &table.files[position];
        let (guess, origin) = if file.has_snapshot_ids {
            (
                inputs_of_merge(&table.files, &extents, position),
                "a merge or a flush",
            )
        } else if file.row_ids.is_some() {
            (
                inputs_of_rewrite(&table.files, position),
                "an update or a rewrite",
            )
        } else {
            continue;
        };
        let (name, begin) = (clipped(file.object.name()).into_owned(), file.begin);
        let sentence = match guess {
            Guess::MayRepeat(others) if others.is_empty() => continue,
            Guess::MayRepeat(others) => format!(
                "{name} comes from {origin}, and may repeat rows of {}. All were kept.",
                named(&table.files, &others)
            ),
            Guess::Replaces(inputs) => {
                for &input in &inputs {
                    table.files[input].end = Some(begin);
                }
                format!(
                    "{name} comes from {origin}, and was taken to replace {}, with as many rows.",
                    named(&table.files, &inputs)
                )
            }
        };
        ledger.say(Some(table.id), Remark::Uncertain, sentence);
    }
    Ok(())
}

fn named(files: &[DataFile], positions: &[usize]) -> String {
    let first = positions.iter().take(MOST_NAMED_FILES);
    let mut names: Vec<_> = first
        .map(|&own| clipped(files[own].object.name()))
        .collect();
    if positions.len() > MOST_NAMED_FILES {
        names.push("…".into());
    }
    format!(
        "{} ({})",
        counted(positions.len(), "file"),
        names.join(", ")
    )
}

fn read_extents(table: &Table, listing: &Listing) -> Result<Vec<Extent>> {
    let kind_of = |id| ValueKind::of(&table.columns.0.get(&id)?.data_type);
    let mut extents = Vec::new();
    for chunk in table.files.chunks(FOOTERS_AT_ONCE) {
        let objects: Vec<_> = chunk.iter().map(|file| file.object).collect();
        for footer in footers(listing, &objects)? {
            let mut extent = Extent::new();
            if let Ok(footer) = footer {
                for (leaf, id) in footer.fields() {
                    extent.extend(id.map(|id| (id, footer.facts(leaf, kind_of(id)).outer)));
                }
            }
            extents.push(extent);
        }
    }
    Ok(extents)
}

/// The older files that are still live. One that is deleted from later was not replaced.
fn candidates(files: &[DataFile], output: usize) -> Vec<usize> {
    let is_candidate = |&position: &usize| {
        let file = &files[position];
        let is_used_later = file
            .deletes
            .last()
            .is_some_and(|own| own.begin > files[output].begin);
        file.end.is_none() && !is_used_later
    };
    (0..output).filter(is_candidate).collect()
}

/// The runs of neighbours among the candidates that have just this many rows.
fn runs_with_rows(
    candidates: &[usize],
    wanted: u64,
    rows_of: impl Fn(usize) -> u64,
) -> Vec<&[usize]> {
    let (mut runs, mut start, mut rows) = (Vec::new(), 0, 0u128);
    for (end, &candidate) in candidates.iter().enumerate() {
        rows += u128::from(rows_of(candidate));
        while rows > u128::from(wanted) {
            rows -= u128::from(rows_of(candidates[start]));
            start += 1;
        }
        if rows == u128::from(wanted) && wanted > 0 {
            runs.push(&candidates[start..=end]);
        }
    }
    runs
}

/// A merge takes files of one partition that have no deletes, and its bounds are theirs.
fn inputs_of_merge(files: &[DataFile], extents: &[Extent], output: usize) -> Guess {
    let directory = |position: usize| files[position].object.path.parent();
    let merged = &extents[output];
    let lies_within = |input: &Extent| {
        let mut shared = input
            .iter()
            .filter_map(|(id, own)| Some((own, merged.get(id)?)));
        !shared.any(|(own, outer)| own.reaches_outside(outer))
    };
    let mut inputs = candidates(files, output);
    inputs.retain(|&own| {
        let is_beside = files[own].is_foreign() || directory(own) == directory(output);
        files[own].deletes.is_empty() && is_beside && lies_within(&extents[own])
    });
    let reaches_its_bounds = |run: &[usize]| {
        merged.iter().all(|(id, outer)| {
            let bounds = run
                .iter()
                .map(|&own| extents[own].get(id).cloned().unwrap_or_default());
            let union = bounds.reduce(Bounds::union).unwrap_or_default();
            !outer.reaches_outside(&union)
        })
    };
    let runs = runs_with_rows(&inputs, files[output].rows, |own| files[own].rows);
    let mut fitting = runs
        .into_iter()
        .filter(|run| run.len() > 1 && reaches_its_bounds(run));
    match fitting.next() {
        Some(run) => Guess::Replaces(run.to_vec()),
        None => Guess::MayRepeat(inputs),
    }
}

/// An update deletes as many rows as it writes. The rest, and all rows of a rewrite, come from files that ended.
fn inputs_of_rewrite(files: &[DataFile], output: usize) -> Guess {
    let file = &files[output];
    let is_alike = |own: &&DataFile| own.row_ids.is_some() && !own.has_snapshot_ids;
    let older = &files[..output];
    let delete_times = older
        .iter()
        .flat_map(|own| &own.deletes)
        .map(|own| own.begin);
    let deleted_between = |from: u64, to: u64| -> u64 {
        let deleted = older
            .iter()
            .map(|own| own.rows_before(from).saturating_sub(own.rows_before(to)));
        deleted.fold(0, u64::saturating_add)
    };
    // An update writes a data file for each partition, and then its delete files.
    let first_delete = delete_times.filter(|&time| time > file.begin).min();
    let is_with_it = |own: &&DataFile| is_alike(own) && Some(own.begin) < first_delete;
    let last = output + files[output + 1..].iter().take_while(is_with_it).count();
    let next_write = files.get(last + 1).map_or(u64::MAX, |own| own.begin);
    let is_uninterrupted = |own: &&DataFile| deleted_between(own.begin, file.begin) == 0;
    let first = output
        - older
            .iter()
            .rev()
            .take_while(is_alike)
            .take_while(is_uninterrupted)
            .count();
    let written = files[first..=last]
        .iter()
        .map(|own| own.rows)
        .fold(0, u64::saturating_add);
    let steps = deleted_so_far(older, file.begin, next_write);
    if steps.contains(&written) || steps.contains(&file.rows) {
        return Guess::MayRepeat(Vec::new());
    }

    let all = candidates(files, output);
    let mut with_deletes = all.clone();
    with_deletes.retain(|&own| !files[own].deletes.is_empty());
    let (least, greatest) = file.row_ids.unwrap_or_default();
    let holders = holder_of_row_id(older, least).zip(holder_of_row_id(older, greatest));
    let is_between_holders =
        |input: &usize| holders.is_some_and(|(a, b)| (a.min(b)..=a.max(b)).contains(input));
    let remainders = steps
        .iter()
        .rev()
        .map(|&deleted| file.rows.saturating_sub(deleted));
    for wanted in remainders.chain([file.rows]) {
        for among in [&with_deletes, &all] {
            let runs = runs_with_rows(among, wanted, |own| files[own].rows_before(file.begin));
            let by_row_id = runs.iter().find(|run| run.iter().all(is_between_holders));
            if let (Some(run), _) | (_, [run]) = (by_row_id, runs.as_slice()) {
                return Guess::Replaces(run.to_vec());
            }
        }
    }
    Guess::MayRepeat(all)
}

/// How many more rows are deleted after each of the delete files between two snapshots.
fn deleted_so_far(files: &[DataFile], from: u64, to: u64) -> Vec<u64> {
    let mut newly = BTreeMap::new();
    for file in files {
        for deletes in file
            .deletes
            .iter()
            .filter(|own| (from..to).contains(&own.begin))
        {
            let before = file.rows_before(deletes.begin);
            newly.insert(
                deletes.begin,
                before.saturating_sub(file.rows_before(deletes.begin + 1)),
            );
        }
    }
    let (mut total, mut steps) = (0u64, Vec::new());
    for rows in newly.into_values() {
        total = total.saturating_add(rows);
        steps.push(total);
    }
    steps
}

/// The newest live file that would have this row id if every insert were among the files.
fn holder_of_row_id(files: &[DataFile], row_id: u64) -> Option<usize> {
    let (mut next_id, mut holder) = (0u64, None);
    for (position, file) in files.iter().enumerate() {
        let holds = match file.row_ids {
            Some((least, greatest)) => (least..=greatest).contains(&row_id),
            None if file.has_snapshot_ids => false,
            None => {
                let start = next_id;
                next_id = next_id.saturating_add(file.rows);
                (start..next_id).contains(&row_id)
            }
        };
        if holds && file.end.is_none() {
            holder = Some(position);
        }
    }
    holder
}
