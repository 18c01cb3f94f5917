//! Regular expressions.

use callsheet_jinja::call::{Builtin, Rest, Text};
use callsheet_jinja::{Context, Result, bail, builtins};
use callsheet_regex::{Flags, Match, Regex};
use callsheet_value::{Error, List, Str, Value};

pub(crate) const FILTERS: &[Builtin] = builtins![
    "regex_replace" => replace(value, pattern = "", replacement = "", ignorecase = false, multiline = false, count = 0, mandatory_count = 0),
    "regex_search" => search(context, value, regex, groups, ignorecase = false, multiline = false),
    "regex_findall" => find_all(value, regex, multiline = false, ignorecase = false),
    "regex_escape" => escape(string, re_type = "python"),
];

pub(crate) const TESTS: &[Builtin] = builtins![
    "match" => is_match(value, pattern = "", ignorecase = false, multiline = false),
    "search" => is_found(value, pattern = "", ignorecase = false, multiline = false),
    "regex" => matches(value, pattern = "", ignorecase = false, multiline = false, match_type = "search"),
];

pub(crate) fn with_regex<T>(
    pattern: &str,
    ignore_case: bool,
    multiline: bool,
    work: impl FnOnce(&Regex) -> callsheet_regex::Result<T>,
) -> Result<T> {
    let result =
        Regex::compile(pattern, Flags { ignore_case, multiline, ..Flags::default() }).and_then(|regex| work(&regex));
    result.map_err(|error| Error::new(format!("{error}, in the regular expression '{pattern}'")))
}

fn replace(
    text: Text,
    pattern: Str,
    replacement: Str,
    ignore_case: bool,
    multiline: bool,
    most: i64,
    exactly: i64,
) -> Result<String> {
    if most < 0 {
        return Ok(text.to_string());
    }
    let (result, count) =
        with_regex(&pattern, ignore_case, multiline, |regex| regex.subn(&replacement, &text, most as usize))?;
    if exactly != 0 && exactly != count as i64 {
        bail!("'{pattern}' should match {exactly} times, but matches {count} times in '{}'", *text);
    }
    Ok(result)
}

fn search(
    context: &dyn Context,
    text: Text,
    pattern: Str,
    groups: Rest,
    ignore_case: bool,
    multiline: bool,
) -> Result<Value> {
    let (regex, found) =
        with_regex(&pattern, ignore_case, multiline, |regex| Ok((regex.clone(), regex.search(&text)?)))?;
    let group = |reference: &Str| {
        let index = match reference.strip_prefix("\\g<").and_then(|rest| rest.strip_suffix('>')) {
            Some(name) => regex.group_index(name),
            None => Some(
                reference
                    .strip_prefix('\\')
                    .and_then(|it| it.parse().ok())
                    .ok_or_else(|| Error::new("Unknown argument"))?,
            ),
        };
        match (&found, index.filter(|index| *index <= regex.group_count())) {
            (Some(_), None) => bail!("no such group: {reference}"),
            (found, index) => Ok(found.as_ref().zip(index).and_then(|(found, index)| found.group(index))),
        }
    };
    let groups = groups.converted::<Str>(context)?.iter().map(group).collect::<Result<List>>()?;
    Ok(found
        .as_ref()
        .map(|found| if groups.is_empty() { found.as_str().into() } else { Value::List(groups) })
        .unwrap_or_default())
}

fn find_all(text: Text, pattern: Str, multiline: bool, ignore_case: bool) -> Result<List> {
    with_regex(&pattern, ignore_case, multiline, |regex| {
        let shown = |found: Match| match regex.group_count() {
            only @ (0 | 1) => found.group(only).unwrap_or_default().into(),
            count => Value::tuple((1..=count).map(|index| found.group(index).unwrap_or_default())),
        };
        regex.find_iter(&text).map(|found| found.map(shown)).collect()
    })
}

fn escape(text: Text, kind: Str) -> Result<String> {
    match &*kind {
        "python" => Ok(callsheet_regex::escape(&text)),
        "posix_basic" => {
            Ok(text.chars().flat_map(|c| r"].[^$*\".contains(c).then_some('\\').into_iter().chain([c])).collect())
        }
        "posix_extended" => bail!("Regex type ({kind}) not yet implemented"),
        _ => bail!("Invalid regex type ({kind})"),
    }
}

fn is_match(text: Text, pattern: Str, ignore_case: bool, multiline: bool) -> Result<bool> {
    with_regex(&pattern, ignore_case, multiline, |regex| regex.is_match(&text))
}

fn is_found(text: Text, pattern: Str, ignore_case: bool, multiline: bool) -> Result<bool> {
    with_regex(&pattern, ignore_case, multiline, |regex| regex.is_found(&text))
}

fn matches(text: Text, pattern: Str, ignore_case: bool, multiline: bool, how: Str) -> Result<bool> {
    match &*how {
        "search" => is_found(text, pattern, ignore_case, multiline),
        "match" => is_match(text, pattern, ignore_case, multiline),
        "fullmatch" => with_regex(&pattern, ignore_case, multiline, |regex| Ok(regex.fullmatch(&text)?.is_some())),
        _ => bail!("match_type must be search, match or fullmatch, not '{how}'"),
    }
}
