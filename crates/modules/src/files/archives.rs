//! Listing, comparing and extracting with `tar` and `unzip`.

use callsheet_regex::fnmatch;

use crate::disk::{self, Attributes};
use crate::host::Command;
use crate::prelude::*;

#[derive(Args)]
pub(super) struct Selection {
    /// Unpack only these members.
    include: Vec<String>,
    /// Leave out these members.
    exclude: Vec<String>,
    /// Leave files alone that are newer than their member.
    keep_newer: bool,
    /// Further arguments for `tar` or `unzip`.
    extra_opts: Vec<String>,
}

impl Selection {
    /// One of `extra_opts` that may have the program change more than the members that it lists.
    pub fn option_with_unknown_effects(&self) -> Option<&String> {
        let known = ["--strip", "--transform", "--xform", "--exclude", "--no-", "--wildcards", "--owner", "--group"];
        self.extra_opts.iter().find(|word| word.starts_with('-') && !known.iter().any(|start| word.starts_with(start)))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Tar,
    Zip,
}

impl Format {
    /// Goes by the file's first bytes. Also gives the name of Ansible's handler.
    pub fn detect(host: &Host, path: &Path, start: &[u8]) -> (Self, &'static str) {
        // A zip is read from its end, and may have anything in front, as an executable jar has.
        let is_zip = || host.tool("unzip").and_then(|unzip| unzip.arg("-lqq").arg(path).succeed()).is_ok();
        match start {
            [b'P', b'K', 3 | 5, ..] => (Self::Zip, "ZipArchive"),
            [0x1f, 0x8b, ..] => (Self::Tar, "TgzArchive"),
            _ if !start.ends_with(b"ustar") && is_zip() => (Self::Zip, "ZipArchive"),
            _ => (Self::Tar, "TarArchive"),
        }
    }
}

#[derive(Default)]
pub(super) struct Comparison {
    pub members: Vec<String>,
    /// A line for each reason to unpack.
    pub differences: String,
    /// Members of a zip that `keep_newer` keeps from being unpacked.
    pub spared: Vec<String>,
}

pub(super) struct Archive<'a> {
    host: &'a Host<'a>,
    format: Format,
    path: PathBuf,
    dest: PathBuf,
    selection: &'a Selection,
}

/// A member of a zip.
struct Member<'a> {
    name: &'a str,
    permissions: &'a str,
    from_unix: bool,
    size: u64,
    modified: i64,
    crc: u32,
}

impl<'a> Archive<'a> {
    pub fn new(host: &'a Host, format: Format, path: &Path, dest: &Path, selection: &'a Selection) -> Result<Self> {
        if !selection.include.is_empty() && !selection.exclude.is_empty() {
            bail!("parameters are mutually exclusive: include|exclude");
        }
        Ok(Self { host, format, path: disk::resolve(path), dest: disk::resolve(dest), selection })
    }

    fn unreadable(&self, why: Failure) -> Failure {
        Failure::new(format!(
            "Failed to find handler for \"{}\". Make sure the required command to extract the file is installed.\n\
             Unable to list files in the archive: {}",
            self.path.to_text(),
            why.message()
        ))
    }

    pub fn compare(&self, attributes: &Attributes) -> Result<Comparison> {
        match self.format {
            Format::Tar => self.compare_tar(attributes),
            Format::Zip => self.compare_zip(attributes),
        }
    }

    fn tar(&self, action: &[&str]) -> Result<Command<'a>> {
        let Selection { include, exclude, extra_opts, .. } = self.selection;
        let tar = self.host.tool("gtar").or_else(|_| self.host.tool("tar"))?;
        let tar = tar.args(action).arg("-C").arg(&self.dest).directory(&self.dest).arg("--quoting-style=literal");
        let tar = tar.flag("--show-transformed-names", !extra_opts.is_empty()).args(extra_opts);
        let excluded = exclude.iter().map(|pattern| format!("--exclude={}", pattern.trim_end_matches('/')));
        Ok(tar.args(excluded).arg("-f").arg(&self.path).args(include))
    }

    fn compare_tar(&self, attributes: &Attributes) -> Result<Comparison> {
        let listing = self.tar(&["--list"]).and_then(|tar| tar.succeed());
        if listing.is_err()
            && self
                .tar(&["--version"])
                .and_then(|tar| tar.run())
                .is_ok_and(|version| !version.stdout.contains("GNU tar"))
        {
            fall_back!("a tar that is not GNU's");
        }
        let listing = listing.map_err(|why| self.unreadable(why))?.stdout;
        // The top directory that `--strip-components` removes is listed with an empty name, which stands for `dest`.
        let kept = |name: &&str| !self.selection.exclude.iter().any(|pattern| fnmatch(pattern, name));
        let members: Vec<String> =
            listing.lines().map(|name| name.trim_start_matches('/')).filter(kept).map(str::to_owned).collect();
        if members.is_empty() {
            return Err(self.unreadable(Failure::new(
                "Command \"tar\" found no files in archive. Empty archive files are not supported.",
            )));
        }
        let compared = self.tar(&["--diff"])?.run()?;
        let is_root = rustix::process::geteuid().is_root();
        // "File type differs" is no reason: unpacking would replace a link that was put in a member's place.
        let signs = [
            (": Uid differs", is_root && attributes.owner.is_none()),
            (": Gid differs", is_root && attributes.group.is_none()),
            (": Mode differs", attributes.mode.is_none()),
            (": Mod time differs", true),
            (": Size differs", true),
            (": Contents differ", true),
            (": Symlink differs", true),
            (": Cannot stat: No such file or directory", true),
        ];
        // The top directory that `--strip-components` removes has no name left.
        let lines = compared.stdout.lines().chain(compared.stderr.lines()).filter(|line| !line.contains(": : Warning"));
        let reasons = lines.filter(|line| signs.iter().any(|(sign, counts)| *counts && line.ends_with(sign)));
        Ok(Comparison { members, differences: reasons.flat_map(|line| [line, "\n"]).collect(), spared: Vec::new() })
    }

    fn compare_zip(&self, attributes: &Attributes) -> Result<Comparison> {
        let list = |options: &[&str]| {
            if self.host.program("unzip").is_none() {
                return Err(self.unreadable(Failure::new("Unable to find required 'unzip' binary in the path.")));
            }
            let output = self.host.tool("unzip").and_then(|unzip| unzip.args(options).arg(&self.path).succeed());
            output.map(|output| output.stdout).map_err(|why| self.unreadable(why))
        };
        let (details, sums, zone) = (list(&["-Z", "-T", "-s", "--h", "--t"])?, list(&["-vqq"])?, self.host.time_zone());
        let mut comparison = Comparison::default();
        for (details, sum) in details.lines().zip(sums.lines()) {
            let Some(member) = Member::parse(details, sum, &zone) else { fall_back!("unzip's line {details}") };
            let named = |patterns: &[String]| patterns.iter().any(|pattern| fnmatch(pattern, member.name));
            if named(&self.selection.exclude) || !(self.selection.include.is_empty() || named(&self.selection.include))
            {
                continue;
            }
            comparison.members.push(member.name.to_owned());
            let path = self.dest.join(member.name.trim_start_matches('/').to_os());
            match disk::inspect(&path)? {
                Some(found) if self.selection.keep_newer && found.is_file() && found.mtime() > member.modified => {
                    comparison.spared.push(member.name.to_owned());
                }
                Some(found) if found.is_file() && attributes.changes_owner_of(self.host, &found) => {
                    comparison.differences += &format!("{}: has another owner\n", member.name);
                }
                Some(found) if member.is_at(&path, &found, attributes)? => {}
                Some(_) => comparison.differences += &format!("{}: differs\n", member.name),
                None => comparison.differences += &format!("{}: is missing\n", member.name),
            }
        }
        // Left to unzip, which then fails.
        for pattern in self
            .selection
            .include
            .iter()
            .filter(|pattern| !comparison.members.iter().any(|name| fnmatch(pattern, name)))
        {
            comparison.differences += &format!("{pattern}: is not in the archive\n");
        }
        Ok(comparison)
    }

    pub fn extract(&self, writer: &Writer, spared: &[String], attributes: &Attributes) -> Result<()> {
        let Selection { include, exclude, extra_opts, keep_newer } = self.selection;
        let command = match self.format {
            Format::Tar => {
                let ids = [("--owner", &attributes.owner), ("--group", &attributes.group)];
                let ids = ids.into_iter().filter_map(|(flag, name)| Some(format!("{flag}={}", name.as_ref()?)));
                self.tar(&["--extract"])?.args(ids).flag("--keep-newer-files", *keep_newer)
            }
            Format::Zip => {
                let unzip = writer.tool("unzip")?.arg("-o").args(extra_opts).arg(&self.path).args(include);
                unzip.flag("-x", exclude.len() + spared.len() > 0).args(exclude).args(spared).arg("-d").arg(&self.dest)
            }
        };
        let output = command.run()?;
        let results = json!({"cmd": command.words(), "rc": output.rc, "out": output.stdout, "err": output.stderr});
        if !output.ok() {
            bail!("failed to unpack {} to {}", self.path.to_text(), self.dest.to_text(); "extract_results" => results);
        }
        writer.set("extract_results", results);
        Ok(())
    }
}

impl<'a> Member<'a> {
    /// From its line in `zipinfo -T` and its line in `unzip -v`.
    fn parse(details: &'a str, sum: &str, zone: &jiff::tz::TimeZone) -> Option<Self> {
        let columns: Vec<&str> = details.split_whitespace().take(7).collect();
        let [permissions, _, system, size, _, _, stamp] = columns[..] else { return None };
        let local = jiff::civil::DateTime::strptime("%Y%m%d.%H%M%S", stamp).ok();
        Some(Self {
            name: details.split_once(stamp)?.1.strip_prefix(' ')?,
            permissions,
            from_unix: system == "unx" && permissions.len() == 10,
            size: size.parse().ok()?,
            modified: local.and_then(|local| zone.to_timestamp(local).ok()).map_or(0, |stamp| stamp.as_second()),
            crc: u32::from_str_radix(sum.split_whitespace().nth(6)?, 16).ok()?,
        })
    }

    fn is_at(&self, path: &Path, found: &fs::Metadata, attributes: &Attributes) -> Result<bool> {
        if self.name.ends_with('/') {
            return Ok(path.is_dir());
        }
        // Unpacking again gives a file back to the user who unpacks.
        let (user, group) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
        let inherited_group = || {
            disk::parent(path).metadata().is_ok_and(|parent| parent.mode() & 0o2000 != 0 && parent.gid() == found.gid())
        };
        if (attributes.owner.is_none() && found.uid() != user)
            || (attributes.group.is_none() && found.gid() != group && !inherited_group())
        {
            return Ok(false);
        }
        if self.permissions.starts_with('l') || !found.is_file() {
            return Ok(self.permissions.starts_with('l') && found.is_symlink());
        }
        let bits =
            self.permissions.chars().skip(1).fold(0, |bits, letter| bits << 1 | u32::from(letter.is_lowercase()));
        if let Some(mode) = &attributes.mode
            && disk::apply_mode(mode, bits, false)? != disk::apply_mode(mode, found.mode() & 0o7777, false)?
        {
            fall_back!("a symbolic mode for {}, whose own mode has changed since it was unpacked", self.name);
        }
        let same_mode = !(attributes.mode.is_none() && self.from_unix) || bits == found.mode() & 0o777;
        // A zip keeps times to two seconds.
        if !same_mode || found.len() != self.size || (found.mtime() - self.modified).abs() > 2 {
            return Ok(false);
        }
        let mut reader = flate2::CrcReader::new(fs::File::open(path).at("read", path)?);
        std::io::copy(&mut reader, &mut std::io::sink()).at("read", path)?;
        Ok(reader.crc().sum() == self.crc)
    }
}
