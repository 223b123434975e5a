//! Reads every page of several files, on all cores.

use std::ops::Range;

use bytes::Bytes;
use object_store::coalesce_ranges;

use super::chunk::Measured;
use super::claims::contradicted_claim;
use super::fault::{DataFault, VANISHED};
use super::numbers::Numbers;
use super::request::{Data, Request};
use super::window::{Window, windows};
use crate::error::{Error, Result};
use crate::files::Target;
use crate::store::Store;

/// Ranges this close are fetched as one.
const SMALL_GAP_BYTES: u64 = 64 << 10;
/// More than the cores, since some wait for storage. Each holds one window.
const FEWEST_READERS: usize = 6;
const MOST_READERS: usize = 32;

type Outcome<T> = std::result::Result<T, DataFault>;

/// One answer for each request.
pub fn read_data(store: &Store, requests: &[Request]) -> Result<Vec<Outcome<Data>>> {
    let call = store.call();
    let plans: Vec<_> = requests.iter().map(windows).collect();
    let mut jobs = Vec::new();
    for (request, plan) in requests.iter().zip(&plans) {
        jobs.extend(plan.iter().flatten().map(|window| (request.file, window)));
    }
    let readers = (call.threads() * 2).clamp(FEWEST_READERS, MOST_READERS);
    let measured = call.parallel_on(readers, &jobs, |&(file, window)| {
        let fetched = fetch(store, file, &window.ranges())?;
        let outcome =
            fetched.and_then(|fetched| window.measure(fetched, &|| call.check().is_err()));
        call.check()?;
        Ok(outcome)
    })?;
    let mut measured = measured.into_iter();
    let mut answers = Vec::new();
    for (request, plan) in requests.iter().zip(plans) {
        answers.push(plan.and_then(|windows| {
            let of_file = measured.by_ref().take(windows.len()).collect();
            assemble(request, &windows, of_file)
        }));
    }
    Ok(answers)
}

/// As [`read_data`], from one file's bytes.
pub fn data_in(request: &Request, file: &Bytes) -> Outcome<Data> {
    let windows = windows(request)?;
    let measure = |window: &Window| {
        let ranges = window.ranges().into_iter();
        let fetched = ranges.map(|range| file.slice(range.start as usize..range.end as usize));
        window.measure(fetched.collect(), &|| false)
    };
    assemble(request, &windows, windows.iter().map(measure).collect())
}

fn fetch(store: &Store, file: Target, ranges: &[Range<u64>]) -> Result<Outcome<Vec<Bytes>>> {
    // The error `None` stands for a file that is gone.
    let get = |range: Range<u64>| async move {
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        let length = range.end - range.start;
        let bytes = store.get(file.path, Some(range)).await.map_err(Some)?;
        bytes
            .filter(|bytes| bytes.len() as u64 == length)
            .ok_or(None::<Error>)
    };
    store.call().wait(async {
        match coalesce_ranges(ranges, get, SMALL_GAP_BYTES).await {
            Ok(fetched) => Ok(Ok(fetched)),
            Err(None) => Ok(Err(VANISHED)),
            Err(Some(error)) => Err(error),
        }
    })
}

fn assemble(
    request: &Request,
    windows: &[Window],
    mut measured: Vec<Outcome<Vec<Measured>>>,
) -> Outcome<Data> {
    let is_damage = |outcome: &mut Outcome<_>| matches!(outcome, Err(DataFault::Damaged(_)));
    if let Some(Err(damage)) = measured.extract_if(.., is_damage).next() {
        return Err(damage);
    }
    let footer = request.footer;
    // Files that DuckLake wrote have field ids, and no enum, whose bounds are those of its type.
    let bounds_are_reached = footer.is_by_duckdb() && footer.fields().all(|(_, id)| id.is_some());
    let mut contradiction = None;
    let mut failed_tests = Vec::new();
    let mut numbers = Numbers::default();
    let mut has_nan = vec![false; footer.fields().count()];
    let mut statistics = Vec::new();
    for (window, of_window) in windows.iter().zip(measured) {
        for (piece, chunk) in window.pieces.iter().zip(of_window?) {
            let claim = contradicted_claim(piece.metadata, &chunk, bounds_are_reached);
            contradiction = contradiction.or(claim.map(|claim| (piece.leaf, claim)));
            if request.numbers_in == Some(piece.leaf) && chunk.nulls > 0 {
                return Err(DataFault::Damaged("has a position or row id that is NULL"));
            }
            numbers.append(chunk.numbers)?;
            failed_tests.extend(chunk.failed_tests);
            has_nan[piece.leaf] |= chunk.extremes.has_nan;
            statistics.push(
                chunk
                    .extremes
                    .into_statistics(piece.metadata.column_type(), chunk.nulls),
            );
        }
    }
    failed_tests.sort_unstable();
    failed_tests.dedup();
    let measured = match request.wants_only_numbers {
        true => Some(footer.clone()),
        false => footer.with_measured(statistics, has_nan),
    };
    Ok(Data {
        measured: measured.ok_or(DataFault::Unsupported)?,
        contradiction,
        failed_tests: failed_tests
            .into_iter()
            .map(|position| request.tests[position])
            .collect(),
        numbers: request.numbers_in.map(|_| numbers),
    })
}
