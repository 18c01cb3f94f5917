//! One request and its response, on a thread of its own so that the task can be stopped at any moment.

use std::io::{Read, Write};
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::time::Duration;

use ureq::config::Config;
use ureq::http::{Request, Uri};
use ureq::tls::{Certificate, ClientCert, PemItem, PrivateKey, RootCerts, TlsConfig, parse_pem};
use ureq::unversioned::resolver::{ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{DefaultConnector, NextTimeout};

use super::url::Url;
use crate::failure::reason;
use crate::prelude::*;

#[derive(Clone, Default)]
pub(super) enum Body {
    #[default]
    None,
    Bytes(Vec<u8>),
    File(PathBuf),
}

pub(super) struct Exchange<'a> {
    pub url: &'a Url,
    pub method: &'a str,
    pub headers: Vec<(String, String)>,
    pub body: Body,
    pub timeout: Duration,
    pub proxy: Option<String>,
    pub tls: TlsConfig,
    pub decompress: bool,
}

enum Event {
    Head(u16, Vec<(String, String)>),
    Piece(Vec<u8>),
    End,
    Error(String),
}

pub(super) struct Response {
    pub status: u16,
    /// With names in lower case.
    pub headers: Vec<(String, String)>,
    events: Receiver<Event>,
}

/// Addresses that were looked up beforehand, since a static program cannot use the system's resolver.
#[derive(Debug)]
struct Known(Vec<SocketAddr>);

impl Resolver for Known {
    fn resolve(&self, _: &Uri, _: &Config, _: NextTimeout) -> std::result::Result<ResolvedSocketAddrs, ureq::Error> {
        let mut addresses = self.empty();
        self.0.iter().take(8).for_each(|address| addresses.push(*address));
        Ok(addresses)
    }
}

fn next(host: &Host, events: &Receiver<Event>) -> Result<Event> {
    loop {
        host.check_cancelled()?;
        match events.recv_timeout(Duration::from_millis(50)) {
            Ok(Event::Error(why)) => bail!("{why}"),
            Ok(event) => return Ok(event),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => bail!("the request ended unexpectedly"),
        }
    }
}

impl Exchange<'_> {
    pub fn start(self, host: &Host) -> Result<Response> {
        let proxy = self.proxy.map(|proxy| if proxy.contains("://") { proxy } else { format!("http://{proxy}") });
        let first_hop = proxy.as_deref().and_then(Url::parse).unwrap_or_else(|| self.url.clone());
        let (name, port) = first_hop.host_and_port();
        let addresses: Vec<SocketAddr> =
            host.addresses(name).into_iter().map(|address| (address, port).into()).collect();
        if addresses.is_empty() {
            bail!("[Errno -2] Name or service not known");
        }
        let timeout = Some(self.timeout);
        let config = Config::builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .allow_non_standard_methods(true)
            .accept("")
            .proxy(proxy.as_deref().map(ureq::Proxy::new).transpose().context("Invalid proxy")?)
            .tls_config(self.tls)
            .timeout_connect(timeout)
            .timeout_per_read(timeout)
            .timeout_per_write(timeout)
            .build();
        let agent = ureq::Agent::with_parts(config, DefaultConnector::new(), Known(addresses));
        let request = Request::builder().method(self.method).uri(self.url.to_string());
        let request = self.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        let request = request.body(()).context("Invalid request")?;
        let ((sender, events), body, decompress) = (sync_channel(4), self.body, self.decompress);
        let work = move || {
            let last = transfer(&agent, request, body, decompress, &sender).map_or_else(Event::Error, |()| Event::End);
            // Nobody may be listening any more.
            let _ = sender.send(last);
        };
        std::thread::Builder::new().spawn(work).context("Could not start the request")?;
        match next(host, &events)? {
            Event::Head(status, headers) => Ok(Response { status, headers, events }),
            _ => bail!("the server sent no response"),
        }
    }
}

fn transfer(
    agent: &ureq::Agent,
    request: Request<()>,
    body: Body,
    decompress: bool,
    events: &SyncSender<Event>,
) -> std::result::Result<(), String> {
    let expects_body = ["POST", "PUT", "PATCH"].contains(&request.method().as_str());
    let decompress = decompress && request.method() != "HEAD";
    let sent = match body {
        Body::None if expects_body => agent.run(request.map(|()| Vec::<u8>::new())),
        Body::None => agent.run(request),
        Body::Bytes(bytes) => agent.run(request.map(|()| bytes)),
        Body::File(path) => fs::File::open(path).map_err(Into::into).and_then(|file| agent.run(request.map(|()| file))),
    };
    let (head, body) = sent
        .map_err(|error| match error {
            ureq::Error::Io(error) => reason(&error),
            ureq::Error::Timeout(_) => "timed out".into(),
            other => other.to_string(),
        })?
        .into_parts();
    let packed = decompress
        && ![204, 304].contains(&head.status.as_u16())
        && head.headers.get("content-encoding").is_some_and(|coding| coding == "gzip");
    let headers = head.headers.iter().map(|(name, value)| (name.to_string(), value.as_bytes().to_text())).collect();
    let send = |event| events.send(event).map_err(|error| error.to_string());
    send(Event::Head(head.status.as_u16(), headers))?;
    let mut reader: Box<dyn Read> =
        if packed { Box::new(flate2::read::GzDecoder::new(body.into_reader())) } else { Box::new(body.into_reader()) };
    let mut buffer = vec![0; 1 << 16];
    while let length @ 1.. = reader.read(&mut buffer).map_err(|error| reason(&error))? {
        send(Event::Piece(buffer[..length].to_vec()))?;
    }
    Ok(())
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    pub fn write_to(&self, host: &Host, sink: &mut dyn Write) -> Result<()> {
        while let Event::Piece(piece) = next(host, &self.events)? {
            sink.write_all(&piece).context("Could not store the response")?;
        }
        Ok(())
    }
}

fn certificates(path: &Path) -> Vec<Certificate<'static>> {
    let pem = fs::read(path).unwrap_or_default();
    parse_pem(&pem)
        .flatten()
        .filter_map(|item| if let PemItem::Certificate(one) = item { Some(one) } else { None })
        .collect()
}

/// Trusts `authority` if given, else what the host trusts. `identity` is a certificate's file and its key's.
pub(super) fn tls(
    host: &Host,
    verify: bool,
    authority: Option<&Path>,
    identity: Option<(&Path, &Path)>,
) -> Result<TlsConfig> {
    const BUNDLES: [&str; 4] = [
        "/etc/ssl/certs/ca-certificates.crt",
        "/etc/pki/tls/certs/ca-bundle.crt",
        "/etc/ssl/ca-bundle.pem",
        "/etc/ssl/cert.pem",
    ];
    let bundle = host
        .variable("SSL_CERT_FILE")
        .or_else(|| BUNDLES.into_iter().find(|path| Path::new(path).exists()).map(Into::into));
    // Ansible also trusts certificates that were put in these directories and not yet added to the bundle.
    let directories =
        ["/etc/pki/tls/certs", "/etc/ansible"].map(String::from).into_iter().chain(host.variable("SSL_CERT_DIR"));
    let loose = directories.flat_map(|directory| {
        crate::disk::names(&directory).into_iter().map(move |name| Path::new(&directory).join(name))
    });
    let files: Vec<PathBuf> = match authority {
        _ if !verify => Vec::new(),
        Some(path) => vec![path.to_owned()],
        None => bundle.map(PathBuf::from).into_iter().chain(loose.filter(|path| path.is_file())).collect(),
    };
    let roots: Vec<Certificate> = files.iter().flat_map(|path| certificates(path)).collect();
    let identity = identity.map(|(certificate, key)| {
        let key = PrivateKey::from_pem(&fs::read(key).at("read", key)?).at("use the key in", key)?;
        Ok(ClientCert::new_with_certs(&certificates(certificate), key))
    });
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but keeps the agent small")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    Ok(TlsConfig::builder()
        .unversioned_rustls_crypto_provider(provider)
        .root_certs(RootCerts::new_with_certs(&roots))
        .client_cert(identity.transpose()?)
        .disable_verification(!verify)
        .build())
}
