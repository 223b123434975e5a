//! What else this process has open and loaded.
//!
//! POSIX locks belong to the process: closing any descriptor of a file drops them all. So a database file that the
//! host has open must not be opened and closed beside it, not even to read its first bytes.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::RawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// The same under every name of a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FileIdentity {
    device: u64,
    inode: u64,
}

impl FileIdentity {
    pub fn of(path: &Path) -> io::Result<Self> {
        let metadata = path.metadata()?;
        Ok(Self {
            device: metadata.dev(),
            inode: metadata.ino(),
        })
    }

    #[allow(clippy::unnecessary_cast, reason = "the types differ by platform")]
    fn of_descriptor(descriptor: RawFd) -> Option<Self> {
        // SAFETY: `fstat` only fills the struct, for which zeroes are valid, and fails on a closed descriptor.
        unsafe {
            let mut status: libc::stat = std::mem::zeroed();
            (libc::fstat(descriptor, &mut status) == 0).then_some(Self {
                device: status.st_dev as u64,
                inode: status.st_ino as u64,
            })
        }
    }

    /// Every descriptor of this process that is open on the file.
    pub fn descriptors(self) -> io::Result<Vec<RawFd>> {
        let mut found = Vec::new();
        for entry in std::fs::read_dir("/dev/fd")? {
            let descriptor = entry?.file_name().to_string_lossy().parse().ok();
            found.extend(descriptor.filter(|&open| Self::of_descriptor(open) == Some(self)));
        }
        Ok(found)
    }
}

/// Held while one of our calls opens or closes a database file, so that another does not do so beside it.
pub fn turn_to_open() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Up to `count` bytes from the start of a file, through a descriptor that is already open if there is one.
pub fn first_bytes(path: &Path, count: usize) -> io::Result<Vec<u8>> {
    let _turn = turn_to_open();
    if let Some(bytes) = first_bytes_if_open(path, count)? {
        return Ok(bytes);
    }
    let mut bytes = Vec::new();
    File::open(path)?
        .take(count as u64)
        .read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// `None` if this process does not have the file open.
pub fn first_bytes_if_open(path: &Path, count: usize) -> io::Result<Option<Vec<u8>>> {
    let identity = FileIdentity::of(path)?;
    let mut bytes = vec![0; count];
    for descriptor in identity.descriptors()? {
        // SAFETY: the buffer holds `count` bytes. `pread` moves no offset, so the descriptor's owner notices nothing.
        let read = unsafe { libc::pread(descriptor, bytes.as_mut_ptr().cast(), count, 0) };
        // Its owner may have closed it meanwhile, and the number may now be another file's.
        if let Ok(read) = usize::try_from(read)
            && FileIdentity::of_descriptor(descriptor) == Some(identity)
        {
            bytes.truncate(read);
            return Ok(Some(bytes));
        }
    }
    Ok(None)
}

/// Where the extension of this name was loaded from, if any DuckDB instance of this process has loaded it.
pub fn loaded_extension(name: &str) -> Option<PathBuf> {
    let file_name = format!("{name}.duckdb_extension");
    // The kernel's list has absolute paths, whatever `LOAD` was given. Only Linux has it.
    let mappings = std::fs::read("/proc/self/maps").ok()?;
    String::from_utf8_lossy(&mappings)
        .lines()
        .filter_map(|line| Some(Path::new(&line[line.find('/')?..])))
        .find(|path| path.ends_with(&file_name))
        .map(Path::to_owned)
}

/// Gives freed memory back to the system. glibc keeps it for the thread that had it, so the peaks of stages that run
/// on different threads would add up.
pub fn release_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it touches no memory that is in use, and any thread may call it.
    unsafe {
        libc::malloc_trim(0);
    }
}
