//! Jinja's filters for HTML.

use callsheet_jinja::call::{Builtin, Mapping, Text};
use callsheet_jinja::{Result, access, bail, builtins};
use callsheet_value::{Form, List, Str, Value};

use crate::patterns::with_regex;

pub(crate) const FILTERS: &[Builtin] = builtins![
    "escape" | "e" => escape(s),
    "forceescape" => force_escape(value),
    "safe" => safe(value),
    "striptags" => strip_tags(value),
    "xmlattr" => attributes(d, autospace = true),
    "urlize" => urlize(value, trim_url_limit, nofollow = false, target, rel, extra_schemes),
];

const ENTITIES: [(&str, char); 12] = [
    ("amp", '&'),
    ("lt", '<'),
    ("gt", '>'),
    ("quot", '"'),
    ("apos", '\''),
    ("nbsp", '\u{a0}'),
    ("copy", '©'),
    ("reg", '®'),
    ("laquo", '«'),
    ("raquo", '»'),
    ("ndash", '–'),
    ("mdash", '—'),
];

const WEB_ADDRESS: &str = concat!(
    r"^(?:(?:https?://|www\.)(?:[\w%-]+\.)*(?:[a-z]{2,63}|xn--[\w%]{2,59})",
    r"|(?:[\w%-]{2,63}\.)+(?:com|net|int|edu|gov|org|info|mil)",
    r"|https?://(?:\d{1,3}(?:\.\d{1,3}){3}|\[[\da-f:]+\]))(?::\d{1,5})?(?:[/?#]\S*)?$",
);

/// Text that is already markup is left alone.
fn escape_html(text: &Str) -> Str {
    if text.form() == Form::Markup {
        return text.clone();
    }
    let escaped = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    Str::from(escaped.replace('\'', "&#39;").replace('"', "&#34;")).with_form(Form::Markup)
}

fn escape(text: Text) -> Str {
    escape_html(&text)
}

fn force_escape(text: Text) -> Str {
    escape_html(&text.with_form(Form::Ordinary))
}

fn safe(text: Text) -> Str {
    text.with_form(Form::Markup)
}

fn entity(name: &str) -> Option<char> {
    match name.strip_prefix('#') {
        Some(code) => {
            char::from_u32(code.strip_prefix(['x', 'X']).map_or(code.parse(), |hex| u32::from_str_radix(hex, 16)).ok()?)
        }
        None => ENTITIES.iter().find(|(known, _)| *known == name).map(|(_, c)| *c),
    }
}

fn strip_tags(text: Text) -> Result<String> {
    let bare = with_regex(r"(?s)<!--.*?-->|<.*?>", false, false, |tags| tags.sub("", &text, 0))?;
    let words = bare.split_whitespace().collect::<Vec<_>>().join(" ");
    let unescaped =
        |piece: &str| piece.split_once(';').and_then(|(name, rest)| Some(format!("{}{rest}", entity(name)?)));
    let pieces = words.split('&').enumerate();
    Ok(pieces
        .map(
            |(index, piece)| {
                if index == 0 { piece.into() } else { unescaped(piece).unwrap_or_else(|| format!("&{piece}")) }
            },
        )
        .collect())
}

fn attributes(dict: Mapping, space_first: bool) -> Result<String> {
    let escaped = |value: &Value| escape_html(&value.as_text().cloned().unwrap_or_else(|| value.to_text().into()));
    let mut text = String::new();
    for (key, value) in dict.iter().filter(|(_, value)| !matches!(value, Value::None | Value::Undefined(_))) {
        if key.to_text().contains(|c: char| c.is_ascii_whitespace() || "/>=".contains(c)) {
            bail!("Invalid character in attribute name: {}", key.repr());
        }
        let space = if space_first || !text.is_empty() { " " } else { "" };
        text += &format!("{space}{}=\"{}\"", escaped(key), escaped(&access::settle(value)?));
    }
    Ok(text)
}

/// The punctuation before a word, the word, and the punctuation after it.
fn unwrapped(word: &str) -> (&str, &str, &str) {
    let mut core = word;
    while let Some(rest) = ["(", "&lt;"].iter().find_map(|mark| core.strip_prefix(mark)) {
        core = rest;
    }
    let start = word.len() - core.len();
    let is_paired = |core: &str| core.ends_with(')') && core.matches('(').count() >= core.matches(')').count();
    while let Some(rest) =
        [")", ".", ",", "&gt;"].iter().find_map(|mark| core.strip_suffix(mark)).filter(|_| !is_paired(core))
    {
        core = rest;
    }
    (&word[..start], core, &word[start + core.len()..])
}

fn urlize(
    text: Text,
    limit: Option<i64>,
    nofollow: bool,
    target: Option<Str>,
    rel: Option<Str>,
    schemes: Option<List>,
) -> Result<String> {
    let mut relations: Vec<_> = rel
        .iter()
        .flat_map(|rel| rel.split_whitespace())
        .chain(["noopener"])
        .chain(nofollow.then_some("nofollow"))
        .collect();
    relations.sort_unstable();
    relations.dedup();
    let target = target.map(|target| format!(" target=\"{}\"", escape_html(&target))).unwrap_or_default();
    let extra = format!(" rel=\"{}\"{target}", escape_html(&relations.join(" ").into()));
    let matches = |pattern: &str, text: &str| with_regex(pattern, true, false, |regex| regex.is_match(text));
    let link = |word: &str| {
        let cut = limit.and_then(|limit| word.char_indices().nth(limit.max(0) as usize));
        let address = word.strip_prefix("mailto:").unwrap_or(word);
        Ok(if matches(WEB_ADDRESS, word)? {
            let shown = cut.map_or(word.into(), |(at, _)| format!("{}...", &word[..at]));
            let scheme = if word.starts_with("http://") || word.starts_with("https://") { "" } else { "https://" };
            format!("<a href=\"{scheme}{word}\"{extra}>{shown}</a>")
        } else if matches(r"(?!www\.|@)[^\s:]+@\w[\w.-]*\.\w+$", address)? {
            format!("<a href=\"mailto:{address}\">{address}</a>")
        } else if schemes
            .iter()
            .flat_map(|it| it.iter())
            .filter_map(Value::as_str)
            .any(|it| word != it && word.starts_with(it))
        {
            format!("<a href=\"{word}\"{extra}>{word}</a>")
        } else {
            word.into()
        })
    };
    let linked = |piece: &str| {
        let word = piece.trim_end();
        let (before, core, after) = unwrapped(word);
        link(core).map(|core: String| [before, &core, after, &piece[word.len()..]].concat())
    };
    escape_html(&text).split_inclusive(char::is_whitespace).map(linked).collect()
}
