//! What sudo's rules mean for an agent that stays. `command_timeout` counts from sudo's start, not from the task's.

use std::path::Path;
use std::time::Duration;

use super::{UNVERIFIED_LIFETIME, Watched, entries, read_text};

/// Settings and tags that end a command, or the right to run one, at some time.
const TIME_LIMITS: [&str; 3] = ["command_timeout", "TIMEOUT", "NOTAFTER"];

/// Watches the files of sudo's rules, and says for how long the agent may serve. `None` is for as long as they stay.
pub(super) fn watch(watched: &mut Watched) -> Option<Duration> {
    let mut rules = String::new();
    // Only root can read them.
    let is_complete = read_rules(Path::new("/etc/sudoers"), watched, &mut rules, 0).is_some();
    let sources = read_text(Path::new("/etc/nsswitch.conf")).unwrap_or_default();
    lifetime(&rules, is_complete && has_only_files(&sources))
}

fn lifetime(rules: &str, is_complete: bool) -> Option<Duration> {
    if TIME_LIMITS.iter().any(|word| rules.contains(word)) {
        Some(Duration::ZERO)
    } else if is_complete {
        None
    } else {
        Some(UNVERIFIED_LIFETIME)
    }
}

/// Whether nsswitch.conf names no other source of rules, such as LDAP.
fn has_only_files(nsswitch: &str) -> bool {
    let lines = nsswitch.lines().filter_map(|line| line.split('#').next()?.trim().strip_prefix("sudoers:"));
    lines.flat_map(str::split_whitespace).all(|source| source == "files")
}

/// Appends a file's rules and those that it includes. `None` if some could not be read.
fn read_rules(file: &Path, watched: &mut Watched, rules: &mut String, depth: usize) -> Option<()> {
    watched.add(file);
    for line in read_text(file).filter(|_| depth < 8)?.lines().map(str::trim) {
        let (word, rest) = line.split_once([' ', '\t', '=']).unwrap_or((line, ""));
        let named = || file.with_file_name(callsheet_bytes::to_os(rest.trim().trim_matches('"')));
        match word {
            "@include" | "#include" => read_rules(&named(), watched, rules, depth + 1)?,
            "@includedir" | "#includedir" => {
                watched.add(&named());
                entries(&named()).iter().try_for_each(|file| read_rules(file, watched, rules, depth + 1))?;
            }
            // `#1000` is a user's id, not a comment.
            _ if line.strip_prefix('#').is_some_and(|rest| !rest.starts_with(|c: char| c.is_ascii_digit())) => {}
            _ => {
                if let Some((_, value)) = line.split_once("env_file") {
                    let path = value.trim_start_matches([' ', '=', '"']).split([',', '"', ' ']).next();
                    watched.add(&callsheet_bytes::to_path(path.unwrap_or_default()));
                }
                rules.extend([line, "\n"]);
            }
        }
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_limit_is_found_through_includes() {
        let directory = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| std::fs::write(directory.path().join(name), text).unwrap();
        let read = || {
            let mut rules = String::new();
            let read = read_rules(&directory.path().join("sudoers"), &mut Watched::default(), &mut rules, 0);
            lifetime(&rules, read.is_some())
        };
        std::fs::create_dir(directory.path().join("more")).unwrap();
        write("sudoers", "# Defaults command_timeout=5\n#includedir more\n");
        assert_eq!(read(), None);
        write("more/site", "@include ../missing\n");
        assert_eq!(read(), Some(UNVERIFIED_LIFETIME));
        write("missing", "#1000 ALL = TIMEOUT=5m ALL\n");
        assert_eq!(read(), Some(Duration::ZERO));
    }

    #[test]
    fn rules_may_come_from_a_directory_service() {
        assert!(has_only_files("passwd: sss\nsudoers: files # sss\n") && has_only_files(""));
        assert!(!has_only_files("sudoers:  files sss\n"));
    }
}
