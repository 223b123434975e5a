//! Lists what is below a prefix, in a bucket or on a disk.

mod cuts;
mod ranges;
mod walk;

use std::io;

use object_store::ObjectMeta;
use object_store::path::Path;

use super::{Obstacle, PassedOver, Store};
use crate::error::Result;
use ranges::Ranges;

enum Found {
    Object(ObjectMeta),
    Directory(Path),
    Odd(Vec<u8>, Obstacle),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Depth {
    Children,
    All,
}

impl Store {
    /// Visits every object below `prefix`, in no particular order, and returns what it had to pass over.
    pub async fn list_each(
        &self,
        prefix: &Path,
        mut visit: impl FnMut(ObjectMeta),
    ) -> Result<Vec<PassedOver>> {
        let mut passed_over = Vec::new();
        self.search(prefix, Depth::All, |found| {
            match found {
                Found::Object(object) => {
                    self.permit(&object.location)?;
                    visit(object);
                }
                Found::Odd(key, obstacle) => {
                    passed_over.push(PassedOver::new(self.root(), &key, obstacle))
                }
                Found::Directory(_) => {}
            }
            Ok(())
        })
        .await?;
        passed_over.sort_by(|a, b| a.url.cmp(&b.url));
        Ok(passed_over)
    }

    /// The objects of a database. An odd name is none of them, but an entry that cannot be read may be one.
    pub async fn list(&self, prefix: &Path) -> Result<Vec<ObjectMeta>> {
        let mut objects = Vec::new();
        let passed_over = self
            .list_each(prefix, |object| objects.push(object))
            .await?;
        for entry in passed_over {
            if matches!(entry.obstacle, Obstacle::Forbidden | Obstacle::LinkLoop) {
                let cause = io::Error::other(format!("cannot list {entry}"));
                return Err(self.failure(prefix, &cause));
            }
        }
        Ok(objects)
    }

    /// The directories right under `prefix`, in order.
    pub async fn list_directories(&self, prefix: &Path) -> Result<Vec<Path>> {
        let mut directories = Vec::new();
        self.search(prefix, Depth::Children, |found| {
            match found {
                Found::Directory(path) => directories.push(path),
                // It stays in the list, so that whoever needs it fails on it and does not miss it.
                Found::Odd(key, Obstacle::Forbidden) => {
                    directories.extend(Path::parse(String::from_utf8_lossy(&key)))
                }
                _ => {}
            }
            Ok(())
        })
        .await?;
        directories.sort();
        directories.dedup();
        Ok(directories)
    }

    async fn search(
        &self,
        prefix: &Path,
        depth: Depth,
        visit: impl FnMut(Found) -> Result<()>,
    ) -> Result<()> {
        self.permit(prefix)?;
        match &self.client.pages {
            Some(bucket) => {
                Ranges::new(self, bucket, prefix, depth)
                    .visit_all(visit)
                    .await
            }
            None => walk::visit_all(self, prefix, depth, visit).await,
        }
    }
}
