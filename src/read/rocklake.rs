//! Reads one table's rows of a RockLake catalog. A bad row of another table does not matter.

use std::collections::HashSet;

use super::TableAt;
use super::table::Inlined;
use crate::analysis::Lake;
use crate::catalog::entities::*;
use crate::catalog::system::{InlinedDelete, InlinedInsert, inlined_text, zoned_time};
use crate::catalog::{Catalog, Stored, key_text};
use crate::ducklake::blob_literal;
use crate::error::Result;
use crate::lake::{self, ChangeLog, ColumnType, Lifetime, SnapshotChoice, SnapshotId, Verb};
use crate::store::{KeyRange, Row};

impl TableAt {
    pub fn in_rocklake(catalog: &Catalog, name: &str, choice: SnapshotChoice) -> Result<Self> {
        let snapshot = SnapshotId(catalog.snapshot(choice)?);
        let mut table = Self::named(Lake::RockLake(catalog), name, snapshot)?;
        let id = table.row.id.0;

        table.columns = table.rows::<Column, _>(catalog, id)?;
        table.files = table.rows::<DataFile, _>(catalog, id)?;
        table.files.retain(|row| row.lifetime.contains(snapshot));
        table.delete_files = table.read_delete_files(catalog)?;
        table.inlined_deletes = table.rows::<InlinedDelete, _>(catalog, id)?;
        table.inlined_deletes.retain(|row| row.begin <= snapshot);
        let mappings: HashSet<_> = table
            .files
            .iter()
            .filter_map(|row| row.mapping_id)
            .collect();
        for mapping in mappings {
            let fields: Vec<lake::NameMapping> =
                table.rows::<NameMapping, _>(catalog, mapping.0)?;
            table.name_mappings.extend(fields);
        }
        let inlined: Vec<InlinedInsert> = table.rows::<InlinedInsert, _>(catalog, id)?;
        table.refuse_overwritten_history(catalog, &inlined)?;
        for row in &inlined {
            if Lifetime::stored(row.begin_snapshot, row.end_snapshot).contains(snapshot) {
                let row = table.inlined_row(row)?;
                table.inlined_rows.push(row);
            }
        }
        Ok(table)
    }

    /// The rows of one kind whose key starts with this id.
    fn rows<R: Stored, T: From<R>>(&self, catalog: &Catalog, id: u64) -> Result<Vec<T>> {
        let mut scan = catalog
            .database
            .scan(KeyRange::prefix(&R::ENTITY.key(&[id])))?;
        let mut rows = Vec::new();
        while let Some(row) = scan.next_row()? {
            rows.push(self.decode::<R>(row)?.into());
        }
        Ok(rows)
    }

    fn decode<R: Stored>(&self, row: Row) -> Result<R> {
        let is_sound = |decoded: &R| {
            R::ENTITY.matches(row.key)
                && R::ENTITY.contradiction(row.key, decoded).is_none()
                && decoded.too_large().is_none()
        };
        let decoded = R::from_value(row.value).ok().filter(is_sound);
        decoded.ok_or_else(|| self.damaged(format!("its row {} is unusable", key_text(row.key))))
    }

    /// They are filed by data file, and need not name their table.
    fn read_delete_files(&self, catalog: &Catalog) -> Result<Vec<lake::DeleteFile>> {
        let ids: HashSet<_> = self.files.iter().map(|file| file.id.0).collect();
        let (Some(&lowest), Some(&highest)) = (ids.iter().min(), ids.iter().max()) else {
            return Ok(Vec::new());
        };
        let mut scan = catalog.database.scan(KeyRange {
            start: DELETE_FILE.key(&[lowest]),
            end: KeyRange::prefix(&DELETE_FILE.key(&[highest])).end,
        })?;
        let mut rows = Vec::new();
        while let Some(row) = scan.next_row()? {
            let owner = DELETE_FILE.id_in(row.key, "data_file_id");
            if !owner.is_some_and(|id| ids.contains(&id)) {
                continue;
            }
            let file = lake::DeleteFile::from(self.decode::<DeleteFile>(row)?);
            let is_own = file.table_id.is_none_or(|id| id == self.row.id);
            if is_own && file.lifetime.contains(self.snapshot) {
                rows.push(file);
            }
        }
        Ok(rows)
    }

    fn inlined_row(&self, row: &InlinedInsert) -> Result<Inlined> {
        let Ok(literals) = serde_json::from_slice::<Vec<Option<String>>>(&row.payload) else {
            return Err(self.unsupported(
                format!("inlined row {} is not in the server's format", row.row_id),
                "Read it with the program that wrote it.",
            ));
        };
        let mut columns_at = SnapshotId(row.begin_snapshot);
        let mut columns = self.top_columns(columns_at);
        // A commit may insert before it alters the table.
        if columns.len() != literals.len() {
            let before = self.top_columns(columns_at.previous());
            if before.len() == literals.len() {
                columns_at = columns_at.previous();
                columns = before;
            }
        }
        let mut types = columns.iter().map(|own| &*own.data_type);
        let values = literals.into_iter().map(|literal| {
            let data_type = types.next().unwrap_or_default();
            literal.map(|literal| castable(literal, data_type))
        });
        Ok(Inlined {
            row_id: row.row_id,
            columns_at,
            values: values.collect(),
        })
    }

    /// RockLake stores an UPDATE of an inlined row over its earlier version.
    fn refuse_overwritten_history(&self, catalog: &Catalog, rows: &[InlinedInsert]) -> Result<()> {
        let begins = rows.iter().map(|row| SnapshotId(row.begin_snapshot));
        let later: HashSet<_> = begins.filter(|&begin| begin > self.snapshot).collect();
        if later.is_empty() {
            return Ok(());
        }
        let mut log = ChangeLog::default();
        let since = KeyRange {
            start: SNAPSHOT_CHANGES.key(&[self.snapshot.next().0]),
            ..SNAPSHOT_CHANGES.range()
        };
        catalog.each_readable(since, |row: SnapshotChanges| {
            log.add(SnapshotId(row.snapshot_id), &row.change_list(), "", "");
        })?;
        log.sort();
        let is_update = |&begin: &SnapshotId| log.did(self.row.id, begin, Verb::InlinedDelete);
        match later.into_iter().filter(is_update).max() {
            Some(update) => Err(self.unsupported(
                format!("RockLake did not keep the inlined rows that snapshot {update} updated"),
                "Choose that snapshot or a later one.",
            )),
            None => Ok(()),
        }
    }
}

/// The client sends text and bytes as `\x` and hex digits.
fn castable(literal: String, data_type: &str) -> String {
    let kind = ColumnType::of(data_type);
    match (kind, literal.strip_prefix("\\x").map(hex::decode)) {
        (Some(ColumnType::Text), _) => inlined_text(&literal).unwrap_or(literal),
        (Some(ColumnType::Blob), Some(Ok(bytes))) => blob_literal(&bytes),
        _ if data_type == "timestamptz" => zoned_time(literal),
        _ => literal,
    }
}
