//! `callsheet vault`

mod files;
mod passwords;
mod strings;

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use callsheet_config::keys;
use callsheet_output::{Stream, Tone};
use callsheet_source::{Diagnostic, reason};
use callsheet_vault::{Keyring, Opened, is_encrypted};
use clap::{Args, Subcommand};

use crate::failure::{Exit, Failure};
use crate::{flags, output, pager, setup};
use files::Mode;
use passwords::{Passwords, Purpose};

#[derive(Args)]
pub struct Flags {
    #[command(subcommand)]
    action: Action,
    /// Say more
    #[arg(short, long, action = clap::ArgAction::Count)]
    verbose: u8,
}

#[derive(Args)]
struct Common {
    #[command(flatten)]
    vault: flags::Vault,
    #[command(flatten)]
    general: flags::General,
}

#[derive(Args)]
struct Files {
    #[arg(value_name = "FILE")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    common: Common,
}

#[derive(Args)]
struct Sealing {
    /// Which of several passwords encrypts
    #[arg(long, value_name = "ID")]
    encrypt_vault_id: Option<String>,
    #[command(flatten)]
    files: Files,
}

#[derive(Args)]
struct Output {
    /// Write here instead of in place; `-` is standard output
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Action {
    /// Write a new vault in your editor
    Create {
        /// Start the editor even without a terminal
        #[arg(long)]
        skip_tty_check: bool,
        #[command(flatten)]
        sealing: Sealing,
    },
    /// Change vaults in your editor
    Edit(Sealing),
    /// Show what vaults hold
    View(Files),
    /// Turn files, or standard input, into vaults
    Encrypt {
        #[command(flatten)]
        output: Output,
        #[command(flatten)]
        sealing: Sealing,
    },
    /// Turn vaults, or standard input, back into plain files
    Decrypt {
        #[command(flatten)]
        output: Output,
        #[command(flatten)]
        files: Files,
    },
    /// Print a `!vault` value to paste into YAML
    #[command(name = "encrypt_string", alias = "encrypt-string")]
    EncryptString(strings::Flags),
    /// Give vaults a new password
    Rekey {
        /// A file or script that gives the new password
        #[arg(long, value_name = "FILE", conflicts_with = "new_vault_id")]
        new_vault_password_file: Option<String>,
        /// The new password's source, as [ID@]FILE, [ID@]SCRIPT or [ID@]prompt
        #[arg(long, value_name = "VAULT_ID")]
        new_vault_id: Option<String>,
        #[command(flatten)]
        sealing: Sealing,
    },
}

pub fn run(flags: &Flags) -> Exit {
    let common = match &flags.action {
        Action::View(files) | Action::Decrypt { files, .. } => &files.common,
        Action::EncryptString(strings) => &strings.common,
        Action::Edit(sealing)
        | Action::Create { sealing, .. }
        | Action::Encrypt { sealing, .. }
        | Action::Rekey { sealing, .. } => &sealing.files.common,
    };
    let config = setup::config(&common.general)?;
    let passwords = &Passwords { notices: output::notices(&config, flags.verbose.max(common.general.verbose)), config };
    passwords.config.warnings().iter().for_each(|warning| passwords.notices.warning(warning));
    let outcome = match &flags.action {
        Action::Create { skip_tty_check, sealing } => create(sealing, *skip_tty_check, passwords),
        Action::Edit(sealing) => edit(sealing, passwords),
        Action::View(files) => view(files, passwords),
        Action::Encrypt { output, sealing } => encrypt(sealing, output, passwords),
        Action::Decrypt { output, files } => decrypt(files, output, passwords),
        Action::EncryptString(strings) => strings::run(strings, passwords),
        Action::Rekey { new_vault_password_file, new_vault_id, sealing } => {
            let (vault_id, vault_password_file) =
                (Vec::from_iter(new_vault_id.clone()), Vec::from_iter(new_vault_password_file.clone()));
            rekey(sealing, &flags::Vault { vault_id, vault_password_file, ask_vault_password: false }, passwords)
        }
    };
    passwords.notices.screen.flush();
    outcome.map(|()| 0)
}

fn say(passwords: &Passwords, text: &str) {
    passwords.notices.screen.say(Stream::Err, &[(Tone::Plain, text)]);
    passwords.notices.screen.flush();
}

fn succeeded(passwords: &Passwords, what: &str) {
    if std::io::stdout().is_terminal() {
        say(passwords, &format!("{what} successful"));
    }
}

impl Files {
    fn named(&self) -> Result<&[PathBuf], Failure> {
        if self.paths.is_empty() { Err(Failure::options("name at least one file")) } else { Ok(&self.paths) }
    }

    /// Each input, with where its result goes.
    fn routes<'a>(&'a self, output: &'a Output) -> Result<Vec<(&'a Path, &'a Path)>, Failure> {
        if output.output.is_some() && self.paths.len() > 1 {
            return Err(Failure::options("At most one input file may be used with the --output option"));
        }
        let inputs = self.paths.iter().map(PathBuf::as_path).chain(self.paths.is_empty().then_some(Path::new("-")));
        Ok(inputs.map(|input| (input, output.output.as_deref().unwrap_or(input))).collect())
    }
}

fn open<'a>(path: &Path, keyring: &'a Keyring) -> Result<Opened<'a>, Diagnostic> {
    keyring.open(&files::read(path)?).map_err(|mut error| {
        error.message = format!("{}: {}", path.display(), error.message);
        error
    })
}

fn editor(passwords: &Passwords) -> String {
    passwords.config.text(keys::EDITOR).unwrap_or_default()
}

fn create(flags: &Sealing, skip_tty_check: bool, passwords: &Passwords) -> Result<(), Failure> {
    let [path] = &flags.files.paths[..] else { return Err(Failure::options("create takes exactly one file")) };
    if !skip_tty_check && !std::io::stdout().is_terminal() {
        return Err(Failure::options("not a tty, editor cannot be opened; add --skip-tty-check to open it anyway"));
    }
    if path.exists() {
        return Err(Diagnostic::new(format!("{} exists, please use 'edit' instead", path.display())).into());
    }
    let key = passwords.sealing_key(&flags.files.common.vault, flags.encrypt_vault_id.as_deref())?;
    let dir = path.parent().unwrap_or(path);
    std::fs::create_dir_all(dir)
        .map_err(|error| Diagnostic::new(format!("cannot make {}: {}", dir.display(), reason(&error))))?;
    let plaintext = files::edit(&editor(passwords), callsheet_config::dialect(&passwords.config).0, path, b"")?;
    Ok(files::write_edited(path, passwords.seal(&plaintext, &key, Some(&key.id))?.as_bytes())?)
}

fn edit(flags: &Sealing, passwords: &Passwords) -> Result<(), Failure> {
    let (paths, keyring) = (flags.files.named()?, passwords.keyring(&flags.files.common.vault, Purpose::Open)?);
    for path in paths {
        let opened = open(path, &keyring)?;
        let edited =
            files::edit(&editor(passwords), callsheet_config::dialect(&passwords.config).0, path, &opened.plaintext)?;
        // As in Ansible, a vault keeps the password that opened it, whatever --encrypt-vault-id says.
        if edited != opened.plaintext {
            files::write_edited(path, passwords.seal(&edited, opened.key, opened.id.as_deref())?.as_bytes())?;
        }
    }
    Ok(())
}

fn view(flags: &Files, passwords: &Passwords) -> Result<(), Failure> {
    let (paths, keyring) = (flags.named()?, passwords.keyring(&flags.common.vault, Purpose::Open)?);
    for path in paths {
        pager::page(&callsheet_source::decode(open(path, &keyring)?.plaintext), &passwords.config);
    }
    Ok(())
}

fn encrypt(flags: &Sealing, output: &Output, passwords: &Passwords) -> Result<(), Failure> {
    let routes = flags.files.routes(output)?;
    let key = passwords.sealing_key(&flags.files.common.vault, flags.encrypt_vault_id.as_deref())?;
    for (input, output) in routes {
        let plaintext = files::read(input)?;
        if is_encrypted(&plaintext) {
            return Err(Diagnostic::new(format!("{}: input is already encrypted", input.display())).into());
        }
        files::write(output, passwords.seal(&plaintext, &key, Some(&key.id))?.as_bytes(), Mode::Private)?;
    }
    succeeded(passwords, "Encryption");
    Ok(())
}

fn decrypt(flags: &Files, output: &Output, passwords: &Passwords) -> Result<(), Failure> {
    let (routes, keyring) = (flags.routes(output)?, passwords.keyring(&flags.common.vault, Purpose::Open)?);
    for (input, output) in routes {
        files::write(output, &open(input, &keyring)?.plaintext, Mode::Private)?;
    }
    succeeded(passwords, "Decryption");
    Ok(())
}

fn rekey(flags: &Sealing, new: &flags::Vault, passwords: &Passwords) -> Result<(), Failure> {
    let (paths, keyring) = (flags.files.named()?, passwords.keyring(&flags.files.common.vault, Purpose::Open)?);
    // A wrong password for one file must not leave the set under two passwords.
    let opened = paths.iter().map(|path| open(path, &keyring)).collect::<Result<Vec<_>, _>>()?;
    // The settings name the old passwords. They are candidates for the new one only when one is chosen by id.
    let mut config = passwords.config.clone();
    config.set(keys::DEFAULT_VAULT_PASSWORD_FILE, None::<String>);
    config.set(keys::DEFAULT_ASK_VAULT_PASS, false);
    let names_a_source = !new.vault_id.is_empty() || !new.vault_password_file.is_empty();
    if flags.encrypt_vault_id.is_none()
        && (names_a_source || config.text(keys::DEFAULT_VAULT_ENCRYPT_IDENTITY).is_none())
    {
        config.set(keys::DEFAULT_VAULT_IDENTITY_LIST, None::<String>);
        config.set(keys::DEFAULT_VAULT_ENCRYPT_IDENTITY, None::<String>);
    }
    let key =
        Passwords { config, notices: passwords.notices.clone() }.sealing_key(new, flags.encrypt_vault_id.as_deref())?;
    for (path, opened) in paths.iter().zip(opened) {
        files::write(path, passwords.seal(&opened.plaintext, &key, Some(&key.id))?.as_bytes(), Mode::AsBefore)?;
    }
    say(passwords, "Rekey successful");
    Ok(())
}
