//! A RockLake catalog's draft, by the names and columns of DuckLake's tables.

use std::collections::{HashMap, HashSet};

use prost::encoding::{WireType, encode_key, encode_varint};

use super::draft::{Draft, Planned, manual};
use super::fixes::{Context, fill};
use super::rows::{Backend, Cells, Column, Handle, Lake, NewFile, Pick, Surroundings};
use crate::analysis::field_of_column;
use crate::catalog::entities::*;
use crate::catalog::system::{
    DATA_FILE_INDEX, INLINED_INSERT, InlinedInsert, TABLE_SCHEMA_INDEX, inlined_text,
};
use crate::catalog::{
    Decoded, Entity, Field, Fields, Part, Stored, counter_value, enveloped, key_text,
};
use crate::ducklake::Datum;
use crate::error::Error;
use crate::lake::{SnapshotId, TableId};

/// Runs `work` on the draft. What it writes takes effect with the snapshot that the plan appends.
pub(super) fn as_lake<T>(
    draft: &mut Draft,
    context: &Context,
    work: impl FnOnce(&mut Lake) -> T,
) -> T {
    let around = Surroundings::new(
        draft.catalog.call(),
        context.history.clone(),
        context.listed(),
        &context.footers,
    );
    let mut keyed = Keyed {
        draft,
        context,
        rows: Vec::new(),
        handles: HashMap::new(),
    };
    work(&mut Lake {
        backend: &mut keyed,
        around: &around,
    })
}

struct Keyed<'d, 'c> {
    draft: &'d mut Draft<'c>,
    context: &'d Context,
    rows: Vec<Known>,
    handles: HashMap<Vec<u8>, Handle>,
}

/// A row as it was last seen. A copy can be made of it after it is gone.
#[derive(Clone)]
struct Known {
    entity: &'static Entity,
    key: Vec<u8>,
    value: Vec<u8>,
}

impl Backend for Keyed<'_, '_> {
    fn read(
        &mut self,
        table: &str,
        columns: &[&str],
        owner: Option<TableId>,
        only: Option<(&str, u64)>,
    ) -> Planned<Vec<(Handle, Vec<Datum>)>> {
        let entity = entity_named(table)?;
        let filters: Vec<_> = owner
            .map(|id| ("table_id", id.0))
            .into_iter()
            .chain(only)
            .collect();
        let id_of = |part: &Part| {
            filters
                .iter()
                .find(|(name, _)| matches!(part, Part::Id(own) if own == name))
        };
        let leading_ids: Vec<_> = entity
            .parts
            .iter()
            .map_while(id_of)
            .map(|(_, id)| *id)
            .collect();
        let mut files_of_owner = None;
        let mut found = Vec::new();
        for key in self.draft.keys(entity, &leading_ids)? {
            let Some(value) = self.draft.get(&key)?.map(Vec::from) else {
                continue;
            };
            let known = Known { entity, key, value };
            let row = known.decode()?;
            let mut is_wanted = true;
            for &(name, id) in &filters {
                is_wanted &= match row.field(field_of_column(entity, name)).unsigned() {
                    // A delete file need not name its table.
                    None if entity.is(&DELETE_FILE) && name == "table_id" => {
                        if files_of_owner.is_none() {
                            let files = self.draft.of_table::<DataFile>(TableId(id))?;
                            files_of_owner = Some(HashSet::<_>::from_iter(
                                files.iter().map(|file| file.data_file_id),
                            ));
                        }
                        let file = row.field("data_file_id").unsigned();
                        file.zip(files_of_owner.as_ref())
                            .is_some_and(|(file, own)| own.contains(&file))
                    }
                    None => !row.names().contains(&name) && name == "table_id",
                    Some(own) => own == id,
                };
            }
            if is_wanted {
                let values = columns
                    .iter()
                    .map(|column| known.cell(&*row, column))
                    .collect();
                found.push((self.remember(known), values));
            }
        }
        Ok(found)
    }

    fn update(&mut self, row: Handle, cells: &Cells) -> Planned {
        let old = self.rows[row.0].clone();
        let mut new = old.changed(cells, None)?;
        // A tag's key holds a hash that must not be computed anew.
        if old.entity.key_of(&*old.decode()?) == new.key {
            new.key.clone_from(&old.key);
        }
        self.remove_index_entry(&old)?;
        self.store(&old.key, &new)?;
        if new.key != old.key {
            self.draft.delete(&old.key)?;
            self.handles.remove(&old.key);
            self.handles.insert(new.key.clone(), row);
        }
        self.rows[row.0] = new;
        Ok(())
    }

    fn insert(&mut self, table: &str, like: Option<Handle>, cells: &Cells) -> Planned<Handle> {
        let like = match like {
            Some(like) => self.rows[like.0].clone(),
            None => Known {
                entity: entity_named(table)?,
                key: Vec::new(),
                value: enveloped(&[]),
            },
        };
        let new = like.changed(cells, None)?;
        self.add(&like, new)
    }

    fn remove(&mut self, row: Handle) -> Planned {
        let old = self.rows[row.0].clone();
        self.remove_index_entry(&old)?;
        self.draft.delete(&old.key)
    }

    fn inlined_values(&mut self, row: Handle) -> Planned<Option<Vec<Option<String>>>> {
        let as_text =
            |literal: Option<String>| literal.map(|own| inlined_text(&own).unwrap_or(own));
        Ok(self
            .literals(row)
            .map(|literals| literals.into_iter().map(as_text).collect()))
    }

    fn insert_inlined(&mut self, like: Handle, cells: &Cells, picks: &[Pick]) -> Planned {
        let literals = self.literals(like).unwrap_or_default();
        let pick = |pick: &Pick| match pick {
            Pick::Position(at) => literals.get(*at).cloned().flatten(),
            Pick::Default(text) => text.clone(),
        };
        let payload = serde_json::to_vec(&Vec::from_iter(picks.iter().map(pick)));
        let like = self.rows[like.0].clone();
        let new = like.changed(
            cells,
            Some(payload.map_err(|cause| Error::internal(cause))?),
        )?;
        self.add(&like, new).map(drop)
    }

    fn add_inlined_table(&mut self, table_id: TableId, _: &[Column]) -> Planned<u64> {
        let schema_version = self.context.snapshot.new_schema_version();
        fill::inlined_table(self.draft, table_id, schema_version)?;
        Ok(schema_version)
    }

    fn new_snapshot(&self) -> Planned<SnapshotId> {
        self.context.snapshot.require_possible()?;
        Ok(self.context.snapshot.id)
    }

    fn take_file_id(&mut self) -> Planned<u64> {
        Ok(self.context.snapshot.take_file_id(self.draft)?.0)
    }

    fn take_catalog_id(&mut self) -> Planned<u64> {
        self.context.snapshot.take_catalog_id(self.draft)
    }

    fn note_new_columns(&mut self, table_id: TableId) -> Planned {
        self.context.snapshot.note_new_columns(self.draft, table_id)
    }

    fn add_file(&mut self, _: NewFile) -> Planned {
        manual(
            "It needs a new delete file, which RockLake's server cannot serve. Repair a copy that rocklake_copy writes to a plain DuckLake.",
        )
    }

    fn is_plain(&self) -> bool {
        false
    }

    fn has_column(&self, _: &str, _: &str) -> bool {
        true
    }
}

impl Keyed<'_, '_> {
    fn remember(&mut self, known: Known) -> Handle {
        let handle = *self
            .handles
            .entry(known.key.clone())
            .or_insert(Handle(self.rows.len()));
        match self.rows.get_mut(handle.0) {
            Some(earlier) => *earlier = known,
            None => self.rows.push(known),
        }
        handle
    }

    fn add(&mut self, like: &Known, new: Known) -> Planned<Handle> {
        let from = if like.key.is_empty() {
            &new.key
        } else {
            &like.key
        };
        if self.draft.get(&new.key)?.is_some() {
            return manual(format!(
                "It needs the key {}, which is taken.",
                key_text(&new.key)
            ));
        }
        self.store(from, &new)?;
        Ok(self.remember(new))
    }

    /// With the index entry that RockLake finds the row by.
    fn store(&mut self, from: &[u8], new: &Known) -> Planned {
        self.draft
            .copy_value(from, new.key.clone(), new.value.clone())?;
        let row = new.decode()?;
        if new.entity.is(&DATA_FILE) {
            return self.draft.copy_value(
                &new.key,
                DATA_FILE_INDEX.key_of(&*row),
                new.value.clone(),
            );
        }
        if new.entity.is(&TABLE) && row.lifetime().is_open() {
            let id = |name| row.field(name).unsigned().unwrap_or(0);
            return self.draft.put_value(
                TABLE_SCHEMA_INDEX.key(&[id("table_id")]),
                counter_value(id("schema_id")),
            );
        }
        Ok(())
    }

    /// An index entry that differs from its row may be the true one, so it is not overwritten.
    fn remove_index_entry(&mut self, old: &Known) -> Planned {
        if !old.entity.is(&DATA_FILE) {
            return Ok(());
        }
        let key = DATA_FILE_INDEX.key_of(&*old.decode()?);
        if self
            .draft
            .row::<DataFile>(&key)?
            .is_some_and(|entry| Ok(entry) != DataFile::from_value(&old.value))
        {
            return manual(format!(
                "{} differs from its index entry.",
                key_text(&old.key)
            ));
        }
        self.draft.delete(&key)
    }

    fn literals(&self, row: Handle) -> Option<Vec<Option<String>>> {
        let row = InlinedInsert::from_value(&self.rows[row.0].value).ok()?;
        serde_json::from_slice(&row.payload).ok()
    }
}

fn entity_named(table: &str) -> Planned<&'static Entity> {
    let entity = Entity::all().find(|entity| entity.name == table);
    Ok(entity.ok_or_else(|| Error::internal(format!("RockLake has no {table}")))?)
}

fn decode(entity: &Entity, value: &[u8]) -> Option<Box<dyn Fields>> {
    match entity.decode(value) {
        Ok(Decoded::Row(row)) => Some(row),
        _ => None,
    }
}

impl Known {
    fn decode(&self) -> Planned<Box<dyn Fields>> {
        decode(self.entity, &self.value).map_or_else(
            || manual(format!("{} does not decode.", key_text(&self.key))),
            Ok,
        )
    }

    fn cell(&self, row: &dyn Fields, column: &str) -> Datum {
        if column == "changes_made" {
            let changes = SnapshotChanges::from_value(&self.value).unwrap_or_default();
            return Datum::Text(changes.change_list().into());
        }
        match row.field(field_of_column(self.entity, column)) {
            Field::Null if column == "begin_snapshot" && row.is_versioned() => {
                Datum::Integer(row.lifetime().begin.0 as i64)
            }
            Field::Unsigned(number) => Datum::Integer(number as i64),
            Field::Signed(number) => Datum::Integer(number),
            Field::Bool(flag) => Datum::Flag(flag),
            Field::Text(text) => Datum::Text(text.into()),
            Field::Null | Field::Bytes(_) | Field::Nested(_) => Datum::Null,
        }
    }

    /// The row with these cells, under the key that RockLake would give it.
    fn changed(&self, cells: &Cells, payload: Option<Vec<u8>>) -> Planned<Self> {
        let entity = self.entity;
        let mut fields: Vec<_> = cells
            .iter()
            .map(|(column, value)| (field_of_column(entity, column), value.clone()))
            .collect();
        // RockLake repeats some columns in fields of its own.
        for (column, value) in cells {
            match *column {
                "begin_snapshot" if entity.is(&DELETE_FILE) => {
                    fields.push(("snapshot_id", value.clone()))
                }
                "data_file_id" if entity.is(&DATA_FILE) => {
                    fields.push(("file_order", value.clone()))
                }
                "null_count" => fields.push(("contains_null", Datum::Flag(value.id() != Some(0)))),
                _ => {}
            }
        }
        fields.extend(
            payload
                .filter(|_| entity.is(&INLINED_INSERT))
                .map(|payload| ("payload", Datum::Bytes(payload))),
        );

        let old = self.decode()?;
        let empty = Self {
            value: enveloped(&[]),
            ..self.clone()
        }
        .decode()?;
        let mut encoded = Vec::new();
        for (&name, &number) in old.names().iter().zip(old.numbers()) {
            let text;
            let field = match fields
                .iter()
                .find(|(own, _)| *own == name)
                .map(|(_, value)| value)
            {
                None => old.field(name),
                Some(Datum::Null) => Field::Null,
                Some(Datum::Integer(snapshot)) if name == "partial_max" => {
                    text = snapshot.to_string();
                    Field::Text(&text)
                }
                Some(Datum::Integer(value)) => Field::Unsigned(*value as u64),
                Some(Datum::Flag(flag)) => Field::Bool(*flag),
                Some(Datum::Text(text)) => Field::Text(text),
                Some(Datum::Bytes(bytes)) => Field::Bytes(bytes),
            };
            // Protobuf leaves out a field that has its default.
            if field != empty.field(name) {
                encode(number, &field, &mut encoded);
            }
        }
        let mut new = Self {
            value: enveloped(&encoded),
            ..self.clone()
        };
        new.key = entity.key_of(&*new.decode()?);
        Ok(new)
    }
}

fn encode(number: u32, field: &Field, encoded: &mut Vec<u8>) {
    let (varint, bytes) = match *field {
        Field::Unsigned(value) => (value, None),
        Field::Signed(value) => (value as u64, None),
        Field::Bool(flag) => (flag.into(), None),
        Field::Text(text) => (text.len() as u64, Some(text.as_bytes())),
        Field::Bytes(bytes) => (bytes.len() as u64, Some(bytes)),
        Field::Null | Field::Nested(_) => return,
    };
    let wire_type = if bytes.is_some() {
        WireType::LengthDelimited
    } else {
        WireType::Varint
    };
    encode_key(number, wire_type, encoded);
    encode_varint(varint, encoded);
    encoded.extend_from_slice(bytes.unwrap_or_default());
}
