//! Shell patterns.

/// Python's `fnmatch.fnmatchcase`: `*` and `?` match slashes and dots too.
pub fn fnmatch(pattern: &str, text: &str) -> bool {
    let (mut pattern, mut text) = (pattern, text);
    let mut last_star = None;
    loop {
        if let Some(rest) = pattern.strip_prefix('*') {
            pattern = rest;
            last_star = Some((pattern, text));
            continue;
        }
        let Some(c) = text.chars().next() else { return pattern.is_empty() };
        if let Some(rest) = step(pattern, c) {
            (pattern, text) = (rest, &text[c.len_utf8()..]);
        } else if let Some((after, from)) = last_star {
            (pattern, text) = (after, &from[from.ceil_char_boundary(1)..]);
            last_star = Some((pattern, text));
        } else {
            return false;
        }
    }
}

/// The rest of the pattern, if its first element matches `c`.
fn step(pattern: &str, c: char) -> Option<&str> {
    let first = pattern.chars().next()?;
    let rest = &pattern[first.len_utf8()..];
    let body = rest.strip_prefix('!').unwrap_or(rest);
    let close = if first == '[' { body.match_indices(']').find(|(at, _)| *at > 0) } else { None };
    let Some((end, _)) = close else { return (first == '?' || first == c).then_some(rest) };
    let (mut members, mut found) = (body[..end].chars(), false);
    while let Some(low) = members.next() {
        let is_range = members.as_str().len() > 1 && members.as_str().starts_with('-');
        let high = if is_range { members.nth(1)? } else { low };
        found |= (low..=high).contains(&c);
    }
    (found != rest.starts_with('!')).then(|| &body[end + 1..])
}

#[cfg(test)]
mod tests {
    #[test]
    fn patterns() {
        for (pattern, text, expected) in [
            ("*.txt", "a/b.txt", true),
            ("w?b*1", "wéb011", true),
            ("[a-c]", "d", false),
            ("[!a-c]x", "dx", true),
            ("[]-]", "-", true),
            ("[a", "[a", true),
            ("a*", "", false),
        ] {
            assert_eq!(super::fnmatch(pattern, text), expected, "{pattern}");
        }
    }
}
