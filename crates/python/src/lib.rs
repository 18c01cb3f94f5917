//! The bridge to the user's ansible-core, which runs in processes of its own and only when a run needs it.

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
use std::sync::{Arc, OnceLock};

use callsheet_config::Config;
use callsheet_engine::{Bridge, Call, Reply};
use callsheet_search::{Catalog, Resolved};
use callsheet_templar::{Error, Function, Kind, Looked, Scope};
use callsheet_value::{Dialect, Dict, Value};
use callsheet_yaml::vault::Keyring;
use parking_lot::Mutex;

pub use crate::callbacks::{Callbacks, Stage};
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
    modules: Mutex<HashMap<std::path::PathBuf, Packed>>,
    functions: Mutex<functions::Known>,
    used: Mutex<BTreeSet<String>>,
}

impl Python {
    pub fn new(
        config: Arc<Config>,
        catalog: Arc<Catalog>,
        keyring: Arc<Keyring>,
        dialect: Dialect,
        verbosity: u8,
    ) -> Arc<Self> {
        let (zygote, idle, modules, functions, used) = Default::default();
        Arc::new(Self { config, catalog, keyring, dialect, verbosity, zygote, idle, modules, functions, used })
    }

    pub fn bridge(self: &Arc<Self>) -> Arc<dyn Bridge> {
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

    fn lookup(&self, name: &str, terms: &[Value], options: &Dict, scope: &Scope) -> Option<Result<Looked, Error>> {
        self.0.lookup(name, terms, options, scope)
    }

    fn function(&self, kind: Kind, name: &str) -> Option<Arc<dyn Function>> {
        self.0.function(kind, name)
    }
}
