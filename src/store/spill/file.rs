//! A call's one spill file. It has no name, so not even a crash leaves it behind, and its key is only ever in memory.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use aes_gcm::aead::{AeadInPlace, OsRng};
use aes_gcm::{Aes256Gcm, KeyInit, Nonce};

/// Where one block is in the spill file.
#[derive(Clone, Copy)]
pub struct Spilled {
    offset: u64,
    length: usize,
}

pub(super) struct SpillFile {
    file: File,
    cipher: Aes256Gcm,
    end: AtomicU64,
}

impl SpillFile {
    pub fn create(directory: &Path) -> io::Result<Self> {
        // DuckDB makes the directory only when it spills, and removes only one that it made.
        let is_ours = std::fs::create_dir(directory).is_ok();
        let file = tempfile::tempfile_in(directory);
        if is_ours {
            // This fails, rightly, if DuckDB has begun to use it meanwhile.
            let _ = std::fs::remove_dir(directory);
        }
        Ok(Self {
            file: file?,
            cipher: Aes256Gcm::new(&Aes256Gcm::generate_key(OsRng)),
            end: AtomicU64::new(0),
        })
    }

    pub fn size(&self) -> u64 {
        self.end.load(Ordering::Relaxed)
    }

    pub fn write(&self, mut block: Vec<u8>) -> io::Result<Spilled> {
        let length = block.len() + size_of::<aes_gcm::Tag>();
        let offset = self.end.fetch_add(length as u64, Ordering::Relaxed);
        self.cipher
            .encrypt_in_place(&nonce_at(offset).into(), &[], &mut block)
            .map_err(|_| io::Error::other("a block is too long"))?;
        self.file.write_all_at(&block, offset)?;
        Ok(Spilled { offset, length })
    }

    pub fn read(&self, place: Spilled) -> io::Result<Vec<u8>> {
        let mut block = vec![0; place.length];
        self.file.read_exact_at(&mut block, place.offset)?;
        self.cipher
            .decrypt_in_place(&Nonce::from(nonce_at(place.offset)), &[], &mut block)
            .map_err(|_| io::Error::other("the disk returned other bytes than were written"))?;
        Ok(block)
    }
}

/// No offset is written twice, so no nonce is used twice.
fn nonce_at(offset: u64) -> [u8; 12] {
    let mut nonce = [0; 12];
    nonce[..8].copy_from_slice(&offset.to_le_bytes());
    nonce
}
