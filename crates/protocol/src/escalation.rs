//! sudo and su: their command lines, and their password prompts.

use serde::{Deserialize, Serialize};

use crate::shell_join;

const SUDO_PROMPT: &str = "[sudo via callsheet] password:";
/// The command prints this line first. From then on its input is its own, and no password may be sent.
const BEGUN: &str = "callsheet-become-begun";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Method {
    Sudo,
    Su,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Become {
    pub method: Method,
    /// The program and its flags.
    pub program: Vec<String>,
    pub user: String,
    pub password: Option<String>,
    /// `ansible_shell_executable`, in words. sudoers may allow no other.
    pub shell: Vec<String>,
    pub agent_path: Option<String>,
}

impl std::fmt::Debug for Become {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} to {}", self.name(), self.user)
    }
}

impl Become {
    pub fn name(&self) -> &'static str {
        match self.method {
            Method::Sudo => "sudo",
            Method::Su => "su",
        }
    }

    /// The arguments that run a shell command as the user.
    pub fn argv(&self, command: &str) -> Vec<String> {
        let in_shell = [&self.shell[..], &["-c".into(), format!("echo; echo {BEGUN}; {command}")]].concat();
        let mut argv = self.program.clone();
        let tail = match self.method {
            Method::Su => vec![self.user.clone(), "-c".into(), shell_join(&in_shell)],
            Method::Sudo => {
                if self.password.is_some() {
                    argv = argv.into_iter().filter_map(allowing_a_prompt).collect();
                    argv.extend(["-p", SUDO_PROMPT].map(String::from));
                }
                [vec!["-u".into(), self.user.clone()], in_shell].concat()
            }
        };
        argv.into_iter().chain(tail).collect()
    }

    /// Whether one agent may serve several tasks: only if no flag has the user's shell read its profile or sets a time
    /// limit. So it takes the plain program, flags that are known to do neither, and a shell that reads no file.
    pub fn is_reusable(&self) -> bool {
        let is_harmless = |flag: &String| match self.method {
            Method::Sudo => {
                let long = ["--non-interactive", "--preserve-env", "--preserve-groups", "--set-home", "--stdin"];
                switches(flag).is_some_and(|letters| letters.chars().all(|letter| "EHPSkn".contains(letter)))
                    || long.contains(&flag.split('=').next().unwrap_or_default())
            }
            Method::Su => ["-m", "-p", "--preserve-environment"].contains(&flag.as_str()),
        };
        let is_plain =
            |(program, flags): (&String, &[String])| file_name(program) == self.name() && flags.iter().all(is_harmless);
        self.program.split_first().is_some_and(is_plain)
            && matches!(&self.shell[..], [shell] if ["sh", "bash", "dash", "ash"].contains(&file_name(shell)))
    }

    /// Whether a password will be asked for on a terminal, as by sudo without `-S`, also when it only starts su.
    pub fn prompts_on_terminal(&self) -> bool {
        let reads_stdin = |flag: &String| flag == "--stdin" || switches(flag).is_some_and(|it| it.contains('S'));
        let uses_sudo = self.method == Method::Sudo || self.program.iter().any(|word| file_name(word) == "sudo");
        self.password.is_some() && uses_sudo && !self.program.iter().any(reads_stdin)
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The letters of a flag of sudo such as `-HSn`, if none of them takes a value.
fn switches(flag: &str) -> Option<&str> {
    flag.strip_prefix('-').filter(|letters| letters.chars().all(|letter| "EHPSiknsb".contains(letter)))
}

/// A flag of sudo without `-n`, which forbids asking.
fn allowing_a_prompt(flag: String) -> Option<String> {
    let flag = if switches(&flag).is_some() { flag.replace('n', "") } else { flag };
    (flag != "-" && flag != "--non-interactive").then_some(flag)
}

pub enum PromptStep {
    Listen,
    /// Send this to where the prompt came from.
    Answer(Vec<u8>),
    /// The command runs, and has printed this so far.
    Begun(Vec<u8>),
    Refused(String),
}

/// Follows what sudo or su prints until the command begins.
pub struct PasswordPrompt<'a> {
    user: &'a Become,
    output: Vec<u8>,
    /// All that was printed anywhere since the last answer.
    printed: Vec<u8>,
    answered: bool,
}

impl<'a> PasswordPrompt<'a> {
    pub fn new(user: &'a Become) -> Self {
        Self { user, output: Vec::new(), printed: Vec::new(), answered: false }
    }

    /// Takes the next bytes from standard output, or else from standard error or the terminal.
    pub fn listen(&mut self, bytes: &[u8], is_output: bool) -> PromptStep {
        let name = self.user.name();
        self.printed.extend_from_slice(bytes);
        if is_output {
            self.output.extend_from_slice(bytes);
            let mut read = 0;
            let mut lines = self.output.split_inclusive(|byte| *byte == b'\n').inspect(|line| read += line.len());
            if lines.any(|line| line.ends_with(b"\n") && line.trim_ascii() == BEGUN.as_bytes()) {
                return PromptStep::Begun(self.output.split_off(read));
            }
        }
        if self.printed.len() > 1 << 18 {
            return PromptStep::Refused(format!("{name} printed without end"));
        }
        match &self.user.password {
            _ if !self.is_prompting() => PromptStep::Listen,
            None => PromptStep::Refused(format!("Missing {name} password")),
            Some(_) if self.answered => PromptStep::Refused(format!("Incorrect {name} password")),
            Some(password) => {
                self.answered = true;
                self.printed.clear();
                PromptStep::Answer([&callsheet_bytes::encode(password)[..], b"\n"].concat())
            }
        }
    }

    fn is_prompting(&self) -> bool {
        let printed = String::from_utf8_lossy(&self.printed);
        let unfinished_line = printed.rsplit('\n').next().unwrap_or_default().trim_end();
        match self.user.method {
            Method::Sudo => printed.contains(SUDO_PROMPT) || unfinished_line.starts_with("[sudo] "),
            // su's prompt is translated, but is always a few words and a colon. Its errors start with its name.
            Method::Su => unfinished_line.ends_with([':', '：']) && !unfinished_line.starts_with("su"),
        }
    }

    /// Whether the program gave up for lack of a terminal, as sudo does under `requiretty`.
    pub fn lacked_terminal(&self) -> bool {
        let printed = String::from_utf8_lossy(&self.printed);
        !self.answered && (printed.contains("tty") || printed.contains("terminal"))
    }

    /// Why the program ended before the command began.
    pub fn failure(&self) -> String {
        let (name, printed) = (self.user.name(), String::from_utf8_lossy(&self.printed));
        if printed.contains("a password is required") {
            format!("Missing {name} password")
        } else if self.answered
            && (printed.contains("Authentication failure") || printed.contains("incorrect password"))
        {
            format!("Incorrect {name} password")
        } else {
            format!("Could not become {} with {name}: {}", self.user.user, printed.trim())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_decide_on_reuse_and_on_a_terminal() {
        for (method, program, shell, is_reusable, needs_terminal) in [
            (Method::Sudo, "sudo -H -S -n", "/bin/sh", true, false),
            (Method::Sudo, "/usr/bin/sudo -HE --preserve-env=A", "/bin/bash", true, true),
            (Method::Sudo, "sudo -iS", "/bin/sh", false, false),
            (Method::Sudo, "sudo --login", "/bin/sh", false, true),
            (Method::Sudo, "sudo --stdin -T 5", "/bin/sh", false, false),
            (Method::Sudo, "sudo -S", "/bin/bash -l", false, false),
            (Method::Sudo, "sudo -S", "/bin/zsh", false, false),
            (Method::Su, "su", "/bin/sh", true, false),
            (Method::Su, "su -", "/bin/sh", false, false),
            (Method::Su, "sudo su", "/bin/sh", false, true),
        ] {
            let words = |text: &str| text.split(' ').map(String::from).collect();
            let (user, password) = ("root".into(), Some("secret".into()));
            let it = Become { method, program: words(program), user, password, shell: words(shell), agent_path: None };
            assert_eq!((it.is_reusable(), it.prompts_on_terminal()), (is_reusable, needs_terminal), "{program}");
        }
    }
}
