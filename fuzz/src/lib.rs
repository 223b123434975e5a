//! What the fuzz targets share. A target fails on a panic that escapes, an internal error, a hang or too much memory.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use rocklake_doctor::error::{Error, Result};
use rocklake_doctor::store::{
    Access, Call, Database, KeyRange, Location, OnDamage, StorageOptions, Store, WalFile,
};

pub use libfuzzer_sys;

/// Stands for a checksum in an input, so that a change to the bytes before it is not simply rejected.
const CHECKSUM: &[u8; 4] = b"CRC!";
/// A gap in the WAL is waited for, which finds nothing.
const BUDGET: Duration = Duration::from_millis(400);
/// Reading a whole database takes a hundred times as long as parsing one file.
const READ_WHOLE_ONE_IN: u32 = 32;

/// As `fuzz_target!`, except that a panic which the extension catches is no failure.
#[macro_export]
macro_rules! target {
    (|$input:ident| $body:expr) => {
        $crate::libfuzzer_sys::fuzz_target!(
            init: {
                std::panic::set_hook(Box::new(|_| {}));
                rocklake_doctor::error::record_panics();
            },
            |$input: &[u8]| {
                if let Err(panic) = std::panic::catch_unwind(|| $body) {
                    eprintln!("{}", rocklake_doctor::error::Error::from_panic(&*panic));
                    std::process::abort();
                }
            }
        );
    };
}

/// Replaces each [`CHECKSUM`] with the CRC-32 of the bytes since the one before.
pub fn with_checksums(input: &[u8]) -> Vec<u8> {
    let (mut file, mut rest) = (Vec::new(), input);
    while let Some(end) = rest.windows(4).position(|window| window == CHECKSUM) {
        file.extend(&rest[..end]);
        file.extend(crc32fast::hash(&rest[..end]).to_be_bytes());
        rest = &rest[end + 4..];
    }
    file.extend(rest);
    file
}

/// One of the databases that `seeds.py` wrote.
struct Fixture {
    directory: PathBuf,
    store: Store,
}

static FIXTURES: LazyLock<Vec<Fixture>> = LazyLock::new(|| {
    let (sender, receiver) = std::sync::mpsc::channel();
    // Starting a call's threads takes longer than parsing a file, so this call never ends.
    std::thread::spawn(move || {
        Call::unlimited::<()>(|call| {
            sender.send(call.clone()).unwrap();
            loop {
                std::thread::park();
            }
        })
    });
    let call = receiver.recv().unwrap();
    let all = std::env::var("FUZZ_DATABASES").expect("run this through `make fuzz`");
    let fixture = |directory: PathBuf| {
        let root = Location::parse(directory.to_str().unwrap()).unwrap();
        let store = Store::open(&call, root, &StorageOptions::default()).unwrap();
        Fixture { directory, store }
    };
    sorted_entries(Path::new(&all))
        .into_iter()
        .map(fixture)
        .collect()
});

fn sorted_entries(directory: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(directory).unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

/// The input's first byte picks a database, and the rest replaces the last file in its `directory`. `parse` is given the
/// store and those bytes. Some inputs that it accepts are then read as part of the whole database.
pub fn in_database(
    directory: &str,
    input: &[u8],
    parse: impl FnOnce(&Store, &[u8]) -> Result<bool>,
) {
    let Some((&choice, content)) = input.split_first() else {
        return;
    };
    let fixture = &FIXTURES[usize::from(choice) % FIXTURES.len()];
    let file = sorted_entries(&fixture.directory.join(directory))
        .pop()
        .unwrap();
    let content = with_checksums(content);
    std::fs::write(file, &content).unwrap();
    let is_accepted = parse(&fixture.store, &content);
    if is_accepted == Ok(true) && crc32fast::hash(input).is_multiple_of(READ_WHOLE_ONE_IN) {
        let read = |call: &Call| read_whole(&fixture.store.for_call(call));
        fail_if_internal(Call::run(
            Arc::default(),
            Access::Everything,
            Default::default(),
            Some(BUDGET),
            read,
        ));
    }
    fail_if_internal(is_accepted);
}

fn read_whole(store: &Store) -> Result<()> {
    let Ok(database) = Database::open_with(store, None, OnDamage::Record)? else {
        return Ok(());
    };
    for range in [KeyRange::all(), KeyRange::prefix(b"key 1")] {
        let mut scan = database.scan(range)?;
        while scan.next_row()?.is_some() {}
    }
    database.check_objects()
}

/// SSTs and WAL files have one format and one decoder. It reads from a store, here from beside the database.
pub fn decodes_as_table(store: &Store, content: &[u8]) -> Result<bool> {
    let scratch = store.at(store.root().join("scratch")?)?;
    let directory = PathBuf::from(scratch.root().to_string()).join("wal");
    std::fs::create_dir_all(&directory).unwrap();
    std::fs::write(directory.join(format!("{:020}.sst", 1)), content).unwrap();
    let file = store.call().wait(WalFile::read(&scratch, 1, None))?;
    Ok(file.expect("the file was just written").sealing.is_some())
}

pub fn fail_if_internal<T>(outcome: Result<T>) {
    if let Err(error @ Error::Internal(_)) = outcome {
        panic!("{error}");
    }
}
