//! What every part of a run shares.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use callsheet_config::{Config, keys};
use callsheet_connection::{Link, Login};
use callsheet_events::{Event, Sink};
use callsheet_inventory::Inventory;
use callsheet_playbook::{Loading, Project};
use callsheet_source::Diagnostic;
use callsheet_templar::{Limits, Scope, Settings, Templar};
use callsheet_value::{Dialect, Dict, Str};
use parking_lot::{Condvar, Mutex, RwLock};

use crate::files::Files;
use crate::lookups::EnginePlugins;
use crate::pool::{Pool, Semaphore, blocking};
use crate::rules::Rules;
use crate::schedule::RunState;
use crate::slots::{SLOT_COUNT, Slot, Slots};
use crate::task::ConnectionDefaults;
use crate::vars::{CachePlugin, FactCache, VariableStore};
use crate::{Bridge, Explanation, Offline, Recorder, UndoLog, offline};

/// Tasks in flight, unless the user sets `forks`. Only five of them hold a slot: see [`Slots`].
const DEFAULT_WIDTH: usize = 256;
/// Of those, how many may be delegated to one machine.
const DELEGATED_AT_ONCE: usize = 32;
/// What a thread's stack can hold.
const MAX_TEMPLATE_DEPTH: usize = 1000;

/// What the command line says beyond the settings that it overrides.
#[derive(Default)]
pub struct Options {
    pub check: bool,
    pub diff: bool,
    pub verbosity: u8,
    pub extra_vars: Dict,
    pub inventory_sources: Vec<String>,
    pub limit: Option<String>,
    /// None means `all`.
    pub tags: Vec<String>,
    pub skip_tags: Vec<String>,
    pub start_at_task: Option<String>,
    pub step: bool,
    /// Pass on what commands print as it comes.
    pub stream: bool,
    /// Report what only ansible-runner stores: each result's `invocation`, and how a delegate is reached.
    pub is_for_runner: bool,
    /// A recorder answers for every host, so nothing may be changed or asked.
    pub offline: Option<Offline>,

    pub password: Option<String>,
    pub become_password: Option<String>,
}

/// The person at the terminal.
pub trait Console: Send + Sync {
    fn is_interactive(&self) -> bool;

    /// A line of input, or `None` at its end.
    fn ask(&self, prompt: &str, echo: bool) -> Option<String>;

    /// What the debugger shows for `explain`.
    fn describe(&self, _: &Explanation) -> String {
        String::new()
    }

    /// Whether nobody reads the output any more, as after `| head`.
    fn is_gone(&self) -> bool {
        false
    }
}

/// The console of a run that nobody watches.
pub struct Unattended;

impl Console for Unattended {
    fn is_interactive(&self) -> bool {
        false
    }

    fn ask(&self, _: &str, _: bool) -> Option<String> {
        None
    }
}

pub struct Parts {
    pub config: Arc<Config>,
    pub dialect: Dialect,
    pub options: Options,
    pub project: Project,
    pub inventory: Inventory,
    pub link: Arc<dyn Link>,
    pub console: Box<dyn Console>,
    pub sink: Box<dyn Sink>,
    /// A fact cache that is not native.
    pub cache: Option<Arc<dyn CachePlugin>>,
}

pub struct Engine {
    pub config: Arc<Config>,
    pub options: Options,
    pub project: Project,
    pub link: Arc<dyn Link>,
    pub templar: Arc<Templar>,
    pub dialect: Dialect,
    pub(crate) rules: Rules,
    pub(crate) console: Box<dyn Console>,
    /// `ansible_forks`.
    pub(crate) forks: usize,
    /// How many tasks may be in flight.
    pub(crate) width: usize,
    /// `None` if the user set `forks`, which then bounds everything.
    pub(crate) slots: Option<Arc<Slots>>,
    /// The hosts that have answered, so that no slot is held during a login.
    pub(crate) logged_in: RwLock<foldhash::HashSet<Str>>,
    /// False under `CALLSHEET_SHORTCUTS=off`.
    pub(crate) takes_shortcuts: bool,
    pub(crate) defaults: ConnectionDefaults,
    pub(crate) pool: Pool,
    pub(crate) files: Files,
    pub(crate) store: RwLock<Arc<VariableStore>>,
    pub(crate) run_state: Mutex<RunState>,
    bridge: OnceLock<Arc<dyn Bridge>>,
    recorder: OnceLock<Arc<dyn Recorder>>,
    undo_log: OnceLock<Arc<dyn UndoLog>>,
    sink: Mutex<Box<dyn Sink>>,
    warned: Mutex<HashSet<String>>,
    machines: Mutex<HashMap<Arc<Login>, Arc<Semaphore>>>,
    interrupted: Arc<AtomicBool>,
    /// The recorder has stopped the run, and only looks ahead.
    pub(crate) is_unseen: AtomicBool,
    sleepers: (Mutex<()>, Condvar),
}

fn templating(config: &Config, dialect: Dialect) -> Settings {
    let mut settings = Settings::new(dialect);
    settings.jinja2_native = config.flag(keys::DEFAULT_JINJA2_NATIVE);
    settings.allow_broken_conditionals = config.flag(keys::ALLOW_BROKEN_CONDITIONALS);
    settings.jinja2_extensions = config.list(keys::DEFAULT_JINJA2_EXTENSIONS);
    settings.allow_embedded_templates = config.flag(keys::ALLOW_EMBEDDED_TEMPLATES);
    settings.memo = config.flag(keys::CALLSHEET_MEMO) && config.flag(keys::CALLSHEET_SHORTCUTS);
    let limit = |name| config.int(name).unwrap_or(0).max(1) as usize;
    settings.limits = Limits {
        recursion: limit(keys::CALLSHEET_MAX_TEMPLATE_DEPTH).min(MAX_TEMPLATE_DEPTH),
        items: limit(keys::CALLSHEET_MAX_LIST_ITEMS),
        text: limit(keys::CALLSHEET_MAX_TEXT_MB).saturating_mul(1 << 20),
    };
    callsheet_regex::set_backtrack_limit(limit(keys::CALLSHEET_MAX_REGEX_STEPS));
    settings
}

impl Engine {
    pub fn new(parts: Parts) -> Result<Arc<Self>, Diagnostic> {
        let Parts { config, dialect, mut options, project, inventory, link, console, sink, cache } = parts;
        if options.tags.is_empty() {
            options.tags.push("all".into());
        }
        let settings = templating(&config, dialect);
        let installed = callsheet_config::installed(&config).map(|installed| installed.number);
        let rules = Rules::of(dialect, settings.jinja2_native).for_installed(installed);
        let forks = config.int(keys::DEFAULT_FORKS).filter(|_| config.is_set(keys::DEFAULT_FORKS));
        let chosen_forks = forks.map(|forks| forks.max(1) as usize);
        let forks = chosen_forks.unwrap_or(SLOT_COUNT);
        let cache = FactCache::configured(&config, &rules, cache)?;
        let cache = cache.map(|cache| if options.offline.is_some() { offline::read_only(cache) } else { cache });
        let store = VariableStore::new(inventory, &config, &options, &rules, forks, cache);
        Ok(Arc::new_cyclic(|engine: &Weak<Self>| Self {
            templar: Templar::new(settings, Arc::new(EnginePlugins(engine.clone()))),
            defaults: ConnectionDefaults::new(&config, &options),
            run_state: Mutex::new(RunState::new(&options)),
            takes_shortcuts: config.flag(keys::CALLSHEET_SHORTCUTS),
            files: Files::new(config.flag(keys::CALLSHEET_SHORTCUTS)),
            config,
            options,
            project,
            link,
            dialect,
            rules,
            console,
            forks,
            width: chosen_forks.unwrap_or(DEFAULT_WIDTH),
            slots: chosen_forks.is_none().then(Arc::default),
            logged_in: RwLock::default(),
            pool: Pool::new(),
            store: RwLock::new(Arc::new(store)),
            bridge: OnceLock::new(),
            recorder: OnceLock::new(),
            undo_log: OnceLock::new(),
            sink: Mutex::new(sink),
            warned: Mutex::default(),
            machines: Mutex::default(),
            interrupted: Arc::default(),
            is_unseen: AtomicBool::new(false),
            sleepers: Default::default(),
        }))
    }

    /// The bridge is made after the engine, since it calls back into it.
    pub fn set_bridge(&self, bridge: Arc<dyn Bridge>) {
        self.bridge.get_or_init(|| bridge);
    }

    pub(crate) fn bridge(&self) -> Option<&dyn Bridge> {
        self.bridge.get().map(Arc::as_ref)
    }

    pub fn set_recorder(&self, recorder: Arc<dyn Recorder>) {
        self.recorder.get_or_init(|| recorder);
    }

    pub(crate) fn recorder(&self) -> Option<&dyn Recorder> {
        self.recorder.get().map(Arc::as_ref)
    }

    pub fn set_undo_log(&self, log: Arc<dyn UndoLog>) {
        self.undo_log.get_or_init(|| log);
    }

    pub(crate) fn undo_log(&self) -> Option<&dyn UndoLog> {
        self.undo_log.get().map(Arc::as_ref)
    }

    /// Whether a resume has met a task that it must ask about.
    pub(crate) fn has_recorder_stopped(&self) -> bool {
        self.recorder().is_some_and(Recorder::has_stopped)
    }

    /// Tells the recorder of text that is a password.
    pub(crate) fn conceal(&self, secret: &str) {
        self.recorder().inspect(|recorder| recorder.conceal(&secret.into()));
    }

    /// Whether a filter or test of this name is written in Python.
    pub fn has_plugin(&self, kind: callsheet_templar::Kind, name: &str) -> bool {
        self.bridge().is_some_and(|bridge| bridge.function(kind, name).is_some())
    }

    /// The version of ansible-core that a run says it is.
    pub fn ansible_version(config: &Config, dialect: Dialect) -> String {
        let installed = callsheet_config::installed(config).map(|installed| installed.number);
        Rules::of(dialect, false).for_installed(installed).version.to_string()
    }

    pub fn loading(&self) -> Loading<'_> {
        Loading::new(&self.project, self, Vec::new())
    }

    pub(crate) fn store(&self) -> Arc<VariableStore> {
        self.store.read().clone()
    }

    pub fn inventory(&self) -> Arc<Inventory> {
        self.store().inventory.clone()
    }

    /// A host's variables as `hostvars` shows them, unrendered.
    pub fn host_scope(&self, host: &str, dir: &Path) -> Option<Scope> {
        let (taken, store) = (self.templar.now(), self.store());
        let variables = store.host(store.inventory.host(host)?);
        Some(
            Scope::new(self.templar.clone(), Arc::new(variables), Some(store.hostvars()), [dir.to_owned()].into())
                .as_of(taken),
        )
    }

    pub fn emit(&self, event: &Event<'_>) {
        if !self.is_unseen.load(Ordering::Relaxed) || matches!(event, Event::Stopped) {
            self.sink.lock().emit(event);
        }
    }

    pub(crate) fn sink_reads_loop_facts(&self) -> bool {
        self.sink.lock().reads_loop_facts()
    }

    /// Each wording is said once in a run.
    pub fn warn(&self, warning: Diagnostic) {
        if self.warned.lock().insert(warning.message.clone()) {
            self.emit(&Event::Warning(&warning));
        }
    }

    pub fn deprecate(&self, message: &str) {
        if self.warned.lock().insert(message.to_owned()) {
            self.emit(&Event::Deprecation(message));
        }
    }

    /// Says what loading files has found odd.
    pub fn pass_on_warnings(&self) {
        let (loader, catalog) = (&self.project.loader, &self.project.catalog);
        let found = [loader.take_warnings(), catalog.take_warnings(), self.inventory().take_warnings()];
        found.into_iter().flatten().for_each(|warning| self.warn(warning));
    }

    /// Starts no further task, and stops those under way.
    pub fn interrupt(&self) {
        self.interrupted.store(true, Ordering::SeqCst);
        drop(self.sleepers.0.lock());
        self.sleepers.1.notify_all();
        self.link.close();
    }

    /// For a signal handler, which may do no more than set it. [`Self::interrupt`] must follow.
    pub fn interrupt_flag(&self) -> Arc<AtomicBool> {
        self.interrupted.clone()
    }

    pub fn is_interrupted(&self) -> bool {
        self.interrupted.load(Ordering::Relaxed)
    }

    /// Ends early if the run is interrupted.
    pub(crate) fn sleep(&self, seconds: f64) {
        let duration = Duration::try_from_secs_f64(seconds.min(1e9)).unwrap_or_default();
        if !duration.is_zero() {
            blocking(|| {
                self.sleepers.1.wait_while_for(&mut self.sleepers.0.lock(), |()| !self.is_interrupted(), duration)
            });
        }
    }

    pub(crate) fn take_slot(&self) -> Option<Slot> {
        self.slots.as_ref().map(Slots::take)
    }

    /// Names `forks`, if tasks waited for slots through much of a run that took `elapsed`.
    pub fn note_time_waited_for_slots(&self, elapsed: Duration) {
        let waited = self.slots.as_ref().map(|slots| slots.waited()).unwrap_or_default();
        if waited >= Duration::from_secs(1) && waited >= elapsed / 5 {
            let (waited, elapsed) = (waited.as_secs_f64(), elapsed.as_secs_f64());
            let text = &format!(
                "For {waited:.0} s of {elapsed:.0} s, hosts waited because only {SLOT_COUNT} are changed at a time. If \
                 more may be, set `forks` (-f)."
            );
            self.emit(&Event::Noted { verbosity: 0, text });
        }
    }

    /// Bounds the tasks that many hosts aim at one machine, unless the user chose `forks`.
    pub(crate) fn aimed_at<T>(&self, login: &Arc<Login>, run: impl FnOnce() -> T) -> T {
        if self.slots.is_none() {
            return run();
        }
        let gate = self
            .machines
            .lock()
            .entry(login.clone())
            .or_insert_with(|| Arc::new(Semaphore::new(DELEGATED_AT_ONCE)))
            .clone();
        gate.pass(run)
    }
}
