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

#[cfg(test)]
mod tests {
    use clap::{Arg, Args, Command, CommandFactory};

    fn row(arg: &Arg) -> String {
        let value = arg.get_value_names().and_then(|names| names.first()).filter(|_| arg.get_action().takes_values());
        let short = arg.get_short().map(|short| format!("-{short}, ")).unwrap_or_default();
        let usage = match (arg.get_long(), value) {
            (Some(long), Some(value)) if arg.is_require_equals_set() => format!("{short}--{long}[={value}]"),
            (Some(long), Some(value)) => format!("{short}--{long} {value}"),
            (Some(long), None) => format!("{short}--{long}"),
            (None, value) => format!("{short}{}", value.map_or("", |value| value.as_str())).replace(", ", " "),
        };
        let choices: Vec<_> = arg.get_possible_values().iter().map(|it| format!("`{}`", it.get_name())).collect();
        let choices =
            if choices.is_empty() || value.is_none() { String::new() } else { format!(" ({})", choices.join(", ")) };
        let help = arg.get_help().map(ToString::to_string).unwrap_or_default().replace('|', "\\|");
        format!("| `{}` | {help}{choices} |\n", usage.trim())
    }

    fn rows(command: &Command) -> Vec<String> {
        command.get_arguments().filter(|arg| !arg.is_hide_set() && arg.get_id() != "help").map(row).collect()
    }

    fn table(rows: &[String]) -> String {
        if rows.is_empty() { String::new() } else { format!("\n| Argument | Means |\n|---|---|\n{}", rows.concat()) }
    }

    fn section(path: &str, command: &Command, shared: &[String]) -> String {
        let mut own = rows(command);
        let about = command.get_about().map(ToString::to_string).unwrap_or_default();
        let mut text = format!("\n## {path}\n\n{about}.");
        if shared.iter().all(|row| own.contains(row)) {
            own.retain(|row| !shared.contains(row));
            text += " It also takes the [shared flags](#shared-flags).";
        }
        let below = command.get_subcommands().filter(|it| it.get_name() != "help");
        text + "\n"
            + &table(&own)
            + &below.map(|it| section(&format!("{path} {}", it.get_name()), it, shared)).collect::<String>()
    }

    /// `CALLSHEET_UPDATE=1` writes the page again.
    #[test]
    fn the_reference_lists_every_command_and_flag() {
        let (mut all, mut shared) =
            (crate::Cli::command(), crate::flags::Running::augment_args(Command::new("shared")));
        [&mut all, &mut shared].into_iter().for_each(Command::build);
        let mut page = "# Commands\n\nThis page is made from the program's own flags, which `callsheet COMMAND --help` shows too. A flag \
            may be cut short,\nas in Ansible. Called by one of [Ansible's names](../guides/switching.md#4-take-ansibles-place), \
            callsheet acts as that program.\n"
            .to_owned();
        let commands = all.get_subcommands().filter(|it| it.get_name() != "help");
        page.extend(commands.map(|it| section(it.get_name(), it, &rows(&shared))));
        page += &format!("\n## Shared flags\n{}", table(&rows(&shared)));
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/reference/commands.md");
        if std::env::var_os("CALLSHEET_UPDATE").is_some() {
            std::fs::write(path, &page).unwrap();
        }
        assert!(std::fs::read_to_string(path).unwrap() == page, "run this test with CALLSHEET_UPDATE=1");
    }
}
