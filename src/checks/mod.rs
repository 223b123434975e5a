//! The checker: an engine that reads a lake in stages, and the rules that hold for every DuckLake.

pub mod engine;
pub mod rules;

pub use engine::{
    Category, Check, CheckRun, Edit, FileDepth, Finding, Fix, Group, NextIds, Options, Outcome,
    Priority, Remedy, Vitals,
};
