//! Requests as Ansible makes them: its options, proxies, passwords and redirects.

use std::io::Write;
use std::time::Duration;

use base64::Engine;

use super::cookies::CookieJar;
pub(super) use super::exchange::Body;
use super::exchange::{Exchange, Response};
use super::url::{Url, unescape};
use crate::prelude::*;
use crate::text::{non_empty, python_str};

const MOST_REDIRECTS: u32 = 10;

#[derive(Args, Default)]
pub(super) struct Client {
    /// Further request headers.
    pub headers: Option<Map>,
    /// Headers that are not sent on after a redirect.
    unredirected_headers: Vec<String>,
    /// The `User-Agent` header.
    #[arg(default = "ansible-httpget")]
    http_agent: String,
    /// Send the password without waiting to be asked.
    force_basic_auth: bool,
    /// Take a password from `~/.netrc`.
    #[arg(default = "true")]
    use_netrc: bool,
    /// Obey `http_proxy`, `https_proxy` and `no_proxy`.
    #[arg(default = "true")]
    use_proxy: bool,
    /// Check the server's certificate.
    #[arg(default = "true")]
    validate_certs: bool,
    /// A PEM file with the client's certificate, and perhaps its key.
    #[arg(empty_is_unset)]
    client_cert: Option<HostPath>,
    /// A PEM file with the client's key.
    #[arg(empty_is_unset)]
    client_key: Option<HostPath>,
    /// Unpack a response that is encoded with gzip.
    #[arg(default = "true")]
    decompress: bool,
    /// The TLS ciphers to offer.
    _ciphers: NotNative,
    /// Authenticate with Kerberos.
    _use_gssapi: NotNative,
}

choices!(pub(super) Redirects { All = "all" | "yes", None = "none" | "no", Safe = "safe", Urllib = "urllib2" });

#[derive(Clone)]
pub(super) struct Request<'a> {
    pub url: &'a str,
    pub method: String,
    /// Those of `Client` come on top.
    pub headers: Vec<(String, String)>,
    pub body: Body,
    pub credentials: Option<(String, String)>,
    pub authority: Option<&'a Path>,
    pub redirects: Redirects,
    pub timeout: u32,
}

impl<'a> Request<'a> {
    pub fn get(url: &'a str, timeout: u32) -> Self {
        let (headers, body, redirects) = (Vec::new(), Body::None, Redirects::Urllib);
        Self { url, method: "GET".into(), headers, body, credentials: None, authority: None, redirects, timeout }
    }

    /// Asks only for what is newer than `copy`, or with `force`, for what no cache has kept.
    pub fn unless_current(mut self, copy: Option<&Path>, force: bool) -> Self {
        let modified = copy.and_then(|copy| jiff::Timestamp::from_second(copy.metadata().ok()?.mtime()).ok());
        let since =
            modified.map(|time| ("If-Modified-Since".into(), time.strftime("%a, %d %b %Y %H:%M:%S GMT").to_string()));
        self.headers.extend(if force { Some(("Cache-Control".into(), "no-cache".into())) } else { since });
        self
    }
}

pub(super) fn credentials(user: &Option<String>, password: &Option<String>) -> Option<(String, String)> {
    non_empty(user).map(|user| (user.to_owned(), password.clone().unwrap_or_default()))
}

/// The value of an `Authorization` header.
pub(super) fn basic((user, password): &(String, String)) -> String {
    format!("Basic {}", base64::prelude::BASE64_STANDARD.encode(crate::text::encode(&format!("{user}:{password}"))))
}

/// A URL as results show it.
pub(super) fn shown(host: &Host, url: &str) -> String {
    if host.rules.masks_urls { super::url::masked(url) } else { url.to_owned() }
}

/// The response at the end of a request's redirects.
pub(super) struct Answer<'a> {
    pub response: Response<'a>,
    /// Where the last redirect led.
    pub url: Url,
    pub cookies: CookieJar,
}

impl Answer<'_> {
    pub fn message(&self) -> String {
        let status = self.response.status;
        if (200..300).contains(&status) {
            return format!("OK ({} bytes)", self.response.header("content-length").unwrap_or("unknown"));
        }
        format!("HTTP Error {status}: {}", self.response.reason)
    }

    /// The file name that the server suggests, without any directory.
    pub fn suggested_name(&self) -> Option<String> {
        let value = self.response.header("content-disposition")?.split_once("filename=")?.1.trim();
        let name = value.strip_prefix('"').map_or(value.split(';').next(), |quoted| quoted.split('"').next())?;
        Some(Path::new(Path::new(name.trim()).file_name()?).to_text())
    }
}

/// For [`Module::unsupported`].
pub(super) fn unsupported(args: &Map, native: &[&str]) -> Option<String> {
    let scheme = Url::parse(args.get("url")?.as_str()?)?.scheme;
    (["ftp", "file"].contains(&&*scheme) && !native.contains(&&*scheme)).then(|| format!("{scheme} URLs"))
}

/// Fetches what another module was given by URL.
pub(crate) fn download(host: &Host, url: &str, validate_certs: bool, sink: &mut dyn Write) -> Result<()> {
    let http_agent = "ansible-httpget".into();
    let client =
        Client { http_agent, validate_certs, use_netrc: true, use_proxy: true, decompress: true, ..Client::default() };
    client.download(host, Request::get(url, 10), sink)
}

/// The path in a `file://` URL.
pub(super) fn local_file(url: &str) -> Option<PathBuf> {
    Url::parse(url).filter(|url| url.scheme == "file").map(|url| unescape(url.path()).to_path())
}

fn proxy_for(host: &Host, url: &Url) -> Option<Url> {
    let setting = |name: &str| host.variable(name).or_else(|| host.variable(&name.to_uppercase()));
    let (name, exceptions) =
        (url.host_and_port().0.to_lowercase(), setting("no_proxy").unwrap_or_default().to_lowercase());
    let exempts = |entry: &str| {
        let entry = entry.trim().trim_start_matches('.');
        !entry.is_empty()
            && (entry == "*" || entry == name || entry == url.authority || name.ends_with(&format!(".{entry}")))
    };
    let proxy = setting(&format!("{}_proxy", url.scheme))
        .filter(|proxy| !proxy.is_empty() && !exceptions.split(',').any(exempts))?;
    Url::parse(&proxy).or_else(|| Url::parse(&format!("http://{proxy}")))
}

fn netrc(host: &Host, name: &str) -> Option<(String, String)> {
    let text = crate::disk::read_trimmed(host.variable("NETRC").unwrap_or_else(|| host.expand("~/.netrc")))?;
    let words: Vec<&str> = text.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace).collect();
    let own = words.windows(2).position(|pair| pair == ["machine", name]).map(|index| index + 2);
    let start = own.or_else(|| Some(words.iter().position(|word| *word == "default")? + 1))?;
    let entry: Vec<&[&str]> =
        words[start..].chunks_exact(2).take_while(|pair| !["machine", "default"].contains(&pair[0])).collect();
    let value = |key| entry.iter().find(|pair| pair[0] == key).map(|pair| pair[1].to_owned());
    value("login").zip(value("password"))
}

impl Client {
    pub fn download(&self, host: &Host, request: Request, sink: &mut dyn Write) -> Result<()> {
        let url = request.url;
        if let Some(path) = local_file(url) {
            return fs::File::open(&path)
                .and_then(|mut file| std::io::copy(&mut file, sink))
                .map(drop)
                .at("read", &path);
        }
        let answer = self.send(host, request)?;
        if answer.response.status != 200 {
            let url = shown(host, url);
            bail!("Failure downloading {url}, {}", answer.message(); "status_code" => answer.response.status);
        }
        answer.response.write_to(sink)
    }

    pub fn send<'a>(&self, host: &'a Host, mut request: Request) -> Result<Answer<'a>> {
        let Some(first) = Url::parse(request.url) else { fall_back!("the URL {}", shown(host, request.url)) };
        let given = request.credentials.take().or(first.credentials.clone());
        let mut sends_password = self.force_basic_auth || given.is_none();
        let is_safe = |request: &Request| matches!(&*request.method, "GET" | "HEAD");
        // Where the redirect leads may ask for a digest, and by then the request has had its effect.
        if !sends_password && !is_safe(&request) && matches!(request.redirects, Redirects::All | Redirects::Urllib) {
            fall_back!("following the redirect of a {} with a password that waits to be asked for", request.method);
        }
        let password = given.or_else(|| netrc(host, first.host_and_port().0).filter(|_| self.use_netrc));
        let (mut url, mut cookies, mut redirects) = (first.clone(), CookieJar::default(), 0);
        loop {
            // A password stays with the server that it is meant for.
            let same_host =
                url.host_and_port().0 == first.host_and_port().0 && (url.scheme == "https" || first.scheme == "http");
            let authorization = password.as_ref().filter(|_| same_host && sends_password).map(basic);
            let headers = self.headers_for(&request, cookies.header(&url), authorization, redirects > 0);
            let response = self.exchange(host, &request, &url, headers)?;
            if !is_safe(&request) && response.status != 401 {
                host.note_effect();
            }
            for (_, header) in response.headers.iter().filter(|(name, _)| name == "set-cookie") {
                cookies.store(&url, header);
            }
            let challenge = response.header("www-authenticate").unwrap_or_default().to_lowercase();
            if response.status == 401 && password.is_some() && same_host && !sends_password && !challenge.is_empty() {
                if !challenge.starts_with("basic") {
                    fall_back!("{} authentication", challenge.split(' ').next().unwrap_or_default());
                }
                sends_password = true;
                continue;
            }
            match response.header("location").and_then(|location| url.join(location)) {
                Some(next) if redirects < MOST_REDIRECTS && follow(&mut request, response.status) => url = next,
                _ => return Ok(Answer { response, url, cookies }),
            }
            redirects += 1;
        }
    }

    /// A later one takes the place of an earlier one of the same name.
    fn headers_for(
        &self,
        request: &Request,
        cookie: Option<String>,
        authorization: Option<String>,
        is_redirected: bool,
    ) -> Vec<(String, String)> {
        let named = |name: &str, value: Option<String>| value.map(|value| (name.to_owned(), value));
        let usual = [
            named("User-Agent", Some(self.http_agent.clone())),
            named("Accept-Encoding", Some("identity".into())),
            named("Cookie", cookie),
        ];
        let given = self.headers.iter().flatten().map(|(name, value)| (name.clone(), python_str(value)));
        let all = usual
            .into_iter()
            .flatten()
            .chain(request.headers.clone())
            .chain(given)
            .chain(named("Authorization", authorization));
        let mut headers: Vec<(String, String)> = Vec::new();
        for (name, value) in all {
            headers.retain(|(known, _)| !known.eq_ignore_ascii_case(&name));
            let withheld = self.unredirected_headers.iter().any(|listed| listed.eq_ignore_ascii_case(&name));
            let stale = matches!(request.body, Body::None)
                && ["content-type", "content-length"].contains(&&*name.to_lowercase());
            if !(is_redirected && (withheld || stale)) {
                headers.push((name, value));
            }
        }
        headers
    }

    fn exchange<'a>(
        &self,
        host: &'a Host,
        request: &Request,
        url: &Url,
        headers: Vec<(String, String)>,
    ) -> Result<Response<'a>> {
        host.require_slot()?;
        let proxy = proxy_for(host, url).filter(|_| self.use_proxy);
        if !["http", "https"].contains(&&*url.scheme) || proxy.as_ref().is_some_and(|proxy| proxy.scheme != "http") {
            fall_back!("{} URLs, or a proxy that is not plain HTTP", url.scheme);
        }
        let identity = self.client_cert.as_deref().map(|path| (path, self.client_key.as_deref().unwrap_or(path)));
        let tls =
            (url.scheme == "https").then(|| super::tls::config(host, self.validate_certs, request.authority, identity));
        let exchange = Exchange {
            url,
            method: &request.method,
            headers,
            body: &request.body,
            timeout: Duration::from_secs(request.timeout.max(1).into()),
            proxy,
            tls: tls.transpose()?,
            decompress: self.decompress,
        };
        exchange.start(host)
    }
}

/// Says whether to follow a redirect, and turns the request into the one to repeat.
fn follow(request: &mut Request, status: u16) -> bool {
    let (safe, is_post) = (matches!(&*request.method, "GET" | "HEAD"), request.method == "POST");
    let follows = matches!(status, 301..=303 | 307 | 308)
        && match request.redirects {
            Redirects::All => true,
            Redirects::None => false,
            Redirects::Safe => safe,
            Redirects::Urllib => safe || (is_post && status <= 303),
        };
    if follows && status <= 303 {
        request.body = Body::None;
        if !safe && (is_post || status != 301) {
            request.method = "GET".into();
        }
    }
    follows
}
