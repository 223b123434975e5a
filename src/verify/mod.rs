//! The checks of every kind of catalog, as one list to choose from.

mod baseline;
mod omissions;
mod registry;
mod selection;

pub use baseline::{Baseline, CATALOG_ROLLED_BACK, PastRepair};
pub use omissions::omissions;
pub use registry::{AppliesTo, Registered, list_checks_of_other_kinds, registry};
pub use selection::choose_checks;
