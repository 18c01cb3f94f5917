//! Writes values as PyYAML's C dumper does.

use std::borrow::Cow;
use std::cmp::Ordering;

use base64::Engine;
use callsheet_source::{Diagnostic, Result};
use callsheet_value::{Dict, Moment, Shape, Trust, Value};

use crate::libyaml::{Emitter, Output, Scalar, Style};
use crate::scalar::{self, Kind};

/// The defaults are those of `to_yaml`.
#[derive(Clone, Debug)]
pub struct DumpOptions {
    /// PyYAML's `default_flow_style`: with `None`, only collections of plain scalars are in brackets.
    pub flow_style: Option<bool>,
    /// PyYAML's `default_style`, for every scalar.
    pub scalar_style: Option<Style>,
    pub indent: i32,
    /// Negative for no limit.
    pub width: i32,
    pub sort_keys: bool,
    pub allow_unicode: bool,
    pub explicit_start: bool,
    pub explicit_end: bool,
    pub canonical: bool,
    /// Show text of several lines as a `|` block, dropping the blanks and control characters that would prevent it.
    pub literal_blocks: bool,
    /// Write a vaulted value's plaintext, instead of `!vault` and its ciphertext.
    pub open_vaults: bool,
    /// Write `!unsafe` before text that is.
    pub tag_unsafe: bool,
}

impl Default for DumpOptions {
    fn default() -> Self {
        Self {
            flow_style: None,
            scalar_style: None,
            indent: 2,
            width: 80,
            sort_keys: true,
            allow_unicode: true,
            explicit_start: false,
            explicit_end: false,
            canonical: false,
            literal_blocks: false,
            open_vaults: false,
            tag_unsafe: false,
        }
    }
}

pub fn dump(value: &Value, options: &DumpOptions) -> Result<String> {
    let mut node = Representer(options).node(value)?;
    let text = emit(&node, options)?;
    if !text.contains(is_astral) || text.contains(ESCAPED_STAND_IN) {
        return Ok(text);
    }
    let mut hidden = Vec::new();
    node.hide_astral(&mut hidden);
    let escapes = hidden.into_iter().map(|c| format!("\\U{:08X}", u32::from(c))).chain([String::new()]);
    Ok(emit(&node, options)?
        .split(ESCAPED_STAND_IN)
        .zip(escapes)
        .map(|(text, escape)| text.to_owned() + &escape)
        .collect())
}

/// The C libyaml escapes characters above U+FFFF, and ours doesn't. It does escape these two, to the same width.
const STAND_IN: &str = "\u{fffe}\u{1}";
const ESCAPED_STAND_IN: &str = r"\uFFFE\x01";

fn is_astral(c: char) -> bool {
    c > '\u{ffff}'
}

fn emit(node: &Node, options: &DumpOptions) -> Result<String> {
    let mut bytes = Vec::new();
    write_document(&mut Emitter::new(&mut bytes, options), node, options)
        .map_err(|problem| Diagnostic::new(format!("cannot write YAML: {problem}")))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

enum Node<'a> {
    Scalar(Scalar<'a>),
    Sequence(Vec<Node<'a>>),
    /// Keys and values in turn.
    Mapping(Vec<Node<'a>>),
}

impl Node<'_> {
    fn hide_astral(&mut self, hidden: &mut Vec<char>) {
        match self {
            Self::Scalar(scalar) => {
                hidden.extend(scalar.text.chars().filter(|c| is_astral(*c)));
                scalar.text = scalar.text.replace(is_astral, STAND_IN).into();
            }
            Self::Sequence(members) | Self::Mapping(members) => {
                members.iter_mut().for_each(|it| it.hide_astral(hidden))
            }
        }
    }

    fn into_owned(self) -> Node<'static> {
        match self {
            Self::Scalar(Scalar { tag, text, implied, style }) => {
                Node::Scalar(Scalar { tag, text: text.into_owned().into(), implied, style })
            }
            Self::Sequence(items) => Node::Sequence(items.into_iter().map(Self::into_owned).collect()),
            Self::Mapping(parts) => Node::Mapping(parts.into_iter().map(Self::into_owned).collect()),
        }
    }
}

fn write_document(emitter: &mut Emitter, node: &Node, options: &DumpOptions) -> Result<(), String> {
    emitter.emit(Output::StreamStart)?;
    emitter.emit(Output::DocumentStart { explicit: options.explicit_start })?;
    write(emitter, node, options)?;
    emitter.emit(Output::DocumentEnd { explicit: options.explicit_end })?;
    emitter.emit(Output::StreamEnd)
}

fn write(emitter: &mut Emitter, node: &Node, options: &DumpOptions) -> Result<(), String> {
    let is_plain = |node: &Node| matches!(node, Node::Scalar(Scalar { style: Style::Plain, .. }));
    let flow = |members: &[Node]| options.flow_style.unwrap_or_else(|| members.iter().all(is_plain));
    let (start, members, end) = match node {
        Node::Scalar(scalar) => return emitter.emit(Output::Scalar(scalar)),
        Node::Sequence(items) => (Output::SequenceStart { flow: flow(items) }, items, Output::SequenceEnd),
        Node::Mapping(parts) => (Output::MappingStart { flow: flow(parts) }, parts, Output::MappingEnd),
    };
    emitter.emit(start)?;
    members.iter().try_for_each(|member| write(emitter, member, options))?;
    emitter.emit(end)
}

struct Representer<'o>(&'o DumpOptions);

impl Representer<'_> {
    fn node<'a>(&self, value: &'a Value) -> Result<Node<'a>> {
        Ok(match value {
            Value::None => self.typed("tag:yaml.org,2002:null", "null".into()),
            Value::Bool(flag) => self.typed("tag:yaml.org,2002:bool", flag.to_string()),
            Value::Int(number) => self.typed("tag:yaml.org,2002:int", number.to_string()),
            Value::BigInt(number) => self.typed("tag:yaml.org,2002:int", number.to_string()),
            Value::Float(number) => self.typed("tag:yaml.org,2002:float", float(*number)),
            Value::Str(text) if callsheet_bytes::has_escapes(text) => {
                let error = Diagnostic::new("YAML can't hold text with bytes that are not UTF-8");
                return Err(error.hint("pass it through `b64encode`"));
            }
            Value::Str(text) if self.0.tag_unsafe && text.trust() == Trust::Unsafe => {
                tagged("!unsafe", text.to_string(), Style::Plain)
            }
            Value::Str(text) => self.text(Cow::Borrowed(text)),
            Value::Bytes(bytes) => {
                let line = |chunk| base64::engine::general_purpose::STANDARD.encode(chunk) + "\n";
                tagged("tag:yaml.org,2002:binary", bytes.chunks(57).map(line).collect(), Style::Literal)
            }
            Value::List(items) | Value::Tuple(items) => {
                let items = items.iter().filter(|item| !matches!(item, Value::Omit));
                Node::Sequence(items.map(|item| self.node(item)).collect::<Result<_>>()?)
            }
            Value::Dict(dict) => self.mapping(dict)?,
            Value::Vaulted(vaulted) if self.0.open_vaults => self.text((vaulted.open)()?.to_string().into()),
            Value::Vaulted(vaulted) => tagged("!vault", vaulted.ciphertext.to_string(), Style::Literal),
            Value::Undefined(undefined) => return Err(undefined.error().into()),
            Value::Omit => self.text(value.to_text().into()),
            Value::Object(object) => match value.as_moment() {
                Some(moment @ (Moment::Date(_) | Moment::DateTime(..))) => {
                    self.typed("tag:yaml.org,2002:timestamp", moment.isoformat(' '))
                }
                _ if object.shape() != Shape::Opaque => self.node(&object.snapshot()?)?.into_owned(),
                _ => return Err(Diagnostic::new(format!("cannot represent a {} as YAML", object.type_name()))),
            },
        })
    }

    fn typed(&self, tag: &'static str, text: String) -> Node<'static> {
        let style = self.0.scalar_style.unwrap_or(Style::Plain);
        Node::Scalar(Scalar { tag, text: text.into(), implied: (true, false), style })
    }

    fn text<'a>(&self, mut text: Cow<'a, str>) -> Node<'a> {
        let mut style = self.0.scalar_style.unwrap_or(Style::Plain);
        if self.0.literal_blocks && text.contains(is_break) {
            (text, style) = (fit_for_a_block(&text).into(), Style::Literal);
        }
        let implied = (scalar::kind(&text) == Kind::Text, true);
        Node::Scalar(Scalar { tag: "tag:yaml.org,2002:str", text, implied, style })
    }

    fn mapping<'a>(&self, dict: &'a Dict) -> Result<Node<'a>> {
        let mut pairs: Vec<_> = dict.iter().filter(|(_, value)| !matches!(value, Value::Omit)).collect();
        // Keys that Python can't compare stay in their order.
        if self.0.sort_keys && pairs.iter().all(|(key, _)| order(key, pairs[0].0).is_some()) {
            pairs.sort_by(|a, b| order(a.0, b.0).unwrap_or(Ordering::Equal));
        }
        let parts = pairs.into_iter().flat_map(|(key, value)| [self.node(key), self.node(value)]);
        Ok(Node::Mapping(parts.collect::<Result<_>>()?))
    }
}

fn tagged(tag: &'static str, text: String, style: Style) -> Node<'static> {
    Node::Scalar(Scalar { tag, text: text.into(), implied: (false, false), style })
}

fn order(a: &Value, b: &Value) -> Option<Ordering> {
    match (a, b) {
        (Value::Str(a), Value::Str(b)) => Some(a.as_str().cmp(b)),
        _ => a.as_float()?.partial_cmp(&b.as_float()?),
    }
}

fn float(number: f64) -> String {
    if number.is_nan() {
        return ".nan".into();
    }
    if number.is_infinite() {
        return if number > 0.0 { ".inf" } else { "-.inf" }.into();
    }
    // YAML 1.1 wants a point and a signed exponent.
    let text = format!("{number:?}");
    match text.split_once('e').and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
        Some((digits, power)) => format!("{digits}{}e{power:+03}", if digits.contains('.') { "" } else { ".0" }),
        None => text,
    }
}

fn is_break(c: char) -> bool {
    matches!(c, '\n' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

fn fit_for_a_block(text: &str) -> String {
    let mut block = String::with_capacity(text.len());
    let mut column = 0;
    for c in text.trim_end().chars() {
        if c == '\t' {
            block.extend(std::iter::repeat_n(' ', 8 - column % 8));
            column = 0;
        } else if is_break(c) {
            block.truncate(block.trim_end_matches(' ').len());
            block.push(c);
            column = 0;
        } else if !c.is_control() && !matches!(c, '\u{feff}' | '\u{fffe}' | '\u{ffff}') {
            block.push(c);
            column += 1;
        }
    }
    block
}
