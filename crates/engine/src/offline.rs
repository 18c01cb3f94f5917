//! A run that only works out what it would ask of its hosts.

use std::sync::Arc;

use callsheet_source::{Diagnostic, Result};
use callsheet_value::{Dict, Value, dict};

use crate::{CachePlugin, Engine, Options, Reply};

const UNKNOWN: &str = "_callsheet_not_run";

#[derive(Clone, Copy, Default)]
pub struct Offline {
    /// Whether lookups may run commands, use the network or write files.
    pub runs_lookups: bool,
}

impl Offline {
    /// For a recorder to give in a host's place. What is registered from it is undefined.
    pub fn reply() -> Reply {
        dict! { "skipped" => true, UNKNOWN => true }.into()
    }
}

impl Options {
    /// For a command that only looks at a project.
    pub fn offline(runs_lookups: bool) -> Self {
        Self { offline: Some(Offline { runs_lookups }), ..Self::default() }
    }
}

/// Whether a result, or that of any item, is no more than a guess.
pub(crate) fn is_unknown(result: &Dict) -> bool {
    let items = result.get("results").and_then(Value::as_list).unwrap_or_default();
    result.contains(UNKNOWN)
        || result.get("failed").is_some_and(Value::is_truthy)
        || items.iter().filter_map(Value::as_dict).any(is_unknown)
}

impl Engine {
    /// Fails for a lookup that does more than read the project, unless the user has asked for those.
    pub(crate) fn allow_acting_lookup(&self, name: &str) -> Result<()> {
        if self.options.offline.is_some_and(|offline| !offline.runs_lookups) {
            let refusal = Diagnostic::new(format!("the lookup `{name}` runs only with --run-lookups"));
            // A template may hide the error.
            self.warn(refusal.clone());
            return Err(refusal);
        }
        Ok(())
    }
}

struct ReadOnly(Arc<dyn CachePlugin>);

pub(crate) fn read_only(cache: Arc<dyn CachePlugin>) -> Arc<dyn CachePlugin> {
    Arc::new(ReadOnly(cache))
}

impl CachePlugin for ReadOnly {
    fn load(&self, host: &str) -> Option<Dict> {
        self.0.load(host)
    }

    fn store(&self, _: &str, _: &Dict) -> Result<()> {
        Ok(())
    }

    fn forget(&self, _: &str) {}
}
