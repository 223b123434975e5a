//! One file per SQL function: arguments in, rows out.

mod analysis;
mod browse;
mod scan;
mod source;
mod use_catalog;

use crate::duck::Function;

pub fn all() -> impl Iterator<Item = &'static Function> {
    [&use_catalog::FUNCTION, &scan::SCAN, &scan::GET]
        .into_iter()
        .chain(analysis::ALL.iter().copied())
        .chain(browse::ALL.iter().copied())
}
