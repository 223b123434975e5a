//! One file per SQL function: arguments in, rows out.

mod analysis;
mod audit;
mod baseline;
mod browse;
mod checks;
mod copy;
mod diagnose;
mod files;
mod findings;
mod gate;
mod help;
mod inspect;
mod page;
mod read;
mod repair;
mod report;
mod rewind;
mod scan;
mod source;
mod sweep;
mod use_catalog;
mod verify;
mod verify_part;

use crate::duck::Function;

pub fn all() -> impl Iterator<Item = &'static Function> {
    [
        &use_catalog::FUNCTION,
        &inspect::FUNCTION,
        &scan::SCAN,
        &scan::GET,
        &verify::VERIFY,
        &verify::REPORT,
        &verify_part::FUNCTION,
        &diagnose::FUNCTION,
        &report::FUNCTION,
        &baseline::FUNCTION,
        &checks::FUNCTION,
        &help::FUNCTION,
        &files::FUNCTION,
        &read::FUNCTION,
        &repair::REPAIR,
        &rewind::RESTORE,
        &rewind::REVERT,
        &repair::UNDO,
        &audit::FUNCTION,
        &sweep::FUNCTION,
        &copy::COPY,
        &copy::REBUILD,
    ]
    .into_iter()
    .chain(analysis::ALL.iter().copied())
    .chain(browse::ALL.iter().copied())
}
