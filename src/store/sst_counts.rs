//! How many rows of each kind an SST says that it holds.

use object_store::path::Path;

use super::flatbuffer::Table;
use super::sst::read_layout;
use super::{EncryptionKey, Store};
use crate::error::Result;

#[derive(Debug, Clone, Copy)]
pub struct RowCounts {
    pub values: u64,
    pub tombstones: u64,
    pub merge_operands: u64,
}

impl RowCounts {
    /// `None` if the file has no sound statistics block.
    pub async fn read(
        store: &Store,
        path: &Path,
        size: u64,
        key: Option<&EncryptionKey>,
    ) -> Result<Option<Self>> {
        let layout = read_layout(store, path, size).await?;
        let Some(layout) =
            layout.filter(|own| !own.statistics.is_empty() && own.statistics.end <= size)
        else {
            return Ok(None);
        };
        let stored = store.get(path, Some(layout.statistics.clone())).await?;
        let block = stored.and_then(|stored| layout.unpack(stored, key).ok());
        Ok(block.and_then(|block| Self::parse(&block)))
    }

    fn parse(block: &[u8]) -> Option<Self> {
        let table = Table::root(block)?;
        let count = |field| table.number(field).map(u64::from_le_bytes);
        Some(Self {
            values: count(0)?,
            tombstones: count(1)?,
            merge_operands: count(2)?,
        })
    }

    pub fn total(self) -> u64 {
        let others = self.tombstones.saturating_add(self.merge_operands);
        self.values.saturating_add(others)
    }
}
