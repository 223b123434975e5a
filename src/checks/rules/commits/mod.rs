//! What each commit meant to do, against the rows that begin and end at its snapshot.
//!
//! A snapshot that records no changes proves nothing.

pub mod alterations;
mod choices;
pub mod creations;
pub mod deletes;
pub mod drops;
pub mod ends;
pub mod flushes;
pub mod inserts;
mod ledger;
pub mod loss;
pub mod merges;
pub mod past;
mod ranges;
mod reading;
pub mod recovery;
mod sums;
mod traces;
pub mod vanished_rows;
mod verdicts;
