//! The middle of the report: the worst findings, and the tables that they hurt.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::Item;
use crate::checks::rules::files::unchecked::FILES_UNCHECKED;
use crate::checks::{Finding, Outcome, Priority};
use crate::lake::TableId;
use crate::text::counted;

const MOST_TABLES: usize = 5;

/// The totals and the worst finding come even if there is no `room`.
pub fn worst_findings(outcome: &Outcome, room: usize) -> Vec<Item> {
    let mut items = vec![Item::new("total", totals(outcome))];
    // The other sections show these.
    let is_shown = |own: &&Finding| own.is_about_serving() || own.check.is(&FILES_UNCHECKED);
    let findings: Vec<_> = outcome
        .new_findings()
        .filter(|own| !is_shown(own))
        .collect();
    // One finding of each check, so that a thousand of one kind hide no other.
    let kinds: Vec<_> = findings
        .chunk_by(|a, b| a.priority == b.priority && a.check.is(b.check))
        .collect();
    let mut lines = 1;
    for (position, kind) in kinds.iter().enumerate() {
        let item = first_of(kind);
        lines += item.lines.len();
        let rest = summary_of(&kinds[position + 1..]);
        if position > 0 && lines + rest.lines.len() > room {
            items.push(summary_of(&kinds[position..]));
            break;
        }
        items.push(item);
    }
    items
}

/// Names the kinds for which there is no room. It has no lines if there are none.
fn summary_of(kinds: &[&[&Finding]]) -> Item {
    const MOST_NAMED: usize = 2;
    if kinds.is_empty() {
        return Item::new("more", "");
    }
    let named = kinds.iter().take(MOST_NAMED).map(|kind| kind[0].check.id);
    let mut text = named.collect::<Vec<_>>().join(", ");
    if kinds.len() > MOST_NAMED {
        text += &format!(" and {} more", kinds.len() - MOST_NAMED);
    }
    Item::new("more", format!("{text}: FROM rocklake_doctor.findings();"))
}

fn totals(outcome: &Outcome) -> String {
    let total = |priority: Priority| {
        let found = outcome.occurrences(|own| own.priority == priority && !own.is_known);
        format!("{found} {}", priority.name())
    };
    let new = [Priority::P0, Priority::P1, Priority::P2]
        .map(total)
        .join(", ");
    match outcome.occurrences(|own| own.is_known) {
        0 => new,
        known => format!("{new}; {known} known from the baseline"),
    }
}

fn first_of(kind: &[&Finding]) -> Item {
    let first = kind[0];
    let mut text = format!("{}: {}", first.check.id, first.message);
    let more = kind[1..]
        .iter()
        .map(|own| own.occurrences)
        .fold(0, u64::saturating_add);
    if more > 0 {
        text += &format!(" (and {more} more)");
    }
    Item::new(first.priority.name(), text)
}

/// The first such table. The section on tables has the others.
pub fn served_wrongly(outcome: &Outcome) -> Vec<Item> {
    let first = outcome.new_findings().find(|own| own.is_about_serving());
    Vec::from_iter(first.map(|own| Item::new(own.priority.name(), &own.message)))
}

struct Harm {
    priority: Priority,
    /// Of the finding that affects most. Two findings may count the same rows, so they are not added up.
    rows: Option<u64>,
    errors: u64,
}

/// The gravest first, then those with the most rows affected.
pub fn affected_tables(outcome: &Outcome) -> Vec<Item> {
    let Some(outline) = &outcome.outline else {
        return Vec::new();
    };
    let mut harms = Vec::from_iter(harm_by_table(outcome));
    harms.sort_by_key(|(_, harm)| (harm.priority, Reverse(harm.rows)));
    let mut items = Vec::new();
    for (id, harm) in harms.iter().take(MOST_TABLES) {
        let mut text = format!(
            "{}: {}",
            outline.names.label(*id),
            counted(harm.errors, "error")
        );
        if let Some(rows) = harm.rows {
            let or_more = if harm.errors > 1 { " or more" } else { "" };
            text += &format!(", {}{or_more} affected", counted(rows, "row"));
        }
        items.push(Item::new(harm.priority.name(), text));
    }
    if harms.len() > MOST_TABLES {
        let rest = harms.len() - MOST_TABLES;
        items.push(Item::new(
            "more",
            format!("{rest} more: FROM rocklake_doctor.table_health();"),
        ));
    }
    items
}

fn harm_by_table(outcome: &Outcome) -> BTreeMap<TableId, Harm> {
    let mut harms = BTreeMap::new();
    for finding in outcome.new_findings().filter(|own| own.priority.is_error()) {
        let Some(table_id) = finding.table_id else {
            continue;
        };
        // Findings come gravest first.
        let harm = harms.entry(table_id).or_insert(Harm {
            priority: finding.priority,
            rows: None,
            errors: 0,
        });
        harm.errors = harm.errors.saturating_add(finding.occurrences);
        harm.rows = harm.rows.max(finding.rows_affected);
    }
    harms
}
