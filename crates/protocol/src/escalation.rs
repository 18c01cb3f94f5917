//! sudo and su: their command lines, and the conversation about a password.

use serde::{Deserialize, Serialize};

use crate::shell_quote;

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
        let command = format!("echo; echo {BEGUN}; {command}");
        let mut argv = self.program.clone();
        let tail = match self.method {
            Method::Su => vec![self.user.clone(), "-c".into(), format!("/bin/sh -c {}", shell_quote(&command))],
            Method::Sudo => {
                if self.password.is_some() {
                    argv = argv.into_iter().filter_map(allowing_a_prompt).collect();
                    argv.extend(["-p", SUDO_PROMPT].map(String::from));
                }
                vec!["-u".into(), self.user.clone(), "/bin/sh".into(), "-c".into(), command]
            }
        };
        argv.into_iter().chain(tail).collect()
    }
}

/// A flag of sudo without `-n`, which forbids asking.
fn allowing_a_prompt(flag: String) -> Option<String> {
    let is_switches = flag.strip_prefix('-').is_some_and(|letters| letters.chars().all(|c| "EHPSiknsb".contains(c)));
    let flag = if is_switches { flag.replace('n', "") } else { flag };
    (flag != "-" && flag != "--non-interactive").then_some(flag)
}

pub enum PromptStep {
    Listen,
    /// Send this to where the prompt came from.
    Answer(String),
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
                PromptStep::Answer(format!("{password}\n"))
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
