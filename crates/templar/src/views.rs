//! Containers that render a member only when it is asked for.

use std::fmt;

use callsheet_jinja::access;
use callsheet_value::{Dict, Holds, List, MAX_DEPTH, Object, Shape, Str, Undefined, Value};
use parking_lot::Mutex;

use crate::{Error, Result, Scope, render_stack};

/// `hostvars`
pub(crate) struct HostVars(pub(crate) Scope);

/// `vars`, or `hostvars[host]`.
pub(crate) struct VariablesView(pub(crate) Scope);

/// Another scope's variables, rendered as it would render them.
struct OtherScope(Scope);

/// A stored list or dictionary that holds templates.
pub(crate) struct Lazy {
    scope: Scope,
    stored: Value,
    /// By key, or by index from the start.
    opened: Mutex<foldhash::HashMap<Value, Value>>,
}

macro_rules! debug_by_name {
    ($($view:ty),*) => {
        $(impl fmt::Debug for $view {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(stringify!($view))
            }
        })*
    };
}

debug_by_name!(HostVars, VariablesView, OtherScope, Lazy);

fn each_item(view: &dyn Object) -> Result<Value> {
    let pairs = view.keys()?.iter().map(|key| Ok((key.clone(), view.item(key)?))).collect::<Result<Dict>>()?;
    Ok(pairs.into())
}

impl Object for HostVars {
    fn type_name(&self) -> &'static str {
        "HostVars"
    }

    fn shape(&self) -> Shape {
        Shape::Mapping
    }

    fn is_view(&self) -> bool {
        true
    }

    fn snapshot(&self) -> Result<Value> {
        each_item(self)
    }

    fn keys(&self) -> Result<List> {
        render_stack::saw_inventory();
        Ok(self.0.0.hosts.as_ref().map(|hosts| hosts.names()).unwrap_or_default())
    }

    fn item(&self, key: &Value) -> Result<Option<Value>> {
        Ok(Some(match key.as_text().and_then(|host| self.0.of_host(host)) {
            Some(scope) => Value::object(VariablesView(scope)),
            None => Undefined::because(format!("\"hostvars[{}]\" is undefined", key.repr())),
        }))
    }

    fn has_key(&self, key: &Value) -> Result<bool> {
        Ok(key.as_text().and_then(|host| self.0.of_host(host)).is_some())
    }
}

impl VariablesView {
    /// Each text that needs something undefined is left as it is written.
    fn or_source(&self, stored: &Value) -> Result<Value> {
        match stored {
            _ if !stored.holds().any(Holds::TEMPLATE) => Ok(stored.clone()),
            Value::Str(_) => {
                self.0.open(stored).or_else(|error| if error.is_undefined() { Ok(stored.clone()) } else { Err(error) })
            }
            _ => stored.try_map(|member| self.or_source(member).map(Some)),
        }
    }
}

impl Object for VariablesView {
    fn type_name(&self) -> &'static str {
        if self.0.0.owner.is_some() { "HostVarsVars" } else { "dict" }
    }

    fn host_without(&self, missing: &Value) -> Option<(callsheet_value::Str, bool)> {
        // Only a hint depends on it, so the memo need not know of this read.
        let has_facts = || self.0.0.variables.get(&"ansible_facts".into()).is_some_and(|facts| facts.is_truthy());
        let is_fact = missing.as_str().is_some_and(|name| name.starts_with("ansible_"));
        Some((self.0.0.owner.clone()?, is_fact && !has_facts()))
    }

    fn shape(&self) -> Shape {
        Shape::Mapping
    }

    fn is_view(&self) -> bool {
        true
    }

    fn snapshot(&self) -> Result<Value> {
        each_item(self)
    }

    fn keys(&self) -> Result<List> {
        Ok(self.0.variable_names().into_iter().collect())
    }

    fn item(&self, key: &Value) -> Result<Option<Value>> {
        let Some(name) = key.as_text().filter(|name| name.as_str() != "vars") else { return Ok(None) };
        if !self.0.rules().views_show_source || **name == *"hostvars" {
            return self.0.read(name);
        }
        let Some(stored) = self.0.stored(name) else { return Ok(None) };
        let value = if self.0.0.owner.is_some() { self.or_source(&stored)? } else { stored };
        render_stack::saw(value.holds());
        Ok(Some(value))
    }

    fn has_key(&self, key: &Value) -> Result<bool> {
        Ok(key.as_text().is_some_and(|name| self.0.stored(name).is_some()))
    }
}

impl Scope {
    /// Its variables as a mapping, for another scope to hold.
    pub fn as_value(&self) -> Value {
        Value::object(OtherScope(self.clone()))
    }
}

impl Object for OtherScope {
    fn type_name(&self) -> &'static str {
        "dict"
    }

    fn shape(&self) -> Shape {
        Shape::Mapping
    }

    fn is_view(&self) -> bool {
        true
    }

    fn snapshot(&self) -> Result<Value> {
        let view = VariablesView(self.0.clone());
        let shown = |name: Str| Some(view.or_source(&self.0.stored(&name)?).map(|value| (name, value)));
        render_stack::share_nothing();
        Ok(self.0.variable_names().into_iter().filter_map(shown).collect::<Result<Dict>>()?.into())
    }

    fn keys(&self) -> Result<List> {
        render_stack::share_nothing();
        Ok(self.0.variable_names().into_iter().collect())
    }

    fn item(&self, key: &Value) -> Result<Option<Value>> {
        render_stack::share_nothing();
        key.as_text().map_or(Ok(None), |name| self.0.read(name))
    }
}

impl Lazy {
    pub(crate) fn new(scope: Scope, stored: Value) -> Self {
        Self { scope, stored, opened: Mutex::default() }
    }

    /// Renders a member once, so that a random one stays the same throughout a render.
    fn open(&self, place: Value, stored: &Value) -> Result<Value> {
        if !stored.holds().any(Holds::TEMPLATE) {
            return self.scope.member(stored);
        }
        let known = self.opened.lock().get(&place).cloned();
        let value = match known {
            Some(value) => value,
            None if render_stack::is_speculating() => self.scope.member(stored)?,
            None => self.scope.member(stored).inspect(|value| _ = self.opened.lock().insert(place, value.clone()))?,
        };
        render_stack::saw(value.holds());
        Ok(value)
    }
}

/// The value with every lazy container in it rendered. Views stay as they are.
pub(crate) fn without_lazies(value: &Value, depth: usize) -> Result<Value> {
    match value.downcast::<Lazy>() {
        _ if depth > MAX_DEPTH => Err(Error::limit("a variable holds itself")),
        Some(lazy) => without_lazies(&lazy.snapshot()?, depth + 1),
        None => value
            .try_map(|member| member.holds().any(Holds::OBJECT).then(|| without_lazies(member, depth + 1)).transpose()),
    }
}

impl Object for Lazy {
    fn type_name(&self) -> &'static str {
        self.stored.type_name()
    }

    fn shape(&self) -> Shape {
        access::shape(&self.stored)
    }

    fn snapshot(&self) -> Result<Value> {
        let mut keys = self.stored.as_dict().into_iter().flat_map(Dict::keys).cloned().chain((0_i64..).map(Value::Int));
        self.stored.try_map(|member| self.open(keys.next().unwrap_or_default(), member).map(Some))
    }

    fn keys(&self) -> Result<List> {
        access::iterate(&self.stored)
    }

    fn length(&self) -> Result<usize> {
        access::length(&self.stored)
    }

    fn item(&self, key: &Value) -> Result<Option<Value>> {
        let Some(stored) = self.stored.member(key) else { return Ok(None) };
        let index =
            self.stored.as_list().zip(key.as_index()).map(|(items, index)| index.rem_euclid(items.len() as i64));
        self.open(index.map_or_else(|| key.clone(), Value::Int), stored).map(Some)
    }

    fn has_key(&self, key: &Value) -> Result<bool> {
        Ok(self.stored.member(key).is_some())
    }
}
