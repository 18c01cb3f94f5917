//! Results that leave the language: plain data, with no views, vaults or undefined parts.

use callsheet_jinja::{Goal, access, storable};
use callsheet_value::{Dict, Holds, Str, Trust, Undefined, Value};

use crate::render::Purpose;
use crate::{Error, Result, Scope};

impl Scope {
    /// Renders every template in a value. A value that is `omit` gives [`Value::Omit`].
    pub fn render(&self, value: &Value) -> Result<Value> {
        let rendered = self.render_all(value).map(|value| match &value {
            Value::Str(text) if text.is_omit() => Value::Omit,
            _ => value,
        });
        rendered.map_err(|error| self.explained(error))
    }

    /// As `render`, but keys whose value is `omit` are removed at any depth.
    pub fn render_args(&self, args: &Dict) -> Result<Dict> {
        let rendered = self.render_all(&args.clone().into()).map_err(|error| self.explained(error))?;
        Ok(without_omitted_keys(&rendered).as_dict().cloned().unwrap_or_default())
    }

    /// As `render`, but a part that cannot be rendered is left as a [`Value::Undefined`].
    pub fn render_leniently(&self, value: &Value) -> Result<Value> {
        match value {
            Value::Str(_) => match self.open(value) {
                Ok(value) => Ok(storable_in(self, access::settle_keeping_undefined(&value)?)),
                Err(error) if error.is_undefined() => Ok(Undefined::deferred(error)),
                Err(error) => Err(self.explained(error)),
            },
            Value::Vaulted(_) => access::settle(value),
            _ => value.try_map(|member| self.render_leniently(member).map(Some)),
        }
    }

    /// A bare expression.
    pub fn evaluate(&self, expression: &Str) -> Result<Value> {
        self.bare(expression)
            .and_then(|value| self.finish(&value))
            .map_err(|error| self.explained(error.at(expression.span())))
    }

    /// As `evaluate`, but a member that cannot be rendered is left as a [`Value::Undefined`].
    pub fn evaluate_leniently(&self, expression: &Str) -> Result<Value> {
        let value = self.bare(expression).and_then(|value| match value {
            Value::Undefined(undefined) => Err(undefined.error()),
            _ => self.checked(access::settle_keeping_undefined(&value)?),
        });
        value.map_err(|error| self.explained(error.at(expression.span())))
    }

    /// `None` when there is no such variable.
    pub fn variable(&self, name: &str) -> Result<Option<Value>> {
        let value = self.read(&name.into()).and_then(|found| found.map(|value| self.finish(&value)).transpose());
        value
            .map(|found| found.map(|it| if it.as_text().is_some_and(Str::is_omit) { Value::Omit } else { it }))
            .map_err(|error| self.explained(error))
    }

    fn bare(&self, expression: &Str) -> Result<Value> {
        if expression.trust() == Trust::Unsafe {
            return Err(crate::condition::untrusted());
        }
        if self.rules().expressions_are_templates {
            return self.render_text(&expression.derive(format!("{{{{ {expression} }}}}")));
        }
        let compiled = self.templar().compiled.inline(expression, Goal::Expression)?;
        self.run(&compiled, Purpose::Value, &[], Ok)
    }

    fn render_all(&self, value: &Value) -> Result<Value> {
        let kinds = Holds::TEMPLATE | Holds::VAULTED | Holds::OBJECT | Holds::UNDEFINED;
        let rendered = match value {
            _ if !value.holds().any(kinds) => value.clone(),
            Value::List(_) | Value::Tuple(_) | Value::Dict(_) => {
                value.try_map(|member| member.holds().any(kinds).then(|| self.render_all(member)).transpose())?
            }
            _ => return self.finish(&self.open(value)?).map_err(|error| error.at(value.span())),
        };
        Ok(storable_in(self, rendered))
    }

    pub(crate) fn finish(&self, value: &Value) -> Result<Value> {
        let settled = access::settle(value)?;
        // Only the lenient kind, from an `if` with no `else`, is left by now.
        if settled.holds().any(Holds::UNDEFINED) {
            return Err(unstorable("Undefined").explain(|it| it.hint("give the inline `if` an `else`")));
        }
        self.checked(settled)
    }

    fn checked(&self, settled: Value) -> Result<Value> {
        Ok(storable_in(self, self.without_objects(&settled)?))
    }

    fn without_objects(&self, value: &Value) -> Result<Value> {
        match value {
            _ if !value.holds().any(Holds::OBJECT) => Ok(value.clone()),
            Value::Object(_) if self.rules().results_are_storable => Err(unstorable(value.type_name())),
            Value::Object(object) => Ok(object.snapshot().unwrap_or_else(|_| value.to_text().into())),
            _ => value.try_map(|member| self.without_objects(member).map(Some)),
        }
    }
}

fn storable_in(scope: &Scope, value: Value) -> Value {
    if scope.rules().results_are_storable { storable(&value) } else { value }
}

fn unstorable(kind: &str) -> Error {
    let error = Error::new(format!("Type '{kind}' is unsupported for variable storage."));
    if kind == "range" { error.explain(|it| it.hint("add `| list`, or run with `--dialect classic`")) } else { error }
}

fn without_omitted_keys(value: &Value) -> Value {
    let is_omit = |value: &Value| matches!(value, Value::Omit) || value.as_text().is_some_and(Str::is_omit);
    match value {
        _ if !value.holds().any(Holds::OMIT) => value.clone(),
        Value::Dict(dict) => Value::Dict(
            dict.iter().filter(|it| !is_omit(it.1)).map(|(key, it)| (key, without_omitted_keys(it))).collect(),
        ),
        Value::List(items) => Value::list(items.iter().map(without_omitted_keys)),
        _ => value.clone(),
    }
}
