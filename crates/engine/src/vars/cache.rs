//! Facts kept between runs, in the files of Ansible's `jsonfile` cache.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;

use callsheet_config::{Config, keys};
use callsheet_inventory::CachedFacts;
use callsheet_source::{Diagnostic, Result, reason, short_name};
use callsheet_value::{Dialect, Dict, Trust, Value, dict, json};

use super::Facts;
use crate::rules::Rules;

/// A fact cache written in Python.
pub trait CachePlugin: Send + Sync {
    fn load(&self, host: &str) -> Option<Dict>;
    fn store(&self, host: &str, facts: &Dict) -> Result<()>;
    fn forget(&self, host: &str);
}

/// What earlier runs left in the `jsonfile` cache, for an inventory to read before there is an engine.
pub fn cached_facts(config: &Config, dialect: Dialect) -> Option<Arc<CachedFacts>> {
    let cache = FactCache::configured(config, &Rules::of(dialect, false), None).ok()??;
    Some(Arc::new(move |host: &str| Some(Facts::of(cache.load(host)?, true).injected)))
}

pub(crate) struct FactCache {
    dir: PathBuf,
    prefix: String,
    /// Zero for never.
    expiry_seconds: u64,
    wrapped: bool,
}

impl FactCache {
    pub fn configured(
        config: &Config,
        rules: &Rules,
        python: Option<Arc<dyn CachePlugin>>,
    ) -> Result<Option<Arc<dyn CachePlugin>>> {
        let plugin = config.text(keys::CACHE_PLUGIN).unwrap_or_default();
        match short_name(&plugin) {
            "memory" => Ok(None),
            "jsonfile" => {
                let missing =
                    || Diagnostic::new("the jsonfile fact cache needs a directory").hint("set fact_caching_connection");
                Ok(Some(Arc::new(Self {
                    dir: config.path(keys::jsonfile::URI).ok_or_else(missing)?,
                    prefix: config.text(keys::jsonfile::PREFIX).unwrap_or_default(),
                    expiry_seconds: config.int(keys::jsonfile::TIMEOUT).unwrap_or(0).max(0) as u64,
                    wrapped: rules.cache_wraps_facts,
                })))
            }
            _ if python.is_some() => Ok(python),
            _ => Err(Diagnostic::new(format!("the fact cache `{plugin}` needs Python with ansible-core"))
                .hint("use `jsonfile`")),
        }
    }

    fn file(&self, host: &str, wrapped: bool) -> PathBuf {
        // A host's name never leads out of the directory.
        self.dir.join(format!("{}{}{}", self.prefix, if wrapped { "s1_" } else { "" }, host.replace('/', "%2F")))
    }

    /// The form that is on disk already, since whoever wrote it (AWX writes the plain one) will read it back.
    fn is_wrapped(&self, host: &str) -> bool {
        let exists = |wrapped| self.file(host, wrapped).exists();
        if !exists(self.wrapped) && exists(!self.wrapped) { !self.wrapped } else { self.wrapped }
    }
}

impl CachePlugin for FactCache {
    fn load(&self, host: &str) -> Option<Dict> {
        let file = self.file(host, self.is_wrapped(host));
        let age = file.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default();
        if self.expiry_seconds > 0 && age.as_secs() > self.expiry_seconds {
            return None;
        }
        let mut stored = json::parse(&callsheet_source::read_text(&file).ok()?, Trust::Unsafe).ok()?;
        if let Some(payload) = stored.as_dict()?.get("__payload__").and_then(Value::as_str) {
            stored = json::parse(payload, Trust::Unsafe).ok()?;
        }
        untagged(&stored).as_dict().cloned()
    }

    fn store(&self, host: &str, facts: &Dict) -> Result<()> {
        let wrapped = self.is_wrapped(host);
        let mut stored = Value::from(facts.clone());
        if wrapped {
            stored = dict! { "__payload__" => json::dump(&stored, &json::Options::default()) }.into();
        }
        let text = json::dump(&stored, &json::Options { indent: Some(4), sort_keys: true, ..Default::default() });
        let write = || {
            std::fs::create_dir_all(&self.dir)?;
            let mut draft = tempfile::Builder::new().prefix(".").tempfile_in(&self.dir)?;
            draft.write_all(text.as_bytes())?;
            draft.as_file().set_permissions(PermissionsExt::from_mode(0o644))?;
            draft.persist(self.file(host, wrapped)).map(drop).map_err(|failure| failure.error)
        };
        write().map_err(|error| {
            Diagnostic::new(format!("could not write the fact cache in {}: {}", self.dir.display(), reason(&error)))
        })
    }

    fn forget(&self, host: &str) {
        for wrapped in [false, true] {
            let _ = std::fs::remove_file(self.file(host, wrapped));
        }
    }
}

/// Drops the wrappers in which Ansible stores a value's marks. Nothing from a cache is trusted.
fn untagged(value: &Value) -> Value {
    if let Some(dict) = value.as_dict() {
        let inner =
            dict.get("__ansible_unsafe").or(dict.get("__ansible_type").and(dict.get("value").or(dict.get("iso8601"))));
        if let Some(inner) = inner {
            return untagged(inner);
        }
    }
    value.try_map(|member| Ok::<_, ()>(Some(untagged(member)))).unwrap_or_default()
}
