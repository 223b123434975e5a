//! Makes a table's statistics fit its files and inlined rows. What is right stays as it is.

use std::collections::{BTreeMap, HashSet};

use super::file_values::{self, Known};
use crate::catalog::entities;
use crate::files::{Bound, Footer, ValueKind};
use crate::lake::{ColumnType, TableId};
use crate::repair::draft::Planned;
use crate::repair::fixes::statistics::values::{Fit, Leaf, Values, leaves};
use crate::repair::footers::Wanted;
use crate::repair::rows::*;

/// Footers are large, so only this many are in memory.
const FOOTERS_AT_ONCE: usize = 128;

pub fn rebuild(lake: &mut Lake, table_id: TableId) -> Planned {
    let mut columns: Vec<entities::Column> = lake
        .of_table::<Column>(table_id)?
        .iter()
        .map(Into::into)
        .collect();
    columns.sort_by_key(|column| (column.column_id, column.begin_snapshot));
    let leaves = leaves(&columns);
    let mut known: Vec<_> = leaves.iter().map(|_| Known::default()).collect();
    let next_row_id = describe_files(lake, table_id, &leaves, &mut known)?;
    describe_inlined_rows(lake, table_id, &leaves, &mut known)?;
    if known.iter().all(|own| !own.has_rows) && lake.of_table::<TableStats>(table_id)?.is_empty() {
        return Ok(());
    }
    let are_exact = count(lake, table_id, next_row_id)?;
    let stored = lake.of_table::<ColumnStats>(table_id)?;
    for (leaf, known) in leaves.iter().zip(known) {
        let row = stored.iter().rfind(|row| row.column_id == leaf.id.0);
        if was_narrowed(leaf, &columns) {
            row.map_or(Ok(()), |row| lake.remove(row))?;
        } else {
            write_bounds(lake, leaf, row, known, are_exact)?;
        }
    }
    Ok(())
}

/// The data files whose footers [`rebuild`] reads, in its order.
pub fn footers_needed(lake: &mut Lake, table_id: TableId) -> Planned<Vec<Wanted>> {
    let directory = lake.directory_of(table_id)?;
    let mut wanted = Vec::new();
    for file in lake.retained::<DataFile>(table_id)? {
        let path = lake.resolve(&directory, file.stored_path())?;
        wanted.extend(lake.wanted(&path, file.key()));
    }
    Ok(wanted)
}

/// The id after the highest that the file keeps in a column, or 0.
pub fn row_id_end(footer: &Footer) -> u64 {
    let whole = Some(ValueKind::Decimal { scale: 0 });
    match footer
        .row_id_position()
        .and_then(|leaf| footer.facts(leaf, whole).outer.max)
    {
        Some(Bound::Whole(last)) => u64::try_from(last + 1).unwrap_or(0),
        _ => 0,
    }
}

/// Returns the id after the highest row id that a file keeps in a column.
fn describe_files(
    lake: &mut Lake,
    table_id: TableId,
    leaves: &[Leaf],
    known: &mut [Known],
) -> Planned<u64> {
    let directory = match lake.listing() {
        Ok(_) => Some(lake.directory_of(table_id)?),
        Err(_) => None,
    };
    let mut stored = BTreeMap::<u64, Vec<FileStats>>::new();
    for row in lake.of_table::<FileStats>(table_id)? {
        stored.entry(row.data_file_id).or_default().push(row);
    }
    let with_deletes: HashSet<_> = lake
        .of_table::<DeleteFile>(table_id)?
        .iter()
        .map(|row| row.data_file_id)
        .collect();
    let mut next_row_id = 0;
    // Time travel uses the same bounds, so they cover every retained row.
    for files in lake.retained::<DataFile>(table_id)?.chunks(FOOTERS_AT_ONCE) {
        let footers = match &directory {
            Some(directory) => lake.sound_footers(directory, files)?,
            None => files.iter().map(|_| None).collect(),
        };
        for (file, footer) in files.iter().zip(&footers) {
            let rows = stored
                .get(&file.data_file_id)
                .map_or(&[][..], Vec::as_slice);
            file_values::describe(lake, file, footer.as_deref(), rows, leaves, known)?;
            let has_other_footer = footer
                .as_ref()
                .is_some_and(|footer| file.footer_size != Some(footer.length as i64));
            if let Some(directory) = &directory
                && (has_other_footer || with_deletes.contains(&file.data_file_id))
            {
                file_values::correct_footer_sizes(lake, directory, file, footer.as_deref())?;
            }
            next_row_id = next_row_id.max(footer.as_deref().map_or(0, row_id_end));
        }
    }
    Ok(next_row_id)
}

fn describe_inlined_rows(
    lake: &mut Lake,
    table_id: TableId,
    leaves: &[Leaf],
    known: &mut [Known],
) -> Planned {
    let mut all = lake.of_table::<InlinedRow>(table_id)?;
    all.sort_by_key(|row| row.schema_version);
    for rows in all.chunk_by(|a, b| a.schema_version == b.schema_version) {
        let layout = lake.inlined_layout(rows)?;
        for row in rows {
            if !lake.is_retained(row) {
                continue;
            }
            let values = lake.inlined_values(row)?.unwrap_or_default();
            for (leaf, known) in leaves.iter().zip(&mut *known) {
                if !leaf.outlives(row.lifetime().begin) {
                    continue;
                }
                let Some(layout) = layout
                    .as_ref()
                    .filter(|_| leaf.column.parent_column.is_none())
                else {
                    known.add(Values {
                        has_null: false,
                        may_have_nan: false,
                        ..Values::unknown()
                    });
                    continue;
                };
                known.add(
                    match layout
                        .iter()
                        .position(|column| column.column_id == leaf.id.0)
                    {
                        Some(at) => values
                            .get(at)
                            .map_or(Values::unknown(), |value| leaf.one_value(value.as_deref())),
                        None => leaf.initial_default(),
                    },
                );
            }
        }
    }
    Ok(())
}

/// After a restore. DuckLake casts the bounds to the column's type, which those of the wider one need not fit.
fn was_narrowed(leaf: &Leaf, columns: &[entities::Column]) -> bool {
    let newest = ColumnType::of(&leaf.column.data_type);
    let versions = columns
        .iter()
        .filter(|column| column.column_id == leaf.id.0);
    let mut types = versions.filter_map(|column| ColumnType::of(&column.data_type));
    types.any(|older| newest.is_some_and(|newest| !newest.can_hold(older)))
}

fn write_bounds(
    lake: &mut Lake,
    leaf: &Leaf,
    stored: Option<&ColumnStats>,
    known: Known,
    are_exact: bool,
) -> Planned {
    let Known {
        mut values,
        is_partial,
        has_rows,
    } = known;
    let Some(row) = stored else {
        if is_partial || !has_rows || (values.bounds.is_some() && leaf.format(&values).is_none()) {
            return Ok(());
        }
        let (min_value, max_value) = leaf.format(&values).unzip();
        let row = ColumnStats {
            handle: None,
            table_id: leaf.column.table_id,
            column_id: leaf.id.0,
            contains_null: Some(values.has_null),
            contains_nan: leaf.is_float().then_some(values.may_have_nan),
            min_value,
            max_value,
        };
        return lake.insert(row).map(drop);
    };
    let (min, max) = (row.min_value.as_deref(), row.max_value.as_deref());
    let can_stay = match leaf.fit(min, max, &values) {
        _ if leaf.kind.is_none() => true,
        // DuckLake takes a row without bounds for a column of NULLs, and would narrow it to those of the next insert.
        Fit::Absent => values.bounds.is_none() || is_partial || !lake.backend.is_plain(),
        Fit::Exact => true,
        Fit::Wider => is_partial || !are_exact,
        // A spelling that only DuckDB parses, such as infinity, is not wrong.
        Fit::Wrong => is_partial && is_only_unfamiliar(leaf, row),
    };
    let mut bounds = (row.min_value.clone(), row.max_value.clone());
    if !can_stay {
        if is_partial {
            let stated = leaf.parse(min, max);
            let stated = if stated.is_inverted() {
                Default::default()
            } else {
                stated
            };
            values.add(Values {
                bounds: Some(stated),
                ..Values::default()
            });
        }
        bounds = leaf.format(&values).unzip();
        if bounds.0.is_none() && values.bounds.is_some() {
            return lake.remove(row);
        }
    }
    let correct = |row: &mut ColumnStats| {
        (row.min_value, row.max_value) = bounds;
        row.contains_null = row.contains_null.map(|stated| stated || values.has_null);
        row.contains_nan = row
            .contains_nan
            .map(|stated| stated || (leaf.is_float() && values.may_have_nan));
    };
    lake.update(row, correct).map(drop)
}

fn is_only_unfamiliar(leaf: &Leaf, row: &ColumnStats) -> bool {
    let texts = || [&row.min_value, &row.max_value].into_iter().flatten();
    leaf.kind.is_some_and(|kind| {
        texts().any(|text| kind.parse(text).is_none()) && !texts().any(|text| kind.cannot_be(text))
    })
}

/// After rows were added or ended without a change of the bounds.
pub fn recount(lake: &mut Lake, table_id: TableId) -> Planned {
    count(lake, table_id, 0).map(drop)
}

/// Corrects the totals. DuckLake answers min() and max() from the bounds when `record_count` is the number of live
/// rows, so that may hold only if every stored row is live. Returns whether it does.
fn count(lake: &mut Lake, table_id: TableId, next_row_id: u64) -> Planned<bool> {
    let files = lake.of_table::<DataFile>(table_id)?;
    let inlined = lake.of_table::<InlinedRow>(table_id)?;
    let live_files = || files.iter().filter(|file| file.is_open());
    let live_ids: HashSet<_> = live_files().map(File::id).collect();
    let mut deleted = lake
        .of_table::<InlinedDelete>(table_id)?
        .iter()
        .filter(|row| live_ids.contains(&row.data_file_id))
        .count() as u64;
    for row in lake.of_table::<DeleteFile>(table_id)? {
        if row.is_open() && live_ids.contains(&row.data_file_id) {
            deleted = deleted.saturating_add(row.delete_count);
        }
    }
    let all_rows =
        total(files.iter().map(|file| file.record_count)).saturating_add(inlined.len() as u64);
    let live_inlined = inlined.iter().filter(|row| row.is_open()).count() as u64;
    let live_rows = total(live_files().map(|file| file.record_count))
        .saturating_add(live_inlined)
        .saturating_sub(deleted);
    let all_bytes = total(files.iter().map(File::size));
    let live_bytes = total(live_files().map(File::size));

    let next_row_id = lake.next_row_id(table_id)?.max(next_row_id);
    let was_cleared = lake.around.history.was_cleared();
    let totals = lake.totals(table_id)?;
    let totals = lake.update(&totals, |row| {
        let stored = row.record_count.unwrap_or(0);
        if stored <= live_rows || (stored > all_rows && !was_cleared) {
            row.record_count = Some(all_rows);
        }
        let has_other_count = row.record_count != Some(stored);
        if has_other_count || !(live_bytes..=all_bytes).contains(&row.file_size_bytes.unwrap_or(0))
        {
            row.file_size_bytes = Some(live_bytes);
        }
        row.next_row_id = Some(next_row_id);
    })?;
    Ok(totals.record_count == Some(live_rows) && lake.table(table_id)?.is_open())
}

fn total(numbers: impl Iterator<Item = u64>) -> u64 {
    numbers.fold(0, u64::saturating_add)
}

/// After the columns that are live have changed. DuckLake puts new inlined rows into the newest inlined table, whatever its columns.
pub fn note_new_columns(lake: &mut Lake, table_id: TableId) -> Planned {
    lake.backend.note_new_columns(table_id)?;
    let now = lake.backend.new_snapshot()?;
    let entries = lake.of_table::<InlinedTable>(table_id)?;
    let versions = lake.of_table::<SchemaVersion>(table_id)?;
    let is_new = |entry: &InlinedTable| {
        versions
            .iter()
            .any(|row| row.begin_snapshot == now.0 && row.schema_version == entry.schema_version)
    };
    if entries.is_empty() || entries.iter().any(is_new) || !lake.backend.is_plain() {
        return Ok(());
    }
    let mut columns = lake.of_table::<Column>(table_id)?;
    columns.retain(Dated::is_open);
    lake.backend.add_inlined_table(table_id, &columns).map(drop)
}
