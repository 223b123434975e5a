//! A parent is visible whenever its child is.

pub mod column_types;
pub mod columns;
pub mod files;
pub mod inlined;
pub mod layouts;
pub mod lost_columns;
pub mod mappings;
pub mod objects;
mod outliving;
pub mod settings;
