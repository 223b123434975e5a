//! Gives a data file that no row names its row.

use std::collections::{HashMap, HashSet};

use object_store::path::Path;

use super::described::Described;
use super::{partitions, statistics};
use crate::files::{Bound, Field, Footer, ValueKind};
use crate::lake::{FileId, TableId, paths};
use crate::repair::draft::{Planned, manual};
use crate::repair::rows::*;

pub fn has_only_columns_of(footer: &Footer, columns: &[Column]) -> bool {
    let written = footer.field_tree();
    let is_known = |field: &Field| {
        let mut versions = columns
            .iter()
            .filter(|column| column.column_id == field.id.0);
        // A list's or map's entries are named by Parquet's rules, not by the column.
        versions.any(|column| column.parent_column.is_some() || column.column_name == field.name)
    };
    !written.is_empty() && written.iter().all(is_known)
}

/// Of each file that has statistics and no row.
pub fn restore_rows(lake: &mut Lake, table_id: TableId) -> Planned {
    let columns = lake.of_table::<Column>(table_id)?;
    let ids = Vec::from_iter(Described::read(lake, table_id, &columns)?.ids());
    if ids.is_empty() {
        return Ok(());
    }
    let mut registrar = Registrar::new(lake, table_id)?;
    ids.into_iter()
        .try_for_each(|id| registrar.restore_row(lake, FileId(id)))
}

pub struct Registered {
    pub id: u64,
    pub has_statistics: bool,
}

/// Registers files in one table, which it reads only once. A fix can be taken back, so what it has noted since is
/// checked against the draft before it counts.
pub struct Registrar {
    table_id: TableId,
    directory: String,
    columns: Vec<Column>,
    /// The id of the data file that names each object.
    named: HashMap<Path, u64>,
    /// By file name.
    scheduled: HashMap<String, Vec<ScheduledFile>>,
    described: Described,
    /// The unreferenced files that each described id fits, once they have been looked for.
    fitting: Option<HashMap<u64, Vec<Found>>>,
    /// No row has an id from here on that the table's totals do not know of.
    free_row_ids: u64,
}

impl Registrar {
    pub fn new(lake: &mut Lake, table_id: TableId) -> Planned<Self> {
        let directory = lake.directory_of(table_id)?;
        let mut named = HashMap::new();
        for file in lake.of_table::<DataFile>(table_id)? {
            if let Some(found) = lake.find(&directory, &file)? {
                named.entry(found.object).or_insert(file.data_file_id);
            }
        }
        let mut scheduled = HashMap::<String, Vec<_>>::new();
        for row in lake.all::<ScheduledFile>()? {
            let name = paths::file_name(&row.path).into();
            scheduled.entry(name).or_default().push(row);
        }
        let columns = lake.of_table::<Column>(table_id)?;
        Ok(Self {
            table_id,
            directory,
            named,
            scheduled,
            described: Described::read(lake, table_id, &columns)?,
            columns,
            fitting: None,
            free_row_ids: lake.next_row_id(table_id)?,
        })
    }

    pub fn column_count(&self) -> usize {
        self.columns.len()
    }

    /// Under its old id and begin if its statistics still give them, and else in the new snapshot.
    pub fn register(&mut self, lake: &mut Lake, path: &str) -> Planned<Registered> {
        let Some(found) = lake.find_path(path.into(), None)? else {
            return manual("The file is gone.");
        };
        if let Some(id) = self.id_of(lake, &found)? {
            return manual(format!(
                "Data file {id} names it already, and DuckLake's clean-up would delete it under the second row. Use rocklake_restore or rocklake_revert to bring an ended file back."
            ));
        }
        let footer = lake.footer(&found)?;
        if !has_only_columns_of(&footer, &self.columns) {
            return manual(
                "The file's columns are not the table's. Add it with ducklake_add_data_files.",
            );
        }
        let mut fitting = Vec::new();
        for id in self.described.fitting(&footer) {
            if self.lacks_row(lake, id)? {
                fitting.push(id);
            }
        }
        if let [id] = fitting[..] {
            self.insert_as(lake, id, &found, &footer)?;
            return Ok(Registered {
                id,
                has_statistics: true,
            });
        }
        self.unschedule(lake, &found)?;
        let mut row = self.row_for(lake, &found, &footer)?;
        row.data_file_id = lake.backend.take_file_id()?;
        let row = lake.begin_now(row)?;
        self.named.insert(found.object, row.data_file_id);
        let partitionings = lake.of_table::<Partitioning>(self.table_id)?;
        if partitionings.iter().any(Dated::is_open) {
            partitions::assign(lake, &row)?;
        }
        Ok(Registered {
            id: row.data_file_id,
            has_statistics: false,
        })
    }

    /// Finds the one unreferenced file that the statistics of this id describe.
    pub fn restore_row(&mut self, lake: &mut Lake, id: FileId) -> Planned {
        if !self.described.has(id.0) || !self.lacks_row(lake, id.0)? {
            return Ok(());
        }
        if self.fitting.is_none() {
            self.fitting = Some(self.match_unreferenced(lake)?);
        }
        let mut unnamed = Vec::new();
        let fitting = self.fitting.as_ref().and_then(|all| all.get(&id.0));
        for found in fitting.into_iter().flatten() {
            if self.id_of(lake, found)?.is_none() {
                unnamed.push(found.clone());
            }
        }
        let [found] = &unnamed[..] else {
            return manual(format!(
                "{} unreferenced files of the table fit its statistics. Name the right one in register_files, or add it with ducklake_add_data_files.",
                unnamed.len()
            ));
        };
        let footer = lake.footer(found)?;
        self.insert_as(lake, id.0, found, &footer)
    }

    /// A row for a file that DuckLake wrote, without its id and its begin.
    pub fn row_for(
        &mut self,
        lake: &mut Lake,
        found: &Found,
        footer: &Footer,
    ) -> Planned<DataFile> {
        let row_id_start = if footer.row_id_position().is_some() {
            self.free_row_ids = self.free_row_ids.max(statistics::row_id_end(footer));
            None
        } else {
            Some(lake.take_row_ids_from(self.table_id, self.free_row_ids, footer.rows())?)
        };
        let mut row = DataFile {
            table_id: self.table_id.0,
            file_format: Some("parquet".into()),
            record_count: footer.rows(),
            file_size_bytes: found.size,
            footer_size: Some(footer.length as i64),
            row_id_start,
            ..DataFile::default()
        };
        row.set_path(lake.path_to(&found.path, &self.directory)?);
        Ok(row)
    }

    /// Takes it out of the files that DuckLake's clean-up will delete.
    pub fn unschedule(&self, lake: &mut Lake, file: &Found) -> Planned {
        let rows = self.scheduled.get(paths::file_name(&file.path));
        lake.remove_all(rows.map_or(&[], Vec::as_slice))
    }

    fn lacks_row(&self, lake: &mut Lake, id: u64) -> Planned<bool> {
        Ok(lake.of_file::<DataFile>(self.table_id, id)?.is_empty())
    }

    /// Of the data file that names it.
    fn id_of(&self, lake: &mut Lake, found: &Found) -> Planned<Option<u64>> {
        let Some(&id) = self.named.get(&found.object) else {
            return Ok(None);
        };
        for file in lake.of_file::<DataFile>(self.table_id, id)? {
            let own = lake.find(&self.directory, &file)?;
            if own.is_some_and(|own| own.object == found.object) {
                return Ok(Some(id));
            }
        }
        Ok(None)
    }

    fn match_unreferenced(&self, lake: &mut Lake) -> Planned<HashMap<u64, Vec<Found>>> {
        let files = lake.of_table::<DataFile>(self.table_id)?;
        let names: HashSet<_> = files
            .iter()
            .map(|file| paths::file_name(&file.path))
            .collect();
        let mut candidates = lake.data_files_below(&self.directory)?;
        candidates.retain(|found| {
            let name = paths::file_name(&found.path);
            !names.contains(name) && !self.scheduled.contains_key(name)
        });
        let (store, footers) = (lake.listing()?.store(), lake.around.footers);
        footers.expect(
            candidates
                .iter()
                .map(|found| found.target().into())
                .collect(),
        );
        let mut fitting = HashMap::<_, Vec<_>>::new();
        for found in candidates {
            if let Ok(footer) = footers.get(store, found.target())? {
                for id in self.described.fitting(&footer) {
                    fitting.entry(id).or_default().push(found.clone());
                }
            }
        }
        // They are read once more, as their rows are restored.
        let in_id_order = self
            .described
            .ids()
            .filter_map(|id| fitting.get(&id)?.first());
        footers.expect(in_id_order.map(|found| found.target().into()).collect());
        Ok(fitting)
    }

    fn insert_as(&mut self, lake: &mut Lake, id: u64, found: &Found, footer: &Footer) -> Planned {
        let Some(begin) = lake.snapshot_that_took(id)? else {
            return manual(format!("No snapshot has handed out the file id {id}."));
        };
        let mut row = self.row_for(lake, found, footer)?;
        row.data_file_id = id;
        row.begin_snapshot = begin.0;
        // A merged or flushed file is dated by its rows.
        if let Some(leaf) = footer.position_of(SNAPSHOT_COLUMN) {
            let written = footer
                .facts(leaf, Some(ValueKind::Decimal { scale: 0 }))
                .outer;
            if let (Some(Bound::Whole(first)), Some(Bound::Whole(last))) =
                (written.min, written.max)
            {
                row.begin_snapshot = first.try_into().unwrap_or(begin.0);
                row.partial_max = PartialMax(last.try_into().ok());
            }
        }
        if !lake
            .of_file::<PartitionValue>(self.table_id, id)?
            .is_empty()
        {
            let mut partitionings = lake.of_table::<Partitioning>(self.table_id)?.into_iter();
            row.partition_id = partitionings
                .find(|own| own.is_visible_at(begin))
                .map(|own| own.partition_id);
        }
        self.named.insert(found.object.clone(), id);
        lake.insert(row).map(drop)
    }
}
