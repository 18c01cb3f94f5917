//! The `constructed` plugin: variables and groups derived from the sources before it.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use callsheet_config::keys;
use callsheet_source::{Diagnostic, Result};
use callsheet_templar::{Error, Function, Kind, LookupResult, Plugins, Scope, Settings, Templar, is_native};
use callsheet_value::{Dict, Str, Trust, Value, dict};

use crate::graph::{Graph, safe_group_name};
use crate::{HostId, Inventory, PythonPlugins};

struct Rules {
    options: Dict,
    strict: bool,
}

fn flag(options: &Dict, name: &str, default: bool) -> bool {
    options.get(name).and_then(Value::as_bool_like).unwrap_or(default)
}

fn text(options: &Dict, name: &str) -> Option<String> {
    options.get(name).filter(|value| !value.is_none()).map(Value::to_text)
}

fn expression(value: &Value) -> Str {
    value.as_text().cloned().unwrap_or_else(|| Str::new(value.to_text(), Trust::Trusted, value.span()))
}

#[derive(PartialEq)]
pub enum Support {
    Native,
    /// Only Ansible's own plugin can read the source, and the inventory is unchanged.
    NeedsPython,
}

/// Notes any use of a lookup, or of a filter or test that is not native.
struct PluginDetector {
    python: Option<Arc<dyn PythonPlugins>>,
    is_needed: AtomicBool,
}

impl Plugins for PluginDetector {
    fn lookup(&self, name: &str, _: &[Value], _: &Dict, _: &Scope) -> Result<LookupResult, Error> {
        self.is_needed.store(true, Relaxed);
        Err(Error::new(format!("the lookup `{name}` needs Python here")))
    }

    fn function(&self, kind: Kind, name: &str) -> Option<Arc<dyn Function>> {
        // A native one is asked for by its full name only when it must fall back to Python.
        let is_fallback = name.starts_with("ansible.builtin.");
        if is_fallback || !is_native(kind, name) || self.python.as_ref().is_some_and(|it| it.defines(kind, name)) {
            self.is_needed.store(true, Relaxed);
        }
        None
    }

    fn warn(&self, _: Diagnostic) {}
}

pub fn read(inventory: &mut Inventory, path: &Path) -> Result<Support> {
    let detector = Arc::new(PluginDetector { python: inventory.options.python.clone(), is_needed: false.into() });
    let before = inventory.clone();
    let outcome = read_natively(inventory, path, detector.clone());
    if detector.is_needed.load(Relaxed) {
        *inventory = before;
        return Ok(Support::NeedsPython);
    }
    outcome.map(|()| Support::Native)
}

fn read_natively(inventory: &mut Inventory, path: &Path, plugins: Arc<dyn Plugins>) -> Result<()> {
    let shared = inventory.options.clone();
    let options = shared.loader.load(path)?.as_dict().cloned().unwrap_or_default();
    let rules = Rules { strict: flag(&options, "strict", false), options };
    if inventory.cached_facts.is_none()
        && shared.config.text(keys::CACHE_PLUGIN).is_some_and(|it| !it.ends_with("memory"))
    {
        inventory.graph.warnings.add(Diagnostic::new(format!("{} can't read cached facts", path.display())));
    }
    // Reading from a copy keeps each host's changes from making everything be worked out again.
    let mut before = inventory.clone();
    before.edit();
    before.playbook_vars_dirs.clear();
    if !flag(&rules.options, "use_vars_plugins", false) {
        before.source_dirs.clear();
    }
    let uses_extra_vars = flag(&rules.options, "use_extra_vars", shared.config.flag(keys::constructed::USE_EXTRA_VARS));
    let extra_vars = if uses_extra_vars { shared.extra_vars.clone() } else { Dict::new() };
    let settings =
        Settings { jinja2_native: shared.config.flag(keys::DEFAULT_JINJA2_NATIVE), ..Settings::new(shared.dialect) };
    let templar = Templar::new(settings, plugins);
    let graph = inventory.edit();
    for &host in before.hosts() {
        let magic = dict! {
            "inventory_hostname" => before.name(host),
            "inventory_hostname_short" => before.short_name(host),
            "group_names" => before.group_names(host),
        };
        let mut scope = Scope::new(templar.clone(), Arc::new(Dict::new()), None, Default::default());
        for layer in before
            .layers(host)?
            .iter()
            .cloned()
            .chain([magic, before.cached_facts.as_ref().and_then(|facts| facts(before.name(host))).unwrap_or_default()])
        {
            scope = scope.with(layer);
        }
        let composed = rules.compose(&scope.with(extra_vars.clone()));
        let applied = composed.and_then(|composed| {
            graph.define_for_host(host, composed.clone());
            let scope = scope.with(composed);
            rules.add_to_groups(graph, host, &scope)?;
            rules.add_to_keyed_groups(graph, host, &scope.with(extra_vars.clone()))
        });
        applied.map_err(|error| error.note(format!("for the host {}", before.name(host))))?;
    }
    Ok(())
}

impl Rules {
    fn dictionary(&self, name: &str) -> Result<Dict> {
        match self.options.entry(name) {
            Some((_, Value::Dict(entries))) => Ok(entries.clone()),
            Some((key, other)) if other.is_truthy() => {
                Err(Diagnostic::new(format!("`{name}` must be a dictionary")).at(key.span()))
            }
            _ => Ok(Dict::new()),
        }
    }

    /// An expression that fails is skipped, unless `strict` is on.
    fn tolerate<T>(&self, outcome: Result<T, Error>, at: &Value) -> Result<Option<T>> {
        match outcome {
            Err(error) if self.strict => Err(error.into_diagnostic().at(at.span())),
            outcome => Ok(outcome.ok()),
        }
    }

    fn evaluate(&self, scope: &Scope, source: &Value) -> Result<Option<Value>> {
        let source = expression(source);
        // In braces, so that the dialect types the result as it does any template's.
        self.tolerate(scope.render(&source.derive(format!("{{{{{source}}}}}")).into()), &source.into())
    }

    fn compose(&self, scope: &Scope) -> Result<Dict> {
        let mut composed = Dict::new();
        for (name, source) in self.dictionary("compose")?.iter() {
            composed.extend(self.evaluate(scope, source)?.map(|value| (name, value)));
        }
        Ok(composed)
    }

    fn add_to_groups(&self, graph: &mut Graph, host: HostId, scope: &Scope) -> Result<()> {
        for (name, condition) in self.dictionary("groups")?.iter() {
            if self.tolerate(scope.condition(condition), condition)? == Some(true) {
                let group = graph.add_group(&safe_group_name(&name.to_text()))?;
                graph.join(host, group);
            }
        }
        Ok(())
    }

    fn add_to_keyed_groups(&self, graph: &mut Graph, host: HostId, scope: &Scope) -> Result<()> {
        let entries = self.options.get("keyed_groups").filter(|entries| entries.is_truthy());
        for entry in entries.map_or(&[][..], Value::one_or_many) {
            let Some((rule, source)) = entry.as_dict().and_then(|rule| Some((rule, rule.get("key")?))) else {
                return Err(
                    Diagnostic::new("each of `keyed_groups` must be a dictionary with a `key`").at(entry.span())
                );
            };
            let Some(key) = self.evaluate(scope, source)? else { continue };
            let parent = scope.render(rule.get("parent_group").unwrap_or(&Value::None));
            let Some(parent) = self.tolerate(parent, entry)? else { continue };
            for name in self.keyed_names(rule, &key).map_err(|error| error.at(source.span()))? {
                let group = graph.add_group(&safe_group_name(&name))?;
                graph.join(host, group);
                if parent.is_truthy() {
                    let parent = graph.add_group(&safe_group_name(&parent.to_text()))?;
                    graph.add_child(parent, group)?;
                }
            }
        }
        Ok(())
    }

    fn keyed_names(&self, rule: &Dict, key: &Value) -> Result<Vec<String>> {
        let (default, prefix) = (text(rule, "default_value"), text(rule, "prefix").unwrap_or_default());
        let separator = text(rule, "separator").unwrap_or_else(|| "_".into());
        if default.is_some() && rule.get("trailing_separator").is_some_and(|value| !value.is_none()) {
            return Err(Diagnostic::new(
                "parameters are mutually exclusive for keyed groups: default_value|trailing_separator",
            ));
        }
        let is_blank = |value: &Value| value.is_none() || value.as_str() == Some("");
        let name = |value: &Value| default.clone().filter(|_| is_blank(value)).unwrap_or_else(|| value.to_text());
        let pair = |(key, value): (&Value, &Value)| match is_blank(value) && !flag(rule, "trailing_separator", true) {
            true => key.to_text(),
            false => format!("{key}{separator}{}", name(value)),
        };
        let names = match key {
            Value::List(items) | Value::Tuple(items) => items.iter().map(name).collect(),
            Value::Dict(pairs) => pairs.iter().map(pair).collect(),
            _ if is_blank(key) && default.is_some() => vec![name(key)],
            _ if !key.is_truthy() && self.strict => return Err(Diagnostic::new("No key or key resulted empty")),
            _ if !key.is_truthy() => Vec::new(),
            Value::Str(text) => vec![text.to_string()],
            other => {
                let error = Diagnostic::new(format!(
                    "a group's key must be text, a list or a dictionary, not {}",
                    other.type_name()
                ));
                return Err(error.hint("add `| string` to it"));
            }
        };
        let leading =
            if prefix.is_empty() && !flag(&self.options, "leading_separator", true) { "" } else { &separator };
        Ok(names.iter().map(|name| format!("{prefix}{leading}{name}")).collect())
    }
}
