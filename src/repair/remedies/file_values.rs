//! One data file's statistics, against its footer.

use crate::files::Footer;
use crate::lake::{ColumnId, Flags, TableId};
use crate::repair::draft::Planned;
use crate::repair::fixes::statistics::values::{Fit, Leaf, Values};
use crate::repair::rows::{DataFile, Dated, FileStats, Lake};

/// What is known of one column's values in all retained rows.
#[derive(Default)]
pub struct Known {
    pub values: Values,
    /// Some rows' bounds cannot be told, so the stored ones are all there is to say for them.
    pub is_partial: bool,
    pub has_rows: bool,
}

impl Known {
    pub fn add(&mut self, mut values: Values) {
        self.has_rows = true;
        if is_unknown(&values) {
            self.is_partial = true;
            values.bounds = None;
        }
        self.values.add(values);
    }
}

/// Corrects the file's rows of statistics, and adds its values to `known`, which has an entry for each leaf.
/// Without a footer, the stored rows are trusted as far as they parse.
pub fn describe(
    lake: &mut Lake,
    file: &DataFile,
    footer: Option<&Footer>,
    stored: &[FileStats],
    leaves: &[Leaf],
    known: &mut [Known],
) -> Planned {
    let ids = match footer {
        Some(footer) => lake.column_ids(file, footer)?,
        None => Vec::new(),
    };
    let footer = footer.filter(|_| ids.iter().any(Option::is_some));
    let mapping = lake.mapping_of(file)?.unwrap_or_default();
    let is_in_path = |id: ColumnId| {
        mapping
            .iter()
            .any(|field| field.target == Some(id) && field.is_partition == Some(true))
    };
    for (leaf, known) in leaves.iter().zip(known) {
        if !leaf.outlives(file.lifetime().begin) || file.record_count == 0 {
            continue;
        }
        let stored = stored.iter().rfind(|row| row.column_id == leaf.id.0);
        let position = ids.iter().position(|&id| id == Some(leaf.id));
        let (actual, nulls, total) = match (footer, position) {
            (Some(footer), Some(position)) => in_footer(footer, position, leaf, stored),
            (Some(_), None) if !is_in_path(leaf.id) => {
                let values = leaf.initial_default();
                let nulls = if values.has_null {
                    file.record_count
                } else {
                    0
                };
                (values, Some(nulls), file.record_count)
            }
            _ => {
                known.add(trusted(lake, leaf, stored)?);
                continue;
            }
        };
        let proven = footer
            .zip(position)
            .map(|(footer, position)| footer.flags(position));
        let right = |row: &mut FileStats| {
            (row.min_value, row.max_value) = leaf.format(&actual).unzip();
            row.null_count = nulls.map(|nulls| nulls as i64);
            row.value_count = nulls.map(|nulls| total.saturating_sub(nulls) as i64);
            row.contains_nan = leaf.is_float().then_some(actual.may_have_nan);
        };
        match stored {
            Some(row) if is_wrong(row, leaf, &actual, proven) => drop(lake.update(row, right)?),
            // The footer says less than the stored row does.
            Some(_) if is_unknown(&actual) => {
                known.add(trusted(lake, leaf, stored)?);
                continue;
            }
            Some(_) => {}
            // DuckLake writes none for a column that was added later. RockLake's client skips such a file.
            None if position.is_none() && lake.backend.is_plain() => {}
            None => {
                let mut row = FileStats {
                    data_file_id: file.data_file_id,
                    table_id: file.table_id,
                    column_id: leaf.id.0,
                    ..FileStats::default()
                };
                right(&mut row);
                lake.insert(row)?;
            }
        }
        known.add(actual);
    }
    Ok(())
}

fn is_unknown(values: &Values) -> bool {
    values
        .bounds
        .as_ref()
        .is_some_and(|bounds| bounds.min.is_none() || bounds.max.is_none())
}

/// With the number of NULLs, and of all values.
fn in_footer(
    footer: &Footer,
    position: usize,
    leaf: &Leaf,
    stored: Option<&FileStats>,
) -> (Values, Option<u64>, u64) {
    let facts = footer.facts(position, leaf.kind);
    let is_all_null = facts.nulls == Some(facts.values);
    // DuckDB gives no bounds for floats with a NaN. Other writers leave the NaN out of them.
    let may_have_nan = match stored.and_then(|row| row.contains_nan) {
        _ if is_all_null || !leaf.is_float() => false,
        _ if footer.is_by_duckdb() => facts.outer.max.is_none(),
        stated => stated.unwrap_or(true),
    };
    let has_null = match facts.nulls {
        Some(nulls) => nulls > 0,
        None => stored.is_none_or(|row| row.null_count != Some(0)),
    };
    let bounds = (!is_all_null).then_some(facts.outer);
    (
        Values {
            bounds,
            has_null,
            may_have_nan,
        },
        facts.nulls,
        facts.values,
    )
}

fn cannot_be_used(leaf: &Leaf, row: &FileStats) -> bool {
    let mut bounds = [&row.min_value, &row.max_value].into_iter().flatten();
    let is_unparsable = leaf
        .kind
        .is_some_and(|kind| bounds.any(|text| kind.cannot_be(text)));
    is_unparsable
        || leaf
            .parse(row.min_value.as_deref(), row.max_value.as_deref())
            .is_inverted()
}

/// `proven` is what the footer proves. It is `None` for a column that the file lacks, all of whose values are known.
fn is_wrong(row: &FileStats, leaf: &Leaf, actual: &Values, proven: Option<Flags>) -> bool {
    let stated = Flags::of_counts(row.null_count, row.value_count, row.contains_nan);
    let proven = proven.unwrap_or(Flags {
        has_null: Some(actual.has_null),
        has_value: Some(actual.bounds.is_some()),
        has_nan: None,
    });
    let fit = leaf.fit(row.min_value.as_deref(), row.max_value.as_deref(), actual);
    // The table's bounds come from the footers, and must cover those of each file.
    let has_other_bounds =
        leaf.kind.is_some() && !is_unknown(actual) && matches!(fit, Fit::Wider | Fit::Wrong);
    stated.wrongly_deny(proven).is_some() || cannot_be_used(leaf, row) || has_other_bounds
}

fn trusted(lake: &mut Lake, leaf: &Leaf, stored: Option<&FileStats>) -> Planned<Values> {
    let Some(row) = stored else {
        return Ok(Values::unknown());
    };
    if cannot_be_used(leaf, row) {
        lake.update(row, |row| (row.min_value, row.max_value) = (None, None))?;
        return Ok(Values::unknown());
    }
    let is_all_null = row.value_count == Some(0) && row.min_value.is_none();
    Ok(Values {
        bounds: (!is_all_null)
            .then(|| leaf.parse(row.min_value.as_deref(), row.max_value.as_deref())),
        has_null: row.null_count != Some(0),
        may_have_nan: leaf.is_float() && row.contains_nan != Some(false),
    })
}

/// DuckDB trusts a stated footer size, and so cannot read a sound file whose row has a wrong one.
pub fn correct_footer_sizes(
    lake: &mut Lake,
    directory: &str,
    file: &DataFile,
    footer: Option<&Footer>,
) -> Planned {
    let is_wrong = |stated: Option<i64>, footer: &Footer| {
        stated.is_some_and(|size| size > 0 && size != footer.length as i64)
    };
    if let Some(footer) = footer.filter(|footer| is_wrong(file.footer_size, footer)) {
        lake.update(file, |file| file.footer_size = Some(footer.length as i64))?;
    }
    for deletes in
        lake.of_file::<crate::repair::rows::DeleteFile>(TableId(file.table_id), file.data_file_id)?
    {
        if !deletes.is_vector()
            && lake.is_retained(&deletes)
            && let Some(footer) = lake.footer_if_sound(directory, &deletes, deletes.delete_count)?
            && is_wrong(deletes.footer_size, &footer)
        {
            lake.update(&deletes, |row| row.footer_size = Some(footer.length as i64))?;
        }
    }
    Ok(())
}
