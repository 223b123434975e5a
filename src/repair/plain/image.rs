//! What a step of a plain DuckLake shows, and stores for its undo, of the state before or after it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::catalog::REDACTED;
use crate::ducklake::{Datum, SqlTable};
use crate::error::{Error, Result};

pub(super) const SECRET_COLUMN: &str = "encryption_key";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Image {
    Row {
        table: String,
        values: BTreeMap<String, Datum>,
    },
    Table {
        name: String,
    },
    File {
        path: String,
        size: u64,
        copy_of: Option<String>,
    },
}

impl Image {
    pub fn of_row(table: &SqlTable, values: &[Datum]) -> Self {
        let names = table.columns.iter().map(|column| column.name.clone());
        Self::Row {
            table: table.name.clone(),
            values: names.zip(values.iter().cloned()).collect(),
        }
    }

    pub fn encode(&self) -> Result<Vec<u8>> {
        let mut image = serde_json::to_vec(self).map_err(|cause| Error::internal(cause))?;
        image.shrink_to_fit();
        Ok(image)
    }

    pub fn decode(image: &[u8]) -> Option<Self> {
        serde_json::from_slice(image).ok()
    }
}

/// With secrets redacted. `None` if it is no image of a plain DuckLake.
pub fn shown(image: &[u8]) -> Option<Value> {
    Some(match Image::decode(image)? {
        Image::Row { mut values, .. } => {
            if let Some(key) = values
                .get_mut(SECRET_COLUMN)
                .filter(|key| **key != Datum::Null)
            {
                *key = Datum::Text(REDACTED.into());
            }
            let text = |value: Datum| match value {
                Datum::Bytes(_) => json!(value.cell().shown()),
                other => json!(other),
            };
            values
                .into_iter()
                .map(|(name, value)| (name, text(value)))
                .collect()
        }
        Image::Table { name } => json!({"table": name}),
        Image::File {
            path,
            size,
            copy_of,
        } => json!({"path": path, "size": size, "copy_of": copy_of}),
    })
}
