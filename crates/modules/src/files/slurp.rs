use std::io::ErrorKind;

use base64::Engine;

use crate::prelude::*;

/// Returns a file's content.
#[derive(Args)]
pub(crate) struct Slurp {
    /// The file.
    #[arg(alias = "path")]
    src: HostPath,
    /// Encode the content as Base64, not as text.
    #[arg(default = "true")]
    armor: bool,
}

pub(super) fn unreadable(host: &Host, path: &HostPath, error: &std::io::Error) -> Failure {
    let mut message = match error.kind() {
        ErrorKind::NotFound => format!("file not found: {path}"),
        ErrorKind::PermissionDenied => format!("file is not readable: {path}"),
        ErrorKind::IsADirectory => format!("source is a directory and must be a file: {path}"),
        _ => format!("unable to slurp file: {}", crate::failure::reason(error)),
    };
    if host.rules.capitalizes_errors {
        message[..1].make_ascii_uppercase();
    }
    Failure::new(message)
}

impl Module for Slurp {
    const ONLY_READS: bool = true;
    const UNDOABLE: bool = true;

    fn plan<'a>(&'a self, host: &'a Host, _: &mut Plan<'a>) -> Result<()> {
        let bytes = fs::read(&self.src).map_err(|error| unreadable(host, &self.src, &error))?;
        let (content, encoding) = match self.armor {
            true => (base64::prelude::BASE64_STANDARD.encode(bytes), "base64"),
            false => (bytes.to_text(), "utf-8"),
        };
        host.set("content", content);
        host.set_all(json!({"source": self.src, "encoding": encoding}));
        Ok(())
    }
}
