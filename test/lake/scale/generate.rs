//! Writes a large catalog as a long-running server leaves it: sorted runs, level-0 files and a tail of WAL files.

use std::path::Path;
use std::time::Duration;

use chrono::{TimeDelta, Utc};

use super::Shape;
use super::history::{Commit, History};
use super::server::Server;
use crate::builder::{Layout, Outcome, commit_batches};

const MOST_COMMITS_LEFT_IN_WAL: u64 = 100;

pub fn generate(
    directory: &Path,
    layout: &Layout,
    shape: Shape,
    commits_per_flush: u64,
    with_data: bool,
) -> Outcome<()> {
    let (catalog, now, mut history) = (directory.join("catalog"), Utc::now(), History::new(shape));
    let mut next = |snapshot: u64| -> Outcome<Commit> {
        let commit = history.commit(now - TimeDelta::minutes((shape.snapshots - snapshot) as i64));
        if with_data {
            commit.write_files(&directory.join("data"))?;
        }
        Ok(commit)
    };
    let left_in_wal = MOST_COMMITS_LEFT_IN_WAL.min(commits_per_flush + 1);
    let flushed = if layout.wal_only { 0 } else { shape.snapshots.saturating_sub(left_in_wal) };
    if flushed > 0 {
        tokio::runtime::Runtime::new()?.block_on(async {
            let server = Server::open(&catalog, layout).await?;
            for snapshot in 1..=flushed {
                server.write(next(snapshot)?).await?;
                if snapshot % commits_per_flush == 0 && snapshot < flushed {
                    server.flush_to_level_0().await?;
                }
            }
            server.settle().await?;
            server.flush_to_level_0().await?;
            server.settle().await?;
            server.db.close().await?;
            server.collect_garbage(Duration::ZERO).await
        })?;
    }
    let tail = (flushed + 1..=shape.snapshots).map(|snapshot| next(snapshot).map(|commit| commit.changes));
    commit_batches(&catalog, &Layout { wal_only: true, ..layout.clone() }, tail.collect::<Outcome<Vec<_>>>()?)
}
