//! A data file is stored twice: as its row, and as the index entry that RockLake lists it from.

use crate::catalog::entities::DataFile;
use crate::catalog::system::DATA_FILE_INDEX;
use crate::catalog::{Stored, key_text};
use crate::repair::draft::{Draft, Planned, manual};

pub fn add(draft: &mut Draft, file: &DataFile) -> Planned {
    draft.put(file)?;
    draft.put_value(DATA_FILE_INDEX.key_of(file), file.index_entry().to_value())
}

/// Stores `file`, which was made from `original` and may have its id.
pub fn copy(draft: &mut Draft, original: &DataFile, file: &DataFile) -> Planned {
    draft.copy(&original.key(), file)?;
    let mut source = DATA_FILE_INDEX.key_of(original);
    if draft.get(&source)?.is_none() {
        source = original.key();
    }
    draft.copy_value(
        &source,
        DATA_FILE_INDEX.key_of(file),
        file.index_entry().to_value(),
    )
}

/// An index entry that differs from its row may be the true one, so it is not overwritten.
pub fn change(draft: &mut Draft, key: &[u8], change: impl FnOnce(&mut DataFile)) -> Planned {
    let original: DataFile = draft.existing(key)?;
    let entry = draft.row::<DataFile>(&DATA_FILE_INDEX.key_of(&original))?;
    if entry.is_some_and(|entry| entry.index_entry() != original.index_entry()) {
        return manual(format!("{} differs from its index entry.", key_text(key)));
    }
    let mut file = original.clone();
    change(&mut file);
    copy(draft, &original, &file)
}
