//! Each data file against its partition values.

use super::about::about;
use crate::checks::engine::*;
use crate::checks::rules::statistics::partition_values::{
    NULL_SPELLINGS, PARTITION_VALUE_IMPOSSIBLE,
};
use crate::files::{Footer, PartitionTest, Transform, ValueKind};
use crate::lake::Row;
use crate::text::clipped;

pub static RULES: &[Rule] = &[Rule(
    &FILE_OUTSIDE_PARTITION,
    Stage::Footer(rows_belong_to_their_partition),
)];

static FILE_OUTSIDE_PARTITION: Check = Check {
    id: "file_outside_partition",
    repair: Group::Partitions.by_remedy(),
    rule: "Every row of a data file belongs to the file's partition. Buckets are computed with files := 'data'.",
    impact: "DuckDB skips the file for filters that its rows match, and a merge mixes it with another partition.",
    example: "A file is filed under bucket 1, and its ids hash to bucket 2.",
    advice: "Insert the file's rows again, and delete them from the old file. If all of them belong to one other partition, correct the file's partition value instead.",
    reads: &[
        Input::DataFiles,
        Input::PartitionValues,
        Input::FileStatistics,
        Input::Listing,
        Input::Footers,
    ],
    ..Check::in_category(Category::Files)
};

fn rows_belong_to_their_partition(stage: &FileFooter, report: &mut Report) -> usize {
    let Some(footer) = stage.sound_footer() else {
        return 0;
    };
    for (key, row) in &stage.expected.partition {
        let transform = Transform::of(key);
        let Some(leaf) = stage
            .leaf_of(key.column_id)
            .filter(|_| transform != Transform::Unknown)
        else {
            continue;
        };
        let is_outside = match row.value.as_deref() {
            None => {
                transform == Transform::Identity
                    && footer.flags(leaf.position).has_value == Some(true)
            }
            Some(value) if NULL_SPELLINGS.contains(&value) => false,
            Some(value)
                if catalog_shows_it(leaf, transform, value)
                    && report.is_on(&PARTITION_VALUE_IMPOSSIBLE) =>
            {
                false
            }
            Some(value) => {
                let failed = |test: &PartitionTest| {
                    test.leaf == leaf.position && test.transform == transform
                };
                stage.outside_partition.iter().any(failed)
                    || footer_shows_it(footer, leaf, transform, value)
            }
        };
        if is_outside {
            let problem = format!(
                "has rows of another partition by key {}, {}",
                key.index,
                clipped(&key.transform)
            );
            report.add(
                about(&FILE_OUTSIDE_PARTITION, stage.file, stage.model, &problem)
                    .at_row(row.row_id())
                    .remedied_by(Remedy::Repartition(row.table_id, vec![row.data_file_id])),
            );
        }
    }
    stage.expected.partition.len()
}

fn catalog_shows_it(leaf: &FooterLeaf, transform: Transform, value: &str) -> bool {
    let stored = ValueKind::of(&leaf.column.data_type).zip(leaf.statistics);
    !transform.can_give(value)
        || stored
            .is_some_and(|(kind, stored)| transform.is_contradicted(value, kind, &stored.bounds))
}

fn footer_shows_it(footer: &Footer, leaf: &FooterLeaf, transform: Transform, value: &str) -> bool {
    if footer.flags(leaf.position).has_null == Some(true) {
        return true;
    }
    let Some(kind) = ValueKind::of(&leaf.column.data_type) else {
        return false;
    };
    let facts = footer.facts(leaf.position, Some(kind));
    let has_other_text = transform == Transform::Identity
        && kind == ValueKind::Text
        && facts
            .reached
            .reaches_outside(&kind.bounds(Some(value), Some(value)));
    has_other_text || transform.is_contradicted(value, kind, &facts.outer)
}
