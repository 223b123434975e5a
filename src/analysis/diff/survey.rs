//! A quick pass over an entity that finds the rows worth comparing. Most rows are the same in both states.

use std::cmp::Ordering;

use rustc_hash::FxHashMap;

use super::compared::Compared;
use super::side::{Side, Suspects};
use crate::analysis::Version;
use crate::error::Result;

/// The suspects of `old` and of `new`. It also gives each side the column names that they need.
pub(super) fn survey<'a>(
    kind: &Compared,
    old: &mut Side<'a>,
    new: &mut Side<'a>,
) -> Result<(Suspects, Suspects)> {
    if old.is_one_catalog() {
        let [before, after] = by_lifetime(kind, [old, new])?;
        return Ok((before, after));
    }
    let Some(fields) = old.digested_fields(kind) else {
        let ([before], [after]) = (by_lifetime(kind, [old])?, by_lifetime(kind, [new])?);
        return Ok((before, after));
    };
    let before = digests(kind, old, &fields)?;
    let after = digests(kind, new, &fields)?;
    Ok(without_pairs(&before, &after))
}

fn names_a_column(kind: &Compared, record: &dyn Version) -> bool {
    let has_details_of_table = !kind.details.is_empty() && record.id("table_id").is_some();
    has_details_of_table || record.id(kind.enclosing_column()).is_some()
}

/// The sides are of one catalog, which is read once.
fn by_lifetime<const N: usize>(kind: &Compared, sides: [&mut Side; N]) -> Result<[Suspects; N]> {
    let mut suspects = [const { Suspects::None }; N];
    let mut needs_columns = [false; N];
    sides[0].state.lake.each_version(kind.entity, |record| {
        let lifetime = record.lifetime();
        for (at, side) in sides.iter().enumerate() {
            if side.may_differ(record, lifetime) {
                suspects[at] = Suspects::All;
                needs_columns[at] |= names_a_column(kind, record);
            }
        }
        Ok(())
    })?;
    for (side, _) in sides
        .into_iter()
        .zip(needs_columns)
        .filter(|(_, needs)| *needs)
    {
        side.names
            .read_columns(side.state.lake, side.state.snapshot)?;
    }
    Ok(suspects)
}

/// Of the visible rows, in order.
fn digests(kind: &Compared, side: &mut Side, fields: &[&str]) -> Result<Vec<u128>> {
    let lake = side.state.lake;
    let owners = lake.owners(kind.entity)?;
    let mut found = Vec::new();
    let mut buffer = Vec::new();
    let mut lacks_columns = false;
    lake.each_version(kind.entity, |record| {
        if !lacks_columns && side.may_differ(record, record.lifetime()) {
            lacks_columns = !side.names.has_columns() && names_a_column(kind, record);
            found.push(side.digest(kind, record, (fields, &owners), &mut buffer));
        }
        Ok(())
    })?;
    if lacks_columns {
        side.names.read_columns(lake, side.state.snapshot)?;
        return digests(kind, side, fields);
    }
    found.sort_unstable();
    Ok(found)
}

/// What is left of two sorted lists once each digest has taken one of its like out of the other.
fn without_pairs(mut old: &[u128], mut new: &[u128]) -> (Suspects, Suspects) {
    let mut only_old = FxHashMap::default();
    let mut only_new = FxHashMap::default();
    loop {
        let order = match (old.first(), new.first()) {
            (Some(own), Some(other)) => own.cmp(other),
            (Some(_), None) => Ordering::Less,
            (None, Some(_)) => Ordering::Greater,
            (None, None) => return (suspects_of(only_old), suspects_of(only_new)),
        };
        match order {
            Ordering::Less => *only_old.entry(old[0]).or_default() += 1,
            Ordering::Greater => *only_new.entry(new[0]).or_default() += 1,
            Ordering::Equal => {}
        }
        old = &old[usize::from(order.is_le())..];
        new = &new[usize::from(order.is_ge())..];
    }
}

fn suspects_of(counts: FxHashMap<u128, usize>) -> Suspects {
    if counts.is_empty() {
        Suspects::None
    } else {
        Suspects::Digests(counts)
    }
}
