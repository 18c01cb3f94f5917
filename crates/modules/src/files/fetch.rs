use std::io::{ErrorKind, Read};

use md5::Md5;
use sha1::{Digest, Sha1};

use super::slurp::unreadable;
use crate::disk::Algorithm;
use crate::prelude::*;
use crate::text::hex;

/// Copies a file from the host to the controller. It travels only if it differs.
#[derive(Args)]
pub(crate) struct Fetch {
    /// The file on the host.
    src: HostPath,
    /// The directory on the controller, below which the file goes under the host's name and its own path.
    _dest: Option<String>,
    /// Store the file at `dest` itself.
    _flat: bool,
    /// Fail if there is no such file.
    #[arg(default = "true")]
    _fail_on_missing: bool,
    /// Compare checksums afterwards.
    #[arg(default = "true")]
    _validate_checksum: bool,
    /// The SHA-1 of the copy that the controller has.
    #[arg(name = "_known_checksum")]
    known_checksum: Option<String>,
}

impl Module for Fetch {
    fn plan<'a>(&'a self, host: &'a Host, _: &mut Plan<'a>) -> Result<()> {
        host.set("source", &self.src);
        let mut file = match fs::File::open(&self.src) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                host.set("missing", true);
                return Ok(());
            }
            _ if self.src.is_dir() => {
                host.set("is_directory", true);
                return Ok(());
            }
            opened => opened.map_err(|error| unreadable(host, &self.src, &error).with("unreadable", true))?,
        };
        if let Some(known) = &self.known_checksum
            && *known == Algorithm::Sha1.of_file(&self.src)?
        {
            host.set_all(json!({"checksum": known, "md5sum": Algorithm::Md5.of_file(&self.src)?}));
            return Ok(());
        }
        // The sums are of what was sent, even if the file grows meanwhile.
        let (mut sha1, mut md5, mut buffer) = (Sha1::new(), Md5::new(), vec![0; 1 << 16]);
        while let length @ 1.. = file.read(&mut buffer).at("read", &self.src)? {
            sha1.update(&buffer[..length]);
            md5.update(&buffer[..length]);
            host.send(&buffer[..length])?;
        }
        host.set_all(json!({"checksum": hex(&sha1.finalize()), "md5sum": hex(&md5.finalize())}));
        Ok(())
    }
}
