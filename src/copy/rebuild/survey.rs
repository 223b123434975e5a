//! What each file's footer says, in the little memory that is kept of it.

use std::collections::HashSet;
use std::rc::Rc;

use futures::TryStreamExt;

use crate::error::Result;
use crate::files::{Bound, Declared, Footer, FooterFault, Listing, Object, ValueKind};
use crate::lake::{LARGEST_ID, paths};

/// Footers are large, so only this many are in memory.
pub const FOOTERS_AT_ONCE: usize = 128;
const SNAPSHOT_COLUMN: &str = "_ducklake_internal_snapshot_id";
/// No real id comes near this, and ids above it leave room for those that follow.
const LARGEST_STORED_ID: i128 = LARGEST_ID as i128 / 2;

pub struct DataFile<'a> {
    pub object: &'a Object,
    pub begin: u64,
    /// The snapshot of the file that replaced it.
    pub end: Option<u64>,
    pub rows: u64,
    pub footer_size: u64,
    pub columns: Rc<[Declared]>,
    /// The least and the greatest. An update, a rewrite, a flush and some merges write them.
    pub row_ids: Option<(u64, u64)>,
    /// A merge and a flush write them.
    pub has_snapshot_ids: bool,
    /// In order. Each holds the positions of those before it too.
    pub deletes: Vec<DeleteFile<'a>>,
}

pub struct DeleteFile<'a> {
    pub object: &'a Object,
    pub begin: u64,
    pub rows: u64,
    pub footer_size: u64,
    pub data_file_name: String,
}

/// Each list is in order.
#[derive(Default)]
pub struct Survey<'a> {
    pub data: Vec<DataFile<'a>>,
    pub deletes: Vec<DeleteFile<'a>>,
    /// With the rest of a sentence that says why.
    pub unusable: Vec<(&'a Object, String)>,
}

pub fn footers(listing: &Listing, objects: &[&Object]) -> Result<Vec<Result<Footer, FooterFault>>> {
    let targets = objects.iter().map(|object| object.target());
    let reading = Footer::read_all(listing.store(), targets).try_collect();
    listing.store().call().wait(reading)
}

/// `objects` are in order.
pub fn read<'a>(listing: &Listing, objects: &[&'a Object]) -> Result<Survey<'a>> {
    listing.store().call().set_stage("reading footers");
    let mut survey = Survey::default();
    let mut schemas = HashSet::new();
    let (mut snapshot, mut highest_stored_snapshot) = (0, 0);
    for chunk in objects.chunks(FOOTERS_AT_ONCE) {
        for (&object, footer) in chunk.iter().zip(footers(listing, chunk)?) {
            snapshot += 1;
            let added = footer.map_err(|fault| why_unreadable(object, fault));
            let added = added.and_then(|footer| {
                let stored = range_of(&footer, footer.position_of(SNAPSHOT_COLUMN));
                highest_stored_snapshot =
                    highest_stored_snapshot.max(stored.map_or(0, |ids| ids.1));
                survey.add(object, &footer, snapshot, &mut schemas)
            });
            if let Err(why) = added {
                survey.unusable.push((object, why));
            }
        }
    }
    // DuckLake applies a position only from the snapshot that is stored beside it.
    let data = survey.data.iter_mut().map(|file| &mut file.begin);
    let deletes = survey.deletes.iter_mut().map(|file| &mut file.begin);
    for begin in data.chain(deletes) {
        *begin += highest_stored_snapshot;
    }
    Ok(survey)
}

impl<'a> Survey<'a> {
    fn add(
        &mut self,
        object: &'a Object,
        footer: &Footer,
        begin: u64,
        schemas: &mut HashSet<Rc<[Declared]>>,
    ) -> Result<(), String> {
        let columns = footer.declared_columns();
        let columns = columns.ok_or("has a column of a type that DuckLake lacks")?;
        // The columns of a delete file have reserved ids.
        if footer.has_form_of_deletes() && (object.holds_deletes() || columns.is_empty()) {
            self.deletes.push(DeleteFile {
                object,
                begin,
                rows: footer.rows(),
                footer_size: footer.length,
                data_file_name: data_file_name(footer)
                    .ok_or("holds deletes, but its footer does not name one data file")?,
            });
            return Ok(());
        }
        let is_foreign = columns.iter().any(|column| column.id.is_none());
        if columns.is_empty() {
            return Err("has no columns".into());
        }
        if is_foreign && columns.iter().any(|column| column.parent.is_some()) {
            return Err(
                "has nested columns without field ids. Add it with ducklake_add_data_files".into(),
            );
        }
        let columns = schemas.get(&*columns).cloned().unwrap_or(columns.into());
        schemas.insert(columns.clone());
        self.data.push(DataFile {
            object,
            begin,
            end: None,
            rows: footer.rows(),
            footer_size: footer.length,
            columns,
            row_ids: range_of(footer, footer.row_id_position()),
            has_snapshot_ids: footer.position_of(SNAPSHOT_COLUMN).is_some(),
            deletes: Vec::new(),
        });
        Ok(())
    }
}

impl DataFile<'_> {
    /// Another writer than DuckLake made it, so its columns go by name.
    pub fn is_foreign(&self) -> bool {
        self.columns.iter().any(|column| column.id.is_none())
    }

    /// How many rows the deletes before this snapshot have left.
    pub fn rows_before(&self, snapshot: u64) -> u64 {
        let deletes = self.deletes.iter().rfind(|own| own.begin < snapshot);
        self.rows.saturating_sub(deletes.map_or(0, |own| own.rows))
    }
}

fn why_unreadable(object: &Object, fault: FooterFault) -> String {
    match fault {
        _ if object.name().ends_with(".puffin") => {
            "is a deletion vector, which does not name its data file. Its rows are back".into()
        }
        FooterFault::Unreadable(why) => why,
        FooterFault::Encrypted => "is encrypted, and only the catalog had its key".into(),
        FooterFault::TooLarge => "has a footer that is too large to read".into(),
    }
}

fn range_of(footer: &Footer, leaf: Option<usize>) -> Option<(u64, u64)> {
    let facts = footer.facts(leaf?, Some(ValueKind::Decimal { scale: 0 }));
    let id = |bound| match bound {
        Some(Bound::Whole(id @ 0..=LARGEST_STORED_ID)) => id as u64,
        _ => 0,
    };
    Some((id(facts.outer.min), id(facts.outer.max)))
}

fn data_file_name(footer: &Footer) -> Option<String> {
    let paths = footer.facts(0, Some(ValueKind::Text)).reached;
    match (paths.min?, paths.max?) {
        (Bound::Text(first), Bound::Text(last)) if first == last => {
            Some(paths::file_name(&first).into())
        }
        _ => None,
    }
}
