//! Vault passwords, from files and scripts.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use callsheet_source::{Diagnostic, Result, decode, read_bytes, reason};
use zeroize::Zeroizing;

use super::{Keyring, is_encrypted};

/// A password and its id.
#[derive(Clone)]
pub struct Key {
    pub id: String,
    password: Zeroizing<Vec<u8>>,
}

/// Splits `label@source`; the label is optional.
pub fn split_vault_id(vault_id: &str) -> (Option<&str>, &str) {
    match vault_id.split_once('@') {
        Some((label, source)) => (Some(label).filter(|label| !label.is_empty()), source),
        None => (None, vault_id),
    }
}

impl Key {
    pub fn new(id: impl Into<String>, password: impl Into<Vec<u8>>) -> Result<Self> {
        let password = Zeroizing::new(password.into());
        if password.is_empty() {
            return Err(Diagnostic::new("Invalid vault password was provided: it is empty"));
        }
        Ok(Self { id: id.into(), password })
    }

    /// Reads a password file, or runs it if it is a program. `earlier` opens a file that is itself a vault.
    pub fn from_file(id: &str, path: &Path, earlier: &Keyring) -> Result<Self> {
        let shown = path.display();
        let file =
            path.metadata().map_err(|_| Diagnostic::new(format!("The vault password file {shown} was not found")))?;
        if file.is_dir() {
            return Err(Diagnostic::new(format!("The vault password file {shown} is a directory")));
        }
        let password = if file.is_file() && file.permissions().mode() & 0o111 != 0 {
            run_script(id, path)?
        } else {
            let content = Zeroizing::new(read_bytes(path)?);
            let content = if is_encrypted(&*content) { earlier.open(&content)?.plaintext.into() } else { content };
            without_mark(&content).trim_ascii().to_vec()
        };
        Self::new(id, password).map_err(|error| error.note(format!("it came from {shown}")))
    }

    pub fn password(&self) -> &[u8] {
        &self.password
    }
}

/// A password need not be text, so only a file with a byte order mark is decoded.
fn without_mark(content: &[u8]) -> Zeroizing<Vec<u8>> {
    let marked = [&b"\xef\xbb\xbf"[..], b"\xff\xfe", b"\xfe\xff"].iter().any(|mark| content.starts_with(mark));
    Zeroizing::new(if marked { decode(content).into_bytes() } else { content.to_vec() })
}

fn run_script(id: &str, path: &Path) -> Result<Vec<u8>> {
    let shown = path.display();
    let mut command = Command::new(Path::new(".").join(path));
    if path.file_stem().is_some_and(|stem| stem.as_encoded_bytes().ends_with(b"-client")) {
        command.args(["--vault-id", id]);
    }
    let output = command.stdin(Stdio::inherit()).stderr(Stdio::inherit()).output().map_err(|error| {
        Diagnostic::new(format!("Problem running vault password script {shown} ({})", reason(&error)))
            .hint("if it is not a script, remove its executable bit")
    })?;
    let printed = Zeroizing::new(output.stdout);
    if !output.status.success() {
        return Err(Diagnostic::new(format!("Vault password script {shown} failed ({})", output.status)));
    }
    let is_text = |byte: &u8| !b"\r\n".contains(byte);
    let start = printed.iter().position(is_text).unwrap_or(0);
    let end = printed.iter().rposition(is_text).map_or(0, |last| last + 1);
    Ok(printed[start..end].to_vec())
}
