//! Walks a local directory, on all cores. `object_store`'s own walk ends at the first name that it cannot hold.
//!
//! It follows links, and leaves out those that lead nowhere and what vanishes meanwhile.

use std::fs::{self, DirEntry, Metadata, ReadDir};
use std::io::{self, ErrorKind};
use std::path::{Path as FilePath, PathBuf};
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use object_store::ObjectMeta;
use object_store::path::Path;

use super::{Depth, Found};
use crate::error::Result;
use crate::store::Store;
use crate::store::passed_over::{Obstacle, obstacle_in};

const ENTRIES_IN_A_STEP: usize = 1024;

enum Step {
    Open(PathBuf),
    ReadOn(PathBuf, ReadDir),
    Examine(Vec<DirEntry>),
}

/// What one step has found, and the steps that follow from it.
#[derive(Default)]
struct Outcome {
    found: Vec<Found>,
    steps: Vec<Step>,
}

struct Walk {
    root: PathBuf,
    depth: Depth,
}

pub(super) async fn visit_all(
    store: &Store,
    prefix: &Path,
    depth: Depth,
    mut visit: impl FnMut(Found) -> Result<()>,
) -> Result<()> {
    let root = PathBuf::from(format!("/{prefix}"));
    // The newest step goes first, so that only the directories on a few paths from the root are open.
    let mut waiting = vec![Step::Open(root.clone())];
    let walk = Arc::new(Walk { root, depth });
    // Some go on while the visitor has its turn.
    let most_running = 2 * store.call().threads();
    let mut running = FuturesUnordered::new();
    loop {
        while running.len() < most_running
            && let Some(step) = waiting.pop()
        {
            let walk = walk.clone();
            running.push(tokio::task::spawn_blocking(move || walk.take(step)));
        }
        let next = async { Ok(running.next().await.transpose()?) };
        let Some(outcome) = store.bounded(prefix, next).await? else {
            return Ok(());
        };
        let outcome = outcome.map_err(|cause| store.failure(prefix, &cause))?;
        waiting.extend(outcome.steps);
        outcome.found.into_iter().try_for_each(&mut visit)?;
        // A fast disk never makes this wait, and the call is checked only between polls.
        store.call().check()?;
    }
}

impl Walk {
    fn take(&self, step: Step) -> io::Result<Outcome> {
        let mut outcome = Outcome::default();
        match step {
            Step::Open(path) => match fs::read_dir(&path) {
                Ok(entries) => self.read(path, entries, &mut outcome)?,
                Err(error) => outcome.found.extend(self.explain(&path, error)?),
            },
            Step::ReadOn(path, entries) => self.read(path, entries, &mut outcome)?,
            Step::Examine(entries) => self.examine_all(&entries, &mut outcome)?,
        }
        Ok(outcome)
    }

    fn read(&self, path: PathBuf, mut rest: ReadDir, outcome: &mut Outcome) -> io::Result<()> {
        let mut entries = Vec::new();
        for entry in rest.by_ref().take(ENTRIES_IN_A_STEP) {
            match entry {
                Ok(entry) => entries.push(entry),
                Err(error) => {
                    outcome.found.extend(self.explain(&path, error)?);
                    break;
                }
            }
        }
        if entries.len() < ENTRIES_IN_A_STEP {
            return self.examine_all(&entries, outcome);
        }
        // Most of the time goes into examining, which another core can do while the directory is read on.
        outcome.steps = vec![Step::ReadOn(path, rest), Step::Examine(entries)];
        Ok(())
    }

    fn examine_all(&self, entries: &[DirEntry], outcome: &mut Outcome) -> io::Result<()> {
        for entry in entries {
            let path = entry.path();
            let found = match self.examine(entry, &path) {
                Ok(found) => found,
                Err(error) => self.explain(&path, error)?,
            };
            if self.depth == Depth::All && matches!(found, Some(Found::Directory(_))) {
                outcome.steps.push(Step::Open(path));
            }
            outcome.found.extend(found);
        }
        Ok(())
    }

    fn examine(&self, entry: &DirEntry, path: &FilePath) -> io::Result<Option<Found>> {
        let key = key_of(path);
        let mut kind = entry.file_type()?;
        let mut target = None;
        if kind.is_symlink() {
            kind = target.insert(fs::metadata(path)?).file_type();
            if kind.is_dir() && self.leads_back(path) {
                return Ok(Some(Found::Odd(key.to_vec(), Obstacle::LinkLoop)));
            }
        }
        if let Some(obstacle) = obstacle_in(key) {
            return Ok(Some(Found::Odd(key.to_vec(), obstacle)));
        }
        let Ok(location) = Path::parse(String::from_utf8_lossy(key)) else {
            return Ok(Some(Found::Odd(key.to_vec(), Obstacle::OddSegment)));
        };
        if kind.is_dir() {
            return Ok(Some(Found::Directory(location)));
        }
        if !kind.is_file() || is_being_written(&location) {
            return Ok(None);
        }
        let metadata = target.map_or_else(|| entry.metadata(), Ok)?;
        Ok(Some(Found::Object(object_of(location, &metadata))))
    }

    /// A link to a directory on the way here, or to one above the root, would list the same files under other names.
    fn leads_back(&self, link: &FilePath) -> bool {
        let (Ok(target), Ok(root)) = (link.canonicalize(), self.root.canonicalize()) else {
            return false;
        };
        let above = link.ancestors().skip(1);
        let mut on_the_way = above.take_while(|directory| *directory != self.root);
        root.starts_with(&target)
            || on_the_way.any(|directory| directory.canonicalize().is_ok_and(|real| real == target))
    }

    /// Only a fault of one entry is passed over. One of the root or of the disk is an error.
    fn explain(&self, path: &FilePath, error: io::Error) -> io::Result<Option<Found>> {
        let obstacle = match error.kind() {
            // A path through a plain file has nothing below it, as in a bucket.
            ErrorKind::NotFound | ErrorKind::NotADirectory => return Ok(None),
            ErrorKind::PermissionDenied => Some(Obstacle::Forbidden),
            _ if error.raw_os_error() == Some(libc::ELOOP) => Some(Obstacle::LinkLoop),
            _ => None,
        };
        match obstacle {
            _ if path == self.root => Err(error),
            Some(obstacle) => Ok(Some(Found::Odd(key_of(path).to_vec(), obstacle))),
            None => Err(io::Error::other(format!("{path:?}: {error}"))),
        }
    }
}

fn object_of(location: Path, metadata: &Metadata) -> ObjectMeta {
    ObjectMeta {
        location,
        last_modified: metadata.modified().unwrap_or(std::time::UNIX_EPOCH).into(),
        size: metadata.len(),
        e_tag: None,
        version: None,
    }
}

fn key_of(path: &FilePath) -> &[u8] {
    let bytes = path.as_os_str().as_encoded_bytes();
    bytes.strip_prefix(b"/").unwrap_or(bytes)
}

/// `object_store` writes a file as `name#1` and then renames it. It opens no file of such a name.
fn is_being_written(path: &Path) -> bool {
    let Some((_, suffix)) = path.filename().and_then(|name| name.split_once('#')) else {
        return false;
    };
    !suffix.is_empty() && suffix.bytes().all(|byte| byte.is_ascii_digit())
}
