//! The variables that a render sees.

use std::path::PathBuf;
use std::sync::Arc;

use callsheet_jinja::call::Builtin;
use callsheet_jinja::methods::encoding;
use callsheet_jinja::{Context, Limits, access};
use callsheet_source::{Diagnostic, Span};
use callsheet_value::{Dialect, Dict, Str, Value};

use crate::rules::Rules;
use crate::{Error, Hosts, Kind, Lookahead, Result, Templar, Variables, WriteMark, globals, render_stack};

/// Cheap to clone.
#[derive(Clone)]
pub struct Scope(pub(crate) Arc<Inner>);

#[derive(Clone)]
pub(crate) struct Inner {
    pub(crate) templar: Arc<Templar>,
    pub(crate) variables: Arc<dyn Variables>,
    pub(crate) hosts: Option<Arc<dyn Hosts>>,
    pub(crate) search_path: Arc<[PathBuf]>,
    /// Whose it is, if it was reached through `hostvars`.
    pub(crate) owner: Option<Str>,
    /// The variables that `with` added, and the scope below them.
    pub(crate) over: Option<(Dict, Scope)>,
    /// When it was made, by the count of writes. What it shows of other hosts is no older.
    pub(crate) created_at: u64,
    /// The host and the task that it renders for.
    task: Option<(Str, Str)>,
    pub(crate) lookahead: Option<Arc<Lookahead>>,
    action: Option<Str>,
}

struct Layered {
    extra: Dict,
    below: Arc<dyn Variables>,
}

impl Variables for Layered {
    fn get(&self, name: &Str) -> Option<Value> {
        self.extra.get_text(name).cloned().or_else(|| self.below.get(name))
    }

    fn names(&self) -> Vec<Str> {
        let mut names = self.below.names();
        names.retain(|name| !self.extra.contains(name));
        names.extend(self.extra.names());
        names
    }

    fn origin(&self, name: &str) -> Option<Span> {
        if self.extra.contains(name) { self.extra.origin(name) } else { self.below.origin(name) }
    }
}

impl Scope {
    pub fn new(
        templar: Arc<Templar>,
        variables: Arc<dyn Variables>,
        hosts: Option<Arc<dyn Hosts>>,
        search_path: Arc<[PathBuf]>,
    ) -> Self {
        let created_at = templar.writes.now();
        Self(Arc::new(Inner {
            templar,
            variables,
            hosts,
            search_path,
            owner: None,
            over: None,
            created_at,
            lookahead: None,
            action: None,
            task: None,
        }))
    }

    /// Says that its hosts are a snapshot from `mark`, so that the memo shares nothing that later writes made stale.
    pub fn as_of(mut self, mark: WriteMark) -> Self {
        Arc::make_mut(&mut self.0).created_at = mark.0;
        self
    }

    /// Says which action its task runs, for lookups that ask.
    pub fn for_action(mut self, action: Option<Str>) -> Self {
        Arc::make_mut(&mut self.0).action = action;
        self
    }

    pub fn action(&self) -> Option<&str> {
        render_stack::share_nothing();
        self.0.action.as_deref()
    }

    /// Python's `str.encode`, with `errors` as its error handler.
    pub fn encode(&self, text: &str, encoding: &str, errors: &str) -> Result<Vec<u8>> {
        encoding::to_bytes(self, text, encoding, errors)
    }

    /// Python's `bytes.decode`.
    pub fn decode(&self, bytes: &[u8], encoding: &str, errors: &str) -> Result<String> {
        encoding::to_text(self, bytes, encoding, errors)
    }

    /// Says whose times and random numbers these are, so that a resumed run can give the task the same again.
    pub fn for_task(mut self, host: Str, task: Str) -> Self {
        Arc::make_mut(&mut self.0).task = Some((host, task));
        self
    }

    /// More variables on top.
    pub fn with(&self, extra: Dict) -> Self {
        let variables = Arc::new(Layered { extra: extra.clone(), below: self.0.variables.clone() });
        Self(Arc::new(Inner { variables, owner: None, over: Some((extra, self.clone())), ..Inner::clone(&self.0) }))
    }

    /// The scope that `hostvars[host]` shows.
    pub fn of_host(&self, host: &Str) -> Option<Self> {
        render_stack::saw_inventory();
        let variables = self.0.hosts.as_ref()?.variables(host)?;
        let (templar, search_path, owner) = (self.0.templar.clone(), self.0.search_path.clone(), Some(host.clone()));
        Some(Self(Arc::new(Inner {
            templar,
            variables,
            hosts: None,
            search_path,
            owner,
            over: None,
            created_at: self.0.created_at,
            task: self.0.task.clone(),
            lookahead: self.0.lookahead.clone(),
            action: self.0.action.clone(),
        })))
    }

    pub fn templar(&self) -> &Arc<Templar> {
        &self.0.templar
    }

    pub fn dialect(&self) -> Dialect {
        self.0.templar.settings.dialect
    }

    pub fn search_path(&self) -> &[PathBuf] {
        render_stack::share_nothing();
        &self.0.search_path
    }

    pub fn hosts(&self) -> Option<&Arc<dyn Hosts>> {
        render_stack::share_nothing();
        self.0.hosts.as_ref()
    }

    pub fn variable_names(&self) -> Vec<Str> {
        render_stack::saw_names(self);
        self.lookahead().inspect(|lookahead| lookahead.note_read(None));
        self.0.variables.names()
    }

    /// A variable as it is stored, unrendered.
    pub fn stored(&self, name: &Str) -> Option<Value> {
        let stored = self.0.variables.get(name);
        render_stack::saw_stored(self, name, stored.as_ref());
        self.lookahead().inspect(|lookahead| lookahead.note_read(Some(name)));
        if let Some((costs, stored)) = self.0.templar.costs.get().zip(stored.as_ref()) {
            costs.name(name, stored);
        }
        stored
    }

    pub(crate) fn rules(&self) -> &Rules {
        &self.0.templar.rules
    }

    /// The same for every scope of one host under `hostvars`, so that a loop through them is seen.
    pub(crate) fn identity(&self) -> u64 {
        self.0.owner.as_ref().map_or(Arc::as_ptr(&self.0) as u64, Str::text_hash)
    }
}

impl Context for Scope {
    fn dialect(&self) -> Dialect {
        self.0.templar.settings.dialect
    }

    fn limits(&self) -> &Limits {
        &self.0.templar.settings.limits
    }

    fn variable(&self, name: &Str) -> Result<Option<Value>> {
        self.read(name)
    }

    fn global(&self, name: &str) -> Option<Value> {
        if name == "omit" { Some(self.omit()) } else { globals::find(name) }
    }

    fn render_embedded(&self, text: &Str) -> Result<Value> {
        self.member(&text.into())
    }

    fn builtin(&self, kind: Kind, name: &str) -> Option<&'static Builtin> {
        callsheet_filters::find(kind, name)
    }

    fn has_plugin(&self, kind: Kind, name: &str) -> bool {
        render_stack::has_plugin(kind, name, || self.0.templar.plugins.function(kind, name).is_some())
    }

    fn call_plugin(&self, kind: Kind, name: &str, positional: &[Value], named: &[(Str, Value)]) -> Result<Value> {
        let function = self.0.templar.plugins.function(kind, name).ok_or_else(|| self.unknown(kind, name))?;
        render_stack::may_block()?;
        if !function.is_pure() {
            self.require_turn()?;
            render_stack::reads_outside()?;
        }
        let plain = |value: &Value| match value {
            Value::Undefined(undefined) if self.rules().lazy => Err(undefined.error()),
            Value::Object(object) if object.is_view() => Ok(value.clone()),
            _ => access::settle_keeping_undefined(value),
        };
        let positional = positional.iter().map(plain).collect::<Result<Vec<_>>>()?;
        let named = named.iter().map(|(name, value)| Ok((name, plain(value)?))).collect::<Result<Dict>>()?;
        function.call(&positional, &named, self).inspect(|value| render_stack::saw(value.holds()))
    }

    fn unknown(&self, kind: Kind, name: &str) -> Error {
        let unknown = Diagnostic::new(format!("No {} named '{name}'.", kind.name())).highlighting(name);
        unknown.suggest(name, callsheet_filters::names(kind).iter().map(String::as_str)).into()
    }

    fn reads_outside(&self) -> Result<()> {
        self.require_turn()?;
        render_stack::reads_outside()
    }

    fn repeatable_time(&self, now: i64) -> i64 {
        self.0.task.as_ref().map_or(now, |(host, task)| self.0.templar.plugins.time(host, task, now))
    }

    fn repeatable_seed(&self) -> Option<[u8; 32]> {
        self.0.task.as_ref().and_then(|(host, task)| self.0.templar.plugins.random_seed(host, task))
    }

    fn effects(&self) -> u64 {
        render_stack::effects()
    }

    fn warn(&self, warning: Diagnostic) {
        self.0.templar.plugins.warn(warning);
    }
}
