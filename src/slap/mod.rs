//! Slap's stored layout.
