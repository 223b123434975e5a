//! A connection on a thread of its own.
//!
//! A scanner that waits for a silent server cannot be interrupted. The call waits for the thread instead, and so can
//! always stop. The thread also fetches the next chunks while the call works on this one.

use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, SyncSender, channel, sync_channel};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::{Duration, Instant};

use super::instance::Connection;
use super::{Batch, Chunk, Instance};
use crate::error::Error;
use crate::store::Call;

const CHUNKS_AHEAD: usize = 4;
const POLL: Duration = Duration::from_millis(25);
/// How long the end of a session waits for a thread that a server may hold up.
const TIME_TO_CLOSE: Duration = Duration::from_secs(2);
const STACK_BYTES: usize = 8 << 20;

pub enum Failure {
    /// DuckDB's message, which may quote the statement and so a password.
    Statement(String),
    /// Nothing came for this long.
    Silence(Duration),
    /// The call was stopped, or the visitor failed.
    Call(Error),
}

/// A chunk, or `None` after the last.
type Answer = Result<Option<Chunk>, String>;

enum Work {
    Statement(String),
    Append(Arc<Batch>),
}

struct Query {
    work: Work,
    answers: SyncSender<Answer>,
}

/// Work that the thread has been given.
#[must_use]
pub struct Pending(Receiver<Answer>);

pub struct Session {
    call: Call,
    queries: Option<Sender<Query>>,
    connection: Weak<Connection>,
    /// Disconnects when the thread has let go of the connection.
    closed: Mutex<Receiver<()>>,
    /// The longest wait for a chunk from a server. A session without one reads files, and always ends.
    pub patience: Option<Duration>,
}

impl Session {
    pub fn start(call: &Call, instance: Arc<Instance>) -> Result<Self, Error> {
        let connection = Connection::to(instance).map_err(|cause| Error::internal(cause))?;
        let (queries, queue) = channel::<Query>();
        let (open, closed) = channel();
        let session = Self {
            call: call.clone(),
            queries: Some(queries),
            connection: Arc::downgrade(&connection),
            closed: Mutex::new(closed),
            patience: None,
        };
        let serve = move || {
            for query in queue {
                let outcome = send_chunks(&connection, &query);
                // Nobody listens if the call has ended.
                let _ = query.answers.send(outcome.map(|()| None));
            }
            drop(connection);
            drop(open);
        };
        std::thread::Builder::new()
            .name("rocklake-sql".into())
            .stack_size(STACK_BYTES)
            .spawn(serve)
            .map_err(|cause| {
                Error::Refused(format!(
                    "cannot start a thread ({cause}). Raise the process limits."
                ))
            })?;
        Ok(session)
    }

    pub fn call(&self) -> &Call {
        &self.call
    }

    pub fn execute(&self, sql: &str) -> Result<(), Failure> {
        self.query(sql, |_| Ok(()))
    }

    /// Queries run one after another, so `visit` must not start one.
    pub fn query(
        &self,
        sql: &str,
        mut visit: impl FnMut(&Chunk) -> Result<(), Error>,
    ) -> Result<(), Failure> {
        let Pending(received) = self.send(Work::Statement(sql.to_owned()));
        while let Some(chunk) = self.next_chunk(&received)? {
            visit(&chunk).map_err(Failure::Call)?;
        }
        Ok(())
    }

    /// Returns at once, so that the caller can fill the next batch meanwhile.
    pub fn start_append(&self, batch: Arc<Batch>) -> Pending {
        self.send(Work::Append(batch))
    }

    pub fn finish(&self, pending: Pending) -> Result<(), Failure> {
        self.next_chunk(&pending.0).map(drop)
    }

    fn send(&self, work: Work) -> Pending {
        let (answers, received) = sync_channel(CHUNKS_AHEAD);
        if let Some(queries) = &self.queries {
            // If the thread is gone, the answers disconnect.
            let _ = queries.send(Query { work, answers });
        }
        Pending(received)
    }

    fn next_chunk(&self, answers: &Receiver<Answer>) -> Result<Option<Chunk>, Failure> {
        let started = Instant::now();
        let patience = self.patience.unwrap_or(Duration::MAX);
        while started.elapsed() < patience {
            self.call.check().map_err(Failure::Call)?;
            match answers.recv_timeout(POLL) {
                Ok(answer) => return answer.map_err(Failure::Statement),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    let cause = "the thread of the private DuckDB instance ended";
                    return Err(Failure::Call(Error::internal(cause)));
                }
            }
        }
        Err(Failure::Silence(patience))
    }
}

fn send_chunks(connection: &Arc<Connection>, query: &Query) -> Result<(), String> {
    let mut stream = match &query.work {
        Work::Statement(sql) => connection.stream(sql)?,
        Work::Append(batch) => return batch.append_through(connection),
    };
    while let Some(chunk) = stream.next_chunk()? {
        if query.answers.send(Ok(Some(chunk))).is_err() {
            break;
        }
    }
    Ok(())
}

impl Drop for Session {
    fn drop(&mut self) {
        if let Some(connection) = self.connection.upgrade() {
            connection.interrupt();
        }
        self.queries = None;
        let closed = self
            .closed
            .get_mut()
            .unwrap_or_else(PoisonError::into_inner);
        let _ = closed.recv_timeout(self.patience.map_or(Duration::MAX, |_| TIME_TO_CLOSE));
    }
}
