//! What differs between two snapshots of one catalog, by id, or between two catalogs, by name.

mod compared;
mod side;
mod survey;

use std::collections::BTreeMap;

use crate::catalog::Entity;
use crate::error::Result;
use crate::lake::Lifetime;
use compared::COMPARED;
pub use side::State;
use side::{Item, Side};
use survey::survey;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Added,
    Removed,
    Changed,
}

pub struct Difference<'a> {
    pub change: Change,
    pub entity: &'static Entity,
    pub schema_name: Option<&'a str>,
    pub table_name: Option<&'a str>,
    pub name: Option<String>,
    pub table_id: Option<u64>,
    pub snapshot_id: Option<u64>,
    pub before: Option<&'a str>,
    pub after: Option<&'a str>,
}

/// Holds one entity of `from` at a time, and of that only the rows that differ.
pub fn diff(from: State, to: State, mut emit: impl FnMut(Difference) -> Result<()>) -> Result<()> {
    let is_one_catalog = from.lake.is(to.lake);
    let mut old = Side::new(from, to)?;
    let mut new = Side::new(to, from)?;
    for kind in COMPARED {
        let (before, after) = survey(kind, &mut old, &mut new)?;
        let mut report = |change, place: &Item, before: Option<&Item>, after: Option<&Item>| {
            let (earlier, later) = if is_one_catalog && from.snapshot > to.snapshot {
                (after, before)
            } else {
                (before, after)
            };
            let ended = earlier
                .filter(|_| is_one_catalog)
                .map(|item| item.lifetime.end.0);
            let begun = later
                .filter(|item| item.lifetime != Lifetime::ALWAYS)
                .map(|item| item.lifetime.begin.0);
            emit(Difference {
                change,
                entity: kind.entity,
                schema_name: place.schema_name,
                table_name: place.table_name,
                name: (!place.names.is_empty()).then(|| place.names.join(".")),
                table_id: place.table_id,
                snapshot_id: begun.or(ended),
                before: before.map(|item| item.json.as_str()),
                after: after.map(|item| item.json.as_str()),
            })
        };
        // A damaged catalog can have several rows under one identity.
        let mut unmatched = BTreeMap::<String, Vec<Item>>::new();
        old.each_item(kind, before, |identity, item| {
            unmatched
                .entry(identity)
                .or_insert_with(|| Vec::with_capacity(1))
                .push(item);
            Ok(())
        })?;
        new.each_item(kind, after, |identity, after| {
            let Some(candidates) = unmatched
                .get_mut(&identity)
                .filter(|candidates| !candidates.is_empty())
            else {
                return report(Change::Added, &after, None, Some(&after));
            };
            let equal = candidates
                .iter()
                .position(|before| before.essence == after.essence);
            let before = candidates.swap_remove(equal.unwrap_or(0));
            if equal.is_some() {
                Ok(())
            } else {
                report(Change::Changed, &after, Some(&before), Some(&after))
            }
        })?;
        unmatched
            .values()
            .flatten()
            .try_for_each(|before| report(Change::Removed, before, Some(before), None))?;
    }
    Ok(())
}
