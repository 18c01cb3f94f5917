//! Builds values from the parser's events: tags, anchors and merge keys.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use base64::Engine;
use callsheet_source::{Diagnostic, Result};
use callsheet_value::{Dict, Trust, Value};

use crate::libyaml::{Event, Mark, Parser, Properties};
use crate::scalar::{self, Kind, Timestamp};
use crate::{DuplicateKeys, Reading, syntax};

pub fn single(text: &str, reading: &mut Reading) -> Result<Value> {
    let source = reading.source;
    // An empty document, as a trailing `---` makes, is no second document.
    let mut documents = documents(text, reading)?.into_iter().filter(|(value, _)| !value.is_none());
    match (documents.next(), documents.next()) {
        (first, None) => Ok(first.map_or(Value::None, |(value, _)| value)),
        (_, Some((_, at))) => Err(Diagnostic::new("invalid YAML: expected a single document, but found another")
            .at(at.span(source))
            .hint("remove this `---`, or move what follows it to a file of its own")),
    }
}

pub fn all(text: &str, reading: &mut Reading) -> Result<Vec<Value>> {
    Ok(documents(text, reading)?.into_iter().map(|(value, _)| value).collect())
}

fn documents(text: &str, reading: &mut Reading) -> Result<Vec<(Value, Mark)>> {
    let warnings = reading.warnings.len();
    Composer::new(text, reading).documents().or_else(|error| match without_blank_tabs(text) {
        Cow::Borrowed(_) => Err(error),
        Cow::Owned(cleaned) => {
            reading.warnings.truncate(warnings);
            Composer::new(&cleaned, reading).documents()
        }
    })
}

/// libyaml refuses a tab before nothing or a comment. Only a refused text is cleaned: in a block scalar they count.
fn without_blank_tabs(text: &str) -> Cow<'_, str> {
    let is_blank = |line: &str| {
        let content = line.trim_start_matches([' ', '\t']);
        let tabbed = line[..line.len() - content.len()].contains('\t');
        tabbed && (content.trim().is_empty() || line.starts_with('\t') && content.starts_with('#'))
    };
    if !text.lines().any(is_blank) {
        return Cow::Borrowed(text);
    }
    Cow::Owned(text.split_inclusive('\n').map(|line| if is_blank(line) { "\n" } else { line }).collect())
}

#[derive(Clone)]
struct Anchored {
    value: Value,
    /// How many values it stands for, and how deep they nest.
    weight: u64,
    height: usize,
}

#[derive(Clone, Copy)]
struct Place {
    depth: usize,
    trust: Trust,
    is_key: bool,
}

struct Composer<'a> {
    text: &'a str,
    parser: Parser<'a>,
    reading: &'a mut Reading,
    anchors: HashMap<String, Anchored>,
    written: u64,
    aliased: u64,
    deepest: usize,
}

fn standard(tag: &str) -> &str {
    tag.strip_prefix("tag:yaml.org,2002:").unwrap_or(tag)
}

impl<'a> Composer<'a> {
    fn new(text: &'a str, reading: &'a mut Reading) -> Self {
        Self { text, parser: Parser::new(text), reading, anchors: HashMap::new(), written: 0, aliased: 0, deepest: 0 }
    }

    fn next(&mut self) -> Result<(Event, Mark)> {
        self.parser.next().map_err(|error| syntax::explain(error, self.text, self.reading.source))
    }

    fn problem(&self, message: impl Into<String>, at: Mark) -> Diagnostic {
        Diagnostic::new(message).at(at.span(self.reading.source))
    }

    /// Words of the text for a message, unless the text is secret.
    fn quote(&self, words: &str) -> String {
        if self.reading.secret { "this".into() } else { format!("`{words}`") }
    }

    fn documents(mut self) -> Result<Vec<(Value, Mark)>> {
        let mut documents = Vec::new();
        loop {
            match self.next()? {
                (Event::StreamEnd, _) => return Ok(documents),
                (Event::DocumentStart, start) => {
                    self.anchors.clear();
                    let (event, at) = self.next()?;
                    let place = Place { depth: 0, trust: self.reading.trust, is_key: false };
                    documents.push((self.node(event, at, place)?, start));
                }
                _ => {}
            }
        }
    }

    fn reach(&mut self, depth: usize, at: Mark) -> Result<()> {
        self.deepest = self.deepest.max(depth);
        let limit = self.reading.limits.depth;
        if depth > limit {
            let error = self.problem(format!("this YAML is nested more than {limit} levels deep"), at);
            return Err(error.hint("if that is meant, raise CALLSHEET_MAX_YAML_DEPTH"));
        }
        Ok(())
    }

    fn node(&mut self, event: Event, at: Mark, place: Place) -> Result<Value> {
        let (count_before, deepest_before) = (self.written + self.aliased, std::mem::take(&mut self.deepest));
        self.reach(place.depth, at)?;
        self.written += 1;
        let (value, anchor) = match event {
            Event::Alias(name) => (self.alias(&name, at, place)?, None),
            Event::Scalar { properties: Properties { anchor, tag }, text, plain } => {
                (self.scalar(text, tag.as_deref(), plain, at, place)?, anchor)
            }
            Event::SequenceStart(Properties { anchor, tag }) => (self.sequence(tag.as_deref(), at, place)?, anchor),
            Event::MappingStart(Properties { anchor, tag }) => (self.mapping(tag.as_deref(), at, place)?, anchor),
            _ => return Err(self.problem("invalid YAML: expected a value", at)),
        };
        if let Some(name) = anchor {
            let (weight, height) = (self.written + self.aliased - count_before, self.deepest - place.depth);
            self.anchors.insert(name, Anchored { value: value.clone(), weight, height });
        }
        self.deepest = self.deepest.max(deepest_before);
        Ok(value)
    }

    fn alias(&mut self, name: &str, at: Mark, place: Place) -> Result<Value> {
        let Some(anchored) = self.anchors.get(name).cloned() else {
            let error = self.problem(format!("invalid YAML: found undefined alias {}", self.quote(name)), at);
            return Err(
                error.hint("an anchor must be complete before its alias; text that starts with `*` needs quotes")
            );
        };
        self.reach(place.depth + anchored.height, at)?;
        self.aliased = self.aliased.saturating_add(anchored.weight);
        let limit = self.reading.limits.aliased_values;
        if self.aliased > limit {
            let error = self.problem(format!("the aliases in this YAML exceed the limit of {limit} values"), at);
            return Err(error.hint("if that is meant, raise CALLSHEET_MAX_YAML_ALIASES"));
        }
        Ok(if place.trust == self.reading.trust { anchored.value } else { anchored.value.with_trust(place.trust) })
    }

    fn scalar(&mut self, text: String, tag: Option<&str>, plain: bool, at: Mark, mut place: Place) -> Result<Value> {
        let kind = match tag.map(standard) {
            None | Some("!") if plain => scalar::kind(&text),
            None | Some("!" | "str" | "python/unicode") => Kind::Text,
            Some("null") => Kind::Null,
            Some("bool") => Kind::Bool,
            Some("int") => Kind::Int,
            Some("float") => Kind::Float,
            Some("timestamp") => Kind::Timestamp,
            Some("binary") => return self.binary(&text, at),
            Some("!unsafe") => {
                place.trust = Trust::Unsafe;
                if self.reading.rules.unsafe_scalars_are_typed { scalar::kind(&text) } else { Kind::Text }
            }
            Some("!vault" | "!vault-encrypted") => {
                return Ok(self.reading.keyring.inline(self.reading.text(text, Trust::Plain, at, true)));
            }
            Some(other) => return Err(self.unknown_tag(other, at)),
        };
        let (value, wanted) = match kind {
            Kind::Text | Kind::Reserved => return Ok(self.reading.text(text, place.trust, at, place.is_key).into()),
            Kind::Null => return Ok(Value::None),
            Kind::Bool => (scalar::boolean(&text).map(Value::Bool), "boolean"),
            Kind::Int => (scalar::int(&text), "integer"),
            Kind::Float => (scalar::float(&text).map(Value::Float), "number"),
            Kind::Timestamp => (scalar::timestamp(&text).and_then(Timestamp::value), "date"),
        };
        if kind == Kind::Int && text.len() == 17 && text.matches(':').count() == 5 {
            let message = format!("{} looks like a MAC address, but YAML reads it as a number", self.quote(&text));
            self.reading.warnings.push(self.problem(message, at).hint("put it in quotes"));
        }
        value.ok_or_else(|| {
            self.problem(format!("{} is not a valid {wanted}", self.quote(&text)), at).hint("if it is text, quote it")
        })
    }

    fn binary(&self, text: &str, at: Mark) -> Result<Value> {
        let decoded = base64::engine::general_purpose::STANDARD.decode(text.split_whitespace().collect::<String>());
        decoded.map(|bytes| Value::Bytes(Arc::new(bytes))).map_err(|_| self.problem("this is not valid base64", at))
    }

    fn unknown_tag(&self, tag: &str, at: Mark) -> Diagnostic {
        self.problem(format!("invalid YAML: could not determine a constructor for the tag {}", self.quote(tag)), at)
            .hint("text that starts with `!` needs quotes")
    }

    fn inside(place: Place, tag: Option<&str>) -> Place {
        let trust = if tag == Some("!unsafe") { Trust::Unsafe } else { place.trust };
        Place { depth: place.depth + 1, trust, is_key: false }
    }

    fn sequence(&mut self, tag: Option<&str>, start: Mark, place: Place) -> Result<Value> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::CollectionEnd, _) => break,
                (event, at) => items.push(self.node(event, at, Self::inside(place, tag))?),
            }
        }
        match tag.map(standard) {
            None | Some("!" | "seq" | "!unsafe") => Ok(items.into()),
            Some("omap" | "pairs") => {
                let pair = |item: &Value| {
                    let (key, value) = item.as_dict().filter(|dict| dict.len() == 1)?.iter().next()?;
                    Some(Value::Tuple([key, value].into_iter().collect()))
                };
                let pairs = items.iter().map(pair).collect::<Option<Vec<_>>>();
                pairs.map(Value::from).ok_or_else(|| self.problem("each item here must be one `key: value`", start))
            }
            Some(other) => Err(self.unknown_tag(other, start)),
        }
    }

    fn mapping(&mut self, tag: Option<&str>, start: Mark, place: Place) -> Result<Value> {
        let inside = Self::inside(place, tag);
        let (mut own, mut merged) = (Dict::new(), Vec::new());
        loop {
            let (event, key_at) = self.next()?;
            let merges = match &event {
                Event::CollectionEnd => break,
                Event::Scalar { text, plain, .. } => *plain && text == "<<",
                _ => false,
            };
            let key = self.node(event, key_at, Place { is_key: true, ..inside })?;
            let (event, at) = self.next()?;
            let value = self.node(event, at, inside)?;
            if merges {
                self.merge(&value, at, &mut merged)?;
            } else {
                self.define(&mut own, key, value, key_at)?;
            }
        }
        if !merged.is_empty() {
            merged.push(own);
            own = merged.iter().flat_map(Dict::iter).collect();
        }
        match tag.map(standard) {
            None | Some("!" | "map" | "python/dict" | "!unsafe") => Ok(own.into()),
            Some("set") => Ok(Value::list(own.keys())),
            Some(other) => Err(self.unknown_tag(other, start)),
        }
    }

    /// Of several merged mappings the first wins, so it goes in last.
    fn merge(&self, value: &Value, at: Mark, merged: &mut Vec<Dict>) -> Result<()> {
        for item in value.one_or_many().iter().rev() {
            let dict = item.as_dict().ok_or_else(|| self.problem("`<<` takes a mapping or a list of mappings", at))?;
            merged.push(dict.clone());
        }
        Ok(())
    }

    fn define(&mut self, dict: &mut Dict, key: Value, value: Value, at: Mark) -> Result<()> {
        if matches!(key, Value::Dict(_) | Value::List(_)) {
            let error = self.problem("invalid YAML: found a list or mapping where a key should be", at);
            return Err(error.hint(syntax::QUOTE_TEMPLATES));
        }
        if dict.insert(key.clone(), value).is_none() || self.reading.duplicate_keys == DuplicateKeys::Ignore {
            return Ok(());
        }
        let name = key.as_str().map_or_else(String::new, |name| format!(" ({name})"));
        let duplicate = self.problem(format!("found a duplicate dict key{name}"), at);
        if self.reading.duplicate_keys == DuplicateKeys::Error {
            return Err(duplicate);
        }
        self.reading.warnings.push(duplicate.note("only the last value is used"));
        Ok(())
    }
}
