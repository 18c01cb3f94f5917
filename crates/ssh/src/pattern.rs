//! OpenSSH's patterns: `*` and `?`, and lists in which `!` excludes.

pub fn matches(pattern: &str, text: &str) -> bool {
    let (pattern, text) = (pattern.as_bytes(), text.as_bytes());
    let (mut at, mut place, mut last_star) = (0, 0, None);
    while place < text.len() {
        match (pattern.get(at), last_star) {
            (Some(b'*'), _) => (at, last_star) = (at + 1, Some((at + 1, place))),
            (Some(&byte), _) if byte == b'?' || byte == text[place] => (at, place) = (at + 1, place + 1),
            (_, Some((after, from))) => (at, place, last_star) = (after, from + 1, Some((after, from + 1))),
            (_, None) => return false,
        }
    }
    pattern[at..].iter().all(|byte| *byte == b'*')
}

/// Whether some pattern matches, and no negated one does.
pub fn selects<'a>(patterns: impl IntoIterator<Item = &'a str>, text: &str) -> bool {
    let mut is_selected = false;
    for pattern in patterns {
        match pattern.strip_prefix('!') {
            Some(excluded) if matches(excluded, text) => return false,
            Some(_) => {}
            None => is_selected |= matches(pattern, text),
        }
    }
    is_selected
}

pub fn is_literal(pattern: &str) -> bool {
    !pattern.contains(['*', '?', '!'])
}
