//! Small helpers for the wording of messages.

use std::borrow::Cow;
use std::fmt::Display;

const LONGEST_NAME: usize = 200;

/// Text from a catalog, short enough for a message.
pub fn clipped(text: &str) -> Cow<'_, str> {
    match text.char_indices().nth(LONGEST_NAME) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}

/// `1 file`, `2 files`.
pub fn counted(number: impl Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}
