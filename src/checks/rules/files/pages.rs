//! What only the pages of a file can show.

use super::about::{about, note_unreadable};
use crate::checks::engine::*;
use crate::files::data::DataFault;
use crate::text::{clipped, counted};

pub static RULES: &[Rule] = &[
    Rule(&PAGE_DAMAGED, Stage::Pages(pages_decode)),
    Rule(
        &PAGES_CONTRADICT_FOOTER,
        Stage::Pages(footers_describe_their_pages),
    ),
    Rule(
        &ROW_ID_REPEATED,
        Stage::RowIds(live_rows_have_their_own_ids),
    ),
];

const OF_PAGES: Check = Check {
    advice: "Restore the file from a backup or from the bucket's versions.",
    reads: &[
        Input::DataFiles,
        Input::Listing,
        Input::Footers,
        Input::Pages,
    ],
    ..Check::in_category(Category::Files)
};

static PAGE_DAMAGED: Check = Check {
    id: "page_damaged",
    rule: "Every page of each retained file decrypts, passes its checksum if it has one, and decodes to the rows that the footer counts.",
    impact: "Queries that read the column fail, or return wrong values.",
    example: "A block in the middle of a file was overwritten, and its size and footer are intact.",
    // Deletion vectors and some delete files are read with the footers.
    stands_alone: true,
    ..OF_PAGES
};

fn pages_decode(stage: &FilePages, report: &mut Report) -> usize {
    if let Some(DataFault::Damaged(problem)) = stage.fault {
        let finding = about(&PAGE_DAMAGED, stage.file, stage.model, problem);
        report.add(finding.affecting_rows(stage.file.rows));
    }
    1
}

static PAGES_CONTRADICT_FOOTER: Check = Check {
    id: "pages_contradict_footer",
    rule: "The bounds, NULL counts and Bloom filters in a file's footer are those of its values.",
    impact: "Values have changed since the file was written, or filters skip rows that match.",
    example: "One bit of a value flipped, and it is now above the maximum of its row group.",
    ..OF_PAGES
};

fn footers_describe_their_pages(stage: &FilePages, report: &mut Report) -> usize {
    if let Some((field, claim)) = &stage.contradiction {
        note_unreadable(stage.file, report);
        let problem = format!(
            "has values of {} that contradict the {claim} in its footer",
            clipped(field)
        );
        report.add(about(
            &PAGES_CONTRADICT_FOOTER,
            stage.file,
            stage.model,
            &problem,
        ));
    }
    1
}

pub static ROW_ID_REPEATED: Check = Check {
    id: "row_id_repeated",
    rule: "No two live rows of a table have one row id, counting the ids that updates, merges and flushes keep inside their files.",
    impact: "Rows are doubled, or an updated row is there in both versions.",
    example: "Two flushes of the same inlined rows both committed.",
    advice: "Find them with SELECT rowid FROM the table GROUP BY rowid HAVING count(*) > 1, and copy the right rows to a new table.",
    reads: &[
        Input::DataFiles,
        Input::InlinedRows,
        Input::InlinedDeletes,
        Input::Listing,
        Input::Footers,
        Input::Pages,
    ],
    ..OF_PAGES
};

fn live_rows_have_their_own_ids(stage: &LiveRowIds, report: &mut Report) -> usize {
    let LiveRowIds {
        model,
        file,
        repeated,
        ref others,
    } = *stage;
    if repeated > 0 {
        let whose = match others.first() {
            Some(other) => format!("live rows of {}", other.label()),
            None => "other live rows".into(),
        };
        let problem = format!(
            "has {} with the row ids of {whose}",
            counted(repeated, "row")
        );
        let shared = others.iter().fold(file.lifetime, |span, other| {
            span.intersect(other.lifetime).unwrap_or(span)
        });
        let finding = about(&ROW_ID_REPEATED, file, model, &problem).during(shared);
        report.add(
            finding
                .affecting_rows(repeated)
                .involving(others.iter().map(|other| &other.path)),
        );
    }
    1
}
