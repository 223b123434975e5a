//! Text for a person, cut into rows that the shell shows whole.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::text::printable;

/// Breaks at spaces. A word that is longer than a line starts its own, so that its pieces stand below each other.
pub fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        let word = printable(word);
        match lines.last_mut() {
            Some(line) if line.width() + 1 + word.width() <= width => {
                line.extend([" ", word.as_ref()]);
            }
            _ => lines.extend(pieces(&word, width)),
        }
    }
    lines
}

/// Together they are `text`, and none is wider than `width`.
pub fn pieces(text: &str, width: usize) -> Vec<String> {
    let mut pieces = Vec::new();
    let mut piece = String::new();
    for character in text.chars() {
        if piece.width() + character.width().unwrap_or(0) > width {
            pieces.push(std::mem::take(&mut piece));
        }
        piece.push(character);
    }
    pieces.push(piece);
    pieces
}
