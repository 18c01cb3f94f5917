//! Node sets, as cluster tools and our own output write them: `node[002-003,005]`.

use crate::address::is_number;

/// Whether this is the inside of a node set's brackets.
fn is_number_list(inside: &str) -> bool {
    inside.split(',').all(|item| item.split_once('-').map_or(is_number(item), |(a, b)| is_number(a) && is_number(b)))
}

/// Splits at the commas that stand outside a node set's brackets.
pub fn split_outside(pattern: &str) -> Vec<&str> {
    let (mut parts, mut start, mut inside_until) = (Vec::new(), 0, 0);
    for (at, character) in pattern.char_indices() {
        match character {
            '[' => {
                let inside = pattern[at + 1..].split_once(']').filter(|(inside, _)| is_number_list(inside));
                inside_until = inside.map_or(0, |(inside, _)| at + 1 + inside.len());
            }
            ',' if at >= inside_until => {
                parts.push(&pattern[start..at]);
                start = at + 1;
            }
            _ => {}
        }
    }
    parts.push(&pattern[start..]);
    parts
}

/// The names in a node set. `None` if it is none, or has more than `limit` names.
pub fn expand(term: &str, limit: usize) -> Option<Vec<String>> {
    let mut pieces = term.split('[');
    let mut names = vec![pieces.next().filter(|first| first.len() < term.len())?.to_owned()];
    for piece in pieces {
        let (inside, rest) = piece.split_once(']').filter(|(inside, _)| is_number_list(inside))?;
        let mut numbers = Vec::new();
        for item in inside.split(',') {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            let (width, range) = (first.len(), first.parse::<u64>().ok()?..=last.parse().ok()?);
            numbers.extend(range.take(limit + 1).map(|number| format!("{number:0width$}")));
            if numbers.len().saturating_mul(names.len()) > limit {
                return None;
            }
        }
        names = names.iter().flat_map(|name| numbers.iter().map(move |it| format!("{name}{it}{rest}"))).collect();
    }
    Some(names)
}
