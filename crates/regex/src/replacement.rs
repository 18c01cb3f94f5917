//! The replacement text of `re.sub`.

use crate::{Error, Match, Regex, Result};

/// Text, each followed by a group.
pub(crate) struct Replacement(Vec<(String, Option<usize>)>);

impl Replacement {
    pub(crate) fn parse(source: &str, regex: &Regex) -> Result<Self> {
        let (mut parts, mut text, mut rest) = (Vec::new(), String::new(), source);
        while let Some((before, after)) = rest.split_once('\\') {
            text.push_str(before);
            let letter = after.chars().next().ok_or_else(|| Error("bad escape (end of pattern)".into()))?;
            rest = &after[letter.len_utf8()..];
            if let Some((c, length)) = crate::translate::octal(after, letter == '0') {
                text.push(c);
                rest = &after[length..];
                continue;
            }
            let name;
            match letter {
                'g' => {
                    let parts = rest.strip_prefix('<').and_then(|rest| rest.split_once('>'));
                    (name, rest) = parts.ok_or_else(|| Error("missing <name> after \\g".into()))?;
                }
                '1'..='9' => {
                    (name, rest) = after.split_at(after.bytes().take(2).take_while(u8::is_ascii_digit).count())
                }
                _ => {
                    match "abtnvfr".find(letter) {
                        Some(index) => text.push(char::from(7 + index as u8)),
                        None if letter.is_ascii_alphabetic() => return Err(Error(format!("bad escape \\{letter}"))),
                        None if letter == '\\' => text.push(letter),
                        None => text.extend(['\\', letter]),
                    }
                    continue;
                }
            }
            let group =
                name.parse().ok().or_else(|| regex.group_index(name)).filter(|group| *group <= regex.group_count());
            let group = group.ok_or_else(|| Error(format!("invalid group reference {name}")))?;
            parts.push((std::mem::take(&mut text), Some(group)));
        }
        parts.push((text + rest, None));
        Ok(Self(parts))
    }

    pub(crate) fn expand(&self, found: &Match, out: &mut String) {
        for (text, group) in &self.0 {
            out.push_str(text);
            out.push_str(group.and_then(|group| found.group(group)).unwrap_or_default());
        }
    }
}
