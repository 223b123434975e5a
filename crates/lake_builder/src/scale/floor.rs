//! The benchmark's floor: SlateDB's own reader, tuned, reading every row on all cores and decoding none.

use std::ops::Bound;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use futures::{StreamExt, TryStreamExt};
use object_store::local::LocalFileSystem;
use rocklake_doctor::catalog::entities::{DATA_FILE, FILE_COLUMN_STATS};
use rocklake_doctor::catalog::system::{DATA_FILE_INDEX, NEXT_CATALOG_ID};
use slatedb::config::ScanOptions;
use slatedb::{DbReader, DbReaderMode};

use crate::builder::Outcome;

type Keys = (Bound<Vec<u8>>, Bound<Vec<u8>>);

/// Prints the rows read and the seconds taken, as JSON.
pub fn floor(catalog: &Path) -> Outcome<()> {
    let started = Instant::now();
    tokio::runtime::Runtime::new()?.block_on(async {
        let store = Arc::new(LocalFileSystem::new_with_prefix(catalog)?);
        let reader = Arc::new(
            DbReader::builder("", store)
                .with_reader_mode(DbReaderMode::FollowLatest)
                .build()
                .await?,
        );
        let counter = reader
            .get(NEXT_CATALOG_ID.prefix)
            .await?
            .ok_or("this is not a generated catalog")?;
        let scans = futures::stream::iter(ranges(NEXT_CATALOG_ID.decode_number(&counter)?))
            .map(|keys| tokio::spawn(count(reader.clone(), keys)))
            .buffer_unordered(cores());
        let rows = scans
            .try_collect::<Vec<_>>()
            .await?
            .into_iter()
            .sum::<Result<u64, _>>()?;
        println!(
            "{}",
            serde_json::json!({"rows": rows, "seconds": started.elapsed().as_secs_f64()})
        );
        Ok(reader.close().await?)
    })
}

/// Splits the three large kinds of row by table id, so that every core has work to the end.
fn ranges(next_table_id: u64) -> Vec<Keys> {
    let parts = cores() as u64;
    let splits: Vec<_> = [&DATA_FILE, &FILE_COLUMN_STATS, &DATA_FILE_INDEX]
        .into_iter()
        .flat_map(|entity| (0..parts).map(move |part| entity.key(&[next_table_id * part / parts])))
        .collect();
    let starts = [Bound::Unbounded]
        .into_iter()
        .chain(splits.iter().cloned().map(Bound::Included));
    starts
        .zip(
            splits
                .iter()
                .cloned()
                .map(Bound::Excluded)
                .chain([Bound::Unbounded]),
        )
        .collect()
}

async fn count(reader: Arc<DbReader>, keys: Keys) -> Result<u64, slatedb::Error> {
    let options = ScanOptions {
        read_ahead_bytes: 1 << 20,
        max_fetch_tasks: 2,
        ..ScanOptions::default()
    };
    let (mut scan, mut rows) = (reader.scan_with_options(keys, &options).await?, 0);
    while scan.next().await?.is_some() {
        rows += 1;
    }
    Ok(rows)
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}
