//! The files that a user's shell reads when sshd or su gives it a command, and the paths that those files name.

use std::env;
use std::path::Path;

use callsheet_bytes::{from_os, to_path};

use super::{Watched, entries, read_text};

/// Bounds the cost of each call's check.
const MAX_WATCHED: usize = 256;
const MAX_SCRIPT_BYTES: u64 = 1 << 18;

/// A command's shell is neither interactive nor a login shell, so it reads no profile.
fn startup_files(shell: &str) -> &'static [&'static str] {
    match shell.rsplit('/').next().unwrap_or_default() {
        "bash" => &["/etc/bash.bashrc", "~/.bashrc"],
        "zsh" => &["/etc/zshenv", "/etc/zsh/zshenv", "~/.zshenv"],
        "csh" | "tcsh" => &["/etc/csh.cshrc", "~/.tcshrc", "~/.cshrc"],
        "fish" => {
            &["/etc/fish/config.fish", "/etc/fish/conf.d/*", "~/.config/fish/config.fish", "~/.config/fish/conf.d/*"]
        }
        _ => &[],
    }
}

pub(super) fn watch_own(watched: &mut Watched) {
    let variable = |name| env::var_os(name).map(from_os).unwrap_or_default();
    let home = variable("HOME");
    for file in startup_files(&variable("SHELL")) {
        watch(file, true, &home, watched);
    }
}

/// Watches what a word of a script names, if that is a path. Of one that is not sourced, only its presence counts.
fn watch(word: &str, is_sourced: bool, home: &str, watched: &mut Watched) {
    let in_home = ["~", "$HOME", "${HOME}"].iter().find_map(|prefix| word.strip_prefix(prefix));
    let path =
        in_home.filter(|rest| rest.starts_with('/')).map_or_else(|| word.to_owned(), |rest| format!("{home}{rest}"));
    let is_volatile = ["/dev/", "/proc/", "/sys/"].iter().any(|prefix| path.starts_with(prefix));
    if !path.starts_with('/') || is_volatile || watched.contents.len() + watched.presence.len() >= MAX_WATCHED {
        return;
    }
    match path.find(['*', '?', '[', '$']) {
        // Any file of the directory may be meant.
        Some(pattern) if is_sourced => {
            let directory = to_path(path[..pattern].rsplit_once('/').map_or("", |(directory, _)| directory));
            if directory != Path::new(home) && watched.add(&directory) {
                entries(&directory).iter().for_each(|file| watch_script(file, home, watched));
            }
        }
        Some(_) => {}
        None if is_sourced => watch_script(&to_path(&path), home, watched),
        None => watched.add_presence(&to_path(&path)),
    }
}

fn watch_script(file: &Path, home: &str, watched: &mut Watched) {
    if !watched.add(file) || !file.metadata().is_ok_and(|it| it.is_file() && it.len() <= MAX_SCRIPT_BYTES) {
        return;
    }
    let text = read_text(file).unwrap_or_default().replace(['"', '\''], "");
    for line in before_interactive_part(&text).lines().filter(|line| !line.trim_start().starts_with('#')) {
        let words: Vec<_> = line.split([' ', '\t', ';', ':', '=', '(', ')', '`', '<', '&', '|']).collect();
        let is_sourced = words.iter().any(|word| [".", "\\.", "source", "for", "foreach", "cat"].contains(word));
        words.iter().for_each(|word| watch(word, is_sourced, home, watched));
    }
}

/// Debian's and Ubuntu's files return early for a command. `script` has no quotes.
fn before_interactive_part(script: &str) -> &str {
    let guards =
        ["\n[ -z $PS1 ] && return", "\n[ -z ${PS1-} ] && return", "\ncase $- in\n    *i*) ;;\n      *) return;;"];
    &script[..guards.iter().filter_map(|guard| script.find(guard)).min().unwrap_or(script.len())]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_to_what_a_startup_file_names_is_noticed() {
        let bashrc = r#"
[ -d "$HOME/bin" ] && PATH=$HOME/bin:$PATH
for file in ~/.bashrc.d/*.sh; do . "$file"; done
# . ~/commented
[ -z "$PS1" ] && return
. ~/interactive
"#;
        for (changed, is_noticed) in [
            (".bashrc", true),
            ("bin", true),
            (".bashrc.d/new.sh", true),
            (".bashrc.d/tool.sh", true),
            ("tool.env", true),
            ("commented", false),
            ("interactive", false),
            ("other", false),
        ] {
            let home = tempfile::tempdir().unwrap();
            let write = |name: &str, text: &str| std::fs::write(home.path().join(name), text).unwrap();
            std::fs::create_dir(home.path().join(".bashrc.d")).unwrap();
            write(".bashrc", bashrc);
            write(".bashrc.d/tool.sh", "source ${HOME}/tool.env");
            // The clock of file times is coarse, and a directory's size does not change with each entry.
            std::thread::sleep(std::time::Duration::from_millis(20));
            let mut watched = Watched::default();
            watch("~/.bashrc", true, &from_os(home.path()), &mut watched);
            write(changed, "export A=1");
            assert_eq!(watched.is_unchanged(), !is_noticed, "{changed}");
        }
    }
}
