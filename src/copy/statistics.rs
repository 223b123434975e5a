//! Works out each table's totals and bounds from its files and inlined rows.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::entity_rows::Pairing;
use super::outlet::Outlet;
use super::sql_row::Value;
use crate::catalog::entities::{
    Column, DataFile, FILE_COLUMN_STATS, FileColumnStats, TableColumnStats, TableStats,
};
use crate::catalog::system::InlinedInsert;
use crate::error::Result;
use crate::files::Footer;
use crate::lake::{ColumnId, LARGEST_ID, SnapshotId};
use crate::repair::{Contents, Leaf, Values, ValuesByColumn, describe_inlined, leaves};

/// Column ids count from 1.
const NO_COLUMN: u64 = 0;

struct Gathered<'a> {
    columns: &'a [Column],
    /// By id.
    leaves: Vec<Leaf<'a>>,
    values: ValuesByColumn,
    /// `record_count` includes deleted rows. If it equalled the live rows, min() and max() would go by the bounds.
    totals: TableStats,
    is_filled: bool,
}

pub struct Statistics<'a> {
    tables: BTreeMap<u64, Gathered<'a>>,
    pairing: Pairing,
}

impl<'a> Statistics<'a> {
    /// `columns` holds every version, by table and in the order of id and begin.
    pub fn new(columns: &'a BTreeMap<u64, Vec<Column>>) -> Result<Self> {
        let gathered = |(&table_id, columns): (&u64, &'a Vec<Column>)| {
            let table = Gathered {
                columns,
                leaves: leaves(columns),
                values: ValuesByColumn::default(),
                totals: TableStats {
                    table_id,
                    next_row_id: Some(0),
                    ..TableStats::default()
                },
                is_filled: false,
            };
            (table_id, table)
        };
        Ok(Self {
            tables: columns.iter().map(gathered).collect(),
            pairing: Pairing::of(&FILE_COLUMN_STATS)?,
        })
    }

    /// Passes on a stored row, whose file must be one of its table's.
    pub fn put_stored(&mut self, row: &FileColumnStats, out: &mut Outlet) -> Result<()> {
        let mut is_float = false;
        if let Some(Gathered { leaves, values, .. }) = self.tables.get_mut(&row.table_id)
            && let Ok(position) = leaves.binary_search_by_key(&row.column_id, |leaf| leaf.id.0)
        {
            let leaf = &leaves[position];
            let is_all_null = row.value_count == Some(0) && row.min_value.is_none();
            let bounds = leaf.parse(row.min_value.as_deref(), row.max_value.as_deref());
            let of_file = Values {
                bounds: (!is_all_null).then_some(bounds),
                has_null: row.null_count != Some(0),
                may_have_nan: row.contains_nan,
            };
            values.add(leaf, of_file);
            is_float = leaf.is_float();
        }
        put_file_row(&self.pairing, row, is_float, out)
    }

    /// Whether the file can be read with a column for which it has no statistics yet.
    pub fn needs_footer(&self, file: &DataFile, out: &Outlet) -> bool {
        let table = self.tables.get(&file.table_id);
        let mut leaves = table.into_iter().flat_map(|table| &table.leaves);
        leaves.any(|leaf| is_lacking(leaf, file, out))
    }

    /// Counts the file, and puts the statistics that it lacks as far as its footer gives them.
    pub fn add_file(
        &mut self,
        file: &DataFile,
        footer: Option<&Footer>,
        out: &mut Outlet,
    ) -> Result<()> {
        let Some(table) = self.tables.get_mut(&file.table_id) else {
            return Ok(());
        };
        table.add_rows(file.row_id_start, file.record_count);
        if file.end_snapshot.is_none() {
            let size = &mut table.totals.file_size_bytes;
            *size = size.saturating_add(file.file_size_bytes).min(LARGEST_ID);
        }
        let fields = footer.into_iter().flat_map(Footer::fields);
        let positions: FxHashMap<_, _> = fields
            .filter_map(|(position, id)| Some((ColumnId(id?), position)))
            .collect();
        let footer = footer.filter(|_| !positions.is_empty() && file.mapping_id.is_none());
        for leaf in &table.leaves {
            if !is_lacking(leaf, file, out) {
                continue;
            }
            let contents = match (footer, positions.get(&leaf.id)) {
                (Some(footer), Some(&position)) => {
                    Contents::in_footer(footer, footer.facts(position, leaf.kind), None)
                }
                (Some(_), None) => Contents::of_added_column(leaf, file),
                (None, _) => {
                    table.values.add(leaf, Values::unknown());
                    continue;
                }
            };
            put_file_row(
                &self.pairing,
                &contents.row(file, leaf),
                leaf.is_float(),
                out,
            )?;
            table.values.add(leaf, contents.values);
        }
        Ok(())
    }

    pub fn add_inlined(&mut self, row: &InlinedInsert) {
        if let Some(table) = self.tables.get_mut(&row.table_id) {
            table.add_rows(Some(row.row_id), 1);
            describe_inlined(row, table.columns, &table.leaves, &mut table.values);
        }
    }

    /// No later row may get an id below this one.
    pub fn reserve_row_ids(&mut self, table_id: u64, next_row_id: u64) {
        if let Some(table) = self.tables.get_mut(&table_id) {
            table.add_rows(Some(next_row_id), 0);
        }
    }

    pub fn next_row_id(&self, table_id: u64) -> u64 {
        let table = self.tables.get(&table_id);
        table.map_or(0, |table| table.totals.next_row_id())
    }

    /// For a table whose stored totals and bounds are carried instead.
    pub fn forget(&mut self, table_id: u64) {
        self.tables.remove(&table_id);
    }

    pub fn put_totals(self, out: &mut Outlet) -> Result<()> {
        for (table_id, mut table) in self.tables {
            if !table.is_filled || out.ledger.table(table_id).is_none() {
                continue;
            }
            out.put_stored(&table.totals)?;
            let mut has_row = false;
            for leaf in &table.leaves {
                let values = table.values.take(leaf).unwrap_or_default();
                let bounds = leaf.format(&values);
                // DuckDB 1.5.5 takes a row without bounds for a column of NULLs, and narrows it to the next insert's.
                if bounds.is_none() && values.bounds.is_some() {
                    continue;
                }
                has_row = true;
                let (min_value, max_value) = bounds.unzip();
                out.put_stored(&TableColumnStats {
                    table_id,
                    column_id: leaf.id.0,
                    contains_null: values.has_null,
                    contains_nan: leaf.is_float().then_some(values.may_have_nan),
                    min_value,
                    max_value,
                    extra_stats: None,
                })?;
            }
            // DuckDB 1.5.3 fails on totals without any bounds, and passes over those of a column that is not there.
            if !has_row {
                out.put_stored(&TableColumnStats {
                    table_id,
                    column_id: NO_COLUMN,
                    ..TableColumnStats::default()
                })?;
            }
        }
        Ok(())
    }
}

impl Gathered<'_> {
    fn add_rows(&mut self, first_id: Option<u64>, count: u64) {
        let after = |start: u64| start.saturating_add(count).min(LARGEST_ID);
        self.is_filled = true;
        self.totals.record_count = after(self.totals.record_count);
        self.totals.next_row_id = self.totals.next_row_id.max(first_id.map(after));
    }
}

fn is_lacking(leaf: &Leaf, file: &DataFile, out: &Outlet) -> bool {
    leaf.outlives(SnapshotId(file.begin_snapshot()))
        && !out.is_described(file.table_id, leaf.id.0, file.data_file_id)
}

fn put_file_row(
    pairing: &Pairing,
    stored: &FileColumnStats,
    is_float: bool,
    out: &mut Outlet,
) -> Result<()> {
    let mut row = pairing.sql_row(stored);
    if !is_float {
        row.set("contains_nan", Value::Null);
    }
    out.put(&row)
}
