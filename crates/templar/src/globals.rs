//! Ansible's global functions, of which the chief is `lookup`.

use std::any::Any;

use callsheet_jinja::call::{Builtin, Named, Rest, Text};
use callsheet_jinja::{Context, access, bail, builtins};
use callsheet_source::Diagnostic;
use callsheet_value::{Dict, Holds, Str, Trust, Undefined, Value};

use crate::{Error, ErrorKind, Result, Scope, render_stack};

const GLOBALS: &[Builtin] = builtins![
    "lookup" => lookup(context, name, terms, options),
    "query" | "q" => query(context, name, terms, options),
    "now" => callsheet_filters::now(context, utc = false, fmt),
    "undef" => undef(hint),
];

pub(crate) fn find(name: &str) -> Option<Value> {
    GLOBALS.iter().chain(callsheet_jinja::GLOBALS).find(|it| it.names.contains(&name)).map(callsheet_jinja::function)
}

pub(crate) fn reads_outside(name: &str) -> bool {
    matches!(name, "lookup" | "query" | "q" | "now")
}

fn undef(hint: Option<Text>) -> Value {
    Undefined::because(hint.as_ref().map_or("Mandatory variable has not been overridden", |hint| hint))
}

fn query(context: &dyn Context, name: Str, terms: Rest, mut options: Named) -> Result<Value> {
    options.0.push(("wantlist".into(), true.into()));
    lookup(context, name, terms, options)
}

fn lookup(context: &dyn Context, name: Str, terms: Rest, options: Named) -> Result<Value> {
    let Some(scope) = (context as &dyn Any).downcast_ref::<Scope>() else { bail!("lookups are not available here") };
    let terms = scope.argument(&Value::list(terms.0))?;
    let options = options.0.into_iter().map(|(key, value)| match value {
        Value::Undefined(_) if *key == *"default" => Ok((key, value)),
        _ if scope.rules().lazy => Ok((key, scope.argument(&value)?)),
        _ => Ok((key, access::settle(&value)?)),
    });
    scope.lookup(&name, terms.as_list().unwrap_or_default(), options.collect::<Result<_>>()?)
}

impl Scope {
    /// What a template gave a lookup, with the templates in it rendered.
    fn argument(&self, value: &Value) -> Result<Value> {
        let mut value = access::settle_keeping_undefined(value)?;
        if self.rules().results_are_trusted && !render_stack::marks().any(Holds::UNSAFE) {
            value = value.map_text(Holds::PLAIN_BRACES, &|text| text.with_trust(Trust::Trusted));
        }
        if !self.rules().lazy || self.templar().settings.allow_embedded_templates {
            value = self.open(&value)?;
        }
        access::settle(&value)
    }

    /// As `render`, but tuples stay tuples in every dialect.
    pub fn render_keeping_tuples(&self, value: &Value) -> Result<Value> {
        self.open(value).and_then(|value| access::settle(&value)).map_err(|error| self.explained(error))
    }

    /// As `lookup()` in a template, with terms that are already rendered.
    pub fn lookup(&self, name: &str, terms: &[Value], mut options: Dict) -> Result<Value> {
        let mut flag = |name: &str| options.remove(name).is_some_and(|value| value.is_truthy());
        let (as_list, allow_unsafe) =
            (flag("wantlist"), flag("allow_unsafe") || self.templar().settings.allow_unsafe_lookups);
        let on_error = options.remove("errors");
        render_stack::may_block()?;
        let looked = match self.templar().plugins.lookup(name, terms, &options, self) {
            Ok(looked) => looked,
            Err(error) if error.is_undefined() || error.kind() == ErrorKind::Limit => return Err(error),
            Err(error) => {
                render_stack::reads_outside()?;
                match on_error.as_ref().and_then(Value::as_str) {
                    Some("warn") => self.warn(Diagnostic::new(format!("The lookup plugin '{name}' failed: {error}"))),
                    Some("ignore") => {}
                    _ => return Err(failed(name, error)),
                }
                return Ok(if as_list { Vec::new().into() } else { Value::None });
            }
        };
        if !looked.repeatable {
            render_stack::reads_outside()?;
        }
        if allow_unsafe && self.rules().lookups_may_be_trusted {
            return Ok(looked.values.with_trust(Trust::Trusted));
        }
        let found = match looked.values.as_list() {
            Some([only]) if !as_list => only.clone(),
            Some(several @ [_, ..]) if !as_list => {
                let texts: Option<Vec<_>> = several.iter().map(Value::as_str).collect();
                texts.map_or_else(|| looked.values.clone(), |texts| texts.join(",").into())
            }
            _ => looked.values,
        };
        render_stack::saw(found.holds() | Holds::UNSAFE);
        Ok(self.marked(found, Holds::UNSAFE))
    }
}

fn failed(name: &str, error: Error) -> Error {
    error.with_kind(ErrorKind::Lookup).explain(|it| it.note(format!("in the lookup `{name}`")))
}
