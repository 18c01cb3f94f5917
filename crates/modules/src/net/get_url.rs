use std::time::Instant;

use super::http::{self, Client, Request};
use super::url::{Url, unescape};
use crate::args::Arg;
use crate::disk::{self, Algorithm, Attributes, WriteOptions};
use crate::files::source::Source;
use crate::prelude::*;

/// Downloads a file by HTTP or HTTPS.
#[derive(Args)]
pub(crate) struct GetUrl {
    /// What to download.
    url: String,
    /// The file, or a directory to put it in.
    dest: HostPath,
    /// `algorithm:sum` or `algorithm:URL of a list of sums`. A file that has it is not downloaded again.
    #[arg(default = "")]
    checksum: String,
    /// Download even if the server says that the file has not changed.
    force: bool,
    /// Keep a timestamped copy of the old content.
    backup: bool,
    /// The directory that holds the download until it is complete.
    #[arg(empty_is_unset)]
    tmp_dest: Option<HostPath>,
    /// Seconds to wait for the server.
    #[arg(default = "10")]
    timeout: u32,
    /// The user for basic authentication.
    #[arg(alias = "username")]
    url_username: Option<String>,
    /// That user's password.
    #[arg(alias = "password", no_log)]
    url_password: Option<String>,
    #[arg(flatten)]
    client: Client,
    #[arg(flatten)]
    attributes: Attributes,
}

/// What the server said, and where its file is to go.
struct Download {
    status: Option<u16>,
    message: String,
    dest: HostPath,
}

impl Module for GetUrl {
    const UNDOABLE: bool = true;
    const SLOT: SlotUse = SlotUse::Always;

    fn may_do_nothing(args: &Map, _: bool) -> bool {
        any_given(args, &["checksum"])
    }

    fn plan<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>) -> Result<()> {
        let known = object(json!({"url": http::shown(host, &self.url), "dest": self.dest, "elapsed": 0}));
        host.set_all(json!({"checksum_dest": null, "checksum_src": null}));
        host.set_all(known.clone().into());
        self.observe(host, plan).map_err(|failure| failure.over(&known))
    }

    fn unsupported(args: &Map) -> Option<String> {
        let algorithm = args.get("checksum").and_then(Json::as_str).and_then(|checksum| checksum.split_once(':'));
        let exotic = algorithm
            .filter(|(name, _)| ["sha3_", "blake2", "sha512_", "sm3"].iter().any(|start| name.starts_with(start)));
        http::unsupported(args, &["file"]).or(exotic.map(|(name, _)| format!("{name} checksums")))
    }
}

impl GetUrl {
    fn request<'a>(&self, url: &'a str) -> Request<'a> {
        Request {
            credentials: http::credentials(&self.url_username, &self.url_password),
            ..Request::get(url, self.timeout)
        }
    }

    fn observe<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>) -> Result<()> {
        let expected = self.expected(host)?;
        let has_sum =
            |path: &Path| expected.as_ref().map(|(algorithm, sum)| Ok(algorithm.of_file(path)? == *sum)).transpose();
        let verified = if self.dest.is_file() { has_sum(&self.dest)? } else { None };
        if verified == Some(true) && !self.force {
            return self.keep(host, plan, &self.dest, "file already exists".into());
        }
        let scratch = match &self.tmp_dest {
            Some(directory) if !directory.is_dir() => bail!("{directory} directory does not exist."),
            Some(directory) => host.temp_dir_in(directory)?,
            // Beside the destination there must be room for it anyway.
            None if !host.check_mode() => host.temp_dir_in(self.directory()).or_else(|_| host.temp_dir())?,
            None => host.temp_dir()?,
        };
        let (path, started) = (scratch.path().join("download"), Instant::now());
        let download = self.download(host, self.force || verified == Some(false), &path)?;
        let Download { status, message, dest } = download;
        if dest.is_symlink() {
            fall_back!("a download onto a link");
        }
        if !disk::parent(&dest).is_dir() {
            bail!("Destination {} does not exist", disk::parent(&dest).to_text());
        }
        host.set_all(
            json!({"status_code": status, "elapsed": started.elapsed().as_secs(), "dest": dest, "msg": message}),
        );
        if status == Some(304) {
            return self.keep(host, plan, &dest, message);
        }
        let (new, old) =
            (Algorithm::Sha1.of_file(&path)?, dest.is_file().then(|| Algorithm::Sha1.of_file(&dest)).transpose()?);
        host.set_all(json!({"src": path.to_text(), "checksum_src": new, "checksum_dest": old}));
        if let Some((algorithm, sum)) = expected.as_ref().filter(|_| !host.check_mode())
            && let found = algorithm.of_file(&path)?
            && found != *sum
        {
            bail!("The checksum for {} did not match {sum}; it was {found}.", path.to_text());
        }
        host.set("md5sum", Algorithm::Md5.of_file(&path)?);
        if old == Some(new) {
            return self.attributes.converge(host, plan, &dest).map(drop);
        }
        plan.change(move |writer| {
            let mut staged = writer.stage(&dest, &self.attributes)?;
            Source::File(path).write_to(writer, staged.file())?;
            drop(scratch);
            if let Some(backup) = staged.install(writer, &self.attributes, &WriteOptions::backup(self.backup))? {
                writer.set("backup_file", backup);
            }
            Ok(())
        });
        Ok(())
    }

    fn directory(&self) -> &Path {
        if self.dest.is_dir() { &self.dest } else { disk::parent(&self.dest) }
    }

    fn keep<'a>(&self, host: &Host, plan: &mut Plan<'a>, dest: &Path, message: String) -> Result<()> {
        let adjusted = self.attributes.converge(host, plan, dest)?.any();
        host.set("msg", if adjusted { "file already exists but file attributes changed".into() } else { message });
        Ok(())
    }

    fn download(&self, host: &Host, force: bool, into: &Path) -> Result<Download> {
        let mut file = fs::File::create(into).at("write", into)?;
        let named = |name: &str| if self.dest.is_dir() { self.dest.child(name) } else { self.dest.clone() };
        if let Some(path) = http::local_file(&self.url) {
            self.client.download(host, self.request(&self.url), &mut file)?;
            let message = format!("OK ({} bytes)", path.metadata().at("read", &path)?.len());
            return Ok(Download {
                status: None,
                message,
                dest: named(&path.file_name().unwrap_or_default().to_text()),
            });
        }
        let mut request =
            self.request(&self.url).unless_current(Some(&*self.dest).filter(|dest| dest.is_file()), force);
        // Check mode downloads only where there is a file to compare with.
        if host.check_mode() && !self.dest.exists() {
            request.method = "HEAD".into();
        }
        let answer = self.client.send(host, request).map_err(|failure| failure.with("status_code", -1))?;
        // The dialects read any other form differently.
        let disposition = answer.response.header("content-disposition").filter(|_| self.dest.is_dir());
        if disposition.is_some_and(|text| !text.starts_with("attachment; filename=") || text.matches(';').count() > 1) {
            fall_back!("the file name in this Content-Disposition header");
        }
        match answer.response.status {
            200 => answer.response.write_to(&mut file)?,
            304 => {}
            status => bail!("Request failed"; "status_code" => status, "response" => answer.message()),
        }
        Ok(Download {
            status: Some(answer.response.status),
            message: answer.message(),
            dest: named(&answer.suggested_name().unwrap_or_else(|| answer.url.file_name().to_owned())),
        })
    }

    fn expected(&self, host: &Host) -> Result<Option<(Algorithm, String)>> {
        if self.checksum.is_empty() {
            return Ok(None);
        }
        let Some((name, sum)) = self.checksum.split_once(':') else {
            bail!("The checksum parameter has to be in format <algorithm>:<checksum>");
        };
        let Some(algorithm) = Algorithm::from_json(name.to_lowercase().into(), host) else {
            bail!("Could not hash with algorithm '{name}'. Available algorithms: {}", Algorithm::CHOICES.join(", "));
        };
        let sum = if Url::parse(sum).is_some() { self.listed_sum(host, sum)? } else { sum.to_owned() };
        let sum: String = sum.to_lowercase().chars().filter(|c| c.is_alphanumeric()).collect();
        if sum.is_empty() || !sum.chars().all(|digit| digit.is_ascii_hexdigit()) {
            bail!("The checksum format is invalid");
        }
        Ok(Some((algorithm, sum)))
    }

    fn listed_sum(&self, host: &Host, list_url: &str) -> Result<String> {
        let mut list = Vec::new();
        self.client.download(host, self.request(list_url), &mut list)?;
        let (list, name) =
            (list.to_text(), Url::parse(&self.url).map(|url| url.file_name().to_owned()).unwrap_or_default());
        let is_ours = |file: &str| {
            [&name, &unescape(&name)].iter().any(|name| file.trim_start_matches([' ', '*', '.', '/']) == *name)
        };
        let found = list.lines().map(str::trim).find_map(|line| {
            match (line.split_once(") = "), line.split_once([' ', '\t'])) {
                (Some((head, sum)), _) => is_ours(head.split_once('(')?.1).then_some(sum),
                (_, Some((sum, file))) => is_ours(file).then_some(sum),
                _ => (line == list.trim()).then_some(line),
            }
        });
        found.map(str::to_owned).ok_or_else(|| {
            Failure::new(format!("Unable to find a checksum for file '{name}' in '{}'", http::shown(host, list_url)))
        })
    }
}
