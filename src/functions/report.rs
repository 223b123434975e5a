//! `rocklake_report`: the checks as a page for a person, in an 80-column shell.

use std::collections::{BTreeMap, BTreeSet};

use super::findings::{self, CHECKING, SELECTION};
use super::page::wrap;
use super::source::{CATALOG, CHECKPOINT, LAKE, STORAGE};
use crate::checks::rules::files::unchecked::FILES_UNCHECKED;
use crate::checks::{Finding, Outcome, Priority};
use crate::duck::Type::Text;
use crate::duck::{Columns, Function, Request, Rows, cells};
use crate::error::Result;
use crate::text::counted;

/// With the other two columns and the shell's borders, this makes 80.
const VALUE_WIDTH: usize = 52;
/// The shell shows 40 rows before it leaves some out.
const FINDING_LINES: usize = 14;

pub static FUNCTION: Function = Function {
    name: "rocklake_report",
    summary: "Runs every check and returns a short page to read: vital signs, worst findings and the next step.",
    positional: None,
    named: &[CATALOG, LAKE, STORAGE, CHECKPOINT, CHECKING, SELECTION],
    columns: Columns::Fixed(&[("section", Text), ("item", Text), ("value", Text)]),
    run,
};

fn run(request: &Request, rows: &mut Rows) -> Result<()> {
    let (outcome, options) = findings::check_with_options(request)?;
    let mut checks = checks_run(&outcome, request.call.elapsed_ms());
    checks.extend(
        crate::verify::outside_share(&outcome, &options).map(|sentence| ("left out", sentence)),
    );
    let sections = [
        ("catalog", vital_signs(&outcome)),
        ("checks", checks),
        ("findings", worst_findings(&outcome)),
        ("serving", served_wrongly(&outcome)),
        ("next", vec![("step", next_step(&outcome))]),
    ];
    for (section, items) in sections {
        for (item, value) in items {
            for (position, line) in wrap(&value, VALUE_WIDTH).into_iter().enumerate() {
                rows.push(cells![section, if position == 0 { item } else { "" }, line])?;
            }
        }
    }
    Ok(())
}

type Items = Vec<(&'static str, String)>;

fn vital_signs(outcome: &Outcome) -> Items {
    let mut items = vec![
        ("storage", outcome.location.to_string()),
        ("status", outcome.status().into()),
        ("stored", stored_verdict(outcome)),
    ];
    items.extend(served_verdict(outcome).map(|verdict| ("served", verdict)));
    items.extend(outcome.history.as_ref().map(|history| {
        (
            "snapshots",
            format!(
                "latest {}, retained from {}",
                history.latest,
                history.oldest()
            ),
        )
    }));
    let contents = |vitals: &crate::checks::Vitals| {
        [
            counted(vitals.schemas, "schema"),
            counted(vitals.tables, "table"),
            counted(vitals.data_files, "data file"),
        ]
        .join(", ")
    };
    items.extend(
        outcome
            .vitals
            .as_ref()
            .map(|vitals| ("contents", contents(vitals))),
    );
    items
}

fn stored_verdict(outcome: &Outcome) -> String {
    let status = outcome.stored_status();
    let errors: Vec<_> = outcome
        .findings
        .iter()
        .filter(|finding| finding.is_stored_error())
        .collect();
    if errors.is_empty() {
        return status.into();
    }
    let tables: BTreeSet<_> = errors.iter().filter_map(|error| error.table_id).collect();
    if tables.is_empty() || errors.iter().any(|error| error.affects_all_tables()) {
        return format!("{status}: the catalog is stored wrongly");
    }
    format!(
        "{status}: {} stored wrongly",
        counted(tables.len(), "table")
    )
}

fn served_verdict(outcome: &Outcome) -> Option<String> {
    let status = outcome.serving_status()?;
    Some(match outcome.occurrences(Finding::is_about_serving) {
        0 => status.into(),
        tables => format!("{status}: {} served wrongly", counted(tables, "table")),
    })
}

/// The first such table. The `served` line counts them.
fn served_wrongly(outcome: &Outcome) -> Items {
    let first = outcome.findings.iter().find(|own| own.is_about_serving());
    Vec::from_iter(first.map(|finding| (finding.priority.name(), finding.message.clone())))
}

fn checks_run(outcome: &Outcome, milliseconds: f64) -> Items {
    let count = |status| {
        outcome
            .runs
            .iter()
            .filter(|run| run.status() == status)
            .count()
    };
    let summary = format!(
        "{} passed, {} failed; {} rows in {milliseconds:.0} ms",
        count("passed"),
        count("failed"),
        outcome.rows_checked
    );
    let mut skipped = BTreeMap::<&str, usize>::new();
    outcome
        .runs
        .iter()
        .filter_map(|run| run.skipped.as_deref())
        .for_each(|reason| *skipped.entry(reason).or_default() += 1);
    [("run", summary)]
        .into_iter()
        .chain(
            skipped
                .into_iter()
                .map(|(reason, checks)| ("skipped", format!("{checks}: {reason}"))),
        )
        .collect()
}

fn worst_findings(outcome: &Outcome) -> Items {
    let total = |priority: Priority| {
        format!(
            "{} {}",
            outcome.occurrences(|finding| finding.priority == priority),
            priority.name()
        )
    };
    let mut items = vec![(
        "total",
        [Priority::P0, Priority::P1, Priority::P2]
            .map(total)
            .join(", "),
    )];
    let mut lines = 0;
    // One finding of each check, so that a thousand of one kind hide no other.
    let kinds: Vec<_> = outcome
        .findings
        .chunk_by(|a, b| a.priority == b.priority && a.check.is(b.check))
        .filter(|kind| !kind[0].is_about_serving())
        .collect();
    for (position, kind) in kinds.iter().enumerate() {
        let Finding {
            priority,
            check,
            message,
            ..
        } = &kind[0];
        let more = if kind.len() > 1 {
            format!(
                " (and {} more)",
                kind[1..]
                    .iter()
                    .map(|finding| finding.occurrences)
                    .sum::<u64>()
            )
        } else {
            String::new()
        };
        let text = format!("{}: {message}{more}", check.id);
        lines += wrap(&text, VALUE_WIDTH).len();
        if lines > FINDING_LINES && position > 0 {
            items.push((
                "more",
                format!(
                    "{} more kinds; FROM rocklake_verify()",
                    kinds.len() - position
                ),
            ));
            break;
        }
        items.push((priority.name(), text));
    }
    items
}

fn next_step(outcome: &Outcome) -> String {
    let unchecked = outcome
        .findings
        .iter()
        .find(|finding| finding.check.is(&FILES_UNCHECKED));
    match (outcome.findings.first(), unchecked) {
        (Some(worst), _) if worst.priority.is_error() => worst.advice(),
        (_, Some(unchecked)) => unchecked.advice(),
        (Some(_), None) => {
            "Nothing is urgent. FROM rocklake_verify() explains the warnings.".into()
        }
        (None, None) => "Nothing to do.".into(),
    }
}
