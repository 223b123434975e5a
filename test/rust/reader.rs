//! Our reader against SlateDB's own.
