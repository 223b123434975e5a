//! A call to paste. Its lines fit the page, and are valid SQL however they are joined.

use unicode_width::UnicodeWidthStr;

use super::{Item, VALUE_WIDTH};
use crate::embedded::literal;
use crate::functions::page::pieces;
use crate::text::printable;

const INDENT: &str = "  ";
/// Leaves room for the indent, the quotes, and ` ||` or `]);`.
const PIECE_WIDTH: usize = VALUE_WIDTH - 7;

pub struct Command {
    function: &'static str,
    /// Each as words between which a line may break.
    arguments: Vec<Vec<String>>,
}

impl Command {
    pub fn new(function: &'static str) -> Self {
        Self {
            function,
            arguments: Vec::new(),
        }
    }

    pub fn first(&mut self, value: &str) {
        self.arguments.push(words_of(value));
    }

    pub fn text(&mut self, name: &str, value: &str) {
        self.named(name, words_of(value));
    }

    pub fn texts(&mut self, name: &str, values: &[String]) {
        let mut words = separated(values.iter().map(|value| words_of(value)));
        words.insert(0, "[".into());
        words.push("]".into());
        self.named(name, words);
    }

    pub fn flag(&mut self, name: &str) {
        self.named(name, vec!["true".into()]);
    }

    fn named(&mut self, name: &str, mut words: Vec<String>) {
        words.insert(0, format!("{name}:="));
        self.arguments.push(words);
    }

    pub fn into_item(self) -> Item {
        let mut words = separated(self.arguments);
        if let Some(last) = words.last_mut() {
            *last += ");";
        }
        let mut lines = Vec::new();
        let mut line = format!("CALL {}(", self.function);
        for word in words {
            let gap = if line.ends_with([',', '|']) { " " } else { "" };
            if line.width() + gap.len() + word.width() > VALUE_WIDTH {
                lines.push(std::mem::replace(&mut line, INDENT.into()));
            } else {
                line += gap;
            }
            line += &word;
        }
        lines.push(line);
        Item {
            name: "run".into(),
            lines,
        }
    }
}

fn separated(groups: impl IntoIterator<Item = Vec<String>>) -> Vec<String> {
    let mut words = Vec::<String>::new();
    for group in groups {
        if let Some(last) = words.last_mut() {
            last.push(',');
        }
        words.extend(group);
    }
    words
}

/// A long text becomes several literals with `||` between them.
fn words_of(text: &str) -> Vec<String> {
    let quotes = text.matches('\'').count();
    let width = PIECE_WIDTH.saturating_sub(quotes).max(PIECE_WIDTH / 2);
    let pieces = pieces(&printable(text), width);
    let mut words: Vec<_> = pieces.iter().map(|piece| literal(piece)).collect();
    for word in words.iter_mut().rev().skip(1) {
        *word += " ||";
    }
    words
}
