use std::time::Instant;

use super::http::{self, Answer, Body, Client, Redirects, Request};
use super::url::{Url, form_escape, unescape};
use crate::disk::{self, Algorithm, Attributes, WriteOptions};
use crate::prelude::*;
use crate::text::{non_empty, python_json, python_str};

choices!(Format { Form = "form-urlencoded", Json = "json", Raw = "raw", Multipart = "form-multipart" });

/// Makes an HTTP or HTTPS request and returns the answer.
#[derive(Args)]
#[arg(exclusive = "body src")]
pub(crate) struct Uri {
    /// Where to send it.
    url: String,
    /// The method.
    #[arg(default = "GET")]
    method: String,
    /// What to send.
    body: Option<Json>,
    /// How to encode `body`. `form-multipart` goes to Python.
    #[arg(default = "raw")]
    body_format: Format,
    /// A file to send.
    #[arg(empty_is_unset)]
    src: Option<HostPath>,
    /// `src` is on the host.
    _remote_src: bool,
    /// The statuses that count as success.
    #[arg(default = "200")]
    status_code: Vec<i64>,
    /// Return the body as `content`.
    return_content: bool,
    /// A file or directory to store the body in.
    dest: Option<HostPath>,
    /// Ask caches not to answer.
    force: bool,
    /// Which redirects to follow; `safe` means those of GET and HEAD.
    #[arg(default = "safe")]
    follow_redirects: Redirects,
    /// Do nothing if this path exists.
    creates: Option<HostPath>,
    /// Do nothing unless this path exists.
    removes: Option<HostPath>,
    /// Seconds to wait for the server.
    #[arg(default = "30")]
    timeout: u32,
    /// The user for basic authentication.
    #[arg(alias = "user")]
    url_username: Option<String>,
    /// That user's password.
    #[arg(alias = "password", no_log)]
    url_password: Option<String>,
    /// A PEM file with the authorities to trust.
    #[arg(empty_is_unset)]
    ca_path: Option<HostPath>,
    /// A socket to connect through.
    _unix_socket: NotNative,
    #[arg(flatten)]
    client: Client,
    #[arg(flatten)]
    attributes: Attributes,
    /// The content of a `src` on the controller.
    #[arg(name = "_offer")]
    offer: Option<usize>,
    /// Its name there.
    #[arg(name = "_original_basename")]
    _basename: Option<String>,
}

impl Module for Uri {
    const SLOT: SlotUse = SlotUse::Always;
    const CHECK_MODE: bool = false;

    fn may_do_nothing(args: &Map, check: bool) -> bool {
        check || any_given(args, &["creates", "removes"])
    }

    fn plan<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>) -> Result<()> {
        if self.method.is_empty() || !self.method.chars().all(|letter| letter.is_ascii_alphabetic()) {
            bail!("Parameter 'method' needs to be a single word in uppercase, like GET or POST.");
        }
        match (&self.creates, &self.removes) {
            (Some(path), _) if path.exists() => host.set("stdout", format!("skipped, since '{path}' exists")),
            (_, Some(path)) if !path.exists() => host.set("stdout", format!("skipped, since '{path}' does not exist")),
            _ => return self.ask(host, plan),
        }
        Ok(())
    }

    fn unsupported(args: &Map) -> Option<String> {
        let is_authorization = |name: &String| name.eq_ignore_ascii_case("authorization");
        let has_header =
            args.get("headers").and_then(Json::as_object).is_some_and(|all| all.keys().any(is_authorization));
        if has_header && ["url_username", "user"].iter().any(|option| args.get(*option).is_some_and(|it| !it.is_null()))
        {
            return Some("a user name beside an Authorization header".into());
        }
        // What urllib does then depends on the version of Python.
        if args.get("follow_redirects").is_some_and(|how| how == "urllib2")
            && (args.get("method").is_some_and(|method| method == "HEAD")
                || args.get("body").is_some_and(|it| !it.is_null()))
        {
            return Some("urllib's redirects of HEAD or of a body".into());
        }
        let multipart = args.get("body_format").is_some_and(|format| format == "form-multipart");
        multipart.then(|| "multipart bodies".into()).or_else(|| http::unsupported(args, &[]))
    }
}

/// A server may echo a password as a key, where the masking of values does not look.
fn mask_keys(value: &mut Json, password: &str) {
    match value {
        Json::Array(items) => items.iter_mut().for_each(|item| mask_keys(item, password)),
        Json::Object(members) => {
            for (key, mut member) in std::mem::take(members) {
                mask_keys(&mut member, password);
                let whole = (key == password).then(|| "VALUE_SPECIFIED_IN_NO_LOG_PARAMETER".into());
                members.insert(whole.unwrap_or_else(|| key.replace(password, "********")), member);
            }
        }
        _ => {}
    }
}

fn form(body: &Json) -> Result<String> {
    let is_too_long = |item: &Json| item.get(2).is_some() || item.as_str().is_some_and(|text| text.chars().count() > 2);
    if body.as_array().is_some_and(|items| items.iter().any(is_too_long)) {
        bail!("failed to parse body as form_urlencoded: too many values to unpack (expected 2)");
    }
    let pair = |item: &Json| Some((python_str(item.get(0)?), item.get(1)?.clone()));
    let pairs: Option<Vec<(String, Json)>> = match body {
        Json::Object(members) => Some(members.clone().into_iter().collect()),
        Json::Array(items) => items.iter().map(pair).collect(),
        _ => None,
    };
    let Some(pairs) = pairs else { bail!("failed to parse body as form_urlencoded") };
    let fields = pairs.iter().flat_map(|(name, value)| {
        let values =
            value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter(|value| !value.is_null());
        values.map(|value| format!("{}={}", form_escape(name), form_escape(&python_str(value))))
    });
    Ok(fields.collect::<Vec<_>>().join("&"))
}

impl Uri {
    fn request(&self, upload: Option<PathBuf>) -> Result<Request<'_>> {
        let text = match (&self.body, self.body_format) {
            (Some(Json::String(text)), _) => Some(text.clone()),
            (None, Format::Json) if upload.is_none() => Some("null".into()),
            (None, _) => None,
            (Some(body), Format::Form) => Some(form(body)?),
            (Some(body), Format::Json) => Some(python_json(body)),
            (Some(_), _) => bail!("body must be text, unless body_format is json or form-urlencoded"),
        };
        let body =
            upload.map(Body::File).or(text.map(|text| Body::Bytes(crate::text::encode(&text)))).unwrap_or_default();
        let kind = match (self.body_format, &body) {
            (Format::Json, _) => Some("application/json"),
            (Format::Raw, Body::None) => None,
            _ => Some("application/x-www-form-urlencoded"),
        };
        let request = Request {
            method: self.method.to_uppercase(),
            headers: kind.map(|kind| ("Content-Type".into(), kind.into())).into_iter().collect(),
            body,
            credentials: http::credentials(&self.url_username, &self.url_password),
            authority: self.ca_path.as_deref(),
            redirects: self.follow_redirects,
            ..Request::get(&self.url, self.timeout)
        };
        Ok(request.unless_current(self.dest.as_deref().filter(|dest| dest.is_file()), self.force))
    }

    /// The request is made while planning, so that a server that only Python can talk to may still be left to it.
    fn ask<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>) -> Result<()> {
        host.require_slot()?;
        let scratch = self.offer.map(|_| host.temp_dir()).transpose()?;
        let upload = scratch.as_ref().map(|scratch| scratch.path().join("body"));
        if let Some((offer, path)) = self.offer.zip(upload.as_ref()) {
            host.receive(offer, &mut fs::File::create(path).at("write", path)?)?;
        }
        let request = self.request(upload.or(self.src.as_deref().map(Path::to_owned)))?;
        let started = Instant::now();
        match self.client.send(host, request) {
            Err(failure) if failure.declined().is_some() => return Err(failure),
            answer => plan.step(move |writer| self.report(writer, answer, started)),
        }
        Ok(())
    }

    fn report(&self, writer: &Writer, answer: Result<Answer>, started: Instant) -> Result<()> {
        let mut result = match answer {
            Ok(answer) => self.take(writer, &answer)?,
            Err(failure) => {
                let url = http::shown(writer, &self.url);
                json!({"status": -1, "url": url, "redirected": false, "msg": failure.message()})
            }
        };
        result["elapsed"] = started.elapsed().as_secs().into();
        if self.return_content && result.get("content").is_none() {
            result["content"] = "".into();
        }
        if !self.status_code.iter().any(|status| result["status"] == *status) {
            let (status, wanted, why) = (&result["status"], &self.status_code, python_str(&result["msg"]));
            return Err(
                Failure::new(format!("Status code was {status} and not {wanted:?}: {why}")).over(&object(result))
            );
        }
        writer.set_all(result);
        Ok(())
    }

    /// The response's headers, and what Ansible adds to them.
    fn describe(&self, host: &Host, answer: &Answer) -> Json {
        let (response, mut result) = (&answer.response, json!({}));
        // For any other status, Ansible knows only the first URL and each header's last value.
        let is_success = (200..300).contains(&response.status);
        // A server's headers must not pass for the task's own verdict or for facts.
        let reserved = |key: &str| {
            ["failed", "changed", "skipped", "unreachable", "rc"].contains(&key)
                || key.starts_with("ansible_")
                || key.starts_with('_')
        };
        for (key, value) in response.headers.iter().map(|(name, value)| (name.replace('-', "_"), value)) {
            if !reserved(&key) {
                let earlier = result[&key].as_str().filter(|_| is_success);
                result[&key] = earlier.map_or(value.clone(), |earlier| format!("{earlier}, {value}")).into();
            }
        }
        let (given, first) = (http::shown(host, &self.url), Url::parse(&self.url));
        if let Some(location) =
            response.header("location").zip(first.as_ref()).and_then(|(location, first)| first.join(location))
        {
            // A relative location keeps the user and password that the URL was given with.
            let authority =
                given.split('/').nth(2).filter(|_| response.header("location").is_some_and(|it| !it.contains("//")));
            let login =
                authority.and_then(|authority| authority.rsplit_once('@')).map(|(login, _)| format!("://{login}@"));
            result["location"] = location.to_string().replacen("://", login.as_deref().unwrap_or("://"), 1).into();
        }
        let stayed =
            first.is_some_and(|first| first.credentials.is_none() && first.to_string() == answer.url.to_string());
        let url = if stayed || !is_success { given.clone() } else { answer.url.to_string() };
        result["redirected"] = (url != given).into();
        result["url"] = url.into();
        result["status"] = response.status.into();
        result["msg"] = answer.message().into();
        if is_success {
            result["cookies"] = answer.cookies.pairs().collect();
            result["cookies_string"] = answer.cookies.text().into();
        }
        result
    }

    /// Reads the response into a result, and into `dest`.
    fn take(&self, writer: &Writer, answer: &Answer) -> Result<Json> {
        let (response, mut result) = (&answer.response, self.describe(writer, answer));
        let kind = response.header("content-type").unwrap_or_default().to_lowercase();
        let subtype = kind.split([';', ',']).next().and_then(|name| name.trim().rsplit(['/', '+']).next());
        let is_json = matches!(subtype, Some("json" | "javascript"));
        let mut content = Vec::new();
        let dest =
            self.dest.as_ref().map(|dest| if dest.is_dir() { dest.child(file_name(answer)) } else { dest.clone() });
        match dest.as_ref().filter(|_| self.status_code.contains(&response.status.into()) && response.status != 304) {
            Some(dest) => {
                let mut staged = writer.stage(dest, &self.attributes)?;
                response.write_to(staged.file())?;
                if dest.is_file() && Algorithm::Sha1.of_file(dest)? == Algorithm::Sha1.of_file(staged.path())? {
                    self.attributes.apply(writer, dest)?;
                } else {
                    staged.install(writer, &self.attributes, &WriteOptions::default())?;
                }
                result["changed"] = true.into();
                content = if self.return_content || is_json { disk::read(dest)?.unwrap_or_default() } else { content };
            }
            None if self.return_content || is_json => response.write_to(&mut content)?,
            None => {}
        }
        if let Some(dest) = &dest {
            result["path"] = dest.into();
        }
        let text = decode(&content, &kind);
        if let Some(parsed) = serde_json::from_str(&text).ok().filter(|_| is_json) {
            result["json"] = parsed;
            if let Some(password) = non_empty(&self.url_password) {
                mask_keys(&mut result["json"], password);
            }
        }
        if self.return_content {
            result["content"] = text.into();
        }
        Ok(result)
    }
}

/// The name under which a response goes into a directory.
fn file_name(answer: &Answer) -> String {
    let last = unescape(answer.url.path().trim_end_matches('/').rsplit('/').next().unwrap_or_default());
    let from_url = || Some(last.to_path().file_name()?.to_text());
    answer.suggested_name().or_else(from_url).unwrap_or_else(|| "index.html".into())
}

fn decode(content: &[u8], content_type: &str) -> String {
    let label = content_type.split_once("charset=").and_then(|(_, rest)| rest.split([';', ',']).next());
    match label.unwrap_or("utf-8").trim_matches([' ', '"']) {
        "utf-8" | "utf8" | "us-ascii" => content.to_text(),
        // The web's standard takes these for windows-1252, and Python does not.
        "iso-8859-1" | "latin1" => disk::Encoding::Latin1.decode(content),
        label => match encoding_rs::Encoding::for_label(label.as_bytes()) {
            Some(encoding) => encoding.decode(content).0.into_owned(),
            None => content.to_text(),
        },
    }
}
