//! Small helpers for the wording of messages.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt::Display;

const LONGEST_NAME: usize = 200;

/// Text from a catalog, short enough for a message and [`printable`].
pub fn clipped(text: &str) -> Cow<'_, str> {
    match text.char_indices().nth(LONGEST_NAME) {
        Some((end, _)) => format!("{}…", printable(&text[..end])).into(),
        None => printable(text),
    }
}

/// Spells out the characters that a terminal would obey rather than show, such as `\u{1b}` and `\n`.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(steers_terminal) {
        return text.into();
    }
    let mut shown = String::new();
    for character in text.chars() {
        if steers_terminal(character) {
            shown.extend(character.escape_debug());
        } else {
            shown.push(character);
        }
    }
    shown.into()
}

fn steers_terminal(character: char) -> bool {
    let reorders_text = matches!(character, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
    character.is_control() || reorders_text
}

/// Without a copy if it is in lower case already.
pub fn in_lower_case(text: &str) -> Cow<'_, str> {
    if text.bytes().any(|byte| byte.is_ascii_uppercase()) {
        text.to_ascii_lowercase().into()
    } else {
        text.into()
    }
}

/// `1 file`, `2 files`.
pub fn counted(number: impl Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// The few names that a person may have meant by `typed`, the likeliest first.
pub fn nearest<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    const MOST: usize = 3;
    const LEAST_LIKENESS: f64 = 0.8;
    let typed = clipped(typed.trim()).to_lowercase();
    let mut near = Vec::new();
    for name in BTreeSet::from_iter(names) {
        let own = clipped(name).to_lowercase();
        let likeness = strsim::jaro_winkler(&own, &typed);
        let holds_typed = typed.len() >= 3 && own.contains(&typed);
        if likeness >= LEAST_LIKENESS || holds_typed {
            near.push((likeness, name));
        }
    }
    near.sort_by(|a, b| b.0.total_cmp(&a.0));
    near.into_iter().take(MOST).map(|(_, name)| name).collect()
}
