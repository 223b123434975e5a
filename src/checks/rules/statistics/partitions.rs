//! Each file's partition values.

use crate::checks::engine::*;
use crate::files::Transform;
use crate::lake::{Coverage, DataFile, Lifetime, Partitioning};
use crate::text::{clipped, counted};

pub static RULES: &[Rule] = &[
    Rule(
        &PARTITION_VALUES_WRONG,
        Stage::Files(files_have_a_value_for_each_key),
    ),
    Rule(
        &FILE_NOT_PARTITIONED,
        Stage::Selected(
            files_without_values,
            files_of_partitioned_tables_have_values,
        ),
    ),
    Rule(
        &FILE_WITHOUT_BUCKET,
        Stage::Selected(files_without_buckets, files_of_bucketed_tables_have_buckets),
    ),
    Rule(
        &PARTITION_TRANSFORM_UNKNOWN,
        Stage::Definitions(transforms_are_known),
    ),
];

const OF_PARTITIONS: Check = Check {
    reads: &[Input::DataFiles, Input::PartitionValues],
    ..Check::in_category(Category::Statistics)
};

pub static PARTITION_VALUES_WRONG: Check = Check {
    id: "partition_values_wrong",
    repair: Group::Partitions.by_remedy(),
    rule: "A file with partition values has exactly one for each key of its partitioning.",
    impact: "DuckDB prunes by the wrong values and skips rows that match. Compaction merges across partitions.",
    example: "A table is partitioned by year and month, and both values of a file are stored under key 1.",
    advice: "Insert the file's rows again, and delete them from the old file.",
    ..OF_PARTITIONS
};

fn files_have_a_value_for_each_key(table: &FileSlice, report: &mut Report) -> usize {
    if table.partition_values.is_empty() || !table.model.has_table(table.id) {
        return 0;
    }
    for file in table.retained_files() {
        let values = table.partition_values_of(file.id);
        let keys = file
            .partition_id
            .map_or(&[][..], |id| table.model.partition_keys(id));
        let indexes = values.iter().map(|value| value.index);
        // An import drops the partitioning's keys, but they always count from 0.
        let is_right = if keys.is_empty() {
            indexes.eq(0..values.len() as u64)
        } else {
            indexes.eq(keys.iter().map(|key| key.index))
        };
        if !values.is_empty() && !is_right {
            let message = format!(
                "Data file {} of {} does not have one value for each partition key.",
                file.id,
                table.label()
            );
            report.add(
                PARTITION_VALUES_WRONG
                    .found(message)
                    .at(file)
                    .with_path(&table.path_of(file))
                    .during(file.lifetime)
                    .noting_origin_of(file)
                    .remedied_by(Remedy::Repartition(table.id, vec![file.id])),
            );
        }
    }
    table.partition_values.len()
}

static FILE_NOT_PARTITIONED: Check = Check {
    id: "file_not_partitioned",
    repair: Group::Partitions.by_remedy(),
    priority: Priority::P2,
    rule: "A file that was added to a partitioned table has a partition id and values.",
    impact: "Queries are right, but read the file whatever they filter on.",
    example: "A merge wrote its file without the partition of its inputs.",
    advice: "Rewrite the table if these files make queries slow.",
    ..OF_PARTITIONS
};

/// RESET PARTITIONED BY adds a partitioning without keys. An export drops the keys of all.
fn is_in_use(model: &Model, row: &Partitioning) -> bool {
    !model.partition_keys(row.id).is_empty() || model.history.came_by_export(row.lifetime.begin)
}

fn when_partitioned(table: &TableHead) -> Coverage {
    let partitionings = table.model.partitionings_of(table.id).iter();
    partitionings
        .filter(|row| is_in_use(table.model, row))
        .map(|row| row.lifetime)
        .collect()
}

fn files_without_values(table: &FileSlice) -> Vec<usize> {
    let partitionings = table.model.partitionings_of(table.id);
    let partitioned = when_partitioned(table);
    let is_reset = |id| {
        partitionings
            .iter()
            .any(|row| row.id == id && !is_in_use(table.model, row))
    };
    let lacks_values = |file: &DataFile| {
        let should_have_values = match file.partition_id {
            Some(id) => !is_reset(id),
            // A commit may insert before it sets the partitioning.
            None => {
                partitioned.contains(file.lifetime.begin)
                    && partitioned.contains(file.lifetime.begin.previous())
            }
        };
        should_have_values && table.partition_values_of(file.id).is_empty()
    };
    table.select(|file| lacks_values(file) && table.is_retained(file))
}

fn files_of_partitioned_tables_have_values(
    table: &TableRows,
    files: &[&DataFile],
    report: &mut Report,
) -> usize {
    if let Some(&first) = files.first() {
        let message = format!(
            "The partitioned table {} has {} without partition values, starting with data file {}.",
            table.label(),
            counted(files.len(), "file"),
            first.id
        );
        let span = files
            .iter()
            .map(|file| file.lifetime)
            .fold(first.lifetime, Lifetime::hull);
        // An added file lies outside its partition's directory.
        let can_be_placed = when_partitioned(table).contains(table.model.latest())
            && files.iter().any(|file| file.mapping_id.is_none());
        report.add(
            FILE_NOT_PARTITIONED
                .found(message)
                .at(first)
                .during(span)
                .times(files.len())
                .remedied_by(can_be_placed.then(|| repartition(table, files))),
        );
    }
    table.files.len()
}

fn repartition(table: &TableRows, files: &[&DataFile]) -> Remedy {
    Remedy::Repartition(table.id, files.iter().map(|file| file.id).collect())
}

static FILE_WITHOUT_BUCKET: Check = Check {
    id: "file_without_bucket",
    repair: Group::Partitions.by_remedy(),
    priority: Priority::P2,
    rule: "Each live file of a table that is partitioned by bucket was written under that partitioning.",
    impact: "The lake is legal, but DuckDB 1.5.5 skips such a file for an equality filter on the bucketed column.",
    example: "A table was filled first, and partitioned by `bucket(4, id)` afterwards.",
    advice: "Write the rows again under the partitioning, with an UPDATE that has no filter, or run ALTER TABLE with RESET PARTITIONED BY.",
    ..OF_PARTITIONS
};

fn by_bucket<'a>(table: &TableHead<'a>) -> Option<&'a Partitioning> {
    let model = table.model;
    let is_bucketed = |row: &&Partitioning| {
        let mut transforms = model.partition_keys(row.id).iter().map(Transform::of);
        row.lifetime.is_open()
            && transforms.any(|transform| matches!(transform, Transform::Bucket(_)))
    };
    model.partitionings_of(table.id).iter().find(is_bucketed)
}

fn files_without_buckets(table: &FileSlice) -> Vec<usize> {
    let Some(partitioning) = by_bucket(table) else {
        return Vec::new();
    };
    table.select(|file| file.lifetime.is_open() && file.partition_id != Some(partitioning.id))
}

fn files_of_bucketed_tables_have_buckets(
    table: &TableRows,
    files: &[&DataFile],
    report: &mut Report,
) -> usize {
    let Some(partitioning) = by_bucket(table) else {
        return 0;
    };
    if let Some(first) = files.first() {
        let message = format!(
            "{} is partitioned by bucket, and has {} without one, starting with data file {}.",
            table.label(),
            counted(files.len(), "file"),
            first.id
        );
        let finding = FILE_WITHOUT_BUCKET
            .found(message)
            .at(partitioning)
            .during(partitioning.lifetime);
        report.add(
            finding
                .times(files.len())
                .involving(files.iter().map(|file| table.path_of(file)))
                .remedied_by(repartition(table, files)),
        );
    }
    table.files.len()
}

static PARTITION_TRANSFORM_UNKNOWN: Check = Check {
    id: "partition_transform_unknown",
    rule: "Each key of a table's partitioning has one of DuckLake's transforms.",
    impact: "DuckDB refuses to load the whole lake.",
    example: "A table is partitioned by the transform `yaer`.",
    advice: "Set transform to identity, year, month, day, hour or bucket(N). The directories of the table's files show which it was.",
    reach: Reach::Lake,
    ..Check::in_category(Category::ReferentialIntegrity)
};

/// How the transforms start that formats after 1.0 and other writers add.
const LATER_TRANSFORMS: [&str; 2] = ["epoch_", "truncate("];

fn transforms_are_known(model: &Model, report: &mut Report) -> usize {
    for partitioning in &model.rows.partitionings {
        for key in model.partition_keys(partitioning.id) {
            let is_later = LATER_TRANSFORMS
                .iter()
                .any(|start| key.transform.starts_with(start));
            let was_not_stored =
                key.transform.is_empty() && !model.history.has_only_ducklake_commits;
            if Transform::of(key) == Transform::Unknown
                && !was_not_stored
                && !is_later
                && let Some(span) = model
                    .table_lifetime(partitioning.table_id)
                    .clip(partitioning.lifetime)
            {
                let table = model.names.label(partitioning.table_id);
                let message = format!(
                    "Partition key {} of {table} has the transform {:?}, which DuckLake does not know.",
                    key.index,
                    clipped(&key.transform)
                );
                report.add(
                    PARTITION_TRANSFORM_UNKNOWN
                        .found(message)
                        .at(key)
                        .in_table(partitioning.table_id)
                        .during(span),
                );
            }
        }
    }
    model.rows.partition_keys.len()
}
