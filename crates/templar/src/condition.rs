//! `when` and its kin.

use callsheet_jinja::{Context, Goal, access};
use callsheet_source::{Diagnostic, Span};
use callsheet_value::{Holds, Str, Trust, Value};

use crate::render::Purpose;
use crate::{Error, Result, Scope, is_template};

const TRY_CLASSIC: &str = "or run with `--dialect classic`, which accepts this as ansible-core 2.18 does";

pub(crate) fn untrusted() -> Error {
    Error::new("Encountered untrusted template or expression: text from a host or a lookup is never evaluated")
}

impl Scope {
    /// One entry of `when`.
    pub fn condition(&self, condition: &Value) -> Result<bool> {
        self.condition_near(condition, None)
    }

    /// As `condition`, with the place of its task, for one that is no text and so has no place of its own.
    pub fn condition_near(&self, condition: &Value, task: Option<Span>) -> Result<bool> {
        let result = match condition {
            Value::Bool(flag) => return Ok(*flag),
            Value::None => return Ok(true),
            _ if self.rules().strict_conditions => self.strict_condition(condition),
            _ => self.loose_condition(condition, task),
        };
        result.map_err(|error| self.explained(error.at(condition.span())))
    }

    fn test(&self, expression: &Str, goal: Goal, judge: impl FnOnce(Value) -> Result<bool>) -> Result<bool> {
        let compiled = self.templar().compiled.inline(expression, goal)?;
        self.run(&compiled, Purpose::Truth, &[], |value| judge(value).map(Value::Bool)).map(|it| it.is_truthy())
    }

    fn loose_condition(&self, condition: &Value, task: Option<Span>) -> Result<bool> {
        let judge = |result: Value| {
            let truth = access::truth(&result)?;
            if matches!(result, Value::Bool(_)) {
                return Ok(truth);
            }
            let kind = result.type_name();
            if !self.templar().settings.allow_broken_conditionals {
                let error = format!("Conditional result was of type '{kind}', and ALLOW_BROKEN_CONDITIONALS is off.");
                return Err(Diagnostic::new(error).hint("write a comparison or add `| bool`").into());
            }
            let place = match (condition.span(), task) {
                (Some(span), _) => format!("location {span}"),
                (None, Some(span)) => format!("approximate location {span}"),
                (None, None) => "unknown location".into(),
            };
            self.templar().plugins.deprecate(&format!(
                "Conditional result at {place} was of type '{kind}'. From ansible-core 2.19 on it must be a boolean."
            ));
            Ok(truth)
        };
        let expression = match condition {
            Value::Str(text) if text.is_empty() => return Ok(true),
            Value::Str(text) if is_template(text) => {
                let warning = format!(
                    "conditional statements should not include jinja2 templating delimiters such as {{{{ }}}} or {{% %}}. Found: {text}"
                );
                self.warn(Diagnostic::new(warning).at(text.span()));
                self.render_text(text)?
            }
            _ => access::settle(condition)?,
        };
        match &expression {
            _ if expression.holds().any(Holds::UNSAFE) && expression.as_str().is_some_and(|it| !it.is_empty()) => {
                Err(Error::new("Conditional is marked as unsafe, and cannot be evaluated."))
            }
            Value::Str(text) if !text.is_empty() => self.test(text, Goal::Expression, judge),
            Value::Str(_) => Ok(false),
            _ => judge(expression),
        }
    }

    fn strict_condition(&self, condition: &Value) -> Result<bool> {
        let Value::Str(text) = condition else {
            return self.broken("Conditional expressions must be strings.".into(), condition.is_truthy());
        };
        let trimmed = text.trim();
        let in_braces = ["{{", "{%", "{#"].iter().any(|it| trimmed.starts_with(it))
            && ["}}", "%}", "#}"].iter().any(|it| trimmed.ends_with(it));
        let expression = match text.trust() {
            _ if trimmed.is_empty() => {
                return self.broken("Empty conditional expressions are not allowed.".into(), true);
            }
            Trust::Unsafe => return Err(untrusted()),
            Trust::Trusted if in_braces => match self.render_text(&text.derive(trimmed))? {
                Value::Str(result) if result.trust() == Trust::Trusted => result,
                Value::Str(_) => return Err(untrusted()),
                result => return self.boolean(result),
            },
            _ => text.clone(),
        };
        let embeds = self.templar().settings.allow_embedded_templates && is_template(&expression);
        self.test(&expression, if embeds { Goal::ExpressionWithTemplates } else { Goal::Expression }, |value| {
            self.boolean(value)
        })
    }

    fn boolean(&self, result: Value) -> Result<bool> {
        if let Value::Bool(flag) = result {
            return Ok(flag);
        }
        let result = self.finish(&result)?;
        let (truth, kind) = (result.is_truthy(), result.type_name());
        let message = format!(
            "Conditional result ({}) was derived from value of type '{kind}'. Conditionals must have a boolean result.",
            Value::Bool(truth)
        );
        self.broken(message, truth)
    }

    fn broken(&self, message: String, otherwise: bool) -> Result<bool> {
        if !self.templar().settings.allow_broken_conditionals {
            return Err(Diagnostic::new(message)
                .hint(format!("write a comparison or add `| bool`; {TRY_CLASSIC}"))
                .into());
        }
        self.warn(Diagnostic::new(message));
        Ok(otherwise)
    }
}
