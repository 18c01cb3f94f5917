//! The parts of a URL, left as they were written. The `url` crate would rewrite the path and query that are sent.

use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use crate::text::{decode, encode};

const NOT_IN_LOCATIONS: &AsciiSet = &CONTROLS.add(b' ');
const NOT_IN_FORMS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'.').remove(b'-').remove(b'~').remove(b' ');

#[derive(Clone, Debug)]
pub(super) struct Url {
    pub scheme: String,
    pub credentials: Option<(String, String)>,
    /// The host, and the port if one was given.
    pub authority: String,
    /// The path and the query.
    pub target: String,
}

impl Url {
    pub fn parse(text: &str) -> Option<Self> {
        let (scheme, rest) = text.trim().split('#').next()?.split_once("://")?;
        scheme.chars().all(|c| c.is_ascii_alphanumeric() || c == '+').then_some(())?;
        let (authority, target) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let (credentials, authority) =
            authority.rsplit_once('@').map_or((None, authority), |(who, at)| (Some(who), at));
        let credentials = credentials.map(|who| who.split_once(':').unwrap_or((who, "")));
        Some(Self {
            scheme: scheme.to_lowercase(),
            credentials: credentials.map(|(user, password)| (unescape(user), unescape(password))),
            authority: authority.to_owned(),
            target: target.to_owned(),
        })
    }

    pub fn host_and_port(&self) -> (&str, u16) {
        let given = self.authority.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
        given.unwrap_or((&self.authority, if self.scheme == "https" { 443 } else { 80 }))
    }

    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap_or_default()
    }

    pub fn file_name(&self) -> &str {
        self.path().rsplit('/').next().filter(|name| !["", ".", ".."].contains(name)).unwrap_or("index.html")
    }

    /// Where a `Location` header leads.
    pub fn join(&self, location: &str) -> Option<Self> {
        // Headers are read as Latin-1, so each character is one byte.
        let bytes: Vec<u8> = location.chars().map(|character| character as u8).collect();
        let location = percent_encode(&bytes, NOT_IN_LOCATIONS).to_string();
        // The same scheme without a host is relative, as in `https:page` and `https:///page`.
        let location = location.strip_prefix(&format!("{}:", self.scheme)).unwrap_or(&location);
        let location = location.strip_prefix("//").filter(|path| path.starts_with('/')).unwrap_or(location);
        if let Some(absolute) = Self::parse(location) {
            return Some(absolute);
        }
        let base = match location.as_bytes() {
            [b'/', b'/', ..] => return Self::parse(&format!("{}:{location}", self.scheme)),
            [b'/', ..] => String::new(),
            [b'?', ..] => self.path().to_owned(),
            _ => format!("{}/", self.path().rsplit_once('/').map_or("", |(directory, _)| directory)),
        };
        let whole = base + location.split('#').next()?;
        let (path, query) = whole.split_at(whole.find('?').unwrap_or(whole.len()));
        let mut segments = Vec::new();
        for segment in path.split('/').skip(1) {
            match segment {
                "." => {}
                ".." => drop(segments.pop()),
                _ => segments.push(segment),
            }
        }
        if path.ends_with("/.") || path.ends_with("/..") {
            segments.push("");
        }
        Some(Self { target: format!("/{}{query}", segments.join("/")), ..self.clone() })
    }
}

/// Without the credentials.
impl std::fmt::Display for Url {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{}://{}{}", self.scheme, self.authority, self.target)
    }
}

/// With asterisks for the user and the password.
pub(super) fn masked(text: &str) -> String {
    let Some((scheme, rest)) = text.split_once("://") else { return text.to_owned() };
    match rest.split(['/', '?', '#']).next().and_then(|authority| authority.rsplit_once('@')) {
        Some((who, _)) => {
            format!("{scheme}://{}{}", if who.contains(':') { "****:****" } else { "****" }, &rest[who.len()..])
        }
        None => text.to_owned(),
    }
}

pub(super) fn form_escape(text: &str) -> String {
    percent_encode(&encode(text), NOT_IN_FORMS).to_string().replace(' ', "+")
}

pub(super) fn unescape(text: &str) -> String {
    decode(&percent_decode_str(text).collect::<Vec<u8>>())
}

#[cfg(test)]
mod tests {
    #[test]
    fn redirects_resolve() {
        let base = super::Url::parse("http://u:p@a.example:81/x/y?q").unwrap();
        for (location, wanted) in [
            ("/z", "http://a.example:81/z"),
            ("../z z?to=http://b", "http://a.example:81/z%20z?to=http://b"),
            ("?r", "http://a.example:81/x/y?r"),
            ("//b.example/z", "http://b.example/z"),
            ("https://b.example", "https://b.example"),
        ] {
            assert_eq!(base.join(location).unwrap().to_string(), wanted);
        }
    }
}
