//! Looks for many texts at once. An automaton would take a hundred bytes for each byte of a large vaulted file, and
//! would have to be built again for each new secret.

use std::ops::Range;

use foldhash::{HashMap, HashSet};

/// A shorter text is not looked for.
pub(crate) const SHORTEST: usize = 4;

type Edge = [u8; SHORTEST];

#[derive(Default)]
pub(crate) struct Finder {
    texts: HashSet<Box<[u8]>>,
    /// By their first bytes, the lengths that texts have, the longest first.
    lengths: HashMap<Edge, Vec<usize>>,
    /// Rules out most places before a long text is hashed.
    outlines: HashSet<(Edge, usize, Edge)>,
}

fn outline(text: &[u8]) -> Option<(Edge, usize, Edge)> {
    Some((*text.first_chunk()?, text.len(), *text.last_chunk()?))
}

impl Finder {
    pub fn add(&mut self, text: &str) {
        self.texts.insert(text.as_bytes().into());
        let Some(outline @ (start, length, _)) = outline(text.as_bytes()) else { return };
        self.outlines.insert(outline);
        let lengths = self.lengths.entry(start).or_default();
        if let Err(at) = lengths.binary_search_by(|known| length.cmp(known)) {
            lengths.insert(at, length);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.texts.is_empty()
    }

    /// Whether this very text was added, however short.
    pub fn has(&self, text: &str) -> bool {
        self.texts.contains(text.as_bytes())
    }

    /// Every match, from the left, and the longest first of those that start at one place.
    pub fn find<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = Range<usize>> + 'a {
        let starts = text.array_windows().enumerate().filter_map(|(at, start)| Some((at, self.lengths.get(start)?)));
        starts.flat_map(|(at, lengths)| lengths.iter().map(move |length| at..at + length)).filter(|place| {
            let part = text.get(place.clone()).unwrap_or_default();
            outline(part).is_some_and(|outline| self.outlines.contains(&outline)) && self.texts.contains(part)
        })
    }
}

/// Puts `mask` in place of the matches, and one for all that overlap.
pub(crate) fn masked(text: &str, matches: impl Iterator<Item = Range<usize>>, mask: &str) -> String {
    let (mut masked, mut done) = (String::new(), 0);
    for Range { start, end } in matches {
        if start >= done {
            masked.extend([&text[done..start], mask]);
        }
        done = done.max(end);
    }
    masked + &text[done..]
}
