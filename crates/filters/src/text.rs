//! Filters on text.

use callsheet_jinja::call::{Builtin, Named, Rest, Text};
use callsheet_jinja::methods::text::{self, is_space, lines};
use callsheet_jinja::{Context, Result, access, bail, builtins, format};
use callsheet_value::{Str, Value};

pub(crate) const FILTERS: &[Builtin] = builtins![
    "lower" => lower(s),
    "upper" => upper(s),
    "capitalize" => capitalize(s),
    "title" => title(s),
    "trim" => trim(value, chars),
    "center" => center(context, value, width = 80),
    "replace" => replace(context, s, old, new, count),
    "split" => text::split(value, sep, maxsplit = -1),
    "format" => percent(value, positional, named),
    "indent" => indent(context, s, width = 4, first = false, blank = false),
    "truncate" => truncate(s, length = 255, killwords = false, end = "...", leeway),
    "wordcount" => word_count(s),
    "quote" => quote(value),
    "comment" => comment(context, text, style = "plain", options),
];

fn lower(text: Text) -> String {
    text.to_lowercase()
}

fn upper(text: Text) -> String {
    text.to_uppercase()
}

fn capitalize(text: Text) -> String {
    text::capitalize(text.0)
}

fn title(text: Text) -> String {
    let words = text.split_inclusive(|c| is_space(c) || "-({[<".contains(c));
    words
        .map(|word| word.split_at(word.ceil_char_boundary(1)))
        .map(|(first, rest)| first.to_uppercase() + &rest.to_lowercase())
        .collect()
}

fn trim(text: Text, chars: Option<Str>) -> Value {
    text::strip(text.0, chars)
}

fn center(context: &dyn Context, text: Text, width: i64) -> Result<String> {
    text::center(context, text.0, width, " ".into())
}

fn replace(context: &dyn Context, text: Text, old: Text, new: Text, most: Option<i64>) -> Result<String> {
    text::replace(context, text.0, old.0, new.0, most.unwrap_or(-1))
}

fn percent(text: Text, positional: Rest, named: Named) -> Result<String> {
    match (positional.0.is_empty(), named.0.is_empty()) {
        (_, true) => format::percent(&text, &access::settle(&Value::tuple(positional.0))?),
        (true, _) => format::percent(&text, &named.settled()?.into()),
        _ => bail!("can't handle positional and keyword arguments at the same time"),
    }
}

fn indent(context: &dyn Context, text: Str, width: Value, first: bool, blank: bool) -> Result<String> {
    let margin = match (width.as_str(), width.as_index()) {
        (Some(margin), _) => margin.to_owned(),
        (_, Some(count)) => {
            context.limits().check_text(count.max(0) as usize).map(|()| " ".repeat(count.max(0) as usize))?
        }
        _ => bail!("the width of an indent must be a number or text"),
    };
    let (ended, mut result) = (format!("{text}\n"), String::new());
    for (index, line) in lines(&ended, false).into_iter().enumerate() {
        let indented = if index == 0 { first } else { blank || !line.is_empty() };
        result.extend([if index == 0 { "" } else { "\n" }, if indented { &margin } else { "" }, line]);
        context.limits().check_text(result.len())?;
    }
    Ok(result)
}

fn truncate(text: Str, length: i64, within_words: bool, end: Str, leeway: Option<i64>) -> Result<Value> {
    let (room, leeway) = (length.saturating_sub(end.chars().count() as i64), leeway.unwrap_or(5));
    if room < 0 || leeway < 0 {
        bail!("truncate needs a length of at least that of its end, and a leeway of at least 0");
    }
    if text.chars().count() as i64 <= length.saturating_add(leeway) {
        return Ok(text.into());
    }
    let kept: String = text.chars().take(room as usize).collect();
    Ok([kept.rsplit_once(' ').filter(|_| !within_words).map_or(&*kept, |(words, _)| words), &end].concat().into())
}

fn word_count(text: Text) -> usize {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty()).count()
}

fn quote(text: Option<Text>) -> String {
    let text = text.as_ref().map_or("", |text| text);
    let is_plain = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_@%+=:,./-".contains(c));
    if is_plain { text.into() } else { format!("'{}'", text.replace('\'', r#"'"'"'"#)) }
}

fn comment(context: &dyn Context, text: Str, style: Str, options: Named) -> Result<String> {
    let (beginning, decoration, end) = match &*style {
        "plain" => ("", "# ", ""),
        "erlang" => ("", "% ", ""),
        "c" => ("", "// ", ""),
        "cblock" => ("/*", " * ", " */"),
        "xml" => ("<!--", " - ", "-->"),
        _ => bail!("Invalid style '{style}'."),
    };
    let options = options.settled()?;
    let option = |name: &str, usual: &str| options.get(name).map_or(usual.to_owned(), Value::to_text);
    let count = |name: &str| options.get(name).and_then(crate::general::to_float).map_or(1, |count| count as usize);
    let (newline, decoration) = (option("newline", "\n"), option("decoration", decoration));
    let (prefix, postfix) = (option("prefix", decoration.trim_end()), option("postfix", decoration.trim_end()));
    context.limits().check_items(count("prefix_count").max(count("postfix_count")))?;
    let line = |text: String| if text.is_empty() || text == newline { text } else { text + &newline };
    let body = format!("{decoration}{}", text.replace(&newline, &format!("{newline}{decoration}")));
    let body = body.replace(&format!("{decoration}{newline}"), &format!("{}{newline}", decoration.trim_end()));
    let after = format!("{newline}{postfix}").repeat(count("postfix_count"));
    let end = Some(option("end", end)).filter(|end| !end.is_empty()).map(|end| format!("{newline}{end}"));
    Ok([
        line(option("beginning", beginning)),
        line(prefix).repeat(count("prefix_count")),
        body,
        after,
        end.unwrap_or_default(),
    ]
    .concat())
}
