//! The little that requests need to know about URLs.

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
            credentials: credentials.map(|(user, password)| (user.to_owned(), password.to_owned())),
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
        let location = escape(location, |byte| byte.is_ascii_graphic());
        if let Some(absolute) = Self::parse(&location) {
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
        Some(Self { target: format!("/{}{query}", segments.join("/")), ..self.clone() })
    }
}

/// Without the credentials.
impl std::fmt::Display for Url {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{}://{}{}", self.scheme, self.authority, self.target)
    }
}

fn escape(text: &str, plain: impl Fn(u8) -> bool) -> String {
    text.bytes().map(|byte| if plain(byte) { char::from(byte).to_string() } else { format!("%{byte:02X}") }).collect()
}

pub(super) fn form_escape(text: &str) -> String {
    escape(text, |byte| byte.is_ascii_alphanumeric() || b"_.-~ ".contains(&byte)).replace(' ', "+")
}

pub(super) fn unescape(text: &str) -> String {
    let mut pieces = text.split('%');
    let mut bytes = pieces.next().unwrap_or_default().as_bytes().to_vec();
    for piece in pieces {
        match piece.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(byte) => bytes.extend([byte].into_iter().chain(piece[2..].bytes())),
            None => bytes.extend([b'%'].into_iter().chain(piece.bytes())),
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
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
