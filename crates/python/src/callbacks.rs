//! Callback plugins. The run waits for them, so that their output stands in order with ours and their changes apply.

use std::sync::Arc;

use callsheet_engine::{Engine, StartedPlay};
use callsheet_events::{Event, Sink, record};
use callsheet_source::Diagnostic;
use callsheet_templar::{Error, Scope};
use callsheet_value::{Dict, Value, dict};

use crate::codec::{Codec, about_hosts, stored_variables};
use crate::sources::inventory_changes;
use crate::worker::{Worker, no_questions};
use crate::{Python, Stop};

/// The output that callbacks share with the program.
pub trait SharedOutput: Send {
    fn flush(&self);
}

#[derive(Default)]
pub(crate) struct State {
    /// Taken out while it works, since answering its questions may make the engine emit a warning.
    worker: Option<Worker>,
    /// The fields of a play's start. Callbacks get them from `tell_callbacks_of_play`, which comes next.
    started_play: Dict,
    /// The variables of the running play that need no host, and those of them that the play itself sets.
    play: Option<(Scope, Dict)>,
}

pub struct Callbacks {
    python: Arc<Python>,
    output: Box<dyn SharedOutput>,
    /// The one that replaces standard output.
    main: Option<String>,
    enabled: Vec<String>,
    /// Whether the project's own may run without being named.
    automatic: bool,
    is_started: bool,
}

impl Callbacks {
    /// Python starts at once for those that are named, so that a run without them changes nothing.
    pub fn new(
        python: Arc<Python>,
        output: Box<dyn SharedOutput>,
        main: Option<String>,
        enabled: Vec<String>,
        automatic: bool,
    ) -> Result<Self, Error> {
        let mut callbacks = Self { python, output, main, enabled, automatic, is_started: false };
        if callbacks.main.is_some() {
            callbacks.start()?;
        }
        Ok(callbacks)
    }

    /// The project's callbacks that may run unasked, as far as their text tells.
    fn offered(&self) -> Vec<String> {
        let waits = |line: &str| {
            let line = line.replace([' ', '"', '\''], "");
            ["CALLBACK_NEEDS_ENABLED=True", "CALLBACK_NEEDS_WHITELIST=True", "CALLBACK_TYPE=stdout"]
                .iter()
                .any(|mark| line.starts_with(mark))
        };
        let local = self.python.catalog.local("callback");
        let runs = |file: &std::path::PathBuf| {
            callsheet_source::read_text(file)
                .is_ok_and(|text| text.contains("CallbackModule") && !text.lines().any(waits))
        };
        let mut names: Vec<_> = local
            .iter()
            .filter(|(name, file)| self.automatic && *name != "awx_display" && runs(file))
            .map(|(name, _)| name.clone())
            .collect();
        names.sort();
        names
    }

    fn start(&mut self) -> Result<(), Error> {
        let offered = self.offered();
        let all: Vec<_> = self.main.iter().chain(&self.enabled).chain(&offered).map(String::as_str).collect();
        if all.is_empty() {
            return Ok(());
        }
        all.iter().for_each(|name| _ = self.python.note_use(&format!("callback {name}")));
        let worker = self.python.fresh_worker(&format!("the callback `{}`", all[0]))?;
        let names = |names: &[String]| Value::list(names.iter().map(String::as_str));
        let wanted =
            dict! { "main" => self.main.as_deref(), "enabled" => names(&self.enabled), "offered" => names(&offered) };
        worker.ask("callbacks.load", wanted, &Codec::default(), None, &no_questions)?;
        self.python.callbacks.lock().worker = Some(worker);
        self.is_started = true;
        Ok(())
    }
}

impl Sink for Callbacks {
    fn reads_loop_facts(&self) -> bool {
        self.is_started
    }

    fn emit(&mut self, event: &Event<'_>) {
        // By now the roles are loaded, and their callbacks known.
        if !self.is_started
            && matches!(event, Event::PlaybookStarted { .. })
            && let Err(error) = self.start()
        {
            self.python.stop_for_callback(error);
        }
        let told = |event: &Event<'_>| match *event {
            Event::Prompting { name, is_private } => {
                Some(("prompting", dict! { "name" => name, "private" => is_private }))
            }
            _ => record(event),
        };
        let Some((name, fields)) = Some(event).filter(|_| self.is_started).and_then(told) else { return };
        self.output.flush();
        if let Event::PlayStarted(_) = event {
            self.python.callbacks.lock().started_play = fields;
        } else {
            self.python.tell_callbacks(name, fields, None);
        }
    }
}

impl Python {
    /// Gives the play variables that the callbacks have set.
    pub(crate) fn tell_callbacks_of_play(&self, play: &StartedPlay<'_>) -> Dict {
        let mut state = self.callbacks.lock();
        let Some(engine) = self.engine().filter(|_| state.worker.is_some()) else { return Dict::new() };
        let mut fields = std::mem::take(&mut state.started_play);
        drop(state);
        let scope = play.scope(None).ok();
        self.callbacks.lock().play = scope.map(|scope| (scope, play.vars().clone()));
        let context = dict! {
            "inventory" => engine.inventory().snapshot(),
            "vars" => play.vars().clone(),
            "extra_vars" => engine.options.extra_vars.clone(),
            "limit" => engine.options.limit.as_deref(),
        };
        fields.extend(context.iter());
        self.tell_callbacks("play_started", fields, Some(play))
    }

    fn tell_callbacks(&self, name: &str, fields: Dict, play: Option<&StartedPlay<'_>>) -> Dict {
        let Some(engine) = self.engine() else { return Dict::new() };
        let Some(worker) = self.callbacks.lock().worker.take() else { return Dict::new() };
        let answerer = |question: &str, arguments: &Dict| self.answer_callback(&engine, play, question, arguments);
        let event = dict! { "name" => name, "event" => fields };
        let answer = worker.ask("callbacks.tell", event, &Codec::default(), self.plugin_limit(), &answerer);
        let answer = answer.map(|answer| answer.as_dict().cloned().unwrap_or_default());
        if let Some(code) = answer.as_ref().ok().and_then(|answer| answer.get("exit")?.as_int()) {
            self.stop(Stop { reason: Diagnostic::new("a callback ended the run"), exit_code: code as u8 });
            return Dict::new();
        }
        match answer.and_then(|changes| apply(&engine, &changes)) {
            Ok(play_vars) => {
                self.callbacks.lock().worker = Some(worker);
                play_vars
            }
            Err(error) => {
                self.stop_for_callback(error);
                Dict::new()
            }
        }
    }

    /// A callback may guard the run or set its variables, so the run can't go on without it.
    fn stop_for_callback(&self, error: Error) {
        let reason = error.into_diagnostic().hint("change or disable the callback, or run this project with Ansible");
        self.stop(Stop { reason, exit_code: 1 });
    }

    fn answer_callback(
        &self,
        engine: &Engine,
        play: Option<&StartedPlay<'_>>,
        question: &str,
        arguments: &Dict,
    ) -> Result<Value, Error> {
        let running = self.callbacks.lock().play.clone();
        let Some((hostless, play_vars)) = running else { return no_questions(question, arguments) };
        let host = arguments.get("name").and_then(Value::as_str);
        let in_play = arguments.get("in_play").is_some_and(Value::is_truthy);
        let dir = hostless.search_path().last().cloned().unwrap_or_default();
        let scope = match (question, host, play) {
            ("variables", None, _) => Some(hostless),
            ("variables", Some(_), Some(play)) if in_play => Some(play.scope(host)?),
            // Other events come under the lock of the engine's sink, where `vars_files` must not be rendered.
            ("variables" | "host", Some(host), _) => {
                engine.host_scope(host, &dir).map(|scope| if in_play { scope.with(play_vars) } else { scope })
            }
            _ => return about_hosts(&hostless, question, arguments),
        };
        Ok(scope.as_ref().map(stored_variables).into())
    }
}

/// Applies the changes to the inventory, and gives those to the play's variables.
fn apply(engine: &Engine, changes: &Dict) -> Result<Dict, Error> {
    if let Some(changes) = changes.get("inventory").and_then(inventory_changes) {
        engine.change_inventory(|inventory| inventory.apply_changes("a callback", &changes))?;
    }
    let Some(json) = changes.get("play_vars").and_then(Value::as_str) else { return Ok(Dict::new()) };
    Ok(engine.project.loader.load_json("<callback>", json)?.as_dict().cloned().unwrap_or_default())
}
