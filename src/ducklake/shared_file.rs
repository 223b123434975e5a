//! The one private instance through which this process reads a DuckDB file.
//!
//! Closing a file drops every lock that the process has on it. A second process could then write beside the host's
//! writer, and commits would be lost. So a file that the host has open is refused, our own calls share one instance,
//! and that instance is not closed while the host has the file open too.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::address::unreadable;
use crate::embedded::Instance;
use crate::embedded::process::{FileIdentity, turn_to_open};
use crate::error::{Error, Result};
use crate::store::Location;

struct Opened {
    file: FileIdentity,
    instance: Arc<Instance>,
    readers: usize,
    /// Its one user may write, and so shares it with nobody.
    is_writing: bool,
    /// A forked child has the descriptor, but not the lock.
    process: u32,
}

static OPENED: Mutex<Vec<Opened>> = Mutex::new(Vec::new());

/// One call's share of the instance. It must outlive that call's session.
pub(super) struct SharedFile {
    instance: Option<Arc<Instance>>,
}

impl SharedFile {
    /// `attach` opens an instance with the file attached. It runs unless another call is reading the file.
    pub fn open(
        location: &Location,
        is_writing: bool,
        attach: impl FnOnce() -> Result<Arc<Instance>>,
    ) -> Result<(Self, Arc<Instance>)> {
        let file = FileIdentity::of(Path::new(&location.to_string()))
            .map_err(|cause| unreadable(location, &cause))?;
        let _turn = turn_to_open();
        let mut opened = lock();
        close_unused(&mut opened);
        let is_open_in_host = is_open_in_host(file, &opened).map_err(|cause| {
            Error::Refused(format!(
                "/dev/fd cannot be listed ({cause}), so it is not known whether this process has {location} open. \
                 Mount /proc."
            ))
        })?;
        if is_open_in_host {
            return Err(Error::Refused(format!(
                "this process has {location} open, and opening it again would drop its lock. \
                 Run `USE memory; DETACH lake;` first, with the lake's name as SHOW DATABASES lists it, \
                 or close the connection that has the file open."
            )));
        }
        let process = std::process::id();
        let in_use = opened
            .iter_mut()
            .find(|other| other.file == file && other.readers > 0 && other.process == process);
        let instance = if let Some(in_use) = in_use {
            if is_writing || in_use.is_writing {
                return Err(Error::Unreachable(format!(
                    "another call in this process is using {location}, and a repair needs it alone. \
                     Run the query again when that call has ended."
                )));
            }
            in_use.readers += 1;
            in_use.instance.clone()
        } else {
            let instance = attach()?;
            opened.push(Opened {
                file,
                instance: instance.clone(),
                readers: 1,
                is_writing,
                process,
            });
            instance
        };
        let share = Self {
            instance: Some(instance.clone()),
        };
        Ok((share, instance))
    }
}

impl Drop for SharedFile {
    fn drop(&mut self) {
        let _turn = turn_to_open();
        let mut opened = lock();
        if let Some(instance) = self.instance.take() {
            let own = opened
                .iter_mut()
                .find(|other| Arc::ptr_eq(&other.instance, &instance));
            if let Some(own) = own {
                own.readers -= 1;
            }
        }
        close_unused(&mut opened);
    }
}

fn lock() -> MutexGuard<'static, Vec<Opened>> {
    OPENED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Each of our instances holds one descriptor, so any more are the host's.
fn is_open_in_host(file: FileIdentity, opened: &[Opened]) -> std::io::Result<bool> {
    let own = opened.iter().filter(|other| other.file == file).count();
    Ok(file.descriptors()?.len() > own)
}

/// An instance that must stay open for now is closed by a later call.
fn close_unused(opened: &mut Vec<Opened>) {
    for position in (0..opened.len()).rev() {
        let Opened { file, .. } = opened[position];
        let is_read = opened
            .iter()
            .any(|other| other.file == file && other.readers > 0);
        if !is_read && matches!(is_open_in_host(file, opened), Ok(false)) {
            opened.remove(position);
        }
    }
}
