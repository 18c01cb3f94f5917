//! URLs as `urllib.parse` treats them.

use callsheet_jinja::call::{Builtin, Text};
use callsheet_jinja::{Result, access, bail, builtins};
use callsheet_value::{Dict, List, Shape, Str, Value, dict};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

pub(crate) const FILTERS: &[Builtin] = builtins![
    "urlencode" => encode(value),
    "urldecode" => decode(string),
    "urlsplit" => split(value, query = ""),
];

pub(crate) const TESTS: &[Builtin] = builtins![
    "uri" => is_uri(value, schemes),
    "url" => is_url(value, schemes),
    "urn" => is_urn(value),
];

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'.').remove(b'-').remove(b'~');
const RESERVED_IN_PATH: &AsciiSet = &RESERVED.remove(b'/');

fn encode(value: Value) -> Result<String> {
    let quoted = |value: &Value| percent_encode(&value.to_bytes(), RESERVED).to_string().replace("%20", "+");
    let pair = |item: &Value| match &access::iterate(item)?[..] {
        [key, value] => Ok(format!("{}={}", quoted(key), quoted(value))),
        _ => bail!("urlencode takes text, a dictionary or a list of pairs"),
    };
    let pairs = match &value {
        Value::Dict(dict) => dict.iter().map(|(key, value)| Value::tuple([key, value])).collect(),
        _ if access::shape(&value) == Shape::Sequence => access::iterate(&value)?,
        _ => return Ok(percent_encode(&value.to_bytes(), RESERVED_IN_PATH).to_string()),
    };
    Ok(pairs.iter().map(pair).collect::<Result<Vec<_>>>()?.join("&"))
}

fn decode(text: Str) -> String {
    percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned()
}

/// The scheme, in lower case, and what follows its colon.
fn scheme(url: &str) -> (String, &str) {
    let url = url.trim_start_matches(|c| c <= ' ');
    let is_scheme = |text: &str| {
        text.starts_with(|c: char| c.is_ascii_alphabetic())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
    };
    let (scheme, rest) = url.split_once(':').filter(|(scheme, _)| is_scheme(scheme)).unwrap_or(("", url));
    (scheme.to_lowercase(), rest)
}

fn location(rest: &str) -> (&str, &str) {
    rest.strip_prefix("//").map_or(("", rest), |rest| rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len())))
}

fn components(url: &str) -> Result<Dict> {
    let url = url.replace(['\t', '\r', '\n'], "");
    let (scheme, rest) = scheme(&url);
    let (netloc, rest) = location(rest);
    let (rest, fragment) = rest.split_once('#').unwrap_or((rest, ""));
    let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (user, address) = netloc.rsplit_once('@').map_or((None, netloc), |(user, address)| (Some(user), address));
    let (host, port) = match address.strip_prefix('[').map(|rest| rest.split_once(']')) {
        Some(Some((host, rest))) => (host, rest.trim_start_matches(':')),
        Some(None) => bail!("Invalid IPv6 URL"),
        None => address.split_once(':').unwrap_or((address, "")),
    };
    let number = port.parse::<u16>().ok().map(i64::from);
    if number.is_none() && !port.is_empty() {
        bail!("Port could not be cast to integer value as '{port}'");
    }
    Ok(dict! {
        "fragment" => fragment,
        "hostname" => (!host.is_empty()).then(|| host.to_lowercase()),
        "netloc" => netloc,
        "password" => user.and_then(|user| Some(user.split_once(':')?.1)),
        "path" => path,
        "port" => number,
        "query" => query,
        "scheme" => scheme,
        "username" => user.and_then(|user| user.split(':').next()),
    })
}

fn split(url: Str, part: Str) -> Result<Value> {
    let all = components(&url)?;
    match all.get(&part) {
        Some(found) => Ok(found.clone()),
        None if part.is_empty() => Ok(all.into()),
        None => bail!("urlsplit: unknown URL component: {part}"),
    }
}

fn is_uri(text: Text, schemes: Option<List>) -> bool {
    let (scheme, _) = scheme(&text);
    schemes.is_none_or(|schemes| schemes.is_empty() || schemes.contains(&scheme.into()))
}

fn is_url(text: Text, schemes: Option<List>) -> bool {
    let (scheme, rest) = scheme(&text);
    (!location(rest).0.is_empty() || scheme == "file") && is_uri(text, schemes)
}

fn is_urn(text: Text) -> bool {
    scheme(&text).0 == "urn"
}
