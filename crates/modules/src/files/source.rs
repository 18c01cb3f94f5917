//! Content that is to become a file: offered by the controller, on the host already, or in memory.

use crate::disk::{self, Algorithm};
use crate::prelude::*;

/// `max_diff_size`.
#[derive(Args)]
pub(crate) struct DiffLimit {
    /// No diff is shown of a larger file; 0 for no limit.
    #[arg(name = "_largest_diff", default = "104448")]
    bytes: usize,
}

#[derive(Clone)]
pub(crate) enum Source {
    Offer(usize),
    File(PathBuf),
    Bytes(Vec<u8>),
}

impl Source {
    pub fn checksum(&self, host: &Host) -> Result<String> {
        match self {
            Self::Offer(index) => Ok(host.offer(*index)?.sha1.clone()),
            Self::File(path) => Algorithm::Sha1.of_file(path),
            Self::Bytes(bytes) => Algorithm::Sha1.of(&mut &bytes[..]).context("Could not hash the content"),
        }
    }

    fn size(&self, host: &Host) -> Result<u64> {
        match self {
            Self::Offer(index) => Ok(host.offer(*index)?.size),
            Self::File(path) => Ok(path.metadata().at("read", path)?.len()),
            Self::Bytes(bytes) => Ok(bytes.len() as u64),
        }
    }

    pub fn write_to(&self, host: &Host, sink: &mut impl std::io::Write) -> Result<()> {
        match self {
            Self::Offer(index) => host.receive(*index, sink),
            Self::File(path) => {
                fs::File::open(path).and_then(|mut file| std::io::copy(&mut file, sink)).map(drop).at("copy", path)
            }
            Self::Bytes(bytes) => sink.write_all(bytes).context("Could not write the content"),
        }
    }

    /// Whether `dest` is a file, not a link, with this content.
    pub fn is_at(&self, host: &Host, checksum: &str, dest: &Path) -> Result<bool> {
        let Some(found) = disk::inspect(dest)?.filter(fs::Metadata::is_file) else { return Ok(false) };
        // Files in /proc and /sys do not know their size.
        let sized =
            matches!(self, Self::File(_)) || [0, 4096].contains(&found.len()) || found.len() == self.size(host)?;
        Ok(sized && Algorithm::Sha1.of_file(dest)? == checksum)
    }

    pub fn diff(&self, host: &Host, name: &str, dest: &HostPath, limit: &DiffLimit) -> Result<Json> {
        let mut diff = json!({"before": "", "after_header": name});
        let old = dest.is_file().then(|| Self::File(dest.to_path_buf()));
        if old.is_some() {
            diff["before_header"] = dest.into();
        }
        for (source, side, key) in [(old.as_ref(), "dst", "before"), (Some(self), "src", "after")] {
            let Some(source) = source else { continue };
            if limit.bytes > 0 && source.size(host)? > limit.bytes as u64 {
                diff[format!("{side}_larger")] = limit.bytes.into();
                continue;
            }
            let mut bytes = Vec::new();
            source.write_to(host, &mut bytes)?;
            if bytes.contains(&0) {
                diff[format!("{side}_binary")] = 1.into();
            } else {
                diff[key] = bytes.to_text().into();
            }
        }
        // A side that is not shown must not read as empty.
        if let Some(diff) =
            diff.as_object_mut().filter(|d| d.contains_key("dst_binary") || d.contains_key("dst_larger"))
        {
            diff.shift_remove("before");
        }
        Ok(diff)
    }
}
