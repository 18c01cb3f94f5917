use std::fs::Metadata;
use std::os::unix::fs::FileTypeExt;

use rustix::fs::{Access, access};

use crate::disk::{self, Algorithm, flags, selinux};
use crate::prelude::*;

/// Describes a path.
#[derive(Args)]
pub(crate) struct Stat {
    /// What to describe.
    #[arg(alias = "dest name")]
    path: HostPath,
    /// Describe what a link leads to.
    follow: bool,
    /// Give a file's `checksum`.
    #[arg(default = "true")]
    get_checksum: bool,
    /// How to compute it.
    #[arg(default = "sha1", alias = "checksum checksum_algo")]
    checksum_algorithm: Algorithm,
    /// Give `mimetype` and `charset`, by the host's `file` program.
    #[arg(default = "true", alias = "mime mime_type mime-type")]
    get_mime: bool,
    /// Give the inode's flags.
    #[arg(default = "true", alias = "attr attributes")]
    get_attributes: bool,
    /// Give `selinux_context`.
    get_selinux_context: bool,
}

impl Module for Stat {
    const ONLY_READS: bool = true;
    const UNDOABLE: bool = true;

    fn plan<'a>(&'a self, host: &'a Host, _: &mut Plan<'a>) -> Result<()> {
        let path = &self.path;
        let found = match if self.follow { path.metadata() } else { path.symlink_metadata() } {
            Ok(found) => found,
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
                host.set("stat", json!({"exists": false}));
                return Ok(());
            }
            Err(error) => bail!("{}", error.to_string().split(" (os error").next().unwrap_or_default()),
        };
        let may = |wanted| access(&**path, wanted).is_ok();
        let mut stat = json!({
            "exists": true,
            "path": path,
            "blocks": found.blocks(),
            "block_size": found.blksize(),
            "device_type": found.rdev(),
            "readable": may(Access::READ_OK),
            "writeable": may(Access::WRITE_OK),
            "executable": may(Access::EXEC_OK),
        });
        for (key, value) in describe(host, &found) {
            stat[key] = value;
        }
        if host.rules.reports_disk_usage {
            stat["disk_usage_bytes"] = (found.blocks() * 512).into();
        }
        if found.is_symlink() {
            stat["lnk_source"] = disk::resolve(path).to_text().into();
            stat["lnk_target"] = fs::read_link(path).at("read", path)?.to_text().into();
        }
        if self.get_checksum && found.is_file() && may(Access::READ_OK) {
            stat["checksum"] = self.checksum_algorithm.of_file(path)?.into();
        }
        if self.get_mime {
            let (kind, charset) = mime(host, path).unwrap_or(("unknown".into(), "unknown".into()));
            (stat["mimetype"], stat["charset"]) = (kind.into(), charset.into());
        }
        if self.get_attributes {
            let letters = flags::letters(path);
            stat["version"] = letters.as_ref().and_then(|_| flags::generation(path)).map(|n| n.to_string()).into();
            let letters = letters.unwrap_or_default();
            (stat["attributes"], stat["attr_flags"]) = (flags::names(&letters).into(), letters.into());
        }
        if self.get_selinux_context {
            stat["selinux_context"] = selinux::label(path).into();
        }
        host.set("stat", stat);
        Ok(())
    }
}

fn mime(host: &Host, path: &Path) -> Option<(String, String)> {
    if path.symlink_metadata().ok()?.is_dir() && host.program("file").is_some() {
        return Some(("inode/directory".into(), "binary".into()));
    }
    let output =
        host.tool("file").ok()?.args(["--brief", "--mime-type", "--mime-encoding", "--"]).arg(path).succeed().ok()?;
    output.stdout.trim().split_once("; charset=").map(|(kind, charset)| (kind.into(), charset.into()))
}

pub(super) fn seconds(whole: i64, nanoseconds: i64) -> f64 {
    whole as f64 + nanoseconds as f64 * 1e-9
}

/// The keys that `stat` and `find` share.
pub(super) fn describe(host: &Host, found: &Metadata) -> Map {
    let kind = found.file_type();
    let mut keys = object(json!({
        "mode": format!("{:04o}", found.mode() & 0o7777),
        "isdir": kind.is_dir(),
        "ischr": kind.is_char_device(),
        "isblk": kind.is_block_device(),
        "isreg": kind.is_file(),
        "isfifo": kind.is_fifo(),
        "islnk": kind.is_symlink(),
        "issock": kind.is_socket(),
        "uid": found.uid(),
        "gid": found.gid(),
        "size": found.len(),
        "inode": found.ino(),
        "dev": found.dev(),
        "nlink": found.nlink(),
        "atime": seconds(found.atime(), found.atime_nsec()),
        "mtime": seconds(found.mtime(), found.mtime_nsec()),
        "ctime": seconds(found.ctime(), found.ctime_nsec()),
    }));
    let bits = ["xoth", "woth", "roth", "xgrp", "wgrp", "rgrp", "xusr", "wusr", "rusr", "", "isgid", "isuid"];
    for (bit, name) in bits.into_iter().enumerate().filter(|(_, name)| !name.is_empty()) {
        keys.insert(name.into(), (found.mode() >> bit & 1 == 1).into());
    }
    keys.extend(host.account_by_id(found.uid()).map(|account| ("pw_name".into(), account.name.into())));
    keys.extend(host.group_by_id(found.gid()).map(|group| ("gr_name".into(), group.name.into())));
    keys
}
