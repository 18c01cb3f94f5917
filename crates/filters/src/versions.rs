//! Version numbers. Each scheme turns one into a list, and lists compare as Python's do.

use callsheet_jinja::call::Builtin;
use callsheet_jinja::operators::Comparison;
use callsheet_jinja::{Result, bail, builtins};
use callsheet_regex::Match;
use callsheet_value::{Error, Str, Value, literal};

use crate::patterns::with_regex;

pub(crate) const TESTS: &[Builtin] = builtins![
    "version" | "version_compare" => compare(value, version, operator = "eq", strict, version_type),
];

const STRICT: &str = r"(\d+)\.(\d+)(?:\.(\d+))?(?:([ab])(\d+))?";
const SEMANTIC: &str = r"(0|[1-9]\d*)\.(0|[1-9]\d*)\.(0|[1-9]\d*)(?:-([\w-]+(?:\.[\w-]+)*))?(?:\+[\w.-]+)?";
const PYTHON: &str = concat!(
    r"\s*v?(?:(\d+)!)?(\d+(?:\.\d+)*)(?:[-_.]?(alpha|a|beta|b|preview|pre|c|rc)[-_.]?(\d*))?",
    r"(?:-(\d+)|[-_.]?(?:post|rev|r)[-_.]?(\d*))?(?:[-_.]?dev[-_.]?(\d*))?(?:\+([a-z0-9]+(?:[-_.][a-z0-9]+)*))?\s*",
);

/// Above any number in a version.
const LAST: Value = Value::Float(f64::INFINITY);

fn compare(left: Value, right: Value, operator: Str, strict: Option<bool>, scheme: Option<Str>) -> Result<bool> {
    let comparison = match &*operator {
        "==" | "=" | "eq" => Comparison::Equal,
        "!=" | "<>" | "ne" => Comparison::NotEqual,
        "<" | "lt" => Comparison::Less,
        "<=" | "le" => Comparison::LessOrEqual,
        ">" | "gt" => Comparison::Greater,
        ">=" | "ge" => Comparison::GreaterOrEqual,
        _ => {
            bail!("Invalid operator type ({operator}). Must be one of ==, !=, <, <=, >, >=, or eq, ne, lt, le, gt, ge")
        }
    };
    let parse = match (strict, scheme.as_deref()) {
        (Some(_), Some(_)) => bail!("Cannot specify both 'strict' and 'version_type'"),
        (Some(true), _) | (_, Some("strict")) => strictly,
        (_, None | Some("loose")) => |text: &str| Ok(loose(text)),
        (_, Some("semver" | "semantic")) => semantic,
        (_, Some("pep440")) => python,
        (_, Some(other)) => {
            bail!("Invalid version type ({other}). Must be one of loose, strict, semver, semantic, pep440")
        }
    };
    if !left.is_truthy() || !right.is_truthy() {
        bail!(
            "{} cannot be empty",
            if left.is_truthy() { "Version parameter to compare against" } else { "Input version value" }
        );
    }
    let order = parse(&left.to_text()).and_then(|left| left.compare(&parse(&right.to_text())?));
    Ok(order
        .map_err(|error| Error::new(format!("Version comparison failed: {error}")))?
        .is_some_and(|order| comparison.accepts(order)))
}

fn number(digits: Option<&str>) -> Value {
    digits.and_then(|digits| literal::integer(digits, 10)).unwrap_or(Value::Int(0))
}

pub(crate) fn loose(text: &str) -> Value {
    let class = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_lowercase(), *byte == b'.');
    let runs =
        text.as_bytes().chunk_by(|a, b| class(a) == class(b)).filter(|run| run[0] != b'.').map(String::from_utf8_lossy);
    Value::list(
        runs.map(|run| if run.as_bytes()[0].is_ascii_digit() { number(Some(&run)) } else { run.as_ref().into() }),
    )
}

fn matched<'t>(pattern: &str, text: &'t str) -> Result<Match<'t>> {
    with_regex(pattern, false, false, |regex| regex.fullmatch(text))?
        .ok_or_else(|| Error::new(format!("invalid version number '{text}'")))
}

fn strictly(text: &str) -> Result<Value> {
    let found = matched(STRICT, text)?;
    let [major, minor, patch, serial] = [1, 2, 3, 5].map(|group| number(found.group(group)));
    Ok(Value::list([major, minor, patch, found.group(4).unwrap_or("final").into(), serial]))
}

/// Numbers and words, with the numbers first or last.
fn labels(text: &str, separators: &[char], numbers_first: bool) -> Value {
    Value::list(text.split(separators).map(|label| match label.bytes().all(|byte| byte.is_ascii_digit()) {
        true => Value::tuple([(!numbers_first).into(), number(Some(label))]),
        false => Value::tuple([Value::from(numbers_first), label.into()]),
    }))
}

fn semantic(text: &str) -> Result<Value> {
    let found = matched(SEMANTIC, text)?;
    let core = [1, 2, 3].map(|group| number(found.group(group)));
    Ok(Value::list(
        core.into_iter()
            .chain([found.group(4).is_none().into()])
            .chain(found.group(4).map(|it| labels(it, &['.'], true))),
    ))
}

fn python(text: &str) -> Result<Value> {
    let text = text.to_lowercase();
    let found = matched(PYTHON, &text)?;
    let mut release: Vec<_> = found.group(2).unwrap_or_default().split('.').map(|part| number(Some(part))).collect();
    while release.pop_if(|part| *part == Value::Int(0)).is_some() {}
    let (post, dev) = (found.group(5).or(found.group(6)), found.group(7));
    let stage = match found.group(3) {
        Some("a" | "alpha") => 1,
        Some("b" | "beta") => 2,
        Some(_) => 3,
        None if post.is_none() && dev.is_some() => 0,
        None => 4,
    };
    let key = [
        number(found.group(1)),
        release.into(),
        stage.into(),
        number(found.group(4)),
        post.map_or(Value::Int(-1), |_| number(post)),
        dev.map_or(LAST, |_| number(dev)),
    ];
    Ok(Value::list(key.into_iter().chain(found.group(8).map(|local| labels(local, &['.', '-', '_'], false)))))
}
