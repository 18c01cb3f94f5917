//! Tasks with `check_mode: false` change hosts under both programs, so they run only with the operator's consent.

use std::collections::{BTreeMap, BTreeSet};
use std::io::IsTerminal;
use std::sync::Arc;

use callsheet_engine::{Begun, Offline, Operation, Recorder};
use callsheet_events::{Event, Sink};
use callsheet_output::{Stream, Tone};
use callsheet_source::Diagnostic;
use callsheet_value::{Str, Value};
use parking_lot::Mutex;

use super::trace::short_name;
use super::{Flags, ours};
use crate::failure::Failure;
use crate::setup::Setup;
use crate::{console, output};

#[derive(Clone)]
pub(super) enum Consent {
    /// By `--yes`.
    AnyTask,
    /// The places of the tasks that were named. Both programs refuse any other.
    Named(BTreeSet<String>),
}

impl Consent {
    pub fn places(&self) -> Option<&BTreeSet<String>> {
        if let Self::Named(places) = self { Some(places) } else { None }
    }

    pub fn covers(&self, place: &str) -> bool {
        self.places().is_none_or(|places| places.contains(place))
    }
}

/// What a run with no connection finds.
pub(super) struct Survey {
    /// By place, the names of the tasks outside check mode.
    real_tasks: BTreeMap<String, String>,
    /// The hosts that `add_host` adds.
    pub added_hosts: Vec<String>,
}

#[derive(Clone, Default)]
struct Finder(Arc<Mutex<BTreeMap<String, String>>>);

impl Sink for Finder {
    fn emit(&mut self, event: &Event<'_>) {
        if let Event::TaskStarted { task, .. } = event
            && !task.check
            && !callsheet_engine::controller_actions().any(|name| name == short_name(&task.resolved_action))
        {
            self.0.lock().insert(ours::place(task), task.written_name.clone());
        }
    }
}

impl Recorder for Finder {
    fn begin(&self, _: &Operation<'_>) -> Begun {
        Begun { reply: Some(Offline::reply()), ..Begun::default() }
    }

    fn has_more(&self, _: &Str) -> bool {
        true
    }
}

impl Survey {
    pub fn of(setup: &Setup, flags: &Flags) -> Result<Self, Failure> {
        let finder = Finder::default();
        let (_setup, engine, playbooks) = ours::prepare(setup, flags, ours::offline(), Some(Box::new(finder.clone())))?;
        let known = engine.inventory().hosts().len();
        engine.set_recorder(Arc::new(finder.clone()));
        // An error here may be for want of a host's answer. One that is not comes again in the real run.
        playbooks.iter().for_each(|playbook| drop(engine.run(playbook)));
        let added_hosts = engine.inventory().host_names().iter().skip(known).map(Value::to_text).collect();
        Ok(Self { real_tasks: std::mem::take(&mut *finder.0.lock()), added_hosts })
    }

    pub fn ask(self, setup: &Setup, has_consent: bool) -> Result<Consent, Diagnostic> {
        let say = |text: &str| setup.notices.screen.say(Stream::Err, &[(Tone::Warn, text)]);
        if !self.real_tasks.is_empty() {
            say("These tasks have `check_mode: false`, and will really run, once under each program:");
            self.real_tasks
                .iter()
                .for_each(|(place, name)| say(&format!("  \"{name}\" ({})", output::relative(place))));
            setup.notices.screen.flush();
        }
        let agrees = || {
            let answer = std::io::stdin().is_terminal().then(|| console::ask("Run them? [y/N] ", true)).flatten();
            answer.is_some_and(|answer| matches!(answer.trim(), "y" | "Y" | "yes"))
        };
        match has_consent {
            true => Ok(Consent::AnyTask),
            false if self.real_tasks.is_empty() || agrees() => {
                Ok(Consent::Named(self.real_tasks.into_keys().collect()))
            }
            false => Err(Diagnostic::new("nothing was run").hint(HINT)),
        }
    }
}

const HINT: &str = "add --yes to let such tasks run, or leave them out with --skip-tags";

/// For tasks that only a host's answer led to.
pub(super) fn check(refused: &[String]) -> Result<(), Diagnostic> {
    let Some(place) = refused.first() else { return Ok(()) };
    let error = format!("the task at {} has `check_mode: false`, and was not run", output::relative(place));
    Err(Diagnostic::new(error).hint(HINT))
}
