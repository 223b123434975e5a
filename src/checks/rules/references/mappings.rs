//! The name mappings by which added files are read.

use std::collections::{BTreeMap, HashSet};

use crate::checks::engine::*;
use crate::lake::sorted::with_key;
use crate::lake::{DataFile, Lifetime, Mapping, NameMapping};
use crate::text::{clipped, counted};

pub static RULES: &[Rule] = &[Rule(
    &NAME_MAPPING_WRONG,
    Stage::Selected(files_that_cannot_be_mapped, mappings_can_be_applied),
)];

static NAME_MAPPING_WRONG: Check = Check {
    id: "name_mapping_wrong",
    rule: "A mapping in use is by name, names each field once under a parent that it has, and takes a partition value only from a path that holds one.",
    impact: "Queries of the table fail, or read a column of its added files as NULL.",
    example: "Two rows of one mapping have the source name `id`.",
    advice: "Correct the mapping's rows by parquet_schema() of the file. Or add the file to the table again with ducklake_add_data_files, and end its old row.",
    reads: &[Input::DataFiles],
    ..Check::in_category(Category::ReferentialIntegrity)
};

/// One file for each mapping that has a problem.
fn files_that_cannot_be_mapped(table: &FileSlice) -> Vec<usize> {
    let rows = &table.model.rows;
    let mut positions_by_mapping = BTreeMap::<_, Vec<usize>>::new();
    for position in table.select(|file| file.mapping_id.is_some() && table.is_retained(file)) {
        positions_by_mapping
            .entry(table.files[position].mapping_id)
            .or_default()
            .push(position);
    }
    let mut selected = Vec::new();
    for mapping in with_key(&rows.mappings, table.id, |row| row.table_id) {
        let fields = with_key(&rows.name_mappings, mapping.id, |row| row.mapping_id);
        if let Some(positions) = positions_by_mapping.get(&Some(mapping.id)) {
            let files: Vec<_> = positions.iter().map(|&at| &table.files[at]).collect();
            selected.extend(problem_of(mapping, fields, &files).map(|_| positions[0]));
        }
    }
    selected
}

fn mappings_can_be_applied(
    table: &TableRows,
    examples: &[&DataFile],
    report: &mut Report,
) -> usize {
    let rows = &table.model.rows;
    let mut files_by_mapping = BTreeMap::<_, Vec<&DataFile>>::new();
    for id in examples.iter().filter_map(|file| file.mapping_id) {
        let uses_it = |file: &DataFile| file.mapping_id == Some(id) && table.is_retained(file);
        files_by_mapping
            .entry(id)
            .or_insert_with(|| table.files.select(uses_it));
    }
    for mapping in with_key(&rows.mappings, table.id, |row| row.table_id) {
        let fields = with_key(&rows.name_mappings, mapping.id, |row| row.mapping_id);
        if let Some(files) = files_by_mapping.get(&mapping.id)
            && let Some(problem) = problem_of(mapping, fields, files)
        {
            let message = format!(
                "Mapping {} of {}, which {} use, {problem}.",
                mapping.id,
                table.label(),
                counted(files.len(), "file")
            );
            let span = files
                .iter()
                .map(|file| file.lifetime)
                .fold(files[0].lifetime, Lifetime::hull);
            let paths = files.iter().map(|file| table.path_of(file));
            report.add(
                NAME_MAPPING_WRONG
                    .found(message)
                    .at(mapping)
                    .during(span)
                    .involving(paths),
            );
        }
    }
    with_key(&rows.mappings, table.id, |row| row.table_id).len()
}

fn problem_of(mapping: &Mapping, fields: &[NameMapping], files: &[&DataFile]) -> Option<String> {
    if !mapping.is_by_name {
        return Some("is not of the type map_by_name".into());
    }
    let ordinals: HashSet<_> = fields.iter().map(|field| field.ordinal).collect();
    let (mut names, mut targets) = (HashSet::new(), HashSet::new());
    for field in fields {
        let directory = format!("{}=", field.name.to_lowercase());
        // A name with other characters is escaped in a path.
        let is_plain = field
            .name
            .chars()
            .all(|character| character.is_ascii_alphanumeric() || character == '_');
        let lacks_value =
            |file: &&DataFile| is_plain && !file.path.text.to_lowercase().contains(&directory);
        let problem = if field.name.is_empty() || field.is_partition.is_none() {
            "has no source_name or no is_partition"
        } else if !names.insert((field.parent, &field.name)) || !targets.insert(field.target) {
            "repeats the name or the column of another"
        } else if field
            .parent
            .is_some_and(|parent| parent >= field.ordinal || !ordinals.contains(&parent))
        {
            "has a parent that does not come before it"
        } else if field.is_partition == Some(true) && files.iter().any(lacks_value) {
            "is taken from a path that does not hold it"
        } else {
            continue;
        };
        return Some(format!(
            "has a field, {:?}, that {problem}",
            clipped(&field.name)
        ));
    }
    None
}
