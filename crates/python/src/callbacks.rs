//! Callback plugins. The run waits for them, so that their output stands in order with ours.

use std::sync::Arc;

use callsheet_events::{Event, Sink, record};
use callsheet_source::Diagnostic;
use callsheet_templar::Error;
use callsheet_value::{Value, dict};

use crate::Python;
use crate::codec::Codec;
use crate::worker::{Worker, no_questions};

/// The output that callbacks share with the program.
pub trait Stage: Send {
    fn flush(&self);
    fn warn(&self, warning: &Diagnostic);
}

pub struct Callbacks {
    python: Arc<Python>,
    stage: Box<dyn Stage>,
    /// The one that replaces standard output.
    main: Option<String>,
    enabled: Vec<String>,
    /// Whether the project's own may run without being named.
    automatic: bool,
    worker: Option<Worker>,
}

impl Callbacks {
    /// Python starts at once for those that are named, so that a run without them changes nothing.
    pub fn new(
        python: Arc<Python>,
        stage: Box<dyn Stage>,
        main: Option<String>,
        enabled: Vec<String>,
        automatic: bool,
    ) -> Result<Self, Error> {
        let mut callbacks = Self { python, stage, main, enabled, automatic, worker: None };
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
        self.worker = Some(worker);
        Ok(())
    }

    fn tell(&mut self, event: &Event<'_>) -> Result<(), Error> {
        // By now the roles are loaded, and their callbacks known.
        if self.worker.is_none() && matches!(event, Event::PlaybookStarted { .. }) {
            self.start()?;
        }
        let Some((worker, (name, fields))) = self.worker.as_ref().and_then(|worker| Some((worker, record(event)?)))
        else {
            return Ok(());
        };
        self.stage.flush();
        worker
            .ask(
                "callbacks.tell",
                dict! { "name" => name, "event" => fields },
                &Codec::default(),
                self.python.plugin_limit(),
                &no_questions,
            )
            .map(drop)
    }
}

impl Sink for Callbacks {
    fn emit(&mut self, event: &Event<'_>) {
        if let Err(error) = self.tell(event) {
            self.stage.warn(&error.into_diagnostic().note("the run goes on without its Python callbacks"));
            self.worker = None;
        }
    }
}
