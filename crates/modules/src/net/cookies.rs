//! The cookies that servers set along one chain of redirects.

use super::url::Url;

struct Cookie {
    name: String,
    value: String,
    domain: String,
    covers_subdomains: bool,
    path: String,
    is_secure: bool,
}

#[derive(Default)]
pub(super) struct CookieJar(Vec<Cookie>);

fn is_within(host: &str, domain: &str) -> bool {
    host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

fn is_past(date: &str) -> bool {
    // Servers also write `01-Jan-1970`, and get the day of the week wrong.
    let date = date.rsplit(',').next().unwrap_or_default().trim().replace('-', " ");
    jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date).is_ok_and(|time| time <= jiff::Timestamp::now())
}

impl CookieJar {
    /// Takes one `Set-Cookie` header of the response to `url`.
    pub fn store(&mut self, url: &Url, header: &str) {
        let mut parts = header
            .split(';')
            .map(|part| part.split_once('=').unwrap_or((part, "")))
            .map(|(key, value)| (key.trim(), value.trim()));
        let Some((name, value)) = parts.next().filter(|(name, _)| !name.is_empty()) else { return };
        let attribute =
            |wanted: &str| parts.clone().find(|(key, _)| key.eq_ignore_ascii_case(wanted)).map(|(_, value)| value);
        let host = url.host_and_port().0.to_lowercase();
        let domain = attribute("domain").map(|domain| domain.trim_start_matches('.').to_lowercase());
        if domain.as_ref().is_some_and(|domain| !is_within(&host, domain) || (*domain != host && !domain.contains('.')))
        {
            return;
        }
        let directory = url.path().rsplit_once('/').map(|(directory, _)| directory).filter(|path| !path.is_empty());
        let cookie = Cookie {
            name: name.into(),
            value: value.into(),
            covers_subdomains: domain.is_some(),
            domain: domain.unwrap_or(host),
            path: attribute("path").filter(|path| !path.is_empty()).or(directory).unwrap_or("/").into(),
            is_secure: attribute("secure").is_some(),
        };
        let has_expired = match attribute("max-age") {
            Some(seconds) => seconds.parse::<i64>().map_or(true, |seconds| seconds <= 0),
            None => attribute("expires").is_some_and(is_past),
        };
        let old = self
            .0
            .iter()
            .position(|old| (&old.name, &old.domain, &old.path) == (&cookie.name, &cookie.domain, &cookie.path));
        let place = old.map_or(self.0.len()..self.0.len(), |index| index..index + 1);
        self.0.splice(place, (!has_expired).then_some(cookie));
    }

    /// The `Cookie` header for a request, with the longest paths first.
    pub fn header(&self, url: &Url) -> Option<String> {
        let (host, path) = (url.host_and_port().0.to_lowercase(), if url.path().is_empty() { "/" } else { url.path() });
        let applies = |cookie: &&Cookie| {
            let below = path.strip_prefix(&cookie.path);
            (host == cookie.domain || (cookie.covers_subdomains && is_within(&host, &cookie.domain)))
                && below.is_some_and(|rest| rest.is_empty() || rest.starts_with('/') || cookie.path.ends_with('/'))
                && (!cookie.is_secure || url.scheme == "https")
        };
        let mut chosen: Vec<&Cookie> = self.0.iter().filter(applies).collect();
        chosen.sort_by_key(|cookie| std::cmp::Reverse(cookie.path.len()));
        Some(joined(chosen)).filter(|text| !text.is_empty())
    }

    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|cookie| (cookie.name.as_str(), cookie.value.as_str()))
    }

    /// All of them, as the result's `cookies_string`.
    pub fn text(&self) -> String {
        joined(&self.0)
    }
}

fn joined<'a>(cookies: impl IntoIterator<Item = &'a Cookie>) -> String {
    cookies.into_iter().map(|cookie| format!("{}={}", cookie.name, cookie.value)).collect::<Vec<_>>().join("; ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cookie_goes_only_where_it_belongs() {
        let (mut jar, url) = (CookieJar::default(), |text| Url::parse(text).unwrap());
        for header in [
            "here=1",
            "all=2; Path=/; Domain=.site.example",
            "safe=3; Path=/; Secure",
            "foreign=4; Domain=other.example",
            "old=5; Expires=Thu, 01-Jan-1970 00:00:01 GMT",
            "gone=6",
            "gone=; Max-Age=0",
        ] {
            jar.store(&url("http://www.site.example/app/login"), header);
        }
        for (address, wanted) in [
            ("http://www.site.example/app/x", Some("here=1; all=2")),
            ("https://www.site.example/apple", Some("all=2; safe=3")),
            ("https://api.site.example/app/x", Some("all=2")),
            ("http://other.example/app/x", None),
        ] {
            assert_eq!(jar.header(&url(address)).as_deref(), wanted, "{address}");
        }
    }
}
