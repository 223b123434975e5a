//! The one error type. Its variants are the classes that scripts match on.

mod panics;

use std::any::Any;
use std::fmt::Display;
use std::panic::Location;
use std::path::Path;

pub use panics::record_panics;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("rocklake: no_catalog: {0}")]
    NoCatalog(String),
    #[error("rocklake: unreachable: {0}")]
    Unreachable(String),
    #[error("rocklake: encrypted: {0}")]
    Encrypted(String),
    #[error("rocklake: damaged: {0}")]
    Damaged(String),
    #[error("rocklake: unsupported_format: {0}")]
    UnsupportedFormat(String),
    #[error("rocklake: bad_argument: {0}")]
    BadArgument(String),
    #[error("rocklake: timeout: {0}")]
    Timeout(String),
    #[error("rocklake: refused: {0}")]
    Refused(String),
    #[error("rocklake: check_failed: {0}")]
    CheckFailed(String),
    /// The writer's garbage collector removed an object under the read. Reading again succeeds.
    #[error(
        "rocklake: unreachable: {0} was compacted away by the running writer during the read. \
         Nothing is damaged; run the query again."
    )]
    Superseded(String),
    #[error("rocklake: interrupted: the call was cancelled")]
    Interrupted,
    /// Made by [`Error::internal`], which adds the file and line.
    #[error("rocklake: internal: {0}. This is a bug in rocklake_doctor; please report it.")]
    Internal(String),
}

impl Error {
    /// The same error with a sentence about the state that it leaves.
    pub fn noting(mut self, note: &str) -> Self {
        match &mut self {
            Self::NoCatalog(text)
            | Self::Unreachable(text)
            | Self::Encrypted(text)
            | Self::Damaged(text)
            | Self::UnsupportedFormat(text)
            | Self::BadArgument(text)
            | Self::Timeout(text)
            | Self::Refused(text)
            | Self::CheckFailed(text)
            | Self::Internal(text) => {
                text.extend([" ", note]);
                self
            }
            Self::Superseded(object) => Self::Unreachable(format!(
                "{object} was compacted away during the read. {note}"
            )),
            Self::Interrupted => Self::Refused(format!("the call was cancelled. {note}")),
        }
    }

    pub fn out_of_memory() -> Self {
        Self::Refused(
            "this call needs more memory than the system allows this process. \
             Raise its limits (ulimit -v and ulimit -d), or run the call on a larger machine."
                .into(),
        )
    }

    /// A bug of ours, at the caller's file and line. Call it in a closure: handed to `map_err` by name, its caller
    /// is the standard library.
    #[track_caller]
    pub fn internal(problem: impl Display) -> Self {
        Self::Internal(format!("{problem}, at {}", place(Location::caller())))
    }

    /// Names where the panic happened if [`record_panics`] saw it, and otherwise where it was caught.
    #[track_caller]
    pub fn from_panic(payload: &(dyn Any + Send)) -> Self {
        let message = panics::message_of(payload);
        // The standard library and tokio both panic when the system refuses a thread.
        if message.contains("failed to spawn thread")
            || message.contains("can't spawn worker thread")
        {
            return Self::Refused("the system refused this call a thread. Raise the process limits (ulimit -u and ulimit -v), or lower DuckDB's threads.".into());
        }
        match panics::place_of(message) {
            Some(place) => Self::Internal(format!("{message}, at {place}")),
            None => Self::internal(message),
        }
    }

    /// For a task that panicked or was aborted.
    #[track_caller]
    pub fn from_task(failure: tokio::task::JoinError) -> Self {
        match failure.try_into_panic() {
            Ok(payload) => Self::from_panic(&*payload),
            Err(aborted) => Self::internal(aborted),
        }
    }
}

/// A dependency's file is named from its crate on, without the directories of the machine that built it.
fn place(location: &Location) -> String {
    let file = Path::new(location.file());
    let above_crate = file
        .ancestors()
        .find(|directory| file.is_absolute() && directory.ends_with("src"))
        .and_then(|sources| sources.parent()?.parent());
    let short = above_crate.and_then(|above| file.strip_prefix(above).ok());
    format!("{}:{}", short.unwrap_or(file).display(), location.line())
}

/// Runs a read again while the writer's garbage collector keeps overtaking it.
pub fn retry_superseded<T>(mut read: impl FnMut() -> Result<T>) -> Result<T> {
    const RETRIES: usize = 8;
    for _ in 0..RETRIES {
        match read() {
            Err(Error::Superseded(_)) => {}
            settled => return settled,
        }
    }
    read()
}
