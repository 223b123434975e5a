//! The ranges of row ids that a table's files hold.

use std::cmp::Reverse;
use std::ops::Range;

use crate::checks::engine::*;
use crate::lake::{DataFile, Lifetime, Verb};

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
    for clash in clashes(table, report.dialect().hides_covered_files()) {
        // The source reports a file that it hides.
        if clash.is_hidden {
            continue;
        }
        let Clash {
            file,
            other,
            first_shared_id,
            shared,
            ..
        } = clash;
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

/// Two files that are visible together and share row ids.
pub struct Clash<'a> {
    pub file: &'a DataFile,
    pub other: &'a DataFile,
    pub first_shared_id: u64,
    pub shared: Lifetime,
    /// `other` is later and covers all of `file`, in a catalog that then leaves `file` out.
    pub is_hidden: bool,
}

/// At most one for each file: the one that lasts longest.
pub fn clashes<'a>(table: &'a TableRows, hides_covered_files: bool) -> Vec<Clash<'a>> {
    let with_rows = table.retained_files().filter(|file| file.record_count > 0);
    let mut ranges: Vec<_> = with_rows
        .filter_map(|file| Some((file.row_ids()?, file)))
        .collect();
    ranges.sort_by_key(|(ids, file)| (ids.start, Reverse(ids.end), Reverse(file.lifetime.begin)));
    let mut clashes = Vec::new();
    let mut reaching: Vec<(Range<u64>, &DataFile)> = Vec::new();
    for (ids, file) in ranges {
        reaching.retain(|(other_ids, _)| other_ids.end > ids.start);
        let candidates = reaching.iter().filter_map(|(other_ids, other)| {
            let shared = other.lifetime.intersect(file.lifetime)?;
            let is_covered = other_ids.end >= ids.end
                && other.lifetime.begin > file.lifetime.begin
                && other.partition_id == file.partition_id;
            let is_hidden = is_covered && hides_covered_files;
            let are_ranges_exact = !has_holes(table, file) && !has_holes(table, other);
            (is_hidden || are_ranges_exact).then_some(Clash {
                file,
                other,
                first_shared_id: ids.start,
                shared,
                is_hidden,
            })
        });
        clashes.extend(candidates.max_by_key(|clash| (clash.shared.end, clash.is_hidden)));
        reaching.push((ids, file));
        if reaching.len() > COMPARED_FILES {
            reaching.sort_by_key(|(ids, file)| Reverse((file.lifetime.end, ids.end)));
            reaching.pop();
        }
    }
    clashes
}

/// A flush or a rewrite carries row ids over, so its range has holes where other files' rows are.
fn has_holes(table: &TableRows, file: &DataFile) -> bool {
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
