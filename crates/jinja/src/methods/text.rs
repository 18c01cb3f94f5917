//! The methods of `str`. Indexes and widths count characters.

use callsheet_value::{Error, List, Str, Value, repr};

use super::containers::clamped;
use super::encoding::encode;
use crate::access::settle;
use crate::call::{Builtin, Named, Rest};
use crate::{Context, Result, bail, builtins, format};

pub(super) const METHODS: &[Builtin] = builtins![
    "split" => split(text, sep, maxsplit = -1),
    "rsplit" => rsplit(text, sep, maxsplit = -1),
    "splitlines" => splitlines(text, keepends = false),
    "partition" => partition(text, sep),
    "rpartition" => rpartition(text, sep),
    "join" => join(text, iterable),
    "strip" => strip(text, chars),
    "lstrip" => lstrip(text, chars),
    "rstrip" => rstrip(text, chars),
    "removeprefix" => remove_prefix(text, prefix),
    "removesuffix" => remove_suffix(text, suffix),
    "replace" => replace(context, text, old, new, count = -1),
    "startswith" => starts_with(text, prefix, start, end),
    "endswith" => ends_with(text, suffix, start, end),
    "find" => find(text, sub, start, end),
    "rfind" => rfind(text, sub, start, end),
    "index" => index(text, sub, start, end),
    "rindex" => rindex(text, sub, start, end),
    "count" => count(text, sub, start, end),
    "lower" => lower(text),
    "upper" => upper(text),
    "casefold" => casefold(text),
    "capitalize" => capitalize(text),
    "title" => title(text),
    "swapcase" => swapcase(text),
    "center" => center(context, text, width, fillchar = " "),
    "ljust" => ljust(context, text, width, fillchar = " "),
    "rjust" => rjust(context, text, width, fillchar = " "),
    "zfill" => zfill(context, text, width),
    "expandtabs" => expand_tabs(context, text, tabsize = 8),
    "format" => format_with(text, positional, named),
    "format_map" => format_map(text, mapping),
    "encode" => encode(context, text, encoding = "utf-8", errors = "strict"),
    "maketrans" => make_table(text, from, to, deleted),
    "translate" => translate(text, table),
    "isalpha" => is_alpha(text),
    "isalnum" => is_alphanumeric(text),
    "isdigit" | "isdecimal" => is_digit(text),
    "isnumeric" => is_numeric(text),
    "isspace" => is_blank(text),
    "islower" => is_lower(text),
    "isupper" => is_upper(text),
    "istitle" => is_title(text),
    "isascii" => is_ascii(text),
    "isprintable" => is_printable(text),
    "isidentifier" => is_identifier(text),
    "__len__" => length(text),
    "__contains__" => has(text, part),
];

/// Python's whitespace, which has the four separator controls too.
pub fn is_space(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\x1c'..='\x1f')
}

fn pieces(most: i64) -> usize {
    usize::try_from(most).map_or(usize::MAX, |most| most + 1)
}

pub fn split(text: Str, separator: Option<Str>, most: i64) -> Result<List> {
    match separator.as_deref() {
        Some("") => bail!("empty separator"),
        Some(one) if one.len() == 1 => Ok(text.splitn(pieces(most), char::from(one.as_bytes()[0])).collect()),
        Some(separator) => Ok(text.splitn(pieces(most), separator).collect()),
        None => {
            let (mut words, mut rest) = (Vec::new(), text.trim_start_matches(is_space));
            while !rest.is_empty() {
                let (word, after) =
                    rest.split_once(is_space).filter(|_| words.len() + 1 < pieces(most)).unwrap_or((rest, ""));
                words.push(word);
                rest = after.trim_start_matches(is_space);
            }
            Ok(words.into_iter().collect())
        }
    }
}

fn rsplit(text: Str, separator: Option<Str>, most: i64) -> Result<List> {
    let mirror = |text: &str| Str::from(text.chars().rev().collect::<String>());
    let mirrored = split(mirror(&text), separator.as_deref().map(mirror), most)?;
    Ok(mirrored.iter().rev().filter_map(Value::as_str).map(mirror).collect())
}

/// Python's `splitlines`.
pub fn lines(text: &str, keep_ends: bool) -> Vec<&str> {
    let ends_line = |c| matches!(c, '\n'..='\r' | '\x1c'..='\x1e' | '\u{85}' | '\u{2028}' | '\u{2029}');
    let (mut lines, mut rest) = (Vec::new(), text);
    while let Some((at, end)) = rest.match_indices(ends_line).next() {
        let next = at + if rest[at..].starts_with("\r\n") { 2 } else { end.len() };
        lines.push(&rest[..if keep_ends { next } else { at }]);
        rest = &rest[next..];
    }
    lines.extend(Some(rest).filter(|rest| !rest.is_empty()));
    lines
}

fn splitlines(text: Str, keep_ends: bool) -> Value {
    Value::list(lines(&text, keep_ends))
}

fn parted(separator: &str, halves: Option<(&str, &str)>, whole: [&str; 3]) -> Result<Value> {
    if separator.is_empty() {
        bail!("empty separator");
    }
    Ok(Value::tuple(halves.map_or(whole, |(before, after)| [before, separator, after])))
}

fn partition(text: Str, separator: Str) -> Result<Value> {
    parted(&separator, text.split_once(&*separator), [&text, "", ""])
}

fn rpartition(text: Str, separator: Str) -> Result<Value> {
    parted(&separator, text.rsplit_once(&*separator), ["", "", &text])
}

fn join(separator: Str, items: List) -> Result<String> {
    let texts = items.iter().enumerate().map(|(index, item)| {
        item.as_str().ok_or_else(|| {
            Error::new(format!("sequence item {index}: expected str instance, {} found", item.type_name()))
        })
    });
    Ok(texts.collect::<Result<Vec<_>>>()?.join(&separator))
}

fn among(chars: &Option<Str>) -> impl Fn(char) -> bool {
    move |c| chars.as_ref().map_or_else(|| is_space(c), |chars| chars.contains(c))
}

pub fn strip(text: Str, chars: Option<Str>) -> Value {
    text.trim_matches(among(&chars)).into()
}

fn lstrip(text: Str, chars: Option<Str>) -> Value {
    text.trim_start_matches(among(&chars)).into()
}

fn rstrip(text: Str, chars: Option<Str>) -> Value {
    text.trim_end_matches(among(&chars)).into()
}

fn remove_prefix(text: Str, prefix: Str) -> Value {
    text.strip_prefix(&*prefix).unwrap_or(&text).into()
}

fn remove_suffix(text: Str, suffix: Str) -> Value {
    text.strip_suffix(&*suffix).unwrap_or(&text).into()
}

pub fn replace(context: &dyn Context, text: Str, old: Str, new: Str, most: i64) -> Result<String> {
    let most = usize::try_from(most).unwrap_or(usize::MAX);
    if new.len() > old.len() {
        context.limits().check_text(text.matches(&*old).take(most).count().saturating_mul(new.len()))?;
    }
    Ok(text.replacen(&*old, &new, most))
}

/// `text[start:end]` and the index of its first character, unless `start` is past the end.
fn window(text: &str, start: Option<i64>, end: Option<i64>) -> Option<(&str, usize)> {
    if start.is_none() && end.is_none() {
        return Some((text, 0));
    }
    let length = text.chars().count();
    let first = clamped(Some(start.unwrap_or(0)).filter(|start| *start <= length as i64)?, length);
    let byte = |index: usize| text.char_indices().nth(index).map_or(text.len(), |(at, _)| at);
    Some((text.get(byte(first)..byte(clamped(end.unwrap_or(i64::MAX), length)))?, first))
}

fn has_affix(part: Option<(&str, usize)>, affixes: &Value, test: fn(&str, &str) -> bool) -> Result<bool> {
    for affix in if let Value::Tuple(items) = affixes { items } else { std::slice::from_ref(affixes) } {
        let Some(affix) = affix.as_str() else {
            bail!("first arg must be str or a tuple of str, not {}", affix.type_name())
        };
        if part.is_some_and(|(part, _)| test(part, affix)) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn starts_with(text: Str, prefixes: Value, start: Option<i64>, end: Option<i64>) -> Result<bool> {
    has_affix(window(&text, start, end), &prefixes, |text, prefix| text.starts_with(prefix))
}

fn ends_with(text: Str, suffixes: Value, start: Option<i64>, end: Option<i64>) -> Result<bool> {
    has_affix(window(&text, start, end), &suffixes, |text, suffix| text.ends_with(suffix))
}

fn located(part: Option<(&str, usize)>, search: impl Fn(&str) -> Option<usize>) -> i64 {
    part.and_then(|(part, first)| Some(first + part[..search(part)?].chars().count())).map_or(-1, |index| index as i64)
}

fn find(text: Str, sought: Str, start: Option<i64>, end: Option<i64>) -> i64 {
    located(window(&text, start, end), |part| part.find(&*sought))
}

fn rfind(text: Str, sought: Str, start: Option<i64>, end: Option<i64>) -> i64 {
    located(window(&text, start, end), |part| part.rfind(&*sought))
}

fn found(index: i64) -> Result<i64> {
    if index < 0 { bail!("substring not found") } else { Ok(index) }
}

fn index(text: Str, sought: Str, start: Option<i64>, end: Option<i64>) -> Result<i64> {
    found(find(text, sought, start, end))
}

fn rindex(text: Str, sought: Str, start: Option<i64>, end: Option<i64>) -> Result<i64> {
    found(rfind(text, sought, start, end))
}

fn count(text: Str, sought: Str, start: Option<i64>, end: Option<i64>) -> usize {
    window(&text, start, end).map_or(0, |(part, _)| part.matches(&*sought).count())
}

fn lower(text: Str) -> String {
    text.to_lowercase()
}

fn upper(text: Str) -> String {
    text.to_uppercase()
}

fn casefold(text: Str) -> String {
    text.to_uppercase().chars().flat_map(char::to_lowercase).collect()
}

fn title_case(c: char) -> impl Iterator<Item = char> {
    c.to_uppercase().take(1).chain(c.to_uppercase().skip(1).flat_map(char::to_lowercase))
}

pub fn capitalize(text: Str) -> String {
    let mut chars = text.chars();
    chars.next().into_iter().flat_map(title_case).collect::<String>() + &chars.as_str().to_lowercase()
}

fn is_cased(c: char) -> bool {
    c.is_lowercase() || c.is_uppercase()
}

fn title(text: Str) -> String {
    let (mut result, mut in_word) = (String::new(), false);
    for c in text.chars() {
        if in_word {
            result.extend(c.to_lowercase())
        } else {
            result.extend(title_case(c))
        }
        in_word = is_cased(c);
    }
    result
}

fn swapcase(text: Str) -> String {
    text.chars()
        .map(|c| if c.is_uppercase() { c.to_lowercase().to_string() } else { c.to_uppercase().to_string() })
        .collect()
}

fn padded(
    context: &dyn Context,
    text: &str,
    width: i64,
    fill: &str,
    on_left: impl Fn(usize) -> usize,
) -> Result<String> {
    if fill.chars().count() != 1 {
        bail!("The fill character must be exactly one character long");
    }
    let gap = (width.max(0) as usize).saturating_sub(text.chars().count());
    context.limits().check_text(gap)?;
    Ok([&fill.repeat(on_left(gap)), text, &fill.repeat(gap - on_left(gap))].concat())
}

pub fn center(context: &dyn Context, text: Str, width: i64, fill: Str) -> Result<String> {
    padded(context, &text, width, &fill, |gap| gap / 2 + (gap & width as usize & 1))
}

fn ljust(context: &dyn Context, text: Str, width: i64, fill: Str) -> Result<String> {
    padded(context, &text, width, &fill, |_| 0)
}

fn rjust(context: &dyn Context, text: Str, width: i64, fill: Str) -> Result<String> {
    padded(context, &text, width, &fill, |gap| gap)
}

fn zfill(context: &dyn Context, text: Str, width: i64) -> Result<String> {
    let (sign, digits) = text.split_at(usize::from(text.starts_with(['+', '-'])));
    Ok(format!("{sign}{}", padded(context, digits, width.saturating_sub(sign.len() as i64), "0", |gap| gap)?))
}

fn expand_tabs(context: &dyn Context, text: Str, size: i64) -> Result<String> {
    let (mut result, mut column, size) = (String::new(), 0, size.max(0) as usize);
    context.limits().check_text(text.matches('\t').count().saturating_mul(size))?;
    for c in text.chars() {
        let width = if c != '\t' {
            1
        } else if size == 0 {
            0
        } else {
            size - column % size
        };
        result.extend(std::iter::repeat_n(if c == '\t' { ' ' } else { c }, width));
        column = if matches!(c, '\n' | '\r') { 0 } else { column + width };
    }
    Ok(result)
}

fn format_with(text: Str, positional: Rest, named: Named) -> Result<String> {
    format::braces(&text, &positional.0.iter().map(settle).collect::<Result<Vec<_>>>()?, &named.settled()?)
}

fn format_map(text: Str, mapping: callsheet_value::Dict) -> Result<String> {
    format::braces(&text, &[], &mapping)
}

fn make_table(_: Str, from: Value, to: Option<Str>, deleted: Option<Str>) -> Result<callsheet_value::Dict> {
    let code = |c: char| Value::from(c as u32);
    match (&from, to) {
        (Value::Dict(table), None) => Ok(table
            .iter()
            .map(|(key, value)| (key.as_str().and_then(|it| it.chars().next()).map_or(key.clone(), code), value))
            .collect()),
        (Value::Str(from), Some(to)) if from.chars().count() == to.chars().count() => {
            let deleted = deleted.iter().flat_map(|it| it.chars()).map(|c| (code(c), Value::None));
            Ok(from.chars().map(code).zip(to.chars().map(code)).chain(deleted).collect())
        }
        _ => bail!("maketrans takes a dictionary, or two strings of equal length"),
    }
}

fn translate(text: Str, table: Value) -> Result<String> {
    let mut result = String::new();
    for c in text.chars() {
        match table.member(&Value::from(c as u32)) {
            None => result.push(c),
            Some(Value::None) => {}
            Some(Value::Str(text)) => result.push_str(text),
            Some(other) => match other.as_int().and_then(|code| char::from_u32(code.try_into().ok()?)) {
                Some(c) => result.push(c),
                None => bail!("character mapping must return integer, None or str"),
            },
        }
    }
    Ok(result)
}

fn all(text: &str, test: impl Fn(char) -> bool) -> bool {
    !text.is_empty() && text.chars().all(test)
}

fn is_alpha(text: Str) -> bool {
    all(&text, char::is_alphabetic)
}

fn is_alphanumeric(text: Str) -> bool {
    all(&text, char::is_alphanumeric)
}

fn is_digit(text: Str) -> bool {
    all(&text, |c| c.is_numeric() && !matches!(c, '\u{bc}'..='\u{be}' | '\u{2150}'..='\u{218b}'))
}

fn is_numeric(text: Str) -> bool {
    all(&text, char::is_numeric)
}

fn is_blank(text: Str) -> bool {
    all(&text, is_space)
}

pub fn is_lower(text: Str) -> bool {
    text.contains(is_cased) && !text.contains(char::is_uppercase)
}

pub fn is_upper(text: Str) -> bool {
    text.contains(is_cased) && !text.contains(char::is_lowercase)
}

fn is_title(text: Str) -> bool {
    text.contains(is_cased) && title(text.clone()) == *text
}

fn is_ascii(text: Str) -> bool {
    text.is_ascii()
}

fn is_printable(text: Str) -> bool {
    text.chars().all(repr::is_printable)
}

fn is_identifier(text: Str) -> bool {
    all(&text, |c| c.is_alphanumeric() || c == '_') && !text.starts_with(char::is_numeric)
}

fn length(text: Str) -> usize {
    text.chars().count()
}

fn has(text: Str, part: Str) -> bool {
    text.contains(&*part)
}
