//! `text.format(...)`

use callsheet_value::{Dict, Error, Moment, Value};

use super::spec::Spec;
use crate::access::{find_attribute, find_item};
use crate::methods::moments;
use crate::{Result, bail};

pub fn braces(format: &str, positional: &[Value], named: &Dict) -> Result<String> {
    Formatter { positional, named, next: 0, numbered: false }.text(format, false)
}

struct Formatter<'a> {
    positional: &'a [Value],
    named: &'a Dict,
    /// The argument that `{}` stands for.
    next: usize,
    /// Whether a field has had a number of its own.
    numbered: bool,
}

impl Formatter<'_> {
    fn text(&mut self, mut rest: &str, nested: bool) -> Result<String> {
        let mut result = String::new();
        while let Some(at) = rest.find(['{', '}']) {
            let (brace, after) = rest[at..].split_at(1);
            result.push_str(&rest[..at]);
            if let Some(after) = after.strip_prefix(brace) {
                result.push_str(brace);
                rest = after;
                continue;
            }
            let mut depth = 1;
            let end = after.find(|c| {
                depth += i32::from(c == '{') - i32::from(c == '}');
                depth == 0
            });
            let Some(end) = end.filter(|_| brace == "{") else {
                bail!("Single '{brace}' encountered in format string")
            };
            result += &self.field(&after[..end], nested)?;
            rest = &after[end + 1..];
        }
        Ok(result + rest)
    }

    fn field(&mut self, field: &str, nested: bool) -> Result<String> {
        let mut in_brackets = false;
        let halves = field.split_once(|c| {
            in_brackets = c == '[' || in_brackets && c != ']';
            c == ':' && !in_brackets
        });
        let (path, spec) = halves.unwrap_or((field, ""));
        let value = match path.split_once('!') {
            Some((path, letter)) => {
                let value = self.argument(path)?;
                let text = letter.parse().ok().and_then(|letter| super::converted(&value, letter));
                text.ok_or_else(|| Error::new(format!("Unknown conversion specifier {letter}")))?.into()
            }
            None => self.argument(path)?,
        };
        if nested && spec.contains('{') {
            bail!("Max string recursion exceeded");
        }
        match (self.text(spec, true)?, value.as_moment()) {
            (spec, _) if spec.is_empty() => Ok(value.to_text()),
            (spec, Some(moment @ (Moment::Date(_) | Moment::DateTime(..)))) => moments::format(moment, spec.into()),
            (spec, _) => Spec::parse(&spec, value.as_str().is_some())?.value(&value),
        }
    }

    fn argument(&mut self, path: &str) -> Result<Value> {
        let end_of_name = |text: &str| text.find(['.', '[']).unwrap_or(text.len());
        let (name, mut rest) = path.split_at(end_of_name(path));
        let found = match name.parse::<usize>() {
            Ok(index) => {
                self.numbered = true;
                self.positional.get(index)
            }
            Err(_) if name.is_empty() => {
                self.next += 1;
                self.positional.get(self.next - 1)
            }
            Err(_) => self.named.get(name),
        };
        if self.numbered && self.next > 0 {
            bail!("cannot switch between manual and automatic field numbering");
        }
        let mut found = found.cloned();
        while let Some(owner) = found.as_ref().filter(|_| !rest.is_empty()) {
            let part;
            if let Some(after) = rest.strip_prefix('.') {
                (part, rest) = after.split_at(end_of_name(after));
                found = find_attribute(owner, part).or(find_item(owner, &part.into())?);
            } else {
                (part, rest) = rest
                    .strip_prefix('[')
                    .and_then(|rest| rest.split_once(']'))
                    .ok_or_else(|| Error::new("Missing ']' in format string"))?;
                found = find_item(owner, &part.parse::<usize>().map_or(part.into(), Value::from))?;
            }
        }
        found.ok_or_else(|| Error::new(format!("the format has no value for {{{path}}}")))
    }
}
