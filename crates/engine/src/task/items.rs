//! What a loop goes over, and the variables that each item brings.

use callsheet_playbook::{Loop, is_identifier};
use callsheet_templar::{Error, Scope};
use callsheet_value::{Dialect, Dict, Holds, List, Str, Value, dict};

use super::step::invalid;
use super::{Step, number};
use crate::lookups;

pub(super) struct Items {
    pub values: List,
    pub pause_seconds: f64,
    pub name: Str,
    index_name: Option<Str>,
    extended: bool,
    with_all_items: bool,
}

impl Items {
    pub fn new(step: &Step, looping: &Loop, scope: &Scope) -> Result<Self, Error> {
        let rendered = |value: &Option<Value>| {
            Ok::<_, Error>(
                value
                    .as_ref()
                    .map(|value| scope.render(value))
                    .transpose()?
                    .filter(|value| !matches!(value, Value::Omit)),
            )
        };
        let name = |field, value| match rendered(value)? {
            Some(name) if step.engine.rules.loop_names_are_checked && !is_identifier(&name.to_text()) => {
                Err(invalid(field, &name, "a variable's name"))
            }
            name => Ok(name.map(|name| Str::from(name.to_text()))),
        };
        let flag = |field, value| {
            rendered(value)?.map(|it| it.as_bool_like().ok_or_else(|| invalid(field, &it, "a boolean"))).transpose()
        };
        Ok(Self {
            values: values(step, looping, scope)?,
            pause_seconds: number(scope, "pause", looping.pause.as_ref())?.unwrap_or(0.0),
            name: name("loop_var", &looping.loop_var)?.unwrap_or_else(|| "item".into()),
            index_name: name("index_var", &looping.index_var)?,
            extended: flag("extended", &looping.extended)?.unwrap_or(false),
            with_all_items: flag("extended_allitems", &looping.extended_allitems)?.unwrap_or(true),
        })
    }

    /// The variables of one item. Its result holds them too.
    pub fn variables(&self, index: usize) -> Dict {
        let mut variables = dict! { &self.name => &self.values[index], "ansible_loop_var" => &self.name };
        if let Some(name) = &self.index_name {
            variables.insert(name, index);
            variables.insert("ansible_index_var", name);
        }
        if self.extended {
            let length = self.values.len();
            let mut about = dict! {
                "index" => index + 1, "index0" => index, "first" => index == 0, "last" => index + 1 == length,
                "length" => length, "revindex" => length - index, "revindex0" => length - index - 1,
            };
            about.extend(self.with_all_items.then(|| ("allitems", self.values.clone())));
            about.extend(self.values.get(index + 1).map(|next| ("nextitem", next)));
            about.extend(index.checked_sub(1).map(|before| ("previtem", &self.values[before])));
            variables.insert("ansible_loop", about);
        }
        variables
    }
}

fn values(step: &Step, looping: &Loop, scope: &Scope) -> Result<List, Error> {
    let Some(lookup) = &looping.lookup else {
        return match scope.render(&looping.items)?.without_tuples() {
            Value::List(items) => Ok(items),
            other => Err(Error::new(format!(
                "Invalid data passed to 'loop', it requires a list, got this instead: {other}."
            ))
            .explain(|error| error.hint("use `query` rather than `lookup`, or `dict2items` for a dictionary"))
            .at(looping.items.span())),
        };
    };
    let finds_files = lookup.ends_with("first_found");
    let terms = if finds_files {
        // In modern, a variable that holds a list loses only its undefined members.
        let is_lazy = step.engine.dialect == Dialect::Modern;
        let parts = if is_lazy {
            without_undefined(&scope.render_leniently(&looping.items)?)
        } else {
            defined_parts(&looping.items, scope)?
        };
        parts.unwrap_or(Value::List(List::default()))
    } else if lookup.ends_with("flattened") {
        scope.render_keeping_tuples(&looping.items)?
    } else {
        scope.render(&looping.items)?
    };
    let terms = match (&terms, lookup.trim_start_matches("ansible.builtin.")) {
        _ if !step.engine.rules.loops_take_bare_dicts => terms,
        (Value::Dict(dict), "items") => Value::list(dict.keys()),
        (Value::Dict(_), name @ ("list" | "indexed_items")) => {
            return Err(Error::lookup(format!("with_{name} expects a list")));
        }
        _ => terms,
    };
    let terms = terms.one_or_many();
    let found = if finds_files {
        lookups::first_found_for(&step.engine, &step.task.action, terms, &Dict::new(), scope)?.into()
    } else {
        lookups::run(&step.engine, lookup, terms, &Dict::new(), scope)?.values
    };
    match scope.marked(found, Holds::UNSAFE).without_tuples() {
        Value::List(items) => Ok(items),
        one => Ok(vec![one].into()),
    }
}

/// A value rendered, without the members that are undefined.
fn defined_parts(value: &Value, scope: &Scope) -> Result<Option<Value>, Error> {
    let error = match scope.render(value) {
        Err(error) if error.is_undefined() => error,
        rendered => return rendered.map(Some),
    };
    Ok(match value {
        Value::List(items) => {
            let parts = items.iter().filter_map(|item| defined_parts(item, scope).transpose());
            Some(parts.collect::<Result<Vec<_>, _>>()?.into())
        }
        Value::Dict(dict) => {
            let parts = dict.iter().filter_map(|(key, member)| {
                Some(defined_parts(member, scope).transpose()?.map(|member| (key, member)))
            });
            Some(parts.collect::<Result<Dict, _>>()?.into())
        }
        Value::Str(_) => None,
        _ => return Err(error),
    })
}

fn without_undefined(value: &Value) -> Option<Value> {
    match value {
        Value::Undefined(_) => None,
        Value::List(items) | Value::Tuple(items) => Some(Value::list(items.iter().filter_map(without_undefined))),
        Value::Dict(dict) => Some(
            dict.iter().filter_map(|(key, member)| Some((key, without_undefined(member)?))).collect::<Dict>().into(),
        ),
        other => Some(other.clone()),
    }
}
