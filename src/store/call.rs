//! What one SQL call owns: its runtime, its memory, its time budget and its stop flag.

use std::future::Future;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Handle};
use tokio::sync::{OwnedRwLockReadGuard, RwLock};

use super::spill::{Limits, Memory};
use super::{Access, Control, SecretStore, StoredSecret, WriteGate};
use crate::error::{Error, Result};

const POLL: Duration = Duration::from_millis(25);
/// How long the end of a call waits for its errands.
const ERRAND_LIMIT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Call {
    runtime: Handle,
    control: Arc<Control>,
    access: Arc<Access>,
    memory: Memory,
    secrets: Option<Arc<dyn SecretStore>>,
    started: Instant,
    is_stoppable: bool,
    budget: Option<Duration>,
    /// Each errand holds it for reading, so taking it for writing waits for them all.
    errands: Arc<RwLock<()>>,
}

impl Call {
    /// Each call has its own runtime: a shared one would hang a forked child, and ending this one
    /// ends every task and socket that the call opened.
    pub fn run<T>(
        control: Arc<Control>,
        access: Access,
        limits: Limits,
        budget: Option<Duration>,
        work: impl FnOnce(&Call) -> Result<T>,
    ) -> Result<T> {
        let runtime = Builder::new_multi_thread()
            .worker_threads(2)
            .max_blocking_threads(8)
            .thread_name("rocklake-io")
            .enable_all()
            .build()
            .map_err(|cause| {
                Error::Refused(format!(
                    "cannot start I/O threads ({cause}). Raise the process limits."
                ))
            })?;
        let call = Call {
            runtime: runtime.handle().clone(),
            control,
            access: Arc::new(access),
            memory: Memory::new(limits),
            is_stoppable: true,
            secrets: None,
            started: Instant::now(),
            budget,
            errands: Arc::default(),
        };
        call.set_stage("reading");
        let outcome = work(&call).and_then(|done| call.memory.check_spills().map(|()| done));
        runtime.block_on(async {
            drop(tokio::time::timeout(ERRAND_LIMIT, call.errands.write()).await);
        });
        runtime.shutdown_timeout(Duration::from_secs(1));
        outcome
    }

    /// A call that nothing limits or stops, for use outside DuckDB.
    pub fn unlimited<T>(work: impl FnOnce(&Call) -> Result<T>) -> Result<T> {
        Self::run(
            Arc::default(),
            Access::Everything,
            Limits::default(),
            None,
            work,
        )
    }

    /// The same call, deaf to Ctrl-C and to its limits of time and memory: for reporting on a write that has happened.
    pub fn unstoppable(&self) -> Call {
        Call {
            control: Arc::default(),
            is_stoppable: false,
            ..self.clone()
        }
    }

    /// Fails once the call is cancelled or over its time or memory. Long loops call this as they go.
    pub fn check(&self) -> Result<()> {
        if !self.is_stoppable {
            return self.memory.check_spills();
        }
        self.memory.check()?;
        if self.control.is_cancelled() {
            return Err(Error::Interrupted);
        }
        match self.budget {
            Some(budget) if self.started.elapsed() >= budget => Err(Error::Timeout(format!(
                "the call did not finish within timeout_ms = {}. Raise it, or narrow the call.",
                budget.as_millis()
            ))),
            _ => Ok(()),
        }
    }

    /// For a loop whose turns are too short to check at each.
    #[inline]
    pub fn check_now_and_then(&self, turn: usize) -> Result<()> {
        if turn.is_multiple_of(1024) {
            self.check()
        } else {
            Ok(())
        }
    }

    /// Blocks on `future`, giving up when [`Call::check`] fails.
    pub fn wait<T>(&self, future: impl Future<Output = Result<T>>) -> Result<T> {
        self.runtime.block_on(self.checked(future))
    }

    pub(super) async fn checked<T>(&self, future: impl Future<Output = Result<T>>) -> Result<T> {
        let mut future = std::pin::pin!(future);
        loop {
            self.check()?;
            if let Ok(outcome) = tokio::time::timeout(POLL, &mut future).await {
                return outcome;
            }
        }
    }

    pub fn runtime(&self) -> &Handle {
        &self.runtime
    }

    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    pub fn access(&self) -> &Access {
        &self.access
    }

    /// The same call, whose stores may sign in with these secrets.
    pub fn with_secrets(&self, secrets: impl SecretStore + 'static) -> Call {
        Call {
            secrets: Some(Arc::new(secrets)),
            ..self.clone()
        }
    }

    pub(super) fn stored_secrets(&self) -> Result<&[StoredSecret]> {
        match &self.secrets {
            Some(store) => store.secrets(self),
            None => Ok(&[]),
        }
    }

    /// Starts a stretch of work for the progress bar. With no steps, its length is unknown.
    pub fn expect_steps(&self, steps: usize) {
        self.control.expect_steps(steps);
    }

    pub fn count_steps(&self, steps: usize) {
        self.control.count_steps(steps);
    }

    pub fn elapsed_ms(&self) -> f64 {
        self.started.elapsed().as_micros() as f64 / 1000.0
    }

    /// Names the current work in the progress line.
    pub fn set_stage(&self, stage: &'static str) {
        self.control.set_stage(stage);
    }

    pub(super) fn gate(&self) -> &WriteGate {
        &self.control.gate
    }

    pub(super) fn count_bytes(&self, bytes: usize) {
        self.control.count_bytes(bytes);
    }

    pub(super) fn errand(&self) -> Errand {
        Errand {
            runtime: self.runtime.clone(),
            claim: self.errands.clone().try_read_owned().ok(),
        }
    }
}

/// A claim on the call's runtime, for tidying up after work that failed or was cancelled.
pub(super) struct Errand {
    runtime: Handle,
    /// `None` if the call has already ended.
    claim: Option<OwnedRwLockReadGuard<()>>,
}

impl Errand {
    pub fn run(self, work: impl Future<Output = ()> + Send + 'static) {
        self.runtime.spawn(async move {
            work.await;
            drop(self.claim);
        });
    }
}
