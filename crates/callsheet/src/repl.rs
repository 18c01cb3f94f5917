//! `callsheet console`, or `ansible-console`: each line is a task. Logins and facts last from one to the next.

use std::path::PathBuf;
use std::sync::Arc;

use callsheet_config::keys;
use callsheet_engine::{Engine, Options};
use callsheet_output::Tone;
use callsheet_playbook::{Play, Playbook};
use callsheet_search::absolute;
use callsheet_source::Diagnostic;
use callsheet_value::{Dict, Str, Trust, Value, dict};
use clap::Args;

use crate::failure::{self, Exit, Failure};
use crate::flags::Running;
use crate::setup::Setup;
use crate::{adhoc, console, output, run};

const HELP: &str = "\
MODULE [ARGUMENTS]     run a module on the present hosts
COMMAND, !COMMAND      run a shell command; `!` is for one that has a module's name
cd [PATTERN]           choose the hosts
list [groups]          show the present hosts, or all groups
become, check, diff    each takes yes or no
become_user, become_method, remote_user, timeout    each takes a value
forks N, serial N      work on at most N hosts at once
exit                   leave";

#[derive(Args)]
pub struct Flags {
    /// The hosts to start with, as a pattern
    #[arg(default_value = "all")]
    pattern: String,
    /// The directory that stands in for a playbook's, for roles and group_vars
    #[arg(long, value_name = "DIRECTORY")]
    playbook_dir: Option<PathBuf>,
    /// Seconds after which a task is stopped
    #[arg(long, value_name = "SECONDS")]
    task_timeout: Option<u32>,
    /// Ask before each task
    #[arg(long)]
    step: bool,
    #[command(flatten)]
    running: Running,
}

struct Session<'a> {
    setup: &'a Setup,
    engine: Arc<Engine>,
    directory: PathBuf,
    /// The keywords of the play that each line runs in.
    play: Dict,
}

pub fn run(flags: &Flags) -> Exit {
    flags.running.within_setup(|setup| {
        let config = &setup.config;
        let directory = absolute(flags.playbook_dir.clone().or(config.path(keys::PLAYBOOK_DIR)).unwrap_or_default());
        setup.catalog.add_playbook_dir(&directory);
        let sinks = output::adhoc_sinks(setup, "minimal", flags.running.check, false)?;
        let engine =
            run::engine(setup, &flags.running, Options { step: flags.step, ..Options::default() }, sinks, true)?;
        let mut play = dict! { "name" => "Ansible Shell", "hosts" => flags.pattern.as_str(), "gather_facts" => false };
        play.extend(flags.task_timeout.map(|seconds| ("timeout", seconds)));
        let mut session = Session { setup, engine, directory, play };
        let exit = if flags.running.list_hosts { session.obey("list").map(|()| 0) } else { session.converse() };
        session.engine.link.close();
        exit
    })
}

impl Session<'_> {
    fn say(&self, text: &str) {
        self.setup.notices.screen.line(Tone::Plain, text);
    }

    fn converse(&mut self) -> Exit {
        self.say("Welcome to the ansible console. Type help or ? to list commands.\n");
        loop {
            let prompt = self.prompt()?;
            self.setup.notices.screen.flush();
            let Some(line) = console::ask(&prompt, true).filter(|line| line.trim() != "exit") else { return Ok(0) };
            match self.obey(line.trim()) {
                Err(stop) if stop.code == failure::INTERRUPTED => return Err(stop),
                exit => _ = self.setup.conclude(exit.map(|()| 0)),
            }
        }
    }

    fn prompt(&self) -> Result<String, Failure> {
        let (config, keyword) = (&self.setup.config, |name| self.play.get(name).map(Value::to_text));
        let user = keyword("remote_user").or(config.text(keys::ssh::REMOTE_USER)).or(std::env::var("USER").ok());
        let becomes = self.play.get("become").map_or(config.flag(keys::DEFAULT_BECOME), Value::is_truthy);
        let (pattern, count) = (keyword("hosts").unwrap_or_default(), self.hosts(&self.play)?.len());
        Ok(format!("{}@{pattern} ({count}){} ", user.unwrap_or_default(), if becomes { '#' } else { '$' }))
    }

    fn load(&self, entry: &Dict) -> Result<Arc<Play>, Failure> {
        Ok(self.engine.loading().lone_play(entry, &self.directory)?)
    }

    fn hosts(&self, entry: &Dict) -> Result<Vec<Str>, Failure> {
        Ok(self.engine.play_hosts(&*self.load(entry)?)?.1)
    }

    fn obey(&mut self, line: &str) -> Result<(), Failure> {
        let (word, rest) = line.split_once(char::is_whitespace).map_or((line, ""), |(word, rest)| (word, rest.trim()));
        let needs = |what: &str| Failure::options(format!("`{word}` takes {what}"));
        let number = || rest.parse::<u32>().map_err(|_| needs("a number"));
        match (word, rest) {
            _ if line.is_empty() || line.starts_with('#') => {}
            ("help" | "?", _) => self.say(HELP),
            ("cd", pattern) => {
                let play = self
                    .play
                    .merged(&dict! { "hosts" => if matches!(pattern, "" | "/") { "all" } else { pattern } }, false);
                if self.hosts(&play)?.is_empty() {
                    return Err(Diagnostic::new("no host matched").into());
                }
                self.play = play;
            }
            ("list", "groups") => self.engine.inventory().groups().keys().for_each(|name| self.say(&name.to_text())),
            ("list", _) => self.hosts(&self.play)?.iter().for_each(|host| self.say(host)),
            ("become" | "check" | "diff", answer) => {
                let is_on = Value::from(answer).as_bool_like().ok_or_else(|| needs("yes or no"))?;
                self.play.insert(if word == "check" { "check_mode" } else { word }, is_on);
            }
            ("become_user" | "become_method" | "remote_user", "") => return Err(needs("a name")),
            ("become_user" | "become_method" | "remote_user", name) => _ = self.play.insert(word, name),
            ("timeout", _) => _ = self.play.insert(word, number()?),
            ("forks" | "serial", _) => {
                self.play.insert("throttle", number()?);
                self.say("This can only lower the limit that the console started with: see --forks.");
            }
            ("verbosity", _) => return Err(Failure::options("the verbosity is set at the start, with -v")),
            _ if line.starts_with('!') => self.run("shell", &line[1..])?,
            (module, arguments) if self.setup.catalog.action(module, &[]).is_ok() => self.run(module, arguments)?,
            _ => self.run("shell", line)?,
        }
        Ok(())
    }

    fn run(&self, module: &str, arguments: &str) -> Result<(), Failure> {
        let task = dict! { module => adhoc::arguments(Str::new(arguments, Trust::Trusted, None)) };
        let play = self.load(&self.play.merged(&dict! { "tasks" => Value::list([task]) }, false))?;
        self.engine.forget_failures();
        Ok(self.engine.run(&Playbook { path: "__console__".into(), plays: vec![play] })?)
    }
}
