//! A table's columns, as its files show them one after another.

use std::collections::{BTreeMap, HashMap};

use super::survey::DataFile;
use crate::catalog::Fields;
use crate::catalog::entities::Column;
use crate::files::Declared;
use crate::lake::{ColumnType, Lifetime};

/// By id. Each has one version, with its newest name and its widest type.
#[derive(Default)]
pub struct Columns(pub BTreeMap<u64, Column>);

impl Columns {
    /// Whether renames, added and dropped columns and wider types can explain the file.
    pub fn can_take(&self, file: &DataFile) -> bool {
        let (mut shared, mut renamed) = (0, 0);
        for declared in file.columns.iter() {
            let Some(known) = self.find(declared, file) else {
                continue;
            };
            let has_fitting_type = holds(&known.data_type, &declared.lake_type)
                || holds(&declared.lake_type, &known.data_type);
            if !has_fitting_type || known.parent_column != parent_of(declared, file) {
                return false;
            }
            shared += 1;
            renamed += usize::from(known.column_name != declared.name);
        }
        let is_all_renamed = shared > 1 && renamed == shared;
        shared > 0 && !is_all_renamed
    }

    pub fn take(&mut self, file: &DataFile, table_id: u64) {
        // A merge or a flush writes old rows with the columns that they had, which are the newest only if one is new.
        let highest_id = file.columns.iter().filter_map(|own| own.id).max();
        let has_new_column = highest_id > self.0.keys().next_back().copied();
        let is_current = (!file.has_snapshot_ids || has_new_column) && !file.is_foreign();
        // What only such an old file has was there from the start, and has been dropped.
        let created = self.0.values().map(|column| column.begin_snapshot).min();
        let (begin, end) = match created {
            Some(created) if !is_current && !file.is_foreign() => (created, Some(file.begin)),
            _ => (file.begin, None),
        };
        let mut present = Vec::new();
        for declared in file.columns.iter() {
            let unused_id = self.0.keys().next_back().map_or(1, |last| last + 1);
            let id = match self.find(declared, file) {
                Some(known) => known.column_id,
                None => declared
                    .id
                    .filter(|_| !file.is_foreign())
                    .unwrap_or(unused_id),
            };
            present.push(id);
            let column = self.0.entry(id).or_insert_with(|| Column {
                column_id: id,
                table_id,
                column_name: declared.name.clone(),
                data_type: declared.lake_type.clone(),
                column_index: id,
                begin_snapshot: begin,
                end_snapshot: end,
                is_nullable: true,
                parent_column: parent_of(declared, file),
                ..Column::default()
            });
            if !holds(&column.data_type, &declared.lake_type) {
                column.data_type = declared.lake_type.clone();
            }
            if is_current {
                column.column_name = declared.name.clone();
                column.end_snapshot = None;
            }
        }
        present.sort_unstable();
        for column in self.0.values_mut() {
            if is_current && present.binary_search(&column.column_id).is_err() {
                column.end_snapshot.get_or_insert(file.begin);
            }
        }
    }

    /// Of two columns that ever have one name at once, the older gets its id added. Returns the new names.
    pub fn make_names_unique(&mut self) -> Vec<String> {
        let mut lifetimes = HashMap::<_, Vec<Lifetime>>::new();
        let mut renamed = Vec::new();
        for column in self.0.values_mut().rev() {
            let name = (column.parent_column, column.column_name.to_lowercase());
            let namesakes = lifetimes.entry(name).or_default();
            if namesakes
                .iter()
                .any(|own| own.intersect(column.lifetime()).is_some())
            {
                column.column_name += &format!("_{}", column.column_id);
                renamed.push(column.column_name.clone());
            } else {
                namesakes.push(column.lifetime());
            }
        }
        renamed
    }

    pub fn find(&self, declared: &Declared, file: &DataFile) -> Option<&Column> {
        if !file.is_foreign() {
            return self.0.get(&declared.id?);
        }
        let mut top_level = self.0.values().filter(|own| own.parent_column.is_none());
        top_level.rfind(|own| own.column_name.eq_ignore_ascii_case(&declared.name))
    }
}

fn parent_of(declared: &Declared, file: &DataFile) -> Option<u64> {
    file.columns[declared.parent?].id
}

fn holds(wide: &str, narrow: &str) -> bool {
    match ColumnType::of(wide).zip(ColumnType::of(narrow)) {
        Some((ColumnType::Opaque, _) | (_, ColumnType::Opaque)) | None => wide == narrow,
        Some((wide, narrow)) => wide.can_hold(narrow),
    }
}
