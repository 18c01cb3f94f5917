//! `vault encrypt_string`

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use callsheet_source::Diagnostic;
use clap::Args;

use super::files::{self, Mode};
use super::{Common, Passwords, succeeded};
use crate::console;
use crate::failure::Failure;

#[derive(Args)]
pub struct Flags {
    /// The texts; without any, or with `-`, standard input
    #[arg(value_name = "STRING")]
    strings: Vec<String>,
    /// Ask for the text, which keeps it out of the shell's history
    #[arg(short, long)]
    prompt: bool,
    /// Show the text as it is typed
    #[arg(long)]
    show_input: bool,
    /// The variable's name; once for each text
    #[arg(short, long)]
    name: Vec<String>,
    /// The name for the text on standard input
    #[arg(long, value_name = "NAME")]
    stdin_name: Option<String>,
    /// Write to this file
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Which of several passwords encrypts
    #[arg(long, value_name = "ID")]
    encrypt_vault_id: Option<String>,
    #[command(flatten)]
    pub(super) common: Common,
}

type NamedText = (Option<String>, Vec<u8>);

impl Flags {
    fn texts(&self, passwords: &Passwords) -> Result<Vec<NamedText>, Failure> {
        let (mut texts, mut names) = (Vec::new(), self.name.iter().cloned());
        let given: Vec<_> = self.strings.iter().filter(|text| *text != "-").collect();
        let reads_input =
            given.len() < self.strings.len() || self.stdin_name.is_some() || given.is_empty() && !self.prompt;
        if reads_input && self.prompt {
            return Err(Failure::options("--prompt can't be used while the text comes from standard input"));
        }
        let mut spare_name = || if given.is_empty() { names.next() } else { None };
        if self.prompt {
            let name = spare_name().or_else(|| console::ask("Variable name (enter for no name): ", true));
            let text = console::ask(
                if self.show_input { "String to encrypt:" } else { "String to encrypt (hidden):" },
                self.show_input,
            );
            texts.push((name.filter(|name| !name.is_empty()), text.unwrap_or_default().into_bytes()));
        } else if reads_input {
            if std::io::stdin().is_terminal() {
                super::say(passwords, "Reading plaintext input from stdin. (ctrl-d to end input)");
            }
            texts.push((self.stdin_name.clone().or_else(spare_name), files::read(Path::new("-"))?));
        }
        texts.extend(given.iter().map(|text| (names.next(), text.as_bytes().to_vec())));
        if texts.iter().any(|(_, text)| text.is_empty()) {
            return Err(Failure::options("The text to encrypt is empty"));
        }
        if let Some(unused) = names.next() {
            passwords.notices.warning(&Diagnostic::new(format!("there is no text for the name `{unused}`")));
        }
        Ok(texts)
    }
}

pub fn run(flags: &Flags, passwords: &Passwords) -> Result<(), Failure> {
    let key = passwords.sealing_key(&flags.common.vault, flags.encrypt_vault_id.as_deref())?;
    let mut yaml = String::new();
    for (name, text) in flags.texts(passwords)? {
        yaml.extend([name.map(|name| format!("{name}: ")).unwrap_or_default().as_str(), "!vault |\n"]);
        yaml.extend(passwords.seal(&text, &key, Some(&key.id))?.lines().map(|line| format!("          {line}\n")));
    }
    succeeded(passwords, "Encryption");
    Ok(files::write(flags.output.as_deref().unwrap_or(Path::new("-")), yaml.as_bytes(), Mode::AsBefore)?)
}
