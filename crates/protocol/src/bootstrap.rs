//! The shell script that starts an agent, and what it says on the way.

use crate::shell_quote;

const MARK: &str = "callsheet-agent: ";
/// What a starting agent prints. Frames follow.
pub const READY: &str = "\ncallsheet-agent: ready\n";
/// The most that a login may print before the agent starts.
const MAX_LOGIN_OUTPUT: usize = 1 << 20;

/// One build of the agent.
#[derive(Clone, Debug)]
pub struct Build {
    /// A shell pattern for what `uname -sm` prints.
    pub systems: String,
    /// Its file's name, which holds a hash of its content.
    pub name: String,
    /// What `cksum` prints for it: its CRC and its size.
    pub sum: String,
    /// Whether it can be sent in a packed form.
    pub can_compress: bool,
}

/// How an agent travels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    Plain,
    Gzip,
    Zstd,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct InstallDirs<'a> {
    /// A directory, or an installed agent; nothing else is tried.
    pub agent_path: Option<&'a str>,
    /// Tried first.
    pub remote_tmp: Option<&'a str>,
    /// Leave nothing in the home of any account but root.
    pub avoid_home: bool,
    /// Ask for the agent even if a good copy is there.
    pub replace_cached: bool,
}

/// One line for `/bin/sh`.
pub fn script(builds: &[Build], dirs: InstallDirs) -> String {
    let functions = include_str!("bootstrap.sh").lines().filter(|line| !line.starts_with('#')).map(str::trim);
    let mut script = functions.collect::<Vec<_>>().join(" ");
    script += r#" cs_system=$(uname -sm); case $cs_system in"#;
    for Build { systems, name, sum, can_compress } in builds {
        script += &format!(r#" {systems}) cs_name={name} cs_sum="{sum}" cs_packed={can_compress};;"#);
    }
    script += r#" *) cs_report none "this callsheet has no agent for $cs_system"; exit;; esac; "#;
    script += if dirs.replace_cached { "cs_reuse=false; " } else { "cs_reuse=true; " };
    let own_dir = |path| format!("cs_cached {}/callsheet-$(id -u); ", expandable(path));
    if let Some(path) = dirs.agent_path {
        script += &format!("cs_installed {}; {}", expandable(path), own_dir(path));
        return script + r#"cs_report none "CALLSHEET_AGENT_PATH allows no writing or no execution""#;
    }
    script.extend(dirs.remote_tmp.map(own_dir));
    if dirs.avoid_home {
        script += "[ -O / ] && ";
    }
    script
        + r#"[ -d "$HOME" ] && [ -O "$HOME" ] && cs_cached "$HOME/.ansible/callsheet"; "#
        + r#"for cs_dir in "$TMPDIR" /var/tmp /tmp /dev/shm "$HOME"; do cs_temporary "$cs_dir"; done; "#
        + r#"cs_report none "no directory allows both writing and execution; name one in CALLSHEET_AGENT_PATH""#
}

/// A path for the shell, in which only `~`, `$HOME` and `$USER` mean anything.
fn expandable(path: &str) -> String {
    let path = path.strip_prefix("~/").map_or(path.to_owned(), |rest| format!("$HOME/{rest}"));
    let path = if path == "~" { "$HOME".to_owned() } else { path };
    let escaped: String =
        path.chars().flat_map(|c| "\\\"`$".contains(c).then_some('\\').into_iter().chain([c])).collect();
    let known = ["$HOME", "${HOME}", "$USER", "${USER}"];
    format!("\"{}\"", known.iter().fold(escaped, |path, name| path.replace(&format!("\\{name}"), name)))
}

/// The command for a login shell of any kind. The shell stays as the agent's parent, since only its process has the
/// environment that sshd gave it, from before its start-up files ran.
pub fn login_command(script: &str) -> String {
    format!("/bin/sh -c {}; exit", shell_quote(script))
}

/// What precedes an agent's bytes.
pub fn size_line(agent: &[u8]) -> String {
    format!("{}\n", agent.len())
}

#[derive(Debug, PartialEq, Eq)]
pub enum Signal {
    /// The script waits for a [`size_line`] and then this build.
    Wants {
        name: String,
        compression: Compression,
    },
    Ready,
    /// No agent can run, and why.
    Unavailable(String),
}

/// Picks the script's signals out of whatever else a login prints.
#[derive(Default)]
pub struct BootstrapOutput {
    unread: Vec<u8>,
    total: usize,
}

impl BootstrapOutput {
    pub fn push(&mut self, bytes: &[u8]) {
        self.total += bytes.len();
        self.unread.extend_from_slice(bytes);
    }

    pub fn is_endless(&self) -> bool {
        self.total > MAX_LOGIN_OUTPUT
    }

    pub fn signal(&mut self) -> Option<Signal> {
        let mut read = 0;
        let lines = self.unread.split_inclusive(|byte| *byte == b'\n').take_while(|line| line.ends_with(b"\n"));
        let signal = lines.inspect(|line| read += line.len()).find_map(|line| {
            let line = String::from_utf8_lossy(line.strip_prefix(MARK.as_bytes())?);
            Some(match line.trim_end().split_once(' ') {
                None if line.trim_end() == "ready" => Signal::Ready,
                Some(("none", why)) => Signal::Unavailable(why.to_owned()),
                Some(("plain", name)) => Signal::Wants { name: name.into(), compression: Compression::Plain },
                Some(("gzip", name)) => Signal::Wants { name: name.into(), compression: Compression::Gzip },
                Some(("zstd", name)) => Signal::Wants { name: name.into(), compression: Compression::Zstd },
                _ => return None,
            })
        });
        self.unread.drain(..read);
        signal
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_script_is_safe_for_any_login_shell() {
        let script = script(&[], InstallDirs::default());
        assert!(!script.contains(['\'', '!', '\n']) && !script.contains(r"\\"), "{script}");
    }

    #[test]
    fn a_session_that_ends_before_the_upload_leaves_no_file() {
        let place = tempfile::tempdir().unwrap();
        let build = Build { systems: "*".into(), name: "agent-1".into(), sum: "1 1".into(), can_compress: false };
        let script = script(&[build], InstallDirs { agent_path: place.path().to_str(), ..InstallDirs::default() });
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        std::process::Command::new("sh").args(["-c", &script]).stdout(writer).status().unwrap();
        let own = place.path().read_dir().unwrap().next().unwrap().unwrap().path();
        assert_eq!(own.read_dir().unwrap().count(), 0);
    }

    #[test]
    fn paths_stay_text() {
        assert_eq!(expandable("~/a b/$USER/$(x)`y`\""), r#""$HOME/a b/$USER/\$(x)\`y\`\"""#);
    }

    #[test]
    fn signals_are_found_among_noise() {
        let mut output = BootstrapOutput::default();
        output.push(b"Welcome \ncallsheet-agent: gzip agent-1\ncallsheet-agent: rea");
        assert_eq!(output.signal(), Some(Signal::Wants { name: "agent-1".into(), compression: Compression::Gzip }));
        assert_eq!(output.signal(), None);
        output.push(b"dy\n");
        assert_eq!(output.signal(), Some(Signal::Ready));
    }
}
