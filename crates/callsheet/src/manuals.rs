//! `callsheet manuals`: man pages and shell completions, made from the flags themselves.

use std::path::PathBuf;

use callsheet_source::{Diagnostic, reason};
use clap::Args;
use clap_complete::Shell;

use crate::failure::Exit;

#[derive(Args)]
pub struct Flags {
    /// A folder such as /usr/local/share, under which they go where man and each shell look
    share: PathBuf,
}

pub fn run(flags: &Flags, mut command: clap::Command) -> Exit {
    let mut write = || {
        let folder = |path: &str| std::fs::create_dir_all(flags.share.join(path)).map(|()| flags.share.join(path));
        clap_mangen::generate_to(command.clone().disable_help_subcommand(true), folder("man/man1")?)?;
        for (shell, place, name) in [
            (Shell::Bash, "bash-completion/completions", "callsheet"),
            (Shell::Zsh, "zsh/vendor-completions", "_callsheet"),
            (Shell::Fish, "fish/vendor_completions.d", "callsheet.fish"),
        ] {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut command, "callsheet", &mut script);
            std::fs::write(folder(place)?.join(name), script)?;
        }
        Ok(0)
    };
    write().map_err(|error| {
        Diagnostic::new(format!("could not write under {}: {}", flags.share.display(), reason(&error))).into()
    })
}
