//! Encodes a delete file as DuckLake does.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::Compression;
use parquet::data_type::{ByteArray, ByteArrayType, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use crate::error::{Error, Result};

const ROWS_IN_A_GROUP: usize = 122_880;

/// `deletions` has the snapshot of each position. It is stored too, if `snapshot_column` names a column for it.
pub fn encode(
    data_file: &str,
    deletions: &BTreeMap<u64, u64>,
    snapshot_column: Option<&str>,
) -> Result<Bytes> {
    write(data_file, deletions, snapshot_column)
        .map(Bytes::from)
        .map_err(|cause| Error::internal(cause))
}

fn write(
    data_file: &str,
    deletions: &BTreeMap<u64, u64>,
    snapshot_column: Option<&str>,
) -> Result<Vec<u8>, ParquetError> {
    let third = snapshot_column.map(|name| format!("optional int64 {name} = 2147483539;"));
    let schema = parse_message_type(&format!(
        "message deletes {{
            optional binary file_path (UTF8) = 2147483646; optional int64 pos = 2147483645; {}
        }}",
        third.unwrap_or_default()
    ))?;
    // Statistics that are cut short would no longer name the data file.
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_truncate_length(None);
    let mut writer =
        SerializedFileWriter::new(Vec::new(), Arc::new(schema), properties.build().into())?;
    let rows = Vec::from_iter(deletions);
    for rows in rows.chunks(ROWS_IN_A_GROUP) {
        let defined = vec![1; rows.len()];
        let mut group = writer.next_row_group()?;
        if let Some(mut column) = group.next_column()? {
            let paths = vec![ByteArray::from(data_file); rows.len()];
            column
                .typed::<ByteArrayType>()
                .write_batch(&paths, Some(&defined), None)?;
            column.close()?;
        }
        let (positions, snapshots): (Vec<_>, Vec<_>) = rows
            .iter()
            .map(|&(&at, &snapshot)| (at as i64, snapshot as i64))
            .unzip();
        for numbers in [positions, snapshots] {
            if let Some(mut column) = group.next_column()? {
                column
                    .typed::<Int64Type>()
                    .write_batch(&numbers, Some(&defined), None)?;
                column.close()?;
            }
        }
        group.close()?;
    }
    writer.into_inner()
}
