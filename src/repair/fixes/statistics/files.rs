//! The statistics of data files, from their Parquet footers.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::values::{Fit, Leaf, Values, ValuesByColumn};
use crate::catalog::Fields;
use crate::catalog::entities::{DataFile, FILE_COLUMN_STATS, FileColumnStats};
use crate::files::{ColumnFacts, Footer, Lookup};
use crate::lake::{ColumnId, Flags};
use crate::repair::draft::{Draft, Planned, manual};
use crate::repair::fixes::context::Context;

pub(super) fn footer_of(file: &DataFile, context: &Context) -> Planned<Rc<Footer>> {
    let object = match context.listing()?.find(&context.path_of(file)) {
        Lookup::Listed(object)
            if object.size == file.file_size_bytes && file.mapping_id.is_none() =>
        {
            object
        }
        _ => {
            return manual(format!(
                "Data file {} is not under the data root as the catalog describes it, or has a name mapping.",
                file.data_file_id
            ));
        }
    };
    match context.footer_of(object)? {
        Some(footer) if footer.rows() == file.record_count => Ok(footer),
        _ => manual(format!(
            "The footer of data file {} cannot be read, or is not that file's.",
            file.data_file_id
        )),
    }
}

/// Writes the file's statistics where they are absent or are not the footer's, and adds its values to `all`.
pub fn describe(
    draft: &mut Draft,
    file: &DataFile,
    footer: &Footer,
    leaves: &[Leaf],
    all: &mut ValuesByColumn,
) -> Planned {
    let positions: BTreeMap<_, _> = footer
        .fields()
        .filter_map(|(position, field_id)| Some((ColumnId(field_id?), position)))
        .collect();
    if positions.is_empty() {
        return manual(format!("Data file {} has no field ids.", file.data_file_id));
    }
    for leaf in leaves
        .iter()
        .filter(|leaf| leaf.outlives(file.lifetime().begin))
    {
        let key = FILE_COLUMN_STATS.key(&[file.table_id, leaf.id.0, file.data_file_id]);
        let stored = draft.row::<FileColumnStats>(&key)?;
        let contents = match positions.get(&leaf.id) {
            Some(&position) => {
                Contents::in_footer(footer, footer.facts(position, leaf.kind), stored.as_ref())
            }
            None if leaf.column.initial_default.is_none()
                && stored.as_ref().is_some_and(|row| row.min_value.is_some()) =>
            {
                return manual(format!(
                    "Data file {} has bounds for column {}, which its footer lacks. Restore the file first.",
                    file.data_file_id, leaf.id
                ));
            }
            None => Contents::of_added_column(leaf, file),
        };
        if !stored
            .as_ref()
            .is_some_and(|stored| can_stay(stored, leaf, &contents.values))
        {
            draft.put(&FileColumnStats {
                extra_stats: stored.and_then(|stored| stored.extra_stats),
                ..contents.row(file, leaf)
            })?;
        }
        all.add(leaf, contents.values);
    }
    Ok(())
}

fn can_stay(stored: &FileColumnStats, leaf: &Leaf, values: &Values) -> bool {
    let stated = Flags::of_counts(
        stored.null_count,
        stored.value_count,
        Some(stored.contains_nan),
    );
    let has_wrong_flags = stated
        .has_null
        .is_some_and(|has_null| has_null != values.has_null)
        || (stated.has_value == Some(false) && values.bounds.is_some())
        || (leaf.is_float() && values.may_have_nan && !stored.contains_nan);
    if has_wrong_flags {
        return false;
    }
    if leaf.kind.is_none() {
        return true;
    }
    match leaf.fit(
        stored.min_value.as_deref(),
        stored.max_value.as_deref(),
        values,
    ) {
        Fit::Absent | Fit::Exact => true,
        // The table's bounds come from the footers, and must cover those of each file.
        Fit::Wider | Fit::Wrong => false,
    }
}

/// One column of one file.
pub struct Contents {
    pub values: Values,
    /// NULLs included.
    total: u64,
    nulls: Option<u64>,
    bytes: Option<u64>,
}

impl Contents {
    pub fn row(&self, file: &DataFile, leaf: &Leaf) -> FileColumnStats {
        let (min_value, max_value) = leaf.format(&self.values).unzip();
        FileColumnStats {
            table_id: file.table_id,
            column_id: leaf.id.0,
            data_file_id: file.data_file_id,
            contains_null: self.values.has_null,
            min_value,
            max_value,
            contains_nan: leaf.is_float() && self.values.may_have_nan,
            column_size_bytes: self.bytes,
            value_count: self.nulls.map(|nulls| self.total.saturating_sub(nulls)),
            null_count: self.nulls,
            extra_stats: None,
        }
    }

    pub fn in_footer(
        footer: &Footer,
        facts: ColumnFacts,
        stored: Option<&FileColumnStats>,
    ) -> Self {
        let is_all_null = facts.nulls == Some(facts.values);
        // DuckDB gives no bounds for floats with a NaN; other writers leave the NaN out of them.
        let allows_nan = !is_all_null && (!footer.is_by_duckdb() || facts.outer.max.is_none());
        let may_have_nan = allows_nan || stored.is_some_and(|stored| stored.contains_nan);
        Self {
            values: Values {
                bounds: if is_all_null { None } else { Some(facts.outer) },
                has_null: facts.nulls != Some(0),
                may_have_nan,
            },
            total: facts.values,
            nulls: facts.nulls,
            bytes: Some(facts.bytes),
        }
    }

    /// The column was added after the file was written.
    pub fn of_added_column(leaf: &Leaf, file: &DataFile) -> Self {
        let values = match file.record_count {
            0 => Values::default(),
            _ => leaf.initial_default(),
        };
        Self {
            total: file.record_count,
            nulls: Some(if values.has_null {
                file.record_count
            } else {
                0
            }),
            bytes: None,
            values,
        }
    }
}
