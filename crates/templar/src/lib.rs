//! Ansible's variables and templates: lazy values, `hostvars`, lookups, conditions and each dialect's typing.

mod compile;
mod condition;
mod explain;
mod files;
mod finish;
mod globals;
mod memo;
mod render;
mod rules;
mod scope;
mod settings;
mod trail;
mod traits;
mod views;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

pub use callsheet_filters::names as native_names;
pub use callsheet_jinja::{Kind, Limits, Uses};
pub use callsheet_value::{Error, ErrorKind};
use callsheet_value::{Str, Trust};
pub use files::TemplateOptions;
pub use scope::Scope;
pub use settings::Settings;
pub use traits::{Function, Hosts, Looked, NoPlugins, Plugins, Variables};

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
}

impl Templar {
    pub fn new(settings: Settings, plugins: Arc<dyn Plugins>) -> Arc<Self> {
        let (rules, compiled) = (rules::Rules::of(&settings), compile::Cache::new(&settings));
        Arc::new(Self { settings, rules, plugins, compiled, writes: memo::Writes::default(), remembered: 0.into() })
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// To be called after some host's variable of this name has changed.
    pub fn wrote(&self, name: &str) {
        self.writes.wrote(name);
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
