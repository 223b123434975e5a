//! Tests of the layers below DuckDB, on real SlateDB databases. They share one binary to save build time.

// The builder's command line uses other parts of it than these tests do.
#[allow(dead_code, unused_imports)]
#[path = "../lake/builder/mod.rs"]
mod builder;
mod checks;
mod properties;
mod random_lakes;
mod reader;
mod repairs;
mod support;
