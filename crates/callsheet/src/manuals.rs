//! `callsheet manuals`: man pages and shell completions, made from the flags themselves.

use std::path::PathBuf;

use callsheet_source::{Diagnostic, reason};
use clap::Args;
use clap_complete::env::{Bash, EnvCompleter, Fish, Zsh};

use crate::failure::Exit;
use crate::{completion, link};

#[derive(Args)]
pub struct Flags {
    /// A directory such as /usr/local/share, under which they go where man and each shell look
    share: PathBuf,
}

pub fn run(flags: &Flags, command: clap::Command) -> Exit {
    let write = || {
        let dir = |path: &str| std::fs::create_dir_all(flags.share.join(path)).map(|()| flags.share.join(path));
        clap_mangen::generate_to(command.clone().disable_help_subcommand(true), dir("man/man1")?)?;
        for name in link::NAMES.into_iter().chain(["callsheet"]) {
            let shells: [(&dyn EnvCompleter, _, _); 3] = [
                (&Bash, "bash-completion/completions", name.to_owned()),
                (&Zsh, "zsh/vendor-completions", format!("_{name}")),
                (&Fish, "fish/vendor_completions.d", format!("{name}.fish")),
            ];
            for (shell, place, file) in shells {
                let mut script = Vec::new();
                shell.write_registration(completion::VARIABLE, name, name, "callsheet", &mut script)?;
                std::fs::write(dir(place)?.join(file), script)?;
            }
        }
        Ok(0)
    };
    write().map_err(|error| {
        Diagnostic::new(format!("could not write under {}: {}", flags.share.display(), reason(&error))).into()
    })
}
