//! Why a variable has its value: its definitions, and what its templates read.

use std::collections::HashSet;
use std::sync::Arc;

use callsheet_playbook::{Play, walk_tasks};
use callsheet_source::{Diagnostic, Span};
use callsheet_templar::{Scope, Variables, is_template};
use callsheet_value::{Dict, Str, Trust, Value};

use crate::Engine;
use crate::vars::{Layers, TaskVars};

/// A place in a play from which variables are seen.
pub struct VariableContext(pub(crate) Arc<Layers>);

pub struct Explanation {
    pub name: String,
    pub value: Result<Value, String>,
    /// As written, the one that wins first.
    pub definitions: Vec<(Option<Span>, Value)>,
    /// Parts of its templates that are undefined though their variable is not, which `default` would hide.
    pub dead_ends: Vec<String>,
    pub reads: Vec<Explanation>,
}

impl Engine {
    /// `None` if the play has no such role.
    pub fn variable_context(&self, play: &Play, role: Option<&str>) -> Result<Option<VariableContext>, Diagnostic> {
        let (variables, _) = self.open(play, &Dict::new())?;
        let mut task = role.is_none().then_some(&play.gathering);
        for section in &play.sections {
            walk_tasks(section, true, &mut |found| {
                let is_of_role = found.context.role.as_ref().is_some_and(|own| {
                    [&own.definition.name, &own.definition.full_name].iter().any(|name| Some(name.as_str()) == role)
                });
                task = task.or(is_of_role.then_some(found));
            });
        }
        Ok(task.map(|task| VariableContext(Layers::new(self, variables, &task.outer, task.search_path.clone()))))
    }

    /// Every variable that the project gives a host: rendered, or else as written and with the reason.
    pub fn project_variables(
        &self,
        VariableContext(layers): &VariableContext,
        host: &str,
    ) -> Result<Vec<(Str, Value, Option<String>)>, Diagnostic> {
        let Some(id) = layers.store.inventory.host(host) else { return Ok(Vec::new()) };
        let (variables, runtime_vars) =
            (Arc::new(layers.variables(self, Some(layers.store.host(id)))?), layers.store.runtime_vars(id));
        let scope = layers.scope(self, variables.clone());
        // What a run gives has no place in a file.
        let is_given = |name: &Str| {
            runtime_vars.facts.injected.contains(name)
                || ["environment", "groups", "hostvars", "omit", "play_hosts", "role_names", "vars"]
                    .contains(&name.as_str())
                || (name.starts_with("ansible_") || name.starts_with("inventory_")) && variables.origin(name).is_none()
        };
        let described = |name: Str| match (scope.stored(&name)?, scope.variable(&name)) {
            (Value::Undefined(_), _) => None,
            (_, Ok(value)) => Some((name, value?, None)),
            (written, Err(error)) => Some((name, written, Some(error.message().to_owned()))),
        };
        Ok(variables.names().into_iter().filter(|name| !is_given(name)).filter_map(described).collect())
    }

    pub fn defines(&self, VariableContext(layers): &VariableContext, host: &str, name: &str) -> bool {
        let host = layers.store.inventory.host(host).map(|id| layers.store.host(id));
        layers.variables(self, host).is_ok_and(|variables| variables.get(&name.into()).is_some())
    }

    /// A variable's value as text, if it has one.
    pub fn text_of(&self, context: &VariableContext, host: &str, name: &str) -> Option<String> {
        let value = self.explain(context, host, name, false).ok()?.value.ok()?;
        (!value.is_none()).then(|| value.to_text())
    }

    /// Whether anything is known of the host's facts.
    pub fn has_facts(&self, host: &str) -> bool {
        let store = self.store();
        store.inventory.host(host).is_some_and(|id| !store.runtime_vars(id).facts.raw.is_empty())
    }

    /// Without `in_depth`, only the value is worked out.
    pub fn explain(
        &self,
        VariableContext(layers): &VariableContext,
        host: &str,
        name: &str,
        in_depth: bool,
    ) -> Result<Explanation, Diagnostic> {
        let id =
            layers.store.inventory.host(host).ok_or_else(|| Diagnostic::new(format!("there is no host `{host}`")))?;
        let variables = Arc::new(layers.variables(self, Some(layers.store.host(id)))?);
        let mut inquiry =
            Inquiry { engine: self, scope: layers.scope(self, variables.clone()), variables, seen: HashSet::new() };
        Ok(inquiry.about(name, in_depth))
    }
}

struct Inquiry<'a> {
    engine: &'a Engine,
    scope: Scope,
    variables: Arc<TaskVars>,
    /// A name is taken apart only where it is first met.
    seen: HashSet<String>,
}

impl Inquiry<'_> {
    fn about(&mut self, name: &str, in_depth: bool) -> Explanation {
        let value = self
            .scope
            .variable(name)
            .map_err(|error| error.message().to_owned())
            .and_then(|value| value.ok_or_else(|| "it is not defined".to_owned()));
        let mut explanation = Explanation {
            name: name.to_owned(),
            value,
            definitions: Vec::new(),
            dead_ends: Vec::new(),
            reads: Vec::new(),
        };
        if !in_depth || !self.seen.insert(name.to_owned()) {
            return explanation;
        }
        explanation.definitions = self.definitions(name);
        let mut templates = Vec::new();
        self.scope.stored(&name.into()).iter().for_each(|stored| templates_in(stored, &mut templates));
        for text in templates {
            for read in self.engine.templar.template_uses(&text).map(|uses| uses.variables).unwrap_or_default() {
                explanation
                    .dead_ends
                    .extend(self.dead_end(&text, &read).filter(|found| !explanation.dead_ends.contains(found)));
                if !matches!(read.as_str(), "hostvars" | "vars" | "omit")
                    && explanation.reads.iter().all(|known| known.name != *read)
                {
                    explanation.reads.push(self.about(&read, true));
                }
            }
        }
        explanation
    }

    /// The inventory merges its groups' variables, so it is asked for those one by one.
    fn definitions(&self, name: &str) -> Vec<(Option<Span>, Value)> {
        let Some(host) = &self.variables.host else { return Vec::new() };
        let inventory = &host.store.inventory;
        let (merged, mut of_inventory) =
            (inventory.layers(host.id).unwrap_or_default(), inventory.definitions(host.id, name).unwrap_or_default());
        let mut found = Vec::new();
        for layer in self.variables.stack() {
            if merged.iter().any(|own| own.is_same(layer)) {
                found.extend(of_inventory.drain(..).map(|definition| (definition.key.span(), definition.value)));
            } else {
                found.extend(layer.entry(name).map(|(key, value)| (key.span(), value.clone())));
            }
        }
        // A file that serves both the inventory and the playbook may have been read twice.
        found.dedup_by_key(|(span, value)| (span.map(|span| span.to_string()), value.clone()));
        found.reverse();
        found
    }

    /// Follows each `name.a[b]` in a template to the first step that leads nowhere.
    fn dead_end(&self, template: &str, name: &str) -> Option<String> {
        let evaluate = |text: &str| self.scope.evaluate(&Str::new(text, Trust::Trusted, None));
        let starts = template
            .match_indices(name)
            .map(|(at, _)| at)
            .filter(|at| !template[..*at].ends_with(|c| is_word(c) || c == '.'));
        starts.filter(|_| name != "hostvars").find_map(|start| {
            let mut end = start + name.len();
            let mut held = evaluate(name).ok()?;
            while let Some(length) = step_length(&template[end..]) {
                let (before, step, whole) =
                    (&template[start..end], &template[end..end + length], &template[start..end + length]);
                // A key that needs a loop's variable cannot be tried from outside.
                let key = step
                    .strip_prefix('.')
                    .map_or_else(|| evaluate(&step[1..length - 1]).ok(), |attribute| Some(attribute.into()))?;
                match evaluate(whole) {
                    Ok(next) => (held, end) = (next, end + length),
                    Err(error) if !error.is_undefined() => return None,
                    Err(_) if held.as_list().is_some() && key.as_int().is_none() => {
                        return Some(format!(
                            "`{whole}` is undefined: `{before}` is a list, which takes a position, not the name {}",
                            key.repr()
                        ));
                    }
                    Err(_) => {
                        return Some(format!(
                            "`{whole}` is undefined: `{before}` is a {} without {}",
                            held.type_name(),
                            key.repr()
                        ));
                    }
                }
            }
            None
        })
    }
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The length of a leading `.attribute` or `[index]`, unless it is called.
fn step_length(text: &str) -> Option<usize> {
    let length = match text.strip_prefix('.') {
        Some(rest) => 1 + rest.find(|c| !is_word(c)).filter(|length| *length > 0)?,
        None if text.starts_with('[') => {
            let mut depth = 0;
            1 + text.bytes().position(|byte| {
                depth += i32::from(byte == b'[') - i32::from(byte == b']');
                depth == 0
            })?
        }
        None => return None,
    };
    (!text[length..].starts_with('(')).then_some(length)
}

/// Every text in a value that would be rendered.
pub fn templates_in(value: &Value, found: &mut Vec<Str>) {
    match value {
        Value::Str(text) if is_template(text) => found.push(text.clone()),
        Value::List(items) | Value::Tuple(items) => items.iter().for_each(|item| templates_in(item, found)),
        Value::Dict(dict) => dict.values().for_each(|member| templates_in(member, found)),
        _ => {}
    }
}
