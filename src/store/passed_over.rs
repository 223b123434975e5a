//! Names that a listing has to leave out.

use std::fmt;

use super::Location;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Obstacle {
    NotUtf8,
    ControlCharacter,
    /// An empty segment, `.` or `..`, which HTTP clients rewrite.
    OddSegment,
    LinkLoop,
    Forbidden,
}

/// What keeps `object_store` from requesting this key, if anything does.
pub(super) fn obstacle_in(key: &[u8]) -> Option<Obstacle> {
    let Ok(key) = std::str::from_utf8(key) else {
        return Some(Obstacle::NotUtf8);
    };
    // XML cannot hold the last two, so a listing does not give them as they are.
    let has_control = key
        .bytes()
        .fold(false, |has, byte| has | byte.is_ascii_control());
    if has_control || !key.is_ascii() && key.contains(['\u{FFFE}', '\u{FFFF}']) {
        return Some(Obstacle::ControlCharacter);
    }
    if key.split('/').any(|part| matches!(part, "" | "." | "..")) {
        return Some(Obstacle::OddSegment);
    }
    None
}

/// An object, or a local directory with all that is in it.
#[derive(Debug, Clone)]
pub struct PassedOver {
    /// Its place, with every byte that is not fit to print escaped.
    pub url: String,
    /// The key that a path to it comes to, once empty segments are dropped.
    pub plain_key: String,
    pub obstacle: Obstacle,
}

impl PassedOver {
    pub(super) fn new(store: &Location, key: &[u8], obstacle: Obstacle) -> Self {
        let mut url = store.at(Default::default()).to_string();
        for chunk in key.utf8_chunks() {
            for character in chunk.valid().chars() {
                if character.is_control() {
                    url.extend(character.escape_default());
                } else {
                    url.push(character);
                }
            }
            url.extend(chunk.invalid().escape_ascii().map(char::from));
        }
        let text = String::from_utf8_lossy(key);
        let segments: Vec<_> = text.split('/').filter(|part| !part.is_empty()).collect();
        Self {
            url,
            plain_key: segments.join("/"),
            obstacle,
        }
    }

    pub fn reason(&self) -> &'static str {
        match self.obstacle {
            Obstacle::NotUtf8 => "its name is not UTF-8",
            Obstacle::ControlCharacter => "its name holds a control character",
            Obstacle::OddSegment => "its key holds //, /./ or /../",
            Obstacle::LinkLoop => "it is a link that leads in a circle",
            Obstacle::Forbidden => "permission to read it is denied",
        }
    }
}

impl fmt::Display for PassedOver {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} ({})", self.url, self.reason())
    }
}
