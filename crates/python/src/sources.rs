//! Inventory, vars and cache plugins.

use std::path::Path;

use callsheet_bytes::from_os;
use callsheet_config::keys;
use callsheet_engine::CachePlugin;
use callsheet_inventory::{Inventory, InventoryChanges, PythonPlugins};
use callsheet_source::Result;
use callsheet_templar::Kind;
use callsheet_value::{Dict, Trust, Value, dict};

use crate::codec::Codec;
use crate::worker::no_questions;
use crate::{Python, Stop};

impl Python {
    fn ask_source(&self, what: &str, operation: &str, arguments: Dict) -> Result<Value> {
        self.note_use(what);
        Ok(self.ask(what, operation, arguments, &Codec::default(), &no_questions)?)
    }

    /// Fails early if the configured fact cache cannot be had.
    pub fn check_cache(&self) -> Result<()> {
        self.ask_source("the fact cache", "sources.load_facts", dict! { "host" => "localhost" }).map(drop)
    }
}

/// What `Copy.take_changes` gives in `inventory.py`.
pub(crate) fn inventory_changes(answer: &Value) -> Option<InventoryChanges> {
    let answer = answer.as_dict()?;
    let removed = answer.get("removed")?.as_list()?.iter().map(Value::to_text).collect();
    Some(InventoryChanges { added: answer.get("added")?.to_text(), removed })
}

impl PythonPlugins for Python {
    fn start(&self, plugin: &str) -> Result<()> {
        Ok(self.zygote(&format!("the inventory plugin `{plugin}`")).map(drop)?)
    }

    fn read(&self, plugin: &str, source: &str, so_far: &Inventory) -> Result<Option<InventoryChanges>> {
        let what = format!("inventory {plugin}");
        self.note_use(&what);
        let earlier = so_far.sources().iter().take_while(|earlier| *earlier != source);
        let earlier = Value::list(earlier.map(String::as_str));
        let arguments = dict! { "plugin" => plugin, "source" => source, "earlier" => earlier };
        let snapshot = |_: &str, _: &Dict| Ok(so_far.snapshot().into());
        // A kept worker may have turned `host_group_vars` off, and `constructed` can ask for it.
        let worker = self.fresh_worker(&what)?;
        let answer = worker.ask("sources.inventory", arguments, &Codec::default(), self.plugin_limit(), &snapshot)?;
        Ok(inventory_changes(&answer))
    }

    fn has_vars_plugins(&self) -> bool {
        let is_native = |plugin: &String| plugin.ends_with("host_group_vars");
        !self.catalog.local("vars").is_empty()
            || !self.config.list(keys::VARIABLE_PLUGINS_ENABLED).iter().all(is_native)
    }

    fn variables(&self, dir: &Path, name: &str, is_host: bool, snapshot: Dict) -> Result<String> {
        let arguments =
            dict! { "folder" => from_os(dir), "name" => name, "is_host" => is_host, "snapshot" => snapshot };
        Ok(self.ask_source("vars plugins", "sources.variables", arguments)?.to_text())
    }

    fn defines(&self, kind: Kind, name: &str) -> bool {
        self.is_local(kind, name)
    }
}

impl CachePlugin for Python {
    fn load(&self, host: &str) -> Option<Dict> {
        let facts = self.ask_source("the fact cache", "sources.load_facts", dict! { "host" => host });
        // Going on without the host's facts would be a different run.
        let facts = facts.map_err(|reason| self.stop(Stop { reason, exit_code: 1 })).ok()?;
        facts.with_trust(Trust::Unsafe).as_dict().cloned()
    }

    fn store(&self, host: &str, facts: &Dict) -> Result<()> {
        self.ask_source("the fact cache", "sources.store_facts", dict! { "host" => host, "facts" => facts.clone() })
            .map(drop)
    }

    fn forget(&self, host: &str) {
        let arguments = dict! { "host" => host, "facts" => Value::None };
        if let Err(reason) = self.ask_source("the fact cache", "sources.store_facts", arguments) {
            self.stop(Stop { reason, exit_code: 1 });
        }
    }
}
