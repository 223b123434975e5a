//! Runs a function on its own thread, a little ahead of DuckDB, and stops it when DuckDB loses interest.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::thread::JoinHandle;
use std::time::Duration;

use arrow::array::RecordBatch;

use super::allocator::{Reserve, Thrift};
use super::interrupt::Watch;
use super::terminal::{self, Progress};
use super::{Arguments, Column, Defaults, Function, Request, Rows};
use crate::embedded::{HostSettings, PersistentSecrets};
use crate::error::{Error, Result};
use crate::store::spill::Limits;
use crate::store::{Access, Call, Control};

const BATCHES_AHEAD: usize = 2;
const POLL: Duration = Duration::from_millis(20);
const RESTARTS: usize = 8;
/// Decoders of nested data recurse up to their depth limits.
const STACK_BYTES: usize = 16 << 20;

/// Everything that an execution needs.
#[derive(Clone)]
pub(super) struct Job {
    pub function: &'static Function,
    pub arguments: Arguments,
    pub defaults: Arc<Defaults>,
    pub columns: &'static [Column],
    pub projection: Vec<usize>,
    pub access: Access,
    pub host: HostSettings,
}

impl Job {
    fn run(&self, control: Arc<Control>, reserve: &Reserve, rows: &mut Rows) -> Result<()> {
        let mut budget = self.arguments.unsigned("timeout_ms")?;
        let takes = |name| self.function.named_parameters().any(|own| own.name == name);
        let makes_plan = takes("confirm");
        let _thrift = makes_plan.then(Thrift::begin);
        if takes("catalog") {
            budget = budget.or(self.defaults.get().unsigned("timeout_ms")?);
        }
        Call::run(
            control,
            self.access.clone(),
            Limits {
                address_space: reserve.address_space,
                ..self.host.limits.clone()
            },
            budget.map(Duration::from_millis),
            |call| {
                let call = &call.with_secrets(PersistentSecrets::of(&self.host));
                let request = Request {
                    call,
                    arguments: &self.arguments,
                    defaults: &self.defaults,
                    host: &self.host,
                };
                let mut restarts = 0;
                loop {
                    match (self.function.run)(&request, rows) {
                        Err(Error::Superseded(_)) if restarts < RESTARTS && rows.restart() => {
                            restarts += 1
                        }
                        outcome => return outcome.and_then(|()| rows.flush()),
                    }
                }
            },
        )
    }
}

type Batch = Result<Option<RecordBatch>>;

pub(super) struct Worker {
    function: &'static str,
    batches: Option<Receiver<Result<RecordBatch>>>,
    /// What came before the first fetch.
    early: Option<Batch>,
    control: Arc<Control>,
    thread: Option<JoinHandle<()>>,
    process: u32,
    progress: Progress,
    /// DuckDB has taken the last row or the error.
    is_read: bool,
    saw_ctrl_c: bool,
}

impl Worker {
    /// The job can write once [`Worker::next_batch`] has been called.
    pub fn start(job: Job) -> Result<Self> {
        let reserve = Reserve::hold()?;
        let (sender, batches) = sync_channel(BATCHES_AHEAD);
        let control = Arc::new(Control::default());
        control.gate.close();
        let function = job.function.name;
        let own_control = control.clone();
        let body = move || {
            let mut rows = Rows::new(job.columns, &job.projection, sender.clone());
            let outcome = catch_unwind(AssertUnwindSafe(|| {
                job.run(own_control, &reserve, &mut rows)
            }));
            if let Err(error) = outcome.unwrap_or_else(|panic| Err(Error::from_panic(&*panic))) {
                // Nobody listens if the query has already ended.
                let _ = sender.send(Err(error));
            }
        };
        let thread = std::thread::Builder::new()
            .name("rocklake".into())
            .stack_size(STACK_BYTES)
            .spawn(body);
        let thread = thread.map_err(|cause| {
            Error::Refused(format!(
                "cannot start a thread ({cause}). Raise the process limits."
            ))
        })?;
        Ok(Self {
            function,
            batches: Some(batches),
            early: None,
            control,
            thread: Some(thread),
            process: std::process::id(),
            progress: Progress::new(function),
            is_read: false,
            saw_ctrl_c: false,
        })
    }

    /// Returns when the job is about to write, or has something to return.
    pub fn run_until_write(job: Job) -> Result<Self> {
        let mut worker = Self::start(job)?;
        let watch = Watch::start();
        while worker.early.is_none() && !worker.control.gate.is_reached() {
            worker.early = worker.poll(&watch);
        }
        worker.pass_on_ctrl_c(&watch);
        Ok(worker)
    }

    pub fn next_batch(&mut self) -> Batch {
        if self.process != std::process::id() {
            return Err(Error::Refused(
                "this query was started before a fork. Run it again in this process.".into(),
            ));
        }
        let watch = Watch::start();
        self.control.gate.open();
        let batch = loop {
            if let Some(batch) = self.early.take().or_else(|| self.poll(&watch)) {
                break batch;
            }
        };
        if !matches!(batch, Ok(Some(_))) {
            self.is_read = true;
            self.progress.erase();
        }
        batch
    }

    /// Waits a moment. `None` if nothing came.
    fn poll(&mut self, watch: &Watch) -> Option<Batch> {
        self.progress.update(&self.control);
        let Some(batches) = &self.batches else {
            return Some(Ok(None));
        };
        let received = batches.recv_timeout(POLL);
        self.pass_on_ctrl_c(watch);
        match received {
            Ok(batch) => Some(batch.map(Some)),
            Err(RecvTimeoutError::Disconnected) => Some(Ok(None)),
            Err(RecvTimeoutError::Timeout) => None,
        }
    }

    fn pass_on_ctrl_c(&mut self, watch: &Watch) {
        if watch.was_interrupted() {
            self.saw_ctrl_c = true;
            self.control.cancel();
        }
    }

    /// After an interrupt, the client shows neither our rows nor our error.
    fn report_unseen_write(&self) {
        let was_seen = self.is_read && !self.saw_ctrl_c;
        if !was_seen && let Some(written) = self.control.gate.written() {
            terminal::notice(&format!(
                "the query ended before all rows of {} were shown. {written}",
                self.function
            ));
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.progress.erase();
        self.control.cancel();
        self.batches = None;
        // A forked child has a copy of this worker, but not its thread.
        match self.thread.take() {
            Some(thread) if self.process == std::process::id() => {
                drop(thread.join());
                self.report_unseen_write();
            }
            thread => std::mem::forget(thread),
        }
    }
}
