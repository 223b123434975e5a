//! Guesses where a listing could be cut, from the keys of its last page. A bad guess costs one request and no more.

use std::cmp::Ordering;

/// Texts past the page from `first` to `last`, the nearest first. They all start with the first `root` bytes.
///
/// What the page's keys have in common is the prefix of a page or more. Each cut skips the rest of a shorter prefix, so
/// the cuts lie ever further apart, and the middle one halves the digits that are in doubt, however long the keys are.
pub(super) fn cuts_past(first: &str, last: &str, root: usize) -> Vec<String> {
    let pairs = last.char_indices().zip(first.chars());
    let shared = pairs.take_while(|((_, own), other)| own == other);
    let shared: Vec<_> = shared.map(|(own, _)| own).collect();
    let mut cuts = Vec::new();
    for &(at, character) in shared.iter().rev().filter(|(at, _)| *at >= root) {
        cuts.extend(likely_after(character).map(|next| format!("{}{next}", &last[..at])));
    }
    cuts
}

/// What other keys may have in its place. Hex digits count up, and names spread over the alphabet.
fn likely_after(character: char) -> impl Iterator<Item = char> {
    let likely = match character {
        '0'..='9' | 'a'..='f' => "0123456789abcdefgnt",
        'g'..='z' => "jmpsvy{",
        'A'..='Z' => "DHLPTXa",
        _ => "0Aa{\u{400}\u{3000}\u{6000}\u{ac00}",
    };
    likely.chars().filter(move |next| *next > character)
}

/// Stores list by bytes or, if they keep real directories, with `/` before every other character.
const ORDERS: [fn(&str, &str) -> Ordering; 2] = [str::cmp, |a, b| a.split('/').cmp(b.split('/'))];

/// Whether it is so in both orders.
pub(super) fn is_before(key: &str, other: &str) -> bool {
    ORDERS.iter().all(|order| order(key, other).is_lt())
}

/// Whether they are in one of the orders.
pub(super) fn are_in_order<'a>(keys: impl Iterator<Item = &'a str> + Clone) -> bool {
    ORDERS
        .iter()
        .any(|order| keys.clone().is_sorted_by(|a, b| order(a, b).is_lt()))
}
