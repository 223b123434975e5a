//! A catalog of either kind, as a source or a target.

use std::fmt;

use crate::checks::{Options, Outcome};
use crate::error::Result;
use crate::store::{Call, Location};
use crate::{catalog, ducklake, rocklake};

#[derive(Clone)]
pub enum Place {
    RockLake(catalog::Source),
    DuckLake(ducklake::Source),
}

impl Place {
    /// The same catalog, with its files there.
    pub(super) fn over(mut self, data_root: Option<Location>) -> Self {
        match &mut self {
            Self::RockLake(source) => source.data_root = data_root,
            Self::DuckLake(source) => source.data_root = data_root,
        }
        self
    }

    pub(super) fn verify(&self, call: &Call, options: &Options) -> Result<Outcome> {
        match self {
            Self::RockLake(source) => Ok(rocklake::open_and_verify(call, source, options)?.1),
            Self::DuckLake(source) => ducklake::verify(call, source, options),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::RockLake(source) => source.location.fmt(out),
            Self::DuckLake(source) => source.address.fmt(out),
        }
    }
}
