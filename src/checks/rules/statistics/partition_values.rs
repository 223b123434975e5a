//! Each partition value against its transform, and against the bounds of its file.

use crate::checks::engine::*;
use crate::files::Transform;
use crate::lake::{DataFile, PartitionKey, PartitionValue};
use crate::text::clipped;

pub static RULES: &[Rule] = &[
    Rule(
        &PARTITION_VALUE_IMPOSSIBLE,
        Stage::Files(values_fit_their_transforms),
    ),
    Rule(
        &PARTITION_VALUE_IMPOSSIBLE,
        Stage::Statistics(values_agree_with_bounds),
    ),
];

pub static PARTITION_VALUE_IMPOSSIBLE: Check = Check {
    id: "partition_value_impossible",
    repair: Group::Partitions.by_remedy(),
    rule: "A partition value is one that its transform can give, and agrees with the file's bounds.",
    impact: "DuckDB skips the file for filters that its rows match.",
    example: "A table is partitioned by `bucket(3, id)`, and a file is in bucket 77.",
    advice: "Insert the file's rows again, and delete them from the old file.",
    reads: &[
        Input::DataFiles,
        Input::PartitionValues,
        Input::FileStatistics,
    ],
    ..Check::in_category(Category::Statistics)
};

fn values_fit_their_transforms(table: &FileSlice, report: &mut Report) -> usize {
    if table.partition_values.is_empty() {
        return 0;
    }
    for file in table.retained_files() {
        for (key, row, value) in values_with_keys(table, file) {
            if !Transform::of(key).can_give(value) {
                report.add(impossible(table, file, key, row, "that it cannot give"));
            }
        }
    }
    table.partition_values.len()
}

fn values_agree_with_bounds(statistics: &ColumnStatistics, report: &mut Report) -> usize {
    let ColumnStatistics {
        table,
        column,
        files,
    } = statistics;
    if table.partition_values.is_empty() {
        return 0;
    }
    for FileBounds { file, bounds, .. } in
        files.iter().filter(|stored| !stored.bounds.is_inverted())
    {
        for (key, row, value) in
            values_with_keys(table, file).filter(|(key, ..)| key.column_id == column.newest.id)
        {
            let transform = Transform::of(key);
            if transform.can_give(value) && transform.is_contradicted(value, column.kind, bounds) {
                report.add(impossible(
                    table,
                    file,
                    key,
                    row,
                    "that the file's bounds contradict",
                ));
            }
        }
    }
    0
}

/// The file's values that are not NULL.
fn values_with_keys<'a>(
    table: &'a FileSlice,
    file: &DataFile,
) -> impl Iterator<Item = (&'a PartitionKey, &'a PartitionValue, &'a str)> {
    table.partition_of(file).filter_map(|(key, row)| {
        let value = row
            .value
            .as_deref()
            .filter(|value| !NULL_SPELLINGS.contains(value))?;
        Some((key, row, value))
    })
}

/// How NULL is written in a directory's name, from where an added file takes its values.
pub const NULL_SPELLINGS: [&str; 2] = ["NULL", "__HIVE_DEFAULT_PARTITION__"];

/// Partition values are user data, so the message leaves the value out.
fn impossible(
    table: &FileSlice,
    file: &DataFile,
    key: &PartitionKey,
    row: &PartitionValue,
    problem: &str,
) -> Finding {
    let message = format!(
        "Data file {} of {} has a value of partition key {}, {}, {problem}.",
        file.id,
        table.label(),
        key.index,
        clipped(&key.transform)
    );
    PARTITION_VALUE_IMPOSSIBLE
        .found(message)
        .at(row)
        .with_path(&table.path_of(file))
        .during(file.lifetime)
        .noting_origin_of(file)
        .remedied_by(Remedy::Repartition(table.id, vec![file.id]))
}
