use callsheet_value::{Dict, Undefined, Value};

use super::Run;
use crate::access::{self, settle, truth};
use crate::ast::{Attribute, Expr};
use crate::objects::Closure;
use crate::operators::{self, Comparison};
use crate::{Result, Template};

const FACTS: &str = "ansible_facts";

/// The `x` of `x.ansible_facts` or `x['ansible_facts']`.
fn holder_of_facts(expr: &Expr) -> Option<&Expr> {
    match expr {
        Expr::Attribute(holder, Attribute { name, .. }) if name.as_str() == Some(FACTS) => Some(holder),
        Expr::Item(pair) if matches!(&pair[1], Expr::Constant(key) if key.as_str() == Some(FACTS)) => Some(&pair[0]),
        _ => None,
    }
}

impl Run<'_> {
    /// The value, if it can be had without work or a copy: a constant, a known name, or a member of one.
    #[inline]
    pub(super) fn peek<'s>(&'s self, template: &Template, expr: &'s Expr) -> Option<&'s Value> {
        match expr {
            Expr::Name(binding) => self.known(template, *binding),
            Expr::Constant(value) if !self.thaws => Some(value),
            Expr::Attribute(owner, Attribute { name: Value::Str(name), methods: None }) if !self.thaws => {
                self.peek(template, owner)?.as_dict()?.get_text(name)
            }
            _ => None,
        }
    }

    #[inline]
    pub(super) fn evaluate(&mut self, template: &Template, expr: &Expr) -> Result<Value> {
        match self.peek(template, expr) {
            Some(value) => Ok(value.clone()),
            None => self.compute(template, expr).map(|value| self.thaw(value)),
        }
    }

    #[inline]
    pub(super) fn is_true(&mut self, template: &Template, expr: &Expr) -> Result<bool> {
        match self.peek(template, expr) {
            Some(value) => truth(value),
            None => truth(&self.compute(template, expr)?),
        }
    }

    fn compute(&mut self, template: &Template, expr: &Expr) -> Result<Value> {
        match expr {
            Expr::Constant(value) => Ok(value.clone()),
            Expr::Embedded(text) => self.context.render_embedded(text),
            Expr::Name(binding) => self.fetch(template, *binding),
            Expr::List(items) => self.each(template, items).map(Value::from),
            Expr::Tuple(items) => self.each(template, items).map(|items| Value::Tuple(items.into())),
            Expr::Dict(pairs) => self.dict(template, pairs),
            Expr::Attribute(owner, attribute) if let Some(holder) = holder_of_facts(owner) => {
                self.fact(template, holder, |run, facts| run.attribute(facts, attribute))
            }
            Expr::Attribute(owner, attribute) => {
                self.evaluate(template, owner).and_then(|owner| self.attribute(&owner, attribute))
            }
            Expr::Item(pair) if let Some(holder) = holder_of_facts(&pair[0]) => {
                self.fact(template, holder, |run, facts| {
                    access::item(facts, &run.evaluate(template, &pair[1])?, run.context)
                })
            }
            Expr::Item(pair) => self.pair(template, pair, |run, owner, key| access::item(owner, key, run.context)),
            Expr::Slice(owner, bounds) => self.slice(template, owner, bounds),
            Expr::Not(operand) => self.is_true(template, operand).map(|flag| Value::Bool(!flag)),
            Expr::Sign { negate, operand } => {
                self.evaluate(template, operand).and_then(|it| operators::sign(&it, *negate))
            }
            Expr::Binary(operator, pair) => {
                self.pair(template, pair, |run, a, b| operator.apply(a, b, run.context.limits()))
            }
            Expr::And(pair) => self.short_circuit(template, pair, false),
            Expr::Or(pair) => self.short_circuit(template, pair, true),
            Expr::Concat(parts) => self.concat(template, parts),
            Expr::Compare(first, rest) => self.compare(template, first, rest).map(Value::Bool),
            Expr::If(parts) => {
                self.is_true(template, &parts[0]).and_then(|it| self.evaluate(template, &parts[if it { 1 } else { 2 }]))
            }
            Expr::Call(callee, arguments) => self.call(template, callee, arguments),
            Expr::Apply(function, arguments) => self.apply(template, *function, arguments),
            Expr::Macro(index) => {
                Ok(Value::object(Closure { name: template.macros[*index].name.clone(), place: self.place(*index) }))
            }
        }
    }

    /// Takes a member of `holder.ansible_facts`. If it is missing, the error can then say whose facts they are.
    #[inline(never)]
    fn fact(
        &mut self,
        template: &Template,
        holder: &Expr,
        member: impl FnOnce(&mut Self, &Value) -> Result<Value>,
    ) -> Result<Value> {
        let holder = self.evaluate(template, holder)?;
        let facts = self.thaw(access::item(&holder, &FACTS.into(), self.context)?);
        Ok(match (member(self, &facts)?, &holder) {
            (Value::Undefined(missing), Value::Object(holder))
                if facts.as_dict().is_some() && !missing.is_failure() =>
            {
                match holder.host_without(&FACTS.into()) {
                    Some((host, lacks_facts)) => {
                        Undefined::of_host(missing.error().message().into(), host, lacks_facts)
                    }
                    None => Value::Undefined(missing),
                }
            }
            (found, _) => found,
        })
    }

    fn each(&mut self, template: &Template, items: &[Expr]) -> Result<Vec<Value>> {
        let mut values = Vec::with_capacity(items.len());
        for item in items {
            values.push(self.evaluate(template, item)?);
        }
        Ok(values)
    }

    fn dict(&mut self, template: &Template, pairs: &[(Expr, Expr)]) -> Result<Value> {
        let pairs = pairs
            .iter()
            .map(|(key, value)| Ok((access::key(&self.evaluate(template, key)?)?, self.evaluate(template, value)?)));
        Ok(pairs.collect::<Result<Vec<_>>>()?.into_iter().collect::<Dict>().into())
    }

    fn pair(
        &mut self,
        template: &Template,
        [left, right]: &[Expr; 2],
        join: impl FnOnce(&Self, &Value, &Value) -> Result<Value>,
    ) -> Result<Value> {
        // A copy would write the count of a value that other threads are reading.
        if let Some(left) = self.peek(template, left)
            && let Some(right) = self.peek(template, right)
        {
            return join(self, left, right);
        }
        let (left, right) = (self.evaluate(template, left)?, self.evaluate(template, right)?);
        join(self, &left, &right)
    }

    fn slice(&mut self, template: &Template, owner: &Expr, [start, stop, step]: &[Expr; 3]) -> Result<Value> {
        let owner = self.evaluate(template, owner)?;
        access::slice(
            &owner,
            [self.evaluate(template, start)?, self.evaluate(template, stop)?, self.evaluate(template, step)?],
        )
    }

    fn short_circuit(&mut self, template: &Template, [left, right]: &[Expr; 2], stop_at: bool) -> Result<Value> {
        let left = self.evaluate(template, left)?;
        if truth(&left)? == stop_at { Ok(left) } else { self.evaluate(template, right) }
    }

    fn concat(&mut self, template: &Template, parts: &[Expr]) -> Result<Value> {
        let mut text = String::with_capacity(24);
        for part in parts {
            match self.peek(template, part) {
                Some(Value::Str(part)) => text.push_str(part),
                _ => settle(&self.evaluate(template, part)?)?.write_text(&mut text),
            }
        }
        self.context.limits().check_text(text.len())?;
        Ok(text.into())
    }

    fn compare(&mut self, template: &Template, first: &Expr, rest: &[(Comparison, Expr)]) -> Result<bool> {
        if let [(comparison, second)] = rest
            && let Some(left) = self.peek(template, first)
            && let Some(right) = self.peek(template, second)
        {
            return comparison.apply(left, right);
        }
        let mut left = self.evaluate(template, first)?;
        for (comparison, right) in rest {
            let right = self.evaluate(template, right)?;
            if !comparison.apply(&left, &right)? {
                return Ok(false);
            }
            left = right;
        }
        Ok(true)
    }

    /// Jinja's `owner.name`: the attribute, else the item, else undefined.
    pub(super) fn attribute(&self, owner: &Value, attribute: &Attribute) -> Result<Value> {
        let is_real = attribute.methods.is_some() || matches!(owner, Value::Object(_));
        match attribute.name.as_str().filter(|_| is_real).and_then(|name| access::find_attribute(owner, name)) {
            Some(found) => Ok(found),
            None => access::item(owner, &attribute.name, self.context),
        }
    }
}
