//! The stages at which RockLake's own checks run, and what they see besides the lake's rows.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use super::serving::LakeWide;
use crate::catalog::Header;
use crate::catalog::system::PackedMeta;
use crate::checks::engine::{FileSlice, Model, Report, Rule, TableRows, Totals};
use crate::lake::TableId;
use crate::rocklake::decode::BadRow;
use crate::rocklake::file_index::IndexFaults;
use crate::rocklake::history::Timeline;
use crate::rocklake::own_rows::OwnRows;
use crate::store::{Damage, Database};

pub type OwnRule = Rule<OwnStage>;

pub enum OwnStage {
    /// For each row that cannot be used.
    BadRow(fn(&BadRow, &mut Report)),
    Definitions(fn(&Model, &Stored, &mut Report) -> usize),
    Table(fn(&TableRows, &Stored, &mut Report) -> usize),
    /// For a slice of files, after its index entries were compared with its rows.
    FileIndex(fn(&FileSlice, &IndexFaults, &mut Report)),
    Totals(fn(&Totals, &Stored, &mut Report) -> usize),
    /// Last, when every block that will be read has been.
    Storage(fn(&StorageState, &mut Report) -> usize),
}

pub struct Stored<'a> {
    pub header: &'a Header,
    pub own: &'a OwnRows,
    pub timeline: &'a Timeline,
    /// For each table with packed metadata, what that would hold if it were made now.
    pub packed_from: BTreeMap<TableId, PackedMeta>,
    /// Found once, by the first table that needs it.
    pub lake_wide: OnceLock<LakeWide>,
}

pub struct StorageState<'a> {
    pub damage: Vec<Damage>,
    /// `None` if no manifest could be read.
    pub database: Option<&'a Database>,
}
