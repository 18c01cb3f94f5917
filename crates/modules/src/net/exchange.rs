//! One HTTP/1.1 request and its response, as Python's `http.client` writes and reads them.
//!
//! Rust's HTTP clients refuse or rewrite what playbooks rely on: quotes in a query, folded headers, and a plain `GET`
//! to a proxy. So the messages are framed here, over `httparse` and `rustls`.

use std::cell::RefCell;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustls::{ClientConfig, ClientConnection, StreamOwned};

use super::url::Url;
use crate::failure::reason;
use crate::host::POLL_INTERVAL;
use crate::prelude::*;
use crate::text::encode;

const LONGEST_HEAD: u64 = 1 << 20;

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
    pub body: &'a Body,
    pub timeout: Duration,
    pub proxy: Option<Url>,
    pub tls: Option<Arc<ClientConfig>>,
    pub decompress: bool,
}

pub(super) struct Response<'a> {
    pub status: u16,
    pub reason: String,
    /// With names in lower case.
    pub headers: Vec<(String, String)>,
    body: RefCell<Box<dyn Read + 'a>>,
}

trait Stream: Read + Write {}

impl<T: Read + Write> Stream for T {}

/// A socket that waits up to `timeout` for each read or write, and gives up as soon as the task is cancelled.
struct Socket<'a> {
    host: &'a Host<'a>,
    tcp: TcpStream,
    timeout: Duration,
}

impl Socket<'_> {
    fn retry(&mut self, mut action: impl FnMut(&mut TcpStream) -> io::Result<usize>) -> io::Result<usize> {
        let started = Instant::now();
        loop {
            self.host.check_cancelled().map_err(|failure| io::Error::other(failure.message()))?;
            match action(&mut self.tcp) {
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                outcome => return outcome,
            }
            if started.elapsed() >= self.timeout {
                return Err(io::Error::new(ErrorKind::TimedOut, "timed out"));
            }
        }
    }
}

impl Read for Socket<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.retry(|tcp| tcp.read(buffer))
    }
}

impl Write for Socket<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.retry(|tcp| tcp.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn request_failed(why: impl std::fmt::Display) -> Failure {
    Failure::new(format!("Request failed: <urlopen error {}>", reason(&why)))
}

impl Exchange<'_> {
    fn connect<'a>(&self, host: &'a Host) -> io::Result<Socket<'a>> {
        let (name, port) = self.proxy.as_ref().unwrap_or(self.url).host_and_port();
        let mut outcome = Err(io::Error::other("[Errno -2] Name or service not known"));
        for address in host.addresses(name) {
            outcome = outcome.or_else(|_| TcpStream::connect_timeout(&(address, port).into(), self.timeout));
        }
        let tcp = outcome
            .map_err(|error| if error.kind() == ErrorKind::TimedOut { io::Error::other("timed out") } else { error })?;
        tcp.set_read_timeout(Some(POLL_INTERVAL))?;
        tcp.set_write_timeout(Some(POLL_INTERVAL))?;
        tcp.set_nodelay(true)?;
        Ok(Socket { host, tcp, timeout: self.timeout })
    }

    fn proxy_password(&self) -> String {
        let credentials = self.proxy.as_ref().and_then(|proxy| proxy.credentials.as_ref());
        credentials
            .map(|credentials| format!("Proxy-Authorization: {}\r\n", super::http::basic(credentials)))
            .unwrap_or_default()
    }

    fn secure<'a>(&self, mut socket: Socket<'a>, config: Arc<ClientConfig>) -> Result<Box<dyn Stream + 'a>> {
        let (name, port) = self.url.host_and_port();
        if self.proxy.is_some() {
            let request =
                format!("CONNECT {name}:{port} HTTP/1.1\r\nHost: {name}:{port}\r\n{}\r\n", self.proxy_password());
            socket.write_all(request.as_bytes()).map_err(request_failed)?;
            // A TLS server says nothing until it is greeted, so the buffer takes none of its bytes.
            let head = read_head(&mut BufReader::new(&mut socket)).map_err(request_failed)?;
            if head.status != 200 {
                return Err(request_failed(format!("Tunnel connection failed: {} {}", head.status, head.reason)));
            }
        }
        let Ok(server) = name.trim_matches(['[', ']']).to_owned().try_into() else {
            fall_back!("the server name {name}")
        };
        let mut connection = ClientConnection::new(config, server).map_err(request_failed)?;
        while connection.is_handshaking() {
            connection.complete_io(&mut socket).map_err(|error| match error.kind() {
                ErrorKind::TimedOut => request_failed("The handshake operation timed out"),
                _ => super::tls::handshake_failure(&error),
            })?;
        }
        Ok(Box::new(StreamOwned::new(connection, socket)))
    }

    fn head(&self) -> Result<String> {
        let through_proxy = self.proxy.is_some() && self.tls.is_none();
        let target = match &self.url.target {
            _ if through_proxy => self.url.to_string(),
            target if target.starts_with('/') => target.clone(),
            target => format!("/{target}"),
        };
        let length = match self.body {
            Body::None => ["POST", "PUT", "PATCH"].contains(&self.method).then_some(0),
            Body::Bytes(bytes) => Some(bytes.len() as u64),
            Body::File(path) => Some(path.metadata().at("read", path)?.len()),
        };
        let usual =
            [("Host", Some(self.url.authority.clone())), ("Content-Length", length.map(|length| length.to_string()))];
        let is_given = |name: &str| self.headers.iter().any(|(given, _)| given.eq_ignore_ascii_case(name));
        let usual = usual
            .iter()
            .filter(|(name, _)| !is_given(name))
            .filter_map(|(name, value)| Some((*name, value.as_deref()?)));
        let given = self.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let mut head = format!("{} {target} HTTP/1.1\r\n", self.method);
        for (name, value) in usual.chain(given).filter(|(name, _)| !name.eq_ignore_ascii_case("connection")) {
            if [name, value].iter().any(|text| !text.is_ascii() || text.contains(['\r', '\n']))
                || name.eq_ignore_ascii_case("transfer-encoding")
            {
                fall_back!("this value of the header {name}");
            }
            head.extend([name, ": ", value, "\r\n"]);
        }
        if !target.bytes().all(|byte| byte.is_ascii_graphic()) {
            fall_back!("a URL with spaces or characters that are not ASCII");
        }
        Ok(head + &if through_proxy { self.proxy_password() } else { String::new() } + "Connection: close\r\n\r\n")
    }

    /// May decline the call, but only before it has sent any of the request.
    pub fn start<'a>(self, host: &'a Host) -> Result<Response<'a>> {
        let head = encode(&self.head()?);
        let socket = self.connect(host).map_err(request_failed)?;
        let mut stream: Box<dyn Stream> = match self.tls.clone() {
            Some(config) => self.secure(socket, config)?,
            None => Box::new(socket),
        };
        let sent = match self.body {
            Body::None => stream.write_all(&head),
            Body::Bytes(bytes) => stream.write_all(&[&head[..], bytes].concat()),
            Body::File(path) => {
                fs::File::open(path).and_then(|file| io::copy(&mut head.chain(file), &mut stream)).map(drop)
            }
        };
        sent.and_then(|()| stream.flush()).map_err(request_failed)?;
        let mut reader = BufReader::with_capacity(1 << 16, stream);
        let mut response = read_head(&mut reader).context("Connection failure")?;
        while response.status == 100 {
            response = read_head(&mut reader).context("Connection failure")?;
        }
        if self.method == "HEAD" || matches!(response.status, 100..200 | 204 | 304) {
            return Ok(response);
        }
        let has = |name, word| response.header(name).is_some_and(|value| value.eq_ignore_ascii_case(word));
        let framing = match response.header("content-length").and_then(|length| length.parse().ok()) {
            _ if has("transfer-encoding", "chunked") => Framing::Chunked { left: 0 },
            Some(left) => Framing::Sized { left },
            None => Framing::UntilClosed,
        };
        let body = BodyReader { reader, framing };
        let is_packed = self.decompress && response.status < 300 && has("content-encoding", "gzip");
        response.body =
            RefCell::new(if is_packed { Box::new(flate2::read::MultiGzDecoder::new(body)) } else { Box::new(body) });
        Ok(response)
    }
}

/// The status line and the headers, as a response with no body yet.
fn read_head<'a>(reader: &mut dyn BufRead) -> io::Result<Response<'a>> {
    let (mut bytes, mut reader) = (Vec::new(), reader.take(LONGEST_HEAD));
    while !bytes.ends_with(b"\n\r\n") && !bytes.ends_with(b"\n\n") {
        if reader.read_until(b'\n', &mut bytes)? == 0 {
            if bytes.is_empty() {
                return Err(io::Error::other("Remote end closed connection without response"));
            }
            bytes.extend(b"\r\n");
        }
    }
    let mut headers = [httparse::EMPTY_HEADER; 128];
    let mut parsed = httparse::Response::new(&mut headers);
    httparse::ParserConfig::default()
        .allow_obsolete_multiline_headers_in_responses(true)
        .allow_multiple_spaces_in_response_status_delimiters(true)
        .ignore_invalid_headers_in_responses(true)
        .parse_response(&mut parsed, &bytes)
        .map_err(io::Error::other)?;
    let header = |header: &httparse::Header| {
        (header.name.to_lowercase(), header.value.iter().copied().map(char::from).collect())
    };
    Ok(Response {
        status: parsed.code.ok_or_else(|| io::Error::other("the response has no status"))?,
        reason: parsed.reason.unwrap_or_default().trim().to_owned(),
        headers: parsed.headers.iter().map(header).collect(),
        body: RefCell::new(Box::new(io::empty())),
    })
}

enum Framing {
    Sized {
        left: u64,
    },
    /// `left` counts the bytes of the current chunk.
    Chunked {
        left: u64,
    },
    UntilClosed,
}

struct BodyReader<R> {
    reader: R,
    framing: Framing,
}

impl<R: BufRead> BodyReader<R> {
    fn next_chunk(&mut self) -> io::Result<Framing> {
        let mut line = Vec::new();
        // The chunk before ends with a line end of its own.
        while line.trim_ascii().is_empty() && (&mut self.reader).take(4096).read_until(b'\n', &mut line)? > 0 {}
        let digits = line.split(|byte| *byte == b';').next().unwrap_or_default().trim_ascii().to_text();
        match u64::from_str_radix(&digits, 16).map_err(|_| io::Error::other("the response was cut short"))? {
            0 => Ok(Framing::Sized { left: 0 }),
            left => Ok(Framing::Chunked { left }),
        }
    }
}

impl<R: BufRead> Read for BodyReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Framing::Chunked { left: 0 } = self.framing {
            self.framing = self.next_chunk()?;
        }
        let (Framing::Sized { left } | Framing::Chunked { left }) = &mut self.framing else {
            // Many servers close without TLS's last message.
            return self
                .reader
                .read(buffer)
                .or_else(|error| if error.kind() == ErrorKind::UnexpectedEof { Ok(0) } else { Err(error) });
        };
        match (&mut self.reader).take(*left).read(buffer)? {
            0 if *left > 0 && !buffer.is_empty() => Err(io::Error::other("the response was cut short")),
            count => {
                *left -= count as u64;
                Ok(count)
            }
        }
    }
}

impl Response<'_> {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    pub fn write_to(&self, sink: &mut dyn Write) -> Result<()> {
        let mut sink = io::BufWriter::with_capacity(1 << 16, sink);
        io::copy(&mut *self.body.borrow_mut(), &mut sink)
            .and_then(|_| sink.flush())
            .context("Could not store the response")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_is_whole_or_an_error() {
        let chunked = || Framing::Chunked { left: 0 };
        for (framing, bytes, wanted) in [
            (chunked(), "2;x=y\r\nab\r\nA\r\n0123456789\r\n0\r\n\r\n", Some("ab0123456789")),
            (chunked(), "2\r\nab\r\n", None),
            (chunked(), "3\r\nab", None),
            (Framing::Sized { left: 2 }, "abc", Some("ab")),
            (Framing::Sized { left: 4 }, "abc", None),
            (Framing::UntilClosed, "abc", Some("abc")),
        ] {
            assert_eq!(
                io::read_to_string(BodyReader { reader: bytes.as_bytes(), framing }).ok().as_deref(),
                wanted,
                "{bytes}"
            );
        }
    }
}
