//! The bridge to the user's ansible-core, which runs in processes of its own and only when a run needs it.
//!
//! [`Python`] starts one process, the `Zygote`, which imports ansible-core and forks a `Worker` for each connection. A
//! worker runs the code in `callsheet_bridge/`, and either side may ask the other while it waits for an answer; the
//! `Codec` carries values. The engine reaches [`Python`] as its `Bridge` and its fact cache, the inventory as its
//! `PythonPlugins`, and events through the sink [`Callbacks`]. Modules are only packed here: the agent runs them.

mod actions;
mod archives;
mod callbacks;
mod codec;
mod functions;
mod modules;
mod output;
mod process;
mod sources;
mod worker;

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, OnceLock, Weak};

use callsheet_config::{Config, keys};
use callsheet_engine::{Bridge, Call, Engine, Reply, StartedPlay};
use callsheet_search::{Catalog, Resolved};
use callsheet_source::Diagnostic;
use callsheet_templar::{Error, Function, Kind, LookupResult, Scope};
use callsheet_value::{Dialect, Dict, Value, dict};
use callsheet_vault::Keyring;
use parking_lot::Mutex;

pub use crate::callbacks::{Callbacks, SharedOutput};
pub use crate::process::stop_all;

/// A module that the first host to need it packs, while the others wait.
type Packed = Arc<OnceLock<Result<Arc<modules::Module>, Error>>>;

pub struct Python {
    config: Arc<Config>,
    catalog: Arc<Catalog>,
    keyring: Arc<Keyring>,
    dialect: Dialect,
    verbosity: u8,
    /// Replaced when a playbook brings collections of its own, since ansible-core takes its roots only once.
    zygote: Mutex<Option<Arc<process::Zygote>>>,
    idle: Mutex<Vec<worker::Worker>>,
    modules: Mutex<HashMap<modules::FileVersion, Packed>>,
    functions: Mutex<functions::Known>,
    used: Mutex<BTreeSet<String>>,
    shortcuts: bool,
    /// Ansible's `context.CLIARGS`.
    command_line: Mutex<Dict>,
    engine: OnceLock<Weak<Engine>>,
    callbacks: Mutex<callbacks::State>,
    stop: Mutex<Option<Stop>>,
}

/// Why a plugin ended the run.
pub struct Stop {
    pub reason: Diagnostic,
    pub exit_code: u8,
}

impl Python {
    pub fn new(
        config: Arc<Config>,
        catalog: Arc<Catalog>,
        keyring: Arc<Keyring>,
        dialect: Dialect,
        verbosity: u8,
    ) -> Arc<Self> {
        Arc::new(Self {
            shortcuts: config.flag(keys::CALLSHEET_SHORTCUTS),
            command_line: Mutex::new(dict! { "verbosity" => i64::from(verbosity) }),
            config,
            catalog,
            keyring,
            dialect,
            verbosity,
            zygote: Mutex::default(),
            idle: Mutex::default(),
            modules: Mutex::default(),
            functions: Mutex::default(),
            used: Mutex::default(),
            engine: OnceLock::new(),
            callbacks: Mutex::default(),
            stop: Mutex::default(),
        })
    }

    /// Adds to what plugins see of the command line, under the names of Ansible's `context.CLIARGS`.
    pub fn add_command_line(&self, options: &Dict) {
        self.command_line.lock().extend(options.iter());
    }

    /// Tries what each kind of plugin needs, and gives ansible-core's version.
    pub fn check(&self) -> Result<String, Diagnostic> {
        let why = "plugins and modules that are not native";
        self.ask(why, "project.check", Dict::new(), &codec::Codec::default(), &worker::no_questions)?;
        Ok(self.zygote(why)?.version.clone())
    }

    /// Ends the run, for a fault in a plugin that has no task to fail.
    fn stop(&self, stop: Stop) {
        self.stop.lock().get_or_insert(stop);
        self.engine().inspect(|engine| engine.interrupt());
    }

    pub fn take_stop(&self) -> Option<Stop> {
        self.stop.lock().take()
    }

    fn engine(&self) -> Option<Arc<Engine>> {
        self.engine.get()?.upgrade()
    }

    pub fn bridge(self: &Arc<Self>, engine: &Arc<Engine>) -> Arc<dyn Bridge> {
        self.engine.get_or_init(|| Arc::downgrade(engine));
        Arc::new(Handle(self.clone()))
    }

    /// What has gone through Python so far.
    pub fn used(&self) -> Vec<String> {
        self.used.lock().iter().cloned().collect()
    }

    /// Whether this is the first use.
    fn note_use(&self, what: &str) -> bool {
        let mut used = self.used.lock();
        !used.contains(what) && used.insert(what.to_owned())
    }
}

struct Handle(Arc<Python>);

impl Bridge for Handle {
    fn run(&self, call: &Call<'_>, action: &Resolved, args: Dict, why: &str) -> Result<Reply, Error> {
        if self.0.note_use(&action.name) {
            let text = format!("{} is not run natively, because of {why}", action.name);
            call.engine().emit(&callsheet_events::Event::Noted { verbosity: 1, text: &text });
        }
        self.0.run_task(call, action, args, why)
    }

    fn expect(&self, actions: Vec<Arc<Resolved>>) {
        let python = self.0.clone();
        // Nothing is packed yet, since an earlier task may still write a module's files.
        let start = move || {
            if actions.iter().filter_map(|action| python.bare_module(action)).any(|it| python.needs_packing(&it)) {
                // The task that needs Python meets this error again.
                let _ = python.zygote("a module");
            }
        };
        let _ = std::thread::Builder::new().spawn(start);
    }

    fn play_started(&self, play: &StartedPlay<'_>) -> Dict {
        self.0.tell_callbacks_of_play(play)
    }

    fn lookup(
        &self,
        name: &str,
        terms: &[Value],
        options: &Dict,
        scope: &Scope,
    ) -> Option<Result<LookupResult, Error>> {
        self.0.lookup(name, terms, options, scope)
    }

    fn function(&self, kind: Kind, name: &str) -> Option<Arc<dyn Function>> {
        self.0.function(kind, name)
    }
}
