//! A file that an ended row and a later row both name. DuckLake's clean-up goes by the ended one.

use rustc_hash::FxHashMap;

use crate::checks::engine::{Category, Check, Group, Input, Priority, Remedy, Report, TableRows};
use crate::lake::{DataFile, Lifetime, ObjectKind, paths};

pub static ENDED_FILE_SHARED: Check = Check {
    id: "ended_file_shared",
    priority: Priority::P2,
    repair: Group::Paths.by_remedy(),
    rule: "No data file that left its table has the path of one that came later.",
    impact: "Answers are right today. Once the earlier row's snapshots expire, DuckLake's clean-up deletes the file that the later row needs.",
    example: "A RockLake table was restored, and its catalog was then copied to DuckLake.",
    advice: "Do not expire snapshots or run CHECKPOINT until each row has a file of its own.",
    reads: &[Input::DataFiles],
    ..Check::in_category(Category::Duplicates)
};

pub fn in_table(table: &TableRows, report: &mut Report) -> usize {
    let sharing = table.files_with_repeated_paths();
    let mut ended = FxHashMap::<&str, Vec<&DataFile>>::default();
    for &file in sharing.iter().filter(|file| !file.lifetime.is_open()) {
        let name = paths::file_name(&file.path.text);
        ended.entry(name).or_default().push(file);
    }
    if ended.is_empty() {
        return table.files.len();
    }
    for &later in &sharing {
        let Some(namesakes) = ended.get_mut(paths::file_name(&later.path.text)) else {
            continue;
        };
        let is_shared = |earlier: &mut &DataFile| {
            earlier.lifetime.end <= later.lifetime.begin
                && earlier.id != later.id
                && table.path_of(earlier) == table.path_of(later)
        };
        for earlier in namesakes.extract_if(.., is_shared) {
            let message = format!(
                "Data file {} of {} has the path of data file {}, which has ended. DuckLake's clean-up would delete it.",
                later.id,
                table.label(),
                earlier.id
            );
            let finding = ENDED_FILE_SHARED.found(message).at(earlier);
            let remedy = if was_unreadable_between(table, earlier, later) {
                Remedy::JoinFileRows(table.id, [earlier.id, later.id])
            } else {
                Remedy::CopyFile(table.id, earlier.id)
            };
            report.add(
                finding
                    .with_path(&table.path_of(earlier))
                    .remedied_by(remedy),
            );
        }
    }
    table.files.len()
}

/// As after a rename through RockLake, which ends the table's columns and files until a repair gives them back.
fn was_unreadable_between(table: &TableRows, earlier: &DataFile, later: &DataFile) -> bool {
    let gap = Lifetime::between(earlier.lifetime.end, later.lifetime.begin);
    let mut columns = table.model.columns_of(table.id).iter();
    let was_dropped = !table
        .model
        .changes()
        .drops_of(ObjectKind::Table, table.id.into())
        .is_empty();
    !gap.is_empty()
        && !was_dropped
        && columns.all(|column| column.lifetime.intersect(gap).is_none())
}
