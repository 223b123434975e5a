//! A file that a client wrote and committed, and that RockLake did not register.

use std::rc::Rc;

use super::context::Context;
use crate::files::{Footer, Lookup};
use crate::lake::TableId;
use crate::repair::draft::{Planned, manual};

pub struct LostFile {
    /// Relative to the table's directory.
    pub path: String,
    pub size: u64,
    pub footer: Rc<Footer>,
}

impl LostFile {
    pub fn read(table_id: TableId, full_path: &str, context: &Context) -> Planned<Self> {
        let listing = context.listing()?;
        let Lookup::Listed(object) = listing.find(full_path) else {
            return manual("The file is gone.");
        };
        let Some(footer) = context.footer_of(object)? else {
            return manual(
                "The file's footer cannot be read, so its commit may never have finished.",
            );
        };
        let Some(path) = full_path.strip_prefix(&context.directory_of(table_id)) else {
            return manual("The file is not below the table's present directory.");
        };
        Ok(Self {
            path: path.into(),
            size: object.size,
            footer,
        })
    }
}
