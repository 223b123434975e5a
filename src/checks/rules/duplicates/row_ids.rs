//! The ranges of row ids that a table's files hold.

use std::cmp::Reverse;

use crate::checks::engine::*;
use crate::lake::{DataFile, Verb};

/// How many earlier files each file's row ids are compared with. Those that live longest are kept.
const COMPARED_FILES: usize = 16;

pub static RULES: &[Rule] = &[Rule(&ROW_IDS_OVERLAP, Stage::Table(row_ids_are_disjoint))];

pub static ROW_IDS_OVERLAP: Check = Check {
    id: "row_ids_overlap",
    repair: Group::Repeats.by_remedy(),
    rule: "The row id ranges of a table's visible files are disjoint.",
    impact: "The same rows may be in both files and so appear twice. Change feeds mix them up.",
    example: "One file holds row ids 0 to 999, and the next starts at 900.",
    advice: "Compare the two files with read_parquet(). Copy the table's correct rows to a new table.",
    reads: &[Input::DataFiles],
    ..Check::in_category(Category::Duplicates)
};

fn row_ids_are_disjoint(table: &TableRows, report: &mut Report) -> usize {
    for clash in clashes(table, report) {
        // The source reports a file that it hides.
        if clash.is_hidden {
            continue;
        }
        let (Some(file), Some(other)) = (table.file_of(&clash.file), table.file_of(&clash.other))
        else {
            continue;
        };
        let (first_shared_id, shared) = (clash.file.ids.start, clash.shared);
        let message = format!(
            "Data files {} and {} of {} both hold row id {first_shared_id} {shared}.",
            other.id,
            file.id,
            table.label()
        );
        report.add(
            ROW_IDS_OVERLAP
                .found(message)
                .at(file)
                .with_path(&table.path_of(file))
                .involving([table.path_of(other)])
                .affecting_rows(shared_ids(file, other))
                .during(shared)
                .remedied_by(
                    hold_different_rows(table, file, other)
                        .then(|| Remedy::RenumberRows(table.id, file.id.max(other.id))),
                ),
        );
    }
    table.files.len()
}

/// New row ids would hide that rows are doubled, so the two files must be known to hold rows of their own.
fn hold_different_rows(table: &TableRows, file: &DataFile, other: &DataFile) -> bool {
    let (begin, other_begin) = (file.lifetime.begin, other.lifetime.begin);
    if table.did(begin, Verb::Insert) && table.did(other_begin, Verb::Insert) {
        return begin != other_begin
            || (file.record_count, file.size) != (other.record_count, other.size);
    }
    // A file that was made from another would have all its row ids.
    shared_ids(file, other) < Some(file.record_count.min(other.record_count))
}

/// At most one for each file: the one that lasts longest.
pub fn clashes<'a>(table: &'a TableRows, report: &Report) -> &'a [Clash] {
    let hides_covered_files = report.dialect().hides_covered_files();
    table
        .summary
        .clashes
        .get_or_init(|| find_clashes(table, hides_covered_files))
}

fn find_clashes(table: &TableRows, hides_covered_files: bool) -> Vec<Clash> {
    let mut clashes = Vec::new();
    let mut reaching: Vec<RowSpan> = Vec::new();
    for file in table
        .summary
        .row_spans
        .read()
        .filter(|span| !span.ids.is_empty())
    {
        reaching.retain(|other| other.ids.end > file.ids.start);
        let candidates = reaching.iter().filter_map(|other| {
            let shared = other.lifetime.intersect(file.lifetime)?;
            let is_covered = other.ids.end >= file.ids.end
                && other.lifetime.begin > file.lifetime.begin
                && other.partition_id == file.partition_id;
            let is_hidden = is_covered && hides_covered_files;
            let are_ranges_exact = !has_holes(table, &file) && !has_holes(table, other);
            (is_hidden || are_ranges_exact).then(|| Clash {
                file: file.clone(),
                other: other.clone(),
                shared,
                is_hidden,
            })
        });
        clashes.extend(candidates.max_by_key(|clash| (clash.shared.end, clash.is_hidden)));
        reaching.push(file);
        if reaching.len() > COMPARED_FILES {
            reaching.sort_by_key(|other| Reverse((other.lifetime.end, other.ids.end)));
            reaching.pop();
        }
    }
    clashes
}

/// A flush or a rewrite carries row ids over, so its range has holes where other files' rows are.
fn has_holes(table: &TableRows, file: &RowSpan) -> bool {
    file.partial_max.is_some()
        || table
            .verbs_at(file.lifetime.begin)
            .any(Verb::is_maintenance)
}

fn shared_ids(file: &DataFile, other: &DataFile) -> Option<u64> {
    let (own, others) = (file.row_ids()?, other.row_ids()?);
    own.end
        .min(others.end)
        .checked_sub(own.start.max(others.start))
}
