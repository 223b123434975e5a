//! The key of an encrypted data or delete file.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// In base64, as the catalog stores it. Most files have none, so it takes one word.
/// It is serialised only into spills, which are encrypted.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct FileKey(Arc<String>);

impl FileKey {
    pub fn of(stored: Option<&str>) -> Option<Self> {
        let text = stored.filter(|text| !text.is_empty())?;
        Some(Self(Arc::new(text.into())))
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for FileKey {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("FileKey")
    }
}

impl From<String> for FileKey {
    fn from(text: String) -> Self {
        Self(text.into())
    }
}

impl From<FileKey> for String {
    fn from(key: FileKey) -> Self {
        Arc::unwrap_or_clone(key.0)
    }
}
