//! Questions for the person at the terminal.

use std::fs::OpenOptions;
use std::io::{IsTerminal, Read, Write};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex};

use callsheet_engine::Explanation;
use callsheet_output::Screen;
use callsheet_vault::Keyring;
use rustix::termios::{LocalModes, OptionalActions, Termios, tcgetattr, tcsetattr};

use crate::explanation;

/// The terminal and its settings while echo is off, so that an interrupt can put them back.
static SILENCED: Mutex<Option<(std::fs::File, Termios)>> = Mutex::new(None);

pub fn restore_echo() {
    if let Some((terminal, before)) = SILENCED.lock().ok().and_then(|mut silenced| silenced.take()) {
        let _ = tcsetattr(&terminal, OptionalActions::Now, &before);
    }
}

/// A line of input without its end, or `None` if there is none. Without `echo` it is asked on the terminal, if any.
pub fn ask(prompt: &str, echo: bool) -> Option<String> {
    let terminal = (!echo).then(|| OpenOptions::new().read(true).write(true).open("/dev/tty").ok()).flatten();
    let mut input = terminal.or_else(|| Some(std::io::stdin().as_fd().try_clone_to_owned().ok()?.into()))?;
    let mut output: Box<dyn Write> = match (echo, input.is_terminal()) {
        (true, _) => Box::new(std::io::stdout()),
        (false, true) => Box::new(input.try_clone().ok()?),
        (false, false) => Box::new(std::io::stderr()),
    };
    if let (false, Ok(before)) = (echo, tcgetattr(&input)) {
        let mut quiet = before.clone();
        quiet.local_modes.remove(LocalModes::ECHO);
        *SILENCED.lock().ok()? = Some((input.try_clone().ok()?, before));
        let _ = tcsetattr(&input, OptionalActions::Now, &quiet);
    }
    let _ = output.write_all(prompt.as_bytes()).and_then(|()| output.flush());
    // Byte by byte, so that what follows the line is left for the next question.
    let (mut line, mut byte, mut ended) = (Vec::new(), [0], false);
    while !ended && input.read(&mut byte).is_ok_and(|count| count == 1) {
        ended = byte == *b"\n";
        line.push(byte[0]);
    }
    if !echo {
        restore_echo();
        let _ = output.write_all(b"\n");
    }
    (!line.is_empty()).then(|| String::from_utf8_lossy(&line).trim_end_matches(['\r', '\n']).to_owned())
}

pub struct Terminal {
    pub screen: Arc<Screen>,
    pub keyring: Arc<Keyring>,
}

impl callsheet_engine::Console for Terminal {
    fn is_interactive(&self) -> bool {
        std::io::stdin().is_terminal()
    }

    fn ask(&self, prompt: &str, echo: bool) -> Option<String> {
        self.screen.flush();
        ask(prompt, echo)
    }

    fn describe(&self, explanation: &Explanation) -> String {
        explanation::shown(&explanation::masked(&explanation::fields(explanation).into(), &self.keyring))
    }

    fn is_gone(&self) -> bool {
        self.screen.is_closed()
    }
}
