//! Filters, tests, methods and macros.

use std::sync::atomic::Ordering::Relaxed;

use callsheet_value::{Dict, Str, Undefined, Value};
use smallvec::SmallVec;

use super::Run;
use crate::access::{iterate, shallow};
use crate::ast::{Arguments, Expr, Macro};
use crate::objects::{BlockReference, Closure, Function, Joiner, Loop, Place};
use crate::{Loaded, Result, Template, bail};

#[derive(Default)]
struct Given {
    positional: SmallVec<[Value; 4]>,
    named: SmallVec<[(Str, Value); 1]>,
}

impl Run<'_> {
    #[inline]
    fn arguments(&mut self, template: &Template, arguments: &Arguments, given: &mut Given) -> Result<()> {
        for argument in &arguments.positional {
            given.positional.push(self.evaluate(template, argument)?);
        }
        if let Some(star) = &arguments.star {
            given.positional.extend(iterate(&self.evaluate(template, star)?)?.iter().cloned());
        }
        for (name, argument) in &arguments.named {
            given.named.push((name.clone(), self.evaluate(template, argument)?));
        }
        if let Some(double_star) = &arguments.double_star {
            let Value::Dict(more) = shallow(&self.evaluate(template, double_star)?)? else {
                bail!("argument after ** must be a mapping");
            };
            for (name, value) in more.iter() {
                let Value::Str(name) = name else { bail!("keywords must be strings") };
                given.named.push((name.clone(), value.clone()));
            }
        }
        Ok(())
    }

    pub(super) fn apply(&mut self, template: &Template, index: usize, arguments: &Arguments) -> Result<Value> {
        let mut given = Given::default();
        self.arguments(template, arguments, &mut given)?;
        if let Some(callee) = &self.unit().callees[index] {
            return callee.call(self.context, &given.positional, &given.named);
        }
        let (context, function) = (self.context, &template.functions[index]);
        let callee = context.choose(function.kind, &function.name, function.builtin)?;
        self.unit_mut().callees[index].insert(callee).call(context, &given.positional, &given.named)
    }

    pub(super) fn call(&mut self, template: &Template, callee: &Expr, arguments: &Arguments) -> Result<Value> {
        let mut given = Given::default();
        let callee = match callee {
            Expr::Attribute(owner, attribute) => {
                let owner = self.evaluate(template, owner)?;
                if let Some(method) = attribute.methods.and_then(|methods| methods.of(&owner)) {
                    given.positional.push(owner);
                    self.arguments(template, arguments, &mut given)?;
                    return self.context.outcome(method.call(self.context, &given.positional, &given.named));
                }
                self.attribute(&owner, attribute)?
            }
            _ => self.evaluate(template, callee)?,
        };
        given.positional.extend(callee.downcast::<Function>().and_then(|function| function.receiver.clone()));
        self.arguments(template, arguments, &mut given)?;
        let result = self.call_value(&callee, given);
        self.context.outcome(result)
    }

    fn call_value(&mut self, callee: &Value, given: Given) -> Result<Value> {
        if let Some(function) = callee.downcast::<Function>() {
            function.builtin.call(self.context, &given.positional, &given.named)
        } else if let Some(closure) = callee.downcast::<Closure>() {
            let (unit, Loaded { template, .. }) = self.revisit(closure.place)?;
            let definition = &template.macros[closure.place.index];
            self.in_frame(unit, closure.place.frame, definition.inner.scope, |run| {
                run.clear(&template, definition.inner.scope);
                run.bind(&template, definition, given)?;
                run.collect(|run, out| run.nodes(&template, &definition.inner.body, out).map(drop))
            })
        } else if let Some(state) = callee.downcast::<Loop>() {
            let (Some(place), [items]) = (state.recursion, &given.positional[..]) else {
                bail!("The loop must have the 'recursive' marker to be called recursively, with one argument.");
            };
            let (_, Loaded { template, .. }) = self.revisit(place)?;
            let saved = self.frames[place.frame].slots.clone();
            let result = self.deeper(place.frame, |run| {
                run.collect(|run, out| run.for_loop(&template, place.index, items, state.depth + 1, out).map(drop))
            });
            self.frames[place.frame].slots = saved;
            result
        } else if let Some(BlockReference { name: Some(name), from }) = callee.downcast() {
            let given = self.top_level();
            self.collect(|run, out| run.block(name, *from, given, out))
        } else if let Some(joiner) = callee.downcast::<Joiner>() {
            Ok(if joiner.calls.fetch_add(1, Relaxed) == 0 { "".into() } else { joiner.separator.clone() })
        } else {
            bail!("'{}' object is not callable", shallow(callee)?.type_name())
        }
    }

    fn revisit(&self, place: Place) -> Result<(usize, Loaded)> {
        if place.run != self.serial {
            bail!("a macro can only be called by the template that defined or imported it");
        }
        let unit = self.frames[place.frame].unit;
        Ok((unit, self.units[unit].loaded.clone()))
    }

    fn bind(&mut self, template: &Template, definition: &Macro, given: Given) -> Result<()> {
        let Macro { name, parameters, special: [varargs, kwargs, caller], inner } = definition;
        let takes =
            |slot: usize| template.scopes.is_read(inner.scope, slot) && !parameters.iter().any(|it| it.1 == slot);
        let (mut positional, mut named) = (given.positional.into_iter(), given.named);
        let mut take = |name: &str| named.iter().position(|(key, _)| **key == *name).map(|index| named.remove(index).1);
        for (parameter, slot, default) in parameters {
            let value = match (positional.next().or_else(|| take(parameter)), default) {
                (Some(value), _) => value,
                (None, Some(default)) => self.evaluate(template, default)?,
                (None, None) => Undefined::because(format!("parameter '{parameter}' was not provided")),
            };
            self.store(*slot, value);
        }
        if takes(*caller) {
            self.store(*caller, take("caller").unwrap_or_else(|| Undefined::because("No caller defined")));
        }
        if takes(*kwargs) {
            self.store(*kwargs, named.into_iter().collect::<Dict>().into());
        } else if let Some((key, _)) = named.first() {
            bail!("macro '{name}' takes no keyword argument '{key}'");
        }
        if takes(*varargs) {
            self.store(*varargs, Value::tuple(positional));
        } else if positional.len() > 0 {
            bail!("macro '{name}' takes not more than {} argument(s)", parameters.len());
        }
        Ok(())
    }
}
