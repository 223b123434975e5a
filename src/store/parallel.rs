//! Spreads a call's work over threads.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::ScopedJoinHandle;

use super::Call;
use crate::error::{Error, Result};

impl Call {
    /// Runs `work` on every item, on all cores, and returns the results in the items' order.
    pub fn parallel<I: Sync, T: Send>(
        &self,
        items: &[I],
        work: impl Fn(&I) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        self.parallel_on(self.threads(), items, work)
    }

    /// As [`Call::parallel`], with more threads than cores for work that mostly waits.
    pub fn parallel_on<I: Sync, T: Send>(
        &self,
        threads: usize,
        items: &[I],
        work: impl Fn(&I) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let next = AtomicUsize::new(0);
        let worker = || -> Result<Vec<(usize, T)>> {
            let mut done = Vec::new();
            loop {
                let index = next.fetch_add(1, Ordering::Relaxed);
                let Some(item) = items.get(index) else {
                    return Ok(done);
                };
                let outcome = self.check().and_then(|()| work(item));
                done.push((
                    index,
                    outcome.inspect_err(|_| next.store(items.len(), Ordering::Relaxed))?,
                ));
            }
        };
        let shares: Vec<_> = std::thread::scope(|scope| {
            let helpers: Vec<_> = (1..threads.min(items.len()))
                .map(|_| scope.spawn(worker))
                .collect();
            let own = worker();
            helpers.into_iter().map(joined).chain([own]).collect()
        });
        let mut done: Vec<_> = shares
            .into_iter()
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .flatten()
            .collect();
        done.sort_by_key(|(index, _)| *index);
        Ok(done.into_iter().map(|(_, result)| result).collect())
    }

    /// Runs two jobs at once.
    pub fn side_by_side<A, B: Send>(
        own: impl FnOnce() -> Result<A>,
        other: impl FnOnce() -> Result<B> + Send,
    ) -> Result<(A, B)> {
        std::thread::scope(|scope| {
            let helper = scope.spawn(other);
            let (own, other) = (own(), joined(helper));
            Ok((own?, other?))
        })
    }

    /// By DuckDB's `threads`.
    pub fn threads(&self) -> usize {
        self.memory().threads()
    }
}

fn joined<T>(thread: ScopedJoinHandle<Result<T>>) -> Result<T> {
    thread
        .join()
        .unwrap_or_else(|panic| Err(Error::from_panic(&*panic)))
}
