//! Reads and writes vaults so that a failure loses nothing and leaves no plaintext.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use callsheet_source::{Diagnostic, Result, read_bytes, reason};
use callsheet_value::Dialect;
use tempfile::NamedTempFile;

/// `-` is standard input.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    if path != Path::new("-") {
        return read_bytes(path);
    }
    let mut content = Vec::new();
    io::stdin().read_to_end(&mut content).map_err(|error| failed("read", path, &error))?;
    Ok(content)
}

fn failed(verb: &str, path: &Path, error: &io::Error) -> Diagnostic {
    Diagnostic::new(format!("cannot {verb} {}: {}", path.display(), reason(error)))
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// Only the owner may read it.
    Private,
    AsBefore,
}

/// Replaces a file in one step, through a link if it is one. `-` is standard output.
pub fn write(path: &Path, content: &[u8], mode: Mode) -> Result<()> {
    let attempt = || match path.metadata().ok() {
        _ if path == Path::new("-") => io::stdout().write_all(content).and_then(|()| io::stdout().flush()),
        Some(device) if !device.is_file() => fs::write(path, content),
        before => {
            let target = path.canonicalize().or_else(|_| std::path::absolute(path))?;
            let mut draft = NamedTempFile::with_prefix_in(".vault", target.parent().unwrap_or(&target))?;
            draft.write_all(content)?;
            if let Some(before) = before {
                // Only root may give a file away.
                let _ = fchown(&draft, Some(before.uid()), Some(before.gid()))
                    .or_else(|_| fchown(&draft, None, Some(before.gid())));
                if mode == Mode::AsBefore {
                    draft.as_file().set_permissions(before.permissions())?;
                }
            }
            draft.as_file().sync_all()?;
            draft.persist(target).map(drop).map_err(|failure| failure.error)
        }
    };
    attempt().map_err(|error| failed("write", path, &error))
}

/// As [`write`], but what can't be written there is kept in the temporary directory.
pub fn write_edited(path: &Path, vault: &[u8]) -> Result<()> {
    write(path, vault, Mode::AsBefore).map_err(|error| {
        let rescued = NamedTempFile::with_prefix("vault-").and_then(|mut file| {
            file.write_all(vault)?;
            Ok(file.keep()?.1)
        });
        match rescued {
            Ok(rescued) => error.hint(format!("your changes are in {}, encrypted", rescued.display())),
            Err(_) => error,
        }
    })
}

/// Lets the user edit `plaintext` in a private directory, under the vault's own name so that the editor knows its kind.
pub fn edit(editor: &str, dialect: Dialect, vault: &Path, plaintext: &[u8]) -> Result<Vec<u8>> {
    let words = shlex::split(editor).filter(|words| !words.is_empty());
    let words = words.ok_or_else(|| Diagnostic::new(format!("`{editor}` is not a command")).hint("set EDITOR"))?;
    let attempt = || {
        let dir = tempfile::Builder::new().prefix("vault-").permissions(PermissionsExt::from_mode(0o700)).tempdir()?;
        // It outlives us, so the plaintext goes even if we are killed.
        let mut sweeper = Command::new("/bin/sh");
        sweeper.args(["-c", r#"trap "" HUP INT QUIT TERM; read -r _; rm -rf -- "$0""#]).arg(dir.path());
        let mut sweeper = sweeper.stdin(Stdio::piped()).process_group(0).spawn()?;
        let draft = dir.path().join(vault.file_name().unwrap_or("vault".as_ref()));
        File::options().write(true).create_new(true).mode(0o600).open(&draft)?.write_all(plaintext)?;
        let edited = Command::new(&words[0]).args(&words[1..]).arg(&draft).status().and_then(|status| {
            if !status.success() && dialect == Dialect::Modern {
                return Err(io::Error::other(format!("it ended with {status}, so the vault is unchanged")));
            }
            fs::read(&draft)
        });
        let _ = shred(&draft);
        sweeper.wait()?;
        edited
    };
    attempt()
        .map_err(|error| Diagnostic::new(format!("cannot edit with `{editor}`: {}", reason(&error))).hint("set EDITOR"))
}

fn shred(path: &Path) -> io::Result<()> {
    let mut file = File::options().write(true).open(path)?;
    io::copy(&mut io::repeat(0).take(file.metadata()?.len()), &mut file)?;
    file.sync_all()
}
