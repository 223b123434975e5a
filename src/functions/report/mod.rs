//! `rocklake_report`: the checks as a page for a person, in an 80-column shell.

mod command;
mod faults;
mod plan;
mod signs;

use super::findings::{self, CHECKING, SELECTION};
use super::page::wrap;
use super::source::{CATALOG, CHECKPOINT, LAKE, STORAGE};
use crate::duck::Type::Text;
use crate::duck::{Columns, Function, Request, Rows, cells};
use crate::error::Result;

/// With the other two columns and the shell's borders, this makes 80.
const VALUE_WIDTH: usize = 53;
/// The shell leaves out rows past these.
const PAGE_LINES: usize = 40;

pub static FUNCTION: Function = Function {
    name: "rocklake_report",
    summary: "Runs every check and returns a short page to read: vital signs, worst findings, affected tables and what to do.",
    positional: None,
    named: &[CATALOG, LAKE, STORAGE, CHECKPOINT, CHECKING, SELECTION],
    columns: Columns::Fixed(&[("section", Text), ("item", Text), ("value", Text)]),
    run,
};

struct Item {
    /// At most 9 characters.
    name: String,
    lines: Vec<String>,
}

impl Item {
    fn new(name: &str, text: impl AsRef<str>) -> Self {
        Self {
            name: name.into(),
            lines: wrap(text.as_ref(), VALUE_WIDTH),
        }
    }
}

fn run(request: &Request, rows: &mut Rows) -> Result<()> {
    let (outcome, options) = findings::check_with_options(request)?;
    let catalog = signs::vital_signs(&outcome);
    let checks = signs::checks_run(&outcome, &options, request.call.elapsed_ms());
    let serving = faults::served_wrongly(&outcome);
    let tables = faults::affected_tables(&outcome);
    let next = plan::steps(&outcome, &options, request.arguments);
    let others = [&catalog, &checks, &serving, &tables, &next];
    let used: usize = others
        .into_iter()
        .flatten()
        .map(|item| item.lines.len())
        .sum();
    let findings = faults::worst_findings(&outcome, PAGE_LINES.saturating_sub(used));
    let sections = [
        ("catalog", catalog),
        ("checks", checks),
        ("findings", findings),
        ("serving", serving),
        ("tables", tables),
        ("next", next),
    ];
    for (section, items) in sections {
        for item in items {
            for (position, line) in item.lines.iter().enumerate() {
                let name = if position == 0 { &item.name } else { "" };
                rows.push(cells![section, name, line])?;
            }
        }
    }
    Ok(())
}
