//! The data files that a plan writes. Planning only measures them, and applying writes them before any row names them.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use bytes::Bytes;
use object_store::path::Path;
use roaring::RoaringTreemap;
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::Xxh3;

use super::contents::Contents;
use crate::WritePermit;
use crate::catalog::paths;
use crate::error::{Error, Result};
use crate::files::{Footer, Rewrite, Target};
use crate::repair::draft::{Planned, manual};
use crate::store::Store;
use crate::store::write::Writable;

/// A stored file without some of its rows.
pub struct NewFile {
    pub name: String,
    pub size: u64,
    pub footer: Footer,
    hash: u64,
    recipe: Recipe,
}

struct Recipe {
    store: Store,
    source: Path,
    source_size: u64,
    measured: Footer,
    removed: RoaringTreemap,
    first_row_id: Option<u64>,
}

impl Recipe {
    /// Returns the hash of what it emitted.
    fn run(&self, emit: &mut dyn FnMut(Bytes) -> Result<()>) -> Result<u64> {
        let rewrite = Rewrite {
            file: Target {
                path: &self.source,
                size: self.source_size,
                key: None,
            },
            measured: &self.measured,
            removed: &self.removed,
            first_row_id: self.first_row_id,
        };
        let mut hasher = Xxh3::new();
        rewrite.run(&self.store, &mut |piece| {
            hasher.update(&piece);
            emit(piece)
        })?;
        Ok(hasher.digest())
    }
}

impl NewFile {
    /// Beside its source. The name holds a hash of the bytes, so writing it again changes nothing.
    pub fn write(&self) -> Result<()> {
        let Recipe { store, source, .. } = &self.recipe;
        let path = source.parent().unwrap_or_default().join(self.name.as_str());
        Writable::new(store, WritePermit::GRANTED).write_in_pieces(&path, self.size, |emit| {
            if self.recipe.run(emit)? == self.hash {
                return Ok(());
            }
            Err(Error::Refused(format!(
                "{} changed after it was planned with. Run the repair again.",
                source.filename().unwrap_or_default()
            )))
        })
    }
}

/// A plan is played several times, and each file is measured once. Clones share the files.
#[derive(Clone, Default)]
pub struct NewFiles(Rc<RefCell<Known>>);

#[derive(Default)]
struct Known {
    by_source: FxHashMap<String, Vec<Rc<NewFile>>>,
    by_name: FxHashMap<String, Rc<NewFile>>,
}

impl NewFiles {
    pub fn named(&self, path: &str) -> Option<Rc<NewFile>> {
        self.0.borrow().by_name.get(paths::file_name(path)).cloned()
    }

    pub fn names(&self) -> BTreeSet<String> {
        self.0.borrow().by_name.keys().cloned().collect()
    }

    /// `path` is the source's, resolved. `row_id_start` is what its row says.
    pub fn plan<'l>(
        &self,
        path: &str,
        removed: &RoaringTreemap,
        row_id_start: Option<u64>,
        read: impl FnOnce() -> Planned<Contents<'l>>,
    ) -> Planned<Rc<NewFile>> {
        if let Some(planned) = self.0.borrow().by_source.get(path)
            && let Some(same) = planned.iter().find(|file| file.recipe.removed == *removed)
        {
            return Ok(same.clone());
        }
        let contents = read()?;
        let has_row_ids = contents.measured.row_id_position().is_some();
        let recipe = Recipe {
            store: contents.store.clone(),
            source: contents.object.path.clone(),
            source_size: contents.object.size,
            measured: contents.measured,
            removed: removed.clone(),
            first_row_id: row_id_start.filter(|_| !has_row_ids),
        };
        let file = Rc::new(measure(recipe, path)?);
        let mut known = self.0.borrow_mut();
        known
            .by_source
            .entry(path.into())
            .or_default()
            .push(file.clone());
        known.by_name.insert(file.name.clone(), file.clone());
        Ok(file)
    }
}

fn measure(recipe: Recipe, source: &str) -> Planned<NewFile> {
    let cannot = |why: &str| {
        manual(format!(
            "{} cannot be written again: {why}",
            paths::file_name(source)
        ))
    };
    let (mut size, mut tail) = (0, Bytes::new());
    let outcome = recipe.run(&mut |piece| {
        size += piece.len() as u64;
        tail = piece;
        Ok(())
    });
    let hash = match outcome {
        Err(Error::Refused(why)) => return cannot(&why),
        outcome => outcome?,
    };
    let rows = recipe.measured.rows() - recipe.removed.len();
    match Footer::of_tail(&tail, size, None) {
        Ok(footer) if footer.rows() == rows => Ok(NewFile {
            name: paths::rewritten_name(source, hash),
            size,
            footer,
            hash,
            recipe,
        }),
        _ => cannot("the copy would not have the rows that remain."),
    }
}
