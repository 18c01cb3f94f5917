//! Inventory, vars and cache plugins.

use std::path::Path;

use callsheet_engine::CachePlugin;
use callsheet_inventory::ForeignSource;
use callsheet_source::Result;
use callsheet_value::{Dict, Trust, Value, dict};

use crate::Python;
use crate::codec::Codec;
use crate::worker::no_questions;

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

impl ForeignSource for Python {
    fn read(&self, plugin: &str, source: &str) -> Result<Option<String>> {
        let answer = self.ask_source(
            &format!("inventory {plugin}"),
            "sources.inventory",
            dict! { "plugin" => plugin, "source" => source },
        )?;
        Ok(answer.as_str().map(str::to_owned))
    }

    fn variables(&self, folder: &Path, name: &str, is_host: bool) -> Result<Option<String>> {
        let is_native = |plugin: &String| plugin.ends_with("host_group_vars");
        if self.catalog.local("vars").is_empty() && self.config.list("VARIABLE_PLUGINS_ENABLED").iter().all(is_native) {
            return Ok(None);
        }
        let arguments = dict! { "folder" => folder.display().to_string(), "name" => name, "is_host" => is_host };
        Ok(Some(self.ask_source("vars plugins", "sources.variables", arguments)?.to_text()))
    }
}

impl CachePlugin for Python {
    fn load(&self, host: &str) -> Option<Dict> {
        let facts = self.ask_source("the fact cache", "sources.load_facts", dict! { "host" => host }).ok()?;
        facts.with_trust(Trust::Unsafe).as_dict().cloned()
    }

    fn store(&self, host: &str, facts: &Dict) -> Result<()> {
        self.ask_source("the fact cache", "sources.store_facts", dict! { "host" => host, "facts" => facts.clone() })
            .map(drop)
    }

    fn forget(&self, host: &str) {
        let _ =
            self.ask_source("the fact cache", "sources.store_facts", dict! { "host" => host, "facts" => Value::None });
    }
}
