//! Where a lake's files are.

use std::path::Path;

use super::Metadata;
use crate::error::Result;
use crate::files::DataRoot;
use crate::lake::{StoredPath, paths};
use crate::store::Location;

impl Metadata {
    /// An empty one counts as none.
    pub fn stored_data_path(&self) -> Result<Option<String>> {
        Ok(self.setting("data_path")?.filter(|path| !path.is_empty()))
    }

    /// The given data root, else the stored one.
    pub fn data_root(&self) -> Result<DataRoot> {
        if let Some(given) = &self.source.data_root {
            return Ok(DataRoot::Known(given.clone()));
        }
        let Some(stored) = self.stored_data_path()? else {
            return Ok(DataRoot::Unknown(
                "the catalog does not store its data path".into(),
            ));
        };
        let root = if is_relative(&stored) {
            self.find_relative(&stored)
        } else {
            Location::parse(&stored).map_err(|_| "is not one that can be opened here")
        };
        let permitted = root.and_then(|root| match self.call().access().permit(&root) {
            Ok(()) => Ok(root),
            Err(_) => Err("is outside allowed_directories"),
        });
        Ok(match permitted {
            Ok(root) => DataRoot::Known(root),
            Err(reason) => {
                let shown = paths::without_credentials(&stored);
                DataRoot::Unknown(format!("the stored data path {shown:?} {reason}"))
            }
        })
    }

    pub fn anchor_paths<'a>(&self, all: impl Iterator<Item = &'a mut StoredPath>) -> Result<()> {
        let mut loose = all.filter(|path| is_loose(path)).peekable();
        if loose.peek().is_some() {
            let anchor = self.anchor()?;
            loose.for_each(|path| anchor.apply(path));
        }
        Ok(())
    }

    pub fn anchor(&self) -> Result<Anchor<'_>> {
        Ok(Anchor {
            metadata: self,
            data_path: self.setting("data_path")?,
            root: self.data_root()?.known(),
        })
    }

    fn beside_metadata(&self, relative: &str) -> Option<String> {
        let file = self.address().file()?.to_string();
        Some(format!("{}/{relative}", file.rsplit_once('/')?.0))
    }

    /// DuckLake resolves it against the directory that its client runs in, which is most often ours or that of the
    /// metadata file. If both have such a directory, one of them is another lake's.
    fn find_relative(&self, stored: &str) -> Result<Location, &'static str> {
        let mut found: Vec<_> = [Some(stored.to_owned()), self.beside_metadata(stored)]
            .into_iter()
            .flatten()
            .filter(|directory| Path::new(directory).is_dir())
            .filter_map(|directory| Location::parse(&directory).ok())
            .collect();
        found.dedup();
        match found.as_slice() {
            [only] => Ok(only.clone()),
            [] => Err("is relative, and is not in the working directory"),
            _ => Err(
                "is relative, and is both in the working directory and beside the metadata file",
            ),
        }
    }
}

fn is_relative(path: &str) -> bool {
    paths::looks_relative(path) && !path.starts_with("~/")
}

/// A path that is "not relative" may still depend on the directory that its writer ran in. This makes such a path
/// absolute where its place can be told: below the data root, or else beside the metadata file. It runs no query.
pub struct Anchor<'a> {
    metadata: &'a Metadata,
    data_path: Option<String>,
    root: Option<Location>,
}

impl Anchor<'_> {
    pub fn apply(&self, path: &mut StoredPath) {
        if !is_loose(path) {
            return;
        }
        let access = self.metadata.call().access();
        let exists = |path: &str| {
            Location::parse(path).is_ok_and(|place| access.permit(&place).is_ok())
                && Path::new(path).exists()
        };
        let below_data_path = self
            .data_path
            .as_ref()
            .and_then(|data_path| Path::new(&path.text).strip_prefix(data_path).ok());
        let slash = if path.text.ends_with('/') { "/" } else { "" };
        if let (Some(below), Some(root)) = (below_data_path, &self.root) {
            path.text = format!("{root}/{}{slash}", below.display());
        } else if let Some(beside) = self.metadata.beside_metadata(&path.text)
            && !exists(&path.text)
            && exists(&beside)
        {
            path.text = beside;
        }
    }
}

fn is_loose(path: &StoredPath) -> bool {
    path.is_relative == Some(false) && !path.is_empty() && is_relative(&path.text)
}
