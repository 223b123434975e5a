//! A baseline: which catalog was checked, how far it had come, and which findings were accepted.

mod format;
mod known;
mod lineage;
mod saved;

pub use format::Baseline;
pub use known::PastRepair;
pub use lineage::CATALOG_ROLLED_BACK;

use crate::checks::{Options, Outcome};
use crate::error::Result;

impl Baseline {
    /// Marks the known findings, and reports a rollback. Another catalog's baseline is a bad argument.
    pub fn apply(
        &self,
        outcome: &mut Outcome,
        options: &Options,
        repairs: &[PastRepair],
    ) -> Result<()> {
        let standing = self.standing_of(outcome)?;
        if standing.is_same_catalog() {
            self.mark_known(outcome, repairs);
        }
        standing.report(outcome, options);
        Ok(())
    }
}
