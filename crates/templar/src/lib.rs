//! Ansible's variables and templates: lazy values, `hostvars`, lookups, conditions and each dialect's typing.
//!
//! One [`Templar`] serves a run, and holds the compiled templates and the memo. A [`Scope`] joins it to one host's
//! [`Variables`], and to the other [`Hosts`]; all rendering starts from a scope. Variables are stored unrendered, and
//! rendered when they are read. Lookups and Python's filters are reached through [`Plugins`].

mod compile;
mod condition;
mod costs;
mod explain;
mod files;
mod finish;
mod globals;
mod lookahead;
mod memo;
mod render;
mod render_stack;
mod rules;
mod scope;
mod settings;
mod traits;
mod views;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

pub use callsheet_filters::names as native_names;
pub use callsheet_jinja::methods::encoding::CODEC_PLUGIN;
pub use callsheet_jinja::{Kind, Limits, Uses};
pub use callsheet_value::{Error, ErrorKind};
use callsheet_value::{Str, Trust};
pub use costs::VariableCost;
pub use files::TemplateOptions;
pub use lookahead::Lookahead;
pub use scope::Scope;
pub use settings::Settings;
pub use traits::{Function, Hosts, LookupResult, NoPlugins, Plugins, Variables};

type Result<T> = std::result::Result<T, Error>;

/// What all renders of a run share.
pub struct Templar {
    settings: Settings,
    rules: rules::Rules,
    plugins: Arc<dyn Plugins>,
    compiled: compile::Cache,
    writes: memo::Writes,
    /// Roughly how many bytes the memo holds.
    remembered: AtomicUsize,
    costs: OnceLock<costs::Costs>,
}

/// A point in the history of writes to hosts' variables and to the inventory.
#[derive(Clone, Copy)]
pub struct WriteMark(u64);

impl Templar {
    pub fn new(settings: Settings, plugins: Arc<dyn Plugins>) -> Arc<Self> {
        let (rules, compiled) = (rules::Rules::of(&settings), compile::Cache::new(&settings));
        let (writes, remembered, costs) = Default::default();
        Arc::new(Self { settings, rules, plugins, compiled, writes, remembered, costs })
    }

    /// Times every variable's renders from now on.
    pub fn measure_variables(&self) {
        self.costs.get_or_init(Default::default);
    }

    /// Empty unless `measure_variables` was called.
    pub fn variable_costs(&self) -> Vec<VariableCost> {
        self.costs.get().map(costs::Costs::by_variable).unwrap_or_default()
    }

    /// To be asked before taking a snapshot of the hosts, for [`Scope::as_of`].
    pub fn now(&self) -> WriteMark {
        WriteMark(self.writes.now())
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// To be called after some host's variable of this name has changed.
    pub fn wrote(&self, name: &str) {
        self.writes.wrote(name);
    }

    /// To be called when a filter or test may have been replaced, as by a role that brings its own.
    pub fn plugins_changed(&self) {
        self.remembered.store(0, Ordering::Relaxed);
        self.compiled.forget_results();
    }

    /// To be called after anything else that `hostvars` shows has changed, such as the inventory.
    pub fn new_epoch(&self) {
        self.writes.new_epoch();
    }
}

/// Whether text is trusted and holds `{{`, `{%` or `{#`.
pub fn is_template(text: &Str) -> bool {
    text.trust() == Trust::Trusted && text.has_braces()
}

/// Whether a filter or test of this name is built in.
pub fn is_native(kind: Kind, name: &str) -> bool {
    callsheet_filters::find(kind, name).is_some()
}
