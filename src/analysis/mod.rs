//! The catalog as DuckLake's tables, and differences between two of its states.
